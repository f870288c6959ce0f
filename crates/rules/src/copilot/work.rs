//! What a pull request's timeline says about Copilot's sessions on it.

use jiff::Timestamp;

use super::failed_start::FailedStart;
use super::history::IssueHistory;
use crate::gate::Pull;
use crate::model::{Event, EventKind, Issue, Mark, event};

/// Copilot's title starts so until it has finished.
const UNFINISHED_TITLE: &str = "[WIP]";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    Running { since: Timestamp },
    Finished { at: Timestamp },
    Failed { at: Timestamp },
}

impl Work {
    pub fn at(self) -> Timestamp {
        let (Self::Running { since: at } | Self::Finished { at } | Self::Failed { at }) = self;
        at
    }
}

#[derive(Clone, Debug)]
pub struct WorkHistory {
    /// Copilot's latest session.
    pub latest: Work,
    /// Some session finished, so a later one is a fix.
    pub has_finished: bool,
    pub was_closed_by_copilot: bool,
    pub last_started_at: Option<Timestamp>,
    pub failed_starts: Vec<FailedStart>,
}

impl WorkHistory {
    pub fn read(pull: &Pull, timeline: &[Event], issue: &IssueHistory) -> Self {
        let latest = latest_work(&pull.as_issue, timeline, issue);
        // We act only on a finished pull request, so any act of ours shows that it was.
        let we_have_acted = pull.history.acts.iter().any(|act| !matches!(act.mark, Mark::Superseded { .. }));
        let has_finish_event = event::last_place(timeline, &EventKind::CopilotFinished).is_some();
        let closing = event::last_place(timeline, &EventKind::Closed);
        Self {
            latest,
            has_finished: we_have_acted || has_finish_event || matches!(latest, Work::Finished { .. }),
            was_closed_by_copilot: closing.is_some_and(|place| timeline[place].is_by_copilot()),
            last_started_at: event::last_time(timeline, &EventKind::CopilotStarted),
            failed_starts: timeline.iter().filter_map(FailedStart::reported_by).collect(),
        }
    }
}

/// How Copilot's latest session on a pull request stands.
///
/// Where Copilot sends no finish event, it ends a session by asking its assigner for a review. But the assigner may be
/// a code owner too, who is asked on any push. So a request counts only once Copilot has taken `[WIP]` off the title.
fn latest_work(pull: &Issue, timeline: &[Event], issue: &IssueHistory) -> Work {
    let mut work = Work::Running { since: pull.created_at };
    let mut sends_finish_events = false;
    let mut title_says_unfinished = first_title(pull, timeline).starts_with(UNFINISHED_TITLE);
    for event in timeline {
        match &event.kind {
            EventKind::CopilotStarted => work = Work::Running { since: event.at },
            EventKind::CopilotFailed => work = Work::Failed { at: event.at },
            EventKind::CopilotFinished => {
                work = Work::Finished { at: event.at };
                sends_finish_events = true;
            }
            EventKind::Renamed { to, .. } if event.is_by_copilot() => {
                title_says_unfinished = to.starts_with(UNFINISHED_TITLE);
            }
            EventKind::ReviewRequested { reviewer } if event.is_by_copilot() && issue.assigners.contains(reviewer) => {
                let is_running = matches!(work, Work::Running { .. });
                if is_running && !sends_finish_events && !title_says_unfinished {
                    work = Work::Finished { at: event.at };
                }
            }
            _ => {}
        }
    }
    // A finish on the issue's timeline can only be the latest attempt's.
    if let Work::Running { since } = work
        && let Some(at) = issue.finished_at
        && at > since
        && Some(pull.created_at) >= issue.assigned_at()
    {
        return Work::Finished { at };
    }
    work
}

fn first_title<'a>(pull: &'a Issue, timeline: &'a [Event]) -> &'a str {
    for event in timeline {
        if let EventKind::Renamed { from, .. } = &event.kind {
            return from;
        }
    }
    &pull.title
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn the_latest_work_event_decides_and_failing_that_a_request_for_the_assigners_review() {
        let start = |second| event(second, "copilot", EventKind::CopilotStarted);
        let finish = |second| event(second, "copilot", EventKind::CopilotFinished);
        let request = |by, of| event(5, by, EventKind::ReviewRequested { reviewer: Login::new(of) });
        let retitle = |by| renamed(by, "[WIP] Mend", "Mend");
        let running = |second| Work::Running { since: at(second) };
        for (name, timeline, expected) in [
            ("no event", vec![], running(0)),
            ("finished", vec![start(1), finish(2)], Work::Finished { at: at(2) }),
            ("failed", vec![event(2, "copilot", EventKind::CopilotFailed)], Work::Failed { at: at(2) }),
            ("started again", vec![finish(2), start(3)], running(3)),
            ("asks its assigner", vec![retitle("copilot"), request("copilot", "me")], Work::Finished { at: at(5) }),
            ("asks while [WIP]", vec![request("copilot", "me"), retitle("copilot")], running(0)),
            ("a person took [WIP] off", vec![retitle("ann"), request("copilot", "me")], running(0)),
            ("asks a code owner", vec![request("copilot", "ann")], running(0)),
            ("a person asks", vec![request("ann", "me")], running(0)),
            ("asks in a later session", vec![finish(2), start(3), request("copilot", "me")], running(3)),
        ] {
            assert_eq!(WorkHistory::read(&pull(), &timeline, &assigned().history).latest, expected, "{name}");
        }
    }

    #[test]
    fn a_finish_on_the_issue_counts_for_the_latest_attempt_alone() {
        for (name, assigned_at, finished_at, expected) in [
            ("this attempt's", 0, 5, Work::Finished { at: at(5) }),
            ("a later attempt's", 1, 5, Work::Running { since: at(0) }),
            ("before it was opened", -9, -5, Work::Running { since: at(0) }),
        ] {
            let finish = event(finished_at, "copilot", EventKind::CopilotFinished);
            let history = issue_history(&[copilot_assigned(assigned_at), finish]);
            assert_eq!(WorkHistory::read(&pull(), &[], &history).latest, expected, "{name}");
        }
    }
}
