//! What a runner tells `hermes issues status` about itself, through the database's cache.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::rest::Rest;
use crate::model::{IssueNumber, PullNumber, Repo, ShownBill, Tokens};

pub const CACHE_KEY: &str = "runner status";
/// Held for as long as a runner lives.
pub const LOCK: &str = "runner";

/// Far more than a poll takes, even one that waits out an outage.
const LONGEST_POLL: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    /// When the next poll starts, or the one in progress did.
    #[serde(default)]
    pub poll_due_at: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    pub agents: Vec<AtWork>,
    pub waiting: Vec<Waiting>,
    pub rests: Vec<QueueRest>,
    /// What keeps its polls from working.
    pub problems: Vec<String>,
}

impl Status {
    /// Whether a restart could help. It would not against an outage, a refused token or a rest, and polls end in those.
    pub fn is_stuck(&self, now: Timestamp) -> bool {
        self.poll_due_at.is_some_and(|due_at| now > due_at + LONGEST_POLL)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AtWork {
    pub repo: Repo,
    pub issue_number: IssueNumber,
    pub title: String,
    pub step: String,
    pub started_at: Timestamp,
    pub active_at: Timestamp,
    /// Under this claim.
    pub tokens: Tokens,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pub repo: Repo,
    pub issue_number: IssueNumber,
    pub title: String,
    pub pull_request: Option<PullNumber>,
    pub needs_person: bool,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QueueRest {
    pub queue: String,
    #[serde(flatten)]
    pub rest: Rest,
}

/// What one runner has done since it started.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Tally {
    pub pull_requests_opened: u32,
    pub merged: u32,
    pub paused: u32,
    pub failed_attempts: u32,
    #[serde(flatten)]
    pub used: ShownBill,
}
