//! One issue as GitHub shows it at one moment, and the questions that the decision asks of it.

use jiff::Timestamp;

use super::failed_start::FailedStart;
use super::history::{Act, IssueHistory, PullHistory};
use super::linking::fixes_others_too;
use crate::gate::closing::{self, Closes};
use crate::gate::hold::{has_hold_label, marks_in};
use crate::model::{
    Actor, CommitSha, FullIssue, Issue, IssueNumber, Login, Mark, Opinion, PullState, PullStatus, PullSummary, Reports,
    ReviewDemand, ReviewThread, ThreadComment, Verdict,
};
use crate::settings::{MergeMethod, Queue, ResolveThreads};

pub struct Snapshot {
    /// On GitHub's clock.
    pub now: Timestamp,
    pub me: Login,
    pub issue: FullIssue,
    pub history: IssueHistory,
    /// Its own, oldest first, less those that ended before this period.
    pub pulls: Vec<Pull>,
    pub links_incomplete: bool,
    pub stray: Option<Stray>,
    /// Of [`Self::finished_pull`], where the decision gets that far.
    pub head: Option<Head>,
    /// The issue's text is an outsider's, and no maintainer has approved it as it now stands. Read with `head`.
    pub lacks_approval: bool,
}

/// A pull request of Copilot's that is linked to no issue.
#[derive(Clone, Copy)]
pub enum Stray {
    Ours(IssueNumber),
    Anyones,
}

pub struct Pull {
    pub summary: PullSummary,
    /// Its title and labels, which GitHub keeps as it does an issue's.
    pub as_issue: Issue,
    pub history: PullHistory,
    /// It was opened since the latest assignment.
    pub is_current: bool,
}

pub struct Head {
    pub gate: PullStatus,
    pub reports: Reports,
    /// The agent should review it, and cannot be shown all of the diff.
    pub is_too_large_for_agent: bool,
}

impl Pull {
    pub fn number(&self) -> IssueNumber {
        self.summary.number
    }

    pub fn is_open(&self) -> bool {
        self.summary.state == PullState::Open
    }

    pub fn is_on_hold(&self, queue: &Queue) -> bool {
        let is_marked = marks_in(&self.as_issue.title).iter().any(|mark| self.history.title_marks.contains(mark));
        is_marked || has_hold_label(&self.as_issue, queue)
    }

    /// By its links and body, or by what the merge would put into commit messages.
    pub fn would_close_others(&self, issue: IssueNumber, method: MergeMethod) -> bool {
        let mut messages: Vec<_> = self.history.commit_messages.iter().collect();
        if method != MergeMethod::Rebase {
            messages.push(&self.as_issue.title);
        }
        let repo = &self.summary.repo_name;
        let mut closed = messages.into_iter().flat_map(|message| closing::in_commit_message(message, repo));
        fixes_others_too(&self.summary, issue) || closed.any(|closes| closes != Closes::Here(issue))
    }

    pub fn is_finished_with_changes(&self) -> bool {
        self.history.has_finished && self.summary.changed_files > 0
    }
}

impl Snapshot {
    pub fn merged_pull(&self) -> Option<&Pull> {
        self.pulls.iter().find(|pull| pull.summary.state == PullState::Merged)
    }

    /// Of any attempt, since going on with a newer pull request would close an older one. A hold label on the issue
    /// holds them all.
    pub fn held_pull(&self, queue: &Queue) -> Option<&Pull> {
        let issue_is_held = has_hold_label(&self.issue, queue);
        self.pulls.iter().rfind(|pull| pull.is_open() && (issue_is_held || pull.is_on_hold(queue)))
    }

    /// The latest assignment's, unless Copilot got to work after all. It can leave an empty draft behind.
    pub fn failed_start(&self) -> Option<FailedStart> {
        let failure = self.history.failed_start()?;
        let got_to_work =
            |pull: &Pull| pull.summary.changed_files > 0 || pull.history.last_started_at > Some(failure.at);
        if self.current_open().any(got_to_work) { None } else { Some(failure) }
    }

    /// A person has closed this attempt's pull request without merging it.
    pub fn was_turned_down(&self) -> bool {
        self.current_open().next().is_none()
            && self.pulls.iter().any(|pull| pull.is_current && !pull.history.was_closed_by_copilot)
    }

