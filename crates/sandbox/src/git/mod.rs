//! A repository behind the sandbox's pull requests. With one, they follow its branches, and a merge changes it.

mod on_disk;

use jiff::Timestamp;
use serde_json::json;

pub use self::on_disk::OnDisk;
use crate::pulls::{Commit, Pull};
use crate::world::{BOT, Event, World};

pub struct GitCommit {
    pub sha: String,
    pub parents: Vec<String>,
    pub at: Timestamp,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MergeMethod {
    /// One commit with all the changes.
    Squash,
    /// A commit with two parents.
    Merge,
    /// Each commit again, one by one. Merge commits are left out, with whatever they changed.
    Rebase,
}

/// Git could not merge, and has changed nothing.
#[derive(Debug)]
pub struct Conflict;

/// Real git, or a simulation's model of it.
pub trait Git: Send {
    fn head_of(&self, branch: &str) -> Option<String>;

    /// Those that `base` lacks, oldest first.
    fn commits(&self, base: &str, head: &str) -> Vec<GitCommit>;

    /// Each name with its patch.
    fn files(&self, base: &str, head: &str) -> Vec<(String, Option<String>)>;

    fn conflicts(&self, base: &str, head: &str) -> bool;

    /// Brings the commit `head` into the branch `base`.
    fn merge(&self, base: &str, head: &str, method: MergeMethod, message: &str) -> Result<(), Conflict>;

    /// For serving it over HTTP.
    fn folder(&self) -> Option<&std::path::Path> {
        None
    }
}

impl World {
    /// After a push or a merge. The deletion of its branch closes a pull request.
    pub fn follow_git(&mut self) {
        let Some(git) = self.repo().git.take() else { return };
        let open = self.repo().issues.values().filter(|pr| pr.is_open() && pr.pull.is_some());
        for pr in open.map(|pr| pr.number).collect::<Vec<_>>() {
            if !self.pulls_trail || self.pull(pr).commits.is_empty() {
                self.follow_branches(&*git, pr);
            }
        }
        self.repo().git = Some(git);
    }

    /// While this is on, an open pull request shows its branches as they were, as GitHub's do for a moment after a
    /// push.
    pub fn let_pulls_trail(&mut self, trail: bool) {
        self.pulls_trail = trail;
        self.follow_git();
    }

    fn follow_branches(&mut self, git: &dyn Git, pr: u32) {
        let pull = self.pull(pr).clone();
        let (Some(base), Some(head)) = (git.head_of(&pull.base), git.head_of(&pull.branch)) else {
            return self.close(pr, BOT);
        };
        if self.repo().requires_up_to_date {
            self.pull(pr).behind = !git.commits(&pull.branch, &base).is_empty();
        }
        let tips = Some((base, head.clone()));
        if pull.followed == tips {
            return;
        }
        if pull.followed.as_ref().is_some_and(|(_, earlier)| *earlier != head) {
            self.pull(pr).pushed_at = Some(self.stamp());
        }
        self.pull(pr).followed = tips;
        self.pull(pr).conflicts = git.conflicts(&pull.base, &head);
        self.pull(pr).files = git.files(&pull.base, &head);

        let mut commits = Vec::new();
        for GitCommit { sha, parents, at, message } in git.commits(&pull.base, &head) {
            let known = pull.commits.iter().find(|known| known.sha == sha).cloned();
            commits.push(known.unwrap_or_else(|| {
                self.event(pr, BOT, "committed", json!({"sha": sha, "message": message}));
                Commit { sha, parents, author: BOT.into(), by_github: false, at }
            }));
        }
        // A force-push takes commits out of the timeline too.
        let is_kept = |event: &Event| commits.iter().any(|commit| event.detail["sha"] == commit.sha);
        self.issue(pr).events.retain(|event| event.kind != "committed" || is_kept(event));
        self.pull(pr).commits = commits;
    }

    /// Merges the base into the pull request's branch, by a commit that GitHub signs.
    pub(crate) fn update_branch(&mut self, pr: u32, actor: &str) -> Result<(), Conflict> {
        let Pull { branch, base, .. } = self.pull(pr).clone();
        let Some(git) = &self.repo().git else {
            self.pull(pr).behind = false;
            self.commit(pr, actor, true);
            return Ok(());
        };
        let message = format!("Merge branch '{base}' into {branch}");
        git.merge(&branch, &git.head_of(&base).ok_or(Conflict)?, MergeMethod::Merge, &message)?;
        let update = git.head_of(&branch);
        self.pull(pr).behind = false;
        self.follow_git();
        if let Some(commit) = self.pull(pr).commits.iter_mut().find(|commit| Some(&commit.sha) == update.as_ref()) {
            commit.author = actor.into();
            commit.by_github = true;
        }
        Ok(())
    }
}
