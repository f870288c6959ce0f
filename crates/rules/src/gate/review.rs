//! Whether the head commit has the review that the queue and the branch rules ask for.

use jiff::SignedDuration;

use super::input::{GateInput, GatePolicy, Head};
use super::need::Need;
use super::outcome::{GateOutcome, Wait};
use super::proof;
use super::pull::{Act, Pull};
use super::update::BRANCH_UPDATE_TAKES;
use super::words::unless_tried;
use crate::model::{CommitSha, Login, Mark, Opinion, PullStatus, ReviewDemand, Verdict};
use crate::settings::Reviewer;

/// How long each wake of the reviewing agent has to bring a verdict.
const REVIEW_WAITS: [SignedDuration; 3] =
    [SignedDuration::from_mins(10), SignedDuration::from_mins(20), SignedDuration::from_mins(40)];

pub struct AgentsReview<'a> {
    pub verdict: Verdict,
    pub comment: &'a Act,
}

/// `None` once no review is missing.
pub fn wait_for_review(input: &GateInput<'_>, policy: &GatePolicy) -> Option<GateOutcome> {
    let is_approved = is_approved_by_person(input);
    if input.proof.lacks_evidence() && !is_approved {
        return Some(GateOutcome::Wait(Wait::Evidence));
    }
    let need = match input.proof.reviewer(policy.reviewer) {
        Reviewer::Auto if is_approved => None,
        Reviewer::Agent | Reviewer::Auto if input.head.is_too_large_for_agent => {
            Some(Need::ReviewLargeDiff(input.head_sha()))
        }
        Reviewer::Agent | Reviewer::Auto if !is_approved_by_agent(input) => return Some(wait_for_agent(input)),
        Reviewer::Human => Some(Need::Approval(input.head_sha())),
        Reviewer::Agent | Reviewer::Auto | Reviewer::None => proof::need_of_person(input, policy),
    };
    if let Some(need) = need.filter(|_| !is_approved) {
        return Some(GateOutcome::Ask(unless_tried(need, input)));
    }
    if input.head.status.review_demand == ReviewDemand::Approval {
        return Some(GateOutcome::Ask(Need::RequiredReview));
    }
    None
}

/// For a head that [`wait_for_review`] has let pass.
pub fn how_it_was_reviewed(input: &GateInput<'_>, policy: &GatePolicy) -> String {
    match approving_person(input) {
        Some(login) => format!("{login} has approved it"),
        None if input.proof.reverts.is_some() => "it reverts a merge that no person approved".into(),
        None if policy.reviewer == Reviewer::Auto => "it is small and proven, and the reviewing agent agrees".into(),
        None if policy.reviewer == Reviewer::None => "the queue asks for no review".into(),
        None => "the reviewing agent has approved it".into(),
    }
}

fn wait_for_agent(input: &GateInput<'_>) -> GateOutcome {
    let sha = input.head_sha();
    let wanted = Mark::ReviewWanted { sha: sha.clone() };
    let wakes: Vec<_> = input.acts_on_pull().filter(|act| act.mark == wanted).collect();
    if let Some((last_wake, wait)) = wakes.iter().zip(REVIEW_WAITS).next_back()
        && input.now < last_wake.at + wait
    {
        return GateOutcome::Wait(Wait::AgentsVerdict);
    }
    if wakes.len() < REVIEW_WAITS.len() {
        return GateOutcome::Review { sha, wake: wakes.len() + 1 };
    }
    GateOutcome::Ask(Need::AgentSilent(sha))
}

/// The agent's latest verdict on the head. An edited one is void, and does not bring back the one before it. So is
/// a request for changes that has been answered with no push, as by a new description.
pub fn latest_verdict<'a>(pull: &'a Pull, head: &Head, me: &Login) -> Option<AgentsReview<'a>> {
    let commits = commits_reviewed_as_head(pull, head, me);
    let mut is_answered = false;
    for act in pull.history.acts.iter().rev() {
        is_answered |= matches!(act.mark, Mark::Answered { up_to: None, .. });
        if let Mark::Verdict { pr, sha, verdict } = &act.mark
            && *pr == pull.number()
            && commits.contains(&sha)
        {
            let is_void = act.edited || is_answered && *verdict == Verdict::RequestChanges;
            return if is_void { None } else { Some(AgentsReview { verdict: *verdict, comment: act }) };
        }
    }
    None
}

