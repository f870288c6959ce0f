//! Keeps polls and jobs going side by side, and ends them in order: first nothing more starts, then what runs stops.

use std::collections::BTreeMap;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jiff::SignedDuration;
use rules::model::IssueNumber;
use rules::runner::outcome::Halt;
use rules::runner::poll_memory::PollMemory;
use rules::runner::scheduler::{RunMode, Scheduler};
use rules::runner::status::{Status, Tally};
use rules::settings::Queue;
use rules::text;
use serde::Serialize;
use tokio::sync::{Notify, mpsc};
use tokio_util::sync::CancellationToken;

use super::dispatch::{self, NewJob};
use super::machine::Machine;
use super::poll::{self, PollTools};
use super::scheduling::Scheduling;
use super::stop::Stop;
use crate::edges::LocalFuture;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::workshop::Workshop;

/// How long a shutdown waits for jobs. Python needs the rest of the 15 s. What is not saved by then stays on the disk,
/// for the next runner.
const TIME_TO_STOP: SignedDuration = SignedDuration::from_secs(13);
/// How long to wait before reading settings that seem to leave no queue again. An editor empties a file before it
/// writes, and an empty `config.yaml` has the plugin disabled.
const TIME_TO_SAVE_SETTINGS: SignedDuration = SignedDuration::from_secs(1);

/// How a runner was asked to run.
pub struct Options<'a> {
    /// Gives the names of the queues to work on. It is asked before each poll, and with none the runner stops.
    pub queues: &'a dyn Fn(&Env<'_>) -> Result<Vec<String>>,
    pub mode: RunMode,
    /// The one issue to work on, for `hermes issues run 12`.
    pub only: Option<IssueNumber>,
    pub is_quiet: bool,
}

/// What a runner has done, and how it has left things.
#[derive(Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub tally: Tally,
    #[serde(flatten)]
    pub status: Status,
    /// What kept the last poll of `--once` from working.
    #[serde(flatten)]
    pub failure: Option<Error>,
}

struct Supervisor<'s> {
    env: &'s Env<'s>,
    machine: Machine<'s>,
    options: Options<'s>,
    scheduling: Scheduling<'s>,
    shutdown: CancellationToken,
    job_ended: Notify,
}

/// What one poll hands back.
struct Polled {
    queue: Queue,
    memory: PollMemory,
    failure: Option<Error>,
}

type SideBySide<'f, T> = FuturesUnordered<LocalFuture<'f, T>>;

/// Runs until a signal comes, no queue is left, or `--once` has nothing more to do. The caller holds the profile's lock
/// for runners.
pub async fn run<'s>(env: &'s Env<'s>, workshop: &'s dyn Workshop, options: Options<'s>) -> Result<Summary> {
    workshop.clear_up().await?;
    let machine = Machine { workshop, is_quiet: options.is_quiet };
    let scheduling = Scheduling::new(env, machine, options.mode);
    let supervisor =
        Supervisor { env, machine, options, scheduling, shutdown: CancellationToken::new(), job_ended: Notify::new() };
    let (starter, new_jobs) = mpsc::unbounded_channel();
    let mut jobs = SideBySide::new();
    let failure = tokio::select! {
        biased;
        failure = supervisor.keep_polling(&starter) => failure,
        () = workshop.wait_for_signal() => None,
        () = supervisor.keep_working(&mut jobs, new_jobs) => None,
    };
    supervisor.stop_all(jobs).await;
    let (tally, status) =
        supervisor.scheduling.ask(|scheduler, now| (scheduler.tally().clone(), scheduler.status(now)));
    Ok(Summary { tally, status, failure })
}

