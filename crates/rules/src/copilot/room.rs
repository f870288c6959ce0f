//! Which issues a tick looks at, and how many of them Copilot is given at a time.

use jiff::{SignedDuration, Timestamp};

use super::step::{Decision, Obstacle, State, Step};
use super::wording;
use crate::model::{Issue, Login};
use crate::pick::eligibility::belongs_to;
use crate::pick::skip::Skip;
use crate::settings::{Queue, Settings};

/// A merge closes its issue, which is then owed its closing comment, even after a weekend switched off.
const LATELY: SignedDuration = SignedDuration::from_hours(4 * 24);

pub fn is_in_pipeline(settings: &Settings, queue: &Queue, issue: &Issue) -> bool {
    // GitHub assigns whoever assigned Copilot as well, so nobody's assignment counts then.
    let not_counted: Vec<_> = if issue.is_with_copilot() { issue.assignees().cloned().collect() } else { Vec::new() };
    let owner = belongs_to(settings, &queue.repo, issue, &not_counted);
    !issue.is_pull_request() && owner.is_some_and(|owner| owner.name == queue.name)
}

/// Whether a closed issue is still worth a look.
pub fn is_owed_wrap_up(issue: &Issue, now: Timestamp) -> bool {
    issue.is_with_copilot() && issue.closed_at > Some(now - LATELY)
}

/// What a tick has learned so far about the queue as a whole. It takes the issues that are with Copilot first.
#[derive(Default)]
pub struct Room {
    in_flight: u32,
    /// An issue has found that Copilot cannot be assigned. The others would fare no better, and one comment says it.
    has_no_copilot: bool,
    /// An issue has found that Copilot's account lacks credits.
    rests: bool,
}

impl Room {
    /// Why an issue that is not with Copilot stays so. This is judged with no request for it.
    pub fn reason_not_to_start(&self, issue: &Issue, queue: &Queue, me: &Login) -> Option<Decision> {
        let queued = |reason: &str| Decision::wait(State::Queued, reason);
        let not_free = |reason: &str| queued(reason).because_of(Obstacle::NotFree);
        if issue.is_with_copilot() {
            None
        } else if queue.has_pause_label(issue) {
            Some(Decision::wait(State::Paused, "it carries a pause label"))
        } else if issue.has_label(&queue.in_progress_label) {
            Some(not_free("another worker has it in progress"))
        } else if issue.assignees().any(|login| login != me) {
            Some(not_free("it is assigned to a person"))
        } else if let Some(skip) = Skip::waiting_on_others(issue) {
            Some(not_free(&skip.to_string()))
        } else if self.rests {
            Some(queued(wording::QUEUE_RESTS))
        } else if self.has_no_copilot || self.in_flight >= queue.copilot.max_in_flight {
            Some(queued("waiting for room"))
        } else {
            None
        }
    }

    /// While the queue rests, no second issue gives Copilot work or asks for credits.
    pub fn unless_resting(&self, decision: Decision) -> Decision {
        let needs_copilot = matches!(decision.step, Some(Step::Assign | Step::AskForFix { .. }));
        if self.rests && (needs_copilot || decision.obstacle == Some(Obstacle::NoCredits)) {
            return Decision::wait(State::Queued, wording::QUEUE_RESTS).about(decision.pr);
        }
        decision
    }

    /// For an issue that was looked at in full.
    pub fn count(&mut self, decision: &Decision) {
        let is_over = matches!(decision.state, State::Merged | State::Paused) && decision.step != Some(Step::Unpause);
        if !is_over {
            self.in_flight += 1;
        }
        self.rests |= decision.obstacle == Some(Obstacle::NoCredits);
        self.has_no_copilot |= decision.obstacle == Some(Obstacle::NoCopilot);
    }

