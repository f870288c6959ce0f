//! Pull requests and their commits as Gitea sends them.

use jiff::Timestamp;
use rules::model::{self, CommitSha, PullNumber, PullState};
use serde::Deserialize;

use super::wire::User;

#[derive(Deserialize)]
pub struct Side {
    /// The branch's name. Unlike `ref`, it outlives the branch.
    pub label: String,
    pub sha: CommitSha,
    pub repo_id: i64,
}

#[derive(Deserialize)]
pub struct BaseRepository {
    pub full_name: String,
    pub default_branch: String,
}

#[derive(Deserialize)]
pub struct Base {
    #[serde(flatten)]
    pub side: Side,
    pub repo: BaseRepository,
}

#[derive(Deserialize)]
pub struct Pull {
    pub id: i64,
    pub number: PullNumber,
    pub title: String,
    pub body: String,
    pub user: Option<User>,
    state: String,
    pub draft: bool,
    pub merged: bool,
    pub merged_at: Option<Timestamp>,
    pub merged_by: Option<User>,
    pub merge_commit_sha: Option<CommitSha>,
    /// False for a conflict, for a draft, and while Gitea is still checking.
    pub mergeable: bool,
    /// Not in a list.
    pub changed_files: Option<u32>,
    pub head: Side,
    pub base: Base,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub closed_at: Option<Timestamp>,
}

impl Pull {
    pub fn state(&self) -> PullState {
        match self.state.as_str() {
            _ if self.merged => PullState::Merged,
            "open" => PullState::Open,
            _ => PullState::Closed,
        }
    }

    pub fn is_from_fork(&self) -> bool {
        self.head.repo_id != self.base.side.repo_id
    }
}

#[derive(Deserialize)]
struct Parent {
    sha: CommitSha,
}

#[derive(Deserialize)]
struct Committer {
    date: Timestamp,
}

#[derive(Deserialize)]
pub struct GitCommit {
    pub message: String,
    committer: Committer,
}

#[derive(Deserialize)]
pub struct Commit {
    sha: CommitSha,
    pub commit: GitCommit,
    author: Option<User>,
    #[serde(default, deserialize_with = "crate::forge::or_default")]
    parents: Vec<Parent>,
}

impl From<Commit> for model::Commit {
    fn from(commit: Commit) -> Self {
        Self {
            sha: commit.sha,
            committed_at: commit.commit.committer.date,
            author: commit.author.map(|user| user.login),
            // Few servers have a key to sign with. So an update of the branch needs a new review, like any push.
            is_signed_by_forge: false,
            parents: commit.parents.into_iter().map(|parent| parent.sha).collect(),
        }
    }
}
