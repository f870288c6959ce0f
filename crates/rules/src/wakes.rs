//! When a cron job stops waking the model, and when it tells of a failure.
//!
//! A launcher cannot see whether the run that it wakes has our tools, or gets as far as the model. Without a count, a
//! job that cannot work would wake it on every tick.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::error::{Code, Error};
use crate::model::SessionId;

const MOST_WAKES: u32 = 3;
const SHORT_SLEEP: SignedDuration = SignedDuration::from_mins(15);
const LONG_SLEEP: SignedDuration = SignedDuration::from_hours(24);
/// Runs that the provider cuts off are no attempts, but they cost tokens. After this many in a row, the job slows down.
const MOST_CUT_RUNS: u32 = 10;
const BETWEEN_CUT_RUNS: SignedDuration = SignedDuration::from_hours(1);
/// A failure of a kind that passes by itself is told after this many ticks in a row,
const FAILED_TICKS: u32 = 3;
/// and, if it is an outage or a rate limit, only after this long.
const LONGEST_OUTAGE: SignedDuration = SignedDuration::from_hours(6);

/// The wakes of one cron job since its last claim.
#[derive(Default, Serialize, Deserialize)]
pub struct Wakes {
    pub count: u32,
    pub last_at: Timestamp,
    /// Stands for Hermes's configuration and its running gateway.
    pub setup_digest: String,
    /// Of the last one.
    pub excuse: Option<Excuse>,
    /// Stored apart, since a claim does not end them.
    #[serde(skip)]
    pub cut_runs: CutRuns,
}

/// The runs in a row that the model's provider has cut off.
#[derive(Default, Serialize, Deserialize)]
pub struct CutRuns {
    pub count: u32,
    pub last: SessionId,
    pub last_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Excuse {
    /// The model could not be reached, so the wake cost nothing.
    Provider,
    /// The run asked for a claim, and met an outage or a rival.
    Refused,
}

impl Excuse {
    /// For a run whose tool call failed with `code`.
    pub fn for_failure(code: Code) -> Option<Self> {
        let met_rival = matches!(code, Code::NotClaimable | Code::QueueEmpty | Code::Locked);
        let was_refused_by_forge = code.is_transient() || matches!(code, Code::Forbidden | Code::Rejected);
        if met_rival || was_refused_by_forge { Some(Self::Refused) } else { None }
    }
}

impl Wakes {
    /// Why the job has stopped waking the model, if it has.
    pub fn fault(&self) -> Option<Error> {
        if self.cut_runs.count < MOST_CUT_RUNS {
            return self.fault_of_wakes();
        }
        let problem = format!("the model's provider has cut off the last {MOST_CUT_RUNS} runs");
        let fix = "The job tries once an hour. Check the provider's limits, or pause the issue that it is on.";
        Some(Error::new(Code::Unavailable, problem).hint(fix))
    }

    fn fault_of_wakes(&self) -> Option<Error> {
        if self.count < MOST_WAKES {
            return None;
        }
        let problem = format!("the last {MOST_WAKES} runs were woken for an issue and claimed nothing");
        match self.excuse {
            Some(Excuse::Provider) => None,
            Some(Excuse::Refused) => Some(Error::new(Code::Unavailable, problem).hint("It tries again by itself.")),
            None => Some(Error::new(Code::HostError, problem).hint(
                "The model may lack the tool issue_claim. Check the toolsets for cron with `hermes tools`, switch \
                 tool search off, or run `hermes gateway restart`. Then run `hermes issues schedule`.",
            )),
        }
    }

    /// One more try is made after a sleep, since not every cause can be seen to change.
    pub fn is_asleep(&self, now: Timestamp) -> bool {
        let sleep = if self.excuse.is_some() { SHORT_SLEEP } else { LONG_SLEEP };
        let is_slowed = self.cut_runs.count >= MOST_CUT_RUNS && now < self.cut_runs.last_at + BETWEEN_CUT_RUNS;
        is_slowed || self.fault_of_wakes().is_some() && now < self.last_at + sleep
    }

