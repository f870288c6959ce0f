//! Whether the worker has to change the pull request.

use super::ci::{self, Ci};
use super::input::GateInput;
use super::review::latest_verdict;
use crate::model::{Mergeable, Verdict};

#[derive(Clone, Debug, PartialEq)]
pub enum FixCause {
    /// The names of those that failed.
    Checks(Vec<String>),
    Conflict,
    /// The worker's last try failed or stalled, so the head may be half of a change.
    Unfinished,
    /// The reviewing agent's comment.
    Findings(String),
}

pub fn fix_cause(input: &GateInput<'_>) -> Option<FixCause> {
    if let Ci::Failing(names) = ci::verdict(&input.head.reports) {
        return Some(FixCause::Checks(names));
    }
    if input.head.status.mergeable == Mergeable::Conflicts {
        return Some(FixCause::Conflict);
    }
    if let Some(review) = latest_verdict(input.pull, &input.head.status, input.me)
        && review.verdict == Verdict::RequestChanges
    {
        return Some(FixCause::Findings(review.comment.body.clone()));
    }
    if input.is_work_finished { None } else { Some(FixCause::Unfinished) }
}
