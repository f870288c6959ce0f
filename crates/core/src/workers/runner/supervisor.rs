//! Keeps polls and jobs going side by side, and ends them in order: first nothing more starts, then what runs stops.

use std::pin::pin;
use std::rc::Rc;

use futures_util::StreamExt;
use futures_util::future::{Either, select};
use futures_util::stream::FuturesUnordered;
use jiff::SignedDuration;
use rules::model::{IssueNumber, Tokens};
use rules::runner::Work;
use rules::runner::outcome::Halt;
use rules::runner::status::{AtWork, Status, Tally};
use rules::runner::wording;
use rules::settings::Queue;
use rules::text;
use serde::Serialize;

use super::Runner;
use super::job::{Job, Stop};
use super::state::{Kind, NewJob, Running, Task};
use crate::edges::LocalFuture;
use crate::env::Env;
use crate::error::{Error, Result};

/// Python needs the rest of the 15 s. What is not saved by then stays on the disk, for the next runner.
const TIME_TO_STOP: SignedDuration = SignedDuration::from_secs(13);
/// For how long after an issue has moved it is worth waiting, and polling early, for what sorts itself out.
const LINGERING: SignedDuration = SignedDuration::from_secs(90);
const POLL_WITHOUT_SETTINGS: SignedDuration = SignedDuration::from_secs(5);
/// An editor empties a file before it writes, and an empty `config.yaml` has the plugin disabled.
const TIME_TO_SAVE_SETTINGS: SignedDuration = SignedDuration::from_secs(1);

type Jobs<'r> = FuturesUnordered<LocalFuture<'r, ()>>;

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

/// One poll of every queue.
struct Round {
    pause: SignedDuration,
    failures: Vec<Error>,
}

