//! One issue of a Copilot queue as GitHub shows it at one moment, and the questions that the decision asks of it.

use jiff::Timestamp;

use super::failed_start::FailedStart;
use super::history::IssueHistory;
use super::work::{Work, WorkHistory};
use crate::gate::{GateInput, Head, Pull, PullHistory, Words, closing};
use crate::model::{Event, FullIssue, Issue, Login, PullNumber, PullState, PullSummary};

pub struct Snapshot {
    /// On GitHub's clock.
    pub now: Timestamp,
    pub me: Login,
    pub issue: FullIssue,
    pub history: IssueHistory,
    /// Its own, oldest first, less those that ended before this period.
    pub pulls: Vec<CopilotPull>,
    pub links_incomplete: bool,
    pub stray: Option<Stray>,
    /// Of [`Self::finished_pull`], where the decision gets that far.
    pub head: Option<Head>,
    /// The issue's text is an outsider's, and no maintainer has approved it as it now stands. Read with `head`.
    pub issue_lacks_approval: bool,
}

/// A pull request of Copilot's that is linked to no issue.
#[derive(Clone, Copy)]
pub enum Stray {
    Ours(PullNumber),
    Anyones,
}

pub struct CopilotPull {
    pub facts: Pull,
    pub work: WorkHistory,
    /// It was opened since the latest assignment.
    pub is_current: bool,
}

impl CopilotPull {
    pub fn read(summary: PullSummary, as_issue: Issue, timeline: &[Event], issue: &IssueHistory, me: &Login) -> Self {
        let is_current = Some(summary.created_at) >= issue.assigned_at();
        let facts = Pull { summary, as_issue, history: PullHistory::read(timeline, me, Event::is_by_copilot) };
        Self { work: WorkHistory::read(&facts, timeline, issue), facts, is_current }
    }

    pub fn number(&self) -> PullNumber {
        self.facts.number()
    }

    pub fn has_changes(&self) -> bool {
        self.facts.summary.changed_file_count > 0
    }
}

impl Snapshot {
    pub fn pull(&self, number: PullNumber) -> Option<&CopilotPull> {
        self.pulls.iter().find(|pull| pull.number() == number)
    }

    pub fn merged_pull(&self) -> Option<&CopilotPull> {
        self.pulls.iter().find(|pull| pull.facts.summary.state == PullState::Merged)
    }

    /// Oldest first.
    pub fn open_pulls(&self) -> impl DoubleEndedIterator<Item = &CopilotPull> {
        self.pulls.iter().filter(|pull| pull.facts.is_open())
    }

    /// The open pull requests of the current attempt.
    pub fn current_open(&self) -> impl Iterator<Item = &CopilotPull> {
        self.open_pulls().filter(|pull| pull.is_current)
    }

    /// The latest assignment's, unless Copilot got to work after all. It can leave an empty draft behind.
    pub fn failed_start(&self) -> Option<FailedStart> {
        let failure = self.history.failed_start()?;
        let got_to_work = |pull: &CopilotPull| pull.has_changes() || pull.work.last_started_at > Some(failure.at);
        if self.current_open().any(got_to_work) { None } else { Some(failure) }
    }

    /// A person has closed this attempt's pull request without merging it.
    pub fn was_turned_down(&self) -> bool {
        self.current_open().next().is_none()
            && self.pulls.iter().any(|pull| pull.is_current && !pull.work.was_closed_by_copilot)
    }

    /// The current attempt's, or an earlier attempt's if the current one has no pull request at all.
    pub fn finished_pull(&self) -> Option<&CopilotPull> {
        let has_current = self.pulls.iter().any(|pull| pull.is_current);
        self.open_pulls().rfind(|pull| pull.is_current == has_current && pull.work.has_finished && pull.has_changes())
    }

    /// An earlier attempt's that is still open, unless a person reopened it or it fixes other issues too.
    pub fn superseded_by(&self, newer: &CopilotPull) -> Option<&CopilotPull> {
        if !newer.is_current {
            return None;
        }
        self.open_pulls().find(|pull| {
            let is_shared = closing::fixes_others_too(&pull.facts.summary, self.issue.number);
            !pull.is_current && !pull.facts.history.was_reopened && !is_shared
        })
    }

    pub fn gate_input<'a>(&'a self, pull: &'a CopilotPull, head: &'a Head) -> GateInput<'a> {
        GateInput {
            words: Words::default(),
            proof: Default::default(),
            now: self.now,
            me: &self.me,
            issue: &self.issue,
            pull: &pull.facts,
            head,
            issue_lacks_approval: self.issue_lacks_approval,
            has_unread_links: self.links_incomplete,
            period_start: self.history.since,
            acts_on_issue: &self.history.acts,
            worked_at: pull.work.latest.at(),
            is_work_finished: matches!(pull.work.latest, Work::Finished { .. }),
        }
    }
}
