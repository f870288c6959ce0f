//! What every job has: its settings, its ways to the forge and to git, and an order to stop.

use std::cell::Cell;

use jiff::{SignedDuration, Timestamp};
use rules::budget::Limit;
use rules::model::{IssueNumber, PullNumber, Subject};
use rules::runner::scheduler::{Conditions, Progress};
use rules::runner::stuck::Hitch;
use rules::settings::Queue;
use rules::text::KnownSecrets;
use tokio::sync::{mpsc, watch};

use super::git::Git;
use super::machine::Machine;
use super::stop::{Flow, Stop};
use super::stuck;
use super::warm::CacheFindings;
use crate::engine::ForgeSession;
use crate::env::Env;
use crate::error::Result;
use crate::forge::Patience;

/// The pauses between retries, in seconds. An agent's work has been paid for, so an outage of a few minutes is waited
/// out.
const PAUSES_BETWEEN_TRIES: [i64; 6] = [2, 5, 15, 30, 60, 120];

/// The tools of one running job. It shares nothing that it could change with other jobs.
pub struct Job<'j> {
    pub machine: Machine<'j>,
    /// It keeps the settings that the job was started under.
    pub env: Env<'j>,
    pub queue: Queue,
    /// Its issue, or its queue if it is a probe or a sweep.
    pub subject: Subject,
    pub stop: Stop,
    /// Whether its next agent or command replaces the last transcript, and does not add to it.
    pub starts_transcript: Cell<bool>,
    pub caches: CacheFindings,
    progress: mpsc::UnboundedSender<Progress>,
    conditions: watch::Receiver<Conditions>,
    /// How far the forge's clock is ahead of ours.
    forge_ahead: Cell<SignedDuration>,
}

impl<'j> Job<'j> {
    pub fn new(
        machine: Machine<'j>,
        env: Env<'j>,
        queue: Queue,
        subject: Subject,
        stop: Stop,
        progress: mpsc::UnboundedSender<Progress>,
        conditions: watch::Receiver<Conditions>,
    ) -> Self {
        let starts_transcript = Cell::new(false);
        Self {
            machine,
            env,
            queue,
            subject,
            stop,
            starts_transcript,
            caches: CacheFindings::default(),
            progress,
            conditions,
            forge_ahead: Cell::default(),
        }
    }

    /// Opens a session with the forge for one step.
    pub fn session(&self) -> Result<ForgeSession<'_>> {
        ForgeSession::open(&self.env, Patience::Tool)
    }

    /// Opens the queue's mirror, and sets [`Self::forge_now`] by the forge's clock.
    pub async fn git(&self) -> Result<Git<'j>> {
        let session = self.session()?;
        let git = Git::open(self.machine.workshop, &self.env, session.lookup(&self.queue)).await?;
        self.forge_ahead.set(session.forge().pace().now().duration_since(self.env.now()));
        Ok(git)
    }

    /// The time on the forge's clock, which other machines compare our commits' dates with. Call [`Self::git`] first.
    pub fn forge_now(&self) -> Timestamp {
        self.env.now() + self.forge_ahead.get()
    }

    /// See [`Machine::secrets`].
    pub fn secrets(&self) -> KnownSecrets {
        self.machine.secrets(&self.env, &self.queue)
    }

    /// See [`Machine::public`].
    pub fn public(&self, text: &str) -> String {
        self.machine.public(&self.env, &self.queue, text)
    }

    /// Does `step`, and repeats it for a few minutes while it fails with an outage. It must be safe to repeat.
    pub async fn with_retries<T>(&self, mut step: impl AsyncFnMut() -> Result<T>) -> Flow<T> {
        for seconds in PAUSES_BETWEEN_TRIES {
            match step().await {
                Err(error) if error.code.is_transient() => {
                    self.stop.unless_ordered(self.env.clock.sleep(SignedDuration::from_secs(seconds))).await?;
                }
                done => return Ok(done?),
            }
        }
        Ok(step().await?)
    }

    /// Prints a line about the job's issue. A probe and a sweep are silent.
    pub fn say(&self, what: &str) {
        if let Some(issue) = self.subject.issue() {
            self.machine.say(&self.env, &format!("{issue} {what}"));
        }
    }

    /// Prints the step that begins, and shows it in `status`.
    pub fn enter_step(&self, step: &str) {
        self.say(step);
        self.report(Progress::Step(step.to_owned()));
    }

    /// Sends a report to the scheduler.
    pub fn report(&self, progress: Progress) {
        // The receiver lives as long as the job.
        let _ = self.progress.send(progress);
    }

    /// Counts a try at the job's issue that got nowhere. One that the runner's own stop has cut short does not count.
    pub async fn note_hitch(&self, pull: Option<PullNumber>, hitch: Hitch<'_>) {
        if let (Some(issue), Ok(session)) = (self.subject.issue(), self.session()) {
            let _ = self.stop.unless_ordered(stuck::note_hitch(&session, &self.queue, issue.number, pull, hitch)).await;
        }
    }

    /// Whether some job is working on that issue of the queue's repository.
    pub fn is_any_job_on(&self, issue: IssueNumber) -> bool {
        self.conditions.borrow().busy_issues.contains(&self.queue.repo.issue(issue))
    }

    /// The queue's daily limit, if it is reached.
    pub async fn daily_limit(&self) -> Option<Limit> {
        // This lets the scheduler count what the job has just reported.
        tokio::task::yield_now().await;
        self.conditions.borrow().daily_limits.get(&self.queue.name).copied()
    }

    /// Waits until the queue's daily limit is reached, by whichever agent.
    pub async fn wait_for_daily_limit(&self) -> Limit {
        let name = &self.queue.name;
        let mut conditions = self.conditions.clone();
        let reached = conditions.wait_for(|conditions| conditions.daily_limits.contains_key(name)).await;
        reached.expect("the scheduler outlives its jobs").daily_limits[name]
    }
}
