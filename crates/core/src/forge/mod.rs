//! What the rest of the plugin may ask of a forge, in the model's words. Each forge has a folder here, and its wire
//! types and strings stay inside it.
//!
//! Reading and writing are separate traits. Whoever has only a [`Forge`] can change nothing.

pub mod gitea;
pub mod github;
pub mod http;
mod pace;
mod reading;
mod renames;

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use rules::change::{Applied, Change};
use rules::model::{
    Attachment, BodyEdit, ChangedFile, CheckFailure, CiAccess, Comment, CommitSha, Download, Event, FullIssue,
    HeadPush, Issue, IssueKey, IssueNumber, Label, LatelyTouched, Links, ListedComment, ListedPull, Login, MergeRecord,
    PullKey, PullNumber, PullStatus, PullSummary, Quota, Remark, Repo, RepoRules, Reports, Repository, WriteAccess,
    marker,
};
use rules::settings::Queue;
use rules::text::Scrubber;
use secrecy::SecretString;
use serde::{Deserialize, Deserializer};
use url::Url;

pub use self::pace::{Pace, Patience};
pub use self::reading::Reading;
use crate::error::Result;

pub trait Forge: Issues + People + Pulls + Attachments + Diagnostics {
    /// `None` on a forge that has no Copilot.
    fn copilot(&self) -> Option<&dyn CopilotReader>;

    fn has_merge_queues(&self) -> bool;

    fn pace(&self) -> &Pace<'_>;

    /// `None` on a forge that answers each question from a route of its own.
    fn begin_reading(&self) -> Option<Reading<'_>>;

    /// Takes this forge's credential out of text, and whatever else looks like a secret.
    fn scrubber(&self) -> Scrubber<'_>;
}

/// Only the outbox is given one.
#[async_trait(?Send)]
pub trait Writer {
    /// Makes one change, and checks its effect where the forge may ignore it without an error. A change that must not
    /// happen twice is tried once; if its answer is lost, the error is [`uncertain`](crate::error::Error::uncertain).
    async fn apply(&self, issue: &IssueKey, change: Change<'_>) -> Result<Applied>;

    /// Adds a label to the repository's own.
    async fn define_label(&self, repo: &Repo, label: &Label) -> Result<()>;
}

/// A list that is read only as far as it is needed.
pub type Pages<'a, T> = Box<dyn Pager<T> + 'a>;

#[async_trait(?Send)]
pub trait Pager<T> {
    /// `None` after the last.
    async fn next_page(&mut self) -> Result<Option<Vec<T>>>;
}

/// Without pull requests.
pub async fn all_issues(mut pages: Pages<'_, Issue>) -> Result<Vec<Issue>> {
    let mut issues = Vec::new();
    while let Some(page) = pages.next_page().await? {
        issues.extend(page.into_iter().filter(|issue| !issue.is_pull_request()));
    }
    Ok(issues)
}

/// Something about a queue that works less well on this forge than its user may expect.
pub struct Caveat {
    pub problem: String,
    pub fix: String,
}

/// How git reaches a repository.
pub struct GitAccess {
    /// On the forge's own host, so the token may go there.
    pub url: Url,
    pub token: SecretString,
    pub default_branch: Option<String>,
    /// The no-reply address of the token's account, so that the forge knows whose a commit is.
    pub commit_email: String,
}

/// How long an account's no-reply address is cached.
const KEEP_COMMIT_EMAIL: SignedDuration = SignedDuration::from_hours(24);

/// A repository's issues, with their comments and events.
#[async_trait(?Send)]
pub trait Issues {
    /// Oldest first. A list only nominates: it can trail writes, and hold pull requests and issues that lack `labels`.
    fn open_issues(&self, repo: &Repo, labels: &[Label]) -> Pages<'_, Issue>;

    /// It need not reach further back than `since`, and may not reach as far.
    async fn lately_touched(&self, repo: &Repo, since: Timestamp) -> Result<LatelyTouched>;

    /// Issues and pull requests, open or closed. Some may be older.
    async fn touched_since(&self, repo: &Repo, since: Timestamp) -> Result<Vec<Issue>>;

