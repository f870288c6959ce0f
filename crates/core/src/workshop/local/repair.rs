//! Repairs a damaged mirror. All that it holds can be fetched again, but for the commits that its workspaces began on.

use std::fs;
use std::path::Path;

use super::git::{self, GitCause, GitResult};
use super::mirror::{LocalMirror, READY};
use super::{entries, in_background, on_disk, remove_folder};
use crate::error::Result;

/// What a check of a mirror has led to.
#[derive(PartialEq)]
pub(super) enum Repair {
    NotNeeded,
    Done,
}

impl LocalMirror {
    /// Runs `work`. If it fails and the mirror turns out to be damaged, repairs that and runs it once more.
    pub(super) async fn retry_after_repair<T>(&self, work: impl AsyncFn() -> GitResult<T>) -> GitResult<T> {
        match work().await {
            // The check takes long in a large repository, so it is skipped where the cause lies elsewhere.
            Err(failure) if failure.cause == GitCause::Other && self.repair_if_damaged().await? == Repair::Done => {
                work().await
            }
            result => result,
        }
    }

    /// Checks the mirror, and if it is damaged, recreates it and fetches again.
    pub(super) async fn repair_if_damaged(&self) -> GitResult<Repair> {
        let guard = self.lock.lock().await;
        if !self.is_damaged().await? {
            return Ok(Repair::NotNeeded);
        }
        // A power cut leaves empty files. Taking out only those keeps the workspaces' commits.
        let objects = self.git_dir.join("objects");
        in_background(move || remove_empty_files(&objects)).await;
        self.recreate_keeping(&["objects", "lfs"]).await?;
        if self.is_damaged().await? {
            self.recreate_keeping(&["lfs"]).await?;
        }
        drop(guard);
        self.fetch_refs().await.map(|()| Repair::Done)
    }

    async fn is_damaged(&self) -> Result<bool> {
        let output = self.git("fsck").args(["--no-dangling", "--no-progress"]).output().await?;
        // Many an old repository has a commit with an odd date or address, which git reports so.
        let is_harmless =
            |line: &str| ["error in ", "warning in ", "notice: "].iter().any(|start| line.starts_with(start));
        let said = git::lossy_text(&[output.stdout, output.stderr].concat());
        Ok(!output.status.success() && !said.lines().all(is_harmless))
    }

    /// Deletes all of the git directory but the entries named in `kept`, and initialises it again.
    async fn recreate_keeping(&self, kept: &[&str]) -> Result<()> {
        let _ = fs::remove_file(self.git_dir.join(READY));
        for path in entries(&self.git_dir).into_iter().filter(|path| !kept.iter().any(|name| path.ends_with(name))) {
            if path.is_dir() {
                remove_folder(path).await?;
            } else {
                fs::remove_file(path).map_err(on_disk(&self.git_dir))?;
            }
        }
        self.create_if_missing().await
    }
}

fn remove_empty_files(folder: &Path) {
    for path in entries(folder) {
        if path.is_dir() {
            remove_empty_files(&path);
        } else if path.metadata().is_ok_and(|file| file.len() == 0) {
            let _ = fs::remove_file(path);
        }
    }
}
