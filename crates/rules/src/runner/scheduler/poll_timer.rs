//! When one queue is polled next.

use jiff::{SignedDuration, Timestamp};

const SHORTEST_PAUSE: SignedDuration = SignedDuration::from_millis(200);

/// The timing of one queue's polls. A new timer is due at once.
#[derive(Default)]
pub struct PollTimer {
    /// The start of the poll that is under way.
    running_since: Option<Timestamp>,
    last_ended_at: Timestamp,
    /// The time of the next regular poll.
    regular_at: Timestamp,
    /// A time at which something will have sorted itself out, and that is worth a poll of its own.
    early_at: Option<Timestamp>,
    /// A poll has begun since a job last ended.
    has_seen_all_jobs: bool,
}

impl PollTimer {
    pub fn new(now: Timestamp) -> Self {
        Self { regular_at: now, ..Self::default() }
    }

    pub fn running_since(&self) -> Option<Timestamp> {
        self.running_since
    }

    /// When the next regular poll starts, or when the one under way did.
    pub fn regular_at(&self) -> Timestamp {
        self.running_since.unwrap_or(self.regular_at)
    }

    /// When the next poll should start. That is now if a job has ended, or if the clock was set back.
    pub fn due_at(&self, now: Timestamp) -> Timestamp {
        if !self.has_seen_all_jobs || now < self.last_ended_at {
            return now;
        }
        self.early_at.map_or(self.regular_at, |early| early.min(self.regular_at))
    }

    /// Whether the last poll has left nothing to do before the next regular one.
    pub fn is_settled(&self) -> bool {
        self.running_since.is_none() && self.has_seen_all_jobs && self.early_at.is_none()
    }

    pub fn begin(&mut self, now: Timestamp) {
        self.running_since = Some(now);
        self.early_at = None;
        self.has_seen_all_jobs = true;
    }

    /// Ends the poll. An early poll that it has asked for is dropped if it would come after `last_early_poll`.
    pub fn end(&mut self, pause: SignedDuration, last_early_poll: Timestamp, now: Timestamp) {
        self.running_since = None;
        self.last_ended_at = now;
        self.regular_at = now + pause;
        self.early_at = self.early_at.filter(|at| *at <= last_early_poll).map(|at| at.max(now + SHORTEST_PAUSE));
    }

    /// Asks for a poll no later than `time`.
    pub fn poll_again_by(&mut self, time: Timestamp) {
        self.early_at = Some(self.early_at.map_or(time, |sooner| sooner.min(time)));
    }

    /// Makes the next poll due at once, since an agent may be free or an issue may have moved.
    pub fn job_ended(&mut self) {
        self.has_seen_all_jobs = false;
    }
}
