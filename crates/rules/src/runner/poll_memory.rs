//! What one poll of a queue leaves for the next, so that what has not changed costs no request.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::open_pull::OpenPull;
use super::scheduler::Until;
use crate::issue_state::{Group, IssueState};
use crate::look::Look;
use crate::model::{CheckResult, CommitSha, Issue, IssueNumber, IssueVersion, ListedPull, PullNumber};

/// The longest that a forge should need to work out whether two commits merge.
const LONGEST_MERGE_CHECK: SignedDuration = SignedDuration::from_secs(60);

/// How long a pull request that waits for CI goes without a close read, if there are few. A conflict with the base, or
/// a new branch rule, shows in no list.
const CLOSE_READ_LASTS: SignedDuration = SignedDuration::from_mins(10);

/// The runner's open pull requests, by their issues.
pub type PullsByIssue = BTreeMap<IssueNumber, ListedPull>;

/// The state of an issue whose pull request cannot move now, and how long that lasts.
#[derive(Clone, Debug, PartialEq)]
pub struct Waiting {
    pub state: IssueState,
    pub until: Until,
}

/// The results of earlier polls' reads. Only the poll that is under way has it.
#[derive(Default)]
pub struct PollMemory {
    open_pulls: Vec<PullNumber>,
    /// Whether the runner has opened a pull request whose branch has another `branch_prefix`.
    pub is_runners_pull: BTreeMap<PullNumber, bool>,
    waits: BTreeMap<IssueNumber, Look<(IssueVersion, ListedPull), Waiting>>,
    /// The checks of those that wait for CI.
    checks: BTreeMap<IssueNumber, ChecksSeen>,
    /// Those that only wait for another merge to end.
    next_to_merge: BTreeMap<IssueNumber, OpenPull>,
    /// Those whose issue is not in the queue, and that need not be taken out of the forge's merge queue.
    pub settled_strays: BTreeSet<IssueNumber>,
    /// The states of paused issues, with their questions.
    pauses: BTreeMap<IssueNumber, Look<IssueVersion, IssueState>>,
    disputes: BTreeMap<IssueNumber, Dispute>,
}

/// A head's checks, as of the last close read of its pull request.
struct ChecksSeen {
    results: Vec<CheckResult>,
    /// When the next close read is due, although nothing seems to have changed.
    due_at: Timestamp,
}

/// A head and a base that git can merge and the forge would not.
struct Dispute {
    commits: [CommitSha; 2],
    since: Timestamp,
}

impl PollMemory {
    /// Forgets the issues and pull requests that are no longer open, and returns whether a pull request has ended.
    pub fn keep_only(&mut self, issues: &[Issue], pulls: &PullsByIssue, now: Timestamp) -> bool {
        let open_pulls: Vec<_> = pulls.values().map(|pull| pull.number).collect();
        let has_one_ended = self.open_pulls.iter().any(|pull| !open_pulls.contains(pull));
        self.open_pulls = open_pulls;
        if has_one_ended {
            // Those that wait for a person may conflict with the new base.
            self.waits.retain(|_, look| look.found.state.group() != Group::NeedsPerson);
            self.checks.values_mut().for_each(|seen| seen.due_at = seen.due_at.min(now));
        }
        self.waits.retain(|issue, _| pulls.contains_key(issue));
        self.checks.retain(|issue, _| pulls.contains_key(issue));
        self.next_to_merge.retain(|issue, _| pulls.contains_key(issue));
        self.settled_strays.retain(|number| pulls.contains_key(number) && issues.iter().all(|it| it.number != *number));
        self.disputes.retain(|issue, _| pulls.contains_key(issue));
        self.pauses.retain(|number, _| issues.iter().any(|issue| issue.number == *number));
        has_one_ended
    }

    /// What the pull request waited for when it was last read, unless it or its issue has changed since.
    pub fn last_wait(&self, issue: &Issue, pull: &ListedPull, now: Timestamp) -> Option<&Waiting> {
        let look = self.waits.get(&issue.number)?;
        look.holds(&(issue.version(), pull.clone()), now).then_some(&look.found)
    }

    pub fn remember_wait(&mut self, issue: &Issue, pull: &ListedPull, waiting: Waiting, now: Timestamp) {
        self.waits.insert(issue.number, Look::still(waiting, (issue.version(), pull.clone()), now));
    }

    pub fn forget_wait(&mut self, issue: IssueNumber) {
        self.waits.remove(&issue);
        self.checks.remove(&issue);
        self.next_to_merge.remove(&issue);
    }

    pub fn remember_as_ready(&mut self, issue: IssueNumber, pull: OpenPull) {
        self.next_to_merge.insert(issue, pull);
    }

