//! Fills a build cache from a workspace, and new workspaces from the cache. Each gets a copy of its own, so nothing
//! that runs in one can reach the cache or another.
//!
//! Under bubblewrap every workspace shows at one path, and a repository has one cache. Otherwise a workspace takes the
//! first free place of `w0`, `w1` and so on, and each place has its cache.

use std::cell::RefCell;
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

use super::cache_folder::{CACHES, CacheFolder, Extra, Source, Stored};
use super::copying::copy_contents;
use super::file_times::Edit;
use super::mirror::LocalMirror;
use super::sandbox::{Role, RoleFolders};
use super::spare_copy::SpareCopy;
use super::trees::Difference;
use super::workspace::{LocalWorkspace, Place};
use super::{git, in_background, new_name, on_disk};
use crate::error::Result;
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
    /// How the files of its present workspace were dated.
    edits: RefCell<Vec<Edit>>,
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
        let folder = CacheFolder(machine.folder.join(CACHES).join(id));
        Ok(Self { mirror: mirror.clone(), place, folder, edits: RefCell::default() })
    }

    fn folder_of(&self, seed: &Seed) -> CacheFolder {
        if seed.latest.is_some() { self.folder.extra(Extra::Latest) } else { self.folder.clone() }
    }

    /// Returns what is stored about the seed, unless something else has taken its place.
    fn stored(&self, seed: &Seed) -> Option<Stored> {
        let source = seed.latest.clone().map_or(Source::Base, Source::Merged);
        self.folder_of(seed).stored().filter(|stored| stored.record == seed.record && stored.source == source)
    }

    fn tip(&self) -> CommitSha {
        CommitSha::new(ref_of(&self.mirror.origin.base))
    }

    async fn is_on_base(&self, commit: &CommitSha) -> Result<bool> {
        Ok(self.mirror.has(commit).await? && self.mirror.contains(&self.tip(), commit).await?)
    }

    /// Makes the next build the latest, if the base now has just the files that it was built from. It is not enough
    /// that the base's history has them: a pull request brings along the rounds that its reviewer has rejected.
    async fn promote_next(&self) -> Result<()> {
        let next = self.folder.extra(Extra::Next);
        if next.stored().is_none() {
            return Ok(());
        }
        let tip = self.mirror.read_commit(&self.tip()).await?.sha;
        let merged = Source::Verified(self.mirror.tree_of(&tip).await?);
        // Nothing is awaited from here on, so no other job comes between.
        let Some(stored) = next.stored().filter(|stored| stored.source == merged) else { return Ok(()) };
        let promoted = Stored { source: Source::Merged(tip), ..stored };
        // Jobs know a build by its commit, so no other may take its place.
        let latest = self.folder.extra(Extra::Latest).stored();
        if latest.is_some_and(|latest| latest.record == promoted.record && latest.source == promoted.source) {
            return Ok(());
        }
        // A build that cannot be moved costs only time.
        let _ = next.write(&promoted).and_then(|()| self.replace_extra(Extra::Latest, &next));
        Ok(())
    }

    fn replace_extra(&self, extra: Extra, new: &CacheFolder) -> Result<()> {
        let CacheFolder(place) = self.folder.extra(extra);
        self.mirror.machine.housekeeping.throw_away(&place);
        fs::rename(&new.0, &place).map_err(on_disk(&place))
    }

    async fn differences(&self, from: &CommitSha, to: &CommitSha) -> Result<Vec<Difference>> {
        self.mirror.differences(&Tree(from.to_string()), &Tree(to.to_string())).await
    }

    async fn new_workspace(&self, checkout: Checkout<'_>) -> Result<LocalWorkspace> {
        let making = async || self.mirror.new_workspace_at(Rc::clone(&self.place), checkout).await;
        Ok(self.mirror.retry_after_repair(making).await?)
    }

    /// Copies the seed into the workspace, and dates its files. Gives false if the cache is not as it was sealed.
    async fn fill(&self, workspace: &LocalWorkspace, commit: &CommitSha, seed: &Seed, stored: Stored) -> Result<bool> {
        let folder = self.folder_of(seed);
        let cached = RoleFolders::new(&folder.files(), Role::Command);
        let own = RoleFolders::new(&workspace.folder, Role::Command);
        let spare = SpareCopy::of(&self.mirror.machine, &self.folder);
        let Stored { seal, sealed_at, mut edits, .. } = stored.clone();
        let mut is_copied = true;
        if seed.warmth == Warmth::Built {
            is_copied = spare.move_into(&workspace.folder, &stored).await
                || self.copy_contents(&folder.files(), &workspace.folder).await.is_ok();
            self.copy_ahead(seed);
            let paths = self.differences(seed.commit(), commit).await?.into_iter().map(|file| file.path).collect();
            // Some tools count whole seconds, and the clock may have been set back.
            edits.push(Edit { paths, at: Timestamp::now().max(sealed_at + SignedDuration::from_secs(1)) });
        } else {
            own.create()?;
            for path in DOWNLOADS.iter().filter(|path| is_real_folder(&cached.home.join(path))) {
                is_copied &= self.copy_contents(&cached.home.join(path), &own.home.join(path)).await.is_ok();
            }
        }
        // This comes after the copy, so that it also covers the time of the copy. A spare needs it too, since the
        // seed was chosen by the original's files.
        if !is_copied || !in_background(move || folder.is_intact(&seal)).await {
            return Ok(false);
        }
        edits.retain(|edit| !edit.paths.is_empty());
        self.edits.replace(edits.clone());
        workspace.date_files(edits).await?;
        Ok(true)
    }

    async fn copy_contents(&self, from: &Path, to: &Path) -> Result<()> {
        copy_contents(from, to, &self.mirror.machine.profile_marker).await
    }

    /// Moves the ignored files and the commands' home of the present workspace aside, into the form of a cache.
    async fn take_build(&self) -> Result<CacheFolder> {
        let workspace = LocalWorkspace::new(self.mirror.clone(), Rc::clone(&self.place));
        let made = workspace.ignored().await?;
        let draft = CacheFolder(workspace.folder.join(new_name()));
        let from = RoleFolders::new(&workspace.folder, Role::Command);
        let to = RoleFolders::new(&draft.files(), Role::Command);
        from.create()?;
        to.create()?;
        let moving = move || {
            let paths = made.iter().map(|path| Path::new(OsStr::from_bytes(path)).components().as_path());
            let in_work_tree = paths.map(|path| (from.work.join(path), to.work.join(path)));
            in_work_tree.chain([(from.home.clone(), to.home.clone())]).try_for_each(|(from, to)| {
                fs::create_dir_all(to.parent().expect("it lies in the draft")).and_then(|()| fs::rename(from, to))
            })
        };
        in_background(moving).await.map_err(on_disk(&draft.0))?;
        Ok(draft)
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
        self.mirror.machine.lock_of(&self.folder)
    }

    async fn record(&self) -> Result<Option<CacheRecord>> {
        let Some(Stored { record, .. }) = self.folder.stored() else { return Ok(None) };
        Ok(self.is_on_base(&record.base).await?.then_some(record))
    }

    async fn latest(&self, record: &CacheRecord) -> Result<Option<CommitSha>> {
        self.promote_next().await?;
        match self.folder.extra(Extra::Latest).stored() {
            Some(Stored { record: own, source: Source::Merged(commit), .. }) if own == *record => {
                Ok(self.is_on_base(&commit).await?.then_some(commit))
            }
            _ => Ok(None),
        }
    }

    async fn changed_names(&self, seed: &Seed, commit: &CommitSha) -> Result<Vec<ChangedName>> {
        let cached = RoleFolders::new(&self.folder_of(seed).files(), Role::Command);
        let name = |Difference { path, before, after }| ChangedName {
            path: git::lossy_text(&path),
            is_plain: after.is_file()
                && (before.mode == after.mode || before.is_absent() && !is_taken_in(&cached.work, &path)),
        };
        Ok(self.differences(seed.commit(), commit).await?.into_iter().map(name).collect())
    }

    async fn check_out_cold(&self, checkout: Checkout<'_>) -> Result<Box<dyn Workspace>> {
        let workspace = self.new_workspace(checkout).await?;
        match workspace.date_files(Vec::new()).await {
            Ok(()) => Ok(Box::new(workspace)),
            Err(error) => workspace.remove().await.and(Err(error)),
        }
    }

    async fn check_out_warm(&self, checkout: Checkout<'_>, seed: &Seed) -> Result<Option<Box<dyn Workspace>>> {
        let Some(stored) = self.stored(seed) else { return Ok(None) };
        self.folder.note_use();
        let mut workspace = self.new_workspace(checkout).await?;
        workspace.build_bytes = Some(stored.seal.bytes);
        let is_filled = self.fill(&workspace, checkout.commit, seed, stored).await;
        if matches!(is_filled, Ok(true)) {
            return Ok(Some(Box::new(workspace)));
        }
        workspace.remove().await.and(is_filled)?;
        self.restrict(seed, None).await.map(|()| None)
    }

    fn copy_ahead(&self, seed: &Seed) {
        if let Some(stored) = self.stored(seed).filter(|_| seed.warmth == Warmth::Built) {
            SpareCopy::of(&self.mirror.machine, &self.folder).start(self.folder_of(seed), stored);
        }
    }

    async fn store(&self, record: CacheRecord) -> Result<()> {
        self.on_folder(|folder| folder.discard()).await?;
        let copied = match self.take_build().await {
            // A copy has no hard link to a file elsewhere.
            Ok(draft) => self.copy_contents(&draft.files(), &self.folder.files()).await,
            Err(error) => Err(error),
        };
        self.on_folder(|folder| {
            let sealed = copied.and_then(|()| folder.seal(record.clone(), Source::Base, Vec::new()));
            sealed.or_else(|error| folder.empty(record).and(Err(error)))
        })
        .await
    }

    async fn hold_until_merged(&self, commit: &CommitSha, seed: &Seed) -> Result<()> {
        self.promote_next().await?;
        let bytes = self.folder.stored().filter(|stored| stored.record == seed.record).map(|stored| stored.seal.bytes);
        if seed.warmth < Warmth::Built || !bytes.is_some_and(|bytes| self.mirror.machine.has_room_for_copy(bytes)) {
            return Ok(());
        }
        let source = Source::Verified(self.mirror.tree_of(commit).await?);
        let (record, edits) = (seed.record.clone(), self.edits.take());
        let draft = self.take_build().await?;
        let (examined, sealed) = (draft.clone(), draft.clone());
        if in_background(move || examined.has_outside_link()).await? {
            return Ok(());
        }
        in_background(move || sealed.seal(record, source, edits)).await?;
        self.replace_extra(Extra::Next, &draft)
    }

    async fn restrict(&self, seed: &Seed, limit: Option<Warmth>) -> Result<()> {
        let Some(mut stored) = self.stored(seed) else { return Ok(()) };
        let folder = self.folder_of(seed);
        let limit = limit.filter(|_| seed.latest.is_none());
        in_background(move || match limit {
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
