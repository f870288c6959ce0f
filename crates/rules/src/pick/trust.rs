//! Whose words an unattended agent may act on.
//!
//! An outsider's issue counts once a trusted person has put it into the queue, and for as long as its text stays as
//! that person saw it.

use jiff::Timestamp;

use super::unpausing::unpausings;
use crate::model::{Comment, Event, EventKind, Issue, Login, WriteAccess};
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

/// The labelling that put an issue into its queue, or a later resuming. It approves the issue if `by` is trusted.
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

    /// The last time that somebody resumed the issue, if that was after `self`. Where a runner did it for them, it
    /// counts from when they asked.
    pub fn later_resuming(&self, queue: &Queue, timeline: &'a [Event]) -> Option<Self> {
        let unpausing = unpausings(timeline, queue).pop().filter(|last| last.place > self.earlier_events.len())?;
        let asked_at = unpausing.asked.and_then(|asked| Timestamp::from_second(asked.at).ok());
        let first_later = asked_at.and_then(|at| timeline[..unpausing.place].iter().position(|event| event.at >= at));
        let (earlier_events, later_events) = timeline.split_at(first_later.unwrap_or(unpausing.place));
        let by = timeline[unpausing.place].actor.as_ref().map(|actor| &actor.login);
        Some(Self { by, at: asked_at.unwrap_or(unpausing.at), earlier_events, later_events })
    }

    /// For a labeller whom the settings do not trust. Only a writer can label somebody else's issue, so that settles
    /// an unknown access. On one's own issue, a template may have done it.
    pub fn is_by_writer(&self, access: WriteAccess, issue: &Issue) -> bool {
        match access {
            WriteAccess::Yes => true,
            WriteAccess::No => false,
            WriteAccess::Unknown => self.by != issue.author.as_ref(),
        }
    }

    /// Nothing has happened to the issue since the label, so its text is the one that was approved.
    pub fn is_last_change_to(&self, issue: &Issue) -> bool {
        issue.updated_at.is_some_and(|updated_at| updated_at <= self.at)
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
    fn a_label_on_somebody_elses_issue_settles_an_unknown_access() {
        for (by, access, expected) in [
            ("bob", WriteAccess::Unknown, true),
            ("ann", WriteAccess::Unknown, false),
            ("ann", WriteAccess::Yes, true),
            ("bob", WriteAccess::No, false),
        ] {
            let timeline = [event(0, by, EventKind::Labeled(Label::new("agent")))];
            let approval = Approval::find(&queue(), &timeline).unwrap();
            assert_eq!(approval.is_by_writer(access, &issue()), expected, "{by} {access:?}");
        }
    }

    #[test]
    fn an_issue_that_was_touched_after_its_label_may_have_another_text() {
        let timeline = [labeled(5, "agent")];
        let approval = Approval::find(&queue(), &timeline).unwrap();
        for (updated_at, expected) in [(Some(5), true), (Some(6), false), (None, false)] {
            assert_eq!(approval.is_last_change_to(&Issue { updated_at: updated_at.map(at), ..issue() }), expected);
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
