//! Getting CI to run, and waiting for it. Every wait ends by telling a person.

use jiff::{SignedDuration, Timestamp};

use super::ci::{self, Ci};
use super::input::{GateInput, GatePolicy};
use super::need::Need;
use super::outcome::{GateOutcome, Preparation, Wait};
use crate::model::{MergeReadiness, Outcome};

/// A forge can call a commit clean before its checks have registered.
pub(super) const CHECKS_APPEAR: SignedDuration = SignedDuration::from_mins(1);

/// `None` once CI is in order. Failed and unreadable CI have been dealt with by earlier rules.
pub fn wait_for_ci(input: &GateInput<'_>, policy: &GatePolicy, ci: &Ci) -> Option<GateOutcome> {
    if input.head.status.is_draft {
        return Some(GateOutcome::Prepare(Preparation::MarkReady));
    }
    let wait = reason_to_wait(input, policy, ci)?;
    Some(unless_overdue(wait, input, policy, ci))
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
        _ if has_unseen_check_in_the_way(input) => Some(Wait::UnseenCheck),
        Ci::AllSkipped if policy.require_ci => Some(Wait::SkippedChecks),
        Ci::Absent if policy.require_ci => Some(Wait::NoChecks),
        _ => None,
    }
}

/// The token may not read other apps' checks, and the forge says that some check is not passing.
fn has_unseen_check_in_the_way(input: &GateInput<'_>) -> bool {
    input.head.reports.checks.is_none() && input.head.status.readiness == MergeReadiness::Unstable
}

fn unless_overdue(wait: Wait, input: &GateInput<'_>, policy: &GatePolicy, ci: &Ci) -> GateOutcome {
    if input.now < input.ci_could_start_at() + policy.timeout {
        return GateOutcome::Wait(wait);
    }
    GateOutcome::Ask(match ci {
        Ci::AllSkipped => Need::RunSkippedChecks(input.head_sha()),
        Ci::Cancelled => Need::RunCancelledChecks(input.head_sha()),
        Ci::Absent | Ci::PassingAsFarAsSeen if input.head.reports.checks.is_none() => {
            Need::UnseenChecks(input.head_sha())
        }
        _ => Need::StuckCi(input.head_sha()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn each_wait_for_ci_ends_by_telling_a_person() {
        for (name, outcome, second, expected) in [
            ("just pushed", Outcome::Passed, 59, waits(Wait::JustPushed)),
            ("pushed a minute ago", Outcome::Passed, 60, MERGES),
            ("passed long ago", Outcome::Passed, TIMEOUT, MERGES),
            ("unfinished", Outcome::Unfinished, TIMEOUT - 1, waits(Wait::UnfinishedChecks)),
            ("unfinished too long", Outcome::Unfinished, TIMEOUT, asks(Need::StuckCi(head()))),
            ("cancelled", Outcome::Cancelled, TIMEOUT - 1, waits(Wait::CancelledCheck)),
            ("cancelled too long", Outcome::Cancelled, TIMEOUT, asks(Need::RunCancelledChecks(head()))),
            ("skipped", Outcome::Skipped, TIMEOUT - 1, waits(Wait::SkippedChecks)),
            ("skipped too long", Outcome::Skipped, TIMEOUT, asks(Need::RunSkippedChecks(head()))),
        ] {
            let gate = changed(Gate { now: at(second), ..Gate::ready() }, |g| g.ci(outcome));
            assert_eq!(gate.objection(), expected, "{name}");
        }
    }

    #[test]
    fn the_wait_starts_again_whenever_ci_gets_a_new_chance() {
        let waiting = || waits(Wait::UnfinishedChecks);
        let rows: &[Row<Gate, Objection>] = &[
            ("more work", |g| g.worked_at = at(1), waiting()),
            ("unpaused", |g| g.period_start = at(1), waiting()),
            ("marked ready", |g| g.pull.history.readied_at = Some(at(1)), waiting()),
            ("updated", |g| g.pull.history.acts.push(act(1, Mark::BranchUpdated { from: older() })), waiting()),
            ("pushed", |g| g.head.status.commits[0].committed_at = at(1), waiting()),
            ("future date", |g| g.head.status.commits[0].committed_at = at(9 * HOUR), asks(Need::StuckCi(head()))),
        ];
        for (name, change, expected) in rows {
            let overdue = changed(Gate { now: at(TIMEOUT), ..Gate::ready() }, |g| g.ci(Outcome::Unfinished));
            assert_eq!(changed(overdue, change).objection(), *expected, "{name}");
        }
    }

    #[test]
    fn require_ci_excuses_only_checks_that_are_not_there() {
        let no_checks = || Reports { statuses: Some(vec![]), ..reports(Outcome::Passed) };
        for (name, require_ci, reports, expected) in [
            ("required and absent", true, no_checks(), waits(Wait::NoChecks)),
            ("absent", false, no_checks(), MERGES),
            ("unfinished", false, reports(Outcome::Unfinished), waits(Wait::UnfinishedChecks)),
            ("unreadable", false, Reports::default(), asks(Need::ReadableCi)),
        ] {
            let mut gate = Gate::ready();
            gate.policy.require_ci = require_ci;
            gate.head.reports = reports;
            assert_eq!(gate.objection(), expected, "{name}");
        }
    }

    #[test]
    fn checks_that_the_token_cannot_read_are_left_to_the_forges_verdict() {
        use MergeReadiness::*;
        for (name, require_ci, readiness, second, expected) in [
            ("none yet", true, Clean, HOUR, waits(Wait::NoChecks)),
            ("none for too long", true, Clean, TIMEOUT, asks(Need::UnseenChecks(head()))),
            ("none, and none required", false, Clean, HOUR, MERGES),
            ("one is not passing", false, Unstable, HOUR, waits(Wait::UnseenCheck)),
            ("one never passes", false, Unstable, TIMEOUT, asks(Need::UnseenChecks(head()))),
            ("a required one is not passing", false, Blocked, HOUR, waits(Wait::BranchRule)),
            ("no verdict", false, Unknown, HOUR, waits(Wait::ForgeToAgree)),
        ] {
            let mut gate = Gate { now: at(second), ..Gate::ready() };
            gate.policy.require_ci = require_ci;
            gate.head.status.readiness = readiness;
            gate.head.reports = Reports { checks: None, statuses: Some(vec![]), ..reports(Outcome::Passed) };
            assert_eq!(gate.objection(), expected, "{name}");
        }
    }

    #[test]
    fn a_skipped_check_gets_a_minute_to_start_once_the_draft_is_ready() {
        for (name, outcome, second, expected) in [
            ("skipped", Outcome::Skipped, HOUR + 59, waits(Wait::JustReadied)),
            ("still skipped", Outcome::Skipped, HOUR + 60, MERGES),
            ("nothing was skipped", Outcome::Passed, HOUR + 59, MERGES),
        ] {
            let mut gate = Gate { now: at(second), ..Gate::ready() };
            gate.pull.history.readied_at = Some(at(HOUR));
            gate.head.reports.statuses.as_mut().unwrap().push(CheckResult { name: "slow".into(), outcome });
            assert_eq!(gate.objection(), expected, "{name}");
        }
    }
}
