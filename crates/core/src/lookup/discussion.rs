//! An issue's comments, with the markers in them that count.

use std::collections::HashSet;

use rules::change::Change;
use rules::lease::election::{Lease, Leases};
use rules::model::{Action, Comment, FullIssue, IssueKey, Login, Marker};

use crate::engine::Worker;
use crate::error::Result;
use crate::forge::{Forge, IssueReader};

pub struct Discussion {
    pub comments: Vec<Comment>,
    pub leases: Leases,
    me: Login,
}

/// An issue and its comments. The comments were read first, so the issue shows all that they report as done.
pub struct Thread {
    pub key: IssueKey,
    pub issue: FullIssue,
    pub discussion: Discussion,
}

impl Thread {
    /// The token's user is assigned, and not because an earlier claim left it so.
    pub fn is_assigned_by_hand(&self) -> bool {
        let Discussion { leases, me, .. } = &self.discussion;
        let left_assigned = leases.leftover_assignees().contains(me)
            || matches!(
                self.discussion.last_handoff(),
                Some((_, Marker::Handoff { action: Action::Close | Action::Review, .. }))
            );
        self.issue.is_assigned_to(me) && (leases.was_assigned_before(me) || !left_assigned)
    }
}

impl Discussion {
    /// Oldest first. Anybody can copy a marker, so only those of the token's user count.
    pub fn own_markers(&self) -> impl DoubleEndedIterator<Item = (&Comment, Marker)> {
        let own = self.comments.iter().filter(|comment| comment.author() == Some(&self.me));
        own.filter_map(|comment| Marker::of(&comment.body).map(|marker| (comment, marker)))
    }

    pub fn last_handoff(&self) -> Option<(&Comment, Marker)> {
        self.own_markers().rfind(|(_, marker)| matches!(marker, Marker::Handoff { .. }))
    }

    pub fn is_claimed(&self) -> bool {
        self.leases.holder().is_some()
    }
}

impl Worker<'_> {
    pub async fn discussion(&self, issue: &IssueKey) -> Result<Discussion> {
        let me = self.github.me().await?.clone();
        let comments = self.github.comments(issue).await?;
        let mut leases = Leases { all: Vec::new(), now: self.github.pace().now() };
        for comment in &comments {
            if let (Some(Marker::Claim(marker)), Some(author)) = (Marker::of(&comment.body), comment.author())
                && (*author == me || self.github.can_write(&issue.repo, author).await?)
            {
                let Comment { id, created_at, updated_at, .. } = *comment;
                leases.all.push(Lease { comment: id, author: author.clone(), created_at, updated_at, marker });
            }
        }
        Ok(Discussion { comments, leases, me })
    }

    pub async fn empty_discussion(&self) -> Result<Discussion> {
        let leases = Leases { all: Vec::new(), now: self.github.pace().now() };
        Ok(Discussion { comments: Vec::new(), leases, me: self.github.me().await?.clone() })
    }

    pub async fn thread(&self, key: &IssueKey) -> Result<Thread> {
        let discussion = self.discussion(key).await?;
        Ok(Thread { key: key.clone(), issue: self.github.issue(key).await?, discussion })
    }

    /// Deletes all but the newest copy of each write, which is the one that its sender knows of.
    pub async fn delete_duplicates(&self, issue: &IssueKey, discussion: &Discussion) -> Result<()> {
        let mut seen = HashSet::new();
        for (comment, marker) in discussion.own_markers().rev() {
            if marker.write_id().is_some_and(|id| !seen.insert(id.to_string())) {
                self.apply(issue, Change::DeleteComment(comment.id)).await?;
            }
        }
        Ok(())
    }
}
