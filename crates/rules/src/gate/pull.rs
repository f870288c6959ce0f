//! A pull request, with what its timeline says about people's wishes and our own earlier steps.

use jiff::Timestamp;

use super::hold;
use crate::model::{Event, EventKind, Issue, Login, Mark, Marker, PullNumber, PullState, PullSummary};

pub struct Pull {
    pub summary: PullSummary,
    /// Its title and labels, which a forge keeps as it does an issue's.
    pub as_issue: Issue,
    pub history: PullHistory,
}

#[derive(Clone, Debug, Default)]
pub struct PullHistory {
    /// Oldest first.
    pub acts: Vec<Act>,
    pub readied_at: Option<Timestamp>,
    /// Only a person does that, and it means "not yet".
    pub turned_back_to_draft: bool,
    pub was_reopened: bool,
    pub was_renamed: bool,
    /// What a person added to the title to hold it back. The worker's own title may have such words for other reasons.
    pub title_holds: Vec<&'static str>,
    pub commit_messages: Vec<String>,
}

/// A comment of ours that records a step. The token's user is often a person too, so only the marker tells.
#[derive(Clone, Debug)]
pub struct Act {
    pub mark: Mark,
    pub at: Timestamp,
    pub edited: bool,
    pub body: String,
}

/// Oldest first.
pub fn acts_in(timeline: &[Event], me: &Login) -> Vec<Act> {
    let mut acts = Vec::new();
    for event in timeline {
        if let EventKind::Commented { body, is_edited, .. } = &event.kind
            && event.is_by(me)
            && let Some(Marker::Pipeline(mark)) = Marker::of(body)
        {
            acts.push(Act { mark, at: event.at, edited: *is_edited, body: body.clone() });
        }
    }
    acts
}

impl PullHistory {
    pub fn read(timeline: &[Event], me: &Login, is_by_worker: impl Fn(&Event) -> bool) -> Self {
        let mut history = Self { acts: acts_in(timeline, me), ..Self::default() };
        for event in timeline {
            match &event.kind {
                EventKind::Committed { message } => history.commit_messages.push(message.clone()),
                EventKind::Reopened => history.was_reopened = true,
                EventKind::MadeDraft => history.turned_back_to_draft = true,
                EventKind::MarkedReady => {
                    history.turned_back_to_draft = false;
                    history.readied_at = Some(event.at);
                }
                EventKind::Renamed { from, to } if !is_by_worker(event) => {
                    history.was_renamed = true;
                    let holds_before = hold::holds_in(from);
                    let holds_added = hold::holds_in(to).into_iter().filter(|mark| !holds_before.contains(mark));
                    history.title_holds.extend(holds_added);
                }
                _ => {}
            }
        }
        history
    }

    pub fn is_superseded(&self) -> bool {
        self.acts.iter().any(|act| matches!(act.mark, Mark::Superseded { .. }))
    }
}

impl Pull {
    pub fn number(&self) -> PullNumber {
        self.summary.number
    }

    pub fn is_open(&self) -> bool {
        self.summary.state == PullState::Open
    }

    /// Oldest first.
    pub fn acts_since(&self, time: Timestamp) -> impl DoubleEndedIterator<Item = &Act> {
        self.history.acts.iter().filter(move |act| act.at >= time)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn only_our_own_pipeline_markers_are_acts() {
        let marker = Marker::Pipeline(Mark::FixAsked { sha: head() });
        let edit = EventKind::Commented { id: None, body: marker.to_string(), is_edited: true };
        for (name, event, is_each_act_edited) in [
            ("ours", said(0, "me", &marker), vec![false]),
            ("ours, edited", event(0, "me", edit), vec![true]),
            ("a copy", said(0, "ann", &marker), vec![]),
            ("our user's own words", said(0, "me", "Looks good"), vec![]),
            ("a note", said(0, "me", Marker::Note { id: Nonce::new("a") }), vec![]),
        ] {
            let seen: Vec<_> = acts_in(&[event], &me()).iter().map(|act| act.edited).collect();
            assert_eq!(seen, is_each_act_edited, "{name}");
        }
    }

    #[test]
    fn the_last_word_on_being_a_draft_stands() {
        let ready = |second| event(second, "ann", EventKind::MarkedReady);
        let draft = |second| event(second, "ann", EventKind::MadeDraft);
        for (name, timeline, turned_back, readied_at) in [
            ("untouched", vec![], false, None),
            ("turned back", vec![ready(1), draft(2)], true, Some(at(1))),
            ("ready again", vec![ready(1), draft(2), ready(3)], false, Some(at(3))),
        ] {
            let history = PullHistory::read(&timeline, &me(), Event::is_by_copilot);
            assert_eq!((history.turned_back_to_draft, history.readied_at), (turned_back, readied_at), "{name}");
        }
    }
}
