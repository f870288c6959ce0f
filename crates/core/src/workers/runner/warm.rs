//! Gives a job's workspaces a start from the base's build, and builds the base when that is due.
//!
//! Only a build of the base's files is ever used. A failure with a cache counts once the cache's own base has passed
//! with it.

use std::cell::RefCell;

use rules::model::CommitSha;
use rules::runner::build_cache::{CacheRecord, Drift, Warmth, warmth_for};
use rules::runner::outcome::Halt;
use rules::runner::wording::Pass;

use super::git::Git;
use super::job::Job;
use super::stop::Flow;
use super::verify::{Failure, Purpose};
use crate::error::Result;
use crate::workshop::{BuildCache, Checkout, Seed, Workspace};

const BUILDING: &str = "building the base";
/// How often one piece of work starts again because of its cache. After that it runs cold.
pub const MOST_SEEDS: usize = 3;

/// What a job has found out about build caches.
#[derive(Default)]
pub struct CacheFindings {
    passed: RefCell<Vec<(Control, Pass)>>,
    /// The base's commits whose build has failed.
    failed_bases: RefCell<Vec<CommitSha>>,
}

impl CacheFindings {
    /// Has each control run again when it is next needed.
    pub fn forget_passes(&self) {
        self.passed.take();
    }
}

/// A run of one of the base's commits, which shows whether another commit is to blame for failing with the same seed.
/// That some change passes would not show it, since that may have rebuilt just what is broken.
#[derive(Clone, PartialEq)]
pub struct Control {
    pub commit: CommitSha,
    /// With none, it builds from nothing.
    pub seed: Option<Seed>,
}

impl Control {
    fn of_own_commit(seed: &Seed) -> Self {
        Self { commit: seed.commit().clone(), seed: Some(seed.clone()) }
    }
}

pub enum ControlEnd {
    Passed(Pass),
    FailedTwice,
    SeedIsGone,
}

/// What has come of bringing a cache up to date.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BaseBuild {
    NotDue,
    Passed,
    Failed,
}

/// Makes a job's workspaces, one at a time.
pub struct Builder<'b> {
    job: &'b Job<'b>,
    git: &'b Git<'b>,
    base: &'b CommitSha,
    /// There is none for a queue with no commands.
    cache: Option<Box<dyn BuildCache>>,
}

impl<'b> Builder<'b> {
    pub async fn new(job: &'b Job<'b>, git: &'b Git<'b>, base: &'b CommitSha) -> Flow<Self> {
        let settings = &job.queue.runner;
        let has_commands = !settings.setup_command.is_empty() || !settings.verify_command.is_empty();
        let cache = if has_commands { job.stop.run(git.mirror.build_cache(settings)).await? } else { None };
        Ok(Self { job, git, base, cache })
    }

    /// Builds the base into the cache, if that is due. A job that comes meanwhile waits for this build.
    pub async fn update_cache(&self) -> Flow<BaseBuild> {
        let job = self.job;
        let Some(cache) = self.cache.as_deref() else { return Ok(BaseBuild::NotDue) };
        if job.caches.failed_bases.borrow().contains(self.base) {
            return Ok(BaseBuild::Failed);
        }
        let _guard = job.stop.unless_ordered(cache.lock().lock_owned()).await?;
        let seed = match cache.record().await? {
            Some(record) => match record.rebuild_from(self.drift(cache, &record).await?, job.env.now()) {
                Some(warmth) => Some(Seed { record, latest: None, warmth }),
                None => return Ok(BaseBuild::NotDue),
            },
            None => None,
        };
        if self.build_base(cache, seed).await?.is_none() {
            return Ok(BaseBuild::Passed);
        }
        job.caches.failed_bases.borrow_mut().push(self.base.clone());
        Ok(BaseBuild::Failed)
    }

    /// Starts to copy the build that the next job on this base will begin with.
    pub async fn copy_ahead(&self) -> Flow<()> {
        if let Some(cache) = self.cache.as_deref()
            && let Some(record) = cache.record().await?
        {
            cache.copy_ahead(&self.seed_for(cache, record, self.base).await?);
        }
        Ok(())
    }

    /// Runs both commands on the base from nothing, and halts the job with a fault if they fail. If they pass, that
    /// becomes the cache.
    pub async fn check_base_cold(&self) -> Flow<()> {
        let failure = match self.cache.as_deref() {
            Some(cache) => {
                let _guard = self.job.stop.unless_ordered(cache.lock().lock_owned()).await?;
                self.build_base(cache, None).await?
            }
            None => self.try_out(Purpose::CheckBase, self.base).await?,
        };
        if let Some(failure) = failure {
            return Err(Halt::Fault(failure.of_base()));
        }
        self.job.caches.failed_bases.borrow_mut().retain(|base| base != self.base);
        Ok(())
    }