impl Runner<'_> {
    /// The caller holds the profile's lock for runners.
    pub async fn run(&self) -> Result<Summary> {
        self.workshop.clear_up().await?;
        let mut jobs = Jobs::new();
        let starting = async {
            match select(pin!(self.keep_polling()), self.workshop.wait_for_signal()).await {
                Either::Left((failure, _)) => failure,
                Either::Right(_) => None,
            }
        };
        let failure = match select(pin!(starting), pin!(self.keep_working(&mut jobs))).await {
            Either::Left((failure, _)) | Either::Right((failure, _)) => failure,
        };
        self.stop_all(jobs).await;
        self.publish_status();
        let state = self.state.borrow();
        Ok(Summary { tally: state.tally.clone(), status: state.status(), failure })
    }

    async fn stop_all(&self, jobs: Jobs<'_>) {
        if !jobs.is_empty() {
            self.say("Stopping, and saving the agents' work.");
        }
        for job in &self.state.borrow().jobs {
            job.stop.order(Halt::Interrupted(wording::SHUT_DOWN.into()));
        }
        select(jobs.count(), self.env.clock.sleep(TIME_TO_STOP)).await;
        let mut state = self.state.borrow_mut();
        state.to_start.clear();
        state.jobs.clear();
    }

    /// It never returns.
    async fn keep_working<'r>(&'r self, jobs: &mut Jobs<'r>) -> Option<Error> {
        loop {
            for new in std::mem::take(&mut self.state.borrow_mut().to_start) {
                jobs.push(Box::pin(self.do_job(new)));
            }
            if jobs.is_empty() {
                self.job_added.notified().await;
            } else {
                select(jobs.next(), pin!(self.job_added.notified())).await;
            }
        }
    }

    async fn do_job(&self, new: NewJob) {
        let NewJob { id, settings, queue, issue, task, stop } = new;
        let job = Job::new(self, id, Env { settings, ..self.env.afresh() }, queue, issue, stop);
        match task {
            Task::Claim { pick, work, pull } => Box::pin(job.claim_and_work(*pick, &work, pull)).await,
            Task::Merge { pull } => Box::pin(job.merge(&pull)).await,
            Task::Probe => Box::pin(job.probe()).await,
            Task::Sweep => Box::pin(job.sweep()).await,
        }
        self.state.borrow_mut().jobs.retain(|job| job.id != id);
        self.publish_status();
        self.job_ended.notify_one();
    }

    /// A chore has no issue. The job keeps the settings that `env` has read.
    pub(super) fn start(&self, env: &Env<'_>, queue: &Queue, issue: Option<(IssueNumber, &str)>, task: Task) {
        let kind = match &task {
            Task::Claim { work: Work::Implement, .. } => Kind::NewIssue,
            Task::Claim { work: Work::Fix(_) | Work::Update(_) | Work::Review(_), .. } => Kind::Round,
            Task::Claim { .. } => Kind::Handoff,
            Task::Merge { .. } => Kind::Merge,
            Task::Probe | Task::Sweep => Kind::Chore,
        };
        let (number, title) = issue.unwrap_or((IssueNumber(0), ""));
        let shown = AtWork {
            repo: queue.repo.clone(),
            issue_number: number,
            title: text::title(title),
            step: "starting".into(),
            started_at: env.now(),
            active_at: env.now(),
            tokens: Tokens::default(),
        };
        let mut state = self.state.borrow_mut();
        state.jobs_started += 1;
        let (id, stop, issue) = (state.jobs_started, Rc::<Stop>::default(), queue.repo.issue(number));
        state.jobs.push(Running { id, kind, queue: queue.name.clone(), stop: Rc::clone(&stop), shown });
        state.to_start.push(NewJob { id, settings: env.settings.clone(), queue: queue.clone(), issue, task, stop });
        self.job_added.notify_one();
    }

    /// Returns when the runner should stop.
    async fn keep_polling(&self) -> Option<Error> {
        for turn in 0.. {
            let (was_idle, started_before) = {
                let state = self.state.borrow();
                (state.jobs.is_empty(), state.jobs_started)
            };
            let mut round = self.poll_all(turn).await;
            if round.is_none() {
                self.env.clock.sleep(TIME_TO_SAVE_SETTINGS).await;
                round = self.poll_all(turn).await;
            }
            let Some(Round { mut pause, failures }) = round else {
                self.say("The plugin is disabled, or no queue is left for this runner.");
                return None;
            };
            self.state.borrow_mut().poll_due_at = self.env.now() + pause;
            self.report(&failures);
            let soon = self.time_until_soon();
            let has_nothing_to_do = was_idle && self.state.borrow().jobs_started == started_before;
            if self.options.once && has_nothing_to_do && soon.is_none() {
                return failures.into_iter().next();
            }
            pause = pause.min(soon.unwrap_or(pause));
            select(self.env.clock.sleep(pause), pin!(self.job_ended.notified())).await;
        }
        None
    }

    /// `None` if no queue is left to work on.
    async fn poll_all(&self, turn: usize) -> Option<Round> {
        let env = self.env.afresh();
        let mut names = match (self.options.queues)(&env) {
            Ok(names) if names.is_empty() => return None,
            Ok(names) => names,
            Err(error) => return Some(Round { pause: POLL_WITHOUT_SETTINGS, failures: vec![error] }),
        };
        self.state.borrow_mut().queues.retain(|name, _| names.contains(name));
        // Each queue is first in its turn, so that none has all the agents.
        let first = turn % names.len();
        names.rotate_left(first);
        let mut round = Round { pause: SignedDuration::MAX, failures: Vec::new() };
        for name in names {
            let queue = env.settings().ok()?.queue_of_work(&name);
            round.pause = round.pause.min(queue.runner.poll);
            round.failures.extend(Box::pin(self.poll(&env, queue)).await.err());
        }
        Some(round)
    }

    fn time_until_soon(&self) -> Option<SignedDuration> {
        let state = self.state.borrow();
        let soon = state.queues.values().filter_map(|queue| queue.soon).min()?;
        let left = soon.duration_since(self.env.now()).max(SignedDuration::from_millis(200));
        if soon <= state.progress_at + LINGERING { Some(left) } else { None }
    }

    /// A problem that goes on is said once.
    fn report(&self, failures: &[Error]) {
        let problems: Vec<_> = failures.iter().map(|error| Halt::from(error.clone()).line()).collect();
        let earlier = std::mem::replace(&mut self.state.borrow_mut().problems, problems.clone());
        let warnings = self.env.logs.take();
        for line in problems.iter().filter(|problem| !earlier.contains(problem)).chain(&warnings) {
            self.say(&format!("warning: {}", text::line(line, 600)));
        }
        self.publish_status();
    }
}
