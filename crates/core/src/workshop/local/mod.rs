//! This machine as a workshop. Under the profile's `runner` folder it has:
//!
//! - `repos/ID/mirror.git`, and `repos/ID/NAME/` for each workspace, with its `work` tree and its `private` homes;
//! - `caches/`, with what the commands have built on each base;
//! - `logins/`, with those that `hermes issues login` has made, and `shells/` for `hermes issues shell`;
//! - `logs/`, with each issue's last transcript;
//! - `kept/`, with the workspaces that were left for a person;
//! - `trash/`, with what is being deleted.

mod agents;
mod agents_git;
mod build_cache;
mod by_hand;
mod cache_folder;
mod changes;
mod checkout;
mod copying;
mod file_times;
mod git;
mod housekeeping;
mod inspection;
mod invocation;
mod launch;
mod lfs;
mod logins;
mod mirror;
mod processes;
mod programs;
mod repair;
mod running;
mod sandbox;
mod scan;
mod script;
mod setup;
mod spare_copy;
mod submodules;
mod transcript;
mod trees;
mod user;
mod work_tree;
mod workspace;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use regex_lite::Regex;
use rules::model::{APP_KEY_VARIABLE, digest};
use rules::runner::build_cache::has_room_for_copy;
use rules::settings::{self, AgentKind, Queue, Runner};
use rules::text::{self, KnownSecrets, Scrubber};
use tokio::sync::Mutex;

use self::cache_folder::CacheFolder;
pub use self::cache_folder::size_of_caches;
use self::housekeeping::Housekeeping;
use self::mirror::LocalMirror;
use self::sandbox::Sandbox;
use self::user::{FILES_WITH_SECRETS, LocalUser};
use super::{ChildHermes, Confinement, Gap, Mirror, Origin, Workshop};
use crate::edges::{Host, Question};
use crate::error::{Code, Error, Result};

const SIGNAL_POLL: Duration = Duration::from_millis(100);
const LEAST_FREE_MEGABYTES: u64 = 500;
const MEGABYTE: u64 = 1_000_000;

pub struct Local<'a> {
    host: &'a dyn Host,
    machine: Rc<Machine>,
}

/// What mirrors, workspaces and processes share.
struct Machine {
    folder: PathBuf,
    user: LocalUser,
    /// The start of the marker of each process that this profile's runners start.
    profile_marker: String,
    /// Git's configuration for reaching the network, as the user has it.
    network_config: Vec<(String, String)>,
    has_lfs: bool,
    /// The folders of the workspaces that are in use.
    in_use: RefCell<HashSet<PathBuf>>,
    /// Each mirror's lock, by its folder.
    mirror_locks: RefCell<HashMap<PathBuf, Rc<Mutex<()>>>>,
    /// Each build cache's lock, by its folder.
    cache_locks: RefCell<HashMap<PathBuf, Arc<Mutex<()>>>>,
    /// The confinement that a trial has found, for each of the settings that were tried.
    confinements: RefCell<Vec<(settings::Sandbox, Confinement)>>,
    housekeeping: Housekeeping,
}

impl Machine {
    fn new(hermes: ChildHermes, folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder).map_err(on_disk(folder))?;
        let folder = folder.canonicalize().map_err(on_disk(folder))?;
        Ok(Self {
            user: LocalUser::new(hermes, folder.clone()),
            profile_marker: format!("{}.", digest(&[&folder.to_string_lossy()])),
            confinements: RefCell::default(),
            housekeeping: Housekeeping::new(&folder),
            folder,
            network_config: git::users_network_config(),
            has_lfs: lfs::is_installed(),
            in_use: RefCell::default(),
            mirror_locks: RefCell::default(),
            cache_locks: RefCell::default(),
        })
    }

    /// Returns the confinement for these settings, from an earlier trial or a new one.
    async fn confinement(&self, settings: &Runner) -> Result<Confinement> {
        let known = self.confinements.borrow().iter().find(|(tried, _)| *tried == settings.sandbox).cloned();
        if let Some((_, confinement)) = known {
            return Ok(confinement);
        }
        let tried = settings.clone();
        let user = self.user.clone();
        let marker = self.profile_marker.clone();
        let confinement = to_completion(move || sandbox::choose(&tried, &user, &marker)).await?;
        // Where the dashboard's port cannot be closed, each start needs a trial: the dashboard may have started since.
        if confinement.mechanism.is_none_or(|mechanism| mechanism.closes_ports()) {
            self.confinements.borrow_mut().push((settings.sandbox.clone(), confinement.clone()));
        }
        Ok(confinement)
    }

    /// Returns the sandbox for these settings, and fails unless it has passed its trial.
    async fn sandbox(&self, settings: &Runner) -> Result<Sandbox> {
        Ok(Sandbox::new(self.confinement(settings).await?.mechanism, settings, &self.user, &self.profile_marker))
    }

    fn lock_of(&self, cache: &CacheFolder) -> Arc<Mutex<()>> {
        Arc::clone(self.cache_locks.borrow_mut().entry(cache.0.clone()).or_default())
    }

    /// Whether the disk can well afford one more copy of a build of that size.
    fn has_room_for_copy(&self, bytes: u64) -> bool {
        free_bytes(&self.folder).is_ok_and(|free| has_room_for_copy(free, size_of_caches(&self.folder), bytes))
    }

    fn forget_sandboxes(&self) {
        self.confinements.borrow_mut().clear();
    }
}

