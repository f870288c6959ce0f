//! Whether an issue may be claimed, and in which order issues are taken.

use std::fmt::{self, Display};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::{Code, Error};
use crate::lease::election::Leases;
use crate::model::{Issue, IssueKey, IssueNumber, Label, Login, Nonce, Repo};
use crate::settings::{AssigneeFilter, Filter, Queue, Settings, WorkerKind};
use crate::text;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Skip {
    PullRequest,
    Closed,
    Filtered,
    OtherQueue(String),
    Paused,
    Held {
        by: Login,
        seconds: i64,
    },
    /// The in-progress label with no lease behind it: a person's, or the Python plugin's.
    InProgress,
    Assigned(Login),
    Blocked,
    SubIssues,
    InReview(IssueNumber),
    /// The pull request of its `review` handoff is merged, so it is due to be closed.
    Merged(IssueNumber),
    /// That pull request was closed instead, so it is due to be paused.
    Declined(IssueNumber),
    /// Anybody's open pull request would close it.
    HasPull(IssueKey),
    Untrusted,
    EditedSinceApproval,
    Locked,
    Contested,
    /// The asking session has just lost it, perhaps to a person who meant to stop the work.
    JustLost,
    /// GitHub's answer about it makes no sense.
    Unreadable,
}

impl Skip {
    /// Stable, for counting and for `--json`.
    pub fn code(&self) -> &'static str {
        match self {
            Self::PullRequest => "pull_request",
            Self::Closed => "closed",
            Self::Filtered => "filtered",
            Self::OtherQueue(_) => "other_queue",
            Self::Paused => "paused",
            Self::Held { .. } | Self::InProgress | Self::Contested => "in_progress",
            Self::Assigned(_) => "assigned",
            Self::Blocked => "blocked",
            Self::SubIssues => "open_sub_issues",
            Self::InReview(_) => "in_review",
            Self::Merged(_) => "merged",
            Self::Declined(_) => "declined",
            Self::HasPull(_) => "open_pull_request",
            Self::Untrusted | Self::EditedSinceApproval => "untrusted",
            Self::Locked => "locked",
            Self::JustLost => "taken_from_this_session",
            Self::Unreadable => "unreadable",
        }
    }

    pub fn needs_person(&self) -> bool {
        matches!(
            self,
            Self::Paused
                | Self::InReview(_)
                | Self::Declined(_)
                | Self::HasPull(_)
                | Self::Untrusted
                | Self::EditedSinceApproval
        )
    }
}

impl Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PullRequest => write!(f, "a pull request"),
            Self::Closed => write!(f, "closed"),
            Self::Filtered => write!(f, "outside the queue's filters"),
            Self::OtherQueue(name) => write!(f, "in the queue {}", text::line(name, 60)),
            Self::Paused => write!(f, "paused"),
            Self::Held { by, seconds } => write!(f, "in progress, held by {by} for {}", text::duration(*seconds)),
            Self::InProgress => write!(f, "labelled in progress, with no lease"),
            Self::Assigned(login) => write!(f, "assigned to {login}"),
            Self::Blocked => write!(f, "blocked by an open issue"),
            Self::SubIssues => write!(f, "waiting for its sub-issues"),
            Self::InReview(pr) => write!(f, "in review in {pr}"),
            Self::Merged(pr) => write!(f, "done: {pr} is merged"),
            Self::Declined(pr) => write!(f, "waiting for a person: {pr} was closed without merging"),
            Self::HasPull(pr) => write!(f, "waiting for the open pull request {} of {}", pr.number, pr.repo),
            Self::Untrusted => write!(f, "by an outsider: a maintainer must apply the queue's label"),
            Self::EditedSinceApproval => write!(f, "by an outsider, and edited: a maintainer must label it again"),
            Self::Locked => write!(f, "closed to comments"),
            Self::Contested => write!(f, "in progress"),
            Self::JustLost => write!(f, "taken from this session"),
            Self::Unreadable => write!(f, "left alone: what GitHub says about it cannot be read"),
        }
    }
}

pub struct Rules<'a> {
    pub me: &'a Login,
    pub settings: &'a Settings,
    pub queue: &'a Queue,
    /// `None` for a claim by number, which ignores filters and order.
    pub filter: Option<&'a Filter>,
}