impl<'s> Supervisor<'s> {
    /// Runs each job that a poll starts. It never returns.
    async fn keep_working<'r>(
        &'r self,
        jobs: &mut SideBySide<'r, ()>,
        mut new_jobs: mpsc::UnboundedReceiver<NewJob<'s>>,
    ) {
        loop {
            tokio::select! {
                biased;
                Some(new) = new_jobs.recv() => {
                    jobs.push(Box::pin(dispatch::run(&self.scheduling, self.machine, new, Stop::on(&self.shutdown))));
                }
                Some(()) = jobs.next() => self.job_ended.notify_one(),
            }
        }
    }

    /// Orders every job to stop, and gives them a few seconds to save their work. Housekeeping gets what is left.
    async fn stop_all(&self, jobs: SideBySide<'_, ()>) {
        if !jobs.is_empty() {
            self.machine.say(self.env, "Stopping, and saving the agents' work.");
        }
        self.shutdown.cancel();
        let ending = async {
            jobs.count().await;
            self.machine.workshop.finish_housekeeping().await;
        };
        tokio::select! {
            biased;
            () = ending => {}
            () = self.env.clock.sleep(TIME_TO_STOP) => {}
        }
        self.scheduling.update(|scheduler, _| scheduler.abandon_jobs());
        self.scheduling.publish_status();
    }

    /// Polls each queue when the scheduler says so, until the runner should stop. Gives a failure of the last polls.
    async fn keep_polling(&self, starter: &mpsc::UnboundedSender<NewJob<'s>>) -> Option<Error> {
        let mut polls = SideBySide::new();
        let mut last_polls: BTreeMap<String, Polled> = BTreeMap::new();
        let mut settings_failure = None;
        while !self.scheduling.ask(|scheduler, _| scheduler.is_finished()) {
            tokio::select! {
                biased;
                Some(polled) = polls.next() => {
                    let Polled { queue, failure, .. } = &polled;
                    let problem = failure.as_ref().map(problem_line);
                    self.report(|scheduler, now| scheduler.poll_ended(queue, problem, now));
                    last_polls.insert(queue.name.clone(), polled);
                }
                () = self.job_ended.notified() => {}
                () = self.wait_until_poll_is_due() => match self.read_settings().await {
                    Ok(Some(env)) => {
                        settings_failure = None;
                        if let Some(name) = self.scheduling.update(Scheduler::begin_poll) {
                            let last_poll = last_polls.remove(&name);
                            polls.push(Box::pin(self.poll(env, name, last_poll, starter)));
                        }
                    }
                    Ok(None) => {
                        self.machine.say(self.env, "The plugin is disabled, or no queue is left for this runner.");
                        return None;
                    }
                    Err(error) => {
                        self.report(|scheduler, now| scheduler.settings_failed(problem_line(&error), now));
                        settings_failure = Some(error);
                    }
                },
            }
        }
        settings_failure.or(last_polls.into_values().find_map(|polled| polled.failure))
    }

    async fn wait_until_poll_is_due(&self) {
        match self.scheduling.ask(|scheduler, now| Some(scheduler.next_wake(now)?.duration_since(now))) {
            Some(pause) if pause.is_positive() => self.env.clock.sleep(pause).await,
            Some(_) => {}
            None => std::future::pending().await,
        }
    }

    /// Reads the settings anew, and gives the scheduler their queues. Gives an `Env` that has those settings, or `None`
    /// if no queue is left to work on.
    async fn read_settings(&self) -> Result<Option<Env<'s>>> {
        let mut env = self.env.afresh();
        let mut names = (self.options.queues)(&env)?;
        if names.is_empty() {
            self.env.clock.sleep(TIME_TO_SAVE_SETTINGS).await;
            env = self.env.afresh();
            names = (self.options.queues)(&env)?;
        }
        if names.is_empty() {
            return Ok(None);
        }
        let settings = env.settings()?;
        self.scheduling.set_queues(&names.iter().map(|name| settings.queue_of_work(name)).collect::<Vec<_>>());
        Ok(Some(env))
    }

    /// Polls one queue. What `last_poll` has cached is used unless the queue's settings have changed since.
    async fn poll(
        &self,
        env: Env<'s>,
        name: String,
        last_poll: Option<Polled>,
        starter: &mpsc::UnboundedSender<NewJob<'s>>,
    ) -> Polled {
        let queue = env.settings().expect("they were just read").queue_of_work(&name).clone();
        let mut memory = last_poll.filter(|last| last.queue == queue).map(|last| last.memory).unwrap_or_default();
        let tools = PollTools {
            machine: self.machine,
            scheduling: &self.scheduling,
            starter,
            env: &env,
            mode: self.options.mode,
            only: self.options.only,
        };
        let failure = Box::pin(poll::run(tools, &queue, &mut memory)).await.err();
        Polled { queue, memory, failure }
    }

    /// Gives the scheduler the end of a poll, and prints the warnings since the last. A problem that goes on is printed
    /// once.
    fn report(&self, change: impl FnOnce(&mut Scheduler, jiff::Timestamp)) {
        let new_problems: Vec<_> = self.scheduling.update(|scheduler, now| {
            let earlier = scheduler.problems();
            change(scheduler, now);
            scheduler.problems().into_iter().filter(|problem| !earlier.contains(problem)).collect()
        });
        for line in new_problems.iter().chain(&self.env.logs.take()) {
            self.machine.say(self.env, &format!("warning: {}", text::line(line, 600)));
        }
        self.scheduling.publish_status();
    }
}

fn problem_line(error: &Error) -> String {
    Halt::from(error.clone()).line()
}
