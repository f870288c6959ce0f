//! Issues, comments and events as GitHub sends them, cut down to what we read, and their way into the model.

use jiff::Timestamp;
use rules::model::{
    self, Actor, ActorKind, CommentId, EventKind, IssueKind, IssueNumber, Label, Login, PullNumber, Visibility,
};
use serde::{Deserialize, Serialize};

use crate::forge::or_default;

/// The ids on github.com of Copilot's coding agent and of its code reviewer.
const CODING_AGENT_ID: u64 = 198_982_749;
const CODE_REVIEWER_ID: u64 = 175_728_472;
const CODING_AGENT_APP: &str = "copilot-swe-agent";

/// An issue that blocks another. It may be closed, or in another repository.
#[derive(Serialize, Deserialize)]
pub struct Blocker {
    number: IssueNumber,
    state: String,
    repository_url: String,
}

impl Blocker {
    pub fn key_if_open(&self) -> Option<model::IssueKey> {
        (self.state == "open").then_some(model::Repo::at_end_of(&self.repository_url)?.issue(self.number))
    }
}

#[derive(Serialize, Deserialize)]
pub struct User {
    /// Empty, and so nobody's, where GitHub gives none.
    #[serde(default)]
    login: Login,
    id: Option<u64>,
}

impl User {
    /// The coding agent. Its `type` is `Bot` in some answers and `User` in others, and the reviewer shares its login.
    fn is_copilot(&self) -> bool {
        match self.id {
            Some(CODING_AGENT_ID) => true,
            Some(CODE_REVIEWER_ID) => false,
            // Other hosts may have other ids.
            _ => ["Copilot", "copilot-swe-agent[bot]"].map(Login::new).contains(&self.login),
        }
    }
}

impl From<User> for Actor {
    fn from(user: User) -> Self {
        let kind = if user.is_copilot() {
            ActorKind::Copilot
        } else if user.login.as_str().ends_with("[bot]") {
            ActorKind::Bot
        } else {
            ActorKind::Person
        };
        Self { login: user.login, kind }
    }
}

