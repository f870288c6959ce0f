//! The names of what the runner keeps in the repository. It alone chooses them.

use jiff::SignedDuration;

use crate::model::{IssueNumber, digest};
use crate::settings::Queue;

const LONGEST_TURN: SignedDuration = SignedDuration::from_secs(120);

pub fn of_issue(queue: &Queue, issue: IssueNumber) -> String {
    format!("{}issue-{}", queue.runner.branch_prefix, issue.0)
}

/// Holds unfinished work that may not go to the issue's branch, since that has an open pull request.
pub fn draft_of(branch: &str) -> String {
    format!("{branch}-draft")
}

/// The issue whose own branch this is.
pub fn issue_of(queue: &Queue, branch: &str) -> Option<IssueNumber> {
    let number = IssueNumber(branch.rsplit_once("issue-")?.1.parse().ok()?);
    if of_issue(queue, number) == branch { Some(number) } else { None }
}

/// Git cannot have both `agent` and `agent/issue-12`.
pub fn is_in_the_way(queue: &Queue, branch: &str) -> bool {
    queue.runner.branch_prefix.starts_with(&format!("{branch}/"))
}

/// Pushed and deleted again, to tell a forbidden push from a refused content.
pub fn for_trial(queue: &Queue) -> String {
    format!("{}push-test", queue.runner.branch_prefix)
}

/// It exists while some runner has the turn to merge into `base`. It is no branch, so it starts no CI.
pub fn merge_turn(base: &str) -> String {
    format!("refs/hermes-issues/merging-{}", &digest(&[base])[..8])
}

/// How long a turn lasts after its last renewal.
pub fn turn_length(queue: &Queue) -> SignedDuration {
    LONGEST_TURN.min(SignedDuration::from_secs(queue.lease_seconds.max(30).into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::queue;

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
