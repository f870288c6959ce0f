//! What we know of Hermes's sessions.

use jiff::Timestamp;
use rules::model::{IssueKey, SessionId};
use serde::{Deserialize, Serialize};

use super::Tx;
use super::columns::{self, Json, Time};
use crate::error::Result;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    #[serde(skip)]
    pub id: SessionId,
    #[serde(skip)]
    pub active_at: Timestamp,
    /// Of a subagent: the top session that it works for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<SessionId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<String>,
    pub ended: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_handoff: Option<IssueKey>,
    pub handed_off_this_turn: bool,
    /// GitHub failed it, so a run that ends without a handoff is not the issue's fault.
    pub met_outage: bool,
    /// As `met_outage`, for the model's provider and the latest call to it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub provider_failed: bool,
    /// A webhook or the like started it, so its prompt may be a stranger's.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub started_by_event: bool,
    /// The id that it had before compression gave it this one. All else is kept under that id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub continues: Option<SessionId>,
    /// In this turn's latest model call.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_count: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost: Option<Loss>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_at: Option<Timestamp>,
    /// To be told with the next tool result or turn.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<String>,
    /// Of a subagent: its parent's notices that it has been told too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overheard: Vec<String>,
    /// Why its tool calls are refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop: Option<String>,
}

impl Session {
    /// No person watches it, so the rules on trust, attempts and budget apply.
    pub fn is_unattended(&self) -> bool {
        self.id.is_cron() || self.started_by_event
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loss {
    pub issue: IssueKey,
    pub reason: String,
}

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
