//! Fills a build cache from a workspace, and new workspaces from the cache. Each gets a copy of its own, so nothing
//! that runs in one can reach the cache or another.
//!
//! Under bubblewrap every workspace shows at one path, and a repository has one cache. Otherwise a workspace takes the
//! first free place of `w0`, `w1` and so on, and each place has its cache.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use rules::model::{CommitSha, digest};
use rules::runner::build_cache::{CacheRecord, ChangedName, Warmth};
use rules::runner::environment::{configures_builds, names_paths_to_read};
use rules::sandbox::mechanism::Mechanism;
use rules::settings::Runner;
use tokio::sync::Mutex;

use super::cache_folder::{CACHES, CacheFolder, Stored};
use super::mirror::LocalMirror;
use super::processes::MARKER_VARIABLE;
use super::sandbox::{Role, RoleFolders};
use super::trees::Difference;
use super::workspace::{LocalWorkspace, Place};
use super::{git, in_background, last_error_line, new_name, on_disk};
use crate::error::{Code, Error, Result};
use crate::workshop::{BuildCache, Checkout, Mirror, Seed, Tree, Workspace, ref_of};

/// The folders of a home in which package managers keep downloads, and nothing that was built from the project or that
/// counts as installed.
#[rustfmt::skip]
const DOWNLOADS: [&str; 14] = [
    ".cargo/registry", ".cargo/git", ".npm/_cacache", ".cache/uv", ".cache/pip", ".cache/pypoetry/cache",
    ".cache/pypoetry/artifacts", ".cache/yarn", ".yarn/berry/cache", ".local/share/pnpm/store", ".cache/ms-playwright",
    ".gradle/caches/modules-2", ".gradle/wrapper", "go/pkg/mod",
];

pub struct LocalBuildCache {
    mirror: LocalMirror,
    place: Rc<Place>,
    folder: CacheFolder,
}

impl LocalBuildCache {
    pub async fn new(mirror: &LocalMirror, settings: &Runner) -> Result<Self> {
        let machine = &mirror.machine;
        let mechanism = machine.confinement(settings).await?.mechanism;
        let place =
            if mechanism == Some(Mechanism::Bubblewrap) { mirror.new_place() } else { mirror.first_free_place() };
        let mut variables = machine.user.variables();
        variables.retain(|name, _| name == "PATH" || configures_builds(name) || names_paths_to_read(name));
        let work = RoleFolders::new(&place.folder, Role::Command).as_seen_under(mechanism).work;
        let Runner { setup_command, verify_command, wrapper_command, sandbox, agent_env, .. } = settings;
        let surroundings = format!("{work:?} {sandbox:?} {agent_env:?} {variables:?}");
        let id = digest(&[&mirror.origin.base, setup_command, verify_command, wrapper_command, &surroundings]);
        Ok(Self { mirror: mirror.clone(), place, folder: CacheFolder(machine.folder.join(CACHES).join(id)) })
    }

    async fn differences(&self, from: &CommitSha, to: &CommitSha) -> Result<Vec<Difference>> {
        self.mirror.differences(&Tree(from.to_string()), &Tree(to.to_string())).await
    }

    async fn new_workspace(&self, checkout: Checkout<'_>) -> Result<LocalWorkspace> {
        let making = async || self.mirror.new_workspace_at(Rc::clone(&self.place), checkout).await;
        Ok(self.mirror.retry_after_repair(making).await?)
    }

    /// Copies the seed into the workspace, and dates its files. Gives false if the cache is not as it was sealed.
    async fn fill(
        &self,
        workspace: &LocalWorkspace,
        commit: &CommitSha,
        stored: Stored,
        warmth: Warmth,
    ) -> Result<bool> {
        let cached = RoleFolders::new(&self.folder.files(), Role::Command);
        let own = RoleFolders::new(&workspace.folder, Role::Command);
        own.create()?;
        let mut changed = Vec::new();
        let mut is_copied = true;
        if warmth == Warmth::Built {
            changed.extend(self.differences(&stored.record.base, commit).await?.into_iter().map(|file| file.path));
            is_copied = self.copy_contents(&self.folder.files(), &workspace.folder).await.is_ok();
        } else {
            for path in DOWNLOADS.iter().filter(|path| is_real_folder(&cached.home.join(path))) {
                is_copied &= self.copy_contents(&cached.home.join(path), &own.home.join(path)).await.is_ok();
            }
        }
        // This comes after the copy, so that it also covers the time of the copy.
        let folder = self.folder.clone();
        let Stored { seal, sealed_at, .. } = stored;
        if !is_copied || !in_background(move || folder.is_intact(&seal)).await {
            return Ok(false);
        }
        // Some tools count whole seconds, and the clock may have been set back.
        workspace.date_files(changed, Timestamp::now().max(sealed_at + SignedDuration::from_secs(1))).await?;
        Ok(true)
    }

    /// Copies all that is in one folder into another, with times, modes and links. Where the disk can, they share
    /// blocks.
    async fn copy_contents(&self, from: &Path, to: &Path) -> Result<()> {
        fs::create_dir_all(to).map_err(on_disk(to))?;
        let mut copy = tokio::process::Command::new("cp");
        copy.arg("-a").args([from.join("."), to.into()]).kill_on_drop(true);
        copy.env(MARKER_VARIABLE, format!("{}copy", self.mirror.machine.profile_marker));
        let output = copy.output().await.map_err(on_disk(to))?;
        if output.status.success() {
            return Ok(());
        }
        let said = last_error_line(&output).unwrap_or_default();
        Err(Error::new(Code::HostError, format!("a build cannot be copied: {said}")))
    }

