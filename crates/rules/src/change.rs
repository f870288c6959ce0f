//! Every write that can be made to a forge, why it is made, and how it can turn out.

use std::fmt::{self, Display};

use crate::gate::MergePermit;
use crate::model::{
    Action, Comment, CommentId, CommitSha, IssueNumber, Label, Login, Marker, PullId, PullNumber, PullSummary, ThreadId,
};
use crate::settings::HumanReviewer;
use crate::text::Post;

/// One write, for the sake of one issue. Unless it names another place, it is made to that issue.
#[derive(Clone, Copy, Debug)]
pub enum Change<'a> {
    Comment {
        on: CommentTarget,
        text: &'a Post,
        marker: &'a Marker,
    },
    EditComment {
        id: CommentId,
        text: &'a Post,
        marker: &'a Marker,
    },
    DeleteComment(CommentId),
    AddLabel(&'a Label),
    RemoveLabel(&'a Label),
    Assign(&'a Login),
    Unassign(&'a [Login]),
    CloseIssue,
    ReopenIssue,
    /// Runs the failed jobs of the workflow run with that id again.
    RerunFailedJobs(u64),
    AssignCopilot(CopilotAssignment<'a>),
    UnassignCopilot,
    /// If the branch has an open pull request already, that one is the result.
    OpenPull(NewPull<'a>),
    EditPull(PullEdit<'a>),
    /// Adds a thumbs-up to a comment, on the issue or on a pull request.
    Acknowledge(CommentId),
    RequestReview {
        pull: PullNumber,
        from: &'a HumanReviewer,
    },
    MarkReady(&'a PullSummary),
    ClosePull(&'a PullSummary),
    ResolveThread(&'a ThreadId),
    UpdateBranch {
        pull: PullNumber,
        from: &'a CommitSha,
    },
    Merge(&'a MergePermit),
    JoinMergeQueue {
        id: &'a PullId,
        permit: &'a MergePermit,
    },
    LeaveMergeQueue(&'a PullSummary),
}

/// Where a comment goes: on the issue, or on one of its pull requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommentTarget {
    Issue(IssueNumber),
    Pull(PullNumber),
}

impl CommentTarget {
    /// The number under which the forge keeps its comments.
    pub fn among_issues(self) -> IssueNumber {
        match self {
            Self::Issue(issue) => issue,
            Self::Pull(pull) => pull.among_issues(),
        }
    }
}

/// For the journal. It leaves out what a comment says, which may be a model's words.
impl Display for Change<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Comment { on, .. } => write!(f, "comment on {}", on.among_issues()),
            Self::EditComment { id, .. } => write!(f, "edit comment {}", id.0),
            Self::DeleteComment(id) => write!(f, "delete comment {}", id.0),
            Self::AddLabel(label) => write!(f, "add label {label}"),
            Self::RemoveLabel(label) => write!(f, "remove label {label}"),
            Self::Assign(login) => write!(f, "assign {login}"),
            Self::Unassign(logins) => {
                let logins: Vec<_> = logins.iter().map(Login::as_str).collect();
                write!(f, "unassign {}", logins.join(", "))
            }
            Self::CloseIssue => write!(f, "close"),
            Self::ReopenIssue => write!(f, "reopen"),
            Self::RerunFailedJobs(run) => write!(f, "run the failed jobs of run {run} again"),
            Self::AssignCopilot(_) => write!(f, "assign Copilot"),
            Self::UnassignCopilot => write!(f, "unassign Copilot"),
            Self::OpenPull(new) => write!(f, "open a pull request from {}", new.branch),
            Self::EditPull(edit) => write!(f, "edit {}", edit.pull),
            Self::Acknowledge(id) => write!(f, "react to comment {}", id.0),
            Self::RequestReview { pull, .. } => write!(f, "request a review of {pull}"),
            Self::MarkReady(pull) => write!(f, "mark {} ready", pull.number),
            Self::ClosePull(pull) => write!(f, "close {}", pull.number),
            Self::ResolveThread(id) => write!(f, "resolve thread {id}"),
            Self::UpdateBranch { pull, from } => write!(f, "update {pull} from {from}"),
            Self::JoinMergeQueue { permit, .. } => write!(f, "queue {} at {}", permit.pull().number, permit.head()),
            Self::LeaveMergeQueue(pull) => write!(f, "take {} out of the merge queue", pull.number),
            Self::Merge(permit) => write!(f, "merge {} at {}", permit.pull().number, permit.head()),
        }
    }
}

/// What a change is made for.
#[derive(Clone, Copy, Debug)]
pub enum Why {
    Claim,
    Renewal,
    /// Of a claim that could not be completed.
    Withdrawal,
    LostClaim,
    /// A comment of ours landed twice, or a bid of ours lost.
    SpareComment,
    /// A claim has ended, and its marker lacks some of what it used.
    LateBill,
    Note,
    Progress,
    Handoff(Action),
    ForcedRelease,
    /// The pull request of a `review` handoff was merged or closed.
    ReviewEnded,
    Verdict,
    /// With the name that a tick prints for it.
    PipelineStep(&'static str),
    RunnerStep(&'static str),
}

impl Display for Why {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Claim => write!(f, "claim"),
            Self::Renewal => write!(f, "renewal"),
            Self::Withdrawal => write!(f, "withdrawal"),
            Self::LostClaim => write!(f, "lost claim"),
            Self::SpareComment => write!(f, "spare comment"),
            Self::LateBill => write!(f, "late bill"),
            Self::Note => write!(f, "note"),
            Self::Progress => write!(f, "progress"),
            Self::Handoff(action) => write!(f, "handoff: {}", action.state()),
            Self::ForcedRelease => write!(f, "forced release"),
            Self::ReviewEnded => write!(f, "review ended"),
            Self::Verdict => write!(f, "verdict"),
            Self::PipelineStep(step) => write!(f, "pipeline: {step}"),
            Self::RunnerStep(step) => write!(f, "runner: {step}"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct NewPull<'a> {
    pub branch: &'a str,
    pub base: &'a str,
    pub title: &'a str,
    pub text: &'a Post,
    pub marker: &'a Marker,
}

/// A new title, a new description, or both.
#[derive(Clone, Copy, Debug)]
pub struct PullEdit<'a> {
    pub pull: PullNumber,
    pub title: Option<&'a str>,
    pub description: Option<(&'a Post, &'a Marker)>,
    /// What others have added below the old description's marker. It stays below the new one's.
    pub added_below: &'a str,
}

/// An empty field means GitHub's default.
#[derive(Clone, Copy, Debug)]
pub struct CopilotAssignment<'a> {
    pub base_branch: &'a str,
    pub instructions: &'a str,
    pub model: &'a str,
}

/// A forge's "no" to a change. It is an outcome that the rules act on, and no error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Also for an assignment that the forge accepts and then drops.
    NotAllowed,
    /// The token may not change workflows, and this would.
    ChangesWorkflows,
    BranchRules,
    /// A branch rule wants it up to date with its base. Some forges say so only when asked to merge.
    Behind,
    /// The commit that was named is no longer the head.
    HeadMoved,
    /// Git met a conflict. A rebase can meet one in a branch that merges cleanly as a whole.
    Conflict,
    /// It may work in a moment.
    NotYet,
    /// The account lacks credits, quota or a plan.
    NoCredits,
    /// The comment to edit is gone.
    Deleted,
}

#[derive(Debug)]
pub enum Applied {
    Done,
    /// The comment that was posted or edited.
    Comment(Comment),
    /// The pull request that was opened.
    Pull(PullNumber),
    Refused(Refusal),
}
