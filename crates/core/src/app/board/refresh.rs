//! Refreshes the board's data. One call at a time reads the forge, and builds every picture that a tab could ask for.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use rules::board::Window;
use rules::look::is_fresh;
use rules::model::{Nonce, Repo};
use rules::runner::local::LocalFacts;
use rules::settings::{Queue, Settings};

use super::Haste;
use crate::app::report::add_queue;
use crate::app::views::repos_of;
use crate::engine::ForgeSession;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::forge::Patience;
use crate::views::board::{BoardBuilder, Picture};
use crate::views::fleet::Fleet;
use crate::views::known::Known;
use crate::views::report::Report;

const LOCK: &str = "board";
/// The time limit for a read of the forge, and for waiting on one. The first read of a large repository is the longest.
pub(super) const LONGEST_READ: SignedDuration = SignedDuration::from_mins(10);

/// The pictures of one moment.
pub struct Snapshot {
    pub read_at: Timestamp,
    /// A counter for each repository, which changes whenever the forge's lists have.
    pub version: Vec<u64>,
    /// The error for each repository that could not be read, and that the pictures therefore lack.
    pub refusals: BTreeMap<String, Error>,
    of_all: Vec<Picture>,
    /// The pictures of each queue, by its name. It is empty if there is just one queue.
    of_each_queue: BTreeMap<String, Vec<Picture>>,
}

impl Snapshot {
    pub fn picture(&self, queue: Option<&Queue>, window: Window) -> &Picture {
        let pictures = queue.and_then(|queue| self.of_each_queue.get(&queue.name)).unwrap_or(&self.of_all);
        pictures.iter().find(|picture| picture.figures.window == window).expect("every window is painted")
    }
}

/// The newest snapshot, and the error if a later refresh has failed.
pub struct Latest {
    pub snapshot: Arc<Snapshot>,
    pub failure: Option<Error>,
}

/// What the process keeps between calls.
#[derive(Default)]
struct Kept {
    /// The settings that the rest was found under.
    settings: Option<Settings>,
    /// What is known of each repository, by its name. The call that has the lock takes it out while it reads.
    repos: BTreeMap<String, Known>,
    snapshot: Option<Arc<Snapshot>>,
    failure: Option<Error>,
    tried_at: Option<Timestamp>,
    /// The abandoned claims as of that try.
    abandoned: Vec<Nonce>,
}

impl Kept {
    /// Whether to read the forge: the last try is old, or a runner has died or started since.
    fn is_due(&self, abandoned: &[Nonce], now: Timestamp) -> bool {
        self.abandoned != abandoned || !self.tried_at.is_some_and(|at| is_fresh(at, now))
    }

    /// The newest snapshot, or the error if no read has ever worked. Returns `None` until the first try has ended.
    fn latest(&self) -> Option<Result<Latest>> {
        match (&self.snapshot, &self.failure) {
            (Some(snapshot), failure) => Some(Ok(Latest { snapshot: Arc::clone(snapshot), failure: failure.clone() })),
            (None, failure) => failure.clone().map(Err),
        }
    }
}

/// Runs `work` on the process's cache, which is emptied first if the settings have changed.
fn with_kept<R>(env: &Env<'_>, settings: &Settings, work: impl FnOnce(&mut Kept) -> R) -> R {
    env.store.in_memory(|kept: &mut Kept| {
        if kept.settings.as_ref() != Some(settings) {
            *kept = Kept { settings: Some(settings.clone()), ..Kept::default() };
        }
        work(kept)
    })
}

