//! A runner's machine. Its workspaces and processes outlive a runner that dies.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use async_trait::async_trait;
use hermes_issues_core::error::{Code, Error, Result};
use hermes_issues_core::workshop::*;
use jiff::Timestamp;
use rules::model::{CommitSha, IssueNumber};
use rules::runner::objection::Objection;
use rules::settings::{Queue, Runner};
use tokio::sync::Notify;

use super::Simulation;
use super::agent::SimulatedProcess;
use super::repository::{Commit, Files, MARKERS, passes_verify};

pub struct Machine {
    pub simulation: Rc<Simulation>,
    pub folders: RefCell<Vec<Rc<Folder>>>,
    /// Started, and not yet ended.
    pub processes: Cell<u32>,
    pub signal: Notify,
    pub is_disk_full: Cell<bool>,
    pub has_seen_full_disk: Cell<bool>,
}

impl Machine {
    pub fn new(simulation: &Rc<Simulation>) -> Rc<Self> {
        let (folders, processes, signal, is_disk_full, has_seen_full_disk) = Default::default();
        Rc::new(Self {
            simulation: Rc::clone(simulation),
            folders,
            processes,
            signal,
            is_disk_full,
            has_seen_full_disk,
        })
    }
}

#[derive(Default)]
pub struct Folder {
    pub files: RefCell<Files>,
    snapshot: RefCell<Files>,
    note: RefCell<Option<String>>,
}

#[derive(Clone)]
pub struct Handle(pub Rc<Machine>);

fn tree(files: &Files) -> Tree {
    Tree(serde_json::to_string(files).unwrap())
}

fn files(tree: &Tree) -> Files {
    serde_json::from_str(&tree.0).unwrap()
}

#[async_trait(?Send)]
impl Workshop for Handle {
    async fn check_programs(&self, _: &Queue) -> Result<()> {
        Ok(())
    }

    fn check_disk(&self) -> Result<()> {
        if !self.0.is_disk_full.get() {
            return Ok(());
        }
        self.0.has_seen_full_disk.set(true);
        Err(Error::new(Code::HostError, "the disk is nearly full"))
    }

    async fn clear_up(&self) -> Result<()> {
        if self.0.processes.take() > 0 {
            self.0.simulation.network.count("orphans ended");
        }
        Ok(())
    }

    async fn wait_for_signal(&self) {
        self.0.signal.notified().await;
    }

    fn mirror(&self, _: Origin) -> Box<dyn Mirror + '_> {
        Box::new(self.clone())
    }

    async fn examine(&self, _: Origin) -> Result<Vec<&'static str>> {
        unreachable!("only doctor examines")
    }
}

impl Handle {
    /// One way over the network.
    async fn travel(&self) -> Result<()> {
        let network = &self.0.simulation.network;
        network.pause_up_to(2).await;
        if network.chance(network.trouble.get()) {
            Err(Error::new(Code::Unavailable, "git got no answer"))
        } else {
            Ok(())
        }
    }

    fn apply(&self, changes: &[RefChange]) -> Pushed {
        let Simulation { network, repository, .. } = &*self.0.simulation;
        let mut objects = repository.objects();
        let is_allowed = |change: &RefChange| match change {
            RefChange::Advance { name, to } => {
                objects.refs.get(name).is_none_or(|now| objects.history(to.as_str()).contains(now))
            }
            RefChange::Delete { name, at } => objects.refs.get(name).is_some_and(|now| now == at.as_str()),
        };
        if !changes.iter().all(is_allowed) {
            return Pushed::Moved;
        }
        for change in changes {
            network.trace(|| format!("push {change:?}"));
            let (RefChange::Advance { name, .. } | RefChange::Delete { name, .. }) = change;
            assert_ne!(name, "refs/heads/main", "a runner pushed to the base");
            let has_pull =
                network.world(|world| world.open_pull_from(name.trim_start_matches("refs/heads/")).is_some());
            let RefChange::Advance { to, .. } = change else {
                assert!(!has_pull, "a runner deleted {name}, which has a pull request");
                objects.refs.remove(name);
                continue;
            };
            let commit = objects.get(to.as_str());
            assert!(!has_pull || passes_verify(&commit.files), "{name} has a pull request, and got unverified work");
            assert!(commit.files.values().all(|text| text != MARKERS), "conflict markers were pushed");
            let age = objects.refs.get(name).map(|earlier| commit.at.duration_since(objects.get(earlier).at).as_secs());
            if name.ends_with("-draft") {
                network.count("drafts pushed");
            } else if name.contains("merging") && age >= Some(120) {
                network.count("turns taken over");
            }
            objects.refs.insert(name.clone(), to.to_string());
        }
        drop(objects);
        network.world(|world| world.follow_git());
        Pushed::Done
    }

