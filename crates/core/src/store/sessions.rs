//! What we know of Hermes's sessions.

use jiff::Timestamp;
use rules::model::{Session, SessionId};

use super::Tx;
use super::columns::{self, Json, Time};
use crate::error::Result;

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

    /// The session that answers for `id`: its parent if it is a subagent, else itself.
    pub fn top_session(&self, id: &SessionId) -> Result<Session> {
        let session = self.first_session(id)?;
        match &session.parent {
            Some(parent) => self.session(parent),
            None => Ok(session),
        }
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

    /// Sessions with tokens that count toward no issue yet, and no sign of life since `time`.
    pub fn sessions_stalled_since(&self, time: Timestamp) -> Result<Vec<SessionId>> {
        let sql = "SELECT id FROM sessions WHERE id IN (SELECT session FROM turn_usage) AND active_at < ?1";
        self.all(sql, [Time(time)], |row| row.get::<_, String>(0).map(SessionId::new))
    }
}
