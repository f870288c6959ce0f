//! Every write that can be made to a forge, why it is made, and how it can turn out.

use crate::model::Comment;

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