    /// The repository's comments that were written or edited since then, whoever wrote them.
    async fn comments_since(&self, repo: &Repo, since: Timestamp) -> Result<Vec<ListedComment>>;

    /// Those of them that end in a marker.
    async fn markers_since(&self, repo: &Repo, since: Timestamp) -> Result<Vec<ListedComment>> {
        let mut comments = self.comments_since(repo, since).await?;
        comments.retain(|listed| marker::is_marked(&listed.comment.body));
        Ok(comments)
    }

    /// The issue with that number, which may turn out to be a pull request.
    async fn issue(&self, key: &IssueKey) -> Result<FullIssue>;

    /// What a pull request has in common with an issue: its title, its labels, and whether it is open.
    async fn pull_as_issue(&self, pull: &PullKey) -> Result<FullIssue> {
        self.issue(&pull.among_issues()).await
    }

    /// By ascending id.
    async fn comments(&self, issue: &IssueKey) -> Result<Vec<Comment>>;

    async fn timeline(&self, issue: &IssueKey) -> Result<Vec<Event>>;

    async fn last_body_edit(&self, issue: &IssueKey) -> Result<BodyEdit>;

    /// One of the open issues that block this one. It costs a request, so see [`Issue::has_open_blocker`] first.
    async fn open_blocker(&self, issue: &IssueKey) -> Result<Option<IssueKey>>;

    /// An open blocker, on a forge that will not close a blocked issue.
    async fn obstacle_to_closing(&self, issue: &IssueKey) -> Result<Option<IssueKey>>;

    /// The open pull requests whose merge would close the issue. They may be in other repositories.
    async fn open_fixes(&self, issue: &IssueKey) -> Result<Vec<PullKey>>;
}

/// Who the token belongs to, and what other accounts may do.
#[async_trait(?Send)]
pub trait People {
    /// The credential's user, as last learned.
    async fn me(&self) -> Result<&Login>;

    /// Whether the repository is private, and this author is among those who were let in. `None` is a deleted account.
    async fn is_insider(&self, repo: &Repo, author: Option<&Login>) -> Result<bool>;

    /// Whether a claim by `login` counts. Every worker must get the same answer, whatever its own token may see.
    async fn may_claim(&self, repo: &Repo, login: &Login) -> Result<bool>;

    /// There may be many people to ask about.
    async fn write_access(&self, repo: &Repo, login: &Login) -> Result<WriteAccess>;

    /// Whether [`Self::write_access`] can now rule people out with no request.
    fn knows_all_writers(&self, repo: &Repo) -> bool;

    async fn is_assignable(&self, issue: &IssueKey, login: &Login) -> Result<bool>;
}

/// What `doctor`, `setup` and a probe ask in order to find a mistake in the setup.
#[async_trait(?Send)]
pub trait Diagnostics {
    /// The credential's user, asked afresh.
    async fn ask_who_i_am(&self) -> Result<Login>;

    /// `None` where the server has no rate limit.
    async fn quota(&self) -> Result<Option<Quota>>;

    async fn repository(&self, repo: &Repo) -> Result<Repository>;

    async fn labels(&self, repo: &Repo) -> Result<Vec<Label>>;

    /// Fails unless the credential may write to issues. It changes nothing.
    async fn check_may_write(&self, repo: &Repo) -> Result<()>;

    async fn caveats(&self, queue: &Queue) -> Result<Vec<Caveat>>;

    /// `own_branch` is a name that the runner's branches could have, and none has. It changes nothing.
    async fn repo_rules(&self, repo: &Repo, base: &str, own_branch: &str) -> Result<RepoRules>;

    /// The forge's word for what is wrong with the commit's signature, unless it accepts that.
    async fn signature_fault(&self, repo: &Repo, commit: &CommitSha) -> Result<Option<String>>;
}

/// The files that people have attached to an issue or a pull request, which is the `place`.
#[async_trait(?Send)]
pub trait Attachments {
    /// Those that the forge keeps beside a text, which need not link to them.
    async fn attached_files(&self, place: &IssueKey) -> Result<Vec<Attachment>>;

