//! What Hermes's hooks reveal about a session: who started it, which one it continues, and how its model calls end.

use jiff::Timestamp;
use rules::model::{Session, SessionId};

use super::wakes::{self, Excuse};
use crate::env::Env;
use crate::error::Result;

/// The platforms on which a program, not a person, writes the prompt.
const EVENT_PLATFORMS: [&str; 4] = ["webhook", "msgraph_webhook", "homeassistant", "a2a"];

/// Hermes's reasons for a failed model call that another issue would have met too. A context that overflows is not one.
const PROVIDER_OUTAGES: [&str; 12] = [
    "auth",
    "auth_permanent",
    "billing",
    "model_entitlement",
    "model_not_found",
    "overloaded",
    "rate_limit",
    "server_error",
    "ssl_cert_verification",
    "timeout",
    "upstream_blocked",
    "upstream_rate_limit",
];

/// The id under which a session is known. Compression may give it a new one, which shows only in that the id of the
/// turn still starts with the old.
pub fn first_id(env: &Env<'_>, id: SessionId, turn: Option<&str>) -> Result<SessionId> {
    if id.is_anonymous() || !env.store.exists() {
        return Ok(id);
    }
    if let Some(first) = env.read(|tx| tx.session(&id))?.continues {
        // Keeps the link from being pruned while the session lives.
        if turn.is_some() {
            env.write(|tx| tx.update_session(&id, |session| session.active_at = tx.now))?;
        }
        return Ok(first);
    }
    let earlier = match turn.and_then(|turn| turn.split_once(':')) {
        Some((earlier, _)) if earlier != id.as_str() => env.read(|tx| tx.session(&SessionId::new(earlier)))?,
        _ => return Ok(id),
    };
    if earlier.active_at == Timestamp::UNIX_EPOCH || earlier.id.is_anonymous() {
        return Ok(id);
    }
    let first = earlier.continues.unwrap_or(earlier.id);
    let link = Session { id, continues: Some(first.clone()), active_at: env.now(), ..Session::default() };
    env.write(|tx| tx.save_session(&link))?;
    Ok(first)
}

pub fn note_platform(env: &Env<'_>, id: &SessionId, platform: Option<&str>) -> Result<()> {
    if id.is_anonymous() || !EVENT_PLATFORMS.contains(&platform.unwrap_or_default()) {
        return Ok(());
    }
    env.write(|tx| {
        tx.update_session(id, |session| {
            session.started_by_event = true;
            session.active_at = tx.now;
        })
    })
}

pub fn note_provider_error(env: &Env<'_>, id: &SessionId, reason: Option<&str>) -> Result<()> {
    let is_outage = PROVIDER_OUTAGES.contains(&reason.unwrap_or_default());
    env.write(|tx| {
        let session = tx.top_session(id)?;
        wakes::set_excuse(tx, &session.id, is_outage.then_some(Excuse::Provider))?;
        if is_outage && session.active_at != Timestamp::UNIX_EPOCH {
            wakes::note_cut_run(tx, &session.id)?;
        }
        tx.save_session(&Session { provider_failed: is_outage, ..session })
    })
}
