//! A claim as its own profile keeps it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::names::{CommentId, IssueKey, Label, Nonce, PullNumber, SessionId};
use crate::settings::Queue;
use crate::text::Post;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The election or the labelling is unfinished, and no session has been told anything.
    Claiming,
    Held,
    /// A handoff is recorded and not yet through.
    Leaving,
}

impl Stage {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Claiming => "claiming",
            Self::Held => "held",
            Self::Leaving => "leaving",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Claim {
    pub issue: IssueKey,
    pub queue: String,
    pub stage: Stage,
    /// `None` while claiming. Between two runs of a cron job, [`SessionId::next_run_of`] it.
    pub session: Option<SessionId>,
    pub bound_at: Timestamp,
    pub claimed_at: Timestamp,
    pub nonce: Nonce,
    /// The in-progress label that we added, whatever the setting says now. The Python plugin did not record it.
    pub label: Option<Label>,
    /// The comment that won the election.
    pub comment: Option<CommentId>,
    pub attempts: u32,
    pub looked_at: Timestamp,
    pub renew_at: Timestamp,
    /// Our own early estimate; only the forge's clock decides.
    pub expires_at: Timestamp,
    /// The line that `progress_style: edit` keeps in the claim comment.
    pub status: Option<Post>,
    pub record: ClaimRecord,
}

/// Stored as JSON, under these field names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClaimRecord {
    /// The subagents of the holding session that have claimed it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub subagents: Vec<SessionId>,
    /// The session has not claimed it itself.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub only_subagents: bool,
    /// A run that an event started holds it. A cron run shows in its id.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_held_for_event: bool,
    /// Those of the queue's labels that the issue had when it was claimed. Release 1.0 did not record them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue_labels: Option<Vec<Label>>,
    /// When a hook last tried to check the claim, whether or not that worked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tried_at: Option<Timestamp>,
    /// The open pull request that the runner made this claim for. However the claim ends, its handoff names that, so
    /// that the pull request's end still closes or pauses the issue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull: Option<PullNumber>,
    /// As in the claim's marker.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub word_rounds: Option<u32>,
}

impl Claim {
    pub fn in_progress_label<'a>(&'a self, queue: &'a Queue) -> &'a Label {
        self.label.as_ref().unwrap_or(&queue.in_progress_label)
    }

    pub fn is_unattended(&self) -> bool {
        self.record.is_held_for_event || self.session.as_ref().is_some_and(SessionId::is_cron) || self.is_runners()
    }

    pub fn is_runners(&self) -> bool {
        self.session.as_ref().is_some_and(SessionId::is_runner)
    }

    /// An agent has it now. It is not being handed off, nor waiting for a job's next run.
    pub fn is_being_worked(&self) -> bool {
        self.stage == Stage::Held && self.session.as_ref().is_some_and(|session| !session.is_next_run())
    }

    /// By our own reckoning, this profile is working on the issue or handing it off.
    pub fn is_live(&self, now: Timestamp) -> bool {
        self.stage == Stage::Leaving || self.stage == Stage::Held && now < self.expires_at
    }

    pub fn seconds_held(&self, now: Timestamp) -> i64 {
        now.duration_since(self.claimed_at).as_secs().max(0)
    }
}
