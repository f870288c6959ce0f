//! The gate's last rule, and the permit that it gives.

use super::ci::Ci;
use super::hold;
use super::input::{GateInput, GatePolicy};
use super::need::{Need, Permission};
use super::outcome::{GateOutcome, Preparation, Wait};
use super::review::{approving_person, how_it_was_reviewed, latest_verdict};
use super::update::{WhenBehind, when_behind};
use crate::change::Refusal;
use crate::model::{CommitSha, Issue, Login, MergeReadiness, Mergeable, PullId, PullKey, ThreadId};
use crate::settings::MergeMethod;

/// Leave to merge one commit of one pull request. Its fields are private and it cannot be copied or stored, so the only
/// way to get one is [`judge`](super::judge):
///
/// ```compile_fail
/// use hermes_issues_rules::gate::MergePermit;
///
/// fn forge_one(real: MergePermit) -> MergePermit {
///     MergePermit { is_overdue: false, ..real }
/// }
/// ```
#[derive(Debug, PartialEq)]
pub struct MergePermit {
    pull: PullKey,
    head: CommitSha,
    method: MergeMethod,
    route: Route,
    /// As the gate saw it.
    title: String,
    threads_to_resolve: Vec<ThreadId>,
    is_overdue: bool,
    /// For a forge that says so only when it is asked to merge.
    when_behind: Box<WhenBehind>,
    grounds: String,
    approved_by: Option<Login>,
    landing: Option<Box<Landing>>,
}

/// How a merge comes about.
#[derive(Debug, PartialEq)]
pub enum Route {
    Direct,
    /// The pull request with this id joins the base's merge queue. `is_announced` once our comment says so.
    MergeQueue {
        id: PullId,
        is_announced: bool,
    },
}

/// What a worker wants the base's history to say of a merge.
#[derive(Debug, PartialEq)]
pub struct Landing {
    pub subject: String,
    /// `None` leaves it to the forge, which credits the authors of the branch's commits.
    pub body: Option<String>,
    pub closes_issue: bool,
}

impl MergePermit {
    pub fn pull(&self) -> &PullKey {
        &self.pull
    }

    /// The forge must refuse the merge if this is no longer the head.
    pub fn head(&self) -> &CommitSha {
        &self.head
    }

    pub fn method(&self) -> MergeMethod {
        self.method
    }

    pub fn route(&self) -> &Route {
        &self.route
    }

    pub fn with_landing(self, landing: Landing) -> Self {
        Self { landing: Some(Box::new(landing)), ..self }
    }

    pub fn landing(&self) -> Option<&Landing> {
        self.landing.as_deref()
    }

    /// The message for the commit, if the merge makes the only one that lands.
    pub fn squash_message(&self) -> Option<&Landing> {
        self.landing().filter(|_| self.method == MergeMethod::Squash)
    }

    /// The person who has approved the head, if one has.
    pub fn approved_by(&self) -> Option<&Login> {
        self.approved_by.as_ref()
    }

    /// Why the gate has agreed, for the journal.
    pub fn grounds(&self) -> &str {
        &self.grounds
    }

    /// Open threads that the queue's settings let us resolve first.
    pub fn threads_to_resolve(&self) -> &[ThreadId] {
        &self.threads_to_resolve
    }

    /// For a last look just before the merge. The gate's facts took many requests, and a person may have said "stop"
    /// meanwhile.
    pub fn is_still_good(&self, issue: &Issue, pull: &Issue, policy: &GatePolicy) -> bool {
        let is_held = hold::has_hold_label(issue, policy) || hold::has_hold_label(pull, policy);
        issue.is_open && !is_held && pull.title == self.title
    }
}

