//! What the timelines of an issue and of a pull request say. Times have one second's resolution, so order within a
//! timeline is by position.

use jiff::Timestamp;
use rules::model::{IssueNumber, Login, Mark, Marker, PauseCause};
use rules::settings::Queue;

use super::failed_start::{
    Cause, FailedStart, {self},
};
use super::hold;
use crate::github::{Event, Issue, PullSummary, User};

const CODING_AGENT: &str = "copilot-swe-agent";

/// A comment of ours. The token's user is often a person too, so only the marker tells.
#[derive(Clone, Debug)]
pub struct Act {
    pub mark: Mark,
    pub at: Timestamp,
    pub edited: bool,
    pub body: String,
}

fn act(event: &Event, me: &Login) -> Option<Act> {
    let body = event
        .body
        .as_ref()
        .filter(|_| event.is("commented") && event.user.as_ref().is_some_and(|user| user.login == *me))?;
    let Marker::Pipeline(mark) = Marker::of(body)? else { return None };
    Some(Act { mark, at: event.created_at?, edited: event.updated_at != event.created_at, body: body.clone() })
}

fn is_copilot(user: &Option<User>) -> bool {
    user.as_ref().is_some_and(User::is_copilot)
}

fn is_assignment(event: &Event) -> bool {
    event.is("assigned") && is_copilot(&event.assignee)
}

/// Copilot's code reviewer sends the same events under another app.
fn is_work(event: &Event, kind: &str) -> bool {
    let app = event.performed_via_github_app.as_ref().and_then(|app| app.slug.as_deref());
    event.is(kind) && app.is_none_or(|slug| slug == CODING_AGENT)
}

/// Copilot ends a session by asking its assigner for a review. Rules send the same event, in its name, to others.
fn asks_assigner_for_review(event: &Event, assigners: &[Login]) -> bool {
    event.is("review_requested")
        && (is_copilot(&event.actor) || is_copilot(&event.review_requester))
        && event.requested_reviewer.as_ref().is_some_and(|reviewer| assigners.contains(&reviewer.login))
}

fn marks_added_by_person(event: &Event) -> Vec<&'static str> {
    let Some(rename) = &event.rename else { return Vec::new() };
    let before = hold::marks_in(&rename.from);
    let mut added = hold::marks_in(&rename.to);
    added.retain(|mark| !before.contains(mark) && !is_copilot(&event.actor));
    added
}

