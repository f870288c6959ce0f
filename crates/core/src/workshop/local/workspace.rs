//! A workspace on the disk: a work tree and private homes, which are all that an agent is given, and the runner's own
//! files beside them.

use std::fs;
use std::path::PathBuf;
use std::rc::Rc;

use async_trait::async_trait;
use rules::model::IssueNumber;

use super::mirror::LocalMirror;
use super::sandbox::{Role, RoleFolders};
use super::{Machine, launch, new_name, on_disk, remove_folder};
use crate::error::Result;
use crate::workshop::{Checkout, Gap, Launch, PutAside, RunningProcess, TreeScan, Workspace};

/// The runner's own index, which lies beside the work tree, as the note does.
pub const INDEX: &str = "index";
const NOTE: &str = "note.json";

/// The folder for a workspace. For as long as this lives, it is no leftover, and no other job takes it.
pub struct Place {
    machine: Rc<Machine>,
    pub folder: PathBuf,
}

impl Drop for Place {
    fn drop(&mut self) {
        self.machine.in_use.borrow_mut().remove(&self.folder);
    }
}

impl LocalMirror {
    pub(super) fn take_place(&self, folder: PathBuf) -> Rc<Place> {
        self.machine.in_use.borrow_mut().insert(folder.clone());
        Rc::new(Place { machine: Rc::clone(&self.machine), folder })
    }

    /// Takes a place that no workspace has had before.
    pub(super) fn new_place(&self) -> Rc<Place> {
        self.take_place(self.folder.join(format!("w{}", new_name())))
    }

    pub(super) fn first_free_place(&self) -> Rc<Place> {
        let is_free = |folder: &PathBuf| !folder.exists() && !self.machine.in_use.borrow().contains(folder);
        let folder = (0..u32::MAX).map(|number| self.folder.join(format!("w{number}"))).find(is_free);
        self.take_place(folder.expect("no disk holds that many workspaces"))
    }
}

pub struct LocalWorkspace {
    pub(super) mirror: LocalMirror,
    pub(super) folder: PathBuf,
    pub(super) gaps: Vec<Gap>,
    /// The size of the build that it has started with, if any.
    pub(super) build_bytes: Option<u64>,
    _place: Rc<Place>,
}

impl LocalWorkspace {
    pub(super) fn new(mirror: LocalMirror, place: Rc<Place>) -> Self {
        Self { mirror, folder: place.folder.clone(), gaps: Vec::new(), build_bytes: None, _place: place }
    }

    pub fn work_tree(&self) -> PathBuf {
        self.folder.join("work")
    }

    fn handouts(&self) -> PathBuf {
        RoleFolders::new(&self.folder, Role::Writer).handouts
    }

    /// Copies the clone's index to be the runner's own. It knows each file's time, which spares git reading them all
    /// again.
    pub fn copy_index(&self) -> Result<()> {
        let theirs = self.work_tree().join(".git/index");
        let ours = self.folder.join(INDEX);
        let copy = || {
            fs::copy(&theirs, &ours)?;
            // Git distrusts a file that is as new as the index, so the index must not seem newer than it is.
            fs::File::options().write(true).open(&ours)?.set_modified(theirs.metadata()?.modified()?)
        };
        copy().map_err(on_disk(&self.folder))
    }

    /// Writes a file beside the work tree, so that a crash leaves all of it or none.
    pub(super) fn write_atomically(&self, name: &str, contents: &[u8]) -> Result<()> {
        let draft = self.folder.join("draft");
        fs::write(&draft, contents)
            .and_then(|()| fs::rename(&draft, self.folder.join(name)))
            .map_err(on_disk(&self.folder))
    }
}

#[async_trait(?Send)]
impl Workspace for LocalWorkspace {
    fn gaps(&self) -> &[Gap] {
        &self.gaps
    }

    async fn start(&self, launch: Launch<'_>) -> Result<Box<dyn RunningProcess>> {
        launch::start(&self.mirror.machine, &self.folder, &self.mirror.origin.token.get(), launch).await
    }

    async fn record_setup(&self, checkout: Checkout<'_>) -> Result<Vec<String>> {
        self.record_what_setup_left(checkout).await
    }

    async fn scan(&self, checkout: Checkout<'_>, put_aside: PutAside) -> Result<TreeScan> {
        self.read_change(checkout, put_aside).await
    }

    async fn delete_ignored_files(&self) -> Result<()> {
        self.delete_unstaged_ignored_files().await
    }

    fn handouts_folder(&self) -> String {
        self.handouts().to_string_lossy().into()
    }

    fn hand_out(&self, name: &str, contents: &[u8]) -> Result<()> {
        let folder = self.handouts();
        fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(name), contents)).map_err(on_disk(&folder))
    }

    fn write_note(&self, note: &str) -> Result<()> {
        self.write_atomically(NOTE, note.as_bytes())
    }

    fn note(&self) -> Option<String> {
        // With no work tree, every file would seem deleted.
        fs::read_to_string(self.folder.join(NOTE)).ok().filter(|_| self.work_tree().is_dir())
    }

    /// Deletes the workspace. The note goes first, so that a half-removed work tree is never taken for an agent's work.
    async fn remove(&self) -> Result<()> {
        let _ = fs::remove_file(self.folder.join(NOTE));
        // Deleting a build takes long. Only a disk that is short of room is worth the wait.
        let machine = &self.mirror.machine;
        let can_wait = self.build_bytes.is_some_and(|bytes| machine.has_room_for_copy(bytes));
        if can_wait && machine.housekeeping.throw_away(&self.folder) {
            return Ok(());
        }
        remove_folder(self.folder.clone()).await
    }

    async fn keep(&self, issue: IssueNumber) -> Result<String> {
        let kept = self.mirror.kept_folder();
        let name = self.mirror.kept_name(issue, &new_name()[..6]);
        fs::create_dir_all(&kept)
            .and_then(|()| fs::rename(self.work_tree(), kept.join(&name)))
            .map_err(on_disk(&kept))?;
        self.remove().await?;
        Ok(name)
    }
}
