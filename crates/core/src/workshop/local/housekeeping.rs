//! Work on the disk that no job waits for, such as deleting a workspace's copy of a build.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{entries, in_background, new_name, remove_folder_now};

/// The background tasks of one runner. Dropping this cancels them, and the next runner empties the trash.
pub struct Housekeeping {
    trash: PathBuf,
    tasks: RefCell<JoinSet<()>>,
    /// Each task holds a receiver until it ends.
    running: watch::Sender<()>,
    /// Whether something in the trash could not be deleted. It then takes nothing more, so that a job meets the error.
    is_clogged: Arc<AtomicBool>,
}

impl Housekeeping {
    pub fn new(runner: &Path) -> Self {
        Self {
            trash: runner.join("trash"),
            tasks: RefCell::default(),
            running: watch::Sender::new(()),
            is_clogged: Arc::default(),
        }
    }

    pub fn start(&self, task: impl Future<Output = ()> + Send + 'static) {
        let mut tasks = self.tasks.borrow_mut();
        while tasks.try_join_next().is_some() {}
        let running = self.running.subscribe();
        tasks.spawn(async move {
            task.await;
            drop(running);
        });
    }

    /// Moves a folder to the trash, which frees its name at once, and starts to delete it. Returns whether it has.
    pub fn throw_away(&self, folder: &Path) -> bool {
        let moved = self.trash.join(new_name());
        let is_moved = !self.is_clogged.load(Ordering::Relaxed)
            && fs::create_dir_all(&self.trash).and_then(|()| fs::rename(folder, &moved)).is_ok();
        if is_moved {
            self.start_to_delete(moved);
        }
        is_moved
    }

    /// Starts to delete what an earlier runner has left in the trash.
    pub fn empty_trash(&self) {
        entries(&self.trash).into_iter().for_each(|folder| self.start_to_delete(folder));
    }

    fn start_to_delete(&self, folder: PathBuf) {
        let is_clogged = Arc::clone(&self.is_clogged);
        self.start(in_background(move || {
            is_clogged.fetch_or(remove_folder_now(&folder).is_err(), Ordering::Relaxed);
        }));
    }

    /// Returns once no task is left.
    pub async fn finish(&self) {
        self.running.closed().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_trash_that_cannot_be_emptied_takes_nothing_more() {
        let runner = tempfile::tempdir().unwrap();
        let housekeeping = Housekeeping::new(runner.path());
        let [first, second] = ["first", "second"].map(|name| runner.path().join(name));
        // A file is not deleted as a folder is.
        fs::write(&first, "").and_then(|()| fs::create_dir(&second)).unwrap();
        assert!(housekeeping.throw_away(&first));
        housekeeping.finish().await;
        assert!(!housekeeping.throw_away(&second));
    }
}
