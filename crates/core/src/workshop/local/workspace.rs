//! A workspace on the disk. The agent can write its `.git`, hooks and configuration included, so the work tree is read
//! with the mirror as git directory and with an index of our own.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use async_trait::async_trait;
use rules::model::IssueNumber;
use rules::runner::objection::{LARGEST_CHANGE, LARGEST_FILE, Objection};
use secrecy::SecretString;

use super::git::{self, Git};
use super::{Machine, all_but_newest, in_background, launch, new_name, on_disk, remove_folder};
use crate::error::Result;
use crate::workshop::{Launch, Running, Snapshot, Tree, Workspace};

const WORKSPACES_KEPT: usize = 10;
/// Files beside the work tree.
const INDEX: &str = "index";
const NOTE: &str = "note.json";
const LEFT_BY_SETUP: &str = "left-by-setup";

pub struct LocalWorkspace {
    machine: Rc<Machine>,
    git_dir: PathBuf,
    folder: PathBuf,
    /// Only to keep it out of the environment and the transcript.
    token: SecretString,
}

/// A path whose file differs from the index.
struct Changed {
    path: Vec<u8>,
    /// Tells this state of the file from any later one.
    stamp: Vec<u8>,
    size: u64,
    is_repository: bool,
}

impl Changed {
    fn of(work: &Path, path: &[u8]) -> Self {
        let file = work.join(OsStr::from_bytes(path));
        let found = file.symlink_metadata().ok();
        let state = found.as_ref().map(|found| (found.len(), found.ctime(), found.ctime_nsec()));
        Self {
            stamp: [format!("{state:?} ").as_bytes(), path].concat(),
            path: path.to_owned(),
            size: found.as_ref().map_or(0, |found| found.len()),
            is_repository: found.is_some_and(|found| found.is_dir()) && file.join(".git").exists(),
        }
    }
}

impl LocalWorkspace {
    pub(super) fn new(machine: Rc<Machine>, git_dir: PathBuf, folder: PathBuf, token: SecretString) -> Self {
        machine.in_use.borrow_mut().insert(folder.clone());
        Self { machine, git_dir, folder, token }
    }

    pub fn work_tree(&self) -> PathBuf {
        self.folder.join("work")
    }

    /// The clone's own knows each file's time, which spares git reading them all again.
    pub fn copy_index(&self) -> Result<()> {
        let (theirs, ours) = (self.work_tree().join(".git/index"), self.folder.join(INDEX));
        let copy = || {
            fs::copy(&theirs, &ours)?;
            // Git distrusts a file that is as new as the index, so the index must not seem newer than it is.
            fs::File::options().write(true).open(&ours)?.set_modified(theirs.metadata()?.modified()?)
        };
        copy().map_err(on_disk(&self.folder))
    }

    fn git(&self, name: &'static str) -> Git {
        Git::new(&self.machine, Some(&self.git_dir), name).on_work_tree(&self.work_tree(), &self.folder.join(INDEX))
    }

    /// `kinds` are options of `ls-files`. What the setup has left is not among them.
    async fn changed(&self, kinds: &[&str]) -> Result<Vec<Changed>> {
        let listed = self.git("ls-files").args(["-z", "--exclude-standard"]).args(kinds).bytes().await?;
        let (work, left_by_setup) = (self.work_tree(), fs::read(self.folder.join(LEFT_BY_SETUP)).unwrap_or_default());
        let compare = move || {
            let stamps: HashSet<_> = git::fields(&left_by_setup).collect();
            let changed = git::fields(&listed).map(|path| Changed::of(&work, path));
            changed.filter(|file| !stamps.contains(file.stamp.as_slice())).collect()
        };
        Ok(in_background(compare).await)
    }

    fn write_whole(&self, name: &str, contents: &[u8]) -> Result<()> {
        let draft = self.folder.join("draft");
        fs::write(&draft, contents)
            .and_then(|()| fs::rename(&draft, self.folder.join(name)))
            .map_err(on_disk(&self.folder))
    }
}

fn joined<'a>(fields: impl Iterator<Item = &'a Vec<u8>>) -> Vec<u8> {
    fields.flat_map(|field| field.iter().copied().chain([0])).collect()
}

#[async_trait(?Send)]
impl Workspace for LocalWorkspace {
    fn start(&self, launch: Launch<'_>) -> Result<Box<dyn Running>> {
        launch::start(&self.machine, &self.work_tree(), &self.token, launch)
    }

    async fn set_aside_setup(&self) -> Result<()> {
        let changed = self.changed(&["--modified", "--others"]).await?;
        self.write_whole(LEFT_BY_SETUP, &joined(changed.iter().map(|file| &file.stamp)))
    }

    async fn snapshot(&self) -> Result<Snapshot> {
        let changed = self.changed(&["--modified", "--others"]).await?;
        let mut objections = Vec::new();
        for file in &changed {
            if file.is_repository {
                objections.push(Objection::NestedRepository(git::shown(&file.path)));
            } else if file.size > LARGEST_FILE {
                objections.push(Objection::LargeFile(git::shown(&file.path)));
            }
        }
        if objections.is_empty() && changed.iter().map(|file| file.size).sum::<u64>() > LARGEST_CHANGE {
            objections.push(Objection::LargeChange);
        }
        if !objections.is_empty() {
            return Ok(Snapshot::Refused(objections));
        }
        let _turn = self.machine.mirror_turn.lock().await;
        // Tracked files first: one of them may have made way for a folder or a link.
        let paths = joined(changed.iter().rev().map(|file| &file.path));
        self.git("update-index").args(["--add", "--remove", "--replace", "-z", "--stdin"]).input(paths).bytes().await?;
        self.git("write-tree").text().await.map(Tree).map(Snapshot::Of)
    }

    async fn restore(&self) -> Result<()> {
        for new in self.changed(&["--others"]).await? {
            let file = self.work_tree().join(OsStr::from_bytes(&new.path));
            if new.is_repository {
                remove_folder(file).await?;
            } else {
                fs::remove_file(file).map_err(on_disk(&self.folder))?;
            }
        }
        let paths = joined(self.changed(&["--modified"]).await?.iter().map(|file| &file.path));
        self.git("checkout-index").args(["--force", "--index", "-z", "--stdin"]).input(paths).bytes().await.map(drop)
    }

    fn write_note(&self, note: &str) -> Result<()> {
        self.write_whole(NOTE, note.as_bytes())
    }

    fn note(&self) -> Option<String> {
        // With no work tree, every file would seem deleted.
        fs::read_to_string(self.folder.join(NOTE)).ok().filter(|_| self.work_tree().is_dir())
    }

    /// The note goes first, so that a half-removed work tree is never taken for an agent's work.
    async fn remove(&self) -> Result<()> {
        let _ = fs::remove_file(self.folder.join(NOTE));
        remove_folder(self.folder.clone()).await
    }

    async fn keep(&self, issue: IssueNumber) -> Result<String> {
        let (kept, name) = (self.machine.folder.join("kept"), format!("issue-{}-{}", issue.0, &new_name()[..6]));
        for old in all_but_newest(&kept, WORKSPACES_KEPT - 1) {
            remove_folder(old).await?;
        }
        fs::create_dir_all(&kept)
            .and_then(|()| fs::rename(self.work_tree(), kept.join(&name)))
            .map_err(on_disk(&kept))?;
        self.remove().await?;
        Ok(name)
    }
}

impl Drop for LocalWorkspace {
    fn drop(&mut self) {
        self.machine.in_use.borrow_mut().remove(&self.folder);
    }
}
