//! Works out the agent's change from a workspace.
//!
//! That is the difference between its files and the published commit that they were made from, wherever the agent has
//! moved its `HEAD`. It is put on the commit that was checked out, and what the setup did is taken out again.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;

use rules::model::CommitSha;
use rules::runner::history::History;
use rules::runner::left_out::{Staged, is_lockfile, is_worth_naming};
use rules::runner::objection::Objection;
use rules::text::sets_a_secret;

use super::agents_git::{AgentsGit, Index, Position, SideWork};
use super::setup::Setup;
use super::trees::{Difference, TreeEntry};
use super::work_tree::GitPath;
use super::workspace::LocalWorkspace;
use super::{git, in_background, on_disk};
use crate::error::Result;
use crate::workshop::{Checkout, Merged, Mirror, PutAside, Tree, TreeScan};

/// The state of one scan.
struct Scanner<'r> {
    workspace: &'r LocalWorkspace,
    /// The tree of the commit that was checked out.
    start: Tree,
    setup: Setup<'r>,
    /// The tracked files that the setup has changed.
    changed_by_setup: Vec<Difference>,
    /// The setup's files that the agent wants committed.
    asked_for: Vec<GitPath>,
    objections: Vec<Objection>,
    left_out: Vec<GitPath>,
}

impl LocalWorkspace {
    pub(super) async fn read_change(&self, checkout: Checkout<'_>, put_aside: PutAside) -> Result<TreeScan> {
        let agents_git = AgentsGit::of(&self.mirror, &self.work_tree());
        agents_git.remove_links_to_outside().await?;
        // A mirror that was repaired may have lost it.
        agents_git.import(checkout.commit).await?;
        let start = self.mirror.tree_of(checkout.commit).await?;
        let mut agents_index = agents_git.index().await?;
        let position = match agents_git.position(checkout).await? {
            Position::ResetTo(commit) => {
                let position = self.position_after_reset(&commit, checkout).await?;
                if matches!(&position, Position::On(made_from) if *made_from != commit) {
                    self.keep_only_new_files(&mut agents_index, &start).await?;
                }
                position
            }
            other => other,
        };
        let made_from = match position {
            Position::On(commit) | Position::ResetTo(commit) => self.mirror.tree_of(&commit).await?,
            Position::Unknown => {
                agents_index = None;
                start.clone()
            }
            Position::Mixed(objection) => {
                return Ok(TreeScan { tree: start, objections: vec![objection], left_out: Vec::new() });
            }
        };
        let setup = Setup::of(self);
        let mut scanner = Scanner {
            workspace: self,
            start: start.clone(),
            changed_by_setup: match &setup.tree {
                Some(tree) => self.mirror.differences(&start, tree).await?,
                None => Vec::new(),
            },
            setup,
            asked_for: Vec::new(),
            objections: Vec::new(),
            left_out: Vec::new(),
        };
        let files = scanner.files(&made_from, agents_index).await?;
        let on_start = self.mirror.apply_change(&made_from, &files, &start).await?;
        let on_start = scanner.without_conflicts(on_start, Objection::EditedElsewhere).await?;
        let own = scanner.without_setup(&on_start).await?;
        let mut tree = scanner.without_conflicts(own, Objection::MixedWithSetup).await?;

        let side_work = agents_git.side_work(checkout).await?;
        if !side_work.is_empty() {
            match scanner.with_side_work(on_start, &side_work).await? {
                Some(all) if all == tree || put_aside == PutAside::Include => tree = all,
                _ => scanner.objections.push(Objection::PutAside),
            }
        }
        scanner.objections.extend(agents_git.has_other_work_tree().then_some(Objection::PutAside));
        let left_out = scanner.left_out.iter().map(|path| git::lossy_text(path)).filter(|path| is_worth_naming(path));
        Ok(TreeScan { tree, objections: scanner.objections, left_out: left_out.collect() })
    }

    /// Works out which commit the files were made from after a reset to `commit`. Git does not record whether a reset
    /// was a hard one, but the files show it.
    async fn position_after_reset(&self, commit: &CommitSha, checkout: Checkout<'_>) -> Result<Position> {
        let mirror = &self.mirror;
        let start = checkout.commit;
        // The issue's own work is the agent's to redo, so then its files count as they are.
        if mirror.contains(commit, checkout.base).await?
            && mirror.contains(start, commit).await?
            && !History::read(&mirror.commits_beyond(commit, start).await?, None).has_persons_commit
        {
            return Ok(Position::On(start.clone()));
        }
        let older = mirror.tree_of(commit).await?;
        let newer = mirror.tree_of(start).await?;
        Ok(match (self.has_file_as_in(&older, &newer).await?, self.has_file_as_in(&newer, &older).await?) {
            (true, true) => Position::Mixed(Objection::HalfRewound),
            (false, true) => Position::On(start.clone()),
            (_, false) => Position::On(commit.clone()),
        })
    }