#[derive(Clone, Debug)]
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
        let pause_labels = queue.pause_labels();
        let starts_afresh = |event: &Event| {
            event.is("reopened") || event.is("unlabeled") && pause_labels.iter().any(|label| event.concerns(label))
        };
        let start = timeline.iter().rposition(starts_afresh);
        let period = &timeline[start.unwrap_or(0)..];
        let acts: Vec<_> = period.iter().filter_map(|event| act(event, me)).collect();
        let labelled_at = period
            .iter()
            .rfind(|event| event.is("labeled") && event.concerns(&queue.paused_label))
            .and_then(|event| event.created_at);
        let last_pause = acts.iter().rfind(|act| matches!(act.mark, Mark::Paused { .. }));
        let adoptions = timeline.iter().filter_map(|event| act(event, me));
        let reopening = timeline.iter().rposition(|event| event.is("reopened"));
        let acts_since_reopening = timeline[reopening.unwrap_or(0)..].iter().filter_map(|event| act(event, me));
        Self {
            reopened_at: reopening.and_then(|place| timeline[place].created_at),
            announced_merges: acts_since_reopening
                .filter_map(|act| if let Mark::Merged { pr } = act.mark { Some(pr) } else { None })
                .collect(),
            since: start.and_then(|place| timeline[place].created_at).unwrap_or(Timestamp::UNIX_EPOCH),
            assignments: timeline
                .iter()
                .filter(|event| is_assignment(event))
                .filter_map(|event| event.created_at)
                .collect(),
            assigners: timeline
                .iter()
                .filter(|event| is_assignment(event))
                .filter_map(|event| Some(event.actor.as_ref()?.login.clone()))
                .collect(),
            tries: period
                .split(is_assignment)
                .skip(1)
                .map(|attempt| attempt.iter().rev().find_map(FailedStart::reported_by))
                .collect(),
            adopted: adoptions
                .filter_map(|act| if let Mark::Adopted { pr } = act.mark { Some(pr) } else { None })
                .collect(),
            finished_at: timeline
                .iter()
                .rfind(|event| is_work(event, "copilot_work_finished"))
                .and_then(|event| event.created_at),
            paused_for_timeout_at: labelled_at
                .filter(|_| last_pause.is_some_and(|act| act.mark == Mark::Paused { cause: PauseCause::Timeout })),
            acts,
        }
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
        match pull.state.as_str() {
            "OPEN" => true,
            "MERGED" => pull.closed_at > self.reopened_at,
            _ => pull.closed_at > Some(self.since),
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
        let (mut work, mut has_finished) = (Work::Running { since: pull.created_at }, false);
        // The assigner may be a code owner too, who is asked on any push. So the request counts only once Copilot has
        // taken `[WIP]` off the title, and only where it sends no finish events.
        let first_rename = timeline.iter().find_map(|event| event.rename.as_ref());
        let mut is_unfinished_by_title = first_rename.map_or(&pull.title, |rename| &rename.from).starts_with("[WIP]");
        for (event, at) in timeline.iter().filter_map(|event| Some((event, event.created_at?))) {
            if let Some(rename) = event.rename.as_ref().filter(|_| is_copilot(&event.actor)) {
                is_unfinished_by_title = rename.to.starts_with("[WIP]");
            }
            let may_end_by_request = !has_finished && !is_unfinished_by_title;
            work = match work {
                _ if is_work(event, "copilot_work_started") => Work::Running { since: at },
                _ if is_work(event, "copilot_work_finished") => Work::Finished { at },
                _ if is_work(event, "copilot_work_finished_failure") => Work::Failed { at },
                Work::Running { .. } if may_end_by_request && asks_assigner_for_review(event, &issue.assigners) => {
                    Work::Finished { at }
                }
                unchanged => unchanged,
            };
            has_finished |= is_work(event, "copilot_work_finished");
        }
        // A finish on the issue's timeline can only be the latest attempt's.
        if let (Work::Running { since }, Some(at)) = (work, issue.finished_at)
            && at > since
            && Some(pull.created_at) >= issue.assigned_at()
        {
            work = Work::Finished { at };
        }
        let acts: Vec<_> = timeline.iter().filter_map(|event| act(event, me)).collect();
        let last = |kind| timeline.iter().rposition(|event| event.is(kind));
        Self {
            work,
            // We act only on a finished pull request, so any act of ours shows that it was.
            has_finished: has_finished
                || matches!(work, Work::Finished { .. })
                || acts.iter().any(|act| !matches!(act.mark, Mark::Superseded { .. })),
            acts,
            readied_at: last("ready_for_review").and_then(|place| timeline[place].created_at),
            turned_back_to_draft: last("convert_to_draft") > last("ready_for_review"),
            was_reopened: last("reopened").is_some(),
            was_closed_by_copilot: last("closed").is_some_and(|place| is_copilot(&timeline[place].actor)),
            last_started_at: timeline
                .iter()
                .rfind(|event| is_work(event, "copilot_work_started"))
                .and_then(|event| event.created_at),
            failed_starts: timeline.iter().filter_map(FailedStart::reported_by).collect(),
            title_marks: timeline.iter().flat_map(marks_added_by_person).collect(),
            commit_messages: timeline.iter().filter_map(|event| event.message.clone()).collect(),
        }
    }

    pub fn is_superseded(&self) -> bool {
        self.acts.iter().any(|act| matches!(act.mark, Mark::Superseded { .. }))
    }
}
