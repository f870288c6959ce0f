//! Wakes of the model that claimed nothing. A launcher cannot see whether the run that it wakes has our tools, or gets
//! as far as the model. Without this count, a job that cannot work would wake it on every tick.

use jiff::{SignedDuration, Timestamp};
use rules::model::SessionId;
use serde::{Deserialize, Serialize};

use crate::error::{Code, Error, Result};
use crate::store::Tx;

const MOST_WAKES: u32 = 3;
const SHORT_SLEEP: SignedDuration = SignedDuration::from_mins(15);
const LONG_SLEEP: SignedDuration = SignedDuration::from_hours(24);
/// Runs that the provider cuts off are no attempts, but they cost tokens. After this many in a row, the job slows down.
const MOST_CUT_RUNS: u32 = 10;
const BETWEEN_CUT_RUNS: SignedDuration = SignedDuration::from_hours(1);
const REMEMBER: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Those of one cron job since its last claim.
#[derive(Default, Serialize, Deserialize)]
pub struct Wakes {
    count: u32,
    last_at: Timestamp,
    /// Stands for Hermes's configuration and its running gateway.
    setup_digest: String,
    /// Of the last one.
    excuse: Option<Excuse>,
    /// Kept apart, since a claim does not end them.
    #[serde(skip)]
    cut_runs: CutRuns,
}

#[derive(Default, Serialize, Deserialize)]
struct CutRuns {
    count: u32,
    last: SessionId,
    last_at: Timestamp,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Excuse {
    /// The model could not be reached, so the wake cost nothing.
    Provider,
    /// The run asked for a claim, and met an outage or a rival.
    Refused,
}

fn key(job: &str) -> String {
    format!("wakes {job}")
}

fn cut_runs_key(job: &str) -> String {
    format!("cut runs {job}")
}

impl Wakes {
    /// The count starts again under a new setup, which may have mended the cause.
    pub fn of(tx: &Tx<'_>, job: &str, setup_digest: &str) -> Result<Self> {
        let wakes = match tx.cached::<Self>(&key(job))? {
            Some(wakes) if wakes.setup_digest == setup_digest => wakes,
            _ => Self { setup_digest: setup_digest.to_owned(), ..Self::default() },
        };
        Ok(Self { cut_runs: tx.cached(&cut_runs_key(job))?.unwrap_or_default(), ..wakes })
    }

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
        let problem = format!("the last {MOST_WAKES} runs were woken for an issue and claimed nothing");
        match self.excuse {
            _ if self.count < MOST_WAKES => None,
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

    pub fn add_one(mut self, tx: &Tx<'_>, job: &str) -> Result<()> {
        if self.excuse.take() != Some(Excuse::Provider) {
            self.count += 1;
        }
        self.last_at = tx.now;
        tx.cache(&key(job), &self, tx.now + REMEMBER)
    }
}

pub fn reset(tx: &Tx<'_>, job: &str) -> Result<()> {
    tx.forget(&key(job))
}

/// Does nothing for a session that is no cron run, or whose job has a claim to show for its last wake.
pub fn set_excuse(tx: &Tx<'_>, run: &SessionId, excuse: Option<Excuse>) -> Result<()> {
    let Some(job) = run.cron_job() else { return Ok(()) };
    let Some(wakes) = tx.cached::<Wakes>(&key(job))? else { return Ok(()) };
    tx.cache(&key(job), &Wakes { excuse, ..wakes }, tx.now + REMEMBER)
}

/// For a run that had got as far as the model's first answer. It may yet recover, and end well.
pub fn note_cut_run(tx: &Tx<'_>, run: &SessionId) -> Result<()> {
    let Some(job) = run.cron_job() else { return Ok(()) };
    let earlier: CutRuns = tx.cached(&cut_runs_key(job))?.unwrap_or_default();
    let count = earlier.count + u32::from(earlier.last != *run);
    tx.cache(&cut_runs_key(job), &CutRuns { count, last: run.clone(), last_at: tx.now }, tx.now + REMEMBER)
}

pub fn forget_cut_runs(tx: &Tx<'_>, job: &str) -> Result<()> {
    tx.forget(&cut_runs_key(job))
}

/// The provider has answered, so an earlier failure of it explains nothing.
pub fn note_model_answer(tx: &Tx<'_>, run: &SessionId) -> Result<()> {
    if run.is_cron() && tx.session(run)?.provider_failed { set_excuse(tx, run, None) } else { Ok(()) }
}