fn is_approved_by_agent(input: &GateInput<'_>) -> bool {
    latest_verdict(input.pull, input.head, input.me).is_some_and(|review| review.verdict == Verdict::Approve)
}

fn is_approved_by_person(input: &GateInput<'_>) -> bool {
    approving_person(input).is_some()
}

pub(super) fn approving_person<'a>(input: &'a GateInput<'_>) -> Option<&'a Login> {
    if let Some(command) = input.words.approval() {
        return Some(&command.by);
    }
    let commits = commits_reviewed_as_head(input.pull, input.head, input.me);
    let approval = input.head.status.reviews.iter().find(|review| {
        let is_by_person = review.author.as_ref().is_some_and(|author| !author.is_bot());
        let is_of_head = review.commit.as_ref().is_some_and(|commit| commits.contains(&commit));
        review.opinion == Opinion::Approved && is_by_person && review.author_can_write && is_of_head
    });
    Some(&approval?.author.as_ref()?.login)
}

/// The head commit, and those from which only clean updates lead to it. A review of any holds for all.
fn commits_reviewed_as_head<'a>(pull: &Pull, head: &'a Head, me: &Login) -> Vec<&'a CommitSha> {
    let status = &head.status;
    let mut commits = vec![&status.head];
    let mut oldest = &status.head;
    while let Some(earlier) = commit_before_our_update(oldest, pull, status, me)
        && !commits.contains(&earlier)
    {
        commits.push(earlier);
        oldest = earlier;
    }
    commits.extend(&head.clean_updates_of);
    commits
}

