//! What a model is told about an issue: bounded, cleaned, and without outsiders' comments.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::Serialize;

use super::{Worker, wording};
use crate::error::Result;
use crate::github::{Comment, Fix, FullIssue};
use crate::marker::{self, Marker};
use crate::names::{IssueKey, Login};
use crate::settings::Queue;
use crate::text;

/// In characters, for body and discussion together.
const ROOM: usize = 15_000;
/// What the body gets however long the discussion is.
const BODY_SHARE: usize = 8_000;
const COMMENT_LIMIT: usize = 4_000;
/// An entry's author, time and JSON.
const ENTRY_OVERHEAD: usize = 80;
const LABELS_SHOWN: usize = 20;
/// Each further author costs a request to check.
const AUTHORS_CHECKED: usize = 40;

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
}

impl Worker<'_> {
    pub async fn brief(&self, queue: &Queue, issue: &FullIssue, comments: &[Comment]) -> Result<Brief> {
        let body = text::clean(&issue.body);
        let body_length = body.trim().chars().count();
        let mut room = ROOM - body_length.min(BODY_SHARE);
        let (mut discussion, mut authors) = (Vec::new(), HashSet::new());
        let (mut outsiders, mut older, mut shortened) = (0, 0, 0);
        for comment in comments.iter().rev().filter(|comment| !is_bookkeeping(&comment.body)) {
            authors.insert(comment.author().map(Login::as_str));
            if room < 2 * ENTRY_OVERHEAD || authors.len() > AUTHORS_CHECKED {
                older += 1;
            } else if !self.is_trusted(queue, comment.author()).await? {
                outsiders += 1;
            } else {
                let whole = text::clean(&comment.body);
                let shown = text::clip(whole.trim(), COMMENT_LIMIT.min(room - ENTRY_OVERHEAD));
                shortened += usize::from(shown != whole.trim());
                room -= shown.chars().count() + ENTRY_OVERHEAD;
                discussion.push(Said { author: comment.author().cloned(), at: comment.created_at, text: shown });
            }
        }
        discussion.reverse();
        let body_room = BODY_SHARE + room;
        let left_out = [
            (body_length.saturating_sub(body_room), "character", "at the end of the body"),
            (older, "older comment", "for lack of room"),
            (shortened, "comment", "cut short"),
            (outsiders, "comment", "by people who are not trusted"),
            (issue.labels.len().saturating_sub(LABELS_SHOWN), "label", "for lack of room"),
        ];
        let left_out = left_out.into_iter().filter(|part| part.0 > 0);
        Ok(Brief {
            body: text::clip(body.trim(), body_room),
            labels: issue.labels.iter().take(LABELS_SHOWN).map(|label| text::line(label.name.as_str(), 50)).collect(),
            author: issue.author().cloned(),
            author_trusted: self.is_trusted(queue, issue.author()).await?,
            open: issue.is_open(),
            discussion,
            open_pull_requests: Vec::new(),
            left_out: left_out.map(|(count, noun, why)| format!("{} {why}", text::count(count, noun))).collect(),
        })
    }
}

impl Worker<'_> {
    /// A failure here is told in the brief, since the claim is made and must not be lost over it.
    pub(super) async fn name_open_pulls(&self, issue: &IssueKey, brief: &mut Brief) {
        match self.github.open_fixes(issue).await {
            Ok(fixes) => {
                brief.open_pull_requests = fixes.iter().filter_map(Fix::key).map(|pr| pr.to_string()).collect()
            }
            Err(_) => brief.left_out.push("open pull requests, which could not be looked up".into()),
        }
    }
}

/// Claims and progress lines, ours or the Python plugin's.
fn is_bookkeeping(body: &str) -> bool {
    match Marker::of(body) {
        Some(marker) => matches!(marker, Marker::Claim(_) | Marker::Progress { .. }),
        None => {
            marker::is_marked(body) && (body.starts_with(wording::CLAIMED) || body.contains(wording::TURN_FINISHED))
        }
    }
}
