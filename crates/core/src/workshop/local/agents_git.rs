//! Reads what an agent has done with its own git: where it stands, what it has staged, and what it has put aside.
//!
//! The agent can write that git directory, so only commands that run nothing from its configuration are used on it.
//! What they say helps to find which files are the agent's change. Whatever then goes into that is inspected all the
//! same.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use rules::model::CommitSha;
use rules::runner::head_log::{self, MadeFrom};
use rules::runner::objection::Objection;

use super::git::{self, GitCommand};
use super::mirror::LocalMirror;
use super::trees::TreeEntry;
use super::{entries, in_background, on_disk};
use crate::error::Result;
use crate::workshop::{Checkout, Mirror};

/// The files of a git directory that can name another one.
const POINTERS: [&str; 2] = ["commondir", "objects/info/alternates"];

/// The git directory in a work tree, which the agent controls.
pub struct AgentsGit<'a> {
    mirror: &'a LocalMirror,
    work: PathBuf,
}

/// What an agent's work tree was made from.
pub enum Position {
    /// The files were made from this published commit.
    On(CommitSha),
    /// The agent has reset to this commit. The files were made from it if the reset was a hard one, and otherwise from
    /// the commit that was checked out.
    ResetTo(CommitSha),
    /// The files come from several commits, so the agent's change cannot be worked out.
    Mixed(Objection),
    /// The agent has deleted its git directory, or made a new one.
    Unknown,
}

/// Work that is in the agent's git, and may not be in its work tree.
pub struct SideWork {
    /// The commit that the work began on. The untracked files of a stash have none.
    pub from: Option<CommitSha>,
    pub to: CommitSha,
}

/// The contents of a git index.
#[derive(Default)]
pub struct Index {
    pub entries: HashMap<Vec<u8>, TreeEntry>,
    /// The paths that a sparse checkout leaves out of the work tree.
    pub sparse: HashSet<Vec<u8>>,
}

impl Index {
    pub const LISTING: [&str; 3] = ["-z", "-t", "--stage"];

    /// Parses the output of `git ls-files` with [`Self::LISTING`], whose lines are `TAG MODE ID STAGE`, a tab, and the
    /// path.
    pub fn read(listed: &[u8]) -> Self {
        let mut index = Self::default();
        for line in git::fields(listed) {
            let mut parts = line.splitn(2, |&byte| byte == b'\t');
            let details = git::lossy_text(parts.next().unwrap_or_default());
            let path = parts.next().unwrap_or_default();
            if let [tag, mode, id, _] = details.split(' ').collect::<Vec<_>>()[..] {
                index.entries.insert(path.to_owned(), TreeEntry { mode: mode.into(), id: id.into() });
                index.sparse.extend((tag == "S").then(|| path.to_owned()));
            }
        }
        index
    }
}

impl<'a> AgentsGit<'a> {
    pub fn of(mirror: &'a LocalMirror, work: &Path) -> Self {
        Self { mirror, work: work.to_owned() }
    }

