//! The issues that a runner leaves alone for a while, since its last tries at them got nowhere.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::model::IssueNumber;
use crate::runner::rest::{FIRST_REST, backoff_after};

/// How long an issue is left alone. Each kind doubles with every further try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backoff {
    /// From a second, for what the forge should sort out in a moment.
    Brief,
    /// From the length of a queue's first rest.
    Normal,
    /// Longer than the queue rests, so that another issue's run shows whose fault it was.
    OutlastQueueRest,
}

/// One issue's back-off.
#[derive(Clone, Debug, PartialEq)]
pub struct BackingOff {
    pub kind: Backoff,
    pub until: Timestamp,
    pub reason: String,
    tries: u32,
}

/// The back-offs of one queue's issues.
#[derive(Default)]
pub struct Backoffs(BTreeMap<IssueNumber, BackingOff>);

impl Backoffs {
    /// Counts one more try that got nowhere, and leaves the issue alone for that much longer.
    pub fn add(&mut self, issue: IssueNumber, kind: Backoff, reason: &str, now: Timestamp) {
        let tries = self.0.get(&issue).map_or(0, |earlier| earlier.tries) + 1;
        let pause = match kind {
            Backoff::Brief => backoff_after(tries, SignedDuration::from_secs(1)),
            Backoff::Normal => backoff_after(tries, FIRST_REST),
            Backoff::OutlastQueueRest => backoff_after(tries, FIRST_REST) * 4,
        };
        self.0.insert(issue, BackingOff { kind, until: now + pause, reason: reason.to_owned(), tries });
    }

    /// The issue's back-off, unless it is over.
    pub fn of(&self, issue: IssueNumber, now: Timestamp) -> Option<&BackingOff> {
        self.0.get(&issue).filter(|backoff| now < backoff.until)
    }

    /// The issues whose back-off is not over.
    pub fn issues(&self, now: Timestamp) -> impl Iterator<Item = IssueNumber> {
        self.0.keys().copied().filter(move |issue| self.of(*issue, now).is_some())
    }

    /// How many tries in a row have got nowhere. A brief back-off, as after a lost race, is no trouble, and gives 0.
    pub fn troubled_tries(&self, issue: IssueNumber) -> u32 {
        self.0.get(&issue).filter(|backoff| backoff.kind != Backoff::Brief).map_or(0, |backoff| backoff.tries)
    }

    /// Forgets the tries at every issue for which `keep` is false.
    pub fn retain(&mut self, keep: impl Fn(IssueNumber) -> bool) {
        self.0.retain(|issue, _| keep(*issue));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::at;

    #[test]
    fn a_back_off_doubles_with_each_try() {
        let issue = IssueNumber(1);
        for (kind, tries, seconds) in [
            (Backoff::Brief, 1, 1),
            (Backoff::Brief, 4, 8),
            (Backoff::Normal, 1, 15),
            (Backoff::Normal, 3, 60),
            (Backoff::Normal, 30, 1800),
            (Backoff::OutlastQueueRest, 1, 60),
            (Backoff::OutlastQueueRest, 30, 7200),
        ] {
            let mut backoffs = Backoffs::default();
            (0..tries).for_each(|_| backoffs.add(issue, kind, "500", at(0)));
            assert!(backoffs.of(issue, at(seconds - 1)).is_some(), "{kind:?} {tries}");
            assert_eq!(backoffs.of(issue, at(seconds)), None, "{kind:?} {tries}");
        }
    }
}
