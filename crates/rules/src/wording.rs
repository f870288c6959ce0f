//! Every comment that the queue posts.

use crate::budget::Limit;
use crate::error::Result;
use crate::model::{Action, Bill, CommitSha, Login, PullNumber, Tokens, WaitsFor, digest};
use crate::pick::in_review::MOST_PARTS;
use crate::settings::{Queue, WorkerKind};
use crate::text::{self, Post, Scrubber, code_span};

pub const CLAIMED: &str = "Hermes: claimed this issue and marked it in progress.";
pub const TURN_FINISHED: &str = "Turn finished on this issue.";
pub const CLOSED_MEANWHILE: &str = "the issue was closed while it was claimed.";
pub const RELEASED_BY_HAND: &str = "freed by hand.";
const TO_RESUME: &str = "\n\nTo resume, ";

pub fn claim(status: Option<&Post>) -> Post {
    Post::fixed(status.map_or_else(|| CLAIMED.to_owned(), |status| format!("{CLAIMED}\n\n{}", status.as_str())))
}

pub fn note(note: &str, scrubber: Scrubber<'_>) -> Result<Post> {
    Post::around("Hermes: ", note, "", scrubber)
}

pub fn progress(sentence: &str, tokens: Tokens, scrubber: Scrubber<'_>) -> Result<Post> {
    Post::around("Hermes: ", sentence, &format!(" · tokens {tokens}"), scrubber)
}

pub struct Ending<'a> {
    pub action: Action,
    pub summary: &'a str,
    pub assignee: Option<&'a Login>,
    pub pull_request: Option<PullNumber>,
    /// The queue, if this is a `block` whose summary does not say how to resume.
    pub resumes_in: Option<&'a Queue>,
    pub waits_for: Option<WaitsFor>,
    /// It has no comment of its own, and shows in the claim's. Only a `review` can be so.
    pub is_quiet: bool,
}

/// With no `bill`, for a claim that was not this profile's.
pub fn handoff(ending: &Ending<'_>, bill: Option<Bill>, scrubber: Scrubber<'_>) -> Result<Post> {
    let what = match (ending.action, ending.assignee, ending.pull_request) {
        (Action::Close, ..) => "closed".to_owned(),
        (Action::Reassign, Some(login), _) => format!("reassigned to {login}"),
        (Action::Review, _, Some(pr)) => format!("ready for review in {pr}"),
        (Action::Block, ..) if ending.waits_for == Some(WaitsFor::Reader) => "answered".to_owned(),
        (Action::Block, ..) => "needs a human".to_owned(),
        (Action::Release | Action::Reassign | Action::Review, ..) => "released back to the queue".to_owned(),
    };
    let mut tail = String::new();
    if let (Action::Block, Some(queue)) = (ending.action, ending.resumes_in) {
        tail += &format!("{TO_RESUME}{}", how_to_resume(queue, ending.waits_for));
    }
    if let Some(bill) = bill.filter(|bill| !bill.is_empty()) {
        tail += &format!(" · tokens {}", bill.tokens);
        if bill.has_any_price() {
            tail += &format!(" · {}", bill.cost_text());
        }
    }
    Post::around(&format!("Hermes: {what} — "), ending.summary, &tail, scrubber)
}

/// What a `block` comment asks for, without the words around it.
pub fn question_in(comment: &str) -> &str {
    let summary = comment.split_once(" — ").map_or(comment, |(_, summary)| summary);
    let tail = summary.rfind(TO_RESUME).or(summary.rfind(" · tokens "));
    summary[..tail.unwrap_or(summary.len())].trim_start_matches("BLOCKED: ")
}

/// [`question_in`], whole and fit to show, and without the instruction to resume, which a view gives by itself.
pub fn question_to_show(comment: &str, queue: &Queue) -> String {
    let mut question = question_in(comment).to_owned();
    for instruction in [to_start_afresh(queue), by_label(queue)] {
        question = question.replace(&format!(" {instruction}"), "");
    }
    text::clean(&question).trim().to_owned()
}

/// The end of the sentence "To resume, …".
pub fn how_to_resume(queue: &Queue, waits_for: Option<WaitsFor>) -> String {
    let label = code_span(queue.paused_label.as_str());
    match waits_for {
        _ if queue.worker != WorkerKind::Runner => format!("answer here and remove the label {label}."),
        Some(WaitsFor::Reply) => "reply with your answer.".to_owned(),
        Some(WaitsFor::Reader) => {
            "comment `/hermes resume` and say what to change. Otherwise close the issue.".to_owned()
        }
        Some(WaitsFor::Command) | None => {
            format!("comment `/hermes resume`, with any instructions below it, or remove the label {label}.")
        }
    }
}

pub fn merged(pr: PullNumber) -> String {
    format!("{pr} is merged.")
}

pub fn closed_unmerged(pr: PullNumber) -> String {
    format!("{pr} was closed without merging.")
}

pub fn declined(pr: PullNumber, queue: &Queue) -> String {
    format!("{} {}", closed_unmerged(pr), to_start_afresh(queue))
}

pub fn merged_without_closing(pr: PullNumber, queue: &Queue) -> String {
    let what = format!("{pr} is merged, and its description no longer said that it fixes this issue");
    format!("{what}. Close the issue if it is done. {}", to_start_afresh(queue))
}

pub fn too_many_parts(pr: PullNumber, queue: &Queue) -> String {
    let what = format!("{pr} is merged. That makes {MOST_PARTS} parts, and the agent says that more remains");
    format!("{what}. Close the issue if it is done. {}", to_start_afresh(queue))
}

pub fn out_of_attempts(attempts: u32, queue: &Queue) -> String {
    format!("{} did not finish this issue. {}", text::count(attempts, "unattended attempt"), to_start_afresh(queue))
}

pub fn out_of_budget(limit: Limit, queue: &Queue) -> String {
    format!("the budget of {limit} is used up. {}", to_start_afresh(queue))
}

pub fn edited_by_outsider(queue: &Queue) -> String {
    format!(
        "its author has no write access, and its text lacks a maintainer's approval: apply the queue's label again. {}",
        to_start_afresh(queue)
    )
}

fn to_start_afresh(queue: &Queue) -> String {
    if queue.worker == WorkerKind::Runner {
        "For more work, comment `/hermes resume`, with any instructions below it.".to_owned()
    } else {
        by_label(queue)
    }
}

fn by_label(queue: &Queue) -> String {
    format!("Remove the label {} to start afresh.", code_span(queue.paused_label.as_str()))
}

impl<'a> Ending<'a> {
    pub fn new(action: Action, summary: &'a str) -> Self {
        Self { action, summary, assignee: None, pull_request: None, resumes_in: None, waits_for: None, is_quiet: false }
    }

    pub fn digest(&self) -> String {
        let pr = self.pull_request.map(|pr| pr.to_string()).unwrap_or_default();
        digest(&[self.action.state(), self.summary.trim(), self.assignee.map_or("", Login::as_str), &pr])
    }
}

pub fn joining_merge_queue(head: &CommitSha) -> Post {
    Post::fixed(format!("Hermes: adding {} to the merge queue.", text::code_span(head.short())))
}

pub fn leaving_merge_queue() -> Post {
    Post::fixed("Hermes: taking this out of the merge queue, since it is on hold or needs more work.")
}

pub fn branch_update(from: &CommitSha) -> Post {
    Post::fixed(format!("Hermes: updating the branch, which is behind its base at {}.", code_span(from.short())))
}
