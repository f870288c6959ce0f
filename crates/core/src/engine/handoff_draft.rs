//! Stores a handoff. From then on the claim is leaving: no session holds it, and any call that can reach the forge
//! finishes the job.

use rules::model::{
    Action, Caller, Handoff, IssueKey, Loss, Marker, Nonce, Purpose, SessionId, Stage, Write, WriteRecord,
};
use rules::pick::attempts::{AttemptsAfter, attempts_after_handoff};
use rules::settings::Queue;
use rules::text::Scrubber;
use rules::wording::{self, Ending};

use super::holding;
use crate::error::{Code, Error, Result};
use crate::store::Tx;

pub struct HandoffDraft<'a> {
    pub issue: &'a IssueKey,
    pub queue: &'a Queue,
    pub caller: &'a Caller,
    pub decided_by: DecidedBy,
    pub ending: Ending<'a>,
    /// For the journal, which must not get a model's words. `None` is the summary, where that is our own.
    pub reason: Option<&'a str>,
    pub id: Nonce,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum DecidedBy {
    /// It called `issue_handoff`.
    Caller,
    /// The caller's tokens have used it up.
    Budget,
    /// The plugin's own rules, or `hermes issues release`. Whoever holds the claim loses it.
    Others,
}

impl HandoffDraft<'_> {
    pub fn store(self, tx: &Tx<'_>, scrubber: Scrubber<'_>) -> Result<Write> {
        let Self { issue, queue, caller, decided_by, ending, reason, id } = self;
        let mut reason = reason.unwrap_or(ending.summary).to_owned();
        let claim = tx.claim(issue)?;
        if claim.as_ref().is_some_and(|claim| claim.stage == Stage::Leaving) {
            let problem = format!("{issue} is being handed off already");
            return Err(Error::new(Code::NoClaim, problem).hint("Stop working on it."));
        }

        // Of the handoff as it was asked for, so that a repeat is known even if it turns into a `block` below.
        let digest = ending.digest();
        let asked_by = if decided_by == DecidedBy::Caller { Some(tx.session(&caller.session())?) } else { None };
        let used = claim.as_ref().map_or(0, |claim| claim.attempts);
        let last_summary;
        let attempts_after = attempts_after_handoff(ending.action, asked_by.as_ref(), used, queue);
        let out_of_attempts = matches!(attempts_after, AttemptsAfter::RanOut(_));
        let (ending, attempts) = match attempts_after {
            AttemptsAfter::Used(attempts) => (ending, attempts),
            AttemptsAfter::RanOut(failed) => {
                reason = format!("attempt {failed} was the last: {reason}");
                last_summary = format!("{}\n\n{}", wording::out_of_attempts(failed, queue), ending.summary);
                (Ending::new(Action::Block, &last_summary), 0)
            }
        };

        let action = ending.action;
        let what = if action == Action::Block { "paused" } else { &action.state().replace('_', " ") };
        tx.note_decision(issue, caller, what, &scrubber.scrub(&reason))?;
        let bill = tx.bill(issue)?;
        let tokens = bill.tokens;
        let is_quiet = ending.is_quiet;
        let record = WriteRecord {
            purpose: Purpose::Handoff(Handoff { action, assignee: ending.assignee.cloned(), tokens, attempts }),
            queue: queue.name.clone(),
            claim: claim.as_ref().map(|claim| claim.nonce.clone()),
            session: if decided_by == DecidedBy::Others { SessionId::default() } else { caller.session() },
            asked_by: Some(caller.clone()),
            digest,
            text: if is_quiet { None } else { Some(wording::handoff(&ending, Some(bill), scrubber)?) },
            marker: Marker::Handoff {
                id,
                action,
                pr: ending.pull_request.or(claim.as_ref().and_then(|claim| claim.record.pull)),
                out_of_attempts,
                waits_for: ending.waits_for,
            },
            tried_at: None,
            url: None,
        };
        if let Some(mut claim) = claim {
            let is_by_outsider = decided_by == DecidedBy::Caller && claim.session != Some(caller.session());
            if is_by_outsider || decided_by == DecidedBy::Others {
                holding::tell_of_loss(tx, &claim, Loss::new(issue, "it was handed off from outside this session"))?;
                // Taking the queue's label off stops the holder. It does not stop others from tidying up.
                tx.update_claim(&mut claim, |claim| claim.record.queue_labels = Some(Vec::new()))?;
            }
            tx.update_claim(&mut claim, |claim| claim.stage = Stage::Leaving)?;
        }
        if decided_by != DecidedBy::Others {
            remember_as_last(tx, caller, issue)?;
        }
        tx.add_write(issue, record)
    }
}

/// So that a repeated call is known for one, and the rest of the turn is billed to the issue.
fn remember_as_last(tx: &Tx<'_>, caller: &Caller, issue: &IssueKey) -> Result<()> {
    tx.update_session(&caller.session(), |session| session.left_this_turn = Some(issue.clone()))?;
    tx.update_session(&caller.claimant(), |claimant| {
        claimant.left_this_turn = Some(issue.clone());
        claimant.last_handoff = Some(issue.clone());
        claimant.handed_off_this_turn = true;
        claimant.lost = None;
    })
}
