//! The removals of an issue's paused label. Each gives it fresh attempts, rounds and budget, unless a plain reply to
//! the agent's question has caused it.

use jiff::{SignedDuration, Timestamp};

use crate::model::{Event, EventKind, Marker, Resumption};
use crate::settings::Queue;

/// A runner removes the label within this long of saying why. An older record is that of a try which failed.
pub const RECORD_LASTS: SignedDuration = SignedDuration::from_secs(60);

/// One removal of the paused label.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unpausing {
    /// Its place in the timeline.
    pub place: usize,
    pub at: Timestamp,
    /// What a person had asked for, if a runner has removed the label for them.
    pub asked: Option<Resumption>,
}

/// Oldest first.
pub fn unpausings(timeline: &[Event], queue: &Queue) -> Vec<Unpausing> {
    let mut found: Vec<Unpausing> = Vec::new();
    for (place, removal) in timeline.iter().enumerate().filter(|(_, event)| event.removes_label(&queue.paused_label)) {
        // Anybody can copy a marker, so only the remover's own counts.
        let is_removers = |event: &&Event| event.actor == removal.actor && removal.at <= event.at + RECORD_LASTS;
        let since_last = &timeline[found.last().map_or(0, |last| last.place)..place];
        let asked = since_last.iter().rev().filter(is_removers).find_map(resumption_in);
        found.push(Unpausing { place, at: removal.at, asked });
    }
    found
}

fn resumption_in(event: &Event) -> Option<Resumption> {
    let EventKind::Commented { body, .. } = &event.kind else { return None };
    if let Marker::Resumed(resumption) = Marker::of(body)? { Some(resumption) } else { None }
}

/// The last removal that has given the issue a fresh start.
pub fn last_fresh_start(timeline: &[Event], queue: &Queue) -> Option<Unpausing> {
    unpausings(timeline, queue).into_iter().rfind(|unpausing| !unpausing.asked.is_some_and(|asked| asked.by_reply))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn only_a_reply_gives_no_fresh_start() {
        let record = |by, by_reply| said(0, by, Marker::Resumed(Resumption { at: 0, command: None, by_reply }));
        for (name, before, second, is_fresh) in [
            ("by hand", vec![], 1, true),
            ("a command", vec![record("me", false)], 1, true),
            ("a reply", vec![record("me", true)], 1, false),
            ("a stranger's copy of the record", vec![record("eve", true)], 1, true),
            ("the record of a try that failed", vec![record("me", true)], 61, true),
        ] {
            let timeline = [before, vec![event(second, "me", EventKind::Unlabeled(Label::new(PAUSED)))]].concat();
            assert_eq!(last_fresh_start(&timeline, &queue()).is_some(), is_fresh, "{name}");
        }
    }
}
