//! What every job has: its settings, its ways to the forge and to git, and an order to stop.

use std::cell::{Cell, RefCell};
use std::pin::pin;
use std::rc::Rc;

use futures_util::future::{Either, select};
use jiff::{SignedDuration, Timestamp};
use rules::model::{CommitSha, IssueKey};
use rules::runner::outcome::Halt;
use rules::runner::status::AtWork;
use rules::settings::Queue;
use rules::text::KnownSecrets;
use secrecy::ExposeSecret;
use tokio::sync::Notify;

use super::Runner;
use super::claim_backup::ClaimBackup;
use crate::engine::ForgeSession;
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::forge::Patience;
use crate::lookup::Lookup;
use crate::workshop::{Mirror, Origin, Refs};

/// An agent's work has been paid for, so an outage of a few minutes is waited out.
const PAUSES_BETWEEN_TRIES: [i64; 6] = [2, 5, 15, 30, 60, 120];

/// The result of a job's step. An `Err` ends the job early.
pub type Flow<T> = std::result::Result<T, Halt>;

#[derive(Default)]
pub struct Stop {
    outcome: RefCell<Option<Halt>>,
    ordered: Notify,
}

impl Stop {
    /// The first order stands.
    pub fn order(&self, outcome: Halt) {
        self.outcome.borrow_mut().get_or_insert(outcome);
        self.ordered.notify_waiters();
    }

    pub fn check(&self) -> Flow<()> {
        self.outcome.borrow().clone().map_or(Ok(()), Err)
    }

    /// Does a step that can fail, but gives it up when the order comes.
    pub async fn run<T, E: Into<Halt>>(&self, step: impl Future<Output = Result<T, E>>) -> Flow<T> {
        self.unless_ordered(step).await?.map_err(Into::into)
    }

    /// Gives `work` up when the order comes.
    pub async fn unless_ordered<T>(&self, work: impl Future<Output = T>) -> Flow<T> {
        let ordered = pin!(self.ordered.notified());
        self.check()?;
        match select(pin!(work), ordered).await {
            Either::Left((done, _)) => Ok(done),
            Either::Right(_) => Err(self.check().expect_err("it was ordered")),
        }
    }
}

impl Runner<'_> {
    /// They are read each time, since an agent's login is renewed while it works.
    fn secrets(&self, env: &Env<'_>, queue: &Queue) -> KnownSecrets {
        let mut secrets = self.workshop.secrets();
        if let Ok(session) = ForgeSession::open(env, Patience::Tool)
            && let Some(token) = session.forge().scrubber().0
        {
            secrets.add(token.expose_secret());
        }
        let settings = &queue.runner;
        let commands =
            [&settings.wrapper_command, &settings.setup_command, &settings.verify_command, &settings.agent_command];
        commands.into_iter().chain([&settings.writer.args]).for_each(|command| secrets.add_assignments(command));
        secrets
    }

    pub fn public(&self, env: &Env<'_>, queue: &Queue, text: &str) -> String {
        self.secrets(env, queue).scrub(&self.workshop.without_paths(text))
    }
}

pub async fn origin_of(lookup: Lookup<'_>) -> Result<Origin> {
    let access = lookup.forge.git_access(&lookup.queue.repo).await?;
    let base = match lookup.queue.gate.base_branch.as_str() {
        "" => access.default_branch.unwrap_or_default(),
        named => named.to_owned(),
    };
    let author = lookup.forge.me().await?.clone();
    Ok(Origin { url: access.url, token: access.token, base, author, email: access.commit_email })
}

/// The mirror of a queue's repository, and the branch that its work starts from.
pub struct Git<'g> {
    pub mirror: Box<dyn Mirror + 'g>,
    pub base_branch: String,
}

/// The origin as of one fetch.
pub struct Fetched {
    pub refs: Refs,
    pub base: CommitSha,
}

impl<'g> Git<'g> {
    pub async fn open(runner: &Runner<'g>, lookup: Lookup<'_>) -> Result<Self> {
        let origin = origin_of(lookup).await?;
        Ok(Self { base_branch: origin.base.clone(), mirror: runner.workshop.mirror(origin) })
    }

    pub async fn fetch(&self) -> Result<Fetched> {
        let refs = self.mirror.fetch().await?;
        let Some(base) = refs.branch(&self.base_branch).cloned() else {
            let problem = format!("the repository has no branch {}", rules::text::code_span(&self.base_branch));
            return Err(Error::new(Code::InvalidSetting, problem).hint("Push one, or correct the setting base_branch."));
        };
        Ok(Fetched { refs, base })
    }
}

pub struct Job<'j> {
    pub runner: &'j Runner<'j>,
    id: u64,
    pub env: Env<'j>,
    pub queue: Queue,
    /// A chore has the number 0.
    pub issue: IssueKey,
    pub stop: Rc<Stop>,
    forge_ahead: Cell<SignedDuration>,
    /// Its first agent or command replaces the issue's last transcript.
    pub starts_transcript: Cell<bool>,
    /// Its agent has used so much that the claim's marker should say so now.
    pub bill_is_due: Notify,
    /// That of its latest agent, if Hermes should estimate its prices.
    pub provider: Cell<Option<&'static str>>,
    pub has_run_agent: Cell<bool>,
    pub claim_backup: RefCell<Option<ClaimBackup>>,
}

impl<'j> Job<'j> {
    pub fn new(runner: &'j Runner<'j>, id: u64, env: Env<'j>, queue: Queue, issue: IssueKey, stop: Rc<Stop>) -> Self {
        Self {
            runner,
            id,
            env,
            queue,
            issue,
            stop,
            forge_ahead: Cell::default(),
            starts_transcript: Cell::new(false),
            bill_is_due: Notify::new(),
            provider: Cell::new(None),
            has_run_agent: Cell::new(false),
            claim_backup: RefCell::new(None),
        }
    }

    pub fn session(&self) -> Result<ForgeSession<'_>> {
        ForgeSession::open(&self.env, Patience::Tool)
    }

    pub async fn git(&self) -> Result<Git<'j>> {
        let session = self.session()?;
        let git = Git::open(self.runner, session.lookup(&self.queue)).await?;
        self.forge_ahead.set(session.forge().pace().now().duration_since(self.env.now()));
        Ok(git)
    }

    /// For the dates of commits, which other machines compare with the forge's clock. It needs [`Self::git`] first.
    pub fn forge_now(&self) -> Timestamp {
        self.env.now() + self.forge_ahead.get()
    }

    pub fn secrets(&self) -> KnownSecrets {
        self.runner.secrets(&self.env, &self.queue)
    }

    /// `text` as others may read it: with no secret and none of this machine's paths. Do this before any cut.
    pub fn public(&self, text: &str) -> String {
        self.runner.public(&self.env, &self.queue, text)
    }

    /// `step` must be safe to repeat.
    pub async fn persist<T>(&self, mut step: impl AsyncFnMut() -> Result<T>) -> Flow<T> {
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

    pub fn say(&self, what: &str) {
        if self.issue.number.0 > 0 {
            self.runner.say(&format!("{} {what}", self.issue));
        }
    }

    pub fn enter_step(&self, step: &str) {
        self.say(step);
        self.show(|shown| shown.step = step.to_owned());
        self.runner.publish_status();
    }

    pub fn show(&self, change: impl FnOnce(&mut AtWork)) {
        if let Some(job) = self.runner.state.borrow_mut().jobs.iter_mut().find(|job| job.id == self.id) {
            job.shown.active_at = self.env.now();
            change(&mut job.shown);
        }
    }
}
