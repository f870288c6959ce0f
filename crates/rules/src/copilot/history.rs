//! What an issue's timeline says about Copilot's attempts at it, and about our own earlier steps.

use jiff::Timestamp;

use super::failed_start::{self, Cause, FailedStart};
use crate::gate::{Act, acts_in};
use crate::model::{Event, EventKind, Login, Mark, PauseCause, PullNumber, PullState, PullSummary, event};
use crate::settings::Queue;

fn assigns_copilot(event: &Event) -> bool {
    matches!(&event.kind, EventKind::Assigned(assignee) if assignee.is_copilot())
}

#[derive(Clone, Debug, Default)]
pub struct IssueHistory {
    /// When the issue was last unpaused or reopened. Counts start there.
    pub since: Timestamp,
    /// A merge counts from here, since a pause does not undo it.
    pub reopened_at: Option<Timestamp>,
    /// The merges that we have announced since it was last reopened.
    pub announced_merges: Vec<PullNumber>,
    /// Of Copilot, ever.
    pub assignments: Vec<Timestamp>,
    /// Who made those assignments.
    pub assigners: Vec<Login>,
    /// One for each assignment in this period: Copilot's word that it could not start, if it gave that.
    pub tries: Vec<Option<FailedStart>>,
    /// In this period.
    pub acts: Vec<Act>,
    pub adopted: Vec<PullNumber>,
    pub finished_at: Option<Timestamp>,
    /// When the pause label was added, if the pipeline's last word was that time had run out.
    pub paused_for_timeout_at: Option<Timestamp>,
}

impl IssueHistory {
    pub fn read(timeline: &[Event], me: &Login, queue: &Queue) -> Self {
        let mut history = Self::default();
        let mut period_start = 0;
        for (place, event) in timeline.iter().enumerate() {
            let is_unpausing = queue.pause_labels().iter().any(|label| event.removes_label(label));
            if is_unpausing || event.kind == EventKind::Reopened {
                period_start = place;
                history.since = event.at;
            }
            if assigns_copilot(event) {
                history.assignments.push(event.at);
                history.assigners.extend(event.actor.as_ref().map(|actor| actor.login.clone()));
            }
        }
        for act in acts_in(timeline, me) {
            if let Mark::Adopted { pr } = act.mark {
                history.adopted.push(pr);
            }
        }
        let reopening = event::last_place(timeline, &EventKind::Reopened);
        for act in acts_in(&timeline[reopening.unwrap_or(0)..], me) {
            if let Mark::Merged { pr } = act.mark {
                history.announced_merges.push(pr);
            }
        }
        history.reopened_at = event::last_time(timeline, &EventKind::Reopened);
        history.finished_at = event::last_time(timeline, &EventKind::CopilotFinished);

        let period = &timeline[period_start..];
        history.acts = acts_in(period, me);
        for attempt in period.split(assigns_copilot).skip(1) {
            history.tries.push(attempt.iter().rev().find_map(FailedStart::reported_by));
        }
        if history.last_pause() == Some(PauseCause::Timeout) {
            let labelling = period.iter().rfind(|event| event.adds_label(&queue.paused_label));
            history.paused_for_timeout_at = labelling.map(|event| event.at);
        }
        history
    }

    /// Why we last paused the issue in this period, if we did.
    pub fn last_pause(&self) -> Option<PauseCause> {
        self.acts.iter().rev().find_map(|act| match act.mark {
            Mark::Paused { cause } => Some(cause),
            _ => None,
        })
    }

    pub fn attempts(&self) -> u32 {
        failed_start::tries_that_count(&self.tries)
    }

    /// Of the latest assignment.
    pub fn failed_start(&self) -> Option<FailedStart> {
        self.tries.last().copied().flatten()
    }

    pub fn has_failed_start_of_unknown_cause(&self) -> bool {
        self.tries.iter().flatten().any(|failure| failure.cause == Cause::Other)
    }

    /// For a failure that Copilot reported on the pull request that it opened at this time.
    pub fn add_failed_start(&mut self, opened_at: Timestamp, failure: FailedStart) {
        let later_tries = self.assignments.iter().filter(|&&at| at > opened_at).count();
        if let Some(own_try) = self.tries.iter_mut().rev().nth(later_tries) {
            *own_try = Some(failure);
        }
    }

    /// Whether a pull request still bears on the issue.
    pub fn counts(&self, pull: &PullSummary) -> bool {
        match pull.state {
            PullState::Open => true,
            PullState::Merged => pull.closed_at > self.reopened_at,
            PullState::Closed => pull.closed_at > Some(self.since),
        }
    }

    pub fn assigned_at(&self) -> Option<Timestamp> {
        self.assignments.last().copied()
    }

    pub fn has(&self, mark: &Mark) -> bool {
        self.acts.iter().any(|act| act.mark == *mark)
    }
}

#[cfg(test)]
mod tests {
    use crate::samples::*;

    #[test]
    fn attempts_count_since_the_issue_was_last_unpaused_or_reopened() {
        for (name, in_between, expected) in [
            ("another label removed", unlabeled(1, "bug"), 2),
            ("a person assigned", event(1, "me", EventKind::Assigned(actor("ann"))), 2),
            ("a failed start", said(1, "copilot", BLAMES_RULESET), 2),
            ("no credits", said(1, "copilot", LACKS_CREDITS), 1),
            ("unpaused", unlabeled(1, PAUSED), 1),
            ("unblocked", unlabeled(1, RULESET), 1),
            ("reopened", reopened(1), 1),
        ] {
            assert_eq!(
                issue_history(&[copilot_assigned(0), in_between, copilot_assigned(2)]).attempts(),
                expected,
                "{name}"
            );
        }
    }

    #[test]
    fn unpausing_forgets_a_closed_pull_request_and_only_reopening_forgets_a_merge() {
        for (name, state, event, expected) in [
            ("open", PullState::Open, reopened(1), true),
            ("closed, then unpaused", PullState::Closed, unlabeled(1, PAUSED), false),
            ("unpaused, then closed", PullState::Closed, unlabeled(-1, PAUSED), true),
            ("merged, then unpaused", PullState::Merged, unlabeled(1, PAUSED), true),
            ("merged, then reopened", PullState::Merged, reopened(1), false),
            ("reopened, then merged", PullState::Merged, reopened(-1), true),
        ] {
            let pull =
                PullSummary { state, closed_at: (state != PullState::Open).then(|| at(0)), ..pull_summary(9, -9) };
            assert_eq!(issue_history(&[event]).counts(&pull), expected, "{name}");
        }
    }

    #[test]
    fn a_failed_start_on_a_pull_request_belongs_to_the_attempt_that_opened_it() {
        let failure = super::FailedStart { at: at(HOUR), cause: super::Cause::Other };
        for (name, opened_at, has_each_failed) in
            [("the first's", 9, [true, false]), ("the second's", 10, [false, true])]
        {
            let mut history = issue_history(&[copilot_assigned(0), copilot_assigned(10)]);
            history.add_failed_start(at(opened_at), failure);
            assert_eq!(history.tries.iter().map(Option::is_some).collect::<Vec<_>>(), has_each_failed, "{name}");
        }
    }
}