    /// A wake that never reached the model gives its place in the count to this one.
    pub fn add_one(&mut self, now: Timestamp) {
        if self.excuse.take() != Some(Excuse::Provider) {
            self.count += 1;
        }
        self.last_at = now;
    }
}

impl CutRuns {
    /// A run counts once, however many of its model calls fail.
    pub fn add(&mut self, run: &SessionId, now: Timestamp) {
        if self.last != *run {
            self.count += 1;
        }
        self.last = run.clone();
        self.last_at = now;
    }
}

/// The ticks of a queue that have failed in a row.
#[derive(Serialize, Deserialize)]
pub struct FailedTicks {
    pub since: Timestamp,
    pub ticks: u32,
}

impl FailedTicks {
    /// Whether `error`, the latest, has gone on for too long to be waited out in silence.
    pub fn have_lasted(&self, error: &Error, now: Timestamp) -> bool {
        let is_long = now >= self.since + LONGEST_OUTAGE;
        self.ticks >= FAILED_TICKS && (error.is_unreadable() || is_long)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn a_job_sleeps_after_three_wakes_that_claimed_nothing() {
        for (name, count, excuse, second, is_asleep) in [
            ("two", 2, None, 0, false),
            ("three", 3, None, 24 * HOUR - 1, true),
            ("a day later", 3, None, 24 * HOUR, false),
            ("refused", 3, Some(Excuse::Refused), 15 * MINUTE - 1, true),
            ("refused, 15 minutes later", 3, Some(Excuse::Refused), 15 * MINUTE, false),
            ("the model was not reached", 3, Some(Excuse::Provider), 0, false),
        ] {
            let wakes = Wakes { count, excuse, last_at: at(0), ..Default::default() };
            assert_eq!(wakes.is_asleep(at(second)), is_asleep, "{name}");
        }
    }

    #[test]
    fn a_sleeping_job_is_a_lasting_fault_only_if_nothing_excuses_it() {
        for (name, count, excuse, cut_runs, expected) in [
            ("awake", 2, None, 9, None),
            ("no excuse", 3, None, 0, Some(Code::HostError)),
            ("refused", 3, Some(Excuse::Refused), 0, Some(Code::Unavailable)),
            ("the model was not reached", 3, Some(Excuse::Provider), 0, None),
            ("cut off", 0, None, 10, Some(Code::Unavailable)),
        ] {
            let cut_runs = CutRuns { count: cut_runs, ..Default::default() };
            let wakes = Wakes { count, excuse, cut_runs, ..Default::default() };
            assert_eq!(wakes.fault().map(|fault| fault.code), expected, "{name}");
        }
    }

    #[test]
    fn a_wake_that_never_reached_the_model_is_not_counted() {
        for (excuse, expected) in [(None, 2), (Some(Excuse::Refused), 2), (Some(Excuse::Provider), 1)] {
            let wakes = changed(Wakes { count: 1, excuse, ..Default::default() }, |wakes| wakes.add_one(at(0)));
            assert_eq!((wakes.count, wakes.excuse), (expected, None), "{excuse:?}");
        }
    }

    #[test]
    fn a_job_tries_once_an_hour_after_ten_runs_were_cut_off() {
        for (name, runs, second, is_asleep) in
            [("nine", 9, 0, false), ("ten", 10, HOUR - 1, true), ("an hour later", 10, HOUR, false)]
        {
            let mut wakes = Wakes::default();
            // Each run fails twice, and counts once.
            for run in (0..runs).flat_map(|run| [run, run]) {
                wakes.cut_runs.add(&SessionId::new(format!("run {run}")), at(0));
            }
            assert_eq!(wakes.is_asleep(at(second)), is_asleep, "{name}");
        }
    }

    #[test]
    fn nonsense_is_told_after_three_ticks_and_an_outage_after_six_hours() {
        let (nonsense, outage) = (Error::unreadable("HTML"), Error::new(Code::Unavailable, "502"));
        for (name, error, ticks, second, expected) in [
            ("nonsense twice", &nonsense, 2, 0, false),
            ("nonsense three times", &nonsense, 3, 0, true),
            ("an outage", &outage, 99, 6 * HOUR - 1, false),
            ("a long outage", &outage, 3, 6 * HOUR, true),
            ("two ticks far apart", &outage, 2, 6 * HOUR, false),
        ] {
            assert_eq!(FailedTicks { since: at(0), ticks }.have_lasted(error, at(second)), expected, "{name}");
        }
    }

    #[test]
    fn an_outage_or_a_rival_excuses_a_run_and_a_bad_token_does_not() {
        for (code, is_excused) in [(Code::RateLimited, true), (Code::NotClaimable, true), (Code::Unauthorized, false)] {
            assert_eq!(Excuse::for_failure(code), is_excused.then_some(Excuse::Refused), "{code:?}");
        }
    }
}
