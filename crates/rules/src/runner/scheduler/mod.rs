//! The runner's scheduler: which queue is polled next, which job may start, when to probe, and how long to back off.
//!
//! It is a state machine with no I/O and no clock. The runner feeds it what has happened, with the time, and asks it
//! what to do. Losing its state costs requests, and never work.

mod backoff;
mod events;
mod health;
mod obstacle;
mod poll_timer;

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

pub use self::backoff::Backoff;
use self::backoff::Backoffs;
pub use self::events::*;
use self::health::Health;
pub use self::health::{DayReading, ProbeEnd, ProbePlan};
pub use self::obstacle::Obstacle;
use self::poll_timer::PollTimer;
use super::outcome::{Halt, Novelty, Outcome};
use super::rest::{Cause, Fault, Rest};
use super::sharing::Following;
use super::status::{AtWork, Holdup, QueueRest, Status, Tally, Waiting};
use crate::model::{Bill, Issue, IssueNumber, Tokens};
use crate::pick::spread::LostRaces;
use crate::settings::Queue;
use crate::text;

/// For how long after an issue has moved it is worth polling early for what sorts itself out.
const LINGERING: SignedDuration = SignedDuration::from_secs(90);
/// Polls take turns, so that the neediest queue gets a free agent. One that takes longer than this, as with a large
/// fetch, no longer holds up those of other repositories.
const SLOW_POLL: SignedDuration = SignedDuration::from_secs(5);
const RETRY_SETTINGS: SignedDuration = SignedDuration::from_secs(5);
const RETRY_MERGE_LOCK: SignedDuration = SignedDuration::from_secs(10);
const MIN_MERGE_RETRY: SignedDuration = SignedDuration::from_secs(2);
const MIN_SWEEP_INTERVAL: SignedDuration = SignedDuration::from_secs(60);
/// How often the base's checks are read: while it is red or a merge's checks may still run, and at other times.
const EAGER_WATCH: SignedDuration = SignedDuration::from_secs(30);
const IDLE_WATCH: SignedDuration = SignedDuration::from_mins(10);

/// When a runner stops by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunMode {
    /// It stops when nothing can move without a person, CI or the end of a rest.
    Once,
    Continuous,
}

/// All that one runner remembers about its queues and its jobs.
pub struct Scheduler {
    mode: RunMode,
    started_at: Timestamp,
    /// When an issue last moved on.
    progress_at: Timestamp,
    queues: BTreeMap<String, QueueState>,
    jobs: BTreeMap<JobId, Job>,
    last_job: JobId,
    /// Why the settings cannot be read, and when that was found.
    settings_failure: Option<(String, Timestamp)>,
    tally: Tally,
    effects: Vec<QueueEffect>,
}

/// A job that is running.
struct Job {
    kind: JobKind,
    /// The settings that it was started under.
    queue: Queue,
    /// Its issue, as `status` shows it. A probe and a sweep have none.
    at_work: Option<AtWork>,
}

/// What the scheduler remembers about one queue. New settings start it afresh.
struct QueueState {
    settings: Queue,
    health: Health,
    backoffs: Backoffs,
    following: Following,
    lost_races: LostRaces,
    polls: PollTimer,
    /// Why the last poll failed.
    problem: Option<String>,
    waiting: Vec<Waiting>,
    /// The issues that only wait for an agent, as of the last poll.
    ready: usize,
    /// The pull requests that are open or being written, on any machine.
    open_pulls: usize,
    last_agent: JobId,
    next_merge_at: Timestamp,
    is_sweep_needed: bool,
    next_sweep_at: Timestamp,
    /// When the last look at the base began or ended, and when a pull request last ended.
    watched_at: Timestamp,
    pull_ended_at: Timestamp,
    /// The issue whose merge has made the base red, while its revert is due.
    revert_for: Option<IssueNumber>,
}

