//! What a runner remembers. Losing it costs requests, and never work.

use std::collections::BTreeMap;
use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use once_cell::unsync::OnceCell;
use rules::budget::Limit;
use rules::day::Day;
use rules::model::{Caller, CommitSha, IssueKey, IssueNumber, PullNumber};
use rules::news::{Event, News};
use rules::runner::Work;
use rules::runner::follow::Snapshot;
use rules::runner::rest::{self, Cause, Fault, Rest};
use rules::runner::sharing::Following;
use rules::runner::status::{self, AtWork, QueueRest, Status, Tally, Waiting};
use rules::settings::{AgentChoice, Queue, Settings};

use super::Runner;
use super::job::Stop;
use crate::engine::Pick;

const REMEMBER: SignedDuration = SignedDuration::from_hours(7 * 24);

pub struct State {
    pub started_at: Timestamp,
    /// When an issue last moved on.
    pub progress_at: Timestamp,
    pub poll_due_at: Timestamp,
    pub jobs: Vec<Running>,
    pub jobs_started: u64,
    pub to_start: Vec<NewJob>,
    pub queues: BTreeMap<String, QueueState>,
    pub tally: Tally,
    /// Of the last poll.
    pub problems: Vec<String>,
}

pub enum Task {
    Claim { pick: Box<Pick>, work: Work, pull: Option<OpenPull> },
    Merge { pull: OpenPull },
    Probe,
    Sweep,
}

/// An issue's pull request, as it was when a job was decided on.
#[derive(Clone)]
pub struct OpenPull {
    pub number: PullNumber,
    pub branch: String,
    pub head: CommitSha,
    /// The fix rounds that it has had.
    pub rounds: usize,
}

