//! What a runner reports to `hermes issues status` about itself, through the database's cache.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::local::LocalWait;
use super::rest::Rest;
use super::scheduler::Obstacle;
use crate::explanation::Explanation;
use crate::issue_state::{GroupCounts, ShownState};
use crate::model::{IssueNumber, Repo, ShownBill, Tokens};
use crate::settings::Queue;
use crate::text;

pub const CACHE_KEY: &str = "runner status";
/// The name of the lock that is held for as long as a runner lives.
pub const LOCK: &str = "runner";

/// How long a poll may be overdue before the runner counts as stuck. It is far more than a poll takes, even one that
/// waits out an outage.
const LONGEST_POLL: SignedDuration = SignedDuration::from_mins(15);

/// What one runner is doing, and what it waits for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Status {
    /// When the next poll starts, or the one in progress did.
    #[serde(default)]
    pub poll_due_at: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    /// The names of the queues that it works on. There are none until it has read its settings.
    #[serde(default)]
    pub queues: Vec<String>,
    pub agents: Vec<AtWork>,
    pub waiting: Vec<Waiting>,
    pub rests: Vec<QueueRest>,
    #[serde(default)]
    pub holdups: Vec<Holdup>,
    /// What keeps its polls from working.
    pub problems: Vec<String>,
}

impl Status {
    /// Whether the runner works on that queue, or may once it has read its settings.
    pub fn has_queue(&self, name: &str) -> bool {
        self.queues.is_empty() || self.queues.iter().any(|own| own == name)
    }

    /// Whether a poll is so long overdue that a restart could help. It would not against an outage, a refused token or
    /// a rest, but polls still end in those.
    pub fn is_stuck(&self, now: Timestamp) -> bool {
        self.poll_due_at.is_some_and(|due_at| now > due_at + LONGEST_POLL)
    }
}

/// Why a queue starts none of the issues that are ready.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Holdup {
    pub queue: String,
    #[serde(flatten)]
    pub why: Explanation,
}

impl Holdup {
    pub fn new(queue: &Queue, obstacle: &Obstacle) -> Self {
        Self { queue: queue.name.clone(), why: obstacle.explanation() }
    }

    /// The holdups of a queue that has no runner on this machine to ask, from what the forge shows of its issues.
    pub fn without_runner(queue: &Queue, counts: GroupCounts) -> Vec<Self> {
        let limit = queue.runner.max_open_prs;
        let is_full = counts.working + counts.in_review + counts.awaiting_person >= limit;
        // An agent at work shows that another machine has a runner.
        let obstacles =
            [(counts.working == 0).then_some(Obstacle::NoRunner), is_full.then_some(Obstacle::OpenPulls { limit })];
        obstacles.iter().flatten().map(|obstacle| Self::new(queue, obstacle)).collect()
    }

    pub fn sentence(&self) -> String {
        let why = self.why.on_one_line(600);
        format!("The queue {} starts no new issue: {}.", text::line(&self.queue, 60), why.trim_end_matches('.'))
    }
}

/// An issue that has a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AtWork {
    pub repo: Repo,
    pub issue_number: IssueNumber,
    pub title: String,
    pub step: String,
    pub started_at: Timestamp,
    pub active_at: Timestamp,
    /// The tokens used under this claim.
    pub tokens: Tokens,
}

/// An issue that waits for something other than its turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Waiting {
    pub repo: Repo,
    pub issue_number: IssueNumber,
    pub title: String,
    #[serde(flatten)]
    pub state: ShownState,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub local: Option<LocalWait>,
}

/// A rest, with the name of its queue.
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
