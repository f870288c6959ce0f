//! What the timelines of an issue and of a pull request say. Times have one second's resolution, so order within a
//! timeline is by position.

use jiff::Timestamp;

use super::failed_start::{self, Cause, FailedStart};
use crate::gate::hold;
use crate::model::{
    Event, EventKind, Issue, IssueNumber, Login, Mark, Marker, PauseCause, PullState, PullSummary, event,
};
use crate::settings::Queue;

/// Copilot's title starts so until it has finished.
const UNFINISHED_TITLE: &str = "[WIP]";

/// A comment of ours. The token's user is often a person too, so only the marker tells.
#[derive(Clone, Debug)]
pub struct Act {
    pub mark: Mark,
    pub at: Timestamp,
    pub edited: bool,
    pub body: String,
}

/// Oldest first.
fn acts_in(timeline: &[Event], me: &Login) -> Vec<Act> {
    let mut acts = Vec::new();
    for event in timeline {
        if let EventKind::Commented { body, is_edited, .. } = &event.kind
            && event.is_by(me)
            && let Some(Marker::Pipeline(mark)) = Marker::of(body)
        {
            acts.push(Act { mark, at: event.at, edited: *is_edited, body: body.clone() });
        }
    }
    acts
}

fn assigns_copilot(event: &Event) -> bool {
    matches!(&event.kind, EventKind::Assigned(assignee) if assignee.is_copilot())
}

fn marks_added_by_person(event: &Event) -> Vec<&'static str> {
    let EventKind::Renamed { from, to } = &event.kind else { return Vec::new() };
    let before = hold::marks_in(from);
    let mut added = hold::marks_in(to);
    added.retain(|mark| !before.contains(mark) && !event.is_by_copilot());
    added
}

#[derive(Clone, Debug, Default)]
pub struct IssueHistory {
    /// When the issue was last unpaused or reopened. Counts start there.
    pub since: Timestamp,
    /// A merge counts from here, since a pause does not undo it.
    pub reopened_at: Option<Timestamp>,
    /// The merges that we have announced since it was last reopened.
    pub announced_merges: Vec<IssueNumber>,
    /// Of Copilot, ever.
    pub assignments: Vec<Timestamp>,
    /// Who made those assignments.
    pub assigners: Vec<Login>,
    /// One for each assignment in this period: Copilot's word that it could not start, if it gave that.
    pub tries: Vec<Option<FailedStart>>,
    /// In this period.
    pub acts: Vec<Act>,
    pub adopted: Vec<IssueNumber>,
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

    /// A start that failed for the account is no attempt at the issue.
    pub fn attempts(&self) -> u32 {
        self.tries.iter().filter(|&&failure| !failed_start::is_accounts(failure)).count() as u32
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
pub struct PullHistory {
    /// Copilot's latest session.
    pub work: Work,
    /// Some session finished, so a later one is a fix.
    pub has_finished: bool,
    pub acts: Vec<Act>,
    pub readied_at: Option<Timestamp>,
    /// Only a person does that, and it means "not yet".
    pub turned_back_to_draft: bool,
    pub was_reopened: bool,
    pub was_closed_by_copilot: bool,
    pub last_started_at: Option<Timestamp>,
    pub failed_starts: Vec<FailedStart>,
    /// What a person added to the title to hold it back. Copilot's own title may have such words for other reasons.
    pub title_marks: Vec<&'static str>,
    pub commit_messages: Vec<String>,
}

impl PullHistory {
    pub fn read(pull: &Issue, timeline: &[Event], issue: &IssueHistory, me: &Login) -> Self {
        let work = latest_work(pull, timeline, issue);
        let acts = acts_in(timeline, me);
        // We act only on a finished pull request, so any act of ours shows that it was.
        let we_have_acted = acts.iter().any(|act| !matches!(act.mark, Mark::Superseded { .. }));
        let last_place = |kind| event::last_place(timeline, &kind);
        let mut commit_messages = Vec::new();
        for event in timeline {
            if let EventKind::Committed { message } = &event.kind {
                commit_messages.push(message.clone());
            }
        }
        Self {
            work,
            has_finished: we_have_acted
                || matches!(work, Work::Finished { .. })
                || last_place(EventKind::CopilotFinished).is_some(),
            acts,
            readied_at: event::last_time(timeline, &EventKind::MarkedReady),
            turned_back_to_draft: last_place(EventKind::MadeDraft) > last_place(EventKind::MarkedReady),
            was_reopened: last_place(EventKind::Reopened).is_some(),
            was_closed_by_copilot: last_place(EventKind::Closed).is_some_and(|place| timeline[place].is_by_copilot()),
            last_started_at: event::last_time(timeline, &EventKind::CopilotStarted),
            failed_starts: timeline.iter().filter_map(FailedStart::reported_by).collect(),
            title_marks: timeline.iter().flat_map(marks_added_by_person).collect(),
            commit_messages,
        }
    }

    pub fn is_superseded(&self) -> bool {
        self.acts.iter().any(|act| matches!(act.mark, Mark::Superseded { .. }))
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