    /// Whether any file that differs between the trees is as `tree` has it. No reset moves a submodule.
    async fn has_file_as_in(&self, tree: &Tree, other: &Tree) -> Result<bool> {
        let modified = self.modified(&self.compare_with(tree).await?).await?;
        let is_so = |file: &Difference| {
            if file.after.is_absent() {
                self.file(&file.path).symlink_metadata().is_err()
            } else {
                !modified.contains(&file.path)
            }
        };
        Ok(self.mirror.differences(other, tree).await?.iter().filter(|file| !file.after.is_submodule()).any(is_so))
    }

    /// Resets the agent's index to `start`, except for the files that it adds. After a reset that left the files alone,
    /// it may be an older commit's, so only its additions show what the agent meant.
    async fn keep_only_new_files(&self, agents_index: &mut Option<Index>, start: &Tree) -> Result<()> {
        if let Some(agents) = agents_index {
            agents.entries.extend(self.compare_with(start).await?.entries);
        }
        Ok(())
    }

    /// Deletes the ignored files, except those that the agent has staged.
    pub(super) async fn delete_unstaged_ignored_files(&self) -> Result<()> {
        let added = AgentsGit::of(&self.mirror, &self.work_tree()).index().await?.unwrap_or_default().entries;
        let ignored = self.list(&["--others", "--ignored"]).await?;
        let files: Vec<_> =
            ignored.iter().filter(|path| !added.contains_key(*path)).map(|path| self.file(path)).collect();
        // What cannot be deleted only leaves less room.
        in_background(move || files.iter().for_each(|file| _ = fs::remove_file(file))).await;
        Ok(())
    }
}

