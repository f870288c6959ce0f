//! What a beaten worker must take back. The winner's handoff removes the label and every worker's assignment, but a
//! loser's can land after that. They would then pass for a person's, and nobody would take the issue.

use jiff::{SignedDuration, Timestamp};

use super::discussion::Thread;
use crate::model::{Action, Claim, Event, EventKind, Label, LeaseState};

/// After the bid. The token may be a person's own, and what that person does later is not ours to undo.
const MARKS_LAND_WITHIN: SignedDuration = SignedDuration::from_mins(3);

#[derive(Debug, PartialEq)]
pub struct LateMarks {
    pub has_label: bool,
    pub has_assignee: bool,
}

/// When we bid, if the winner of that election has handed the issue off and nobody has claimed it since.
pub fn bid_that_lost_to_handoff(claim: &Claim, thread: &Thread) -> Option<Timestamp> {
    let leases = &thread.discussion.leases;
    let winner = leases.leader()?;
    let ours = leases.of(&claim.nonce).find(|bid| bid.marker.generation == winner.marker.generation)?;
    let has_handed_off = winner.marker.state == LeaseState::Released && !winner.is(&claim.nonce);
    if has_handed_off { Some(ours.created_at) } else { None }
}

/// `label` is the in-progress label, and `bid_at` is what [`bid_that_lost_to_handoff`] gives.
pub fn late_marks(thread: &Thread, timeline: &[Event], label: &Label, bid_at: Timestamp) -> LateMarks {
    let Thread { issue, discussion, .. } = thread;
    let me = &discussion.me;
    let is_of_our_claim = |event: &Event| event.is_by(me) && (bid_at..bid_at + MARKS_LAND_WITHIN).contains(&event.at);
    let assigns_us = |event: &&Event| matches!(&event.kind, EventKind::Assigned(actor) if actor.login == *me);
    let last_labelling = timeline.iter().rfind(|event| event.adds_label(label));
    let last_assignment = timeline.iter().rfind(assigns_us);

    // A winner with the same token may have left its user assigned on purpose.
    let own_handoff = discussion.last_handoff().filter(|handoff| handoff.comment.created_at >= bid_at);
    let must_stay = own_handoff.is_some_and(|handoff| !matches!(handoff.action, Action::Release | Action::Block));
    LateMarks {
        has_label: issue.has_label(label) && last_labelling.is_some_and(is_of_our_claim),
        has_assignee: issue.is_assigned_to(me) && last_assignment.is_some_and(is_of_our_claim) && !must_stay,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn only_a_winner_that_has_handed_off_leaves_the_tidying_to_us() {
        use LeaseState::{Held, Released};
        let later = Marker::Claim(ClaimMarker { generation: 2, ..lease("ann", Released).marker });
        for (name, other, expected) in [
            ("handed off", claim_comment(1, "ann", Released), Some(at(0))),
            ("still at work", claim_comment(1, "ann", Held), None),
            ("a later claim, or a forced release", comment(3, "ann", later), None),
            ("we won", claim_comment(3, "ann", Released), None),
        ] {
            let thread = thread(&[], vec![other, claim_comment(2, "me", Held)]);
            assert_eq!(bid_that_lost_to_handoff(&claim(1, "chat"), &thread), expected, "{name}");
        }
    }

    #[test]
    fn only_what_our_claim_added_is_taken_back() {
        let label = Label::new("in-progress");
        for (name, by, second, own_handoff, has_label, has_assignee) in [
            ("ours", "me", 20, None, true, true),
            ("a person's", "ann", 20, None, false, false),
            ("by hand with our token, later", "me", 3 * MINUTE, None, false, false),
            ("there before our bid", "me", -1, None, false, false),
            ("released under our login", "me", 20, Some(Action::Release), true, true),
            ("in review under our login", "me", 20, Some(Action::Review), true, false),
        ] {
            let comments = own_handoff.map(|action| handoff_comment(3, "me", action, None)).into_iter().collect();
            let thread = changed(thread(&["me"], comments), |thread| thread.issue.summary.label("in-progress"));
            let kinds = [EventKind::Labeled(label.clone()), EventKind::Assigned(actor("me"))];
            let timeline = kinds.map(|kind| event(second, by, kind));
            assert_eq!(late_marks(&thread, &timeline, &label, at(0)), LateMarks { has_label, has_assignee }, "{name}");
        }
    }
}
