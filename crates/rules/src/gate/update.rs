//! Bringing a branch up to date, where a rule wants that. It comes after the review: a busy base would use the updates
//! up while nobody has looked, and each one costs a run of CI.

use jiff::SignedDuration;

use super::input::{GateInput, GatePolicy};
use super::need::{Need, Permission};
use crate::model::Mark;

const MOST_BRANCH_UPDATES: usize = 3;
/// A forge updates a branch in the background. Only after this long is the request taken as lost.
pub const BRANCH_UPDATE_TAKES: SignedDuration = SignedDuration::from_mins(2);

#[derive(Clone, Debug, PartialEq)]
pub enum WhenBehind {
    Update,
    WaitForUpdate,
    Ask(Need),
}

pub fn when_behind(input: &GateInput<'_>, policy: &GatePolicy) -> WhenBehind {
    let requests: Vec<_> = input.acts_on_pull().filter(|act| matches!(act.mark, Mark::BranchUpdated { .. })).collect();
    let for_this_head = requests.iter().find(|act| act.mark == Mark::BranchUpdated { from: input.head_sha() });
    match for_this_head {
        None if requests.len() < MOST_BRANCH_UPDATES => WhenBehind::Update,
        None => WhenBehind::Ask(Need::UpdateBranch),
        Some(request) if input.now < request.at + BRANCH_UPDATE_TAKES => WhenBehind::WaitForUpdate,
        // A person has been told which permission is missing, so we keep trying without telling them more.
        Some(_) if input.has_asked(&Need::Grant(Permission::UpdateBranch)) => WhenBehind::Update,
        Some(request) if input.now < request.at + policy.timeout => WhenBehind::Update,
        Some(_) => WhenBehind::Ask(Need::StuckMerge(input.head_sha())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::change::Refusal;
    use crate::gate::{AfterRefusal, GateOutcome, Preparation, Wait, after_refusal};
    use crate::samples::*;

    fn update() -> Objection {
        prepares(Preparation::UpdateBranch { from: head() })
    }

    #[test]
    fn a_branch_is_updated_last_of_all() {
        let rows: &[Row<Gate, Objection>] = &[
            ("ready", |_| {}, update()),
            ("approved long after the push", |g| g.now = at(9 * TIMEOUT), update()),
            ("CI running", |g| g.ci(Outcome::Unfinished), waits(Wait::UnfinishedChecks)),
            ("no approval", |g| g.policy.reviewer = crate::settings::Reviewer::Human, asks(Need::Approval(head()))),
            ("a rule wants one", |g| g.head.status.review_demand = ReviewDemand::Approval, asks(Need::RequiredReview)),
            ("a merge queue does it", |g| g.head.status.has_merge_queue = true, MERGES),
        ];
        for (name, change, expected) in rows {
            let behind = changed(Gate::ready(), |g| g.head.status.readiness = MergeReadiness::Behind);
            assert_eq!(changed(behind, change).objection(), *expected, "{name}");
        }
    }

    #[test]
    fn a_branch_is_updated_up_to_three_times_whenever_the_forge_says_that_it_is_behind() {
        for (name, updated_from, second, expected) in [
            ("first", vec![], 60, update()),
            ("third", vec![older(); 2], 60, update()),
            ("fourth", vec![older(); 3], 60, asks(Need::UpdateBranch)),
            ("under way", vec![head()], 119, waits(Wait::BranchUpdate)),
            ("request lost", vec![head()], 120, update()),
            ("never arrives", vec![head()], TIMEOUT, asks(Need::StuckMerge(head()))),
        ] {
            let mut gate = Gate { now: at(second), ..Gate::ready() };
            gate.pull.history.acts.extend(updated_from.into_iter().map(|from| act(0, Mark::BranchUpdated { from })));
            let at_the_merge = match after_refusal(&gate.permit(), Refusal::Behind) {
                AfterRefusal::Wait(wait) => GateOutcome::Wait(wait),
                AfterRefusal::Ask(need) => GateOutcome::Ask(need),
                AfterRefusal::Prepare(preparation) => GateOutcome::Prepare(preparation),
                AfterRefusal::Pause => panic!("{name}: a pause"),
            };
            assert_eq!(Some(at_the_merge), expected, "{name}, at the merge");
            gate.head.status.readiness = MergeReadiness::Behind;
            assert_eq!(gate.objection(), expected, "{name}, beforehand");
        }
    }
}
