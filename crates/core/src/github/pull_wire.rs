//! Pull requests and checks as GitHub sends them. States stay strings, since GitHub adds to them: the pipeline names
//! the ones that let it go on, and any other makes it wait.

use jiff::Timestamp;
use rules::model::{CommitSha, IssueKey, IssueNumber, Login, Repo};
use serde::{Deserialize, Deserializer, Serialize};

use super::wire::App;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PageInfo {
    pub has_next_page: bool,
}

/// A null among the nodes fails to parse, as it should: something was withheld.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Connection<T> {
    #[serde(default)]
    pub page_info: PageInfo,
    pub nodes: Vec<T>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Actor {
    #[serde(rename = "__typename")]
    pub kind: String,
    pub login: Login,
}

impl Actor {
    pub fn is_bot(&self) -> bool {
        self.kind == "Bot"
    }

    pub fn is_copilot(&self) -> bool {
        self.is_bot() && self.login == Login::new("copilot-swe-agent")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RepositoryName {
    pub name_with_owner: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Count {
    pub total_count: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PullSummary {
    pub id: String,
    pub number: IssueNumber,
    pub state: String,
    pub body: String,
    pub created_at: Timestamp,
    pub closed_at: Option<Timestamp>,
    pub changed_files: u32,
    pub head_ref_name: String,
    pub is_cross_repository: bool,
    pub author: Option<Actor>,
    pub repository: RepositoryName,
    pub closing_issues_references: Count,
}

/// A pull request whose merge would close an issue. It may be in another repository.
#[derive(Clone, Debug, Deserialize)]
pub struct Fix {
    pub number: IssueNumber,
    pub state: String,
    pub repository: RepositoryName,
}

impl Fix {
    pub fn key(&self) -> Option<IssueKey> {
        Some(Repo::parse(&self.repository.name_with_owner)?.issue(self.number))
    }
}

/// The end of a link that is an issue comes back as `{}`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum End {
    Pull(Box<PullSummary>),
    Issue {},
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LinkEvent {
    #[serde(rename = "__typename")]
    pub kind: String,
    pub source: Option<End>,
    pub subject: Option<End>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IssueLinks {
    #[serde(deserialize_with = "without_withheld")]
    pub closed_by_pull_requests_references: Connection<PullSummary>,
    #[serde(deserialize_with = "without_withheld")]
    pub timeline_items: Connection<LinkEvent>,
}

fn without_withheld<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Connection<T>, D::Error> {
    let Connection { page_info, nodes } = Connection::<Option<T>>::deserialize(from)?;
    Ok(Connection { page_info, nodes: nodes.into_iter().flatten().collect() })
}

/// The pull requests that point at an issue, and the repository's newest.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Links {
    pub name_with_owner: String,
    pub issue: IssueLinks,
    pub pull_requests: Connection<PullSummary>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct ThreadComment {
    pub author: Option<Actor>,
    pub body: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReviewThread {
    pub id: String,
    pub is_resolved: bool,
    pub viewer_can_resolve: bool,
    pub path: String,
    pub comments: Connection<ThreadComment>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Oid {
    pub oid: CommitSha,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    pub state: String,
    pub author: Option<Actor>,
    pub author_can_push_to_repository: bool,
    pub commit: Option<Oid>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Account {
    pub login: Login,
}

#[derive(Clone, Debug, Deserialize)]
pub struct GitActor {
    pub user: Option<Account>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Signature {
    #[serde(rename = "wasSignedByGitHub")]
    pub by_github: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Commit {
    pub oid: CommitSha,
    pub committed_date: Timestamp,
    pub author: Option<GitActor>,
    pub signature: Option<Signature>,
    pub parents: Connection<Oid>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct PullCommit {
    pub commit: Commit,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Branch {
    pub name: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BaseRepository {
    pub default_branch_ref: Branch,
}

/// All that GitHub says, in one answer, about whether a pull request may merge.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gate {
    pub state: String,
    pub is_draft: bool,
    pub changed_files: u32,
    #[serde(rename = "headRefOid")]
    pub head: CommitSha,
    pub base_ref_name: String,
    pub base_repository: BaseRepository,
    pub mergeable: String,
    pub merge_state_status: String,
    pub review_decision: Option<String>,
    pub is_merge_queue_enabled: bool,
    pub review_threads: Connection<ReviewThread>,
    pub latest_opinionated_reviews: Connection<Review>,
    pub commits: Connection<PullCommit>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suite {
    pub id: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckRun {
    pub id: u64,
    pub name: String,
    pub status: String,
    pub conclusion: Option<String>,
    pub check_suite: Option<Suite>,
    pub app: Option<App>,
}

impl CheckRun {
    pub fn app_name(&self) -> &str {
        self.app.as_ref().and_then(|app| app.slug.as_deref()).unwrap_or_default()
    }

    pub fn suite_id(&self) -> Option<u64> {
        self.check_suite.as_ref().map(|suite| suite.id)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkflowRun {
    pub id: u64,
    pub name: Option<String>,
    pub path: String,
    pub workflow_id: u64,
    pub event: String,
    pub status: Option<String>,
    pub conclusion: Option<String>,
    pub check_suite_id: Option<u64>,
}

/// The latest of its context.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommitStatus {
    pub context: String,
    pub state: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChangedFile {
    pub filename: String,
    pub status: String,
    pub previous_filename: Option<String>,
    /// Missing for a binary or very large file.
    pub patch: Option<String>,
    /// In lines, so 0 for a binary file.
    #[serde(default)]
    pub changes: u64,
}
