//! What stops unattended runs through no fault of an issue: the day's budget, and a model with no price.

use jiff::SignedDuration;
use rules::budget::{lacks_price, needs_price, no_price};
use rules::day::{DayStop, used_up};
use rules::model::{Caller, IssueKey, Nonce};
use rules::news::{Event, News};
use rules::runner::rest::backoff_for_price;
use rules::settings::{Queue, Settings};
use rules::window::DAY;

use super::{HermesWorker, wakes};
use crate::engine::Mode;
use crate::engine::budget::stop_run;
use crate::engine::day::check_day;
use crate::error::{Code, Error, Result};
use crate::store::Tx;

/// Longer than the longest rest, so that a try which fails again is no news.
const REMEMBER_TOLD: SignedDuration = SignedDuration::from_hours(36);

fn unpriced_key(what: &str, queue: &Queue) -> String {
    format!("unpriced {what} {}", queue.name)
}

/// Why the queue rests, if a run has met a model with no price. When the rest is over, one run tries again.
pub fn rest_for_price(tx: &Tx<'_>, queue: &Queue) -> Result<Option<String>> {
    let model: Option<String> = tx.cached(&unpriced_key("model", queue))?;
    Ok(model.filter(|model| needs_price(model, queue)).map(|model| no_price(&model)))
}

pub fn end_rest_for_price(tx: &Tx<'_>, queue: &Queue) -> Result<()> {
    tx.forget(&unpriced_key("model", queue))?;
    tx.forget(&unpriced_key("told", queue))
}

pub(super) fn start_rest_for_price(
    tx: &Tx<'_>,
    settings: &Settings,
    queue: &Queue,
    caller: &Caller,
    model: &str,
) -> Result<()> {
    let told = unpriced_key("told", queue);
    let is_known = tx.cached::<String>(&told)?.as_deref() == Some(model);
    tx.cache(&unpriced_key("model", queue), &model, tx.now + backoff_for_price(1 + u32::from(is_known)))?;
    // The run has a reason for claiming nothing.
    if let Some(job) = caller.cron_job() {
        wakes::reset(tx, job)?;
    }
    tx.note_state(queue.subject(), caller, "rests", &no_price(model))?;
    if !is_known {
        let what = format!("The queue {} rests: {}", queue.name, no_price(model));
        tx.add_news(&News::of_queue(Event::Resting, queue, &settings.site, &what))?;
    }
    tx.cache(&told, &model, tx.now + REMEMBER_TOLD)
}

impl HermesWorker<'_> {
    pub(super) async fn day_stop(&self, queue: &Queue, mode: Mode) -> Result<Option<DayStop>> {
        Ok(check_day(self.lookup(queue), self.caller, mode).await?.and_then(|day| day.stop))
    }

    /// Before a new claim. A person's chat is never refused.
    pub(super) async fn check_may_start(&self, queue: &Queue) -> Result<()> {
        if !self.caller.is_unattended() {
            return Ok(());
        }
        let refusal = |code, reason: String| Error::new(code, reason).hint("Claim nothing. Say so, and stop.");
        // The call that asks for the claim shows whether the run's model has a price.
        let so_far = self.env.read(|tx| tx.turn_usage(&self.caller.own_id()))?;
        if let Some(spend) = so_far.iter().find(|spend| lacks_price(spend, queue)) {
            self.env.write(|tx| start_rest_for_price(tx, self.settings, queue, self.caller, &spend.model))?;
            return Err(refusal(Code::InvalidSetting, no_price(&spend.model)));
        }
        match self.day_stop(queue, Mode::Act).await? {
            Some(stop) => Err(refusal(Code::NotClaimable, stop.reason())),
            None => Ok(()),
        }
    }

    /// For a chat that has just been given a claim.
    pub(super) async fn warning_about_day(&self, issue: &IssueKey) -> Result<Option<String>> {
        let Some(claim) = self.env.read(|tx| tx.held_claim(issue))? else { return Ok(None) };
        let Some(stop) = self.day_stop(self.queue_of(&claim), Mode::Act).await? else { return Ok(None) };
        self.env.write(|tx| tx.cache(&warned_key(&claim.nonce), &true, tx.now + DAY))?;
        Ok(Some(warning(stop)))
    }

    /// After a hook has looked at a claim: stops its run, or warns its chat. True if that has left a handoff to send.
    pub(super) async fn hold_to_day(&self, issue: &IssueKey) -> Result<bool> {
        let Some(claim) = self.env.read(|tx| tx.held_claim(issue))? else { return Ok(false) };
        let queue = self.queue_of(&claim);
        let Some(stop) = self.day_stop(queue, Mode::Act).await? else { return Ok(false) };
        self.env.write(|tx| {
            let Some(claim) = tx.held_claim(issue)? else { return Ok(false) };
            if claim.is_unattended() {
                stop_run(tx, self.caller, queue, &claim, &used_up(stop.limit), self.env.nonce())?;
            } else if tx.cached::<bool>(&warned_key(&claim.nonce))?.is_none() {
                tx.cache(&warned_key(&claim.nonce), &true, tx.now + DAY)?;
                tx.update_session(&self.caller.session(), |session| session.notices.push(warning(stop)))?;
            }
            Ok(claim.is_unattended())
        })
    }
}

fn warned_key(claim: &Nonce) -> String {
    format!("warned of the day {claim}")
}

fn warning(stop: DayStop) -> String {
    format!("Warning for the user: {} Work that a person asks for may go on.", stop.reason())
}
