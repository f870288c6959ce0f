//! Cached reads of the forge, and when to read again. Everything shares one token's quota, so we ask as seldom as we
//! can.

use jiff::{SignedDuration, Timestamp};

/// The shortest time between the board's reads of the forge, however many tabs are open.
pub const REFRESH_EVERY: SignedDuration = SignedDuration::from_secs(10);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(10);

/// The cached result of reading something closely, with the `Version` of it that the forge's lists showed then.
#[derive(Clone)]
pub struct Look<Version, T> {
    pub found: T,
    version: Version,
    unchanged_since: Timestamp,
    at: Timestamp,
    motion: Motion,
}

/// Whether a cached result can become wrong while its version stays the same.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Motion {
    /// Only something that shows in a list can change it.
    Still,
    /// It can change unseen, as when a check ends or a lease runs out.
    Moving,
}

impl Motion {
    pub fn moving_if(can_change_unseen: bool) -> Self {
        if can_change_unseen { Self::Moving } else { Self::Still }
    }
}

impl<Version: PartialEq, T> Look<Version, T> {
    /// A result that stays right until its version changes.
    pub fn still(found: T, version: Version, now: Timestamp) -> Self {
        Self::after(None, found, version, Motion::Still, now)
    }

    /// A result that replaces `earlier`.
    pub fn after(earlier: Option<&Self>, found: T, version: Version, motion: Motion, now: Timestamp) -> Self {
        let unchanged_since = match earlier {
            Some(earlier) if earlier.version == version => earlier.unchanged_since,
            _ => now,
        };
        Self { found, version, unchanged_since, at: now, motion }
    }

    /// Whether the result may still be used. The longer a moving thing has been unchanged, the longer its result lasts.
    pub fn holds(&self, version: &Version, now: Timestamp) -> bool {
        let pause = (self.at.duration_since(self.unchanged_since) / 4).clamp(REFRESH_EVERY, LONGEST_PAUSE);
        self.version == *version && (self.motion == Motion::Still || now < self.at + pause)
    }

    /// Whether the result was read less than [`REFRESH_EVERY`] ago.
    pub fn is_fresh(&self, now: Timestamp) -> bool {
        is_fresh(self.at, now)
    }
}

/// Whether `read_at` is less than [`REFRESH_EVERY`] ago. A time in the future is not fresh, so that a clock that is set
/// back does not freeze the board.
pub fn is_fresh(read_at: Timestamp, now: Timestamp) -> bool {
    (read_at..read_at + REFRESH_EVERY).contains(&now)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::at;

    #[test]
    fn a_look_holds_until_the_issue_changes_or_may_have() {
        // The motion, the seconds of two looks and of the question, its version, and the answer.
        for (motion, second_look, asked_at, version, holds) in [
            (Motion::Still, 0, 99_999, "a", true),
            (Motion::Still, 0, 1, "b", false),
            (Motion::Moving, 0, 9, "a", true),
            (Motion::Moving, 0, 10, "a", false),
            (Motion::Moving, 400, 499, "a", true),
            (Motion::Moving, 400, 500, "a", false),
            (Motion::Moving, 90_000, 90_600, "a", false),
        ] {
            let first = Look::after(None, (), "a", motion, at(0));
            let second = Look::after(Some(&first), (), "a", motion, at(second_look));
            assert_eq!(second.holds(&version, at(asked_at)), holds, "{motion:?} {second_look} {asked_at}");
        }
    }
}
