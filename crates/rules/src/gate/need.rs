//! What the gate asks of a person, and in which words.

use jiff::Timestamp;

use crate::model::{CommitSha, Mark, PullNumber, digest};
use crate::proof::auto::Shortfall;
use crate::proof::evidence::Answer;
use crate::proof::wording::shortfalls;
use crate::text::{Post, code_span};

const CHECKS_NAMED: usize = 20;

/// What only a person can do. One that names a commit is asked again for the next commit.
#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    ApproveIssue,
    ApproveWorkflows(CommitSha),
    /// With the names of the checks.
    ActOnChecks(CommitSha, Vec<String>),
    TooMuchToRead,
    ReadableCi,
    /// How many threads people have written in, so that a new one is announced.
    ResolveThread(usize),
    AnswerChangeRequest(CommitSha),
    SharedPull,
    /// A person has taken it out of the merge queue at this time.
    TakenOutOfQueue(CommitSha, Timestamp),
    /// The merge queue has let go of it at this time, and shows no failed check.
    DroppedByQueue(CommitSha, Timestamp),
    WrongBase,
    LeaveDraft,
    LiftHold,
    UpdateBranch,
    StuckCi(CommitSha),
    UnseenChecks(CommitSha),
    RunSkippedChecks(CommitSha),
    RunCancelledChecks(CommitSha),
    FailingChecks(CommitSha),
    BranchHistory(CommitSha),
    AgentSilent(CommitSha),
    Approval(CommitSha),
    ReviewLargeDiff(CommitSha),
    /// `review: auto` does not merge it, for these reasons.
    NotProven(CommitSha, Vec<Shortfall>),
    /// This is the answer to whether the base's tests still pass, and the queue has no reviewer.
    ChangesTests(CommitSha, Answer),
    FailsOnBase(CommitSha),
    /// A remark of this time was answered with no change, or was addressed to somebody else.
    GoAhead(CommitSha, Timestamp),
    /// The `/hermes merge` of this time came too soon after a push.
    RepeatMerge(CommitSha, Timestamp),
    RequiredReview,
    StuckMerge(CommitSha),
    ConflictAtMerge(CommitSha),
    MergeRefused,
    Grant(Permission),
}

/// What GitHub has refused the token on a pull request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    UpdateBranch,
    MergeWorkflows,
    MarkReady,
    ResolveThreads,
    CommentAndClose,
    LeaveMergeQueue,
}

/// A question to a person, in its parts.
pub struct NeedText {
    /// Never change a key or an `occasion`: markers hold their digest, to tell what has been asked already.
    key: &'static str,
    pub problem: &'static str,
    pub remedy: &'static str,
    /// What tells this need from an earlier one of its kind.
    occasion: String,
    details: String,
}

impl NeedText {
    pub fn new(key: &'static str, problem: &'static str, remedy: &'static str) -> Self {
        Self { key, problem, remedy, occasion: String::new(), details: String::new() }
    }

    pub fn mark(&self, pr: Option<PullNumber>) -> Mark {
        let pr = pr.map(|pr| pr.to_string()).unwrap_or_default();
        Mark::Asked { key: digest(&[self.key, &pr, &self.occasion]) }
    }

    pub fn comment(&self, pr: Option<PullNumber>) -> Post {
        self.comment_of("The pipeline", pr)
    }

    /// `worker` starts a sentence.
    pub fn comment_of(&self, worker: &str, pr: Option<PullNumber>) -> Post {
        let Self { problem, remedy, occasion, details, .. } = self;
        let place = pr.map(|pr| format!(" ({pr}{occasion})")).unwrap_or_default();
        Post::fixed(format!(
            "Hermes: needs a human — {problem}{place}. {remedy} {worker} then carries on by itself.{details}"
        ))
    }
}

