//! GitHub's merge queue. It merges some time after the gate has agreed, so what would have stopped a merge takes the
//! pull request out again.

use jiff::{SignedDuration, Timestamp};

use super::fix::FixCause;
use super::input::{GateInput, GatePolicy};
use super::need::Need;
use super::outcome::{GateOutcome, Preparation, Wait};
use super::pull::{Act, PullHistory};
use super::{review, words};
use crate::model::{CommitSha, Mark, QueueRemoval};

/// A removal that comes this soon after our comment is the one that the comment announces.
const REMOVAL_TAKES: SignedDuration = SignedDuration::from_mins(2);

impl PullHistory {
    /// The head that we have added to the queue, unless we have taken it out since.
    pub fn enqueued_head(&self) -> Option<&CommitSha> {
        match &self.last_queue_act()?.mark {
            Mark::Enqueued { sha } => Some(sha),
            _ => None,
        }
    }

    /// When we last put it into the queue.
    pub fn enqueued_at(&self) -> Option<Timestamp> {
        self.last_join().map(|act| act.at)
    }

    /// Whether we have ever put it into the queue. If only a person has, what becomes of it is up to them.
    pub fn was_enqueued_by_us(&self) -> bool {
        self.last_queue_act().is_some()
    }

    pub fn has_announced_dequeue(&self) -> bool {
        self.last_queue_act().is_some_and(|act| act.mark == Mark::Dequeued)
    }

    fn last_join(&self) -> Option<&Act> {
        self.acts.iter().rfind(|act| matches!(act.mark, Mark::Enqueued { .. }))
    }

    fn last_queue_act(&self) -> Option<&Act> {
        self.acts.iter().rfind(|act| matches!(act.mark, Mark::Enqueued { .. } | Mark::Dequeued))
    }
}

/// For a pull request that is in the queue. `outcome` is what the gate's other rules say.
pub(super) fn while_queued(input: &GateInput<'_>, policy: &GatePolicy, outcome: &GateOutcome) -> GateOutcome {
    let is_objection = match outcome {
        // These are about getting into the queue, where it now is.
        GateOutcome::Ask(Need::StuckMerge(_) | Need::TakenOutOfQueue(..) | Need::DroppedByQueue(..)) => false,
        GateOutcome::Ask(_) | GateOutcome::Fix(_) => true,
        _ => false,
    };
    // `outcome` is only the first objection, and a wait for CI comes before these.
    let lacks_consent = input.words.are_unheard
        || words::need_of_go_ahead(input).is_some()
        || review::wait_for_review(input, policy).is_some();
    if (is_objection || lacks_consent) && input.pull.history.was_enqueued_by_us() {
        GateOutcome::Prepare(Preparation::LeaveMergeQueue)
    } else {
        GateOutcome::Wait(Wait::InMergeQueue)
    }
}

/// The checks that have failed this head in the queue, unless the worker has looked into them since.
pub(super) fn failure(input: &GateInput<'_>) -> Option<FixCause> {
    let removal = removal(input).filter(|it| is_of_this_head(it, input) && input.worked_at < it.at)?;
    let commit = removal.tested.clone().filter(|_| !removal.is_manual && !removal.failed_checks.is_empty())?;
    Some(FixCause::QueueChecks { commit, names: removal.failed_checks.clone() })
}

/// A person's removal is a stop, and so is one for which the queue shows no cause. A later approval ends it.
pub(super) fn need_after_removal(input: &GateInput<'_>) -> Option<Need> {
    let removal = removal(input).filter(|it| !words::is_approved_after(input, it.at))?;
    let is_announced = |act: &Act| act.mark == Mark::Dequeued && (act.at..act.at + REMOVAL_TAKES).contains(&removal.at);
    if removal.is_manual {
        let last_before = input
            .pull
            .history
            .acts
            .iter()
            .rfind(|act| matches!(act.mark, Mark::Enqueued { .. } | Mark::Dequeued) && act.at <= removal.at);
        (!last_before.is_some_and(is_announced)).then_some(Need::TakenOutOfQueue(input.head_sha(), removal.at))
    } else {
        let is_unexplained = removal.failed_checks.is_empty() && is_of_this_head(removal, input);
        is_unexplained.then_some(Need::DroppedByQueue(input.head_sha(), removal.at))
    }
}