/// An admin's token can merge past rules that we cannot read, so the forge's own verdict must agree with ours.
pub(super) fn merge_if_forge_agrees(input: &GateInput<'_>, policy: &GatePolicy, ci: &Ci) -> GateOutcome {
    let status = &input.head.status;
    let open_threads: Vec<_> = status.open_threads().map(|thread| thread.id.clone()).collect();
    let reviewed_at = latest_verdict(input.pull, input.head, input.me).map(|review| review.comment.at);
    let waiting_since = input.ci_could_start_at().max(reviewed_at.unwrap_or_default());
    let is_overdue = input.now >= waiting_since + policy.timeout;

    let is_mergeable = status.mergeable == Mergeable::Yes;
    let is_blocked = status.readiness == MergeReadiness::Blocked;
    let forge_agrees = match status.readiness {
        MergeReadiness::Clean => true,
        // The forge still counts the failure of a run that was replaced. We have seen every check, and know better.
        MergeReadiness::Unstable => *ci == Ci::Passing,
        // Not even an admin joins a queue past the rules, and a queue brings the branch up to date itself.
        MergeReadiness::Behind | MergeReadiness::Blocked => status.has_merge_queue,
        MergeReadiness::Unknown => false,
    };
    if is_mergeable && forge_agrees {
        let is_announced = input.pull.history.enqueued_head() == Some(&status.head);
        let to_queue = Route::MergeQueue { id: input.pull.summary.id.clone(), is_announced };
        return GateOutcome::Merge(MergePermit {
            pull: policy.repo.pull(input.pull.number()),
            head: input.head_sha(),
            method: policy.merge_method,
            route: if status.has_merge_queue { to_queue } else { Route::Direct },
            title: input.pull.as_issue.title.clone(),
            threads_to_resolve: open_threads,
            is_overdue,
            when_behind: Box::new(when_behind(input, policy)),
            grounds: grounds(input, policy, ci),
            approved_by: approving_person(input).cloned(),
            landing: None,
        });
    }
    if is_mergeable && is_blocked && !open_threads.is_empty() {
        return GateOutcome::Prepare(Preparation::ResolveThreads(open_threads));
    }
    if status.readiness == MergeReadiness::Behind {
        return match when_behind(input, policy) {
            WhenBehind::Update => GateOutcome::Prepare(Preparation::UpdateBranch { from: input.head_sha() }),
            WhenBehind::WaitForUpdate => GateOutcome::Wait(Wait::BranchUpdate),
            WhenBehind::Ask(need) => GateOutcome::Ask(need),
        };
    }
    if is_overdue {
        return GateOutcome::Ask(Need::StuckMerge(input.head_sha()));
    }
    GateOutcome::Wait(if is_blocked { Wait::BranchRule } else { Wait::ForgeToAgree })
}

fn grounds(input: &GateInput<'_>, policy: &GatePolicy, ci: &Ci) -> String {
    let has_passed = matches!(ci, Ci::Passing | Ci::PassingAsFarAsSeen);
    let checks = if has_passed { "CI has passed" } else { "no check has run, which require_ci allows" };
    let (pull, head, review) = (input.pull.number(), input.head_sha(), how_it_was_reviewed(input, policy));
    format!("{pull} at {}: {checks}; {review}; nobody holds it; the forge agrees", head.short())
}

#[derive(Debug, PartialEq)]
pub enum AfterRefusal {
    Wait(Wait),
    Ask(Need),
    Prepare(Preparation),
    /// Branch rules forbid the merge, and will until a person changes something.
    Pause,
}

