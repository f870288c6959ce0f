//! What the end of a model call or of a turn means for the database. Each function gives what is then left to do on the
//! forge, which is usually nothing.

use std::mem;

use rules::access::{billed_claim, current_claim};
use rules::budget::{BudgetStep, lacks_price, no_price};
use rules::lease::renewal::is_check_due;
use rules::model::{Caller, Claim, IssueKey, ModelCall, Session, SessionId};
use rules::progress::is_time_for_line;
use rules::settings::Settings;

use super::budgets::start_rest_for_price;
use super::sessions::{identify, identify_by_record};
use super::wakes;
use crate::engine::budget::{call_for_edit, enforce, stop_run};
use crate::engine::{holding, ledger};
use crate::env::Env;
use crate::error::Result;
use crate::store::Tx;

/// Model calls kept in memory while the database will not take them.
const MOST_UNSAVED: usize = 10_000;

pub struct Errands {
    pub caller: Caller,
    /// The issues whose claims are due to be checked and renewed.
    pub to_renew: Vec<IssueKey>,
    pub has_unsent_writes: bool,
    /// The issue that may be due a progress line.
    pub progress_on: Option<IssueKey>,
}

impl Errands {
    pub fn is_empty(&self) -> bool {
        self.to_renew.is_empty() && !self.has_unsent_writes && self.progress_on.is_none()
    }
}

/// Without `settings` the tokens are still counted, and only the budget goes unchecked.
pub fn after_model_call(env: &Env<'_>, settings: Option<&Settings>, call: ModelCall) -> Result<Errands> {
    let mut earlier_calls = mem::take(&mut *env.store.unsaved());
    let counted = env.write(|tx| {
        for earlier in &earlier_calls {
            count(tx, settings, earlier)?;
        }
        let Counted { caller, claims } = count(tx, settings, &call)?;
        let mut errands = Errands { to_renew: due(tx, &claims), caller, has_unsent_writes: false, progress_on: None };
        if let (Some(settings), Some(claim)) = (settings, billed_claim(&errands.caller, &claims)) {
            let queue = settings.queue_of_work(&claim.queue);
            if claim.is_unattended() && lacks_price(&call.spend, queue) {
                start_rest_for_price(tx, settings, queue, &errands.caller, &call.spend.model)?;
                stop_run(tx, &errands.caller, queue, claim, &no_price(&call.spend.model), env.nonce())?;
                return Ok(Errands { has_unsent_writes: true, ..errands });
            }
            let step = enforce(tx, &errands.caller, queue, claim, || env.nonce())?;
            errands.has_unsent_writes = matches!(step, BudgetStep::HandToPerson(_));
            if !errands.has_unsent_writes && call_for_edit(tx, queue, &claim.issue)? {
                tx.update_claim(&mut claim.clone(), |claim| claim.renew_at = tx.now)?;
                errands.to_renew.retain(|issue| *issue != claim.issue);
                errands.to_renew.insert(0, claim.issue.clone());
            }
        }
        Ok(errands)
    });
    if counted.is_err() {
        earlier_calls.push(call);
        earlier_calls.truncate(MOST_UNSAVED);
        env.store.unsaved().splice(..0, earlier_calls);
    }
    counted
}

struct Counted {
    caller: Caller,
    /// Of the caller's session.
    claims: Vec<Claim>,
}

fn count(tx: &Tx<'_>, settings: Option<&Settings>, call: &ModelCall) -> Result<Counted> {
    let own = tx.session(&call.session)?;
    let caller = identify_by_record(tx, &own, call.turn.as_deref())?;
    if let Caller::Cron(run) = &caller {
        let session = tx.session(&run.session)?;
        if session.is_new() {
            begin_run(tx, &caller)?;
        }
        // The provider has answered, so an earlier failure of it explains nothing.
        if session.provider_failed {
            wakes::set_excuse(tx, &caller, None)?;
        }
    }
    let claims = ledger::claims_of(tx, &caller)?;
    // Every model call waits on this, so the record is read again only where it may be another, or has changed.
    let is_current = own.id == caller.session() && !matches!(caller, Caller::Cron(_));
    let session = if is_current { own } else { tx.session(&caller.session())? };
    ledger::record(tx, settings, &caller, session, &claims, call)?;
    Ok(Counted { caller, claims })
}

/// A run that was woken to resume an issue has it from its first model call. If it had to ask, a run that never does
/// would use neither an attempt nor the budget, and the job would wake the model for ever.
fn begin_run(tx: &Tx<'_>, run: &Caller) -> Result<()> {
    let Some(job) = run.cron_job() else { return Ok(()) };
    for mut claim in tx.claims_held_by(&SessionId::next_run_of(job))? {
        // One with a setback was set aside, and the run was woken for another issue.
        if tx.setback(&claim.issue)?.is_none() {
            holding::bind(tx, &mut claim, run)?;
            return wakes::reset(tx, job);
        }
    }
    Ok(())
}

pub fn after_turn(env: &Env<'_>, settings: &Settings, id: &SessionId) -> Result<Errands> {
    env.write(|tx| {
        let caller = identify(tx, id, None)?;
        let claims = ledger::claims_of(tx, &caller)?;
        let mut progress_on = None;
        // A subagent's turn is a step of its parent's.
        if caller.subagent().is_none() {
            end_turn_of(tx, &caller)?;
            if let Some(claim) = current_claim(&caller, &claims) {
                let progress = &settings.queue_of_work(&claim.queue).progress;
                if is_time_for_line(progress, &tx.account(&claim.issue)?, tx.now) {
                    progress_on = Some(claim.issue.clone());
                }
            }
        }
        let has_unsent_writes = !tx.open_writes()?.is_empty() || !tx.late_bills()?.is_empty();
        Ok(Errands { to_renew: due(tx, &claims), caller, has_unsent_writes, progress_on })
    })
}

fn end_turn_of(tx: &Tx<'_>, caller: &Caller) -> Result<()> {
    let mut session = tx.session(&caller.session())?;
    ledger::end_turn(tx, &mut session)?;
    if let Some(job) = caller.cron_job()
        && !session.provider_failed
    {
        wakes::forget_cut_runs(tx, job)?;
    }
    // An unattended run is one turn, and Hermes does not announce its end.
    tx.save_session(&Session { active_at: tx.now, ended: caller.is_unattended(), ..session })
}

/// The one that was tried longest ago comes first.
fn due(tx: &Tx<'_>, claims: &[Claim]) -> Vec<IssueKey> {
    let mut due: Vec<_> = claims.iter().filter(|claim| is_check_due(claim, tx.now)).collect();
    due.sort_by_key(|claim| claim.record.tried_at);
    due.iter().map(|claim| claim.issue.clone()).collect()
}