impl QueueState {
    fn new(settings: &Queue, saved_rests: Vec<Rest>, now: Timestamp) -> Self {
        Self {
            settings: settings.clone(),
            health: Health::new(settings, saved_rests, now),
            backoffs: Backoffs::default(),
            following: Following::default(),
            lost_races: LostRaces::default(),
            polls: PollTimer::new(now),
            problem: None,
            waiting: Vec::new(),
            ready: 0,
            open_pulls: 0,
            last_agent: JobId::default(),
            next_merge_at: Timestamp::MIN,
            is_sweep_needed: true,
            next_sweep_at: Timestamp::MIN,
            watched_at: now,
            pull_ended_at: Timestamp::MIN,
            revert_for: None,
        }
    }

    fn next_watch_at(&self) -> Timestamp {
        let may_change_soon = self.health.rest_for(Cause::RedBase).is_some()
            || self.watched_at < self.pull_ended_at + self.settings.gate.timeout;
        self.watched_at + if may_change_soon { EAGER_WATCH } else { IDLE_WATCH }
    }
}

/// Settings, and when to poll.
impl Scheduler {
    pub fn new(mode: RunMode, now: Timestamp) -> Self {
        Self {
            mode,
            started_at: now,
            progress_at: now,
            queues: BTreeMap::new(),
            jobs: BTreeMap::new(),
            last_job: JobId::default(),
            settings_failure: None,
            tally: Tally::default(),
            effects: Vec::new(),
        }
    }

    /// Sets the queues to work on. `saved_rests` is asked for each queue that is new, or whose settings have changed.
    pub fn set_queues(&mut self, queues: &[&Queue], saved_rests: impl Fn(&Queue) -> Vec<Rest>, now: Timestamp) {
        self.settings_failure = None;
        self.queues.retain(|name, _| queues.iter().any(|queue| queue.name == *name));
        for &queue in queues {
            if self.is_current(queue) {
                continue;
            }
            let mut state = QueueState::new(queue, saved_rests(queue), now);
            if let Some(earlier) = self.queues.remove(&queue.name) {
                // A poll may be under way, and the next should not wait out the old interval.
                state.polls = earlier.polls;
                state.polls.job_ended();
            }
            self.queues.insert(queue.name.clone(), state);
        }
    }

    /// Holds all polls for a few seconds, since the settings cannot be read. Running jobs go on.
    pub fn settings_failed(&mut self, problem: String, now: Timestamp) {
        self.settings_failure = Some((problem, now));
    }

    /// When to read the settings and call [`Self::begin_poll`] next. There is no such time while every queue is being
    /// polled.
    pub fn next_wake(&self, now: Timestamp) -> Option<Timestamp> {
        if let Some((_, failed_at)) = self.settings_failure {
            return Some(failed_at.min(now) + RETRY_SETTINGS);
        }
        if self.queues.is_empty() {
            return Some(now);
        }
        self.queues.values().filter_map(|state| self.next_poll_of(state, now)).min()
    }

    /// Starts the poll that is due, and gives its queue's name. The queue that has gone longest without an agent is
    /// first.
    pub fn begin_poll(&mut self, now: Timestamp) -> Option<String> {
        let is_due = |state: &&QueueState| self.next_poll_of(state, now).is_some_and(|time| time <= now);
        let neediest =
            self.queues.values().filter(is_due).min_by_key(|state| (!self.is_overdue(state, now), state.last_agent));
        let name = neediest?.settings.name.clone();
        self.queues.get_mut(&name)?.polls.begin(now);
        Some(name)
    }

    /// Ends a poll. `problem` is why it has failed, if it has.
    pub fn poll_ended(&mut self, queue: &Queue, problem: Option<String>, now: Timestamp) {
        let last_early_poll = self.progress_at + LINGERING;
        let state = self.state_of(queue, now);
        state.problem = problem;
        state.polls.end(queue.runner.poll, last_early_poll, now);
    }

    /// Whether a runner with `--once` should stop: no job runs, and the polls since the last one have found nothing to
    /// do.
    pub fn is_finished(&self) -> bool {
        let is_settled = !self.queues.is_empty() && self.queues.values().all(|state| state.polls.is_settled());
        self.mode == RunMode::Once && self.jobs.is_empty() && (is_settled || self.settings_failure.is_some())
    }