/// What follows when the forge refuses a merge that the gate allowed.
pub fn after_refusal(permit: &MergePermit, refusal: Refusal) -> AfterRefusal {
    match refusal {
        Refusal::HeadMoved | Refusal::NotYet if permit.is_overdue => {
            AfterRefusal::Ask(Need::StuckMerge(permit.head.clone()))
        }
        Refusal::HeadMoved => AfterRefusal::Wait(Wait::PushBeforeMerge),
        Refusal::NotYet => AfterRefusal::Wait(Wait::RefusedForNow),
        // The next look sees a conflict of the whole branch, and a fix round follows. It never sees a rebase's.
        Refusal::Conflict if permit.is_overdue || permit.method == MergeMethod::Rebase => {
            AfterRefusal::Ask(Need::ConflictAtMerge(permit.head.clone()))
        }
        Refusal::Conflict => AfterRefusal::Wait(Wait::RefusedForNow),
        Refusal::Behind => match &*permit.when_behind {
            WhenBehind::Update => AfterRefusal::Prepare(Preparation::UpdateBranch { from: permit.head.clone() }),
            WhenBehind::WaitForUpdate => AfterRefusal::Wait(Wait::BranchUpdate),
            WhenBehind::Ask(need) => AfterRefusal::Ask(need.clone()),
        },
        Refusal::BranchRules => AfterRefusal::Pause,
        Refusal::ChangesWorkflows => AfterRefusal::Ask(Need::Grant(Permission::MergeWorkflows)),
        Refusal::NotAllowed | Refusal::NoCredits | Refusal::Deleted => AfterRefusal::Ask(Need::MergeRefused),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn a_permit_names_the_commit_the_method_and_the_threads_to_resolve() {
        let rows: &[Row<Gate, (MergeMethod, usize)>] = &[
            ("default", |_| {}, (MergeMethod::Squash, 0)),
            ("rebase", |g| g.policy.merge_method = MergeMethod::Rebase, (MergeMethod::Rebase, 0)),
            ("a bot's thread", |g| g.open_thread(&["bot"]), (MergeMethod::Squash, 1)),
        ];
        for (name, change, (method, threads)) in rows {
            let permit = changed(Gate::ready(), change).permit();
            let seen = (permit.pull(), permit.head(), permit.method(), permit.threads_to_resolve().len());
            assert_eq!(seen, (&repo().pull(PR), &head(), *method, *threads), "{name}");
        }
    }

    #[test]
    fn the_forge_must_agree_unless_we_have_seen_every_check() {
        use MergeReadiness::*;
        let resolve = prepares(Preparation::ResolveThreads(vec![ThreadId::new("thread")]));
        let rows: &[(_, _, fn(&mut Gate), _)] = &[
            ("unstable, all seen", Unstable, |_| {}, MERGES),
            ("unstable, some unseen", Unstable, |g| g.head.reports.checks = None, waits(Wait::UnseenCheck)),
            ("clean, some unseen", Clean, |g| g.head.reports.checks = None, MERGES),
            ("blocked by a thread", Blocked, |g| g.open_thread(&["bot"]), resolve),
            ("blocked", Blocked, |g| g.now = at(TIMEOUT - 1), waits(Wait::BranchRule)),
            ("blocked too long", Blocked, |g| g.now = at(TIMEOUT), asks(Need::StuckMerge(head()))),
        ];
        for (name, readiness, change, expected) in rows {
            let gate = changed(Gate::ready(), |g| g.head.status.readiness = *readiness);
            assert_eq!(changed(gate, change).objection(), *expected, "{name}");
        }
    }

    #[test]
    fn a_person_can_stop_the_merge_after_the_permit_is_given() {
        let rows: &[Row<Gate, bool>] = &[
            ("nothing changed", |_| {}, true),
            ("a harmless label", |g| g.pull.as_issue.label("bug"), true),
            ("issue closed", |g| g.issue.is_open = false, false),
            ("issue paused", |g| g.issue.label(PAUSED), false),
            ("pull request held", |g| g.pull.as_issue.label("hold"), false),
            ("title changed", |g| g.pull.as_issue.title = "WIP".into(), false),
        ];
        for (name, change, expected) in rows {
            let later = changed(Gate::ready(), change);
            let holds = Gate::ready().permit().is_still_good(&later.issue, &later.pull.as_issue, &later.policy);
            assert_eq!(holds, *expected, "{name}");
        }
    }

    #[test]
    fn a_refused_merge_waits_asks_or_pauses() {
        use AfterRefusal::{Ask, Pause};
        for (name, refusal, second, expected) in [
            ("a push", Refusal::HeadMoved, TIMEOUT - 1, AfterRefusal::Wait(Wait::PushBeforeMerge)),
            ("a push that never shows", Refusal::HeadMoved, TIMEOUT, Ask(Need::StuckMerge(head()))),
            ("a conflict", Refusal::Conflict, TIMEOUT - 1, AfterRefusal::Wait(Wait::RefusedForNow)),
            ("a conflict that never shows", Refusal::Conflict, TIMEOUT, Ask(Need::ConflictAtMerge(head()))),
            ("not yet", Refusal::NotYet, TIMEOUT - 1, AfterRefusal::Wait(Wait::RefusedForNow)),
            ("not yet, for too long", Refusal::NotYet, TIMEOUT, Ask(Need::StuckMerge(head()))),
            ("rules", Refusal::BranchRules, HOUR, Pause),
            ("workflows", Refusal::ChangesWorkflows, HOUR, Ask(Need::Grant(Permission::MergeWorkflows))),
            ("not allowed", Refusal::NotAllowed, HOUR, Ask(Need::MergeRefused)),
        ] {
            assert_eq!(after_refusal(&Gate { now: at(second), ..Gate::ready() }.permit(), refusal), expected, "{name}");
        }
    }
}
