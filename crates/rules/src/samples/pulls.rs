//! A pull request that is ready to merge, and the gate's answers about it.

use jiff::Timestamp;

use super::{MINUTE, actor, at, issue, me, queue, repo};
use crate::gate::{self, Act, GateInput, GateOutcome, GatePolicy, Head, Need, Preparation, Pull, PullHistory, Wait};
use crate::model::*;

pub const PR: PullNumber = PullNumber(9);

pub fn head() -> CommitSha {
    CommitSha::new("a".repeat(40))
}

/// The commit before the head.
pub fn older() -> CommitSha {
    CommitSha::new("b".repeat(40))
}

pub fn act(second: i64, mark: Mark) -> Act {
    Act { mark, at: at(second), edited: false, body: "Our comment.".into() }
}

pub fn verdict_on(sha: CommitSha, verdict: Verdict) -> Act {
    act(0, Mark::Verdict { pr: PR, sha, verdict })
}

/// Copilot's, open, and naming no issue.
pub fn pull_summary(number: u32, second: i64) -> PullSummary {
    PullSummary {
        id: PullId::new(number.to_string()),
        number: PullNumber(number),
        state: PullState::Open,
        body: String::new(),
        created_at: at(second),
        closed_at: None,
        changed_file_count: 1,
        branch: "copilot/mend".into(),
        is_from_fork: false,
        author: Some(actor("copilot")),
        repo_name: repo().to_string(),
        former_repo_names: Vec::new(),
        issues_closed: 0,
        known_to_close: Vec::new(),
        is_in_merge_queue: false,
    }
}

/// It fixes the issue, and the agent has approved its head.
pub fn pull() -> Pull {
    Pull {
        summary: PullSummary { body: "Fixes #1".into(), issues_closed: 1, ..pull_summary(PR.0, 0) },
        as_issue: Issue {
            number: PR.among_issues(),
            kind: IssueKind::PullRequest { is_merged: false },
            labels: vec![],
            ..issue()
        },
        history: PullHistory { acts: vec![verdict_on(head(), Verdict::Approve)], ..Default::default() },
    }
}

/// One commit status, called `test`.
pub fn reports(outcome: Outcome) -> Reports {
    let statuses = Some(vec![CheckResult { name: "test".into(), outcome }]);
    Reports { checks: Some(vec![]), runs: Some(vec![]), statuses, ..Default::default() }
}

pub fn clean_head() -> Head {
    let commit =
        Commit { sha: head(), committed_at: at(0), author: None, is_signed_by_forge: false, parents: vec![older()] };
    let status = PullStatus {
        state: PullState::Open,
        is_draft: false,
        changed_file_count: 1,
        head: head(),
        base_branch: "main".into(),
        default_branch: "main".into(),
        mergeable: Mergeable::Yes,
        readiness: MergeReadiness::Clean,
        review_demand: ReviewDemand::Nothing,
        has_merge_queue: false,
        queue_removal: None,
        threads: Vec::new(),
        reviews: Vec::new(),
        has_more: false,
        commits: vec![commit],
    };
    Head { status, reports: reports(Outcome::Passed), is_too_large_for_agent: false, clean_updates_of: Vec::new() }
}

/// All that the gate is given, in a form that a row can change.
pub struct Gate {
    pub now: Timestamp,
    pub issue: Issue,
    pub pull: Pull,
    pub head: Head,
    pub policy: GatePolicy,
    pub issue_lacks_approval: bool,
    pub has_unread_links: bool,
    pub period_start: Timestamp,
    pub acts_on_issue: Vec<Act>,
    pub worked_at: Timestamp,
    pub is_work_finished: bool,
    pub words: gate::Words,
    pub proof: gate::Proof,
}

impl Gate {
    pub fn permit(&self) -> gate::MergePermit {
        match self.judge() {
            GateOutcome::Merge(permit) => permit,
            other => panic!("no permit, but {other:?}"),
        }
    }

    /// Under the default settings, ten minutes after the work ended.
    pub fn ready() -> Self {
        Self {
            now: at(10 * MINUTE),
            issue: issue(),
            pull: pull(),
            head: clean_head(),
            policy: GatePolicy::of(&queue()),
            issue_lacks_approval: false,
            has_unread_links: false,
            period_start: at(0),
            acts_on_issue: Vec::new(),
            worked_at: at(0),
            is_work_finished: true,
            words: gate::Words::default(),
            proof: gate::Proof::default(),
        }
    }

    pub fn ci(&mut self, outcome: Outcome) {
        self.head.reports = reports(outcome);
    }

    pub fn open_thread(&mut self, writers: &[&str]) {
        let comments = writers.iter().map(|by| ThreadComment { author: Some(actor(by)), body: String::new() });
        self.head.status.threads.push(ReviewThread {
            id: ThreadId::new("thread"),
            is_resolved: false,
            token_can_resolve: true,
            path: "widget.rs".into(),
            comments: comments.collect(),
            has_more_comments: false,
        });
    }

    /// Of the head, by a person with write access.
    pub fn review(&mut self, opinion: Opinion) {
        let review = Review {
            opinion,
            author: Some(actor("ann")),
            author_can_write: true,
            commit: Some(head()),
            at: Some(at(0)),
        };
        self.head.status.reviews.push(review);
    }

    pub fn judge(&self) -> GateOutcome {
        let input = GateInput {
            now: self.now,
            me: &me(),
            issue: &self.issue,
            pull: &self.pull,
            head: &self.head,
            issue_lacks_approval: self.issue_lacks_approval,
            has_unread_links: self.has_unread_links,
            period_start: self.period_start,
            acts_on_issue: &self.acts_on_issue,
            worked_at: self.worked_at,
            is_work_finished: self.is_work_finished,
            words: self.words.clone(),
            proof: self.proof.clone(),
        };
        gate::judge(&input, &self.policy)
    }

    pub fn objection(&self) -> Objection {
        Some(self.judge()).filter(|outcome| !matches!(outcome, GateOutcome::Merge(_)))
    }
}

/// Only the gate can make a permit, so a table writes [`MERGES`] for one.
pub type Objection = Option<GateOutcome>;

pub const MERGES: Objection = None;

pub fn asks(need: Need) -> Objection {
    Some(GateOutcome::Ask(need))
}

pub fn waits(wait: Wait) -> Objection {
    Some(GateOutcome::Wait(wait))
}

pub fn prepares(preparation: Preparation) -> Objection {
    Some(GateOutcome::Prepare(preparation))
}