    /// When the queue may be polled. It has no such time while its repository is being polled.
    fn next_poll_of(&self, state: &QueueState, now: Timestamp) -> Option<Timestamp> {
        let mut time = state.polls.due_at(now);
        for other in self.queues.values() {
            match other.polls.running_since() {
                Some(_) if other.settings.repo == state.settings.repo => return None,
                Some(since) => time = time.max(since.min(now) + SLOW_POLL),
                None => {}
            }
        }
        Some(time)
    }

    /// Whether the queue has missed a whole poll, as when jobs end so often that needier queues are always due.
    fn is_overdue(&self, state: &QueueState, now: Timestamp) -> bool {
        now >= state.polls.regular_at() + state.settings.runner.poll
    }

    fn is_current(&self, queue: &Queue) -> bool {
        self.queues.get(&queue.name).is_some_and(|state| state.settings == *queue)
    }

    /// A job can outlive its queue's place in the settings. The state that is then made goes with the next
    /// [`Self::set_queues`].
    fn state_of(&mut self, queue: &Queue, now: Timestamp) -> &mut QueueState {
        self.queues.entry(queue.name.clone()).or_insert_with(|| QueueState::new(queue, Vec::new(), now))
    }
}

/// What a poll reports and asks.
impl Scheduler {
    /// Takes in the queue's open issues, and those of them that have a pull request. Issues that have gone are
    /// forgotten.
    pub fn issues_listed(
        &mut self,
        queue: &Queue,
        open: &BTreeSet<IssueNumber>,
        with_pull: &[IssueNumber],
        now: Timestamp,
    ) {
        let state = self.state_of(queue, now);
        state.following.begin_poll(open, with_pull.iter().copied());
        state.backoffs.retain(|issue| open.contains(&issue));
    }

    /// Sets the count that `max_open_prs` limits: the pull requests that are open or being written, on any machine.
    pub fn pulls_counted(&mut self, queue: &Queue, open_pulls: usize, now: Timestamp) {
        self.state_of(queue, now).open_pulls = open_pulls;
    }

    /// Notes that a pull request is no longer open. Its branch may be due to go, and others may now conflict.
    pub fn pull_ended(&mut self, queue: &Queue, now: Timestamp) {
        let state = self.state_of(queue, now);
        state.is_sweep_needed = true;
        state.pull_ended_at = now;
    }

    /// Sets what `status` shows of the queue, and gives the entries of `waiting` that are new. `ready` counts the
    /// issues that only wait for an agent.
    pub fn set_waiting(&mut self, queue: &Queue, waiting: Vec<Waiting>, ready: usize, now: Timestamp) -> Vec<Waiting> {
        let state = self.state_of(queue, now);
        state.ready = ready;
        let earlier = std::mem::replace(&mut state.waiting, waiting);
        state.waiting.iter().filter(|new| !earlier.contains(new)).cloned().collect()
    }

    /// Whether this poll should read the issue's pull request. Another runner's is read only now and then.
    pub fn should_follow(&mut self, queue: &Queue, issue: IssueNumber, now: Timestamp) -> bool {
        self.state_of(queue, now).following.takes_look(issue, now, queue.runner.poll)
    }

    /// Notes that a pull request has to wait, and arranges an early poll if that will be over soon.
    pub fn pull_waits(&mut self, queue: &Queue, issue: IssueNumber, until: Until, now: Timestamp) {
        let state = self.state_of(queue, now);
        match until {
            Until::NextPoll | Until::ChecksChange(_) | Until::Later(_) => return,
            Until::Soon(time) => state.polls.poll_again_by(time),
            Until::MergeIsFree => state.polls.poll_again_by(state.next_merge_at.max(now + MIN_MERGE_RETRY)),
            Until::AgentIsFree => {}
        }
        state.following.adopt(issue);
    }

    /// Whether a wait that an earlier poll has found goes on. If it will be over soon, an early poll is arranged.
    pub fn goes_on_waiting(&mut self, queue: &Queue, until: Until, now: Timestamp) -> bool {
        let goes_on = match until {
            Until::NextPoll => false,
            Until::Soon(time) | Until::ChecksChange(time) | Until::Later(time) => now < time,
            Until::AgentIsFree => self.may_start(JobKind::Round, queue, now).is_err(),
            Until::MergeIsFree => self.may_start(JobKind::Merge, queue, now).is_err(),
        };
        let state = self.state_of(queue, now);
        match until {
            Until::Soon(time) if goes_on => state.polls.poll_again_by(time),
            Until::MergeIsFree if now < state.next_merge_at => state.polls.poll_again_by(state.next_merge_at),
            _ => {}
        }
        goes_on
    }

