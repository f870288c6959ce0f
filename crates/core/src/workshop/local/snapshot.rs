//! Works out the agent's change from a workspace.
//!
//! That is the difference between its files and the published commit that they were made from, wherever the agent has
//! moved its `HEAD`. It is put on the commit that was checked out, and what the setup did is taken out again.

use std::collections::HashSet;
use std::fs;

use rules::model::CommitSha;
use rules::runner::left_out::{asked_for, is_lockfile, is_worth_naming};
use rules::runner::objection::Objection;
use rules::text::sets_a_secret;

use super::agents_git::{AgentsGit, Index, Position, SideWork};
use super::trees::Difference;
use super::work_tree::GitPath;
use super::workspace::LocalWorkspace;
use super::{git, in_background};
use crate::error::Result;
use crate::workshop::{Checkout, Merged, Mirror, PutAside, Snapshot, Tree};

/// Files beside the work tree. A workspace of release 1 has only the first.
const LEFT_BY_SETUP: &str = "left-by-setup";
const TREE_AFTER_SETUP: &str = "tree-after-setup";
const IGNORED_AFTER_SETUP: &str = "ignored-after-setup";

/// What the setup has left.
struct Setup {
    /// Of each file that it has made or changed.
    stamps: HashSet<Vec<u8>>,
    paths: HashSet<GitPath>,
    /// With its changes to tracked files.
    tree: Option<Tree>,
    ignored: HashSet<GitPath>,
}

/// One snapshot in the making.
struct Reading<'r> {
    workspace: &'r LocalWorkspace,
    /// Of the commit that was checked out.
    start: Tree,
    setup: Setup,
    /// The setup's files that the agent wants committed.
    asked_for: Vec<GitPath>,
    objections: Vec<Objection>,
    left_out: Vec<GitPath>,
}

impl LocalWorkspace {
    pub(super) async fn record_what_setup_left(&self, checkout: Checkout<'_>) -> Result<Vec<String>> {
        let index = self.compare_with(&self.mirror.tree_of(checkout.commit).await?).await?;
        let modified = self.modified(&index).await?;
        let made = [self.list(&["--others"]).await?, self.changed_in_submodules(&index).await?].concat();
        self.write_whole(LEFT_BY_SETUP, &git::joined(modified.iter().chain(&made).map(|path| self.stamp(path))))?;
        self.write_whole(IGNORED_AFTER_SETUP, &git::joined(self.ignored().await?))?;
        if !modified.is_empty() {
            self.write_whole(TREE_AFTER_SETUP, self.write_tree(&modified, &[]).await?.0.as_bytes())?;
        }
        Ok(modified.iter().map(|path| git::shown(path)).collect())
    }

    fn setup(&self) -> Setup {
        let fields = |name| git::fields(&fs::read(self.folder.join(name)).unwrap_or_default()).map(Vec::from).collect();
        let stamps: HashSet<Vec<u8>> = fields(LEFT_BY_SETUP);
        // A stamp is `None PATH` or `Some((SIZE, SECOND, NANOSECOND)) PATH`.
        let path_in = |stamp: &Vec<u8>| {
            let words = if stamp.starts_with(b"None") { 2 } else { 4 };
            stamp.splitn(words, |&byte| byte == b' ').last().map(Vec::from)
        };
        Setup {
            paths: stamps.iter().filter_map(path_in).collect(),
            stamps,
            tree: fs::read_to_string(self.folder.join(TREE_AFTER_SETUP)).ok().map(Tree),
            ignored: fields(IGNORED_AFTER_SETUP),
        }
    }