/// The newest pictures, read again first if that is due. It fails only if there has never been one.
pub async fn latest(env: &Env<'_>, local: &LocalFacts, haste: Haste) -> Result<Latest> {
    let settings = env.settings()?;
    let (known, is_due) = with_kept(env, settings, |kept| (kept.latest(), kept.is_due(&local.abandoned, env.now())));
    let _lock = match known {
        Some(Ok(latest)) if haste == Haste::DrawAtOnce => return Ok(latest),
        Some(latest) if !is_due => return latest,
        Some(latest) => match env.store.try_lock(LOCK)? {
            Some(lock) => lock,
            None => return latest,
        },
        None => env.lock(LOCK, LONGEST_READ).await?,
    };

    // The call that had the lock may have done it.
    let mut repos = match with_kept(env, settings, |kept| (kept.is_due(&local.abandoned, env.now()), kept.latest())) {
        (false, Some(latest)) => return latest,
        _ => with_kept(env, settings, |kept| std::mem::take(&mut kept.repos)),
    };
    let read = Box::pin(read(env, local, &mut repos)).await;
    with_kept(env, settings, |kept| {
        kept.repos = repos;
        kept.tried_at = Some(env.now());
        kept.abandoned = local.abandoned.clone();
        kept.failure = read.as_ref().err().cloned();
        if let Ok(snapshot) = read {
            kept.snapshot = Some(Arc::new(snapshot));
        }
        kept.latest().expect("it has a picture or a failure")
    })
}

/// Reads the forge and builds a new snapshot. The page asks again in seconds, so nothing is retried here.
async fn read(env: &Env<'_>, local: &LocalFacts, repos: &mut BTreeMap<String, Known>) -> Result<Snapshot> {
    let session = ForgeSession::open(env, Patience::Tool)?;
    let mut reader = Reader { session: &session, settings: env.settings()?, local, repos, now: env.now() };
    session.forge().pace().briefly(LONGEST_READ, reader.read_all()).await
}

/// The context of one refresh.
struct Reader<'a> {
    session: &'a ForgeSession<'a>,
    settings: &'a Settings,
    local: &'a LocalFacts,
    repos: &'a mut BTreeMap<String, Known>,
    now: Timestamp,
}

impl Reader<'_> {
    /// Brings every repository up to date, and builds all pictures. A repository that is refused hides no other, but an
    /// outage fails the whole read.
    async fn read_all(&mut self) -> Result<Snapshot> {
        let all: Vec<_> = self.settings.queues.iter().collect();
        let mut readable = all.clone();
        let mut refusals = BTreeMap::new();
        for repo in repos_of(&all) {
            if let Err(error) = self.catch_up(repo).await {
                readable.retain(|queue| queue.repo != *repo);
                if error.code.is_transient() || readable.is_empty() {
                    return Err(error);
                }
                refusals.insert(repo.to_string(), error);
            }
        }
        let mut of_each_queue = BTreeMap::new();
        for queue in all.iter().filter(|_| all.len() > 1) {
            let only: Vec<_> = readable.iter().copied().filter(|other| other.name == queue.name).collect();
            of_each_queue.insert(queue.name.clone(), self.build_pictures(&only).await?);
        }
        let of_all = self.build_pictures(&readable).await?;
        let version = self.repos.values().map(|known| known.memory.changes()).collect();
        Ok(Snapshot { read_at: self.now, version, refusals, of_all, of_each_queue })
    }

    async fn catch_up(&mut self, repo: &Repo) -> Result<()> {
        let forge = self.session.forge();
        match self.repos.get_mut(repo.as_str()) {
            Some(known) => known.catch_up(forge, self.now).await?,
            None => _ = self.repos.insert(repo.to_string(), Known::read(forge, repo, self.now).await?),
        }
        Ok(())
    }

    /// Builds a picture of `queues` for each window, from the same report that `hermes issues report --since` gives.
    async fn build_pictures(&mut self, queues: &[&Queue]) -> Result<Vec<Picture>> {
        let mut pictures = Vec::new();
        for window in Window::ALL {
            let mut report = Report::default();
            report.since = self.now - window.length();
            for queue in queues {
                let known = self.repos.get_mut(queue.repo.as_str()).expect("it was read");
                let fleet = Fleet::new(self.settings, &known.history, report.since);
                add_queue(self.session, queue, &fleet, self.local, &mut known.memory, &mut report).await?;
            }
            pictures.push(BoardBuilder { window, queues, repos: self.repos, report }.build(self.settings));
        }
        Ok(pictures)
    }
}
