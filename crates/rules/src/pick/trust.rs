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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn the_settings_trust_our_user_and_those_listed() {
        for (name, listed, login, expected) in [
            ("our user", "", Some("me"), true),
            ("listed", "@Ann", Some("ann"), true),
            ("not listed", "ann", Some("eve"), false),
            ("a deleted account", "ann", None, false),
            ("everyone", "*", Some("eve"), true),
        ] {
            let queue = &settings(json!({"trusted_authors": listed})).queues[0];
            assert_eq!(is_trusted_by_settings(queue, &me(), login.map(Login::new).as_ref()), expected, "{name}");
        }
    }

    #[test]
    fn only_an_issue_with_all_of_a_queues_labels_can_be_approved() {
        for (labels, expected) in [("agent", true), ("agent, docs", false), ("", false)] {
            let queue = &settings(json!({"queue_label": labels})).queues[0];
            assert_eq!(can_be_approved(queue, &issue()), expected, "{labels:?}");
        }
    }

    #[test]
    fn an_approval_covers_the_text_as_it_was_at_the_last_labelling() {
        let rename = || renamed("eve", "Mend", "Break");
        for (name, timeline, body_edited_at, expected) in [
            ("untouched", vec![labeled(5, "agent")], None, true),
            ("another label", vec![labeled(5, "bug")], None, false),
            ("edited before", vec![labeled(5, "agent")], Some(4), true),
            ("edited in the same second", vec![labeled(5, "agent")], Some(5), false),
            ("renamed since", vec![labeled(0, "agent"), rename()], None, false),
            ("labelled again", vec![labeled(0, "agent"), rename(), labeled(5, "agent")], Some(4), true),
        ] {
            let covers =
                |approval: Approval<'_>| approval.covers_title() && approval.covers_body(body_edited_at.map(at));
            assert_eq!(Approval::find(&queue(), &timeline).is_some_and(covers), expected, "{name}");
        }
    }

    #[test]
    fn an_approval_covers_only_comments_that_were_there_and_are_unchanged() {
        let posted = |second, id| {
            event(
                second,
                "eve",
                EventKind::Commented { id: Some(CommentId(id)), body: String::new(), is_edited: false },
            )
        };
        let timeline = [posted(0, 1), posted(5, 2), labeled(5, "agent"), posted(5, 3)];
        for (name, id, created, updated, expected) in [
            ("edited before", 1, 0, 4, true),
            ("edited in the same second", 1, 0, 5, false),
            ("posted just before", 2, 5, 5, true),
            ("posted just after", 3, 5, 5, false),
        ] {
            let comment = Comment { created_at: at(created), updated_at: at(updated), ..comment(id, "eve", "") };
            assert_eq!(Approval::find(&queue(), &timeline).unwrap().covers_comment(&comment), expected, "{name}");
        }
    }
}