impl<'a> Local<'a> {
    pub fn new(host: &'a dyn Host, folder: PathBuf) -> Result<Self> {
        let mut machine = Machine::new(ChildHermes::ask(host)?, &folder)?;
        let app_key: Option<String> = host.ask(&Question::Secret { name: APP_KEY_VARIABLE })?;
        machine.user.app_key = app_key.and_then(|secret| settings::typed::file(&secret, &machine.user.home));
        Ok(Self { host, machine: Rc::new(machine) })
    }
}

#[async_trait(?Send)]
impl Workshop for Local<'_> {
    async fn check_programs(&self, queue: &Queue) -> Result<()> {
        programs::check(queue).await?;
        if let Some(key) = queue.runner.commits.signing_key.as_ref().map(|key| self.machine.user.path_of(key)) {
            in_background(move || programs::check_signing_key(&key)).await?;
        }
        let sandbox = self.machine.sandbox(&queue.runner).await?;
        in_background(move || sandbox.check_paths()).await
    }

    fn check_disk(&self) -> Result<()> {
        check_is_free(&self.machine.folder, LEAST_FREE_MEGABYTES)
    }

    async fn trim_caches(&self) {
        if self.check_disk().is_err() {
            self.finish_housekeeping().await;
        }
        let folder = self.machine.folder.clone();
        in_background(move || cache_folder::trim(&folder, LEAST_FREE_MEGABYTES * MEGABYTE)).await;
    }

    fn secrets(&self) -> KnownSecrets {
        let mut secrets = KnownSecrets::default();
        for (name, value) in std::env::vars_os() {
            secrets.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
        for file in FILES_WITH_SECRETS {
            let contents = fs::read(Path::new(&self.machine.user.hermes.home).join(file)).unwrap_or_default();
            let text = String::from_utf8_lossy(&contents);
            // A comment has examples, such as `your-key-here`.
            text.lines()
                .filter(|line| !line.trim_start().starts_with('#'))
                .for_each(|line| secrets.add_assignments(line));
        }
        for agent in [AgentKind::Claude, AgentKind::Codex, AgentKind::Opencode] {
            secrets.add_assignments(&logins::contents(&self.machine.folder, agent).unwrap_or_default());
        }
        secrets
    }

    fn without_paths(&self, text: &str) -> String {
        let runners = self.machine.folder.to_string_lossy();
        let work_trees = format!(r"{}/repos/\w+/\w+/work\b", regex_lite::escape(&runners));
        let text = Regex::new(&work_trees).expect("the folder is escaped").replace_all(text, ".");
        let data = self.machine.folder.parent().unwrap_or(&self.machine.folder).to_string_lossy();
        let text = text.replace(&*data, "[the plugin's data folder]");
        match std::env::var("HOME") {
            Ok(home) if home.len() > 1 => text.replace(&format!("{home}/"), "~/"),
            _ => text,
        }
    }

    async fn clear_up(&self) -> Result<()> {
        let marker = self.machine.profile_marker.clone();
        let folder = self.machine.folder.clone();
        in_background(move || {
            processes::end_all(&marker, None);
            sandbox::remove_temporary_folders(&marker);
            entries(&folder.join("repos")).iter().for_each(|repo| remove_locks(repo));
            cache_folder::remove_unfinished(&folder);
        })
        .await;
        self.machine.housekeeping.empty_trash();
        Ok(())
    }

    async fn finish_housekeeping(&self) {
        self.machine.housekeeping.finish().await;
    }

    /// Polls Python, which owns the signals and runs its handlers whenever it is asked something.
    async fn wait_for_signal(&self) {
        while !self.host.ask(&Question::IsSignalled).unwrap_or(false) {
            tokio::time::sleep(SIGNAL_POLL).await;
        }
    }

    fn mirror(&self, origin: Origin) -> Box<dyn Mirror + '_> {
        Box::new(LocalMirror::new(Rc::clone(&self.machine), origin))
    }

    async fn examine(&self, origin: Origin) -> Result<Vec<Gap>> {
        let folder = self.machine.folder.join(format!("trial-{}", new_name()));
        let gaps = LocalMirror::in_folder(Rc::clone(&self.machine), folder.clone(), origin).examine().await;
        remove_folder(folder).await?;
        gaps
    }
}

