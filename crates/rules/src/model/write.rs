//! A note, progress line or handoff that is stored before it is sent. Records are JSON, under these field names.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::caller::Caller;
use super::marker::{Action, Marker};
use super::names::{IssueKey, Login, Nonce, SessionId};
use super::tokens::Tokens;
use crate::text::Post;

#[derive(Clone, Debug)]
pub struct Write {
    pub id: i64,
    pub issue: IssueKey,
    pub record: WriteRecord,
    pub done_at: Option<Timestamp>,
    /// It was sent more than once, so the thread is read again at this time for a copy that showed late.
    pub recheck_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteRecord {
    pub purpose: Purpose,
    pub queue: String,
    /// The claim that it was made under, and that must still hold when it is sent.
    pub claim: Option<Nonce>,
    /// Who is told if it has to be dropped.
    pub session: SessionId,
    /// For the journal. Release 1.0 did not record it.
    #[serde(default)]
    pub asked_by: Option<Caller>,
    /// The same for a repeat of the same request.
    pub digest: String,
    /// Forgotten once the write is done, or when a handoff goes on without its comment.
    pub text: Option<Post>,
    pub marker: Marker,
    /// When it last went out without our learning what became of it.
    pub tried_at: Option<Timestamp>,
    pub url: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Purpose {
    Note,
    /// Never sent again as it is: its tokens join the next line. So it is stored as done from the start.
    Progress {
        sentence: String,
    },
    Handoff(Handoff),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Handoff {
    pub action: Action,
    pub assignee: Option<Login>,
    pub tokens: Tokens,
    /// For the released claim marker.
    pub attempts: u32,
}

impl Write {
    pub fn is_unsent(&self) -> bool {
        self.done_at.is_none()
    }

    /// Its comment has landed, or was given up.
    pub fn is_comment_done(&self) -> bool {
        self.record.url.is_some() || self.record.text.is_none()
    }

    pub fn is_handoff(&self) -> bool {
        matches!(self.record.purpose, Purpose::Handoff(_))
    }
}
