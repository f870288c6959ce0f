//! What we know of one of Hermes's sessions. It is stored as JSON, under these field names.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::names::{IssueKey, SessionId};
use crate::error::{Code, Error};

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
    /// Of a subagent's subagent: the one that started it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_by: Option<SessionId>,
    /// Of a subagent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    /// Of a subagent: it has claimed an issue, so its parent's claims and notices no longer concern it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_claimed: bool,
    /// Its last turn is over, and the next has not begun.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub between_turns: bool,
    /// The issue that it last handed off or lost in this turn. The turn's remaining tokens count toward it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left_this_turn: Option<IssueKey>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn: Option<String>,
    pub ended: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_handoff: Option<IssueKey>,
    pub handed_off_this_turn: bool,
    /// The forge failed it, so a run that ends without a handoff is not the issue's fault.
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
        self.id.is_cron() || self.id.is_runner() || self.started_by_event
    }

    /// Where its waiting tokens go if the turn ends now.
    pub fn issue_left_this_turn(&self) -> Option<&IssueKey> {
        match &self.left_this_turn {
            // Release 1.0 stored only this.
            None if self.handed_off_this_turn => self.last_handoff.as_ref(),
            left => left.as_ref(),
        }
    }

    /// Its turn has been quiet for so long that it must have died with its process.
    pub fn is_stalled(&self, now: Timestamp) -> bool {
        now > self.active_at + SignedDuration::from_hours(1)
    }

    /// No hook or tool call of it has been seen.
    pub fn is_new(&self) -> bool {
        self.active_at == Timestamp::UNIX_EPOCH
    }
}

/// A claim that ended without its holder's doing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Loss {
    pub issue: IssueKey,
    pub reason: String,
    /// The holder ran unattended, so its further tool calls are refused.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stops_holder: bool,
    /// The issue was closed, perhaps by the merge of the holder's own work. It may still post its summary.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_closed: bool,
}

impl Loss {
    pub fn new(issue: &IssueKey, reason: impl Into<String>) -> Self {
        Self { issue: issue.clone(), reason: reason.into(), stops_holder: false, was_closed: false }
    }

    pub fn error(&self) -> Error {
        let next_step = if self.stops_holder {
            crate::budget::STOP_NOW
        } else {
            "Stop working on this issue, and do not hand it off. Call issue_claim with no number for another."
        };
        Error::new(Code::ClaimLost, format!("the claim on {} is lost: {}", self.issue, self.reason)).hint(next_step)
    }

    /// On one line, for the holder's next tool result.
    pub fn notice(&self) -> String {
        self.error().explained().replace('\n', ". ")
    }
}
