//! Reads the day's total before and during unattended work, and tells the user when it stops that work.

use jiff::{SignedDuration, Timestamp};
use rules::day::{Day, DayStop};
use rules::model::Caller;
use rules::news::{Destination, Event, News};

use super::Mode;
use crate::error::{Error, Result};
use crate::lookup::Lookup;
use crate::store::Tx;

/// A queue that lives at its budget stops and resumes several times a day.
const TELL_AT_MOST_EVERY: SignedDuration = SignedDuration::from_hours(12);
/// What agents use while they are being stopped can put the end of a stop off.
const SLACK: SignedDuration = SignedDuration::from_hours(1);

/// `None` for a queue with no daily budget, which costs no request.
pub async fn check_day(lookup: Lookup<'_>, caller: &Caller, mode: Mode) -> Result<Option<Day>> {
    if !lookup.queue.daily_budget.is_set() {
        return Ok(None);
    }
    let unreadable = |error: Error| Error {
        message: format!("the day's total cannot be read, so nothing starts: {error}"),
        ..error
    };
    let day = lookup.day().await.map_err(unreadable)?;
    if mode == Mode::Act {
        lookup.env.write(|tx| match day.stop {
            Some(stop) => note_stop(tx, lookup, caller, stop),
            None => note_room(tx, lookup, caller),
        })?;
    }
    Ok(Some(day))
}

fn note_stop(tx: &Tx<'_>, lookup: Lookup<'_>, caller: &Caller, stop: DayStop) -> Result<()> {
    let (stopped, told) = (lookup.day_key("stopped"), told_key(lookup));
    if tx.cached::<bool>(&stopped)?.is_none() {
        tx.note_decision(lookup.queue.subject(), caller, "rests", &stop.reason())?;
    }
    let end = tx.now + stop.resumes_at.duration_since(lookup.forge.pace().now()) + SLACK;
    tx.cache(&stopped, &true, end)?;

    let told_at: Option<Timestamp> = tx.cached(&told)?;
    if told_at.is_none() {
        tx.add_news(&News::of_queue(Event::DailyBudget, lookup.queue, &lookup.env.settings()?.site, &stop.reason()))?;
    }
    let told_at = told_at.unwrap_or(tx.now);
    tx.cache(&told, &told_at, end.max(told_at + TELL_AT_MOST_EVERY))
}

/// Queues whose news goes to the same places are told once for all.
fn told_key(lookup: Lookup<'_>) -> String {
    let queue = lookup.queue;
    let listeners: Vec<_> = if queue.notify.is_empty() {
        vec![queue.name.as_str()]
    } else {
        queue.notify.iter().map(Destination::name).collect()
    };
    lookup.day_key(&format!("told {listeners:?}"))
}

fn note_room(tx: &Tx<'_>, lookup: Lookup<'_>, caller: &Caller) -> Result<()> {
    let (stopped, told) = (lookup.day_key("stopped"), told_key(lookup));
    if tx.cached::<bool>(&stopped)?.is_none() {
        return Ok(());
    }
    if let Some(told_at) = tx.cached::<Timestamp>(&told)? {
        tx.cache(&told, &told_at, told_at + TELL_AT_MOST_EVERY)?;
    }
    tx.note_decision(lookup.queue.subject(), caller, "goes on", "the daily budget has room again")?;
    tx.forget(&stopped)
}
