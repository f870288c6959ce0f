//! A bare copy of a repository. It is the only git directory that the runner reads or writes.

use std::fs;
use std::path::PathBuf;
use std::rc::Rc;

use async_trait::async_trait;
use jiff::Timestamp;
use rules::model::CommitSha;
use rules::runner::objection::{self, Objection};
use rules::settings::Runner;
use rules::text::Scrubber;

use super::git::{self, Git};
use super::workspace::LocalWorkspace;
use super::{Machine, entries, in_background, new_name, on_disk};
use crate::error::{Error, Result};
use crate::workshop::{Merged, Mirror, NewCommit, Origin, Pushed, RefChange, Refs, Tree, Workspace, ref_of};

const FETCHED: [&str; 2] = ["+refs/heads/*:refs/heads/*", "+refs/hermes-issues/*:refs/hermes-issues/*"];

pub struct LocalMirror {
    machine: Rc<Machine>,
    /// It holds the workspaces too.
    folder: PathBuf,
    git_dir: PathBuf,
    origin: Origin,
}

impl LocalMirror {
    pub(super) fn new(machine: Rc<Machine>, folder: PathBuf, origin: Origin) -> Self {
        Self { machine, git_dir: folder.join("mirror.git"), folder, origin }
    }

    fn git(&self, name: &'static str) -> Git {
        Git::new(&self.machine, Some(&self.git_dir), name)
    }

    fn to_origin(&self, name: &'static str, options: &[&str]) -> Git {
        self.git(name).signed_in_at(&self.origin).args(options).args([self.origin.url.as_str()])
    }

    fn workspace_at(&self, folder: PathBuf) -> LocalWorkspace {
        LocalWorkspace::new(Rc::clone(&self.machine), self.git_dir.clone(), folder, self.origin.token.clone())
    }

    /// The file is written last, so a mirror whose making was cut short is made again.
    async fn create_if_missing(&self) -> Result<()> {
        let done = self.git_dir.join("ready");
        if !done.exists() {
            fs::create_dir_all(&self.git_dir).map_err(on_disk(&self.folder))?;
            self.git("init").args(["--bare", "--quiet", "--template="]).bytes().await?;
            fs::write(&done, "").map_err(on_disk(&self.folder))?;
        }
        Ok(())
    }

    /// It fetches one commit, so it is only for a mirror that is thrown away.
    pub async fn examine(&self) -> Result<Vec<&'static str>> {
        self.create_if_missing().await?;
        self.to_origin("fetch", &["--quiet", "--depth=1"]).args([ref_of(&self.origin.base)]).bytes().await?;
        self.check_may_push(&CommitSha::new("FETCH_HEAD")).await?;
        let mut lacking = Vec::new();
        for (words, files, name) in
            [("path", ".gitmodules", "submodules"), ("filter=lfs", "*.gitattributes", "Git LFS")]
        {
            if self.git("grep").args(["--quiet", words, "FETCH_HEAD", "--", files]).output().await?.status.success() {
                lacking.push(name);
            }
        }
        Ok(lacking)
    }

    fn diff(&self, start: &Tree, end: &Tree, options: &[&str]) -> Git {
        self.git("diff-tree").args(["-r", "--no-renames"]).args(options).args([&start.0, &end.0, "--"])
    }
}

