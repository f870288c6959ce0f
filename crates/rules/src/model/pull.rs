//! Pull requests. A state that a forge adds later arrives as `Unknown` or `Other`, and lets nothing merge.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::issue::{Actor, ActorKind};
use super::names::{CommentId, CommitSha, IssueNumber, Login, PullId, PullNumber, Repo, ThreadId};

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
    #[serde(default)]
    pub is_in_merge_queue: bool,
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

/// The forge's handle on something that was written. Each kind has its own series of ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TextId {
    /// The issue's own body.
    Body,
    Comment(CommentId),
    Review(i64),
    LineComment(i64),
}

/// A review's text, or one of its comments on a line.
#[derive(Clone, Debug, PartialEq)]
pub struct Remark {
    pub id: TextId,
    /// `None` for a deleted account.
    pub author: Option<Actor>,
    /// When others could first see it as it now stands, as far as the forge tells.
    pub at: Timestamp,
    pub place: Option<FileLine>,
    pub text: String,
    pub review: ReviewKind,
}

/// Where a comment on a line stands. It has no line once that is no longer in the diff.
#[derive(Clone, Debug, PartialEq)]
pub struct FileLine {
    pub file: String,
    pub line: Option<u64>,
}

/// What a remark has come with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReviewKind {
    Approval,
    /// A change request, comments with no verdict, or a dismissed review: a push can dismiss one before it is heard.
    Other,
    /// A person has resolved its thread.
    Settled,
}

/// When a pull request's head was pushed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeadPush {
    /// The pull request was opened with it.
    First,
    At(Timestamp),
    /// The forge does not show that push yet.
    NotShown,
}

/// A file that somebody has attached to a text.
#[derive(Clone, Debug, PartialEq)]
pub struct Attachment {
    pub to: TextId,
    pub name: String,
    pub url: String,
}

/// The result of asking the forge for an attachment.
#[derive(Debug, PartialEq)]
pub enum Download {
    File(Vec<u8>),
    OnAnotherHost,
    TooLarge,
    Missing,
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
    /// Why it has left that queue, unless it has joined again since.
    pub queue_removal: Option<QueueRemoval>,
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

    /// Counts the reviews and threads of these accounts as bots', which not every forge shows.
    pub fn mark_as_bots(&mut self, logins: &[Login]) {
        let in_threads = self.threads.iter_mut().flat_map(|thread| &mut thread.comments).map(|said| &mut said.author);
        for author in in_threads.chain(self.reviews.iter_mut().map(|review| &mut review.author)).flatten() {
            if logins.contains(&author.login) {
                author.kind = ActorKind::Bot;
            }
        }
    }
}

/// The end of a pull request's time in a merge queue.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueRemoval {
    pub at: Timestamp,
    /// An account has taken it out. Otherwise the queue has.
    pub is_manual: bool,
    /// The queue's own commit, of this pull request on top of those before it.
    pub tested: Option<CommitSha>,
    /// The names of the checks that have failed on that.
    pub failed_checks: Vec<String>,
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
    pub at: Option<Timestamp>,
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