fn free_bytes(folder: &Path) -> Result<u64> {
    let disk = rustix::fs::statvfs(folder).map_err(|cause| on_disk(folder)(cause.into()))?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

fn check_is_free(folder: &Path, megabytes: u64) -> Result<()> {
    if free_bytes(folder)? / MEGABYTE < megabytes {
        let hint = format!("Free at least {megabytes} MB for {}.", folder.display());
        return Err(Error::new(Code::HostError, "the runner's disk is nearly full").hint(hint));
    }
    Ok(())
}

/// Removes the lock files of a killed git, since every later one would refuse to work. Folders that an agent could
/// write are skipped.
fn remove_locks(folder: &Path) {
    for path in entries(folder) {
        if path.extension().is_some_and(|extension| extension == "lock") {
            let _ = fs::remove_file(path);
        } else if !path.ends_with("work") && !path.ends_with(sandbox::PRIVATE) {
            remove_locks(&path);
        }
    }
}

/// Returns the paths in a folder, or nothing if it cannot be listed.
fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn newest_first(folder: &Path) -> Vec<PathBuf> {
    let mut paths = entries(folder);
    paths.sort_by_cached_key(|path| std::cmp::Reverse(path.metadata().and_then(|file| file.modified()).ok()));
    paths
}

async fn remove_folder(folder: PathBuf) -> Result<()> {
    in_background(move || remove_folder_now(&folder)).await
}

fn remove_folder_now(folder: &Path) -> Result<()> {
    if !folder.exists() || fs::remove_dir_all(folder).is_ok() {
        return Ok(());
    }
    // Some tools, such as Go's, make their folders read-only.
    let _ = std::process::Command::new("chmod").args(["-R", "u+rwx"]).arg(folder).output();
    fs::remove_dir_all(folder).map_err(on_disk(folder))
}

/// Runs blocking work on another thread. The runner's one thread also renews every lease, so nothing slow may run on
/// it.
async fn in_background<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()))
}

/// Runs short work as [`in_background`] does, but never lets it go on alone: dropping the future blocks until it has
/// ended.
async fn to_completion<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    struct WaitForEnd(std::sync::mpsc::Receiver<()>);
    impl Drop for WaitForEnd {
        fn drop(&mut self) {
            let _ = self.0.recv();
        }
    }
    let (at_work, end) = std::sync::mpsc::channel();
    let _end = WaitForEnd(end);
    in_background(move || {
        let _at_work = at_work;
        work()
    })
    .await
}

/// Returns the last line of a child's standard error, short and with secrets removed, unless it printed nothing.
fn last_error_line(output: &std::process::Output) -> Option<String> {
    let said = Scrubber::default().scrub(&String::from_utf8_lossy(&output.stderr));
    said.trim_end().lines().last().map(|line| text::line(line, 300))
}

/// Returns twelve random hex digits.
fn new_name() -> String {
    format!("{:012x}", fastrand::u64(..1 << 48))
}

/// Returns a function that turns an I/O error at `path` into an error for the user.
fn on_disk(path: &Path) -> impl Fn(std::io::Error) -> Error + use<> {
    let hint = format!("Check the disk, and the permissions of {}.", path.display());
    move |cause| Error::new(Code::HostError, format!("the runner cannot use its folder: {cause}")).hint(hint.clone())
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_disk_with_too_little_room_is_named() {
        let folder = std::env::temp_dir();
        assert!(check_is_free(&folder, 1).is_ok());
        assert_eq!(check_is_free(&folder, u64::MAX).unwrap_err().message, "the runner's disk is nearly full");
    }

    #[test]
    fn files_are_listed_newest_first() {
        let folder = tempfile::tempdir().unwrap();
        for (name, second) in [("a", 3), ("b", 1), ("c", 2)] {
            let file = fs::File::create(folder.path().join(name)).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(second)).unwrap();
        }
        assert_eq!(newest_first(folder.path()), ["a", "c", "b"].map(|name| folder.path().join(name)));
    }
}
