//! What an agent is told between its steps: a reminder of its claim, news about it, and the order to stop.

use rules::model::{Caller, Session, SessionId};

use super::sessions::identify;
use crate::engine::holding;
use crate::env::Env;
use crate::error::Result;
use crate::store::Tx;

/// The reminder carries a claim through context compression.
pub fn before_turn(env: &Env<'_>, id: &SessionId, turn: Option<&str>) -> Result<Vec<String>> {
    let reminder = env.write(|tx| {
        let caller = identify(tx, id, turn)?;
        let claims = tx.claims_held_by(&caller.own_id())?;
        if caller == Caller::Unnamed || claims.is_empty() {
            return Ok(None);
        }
        holding::mark_session_active(tx, &caller)?;
        let issues: Vec<_> = claims.iter().map(|claim| claim.issue.to_string()).collect();
        Ok(Some(format!(
            "You hold {}. Report with issue_comment_progress; finish with issue_handoff. issue_claim shows the brief.",
            issues.join(" and ")
        )))
    })?;
    let mut lines = take_notices(env, id)?;
    lines.extend(reminder);
    Ok(lines)
}

/// Why the agent's tool calls are refused, if they are. A subagent stops with its session.
pub fn order_to_stop_for(env: &Env<'_>, id: &SessionId) -> Result<Option<String>> {
    env.read(|tx| {
        let own = tx.first_session(id)?;
        if own.parent.is_none() {
            return Ok(own.stop);
        }
        let caller = tx.caller(&own)?;
        Ok(tx.session(&caller.claimant())?.stop.or(tx.session(&caller.session())?.stop))
    })
}

/// Each is told once. A subagent that works on its parent's claim hears the parent's, and leaves them for the parent.
pub fn take_notices(env: &Env<'_>, id: &SessionId) -> Result<Vec<String>> {
    // This is on the path of every tool call, and there is seldom anything to write.
    if env.read(|tx| untold(tx, &tx.first_session(id)?))?.is_empty() {
        return Ok(Vec::new());
    }
    env.write(|tx| {
        let mut own = tx.first_session(id)?;
        let notices = untold(tx, &own)?;
        if listens_to_parent(&own) {
            own.overheard.extend(notices.iter().cloned());
        } else {
            own.notices.clear();
        }
        tx.save_session(&own)?;
        Ok(notices)
    })
}

fn untold(tx: &Tx<'_>, own: &Session) -> Result<Vec<String>> {
    if !listens_to_parent(own) {
        return Ok(own.notices.clone());
    }
    let mut notices = tx.session(&tx.caller(own)?.claimant())?.notices;
    notices.retain(|notice| !own.overheard.contains(notice));
    Ok(notices)
}

fn listens_to_parent(own: &Session) -> bool {
    own.parent.is_some() && !own.has_claimed
}