#[derive(Serialize, Deserialize)]
pub struct NamedLabel {
    pub name: Label,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Dependencies {
    /// Counts open blockers only.
    blocked_by: u32,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct SubIssues {
    total: u32,
    completed: u32,
}

#[derive(Serialize, Deserialize)]
struct PullState {
    merged_at: Option<Timestamp>,
}

#[derive(Serialize, Deserialize)]
pub struct Issue {
    number: IssueNumber,
    title: String,
    state: String,
    user: Option<User>,
    #[serde(default, deserialize_with = "or_default")]
    labels: Vec<NamedLabel>,
    #[serde(default, deserialize_with = "or_default")]
    pub assignees: Vec<User>,
    comments: u32,
    #[serde(default)]
    locked: bool,
    created_at: Timestamp,
    updated_at: Option<Timestamp>,
    closed_at: Option<Timestamp>,
    pull_request: Option<PullState>,
    #[serde(default, deserialize_with = "or_default")]
    issue_dependencies_summary: Dependencies,
    #[serde(default, deserialize_with = "or_default")]
    sub_issues_summary: SubIssues,
    /// Ours, not GitHub's: see `lenient.rs`.
    #[serde(default)]
    is_unreadable: bool,
}

impl From<Issue> for model::Issue {
    fn from(issue: Issue) -> Self {
        let kind = match issue.pull_request {
            Some(pull) => IssueKind::PullRequest { is_merged: pull.merged_at.is_some() },
            None => IssueKind::Issue,
        };
        let mut assignees: Vec<_> = issue.assignees.into_iter().map(Actor::from).collect();
        // The parser left room for more, which adds up over thousands of issues.
        assignees.shrink_to_fit();
        Self {
            number: issue.number,
            kind,
            title: issue.title,
            author: issue.user.map(|user| user.login),
            labels: issue.labels.into_iter().map(|label| label.name).collect(),
            assignees,
            comment_count: issue.comments,
            is_open: issue.state == "open",
            is_locked: issue.locked,
            has_open_blocker: Some(issue.issue_dependencies_summary.blocked_by > 0),
            has_open_sub_issues: issue.sub_issues_summary.completed < issue.sub_issues_summary.total,
            created_at: issue.created_at,
            updated_at: issue.updated_at,
            closed_at: issue.closed_at,
            body_digest: None,
            is_unreadable: issue.is_unreadable,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct FullIssue {
    #[serde(flatten)]
    summary: Issue,
    #[serde(default, deserialize_with = "or_default")]
    body: String,
    html_url: String,
    repository_url: Option<String>,
}

impl FullIssue {
    pub fn lies_in(&self, repo_name: &str) -> bool {
        match &self.repository_url {
            Some(url) => url.to_lowercase().ends_with(&format!("/{}", repo_name.to_lowercase())),
            None => true,
        }
    }
}

impl From<FullIssue> for model::FullIssue {
    fn from(issue: FullIssue) -> Self {
        Self { summary: issue.summary.into(), body: issue.body, url: issue.html_url }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Comment {
    id: CommentId,
    user: Option<User>,
    #[serde(default, deserialize_with = "or_default")]
    body: String,
    created_at: Timestamp,
    updated_at: Timestamp,
    html_url: String,
}

impl From<Comment> for model::Comment {
    fn from(comment: Comment) -> Self {
        let Comment { id, user, body, created_at, updated_at, html_url } = comment;
        Self { id, author: user.map(Actor::from), body, created_at, updated_at, url: html_url }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct App {
    pub slug: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Rename {
    from: String,
    to: String,
}

/// An entry of a timeline. Kinds differ in shape and new ones appear, so nothing is required.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    pub event: Option<String>,
    pub created_at: Option<Timestamp>,
    actor: Option<User>,
    label: Option<NamedLabel>,
    assignee: Option<User>,
    performed_via_github_app: Option<App>,
    review_requester: Option<User>,
    requested_reviewer: Option<User>,
    rename: Option<Rename>,
    source: Option<Source>,
    /// Of a commit.
    message: Option<String>,
    /// These four are read of a comment.
    id: Option<CommentId>,
    user: Option<User>,
    body: Option<String>,
    updated_at: Option<Timestamp>,
}

/// Where a cross-reference comes from.
#[derive(Serialize, Deserialize)]
struct Source {
    issue: Option<SourceIssue>,
}

#[derive(Serialize, Deserialize)]
struct SourceIssue {
    number: Option<PullNumber>,
    pull_request: Option<Present>,
}

/// An object of which only the presence matters.
#[derive(Serialize, Deserialize)]
struct Present {}

impl Source {
    fn pull(self) -> Option<PullNumber> {
        self.issue.filter(|issue| issue.pull_request.is_some())?.number
    }
}

impl From<Event> for model::Event {
    fn from(event: Event) -> Self {
        let mut actor = event.actor;
        // Copilot's code reviewer sends the same events of work under another app.
        let app = event.performed_via_github_app.and_then(|app| app.slug);
        let is_coding_agents = app.is_none_or(|slug| slug == CODING_AGENT_APP);
        let kind = match event.event.as_deref().unwrap_or_default() {
            "labeled" => event.label.map(|label| EventKind::Labeled(label.name)),
            "unlabeled" => event.label.map(|label| EventKind::Unlabeled(label.name)),
            "assigned" => event.assignee.map(|user| EventKind::Assigned(user.into())),
            "unassigned" => Some(EventKind::Unassigned),
            "renamed" => {
                let Rename { from, to } = event.rename.unwrap_or_default();
                Some(EventKind::Renamed { from, to })
            }
            "closed" => Some(EventKind::Closed),
            "reopened" => Some(EventKind::Reopened),
            "commented" => {
                actor = event.user;
                let is_edited = event.updated_at != event.created_at;
                Some(EventKind::Commented { id: event.id, body: event.body.unwrap_or_default(), is_edited })
            }
            "cross-referenced" | "connected" => {
                Some(EventKind::Linked { by_pull: event.source.and_then(Source::pull) })
            }
            "committed" => event.message.map(|message| EventKind::Committed { message }),
            "ready_for_review" => Some(EventKind::MarkedReady),
            "convert_to_draft" => Some(EventKind::MadeDraft),
            "review_requested" => {
                if event.review_requester.as_ref().is_some_and(User::is_copilot) {
                    actor = event.review_requester;
                }
                event.requested_reviewer.map(|user| EventKind::ReviewRequested { reviewer: user.login })
            }
            "copilot_work_started" if is_coding_agents => Some(EventKind::CopilotStarted),
            "copilot_work_finished" if is_coding_agents => Some(EventKind::CopilotFinished),
            "copilot_work_finished_failure" if is_coding_agents => Some(EventKind::CopilotFailed),
            _ => None,
        };
        Self {
            at: event.created_at.unwrap_or_default(),
            actor: actor.map(Actor::from),
            kind: kind.unwrap_or(EventKind::Other),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct Repository {
    full_name: String,
    private: bool,
    visibility: Option<String>,
    default_branch: Option<String>,
    has_issues: Option<bool>,
    #[serde(default)]
    archived: bool,
}

impl From<Repository> for model::Repository {
    fn from(repository: Repository) -> Self {
        // An internal one says `private: true` too.
        let visibility = match (repository.private, repository.visibility.as_deref()) {
            (true, None | Some("private")) => Visibility::Private,
            (true, _) => Visibility::Internal,
            (false, _) => Visibility::Public,
        };
        Self {
            name: repository.full_name,
            visibility,
            default_branch: repository.default_branch,
            takes_issues: !repository.archived && repository.has_issues != Some(false),
        }
    }
}
