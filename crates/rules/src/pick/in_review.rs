//! What becomes of an issue after a `review` handoff. The merge of its pull request closes it. Closing the pull request
//! without a merge pauses it.

use super::skip::Skip;
use crate::lease::discussion::Discussion;
use crate::model::{Event, EventKind, Issue, IssueKind, PullNumber};
use crate::settings::Queue;

/// The pull request that our last handoff names. Our own comment on how a review ended names it too, so a step that was
/// cut short is taken up again.
pub fn pull_handed_in(discussion: &Discussion) -> Option<PullNumber> {
    discussion.last_handoff()?.pr
}

/// Somebody has claimed the issue again, so the old pull request no longer decides anything.
pub fn was_claimed_since_handoff(discussion: &Discussion) -> bool {
    match (discussion.leases.leader(), discussion.last_handoff()) {
        (Some(claim), Some(handoff)) => claim.comment > handoff.comment.id,
        _ => false,
    }
}

/// For a pull request that is no longer open. `None` if a person has asked for more work on the issue since then.
pub fn ended_review(pull: &Issue, issue_timeline: &[Event], queue: &Queue) -> Option<Skip> {
    let is_merged = pull.kind == IssueKind::PullRequest { is_merged: true };
    for event in issue_timeline {
        let is_unpausing = event.removes_label(&queue.paused_label);
        let asks_for_more = event.kind == EventKind::Reopened || is_unpausing && !is_merged;
        if asks_for_more && Some(event.at) >= pull.closed_at {
            return None;
        }
    }
    let number = PullNumber(pull.number.0);
    Some(if is_merged { Skip::Merged(number) } else { Skip::Declined(number) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn our_last_handoff_names_the_pull_request_until_the_issue_is_claimed_again() {
        let review = |by| handoff_comment(2, by, Action::Review, Some(PR));
        let claim = |id| claim_comment(id, "ann", LeaseState::Released);
        for (name, comments, pull, is_claimed_since) in [
            ("handed in", vec![claim(1), review("me")], Some(PR), false),
            ("a copied marker", vec![review("eve")], None, false),
            ("released since", vec![review("me"), handoff_comment(3, "me", Action::Release, None)], None, false),
            ("claimed since", vec![review("me"), claim(3)], Some(PR), true),
        ] {
            let discussion = discussion(comments);
            let seen = (pull_handed_in(&discussion), was_claimed_since_handoff(&discussion));
            assert_eq!(seen, (pull, is_claimed_since), "{name}");
        }
    }

    #[test]
    fn the_end_of_a_review_stands_until_a_person_asks_for_more() {
        for (name, is_merged, timeline, expected) in [
            ("merged", true, vec![], Some(Skip::Merged(PR))),
            ("merged, then reopened", true, vec![reopened(0)], None),
            ("reopened, then merged", true, vec![reopened(-1)], Some(Skip::Merged(PR))),
            ("merged, then unpaused", true, vec![unlabeled(1, PAUSED)], Some(Skip::Merged(PR))),
            ("declined", false, vec![], Some(Skip::Declined(PR))),
            ("declined, then unpaused", false, vec![unlabeled(1, PAUSED)], None),
        ] {
            let pull = Issue { kind: IssueKind::PullRequest { is_merged }, closed_at: Some(at(0)), ..pull().as_issue };
            assert_eq!(ended_review(&pull, &timeline, &queue()), expected, "{name}");
        }
    }
}
