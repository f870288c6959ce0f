//! Every comment that the queue posts.

use crate::budget::Limit;
use crate::error::Result;
use crate::model::{Action, Bill, CommitSha, Label, Login, PullNumber, Tokens, digest};
use crate::text::{self, Post, Scrubber, code_span};

pub const CLAIMED: &str = "Hermes: claimed this issue and marked it in progress.";
pub const TURN_FINISHED: &str = "Turn finished on this issue.";
pub const CLOSED_MEANWHILE: &str = "the issue was closed while it was claimed.";
pub const RELEASED_BY_HAND: &str = "freed by hand.";
const TO_RESUME: &str = "\n\nTo resume, answer here and remove the label";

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
    /// The label that a `block` adds, where the summary does not say how to resume.
    pub resume_label: Option<&'a Label>,
}

/// With no `bill`, for a claim that was not this profile's.
pub fn handoff(ending: &Ending<'_>, bill: Option<Bill>, scrubber: Scrubber<'_>) -> Result<Post> {
    let what = match (ending.action, ending.assignee, ending.pull_request) {
        (Action::Close, ..) => "closed".to_owned(),
        (Action::Reassign, Some(login), _) => format!("reassigned to {login}"),
        (Action::Review, _, Some(pr)) => format!("ready for review in {pr}"),
        (Action::Block, ..) => "needs a human".to_owned(),
        (Action::Release | Action::Reassign | Action::Review, ..) => "released back to the queue".to_owned(),
    };
    let mut tail = String::new();
    if let (Action::Block, Some(label)) = (ending.action, ending.resume_label) {
        tail += &format!("{TO_RESUME} {}.", code_span(label.as_str()));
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
pub fn question_to_show(comment: &str, paused_label: &Label) -> String {
    let question = question_in(comment).replace(&format!(" {}", to_resume(paused_label)), "");
    text::clean(&question).trim().to_owned()
}

pub fn merged(pr: PullNumber) -> String {
    format!("{pr} is merged.")
}

pub fn declined(pr: PullNumber, paused_label: &Label) -> String {
    format!("{pr} was closed without merging. {}", to_resume(paused_label))
}

pub fn out_of_attempts(attempts: u32, paused_label: &Label) -> String {
    format!("{} did not finish this issue. {}", text::count(attempts, "unattended attempt"), to_resume(paused_label))
}

pub fn out_of_budget(limit: Limit, paused_label: &Label) -> String {
    format!("the budget of {limit} is used up. {}", to_resume(paused_label))
}

pub fn edited_by_outsider(paused_label: &Label) -> String {
    format!(
        "its author has no write access, and its text lacks a maintainer's approval: apply the queue's label again. {}",
        to_resume(paused_label)
    )
}

fn to_resume(paused_label: &Label) -> String {
    format!("Remove the label {} to start afresh.", code_span(paused_label.as_str()))
}

impl<'a> Ending<'a> {
    pub fn new(action: Action, summary: &'a str) -> Self {
        Self { action, summary, assignee: None, pull_request: None, resume_label: None }
    }

    pub fn digest(&self) -> String {
        let pr = self.pull_request.map(|pr| pr.to_string()).unwrap_or_default();
        digest(&[self.action.state(), self.summary.trim(), self.assignee.map_or("", Login::as_str), &pr])
    }
}

pub fn branch_update(from: &CommitSha) -> Post {
    Post::fixed(format!("Hermes: updating the branch, which is behind its base at {}.", code_span(from.short())))
}