    pub fn current_open(&self) -> impl Iterator<Item = &Pull> {
        self.pulls.iter().filter(|pull| pull.is_current && pull.is_open())
    }

    /// The current attempt's, or an earlier attempt's if the current one has no pull request at all.
    pub fn finished_pull(&self) -> Option<&Pull> {
        let has_current = self.pulls.iter().any(|pull| pull.is_current);
        self.pulls
            .iter()
            .rfind(|pull| pull.is_current == has_current && pull.is_open() && pull.is_finished_with_changes())
    }

    /// An earlier attempt's that is still open, unless a person reopened it or it fixes other issues too.
    pub fn superseded_by(&self, newer: &Pull) -> Option<&Pull> {
        self.pulls.iter().find(|pull| {
            let is_kept = pull.history.was_reopened || fixes_others_too(&pull.summary, self.issue.number);
            newer.is_current && !pull.is_current && pull.is_open() && !is_kept
        })
    }

    /// Our acts on a pull request in this period.
    pub fn acts_on<'a>(&self, pull: &'a Pull) -> impl DoubleEndedIterator<Item = &'a Act> + use<'a> {
        let since = self.history.since;
        pull.history.acts.iter().filter(move |act| act.at >= since)
    }

    /// The head commit, and the commits that only our own branch updates lie between. A review of any holds for all.
    pub fn same_as_head<'a>(&self, pull: &Pull, gate: &'a PullStatus) -> Vec<&'a CommitSha> {
        let updated_from = |sha: &&'a CommitSha| {
            let commit = &gate.commits.iter().find(|commit| commit.sha == **sha)?;
            let [from, _base] = commit.parents.as_slice() else { return None };
            // Anyone can push a merge commit in our name, but only GitHub can sign it.
            let is_ours = commit.is_signed_by_forge && commit.author.as_ref() == Some(&self.me);
            let asked_for = pull.history.acts.iter().any(|act| act.mark == Mark::BranchUpdated { from: from.clone() });
            (is_ours && asked_for).then_some(from)
        };
        std::iter::successors(Some(&gate.head), updated_from).take(gate.commits.len() + 1).collect()
    }

    /// The agent's latest verdict on the head. An edited one is void, and does not bring back the one before it.
    pub fn verdict<'a>(&self, pull: &'a Pull, gate: &PullStatus) -> Option<(Verdict, &'a Act)> {
        let commits = self.same_as_head(pull, gate);
        let latest = pull.history.acts.iter().rev().find_map(|act| match &act.mark {
            Mark::Verdict { pr, sha, verdict } if *pr == pull.number() && commits.contains(&sha) => {
                Some((*verdict, act))
            }
            _ => None,
        });
        latest.filter(|(_, act)| !act.edited)
    }

    pub fn is_approved_by_person(&self, pull: &Pull, gate: &PullStatus) -> bool {
        let commits = self.same_as_head(pull, gate);
        gate.reviews.iter().any(|review| {
            let by_writer = review.author_can_write && review.author.as_ref().is_some_and(|author| !author.is_bot());
            review.opinion == Opinion::Approved
                && by_writer
                && review.commit.as_ref().is_some_and(|commit| commits.contains(&commit))
        })
    }
}

impl Head {
    pub fn open_threads(&self) -> impl Iterator<Item = &ReviewThread> {
        self.gate.threads.iter().filter(|thread| !thread.is_resolved)
    }

    pub fn has_change_request(&self) -> bool {
        let mut reviews = self.gate.reviews.iter();
        self.gate.review_demand == ReviewDemand::ChangesRequested
            || reviews.any(|review| review.opinion == Opinion::ChangesRequested)
    }
}

pub fn is_paused(issue: &Issue, queue: &Queue) -> bool {
    queue.pause_labels().into_iter().any(|label| issue.has_label(label))
}

/// A thread is a person's once a person, or a deleted account, has written in it.
pub fn is_persons(thread: &ReviewThread) -> bool {
    let by_bot = |comment: &ThreadComment| comment.author.as_ref().is_some_and(Actor::is_bot);
    thread.has_more_comments || !thread.comments.iter().all(by_bot)
}

pub fn may_resolve(thread: &ReviewThread, whose: ResolveThreads) -> bool {
    thread.token_can_resolve && (whose == ResolveThreads::All || whose == ResolveThreads::Bots && !is_persons(thread))
}
