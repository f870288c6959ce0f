//! Pull requests. A state that a forge adds later arrives as `Unknown` or `Other`, and lets nothing merge.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::issue::Actor;
use super::names::{CommitSha, IssueNumber, Login, PullId, PullNumber, Repo, ThreadId};

/// Serialised only for the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PullState {
    Open,
    Merged,
    Closed,
}

/// What tells whose a pull request is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PullSummary {
    pub id: PullId,
    pub number: PullNumber,
    pub state: PullState,
    pub body: String,
    pub created_at: Timestamp,
    pub closed_at: Option<Timestamp>,
    pub changed_file_count: u32,
    pub branch: String,
    pub is_from_fork: bool,
    pub author: Option<Actor>,
    /// Of the repository that it is in, as the forge spells it.
    pub repo_name: String,
    /// Names from before a rename or a transfer, as far as its closing words or the settings use them.
    #[serde(default)]
    pub former_repo_names: Vec<Repo>,
    /// How many issues the forge would close on its merge.
    pub issues_closed: u32,
    /// Which those are, where the forge tells.
    #[serde(default)]
    pub known_to_close: Vec<Closes>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Closes {
    Here(IssueNumber),
    InAnotherRepository,
}

/// The forge's record of a merge.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct MergeRecord {
    /// The account that merged, unless it was deleted.
    pub by: Option<Login>,
    pub at: Timestamp,
    /// The commit that the merge put on the base.
    pub commit: Option<CommitSha>,
}

/// An open pull request, as a list shows it.
#[derive(Clone, Debug, PartialEq)]
pub struct ListedPull {
    pub number: PullNumber,
    /// Of the repository itself, never of a fork.
    pub branch: String,
    pub head: CommitSha,
    pub author: Option<Login>,
    pub updated_at: Timestamp,
}

/// Something said on a pull request that may ask for a change: a comment, a review's text, or a comment on a line.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Remark {
    pub author: Login,
    /// When others could first see it.
    pub at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u64>,
    pub text: String,
}

impl Remark {
    /// `None` for a bot's, a deleted account's, and one with no words.
    pub fn by(author: Option<Actor>, at: Timestamp, text: String) -> Option<Self> {
        let author = author.filter(|author| !author.is_bot())?.login;
        if text.trim().is_empty() { None } else { Some(Self { author, at, file: None, line: None, text }) }
    }
}

/// The pull requests that point at an issue, and the repository's newest.
#[derive(Clone, Debug, Default)]
pub struct Links {
    /// Of the issue's repository, as the forge spells it.
    pub repo_name: String,
    /// Their merge would close the issue.
    pub closing: Vec<PullSummary>,
    /// Oldest first.
    pub events: Vec<Link>,
    pub newest: Vec<PullSummary>,
    /// `closing` or `events` is longer than what was read.
    pub has_more: bool,
}

impl Links {
    /// A pull request comes once for each place that it is in.
    pub fn pulls_mut(&mut self) -> impl Iterator<Item = &mut PullSummary> {
        let linked = self.events.iter_mut().map(|link| match link {
            Link::Connected(pull) | Link::Disconnected(pull) | Link::Mentioned(pull) => pull,
        });
        self.closing.iter_mut().chain(linked).chain(&mut self.newest)
    }
}

#[derive(Clone, Debug)]
pub enum Link {
    /// A person has linked it to the issue.
    Connected(PullSummary),
    Disconnected(PullSummary),
    /// Its text names the issue.
    Mentioned(PullSummary),
}

/// All that the forge says, at one moment, about whether a pull request may merge.
#[derive(Clone, Debug)]
pub struct PullStatus {
    pub state: PullState,
    pub is_draft: bool,
    pub changed_file_count: u32,
    pub head: CommitSha,
    pub base_branch: String,
    pub default_branch: String,
    pub mergeable: Mergeable,
    pub readiness: MergeReadiness,
    pub review_demand: ReviewDemand,
    pub has_merge_queue: bool,
    pub threads: Vec<ReviewThread>,
    /// Each reviewer's latest that approves or asks for changes.
    pub reviews: Vec<Review>,
    /// `threads` or `reviews` is longer than what was read.
    pub has_more: bool,
    /// The last few, oldest first.
    pub commits: Vec<Commit>,
}

impl PullStatus {
    pub fn open_threads(&self) -> impl Iterator<Item = &ReviewThread> {
        self.threads.iter().filter(|thread| !thread.is_resolved)
    }
}

/// Whether git can merge the two branches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mergeable {
    Yes,
    Conflicts,
    /// The forge will not merge now, and does not say whether for a conflict or for a check in progress.
    Unexplained,
    /// The forge has not worked it out yet.
    Unknown,
}

/// The forge's own verdict, from branch rules that we may be unable to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeReadiness {
    Clean,
    /// Some check that no rule requires is not passing.
    Unstable,
    /// A rule wants the branch up to date with its base.
    Behind,
    Blocked,
    Unknown,
}

/// What the branch rules still want of reviewers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReviewDemand {
    Nothing,
    Approval,
    ChangesRequested,
}

#[derive(Clone, Debug)]
pub struct ReviewThread {
    pub id: ThreadId,
    pub is_resolved: bool,
    pub token_can_resolve: bool,
    pub path: String,
    pub comments: Vec<ThreadComment>,
    pub has_more_comments: bool,
}

#[derive(Clone, Debug)]
pub struct ThreadComment {
    /// `None` for a deleted account.
    pub author: Option<Actor>,
    pub body: String,
}

#[derive(Clone, Debug)]
pub struct Review {
    pub opinion: Opinion,
    pub author: Option<Actor>,
    pub author_can_write: bool,
    pub commit: Option<CommitSha>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opinion {
    Approved,
    ChangesRequested,
    Other,
}

#[derive(Clone, Debug)]
pub struct Commit {
    pub sha: CommitSha,
    pub committed_at: Timestamp,
    pub author: Option<Login>,
    pub is_signed_by_forge: bool,
    pub parents: Vec<CommitSha>,
}

#[derive(Clone, Debug)]
pub struct ChangedFile {
    pub name: String,
    pub earlier_name: Option<String>,
    /// The forge's word for what happened to it. It is shown, and decides nothing.
    pub description: String,
    /// Missing for a binary or very large file.
    pub patch: Option<String>,
    /// 0 for a binary file.
    pub changed_lines: u64,
}