    /// Leaves an issue alone for a while, since a try at it got nowhere.
    pub fn back_off(&mut self, queue: &Queue, issue: IssueNumber, kind: Backoff, reason: &str, now: Timestamp) {
        self.state_of(queue, now).backoffs.add(issue, kind, reason, now);
    }

    /// Why the issue is left alone for now, if it is. If that will be over soon, an early poll is arranged.
    pub fn reason_to_back_off(&mut self, queue: &Queue, issue: IssueNumber, now: Timestamp) -> Option<String> {
        let state = self.state_of(queue, now);
        let backoff = state.backoffs.of(issue, now)?;
        if backoff.kind == Backoff::Brief {
            state.polls.poll_again_by(backoff.until);
        }
        Some(backoff.reason.clone())
    }

    /// The issues that must not be picked now: those that have a job, and those that are backing off.
    pub fn issues_not_to_pick(&self, queue: &Queue, now: Timestamp) -> Vec<IssueNumber> {
        let mut issues: Vec<_> = self.busy_issues(queue).collect();
        issues.extend(self.queues.get(&queue.name).into_iter().flat_map(|state| state.backoffs.issues(now)));
        issues
    }

    /// How many free issues the next pick passes over, so that the losers of a race do not all meet again.
    pub fn make_way(&mut self, queue: &Queue, random: impl FnOnce() -> usize) -> usize {
        self.queues.get_mut(&queue.name).map_or(0, |state| state.lost_races.make_way(random))
    }

    /// Whether a job of any queue is working on that issue of the queue's repository.
    pub fn is_busy_with(&self, queue: &Queue, issue: IssueNumber) -> bool {
        self.busy_issues(queue).any(|busy| busy == issue)
    }

    /// The queue's issues for which this runner's agents are writing a first pull request.
    pub fn issues_being_written(&self, queue: &Queue) -> BTreeSet<IssueNumber> {
        let jobs = self.jobs.values().filter(|job| job.kind.opens_pull() && job.queue.name == queue.name);
        jobs.filter_map(Job::issue).collect()
    }

    /// Whether a probe has passed. It has then also saved the work that a killed runner left.
    pub fn is_probed(&self, queue: &Queue) -> bool {
        self.queues.get(&queue.name).is_some_and(|state| state.health.is_probed())
    }

    /// Makes the queue rest, or rest for longer, since the machine or a provider has failed it.
    pub fn rest(&mut self, queue: &Queue, fault: Fault, now: Timestamp) {
        self.change_health(queue, now, |health| health.rest(fault, now));
    }

    /// The issue whose merge is to be reverted, which may start although the queue rests.
    pub fn revert_due(&self, queue: &Queue) -> Option<IssueNumber> {
        self.queues.get(&queue.name)?.revert_for
    }

    /// Notes what the runners' shared log says of the base. If this runner has seen otherwise, it looks again soon.
    pub fn base_log_read(&mut self, queue: &Queue, is_red: bool, now: Timestamp) {
        let state = self.state_of(queue, now);
        if is_red != state.health.rest_for(Cause::RedBase).is_some() {
            state.pull_ended_at = now;
        }
    }

    fn base_seen(&mut self, queue: &Queue, seen: &BaseSeen, now: Timestamp) {
        let state = self.state_of(queue, now);
        state.watched_at = now;
        state.revert_for = if let BaseSeen::Red { revert_for, .. } = seen { *revert_for } else { None };
        self.change_health(queue, now, |health| health.base_seen(seen, now + EAGER_WATCH, now));
    }

    /// Takes in the day's total, unless it was judged under settings that have changed since.
    pub fn day_read(&mut self, queue: &Queue, reading: DayReading, began_at: Timestamp, now: Timestamp) {
        if self.is_current(queue) {
            self.change_health(queue, now, |health| health.day_read(reading, began_at, now));
        }
    }

