//! What becomes of an issue after a `review` handoff. The merge of its pull request closes it. Closing the pull request
//! without a merge pauses it.

use super::skip::Skip;
use crate::lease::discussion::Discussion;
use crate::model::{Event, EventKind, Issue, IssueKind, IssueNumber};
use crate::settings::Queue;

/// The pull request that our last handoff names. Our own comment on how a review ended names it too, so a step that was
/// cut short is taken up again.
pub fn pull_handed_in(discussion: &Discussion) -> Option<IssueNumber> {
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
    Some(if is_merged { Skip::Merged(pull.number) } else { Skip::Declined(pull.number) })
}
