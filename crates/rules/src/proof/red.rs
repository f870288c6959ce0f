//! Whether the base's checks fail, and since which commit.

use std::collections::BTreeSet;

use super::base_log::Red;
use crate::model::{CheckResult, CommitSha, Outcome};

/// How many of the base's newest commits are asked for their checks.
pub const COMMITS_READ: usize = 10;

/// One commit of the base, with the results of its checks.
#[derive(Clone, Debug)]
pub struct BaseCommit {
    pub sha: CommitSha,
    pub results: Vec<CheckResult>,
}

/// A check whose newest finished result on the base is a failure.
#[derive(Clone, Debug, PartialEq)]
pub struct Break {
    pub check: String,
    pub first_red: CommitSha,
    pub newest_red: CommitSha,
    /// The newest commit on which it has passed, unless that is too far back.
    pub last_green: Option<CommitSha>,
    pub is_running_again: bool,
}

/// A check's name without the event that Gitea adds, which differs between a pull request and the base.
pub fn plain_name(name: &str) -> String {
    let events = [" (pull_request)", " (pull_request_target)", " (push)"];
    events.iter().find_map(|event| name.strip_suffix(event)).unwrap_or(name).to_owned()
}

impl BaseCommit {
    /// The check's result here. Where it has run twice, the worse one counts.
    fn outcome_of(&self, check: &str) -> Option<Outcome> {
        let has =
            |outcome: &Outcome| self.results.iter().any(|it| it.outcome == *outcome && plain_name(&it.name) == check);
        [Outcome::Failed, Outcome::Unfinished, Outcome::Passed].into_iter().find(has)
    }
}

/// Whether older commits than these could still tell something about `checks`.
pub fn needs_older(newest_first: &[BaseCommit], checks: &BTreeSet<String>) -> bool {
    let has_passed =
        |check: &String| newest_first.iter().any(|commit| commit.outcome_of(check) == Some(Outcome::Passed));
    newest_first.len() < COMMITS_READ && !checks.iter().all(has_passed)
}

/// Whether the newest finished result of one of `checks` is a failure, even if that check has never passed.
pub fn fails_any(newest_first: &[BaseCommit], checks: &BTreeSet<String>) -> bool {
    checks.iter().any(|check| {
        let outcomes = newest_first.iter().filter_map(|commit| commit.outcome_of(check));
        outcomes.into_iter().find(|&outcome| outcome != Outcome::Unfinished) == Some(Outcome::Failed)
    })
}

/// What makes the base red, if anything does. `known` is what an earlier look has found.
pub fn find_break(newest_first: &[BaseCommit], checks: &BTreeSet<String>, known: Option<&Red>) -> Option<Break> {
    let still = known.and_then(|red| break_of(&red.check, newest_first, known));
    still.or_else(|| checks.iter().find_map(|check| break_of(check, newest_first, None)))
}

fn break_of(check: &str, newest_first: &[BaseCommit], known: Option<&Red>) -> Option<Break> {
    let mut red = Vec::new();
    let mut last_green = None;
    let mut is_running_again = false;
    for commit in newest_first {
        match commit.outcome_of(check) {
            Some(Outcome::Passed) => {
                last_green = Some(commit.sha.clone());
                break;
            }
            Some(Outcome::Failed) => red.push(&commit.sha),
            // A second run hides the first one's failure, and is no pass yet.
            Some(_) if known.is_some_and(|known| known.commit == commit.sha) => {
                is_running_again = true;
                red.push(&commit.sha);
            }
            _ => {}
        }
    }
    let newest_red = (*red.first()?).clone();
    let first_red = if last_green.is_some() { *red.last()? } else { &known?.commit }.clone();
    Some(Break { check: check.into(), first_red, newest_red, last_green, is_running_again })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::at;

    /// Each sign is a commit, oldest first, which is named by its place: `+` has passed, `-` has failed, `?` is
    /// unfinished and `.` has no result.
    fn history(signs: &str) -> Vec<BaseCommit> {
        let commit = |(place, sign): (usize, char)| {
            let outcome = [('+', Outcome::Passed), ('-', Outcome::Failed), ('?', Outcome::Unfinished)];
            let results = outcome.iter().filter(|(its, _)| *its == sign);
            let results = results.map(|&(_, outcome)| CheckResult { name: "CI / test (push)".into(), outcome });
            BaseCommit { sha: CommitSha::new(place.to_string()), results: results.collect() }
        };
        signs.char_indices().rev().map(commit).collect()
    }

    #[test]
    fn red_is_a_failure_after_a_pass() {
        let checks = [plain_name("CI / test (pull_request)")].into();
        for (signs, known, expected) in [
            ("++", None, None),
            ("+-", None, Some(("1", Some("0")))),
            ("+--?", None, Some(("1", Some("0")))),
            ("+.-.", None, Some(("2", Some("0")))),
            ("+-+", Some("1"), None),
            ("--", None, None),
            ("+?", None, None),
            ("+?", Some("1"), Some(("1", Some("0")))),
            ("--", Some("old"), Some(("old", None))),
        ] {
            let known = known.map(|sha| Red { check: "CI / test".into(), commit: CommitSha::new(sha), since: at(0) });
            let found = find_break(&history(signs), &checks, known.as_ref());
            let commits =
                found.as_ref().map(|it| (it.first_red.as_str(), it.last_green.as_ref().map(CommitSha::as_str)));
            assert_eq!(commits, expected, "{signs}");
        }
        assert_eq!(find_break(&history("+-"), &["deploy".to_owned()].into(), None), None);
    }
}
