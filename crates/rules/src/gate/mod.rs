//! The gate before every merge. It looks at one pull request, and does not know which worker made it.
//!
//! [`judge`] asks its rules in order, and the first that objects decides. Whatever is unknown means wait. Only when none
//! objects does it make a [`MergePermit`], and a forge merges nothing without one.

pub mod ci;
pub mod closing;
pub mod diff;
mod fix;
pub mod hold;
mod input;
mod merge;
mod need;
mod outcome;
mod people;
mod pull;
mod review;
mod waiting;

pub use self::fix::{FixCause, fix_cause};
pub use self::input::{GateInput, GatePolicy, Head};
pub use self::merge::{AfterRefusal, MergePermit, after_refusal};
pub use self::need::{Need, NeedText, Permission, check_list};
pub use self::outcome::{GateOutcome, Phase, Preparation, Wait};
pub use self::pull::{Act, Pull, PullHistory, acts_in};
pub use self::review::latest_verdict;
use crate::model::PullState;

pub fn judge(input: &GateInput<'_>, policy: &GatePolicy) -> GateOutcome {
    let status = &input.head.status;
    if status.state != PullState::Open || status.changed_files == 0 {
        return GateOutcome::Wait(Wait::Changed);
    }
    let ci = ci::verdict(&input.head.reports);
    if let Some(need) = people::need_of_person(input, policy, &ci) {
        return GateOutcome::Ask(need);
    }
    if let Some(cause) = fix_cause(input) {
        return GateOutcome::Fix(cause);
    }
    if let Some(outcome) = waiting::wait_for_ci(input, policy, &ci) {
        return outcome;
    }
    if let Some(outcome) = review::wait_for_review(input, policy) {
        return outcome;
    }
    merge::merge_if_forge_agrees(input, policy, &ci)
}