    fn busy_issues(&self, queue: &Queue) -> impl Iterator<Item = IssueNumber> {
        self.jobs.values().filter(|job| job.queue.repo == queue.repo).filter_map(Job::issue)
    }

    /// Applies `change`, and notes an effect for each rest that it begins or ends.
    fn change_health(&mut self, queue: &Queue, now: Timestamp, change: impl FnOnce(&mut Health)) {
        let health = &mut self.state_of(queue, now).health;
        let before = health.rests().to_vec();
        change(health);
        let after = health.rests().to_vec();
        if before == after {
            return;
        }
        let lacks = |rests: &[Rest], rest: &Rest| rests.iter().all(|other| other.fault.cause != rest.fault.cause);
        let ended = before.iter().filter(|rest| lacks(&after, rest)).map(|rest| Effect::RestEnded(rest.fault.cause));
        // What a person has to do about a red base can change while it lasts.
        let is_news = |rest: &&Rest| {
            lacks(&before, rest)
                || rest.fault.cause == Cause::RedBase && before.iter().all(|old| old.fault != rest.fault)
        };
        let began = after.iter().filter(is_news).map(|rest| Effect::RestBegan(rest.fault.clone()));
        let effects = ended.chain(began).chain([Effect::SaveRests(after.clone())]);
        self.effects.extend(effects.map(|effect| (queue.clone(), effect)));
    }
}

/// Starting jobs, and what they report.
impl Scheduler {
    /// Whether a job of that kind may start now, and otherwise what is in its way.
    pub fn may_start(&self, kind: JobKind, queue: &Queue, now: Timestamp) -> Result<(), Obstacle> {
        let state = self.queues.get(&queue.name).ok_or(Obstacle::NotProbed)?;
        let mut in_repo = self.jobs.values().filter(|job| job.queue.repo == queue.repo);
        match kind {
            JobKind::NewIssue | JobKind::Round | JobKind::BaseFix | JobKind::BaseRound => {
                let agents: Vec<_> = self.jobs.values().filter(|job| job.kind.has_agent()).collect();
                state.health.may_start_agent(kind, agents.iter().any(|job| job.queue.name == queue.name), now)?;
                if kind == JobKind::NewIssue && state.open_pulls >= queue.runner.max_open_prs {
                    return Err(Obstacle::OpenPulls { limit: queue.runner.max_open_prs });
                }
                if agents.len() >= queue.runner.max_agents {
                    return Err(Obstacle::AgentsBusy { limit: queue.runner.max_agents });
                }
            }
            JobKind::Merge => {
                state.health.may_merge()?;
                if now < state.next_merge_at || in_repo.any(|job| job.kind == JobKind::Merge) {
                    return Err(Obstacle::OtherMerge);
                }
            }
            JobKind::Probe(_) | JobKind::Sweep | JobKind::Watch => {
                if in_repo.any(|job| job.kind.is_chore()) {
                    return Err(Obstacle::OtherChore);
                }
            }
            JobKind::Handoff => {}
        }
        Ok(())
    }

    /// The probe, the sweep or the look at the base that the queue needs now, if any. A probe and a merge look too.
    pub fn chore_due(&self, queue: &Queue, now: Timestamp) -> Option<JobKind> {
        let state = self.queues.get(&queue.name)?;
        let is_time_to_sweep = self.mode == RunMode::Once || now >= state.next_sweep_at;
        match state.health.probe_due(now) {
            Some(plan) => Some(JobKind::Probe(plan)),
            None if state.health.is_probed() && state.is_sweep_needed && is_time_to_sweep => Some(JobKind::Sweep),
            None if state.health.is_probed() && self.mode == RunMode::Continuous && now >= state.next_watch_at() => {
                Some(JobKind::Watch)
            }
            None => None,
        }
    }

