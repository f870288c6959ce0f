//! What `ann`, who may write, has said on the issue and on its pull request.

use super::{PR, at, comment, full, issue, me};
use crate::change::CommentTarget;
use crate::conversation::Conversation;
use crate::conversation::reading::Voice;
use crate::model::{Comment, IssueNumber};

pub const ON_ISSUE: CommentTarget = CommentTarget::Issue(IssueNumber(1));
pub const ON_PULL: CommentTarget = CommentTarget::Pull(PR);

/// Each comment has its second, which is also its id.
pub fn conversation(comments: &[(i64, CommentTarget, &str)]) -> Conversation {
    let mut conversation = Conversation::of(full(issue()));
    comments.iter().for_each(|&(second, on, text)| say(&mut conversation, second, on, text));
    conversation
}

pub fn say(conversation: &mut Conversation, second: i64, on: CommentTarget, text: &str) {
    let posted = Comment { created_at: at(second), updated_at: at(second), ..comment(second, "ann", text) };
    conversation.add_comment(on, &posted, Voice::Writer, &me());
}
