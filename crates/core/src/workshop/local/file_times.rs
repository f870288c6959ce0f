//! Dates a new workspace's files, so that build tools see just what differs from the build cache's base.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use jiff::Timestamp;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};
use serde::{Deserialize, Serialize};

use super::work_tree::GitPath;
use super::workspace::LocalWorkspace;
use super::{git, in_background, on_disk};
use crate::error::Result;

/// The date of each file that is as the cache's base has it: 2000-01-01. It is the same in every workspace, since
/// Python and cargo also compare a file's date with the one that they have recorded.
const UNCHANGED: Timestamp = Timestamp::constant(946_684_800, 0);

/// Files that have changed between two builds, with the date that they were given.
///
/// A build need not notice each edit: it may have no use for that file yet. So every workspace that starts from the
/// build gives the file the same date, as a developer's checkout keeps it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Edit {
    pub paths: Vec<GitPath>,
    pub at: Timestamp,
}

/// Sets when a file was last modified. It follows no link.
pub fn set(path: &Path, time: Timestamp) -> io::Result<()> {
    let time = Timespec { tv_sec: time.as_second(), tv_nsec: time.subsec_nanosecond().into() };
    let times = Timestamps { last_access: time, last_modification: time };
    Ok(rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Dates each of the paths under `work`, and the folders above them.
fn set_with_folders(work: &Path, paths: &[GitPath], time: Timestamp) -> io::Result<()> {
    let all: HashSet<_> = paths.iter().flat_map(|path| Path::new(OsStr::from_bytes(path)).ancestors()).collect();
    all.into_iter().try_for_each(|path| set(&work.join(path), time))
}

impl LocalWorkspace {
    /// Dates the edited files by their last edit, and all other tracked files long ago. Nothing may have run here yet.
    pub(super) async fn date_files(&self, edits: Vec<Edit>) -> Result<()> {
        let work = self.work_tree();
        let listed = self.mirror.git_in_new_clone(&work, "ls-files").args(["-z"]).bytes().await?;
        let folder = work.clone();
        let dating = move || {
            set_with_folders(&folder, &git::fields(&listed).map(Vec::from).collect::<Vec<_>>(), UNCHANGED)?;
            edits.iter().try_for_each(|edit| set_with_folders(&folder, &edit.paths, edit.at))
        };
        in_background(dating).await.map_err(on_disk(&work))?;
        // Otherwise every later git would read all files again.
        self.mirror.git_in_new_clone(&work, "update-index").args(["-q", "--refresh"]).output().await?;
        self.copy_index()
    }
}
