//! Issues, comments and events as Gitea sends them, cut down to what we read, and their way into the model.

use jiff::Timestamp;
use rules::model::{
    self, Actor, ActorKind, CommentId, EventKind, IssueKey, IssueKind, IssueNumber, Login, Repo, Visibility, digest,
};
use serde::Deserialize;

use crate::forge::or_default;

/// Gitea's stand-in for a deleted account.
const GHOST_ID: i64 = -1;

#[derive(Clone, PartialEq, Deserialize)]
pub struct User {
    id: i64,
    pub login: Login,
}

impl User {
    /// `None` for a deleted account. Gitea's own accounts, such as that of Actions, have ids below zero.
    pub fn into_actor(self) -> Option<Actor> {
        match self.id {
            GHOST_ID => None,
            ..0 => Some(Actor { login: self.login, kind: ActorKind::Bot }),
            _ => Some(Actor { login: self.login, kind: ActorKind::Person }),
        }
    }
}

/// What was migrated from another forge is filed under the user who migrated it, who did not write it.
pub fn author(user: Option<User>, original_author: &str) -> Option<Actor> {
    if original_author.is_empty() { user?.into_actor() } else { None }
}

#[derive(Clone, Deserialize)]
pub struct Label {
    pub id: i64,
    pub name: model::Label,
    /// Adding it removes the other exclusive labels that have the same text before their last `/`.
    #[serde(default)]
    pub exclusive: bool,
}

#[derive(Deserialize)]
struct PullState {
    merged: bool,
}

#[derive(Deserialize)]
struct RepositoryName {
    owner: String,
    name: String,
}

#[derive(Deserialize)]
pub struct Issue {
    pub number: IssueNumber,
    title: String,
    #[serde(default, deserialize_with = "or_default")]
    body: String,
    state: String,
    user: Option<User>,
    #[serde(default)]
    original_author: String,
    #[serde(default, deserialize_with = "or_default")]
    pub labels: Vec<Label>,
    #[serde(default, deserialize_with = "or_default")]
    pub assignees: Vec<User>,
    comments: u32,
    is_locked: bool,
    created_at: Timestamp,
    updated_at: Timestamp,
    closed_at: Option<Timestamp>,
    pull_request: Option<PullState>,
    html_url: String,
}

impl Issue {
    pub fn is_open(&self) -> bool {
        self.state == "open"
    }

    pub fn assignee_logins(self) -> Vec<Login> {
        self.assignees.into_iter().map(|user| user.login).collect()
    }
}

impl From<Issue> for model::FullIssue {
    fn from(issue: Issue) -> Self {
        let summary = model::Issue {
            number: issue.number,
            kind: match &issue.pull_request {
                Some(pull) => IssueKind::PullRequest { is_merged: pull.merged },
                None => IssueKind::Issue,
            },
            is_open: issue.is_open(),
            title: issue.title,
            author: author(issue.user, &issue.original_author).map(|author| author.login),
            labels: issue.labels.into_iter().map(|label| label.name).collect(),
            assignees: issue.assignees.into_iter().filter_map(User::into_actor).collect(),
            comment_count: issue.comments,
            is_locked: issue.is_locked,
            has_open_blocker: None,
            has_open_sub_issues: false,
            created_at: issue.created_at,
            updated_at: Some(issue.updated_at),
            closed_at: issue.closed_at,
            body_digest: Some(digest(&[&issue.body]).into()),
            is_unreadable: false,
        };
        Self { summary, body: issue.body, url: issue.html_url }
    }
}

/// An issue or pull request that another one points to. It may be in another repository.
#[derive(Deserialize)]
pub struct Reference {
    number: IssueNumber,
    state: String,
    repository: Option<RepositoryName>,
    pull_request: Option<PullState>,
}

impl Reference {
    fn pull(self) -> Option<model::PullNumber> {
        self.pull_request.map(|_| model::PullNumber(self.number.0))
    }

    pub fn is_closed(&self) -> bool {
        self.state == "closed"
    }

    pub fn key(&self) -> Option<IssueKey> {
        let RepositoryName { owner, name } = self.repository.as_ref()?;
        Some(Repo::from_parts(owner, name)?.issue(self.number))
    }
}

