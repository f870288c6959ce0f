//! Claims within one profile: which claim a caller means, whether it may act on it, and who must stop when it is lost.

mod resolve;
mod target;

use jiff::{SignedDuration, Timestamp};

pub use self::resolve::resolve;
pub use self::target::{Target, review_queues};
use crate::error::{Code, Error};
use crate::model::{Caller, Claim, IssueKey, Session, SessionId, Stage, Subagent};
use crate::settings::Queue;

/// A session that has been quiet for this long may have its claim taken by another that names the issue.
const IDLE: SignedDuration = SignedDuration::from_mins(10);
const KEEP_AWAY: SignedDuration = SignedDuration::from_mins(30);

/// A claim, with the session that holds it.
pub struct Holding {
    pub claim: Claim,
    pub holder: Session,
}

/// Whether the caller made this claim. A subagent that has made none shares those that its parent made.
pub fn is_own(caller: &Caller, claim: &Claim) -> bool {
    if claim.session != Some(caller.session()) {
        return false;
    }
    match caller.subagent() {
        Some(Subagent { claimant: Some(claimant), .. }) => claim.record.subagents.contains(claimant),
        _ => !claim.record.only_subagents,
    }
}

/// The claim that the caller is working on. `of_session` has its session's claims, the latest first.
pub fn current_claim<'a>(caller: &Caller, of_session: &'a [Claim]) -> Option<&'a Claim> {
    let own = of_session.iter().find(|claim| is_own(caller, claim));
    // What a subagent has left unfinished falls to the session, and never to another subagent.
    if caller.subagent().is_some() { own } else { own.or(of_session.first()) }
}

/// The claim that the caller's tokens count toward. With `None` they wait for the rest of the turn to decide.
pub fn billed_claim<'a>(caller: &Caller, of_session: &'a [Claim]) -> Option<&'a Claim> {
    let current = current_claim(caller, of_session);
    match caller.subagent() {
        // One that was started for a claim helps with it. One that was started earlier may be about to claim another.
        Some(subagent @ Subagent { claimant: None, .. }) if current.is_none() => {
            of_session.iter().find(|claim| claim.bound_at < subagent.started_at)
        }
        _ => current,
    }
}

/// Whether a claim of `holder` is the session's own, or may pass to it when it names the issue.
pub fn is_free_for(holder: &Session, session: &SessionId, now: Timestamp) -> bool {
    let is_same_job = holder.id.is_cron() && holder.id.cron_job() == session.cron_job();
    let has_left = holder.ended || now >= holder.active_at + IDLE;
    holder.id == *session || holder.id.is_anonymous() || is_same_job || has_left
}

/// Whether an earlier cron run has left this claim for `run` to resume.
pub fn is_left_for(holding: &Holding, queue: &Queue, run: &SessionId, now: Timestamp) -> bool {
    // A claim with no session was made in order to pause its issue, and that was cut short.
    let is_unattended = holding.claim.session.as_ref().is_none_or(SessionId::is_cron);
    run.is_cron() && is_unattended && holding.claim.queue == queue.name && is_free_for(&holding.holder, run, now)
}

/// Makes the claim the caller's, and its session's current one. `latest_other` is when that session last got a claim.
pub fn bind(claim: &mut Claim, caller: &Caller, latest_other: Option<Timestamp>, now: Timestamp) {
    let is_new_to_session = claim.session != Some(caller.session());
    if is_new_to_session {
        claim.record.subagents.clear();
        claim.record.only_subagents = true;
    }
    match caller.subagent() {
        Some(subagent) if claim.record.subagents.contains(&subagent.id) => {}
        Some(subagent) => claim.record.subagents.push(subagent.id.clone()),
        None => claim.record.only_subagents = false,
    }
    // Strictly after the session's other claims, however coarse the clock.
    claim.bound_at = match latest_other {
        Some(latest) => now.max(latest + SignedDuration::from_millis(1)),
        None => now,
    };
    claim.session = Some(caller.session());
    claim.record.is_held_for_event = matches!(caller, Caller::Event(_));
    if claim.stage == Stage::Claiming {
        claim.stage = Stage::Held;
    }
}

/// Whether the whole session must stop when this claim is lost or out of budget. `of_session` has its claims. A
/// subagent of an unattended session always stops with a claim that it made.
pub fn must_session_stop(holder: &Session, ending: &Claim, of_session: &[Claim]) -> bool {
    let has_other_work = of_session.iter().any(|other| other.issue != ending.issue);
    holder.is_unattended() && !(ending.record.only_subagents && has_other_work)
}

/// The issue that auto-pick must not give this session: a person who stops a worker does not want it straight back.
pub fn just_lost(session: &Session, now: Timestamp) -> Option<&IssueKey> {
    let loss = session.lost.as_ref()?;
    if now < session.lost_at? + KEEP_AWAY { Some(&loss.issue) } else { None }
}

pub fn held_elsewhere(issue: &IssueKey) -> Error {
    Error::new(Code::ClaimHeld, format!("another session of this profile is working on {issue}")).hint(format!(
        "Call issue_claim with no number for another issue. If the user wants this one, call issue_claim with \
         `issue_number` and `take_over: true`, or run `hermes issues release {}`.",
        issue.number.0
    ))
}
