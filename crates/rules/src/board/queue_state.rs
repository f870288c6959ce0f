//! Whether a queue is working, idle, blocked, resting or stopped, and why.

use serde::Serialize;

use crate::issue_state::GroupCounts;
use crate::settings::WorkerKind;
use crate::text;

/// A queue's state, as the board shows it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum QueueState {
    Working,
    Idle,
    /// Issues are ready, and something keeps them from starting.
    Blocked,
    Resting,
    Stopped,
}

/// What drives the queue on this machine: the runner, or a cron job. The forge does not show an idle machine.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Driver {
    Running,
    Stuck,
    Paused,
    /// There is a job, and no gateway to run it.
    NoGateway,
    Missing,
}

/// All that a queue's state is decided from.
pub struct QueueFacts<'a> {
    pub worker: WorkerKind,
    pub driver: Driver,
    /// Why the queue is resting, if it is.
    pub rest: Option<String>,
    /// The queue's open issues, on all machines.
    pub counts: GroupCounts,
    /// A sentence for each reason why none of its ready issues starts.
    pub holdups: &'a [String],
}

/// A queue's state, with a sentence that says why.
#[derive(Debug, PartialEq, Serialize)]
pub struct Explained {
    pub state: QueueState,
    pub why: String,
}

/// Decides the queue's state. A stuck runner comes first, then a rest, then agents at work on any machine.
pub fn judge(facts: &QueueFacts<'_>) -> Explained {
    let is = |state, why: &str| Explained { state, why: why.to_owned() };
    let issues = |count: usize| text::count(count, "issue");
    if facts.driver == Driver::Stuck {
        return is(QueueState::Stopped, "This machine's runner is stuck. Restart it; that loses no work.");
    }
    if let Some(rest) = &facts.rest {
        return is(QueueState::Resting, rest);
    }
    if facts.counts.working > 0 {
        return is(QueueState::Working, &format!("Agents have {}.", issues(facts.counts.working)));
    }
    match (facts.driver, facts.worker) {
        (Driver::Missing, WorkerKind::Runner) => {
            is(QueueState::Stopped, "No runner is running on this machine. `hermes issues run` starts one.")
        }
        (Driver::Missing, _) => {
            is(QueueState::Stopped, "It has no cron job on this machine. `hermes issues schedule` makes one.")
        }
        (Driver::Paused, _) => is(QueueState::Stopped, "Its cron job is paused."),
        (Driver::NoGateway, _) => is(QueueState::Stopped, "Hermes's gateway is not running, so its cron job is not."),
        _ if !facts.holdups.is_empty() => is(QueueState::Blocked, &facts.holdups.join(" ")),
        _ if facts.counts.in_review > 0 => is(
            QueueState::Working,
            &format!("It follows the checks and reviews of {}.", issues(facts.counts.in_review)),
        ),
        _ if facts.counts.next > 0 => is(QueueState::Idle, "No agent has taken the next issue yet."),
        _ => is(QueueState::Idle, "Nothing is ready to be taken."),
    }
}

#[cfg(test)]
mod tests {
    use super::QueueState::{Idle, Resting, Stopped, Working};
    use super::*;

    #[test]
    fn another_machines_work_counts_and_a_rest_is_never_hidden() {
        for (driver, rest, working, in_checks, state, why) in [
            (Driver::Running, None, 0, 0, Idle, "Nothing is ready"),
            (Driver::Running, None, 0, 1, Working, "reviews of 1 issue."),
            (Driver::Missing, None, 2, 0, Working, "Agents have 2 issues."),
            (Driver::Missing, None, 0, 1, Stopped, "hermes issues run"),
            (Driver::Stuck, None, 1, 0, Stopped, "stuck"),
            (Driver::Paused, None, 0, 0, Stopped, "paused"),
            (Driver::NoGateway, None, 0, 0, Stopped, "gateway"),
            (Driver::Running, Some("The disk is full."), 1, 0, Resting, "disk"),
        ] {
            let rest = rest.map(String::from);
            let counts = GroupCounts { working, in_review: in_checks, ..GroupCounts::default() };
            let found = judge(&QueueFacts { worker: WorkerKind::Runner, driver, rest, counts, holdups: &[] });
            assert!(found.state == state && found.why.contains(why), "{found:?}");
        }
    }

    #[test]
    fn a_queue_whose_ready_issues_cannot_start_is_blocked_and_not_idle() {
        let counts = GroupCounts { next: 3, in_review: 1, ..GroupCounts::default() };
        let holdups = &["It is full.".to_owned()];
        let facts = QueueFacts { worker: WorkerKind::Runner, driver: Driver::Running, rest: None, counts, holdups };
        assert_eq!(judge(&facts), Explained { state: QueueState::Blocked, why: "It is full.".into() });
    }
}