impl Scanner<'_> {
    /// Writes the work tree as a tree, and returns it. Of the setup's files it has only the tracked ones that the agent
    /// has touched since.
    async fn files(&mut self, made_from: &Tree, agents_index: Option<Index>) -> Result<Tree> {
        let workspace = self.workspace;
        let index = workspace.compare_with(made_from).await?;
        if let Some(agents) = &agents_index {
            self.apply_staged_modes(&index, agents)?;
        }
        let mut modified = workspace.modified(&index).await?;
        let mut new = workspace.list(&["--others"]).await?;
        let mut forced = Vec::new();
        let mut dropped = Vec::new();
        if let Some(agents) = &agents_index {
            modified.retain(|path| !agents.sparse.contains(path) || workspace.file(path).exists());
            // `git add -f` and `git rm --cached` say what the ignore rules cannot.
            let listed: HashSet<_> = modified.iter().chain(&new).collect();
            let staged = agents.entries.iter().filter(|(path, entry)| index.entries.get(*path) != Some(entry));
            let is_there = |path: &&GitPath| workspace.file(path).symlink_metadata().is_ok_and(|file| !file.is_dir());
            let unlisted = staged.map(|(path, _)| path).filter(|path| !listed.contains(path)).filter(is_there).cloned();
            let renormalised: Vec<_>;
            (renormalised, forced) = unlisted.partition(|path| index.entries.contains_key(path));
            dropped = workspace.list(&["--cached", "--ignored"]).await?;
            dropped.retain(|path| !agents.entries.contains_key(path));
            self.find_what_is_asked_for(&index, agents, &listed, &forced);
            // Under new attributes, a file that has not changed may be stored differently.
            if listed.iter().any(|path| path.ends_with(b".gitattributes")) {
                workspace.remove_from_index(&renormalised).await?;
                modified.extend(renormalised);
            }
        }

        let setup = &self.setup;
        let is_setups = |path: &GitPath| setup.has_written(path) && !self.asked_for.contains(path);
        let mut in_submodules = workspace.changed_in_submodules(&index).await?;
        let touched = new.iter().chain(&in_submodules).filter(|path| is_setups(path) && setup.is_newer(path));
        self.left_out.extend(touched.cloned());
        modified.retain(|path| !(is_setups(path) && setup.has_left_unchanged(path)));
        new.retain(|path| !is_setups(path));
        in_submodules.retain(|path| !is_setups(path));
        for (path, _) in index.entries.iter().filter(|(_, entry)| entry.is_submodule()) {
            if in_submodules.iter().any(|file| file.starts_with(&[path, &b"/"[..]].concat())) {
                self.objections.push(Objection::Submodule(git::lossy_text(path)));
            }
        }

        // Tracked files first: one of them may have made way for a folder or a link.
        let mut paths = [modified, new, forced].concat();
        self.objections.extend(workspace.exclude_unfit(&mut paths, &index).await?);
        let tree = workspace.write_tree(&paths, &dropped).await?;
        self.record_ignored_files(&dropped).await?;
        Ok(tree)
    }

    /// Gives each file the executable bit that the agent has staged, since `git add --chmod` changes the index and not
    /// the file.
    fn apply_staged_modes(&self, index: &Index, agents: &Index) -> Result<()> {
        let is_executable = |entry: &TreeEntry| entry.mode == "100755";
        for (path, staged) in agents.entries.iter().filter(|(_, entry)| entry.is_file()) {
            let file = self.workspace.file(path);
            if is_executable(staged) != index.entries.get(path).is_some_and(is_executable)
                && file.symlink_metadata().is_ok_and(|file| file.is_file())
                && file.canonicalize().is_ok_and(|real| real == file)
            {
                let mode = if is_executable(staged) { 0o755 } else { 0o644 };
                fs::set_permissions(&file, fs::Permissions::from_mode(mode)).map_err(on_disk(&file))?;
            }
        }
        Ok(())
    }

    /// Records which of the setup's files the agent has staged on purpose. `changed` are all the files that differ, and
    /// that git does not ignore.
    fn find_what_is_asked_for(
        &mut self,
        index: &Index,
        agents: &Index,
        changed: &HashSet<&GitPath>,
        forced: &[GitPath],
    ) {
        let is_staged =
            |(path, entry): &(&GitPath, &TreeEntry)| index.entries.get(*path) != Some(entry) && !forced.contains(path);
        let staged: Vec<_> = agents.entries.iter().filter(is_staged).collect();
        // `git add -A` stages the setup's files along with the agent's own, and that asks for nothing.
        if staged.is_empty() || !staged.iter().all(|(path, _)| self.setup.has_written(path)) {
            return;
        }
        let is_all_there_is = changed.iter().all(|path| self.setup.has_written(path));
        for (path, entry) in staged {
            let setups = self.changed_by_setup.iter().find(|file| file.path == *path);
            let file = Staged {
                is_lockfile: is_lockfile(&git::lossy_text(path)),
                is_tracked: setups.is_some(),
                is_edited: setups.map_or_else(|| self.setup.is_newer(path), |file| file.after != *entry),
                sets_a_secret: sets_a_secret(&git::lossy_text(
                    &fs::read(self.workspace.file(path)).unwrap_or_default(),
                )),
                is_all_there_is,
            };
            self.asked_for.extend(file.is_asked_for().then(|| path.clone()));
        }
    }

    /// Records as left out the ignored files that the agent has made, also in a folder that the setup made.
    async fn record_ignored_files(&mut self, dropped: &[GitPath]) -> Result<()> {
        for path in self.workspace.ignored().await? {
            let name = git::lossy_text(&path);
            if !self.setup.had_ignored(&path) {
                self.left_out.extend((!dropped.contains(&path)).then_some(path));
            } else if name.ends_with('/') && is_worth_naming(&name) {
                let inside = self.workspace.list(&["--others", "--ignored", "--", &name]).await?;
                self.left_out.extend(inside.into_iter().filter(|file| self.setup.is_newer(file)));
            }
        }
        Ok(())
    }

    /// Returns `tree` with the setup's changes to tracked files undone, except in edited lockfiles and files that the
    /// agent asked for.
    async fn without_setup(&self, tree: &Tree) -> Result<Merged> {
        let mirror = &self.workspace.mirror;
        let Some(after_setup) = &self.setup.tree else { return Ok(Merged::cleanly(tree.clone())) };
        let edited = mirror.differences(after_setup, tree).await?;
        let is_edited_lockfile =
            |path: &[u8]| is_lockfile(&git::lossy_text(path)) && edited.iter().any(|file| file.path == path);
        let stays_whole = |path: &[u8]| self.asked_for.iter().any(|asked| asked == path) || is_edited_lockfile(path);
        let after_setup = mirror.revert(after_setup, &self.start, stays_whole).await?;
        mirror.apply_change(&after_setup, tree, &self.start).await
    }

    /// Returns the merged tree with each conflicting file as it was at the start, and records an objection to that
    /// file.
    async fn without_conflicts(&mut self, merged: Merged, objection: fn(String) -> Objection) -> Result<Tree> {
        if merged.conflicts.is_empty() {
            return Ok(merged.tree);
        }
        let has_conflict = |path: &[u8]| merged.conflicts.contains(&git::lossy_text(path));
        let tree = self.workspace.mirror.revert(&merged.tree, &self.start, has_conflict).await?;
        self.objections.extend(merged.conflicts.into_iter().map(objection));
        Ok(tree)
    }

    /// Returns `tree` with the side work applied and the setup's changes undone, or `None` if that gives conflicts.
    async fn with_side_work(&self, mut tree: Tree, side_work: &[SideWork]) -> Result<Option<Tree>> {
        let mirror = &self.workspace.mirror;
        for SideWork { from, to } in side_work {
            let from = match from {
                Some(commit) => mirror.tree_of(commit).await?,
                None => mirror.empty_tree().await?,
            };
            // Its changes to tracked files are taken out below.
            let is_setups_own = |path: &[u8]| {
                self.setup.has_written(&path.to_vec()) && !self.changed_by_setup.iter().any(|file| file.path == path)
            };
            let to = mirror.revert(&mirror.tree_of(to).await?, &from, is_setups_own).await?;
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
