//! Which issues may have a new command or reply. One list of the repository's newest comments tells, so a poll costs
//! the same however many issues are paused.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::model::{Comment, Fingerprints, IssueNumber, Marker, marker};
use crate::settings::Queue;

/// How far back a runner with no memory looks.
pub const LOOKS_BACK: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Covers comments that show late.
const OVERLAP: SignedDuration = SignedDuration::from_mins(5);

/// What a runner has seen of a queue's comments. It is cached as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inbox {
    newest: Timestamp,
    /// The signs since [`Self::since`].
    seen: Fingerprints,
    /// The issues to read. One stays here until all that people have asked for is done.
    pub due: BTreeSet<IssueNumber>,
}

/// A sign that somebody may have said something about an issue.
pub struct Sign {
    pub issue: IssueNumber,
    pub at: Timestamp,
    /// Tells it from every other sign.
    pub name: String,
}

impl Inbox {
    pub fn new(now: Timestamp) -> Self {
        Self { newest: now - LOOKS_BACK, seen: Fingerprints::default(), due: BTreeSet::new() }
    }

    /// The time from which comments must be read.
    pub fn since(&self) -> Timestamp {
        self.newest - OVERLAP
    }

    pub fn has_seen(&self, name: &str) -> bool {
        self.seen.contains(name)
    }

    /// Makes the issue of each new sign due. `newest` is the time of the repository's newest comment.
    pub fn add(&mut self, signs: &[Sign], newest: Option<Timestamp>) {
        let since = self.since();
        let new = signs.iter().filter(|sign| sign.at >= since && !self.seen.contains(&sign.name));
        self.due.extend(new.map(|sign| sign.issue));
        self.newest = self.newest.max(newest.unwrap_or_default());
        let since = self.since();
        self.seen = signs.iter().filter(|sign| sign.at >= since).map(|sign| &sign.name).collect();
    }
}

/// Whether a comment may hold a command or a reply. Its author's trust is left to the closer look.
pub fn may_steer(comment: &Comment, queue: &Queue) -> bool {
    let is_by_person = comment.author.as_ref().is_some_and(|author| !queue.is_bot(author));
    is_by_person
        && (!marker::is_marked(&comment.body)
            || matches!(comment.marker(), Some(Marker::Said { .. } | Marker::Stop { .. } | Marker::Redo { .. })))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn each_sign_makes_its_issue_due_once_even_if_it_shows_late() {
        let sign = |issue, second: i64| Sign { issue: IssueNumber(issue), at: at(second), name: second.to_string() };
        let mut inbox = Inbox::new(at(0));
        for (signs, expected) in [
            (vec![sign(1, -8 * 24 * HOUR), sign(2, -HOUR), sign(3, 0)], vec![2, 3]),
            (vec![sign(2, -HOUR), sign(3, 0)], vec![]),
            (vec![sign(3, 0), sign(4, -5)], vec![4]),
        ] {
            inbox.add(&signs, Some(at(0)));
            let due: Vec<_> = std::mem::take(&mut inbox.due).iter().map(|issue| issue.0).collect();
            assert_eq!(due, expected);
        }
    }
}