impl Rules<'_> {
    /// From a list entry alone. Where the verdict needs the issue's comments, it is left to [`Self::judge`].
    pub fn screen(&self, issue: &Issue) -> Option<Skip> {
        if issue.has_label(&self.queue.in_progress_label) && issue.comment_count > 0 {
            return self.never(issue).or_else(|| self.paused(issue));
        }
        self.judge(issue, &Leases { all: Vec::new(), now: Timestamp::UNIX_EPOCH }, None)
    }

    /// `ours` is the nonce of a claim that we left half made.
    pub fn judge(&self, issue: &Issue, leases: &Leases, ours: Option<&Nonce>) -> Option<Skip> {
        let holder = leases.holder();
        let resuming = holder.zip(ours).is_some_and(|(holder, nonce)| holder.is(nonce));
        let leftovers =
            if holder.is_some() || leases.is_abandoned() { leases.leftover_assignees() } else { Vec::new() };
        let outside = self.never(issue).or_else(|| self.elsewhere(issue, &leftovers));
        if let Some(skip) = outside.or_else(|| self.paused(issue)) {
            return Some(skip);
        }
        if let Some(holder) = holder.filter(|_| !resuming) {
            let seconds = leases.now.duration_since(holder.created_at).as_secs();
            return Some(Skip::Held { by: holder.author.clone(), seconds });
        }
        if issue.has_label(&self.queue.in_progress_label) && !resuming && !leases.is_abandoned() {
            return Some(Skip::InProgress);
        }
        if let Some(other) = issue.assignees().find(|&login| login != self.me && !leftovers.contains(login)) {
            return Some(Skip::Assigned(other.clone()));
        }
        self.filter.and_then(|_| Skip::waiting_on_others(issue))
    }

    /// A `review` handoff leaves us assigned, which takes the issue out of a queue of unassigned ones.
    pub fn is_filtered_for_our_assignment(&self, issue: &Issue) -> bool {
        let wants_nobody = self.filter.is_some_and(|filter| filter.assignee == AssigneeFilter::Nobody);
        let may_be_in_review = issue.comment_count > 0 && issue.is_assigned_to(self.me);
        wants_nobody && may_be_in_review && self.never(issue).is_none() && self.paused(issue).is_none()
    }

    fn never(&self, issue: &Issue) -> Option<Skip> {
        match self.filter {
            _ if issue.is_pull_request() => Some(Skip::PullRequest),
            _ if issue.is_unreadable => Some(Skip::Unreadable),
            _ if !issue.is_open => Some(Skip::Closed),
            Some(filter) if !has_all(issue, &filter.labels) => Some(Skip::Filtered),
            _ => None,
        }
    }

    fn paused(&self, issue: &Issue) -> Option<Skip> {
        issue.has_label(&self.queue.paused_label).then_some(Skip::Paused)
    }

    fn elsewhere(&self, issue: &Issue, leftovers: &[Login]) -> Option<Skip> {
        let filter = self.filter?;
        if !matches(filter, issue, leftovers) {
            return Some(Skip::Filtered);
        }
        // Who names a filter of their own may reach into other queues, but not into Copilot's.
        let keeps_it = |owner: &&Queue| *filter == self.queue.filter || owner.worker == WorkerKind::Copilot;
        let owner = belongs_to(self.settings, &self.queue.repo, issue, leftovers);
        owner
            .filter(|owner| owner.name != self.queue.name)
            .filter(keeps_it)
            .map(|owner| Skip::OtherQueue(owner.name.clone()))
    }
}

impl Skip {
    /// For a failure that lies in one issue's own data, and so says nothing about the next.
    pub fn for_error(error: &Error) -> Option<Self> {
        (error.is_unreadable() || error.code == Code::TooLong).then_some(Self::Unreadable)
    }

    pub fn waiting_on_others(issue: &Issue) -> Option<Self> {
        if issue.has_open_blocker {
            return Some(Self::Blocked);
        }
        issue.has_open_sub_issues.then_some(Self::SubIssues)
    }
}

/// The first queue that an issue matches. `leftovers` are assignees that a worker put there, which do not count.
pub fn belongs_to<'a>(settings: &'a Settings, repo: &Repo, issue: &Issue, leftovers: &[Login]) -> Option<&'a Queue> {
    settings.queues_of(repo).find(|queue| matches(&queue.filter, issue, leftovers))
}

fn matches(filter: &Filter, issue: &Issue, leftovers: &[Login]) -> bool {
    has_all(issue, &filter.labels)
        && match &filter.assignee {
            AssigneeFilter::Anyone => true,
            AssigneeFilter::Nobody => issue.assignees().all(|login| leftovers.contains(login)),
            AssigneeFilter::Login(login) => issue.is_assigned_to(login),
        }
}

fn has_all(issue: &Issue, labels: &[Label]) -> bool {
    labels.iter().all(|label| issue.has_label(label))
}

/// Sorts by priority, then age.
pub fn pick_order(queue: &Queue, issue: &Issue) -> (usize, Timestamp, IssueNumber) {
    let priority = queue.priority_labels.iter().take_while(|label| !issue.has_label(label)).count();
    (priority, issue.created_at, issue.number)
}
