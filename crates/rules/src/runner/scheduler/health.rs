//! Whether a queue is fit to work: its probe, its rests and its daily budget.
//!
//! A queue starts no agent until a probe has passed. A fault starts a rest, and each cause has its own way out:
//!
//! | cause | the rest ends when |
//! |---|---|
//! | `Machine`, `Base` | a probe passes, once the rest's time is up |
//! | `Agent`, `Price` | one agent, started as a trial once that time is up, works |
//! | `RedBase` | a look at the base's checks finds it green |
//! | `Day` | a read of the day's total shows room |

use jiff::Timestamp;

use super::{BaseSeen, JobKind, Obstacle};
use crate::budget::Limit;
use crate::day::Day;
use crate::model::Bill;
use crate::runner::rest::{Cause, Fault, Rest};
use crate::settings::{AgentChoice, Queue};

/// What a probe must check beyond the basics, since that is what the queue rests for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ProbePlan {
    /// Repair the mirror, make a workspace, and try the token's permissions.
    pub checks_machine: bool,
    /// Run the setup and the verify on the untouched base.
    pub checks_base: bool,
}

/// The result of a probe.
#[derive(Clone, Debug, PartialEq)]
pub enum ProbeEnd {
    Passed,
    Failed(Fault),
    /// The runner was stopped before the probe had an answer.
    Stopped,
}

/// The result of reading how much the repository's workers have used in the last 24 hours.
#[derive(Clone, Debug, PartialEq)]
pub enum DayReading {
    NoBudget,
    Read(Day),
    Failed,
}

/// One queue's fitness to work.
pub struct Health {
    /// A probe has passed under the present settings, and none has failed since.
    is_probed: bool,
    /// The last probe has found nothing wrong but the base.
    has_passed_all_but_base: bool,
    /// At most one for each cause.
    rests: Vec<Rest>,
    /// The writer or the reviewer, whichever has last met a fault. The other's success says nothing about that.
    failing_agent: Option<AgentChoice>,
    /// The last total that was read, plus what this runner's agents have used since.
    day: Option<Day>,
    day_read_at: Timestamp,
    is_day_unknown: bool,
}

impl Health {
    /// New settings, like a new runner, are how a person says that a fault may be fixed. So the `saved` rests are due
    /// at once, but for a usage limit. They are kept, so that their cause is checked first and not reported again.
    pub fn new(queue: &Queue, mut saved: Vec<Rest>, now: Timestamp) -> Self {
        saved.iter_mut().for_each(|rest| rest.until = rest.resets_at.unwrap_or(now));
        Self {
            is_probed: false,
            has_passed_all_but_base: false,
            rests: saved,
            failing_agent: None,
            day: None,
            day_read_at: Timestamp::MIN,
            is_day_unknown: queue.daily_budget.is_set(),
        }
    }

    pub fn is_probed(&self) -> bool {
        self.is_probed
    }

    pub fn rests(&self) -> &[Rest] {
        &self.rests
    }

    pub fn rest_for(&self, cause: Cause) -> Option<&Rest> {
        self.rests.iter().find(|rest| rest.fault.cause == cause)
    }

    /// The daily limit that is reached, if one is.
    pub fn daily_limit(&self) -> Option<Limit> {
        self.day.as_ref()?.limit_reached()
    }

    /// Whether the queue may start a job of that kind, which has an agent. A trial needs `has_agent` to be false, since
    /// one agent is enough to find out whether a rest is over.
    pub fn may_start_agent(&self, kind: JobKind, has_agent: bool, now: Timestamp) -> Result<(), Obstacle> {
        let is_for_base = matches!(kind, JobKind::BaseFix | JobKind::BaseRound);
        let allows_trial = |rest: &Rest| rest.fault.cause.needs_trial() && now >= rest.until && !has_agent;
        let is_its_task = |rest: &Rest| is_for_base && matches!(rest.fault.cause, Cause::Base | Cause::RedBase);
        if let Some(rest) = self.rests.iter().find(|rest| !allows_trial(rest) && !is_its_task(rest)) {
            Err(Obstacle::Resting(rest.fault.clone()))
        } else if let Some(limit) = self.daily_limit() {
            Err(Obstacle::DailyBudget(limit))
        } else if self.is_day_unknown {
            Err(Obstacle::DayUnknown)
        } else if !(self.is_probed || is_for_base && self.has_passed_all_but_base) {
            Err(Obstacle::NotProbed)
        } else {
            Ok(())
        }
    }

    /// Only a fault of the machine stops merges. A broken base does not, since the pull request may be what fixes it.
    pub fn may_merge(&self) -> Result<(), Obstacle> {
        self.rest_for(Cause::Machine).map_or(Ok(()), |rest| Err(Obstacle::Resting(rest.fault.clone())))
    }

