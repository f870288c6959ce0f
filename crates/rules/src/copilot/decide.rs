//! The next step for an issue: a pure function of its snapshot. Each row of the table in `docs/pipeline.md` is a
//! function here, in the table's order, and the first that fits decides.

use jiff::{SignedDuration, Timestamp};

use super::failed_start::{self, FailedStart};
use super::history::{Act, Work};
use super::snapshot::{Head, Pull, Snapshot, Stray, is_paused, is_persons, may_resolve};
use super::step::{Decision, FixCause, Need, Obstacle, Permission, State, Step};
use super::wording;
use crate::gate::ci::{self, Ci};
use crate::model::{
    Mark, MergeReadiness, Mergeable, Outcome, PauseCause, PullState, PullStatus, ReviewDemand, Verdict,
};
use crate::settings::{Queue, Reviewer};

const MOST_BRANCH_UPDATES: usize = 3;
/// GitHub updates a branch in the background; only after this is the request taken as lost.
const BRANCH_UPDATE_TAKES: SignedDuration = SignedDuration::from_mins(2);
/// GitHub can call a commit clean before its checks have registered.
const CHECKS_APPEAR: SignedDuration = SignedDuration::from_mins(1);
/// A pull request can finish between our look and our label.
const PAUSE_TAKES: SignedDuration = SignedDuration::from_mins(2);
/// How long each wake has to bring a verdict.
const REVIEW_WAITS: [SignedDuration; 3] =
    [SignedDuration::from_mins(10), SignedDuration::from_mins(20), SignedDuration::from_mins(40)];

pub fn decide(snapshot: &Snapshot, queue: &Queue) -> Decision {
    let issue = Case { snapshot, queue };
    let decision = issue.merged().or_else(|| issue.paused()).or_else(|| issue.on_hold()).or_else(|| issue.queued());
    let decision = decision.unwrap_or_else(|| match snapshot.finished_pull().zip(snapshot.head.as_ref()) {
        Some((pull, head)) => Finished { issue, pull, head, gate: &head.gate, ci: ci::verdict(&head.reports) }.decide(),
        None => issue.working(),
    });
    let pull = snapshot.merged_pull().or_else(|| snapshot.finished_pull()).or_else(|| snapshot.current_open().next());
    Decision { pr: decision.pr.or(pull.map(Pull::number)), ..decision }.asking_once(&snapshot.history)
}

#[derive(Clone, Copy)]
struct Case<'a> {
    snapshot: &'a Snapshot,
    queue: &'a Queue,
}

