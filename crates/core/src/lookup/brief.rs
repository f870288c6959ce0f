//! What a model is told about an issue: bounded, cleaned, and without the words of outsiders that nobody approved.

use std::collections::HashSet;

use jiff::Timestamp;
use rules::model::{Comment, FullIssue, IssueKey, Login};
use rules::pick::brief_order::{self, Candidate};
use rules::settings::Queue;
use rules::text;
use serde::Serialize;

use crate::engine::Worker;
use crate::error::Result;
use crate::forge::IssueReader;

/// In characters, for body and discussion together.
const ROOM: usize = 15_000;
/// What the body gets however long the discussion is.
const BODY_SHARE: usize = 8_000;
const COMMENT_LIMIT: usize = 4_000;
/// An entry's author, time and JSON.
const ENTRY_OVERHEAD: usize = 80;
const LABELS_SHOWN: usize = 20;
/// Where the token may not list the repository's writers, each author costs a request to check.
const AUTHORS_CHECKED: usize = 100;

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
    pub author: Option<Login>,
    pub at: Timestamp,
    pub text: String,
    /// False for what an outsider added to their own report before it was approved.
    #[serde(skip_serializing_if = "Clone::clone")]
    pub trusted: bool,
}

/// The comments that a brief shows, and how many it does not.
#[derive(Default)]
struct Selection {
    shown: Vec<Said>,
    room_left: usize,
    no_room: usize,
    unchecked: usize,
    shortened: usize,
    untrusted: usize,
}

impl Worker<'_> {
    pub async fn brief(&self, queue: &Queue, issue: &FullIssue, comments: &[Comment]) -> Result<Brief> {
        let body = text::clean(&issue.body);
        let body_length = body.trim().chars().count();
        let author_trusted = self.is_trusted(queue, issue.author.as_ref()).await?;
        let approved = if author_trusted { Vec::new() } else { self.approved_comments(queue, issue, comments).await? };
        let candidates = brief_order::by_importance(comments, &approved);
        let selection = self.select(queue, candidates, ROOM - body_length.min(BODY_SHARE)).await?;
        let body_room = BODY_SHARE + selection.room_left;
        let left_out = [
            (body_length.saturating_sub(body_room), "character", "at the end of the body"),
            (selection.no_room, "older comment", "for lack of room"),
            (selection.unchecked, "comment", "by more people than could be checked for trust"),
            (selection.shortened, "comment", "cut short"),
            (selection.untrusted, "comment", "by people who are not trusted"),
            (issue.labels.len().saturating_sub(LABELS_SHOWN), "label", "for lack of room"),
        ];
        let left_out = left_out.into_iter().filter(|part| part.0 > 0);
        Ok(Brief {
            body: text::clip(body.trim(), body_room),
            labels: issue.labels.iter().take(LABELS_SHOWN).map(|label| text::line(label.as_str(), 50)).collect(),
            author: issue.author.clone(),
            author_trusted,
            open: issue.is_open,
            discussion: selection.shown,
            open_pull_requests: Vec::new(),
            left_out: left_out.map(|(count, noun, why)| format!("{} {why}", text::count(count, noun))).collect(),
        })
    }

    async fn select(&self, queue: &Queue, candidates: Vec<Candidate<'_>>, mut room: usize) -> Result<Selection> {
        let mut selection = Selection::default();
        let mut shown = Vec::new();
        let mut authors = HashSet::new();
        for Candidate { comment, is_approved, .. } in candidates {
            if room < 2 * ENTRY_OVERHEAD {
                selection.no_room += 1;
                continue;
            }
            let author = comment.author();
            let name = author.map(Login::as_str);
            let costs_a_request = !authors.contains(&name) && !self.github.knows_all_writers(&queue.repo);
            if costs_a_request && authors.len() >= AUTHORS_CHECKED && !is_approved {
                selection.unchecked += 1;
                continue;
            }
            authors.insert(name);
            if !is_approved && !self.is_trusted(queue, author).await? {
                selection.untrusted += 1;
                continue;
            }
            let whole = text::clean(&comment.body);
            let text = text::clip(whole.trim(), COMMENT_LIMIT.min(room - ENTRY_OVERHEAD));
            selection.shortened += usize::from(text != whole.trim());
            room -= text.chars().count() + ENTRY_OVERHEAD;
            shown.push((
                comment.id,
                Said { author: author.cloned(), at: comment.created_at, text, trusted: !is_approved },
            ));
        }
        shown.sort_by_key(|(id, _)| *id);
        Ok(Selection { shown: shown.into_iter().map(|(_, said)| said).collect(), room_left: room, ..selection })
    }

    /// A failure here is told in the brief, since the claim is made and must not be lost over it.
    pub async fn name_open_pulls(&self, issue: &IssueKey, brief: &mut Brief) {
        match self.github.open_fixes(issue).await {
            Ok(fixes) => brief.open_pull_requests = fixes.iter().map(|pr| pr.to_string()).collect(),
            Err(_) => brief.left_out.push("open pull requests, which could not be looked up".into()),
        }
    }
}