    /// The probe to run now: the first one, or one for rests whose time is up.
    pub fn probe_due(&self, now: Timestamp) -> Option<ProbePlan> {
        let machine = self.rest_for(Cause::Machine);
        let base = self.rest_for(Cause::Base);
        let is_due = match machine.into_iter().chain(base).map(|rest| rest.until).max() {
            Some(until) => now >= until,
            None => !self.is_probed,
        };
        is_due.then_some(ProbePlan { checks_machine: machine.is_some(), checks_base: base.is_some() })
    }

    /// Ends the rests that the probe has disproved. One that began during the probe was not in its `plan`, and goes on.
    pub fn probe_ended(&mut self, plan: ProbePlan, end: ProbeEnd, now: Timestamp) {
        self.is_probed = end == ProbeEnd::Passed;
        let is_machine_fine = matches!(end, ProbeEnd::Passed | ProbeEnd::Failed(Fault { cause: Cause::Base, .. }));
        self.has_passed_all_but_base = is_machine_fine;
        if plan.checks_machine && is_machine_fine {
            self.end_rest(Cause::Machine);
        }
        match end {
            ProbeEnd::Passed if plan.checks_base => self.end_rest(Cause::Base),
            ProbeEnd::Failed(fault) => self.rest(fault, now),
            ProbeEnd::Passed | ProbeEnd::Stopped => {}
        }
    }

    /// Starts a rest for the fault's cause, or makes that rest longer.
    pub fn rest(&mut self, fault: Fault, now: Timestamp) {
        let earlier = self.rest_for(fault.cause);
        self.replace_rest(Rest::after(fault, earlier, now));
    }

    /// Rests until the agent's usage limit ends.
    pub fn rest_until_reset(&mut self, fault: Fault, resets_at: Timestamp, now: Timestamp) {
        let since = self.rest_for(fault.cause).map_or(now, |rest| rest.since);
        self.replace_rest(Rest { fault, since, until: resets_at, failures: 0, resets_at: Some(resets_at) });
    }

    /// Notes which agent has met a fault of its provider, so that only its own success ends the rest.
    pub fn agent_failed(&mut self, agent: &AgentChoice) {
        self.failing_agent = Some(agent.clone());
    }

    /// Ends the rests that a run of `agent` has disproved.
    pub fn agent_worked(&mut self, agent: &AgentChoice, now: Timestamp) {
        let is_at_limit = self.rest_for(Cause::Agent).is_some_and(|rest| rest.resets_at > Some(now));
        if !is_at_limit && self.failing_agent.as_ref().is_none_or(|failing| failing == agent) {
            self.end_rest(Cause::Agent);
        }
        // An agent that was at work already, perhaps on another model, is no trial.
        if self.rest_for(Cause::Price).is_some_and(|rest| now >= rest.until) {
            self.end_rest(Cause::Price);
        }
    }

    /// Takes in the day's total, unless a read that began later has ended already.
    pub fn day_read(&mut self, reading: DayReading, began_at: Timestamp, now: Timestamp) {
        if began_at < self.day_read_at {
            return;
        }
        self.is_day_unknown = reading == DayReading::Failed;
        self.day = match reading {
            DayReading::Failed => return,
            DayReading::NoBudget => None,
            DayReading::Read(day) => Some(day),
        };
        self.day_read_at = began_at;
        let Some(stop) = self.day.as_ref().and_then(|day| day.stop) else { return self.end_rest(Cause::Day) };
        let fault = Fault { cause: Cause::Day, reason: stop.reason() };
        let since = self.rest_for(Cause::Day).map_or(now, |rest| rest.since);
        self.replace_rest(Rest { fault, since, until: stop.resumes_at, failures: 0, resets_at: None });
    }

    /// Rests while the base is red, with what is now known as the reason. `next_look` is when that may end.
    pub fn base_seen(&mut self, seen: &BaseSeen, next_look: Timestamp, now: Timestamp) {
        let BaseSeen::Red { reason, .. } = seen else { return self.end_rest(Cause::RedBase) };
        let since = self.rest_for(Cause::RedBase).map_or(now, |rest| rest.since);
        let fault = Fault { cause: Cause::RedBase, reason: reason.clone() };
        self.replace_rest(Rest { fault, since, until: next_look, failures: 0, resets_at: None });
    }

    /// Adds what an agent of this runner has just used to the day's total.
    pub fn add_to_day(&mut self, bill: Bill) {
        if let Some(day) = &mut self.day {
            day.used = day.used + bill;
        }
    }

    fn replace_rest(&mut self, rest: Rest) {
        self.end_rest(rest.fault.cause);
        self.rests.push(rest);
    }

    fn end_rest(&mut self, cause: Cause) {
        self.rests.retain(|rest| rest.fault.cause != cause);
    }
}
