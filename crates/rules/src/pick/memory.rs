//! Which skips may be remembered, so that the issue need not be read again on the next tick.

use jiff::Timestamp;

use super::skip::Skip;
use crate::model::{Issue, IssueNumber, Repo};

/// `looked_at` is the forge's time from before the look that found the skip.
pub fn is_worth_remembering(listed: &Issue, skip: &Skip, looked_at: Timestamp) -> bool {
    let lasts = matches!(
        skip,
        Skip::Untrusted | Skip::EditedSinceApproval | Skip::InProgress | Skip::InReview(_) | Skip::HasPull(_)
    );
    // A second change within the same second would not show in `updated_at`.
    let is_settled = listed.updated_at.is_some_and(|updated_at| updated_at < looked_at);
    lasts && is_settled
}

/// The pull request of `repo` that a skip rests on. A change to it does not show on the issue.
pub fn pull_behind(skip: &Skip, repo: &Repo) -> Option<IssueNumber> {
    match skip {
        Skip::InReview(pr) => Some(*pr),
        Skip::HasPull(pr) if pr.repo == *repo => Some(pr.number),
        _ => None,
    }
}

/// `lately_touched` is newest first. Unless it reaches back to our look, a change may lie beyond its end.
pub fn may_have_changed(pr: IssueNumber, looked_at: Timestamp, lately_touched: &[Issue]) -> bool {
    for touched in lately_touched {
        if touched.updated_at.is_some_and(|updated_at| updated_at < looked_at) {
            return false;
        }
        if touched.number == pr {
            return true;
        }
    }
    true
}
