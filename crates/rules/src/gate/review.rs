//! Whether the head commit has the review that the queue and the branch rules ask for.

use jiff::SignedDuration;

use super::input::{GateInput, GatePolicy};
use super::need::Need;
use super::outcome::{GateOutcome, Wait};
use super::pull::{Act, Pull};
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
    match policy.reviewer {
        Reviewer::Agent if input.head.is_too_large_for_agent => {
            if !is_approved_by_person(input) {
                return Some(GateOutcome::Ask(Need::ReviewLargeDiff(input.head_sha())));
            }
        }
        Reviewer::Agent if !is_approved_by_agent(input) => return Some(wait_for_agent(input)),
        Reviewer::Human if !is_approved_by_person(input) => {
            return Some(GateOutcome::Ask(Need::Approval(input.head_sha())));
        }
        Reviewer::Agent | Reviewer::Human | Reviewer::None => {}
    }
    if input.head.status.review_demand == ReviewDemand::Approval {
        return Some(GateOutcome::Ask(Need::RequiredReview));
    }
    None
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

/// The agent's latest verdict on the head. An edited one is void, and does not bring back the one before it.
pub fn latest_verdict<'a>(pull: &'a Pull, status: &PullStatus, me: &Login) -> Option<AgentsReview<'a>> {
    let commits = same_as_head(pull, status, me);
    for act in pull.history.acts.iter().rev() {
        if let Mark::Verdict { pr, sha, verdict } = &act.mark
            && *pr == pull.number()
            && commits.contains(&sha)
        {
            return if act.edited { None } else { Some(AgentsReview { verdict: *verdict, comment: act }) };
        }
    }
    None
}

fn is_approved_by_agent(input: &GateInput<'_>) -> bool {
    latest_verdict(input.pull, &input.head.status, input.me).is_some_and(|review| review.verdict == Verdict::Approve)
}

fn is_approved_by_person(input: &GateInput<'_>) -> bool {
    let commits = same_as_head(input.pull, &input.head.status, input.me);
    input.head.status.reviews.iter().any(|review| {
        let is_by_person = review.author.as_ref().is_some_and(|author| !author.is_bot());
        let is_of_head = review.commit.as_ref().is_some_and(|commit| commits.contains(&commit));
        review.opinion == Opinion::Approved && is_by_person && review.author_can_write && is_of_head
    })
}

/// The head commit, and those from which only our own branch updates lead to it. A review of any holds for all.
fn same_as_head<'a>(pull: &Pull, status: &'a PullStatus, me: &Login) -> Vec<&'a CommitSha> {
    let mut commits = vec![&status.head];
    let mut oldest = &status.head;
    while let Some(earlier) = commit_before_our_update(oldest, pull, status, me)
        && !commits.contains(&earlier)
    {
        commits.push(earlier);
        oldest = earlier;
    }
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
    let was_asked_for = pull.history.acts.iter().any(|act| act.mark == request);
    if is_ours && was_asked_for { Some(updated) } else { None }
}
