//! Issues, their comments, and the repository that they are in. All text here is untrusted.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{CommentId, IssueNumber, Label, Login, Marker};

/// An account on the forge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Actor {
    pub login: Login,
    pub kind: ActorKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ActorKind {
    Person,
    Bot,
    /// The coding agent. Copilot's code reviewer is an ordinary bot.
    Copilot,
}

impl Actor {
    pub fn is_bot(&self) -> bool {
        self.kind != ActorKind::Person
    }

    pub fn is_copilot(&self) -> bool {
        self.kind == ActorKind::Copilot
    }
}

/// Whether someone may write to a repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteAccess {
    Yes,
    No,
    /// They have some access, and the forge does not show which.
    Unknown,
}

/// Forges list pull requests among their issues.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IssueKind {
    Issue,
    PullRequest { is_merged: bool },
}

/// Without its body, which a list of thousands has no use for.
#[derive(Clone, Debug, PartialEq)]
pub struct Issue {
    pub number: IssueNumber,
    pub kind: IssueKind,
    pub title: String,
    /// `None` for a deleted account.
    pub author: Option<Login>,
    pub labels: Vec<Label>,
    pub assignees: Vec<Actor>,
    pub comment_count: u32,
    pub is_open: bool,
    pub is_locked: bool,
    /// `None` where the forge must be asked about each issue.
    pub has_open_blocker: Option<bool>,
    pub has_open_sub_issues: bool,
    pub created_at: Timestamp,
    pub updated_at: Option<Timestamp>,
    pub closed_at: Option<Timestamp>,
    /// Stands for its body, on a forge that may not tell when that was edited.
    pub body_digest: Option<Box<str>>,
    /// Its entry in a list made no sense. Only the number, the kind and the assignees mean anything.
    pub is_unreadable: bool,
}

/// The parts of an issue's list entry that change whenever somebody edits it, labels it or comments on it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct IssueVersion {
    updated_at: Option<Timestamp>,
    comment_count: u32,
    labels: Vec<Label>,
}

impl Issue {
    pub fn version(&self) -> IssueVersion {
        IssueVersion { updated_at: self.updated_at, comment_count: self.comment_count, labels: self.labels.clone() }
    }

    /// For an entry of a list of which only the number made sense.
    pub fn unreadable(number: IssueNumber) -> Self {
        Self {
            number,
            kind: IssueKind::Issue,
            title: String::new(),
            author: None,
            labels: Vec::new(),
            assignees: Vec::new(),
            comment_count: 0,
            is_open: true,
            is_locked: false,
            has_open_blocker: None,
            has_open_sub_issues: false,
            created_at: Timestamp::UNIX_EPOCH,
            updated_at: None,
            closed_at: None,
            body_digest: None,
            is_unreadable: true,
        }
    }

    /// Whether it is a pull request that was closed without a merge.
    pub fn is_rejected_pull(&self) -> bool {
        !self.is_open && self.kind == IssueKind::PullRequest { is_merged: false }
    }

    pub fn is_pull_request(&self) -> bool {
        self.kind != IssueKind::Issue
    }

    pub fn has_label(&self, label: &Label) -> bool {
        self.labels.contains(label)
    }

    pub fn has_all_labels(&self, labels: &[Label]) -> bool {
        labels.iter().all(|label| self.has_label(label))
    }

    pub fn assignees(&self) -> impl Iterator<Item = &Login> {
        self.assignees.iter().map(|assignee| &assignee.login)
    }

    pub fn is_assigned_to(&self, login: &Login) -> bool {
        self.assignees().any(|assignee| assignee == login)
    }

    pub fn is_with_copilot(&self) -> bool {
        self.assignees.iter().any(Actor::is_copilot)
    }
}

/// An issue that was read by its number.
#[derive(Clone, Debug)]
pub struct FullIssue {
    pub summary: Issue,
    pub body: String,
    pub url: String,
}

impl std::ops::Deref for FullIssue {
    type Target = Issue;

    fn deref(&self) -> &Issue {
        &self.summary
    }
}

/// When an issue's body was last edited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BodyEdit {
    Never,
    At(Timestamp),
    NotShown,
}

/// Issues and pull requests, open or closed. Those touched last come first.
#[derive(Debug, Default)]
pub struct LatelyTouched {
    pub issues: Vec<Issue>,
    /// Nothing that was touched since then is missing. `None` for a list that is simply cut off.
    pub complete_since: Option<Timestamp>,
}

impl LatelyTouched {
    /// Otherwise something that was touched since then may lie beyond its end.
    pub fn reaches_back_to(&self, time: Timestamp) -> bool {
        let has_older = self.issues.iter().any(|issue| issue.updated_at.is_some_and(|updated_at| updated_at < time));
        has_older || self.complete_since.is_some_and(|since| since <= time)
    }
}

#[derive(Clone, Debug)]
pub struct Comment {
    pub id: CommentId,
    /// `None` for a deleted account.
    pub author: Option<Actor>,
    pub body: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub url: String,
}

impl Comment {
    pub fn author(&self) -> Option<&Login> {
        self.author.as_ref().map(|author| &author.login)
    }

    /// Whether its author's markers count is for the caller to ask.
    pub fn marker(&self) -> Option<Marker> {
        Marker::of(&self.body)
    }
}

/// A comment from a list of the whole repository. Of its body, only a marker or a command's line need be left.
#[derive(Clone, Debug)]
pub struct ListedComment {
    pub issue: IssueNumber,
    pub comment: Comment,
}

#[derive(Clone, Debug)]
pub struct Repository {
    /// As it is called now, which after a rename is not what the settings say.
    pub name: String,
    pub visibility: Visibility,
    pub default_branch: Option<String>,
    /// It is not archived, and its issues are switched on.
    pub takes_issues: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    Public,
    /// A whole enterprise or organisation can read it and open issues.
    Internal,
    Private,
}

impl Visibility {
    pub fn name(self) -> &'static str {
        match self {
            Self::Public => "public",
            Self::Internal => "internal",
            Self::Private => "private",
        }
    }
}

/// Requests for each hour.
#[derive(Clone, Debug)]
pub struct Quota {
    pub limit: u32,
    pub remaining: u32,
}
