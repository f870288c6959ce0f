//! Whether a handoff is allowed, whether it is a repeat, and what it does to the issue.

use jiff::Timestamp;

use crate::error::{Code, Error, Result};
use crate::lease::discussion::Thread;
use crate::lease::election::Lease;
use crate::model::{Action, Handoff, Issue, IssueKey, Login, Marker, Session, Write};
use crate::wording::Ending;

/// Whether this handoff uses up one of the issue's attempts. `by` is the session that asks for it.
pub fn is_giving_up(action: Action, by: &Session) -> bool {
    action == Action::Release && by.is_unattended() && !by.met_outage
}

/// A model that has just handed an issue off may call again, in the same words or in others. With no number, it then
/// means that issue and no other. `last_digest` is of the handoff that was stored for it.
pub fn is_about_last_handoff(caller: &Session, last_digest: Option<&str>, ending: &Ending<'_>) -> bool {
    let is_same_turn = caller.handed_off_this_turn && !caller.id.is_anonymous();
    is_same_turn || last_digest == Some(&ending.digest())
}

/// A model that repeats a `close` may well reword it. But an issue that was reopened needs a new one.
pub fn is_repeat(earlier: &Write, ending: &Ending<'_>, issue: &Issue) -> bool {
    if ending.action != Action::Close {
        return earlier.record.digest == ending.digest();
    }
    matches!(earlier.record.marker, Marker::Handoff { action: Action::Close, .. }) && !issue.is_open
}

/// With no claim, only an issue that is assigned to the token's user and that nobody holds may be handed off.
pub fn check_allowed_without_claim(thread: &Thread) -> Result<()> {
    let Thread { key, issue, discussion } = thread;
    if issue.is_pull_request() {
        return Err(not_an_issue(key));
    }
    let problem = match discussion.leases.holder() {
        Some(holder) => format!("another worker ({}) holds {key}", holder.author),
        None if issue.is_assigned_to(&discussion.me) => return Ok(()),
        None => format!("{key} is not claimed here, nor assigned to {}", discussion.me),
    };
    Err(Error::new(Code::NoClaim, problem).hint("Hand off only an issue that issue_claim gave you."))
}

pub fn not_an_issue(issue: &IssueKey) -> Error {
    Error::new(Code::InvalidArgument, format!("{issue} is a pull request, not an issue"))
        .hint("Give the number of the issue that it belongs to.")
}

/// A pull request that ended before the claim began cannot hold the claim's work, yet its merge would close the issue
/// at once. `seconds_held` is `None` where there is no claim. `now` is on the forge's clock.
pub fn ended_before_claim(pull: &Issue, seconds_held: Option<i64>, now: Timestamp) -> bool {
    match (pull.closed_at, seconds_held) {
        (None, _) => false,
        (Some(_), None) => true,
        (Some(closed_at), Some(seconds_held)) => now.duration_since(closed_at).as_secs() > seconds_held + 1,
    }
}

/// Letting go must work even on an issue that takes no more comments.
pub fn may_go_without_comment(action: Action, issue: &Issue) -> bool {
    matches!(action, Action::Release | Action::Block) || !issue.is_open
}

/// Who is unassigned by a handoff. `lease` is ours, where one stands.
pub fn assignees_leaving(plan: &Handoff, thread: &Thread, lease: Option<&Lease>) -> Vec<Login> {
    if matches!(plan.action, Action::Close | Action::Review) {
        return Vec::new();
    }
    let person_assigned_us = lease.is_some_and(|lease| lease.marker.assigned_before);
    let we_stay = person_assigned_us && plan.action != Action::Reassign;
    let mut leaving = workers_assigned(thread, we_stay);
    leaving.retain(|login| Some(login) != plan.assignee.as_ref());
    leaving
}

/// Who is unassigned by `release --force`.
pub fn assignees_forced_out(thread: &Thread) -> Vec<Login> {
    workers_assigned(thread, thread.discussion.leases.was_assigned_before(&thread.discussion.me))
}

/// Other workers count too: a rival that saw our claim too late has assigned itself, and writes nothing once it knows.
fn workers_assigned(thread: &Thread, we_stay: bool) -> Vec<Login> {
    let other_workers = thread.discussion.leases.assignees_to_remove();
    let mut logins = Vec::new();
    for login in thread.issue.assignees() {
        let is_leaving = if *login == thread.discussion.me { !we_stay } else { other_workers.contains(login) };
        if is_leaving {
            logins.push(login.clone());
        }
    }
    logins
}
