//! An issue's comments, with the markers in them that count.

use std::collections::HashSet;

use jiff::Timestamp;

use super::election::{Lease, Leases};
use crate::model::{Action, Comment, CommentId, FullIssue, IssueKey, IssueNumber, Login, Marker, Nonce};

pub struct Discussion {
    pub comments: Vec<Comment>,
    pub leases: Leases,
    /// The token's user.
    pub me: Login,
}

/// An issue and its comments. The comments were read first, so the issue shows all that they report as done.
pub struct Thread {
    pub key: IssueKey,
    pub issue: FullIssue,
    pub discussion: Discussion,
}

/// Who has posted a claim marker. Anybody can copy one, so the caller asks the forge which of them may write.
pub fn claim_authors(comments: &[Comment]) -> Vec<&Login> {
    let mut authors = Vec::new();
    for comment in comments {
        if let (Some(Marker::Claim(_)), Some(author)) = (comment.marker(), comment.author())
            && !authors.contains(&author)
        {
            authors.push(author);
        }
    }
    authors
}

impl Discussion {
    /// Only the claims of `writers` count. `now` is on the forge's clock.
    pub fn new(comments: Vec<Comment>, me: Login, writers: &[Login], now: Timestamp) -> Self {
        let mut all = Vec::new();
        for comment in &comments {
            if let (Some(Marker::Claim(marker)), Some(author)) = (comment.marker(), comment.author())
                && writers.contains(author)
            {
                let Comment { id, created_at, updated_at, .. } = *comment;
                all.push(Lease { comment: id, author: author.clone(), created_at, updated_at, marker });
            }
        }
        Self { comments, leases: Leases { all, now }, me }
    }

    /// Oldest first. Anybody can copy a marker, so only those of the token's user count.
    pub fn own_markers(&self) -> impl DoubleEndedIterator<Item = (&Comment, Marker)> {
        let own = self.comments.iter().filter(|comment| comment.author() == Some(&self.me));
        own.filter_map(|comment| Some((comment, comment.marker()?)))
    }

    pub fn last_handoff(&self) -> Option<HandoffComment<'_>> {
        for (comment, marker) in self.own_markers().rev() {
            if let Marker::Handoff { id, action, pr } = marker {
                return Some(HandoffComment { comment, id, action, pr });
            }
        }
        None
    }

    pub fn is_claimed(&self) -> bool {
        self.leases.holder().is_some()
    }

    /// Of a write that landed more than once, every copy but the newest. The newest is the one that its sender knows.
    pub fn duplicates(&self) -> Vec<CommentId> {
        let mut seen = HashSet::new();
        let mut duplicates = Vec::new();
        for (comment, marker) in self.own_markers().rev() {
            if let Some(id) = marker.write_id()
                && !seen.insert(id.to_string())
            {
                duplicates.push(comment.id);
            }
        }
        duplicates
    }
}

pub struct HandoffComment<'a> {
    pub comment: &'a Comment,
    pub id: Nonce,
    pub action: Action,
    pub pr: Option<IssueNumber>,
}

impl Thread {
    /// The token's user is assigned, and not because an earlier claim left it so.
    pub fn is_assigned_by_hand(&self) -> bool {
        let Discussion { leases, me, .. } = &self.discussion;
        let last_action = self.discussion.last_handoff().map(|handoff| handoff.action);
        let was_left_assigned =
            leases.leftover_assignees().contains(me) || matches!(last_action, Some(Action::Close | Action::Review));
        self.issue.is_assigned_to(me) && (leases.was_assigned_before(me) || !was_left_assigned)
    }
}