impl Case<'_> {
    fn is_overdue(self, since: Timestamp) -> bool {
        self.snapshot.now.duration_since(since) >= self.queue.pipeline.timeout
    }

    fn merged(self) -> Option<Decision> {
        let pr = self.snapshot.merged_pull()?.number();
        let merged = Decision::wait(State::Merged, "its pull request is merged");
        let is_done =
            self.snapshot.history.announced_merges.contains(&pr) && !is_paused(&self.snapshot.issue, self.queue);
        Some(if is_done { merged } else { merged.then(Step::WrapUp) })
    }

    fn paused(self) -> Option<Decision> {
        let Snapshot { issue, history, .. } = self.snapshot;
        if !is_paused(issue, self.queue) {
            return None;
        }
        let by_rules = issue.has_label(&self.queue.pipeline.ruleset_label);
        // A label that came after the finish is a person's, whatever comment stands before it.
        let turned_up = self.snapshot.finished_pull().zip(history.paused_for_timeout_at);
        if !by_rules && turned_up.is_some_and(|(pull, paused_at)| paused_at <= pull.history.work.at() + PAUSE_TAKES) {
            return Some(Decision::wait(State::Paused, "a finished pull request has turned up").then(Step::Unpause));
        }
        let ours = history
            .acts
            .iter()
            .rev()
            .find_map(|act| if let Mark::Paused { cause } = act.mark { Some(cause) } else { None });
        Some(Decision::wait(State::Paused, ours.map_or("a person paused it", wording::pause_reason)))
    }

    fn on_hold(self) -> Option<Decision> {
        let held = self.snapshot.held_pull(self.queue)?;
        Some(Decision { pr: Some(held.number()), ..Decision::ask(State::NeedsHuman, Need::LiftHold) })
    }

    fn queued(self) -> Option<Decision> {
        if self.snapshot.issue.is_with_copilot() {
            return None;
        }
        if self.snapshot.was_turned_down() {
            return Some(Decision::pause(PauseCause::PullClosed));
        }
        Some(self.next_attempt(State::Queued, "it is next", PauseCause::Attempts))
    }

    /// This attempt has no finished pull request with changes.
    fn working(self) -> Decision {
        let Snapshot { history, pulls, stray, links_incomplete, .. } = self.snapshot;
        let retry = |why, cause| self.next_attempt(State::Working, why, cause);
        if *links_incomplete {
            return Decision::ask(State::NeedsHuman, Need::TooMuchToRead);
        }
        if let Some(Stray::Ours(pr)) = stray {
            return Decision::wait(State::Working, format!("{pr} is not linked, and can be for no other issue"))
                .then(Step::Adopt(*pr));
        }
        let open: Vec<_> = self.snapshot.current_open().collect();
        if self.snapshot.was_turned_down() {
            return Decision::pause(PauseCause::PullClosed);
        }
        let Some(assigned_at) = history.assigned_at().filter(|_| !history.tries.is_empty()) else {
            // The timeline can trail the assignment itself.
            let is_unpaused = history.assigned_at().is_some();
            return if is_unpaused {
                retry("it was unpaused or reopened", PauseCause::Attempts)
            } else {
                Decision::wait(State::Working, "Copilot is assigned")
            };
        };
        if self.snapshot.failed_start().is_some() {
            return match failed_start::rest_ends(&history.tries) {
                Some(end) if self.snapshot.now < end => Decision::ask(State::NeedsHuman, Need::BuyCredits),
                Some(_) => {
                    retry("the account may have credits again", PauseCause::Attempts).because_of(Obstacle::NoCredits)
                }
                None => retry("Copilot could not start", PauseCause::Attempts),
            };
        }
        let is_running = |pull: &&Pull| matches!(pull.history.work, Work::Running { .. });
        match open.first().filter(|_| !open.iter().any(is_running)).map(|pull| pull.history.work) {
            Some(Work::Failed { .. }) => retry("Copilot's session failed", PauseCause::Attempts),
            Some(_) => retry("Copilot finished with no changes", PauseCause::Attempts),
            None if open.is_empty() && pulls.iter().any(|pull| pull.is_current) => {
                retry("Copilot closed its pull request", PauseCause::Attempts)
            }
            None if self.is_overdue(assigned_at) => retry("Copilot did not finish in time", PauseCause::Timeout),
            None if stray.is_some() => {
                Decision::wait(State::Working, "an unlinked pull request may be its own or another's: link it")
            }
            None => Decision::wait(
                State::Working,
                format!("Copilot is at work, attempt {} of {}", history.attempts(), self.queue.max_attempts),
            ),
        }
    }

    fn next_attempt(self, state: State, why: &str, if_last: PauseCause) -> Decision {
        let history = &self.snapshot.history;
        if history.attempts() < self.queue.max_attempts {
            return Decision::wait(state, why).then(Step::Assign);
        }
        Decision::pause(if history.tries.iter().all(Option::is_some) { PauseCause::NeverStarted } else { if_last })
    }
}

/// The rows for an issue that has a finished pull request with changes.
struct Finished<'a> {
    issue: Case<'a>,
    pull: &'a Pull,
    head: &'a Head,
    gate: &'a PullStatus,
    ci: Ci,
}

