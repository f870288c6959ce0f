//! Issues, comments and events as GitHub sends them, cut down to what we read. All text here is untrusted.

use jiff::Timestamp;
use rules::model::{CommentId, IssueNumber, Label, Login};
use serde::{Deserialize, Deserializer, Serialize};

/// The ids on github.com of Copilot's coding agent and of its code reviewer.
const CODING_AGENT_ID: u64 = 198_982_749;
const CODE_REVIEWER_ID: u64 = 175_728_472;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct User {
    /// Empty, and so nobody's, where GitHub gives none.
    #[serde(default)]
    pub login: Login,
    pub id: Option<u64>,
    #[serde(default, rename = "type")]
    pub kind: Option<String>,
}

impl User {
    /// The coding agent. Its `type` is `Bot` in some answers and `User` in others, and the reviewer shares its login.
    pub fn is_copilot(&self) -> bool {
        match self.id {
            Some(CODING_AGENT_ID) => true,
            Some(CODE_REVIEWER_ID) => false,
            // Other hosts may have other ids.
            _ => ["Copilot", "copilot-swe-agent[bot]"].map(Login::new).contains(&self.login),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NamedLabel {
    pub name: Label,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Dependencies {
    /// Counts open blockers only.
    pub blocked_by: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SubIssues {
    pub total: u32,
    pub completed: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PullState {
    pub merged_at: Option<Timestamp>,
}

/// Without its body, which a list of thousands has no use for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Issue {
    pub number: IssueNumber,
    pub title: String,
    pub state: String,
    pub user: Option<User>,
    #[serde(default, deserialize_with = "or_default")]
    pub labels: Vec<NamedLabel>,
    #[serde(default, deserialize_with = "or_default")]
    pub assignees: Vec<User>,
    pub comments: u32,
    #[serde(default)]
    pub locked: bool,
    pub created_at: Timestamp,
    pub updated_at: Option<Timestamp>,
    pub closed_at: Option<Timestamp>,
    pub pull_request: Option<PullState>,
    #[serde(default, deserialize_with = "or_default")]
    pub issue_dependencies_summary: Dependencies,
    #[serde(default, deserialize_with = "or_default")]
    pub sub_issues_summary: SubIssues,
    /// Ours, not GitHub's: the entry in a list made no sense, and the other fields say nothing.
    #[serde(default)]
    pub is_unreadable: bool,
}

impl Issue {
    pub fn is_open(&self) -> bool {
        self.state == "open"
    }

    pub fn has_label(&self, label: &Label) -> bool {
        self.labels.iter().any(|own| own.name == *label)
    }

    pub fn assignees(&self) -> impl Iterator<Item = &Login> {
        self.assignees.iter().map(|user| &user.login)
    }

    pub fn is_assigned_to(&self, login: &Login) -> bool {
        self.assignees().any(|assignee| assignee == login)
    }

    pub fn is_with_copilot(&self) -> bool {
        self.assignees.iter().any(User::is_copilot)
    }

    pub fn author(&self) -> Option<&Login> {
        self.user.as_ref().map(|user| &user.login)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FullIssue {
    #[serde(flatten)]
    pub summary: Issue,
    #[serde(default, deserialize_with = "or_default")]
    pub body: String,
    pub html_url: String,
    pub repository_url: Option<String>,
}

impl std::ops::Deref for FullIssue {
    type Target = Issue;

    fn deref(&self) -> &Issue {
        &self.summary
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Comment {
    pub id: CommentId,
    pub user: Option<User>,
    #[serde(default, deserialize_with = "or_default")]
    pub body: String,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub html_url: String,
}

impl Comment {
    pub fn author(&self) -> Option<&Login> {
        self.user.as_ref().map(|user| &user.login)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct App {
    pub slug: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rename {
    pub from: String,
    pub to: String,
}

/// An entry of a timeline. Kinds differ in shape and new ones appear, so nothing is required.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Event {
    pub event: Option<String>,
    pub created_at: Option<Timestamp>,
    pub actor: Option<User>,
    pub label: Option<NamedLabel>,
    pub assignee: Option<User>,
    pub performed_via_github_app: Option<App>,
    pub review_requester: Option<User>,
    pub requested_reviewer: Option<User>,
    pub rename: Option<Rename>,
    /// Of a commit.
    pub message: Option<String>,
    /// These four are read of a comment.
    pub id: Option<CommentId>,
    pub user: Option<User>,
    pub body: Option<String>,
    pub updated_at: Option<Timestamp>,
}

impl Event {
    pub fn is(&self, kind: &str) -> bool {
        self.event.as_deref() == Some(kind)
    }

    pub fn concerns(&self, label: &Label) -> bool {
        self.label.as_ref().is_some_and(|own| own.name == *label)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Repository {
    pub full_name: String,
    pub private: bool,
    pub visibility: Option<String>,
    pub default_branch: Option<String>,
    pub has_issues: Option<bool>,
    #[serde(default)]
    pub archived: bool,
}

impl Repository {
    /// An internal one says `private: true`, though the whole enterprise can read it and open issues.
    pub fn visibility(&self) -> &'static str {
        match (self.private, self.visibility.as_deref()) {
            (true, None | Some("private")) => "private",
            (true, _) => "internal",
            (false, _) => "public",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Quota {
    pub limit: u32,
    pub remaining: u32,
}

fn or_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}
