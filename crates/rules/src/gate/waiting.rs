//! Getting CI to run on an up-to-date branch, and waiting for it. Every wait ends by telling a person.

use jiff::{SignedDuration, Timestamp};

use super::ci::{self, Ci};
use super::input::{GateInput, GatePolicy};
use super::need::{Need, Permission};
use super::outcome::{GateOutcome, Preparation, Wait};
use crate::model::{Mark, MergeReadiness, Outcome};

const MOST_BRANCH_UPDATES: usize = 3;
/// A forge updates a branch in the background. Only after this long is the request taken as lost.
const BRANCH_UPDATE_TAKES: SignedDuration = SignedDuration::from_mins(2);
/// A forge can call a commit clean before its checks have registered.
const CHECKS_APPEAR: SignedDuration = SignedDuration::from_mins(1);

/// `None` once CI is in order. Failed and unreadable CI have been dealt with by earlier rules.
pub fn wait_for_ci(input: &GateInput<'_>, policy: &GatePolicy, ci: &Ci) -> Option<GateOutcome> {
    if input.head.status.is_draft {
        return Some(GateOutcome::Prepare(Preparation::MarkReady));
    }
    if input.head.status.readiness == MergeReadiness::Behind {
        return Some(update_branch(input, policy, ci));
    }
    let wait = reason_to_wait(input, policy, ci)?;
    Some(unless_overdue(GateOutcome::Wait(wait), input, policy, ci))
}

fn update_branch(input: &GateInput<'_>, policy: &GatePolicy, ci: &Ci) -> GateOutcome {
    let update = GateOutcome::Prepare(Preparation::UpdateBranch { from: input.head_sha() });
    let requests: Vec<_> = input.acts_on_pull().filter(|act| matches!(act.mark, Mark::BranchUpdated { .. })).collect();
    let for_this_head = requests.iter().find(|act| act.mark == Mark::BranchUpdated { from: input.head_sha() });
    match for_this_head {
        None if requests.len() < MOST_BRANCH_UPDATES => update,
        None => GateOutcome::Ask(Need::UpdateBranch),
        Some(request) if input.now < request.at + BRANCH_UPDATE_TAKES => {
            unless_overdue(GateOutcome::Wait(Wait::BranchUpdate), input, policy, ci)
        }
        // A person has been told which permission is missing, so we keep trying without telling them more.
        Some(_) if input.has_asked(&Need::Grant(Permission::UpdateBranch)) => update,
        Some(_) => unless_overdue(update, input, policy, ci),
    }
}

fn reason_to_wait(input: &GateInput<'_>, policy: &GatePolicy, ci: &Ci) -> Option<Wait> {
    let is_recent = |time: Timestamp| input.now < time + CHECKS_APPEAR;
    if input.pushed_at().is_some_and(is_recent) {
        return Some(Wait::JustPushed);
    }
    // Jobs that skip drafts start when the pull request is marked ready, and take a moment to show.
    let has_skipped_check = ci::results(&input.head.reports).iter().any(|check| check.outcome == Outcome::Skipped);
    if has_skipped_check && input.pull.history.readied_at.is_some_and(is_recent) {
        return Some(Wait::JustReadied);
    }
    match ci {
        Ci::Unfinished => Some(Wait::UnfinishedChecks),
        Ci::Cancelled => Some(Wait::CancelledCheck),
        Ci::AllSkipped if policy.require_ci => Some(Wait::SkippedChecks),
        Ci::Absent if policy.require_ci => Some(Wait::NoChecks),
        Ci::PassingAsFarAsSeen if input.head.status.readiness == MergeReadiness::Unstable => Some(Wait::UnseenCheck),
        _ => None,
    }
}

fn unless_overdue(outcome: GateOutcome, input: &GateInput<'_>, policy: &GatePolicy, ci: &Ci) -> GateOutcome {
    if input.now < input.ci_could_start_at() + policy.timeout {
        return outcome;
    }
    GateOutcome::Ask(match ci {
        Ci::AllSkipped => Need::RunSkippedChecks(input.head_sha()),
        Ci::Cancelled => Need::RunCancelledChecks(input.head_sha()),
        _ => Need::StuckCi(input.head_sha()),
    })
}
