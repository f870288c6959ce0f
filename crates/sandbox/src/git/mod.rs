//! A repository behind the sandbox's pull requests. With one, they follow its branches, and a merge changes it.

mod on_disk;

use jiff::Timestamp;
use serde_json::json;

pub use self::on_disk::OnDisk;
use crate::pulls::Commit;
use crate::world::{BOT, World};

pub struct GitCommit {
    pub sha: String,
    pub parents: Vec<String>,
    pub at: Timestamp,
    pub message: String,
}

/// Real git, or a simulation's model of it.
pub trait Git: Send {
    fn head_of(&self, branch: &str) -> Option<String>;

    /// Those that `base` lacks, oldest first.
    fn commits(&self, base: &str, head: &str) -> Vec<GitCommit>;

    /// Each name with its patch.
    fn files(&self, base: &str, head: &str) -> Vec<(String, Option<String>)>;

    fn conflicts(&self, base: &str, head: &str) -> bool;

    /// Puts one commit with all of `head`'s changes on the branch `base`.
    fn squash(&self, base: &str, head: &str, message: &str);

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
            let pull = self.pull(pr).clone();
            let Some(head) = git.head_of(&pull.branch) else {
                self.close(pr, BOT);
                continue;
            };
            self.pull(pr).conflicts = git.conflicts(&pull.base, &head);
            if head == pull.head() {
                continue;
            }
            self.pull(pr).files = git.files(&pull.base, &head);
            for GitCommit { sha, parents, at, message } in git.commits(&pull.base, &head) {
                if pull.commits.iter().all(|known| known.sha != sha) {
                    self.event(pr, BOT, "committed", json!({"sha": sha, "message": message}));
                    self.pull(pr).commits.push(Commit { sha, parents, author: BOT.into(), by_github: false, at });
                }
            }
        }
        self.repo().git = Some(git);
    }
}