impl Need {
    /// A person meets these by running checks, which no list on the forge shows.
    pub fn is_about_checks(&self) -> bool {
        matches!(
            self,
            Self::ApproveWorkflows(_)
                | Self::ActOnChecks(..)
                | Self::StuckCi(_)
                | Self::UnseenChecks(_)
                | Self::RunSkippedChecks(_)
                | Self::RunCancelledChecks(_)
                | Self::FailingChecks(_)
                | Self::FailsOnBase(_)
        )
    }

    /// A person meets these by reading the change and approving it.
    pub fn is_for_reviewer(&self) -> bool {
        matches!(
            self,
            Self::Approval(_)
                | Self::RequiredReview
                | Self::ReviewLargeDiff(_)
                | Self::NotProven(..)
                | Self::ChangesTests(..)
        )
    }

    /// What the evidence lacks, in words, if that is the reason.
    pub fn shortfalls(&self) -> Option<String> {
        match self {
            Self::NotProven(_, lacking) => Some(shortfalls(lacking)),
            Self::ChangesTests(_, answer) => Some(shortfalls(&[Shortfall::OldTests(*answer)])),
            _ => None,
        }
    }

    pub fn text(&self) -> NeedText {
        let details = match self {
            Self::ActOnChecks(_, names) => format!("\n\n{}", check_list(names)),
            _ => self.shortfalls().map(|why| format!("\n\nWhy: {why}.")).unwrap_or_default(),
        };
        NeedText { occasion: self.occasion(), details, ..self.fixed_text() }
    }

