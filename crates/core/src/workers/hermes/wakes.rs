//! Keeps each cron job's count of wakes that claimed nothing. [`rules::wakes`] says what follows from it.

use jiff::SignedDuration;
use rules::model::Caller;
use rules::wakes::{CutRuns, Excuse, Wakes};

use crate::error::Result;
use crate::store::Tx;

const REMEMBER: SignedDuration = SignedDuration::from_hours(30 * 24);

fn key(job: &str) -> String {
    format!("wakes {job}")
}

fn cut_runs_key(job: &str) -> String {
    format!("cut runs {job}")
}

/// The count starts again under a new setup, which may have mended the cause.
pub fn of(tx: &Tx<'_>, job: &str, setup_digest: &str) -> Result<Wakes> {
    let wakes = match tx.cached::<Wakes>(&key(job))? {
        Some(wakes) if wakes.setup_digest == setup_digest => wakes,
        _ => Wakes { setup_digest: setup_digest.to_owned(), ..Wakes::default() },
    };
    Ok(Wakes { cut_runs: tx.cached(&cut_runs_key(job))?.unwrap_or_default(), ..wakes })
}

pub fn add_one(tx: &Tx<'_>, job: &str, mut wakes: Wakes) -> Result<()> {
    wakes.add_one(tx.now);
    tx.cache(&key(job), &wakes, tx.now + REMEMBER)
}

pub fn reset(tx: &Tx<'_>, job: &str) -> Result<()> {
    tx.forget(&key(job))
}

/// Does nothing for a caller that is no cron run, or whose job has a claim to show for its last wake.
pub fn set_excuse(tx: &Tx<'_>, caller: &Caller, excuse: Option<Excuse>) -> Result<()> {
    let Some(job) = caller.cron_job() else { return Ok(()) };
    let Some(wakes) = tx.cached::<Wakes>(&key(job))? else { return Ok(()) };
    tx.cache(&key(job), &Wakes { excuse, ..wakes }, tx.now + REMEMBER)
}

/// For a run that had got as far as the model's first answer. It may yet recover, and end well.
pub fn note_cut_run(tx: &Tx<'_>, caller: &Caller) -> Result<()> {
    let Some(job) = caller.cron_job() else { return Ok(()) };
    let mut cut_runs: CutRuns = tx.cached(&cut_runs_key(job))?.unwrap_or_default();
    cut_runs.add(&caller.session(), tx.now);
    tx.cache(&cut_runs_key(job), &cut_runs, tx.now + REMEMBER)
}

pub fn forget_cut_runs(tx: &Tx<'_>, job: &str) -> Result<()> {
    tx.forget(&cut_runs_key(job))
}
