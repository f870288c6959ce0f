//! What people do on any forge, so that one scenario can run on each.
//!
//! A site has one public repository. `maintainer` owns it, and `hermes-bot`, `hermes-two` and `ann` may write to it.

mod gitea;
mod gitea_server;
mod sandbox;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

pub use self::gitea::GiteaSite;
pub use self::sandbox::SandboxSite;
use crate::OWNER;

/// What a repository's owner forbids the workers.
pub enum BranchRule {
    NoPush,
    NoPushOfFile(&'static str),
    NoMergeOfFile(&'static str),
    /// No merge of a branch that is behind its base.
    UpToDate,
    /// GitHub's, for a token that may not write workflows: no push of a branch whose workflows are not those that the
    /// default branch has now. Gitea has no such rule.
    NoWorkflowChange,
}

/// An issue or a pull request, as a person sees it.
#[derive(Debug)]
pub struct Seen {
    pub title: String,
    pub body: String,
    pub is_open: bool,
    pub labels: Vec<String>,
    /// Sorted.
    pub assignees: Vec<String>,
    /// With their markers.
    pub comments: Vec<String>,
}

pub trait Site: Send + Sync {
    /// The plugin's settings for this site and its repository.
    fn settings(&self) -> Value;
    fn token_of(&self, login: &str) -> String;
    /// On the workers' machines.
    fn now(&self) -> Timestamp;
    /// A short wait inside a call.
    fn wait(&self, duration: SignedDuration);
    fn pass(&self, seconds: i64);
    /// Whoever has written there so far may still read it.
    fn make_private(&self);

    fn open_by(&self, author: &str, title: &str, body: &str) -> u32;
    fn see(&self, number: u32) -> Seen;
    /// The owner does it, and first makes the label if there is none.
    fn label(&self, number: u32, name: &str);
    fn unlabel(&self, number: u32, name: &str);
    fn assign(&self, number: u32, login: &str);
    fn comment(&self, number: u32, author: &str, body: &str) -> u64;
    fn edit_comment(&self, id: u64, author: &str, body: &str);
    fn count_reactions(&self, comment: u64) -> usize;
    /// Uploads an image for the issue, and gives the address by which a text shows it.
    fn upload(&self, number: u32, name: &str, contents: &[u8]) -> String;
    fn delete_comments(&self, number: u32);
    fn edit_body(&self, number: u32, author: &str, body: &str);
    fn retitle(&self, number: u32, author: &str, title: &str);
    fn close(&self, number: u32);
    fn block(&self, number: u32, blocker: u32);

    /// A new commit by `ann`, on a branch that is made from `main` if there is none.
    fn push(&self, branch: &str);
    /// By `ann`, from a new branch.
    fn propose(&self, branch: &str, body: &str) -> u32;
    /// On the head commit.
    fn report_with(&self, pr: u32, check: &str, state: &str, description: &str);
    fn report_on_commit(&self, commit: &str, check: &str, state: &str);
    fn review(&self, pr: u32, author: &str, approves: bool);
    fn approve_with(&self, pr: u32, author: &str, body: &str);
    /// Changes the text of the newest review, which must be `author`'s.
    fn edit_review(&self, pr: u32, author: &str, body: &str);
    /// The owner dismisses the newest review.
    fn dismiss_review(&self, pr: u32);
    /// Asks "Is this right?" about a line, with no verdict.
    fn start_thread(&self, pr: u32, author: &str);
    /// With a comment on the first line of the file `a`.
    fn request_changes(&self, pr: u32, author: &str, body: &str, on_line: &str);

    fn resolve_threads(&self, pr: u32);

    /// One at a time. Those on pushes hold for the runner's branches.
    fn set_rule(&self, rule: BranchRule);
    fn lift_rule(&self);
    /// A token of the bot's that may do all else.
    fn token_that_cannot_push(&self) -> String;

    /// From now on the repository can be cloned, and its clock runs by itself.
    fn clone_url(&self) -> String;

    fn merge(&self, pr: u32);
    fn is_merged(&self, pr: u32) -> bool;
    /// Returns once the forge has worked out whether the pull request can merge.
    fn settle(&self, pr: u32);

    fn report(&self, pr: u32, check: &str, state: &str) {
        self.report_with(pr, check, state, "");
    }

    /// An issue by the owner.
    fn open(&self, title: &str, labels: &[&str]) -> u32 {
        let number = self.open_by(OWNER, title, "");
        labels.iter().for_each(|label| self.label(number, label));
        number
    }
}

/// Makes two tests of each function that takes an `Arc<dyn Site>`.
#[macro_export]
macro_rules! on_each_forge {
    ($($scenario:ident),+ $(,)?) => {
        mod on_github {$(
            #[test]
            fn $scenario() {
                super::$scenario(std::sync::Arc::new($crate::SandboxSite::default()));
            }
        )+}
        mod on_gitea {$(
            #[test]
            #[ignore = "needs Gitea, which `cargo xtask test` finds or installs"]
            fn $scenario() {
                super::$scenario(std::sync::Arc::new($crate::GiteaSite::of_user()));
            }
        )+}
    };
}
