//! An issue on which the forge keeps failing. It is set aside for a while, so that it holds up no other, and tried again
//! less and less often.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::error::{Code, Error, Result};

/// After the first failure, the second, and so on.
const REST_MINUTES: [i64; 4] = [0, 1, 5, 15];
/// Then a person is told.
const LONGEST_SETBACK: SignedDuration = SignedDuration::from_hours(24);
/// An issue that has not failed for this long is no longer being tried. It may have been closed.
pub const SETBACK_MEMORY: SignedDuration = SignedDuration::from_hours(6);
/// In one call. Each may have taken a minute.
const MOST_FAILURES: u32 = 4;
const TRIES_WITH_A_TURN: u32 = 3;

/// Stored as JSON, under these field names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setback {
    pub failures: u32,
    pub since: Timestamp,
    pub retry_at: Timestamp,
    /// The latest failure's message.
    pub cause: String,
    /// A cron job has told its user that this has lasted.
    pub was_told: bool,
}

/// Whether a failure may lie with one issue. A rate limit or a bad token is the same for all.
pub fn may_be_issues_own(error: &Error) -> bool {
    matches!(error.code, Code::Unavailable | Code::Forbidden | Code::Rejected)
}

impl Setback {
    pub fn after(earlier: Option<&Self>, error: &Error, now: Timestamp) -> Self {
        let earlier_failures = earlier.map_or(0, |earlier| earlier.failures);
        // A request that hung would hold up the next call too, so it never gets the try with no rest.
        let got_no_answer = error.uncertain && error.status.is_none();
        let step = (earlier_failures as usize).max(got_no_answer.into()).min(REST_MINUTES.len() - 1);
        Self {
            failures: earlier_failures.saturating_add(1),
            since: earlier.map_or(now, |earlier| earlier.since),
            retry_at: now + SignedDuration::from_mins(REST_MINUTES[step]),
            cause: error.message.clone(),
            was_told: earlier.is_some_and(|earlier| earlier.was_told),
        }
    }

    /// Only a call that names the issue tries it meanwhile.
    pub fn is_resting(&self, now: Timestamp) -> bool {
        now < self.retry_at
    }

    pub fn has_lasted(&self, now: Timestamp) -> bool {
        self.failures > 1 && now >= self.since + LONGEST_SETBACK
    }

    /// Whether a queued issue still keeps those behind it from Copilot. After a blip, the queue's order should hold.
    pub fn keeps_its_turn(&self) -> bool {
        self.failures < TRIES_WITH_A_TURN
    }
}

/// The failures that one call has met while it walks over several issues.
#[derive(Default)]
pub struct Failures {
    count: u32,
    has_new_one: bool,
    first: Option<Error>,
}

impl Failures {
    /// Fails if the call should give up. One issue that newly fails may be a fault of its own. Two are an outage.
    /// `earlier` is the issue's setback from before this failure.
    pub fn add(&mut self, error: Error, earlier: Option<&Setback>) -> Result<()> {
        self.count += 1;
        let is_outage = earlier.is_none() && self.has_new_one;
        if !may_be_issues_own(&error) || is_outage || self.count > MOST_FAILURES {
            return Err(error);
        }
        self.has_new_one |= earlier.is_none();
        self.first.get_or_insert(error);
        Ok(())
    }

    /// For a call that has found nothing else: the first failure is then its result.
    pub fn check(&mut self) -> Result<()> {
        match self.first.take() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }
}
