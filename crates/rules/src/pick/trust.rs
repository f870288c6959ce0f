//! Whose words an unattended agent may act on.
//!
//! An outsider's issue counts once a trusted person has put it into the queue, and for as long as its text stays as
//! that person saw it.

use jiff::Timestamp;

use crate::model::{Comment, Event, EventKind, Issue, Login};
use crate::settings::{Authors, Queue};

/// Whether the settings alone make someone trusted. If not, write access or a private repository still does. `None` is
/// a deleted account.
pub fn is_trusted_by_settings(queue: &Queue, me: &Login, login: Option<&Login>) -> bool {
    match (&queue.trusted_authors, login) {
        (Authors::Everyone, _) => true,
        (Authors::Listed(listed), Some(login)) => login == me || listed.contains(login),
        (Authors::Listed(_), None) => false,
    }
}

/// Only a label can show approval, so a queue without one takes no outsider's issue.
pub fn can_be_approved(queue: &Queue, issue: &Issue) -> bool {
    !queue.filter.labels.is_empty() && issue.has_all_labels(&queue.filter.labels)
}

/// The labelling that put an issue into its queue. It approves the issue if `by` is trusted.
pub struct Approval<'a> {
    pub by: Option<&'a Login>,
    pub at: Timestamp,
    earlier_events: &'a [Event],
    later_events: &'a [Event],
}

impl<'a> Approval<'a> {
    pub fn find(queue: &Queue, timeline: &'a [Event]) -> Option<Self> {
        let adds_queue_label = |event: &Event| queue.filter.labels.iter().any(|label| event.adds_label(label));
        let place = timeline.iter().rposition(adds_queue_label)?;
        Some(Self {
            by: timeline[place].actor.as_ref().map(|actor| &actor.login),
            at: timeline[place].at,
            earlier_events: &timeline[..place],
            later_events: &timeline[place..],
        })
    }

    pub fn covers_title(&self) -> bool {
        !self.later_events.iter().any(|event| matches!(event.kind, EventKind::Renamed { .. }))
    }

    /// Times are cut to the second, so an edit in the same second as the label may have come after it.
    pub fn covers_body(&self, edited_at: Option<Timestamp>) -> bool {
        edited_at.is_none_or(|edited_at| edited_at < self.at)
    }

    /// Whether the comment was there, with its present text, when the label was applied.
    pub fn covers_comment(&self, comment: &Comment) -> bool {
        let is_its_event =
            |event: &Event| matches!(event.kind, EventKind::Commented { id, .. } if id == Some(comment.id));
        let is_unchanged = comment.updated_at == comment.created_at || comment.updated_at < self.at;
        is_unchanged && self.earlier_events.iter().any(is_its_event)
    }
}