    fn fixed_text(&self) -> NeedText {
        match self {
            Self::ApproveIssue => NeedText::new(
                "trust",
                "an outsider's text lacks a maintainer's approval",
                "Read the issue, then remove the queue's label and apply it again.",
            ),
            Self::ApproveWorkflows(_) => NeedText::new(
                "workflows",
                "workflows await approval",
                "Read the changes, then choose \"Approve and run workflows\".",
            ),
            Self::ActOnChecks(..) => NeedText::new(
                "action",
                "a check wants a person's action",
                "Its details on the pull request say what to do.",
            ),
            Self::TooMuchToRead => {
                NeedText::new("size", "there are over 100 links, threads or reviews", "Merge it by hand.")
            }
            Self::ReadableCi => NeedText::new(
                "unreadable",
                "CI cannot be read",
                "Give the token read access to Actions and Commit statuses.",
            ),
            Self::ResolveThread(_) => {
                NeedText::new("thread", "a review thread is open", "Resolve it once it is dealt with.")
            }
            Self::AnswerChangeRequest(_) => NeedText::new(
                "changes",
                "a reviewer has requested changes",
                "Approve, or dismiss that review, once it is dealt with.",
            ),
            Self::SharedPull => NeedText::new(
                "shared",
                "the pull request fixes other issues too",
                "Merge it by hand, or take their links and closing words out of its text, title and commit messages.",
            ),
            Self::TakenOutOfQueue(..) => NeedText::new(
                "dequeued",
                "a person has taken the pull request out of the merge queue",
                "When it may merge, approve it again, or add it to the queue.",
            ),
            Self::DroppedByQueue(..) => NeedText::new(
                "dropped",
                "the merge queue has dropped the pull request, and shows no failed check",
                "Its timeline says why. A workflow runs in the queue only with the trigger `merge_group`. Then approve it \
                 again, or add it to the queue.",
            ),
            Self::WrongBase => NeedText::new(
                "base",
                "the pull request targets another branch than the queue's",
                "Change its base, or merge it by hand.",
            ),
            Self::LeaveDraft => NeedText::new(
                "draft",
                "a person made the pull request a draft again",
                "Mark it ready when it may merge.",
            ),
            Self::LiftHold => NeedText::new(
                "hold",
                "the pull request is on hold",
                "When it may go on, take the hold label off it and off this issue, and any such mark out of its title.",
            ),
            Self::UpdateBranch => {
                NeedText::new("behind", "the branch is behind again after three updates", "Update it by hand.")
            }
            Self::StuckCi(_) => NeedText::new(
                "ci",
                "CI has not passed in time",
                "Run the checks again. If the repository has none, set `require_ci` to false.",
            ),
            Self::UnseenChecks(_) => NeedText::new(
                "unseen",
                "CI has not passed in time, and the token cannot read other apps' checks",
                "Get the pull request's checks to pass. If only other apps run them, use a classic token. If the \
                 repository has none, set `require_ci` to false.",
            ),
            Self::RunSkippedChecks(_) => NeedText::new(
                "skipped",
                "every check was skipped, so nothing is tested",
                "To get a run, close and reopen the pull request, or push a commit. If the jobs skip drafts, add \
                 `ready_for_review` to the workflow's `pull_request` types.",
            ),
            Self::RunCancelledChecks(_) => NeedText::new("cancelled", "a check was cancelled", "Run it again."),
            Self::FailingChecks(_) => NeedText::new(
                "failing",
                "CI fails, and the agent found nothing to change",
                "Run the checks again, or say on the pull request what to change.",
            ),
            Self::BranchHistory(_) => NeedText::new(
                "history",
                "the branch's history is not fit to merge, and it has a person's commits, so the runner does not \
                 replace it",
                "Put its change on the newest base as one commit and force-push that, or merge it by hand.",
            ),
            Self::AgentSilent(_) => NeedText::new(
                "silent",
                "Hermes gave no verdict after three wakes",
                "Ask Hermes in a chat to review it with `issue_review`, or merge it by hand.",
            ),
            Self::Approval(_) => NeedText::new(
                "approval",
                "a person's approval is missing",
                "Someone with write access must approve this commit.",
            ),
            Self::ReviewLargeDiff(_) => NeedText::new(
                "large",
                "the diff is too large for Hermes to review",
                "Someone with write access must approve this commit, or merge it by hand.",
            ),
            Self::NotProven(..) | Self::ChangesTests(..) => NeedText::new(
                "unproven",
                "it may not merge without a person",
                "Approve this commit, or comment `/hermes merge`.",
            ),
            Self::FailsOnBase(_) => NeedText::new(
                "base fails",
                "a check fails that also fails on the base",
                "Get it to pass there. If this issue is the fix, give it the label that `base_fix_label` names.",
            ),
            Self::GoAhead(..) => NeedText::new(
                "go-ahead",
                "a remark has led to no change, so the merge waits for a person",
                "When it may merge, approve it or comment `/hermes merge`.",
            ),
            Self::RepeatMerge(..) => NeedText::new(
                "repeat",
                "`/hermes merge` does not count, since it came within a minute of a push",
                "Look at this commit, and comment `/hermes merge` again.",
            ),
            Self::RequiredReview => NeedText::new(
                "required",
                "the forge requires another review",
                "Someone with write access must approve it.",
            ),
            Self::StuckMerge(_) => NeedText::new(
                "stuck",
                "the forge has not allowed the merge in time",
                "The pull request's merge box says what is missing.",
            ),
            Self::ConflictAtMerge(_) => NeedText::new(
                "conflict",
                "the forge meets a conflict when it merges or rebases the branch",
                "Rebase the branch on its base and force-push it, or merge it by hand in another way.",
            ),
            Self::MergeRefused => NeedText::new(
                "refused",
                "the forge refuses the merge",
                "Give the token write access to Contents, and check that the repository allows the setting \
                 `merge_method`.",
            ),
            Self::Grant(Permission::UpdateBranch) => NeedText::new(
                "may update",
                "the token may not update the branch",
                "If the base has changed a workflow, give the token write access to Workflows (a classic one: the \
                 scope `workflow`). It needs that to Contents and Pull requests too. Or update the branch by hand.",
            ),
            Self::Grant(Permission::MergeWorkflows) => NeedText::new(
                "may merge workflows",
                "the token may not merge a change to a workflow",
                "Merge it by hand, or give the token write access to Workflows (a classic one: the scope `workflow`).",
            ),
            Self::Grant(Permission::MarkReady) => NeedText::new(
                "may ready",
                "the token may not mark the pull request ready",
                "Give it write access to Pull requests and to Contents.",
            ),
            Self::Grant(Permission::ResolveThreads) => NeedText::new(
                "may resolve",
                "the token may not resolve review threads",
                "Give it write access to Pull requests and to Contents.",
            ),
            Self::Grant(Permission::LeaveMergeQueue) => NeedText::new(
                "may dequeue",
                "the pull request must not merge now, and the token may not take it out of the merge queue",
                "Take it out by hand.",
            ),
            Self::Grant(Permission::CommentAndClose) => NeedText::new(
                "may comment",
                "the token may not comment on pull requests or close them",
                "Give it write access to Pull requests.",
            ),
        }
    }

