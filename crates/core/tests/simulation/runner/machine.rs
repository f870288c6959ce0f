//! A runner's machine. Its workspaces and processes outlive a runner that dies.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use async_trait::async_trait;
use hermes_issues_core::error::{Code, Error, Result};
use hermes_issues_core::workshop::*;
use hermes_issues_sandbox::Comment;
use jiff::Timestamp;
use rules::model::{CommitSha, IssueNumber};
use rules::proof::survey::{ChangedPath, Line, Status};
use rules::runner::history::{Address, LoggedCommit};
use rules::runner::objection::Objection;
use rules::settings::Queue;
use rules::text::KnownSecrets;
use serde_json::Value;
use tokio::sync::Notify;

use super::agent::SimulatedProcess;
use super::repository::{Commit, Files, MARKERS, merge_files, passes_verify};
use super::{Obstacle, Simulation};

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
    note: RefCell<Option<String>>,
    /// The runner has deleted it, with no other claim in the way of saving its work.
    pub is_put_away: Rc<Cell<bool>>,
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

    async fn trim_caches(&self) {}

    async fn finish_housekeeping(&self) {}

    fn secrets(&self) -> KnownSecrets {
        KnownSecrets::default()
    }

    fn without_paths(&self, text: &str) -> String {
        text.into()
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

    async fn examine(&self, _: Origin) -> Result<Vec<Gap>> {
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
            RefChange::Replace { name, from: at, .. } | RefChange::Delete { name, at } => {
                objects.refs.get(name).is_some_and(|now| now == at.as_str())
            }
        };
        if !changes.iter().all(is_allowed) {
            return Pushed::Moved;
        }
        for change in changes {
            network.trace(|| format!("push {change:?}"));
            let (RefChange::Advance { name, .. } | RefChange::Replace { name, .. } | RefChange::Delete { name, .. }) =
                change;
            assert_ne!(name, "refs/heads/main", "a runner pushed to the base");
            let has_pull =
                network.world(|world| world.open_pull_from(name.trim_start_matches("refs/heads/")).is_some());
            let (RefChange::Advance { to, .. } | RefChange::Replace { to, .. }) = change else {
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
            } else if name.ends_with("/finished") {
                network.count("finished work saved");
            } else if matches!(change, RefChange::Replace { .. }) {
                network.count("branches replaced");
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

    async fn repair(&self) -> Result<()> {
        Ok(())
    }

    async fn push(&self, changes: &[RefChange]) -> Result<Pushed> {
        self.travel().await?;
        let is_too_large =
            |change: &RefChange| matches!(change, RefChange::Advance { name, .. } if name.ends_with("/issue-1"));
        if self.0.simulation.obstacle == Some(Obstacle::PushTooLarge) && changes.iter().any(is_too_large) {
            return Err(Error::new(Code::Unavailable, "git push failed: HTTP 413"));
        }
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

    async fn has(&self, _: &CommitSha) -> Result<bool> {
        Ok(true)
    }

    async fn read_commit(&self, sha: &CommitSha) -> Result<LoggedCommit> {
        let objects = self.0.simulation.repository.objects();
        let Commit { parents, message, .. } = objects.get(sha.as_str());
        let parents = parents.iter().map(CommitSha::new).collect();
        Ok(LoggedCommit {
            sha: sha.clone(),
            parents,
            message: message.clone(),
            address: Address::Other,
            is_original: true,
        })
    }

    async fn commits_beyond(&self, base: &CommitSha, tip: &CommitSha) -> Result<Vec<LoggedCommit>> {
        let history = |commit: &CommitSha| self.0.simulation.repository.objects().history(commit.as_str());
        let mut commits = Vec::new();
        for sha in history(tip).difference(&history(base)) {
            commits.push(self.read_commit(&CommitSha::new(sha)).await?);
        }
        Ok(commits)
    }

    /// Nobody force-pushes here.
    async fn newest_once_on(&self, _: &str, _: &CommitSha) -> Result<Option<CommitSha>> {
        Ok(None)
    }

    async fn contains(&self, tip: &CommitSha, commit: &CommitSha) -> Result<bool> {
        Ok(self.0.simulation.repository.objects().history(tip.as_str()).contains(commit.as_str()))
    }

    async fn merge_base(&self, one: &CommitSha, other: &CommitSha) -> Result<Option<CommitSha>> {
        Ok(Some(CommitSha::new(self.0.simulation.repository.objects().merge_base(one.as_str(), other.as_str()))))
    }

    async fn apply_change(&self, from: &Tree, to: &Tree, onto: &Tree) -> Result<Merged> {
        let (files, conflicts) = merge_files(&files(from), &files(to), &files(onto));
        Ok(Merged { tree: tree(&files), conflicts })
    }

    async fn new_contents(&self, _: &Tree, _: &Tree) -> Result<Vec<String>> {
        unreachable!("the base never loses a commit")
    }

    async fn read_file(&self, tree: &Tree, path: &str) -> Result<Option<String>> {
        Ok(files(tree).remove(path))
    }

    async fn changed_paths(&self, from: &Tree, to: &Tree) -> Result<Vec<ChangedPath>> {
        let (from, to) = (files(from), files(to));
        let paths: std::collections::BTreeSet<_> = from.keys().chain(to.keys()).collect();
        let changed = |path: &String| {
            let (before, after) = (from.get(path).cloned(), to.get(path).cloned());
            let status = match (&before, &after) {
                (None, _) => Status::Added,
                (_, None) => Status::Deleted,
                _ => Status::Modified,
            };
            let lines = Some(before.map(Line::Removed).into_iter().chain(after.map(Line::Added)).collect());
            ChangedPath { path: path.clone(), status, lines }
        };
        Ok(paths.into_iter().filter(|path| from.get(*path) != to.get(*path)).map(changed).collect())
    }

    async fn reverted(&self, changed: &Tree, original: &Tree, paths: &[&str]) -> Result<Tree> {
        let mut result = files(changed);
        result.retain(|name, _| !paths.contains(&name.as_str()));
        result.extend(files(original).into_iter().filter(|(name, _)| paths.contains(&name.as_str())));
        Ok(tree(&result))
    }

    async fn merge(&self, ours: &CommitSha, theirs: &CommitSha) -> Result<Merged> {
        let (files, conflicts) = self.0.simulation.repository.objects().merge(ours.as_str(), theirs.as_str());
        Ok(Merged { tree: tree(&files), conflicts })
    }

    async fn commit(&self, new: NewCommit<'_>) -> Result<CommitSha> {
        let parents = new.parents.iter().map(ToString::to_string).collect();
        let commit =
            Commit { files: new.tree.map(files).unwrap_or_default(), parents, at: new.at, message: new.message.into() };
        Ok(CommitSha::new(self.0.simulation.repository.objects().add(commit)))
    }

    async fn objections(&self, inspection: Inspection<'_>) -> Result<Vec<Objection>> {
        let marked = files(inspection.end).into_iter().filter(|(_, text)| text == MARKERS);
        Ok(marked.map(|(name, _)| Objection::ConflictMarkers(name)).collect())
    }

    async fn check_out(&self, checkout: Checkout<'_>) -> Result<Box<dyn Workspace>> {
        let files = self.0.simulation.repository.objects().get(checkout.commit.as_str()).files.clone();
        let folder = Rc::new(Folder { files: files.into(), ..Folder::default() });
        self.0.folders.borrow_mut().push(Rc::clone(&folder));
        Ok(self.workspace(&folder))
    }

    async fn build_cache(&self, _: &rules::settings::Runner) -> Result<Option<Box<dyn BuildCache>>> {
        Ok(None)
    }

    fn leftovers(&self) -> Vec<Box<dyn Workspace>> {
        let folders = self.0.folders.borrow();
        let unused = folders.iter().filter(|folder| Rc::strong_count(folder) == 1);
        unused.inspect(|_| self.0.simulation.network.count("leftovers found")).map(|it| self.workspace(it)).collect()
    }

    fn kept(&self) -> Vec<Kept> {
        Vec::new()
    }

    async fn remove_kept(&self, _: &Kept) -> Result<()> {
        unreachable!("none is listed")
    }
}

struct SimulatedWorkspace {
    machine: Rc<Machine>,
    folder: Rc<Folder>,
}

#[async_trait(?Send)]
impl Workspace for SimulatedWorkspace {
    async fn start(&self, launch: Launch<'_>) -> Result<Box<dyn RunningProcess>> {
        Ok(Box::new(SimulatedProcess::start(&self.machine, &self.folder, &launch)))
    }

    fn gaps(&self) -> &[Gap] {
        &[]
    }

    async fn record_setup(&self, _: Checkout<'_>) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn scan(&self, _: Checkout<'_>, _: PutAside) -> Result<TreeScan> {
        Ok(TreeScan { tree: tree(&self.folder.files.borrow()), objections: Vec::new(), left_out: Vec::new() })
    }

    async fn delete_ignored_files(&self) -> Result<()> {
        Ok(())
    }

    fn handouts_folder(&self) -> String {
        "/issue".into()
    }

    fn hand_out(&self, _: &str, _: &[u8]) -> Result<()> {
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
        if let Some(note) = self.note() {
            let note: Value = serde_json::from_str(&note).unwrap();
            let issue = note["issue"].as_u64().unwrap() as u32;
            let is_rivals = |marker: Value| marker["state"] == "held" && marker["nonce"] != note["claim"];
            let comments = self.machine.simulation.network.world(|world| world.issue(issue).comments.clone());
            self.folder.is_put_away.set(
                !comments.iter().map(Comment::marker).rfind(|marker| marker["kind"] == "claim").is_some_and(is_rivals),
            );
        }
        self.take_off_the_disk();
        Ok(())
    }

    async fn keep(&self, _: IssueNumber) -> Result<String> {
        self.machine.simulation.network.count("workspaces kept");
        self.take_off_the_disk();
        Ok("kept".into())
    }
}

impl SimulatedWorkspace {
    fn take_off_the_disk(&self) {
        self.machine.folders.borrow_mut().retain(|folder| !Rc::ptr_eq(folder, &self.folder));
    }
}
