//! A copy of a build that is made ahead, while a command or an agent runs, so that the next workspace need not wait for
//! one. Nothing but the runner has touched it when a workspace takes it.

use std::fs;
use std::path::Path;

use super::cache_folder::{CacheFolder, Extra, Stored};
use super::copying::{copy_contents, move_contents};
use super::{Machine, in_background, new_name};

/// The place for one cache's spare copy.
pub struct SpareCopy<'m> {
    machine: &'m Machine,
    folder: CacheFolder,
}

impl<'m> SpareCopy<'m> {
    pub fn of(machine: &'m Machine, cache: &CacheFolder) -> Self {
        Self { machine, folder: cache.extra(Extra::Spare) }
    }

    fn stored_of(&self, original: &Stored) -> Option<Stored> {
        self.folder.stored().filter(|stored| stored.source == original.as_source())
    }

    /// Moves the copy into a workspace, if it is an untouched one of `original`. It waits for one that is being made.
    pub async fn move_into(&self, workspace: &Path, original: &Stored) -> bool {
        let guard = self.machine.lock_of(&self.folder).lock_owned().await;
        let Some(stored) = self.stored_of(original) else { return false };
        let taken = CacheFolder(workspace.join(new_name()));
        if fs::rename(&self.folder.0, &taken.0).is_err() {
            return false;
        }
        drop(guard);
        let workspace = workspace.to_owned();
        in_background(move || taken.is_intact(&stored.seal) && move_contents(&taken.files(), &workspace).is_ok()).await
    }

    /// Starts to copy the build in `from`, unless that is done, another copy is being made, or room is short.
    pub fn start(&self, from: CacheFolder, original: Stored) {
        let machine = self.machine;
        let Ok(guard) = machine.lock_of(&self.folder).try_lock_owned() else { return };
        if self.stored_of(&original).is_some() {
            return;
        }
        machine.housekeeping.throw_away(&self.folder.0);
        if self.folder.0.exists() || !machine.has_room_for_copy(original.seal.bytes) {
            return;
        }
        let (to, marker) = (self.folder.clone(), machine.profile_marker.clone());
        machine.housekeeping.start(async move {
            let is_copied = copy_contents(&from.files(), &to.files(), &marker).await.is_ok();
            in_background(move || {
                let _guard = guard;
                let source = original.as_source();
                // This comes after the copy, so that it also covers the time of the copy.
                let is_faithful = is_copied && from.is_intact(&original.seal);
                // Without the edits, the seal would date back what was built from them.
                if !is_faithful || to.seal(original.record, source, original.edits).is_err() {
                    let _ = to.discard();
                }
            })
            .await;
        });
    }
}
