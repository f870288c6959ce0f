//! Reads a change line by line, for its evidence.

use rules::proof::survey::{ChangedPath, Line, Status};

use super::git;
use super::mirror::LocalMirror;
use super::trees::TreeEntry;
use crate::error::Result;
use crate::workshop::Tree;

const PLAIN_FILE: &str = "100644";

impl LocalMirror {
    /// Returns each path that differs, with all lines of both of its versions.
    pub(super) async fn read_change(&self, from: &Tree, to: &Tree) -> Result<Vec<ChangedPath>> {
        let patch = self.diff(from, to, &["--patch", "--unified=100000000", "--no-renames"]).bytes().await?;
        let patch = format!("\n{}", git::lossy_text(&patch));
        // They come in the order of the list below. A line of a file has a sign before it, so it starts none.
        let mut patches = patch.split("\ndiff --git ").skip(1);
        let mut change = Vec::new();
        for file in self.differences(from, to).await? {
            let lines = patches.next().and_then(Line::all_in);
            let (status, is_plain) = match (&file.before, &file.after) {
                (before, after) if before.is_absent() => (Status::Added, after.mode == PLAIN_FILE),
                (before, after) if after.is_absent() => (Status::Deleted, before.is_file()),
                (before, after) => (Status::Modified, before.is_file() && before.mode == after.mode),
            };
            // Git shows a file that becomes a link as two.
            if status == Status::Modified && kind_of(&file.before) != kind_of(&file.after) {
                patches.next();
            }
            change.push(ChangedPath { path: git::lossy_text(&file.path), status, lines: lines.filter(|_| is_plain) });
        }
        Ok(change)
    }
}

fn kind_of(entry: &TreeEntry) -> &str {
    &entry.mode[..2]
}