impl Finished<'_> {
    fn decide(&self) -> Decision {
        if self.gate.state != PullState::Open || self.gate.changed_files == 0 {
            return Decision::wait(State::Working, "its pull request changed while it was being read");
        }
        let decision = (self.being_fixed())
            .or_else(|| self.needs_human())
            .or_else(|| self.needs_fix())
            .or_else(|| self.waiting_ci())
            .or_else(|| self.needs_review())
            .unwrap_or_else(|| self.merging());
        let decision = Decision { pr: Some(self.pull.number()), ..decision }.asking_once(&self.issue.snapshot.history);
        // At the first tick with nothing else to do, and before the merge ends our interest in the issue.
        match self.issue.snapshot.superseded_by(self.pull) {
            Some(older) if matches!(decision.step, None | Some(Step::Merge { .. })) => {
                decision.then(Step::CloseSuperseded(older.number()))
            }
            _ => decision,
        }
    }

    fn being_fixed(&self) -> Option<Decision> {
        let work = self.pull.history.work;
        if matches!(work, Work::Running { since } if !self.issue.is_overdue(since)) {
            return Some(Decision::wait(State::Fixing, "Copilot is at work on a fix"));
        }
        let asked = self.fix_requests().next_back()?;
        let could_not_start = matches!(self.fix_tries().last(), Some(Some(_)));
        let is_unanswered =
            asked.mark == Mark::FixAsked { sha: self.gate.head.clone() } && work.at() <= asked.at && !could_not_start;
        if let Some(end) = failed_start::rest_ends(&self.fix_tries()) {
            let is_resting = self.issue.snapshot.now < end && self.fix_cause().is_some();
            return is_resting.then(|| Decision::ask(State::NeedsHuman, Need::BuyCredits));
        }
        (is_unanswered && self.fix_cause().is_some() && !self.issue.is_overdue(asked.at))
            .then(|| Decision::wait(State::Fixing, "Copilot was asked for a fix"))
    }

    fn needs_human(&self) -> Option<Decision> {
        let (snapshot, settings, gate) = (self.issue.snapshot, &self.issue.queue.pipeline, self.gate);
        let base = if settings.base_branch.is_empty() { &gate.default_branch } else { &settings.base_branch };
        let overflows = gate.has_more;
        if let Ci::WantsAction(checks) = &self.ci {
            return Some(Decision::ask(State::NeedsHuman, Need::ActOnChecks(gate.head.clone(), checks.clone())));
        }
        let needs = [
            (snapshot.lacks_approval, Need::ApproveIssue),
            (snapshot.current_open().count() > 1, Need::ChoosePull),
            (snapshot.links_incomplete || overflows, Need::TooMuchToRead),
            (self.ci == Ci::AwaitingApproval, Need::ApproveWorkflows(gate.head.clone())),
            (self.ci == Ci::Unreadable, Need::ReadableCi),
            (
                self.head.open_threads().any(|thread| !may_resolve(thread, settings.resolve_threads)),
                Need::ResolveThread(gate.threads.iter().filter(|thread| is_persons(thread)).count()),
            ),
            (self.head.has_change_request(), Need::AnswerChangeRequest(gate.head.clone())),
            (self.pull.would_close_others(snapshot.issue.number, settings.merge_method), Need::SharedPull),
            (gate.has_merge_queue, Need::MergeQueue),
            (gate.base_branch != *base, Need::WrongBase),
            (gate.is_draft && self.pull.history.turned_back_to_draft, Need::LeaveDraft),
        ];
        needs.into_iter().find(|(applies, _)| *applies).map(|(_, need)| Decision::ask(State::NeedsHuman, need))
    }

    fn needs_fix(&self) -> Option<Decision> {
        let cause = self.fix_cause()?;
        let rounds_used = self.fix_tries().into_iter().filter(|&failure| !failed_start::is_accounts(failure)).count();
        let round = rounds_used as u32 + 1;
        if round > self.issue.queue.pipeline.max_fix_rounds {
            return Some(Decision::pause(PauseCause::FixRounds));
        }
        Some(Decision::wait(State::Fixing, cause.reason()).then(Step::AskForFix {
            sha: self.gate.head.clone(),
            cause,
            round,
        }))
    }

    fn waiting_ci(&self) -> Option<Decision> {
        let wait = |reason| Decision::wait(State::WaitingCi, reason);
        let (head, status) = (self.gate.head.clone(), self.gate.readiness);
        if self.gate.is_draft {
            return Some(wait("it is a draft").then(Step::MarkReady));
        }
        let waiting = match self.ci {
            _ if status == MergeReadiness::Behind => {
                let updates: Vec<_> =
                    self.acts().filter(|act| matches!(act.mark, Mark::BranchUpdated { .. })).collect();
                match updates.iter().find(|act| act.mark == Mark::BranchUpdated { from: head.clone() }) {
                    Some(asked) if self.issue.snapshot.now.duration_since(asked.at) < BRANCH_UPDATE_TAKES => {
                        wait("its branch is being updated")
                    }
                    // A person has been told what is missing, so this wait has no end.
                    Some(_) if self.has_asked(&Need::Grant(Permission::UpdateBranch)) => {
                        return Some(wait("it is behind its base").then(Step::UpdateBranch(head)));
                    }
                    Some(_) => wait("it is behind its base").then(Step::UpdateBranch(head.clone())),
                    None if updates.len() < MOST_BRANCH_UPDATES => {
                        return Some(wait("it is behind its base").then(Step::UpdateBranch(head)));
                    }
                    None => return Some(Decision::ask(State::NeedsHuman, Need::UpdateBranch)),
                }
            }
            _ if self.pushed_at().is_some_and(|at| self.issue.snapshot.now < at + CHECKS_APPEAR) => {
                wait("it was pushed a moment ago")
            }
            _ if self.skipped_checks_may_yet_start() => wait("it was marked ready a moment ago"),
            Ci::Unfinished => wait("checks are unfinished"),
            Ci::Cancelled => wait("a check was cancelled: run it again"),
            Ci::AllSkipped if self.issue.queue.pipeline.require_ci => {
                wait("every check was skipped: to get a run, close and reopen the pull request, or push a commit")
            }
            Ci::Absent if self.issue.queue.pipeline.require_ci => wait("there are no checks"),
            Ci::PassingAsFarAsSeen if status == MergeReadiness::Unstable => {
                wait("a check that the token cannot read is not passing")
            }
            _ => return None,
        };
        if !self.issue.is_overdue(self.settled_at()) {
            return Some(waiting);
        }
        let need = match self.ci {
            Ci::AllSkipped => Need::RunSkippedChecks(head),
            Ci::Cancelled => Need::RunCancelledChecks(head),
            _ => Need::StuckCi(head),
        };
        Some(Decision::ask(State::NeedsHuman, need))
    }

    /// Jobs that skip drafts start when the pull request is marked ready, and take a moment to show.
    fn skipped_checks_may_yet_start(&self) -> bool {
        let was_just_readied =
            self.pull.history.readied_at.is_some_and(|at| self.issue.snapshot.now < at + CHECKS_APPEAR);
        was_just_readied && ci::results(&self.head.reports).iter().any(|check| check.outcome == Outcome::Skipped)
    }

    fn needs_review(&self) -> Option<Decision> {
        let (snapshot, head) = (self.issue.snapshot, self.gate.head.clone());
        let is_too_large = self.head.is_too_large_for_agent;
        let is_approved_by_agent = matches!(snapshot.verdict(self.pull, self.gate), Some((Verdict::Approve, _)));
        match self.issue.queue.pipeline.review {
            Reviewer::Agent if is_too_large && !snapshot.is_approved_by_person(self.pull, self.gate) => {
                Some(Decision::ask(State::NeedsHuman, Need::ReviewLargeDiff(head)))
            }
            Reviewer::Agent if !is_too_large && !is_approved_by_agent => {
                let wakes: Vec<_> =
                    self.acts().filter(|act| act.mark == Mark::ReviewWanted { sha: head.clone() }).collect();
                let waiting = Decision::wait(State::NeedsReview, "Hermes has not reviewed the head commit");
                Some(match wakes.iter().zip(REVIEW_WAITS).next_back() {
                    Some((wake, wait)) if snapshot.now < wake.at + wait => waiting,
                    _ if wakes.len() < REVIEW_WAITS.len() => {
                        waiting.then(Step::WakeReviewer { sha: head, wake: wakes.len() + 1 })
                    }
                    _ => Decision::ask(State::NeedsHuman, Need::AgentSilent(head)),
                })
            }
            Reviewer::Human if !snapshot.is_approved_by_person(self.pull, self.gate) => {
                Some(Decision::ask(State::NeedsReview, Need::Approval(head)))
            }
            _ if self.gate.review_demand == ReviewDemand::Approval => {
                Some(Decision::ask(State::NeedsReview, Need::RequiredReview))
            }
            _ => None,
        }
    }

    /// An admin's token can merge past rules that we cannot read, so GitHub's own verdict must agree with ours.
    fn merging(&self) -> Decision {
        let merging = |reason| Decision::wait(State::Merging, reason);
        let (sha, threads): (_, Vec<_>) =
            (self.gate.head.clone(), self.head.open_threads().map(|thread| thread.id.clone()).collect());
        let reviewed_at = self.issue.snapshot.verdict(self.pull, self.gate).map(|(_, act)| act.at);
        let overdue = self.issue.is_overdue(self.settled_at().max(reviewed_at.unwrap_or_default()));
        match (self.gate.mergeable, self.gate.readiness) {
            (Mergeable::Yes, MergeReadiness::Clean) => merging("all holds").then(Step::Merge { sha, threads, overdue }),
            // GitHub counts a superseded run's failure, which we have seen past.
            (Mergeable::Yes, MergeReadiness::Unstable) if self.ci == Ci::Passing => {
                merging("all holds").then(Step::Merge { sha, threads, overdue })
            }
            (Mergeable::Yes, MergeReadiness::Blocked) if !threads.is_empty() => {
                merging("open threads block it").then(Step::ResolveThreads(threads))
            }
            _ if overdue => Decision::ask(State::NeedsHuman, Need::StuckMerge(sha)),
            (_, MergeReadiness::Blocked) => {
                merging("a branch rule blocks it, such as a required check that has not reported")
            }
            _ => merging("GitHub has not yet said that it can be merged"),
        }
    }

    fn fix_cause(&self) -> Option<FixCause> {
        match (&self.ci, self.issue.snapshot.verdict(self.pull, self.gate)) {
            (Ci::Failing(names), _) => Some(FixCause::Checks(names.clone())),
            _ if self.gate.mergeable == Mergeable::Conflicts => Some(FixCause::Conflict),
            (_, Some((Verdict::RequestChanges, act))) => Some(FixCause::Findings(act.body.clone())),
            _ if !matches!(self.pull.history.work, Work::Finished { .. }) => Some(FixCause::Unfinished),
            _ => None,
        }
    }

    fn has_asked(&self, need: &Need) -> bool {
        self.issue.snapshot.history.has(&need.mark(Some(self.pull.number())))
    }

    fn acts(&self) -> impl DoubleEndedIterator<Item = &Act> {
        self.issue.snapshot.acts_on(self.pull)
    }

    fn fix_requests(&self) -> impl DoubleEndedIterator<Item = &Act> {
        self.acts().filter(|act| matches!(act.mark, Mark::FixAsked { .. }))
    }

    /// One for each request for a fix: Copilot's word that it could not start on it, if it gave that.
    fn fix_tries(&self) -> Vec<Option<FailedStart>> {
        let asked_at: Vec<_> = self.fix_requests().map(|act| act.at).collect();
        let mut tries = vec![None; asked_at.len()];
        for &failure in &self.pull.history.failed_starts {
            if let Some(answered) = asked_at.iter().rposition(|&at| at <= failure.at) {
                tries[answered] = Some(failure);
            }
        }
        tries
    }

    /// By the commit's own date, which is the nearest that GitHub tells.
    fn pushed_at(&self) -> Option<Timestamp> {
        self.gate.commits.last().map(|commit| commit.committed_at).filter(|&at| at <= self.issue.snapshot.now)
    }

    /// The last event that could have started CI, or given it a new chance.
    fn settled_at(&self) -> Timestamp {
        let (snapshot, history) = (self.issue.snapshot, &self.pull.history);

        let updated_at = self.acts().rfind(|act| matches!(act.mark, Mark::BranchUpdated { .. })).map(|act| act.at);
        [self.pushed_at(), updated_at, history.readied_at]
            .into_iter()
            .flatten()
            .fold(history.work.at().max(snapshot.history.since), Timestamp::max)
    }
}
