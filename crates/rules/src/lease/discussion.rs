//! An issue's comments, with the markers in them that count.

use std::collections::{BTreeSet, HashSet};

use jiff::Timestamp;

use super::election::{Lease, Leases};
use crate::model::{Action, ClaimMarker, Comment, CommentId, FullIssue, IssueKey, Login, Marker, Nonce, PullNumber};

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
        let mut all: Vec<_> = comments.iter().filter_map(Lease::in_comment).collect();
        all.retain(|lease| writers.contains(&lease.author));
        Self { comments, leases: Leases { all, now }, me }
    }

    /// Oldest first. Anybody can copy a marker, so only those of the token's user count.
    pub fn own_markers(&self) -> impl DoubleEndedIterator<Item = (&Comment, Marker)> {
        let own = self.comments.iter().filter(|comment| comment.author() == Some(&self.me));
        own.filter_map(|comment| Some((comment, comment.marker()?)))
    }

    /// Oldest first: the markers of the token's user, and of all who have claimed the issue.
    pub fn workers_markers(&self) -> impl DoubleEndedIterator<Item = (&Comment, Marker)> {
        let by_workers = self.comments.iter().filter(|comment| comment.author().is_some_and(|by| self.is_worker(by)));
        by_workers.filter_map(|comment| Some((comment, comment.marker()?)))
    }

    pub fn is_worker(&self, login: &Login) -> bool {
        *login == self.me || self.leases.all.iter().any(|lease| lease.author == *login)
    }

    /// The pull requests that workers have named, oldest first.
    pub fn pulls(&self) -> Vec<PullNumber> {
        let named = self.workers_markers().filter_map(|(comment, marker)| HandoffComment::of(comment, marker)?.pr);
        named.collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Whether a claim may have opened a pull request that no comment names, as when its runner died right after.
    pub fn may_lack_a_pull(&self) -> bool {
        let (named, holder) = (self.pulls(), self.leases.holder().map(|lease| lease.comment));
        let is_round = |lease: &Lease| lease.marker.handed_in.is_some_and(|pull| named.contains(&pull));
        self.leases.all.iter().filter(|lease| Some(lease.comment) != holder && !is_round(lease)).count() > named.len()
    }

    pub fn last_handoff(&self) -> Option<HandoffComment<'_>> {
        self.own_markers().rev().find_map(|(comment, marker)| HandoffComment::of(comment, marker))
    }

    /// As the account that last claimed the issue sees it, for a reader that has another token.
    pub fn as_last_worker(self) -> Self {
        let me = self.leases.leader().map_or(self.me.clone(), |lease| lease.author.clone());
        Self { me, ..self }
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
    pub pr: Option<PullNumber>,
}

impl<'a> HandoffComment<'a> {
    /// Reads a handoff's own comment, or a claim's that says how it has ended.
    fn of(comment: &'a Comment, marker: Marker) -> Option<Self> {
        match marker {
            Marker::Handoff { id, action, pr, .. } => Some(Self { comment, id, action, pr }),
            Marker::Claim(ClaimMarker { nonce, handed_in: pr @ Some(_), .. }) => {
                Some(Self { comment, id: nonce, action: Action::Review, pr })
            }
            _ => None,
        }
    }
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

#[cfg(test)]
mod tests {
    use crate::samples::*;

    #[test]
    fn each_ended_claim_may_have_opened_one_pull_request() {
        let claim = |id, state| claim_comment(id, "me", state);
        let handoff = |id| handoff_comment(id, "me", Action::Review, Some(PullNumber(7)));
        for (name, comments, expected) in [
            ("at work", vec![claim(1, LeaseState::Held)], false),
            ("handed in", vec![claim(1, LeaseState::Released), handoff(2)], false),
            ("ended with no word", vec![claim(1, LeaseState::Released)], true),
            (
                "a later one handed in",
                vec![claim(1, LeaseState::Released), claim(2, LeaseState::Released), handoff(3)],
                true,
            ),
        ] {
            assert_eq!(discussion(comments).may_lack_a_pull(), expected, "{name}");
        }
    }

    #[test]
    fn a_claim_counts_from_anyone_with_write_access() {
        for (name, comment, expected) in [
            ("ours", claim_comment(1, "me", LeaseState::Held), true),
            ("another writer's", claim_comment(1, "ann", LeaseState::Held), true),
            ("an outsider's", claim_comment(1, "eve", LeaseState::Held), false),
            ("released", claim_comment(1, "me", LeaseState::Released), false),
        ] {
            assert_eq!(discussion(vec![comment]).is_claimed(), expected, "{name}");
        }
    }

    #[test]
    fn the_forge_is_asked_once_about_each_author_of_a_claim() {
        let claim_by = |by| claim_comment(1, by, LeaseState::Held);
        for (name, comments, expected) in [
            ("two authors", vec![claim_by("ann"), claim_by("eve"), claim_by("ann")], vec!["ann", "eve"]),
            ("no claim", vec![comment(1, "ann", "Hello."), handoff_comment(2, "ann", Action::Close, None)], vec![]),
        ] {
            let authors: Vec<_> = super::claim_authors(&comments).into_iter().map(Login::as_str).collect();
            assert_eq!(authors, expected, "{name}");
        }
    }

    #[test]
    fn all_but_the_newest_copy_of_our_write_are_duplicates() {
        let note = |id, by, write| comment(id, by, Marker::Note { id: Nonce::new(write) });
        for (name, comments, expected) in [
            ("two writes", vec![note(1, "me", "a"), note(2, "me", "b")], vec![]),
            ("three copies", vec![note(1, "me", "a"), note(2, "me", "a"), note(3, "me", "a")], vec![2, 1]),
            ("somebody else's copy", vec![note(1, "me", "a"), note(2, "ann", "a")], vec![]),
        ] {
            let ids: Vec<_> = discussion(comments).duplicates().iter().map(|id| id.0).collect();
            assert_eq!(ids, expected, "{name}");
        }
    }

    #[test]
    fn an_assignment_that_a_claim_left_is_not_by_hand() {
        let handoff = |action| handoff_comment(2, "me", action, None);
        let found_assigned = ClaimMarker { assigned_before: true, ..lease("me", LeaseState::Held).marker };
        for (name, assignee, comments, expected) in [
            ("never claimed", "me", vec![], true),
            ("somebody else", "ann", vec![], false),
            ("left by a claim", "me", vec![claim_comment(1, "me", LeaseState::Stopped)], false),
            ("left by a review", "me", vec![handoff(Action::Review)], false),
            ("after a release", "me", vec![handoff(Action::Release)], true),
            ("there before the claim", "me", vec![comment(1, "me", Marker::Claim(found_assigned))], true),
        ] {
            assert_eq!(thread(&[assignee], comments).is_assigned_by_hand(), expected, "{name}");
        }
    }
}
