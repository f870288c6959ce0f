//! When the board reads something again. It shares its token's quota with the agents, so it asks as seldom as it can.

use jiff::{SignedDuration, Timestamp};

/// However many tabs are open, the forge is asked for news no more often than this.
pub const REFRESH_EVERY: SignedDuration = SignedDuration::from_secs(10);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_mins(10);

/// What was found out about an issue.
#[derive(Clone)]
pub struct Look<T> {
    pub found: T,
    /// Changes whenever the forge's lists show a change of the issue.
    version: String,
    unchanged_since: Timestamp,
    at: Timestamp,
    motion: Motion,
}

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

impl<T> Look<T> {
    pub fn after(earlier: Option<&Self>, found: T, version: String, motion: Motion, now: Timestamp) -> Self {
        let unchanged_since = match earlier {
            Some(earlier) if earlier.version == version => earlier.unchanged_since,
            _ => now,
        };
        Self { found, version, unchanged_since, at: now, motion }
    }

    /// The longer nothing has happened to what is moving, the less often it is looked at.
    pub fn holds(&self, version: &str, now: Timestamp) -> bool {
        let pause = (self.at.duration_since(self.unchanged_since) / 4).clamp(REFRESH_EVERY, LONGEST_PAUSE);
        self.version == version && (self.motion == Motion::Still || now < self.at + pause)
    }

    pub fn is_fresh(&self, now: Timestamp) -> bool {
        is_fresh(self.at, now)
    }
}

/// A clock that is set back must not freeze the board.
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
            let first = Look::after(None, (), "a".into(), motion, at(0));
            let second = Look::after(Some(&first), (), "a".into(), motion, at(second_look));
            assert_eq!(second.holds(version, at(asked_at)), holds, "{motion:?} {second_look} {asked_at}");
        }
    }
}