#[async_trait(?Send)]
impl Mirror for LocalMirror {
    async fn fetch(&self) -> Result<Refs> {
        let _turn = self.machine.mirror_turn.lock().await;
        self.create_if_missing().await?;
        let options = ["--quiet", "--prune", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head"];
        self.to_origin("fetch", &options).args(FETCHED).bytes().await?;
        let listed = self.git("for-each-ref").args(["--format=%(refname) %(objectname)"]).text().await?;
        let pairs = listed.lines().filter_map(|line| line.split_once(' '));
        Ok(Refs(pairs.map(|(name, commit)| (name.to_owned(), CommitSha::new(commit))).collect()))
    }

    async fn push(&self, changes: &[RefChange]) -> Result<Pushed> {
        let mut push = self.to_origin("push", &["--atomic", "--porcelain", "--no-follow-tags", "--no-signed"]);
        for change in changes {
            push = match change {
                RefChange::Advance { name, to } => push.args([format!("{to}:{name}")]),
                // Here the lease only makes the deletion depend on the commit.
                RefChange::Delete { name, at } => {
                    push.args([format!("--force-with-lease={name}:{at}"), format!(":{name}")])
                }
            };
        }
        let output = push.output().await?;
        let report = format!("{}{}", String::from_utf8_lossy(&output.stdout), git::complaint(&output));
        let lost_race = ["[rejected]", "cannot lock ref", "failed to update ref", "atomic transaction failed"];
        if output.status.success() {
            Ok(Pushed::Done)
        } else if !report.contains("exists; cannot create") && lost_race.iter().any(|words| report.contains(words)) {
            Ok(Pushed::Moved)
        } else if report.contains("[remote rejected]") {
            Ok(Pushed::Refused(git::complaint(&output)))
        } else {
            Err(git::failure("push", &output))
        }
    }

    async fn check_may_push(&self, commit: &CommitSha) -> Result<()> {
        let push = self.to_origin("push", &["--dry-run", "--no-signed"]);
        push.args([format!("{commit}:refs/hermes-issues/never-pushed")]).bytes().await.map(drop)
    }

    async fn tree_of(&self, commit: &CommitSha) -> Result<Tree> {
        self.git("rev-parse").args(["--verify", &format!("{commit}^{{tree}}")]).text().await.map(Tree)
    }

    async fn time_of(&self, commit: &CommitSha) -> Result<Timestamp> {
        let options = ["-1", "--no-show-signature", "--format=%cI", commit.as_str()];
        self.git("log").args(options).text().await?.parse().map_err(|_| Error::unreadable("a commit has no time"))
    }

    async fn merge_base(&self, one: &CommitSha, other: &CommitSha) -> Result<CommitSha> {
        if one == other {
            return Ok(one.clone());
        }
        self.git("merge-base").args([one.as_str(), other.as_str()]).text().await.map(CommitSha::new)
    }

    async fn merge(&self, ours: &CommitSha, theirs: &CommitSha) -> Result<Merged> {
        let _turn = self.machine.mirror_turn.lock().await;
        let options = ["--write-tree", "-z", "--name-only", "--no-messages", ours.as_str(), theirs.as_str()];
        let output = self.git("merge-tree").args(options).output().await?;
        let mut fields = git::fields(&output.stdout).map(git::shown);
        let tree = fields.next().ok_or_else(|| git::failure("merge-tree", &output))?;
        let mut conflicts: Vec<_> = fields.collect();
        // Some conflicts, such as over a renamed folder, name no file.
        if conflicts.is_empty() && !output.status.success() {
            conflicts.push(".".into());
        }
        Ok(Merged { tree: Tree(tree), conflicts })
    }

    async fn commit(&self, new: NewCommit<'_>) -> Result<CommitSha> {
        let _turn = self.machine.mirror_turn.lock().await;
        let tree = match new.tree {
            Some(tree) => tree.0.clone(),
            None => self.git("mktree").text().await?,
        };
        let mut commit = self.git("commit-tree").args(["--no-gpg-sign", &tree]).input(format!("{}\n", new.message));
        for parent in new.parents {
            commit = commit.args(["-p", parent.as_str()]);
        }
        let Origin { author, email, .. } = &self.origin;
        for role in ["AUTHOR", "COMMITTER"] {
            commit = commit
                .env(&format!("GIT_{role}_NAME"), author.as_str())
                .env(&format!("GIT_{role}_EMAIL"), email)
                .env(&format!("GIT_{role}_DATE"), format!("@{} +0000", new.at.as_second()));
        }
        commit.text().await.map(CommitSha::new)
    }

    async fn objections(
        &self,
        start: &Tree,
        end: &Tree,
        conflicts: &[String],
        settings: &Runner,
    ) -> Result<Vec<Objection>> {
        let mut objections = Vec::new();
        if !settings.protected_paths.is_empty() {
            let protected =
                self.diff(start, end, &["-z", "--name-only"]).args(objection::pathspecs(&settings.protected_paths));
            objections.extend(git::fields(&protected.bytes().await?).map(git::shown).map(Objection::Protected));
        }
        if !conflicts.is_empty() {
            // A file's name is the agent's or a person's, and never becomes an argument.
            let search = self.git("grep").args(["-z", "-l", "-E", "^(<<<<<<<|>>>>>>>) ", &end.0]).output().await?;
            for found in git::fields(&search.stdout).map(git::shown) {
                let path = found.split_once(':').unwrap_or_default().1.to_owned();
                objections.extend(conflicts.contains(&path).then_some(Objection::ConflictMarkers(path)));
            }
        }
        let options = ["--patch", "--unified=0", "--text", "--no-prefix", "--diff-filter=d"];
        let (patch, token) = (self.diff(start, end, &options).text().await?, self.origin.token.clone());
        objections.extend(in_background(move || objection::in_patch(&patch, Scrubber(Some(&token)))).await);
        Ok(objections)
    }

    /// With copies, since an agent could write through a hard link and a sandbox would not see a shared folder.
    async fn check_out(&self, commit: &CommitSha, branch: &str) -> Result<Box<dyn Workspace>> {
        let workspace = self.workspace_at(self.folder.join(format!("w{}", new_name())));
        let work = workspace.work_tree();
        let turn = self.machine.mirror_turn.lock().await;
        let options =
            ["--quiet", "--no-hardlinks", "--no-checkout", "--template=", "--config=remote.origin.pushurl=/dev/null"];
        Git::new(&self.machine, None, "clone").args(options).args([&self.git_dir, &work]).bytes().await?;
        drop(turn);
        // Nothing but git has touched the clone yet. From here on its `.git` is the agent's.
        let checkout = Git::new(&self.machine, Some(&work.join(".git")), "checkout").env("GIT_WORK_TREE", &work);
        checkout.args(["--quiet", "--force", "-B", branch, commit.as_str()]).bytes().await?;
        workspace.copy_index()?;
        Ok(Box::new(workspace))
    }

    async fn leftovers(&self) -> Result<Vec<Box<dyn Workspace>>> {
        let mut folders = entries(&self.folder);
        folders.retain(|folder| *folder != self.git_dir && !self.machine.in_use.borrow().contains(folder));
        Ok(folders.into_iter().map(|folder| Box::new(self.workspace_at(folder)) as Box<dyn Workspace>).collect())
    }
}
