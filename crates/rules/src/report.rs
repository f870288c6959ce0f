//! What the morning report makes of an issue's markers.

use crate::issue_state::IssueState;
use crate::lease::discussion::Discussion;
use crate::model::{Action, Bill, Mark, Marker, Money, PullNumber};
use crate::settings::Queue;
use crate::wording;

/// What the worker's latest comment asks of a person, whole, if it asks anything.
pub fn question(discussion: &Discussion, queue: &Queue) -> Option<String> {
    let mut markers = discussion.own_markers().rev();
    let (comment, marker) = markers.next()?;
    let asks = matches!(
        marker,
        Marker::Handoff { action: Action::Block, .. } | Marker::Pipeline(Mark::Paused { .. } | Mark::Asked { .. })
    );
    asks.then(|| wording::question_to_show(&comment.body, queue))
}

/// The state of a paused issue, with what its worker has said about that.
pub fn pause(discussion: &Discussion, queue: &Queue) -> IssueState {
    let waits_for = match discussion.own_markers().next_back() {
        Some((_, Marker::Handoff { waits_for, .. })) => waits_for,
        _ => None,
    };
    IssueState::paused(question(discussion, queue), waits_for, queue)
}

/// The pull request that a worker has last named on an issue. `markers` are oldest first.
pub fn last_pull(markers: &[Marker]) -> Option<PullNumber> {
    markers.iter().rev().find_map(|marker| match marker {
        Marker::Handoff { pr, .. } => *pr,
        Marker::Claim(claim) => claim.handed_in,
        Marker::Pipeline(Mark::Merged { pr }) => Some(*pr),
        _ => None,
    })
}

/// The cost of one merge, or `None` if there are no merges or the cost is not fully known. The whole bill is divided,
/// since failed attempts are part of what a merge costs.
pub fn cost_per_merge(bill: Bill, merges: usize) -> Option<Money> {
    let is_known = merges > 0 && bill.unpriced == 0 && !bill.is_empty();
    is_known.then(|| Money(bill.cost.0 / merges as i64))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{LeaseState, Tokens};
    use crate::samples::{claim_comment, discussion, handoff_comment, queue};

    #[test]
    fn a_question_stands_until_the_worker_goes_on() {
        let asked = || handoff_comment(1, "me", Action::Block, None);
        for (name, comments, is_asked) in [
            ("asked", vec![asked()], true),
            ("claimed since", vec![asked(), claim_comment(2, "me", LeaseState::Stopped)], false),
            ("a stranger's copy", vec![handoff_comment(1, "eve", Action::Block, None)], false),
        ] {
            assert_eq!(question(&discussion(comments), &queue()).is_some(), is_asked, "{name}");
        }
    }

    #[test]
    fn the_cost_of_a_merge_is_known_only_if_the_whole_bill_is() {
        let tokens = Tokens { input: 1, output: 1 };
        let priced = Bill::priced(tokens, Money(90));
        for (bill, merges, expected) in [
            (priced, 3, Some(Money(30))),
            (priced, 0, None),
            (priced + Bill::unpriced(tokens), 3, None),
            (Bill::default(), 3, None),
        ] {
            assert_eq!(cost_per_merge(bill, merges), expected);
        }
    }
}
