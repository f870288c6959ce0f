//! A real bare repository, which `git http-backend` serves.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use super::{Conflict, Git, GitCommit, MergeMethod};
use crate::pulls::MAIN;

pub struct OnDisk {
    folder: tempfile::TempDir,
    /// By the base's commit and the head. Each push asks about every open pull request, and holds up all requests.
    conflicts: RefCell<HashMap<(Option<String>, String), bool>>,
}

impl Default for OnDisk {
    /// With one empty commit.
    fn default() -> Self {
        let repo = Self { folder: tempfile::tempdir().expect("a temporary folder"), conflicts: RefCell::default() };
        repo.say(&["init", "--bare", "--initial-branch", MAIN]);
        repo.say(&["config", "gc.auto", "0"]);
        let commit = repo.say(&["commit-tree", &repo.say(&["mktree"]), "-m", "Start"]);
        repo.say(&["branch", MAIN, &commit]);
        repo
    }
}

fn git() -> Command {
    let mut git = Command::new("git");
    git.env("GIT_CONFIG_GLOBAL", "/dev/null").args([
        "-c",
        "user.name=GitHub",
        "-c",
        "user.email=noreply@example.invalid",
    ]);
    git
}

impl OnDisk {
    fn run(&self, args: &[&str]) -> Output {
        git().env("GIT_DIR", self.folder.path()).args(args).stdin(Stdio::null()).output().expect("git runs")
    }

    fn say(&self, args: &[&str]) -> String {
        String::from_utf8_lossy(&self.run(args).stdout).trim_end().to_owned()
    }

    fn merged_tree(&self, ours: &str, theirs: &str) -> Result<String, Conflict> {
        let output = self.run(&["merge-tree", "--write-tree", ours, theirs]);
        if output.status.success() {
            Ok(String::from_utf8_lossy(&output.stdout).trim_end().into())
        } else {
            Err(Conflict)
        }
    }

    /// A cherry-pick with no work tree. Gives the new tip, which is the old one if the commit changes nothing there.
    fn replay(&self, commit: &GitCommit, tip: &str) -> Result<String, Conflict> {
        // With the tip's files on the commit's own parent, that parent is the merge base.
        let files = self.say(&["rev-parse", &format!("{tip}^{{tree}}")]);
        let ours = self.say(&["commit-tree", &files, "-p", &commit.parents[0], "-m", "The tip"]);
        let tree = self.merged_tree(&ours, &commit.sha)?;
        Ok(if tree == files { tip.into() } else { self.say(&["commit-tree", &tree, "-p", tip, "-m", &commit.message]) })
    }

    /// Answers one request of git's protocol, as a CGI program does: headers, an empty line, and the body.
    pub(crate) fn serve(folder: &Path, path: &str, user: &str, head: &http::request::Parts, body: Vec<u8>) -> Vec<u8> {
        let mut backend = git();
        backend.arg("http-backend").envs([("GIT_HTTP_EXPORT_ALL", "1"), ("REMOTE_USER", user), ("PATH_INFO", path)]);
        backend.env("GIT_PROJECT_ROOT", folder).env("REQUEST_METHOD", head.method.as_str());
        backend.env("QUERY_STRING", head.uri.query().unwrap_or_default());
        for (header, variable) in [
            ("content-type", "CONTENT_TYPE"),
            ("content-encoding", "HTTP_CONTENT_ENCODING"),
            ("git-protocol", "GIT_PROTOCOL"),
        ] {
            backend.envs(head.headers.get(header).and_then(|value| Some((variable, value.to_str().ok()?))));
        }
        let mut child = backend.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("git runs");
        let mut stdin = child.stdin.take().expect("it is piped");
        std::thread::spawn(move || stdin.write_all(&body));
        child.wait_with_output().expect("git ends").stdout
    }
}

impl Git for OnDisk {
    fn head_of(&self, branch: &str) -> Option<String> {
        // Nothing packs this repository's refs.
        let sha = std::fs::read_to_string(self.folder.path().join("refs/heads").join(branch)).ok()?;
        Some(sha.trim_end().into())
    }

    fn commits(&self, base: &str, head: &str) -> Vec<GitCommit> {
        let log = self.say(&[
            "log",
            "-z",
            "--reverse",
            "--topo-order",
            "--format=%H%n%P%n%cI%n%B",
            &format!("{base}..{head}"),
        ]);
        let commit = |entry: &str| {
            let [sha, parents, at, message] = entry.splitn(4, '\n').collect::<Vec<_>>().try_into().ok()?;
            let parents = parents.split(' ').map(Into::into).collect();
            Some(GitCommit { sha: sha.into(), parents, at: at.parse().ok()?, message: message.into() })
        };
        log.split('\0').filter_map(commit).collect()
    }

    fn files(&self, base: &str, head: &str) -> Vec<(String, Option<String>)> {
        let range = format!("{base}...{head}");
        let names = self.say(&["diff", "--no-renames", "-z", "--name-only", &range]);
        let patches = format!("\n{}", self.say(&["diff", "--no-renames", &range]));
        let hunks = patches
            .split("\ndiff --git ")
            .skip(1)
            .map(|file| Some(file.find("\n@@").map_or("", |start| &file[start + 1..]).into()));
        names.split_terminator('\0').map(Into::into).zip(hunks).collect()
    }

    fn conflicts(&self, base: &str, head: &str) -> bool {
        let merge_fails = || !self.run(&["merge-tree", "--write-tree", base, head]).status.success();
        *self.conflicts.borrow_mut().entry((self.head_of(base), head.into())).or_insert_with(merge_fails)
    }

    fn merge(&self, base: &str, head: &str, method: MergeMethod, message: &str) -> Result<(), Conflict> {
        let tip = self.head_of(base).expect("the branch exists");
        let merged = match method {
            MergeMethod::Squash => {
                self.say(&["commit-tree", &self.merged_tree(&tip, head)?, "-p", &tip, "-m", message])
            }
            MergeMethod::Merge => {
                self.say(&["commit-tree", &self.merged_tree(&tip, head)?, "-p", &tip, "-p", head, "-m", message])
            }
            MergeMethod::Rebase => {
                let commits = self.commits(base, head);
                let mut plain = commits.iter().filter(|commit| commit.parents.len() == 1);
                plain.try_fold(tip, |tip, commit| self.replay(commit, &tip))?
            }
        };
        assert!(self.run(&["update-ref", &format!("refs/heads/{base}"), &merged]).status.success());
        Ok(())
    }

    fn folder(&self) -> Option<&Path> {
        Some(self.folder.path())
    }
}
