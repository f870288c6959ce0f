//! Pull requests as GitHub sends them, and their way into the model. States are read as strings, since GitHub adds to
//! them.

use jiff::Timestamp;
use rules::model::{
    self, Actor, ActorKind, CommitSha, Link, Login, MergeReadiness, Mergeable, Opinion, PullId, PullKey, PullNumber,
    PullState, Repo, ReviewDemand, ThreadId,
};
use serde::{Deserialize, Serialize};

use crate::forge::converted;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct PageInfo {
    has_next_page: bool,
}

/// A null among the nodes fails to parse, as it should: something was withheld.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Connection<T> {
    #[serde(default)]
    page_info: PageInfo,
    nodes: Vec<T>,
}

#[derive(Deserialize)]
pub struct Author {
    #[serde(rename = "__typename")]
    kind: String,
    login: Login,
}

impl From<Author> for Actor {
    fn from(author: Author) -> Self {
        let kind = match author.kind.as_str() {
            "Bot" if author.login == Login::new("copilot-swe-agent") => ActorKind::Copilot,
            "Bot" => ActorKind::Bot,
            _ => ActorKind::Person,
        };
        Self { login: author.login, kind }
    }
}

impl Author {
    /// GraphQL leaves out an App's `[bot]`.
    fn rest_login(self) -> Login {
        if self.kind == "Bot" { Login::new(format!("{}[bot]", self.login)) } else { self.login }
    }
}

