//! What a model is told about an issue: bounded, cleaned, and without the words of outsiders that nobody approved.

use jiff::Timestamp;
use serde::Serialize;

use crate::model::{Comment, CommentId, FullIssue, Login, Marker};
use crate::text;

/// In characters, for body and discussion together.
const ROOM: usize = 15_000;
/// What the body gets however long the discussion is.
const BODY_SHARE: usize = 8_000;
const COMMENT_LIMIT: usize = 4_000;
/// An entry's author, time and JSON.
const ENTRY_OVERHEAD: usize = 80;
const LABELS_SHOWN: usize = 20;
/// Where the token may not list the repository's writers, each author costs a request to check.
pub const AUTHORS_CHECKED: usize = 100;

#[derive(Debug, Serialize)]
pub struct Brief {
    pub body: String,
    pub labels: Vec<String>,
    pub author: Option<Login>,
    pub author_trusted: bool,
    pub open: bool,
    /// Oldest first.
    pub discussion: Vec<Said>,
    /// Those that would close the issue.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub open_pull_requests: Vec<String>,
    pub left_out: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Said {
    #[serde(skip)]
    id: CommentId,
    pub author: Option<Login>,
    pub at: Timestamp,
    pub text: String,
    /// False for what an outsider added to their own report before it was approved.
    #[serde(skip_serializing_if = "Clone::clone")]
    pub trusted: bool,
    /// The marker of a comment that a worker has posted.
    #[serde(skip)]
    pub marker: Option<Marker>,
}

/// What is known of a comment's author.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trust {
    Trusted,
    /// An outsider, but a maintainer saw this comment when they labelled the issue.
    Approved,
    Untrusted,
    Unchecked,
}

/// A brief that is being filled, with the most important comment first.
pub struct BriefDraft<'a> {
    issue: &'a FullIssue,
    body: String,
    room: usize,
    shown: Vec<Said>,
    left_out: LeftOut,
}

/// Counts of comments.
#[derive(Default)]
struct LeftOut {
    no_room: usize,
    unchecked: usize,
    shortened: usize,
    untrusted: usize,
}

impl<'a> BriefDraft<'a> {
    pub fn new(issue: &'a FullIssue) -> Self {
        let body = text::clean(&issue.body).trim().to_owned();
        let room = ROOM - body.chars().count().min(BODY_SHARE);
        Self { issue, body, room, shown: Vec::new(), left_out: LeftOut::default() }
    }

    /// Once this is false, no author is worth checking.
    pub fn has_room(&self) -> bool {
        self.room >= 2 * ENTRY_OVERHEAD
    }

    pub fn offer(&mut self, comment: &Comment, trust: Trust) {
        match trust {
            _ if !self.has_room() => self.left_out.no_room += 1,
            Trust::Unchecked => self.left_out.unchecked += 1,
            Trust::Untrusted => self.left_out.untrusted += 1,
            Trust::Trusted | Trust::Approved => self.show(comment, trust),
        }
    }

    fn show(&mut self, comment: &Comment, trust: Trust) {
        let whole = text::clean(&comment.body);
        let text = text::clip(whole.trim(), COMMENT_LIMIT.min(self.room - ENTRY_OVERHEAD));
        if text != whole.trim() {
            self.left_out.shortened += 1;
        }
        self.room -= text.chars().count() + ENTRY_OVERHEAD;
        self.shown.push(Said {
            id: comment.id,
            author: comment.author().cloned(),
            at: comment.created_at,
            text,
            trusted: trust == Trust::Trusted,
            marker: comment.marker(),
        });
    }

    /// `author` is the issue's. The body gets whatever room the comments have left.
    pub fn finish(mut self, author: Trust) -> Brief {
        let body_room = BODY_SHARE + self.room;
        let mut left_out = Vec::new();
        let mut tell = |count: usize, noun: &str, why: &str| {
            if count > 0 {
                left_out.push(format!("{} {why}", text::count(count, noun)));
            }
        };
        tell(self.body.chars().count().saturating_sub(body_room), "character", "at the end of the body");
        tell(self.left_out.no_room, "older comment", "for lack of room");
        tell(self.left_out.unchecked, "comment", "by more people than could be checked for trust");
        tell(self.left_out.shortened, "comment", "cut short");
        tell(self.left_out.untrusted, "comment", "by people who are not trusted");
        tell(self.issue.labels.len().saturating_sub(LABELS_SHOWN), "label", "for lack of room");

        self.shown.sort_by_key(|said| said.id);
        Brief {
            body: text::clip(&self.body, body_room),
            labels: self.issue.labels.iter().take(LABELS_SHOWN).map(|label| text::line(label.as_str(), 50)).collect(),
            author: self.issue.author.clone(),
            author_trusted: author == Trust::Trusted,
            open: self.issue.is_open,
            discussion: self.shown,
            open_pull_requests: Vec::new(),
            left_out,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn an_outsiders_comment_is_shown_only_if_approved_and_is_marked() {
        for (trust, shown, left_out) in [
            (Trust::Trusted, vec![("Hello", true)], ""),
            (Trust::Approved, vec![("Hello", false)], ""),
            (Trust::Untrusted, vec![], "1 comment by people who are not trusted"),
            (Trust::Unchecked, vec![], "1 comment by more people than could be checked for trust"),
        ] {
            let issue = full(issue());
            let mut draft = BriefDraft::new(&issue);
            draft.offer(&comment(1, "eve", "Hello<!-- hidden -->"), trust);
            let brief = draft.finish(Trust::Trusted);
            let seen: Vec<_> = brief.discussion.iter().map(|said| (said.text.as_str(), said.trusted)).collect();
            assert_eq!((seen, brief.left_out.concat().as_str()), (shown, left_out), "{trust:?}");
        }
    }

    #[test]
    fn a_brief_is_bounded_and_says_what_it_left_out() {
        let crowded =
            vec!["1 character at the end of the body", "1 older comment for lack of room", "1 comment cut short"];
        for (name, body, comments, shown, left_out) in [
            ("the body fills it", 15_000, vec![], vec![], vec![]),
            ("the body is too long", 15_001, vec![], vec![], vec!["1 character at the end of the body"]),
            ("the longest comment", 10, vec![4_000], vec![4_000], vec![]),
            ("a longer one", 10, vec![4_001], vec![4_000], vec!["1 comment cut short"]),
            ("crowded", 8_001, vec![10, 4_000, 4_000], vec![2_840, 4_000], crowded),
        ] {
            let issue = FullIssue { body: "é".repeat(body), ..full(issue()) };
            let mut draft = BriefDraft::new(&issue);
            for (id, length) in comments.into_iter().enumerate().rev() {
                draft.offer(&comment(id as i64, "ann", "é".repeat(length)), Trust::Trusted);
            }
            let brief = draft.finish(Trust::Trusted);
            let lengths: Vec<_> = brief.discussion.iter().map(|said| said.text.chars().count()).collect();
            assert_eq!((lengths, brief.left_out.join("; ")), (shown, left_out.join("; ")), "{name}");
        }
    }
}
