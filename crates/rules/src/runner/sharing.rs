//! Which runner follows an open pull request. Any may, since the forge holds all that it rests on. But if each did so
//! at every poll, requests would grow with the square of the fleet.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use crate::model::IssueNumber;

/// How many polls pass between checks of another runner's pull request, in case that runner is gone or busy.
const POLLS_BETWEEN_CHECKS: i32 = 10;

/// The issues whose pull requests this runner follows, and when it next checks each of the others.
#[derive(Default)]
pub struct Following {
    has_polled: bool,
    ours: BTreeSet<IssueNumber>,
    next_checks: BTreeMap<IssueNumber, Timestamp>,
}

impl Following {
    /// Forgets the issues that are no longer `open`. The first poll also adopts all that have a pull request, since
    /// they may be this runner's own from before a restart.
    pub fn begin_poll(&mut self, open: &BTreeSet<IssueNumber>, with_pull: impl Iterator<Item = IssueNumber>) {
        if !std::mem::replace(&mut self.has_polled, true) {
            self.ours.extend(with_pull);
        }
        self.ours.retain(|issue| open.contains(issue));
        self.next_checks.retain(|issue, _| open.contains(issue));
    }

    /// Follows the issue at every poll from now on, since this runner has claimed it or has found something to do for
    /// it.
    pub fn adopt(&mut self, issue: IssueNumber) {
        self.ours.insert(issue);
    }

    /// Whether to check the issue's pull request in this poll: always for our own, and now and then for another
    /// runner's. For those, returning true also schedules the next check.
    pub fn takes_look(&mut self, issue: IssueNumber, now: Timestamp, poll: SignedDuration) -> bool {
        if self.ours.contains(&issue) {
            return true;
        }
        let later = now + poll * POLLS_BETWEEN_CHECKS;
        let next_check = self.next_checks.entry(issue).or_insert(later);
        let is_due = now >= *next_check;
        if is_due {
            *next_check = later;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::at;

    #[test]
    fn a_runner_follows_its_own_at_every_poll_and_the_others_at_every_tenth() {
        let [from_before, own, others] = [1, 2, 3].map(IssueNumber);
        let mut following = Following::default();
        let open = BTreeSet::from([from_before, own, others]);
        following.begin_poll(&open, [from_before].into_iter());
        following.adopt(own);
        following.begin_poll(&open, open.iter().copied());
        for (issue, expected) in [(from_before, 25), (own, 25), (others, 2)] {
            let looks =
                (0..25).filter(|poll| following.takes_look(issue, at(poll * 30), SignedDuration::from_secs(30)));
            assert_eq!(looks.count(), expected, "{issue}");
        }
    }
}
