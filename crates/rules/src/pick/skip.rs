//! The reasons for which an issue is not taken.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::error::{Code, Error};
use crate::model::{Issue, IssueKey, Login, PullKey, PullNumber};
use crate::text;

/// Why an issue is not taken now.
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
    /// As `Blocked`, where it took a request to find out.
    BlockedBy(IssueKey),
    SubIssues,
    InReview(PullNumber),
    /// The pull request of its `review` handoff is merged, so it is due to be closed.
    Merged(PullNumber),
    /// That pull request was closed instead, so it is due to be paused.
    Declined(PullNumber),
    /// That pull request is merged, and a person had taken the closing words out of it. It is due to be paused.
    MergedWithoutClosing(PullNumber),
    /// That pull request is merged, and is the last part that is made unasked. It is due to be paused.
    TooManyParts(PullNumber),
    /// Anybody's open pull request would close it.
    HasPull(PullKey),
    Untrusted,
    EditedSinceApproval,
    /// The forge does not show whether it was edited.
    PerhapsEdited,
    Locked,
    Contested,
    /// The asking session has just lost it, perhaps to a person who meant to stop the work.
    JustLost,
    /// The forge's answer about it makes no sense.
    Unreadable,
    /// It has a [`Setback`](crate::setback::Setback).
    Failing,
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
            Self::Blocked | Self::BlockedBy(_) => "blocked",
            Self::SubIssues => "open_sub_issues",
            Self::InReview(_) => "in_review",
            Self::Merged(_) => "merged",
            Self::Declined(_) => "declined",
            Self::MergedWithoutClosing(_) | Self::TooManyParts(_) => "partly_merged",
            Self::HasPull(_) => "open_pull_request",
            Self::Untrusted | Self::EditedSinceApproval | Self::PerhapsEdited => "untrusted",
            Self::Locked => "locked",
            Self::JustLost => "taken_from_this_session",
            Self::Unreadable => "unreadable",
            Self::Failing => "failing",
        }
    }

    /// The same for as long as nothing but time passes.
    pub fn lasting_reason(&self) -> String {
        match self {
            Self::Held { .. } => format!("it is {}", Self::Contested),
            other => format!("it is {other}"),
        }
    }

    pub fn needs_person(&self) -> bool {
        matches!(
            self,
            Self::Paused
                | Self::InReview(_)
                | Self::Declined(_)
                | Self::MergedWithoutClosing(_)
                | Self::TooManyParts(_)
                | Self::HasPull(_)
                | Self::Untrusted
                | Self::EditedSinceApproval
                | Self::PerhapsEdited
        )
    }

    /// For a failure that lies in one issue's own data, and so says nothing about the next.
    pub fn for_error(error: &Error) -> Option<Self> {
        if error.is_unreadable() || error.code == Code::TooLong { Some(Self::Unreadable) } else { None }
    }

    pub fn waiting_on_others(issue: &Issue) -> Option<Self> {
        if issue.has_open_blocker == Some(true) {
            Some(Self::Blocked)
        } else if issue.has_open_sub_issues {
            Some(Self::SubIssues)
        } else {
            None
        }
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
            Self::BlockedBy(blocker) => write!(f, "blocked by the open issue {blocker}"),
            Self::SubIssues => write!(f, "waiting for its sub-issues"),
            Self::InReview(pr) => write!(f, "in review in {pr}"),
            Self::Merged(pr) => write!(f, "done: {pr} is merged"),
            Self::Declined(pr) => write!(f, "waiting for a person: {pr} was closed without merging"),
            Self::MergedWithoutClosing(pr) | Self::TooManyParts(pr) => {
                write!(f, "waiting for a person: {pr} is merged, and does not finish it")
            }
            Self::HasPull(pr) => write!(f, "waiting for the open pull request {} of {}", pr.number, pr.repo),
            Self::Untrusted => write!(f, "by an outsider: a maintainer must apply the queue's label"),
            Self::EditedSinceApproval => write!(f, "by an outsider, and edited: a maintainer must label it again"),
            Self::PerhapsEdited => {
                write!(f, "by an outsider, and perhaps edited since it was labelled: a maintainer must label it again")
            }
            Self::Locked => write!(f, "closed to comments"),
            Self::Contested => write!(f, "in progress"),
            Self::JustLost => write!(f, "taken from this session"),
            Self::Unreadable => write!(f, "left alone: what the forge says about it cannot be read"),
            Self::Failing => write!(f, "set aside for now: requests about it fail"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_fault_in_an_issues_own_data_makes_it_unreadable() {
        for (error, expected) in [
            (Error::unreadable("nonsense"), Some(Skip::Unreadable)),
            (Error::new(Code::TooLong, "too many comments"), Some(Skip::Unreadable)),
            (Error::new(Code::Unavailable, "an outage"), None),
            (Error::new(Code::Forbidden, "no permission"), None),
        ] {
            assert_eq!(Skip::for_error(&error), expected, "{error}");
        }
    }
}
