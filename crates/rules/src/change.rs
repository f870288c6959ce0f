//! Every write that can be made to a forge, why it is made, and how it can turn out.

use crate::gate::MergePermit;
use crate::model::{Comment, CommentId, CommitSha, IssueNumber, Label, Login, Marker, PullSummary, ThreadId};
use crate::text::Post;

/// One write, for the sake of one issue. Unless it names another place, it is made to that issue.
#[derive(Clone, Copy, Debug)]
pub enum Change<'a> {
    /// `on` is the issue, or a pull request of it.
    Comment {
        on: IssueNumber,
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
    AssignCopilot(CopilotAssignment<'a>),
    UnassignCopilot,
    MarkReady(&'a PullSummary),
    ClosePull(&'a PullSummary),
    ResolveThread(&'a ThreadId),
    UpdateBranch {
        pull: IssueNumber,
        from: &'a CommitSha,
    },
    Merge(&'a MergePermit),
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
    /// The commit that was named is no longer the head, or no longer merges.
    HeadMoved,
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
    Refused(Refusal),
}
