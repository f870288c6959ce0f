//! Locks that all threads and processes of a profile share. Each is a file, which the system unlocks if its process
//! dies. They are not the database's own file, since closing any handle on that would drop SQLite's locks.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::open;
use crate::error::Result;

/// Held until dropped.
pub struct Lock {
    file: Option<File>,
    folder: PathBuf,
    name: String,
}

impl Lock {
    /// `None` if another call has it.
    pub fn try_take(database: &Path, name: &str) -> Result<Option<Self>> {
        let folder = database.with_file_name("locks");
        let failed = |cause: std::io::Error| open::unwritable(database, &cause);
        let _guard = wait_for(&folder, GUARD).map_err(failed)?;
        let file = File::create(folder.join(name)).map_err(failed)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { file: Some(file), folder, name: name.to_owned() })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(failed(cause)),
        }
    }
}

/// Held for the moment in which a lock's file is opened or deleted. Without it, one call could lock a file that another
/// has just deleted, and a third would make a new one and hold the same lock.
const GUARD: &str = "guard";

impl Drop for Lock {
    /// There is a lock for each issue, so the files would pile up.
    fn drop(&mut self) {
        if let Ok(_guard) = wait_for(&self.folder, GUARD) {
            self.file = None;
            let _ = fs::remove_file(self.folder.join(&self.name));
        }
    }
}

/// Blocks the thread, so it is only for locks that are never held across a request.
pub(super) fn wait_for(folder: &Path, name: &str) -> std::io::Result<File> {
    fs::create_dir_all(folder)?;
    let file = File::create(folder.join(name))?;
    file.lock()?;
    Ok(file)
}