    /// Runs both commands once on `commit`, and gives the first failure.
    pub async fn try_out(&self, purpose: Purpose, commit: &CommitSha) -> Flow<Option<Failure>> {
        let mut seeds_left = MOST_SEEDS;
        loop {
            let (workspace, seed) = self.check_out(self.trial_of(commit), &mut seeds_left).await?;
            let failure = self.job.set_up_and_verify(&*workspace, purpose.step()).await;
            if matches!(failure, Ok(None)) && purpose == Purpose::Verify {
                self.hold_until_merged(commit, seed.as_ref()).await;
            }
            let failure = workspace.remove().await.map_err(Into::into).and(failure)?;
            let Some(seed) = seed else { return Ok(failure) };
            let Some(failure) = failure else {
                if seed.commit() == commit {
                    self.job.caches.passed.borrow_mut().push((Control::of_own_commit(&seed), Pass::FirstTime));
                }
                return Ok(None);
            };
            if self.test(&seed).await? {
                return Ok(Some(Failure { seed: Some(seed), ..failure }));
            }
        }
    }

    /// Runs the control, unless it has passed in this job. A failure is run again. `step` is its name in `status`.
    pub async fn run_control(&self, control: Control, step: &str) -> Flow<ControlEnd> {
        if let Some(pass) = self.known_pass(&control) {
            return Ok(ControlEnd::Passed(pass));
        }
        let job = self.job;
        let checkout = self.trial_of(&control.commit);
        for pass in [Pass::FirstTime, Pass::SecondTime] {
            let workspace = match self.cache.as_deref().zip(control.seed.as_ref()) {
                Some((cache, seed)) => job.stop.run(cache.check_out_warm(checkout, seed)).await?,
                // With no seed left to try, it is cold.
                None => Some(self.check_out(checkout, &mut 0).await?.0),
            };
            let Some(workspace) = workspace else { return Ok(ControlEnd::SeedIsGone) };
            let failure = job.set_up_and_verify(&*workspace, step).await;
            if workspace.remove().await.map_err(Into::into).and(failure)?.is_none() {
                job.caches.passed.borrow_mut().push((control, pass));
                return Ok(ControlEnd::Passed(pass));
            }
        }
        Ok(ControlEnd::FailedTwice)
    }

    /// Keeps what the present workspace has built, for the jobs after the merge of `commit`.
    async fn hold_until_merged(&self, commit: &CommitSha, seed: Option<&Seed>) {
        let Some((cache, seed)) = self.cache.as_deref().zip(seed) else { return };
        if let Ok(Err(error)) = self.job.stop.unless_ordered(cache.hold_until_merged(commit, seed)).await {
            self.job.env.warn(format!("the verified build is not cached: {}", error.message));
        }
    }

    /// Makes a workspace for an agent, and runs `setup_command` in it. Gives it with the setup's failure.
    pub async fn set_up(&self, checkout: Checkout<'_>) -> Flow<(Box<dyn Workspace>, Option<Failure>)> {
        let mut seeds_left = MOST_SEEDS;
        loop {
            let (workspace, seed) = self.check_out(checkout, &mut seeds_left).await?;
            match (self.job.set_up(&*workspace).await, seed) {
                (Ok(Some(_)), Some(seed)) if self.known_pass(&Control::of_own_commit(&seed)).is_none() => {
                    workspace.remove().await?;
                    self.test(&seed).await?;
                }
                (Ok(failure), _) => return Ok((workspace, failure)),
                (Err(halt), _) => return workspace.remove().await.map_err(Into::into).and(Err(halt)),
            }
        }
    }

    /// Makes a workspace with as much of the cache as the commit allows, and gives it with what it has started from.
    async fn check_out(
        &self,
        checkout: Checkout<'_>,
        seeds_left: &mut usize,
    ) -> Flow<(Box<dyn Workspace>, Option<Seed>)> {
        let stop = &self.job.stop;
        // Submodules and LFS files are fetched with it.
        self.job.with_retries(async || self.git.renew_token().await).await?;
        let Some(cache) = self.cache.as_deref() else {
            return Ok((stop.run(self.git.mirror.check_out(checkout)).await?, None));
        };
        while *seeds_left > 0 && Box::pin(self.update_cache()).await? != BaseBuild::Failed {
            *seeds_left -= 1;
            let Some(record) = cache.record().await? else { continue };
            let seed = self.seed_for(cache, record, checkout.commit).await?;
            if seed.warmth == Warmth::Cold {
                break;
            }
            if let Some(workspace) = stop.run(cache.check_out_warm(checkout, &seed)).await? {
                return Ok((workspace, Some(seed)));
            }
        }
        Ok((stop.run(cache.check_out_cold(checkout)).await?, None))
    }