    /// Moves the work tree's ignored files and the commands' home aside, and copies them into the cache. A copy has no
    /// hard link to a file elsewhere.
    async fn take_from(&self, workspace: &LocalWorkspace) -> Result<()> {
        let made = workspace.ignored().await?;
        let draft = workspace.folder.join(new_name());
        let from = RoleFolders::new(&workspace.folder, Role::Command);
        let to = RoleFolders::new(&draft, Role::Command);
        from.create()?;
        let moving = move || {
            let paths = made.iter().map(|path| Path::new(OsStr::from_bytes(path)).components().as_path());
            let in_work_tree = paths.map(|path| (from.work.join(path), to.work.join(path)));
            in_work_tree.chain([(from.home.clone(), to.home.clone())]).try_for_each(|(from, to)| {
                fs::create_dir_all(to.parent().expect("it lies in the draft")).and_then(|()| fs::rename(from, to))
            })
        };
        in_background(moving).await.map_err(on_disk(&draft))?;
        self.copy_contents(&draft, &self.folder.files()).await
    }

    async fn on_folder(&self, work: impl FnOnce(CacheFolder) -> Result<()> + Send + 'static) -> Result<()> {
        let folder = self.folder.clone();
        in_background(move || work(folder)).await
    }
}

/// Whether the base's build has made a file where the commit has this one, or has one of its folders.
fn is_taken_in(cached_work: &Path, path: &[u8]) -> bool {
    let path = Path::new(OsStr::from_bytes(path));
    path.ancestors().any(|part| cached_work.join(part).symlink_metadata().is_ok_and(|it| part == path || !it.is_dir()))
}

/// Whether the path is a folder, and no link leads to it.
fn is_real_folder(path: &Path) -> bool {
    path.is_dir() && path.canonicalize().is_ok_and(|real| real == path)
}

#[async_trait(?Send)]
impl BuildCache for LocalBuildCache {
    fn lock(&self) -> Arc<Mutex<()>> {
        Arc::clone(self.mirror.machine.cache_locks.borrow_mut().entry(self.folder.0.clone()).or_default())
    }

    async fn record(&self) -> Result<Option<CacheRecord>> {
        let Some(Stored { record, .. }) = self.folder.stored() else { return Ok(None) };
        let tip = CommitSha::new(ref_of(&self.mirror.origin.base));
        let is_merged = self.mirror.has(&record.base).await? && self.mirror.contains(&tip, &record.base).await?;
        Ok(is_merged.then_some(record))
    }

    async fn changed_names(&self, from: &CommitSha, to: &CommitSha) -> Result<Vec<ChangedName>> {
        let cached = RoleFolders::new(&self.folder.files(), Role::Command);
        let name = |Difference { path, before, after }| ChangedName {
            path: git::lossy_text(&path),
            is_plain: after.is_file()
                && (before.mode == after.mode || before.is_absent() && !is_taken_in(&cached.work, &path)),
        };
        Ok(self.differences(from, to).await?.into_iter().map(name).collect())
    }

    async fn check_out_cold(&self, checkout: Checkout<'_>) -> Result<Box<dyn Workspace>> {
        let workspace = self.new_workspace(checkout).await?;
        match workspace.date_files(Vec::new(), Timestamp::now()).await {
            Ok(()) => Ok(Box::new(workspace)),
            Err(error) => workspace.remove().await.and(Err(error)),
        }
    }

    async fn check_out_warm(&self, checkout: Checkout<'_>, seed: &Seed) -> Result<Option<Box<dyn Workspace>>> {
        let Some(stored) = self.folder.stored().filter(|stored| stored.record == seed.record) else { return Ok(None) };
        self.folder.note_use();
        let mut workspace = self.new_workspace(checkout).await?;
        workspace.build_bytes = Some(stored.seal.bytes);
        let is_filled = self.fill(&workspace, checkout.commit, stored, seed.warmth).await;
        if matches!(is_filled, Ok(true)) {
            return Ok(Some(Box::new(workspace)));
        }
        workspace.remove().await.and(is_filled)?;
        self.restrict(&seed.record, None).await.map(|()| None)
    }

    async fn store(&self, record: CacheRecord) -> Result<()> {
        let workspace = LocalWorkspace::new(self.mirror.clone(), Rc::clone(&self.place));
        self.on_folder(|folder| folder.discard()).await?;
        let taken = self.take_from(&workspace).await;
        self.on_folder(|folder| {
            taken.and_then(|()| folder.seal(record.clone())).or_else(|error| folder.empty(record).and(Err(error)))
        })
        .await
    }

    async fn restrict(&self, record: &CacheRecord, limit: Option<Warmth>) -> Result<()> {
        let Some(mut stored) = self.folder.stored().filter(|stored| stored.record == *record) else { return Ok(()) };
        self.on_folder(move |folder| match limit {
            None => folder.discard(),
            Some(Warmth::Cold) => folder.empty(stored.record),
            Some(limit) => {
                stored.record.limit = limit;
                folder.write(&stored)
            }
        })
        .await
    }
}
