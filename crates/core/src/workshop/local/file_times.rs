//! Dates a new workspace's files, so that build tools see just what differs from the build cache's base.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use jiff::Timestamp;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};

use super::work_tree::GitPath;
use super::workspace::LocalWorkspace;
use super::{git, in_background, on_disk};
use crate::error::Result;

/// The date of each file that is as the cache's base has it: 2000-01-01. It is the same in every workspace, since
/// Python and cargo also compare a file's date with the one that they have recorded.
const UNCHANGED: Timestamp = Timestamp::constant(946_684_800, 0);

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
    /// Dates the `changed` files at `changed_at`, and all other tracked files long ago. Nothing may have run here yet.
    pub(super) async fn date_files(&self, changed: Vec<GitPath>, changed_at: Timestamp) -> Result<()> {
        let work = self.work_tree();
        let listed = self.mirror.git_in_new_clone(&work, "ls-files").args(["-z"]).bytes().await?;
        let folder = work.clone();
        let dating = move || {
            set_with_folders(&folder, &git::fields(&listed).map(Vec::from).collect::<Vec<_>>(), UNCHANGED)?;
            set_with_folders(&folder, &changed, changed_at)
        };
        in_background(dating).await.map_err(on_disk(&work))?;
        // Otherwise every later git would read all files again.
        self.mirror.git_in_new_clone(&work, "update-index").args(["-q", "--refresh"]).output().await?;
        self.copy_index()
    }
}
