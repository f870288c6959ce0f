//! What the gate is given: the facts about one pull request, and a queue's settings for merging.

use jiff::{SignedDuration, Timestamp};

use super::need::Need;
use super::proof::Proof;
use super::pull::{Act, Pull};
use super::words::Words;
use crate::model::{CommitSha, Issue, Label, Login, Mark, PullStatus, Repo, Reports};
use crate::settings::{MergeMethod, Queue, ResolveThreads, Reviewer};

pub struct GateInput<'a> {
    /// On the forge's clock.
    pub now: Timestamp,
    /// The token's user.
    pub me: &'a Login,
    pub issue: &'a Issue,
    pub pull: &'a Pull,
    pub head: &'a Head,
    /// The issue's text is an outsider's, and no maintainer has approved it as it now stands.
    pub issue_lacks_approval: bool,
    /// The issue has more links than were read, so it may have another pull request.
    pub has_unread_links: bool,
    /// When the issue was last unpaused or reopened. Counts and waits start again there.
    pub period_start: Timestamp,
    /// Our comments on the issue since then.
    pub acts_on_issue: &'a [Act],
    /// When the worker last started or stopped work on the pull request.
    pub worked_at: Timestamp,
    /// False if that work failed or stalled, so that the head may be half of a change.
    pub is_work_finished: bool,
    pub words: Words,
    pub proof: Proof,
}

/// A pull request's newest commit, and what the forge says about it.
pub struct Head {
    pub status: PullStatus,
    pub reports: Reports,
    /// The agent should review it, and cannot be shown all of the diff.
    pub is_too_large_for_agent: bool,
    /// Earlier commits of which the head is only git's own clean merge with the base. A review of one counts for the
    /// head. Only a worker that has the repository can tell.
    pub clean_updates_of: Vec<CommitSha>,
}

pub struct GatePolicy {
    pub repo: Repo,
    /// `None` is the repository's default branch.
    pub base_branch: Option<String>,
    /// How long any one wait may last before a person is told.
    pub timeout: SignedDuration,
    pub require_ci: bool,
    pub reviewer: Reviewer,
    pub auto_max_lines: u32,
    pub resolve_threads: ResolveThreads,
    pub merge_method: MergeMethod,
    /// The pause labels are among them.
    pub hold_labels: Vec<Label>,
}

impl GatePolicy {
    pub fn of(queue: &Queue) -> Self {
        let settings = &queue.gate;
        let mut hold_labels = settings.hold_labels.clone();
        hold_labels.extend(queue.pause_labels().map(Label::clone));
        Self {
            repo: queue.repo.clone(),
            base_branch: if settings.base_branch.is_empty() { None } else { Some(settings.base_branch.clone()) },
            timeout: settings.timeout,
            require_ci: settings.require_ci,
            reviewer: settings.review,
            auto_max_lines: queue.runner.proof.auto_max_lines,
            resolve_threads: settings.resolve_threads,
            merge_method: settings.merge_method,
            hold_labels,
        }
    }
}

impl GateInput<'_> {
    pub fn head_sha(&self) -> CommitSha {
        self.head.status.head.clone()
    }

    /// Our comments on the pull request in this period, oldest first.
    pub fn acts_on_pull(&self) -> impl DoubleEndedIterator<Item = &Act> {
        self.pull.acts_since(self.period_start)
    }

    pub(super) fn has_asked(&self, need: &Need) -> bool {
        let mark = need.text().mark(Some(self.pull.number()));
        self.acts_on_issue.iter().any(|act| act.mark == mark)
    }

    /// By the commit's own date, which is the nearest that a forge tells. A date in the future tells nothing.
    pub(super) fn pushed_at(&self) -> Option<Timestamp> {
        let committed_at = self.head.status.commits.last()?.committed_at;
        if committed_at <= self.now { Some(committed_at) } else { None }
    }

    /// Until then, a check of the head may not have registered yet.
    pub fn checks_appear_by(&self) -> Timestamp {
        self.pushed_at().max(self.pull.history.readied_at).unwrap_or_default() + super::waiting::CHECKS_APPEAR
    }

    /// The last event that could have started CI, or given it a new chance.
    pub fn ci_could_start_at(&self) -> Timestamp {
        let last_update = self.acts_on_pull().rfind(|act| matches!(act.mark, Mark::BranchUpdated { .. }));
        let mut times = vec![self.worked_at, self.period_start];
        times.extend(self.pushed_at());
        times.extend(last_update.map(|act| act.at));
        times.extend(self.pull.history.readied_at);
        times.into_iter().max().unwrap_or_default()
    }
}
