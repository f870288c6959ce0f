//! The token ledger. A token counts toward exactly one issue: the session's current claim, else its next claim in
//! that turn, else its last handoff in that turn, else none.
//!
//! The model call that asks for a claim comes before the claim, and a turn's last call comes after the handoff. So
//! tokens spent with no claim wait in the turn until it is clear whose they are.

use jiff::SignedDuration;
use rules::model::{Claim, IssueKey, ModelCall, Session, Stage};

use crate::error::Result;
use crate::store::Tx;

/// A turn this quiet died with its process.
const STALLED: SignedDuration = SignedDuration::from_hours(1);

/// Counts a model call once, and gives the claims of the session that answers for it.
pub fn record(tx: &Tx<'_>, call: &ModelCall) -> Result<Vec<Claim>> {
    let mut session = tx.top_session(&call.session)?;
    let claims = claims_of(tx, &session)?;
    if let Some(request) = &call.request
        && !tx.count_request(request)?
    {
        return Ok(claims);
    }
    // A subagent's turns are its own; its parent's goes on.
    if session.id == call.session && session.turn != call.turn {
        if session.turn.is_some() {
            end_turn(tx, &mut session)?;
        }
        session.turn.clone_from(&call.turn);
        session.message_count = None;
    }
    if session.id == call.session {
        // Within a turn the conversation only grows, unless it is compressed.
        let has_shrunk = call.message_count.is_some() && call.message_count < session.message_count;
        session.notices.extend(claims.iter().filter(|_| has_shrunk).map(how_to_get_brief));
        session.message_count = call.message_count;
    }
    match claims.first() {
        Some(claim) => tx.charge_issue(&claim.issue, &call.spend)?,
        None => tx.charge_turn(&session.id, &call.spend)?,
    }
    tx.save_session(&Session { active_at: tx.now, ended: false, provider_failed: false, ..session })?;
    Ok(claims)
}

fn how_to_get_brief(claim: &Claim) -> String {
    let issue = &claim.issue;
    format!(
        "Your context was compressed. You still hold {issue}. Call issue_claim with {{\"issue_number\": \"{issue}\"}} \
         to read its brief again."
    )
}

/// A session's claims, the current one first. With no session id: the profile's claim, if it has exactly one.
pub fn claims_of(tx: &Tx<'_>, session: &Session) -> Result<Vec<Claim>> {
    if !session.id.is_anonymous() {
        return tx.claims_held_by(&session.id);
    }
    let mut held = tx.claims()?;
    held.retain(|claim| claim.stage == Stage::Held);
    Ok(if held.len() == 1 { held } else { Vec::new() })
}

pub fn charge_turn_to(tx: &Tx<'_>, session: &Session, issue: Option<&IssueKey>) -> Result<()> {
    let waiting = tx.take_turn_usage(&session.id)?;
    issue.map_or(Ok(()), |issue| waiting.iter().try_for_each(|spend| tx.charge_issue(issue, spend)))
}

/// The caller saves the session.
pub fn end_turn(tx: &Tx<'_>, session: &mut Session) -> Result<()> {
    charge_turn_to(tx, session, session.last_handoff.as_ref().filter(|_| session.handed_off_this_turn))?;
    session.handed_off_this_turn = false;
    Ok(())
}

/// Ends the turns that no hook will, and forgets old bookkeeping.
pub fn tidy(tx: &Tx<'_>) -> Result<()> {
    for id in tx.sessions_stalled_since(tx.now - STALLED)? {
        let mut session = tx.session(&id)?;
        end_turn(tx, &mut session)?;
        tx.save_session(&session)?;
    }
    tx.prune()
}
