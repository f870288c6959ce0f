//! Keeps track of which session has each claim, and tells a session when it has lost one. No request is made here.

use rules::access::{self, Target, must_session_stop};
use rules::model::{Action, Caller, Claim, IssueKey, Loss, Session, SessionId};
use rules::settings::Settings;

use super::ledger;
use crate::error::Result;
use crate::store::Tx;

/// The issue that a note or a handoff is about.
pub fn issue_meant(tx: &Tx<'_>, settings: &Settings, caller: &Caller, target: &Target) -> Result<IssueKey> {
    access::resolve(caller, target, settings, &tx.holdings()?, &tx.session(&caller.claimant())?)
}

/// For a call that has waited for the issue's lock, and may have lost its claim meanwhile.
pub fn check_not_lost(tx: &Tx<'_>, caller: &Caller, issue: &IssueKey) -> Result<()> {
    let is_held = tx.held_claim(issue)?.is_some_and(|claim| claim.session == Some(caller.session()));
    match tx.session(&caller.claimant())?.lost {
        Some(loss) if loss.issue == *issue && !is_held => Err(loss.error()),
        _ => Ok(()),
    }
}

/// Whether the claim is this session's or could move to it.
pub fn is_free_for(tx: &Tx<'_>, claim: &Claim, session: &SessionId) -> Result<bool> {
    match &claim.session {
        Some(holder) => Ok(access::is_free_for(&tx.session(holder)?, session, tx.now)),
        None => Ok(true),
    }
}

/// Notes that the caller's session is at work.
pub fn mark_session_active(tx: &Tx<'_>, caller: &Caller) -> Result<()> {
    tx.update_session(&caller.session(), |session| {
        session.active_at = tx.now;
        session.ended = false;
        session.between_turns = false;
    })
}

/// Makes this the caller's current claim.
pub fn bind(tx: &Tx<'_>, claim: &mut Claim, caller: &Caller) -> Result<()> {
    if claim.session != Some(caller.session()) {
        tell_of_loss(tx, claim, Loss::new(&claim.issue, "another session has taken it over"))?;
    }
    let latest_other = tx.claims_held_by(&caller.session())?.first().map(|other| other.bound_at);
    tx.update_claim(claim, |claim| access::bind(claim, caller, latest_other, tx.now))?;
    ledger::charge_new_claim(tx, caller, &claim.issue)?;
    tx.update_session(&caller.own_id(), |agent| {
        agent.lost = None;
        agent.notices.clear();
        agent.has_claimed = caller.subagent().is_some();
    })
}

/// `outcome` is what `usage` will show as the issue's state.
pub fn end(tx: &Tx<'_>, claim: &Claim, outcome: &str) -> Result<()> {
    tx.delete_claim(&claim.issue)?;
    tx.clear_setback(&claim.issue)?;
    tx.note_late_bill(&claim.issue)?;
    tx.update_account(&claim.issue, |account| {
        account.held_seconds += claim.seconds_held(tx.now);
        account.outcome = Some(outcome.to_owned());
    })
}

/// Ends a claim that was taken from us.
pub fn lose(tx: &Tx<'_>, claim: &Claim, loss: Loss) -> Result<Loss> {
    let holder = match &claim.session {
        _ if claim.is_runners() => Caller::Runner,
        Some(session) => tx.caller(&tx.session(session)?)?,
        None => Caller::Unnamed,
    };
    tx.note_decision(&claim.issue, &holder, "claim lost", &loss.reason)?;
    end(tx, claim, if loss.was_closed { Action::Close.state() } else { "lost" })?;
    tell_of_loss(tx, claim, loss)
}

/// The holder hears of it with its next tool result. If it runs unattended, its further tool calls are refused.
pub fn tell_of_loss(tx: &Tx<'_>, claim: &Claim, mut loss: Loss) -> Result<Loss> {
    for Listener { mut session, must_stop } in listeners(tx, claim)? {
        let told = Loss { stops_holder: must_stop, ..loss.clone() };
        loss.stops_holder |= must_stop;
        session.notices.push(told.notice());
        if must_stop {
            session.stop = Some(told.notice());
        }
        if !session.between_turns {
            session.left_this_turn = Some(claim.issue.clone());
        }
        tx.save_session(&Session { lost: Some(told), lost_at: Some(tx.now), ..session })?;
    }
    Ok(loss)
}

/// An agent that must hear what becomes of a claim.
pub struct Listener {
    pub session: Session,
    /// If the claim ends against its will.
    pub must_stop: bool,
}

/// The session that holds a claim, and its subagents that have claimed it.
pub fn listeners(tx: &Tx<'_>, claim: &Claim) -> Result<Vec<Listener>> {
    let holder = match &claim.session {
        Some(holder) if !holder.is_anonymous() && !holder.is_next_run() => tx.session(holder)?,
        _ => return Ok(Vec::new()),
    };
    let mut listeners = Vec::new();
    for subagent in &claim.record.subagents {
        listeners.push(Listener { session: tx.session(subagent)?, must_stop: holder.is_unattended() });
    }
    let must_stop = must_session_stop(&holder, claim, &tx.claims_held_by(&holder.id)?);
    listeners.push(Listener { session: holder, must_stop });
    Ok(listeners)
}