    /// Removes every link and pointer that could lead our git to another repository of the user's, whose files would
    /// then be published as the agent's work.
    pub async fn remove_links_to_outside(&self) -> Result<()> {
        let git_dir = self.work.join(".git");
        in_background(move || {
            let cut = if git_dir.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
                fs::remove_file(&git_dir)
            } else {
                remove_links_and_pointers(&git_dir, &git_dir)
            };
            cut.map_err(on_disk(&git_dir))
        })
        .await
    }

    /// Prepares a git command on the agent's git directory. No protocol is allowed, so a missing object starts no
    /// fetch.
    fn git(&self, name: &'static str) -> GitCommand {
        let git = GitCommand::new(&self.mirror.machine, Some(&self.work.join(".git")), name).in_work_tree(&self.work);
        git.env("GIT_ALLOW_PROTOCOL", "").env("GIT_NO_LAZY_FETCH", "1").env("GIT_OPTIONAL_LOCKS", "0")
    }

    /// Returns the lines that a command prints, or no lines if it fails, as it may on whatever the agent has left.
    async fn lines(git: GitCommand) -> Result<Vec<String>> {
        let output = git.output().await?;
        let text = if output.status.success() { git::lossy_text(&output.stdout) } else { String::new() };
        Ok(text.lines().map(Into::into).collect())
    }

    /// Returns the agent's index, unless it is missing or cannot be read.
    pub async fn index(&self) -> Result<Option<Index>> {
        let output = self.git("ls-files").args(Index::LISTING).output().await?;
        Ok((output.status.success() && self.work.join(".git/index").exists()).then(|| Index::read(&output.stdout)))
    }

    /// Returns the agent's `HEAD` and the folder of its objects, if git can read them.
    pub async fn head_and_objects(&self) -> Result<Option<(CommitSha, PathBuf)>> {
        match &Self::lines(self.git("rev-parse").args(["HEAD", "--git-path", "objects"])).await?[..] {
            [head, objects] => Ok(Some((CommitSha::new(head), self.work.join(objects)))),
            _ => Ok(None),
        }
    }

    /// Returns the text of the reflog of `HEAD`.
    fn head_log(&self) -> String {
        git::lossy_text(&fs::read(self.work.join(".git/logs/HEAD")).unwrap_or_default())
    }

    /// Whether `commit` is `tip`, or in its history.
    async fn contains(&self, tip: &str, commit: &str) -> Result<bool> {
        Ok(self.git("merge-base").args(["--is-ancestor", commit, tip]).output().await?.status.success())
    }

    /// Works out which published commit the agent's files were made from.
    pub async fn position(&self, checkout: Checkout<'_>) -> Result<Position> {
        let start = checkout.commit.as_str();
        let Some((head, _)) = self.head_and_objects().await? else { return Ok(Position::Unknown) };
        let has = |name: &str| self.work.join(".git").join(name).exists();
        if has("rebase-merge") || has("rebase-apply/rebasing") {
            return Ok(Position::Mixed(Objection::HalfRewound));
        }
        if head.as_str() == start && !has("MERGE_HEAD") {
            return Ok(Position::On(head));
        }
        let mut under_head = self.published_under(head.as_str(), &[start]).await?;
        for being_merged in Self::lines(self.git("rev-parse").args(["--verify", "--quiet", "MERGE_HEAD"])).await? {
            under_head.extend(self.published_under(&being_merged, &[start]).await?);
        }
        let log = self.head_log();
        let made_from = head_log::made_from(&log, start, head.as_str());
        let (MadeFrom::Checkout(commit) | MadeFrom::Reset(commit)) = made_from;
        let Some(mut commit) = self.published_under(commit, &[start]).await?.pop().filter(|_| !under_head.is_empty())
        else {
            return Ok(Position::Unknown);
        };
        // Whatever else is under `HEAD` has been merged in or pulled.
        let base = format!("refs/remotes/origin/{}", self.mirror.origin.base);
        for other in under_head {
            if self.contains(&commit, &other).await? {
                continue;
            }
            if !self.contains(start, &other).await? && !self.contains(&base, &other).await? {
                return Ok(Position::Mixed(Objection::OtherBranch));
            }
            if self.contains(&other, &commit).await? {
                commit = other;
            }
        }
        let commit = CommitSha::new(commit);
        self.import(&commit).await?;
        Ok(match made_from {
            MadeFrom::Checkout(_) => Position::On(commit),
            MadeFrom::Reset(_) => Position::ResetTo(commit),
        })
    }

    /// Returns the newest commits in the history of `tip` that are the forge's, or in the history of `also_known`.
    async fn published_under(&self, tip: &str, also_known: &[&str]) -> Result<Vec<String>> {
        let forges =
            self.mirror.git("for-each-ref").args(["--format=%(objectname)", "refs/heads", "refs/tags"]).text().await?;
        let known: String =
            forges.lines().chain(also_known.iter().copied()).map(|commit| format!("^{commit}\n")).collect();
        let list = self.git("rev-list").args(["--ignore-missing", "--boundary", tip, "--stdin", "--not", "--remotes"]);
        let listed = Self::lines(list.input(known)).await?;
        if listed.is_empty() {
            return Ok(vec![tip.into()]);
        }
        Ok(listed.iter().filter_map(|line| line.strip_prefix('-')).map(Into::into).collect())
    }

    /// Returns the agent's stashes, and its commits that `HEAD` does not have. They are imported into the mirror.
    pub async fn side_work(&self, checkout: Checkout<'_>) -> Result<Vec<SideWork>> {
        let refs = Self::lines(self.git("show-ref").args(["--head"])).await?;
        let under = |prefix: &'static str| {
            refs.iter()
                .filter_map(|line| line.split_once(' '))
                .filter(move |(_, name)| name.starts_with(prefix))
                .map(|pair| pair.0)
        };
        let known: HashSet<_> = under("HEAD").chain(under("refs/remotes/")).chain([checkout.commit.as_str()]).collect();
        let log = self.head_log();
        let mut tips: Vec<_> = under("refs/heads/").chain(head_log::left_behind(&log)).collect();
        tips.retain(|tip| !known.contains(tip));

        let mut side_work = Vec::new();
        for tip in tips {
            let under_it = self.published_under(tip, &["HEAD", checkout.commit.as_str()]).await?;
            if let Some(from) = under_it.first().filter(|from| *from != tip) {
                side_work.push(SideWork { from: Some(CommitSha::new(from)), to: CommitSha::new(tip) });
            }
        }
        if under("refs/stash").next().is_some() {
            for line in Self::lines(self.git("rev-list").args(["--walk-reflogs", "--parents", "refs/stash"])).await? {
                // A stash's parents are the commit that it was made on, the index, and any untracked files.
                let commits: Vec<_> = line.split(' ').map(CommitSha::new).collect();
                side_work.push(SideWork { from: commits.get(1).cloned(), to: commits[0].clone() });
                side_work.extend(commits.get(3).map(|untracked| SideWork { from: None, to: untracked.clone() }));
            }
        }
        for work in &side_work {
            self.import(&work.to).await?;
        }
        Ok(side_work)
    }

    /// Whether the agent has a second work tree, which would be lost with the workspace.
    pub fn has_other_work_tree(&self) -> bool {
        let exists = |link: String| Path::new(link.trim_end()).exists();
        entries(&self.work.join(".git/worktrees"))
            .iter()
            .any(|tree| fs::read_to_string(tree.join("gitdir")).is_ok_and(exists))
    }

    /// Copies a commit into the mirror, unless it is there. It uses a fetch, which is git's safe way to read a
    /// stranger's repository, and checks each object against its name.
    pub async fn import(&self, commit: &CommitSha) -> Result<()> {
        if self.mirror.has(commit).await? {
            return Ok(());
        }
        let fetch = self.mirror.git("fetch").args(["--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc"]);
        Ok(fetch.args([self.work.join(".git")]).args([commit.as_str()]).holding(&self.mirror.lock).run().await?)
    }
}

/// Removes the links and [`POINTERS`] under `folder`. A named pipe goes too, since reading it would never end.
fn remove_links_and_pointers(git_dir: &Path, folder: &Path) -> std::io::Result<()> {
    // The user's tools link their hooks in, and our git runs none.
    for path in entries(folder).into_iter().filter(|path| *path != git_dir.join("hooks")) {
        let Ok(found) = path.symlink_metadata() else { continue };
        if found.is_dir() {
            remove_links_and_pointers(git_dir, &path)?;
        } else if !found.is_file() || POINTERS.iter().any(|name| path == git_dir.join(name)) {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
