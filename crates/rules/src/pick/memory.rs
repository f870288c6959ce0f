//! Which skips may be remembered, so that the issue need not be read again on the next tick.

use jiff::Timestamp;

use super::skip::Skip;
use crate::model::{Issue, IssueNumber, LatelyTouched, Repo};

/// `looked_at` is the forge's time from before the look that found the skip.
pub fn is_worth_remembering(listed: &Issue, skip: &Skip, looked_at: Timestamp) -> bool {
    let lasts = matches!(
        skip,
        Skip::Untrusted
            | Skip::EditedSinceApproval
            | Skip::PerhapsEdited
            | Skip::BlockedBy(_)
            | Skip::InProgress
            | Skip::InReview(_)
            | Skip::HasPull(_)
    );
    // A second change within the same second would not show in `updated_at`.
    let is_settled = listed.updated_at.is_some_and(|updated_at| updated_at < looked_at);
    lasts && is_settled
}

/// The pull request or blocker in `repo` that a skip rests on. A change to it does not show on the issue.
pub fn cause_of(skip: &Skip, repo: &Repo) -> Option<IssueNumber> {
    match skip {
        Skip::InReview(pr) => Some(pr.among_issues()),
        Skip::HasPull(pull) if pull.repo == *repo => Some(pull.number.among_issues()),
        Skip::BlockedBy(other) if other.repo == *repo => Some(other.number),
        _ => None,
    }
}

/// Unless the list reaches back to our look, a change may lie beyond its end.
pub fn may_have_changed(cause: IssueNumber, looked_at: Timestamp, lately_touched: &LatelyTouched) -> bool {
    let is_after_look = |issue: &&Issue| issue.updated_at.is_none_or(|updated_at| updated_at >= looked_at);
    let was_touched = lately_touched.issues.iter().take_while(is_after_look).any(|issue| issue.number == cause);
    was_touched || !lately_touched.reaches_back_to(looked_at)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn a_skip_is_remembered_only_if_its_end_would_show_as_a_change() {
        for (name, skip, looked_at, expected) in [
            ("untrusted", Skip::Untrusted, 1, true),
            ("in review", Skip::InReview(PR), 1, true),
            ("changed in the same second", Skip::Untrusted, 0, false),
            ("a lease runs out unseen", Skip::Held { by: me(), seconds: 0 }, 1, false),
        ] {
            assert_eq!(is_worth_remembering(&issue(), &skip, at(looked_at)), expected, "{name}");
        }
    }

    #[test]
    fn only_a_pull_request_of_this_repository_is_watched() {
        for (name, skip, expected) in [
            ("in review", Skip::InReview(PR), Some(IssueNumber(9))),
            ("here", Skip::HasPull(repo().pull(PR)), Some(IssueNumber(9))),
            ("a blocker", Skip::BlockedBy(key(9)), Some(IssueNumber(9))),
            ("elsewhere", Skip::HasPull(Repo::new("acme/site").pull(PR)), None),
        ] {
            assert_eq!(cause_of(&skip, &repo()), expected, "{name}");
        }
    }

    #[test]
    fn a_pull_request_is_unchanged_only_if_the_list_reaches_back_to_our_look() {
        let touched = |number, second| Issue { number: IssueNumber(number), updated_at: Some(at(second)), ..issue() };
        for (name, issues, complete_since, expected) in [
            ("touched as we looked", vec![touched(9, 0), touched(2, -1)], None, true),
            ("touched before", vec![touched(9, -1)], None, false),
            ("only others", vec![touched(2, 1), touched(3, -1)], None, false),
            ("the list is too short", vec![touched(2, 1)], None, true),
            ("short, but complete", vec![touched(2, 1)], Some(0), false),
            ("complete only since later", vec![touched(2, 1)], Some(1), true),
        ] {
            let list = LatelyTouched { issues, complete_since: complete_since.map(at) };
            assert_eq!(may_have_changed(IssueNumber(9), at(0), &list), expected, "{name}");
        }
    }
}
