//! What all runners know about one base branch: their merges, whether it is red, and each queue's record.
//!
//! It is stored as JSON, in the message of the commit at [`branches::base_log`](crate::runner::branches::base_log).
//! A push that builds on an older version is refused, so of two runners only one writes.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::pull_checks::PullChecks;
use crate::model::{CommitSha, IssueNumber, Login, PullNumber};

/// After a setback, `auto` asks a person until this many more pull requests have merged.
pub const MERGES_TO_CLEAR: u32 = 5;
const MERGES_KEPT: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct BaseLog {
    /// Oldest first.
    pub merges: Vec<OurMerge>,
    pub checks: PullChecks,
    /// The issue whose pull request last added to `checks`. Every write to a forge is made for an issue, and running
    /// the base's jobs again is made for this one.
    pub checks_seen_on: Option<IssueNumber>,
    pub red: Option<Red>,
    /// When a merge that no person approved was last undone, by the queue's name. One with a clean record has none.
    pub setbacks: BTreeMap<String, Timestamp>,
}

/// A merge that a runner has asked for, or is about to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OurMerge {
    pub queue: String,
    pub issue: IssueNumber,
    pub pull: PullNumber,
    pub head: CommitSha,
    /// The base's commit before it.
    pub base: CommitSha,
    /// The id of the files that it gives the base.
    pub tree: String,
    pub at: Timestamp,
    pub by: Login,
    pub approved_by: Option<Login>,
    pub is_revert: bool,
    /// The forge has taken the request. With the owner's token, nothing else tells our merge from one by hand.
    pub is_confirmed: bool,
    /// It was reverted or its issue was reopened, and the queue's record has that.
    pub is_undone: bool,
}

/// The base fails a check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Red {
    pub check: String,
    /// The first commit on which it failed.
    pub commit: CommitSha,
    /// When a runner first saw that, and said so.
    pub since: Timestamp,
}

impl BaseLog {
    /// Adds the checks of that issue's pull request, and gives whether any was new.
    pub fn add_checks(&mut self, checks: &PullChecks, issue: IssueNumber) -> bool {
        let before = self.checks.clone();
        self.checks.add(checks);
        let is_news = self.checks != before;
        if is_news {
            self.checks_seen_on = Some(issue);
        }
        is_news
    }

    pub fn add_merge(&mut self, merge: OurMerge) {
        self.merges.retain(|earlier| earlier.pull != merge.pull);
        self.merges.push(merge);
        self.merges.drain(..self.merges.len().saturating_sub(MERGES_KEPT));
    }

    pub fn confirm(&mut self, pull: PullNumber) {
        self.merges.iter_mut().filter(|merge| merge.pull == pull).for_each(|merge| merge.is_confirmed = true);
    }

    /// The merges whose undoing would spoil the queue's record.
    pub fn unapproved_merges<'a>(&'a self, queue: &'a str) -> impl Iterator<Item = &'a OurMerge> {
        let counts = |merge: &&OurMerge| merge.approved_by.is_none() && !merge.is_revert && !merge.is_undone;
        self.merges.iter().filter(counts).filter(move |merge| merge.queue == queue)
    }

    pub fn add_setback(&mut self, pull: PullNumber, now: Timestamp) {
        for merge in self.merges.iter_mut().filter(|merge| merge.pull == pull) {
            merge.is_undone = true;
            self.setbacks.insert(merge.queue.clone(), now);
        }
    }

    /// Notes how many of the queue's pull requests have merged since its setback.
    pub fn count_merges_since_setback(&mut self, queue: &str, merges: u32) {
        if merges >= MERGES_TO_CLEAR {
            self.setbacks.remove(queue);
        }
    }

    pub fn has_setback(&self, queue: &str) -> bool {
        self.setbacks.contains_key(queue)
    }
}

impl OurMerge {
    /// Whether a commit's message says that it reverts this merge. `commit` is the one that the merge made.
    pub fn is_reverted_by(&self, message: &str, commit: Option<&CommitSha>) -> bool {
        let number = self.pull.to_string();
        let names_it = |line: &str| {
            let names_pull = line
                .match_indices(&number)
                .any(|(at, _)| !line[at + number.len()..].starts_with(|c: char| c.is_ascii_digit()));
            names_pull || commit.is_some_and(|commit| line.contains(commit.short()))
        };
        message.lines().any(|line| line.to_lowercase().contains("revert") && names_it(line))
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::samples::*;

    pub fn merge() -> OurMerge {
        OurMerge {
            queue: "default".into(),
            issue: IssueNumber(1),
            pull: PR,
            head: head(),
            base: older(),
            tree: "tree".into(),
            at: at(0),
            by: me(),
            approved_by: None,
            is_revert: false,
            is_confirmed: true,
            is_undone: false,
        }
    }

    #[test]
    fn a_revert_is_known_by_its_message() {
        for (message, expected) in [
            ("Revert \"Greet (#9)\"", true),
            ("Undo it\n\nReverts acme/widgets#9", true),
            ("Revert \"Greet\"\n\nThis reverts commit aaaaaaaaaa.", true),
            ("Revert \"Greet (#91)\"", false),
            ("Build on #9", false),
        ] {
            assert_eq!(merge().is_reverted_by(message, Some(&head())), expected, "{message}");
        }
    }

    #[test]
    fn a_setback_counts_once_and_five_merges_clear_it() {
        let mut log = BaseLog::default();
        log.add_merge(merge());
        log.add_setback(PR, at(9));
        assert_eq!(log.unapproved_merges("default").count(), 0);
        for (merges, stands) in [(0, true), (4, true), (5, false), (0, false)] {
            log.count_merges_since_setback("default", merges);
            assert_eq!(log.has_setback("default"), stands);
        }
    }
}
