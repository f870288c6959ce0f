//! The token ledger: counts each model call once, toward the issue that `rules::billing` names.

use rules::access::billed_claim;
use rules::billing::{Payer, payer_without_claim, subagents_issue, was_compressed};
use rules::model::{Caller, Claim, IssueKey, ModelCall, Session, SessionId, Spend, Stage};
use rules::settings::Settings;

use crate::error::Result;
use crate::store::Tx;

/// Counts a model call once. `session` is the caller's, and `claims` are its own, as [`claims_of`] gives them.
pub fn record(
    tx: &Tx<'_>,
    settings: Option<&Settings>,
    caller: &Caller,
    mut session: Session,
    claims: &[Claim],
    call: &ModelCall,
) -> Result<()> {
    if let Some(request) = &call.request
        && !tx.count_request(request)?
    {
        return Ok(());
    }
    // A subagent's turn is a step of its parent's.
    if caller.subagent().is_none() {
        follow_turn(tx, &mut session, claims, call)?;
    }
    let claim = billed_claim(caller, claims);
    let spend = priced(&call.spend, settings, claim);
    match claim {
        Some(claim) => tx.charge_issue(&claim.issue, &spend)?,
        None => charge_without_claim(tx, caller, &spend)?,
    }
    tx.save_session(&Session {
        active_at: tx.now,
        ended: false,
        between_turns: false,
        provider_failed: false,
        ..session
    })
}

fn priced(spend: &Spend, settings: Option<&Settings>, claim: Option<&Claim>) -> Spend {
    let prices = match (settings, claim) {
        (Some(settings), Some(claim)) => Some(&settings.queue_of_work(&claim.queue).prices),
        (Some(settings), None) => settings.prices_for(&spend.model),
        (None, _) => None,
    };
    prices.map_or_else(|| spend.clone(), |prices| prices.put_on(spend))
}

/// Notices that a new turn has begun, or that the conversation was compressed.
fn follow_turn(tx: &Tx<'_>, session: &mut Session, claims: &[Claim], call: &ModelCall) -> Result<()> {
    if was_compressed(session, call) {
        session.notices.extend(claims.iter().map(how_to_get_brief));
    }
    if session.turn != call.turn {
        if session.turn.is_some() {
            end_turn(tx, session)?;
        }
        session.turn.clone_from(&call.turn);
    }
    // Some platforms send event after event to one session. An order to stop was about the earlier one.
    if session.between_turns && session.started_by_event {
        session.stop = None;
    }
    session.message_count = call.message_count;
    Ok(())
}

fn how_to_get_brief(claim: &Claim) -> String {
    let issue = &claim.issue;
    format!(
        "Your context was compressed. You still hold {issue}. Call issue_claim with {{\"issue_number\": \"{issue}\"}} \
         to read its brief again."
    )
}

fn charge_without_claim(tx: &Tx<'_>, caller: &Caller, spend: &Spend) -> Result<()> {
    match payer_without_claim(caller, &tx.session(&caller.claimant())?) {
        Payer::Issue(issue) => charge(tx, &issue, spend),
        Payer::Undecided { spender, parent } => tx.charge_turn(&spender, parent.as_ref(), spend),
    }
}

/// The claims of the caller's session, the latest first. With no session id: the profile's claim, if it has just one.
pub fn claims_of(tx: &Tx<'_>, caller: &Caller) -> Result<Vec<Claim>> {
    if *caller != Caller::Unnamed {
        return tx.claims_held_by(&caller.session());
    }
    let mut held = tx.claims()?;
    held.retain(|claim| claim.stage == Stage::Held);
    Ok(if held.len() == 1 { held } else { Vec::new() })
}

/// The tokens that led up to a claim count toward it. A subagent's claim does not take those of other subagents.
pub fn charge_new_claim(tx: &Tx<'_>, caller: &Caller, issue: &IssueKey) -> Result<()> {
    match caller.subagent() {
        Some(subagent) => settle(tx, &subagent.id, Some(issue))?,
        None => settle_subagents(tx, &caller.session(), Some(issue))?,
    }
    settle(tx, &caller.session(), Some(issue))
}

/// For a top session. The caller saves it.
pub fn end_turn(tx: &Tx<'_>, session: &mut Session) -> Result<()> {
    let issue = session.issue_left_this_turn().cloned();
    settle_subagents(tx, &session.id, issue.as_ref())?;
    settle(tx, &session.id, issue.as_ref())?;
    session.left_this_turn = None;
    session.handed_off_this_turn = false;
    session.between_turns = true;
    Ok(())
}

fn settle_subagents(tx: &Tx<'_>, parent: &SessionId, parents_issue: Option<&IssueKey>) -> Result<()> {
    for subagent in tx.subagents_with_turn_usage(parent)? {
        let held = tx.claims_held_by(parent)?;
        settle(tx, &subagent, subagents_issue(&tx.session(&subagent)?, parents_issue, &held))?;
    }
    Ok(())
}

/// Charges waiting tokens to `issue`, or drops them if there is none.
fn settle(tx: &Tx<'_>, spender: &SessionId, issue: Option<&IssueKey>) -> Result<()> {
    for spend in tx.take_turn_usage(spender)? {
        if let Some(issue) = issue {
            charge(tx, issue, &spend)?;
        }
    }
    Ok(())
}

/// For an issue whose claim may have ended.
pub fn charge(tx: &Tx<'_>, issue: &IssueKey, spend: &Spend) -> Result<()> {
    tx.charge_issue(issue, spend)?;
    tx.note_late_bill(issue)
}

/// Ends the turns that no hook will, and forgets old bookkeeping.
pub fn tidy(tx: &Tx<'_>) -> Result<()> {
    for mut session in tx.sessions_with_turn_usage()? {
        if session.is_stalled(tx.now) {
            end_turn(tx, &mut session)?;
            tx.save_session(&session)?;
        }
    }
    tx.prune()
}
