//! What Hermes's hooks reveal about a session: who started it, which one it continues, and how its model calls end.

use rules::model::{Caller, Session, SessionId};
use rules::provider::is_outage_for_hermes;
use rules::wakes::Excuse;

use super::wakes;
use crate::engine::ledger;
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::store::Tx;

/// The platforms on which a program, not a person, writes the prompt.
const EVENT_PLATFORMS: [&str; 4] = ["webhook", "msgraph_webhook", "homeassistant", "a2a"];

/// Who is behind a session id. Compression may give a session a new id, and that shows only in the id of the turn,
/// which still starts with the old one. So with a `turn`, this may write.
pub fn identify(tx: &Tx<'_>, id: &SessionId, turn: Option<&str>) -> Result<Caller> {
    if id.is_anonymous() { Ok(Caller::Unnamed) } else { identify_by_record(tx, &tx.session(id)?, turn) }
}

/// For a caller that needs the session's record anyway.
pub fn identify_by_record(tx: &Tx<'_>, session: &Session, turn: Option<&str>) -> Result<Caller> {
    let (id, mut continues) = (&session.id, session.continues.clone());
    if id.is_anonymous() {
        return Ok(Caller::Unnamed);
    }
    if let Some(turn) = turn {
        if continues.is_none() {
            continues = session_before_compression(tx, id, turn)?;
        }
        // Saving it on every turn also keeps the link from being pruned.
        if let Some(first) = continues.clone() {
            let link = Session { id: id.clone(), continues: Some(first), active_at: tx.now, ..Session::default() };
            tx.save_session(&link)?;
        }
    }
    match &continues {
        Some(first) => tx.caller(&tx.session(first)?),
        None => tx.caller(session),
    }
}

fn session_before_compression(tx: &Tx<'_>, id: &SessionId, turn: &str) -> Result<Option<SessionId>> {
    let earlier = match turn.split_once(':') {
        Some((earlier, _)) if earlier != id.as_str() => tx.session(&SessionId::new(earlier))?,
        _ => return Ok(None),
    };
    if earlier.is_new() || earlier.id.is_anonymous() {
        return Ok(None);
    }
    Ok(Some(earlier.continues.unwrap_or(earlier.id)))
}

pub fn note_platform(env: &Env<'_>, id: &SessionId, platform: Option<&str>) -> Result<()> {
    if id.is_anonymous() || !EVENT_PLATFORMS.contains(&platform.unwrap_or_default()) {
        return Ok(());
    }
    env.write(|tx| {
        tx.update_session(&tx.first_session(id)?.id, |session| {
            session.started_by_event = true;
            session.active_at = tx.now;
        })
    })
}

pub fn note_provider_error(env: &Env<'_>, id: &SessionId, reason: &str, message: &str) -> Result<()> {
    let is_outage = is_outage_for_hermes(reason, message);
    env.write(|tx| {
        let caller = identify(tx, id, None)?;
        let session = tx.session(&caller.session())?;
        wakes::set_excuse(tx, &caller, if is_outage { Some(Excuse::Provider) } else { None })?;
        if is_outage && !session.is_new() {
            wakes::note_cut_run(tx, &caller)?;
        }
        tx.save_session(&Session { provider_failed: is_outage, ..session })
    })
}

pub fn note_subagent(env: &Env<'_>, parent: &SessionId, child: &SessionId) -> Result<()> {
    if parent == child || child.is_anonymous() {
        return Ok(());
    }
    env.write(|tx| {
        let parent = identify(tx, parent, None)?;
        tx.update_session(child, |child| {
            child.parent = Some(parent.session());
            child.started_by = parent.subagent().map(|subagent| subagent.id.clone());
            child.started_at = Some(tx.now);
            child.active_at = tx.now;
        })
    })
}

/// After a tool call. `failure` is its error, if it had one.
pub fn note_tool_result(env: &Env<'_>, caller: &Caller, failure: Option<&Error>) -> Result<()> {
    env.write(|tx| {
        let met_outage = failure.is_some_and(|error| error.code.is_transient());
        tx.update_session(&caller.session(), |session| session.met_outage = met_outage)?;
        let Some(error) = failure else { return Ok(()) };
        if let Some(excuse) = Excuse::for_failure(error.code) {
            wakes::set_excuse(tx, caller, Some(excuse))?;
        }
        if error.code == Code::ClaimLost {
            // The result says it already.
            let is_news = |notice: &String| !notice.starts_with(&error.message);
            tx.update_session(&caller.claimant(), |claimant| claimant.notices.retain(is_news))?;
        }
        Ok(())
    })
}

/// The claim stays: a one-shot run ends this way too, and may be resumed.
pub fn note_end(env: &Env<'_>, id: &SessionId) -> Result<()> {
    env.write(|tx| {
        let mut session = tx.first_session(id)?;
        // A subagent's tokens are settled with its parent's turn.
        if session.parent.is_none() {
            ledger::end_turn(tx, &mut session)?;
        }
        tx.save_session(&Session { ended: true, ..session })?;
        ledger::tidy(tx)
    })
}