    pub(super) async fn read_change(&self, checkout: Checkout<'_>, put_aside: PutAside) -> Result<Snapshot> {
        let agents_git = AgentsGit::of(&self.mirror, &self.work_tree());
        // A mirror that was repaired may have lost it.
        agents_git.import(checkout.commit).await?;
        let start = self.mirror.tree_of(checkout.commit).await?;
        let (made_from, agents_index) = match agents_git.position(checkout).await? {
            Position::On(commit) if commit == *checkout.commit => (start.clone(), agents_git.index().await?),
            Position::ResetTo(commit) if self.counts_from_start(&commit, checkout, &start).await? => {
                (start.clone(), agents_git.index().await?)
            }
            Position::On(commit) | Position::ResetTo(commit) => {
                (self.mirror.tree_of(&commit).await?, agents_git.index().await?)
            }
            Position::Unknown => (start.clone(), None),
            Position::Mixed => {
                return Ok(Snapshot { tree: start, objections: vec![Objection::OtherBranch], left_out: Vec::new() });
            }
        };
        let mut reading = Reading {
            workspace: self,
            start: start.clone(),
            setup: self.setup(),
            asked_for: Vec::new(),
            objections: Vec::new(),
            left_out: Vec::new(),
        };
        let files = reading.files(&made_from, agents_index).await?;
        let on_start = self.mirror.apply_change(&made_from, &files, &start).await?;
        let on_start = reading.without_conflicts(on_start, Objection::EditedElsewhere).await?;
        let own = reading.without_setup(&on_start).await?;
        let mut tree = reading.without_conflicts(own, Objection::MixedWithSetup).await?;

        let side_work = agents_git.side_work(checkout).await?;
        if !side_work.is_empty() {
            match reading.with_side_work(on_start, &side_work).await? {
                Some(all) if all == tree || put_aside == PutAside::Include => tree = all,
                _ => reading.objections.push(Objection::PutAside),
            }
        }
        reading.objections.extend(agents_git.has_other_work_tree().then_some(Objection::PutAside));
        let left_out = reading.left_out.iter().map(|path| git::shown(path)).filter(|path| is_worth_naming(path));
        Ok(Snapshot { tree, objections: reading.objections, left_out: left_out.collect() })
    }

    /// Whether the files count as they are, after a reset to `commit`. They do if that has dropped only the issue's own
    /// work, which is the agent's to redo, or has left a file as it was that a hard reset would have changed.
    async fn counts_from_start(&self, commit: &CommitSha, checkout: Checkout<'_>, start: &Tree) -> Result<bool> {
        if self.mirror.contains(commit, checkout.base).await? && self.mirror.contains(checkout.commit, commit).await? {
            return Ok(true);
        }
        let modified = self.modified(&self.compare_with(start).await?).await?;
        let is_as_at_start = |file: &Difference| {
            if file.after.is_absent() {
                self.file(&file.path).symlink_metadata().is_err()
            } else {
                !modified.contains(&file.path)
            }
        };
        let differences = self.mirror.differences(&self.mirror.tree_of(commit).await?, start).await?;
        // No reset moves a submodule.
        Ok(differences.iter().filter(|file| !file.after.is_submodule()).any(is_as_at_start))
    }

    pub(super) async fn delete_what_no_snapshot_has(&self) -> Result<()> {
        let added = AgentsGit::of(&self.mirror, &self.work_tree()).index().await?.unwrap_or_default().entries;
        let ignored = self.list(&["--others", "--ignored"]).await?;
        let files: Vec<_> =
            ignored.iter().filter(|path| !added.contains_key(*path)).map(|path| self.file(path)).collect();
        // What cannot be deleted only leaves less room.
        in_background(move || files.iter().for_each(|file| _ = fs::remove_file(file))).await;
        Ok(())
    }
}