    fn workspace(&self, folder: &Rc<Folder>) -> Box<dyn Workspace> {
        Box::new(SimulatedWorkspace { machine: Rc::clone(&self.0), folder: Rc::clone(folder) })
    }
}

#[async_trait(?Send)]
impl Mirror for Handle {
    async fn fetch(&self) -> Result<Refs> {
        self.travel().await?;
        let refs = self.0.simulation.repository.objects().refs.clone();
        self.travel().await?;
        Ok(Refs(refs.into_iter().map(|(name, sha)| (name, CommitSha::new(sha))).collect()))
    }

    async fn push(&self, changes: &[RefChange]) -> Result<Pushed> {
        self.travel().await?;
        let pushed = self.apply(changes);
        self.travel().await.map(|()| pushed)
    }

    async fn check_may_push(&self, _: &CommitSha) -> Result<()> {
        self.travel().await
    }

    async fn tree_of(&self, commit: &CommitSha) -> Result<Tree> {
        Ok(tree(&self.0.simulation.repository.objects().get(commit.as_str()).files))
    }

    async fn time_of(&self, commit: &CommitSha) -> Result<Timestamp> {
        Ok(self.0.simulation.repository.objects().get(commit.as_str()).at)
    }

    async fn merge_base(&self, one: &CommitSha, other: &CommitSha) -> Result<CommitSha> {
        Ok(CommitSha::new(self.0.simulation.repository.objects().merge_base(one.as_str(), other.as_str())))
    }

    async fn merge(&self, ours: &CommitSha, theirs: &CommitSha) -> Result<Merged> {
        let (files, conflicts) = self.0.simulation.repository.objects().merge(ours.as_str(), theirs.as_str());
        Ok(Merged { tree: tree(&files), conflicts })
    }

    async fn commit(&self, new: NewCommit<'_>) -> Result<CommitSha> {
        let parents = new.parents.iter().map(ToString::to_string).collect();
        let commit = Commit { files: new.tree.map(files).unwrap_or_default(), parents, at: new.at };
        Ok(CommitSha::new(self.0.simulation.repository.objects().add(commit)))
    }

    async fn objections(&self, _: &Tree, end: &Tree, _: &[String], _: &Runner) -> Result<Vec<Objection>> {
        let marked = files(end).into_iter().filter(|(_, text)| text == MARKERS);
        Ok(marked.map(|(name, _)| Objection::ConflictMarkers(name)).collect())
    }

    async fn check_out(&self, commit: &CommitSha, _: &str) -> Result<Box<dyn Workspace>> {
        let files = self.0.simulation.repository.objects().get(commit.as_str()).files.clone();
        let folder = Rc::new(Folder { files: files.into(), ..Folder::default() });
        self.0.folders.borrow_mut().push(Rc::clone(&folder));
        Ok(self.workspace(&folder))
    }

    async fn leftovers(&self) -> Result<Vec<Box<dyn Workspace>>> {
        let folders = self.0.folders.borrow();
        let unused = folders.iter().filter(|folder| Rc::strong_count(folder) == 1);
        Ok(unused
            .inspect(|_| self.0.simulation.network.count("leftovers found"))
            .map(|it| self.workspace(it))
            .collect())
    }
}

struct SimulatedWorkspace {
    machine: Rc<Machine>,
    folder: Rc<Folder>,
}

#[async_trait(?Send)]
impl Workspace for SimulatedWorkspace {
    fn start(&self, launch: Launch<'_>) -> Result<Box<dyn Running>> {
        Ok(Box::new(SimulatedProcess::start(&self.machine, &self.folder, &launch)))
    }

    async fn set_aside_setup(&self) -> Result<()> {
        Ok(())
    }

    async fn snapshot(&self) -> Result<Snapshot> {
        self.folder.snapshot.replace(self.folder.files.borrow().clone());
        Ok(Snapshot::Of(tree(&self.folder.files.borrow())))
    }

    async fn restore(&self) -> Result<()> {
        self.folder.files.replace(self.folder.snapshot.borrow().clone());
        Ok(())
    }

    fn write_note(&self, note: &str) -> Result<()> {
        self.folder.note.replace(Some(note.into()));
        Ok(())
    }

    fn note(&self) -> Option<String> {
        self.folder.note.borrow().clone()
    }

    async fn remove(&self) -> Result<()> {
        self.machine.folders.borrow_mut().retain(|folder| !Rc::ptr_eq(folder, &self.folder));
        Ok(())
    }

    async fn keep(&self, _: IssueNumber) -> Result<String> {
        self.machine.simulation.network.count("workspaces kept");
        self.remove().await.map(|()| "kept".into())
    }
}