fn pull_state(state: &str) -> PullState {
    match state {
        "OPEN" => PullState::Open,
        "MERGED" => PullState::Merged,
        _ => PullState::Closed,
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RepositoryName {
    name_with_owner: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Count {
    total_count: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PullSummary {
    id: PullId,
    number: PullNumber,
    state: String,
    body: String,
    created_at: Timestamp,
    closed_at: Option<Timestamp>,
    changed_files: u32,
    head_ref_name: String,
    is_cross_repository: bool,
    is_in_merge_queue: bool,
    author: Option<Author>,
    repository: RepositoryName,
    closing_issues_references: Count,
}

impl From<PullSummary> for model::PullSummary {
    fn from(pull: PullSummary) -> Self {
        Self {
            id: pull.id,
            number: pull.number,
            state: pull_state(&pull.state),
            body: pull.body,
            created_at: pull.created_at,
            closed_at: pull.closed_at,
            changed_file_count: pull.changed_files,
            branch: pull.head_ref_name,
            is_from_fork: pull.is_cross_repository,
            author: pull.author.map(Actor::from),
            repo_name: pull.repository.name_with_owner,
            former_repo_names: Vec::new(),
            issues_closed: pull.closing_issues_references.total_count,
            known_to_close: Vec::new(),
            is_in_merge_queue: pull.is_in_merge_queue,
        }
    }
}

/// An entry of REST's list.
#[derive(Serialize, Deserialize)]
pub struct Listed {
    number: PullNumber,
    user: Option<super::wire::User>,
    head: Side,
    base: Side,
    updated_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct Side {
    #[serde(rename = "ref")]
    branch: String,
    sha: CommitSha,
    /// Null for a fork that was deleted.
    repo: Option<RepositoryId>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct RepositoryId {
    id: u64,
}

impl Listed {
    pub fn unless_from_fork(self) -> Option<model::ListedPull> {
        let Self { number, user, head, base, updated_at } = self;
        if head.repo.is_none() || head.repo != base.repo {
            return None;
        }
        let author = user.map(|user| model::Actor::from(user).login);
        Some(model::ListedPull { number, branch: head.branch, head: head.sha, author, updated_at })
    }
}

/// A pull request that was just opened, or looked for.
#[derive(Serialize, Deserialize)]
pub struct Numbered {
    pub number: PullNumber,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Merged {
    merged_at: Option<Timestamp>,
    merged_by: Option<Author>,
    merge_commit: Option<MergeCommit>,
}

#[derive(Deserialize)]
struct MergeCommit {
    oid: CommitSha,
}

impl Merged {
    pub fn record(self) -> Option<model::MergeRecord> {
        let by = self.merged_by.map(Author::rest_login);
        Some(model::MergeRecord { by, at: self.merged_at?, commit: self.merge_commit.map(|commit| commit.oid) })
    }
}

/// A pull request whose merge would close an issue. It may be in another repository.
#[derive(Deserialize)]
pub struct Fix {
    number: PullNumber,
    state: String,
    repository: RepositoryName,
}

impl Fix {
    pub fn key_if_open(&self) -> Option<PullKey> {
        if pull_state(&self.state) != PullState::Open {
            return None;
        }
        Some(Repo::parse(&self.repository.name_with_owner)?.pull(self.number))
    }
}

/// The end of a link that is an issue comes back as `{}`.
#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum End {
    Pull(Box<PullSummary>),
    Issue {},
}

#[derive(Deserialize)]
struct LinkEvent {
    #[serde(rename = "__typename")]
    kind: String,
    source: Option<End>,
    subject: Option<End>,
}

/// A null is a link from somewhere that the token may not see.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct IssueLinks {
    closed_by_pull_requests_references: Connection<Option<PullSummary>>,
    timeline_items: Connection<Option<LinkEvent>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Links {
    name_with_owner: String,
    issue: IssueLinks,
    pull_requests: Connection<PullSummary>,
}

impl From<Links> for model::Links {
    fn from(links: Links) -> Self {
        let closing = links.issue.closed_by_pull_requests_references;
        let timeline = links.issue.timeline_items;
        let mut events = Vec::new();
        for event in timeline.nodes.into_iter().flatten() {
            for end in [event.source, event.subject] {
                let Some(End::Pull(pull)) = end else { continue };
                let pull = (*pull).into();
                events.push(match event.kind.as_str() {
                    "ConnectedEvent" => Link::Connected(pull),
                    "DisconnectedEvent" => Link::Disconnected(pull),
                    _ => Link::Mentioned(pull),
                });
            }
        }
        Self {
            repo_name: links.name_with_owner,
            has_more: closing.page_info.has_next_page || timeline.page_info.has_next_page,
            closing: closing.nodes.into_iter().flatten().map(Into::into).collect(),
            events,
            newest: converted(links.pull_requests.nodes),
        }
    }
}

#[derive(Deserialize)]
struct ThreadComment {
    author: Option<Author>,
    body: String,
}

impl From<ThreadComment> for model::ThreadComment {
    fn from(comment: ThreadComment) -> Self {
        Self { author: comment.author.map(Actor::from), body: comment.body }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReviewThread {
    id: ThreadId,
    is_resolved: bool,
    viewer_can_resolve: bool,
    path: String,
    comments: Connection<ThreadComment>,
}

impl From<ReviewThread> for model::ReviewThread {
    fn from(thread: ReviewThread) -> Self {
        Self {
            id: thread.id,
            is_resolved: thread.is_resolved,
            token_can_resolve: thread.viewer_can_resolve,
            path: thread.path,
            has_more_comments: thread.comments.page_info.has_next_page,
            comments: converted(thread.comments.nodes),
        }
    }
}

#[derive(Deserialize)]
struct Oid {
    oid: CommitSha,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review {
    state: String,
    author: Option<Author>,
    author_can_push_to_repository: bool,
    submitted_at: Option<Timestamp>,
    commit: Option<Oid>,
}

impl From<Review> for model::Review {
    fn from(review: Review) -> Self {
        Self {
            opinion: match review.state.as_str() {
                "APPROVED" => Opinion::Approved,
                "CHANGES_REQUESTED" => Opinion::ChangesRequested,
                _ => Opinion::Other,
            },
            author: review.author.map(Actor::from),
            author_can_write: review.author_can_push_to_repository,
            commit: review.commit.map(|commit| commit.oid),
            at: review.submitted_at,
        }
    }
}

#[derive(Deserialize)]
struct Account {
    login: Login,
}

#[derive(Deserialize)]
struct GitActor {
    user: Option<Account>,
}

#[derive(Deserialize)]
struct Signature {
    #[serde(rename = "wasSignedByGitHub")]
    by_github: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Commit {
    oid: CommitSha,
    committed_date: Timestamp,
    author: Option<GitActor>,
    signature: Option<Signature>,
    parents: Connection<Oid>,
}

#[derive(Deserialize)]
struct PullCommit {
    commit: Commit,
}

impl From<PullCommit> for model::Commit {
    fn from(PullCommit { commit }: PullCommit) -> Self {
        let account = commit.author.and_then(|author| author.user);
        Self {
            sha: commit.oid,
            committed_at: commit.committed_date,
            author: account.map(|account| account.login),
            is_signed_by_forge: commit.signature.is_some_and(|signature| signature.by_github),
            parents: commit.parents.nodes.into_iter().map(|parent| parent.oid).collect(),
        }
    }
}

/// A removal from the merge queue has these fields, and an addition has none.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct QueueEvent {
    created_at: Option<Timestamp>,
    reason: Option<String>,
    before_commit: Option<Oid>,
}

impl QueueEvent {
    fn removal(self) -> Option<model::QueueRemoval> {
        Some(model::QueueRemoval {
            at: self.created_at?,
            is_manual: self.reason.is_none_or(|reason| reason.eq_ignore_ascii_case("manual")),
            tested: self.before_commit.map(|commit| commit.oid),
            failed_checks: Vec::new(),
        })
    }
}

#[derive(Deserialize)]
struct Branch {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BaseRepository {
    default_branch_ref: Branch,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PullStatus {
    state: String,
    is_draft: bool,
    changed_files: u32,
    head_ref_oid: CommitSha,
    base_ref_name: String,
    base_repository: BaseRepository,
    mergeable: String,
    merge_state_status: String,
    review_decision: Option<String>,
    is_merge_queue_enabled: bool,
    timeline_items: Connection<QueueEvent>,
    review_threads: Connection<ReviewThread>,
    latest_opinionated_reviews: Connection<Review>,
    commits: Connection<PullCommit>,
}

impl From<PullStatus> for model::PullStatus {
    fn from(pull: PullStatus) -> Self {
        let threads = pull.review_threads;
        let reviews = pull.latest_opinionated_reviews;
        Self {
            state: pull_state(&pull.state),
            is_draft: pull.is_draft,
            changed_file_count: pull.changed_files,
            head: pull.head_ref_oid,
            base_branch: pull.base_ref_name,
            default_branch: pull.base_repository.default_branch_ref.name,
            mergeable: match pull.mergeable.as_str() {
                "MERGEABLE" => Mergeable::Yes,
                "CONFLICTING" => Mergeable::Conflicts,
                _ => Mergeable::Unknown,
            },
            readiness: match pull.merge_state_status.as_str() {
                "CLEAN" | "HAS_HOOKS" => MergeReadiness::Clean,
                "UNSTABLE" => MergeReadiness::Unstable,
                "BEHIND" => MergeReadiness::Behind,
                "BLOCKED" => MergeReadiness::Blocked,
                _ => MergeReadiness::Unknown,
            },
            review_demand: match pull.review_decision.as_deref() {
                Some("REVIEW_REQUIRED") => ReviewDemand::Approval,
                Some("CHANGES_REQUESTED") => ReviewDemand::ChangesRequested,
                _ => ReviewDemand::Nothing,
            },
            has_merge_queue: pull.is_merge_queue_enabled,
            queue_removal: pull.timeline_items.nodes.into_iter().find_map(QueueEvent::removal),
            has_more: threads.page_info.has_next_page || reviews.page_info.has_next_page,
            threads: converted(threads.nodes),
            reviews: converted(reviews.nodes),
            commits: converted(pull.commits.nodes),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct ChangedFile {
    filename: String,
    status: String,
    previous_filename: Option<String>,
    patch: Option<String>,
    #[serde(default)]
    changes: u64,
}

impl From<ChangedFile> for model::ChangedFile {
    fn from(file: ChangedFile) -> Self {
        Self {
            name: file.filename,
            earlier_name: file.previous_filename,
            description: file.status,
            patch: file.patch,
            changed_lines: file.changes,
        }
    }
}