impl OpenPull {
    pub fn of(snapshot: &Snapshot) -> Self {
        Self {
            number: snapshot.pull.number(),
            branch: snapshot.pull.summary.branch.clone(),
            head: snapshot.head.status.head.clone(),
            rounds: snapshot.rounds(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// An agent, on an issue that has no pull request.
    NewIssue,
    /// An agent, on a pull request.
    Round,
    /// A claim that needs no agent.
    Handoff,
    Merge,
    /// A probe or a sweep.
    Chore,
}

pub struct NewJob {
    pub id: u64,
    /// As the poll that started it read them.
    pub settings: OnceCell<Rc<Settings>>,
    pub queue: Queue,
    pub issue: IssueKey,
    pub task: Task,
    pub stop: Rc<Stop>,
}

pub struct Running {
    pub id: u64,
    pub kind: Kind,
    pub queue: String,
    pub stop: Rc<Stop>,
    pub shown: AtWork,
}

#[derive(Default)]
pub struct QueueState {
    /// Those that the rest of this was found under.
    pub settings: Option<Queue>,
    /// The machine has passed a probe, and nothing has cast doubt on that since.
    pub is_probed: bool,
    pub is_sweep_due: bool,
    pub next_sweep_at: Timestamp,
    /// At most one for each cause.
    pub rests: Vec<Rest>,
    /// The writer or the reviewer, whichever has last met a fault. The other's success says nothing about that.
    pub failing_agent: Option<AgentChoice>,
    pub waiting: Vec<Waiting>,
    /// Ours, as of the last poll.
    pub open_pulls: Vec<PullNumber>,
    /// By pull request: whether the runner has opened it, for those whose branch has another `branch_prefix`.
    pub is_runners_pull: BTreeMap<PullNumber, bool>,
    pub following: Following,
    /// By issue.
    pub looks: BTreeMap<IssueNumber, Look>,
    pub cooling: BTreeMap<IssueNumber, Cooling>,
    /// By issue: a head and a base that git can merge and the forge would not, and since when.
    pub disputed_merges: BTreeMap<IssueNumber, (String, Timestamp)>,
    /// Another runner had the turn to merge.
    pub next_merge_at: Timestamp,
    /// When something will have sorted itself out that is worth a poll before the usual one.
    pub soon: Option<Timestamp>,
    /// As last read, with what this runner's agents have used since.
    pub day: Option<Day>,
    /// When that read began.
    pub day_read_at: Timestamp,
    /// The last poll could not read it.
    pub is_day_unknown: bool,
}

/// The last look at a pull request, which holds while neither it nor its issue changes.
#[derive(Clone)]
pub struct Look {
    pub version: String,
    pub until: Until,
    pub waiting: Waiting,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    Soon(Timestamp),
    Later(Timestamp),
    AgentIsFree,
    MergeIsFree,
}

/// An issue that is left alone for a while, since the last tries at it got nowhere.
#[derive(Clone, Default)]
pub struct Cooling {
    pub tries: u32,
    pub until: Timestamp,
    pub reason: String,
    /// The forge is expected to sort it out in a moment.
    pub is_brief: bool,
}

impl State {
    pub fn new(now: Timestamp) -> Self {
        Self {
            started_at: now,
            progress_at: now,
            poll_due_at: now,
            jobs: Vec::new(),
            jobs_started: 0,
            to_start: Vec::new(),
            queues: BTreeMap::new(),
            tally: Tally::default(),
            problems: Vec::new(),
        }
    }

    pub fn of(&mut self, queue: &Queue) -> &mut QueueState {
        self.queues.entry(queue.name.clone()).or_default()
    }

    pub fn is_busy_with(&self, issue: &IssueKey) -> bool {
        self.jobs.iter().any(|job| job.shown.repo == issue.repo && job.shown.issue_number == issue.number)
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.jobs.iter().filter(|job| job.kind == kind).count()
    }

    pub fn may_start_agent(&mut self, queue: &Queue, now: Timestamp) -> bool {
        let is_agent = |job: &&Running| matches!(job.kind, Kind::NewIssue | Kind::Round);
        let has_room = self.jobs.iter().filter(is_agent).count() < queue.runner.max_agents;
        let has_agent = self.jobs.iter().filter(is_agent).any(|job| job.queue == queue.name);
        let state = self.of(queue);
        // One agent finds out whether such a rest is over.
        let allows_trial = |rest: &Rest| rest.fault.cause.needs_trial() && now >= rest.until && !has_agent;
        let day_has_room = !state.is_day_unknown && state.daily_limit_reached().is_none();
        has_room && day_has_room && state.is_probed && state.rests.iter().all(allows_trial)
    }

    /// A broken base is no obstacle, since the pull request may be what mends it.
    pub fn may_merge(&mut self, queue: &Queue, now: Timestamp) -> bool {
        let is_free = self.count(Kind::Merge) == 0;
        let state = self.of(queue);
        is_free && now >= state.next_merge_at && state.rest_for(Cause::Machine).is_none()
    }

    pub fn status(&self) -> Status {
        let (started_at, poll_due_at) = (Some(self.started_at), Some(self.poll_due_at));
        let mut status = Status { started_at, poll_due_at, problems: self.problems.clone(), ..Status::default() };
        status.agents.extend(self.jobs.iter().filter(|job| job.kind != Kind::Chore).map(|job| job.shown.clone()));
        for (name, queue) in &self.queues {
            let is_waiting = |waiting: &&Waiting| !self.is_busy_with(&waiting.repo.issue(waiting.issue_number));
            status.waiting.extend(queue.waiting.iter().filter(is_waiting).cloned());
            status.rests.extend(queue.rests.iter().map(|rest| QueueRest { queue: name.clone(), rest: rest.clone() }));
        }
        status
    }
}

impl QueueState {
    pub fn rest_for(&self, cause: Cause) -> Option<&Rest> {
        self.rests.iter().find(|rest| rest.fault.cause == cause)
    }

    pub fn daily_limit_reached(&self) -> Option<Limit> {
        self.day.as_ref()?.limit_reached()
    }

    pub fn is_probe_due(&self, now: Timestamp) -> bool {
        let mut needing_probe = self.rests.iter().filter(|rest| rest.fault.cause.needs_probe()).peekable();
        if needing_probe.peek().is_none() { !self.is_probed } else { needing_probe.all(|rest| now >= rest.until) }
    }

    pub fn cool(&mut self, issue: IssueNumber, reason: &str, now: Timestamp) {
        self.cool_from(rest::FIRST_REST, issue, reason, now).is_brief = false;
    }

    /// For longer than the queue rests, so that another issue shows whose fault it was.
    pub fn cool_past_rest(&mut self, issue: IssueNumber, reason: &str, now: Timestamp) {
        let cooling = self.cool_from(rest::FIRST_REST, issue, reason, now);
        (cooling.until, cooling.is_brief) = (now + cooling.until.duration_since(now) * 4, false);
    }

    pub fn cool_briefly(&mut self, issue: IssueNumber, reason: &str, now: Timestamp) {
        self.cool_from(SignedDuration::from_secs(1), issue, reason, now).is_brief = true;
    }

    fn cool_from(&mut self, first: SignedDuration, issue: IssueNumber, reason: &str, now: Timestamp) -> &mut Cooling {
        let cooling = self.cooling.entry(issue).or_default();
        cooling.tries += 1;
        cooling.until = now + rest::pause_after(cooling.tries, first);
        cooling.reason = reason.to_owned();
        cooling
    }

    pub fn look_again_by(&mut self, time: Timestamp) {
        self.soon = Some(self.soon.map_or(time, |sooner| sooner.min(time)));
    }
}

impl Runner<'_> {
    /// New settings, like a new runner, are how a person says that a fault may be mended. Its cause is remembered, so
    /// that it is tried out first and not told again.
    pub(super) fn follow_settings(&self, queue: &Queue) {
        let mut state = self.state.borrow_mut();
        let known = state.of(queue);
        if known.settings.as_ref() != Some(queue) {
            let mut rests: Vec<Rest> =
                self.env.read(|tx| tx.cached(&rests_key(queue))).ok().flatten().unwrap_or_default();
            rests.iter_mut().for_each(|rest| rest.until = self.env.now());
            let is_day_unknown = queue.daily_budget.is_set();
            *known = QueueState {
                settings: Some(queue.clone()),
                is_sweep_due: true,
                rests,
                is_day_unknown,
                ..QueueState::default()
            };
        }
    }

    /// True if the queue was resting for that cause already.
    pub(super) fn rest(&self, queue: &Queue, fault: Fault) -> bool {
        let earlier = self.state.borrow_mut().of(queue).rest_for(fault.cause).cloned();
        if earlier.is_none() {
            self.say(&format!("The queue {} rests: {}", queue.name, fault.reason));
            self.note_about(queue, "rests", &fault.reason);
            self.tell_of_rest(queue, &fault);
        }
        let cause = fault.cause;
        self.set_rest(queue, cause, Some(Rest::after(fault, earlier.as_ref(), self.env.now())));
        earlier.is_some()
    }

    pub(super) fn end_rest(&self, queue: &Queue, cause: Cause) {
        if self.state.borrow_mut().of(queue).rest_for(cause).is_some() {
            self.say(&format!("The queue {} has got over a fault.", queue.name));
            self.note_about(queue, "goes on", "the cause of its rest is over");
            self.set_rest(queue, cause, None);
        }
    }

    fn tell_of_rest(&self, queue: &Queue, fault: &Fault) {
        if let (Ok(settings), false) = (self.env.settings(), queue.notify.is_empty()) {
            let what = format!("The queue {} rests, and tries again by itself: {}", queue.name, fault.reason);
            let _ = self.env.write(|tx| tx.add_news(&News::of_queue(Event::Resting, queue, &settings.site, &what)));
        }
    }

    /// A full disk is one of the faults, so this may fail.
    fn note_about(&self, queue: &Queue, what: &str, reason: &str) {
        let _ = self.env.write(|tx| tx.note_decision(queue.subject(), &Caller::Runner, what, reason));
    }

    pub(super) fn set_rest(&self, queue: &Queue, cause: Cause, rest: Option<Rest>) {
        let mut state = self.state.borrow_mut();
        let rests = &mut state.of(queue).rests;
        rests.retain(|other| other.fault.cause != cause);
        rests.extend(rest);
        // A full disk is one of the faults.
        let _ = self.env.write(|tx| tx.cache(&rests_key(queue), rests, tx.now + REMEMBER));
    }

    pub(super) fn publish_status(&self) {
        let status = self.state.borrow().status();
        let _ = self.env.write(|tx| tx.cache(status::CACHE_KEY, &status, tx.now + REMEMBER));
    }
}

fn rests_key(queue: &Queue) -> String {
    format!("rests of {} {}", queue.repo, queue.name)
}