    /// Counts a job as running, if it may start. A probe and a sweep have no `issue`.
    pub fn start(
        &mut self,
        kind: JobKind,
        queue: &Queue,
        issue: Option<&Issue>,
        now: Timestamp,
    ) -> Result<JobId, Obstacle> {
        self.may_start(kind, queue, now)?;
        let id = JobId(self.last_job.0 + 1);
        self.last_job = id;
        let state = self.state_of(queue, now);
        if kind.has_agent() {
            state.last_agent = id;
        }
        match (kind, issue) {
            (JobKind::NewIssue | JobKind::BaseFix, _) => state.open_pulls += 1,
            (JobKind::Watch, _) => state.watched_at = now,
            (JobKind::Sweep, _) => {
                state.is_sweep_needed = false;
                state.next_sweep_at = now + MIN_SWEEP_INTERVAL;
            }
            (_, Some(issue)) => state.following.adopt(issue.number),
            (_, None) => {}
        }
        let at_work = issue.map(|issue| AtWork {
            repo: queue.repo.clone(),
            issue_number: issue.number,
            title: text::title(&issue.title),
            step: "starting".into(),
            started_at: now,
            active_at: now,
            tokens: Tokens::default(),
        });
        self.jobs.insert(id, Job { kind, queue: queue.clone(), at_work });
        Ok(id)
    }

