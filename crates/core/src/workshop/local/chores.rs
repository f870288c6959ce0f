//! Work on the disk that no job waits for, such as deleting a workspace's copy of a build.

use std::cell::RefCell;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{in_background, new_name, remove_folder_now};

/// The chores of one runner. Dropping this cancels them, and the next runner empties the trash.
pub struct Chores {
    trash: PathBuf,
    tasks: RefCell<JoinSet<()>>,
    /// Each chore holds a receiver until it ends.
    running: watch::Sender<()>,
}

impl Chores {
    pub fn new(runner: &Path) -> Self {
        Self { trash: runner.join("trash"), tasks: RefCell::default(), running: watch::Sender::new(()) }
    }

    pub fn start(&self, chore: impl Future<Output = ()> + Send + 'static) {
        let mut tasks = self.tasks.borrow_mut();
        while tasks.try_join_next().is_some() {}
        let running = self.running.subscribe();
        tasks.spawn(async move {
            chore.await;
            drop(running);
        });
    }

    /// Moves a folder to the trash, which frees its name at once, and starts to delete it.
    pub fn throw_away(&self, folder: &Path) -> io::Result<()> {
        let moved = self.trash.join(new_name());
        fs::create_dir_all(&self.trash).and_then(|()| fs::rename(folder, &moved))?;
        self.start(in_background(move || _ = remove_folder_now(&moved)));
        Ok(())
    }

    /// Deletes what an earlier runner has left in the trash.
    pub async fn empty_trash(&self) {
        let trash = self.trash.clone();
        in_background(move || _ = remove_folder_now(&trash)).await;
    }

    /// Returns once no chore is left.
    pub async fn finish(&self) {
        self.running.closed().await;
    }
}
