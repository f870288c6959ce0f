//! Compares, merges and edits trees in a mirror, with no work tree.

use std::path::PathBuf;

use jiff::Timestamp;
use rules::model::CommitSha;

use super::git::{self, GitCommand, GitError};
use super::mirror::LocalMirror;
use super::new_name;
use crate::error::Result;
use crate::workshop::{Merged, Mirror, NewCommit, Tree};

const EMPTY_FILE: &str = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391";

/// What a tree or an index has under one path.
#[derive(Clone, PartialEq)]
pub struct TreeEntry {
    pub mode: String,
    pub id: String,
}

impl TreeEntry {
    pub fn is_file(&self) -> bool {
        self.mode.starts_with("100")
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == "160000"
    }

    pub fn is_absent(&self) -> bool {
        self.mode == "000000"
    }

    pub fn has_content(&self) -> bool {
        self.is_file() && self.id != EMPTY_FILE
    }
}

/// One path that differs between two trees.
pub struct Difference {
    pub path: Vec<u8>,
    pub before: TreeEntry,
    pub after: TreeEntry,
}

/// The path of a temporary index, for one piece of work. Dropping this deletes the file.
pub struct SpareIndex(pub PathBuf);

impl Drop for SpareIndex {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}

impl LocalMirror {
    pub(super) fn spare_index(&self) -> SpareIndex {
        SpareIndex(self.git_dir.join(format!("index-{}", new_name())))
    }

    /// Returns a temporary index that holds `tree`.
    pub(super) async fn index_of(&self, tree: &Tree) -> Result<SpareIndex> {
        let index = self.spare_index();
        self.git("read-tree").with_index(&index.0).args([&tree.0]).run().await?;
        Ok(index)
    }

    pub(super) async fn empty_tree(&self) -> Result<Tree> {
        Ok(Tree(self.git("mktree").holding(&self.lock).text().await?))
    }

    /// Prepares a recursive `git diff-tree` of two trees.
    pub(super) fn diff(&self, from: &Tree, to: &Tree, options: &[&str]) -> GitCommand {
        self.git("diff-tree").args(["-r"]).args(options).args([&from.0, &to.0, "--"])
    }

    pub(super) async fn differences(&self, from: &Tree, to: &Tree) -> Result<Vec<Difference>> {
        let listed = self.diff(from, to, &["-z", "--raw"]).bytes().await?;
        let fields: Vec<_> = git::fields(&listed).collect();
        let read = |pair: &[&[u8]]| {
            // `:MODE MODE ID ID STATUS`, and then the path.
            let line = git::lossy_text(pair[0]);
            let words: Vec<_> = line.trim_start_matches(':').split(' ').collect();
            let entry = |side: usize| TreeEntry { mode: words[side].into(), id: words[side + 2].into() };
            Difference { path: pair[1].to_owned(), before: entry(0), after: entry(1) }
        };
        Ok(fields.chunks_exact(2).map(read).collect())
    }

    /// Returns `tree`, with the chosen paths as `original` has them.
    pub(super) async fn revert(&self, tree: &Tree, original: &Tree, is_chosen: impl Fn(&[u8]) -> bool) -> Result<Tree> {
        let mut differences = self.differences(original, tree).await?;
        differences.retain(|file| is_chosen(&file.path));
        if differences.is_empty() {
            return Ok(tree.clone());
        }
        let line = |Difference { path, before, .. }: Difference| {
            [format!("{} {}\t", before.mode, before.id).into(), path].concat()
        };
        let index = self.index_of(tree).await?;
        let update = self.git("update-index").with_index(&index.0).args(["-z", "--replace", "--index-info"]);
        update.input_fields(differences.into_iter().map(line)).run().await?;
        Ok(Tree(self.git("write-tree").with_index(&index.0).holding(&self.lock).text().await?))
    }

    /// Merges two commits. Conflict markers say `ours` and `theirs`, so the same conflict always looks the same.
    pub(super) async fn merge_commits(&self, ours: &CommitSha, theirs: &CommitSha) -> Result<Merged> {
        let _guard = self.lock.lock().await;
        let merged = self.merge_named(ours.as_str(), theirs.as_str()).await?;
        if merged.conflicts.is_empty() {
            return Ok(merged);
        }
        // Git writes each side's name into the markers.
        let names = format!("update refs/ours {ours}\nupdate refs/theirs {theirs}\n");
        self.git("update-ref").args(["--stdin"]).input(names).run().await?;
        self.merge_named("ours", "theirs").await
    }

    /// Merges two revisions, whose names git writes into any conflict markers. The caller holds the mirror's lock.
    async fn merge_named(&self, ours: &str, theirs: &str) -> Result<Merged> {
        let options =
            ["--write-tree", "-z", "--name-only", "--no-messages", "--allow-unrelated-histories", ours, theirs];
        let output = self.git("merge-tree").args(options).output().await?;
        let mut fields = git::fields(&output.stdout).map(git::lossy_text);
        let tree = fields.next().ok_or_else(|| GitError::new("merge-tree", &output))?;
        let mut conflicts: Vec<_> = fields.collect();
        // Some conflicts, such as over a renamed folder, name no file.
        if conflicts.is_empty() && !output.status.success() {
            conflicts.push(".".into());
        }
        Ok(Merged { tree: Tree(tree), conflicts })
    }

    /// Merges two trees that have a common ancestor. Git 2.38 merges only commits, so each tree gets one.
    pub(super) async fn merge_trees(&self, ancestor: &Tree, ours: &Tree, theirs: &Tree) -> Result<Merged> {
        if theirs == ancestor || theirs == ours {
            return Ok(Merged::cleanly(ours.clone()));
        }
        if ours == ancestor {
            return Ok(Merged::cleanly(theirs.clone()));
        }
        let commit = async |tree, parents: &[CommitSha]| {
            self.commit(NewCommit { tree: Some(tree), parents, message: "Merge", at: Timestamp::UNIX_EPOCH }).await
        };
        let parents = [commit(ancestor, &[]).await?];
        self.merge_commits(&commit(ours, &parents).await?, &commit(theirs, &parents).await?).await
    }
}