    /// The pull request, if the gate has agreed to its merge and no list shows a change since.
    pub fn ready_to_merge(&self, issue: &Issue, pull: &ListedPull, now: Timestamp) -> Option<&OpenPull> {
        self.last_wait(issue, pull, now).and(self.next_to_merge.get(&issue.number))
    }

    pub fn remember_checks(&mut self, issue: IssueNumber, results: Vec<CheckResult>, now: Timestamp) {
        self.checks.insert(issue, ChecksSeen { results, due_at: now + CLOSE_READ_LASTS });
    }

    pub fn has_same_checks(&self, issue: IssueNumber, results: &[CheckResult]) -> bool {
        self.checks.get(&issue).is_some_and(|seen| seen.results == results)
    }

    /// Forgets the wait for CI whose close read is most overdue. Each poll does so once, so that a hundred of them
    /// never fall due together.
    pub fn forget_stalest_wait(&mut self, now: Timestamp) {
        let stalest = self.checks.iter().filter(|(_, seen)| seen.due_at <= now).min_by_key(|(_, seen)| seen.due_at);
        if let Some((&issue, _)) = stalest {
            self.forget_wait(issue);
        }
    }

    /// The state of a paused issue as it was last read, unless the issue has changed since.
    pub fn last_pause(&self, issue: &Issue, now: Timestamp) -> Option<&IssueState> {
        let look = self.pauses.get(&issue.number)?;
        look.holds(&issue.version(), now).then_some(&look.found)
    }

    pub fn remember_pause(&mut self, issue: &Issue, state: IssueState, now: Timestamp) {
        self.pauses.insert(issue.number, Look::still(state, issue.version(), now));
    }

    /// Records that the forge will not merge two commits that git can, and returns whether that has lasted for a
    /// minute. A forge can see a conflict where git sees none, as after a rename, and merging the base in settles that.
    pub fn has_dispute_lasted(&mut self, issue: IssueNumber, commits: [CommitSha; 2], now: Timestamp) -> bool {
        let earlier = self.disputes.get(&issue).filter(|dispute| dispute.commits == commits);
        let since = earlier.map_or(now, |dispute| dispute.since);
        self.disputes.insert(issue, Dispute { commits, since });
        now >= since + LONGEST_MERGE_CHECK
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::issue_state::PullWait;
    use crate::samples::*;

    fn listed(number: u32) -> ListedPull {
        ListedPull { number: PullNumber(number), branch: String::new(), head: head(), author: None, updated_at: at(0) }
    }

    #[test]
    fn a_wait_is_remembered_until_something_changes() {
        let rows: [Row<(Issue, PullsByIssue), bool>; 4] = [
            ("nothing changes", |_| {}, true),
            ("a comment", |(issue, _)| issue.comment_count += 1, false),
            ("a push", |(_, pulls)| pulls.values_mut().for_each(|pull| pull.head = older()), false),
            ("another is merged", |(_, pulls)| _ = pulls.remove(&IssueNumber(2)), false),
        ];
        for (name, change, is_remembered) in rows {
            let pulls = PullsByIssue::from([(IssueNumber(1), listed(9)), (IssueNumber(2), listed(10))]);
            let mut memory = PollMemory::default();
            memory.keep_only(&[issue()], &pulls, at(0));
            let state = IssueState::InReview { pull: PR, wait: PullWait::Person };
            memory.remember_wait(&issue(), &listed(9), Waiting { state, until: Until::Later(at(600)) }, at(0));

            let (issue, pulls) = changed((issue(), pulls), change);
            memory.keep_only(std::slice::from_ref(&issue), &pulls, at(1));
            assert_eq!(memory.last_wait(&issue, &pulls[&issue.number], at(1)).is_some(), is_remembered, "{name}");
        }
    }

    #[test]
    fn of_those_that_wait_for_ci_each_poll_reads_at_most_one_closely() {
        let issues = [1, 2, 3].map(IssueNumber);
        let mut memory = PollMemory::default();
        issues.iter().for_each(|&issue| memory.remember_checks(issue, Vec::new(), at(issue.0.into())));
        for (second, expected) in [(600, [true, true, true]), (700, [false, true, true]), (700, [false, false, true])] {
            memory.forget_stalest_wait(at(second));
            assert_eq!(issues.map(|issue| memory.has_same_checks(issue, &[])), expected);
        }
    }

    #[test]
    fn a_dispute_has_lasted_after_a_minute_with_the_same_commits() {
        for (second, base, expected) in [(59, older(), false), (60, older(), true), (60, head(), false)] {
            let mut memory = PollMemory::default();
            memory.has_dispute_lasted(IssueNumber(1), [head(), older()], at(0));
            assert_eq!(memory.has_dispute_lasted(IssueNumber(1), [head(), base], at(second)), expected, "{second}");
        }
    }
}
