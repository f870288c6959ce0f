//! What `setup_command` has left in a workspace. It is written down before the agent starts, so that it can be kept out
//! of the agent's change.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::MetadataExt;

use super::git;
use super::work_tree::GitPath;
use super::workspace::LocalWorkspace;
use crate::error::Result;
use crate::workshop::{Checkout, Mirror, Tree};

/// The first of the record's files, which lie beside the work tree. A workspace of release 1 has only this one.
const STAMPS: &str = "left-by-setup";
const TREE: &str = "tree-after-setup";
const IDENTITIES: &str = "made-by-setup";
/// The file that is written last, so its time is when the setup ended.
const IGNORED: &str = "ignored-after-setup";

/// The record of what the setup left in one workspace.
pub struct Setup<'w> {
    workspace: &'w LocalWorkspace,
    /// The stamp of each file that the setup has made or changed, except those that git ignores.
    stamps: HashSet<Vec<u8>>,
    paths: HashSet<GitPath>,
    identities: HashSet<Vec<u8>>,
    /// The paths that git ignored after the setup. A folder stands for all that is in it.
    ignored: HashSet<GitPath>,
    ended_at: Option<(i64, i64)>,
    /// The tree with the setup's changes to tracked files, if it has made any.
    pub tree: Option<Tree>,
}

impl LocalWorkspace {
    /// Writes the record, and returns the tracked files that the setup has changed.
    pub(super) async fn record_what_setup_left(&self, checkout: Checkout<'_>) -> Result<Vec<String>> {
        let index = self.compare_with(&self.mirror.tree_of(checkout.commit).await?).await?;
        let modified = self.modified(&index).await?;
        let made = [self.list(&["--others"]).await?, self.changed_in_submodules(&index).await?].concat();
        let ignored = self.ignored().await?;
        if !modified.is_empty() {
            self.write_atomically(TREE, self.write_tree(&modified, &[]).await?.0.as_bytes())?;
        }
        self.write_atomically(STAMPS, &git::join_fields(modified.iter().chain(&made).map(|path| self.stamp(path))))?;
        self.write_atomically(
            IDENTITIES,
            &git::join_fields(made.iter().chain(&ignored).filter_map(|path| self.identity(path))),
        )?;
        self.write_atomically(IGNORED, &git::join_fields(ignored))?;
        Ok(modified.iter().map(|path| git::lossy_text(path)).collect())
    }

    /// Returns a stamp that distinguishes this state of a file from any later one:
    /// `None PATH` or `Some((SIZE, SECOND, NANOSECOND)) PATH`.
    fn stamp(&self, path: &[u8]) -> Vec<u8> {
        let state = self.file(path).symlink_metadata().ok().map(|file| (file.len(), file.ctime(), file.ctime_nsec()));
        [format!("{state:?} ").as_bytes(), path].concat()
    }

    /// Returns an id for the file that stays the same when it is moved, if it exists.
    fn identity(&self, path: &[u8]) -> Option<Vec<u8>> {
        let file = self.file(path).symlink_metadata().ok()?;
        Some(format!("{} {} {}", file.ino(), file.mtime(), file.mtime_nsec()).into())
    }
}

impl<'w> Setup<'w> {
    /// Reads a workspace's record, which is empty if no setup has run.
    pub fn of(workspace: &'w LocalWorkspace) -> Self {
        let file = |name| workspace.folder.join(name);
        let fields = |name| git::fields(&fs::read(file(name)).unwrap_or_default()).map(Vec::from).collect();
        let stamps: HashSet<Vec<u8>> = fields(STAMPS);
        let path_in = |stamp: &Vec<u8>| {
            let words = if stamp.starts_with(b"None") { 2 } else { 4 };
            stamp.splitn(words, |&byte| byte == b' ').last().map(Vec::from)
        };
        Self {
            workspace,
            paths: stamps.iter().filter_map(path_in).collect(),
            stamps,
            identities: fields(IDENTITIES),
            ignored: fields(IGNORED),
            ended_at: file(IGNORED).metadata().ok().map(|file| (file.mtime(), file.mtime_nsec())),
            tree: fs::read_to_string(file(TREE)).ok().map(Tree),
        }
    }

    /// Whether the setup has made or changed the file, even if it has since been moved or is no longer ignored.
    pub fn has_written(&self, path: &GitPath) -> bool {
        let mut folders = path.iter().enumerate().filter(|(_, byte)| **byte == b'/').map(|(end, _)| &path[..=end]);
        self.paths.contains(path)
            || self.ignored.contains(path)
            || self.workspace.identity(path).is_some_and(|identity| self.identities.contains(&identity))
            || folders.any(|folder| self.ignored.contains(folder)) && !self.is_newer(path)
    }

    /// Whether the file is exactly as the setup left it.
    pub fn has_left_unchanged(&self, path: &GitPath) -> bool {
        self.stamps.contains(&self.workspace.stamp(path))
    }

    /// Whether this file or folder was there when the setup ended, and was ignored.
    pub fn had_ignored(&self, path: &GitPath) -> bool {
        self.ignored.contains(path)
    }

    /// Whether the file has changed since the setup ended.
    pub fn is_newer(&self, path: &GitPath) -> bool {
        let changed_at =
            self.workspace.file(path).symlink_metadata().ok().map(|file| (file.ctime(), file.ctime_nsec()));
        changed_at > self.ended_at
    }
}