    /// Asks the forge alone for it, whatever address the text gives.
    async fn download(&self, place: &IssueKey, attachment: &Attachment) -> Result<Download>;
}

/// What the gate needs to know.
#[async_trait(?Send)]
pub trait Pulls {
    /// Of a branch of `repo` itself, not of a fork.
    async fn open_pull_from(&self, repo: &Repo, branch: &str) -> Result<Option<PullNumber>>;

    /// Fails unless the credential may. It changes nothing.
    async fn check_may_open_pulls(&self, repo: &Repo) -> Result<()>;

    /// Without those from forks.
    async fn open_pulls(&self, repo: &Repo) -> Result<Vec<ListedPull>>;

    /// What reviewers have written, whoever they are.
    async fn remarks_in_reviews(&self, pull: &PullKey) -> Result<Vec<Remark>>;

    /// Newest first, as far as the token may read them. Some may have passed since.
    async fn failures(&self, repo: &Repo, commit: &CommitSha) -> Result<Vec<CheckFailure>>;

    /// `None` where the forge has none, or the token may not read it.
    async fn log_of(&self, repo: &Repo, commit: &CommitSha, failure: &CheckFailure) -> Result<Option<String>>;

    async fn git_access(&self, repo: &Repo) -> Result<GitAccess>;

    async fn pull_summary(&self, pull: &PullKey) -> Result<PullSummary>;

    /// As an issue's, and with the message of each commit.
    async fn pull_timeline(&self, pull: &PullKey) -> Result<Vec<Event>>;

    async fn pull_status(&self, pull: &PullKey) -> Result<PullStatus>;

    /// When `head` was pushed to the pull request's branch. A commit's own date does not tell.
    async fn head_push(&self, repo: &Repo, pull: &PullSummary, head: &CommitSha) -> Result<HeadPush>;

    /// Who merged the pull request, when, and as which commit, if it is merged.
    async fn merge_record(&self, pull: &PullKey) -> Result<Option<MergeRecord>>;

    /// The CI of the pull request's head commit.
    async fn reports(&self, repo: &Repo, pull: &PullStatus) -> Result<Reports>;

    /// The CI of any commit, with no regard to branch rules.
    async fn commit_reports(&self, repo: &Repo, commit: &CommitSha) -> Result<Reports>;

    async fn ci_access(&self, repo: &Repo, branch: &str) -> Result<CiAccess>;

    fn changed_files(&self, pull: &PullKey) -> Pages<'_, ChangedFile>;
}

#[async_trait(?Send)]
pub trait CopilotReader {
    async fn can_be_assigned(&self, repo: &Repo) -> Result<bool>;

    /// Whether workflows on Copilot's pushes wait for a person. `None` where the token may not ask.
    async fn workflows_need_approval(&self, repo: &Repo) -> Result<Option<bool>>;

    async fn links(&self, issue: &IssueKey, since: Timestamp) -> Result<Links>;

    /// One page, with those touched last first. It may hold pull requests, and issues that lack `labels`.
    async fn lately_closed(&self, repo: &Repo, labels: &[Label]) -> Result<Vec<Issue>>;

    async fn open_and_assigned(&self, repo: &Repo) -> Result<Vec<Issue>>;
}

/// The number with which a link to an issue or to a comment on it ends.
fn number_in_link(link: &str) -> Option<IssueNumber> {
    link.split('#').next()?.rsplit('/').next()?.parse().ok().map(IssueNumber)
}

/// Both forges describe a signature in these words.
fn fault_in(verification: &serde_json::Value) -> Option<String> {
    let reason = verification["reason"].as_str().unwrap_or("unsigned");
    (verification["verified"] != true).then(|| rules::text::line(reason, 100))
}

/// A list in the model's types.
fn converted<Wire: Into<Model>, Model>(items: Vec<Wire>) -> Vec<Model> {
    items.into_iter().map(Into::into).collect()
}

/// For a field that a forge sends as null when it is empty.
fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}