    /// A need with no occasion is asked once for a pull request, whatever is pushed later.
    fn occasion(&self) -> String {
        match self {
            Self::ApproveWorkflows(sha)
            | Self::AnswerChangeRequest(sha)
            | Self::ActOnChecks(sha, _)
            | Self::StuckCi(sha)
            | Self::UnseenChecks(sha)
            | Self::RunSkippedChecks(sha)
            | Self::RunCancelledChecks(sha)
            | Self::FailingChecks(sha)
            | Self::BranchHistory(sha)
            | Self::AgentSilent(sha)
            | Self::Approval(sha)
            | Self::ReviewLargeDiff(sha)
            | Self::NotProven(sha, _)
            | Self::ChangesTests(sha, _)
            | Self::FailsOnBase(sha)
            | Self::ConflictAtMerge(sha)
            | Self::StuckMerge(sha) => {
                format!(" at {}", code_span(sha.short()))
            }
            Self::GoAhead(sha, at)
            | Self::RepeatMerge(sha, at)
            | Self::TakenOutOfQueue(sha, at)
            | Self::DroppedByQueue(sha, at) => {
                format!(" at {}, since {}", code_span(sha.short()), at.strftime("%Y-%m-%d %H:%M:%S UTC"))
            }
            Self::ResolveThread(count @ 2..) => format!(", of {count} by people"),
            Self::ResolveThread(_)
            | Self::ApproveIssue
            | Self::TooMuchToRead
            | Self::ReadableCi
            | Self::SharedPull
            | Self::WrongBase
            | Self::LeaveDraft
            | Self::LiftHold
            | Self::UpdateBranch
            | Self::RequiredReview
            | Self::MergeRefused
            | Self::Grant(_) => String::new(),
        }
    }
}

pub fn check_list(names: &[String]) -> String {
    let mut lines: Vec<_> = names.iter().take(CHECKS_NAMED).map(|name| format!("- {}", code_span(name))).collect();
    if names.len() > CHECKS_NAMED {
        lines.push(format!("- and {} more", names.len() - CHECKS_NAMED));
    }
    lines.join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    /// These digests stand in comments on the forge. If one changes, people are asked everything again.
    #[test]
    fn the_mark_of_a_question_never_changes() {
        for (name, need, pr, key) in [
            ("plain", Need::LiftHold, Some(PR), "9303576a52dec629"),
            ("with a commit", Need::Approval(head()), Some(PR), "52cea33cf82eaf89"),
            ("one thread", Need::ResolveThread(1), Some(PR), "47875c89f3ec81dd"),
            ("two threads", Need::ResolveThread(2), Some(PR), "22120fbee37e025b"),
            ("no pull request", Need::Grant(Permission::UpdateBranch), None, "415752a1f2b0557b"),
        ] {
            assert_eq!(need.text().mark(pr), Mark::Asked { key: key.into() }, "{name}");
        }
    }

    #[test]
    fn a_list_names_twenty_checks_and_counts_the_rest() {
        for (checks, last_line) in [(20, "- `test`"), (21, "- and 1 more")] {
            assert_eq!(check_list(&vec!["test".to_owned(); checks]).lines().last(), Some(last_line), "{checks} checks");
        }
    }
}
