//! Sessions, and the claims that they hold.

use super::{HOUR, at, key};
use crate::access::Holding;
use crate::model::*;

/// Two runs of one cron job, and one of another.
pub const RUN: &str = "cron_a_20270101_000000";
pub const LATER_RUN: &str = "cron_a_20270101_000300";
pub const OTHER_JOBS_RUN: &str = "cron_b_20270101_000000";

pub fn session(id: &str) -> Session {
    Session { id: SessionId::new(id), active_at: at(0), ..Default::default() }
}

pub fn caller(id: &str) -> Caller {
    Caller::of(&session(id), None)
}

/// A subagent of the session `chat`.
pub fn subagent(id: &str, has_claimed: bool) -> Caller {
    let id = SessionId::new(id);
    let claimant = has_claimed.then(|| id.clone());
    Caller::of(&session("chat"), Some(Subagent { id, started_at: at(0), claimant }))
}

pub fn claim(number: u32, session: &str) -> Claim {
    Claim {
        issue: key(number),
        queue: "default".into(),
        stage: Stage::Held,
        session: Some(SessionId::new(session)),
        bound_at: at(0),
        claimed_at: at(0),
        nonce: Nonce::new("me"),
        label: None,
        comment: Some(CommentId(1)),
        attempts: 0,
        looked_at: at(0),
        renew_at: at(HOUR / 3),
        expires_at: at(HOUR),
        status: None,
        record: ClaimRecord::default(),
    }
}

/// Made by a subagent of the session `chat`, and not by that session itself.
pub fn subagents_claim(number: u32, subagent: &str) -> Claim {
    let mut claim = claim(number, "chat");
    claim.record.subagents.push(SessionId::new(subagent));
    claim.record.only_subagents = true;
    claim
}

pub fn holding(claim: Claim) -> Holding {
    Holding { holder: session(claim.session.as_ref().unwrap().as_str()), claim, has_setback: false }
}
