//! What we know of Hermes's sessions.

use rules::model::{Caller, Session, SessionId, Subagent};

use super::Tx;
use super::columns::{self, Json, Time};
use crate::error::Result;

/// Far more than Hermes allows. It only keeps a loop in the records from hanging a call.
const DEEPEST_SUBAGENT: usize = 16;

impl Tx<'_> {
    /// A session that we have not met is a blank one.
    pub fn session(&self, id: &SessionId) -> Result<Session> {
        let stored = self.one("SELECT active_at, record FROM sessions WHERE id = ?1", [id.as_str()], |row| {
            Ok(Session { active_at: columns::time(row, 0)?, ..columns::json(row, 1)? })
        })?;
        Ok(Session { id: id.clone(), ..stored.unwrap_or_default() })
    }

    /// The session that `id` continues after a compression, else its own.
    pub fn first_session(&self, id: &SessionId) -> Result<Session> {
        let session = self.session(id)?;
        match &session.continues {
            Some(first) => self.session(first),
            None => Ok(session),
        }
    }

    /// Who a session is. For one that was compressed, give the session that it continues.
    pub fn caller(&self, session: &Session) -> Result<Caller> {
        let Some(top) = &session.parent else { return Ok(Caller::of(session, None)) };
        let subagent = Subagent {
            id: session.id.clone(),
            started_at: session.started_at.unwrap_or_default(),
            claimant: self.nearest_claimant(session)?,
        };
        Ok(Caller::of(&self.session(top)?, Some(subagent)))
    }

    fn nearest_claimant(&self, subagent: &Session) -> Result<Option<SessionId>> {
        let mut subagent = subagent.clone();
        for _ in 0..DEEPEST_SUBAGENT {
            if subagent.has_claimed {
                return Ok(Some(subagent.id));
            }
            let Some(above) = &subagent.started_by else { break };
            subagent = self.session(above)?;
        }
        Ok(None)
    }

    pub fn save_session(&self, session: &Session) -> Result<()> {
        let values = (session.id.as_str(), Time(session.active_at), Json(session));
        let sql = "INSERT INTO sessions VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET active_at = ?2, record = ?3";
        self.run(sql, values).map(drop)
    }

    pub fn update_session(&self, id: &SessionId, change: impl FnOnce(&mut Session)) -> Result<()> {
        let mut session = self.session(id)?;
        change(&mut session);
        self.save_session(&session)
    }

    /// The top sessions that have tokens waiting for an issue, their own or their subagents'.
    pub fn sessions_with_turn_usage(&self) -> Result<Vec<Session>> {
        let sql = "SELECT DISTINCT coalesce(parent, session) FROM turn_usage";
        let ids = self.all(sql, [], |row| row.get::<_, String>(0).map(SessionId::new))?;
        ids.iter().map(|id| self.session(id)).collect()
    }
}
