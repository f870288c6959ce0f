//! The gate before every merge. It looks at one pull request, and does not know which worker made it.
//!
//! [`judge`] asks its rules in order, and the first that objects decides. Whatever is unknown means wait. Only when
//! none objects does it make a [`MergePermit`], and a forge merges nothing without one.

pub mod ci;
pub mod closing;
pub mod diff;
mod fix;
pub mod hold;
mod input;
mod merge;
mod merge_queue;
mod need;
mod outcome;
mod people;
mod proof;
mod pull;
mod review;
mod update;
mod waiting;
mod words;

pub use self::fix::{FixCause, fix_cause};
pub use self::input::{GateInput, GatePolicy, Head};
pub use self::merge::{AfterRefusal, Landing, MergePermit, Route, after_refusal};
pub use self::need::{Need, NeedText, Permission, check_list};
pub use self::outcome::{GateOutcome, Phase, Preparation, Wait};
pub use self::proof::Proof;
pub use self::pull::{Act, Pull, PullHistory, acts_in};
pub use self::review::latest_verdict;
pub use self::words::{MergeCommand, Words};
use crate::model::PullState;

pub fn judge(input: &GateInput<'_>, policy: &GatePolicy) -> GateOutcome {
    let outcome = first_objection(input, policy);
    let is_queued = input.pull.summary.is_in_merge_queue && input.head.status.state == PullState::Open;
    if is_queued { merge_queue::while_queued(input, policy, &outcome) } else { outcome }
}

fn first_objection(input: &GateInput<'_>, policy: &GatePolicy) -> GateOutcome {
    let status = &input.head.status;
    if status.state != PullState::Open || status.changed_file_count == 0 {
        return GateOutcome::Wait(Wait::Changed);
    }
    let ci = ci::summary(&input.head.reports);
    if let Some(need) = people::need_of_person(input, policy, &ci) {
        return GateOutcome::Ask(need);
    }
    if let Some(cause) = fix_cause(input) {
        return GateOutcome::Fix(cause);
    }
    if input.words.are_unheard {
        return GateOutcome::Wait(Wait::UnheardWords);
    }
    if let Some(outcome) = waiting::wait_for_ci(input, policy, &ci) {
        return outcome;
    }
    if let Some(outcome) = proof::wait_for_failed_check(input, policy) {
        return outcome;
    }
    if let Some(need) = words::need_of_go_ahead(input).or_else(|| merge_queue::need_after_removal(input)) {
        return GateOutcome::Ask(need);
    }
    if let Some(outcome) = review::wait_for_review(input, policy) {
        return outcome;
    }
    if proof::is_held_by_red_base(input) {
        return GateOutcome::Wait(Wait::RedBase);
    }
    merge::merge_if_forge_agrees(input, policy, &ci)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn a_ready_pull_request_merges_and_any_one_flaw_stops_it() {
        let conflict = Some(GateOutcome::Fix(FixCause::Conflict));
        let review = Some(GateOutcome::Review { sha: head(), wake: 1 });
        let rows: &[Row<Gate, Objection>] = &[
            ("ready", |_| {}, MERGES),
            ("closed", |g| g.head.status.state = PullState::Closed, waits(Wait::Changed)),
            ("merged", |g| g.head.status.state = PullState::Merged, waits(Wait::Changed)),
            ("empty", |g| g.head.status.changed_file_count = 0, waits(Wait::Changed)),
            ("on hold", |g| g.pull.as_issue.label("hold"), asks(Need::LiftHold)),
            ("issue rewritten", |g| g.issue_lacks_approval = true, asks(Need::ApproveIssue)),
            ("unread links", |g| g.has_unread_links = true, asks(Need::TooMuchToRead)),
            ("unread reviews", |g| g.head.status.has_more = true, asks(Need::TooMuchToRead)),
            ("workflows held", |g| g.ci(Outcome::AwaitingApproval), asks(Need::ApproveWorkflows(head()))),
            ("sign-off", |g| g.ci(Outcome::WantsAction), asks(Need::ActOnChecks(head(), vec!["test".into()]))),
            ("CI unreadable", |g| g.head.reports.runs = None, asks(Need::ReadableCi)),
            ("person's thread", |g| g.open_thread(&["ann"]), asks(Need::ResolveThread(1))),
            ("change request", |g| g.review(Opinion::ChangesRequested), asks(Need::AnswerChangeRequest(head()))),
            ("closes two issues", |g| g.pull.summary.issues_closed = 2, asks(Need::SharedPull)),
            ("another base", |g| g.head.status.base_branch = "dev".into(), asks(Need::WrongBase)),
            ("conflict", |g| g.head.status.mergeable = Mergeable::Conflicts, conflict),
            ("draft", |g| g.head.status.is_draft = true, prepares(Preparation::MarkReady)),
            ("CI running", |g| g.ci(Outcome::Unfinished), waits(Wait::UnfinishedChecks)),
            ("no verdict", |g| g.pull.history.acts.clear(), review),
            ("rule wants review", |g| g.head.status.review_demand = ReviewDemand::Approval, asks(Need::RequiredReview)),
            ("blocked", |g| g.head.status.readiness = MergeReadiness::Blocked, waits(Wait::BranchRule)),
            ("readiness unknown", |g| g.head.status.readiness = MergeReadiness::Unknown, waits(Wait::ForgeToAgree)),
            ("unexplained", |g| g.head.status.mergeable = Mergeable::Unexplained, waits(Wait::ForgeToAgree)),
            ("conflicts unknown", |g| g.head.status.mergeable = Mergeable::Unknown, waits(Wait::ForgeToAgree)),
        ];
        for (name, change, expected) in rows {
            assert_eq!(changed(Gate::ready(), change).objection(), *expected, "{name}");
        }
    }

    #[test]
    fn people_come_first_then_fixes_then_ci_then_review() {
        // Each row adds its flaw to those above it.
        let rows: &[Row<Gate, Objection>] = &[
            ("forge", |g| g.head.status.readiness = MergeReadiness::Blocked, waits(Wait::BranchRule)),
            ("review", |g| g.policy.reviewer = crate::settings::Reviewer::Human, asks(Need::Approval(head()))),
            ("CI", |g| g.ci(Outcome::Unfinished), waits(Wait::UnfinishedChecks)),
            ("fix", |g| g.is_work_finished = false, Some(GateOutcome::Fix(FixCause::Unfinished))),
            ("person", |g| g.open_thread(&["ann"]), asks(Need::ResolveThread(1))),
            ("hold", |g| g.issue.label("hold"), asks(Need::LiftHold)),
        ];
        let mut gate = Gate::ready();
        for (name, change, expected) in rows {
            change(&mut gate);
            assert_eq!(gate.objection(), *expected, "{name}");
        }
    }
}