    /// Chooses the latest build if the commit may have all of it, and otherwise the record's own.
    async fn seed_for(&self, cache: &dyn BuildCache, record: CacheRecord, commit: &CommitSha) -> Result<Seed> {
        let own = Seed { latest: None, warmth: record.limit, record };
        if let Some(merged) = cache.latest(&own.record).await? {
            let latest = Seed { latest: Some(merged), ..own.clone() };
            if self.warmth_of(cache, &latest, commit).await? == Warmth::Built {
                return Ok(latest);
            }
        }
        Ok(Seed { warmth: self.warmth_of(cache, &own, commit).await?, ..own })
    }

    /// Runs both commands on the base, and caches the result if they pass. The caller holds the cache's lock.
    async fn build_base(&self, cache: &dyn BuildCache, seed: Option<Seed>) -> Flow<Option<Failure>> {
        let job = self.job;
        job.with_retries(async || self.git.renew_token().await).await?;
        let checkout = self.trial_of(self.base);
        let seed = seed.filter(|seed| seed.warmth > Warmth::Cold);
        let warm = match &seed {
            Some(seed) => job.stop.run(cache.check_out_warm(checkout, seed)).await?,
            None => None,
        };
        let earlier = seed.as_ref().map(|seed| &seed.record).filter(|_| warm.is_some());
        let workspace = match warm {
            Some(workspace) => workspace,
            None => job.stop.run(cache.check_out_cold(checkout)).await?,
        };
        let building = async {
            let failure = job.set_up_and_verify(&*workspace, BUILDING).await?;
            if failure.is_none() {
                job.remember_pass(&self.git.mirror.tree_of(self.base).await?)?;
                let record = CacheRecord::new(self.base.clone(), earlier, job.env.now());
                if let Err(error) = job.stop.unless_ordered(cache.store(record)).await? {
                    job.env.warn(format!("the base's build is not cached: {}", error.message));
                }
            }
            Ok(failure)
        };
        let failure = building.await;
        workspace.remove().await?;
        job.machine.workshop.trim_caches().await;
        failure
    }

    fn known_pass(&self, control: &Control) -> Option<Pass> {
        self.job.caches.passed.borrow().iter().find(|(passed, _)| passed == control).map(|&(_, pass)| pass)
    }

    /// Gives whether the seed's own commit passes with it. If not, the seed is not used again.
    async fn test(&self, seed: &Seed) -> Flow<bool> {
        let end = Box::pin(self.run_control(Control::of_own_commit(seed), "testing the build cache")).await?;
        if matches!(end, ControlEnd::FailedTwice) {
            self.job.say("the base fails with its build cache, so that is set aside");
            let cache = self.cache.as_deref().expect("the seed is from it");
            cache.restrict(seed, seed.record.limit_after_failure(seed.warmth, self.job.env.now())).await?;
        }
        Ok(matches!(end, ControlEnd::Passed(_)))
    }

    async fn drift(&self, cache: &dyn BuildCache, record: &CacheRecord) -> Result<Drift> {
        // A job that began long ago may have an older base than the cache, which it must not set back.
        if self.git.mirror.contains(&record.base, self.base).await? {
            return Ok(Drift::new(&[], Warmth::Built));
        }
        let whole = Seed { record: record.clone(), latest: None, warmth: Warmth::Built };
        self.drift_from(cache, &whole, self.base).await
    }

    async fn drift_from(&self, cache: &dyn BuildCache, seed: &Seed, commit: &CommitSha) -> Result<Drift> {
        let mirror = &self.git.mirror;
        let commits = mirror.commits_beyond(seed.commit(), commit).await?;
        let messages: Vec<_> = commits.iter().map(|commit| commit.message.as_str()).collect();
        let scripts = self.job.scripts_in(self.git, &mirror.tree_of(seed.commit()).await?).await?;
        let warmth = warmth_for(&cache.changed_names(seed, commit).await?, &self.job.queue.runner, &scripts);
        Ok(Drift::new(&messages, warmth))
    }

    /// How much of the seed the commit may start with. State such as a test database only ever goes forward, so a
    /// commit that lacks the seed's gets no build output.
    async fn warmth_of(&self, cache: &dyn BuildCache, seed: &Seed, commit: &CommitSha) -> Result<Warmth> {
        let is_later = self.git.mirror.contains(commit, seed.commit()).await?;
        let most = if is_later { self.drift_from(cache, seed, commit).await?.warmth } else { Warmth::Downloads };
        Ok(most.min(seed.warmth))
    }

    fn trial_of<'c>(&'c self, commit: &'c CommitSha) -> Checkout<'c> {
        Checkout { commit, branch: "trial", base: self.base }
    }
}
