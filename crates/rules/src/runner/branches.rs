//! The names of what the runner keeps in the repository. It alone chooses them.

use jiff::SignedDuration;

use crate::model::{IssueNumber, digest};
use crate::settings::Queue;

/// The shortest lifetime of the merge lock. A merge that got no answer may yet happen, and no other runner may verify
/// or merge until it no longer can.
const SHORTEST_MERGE_LOCK: SignedDuration = SignedDuration::from_secs(75);
const LONGEST_MERGE_LOCK: SignedDuration = SignedDuration::from_secs(120);

/// The name of the issue's branch under the current `branch_prefix`.
pub fn of_issue(queue: &Queue, issue: IssueNumber) -> String {
    format!("{}issue-{}", queue.runner.branch_prefix, issue.0)
}

/// The name of the draft branch, which holds saved work that may not go to `branch`, as when that has an open pull
/// request.
pub fn draft_of(branch: &str) -> String {
    format!("{branch}-draft")
}

/// The issue whose own branch this is.
pub fn issue_of(queue: &Queue, branch: &str) -> Option<IssueNumber> {
    issue_named_by(branch).filter(|&issue| of_issue(queue, issue) == branch)
}

/// The issue whose branch this may be, from before a change of `branch_prefix`. People name their branches so too.
pub fn issue_named_by(branch: &str) -> Option<IssueNumber> {
    branch.rsplit_once("issue-")?.1.parse().ok().map(IssueNumber)
}

/// The start of the names of an issue's refs that are no branches, and so start no CI. They go with its branch.
pub fn hidden_refs_of(issue: IssueNumber) -> String {
    format!("refs/hermes-issues/issue-{}/", issue.0)
}

/// The issue whose hidden ref this is.
pub fn issue_of_hidden_ref(name: &str) -> Option<IssueNumber> {
    issue_named_by(name.strip_prefix("refs/hermes-issues/")?.split_once('/')?.0)
}

/// The start of the names of the refs that hold what the branch had before the runner replaced it.
pub fn replaced_tips(issue: IssueNumber) -> String {
    format!("{}replaced-", hidden_refs_of(issue))
}

/// The start of the names of the refs that hold work which a person has turned down. Each also records that this
/// rejection has been dealt with.
pub fn rejected_work(issue: IssueNumber) -> String {
    format!("{}rejected-", hidden_refs_of(issue))
}

/// The name of the ref that records that the issue's saved work is finished, so that it needs no agent.
pub fn finished_work(issue: IssueNumber) -> String {
    format!("{}finished", hidden_refs_of(issue))
}

/// Whether an existing `branch` keeps the runner from creating its own. Git cannot have both `agent` and
/// `agent/issue-12`.
pub fn is_in_the_way(queue: &Queue, branch: &str) -> bool {
    queue.runner.branch_prefix.starts_with(&format!("{branch}/"))
}

/// The name of the branch for test pushes. It is pushed and deleted again, to distinguish a missing permission from
/// refused content.
pub fn for_trial(queue: &Queue) -> String {
    format!("{}push-test", queue.runner.branch_prefix)
}

/// The name of the ref that exists while some runner holds the lock on merging into `base`. It is not a branch, so it
/// starts no CI.
pub fn merge_lock(base: &str) -> String {
    format!("refs/hermes-issues/merging-{}", &digest(&[base])[..8])
}

/// The name of the ref that holds the runners' log of `base`.
pub fn base_log(base: &str) -> String {
    format!("refs/hermes-issues/log-{}", &digest(&[base])[..8])
}

/// How long the merge lock lasts after its last renewal.
pub fn merge_lock_length(queue: &Queue) -> SignedDuration {
    SignedDuration::from_secs(queue.lease_seconds.into()).clamp(SHORTEST_MERGE_LOCK, LONGEST_MERGE_LOCK)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::news::LONGEST_MERGE;
    use crate::samples::queue;

    #[test]
    fn a_turn_outlasts_a_merge_that_got_no_answer() {
        for lease_seconds in [1, 40, 3600] {
            let length = merge_lock_length(&Queue { lease_seconds, ..queue() });
            let left_when_renewal_is_due = length - length / 3;
            assert!(left_when_renewal_is_due > LONGEST_MERGE, "{lease_seconds}");
        }
    }

    #[test]
    fn only_the_runners_own_spelling_is_an_issues_branch() {
        for (branch, expected) in [
            ("agent/issue-12", Some(12)),
            ("agent/issue-012", None),
            ("agent/issue-12-draft", None),
            ("other/issue-12", None),
            ("x/agent/issue-12", None),
        ] {
            assert_eq!(issue_of(&queue(), branch), expected.map(IssueNumber), "{branch}");
        }
    }
}