    pub fn job_progressed(&mut self, id: JobId, progress: Progress, now: Timestamp) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        if let Some(at_work) = &mut job.at_work {
            at_work.active_at = now;
            match &progress {
                Progress::Step(step) => at_work.step.clone_from(step),
                Progress::Spent(bill) => at_work.tokens = at_work.tokens + bill.tokens,
                Progress::Claimed | Progress::Active | Progress::DayRead { .. } | Progress::BaseSeen(_) => {}
            }
        }
        let issue = job.issue();
        let queue = job.queue.clone();
        match (progress, issue) {
            (Progress::Claimed, Some(issue)) => {
                let state = self.state_of(&queue, now);
                state.following.adopt(issue);
                state.lost_races = LostRaces::default();
            }
            (Progress::BaseSeen(seen), _) if self.is_current(&queue) => self.base_seen(&queue, &seen, now),
            (Progress::Spent(bill), _) => self.add_to_bill(&queue, bill),
            (Progress::DayRead { reading, began_at }, _) => self.day_read(&queue, reading, began_at, now),
            _ => {}
        }
    }

    /// Judges the work under a claim, and starts or ends the rests and the back-off that follow from it. Gives the
    /// outcome to hand off, which may have become a failed attempt, and whether the issue has been told the same
    /// before.
    pub fn work_ended(&mut self, id: JobId, end: WorkEnd, now: Timestamp) -> (Outcome, Novelty) {
        let Some(Job { kind, queue, at_work: Some(AtWork { issue_number: issue, .. }) }) = self.jobs.get(&id) else {
            return (end.outcome, Novelty::New);
        };
        let opens_pull = kind.opens_pull();
        let issue = *issue;
        let queue = &queue.clone();
        self.progress_at = now;
        self.state_of(queue, now).revert_for.take_if(|due| *due == issue);
        if let Some(fault) = end.unsaved {
            self.rest(queue, fault, now);
        }
        let state = self.state_of(queue, now);
        let earlier_tries = state.backoffs.troubled_tries(issue);
        let outcome = match end.outcome {
            Outcome::Halted(halt) if end.resets_at.is_none() => {
                Outcome::Halted(halt.after_earlier_faults(earlier_tries, !state.health.rests().is_empty()))
            }
            other => other,
        };
        let mut is_repeat = earlier_tries > 0;
        match &outcome {
            // The next poll begins that rest, since it knows when it ends.
            Outcome::Halted(Halt::Fault(Fault { cause: Cause::Day, .. })) => is_repeat = false,
            Outcome::Halted(Halt::Fault(fault)) => {
                is_repeat |= state.health.rest_for(fault.cause).is_some();
                // The other causes say nothing about the issue, and no other issue's work ends them.
                if matches!(fault.cause, Cause::Agent | Cause::Machine) {
                    state.backoffs.add(issue, Backoff::OutlastQueueRest, &fault.reason, now);
                }
                if let (Cause::Agent, Some(agent)) = (fault.cause, &end.agent) {
                    state.health.agent_failed(agent);
                }
                self.change_health(queue, now, |health| match end.resets_at.filter(|_| fault.cause == Cause::Agent) {
                    Some(resets_at) => health.rest_until_reset(fault.clone(), resets_at, now),
                    None => health.rest(fault.clone(), now),
                });
            }
            Outcome::Halted(halt @ Halt::Interrupted(_)) => {
                state.backoffs.add(issue, Backoff::Normal, &halt.line(), now)
            }
            Outcome::Halted(Halt::Lost(_)) => state.backoffs.retain(|other| other != issue),
            Outcome::InReview(_)
            | Outcome::Halted(
                Halt::Paused(_) | Halt::Closed(_) | Halt::AgentWaits(..) | Halt::Failed(_) | Halt::FailedEarly(_),
            ) => {
                state.backoffs.retain(|other| other != issue);
                // Only an agent's run shows that its provider works.
                if let Some(agent) = &end.agent {
                    self.change_health(queue, now, |health| health.agent_worked(agent, now));
                }
            }
        }
        self.tally.failed_attempts += u32::from(matches!(outcome, Outcome::Halted(Halt::Failed(_))));
        self.tally.pull_requests_opened += u32::from(opens_pull && matches!(outcome, Outcome::InReview(_)));
        (outcome, if is_repeat { Novelty::Repeat } else { Novelty::New })
    }

    /// Frees the job's place, applies what follows from its result, and makes every queue due for a poll.
    pub fn job_ended(&mut self, id: JobId, end: JobEnd, now: Timestamp) {
        let Some(job) = self.jobs.remove(&id) else { return };
        let queue = &job.queue;
        if let (JobEnd::Claim(ClaimEnd::LostRace { rivals_ahead }), JobKind::NewIssue) = (&end, job.kind) {
            self.state_of(queue, now).lost_races.add(*rivals_ahead);
        }
        match (end, job.kind, job.issue()) {
            (JobEnd::Claim(end), _, Some(issue)) => self.claim_ended(queue, issue, end, now),
            (JobEnd::Merge(end), _, Some(issue)) => self.merge_ended(queue, issue, end, now),
            // A probe under earlier settings says nothing about the present ones.
            (JobEnd::Probe(end), JobKind::Probe(plan), _) if self.is_current(queue) => {
                self.change_health(queue, now, |health| health.probe_ended(plan, end, now));
            }
            (JobEnd::Sweep { end, broken_base }, ..) => {
                // With `--once`, another try would follow at once, and so without end.
                let tries_again = end == SweepEnd::Unfinished && self.mode == RunMode::Continuous;
                self.state_of(queue, now).is_sweep_needed |= tries_again;
                broken_base.into_iter().for_each(|fault| self.rest(queue, fault, now));
            }
            _ => {}
        }
        // A sweep or a look at the base is no reason for a poll, unless that has something to start.
        let has_chore = |state: &QueueState| self.chore_due(&state.settings, now).is_some();
        let has_more_to_start = self.revert_due(queue).is_some() || self.queues.values().any(has_chore);
        if matches!(job.kind, JobKind::Watch | JobKind::Sweep) && !has_more_to_start {
            return;
        }
        // The settings are read again, so that `--once` does not stop for a failure that has passed.
        self.settings_failure = None;
        self.queues.values_mut().for_each(|state| state.polls.job_ended());
    }

    /// Forgets the jobs that a shutdown has given up on.
    pub fn abandon_jobs(&mut self) {
        self.jobs.clear();
    }

    fn claim_ended(&mut self, queue: &Queue, issue: IssueNumber, end: ClaimEnd, now: Timestamp) {
        match end {
            ClaimEnd::LostRace { .. } => self.back_off(queue, issue, Backoff::Brief, "another worker was quicker", now),
            ClaimEnd::Paused => self.tally.paused += 1,
            ClaimEnd::Left => {}
            ClaimEnd::Failed(halt) => self.job_halted(queue, issue, halt, now),
        }
    }

    fn merge_ended(&mut self, queue: &Queue, issue: IssueNumber, end: MergeEnd, now: Timestamp) {
        match end {
            MergeEnd::Merged { broken_base } => {
                self.tally.merged += 1;
                self.progress_at = now;
                // The forge's list may still show it as open.
                self.back_off(queue, issue, Backoff::Brief, "it is merged", now);
                broken_base.into_iter().for_each(|fault| self.rest(queue, fault, now));
            }
            MergeEnd::FailsWithBase => {
                self.progress_at = now;
                self.back_off(queue, issue, Backoff::Brief, "it fails together with the base", now);
            }
            MergeEnd::Queued => {
                self.progress_at = now;
                self.back_off(queue, issue, Backoff::Brief, "it has just joined the merge queue", now);
            }
            MergeEnd::LockTaken => self.state_of(queue, now).next_merge_at = now + RETRY_MERGE_LOCK,
            MergeEnd::BaseMoved => self.back_off(queue, issue, Backoff::Brief, "its base has just moved", now),
            MergeEnd::NotNow(reason) => self.back_off(queue, issue, Backoff::Brief, reason, now),
            MergeEnd::Unknown(reason) => self.back_off(queue, issue, Backoff::Normal, &reason, now),
            MergeEnd::AskedPerson(problem) => self.back_off(queue, issue, Backoff::Normal, problem, now),
            MergeEnd::Halted(halt) => self.job_halted(queue, issue, halt, now),
        }
    }

    fn job_halted(&mut self, queue: &Queue, issue: IssueNumber, halt: Halt, now: Timestamp) {
        self.back_off(queue, issue, Backoff::Normal, &halt.line(), now);
        if let Halt::Fault(fault) = halt {
            self.rest(queue, fault, now);
        }
    }

    /// The daily budget is the repository's, so the cost counts for each of its queues.
    fn add_to_bill(&mut self, queue: &Queue, bill: Bill) {
        self.tally.used.bill = self.tally.used.bill + bill;
        for state in self.queues.values_mut().filter(|state| state.settings.repo == queue.repo) {
            state.health.add_to_day(bill);
        }
    }
}

