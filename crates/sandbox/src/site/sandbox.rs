//! The stand-in for GitHub as a site.

use std::path::{Path, PathBuf};
use std::process::Command;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{BranchRule, Seen, Site};
use crate::{BOT, Effect, OWNER, REPO, Server, World, token_of};

/// It also holds the login whose token the workers get.
pub struct SandboxSite(Server, &'static str);

impl Default for SandboxSite {
    fn default() -> Self {
        let mut world = World::default();
        world.repo().writers.extend(["hermes-two".into(), "ann".into()]);
        Self(Server::start(world).expect("a free port on loopback"), BOT)
    }
}

impl SandboxSite {
    /// The workers act as the owner, and not as a bot.
    pub fn with_owners_token() -> Self {
        Self(Self::default().0, OWNER)
    }

    pub fn world<T>(&self, act: impl FnOnce(&mut World) -> T) -> T {
        self.0.world(act)
    }

    /// `script` decides on each push.
    fn set_hook(&self, script: &str) {
        self.write_hook("pre-receive", script);
    }

    fn write_hook(&self, name: &str, script: &str) {
        let hooks = self.repository().expect("it has been cloned").join("hooks");
        let hook = hooks.join(name);
        let write = || {
            std::fs::create_dir_all(&hooks)?;
            std::fs::write(&hook, format!("#!/bin/sh\n{script}\n"))?;
            Command::new("chmod").arg("+x").arg(&hook).status()
        };
        write().expect("a writable repository");
    }

    fn configure_git(&self, arguments: &[&str]) {
        if let Some(repository) = self.repository() {
            Command::new("git").env("GIT_DIR", repository).arg("config").args(arguments).status().expect("git runs");
        }
    }

    fn repository(&self) -> Option<PathBuf> {
        self.world(|world| world.repo().git.as_ref().and_then(|git| git.folder().map(Path::to_owned)))
    }
}

impl Site for SandboxSite {
    fn settings(&self) -> Value {
        json!({"api_url": self.0.url, "repo": REPO})
    }

    fn token_of(&self, login: &str) -> String {
        token_of(if login == BOT { self.1 } else { login })
    }

    fn now(&self) -> Timestamp {
        self.0.world(|world| {
            world.catch_up();
            world.now()
        })
    }

    fn wait(&self, duration: SignedDuration) {
        self.0.world(|world| world.advance(duration));
    }

    fn pass(&self, seconds: i64) {
        self.wait(SignedDuration::from_secs(seconds));
    }

    fn make_private(&self) {
        self.0.world(|world| world.repo().private = true);
    }

    fn open_by(&self, author: &str, title: &str, body: &str) -> u32 {
        self.0.world(|world| {
            let number = world.open_by(author, title, &[]);
            world.issue(number).body = body.into();
            number
        })
    }

    fn see(&self, number: u32) -> Seen {
        let mut issue = self.0.world(|world| world.issue(number).clone());
        issue.assignees.sort();
        Seen {
            is_open: issue.is_open(),
            title: issue.title,
            body: issue.body,
            labels: issue.labels,
            assignees: issue.assignees,
            comments: issue.comments.into_iter().map(|comment| comment.body).collect(),
        }
    }

    fn label(&self, number: u32, name: &str) {
        self.0.world(|world| world.label(number, OWNER, name));
    }

    fn unlabel(&self, number: u32, name: &str) {
        self.0.world(|world| world.unlabel(number, OWNER, name));
    }

    fn assign(&self, number: u32, login: &str) {
        self.0.world(|world| world.assign(number, OWNER, login));
    }

    fn comment(&self, number: u32, author: &str, body: &str) -> u64 {
        self.0.world(|world| world.comment(number, author, body))
    }

    fn edit_comment(&self, id: u64, _: &str, body: &str) {
        self.0.world(|world| world.edit_comment(id, body));
    }

    fn count_reactions(&self, comment: u64) -> usize {
        self.0.world(|world| world.reactions.iter().filter(|(id, _)| *id == comment).count())
    }

    fn upload(&self, _: u32, _: &str, contents: &[u8]) -> String {
        self.0.world(|world| world.upload(contents))
    }

    fn approve_with(&self, pr: u32, author: &str, body: &str) {
        self.0.world(|world| world.write_review(pr, author, true, body, None));
    }

    fn edit_review(&self, pr: u32, _: &str, body: &str) {
        self.0.world(|world| {
            let now = world.stamp();
            world.issue(pr).updated_at = now;
            let review = world.pull(pr).written_reviews.last_mut().expect("it has a review");
            (review.body, review.edited_at) = (body.into(), Some(now));
        });
    }

    fn dismiss_review(&self, pr: u32) {
        self.0.world(|world| {
            world.pull(pr).reviews.pop();
            world.pull(pr).written_reviews.last_mut().expect("it has a review").is_dismissed = true;
        });
    }

    fn start_thread(&self, pr: u32, author: &str) {
        self.0.world(|world| world.start_thread(pr, &[author]));
    }

    fn delete_comments(&self, number: u32) {
        self.0.world(|world| world.issue(number).comments.clear());
    }

    fn edit_body(&self, number: u32, _: &str, body: &str) {
        self.0.world(|world| world.edit_body(number, body));
    }

    fn retitle(&self, number: u32, author: &str, title: &str) {
        self.0.world(|world| world.retitle(number, author, title));
    }

    fn close(&self, number: u32) {
        self.0.world(|world| world.close(number, OWNER));
    }

    fn block(&self, number: u32, blocker: u32) {
        self.0.world(|world| world.issue(number).blocked_by.push(blocker));
    }

    /// The sandbox knows a branch only by its pull request.
    fn push(&self, branch: &str) {
        self.0.world(|world| world.open_pull_from(branch).map(|pr| world.push(pr, "ann")));
    }

    fn propose(&self, branch: &str, body: &str) -> u32 {
        self.0.world(|world| world.propose("ann", branch, "Mend it", body))
    }

    fn report_with(&self, pr: u32, check: &str, state: &str, description: &str) {
        self.0.world(|world| {
            world.ci(pr).descriptions.insert(check.into(), description.into());
            let statuses = &mut world.ci(pr).statuses;
            statuses.retain(|(name, _)| name != check);
            statuses.push((check.into(), state.into()));
        });
    }

    fn report_on_commit(&self, commit: &str, check: &str, state: &str) {
        self.0.world(|world| world.report_status(commit, check, state));
    }

    fn review(&self, pr: u32, author: &str, approves: bool) {
        self.0.world(|world| world.review(pr, author, approves));
    }

    fn request_changes(&self, pr: u32, author: &str, body: &str, on_line: &str) {
        self.0.world(|world| world.write_review(pr, author, false, body, Some(on_line)));
    }

    fn resolve_threads(&self, pr: u32) {
        self.0.world(|world| world.pull(pr).threads.iter_mut().for_each(|thread| thread.resolved = true));
    }

    fn set_rule(&self, rule: BranchRule) {
        match rule {
            BranchRule::NoPush => self.set_hook("echo 'GH013: Repository rule violations'; exit 1"),
            BranchRule::NoPushOfFile(file) => self.set_hook(&format!(
                "read old new ref; if git cat-file -e $new:{file} 2>/dev/null; then echo 'No {file} here.'; exit 1; fi"
            )),
            BranchRule::NoMergeOfFile(_) => self
                .0
                .world(|world| world.always("PUT /merge", Effect::status(405, "Repository rule violations found"))),
            BranchRule::UpToDate => self.0.world(|world| {
                world.repo().requires_up_to_date = true;
                world.follow_git();
            }),
            BranchRule::NoWorkflowChange => {
                self.write_hook("proc-receive", include_str!("no_workflow_change.sh"));
                self.configure_git(&["receive.procReceiveRefs", "refs/heads"]);
            }
        }
    }

    fn lift_rule(&self) {
        self.set_hook("true");
        self.configure_git(&["--unset", "receive.procReceiveRefs"]);
        self.0.world(|world| {
            world.faults.clear();
            world.repo().requires_up_to_date = false;
            world.repo().issues.values_mut().filter_map(|pr| pr.pull.as_mut()).for_each(|pull| pull.behind = false);
        });
    }

    fn token_that_cannot_push(&self) -> String {
        self.0.world(|world| world.denied.push("contents".into()));
        token_of(BOT)
    }

    fn clone_url(&self) -> String {
        self.0.world(|world| {
            if world.repo().git.is_none() {
                world.repo().git = Some(Box::<crate::OnDisk>::default());
                world.follow_wall_clock();
            }
        });
        format!("{}/{REPO}.git", self.0.url)
    }

    fn merge(&self, pr: u32) {
        self.0.world(|world| world.merge(pr, OWNER));
    }

    fn is_merged(&self, pr: u32) -> bool {
        self.0.world(|world| world.pull(pr).merged.is_some())
    }

    fn settle(&self, _: u32) {}
}