impl Reading<'_> {
    /// The work tree as a tree, with the setup's changes to tracked files but none of its other files.
    async fn files(&mut self, made_from: &Tree, agents_index: Option<Index>) -> Result<Tree> {
        let workspace = self.workspace;
        let index = workspace.compare_with(made_from).await?;
        let mut modified = workspace.modified(&index).await?;
        let mut new = workspace.list(&["--others"]).await?;
        let mut dropped = Vec::new();
        if let Some(agents) = &agents_index {
            modified.retain(|path| !agents.sparse.contains(path) || workspace.file(path).exists());
            // `git add -f` and `git rm --cached` say what the ignore rules cannot.
            let listed: HashSet<_> = new.iter().cloned().collect();
            let is_forced = |path: &&GitPath| !index.entries.contains_key(*path) && !listed.contains(*path);
            let is_there = |path: &&GitPath| workspace.file(path).symlink_metadata().is_ok_and(|file| !file.is_dir());
            let forced: Vec<_> = agents.entries.keys().filter(is_forced).filter(is_there).cloned().collect();
            dropped = workspace.list(&["--cached", "--ignored"]).await?;
            dropped.retain(|path| !agents.entries.contains_key(path));
            self.find_what_is_asked_for(&index, agents, &forced);
            new.extend(forced);
        }

        let is_setups = |path: &GitPath| self.setup.paths.contains(path) && !self.asked_for.contains(path);
        let is_as_setup_left_it =
            |path: &GitPath| is_setups(path) && self.setup.stamps.contains(&workspace.stamp(path));
        self.left_out.extend(new.iter().filter(|path| is_setups(path) && !is_as_setup_left_it(path)).cloned());
        modified.retain(|path| !is_as_setup_left_it(path));
        new.retain(|path| !is_setups(path));
        let mut in_submodules = workspace.changed_in_submodules(&index).await?;
        self.left_out
            .extend(in_submodules.iter().filter(|path| is_setups(path) && !is_as_setup_left_it(path)).cloned());
        in_submodules.retain(|path| !is_setups(path));
        for (path, _) in index.entries.iter().filter(|(_, entry)| entry.is_submodule()) {
            if in_submodules.iter().any(|file| file.starts_with(&[path, &b"/"[..]].concat())) {
                self.objections.push(Objection::Submodule(git::shown(path)));
            }
        }

        // Tracked files first: one of them may have made way for a folder or a link.
        let mut paths = [modified, new].concat();
        self.objections.extend(workspace.screen(&mut paths, &index).await?);
        let tree = workspace.write_tree(&paths, &dropped).await?;
        let ignored = workspace.ignored().await?.into_iter();
        self.left_out.extend(ignored.filter(|path| !self.setup.ignored.contains(path) && !dropped.contains(path)));
        Ok(tree)
    }

    fn find_what_is_asked_for(&mut self, index: &Index, agents: &Index, forced: &[GitPath]) {
        let staged = agents.entries.iter().filter(|(path, entry)| index.entries.get(*path) != Some(entry));
        let staged = staged.map(|(path, _)| path.clone()).filter(|path| !forced.contains(path)).collect();
        self.asked_for = asked_for(staged, |path| self.setup.paths.contains(path));
        // An agent that begins with `git add -A` has staged nothing else either.
        let may_hold_secret =
            |path: &GitPath| sets_a_secret(&git::shown(&fs::read(self.workspace.file(path)).unwrap_or_default()));
        self.asked_for.retain(|path| is_lockfile(&git::shown(path)) || !may_hold_secret(path));
    }

    async fn without_setup(&self, tree: &Tree) -> Result<Merged> {
        let mirror = &self.workspace.mirror;
        let Some(after_setup) = &self.setup.tree else { return Ok(Merged::cleanly(tree.clone())) };
        let edited = mirror.differences(after_setup, tree).await?;
        let is_edited_lockfile =
            |path: &[u8]| is_lockfile(&git::shown(path)) && edited.iter().any(|file| file.path == path);
        let stays_whole = |path: &[u8]| self.asked_for.iter().any(|asked| asked == path) || is_edited_lockfile(path);
        let after_setup = mirror.revert(after_setup, &self.start, stays_whole).await?;
        mirror.apply_change(&after_setup, tree, &self.start).await
    }

    /// The files that have conflicts become objections, and are as they were at the start.
    async fn without_conflicts(&mut self, merged: Merged, objection: fn(String) -> Objection) -> Result<Tree> {
        if merged.conflicts.is_empty() {
            return Ok(merged.tree);
        }
        let has_conflict = |path: &[u8]| merged.conflicts.contains(&git::shown(path));
        let tree = self.workspace.mirror.revert(&merged.tree, &self.start, has_conflict).await?;
        self.objections.extend(merged.conflicts.into_iter().map(objection));
        Ok(tree)
    }

    /// `None` if it does not fit together.
    async fn with_side_work(&self, mut tree: Tree, side_work: &[SideWork]) -> Result<Option<Tree>> {
        let mirror = &self.workspace.mirror;
        for SideWork { from, to } in side_work {
            let from = match from {
                Some(commit) => mirror.tree_of(commit).await?,
                None => mirror.empty_tree().await?,
            };
            let to = mirror.revert(&mirror.tree_of(to).await?, &from, |path| self.setup.paths.contains(path)).await?;
            let merged = mirror.apply_change(&from, &to, &tree).await?;
            if !merged.conflicts.is_empty() {
                return Ok(None);
            }
            tree = merged.tree;
        }
        let merged = self.without_setup(&tree).await?;
        Ok(Some(merged.tree).filter(|_| merged.conflicts.is_empty()))
    }
}