/// What the runner reads back.
impl Scheduler {
    /// The effects since the last call, oldest first.
    pub fn take_effects(&mut self) -> Vec<QueueEffect> {
        std::mem::take(&mut self.effects)
    }

    pub fn conditions(&self) -> Conditions {
        let limit_of = |state: &QueueState| Some((state.settings.name.clone(), state.health.daily_limit()?));
        Conditions {
            daily_limits: self.queues.values().filter_map(limit_of).collect(),
            busy_issues: self.jobs.values().filter_map(|job| Some(job.queue.repo.issue(job.issue()?))).collect(),
        }
    }

    pub fn tally(&self) -> &Tally {
        &self.tally
    }

    /// Why polls fail at present.
    pub fn problems(&self) -> Vec<String> {
        match &self.settings_failure {
            Some((problem, _)) => vec![problem.clone()],
            None => self.queues.values().filter_map(|state| state.problem.clone()).collect(),
        }
    }

    /// What `hermes issues status` shows.
    pub fn status(&self, now: Timestamp) -> Status {
        let earliest_poll = self.queues.values().map(|state| state.polls.regular_at()).min();
        let mut status = Status {
            started_at: Some(self.started_at),
            poll_due_at: if self.settings_failure.is_some() {
                self.next_wake(now)
            } else {
                earliest_poll.or(Some(now))
            },
            queues: self.queues.keys().cloned().collect(),
            agents: self.jobs.values().filter_map(|job| job.at_work.clone()).collect(),
            problems: self.problems(),
            ..Status::default()
        };
        for (name, state) in &self.queues {
            let has_no_job = |waiting: &&Waiting| !self.is_busy_with(&state.settings, waiting.issue_number);
            status.waiting.extend(state.waiting.iter().filter(has_no_job).cloned());
            let rests = state.health.rests().iter();
            status.rests.extend(rests.map(|rest| QueueRest { queue: name.clone(), rest: rest.clone() }));
            match self.may_start(JobKind::NewIssue, &state.settings, now) {
                // A rest is listed already.
                Ok(()) | Err(Obstacle::Resting(_)) => {}
                Err(obstacle) if state.ready > 0 => status.holdups.push(Holdup::new(&state.settings, &obstacle)),
                Err(_) => {}
            }
        }
        status
    }
}

impl Job {
    fn issue(&self) -> Option<IssueNumber> {
        self.at_work.as_ref().map(|at_work| at_work.issue_number)
    }
}

#[cfg(test)]
mod tests;