    /// For an issue that could not be read or moved. It takes room if it is with Copilot. If it is not, it keeps its
    /// turn for as long as the failure `may_pass`.
    pub fn count_failure(&mut self, issue: &Issue, queue: &Queue, may_pass: bool) {
        if issue.is_open && !queue.has_pause_label(issue) && (issue.is_with_copilot() || may_pass) {
            self.in_flight += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::copilot::PersonsTask;
    use crate::samples::*;

    #[test]
    fn an_issue_is_in_the_pipeline_of_the_first_queue_that_it_matches() {
        let jeeves = json!({"worker": "copilot", "queue_label": "agent", "queue_assignee": "none"});
        let settings = settings(json!({"queues": {"docs": {"queue_label": "docs"}, "jeeves": jeeves}}));
        let rows: &[Row<Issue, bool>] = &[
            ("labelled", |_| {}, true),
            ("label removed", |i| i.labels.clear(), false),
            ("an earlier queue's", |i| i.label("docs"), false),
            ("a pull request", |i| i.kind = pull().as_issue.kind, false),
            ("assigned", |i| i.assign("me"), false),
            ("assigned along with Copilot", |i| i.assignees = vec![actor("me"), actor("copilot")], true),
        ];
        for (name, change, expected) in rows {
            assert_eq!(is_in_pipeline(&settings, &settings.queues[1], &changed(issue(), change)), *expected, "{name}");
        }
    }

    #[test]
    fn a_closed_issue_of_copilots_is_looked_at_for_four_days() {
        for (name, assignee, second, expected) in [
            ("just before", "copilot", 96 * HOUR - 1, true),
            ("over", "copilot", 96 * HOUR, false),
            ("never Copilot's", "ann", 0, false),
        ] {
            let issue = Issue { closed_at: Some(at(0)), assignees: vec![actor(assignee)], ..issue() };
            assert_eq!(is_owed_wrap_up(&issue, at(second)), expected, "{name}");
        }
    }

    #[test]
    fn only_a_free_issue_is_started() {
        let rows: &[Row<Issue, Option<State>>] = &[
            ("free", |_| {}, None),
            ("assigned to us", |i| i.assign("me"), None),
            ("assigned to a person", |i| i.assign("ann"), Some(State::Queued)),
            ("in progress", |i| i.label("in-progress"), Some(State::Queued)),
            ("blocked", |i| i.has_open_blocker = Some(true), Some(State::Queued)),
            ("paused", |i| i.label(RULESET), Some(State::Paused)),
        ];
        for (name, change, stays) in rows {
            let reason = Room::default().reason_not_to_start(&changed(issue(), change), &queue(), &me());
            assert_eq!(reason.map(|decision| decision.state), *stays, "{name}");
        }
    }

    #[test]
    fn earlier_issues_take_the_room_until_they_are_paused_or_merged() {
        let in_state = |state| Decision::wait(state, "");
        for (name, max_in_flight, earlier, has_room) in [
            ("full", 1, in_state(State::Working), false),
            ("room for two", 2, in_state(State::Working), true),
            ("waiting for a person", 1, in_state(State::NeedsHuman), false),
            ("merged", 1, in_state(State::Merged), true),
            ("paused", 1, in_state(State::Paused), true),
            ("being unpaused", 1, in_state(State::Paused).then(Step::Unpause), false),
            ("no credits", 2, Decision::ask(PersonsTask::BuyCredits), false),
            ("no Copilot", 2, Decision::ask(PersonsTask::EnableCopilot), false),
        ] {
            let queue = changed(queue(), |queue| queue.copilot.max_in_flight = max_in_flight);
            let room = changed(Room::default(), |room| room.count(&earlier));
            assert_eq!(room.reason_not_to_start(&issue(), &queue, &me()).is_none(), has_room, "{name}");
        }
    }

    #[test]
    fn a_resting_queue_drops_only_steps_that_need_credits() {
        let room = changed(Room::default(), |room| room.count(&Decision::ask(PersonsTask::BuyCredits)));
        for (name, decision, step) in [
            ("an assignment", Decision::wait(State::Queued, "").then(Step::Assign), None),
            ("the same question", Decision::ask(PersonsTask::BuyCredits), None),
            ("a wrap-up", Decision::wait(State::Merged, "").then(Step::WrapUp), Some(Step::WrapUp)),
        ] {
            assert_eq!(room.unless_resting(decision).step, step, "{name}");
        }
    }

    #[test]
    fn an_issue_that_failed_keeps_its_room_if_it_is_with_copilot_or_may_recover() {
        let rows: &[(_, fn(&mut Issue), _, _)] = &[
            ("with Copilot", |i| i.assign("copilot"), false, false),
            ("a passing failure", |_| {}, true, false),
            ("a lasting failure", |_| {}, false, true),
            ("paused", |i| i.label(PAUSED), true, true),
            ("closed", |i| i.is_open = false, true, true),
        ];
        for (name, change, may_pass, has_room) in rows {
            let mut room = Room::default();
            room.count_failure(&changed(issue(), change), &queue(), *may_pass);
            assert_eq!(room.reason_not_to_start(&issue(), &queue(), &me()).is_none(), *has_room, "{name}");
        }
    }
}
