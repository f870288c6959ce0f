//! Whether the worker has to change the pull request.

use super::ci::{self, Ci};
use super::input::GateInput;
use super::review::latest_verdict;
use crate::model::{CommitSha, Mergeable, Verdict};

#[derive(Clone, Debug, PartialEq)]
pub enum FixCause {
    /// The names of those that failed.
    Checks(Vec<String>),
    /// Those that failed in the merge queue, on a commit of its own.
    QueueChecks {
        commit: CommitSha,
        names: Vec<String>,
    },
    Conflict,
    /// The worker's last try failed or stalled, so the head may be half of a change.
    Unfinished,
    /// The reviewing agent's comment.
    Findings(String),
}

pub fn fix_cause(input: &GateInput<'_>) -> Option<FixCause> {
    if let Ci::Failing(names) = ci::summary(&input.head.reports) {
        return Some(FixCause::Checks(names));
    }
    if input.head.status.mergeable == Mergeable::Conflicts {
        return Some(FixCause::Conflict);
    }
    if let Some(failure) = super::merge_queue::failure(input) {
        return Some(failure);
    }
    if let Some(review) = latest_verdict(input.pull, input.head, input.me)
        && review.verdict == Verdict::RequestChanges
    {
        return Some(FixCause::Findings(review.comment.body.clone()));
    }
    if input.is_work_finished { None } else { Some(FixCause::Unfinished) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::GateOutcome;
    use crate::samples::*;

    #[test]
    fn the_worker_is_told_what_to_fix() {
        fn reject(gate: &mut Gate, sha: CommitSha) {
            gate.pull.history.acts.push(verdict_on(sha, Verdict::RequestChanges));
        }
        let rows: &[Row<Gate, Option<FixCause>>] = &[
            ("CI failed", |g| g.ci(Outcome::Failed), Some(FixCause::Checks(vec!["test".into()]))),
            ("conflict", |g| g.head.status.mergeable = Mergeable::Conflicts, Some(FixCause::Conflict)),
            ("findings", |g| reject(g, head()), Some(FixCause::Findings("Our comment.".into()))),
            ("findings before a push", |g| reject(g, older()), None),
            ("half-done work", |g| g.is_work_finished = false, Some(FixCause::Unfinished)),
        ];
        for (name, change, expected) in rows {
            assert_eq!(changed(Gate::ready(), change).objection(), expected.clone().map(GateOutcome::Fix), "{name}");
        }
    }
}