fn removal<'i>(input: &'i GateInput<'_>) -> Option<&'i QueueRemoval> {
    input.head.status.queue_removal.as_ref().filter(|removal| removal.at >= input.period_start)
}

fn is_of_this_head(removal: &QueueRemoval, input: &GateInput<'_>) -> bool {
    let last_join = input.pull.history.last_join();
    last_join.is_some_and(|act| act.at <= removal.at && act.mark == Mark::Enqueued { sha: input.head_sha() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;
    use crate::settings::Reviewer;

    fn joined(sha: CommitSha) -> Gate {
        let mut gate = Gate::ready();
        gate.head.status.has_merge_queue = true;
        gate.pull.history.acts.push(act(100, Mark::Enqueued { sha }));
        gate
    }

    fn remove(gate: &mut Gate, is_manual: bool, failed: &[&str]) {
        let failed_checks = failed.iter().map(ToString::to_string).collect();
        gate.head.status.queue_removal =
            Some(QueueRemoval { at: at(200), is_manual, tested: Some(older()), failed_checks });
    }

    #[test]
    fn what_would_have_stopped_the_merge_takes_it_out_of_the_queue() {
        let leaves = || prepares(Preparation::LeaveMergeQueue);
        fn by_hand(gate: &mut Gate) {
            gate.pull.history.acts.pop();
            gate.issue.label("hold");
        }
        fn unapproved_during_check(gate: &mut Gate) {
            gate.policy.reviewer = Reviewer::Human;
            gate.ci(Outcome::Unfinished);
        }
        let rows: &[Row<Gate, Objection>] = &[
            ("nothing", |_| {}, waits(Wait::InMergeQueue)),
            ("a hold", |g| g.issue.label("hold"), leaves()),
            ("new words", |g| g.words.are_unheard = true, leaves()),
            ("a change request", |g| g.review(Opinion::ChangesRequested), leaves()),
            ("a failed check", |g| g.ci(Outcome::Failed), leaves()),
            ("a check that runs again", |g| g.ci(Outcome::Unfinished), waits(Wait::InMergeQueue)),
            ("its approval is gone", |g| g.policy.reviewer = Reviewer::Human, leaves()),
            ("the same, while a check runs again", unapproved_during_check, leaves()),
            ("too much to read", |g| g.head.status.has_more = true, leaves()),
            ("a person has queued it", by_hand, waits(Wait::InMergeQueue)),
        ];
        for (name, change, expected) in rows {
            let queued = changed(joined(head()), |g| g.pull.summary.is_in_merge_queue = true);
            assert_eq!(changed(queued, change).objection(), *expected, "{name}");
        }
    }

    #[test]
    fn a_failure_in_the_queue_is_a_fix_round_and_a_persons_removal_is_a_stop() {
        let fix = Some(GateOutcome::Fix(FixCause::QueueChecks { commit: older(), names: vec!["test".into()] }));
        let stopped = || asks(Need::TakenOutOfQueue(head(), at(200)));
        fn approve(gate: &mut Gate, second: i64) {
            gate.review(Opinion::Approved);
            gate.head.status.reviews[0].at = Some(at(second));
        }
        type Change = fn(&mut Gate);
        let rows: &[(_, _, _, &[&str], Change, _)] = &[
            ("failed", head(), false, &["test"], |_| {}, fix),
            ("failed, and fixed since", older(), false, &["test"], |_| {}, MERGES),
            ("failed, and the agent found nothing", head(), false, &["test"], |g| g.worked_at = at(201), MERGES),
            ("dropped", head(), false, &[], |_| {}, asks(Need::DroppedByQueue(head(), at(200)))),
            ("by a person", head(), true, &[], |_| {}, stopped()),
            ("by a person, and pushed since", older(), true, &[], |_| {}, stopped()),
            ("by a person who had approved", head(), true, &[], |g| approve(g, 199), stopped()),
            ("by a person who then approves", head(), true, &[], |g| approve(g, 201), MERGES),
            ("by us", head(), true, &[], |g| g.pull.history.acts.push(act(199, Mark::Dequeued)), MERGES),
        ];
        for (name, enqueued, is_manual, failed, change, expected) in rows {
            let removed = changed(joined(enqueued.clone()), |gate| remove(gate, *is_manual, failed));
            assert_eq!(changed(removed, change).objection(), *expected, "{name}");
        }
    }
}
