//! Whose fault it is when an agent fails before any call to its model has worked. No list of a provider's messages
//! stays whole, so the pattern decides: an account's fault hits every issue, and an issue's own fault hits that one.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::IssueNumber;

/// What has caused an early failure: the account with the model's provider, or the issue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blame {
    Account,
    Issue,
    /// Another issue's run will show.
    NotYetKnown,
}

/// The issues of one queue whose agents have failed before any call to the model worked.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct EarlyFailures {
    since_any_call_worked: BTreeSet<IssueNumber>,
    since_its_own_call_worked: BTreeSet<IssueNumber>,
}

impl EarlyFailures {
    /// Records an early failure, and decides its cause. It is the account if two issues have failed with no working
    /// call between them, and else the issue if it has failed this way before.
    pub fn add(&mut self, issue: IssueNumber) -> Blame {
        self.since_any_call_worked.insert(issue);
        let is_its_first = self.since_its_own_call_worked.insert(issue);
        if self.since_any_call_worked.len() > 1 {
            Blame::Account
        } else if is_its_first {
            Blame::NotYetKnown
        } else {
            Blame::Issue
        }
    }

    /// Records that a call to the model has worked for `issue`, which clears both the account and that issue.
    pub fn note_working_call(&mut self, issue: IssueNumber) {
        self.since_any_call_worked.clear();
        self.since_its_own_call_worked.remove(&issue);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_issues_blame_the_account_and_one_blames_itself() {
        // A digit is an issue that fails, and `+` is a call of issue 9 that works.
        for (runs, expected) in [
            ("1", Blame::NotYetKnown),
            ("12", Blame::Account),
            ("121", Blame::Account),
            ("1+2", Blame::NotYetKnown),
            ("1+1", Blame::Issue),
            ("12+1", Blame::Issue),
            ("11", Blame::Issue),
            ("9+9", Blame::NotYetKnown),
        ] {
            let mut failures = EarlyFailures::default();
            let mut blame = None;
            for run in runs.chars() {
                match run.to_digit(10) {
                    Some(issue) => blame = Some(failures.add(IssueNumber(issue))),
                    None => failures.note_working_call(IssueNumber(9)),
                }
            }
            assert_eq!(blame, Some(expected), "{runs}");
        }
    }
}