/// If `sha` is a branch update that we asked for: the commit that was updated.
fn commit_before_our_update<'a>(
    sha: &CommitSha,
    pull: &Pull,
    status: &'a PullStatus,
    me: &Login,
) -> Option<&'a CommitSha> {
    let commit = status.commits.iter().find(|commit| commit.sha == *sha)?;
    let [updated, _base] = commit.parents.as_slice() else { return None };
    // Anyone can push a merge commit in our name, but only the forge can sign it.
    let is_ours = commit.is_signed_by_forge && commit.author.as_ref() == Some(me);
    let request = Mark::BranchUpdated { from: updated.clone() };
    // Where the update failed, the token's user may resolve the conflict on the web, and the forge signs that too.
    let was_asked_for =
        pull.history.acts.iter().any(|act| act.mark == request && commit.committed_at <= act.at + BRANCH_UPDATE_TAKES);
    if is_ours && was_asked_for { Some(updated) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    fn wakes(wake: usize) -> Objection {
        Some(GateOutcome::Review { sha: head(), wake })
    }

    #[test]
    fn only_the_latest_unedited_verdict_on_this_head_counts() {
        let approval = || verdict_on(head(), Verdict::Approve);
        let copied = act(0, Mark::Verdict { pr: PullNumber(8), sha: head(), verdict: Verdict::Approve });
        for (name, acts, expected) in [
            ("approved at last", vec![verdict_on(head(), Verdict::RequestChanges), approval()], MERGES),
            ("before a push", vec![verdict_on(older(), Verdict::Approve)], wakes(1)),
            ("of another pull request", vec![copied], wakes(1)),
            ("the latest is edited", vec![approval(), Act { edited: true, ..approval() }], wakes(1)),
        ] {
            assert_eq!(changed(Gate::ready(), |g| g.pull.history.acts = acts).objection(), expected, "{name}");
        }
    }

    #[test]
    fn a_verdict_outlives_only_our_own_branch_update() {
        let rows: &[Row<Gate, Objection>] = &[
            ("ours", |_| {}, MERGES),
            ("unsigned", |g| g.head.status.commits[0].is_signed_by_forge = false, wakes(1)),
            ("somebody else's", |g| g.head.status.commits[0].author = Some(Login::new("ann")), wakes(1)),
            ("no merge commit", |g| g.head.status.commits[0].parents.truncate(1), wakes(1)),
            ("made later, by hand", |g| g.head.status.commits[0].committed_at = at(3 * MINUTE), wakes(1)),
            ("never asked for", |g| g.pull.history.acts.truncate(1), wakes(1)),
        ];
        for (name, change, expected) in rows {
            let mut gate = Gate::ready();
            let request = act(0, Mark::BranchUpdated { from: older() });
            gate.pull.history.acts = vec![verdict_on(older(), Verdict::Approve), request];
            let update = &mut gate.head.status.commits[0];
            update.parents = vec![older(), CommitSha::new("base")];
            update.author = Some(me());
            update.is_signed_by_forge = true;
            assert_eq!(changed(gate, change).objection(), *expected, "{name}");
        }
    }

    #[test]
    fn a_review_outlives_a_clean_update() {
        for (name, reviewer, clean_updates_of, expected) in [
            ("the agent's", Reviewer::Agent, vec![older()], MERGES),
            ("a person's", Reviewer::Human, vec![older()], MERGES),
            ("the agent's, of another commit", Reviewer::Agent, vec![CommitSha::new("other")], wakes(1)),
            ("a person's, before another push", Reviewer::Human, vec![], asks(Need::Approval(head()))),
        ] {
            let mut gate = changed(Gate::ready(), |g| g.review(Opinion::Approved));
            gate.head.status.reviews[0].commit = Some(older());
            gate.pull.history.acts = vec![verdict_on(older(), Verdict::Approve)];
            gate.policy.reviewer = reviewer;
            gate.head.clean_updates_of = clean_updates_of;
            assert_eq!(gate.objection(), expected, "{name}");
        }
    }

    #[test]
    fn the_agent_is_woken_three_times_with_10_20_and_40_minutes_to_answer() {
        for (name, earlier_wakes, seconds_since, expected) in [
            ("first is waited for", 1, 10 * MINUTE - 1, waits(Wait::AgentsVerdict)),
            ("first is over", 1, 10 * MINUTE, wakes(2)),
            ("second is waited for", 2, 20 * MINUTE - 1, waits(Wait::AgentsVerdict)),
            ("second is over", 2, 20 * MINUTE, wakes(3)),
            ("third is waited for", 3, 40 * MINUTE - 1, waits(Wait::AgentsVerdict)),
            ("third is over", 3, 40 * MINUTE, asks(Need::AgentSilent(head()))),
        ] {
            let mut gate = Gate { now: at(earlier_wakes * HOUR + seconds_since), ..Gate::ready() };
            let wake = |count| act(count * HOUR, Mark::ReviewWanted { sha: head() });
            gate.pull.history.acts = (1..=earlier_wakes).map(wake).collect();
            assert_eq!(gate.objection(), expected, "{name}");
        }
    }

    #[test]
    fn a_human_approval_must_be_of_the_head_and_by_a_person_who_may_write() {
        let rows: &[Row<Review, bool>] = &[
            ("approved", |_| {}, true),
            ("only a comment", |r| r.opinion = Opinion::Other, false),
            ("before a push", |r| r.commit = Some(older()), false),
            ("no write access", |r| r.author_can_write = false, false),
            ("a bot", |r| r.author = Some(actor("bot")), false),
            ("a deleted account", |r| r.author = None, false),
        ];
        for (name, change, counts) in rows {
            let mut gate = changed(Gate::ready(), |g| g.review(Opinion::Approved));
            gate.policy.reviewer = Reviewer::Human;
            change(&mut gate.head.status.reviews[0]);
            assert_eq!(gate.objection(), if *counts { MERGES } else { asks(Need::Approval(head())) }, "{name}");
        }
    }

    #[test]
    fn a_person_stands_in_for_the_agent_only_on_a_large_diff() {
        for (name, reviewer, is_large, persons_opinion, expected) in [
            ("small", Reviewer::Agent, false, Opinion::Approved, wakes(1)),
            ("large", Reviewer::Agent, true, Opinion::Other, asks(Need::ReviewLargeDiff(head()))),
            ("large and approved", Reviewer::Agent, true, Opinion::Approved, MERGES),
            ("no review wanted", Reviewer::None, true, Opinion::Other, MERGES),
        ] {
            let mut gate = changed(Gate::ready(), |g| g.review(persons_opinion));
            gate.pull.history.acts.clear();
            gate.policy.reviewer = reviewer;
            gate.head.is_too_large_for_agent = is_large;
            assert_eq!(gate.objection(), expected, "{name}");
        }
    }
}
