//! Frees a claim by hand.

use rules::access::Target;
use rules::change::{Change, Why};
use rules::handoff::assignees_forced_out;
use rules::lease::discussion::Discussion;
use rules::model::{Action, ClaimMarker, LeaseState, Marker, Stage};
use rules::wording::{self, Ending};

use super::courier::Courier;
use super::lock::IssueLock;
use crate::error::{Code, Error, Result, Tolerate};
use crate::lookup::read_thread;

#[derive(Default)]
pub struct Released {
    /// There was nothing to free.
    pub was_free: bool,
    /// Of the comment that says so.
    pub url: Option<String>,
    pub warning: Option<String>,
}

impl Courier<'_> {
    /// Frees a claim of this profile, whichever session has it.
    pub async fn release(&self, lock: &IssueLock) -> Result<Released> {
        let issue = lock.issue();
        self.send_stored(lock).await?;
        match self.env.read(|tx| tx.claim(issue))? {
            Some(held) if held.stage == Stage::Held => {
                let sent = self.end_claim(lock, &held, Action::Release, wording::RELEASED_BY_HAND).await?;
                Ok(Released { was_free: false, url: sent.write.record.url, warning: sent.warning })
            }
            Some(half_made) if half_made.stage == Stage::Claiming => {
                self.claims.withdraw(lock, &half_made, &read_thread(self.forge, issue).await?).await?;
                Ok(Released::default())
            }
            _ => Err(Error::new(Code::NoClaim, format!("this profile does not hold {issue}"))
                .hint(format!("`hermes issues release {} --force` frees it whoever has it.", issue.number.0))),
        }
    }

    /// Frees anyone's claim, or an in-progress label with no claim behind it.
    pub async fn force_release(&self, lock: &IssueLock, target: &Target) -> Result<Released> {
        match self.release(lock).await {
            Err(error) if matches!(error.code, Code::NoClaim | Code::ClaimLost) => {
                self.free_on_forge(lock, target).await
            }
            released => released,
        }
    }

    /// Posts a released claim of the next generation, which outranks the holder's without editing anyone's comment.
    async fn free_on_forge(&self, lock: &IssueLock, target: &Target) -> Result<Released> {
        let thread = read_thread(self.forge, lock.issue()).await?;
        let queue = target.queue_of_thread(self.claims.settings, &thread)?;
        let Discussion { leases, me, .. } = &thread.discussion;
        if leases.holder().is_none() && !thread.issue.has_label(&queue.in_progress_label) {
            return Ok(Released { was_free: true, ..Released::default() });
        }
        let outbox = self.claims.outbox;
        outbox.send(lock, Change::Unassign(&assignees_forced_out(&thread)), Why::ForcedRelease).await?;
        outbox.send(lock, Change::RemoveLabel(&queue.in_progress_label), Why::ForcedRelease).await?;
        let marker = Marker::Claim(ClaimMarker {
            nonce: self.env.nonce(),
            generation: leases.next_generation(),
            lease: queue.lease_seconds,
            state: LeaseState::Released,
            attempts: 0,
            renewals: 0,
            assigned_before: leases.was_assigned_before(me),
        });
        let ending = Ending::new(Action::Release, wording::RELEASED_BY_HAND);
        let text = wording::handoff(&ending, None, self.forge.scrubber())?;
        let posted = outbox.comment(lock, &text, &marker, Why::ForcedRelease).await.tolerate(&[Code::Locked])?;
        Ok(Released { url: posted.map(|comment| comment.url), ..Released::default() })
    }
}