#[derive(Deserialize)]
pub struct Comment {
    id: CommentId,
    user: Option<User>,
    #[serde(default)]
    original_author: String,
    body: String,
    created_at: Timestamp,
    updated_at: Timestamp,
    html_url: String,
}

impl From<Comment> for model::Comment {
    fn from(comment: Comment) -> Self {
        let Comment { id, user, original_author, body, created_at, updated_at, html_url } = comment;
        Self { id, author: author(user, &original_author), body, created_at, updated_at, url: html_url }
    }
}

/// An entry of a timeline. Every kind has the same fields.
#[derive(Deserialize)]
pub struct Event {
    id: CommentId,
    #[serde(rename = "type")]
    kind: String,
    pub user: Option<User>,
    #[serde(default)]
    pub body: String,
    created_at: Timestamp,
    updated_at: Timestamp,
    label: Option<Label>,
    assignee: Option<User>,
    #[serde(default)]
    removed_assignee: bool,
    #[serde(default)]
    old_title: String,
    #[serde(default)]
    new_title: String,
    ref_issue: Option<Reference>,
    #[serde(default)]
    ref_action: String,
    #[serde(default)]
    review_id: i64,
}

impl Event {
    /// The present text of that review, and when it was written.
    pub fn text_of_review(&self, id: i64) -> Option<(&str, Timestamp)> {
        (self.kind == "review" && self.review_id == id).then_some((&self.body, self.updated_at))
    }

    /// The time of a push to a pull request, and the commit that it ended with.
    pub fn push(&self) -> Option<(Timestamp, model::CommitSha)> {
        #[derive(Deserialize)]
        struct Push {
            commit_ids: Vec<model::CommitSha>,
        }
        let mut push: Push = serde_json::from_str(&self.body).ok().filter(|_| self.kind == "pull_push")?;
        Some((self.created_at, push.commit_ids.pop()?))
    }

    /// The pull request whose merge would close the issue, by its title, its body or a comment on it. Gitea notes that
    /// only if the writer of those words may close the issue, and takes it back when they are edited out.
    pub fn closing_pull(&self) -> Option<&Reference> {
        let pull = self.ref_issue.as_ref()?;
        if self.ref_action == "closes" && pull.pull_request.is_some() { Some(pull) } else { None }
    }
}

impl From<Event> for model::Event {
    fn from(event: Event) -> Self {
        let kind = match (event.kind.as_str(), event.label) {
            ("label", Some(label)) if event.body == "1" => EventKind::Labeled(label.name),
            ("label", Some(label)) => EventKind::Unlabeled(label.name),
            ("assignees", _) if !event.removed_assignee => {
                event.assignee.and_then(User::into_actor).map_or(EventKind::Other, EventKind::Assigned)
            }
            ("change_title", _) => EventKind::Renamed { from: event.old_title, to: event.new_title },
            ("close", _) => EventKind::Closed,
            ("reopen", _) => EventKind::Reopened,
            ("comment", _) => {
                let is_edited = event.updated_at != event.created_at;
                EventKind::Commented { id: Some(event.id), body: event.body, is_edited }
            }
            _ if event.ref_issue.is_some() => EventKind::Linked { by_pull: event.ref_issue.and_then(Reference::pull) },
            _ => EventKind::Other,
        };
        Self { at: event.created_at, actor: event.user.and_then(User::into_actor), kind }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Permissions {
    pub admin: bool,
}

#[derive(Deserialize)]
pub struct Repository {
    full_name: String,
    private: bool,
    /// It is not private itself, and its owner is.
    #[serde(default)]
    internal: bool,
    default_branch: Option<String>,
    has_issues: bool,
    archived: bool,
    /// Set where "issues" are links to another site.
    external_tracker: Option<serde::de::IgnoredAny>,
    /// The token's.
    #[serde(default)]
    pub permissions: Permissions,
}

impl From<Repository> for model::Repository {
    fn from(repository: Repository) -> Self {
        let visibility = match (repository.private, repository.internal) {
            (true, _) => Visibility::Private,
            (false, true) => Visibility::Internal,
            (false, false) => Visibility::Public,
        };
        Self {
            name: repository.full_name,
            visibility,
            default_branch: repository.default_branch,
            takes_issues: repository.has_issues && !repository.archived && repository.external_tracker.is_none(),
        }
    }
}
