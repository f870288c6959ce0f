//! Frees a claim by hand.

use rules::access::Target;
use rules::change::{Change, Why};
use rules::handoff::assignees_forced_out;
use rules::lease::discussion::Discussion;
use rules::model::{Action, Bill, BillsByModel, Claim, ClaimMarker, IssueKey, LeaseState, Loss, Marker, Stage, Write};
use rules::setback::may_be_issues_own;
use rules::text;
use rules::wording::{self, Ending};

use super::claims::RELEASE;
use super::courier::{Courier, drop_write};
use super::holding;
use super::lock::IssueLock;
use crate::error::{Code, Error, Result};
use crate::lookup::read_thread;
use crate::store::Tx;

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
        if let Err(error) = self.send_stored(lock).await {
            let force = format!("hermes issues release {} --force", issue.number.0);
            let hint = format!("An earlier write to {issue} is stuck. `{force}` drops it, and frees the issue.");
            return Err(if may_be_issues_own(&error) { error.hint(hint) } else { error });
        }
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

    /// Frees anyone's claim, or an in-progress label with no claim behind it. A claim of this profile always ends, even
    /// if the forge takes no write at all.
    pub async fn force_release(&self, lock: &IssueLock, target: &Target) -> Result<Released> {
        // Withdrawing a half-made claim frees nothing if another worker has won the issue.
        let is_half_made = self.env.read(|tx| tx.half_made_claim(lock.issue()))?.is_some();
        if let Ok(released) = self.release(lock).await
            && !is_half_made
        {
            return Ok(released);
        }
        let Forgotten { claim, dropped_writes } = self.env.write(|tx| forget(tx, lock.issue()))?;
        let mut released = match self.free_on_forge(lock, target, claim.as_ref()).await {
            Ok(released) => released,
            Err(error) if claim.is_some() || dropped_writes > 0 => {
                let forge = self.env.forge_name();
                let warning = format!("It is free here. On {forge}, any lease is left to expire: {error}");
                Released { warning: Some(warning), ..Released::default() }
            }
            Err(error) => return Err(error),
        };
        if dropped_writes > 0 {
            let dropped = format!("Dropped: {}.", text::count(dropped_writes, "unsent write"));
            released.warning = Some(match released.warning {
                Some(other) => format!("{dropped} {other}"),
                None => dropped,
            });
        }
        Ok(released)
    }

    /// Posts a released claim of the next generation, which outranks the holder's without editing anyone's comment.
    async fn free_on_forge(&self, lock: &IssueLock, target: &Target, ours: Option<&Claim>) -> Result<Released> {
        let thread = read_thread(self.forge, lock.issue()).await?;
        let queue = target.queue_of_thread(self.claims.settings, &thread)?;
        let Discussion { leases, me, .. } = &thread.discussion;
        let label = ours.map_or(&queue.in_progress_label, |claim| claim.in_progress_label(queue));
        if leases.holder().is_none() && !thread.issue.has_label(label) {
            return Ok(Released { was_free: ours.is_none(), ..Released::default() });
        }
        let outbox = self.claims.outbox;
        outbox.send(lock, Change::Unassign(&assignees_forced_out(&thread)), Why::ForcedRelease).await?;
        outbox.send(lock, Change::RemoveLabel(label), Why::ForcedRelease).await?;
        let marker = Marker::Claim(ClaimMarker {
            nonce: self.env.nonce(),
            generation: leases.next_generation(),
            lease: queue.lease_seconds,
            state: LeaseState::Released,
            attempts: 0,
            renewals: 0,
            assigned_before: leases.was_assigned_before(me),
            used: Some(Bill::default()),
            earlier: Vec::new(),
            models: BillsByModel::new(),
            release: Some(RELEASE.into()),
            word_rounds: None,
            handed_in: None,
        });
        let ending = Ending::new(Action::Release, wording::RELEASED_BY_HAND);
        let text = wording::handoff(&ending, None, self.forge.scrubber())?;
        let refusal = match outbox.comment(lock, &text, &marker, Why::ForcedRelease).await {
            Ok(comment) => return Ok(Released { url: Some(comment.url), ..Released::default() }),
            Err(refusal) => refusal,
        };

        // With no new comment, only a lease of our own can be ended.
        let mut warning = format!("No comment could be posted: {refusal}");
        match (leases.holder(), ours) {
            (Some(lease), Some(claim)) if lease.is(&claim.nonce) => {
                let marker = ClaimMarker { state: LeaseState::Released, attempts: 0, ..lease.marker.clone() };
                self.claims.edit_lease(lock, claim, lease, marker, Why::ForcedRelease).await?;
            }
            (Some(_), _) => {
                warning += ". The lease stands until its holder sees that the label is gone, or it expires."
            }
            (None, _) => {}
        }
        Ok(Released { warning: Some(warning), ..Released::default() })
    }
}

struct Forgotten {
    claim: Option<Claim>,
    /// Without the release that has just failed.
    dropped_writes: usize,
}

/// Ends all that this profile has under way on an issue.
fn forget(tx: &Tx<'_>, issue: &IssueKey) -> Result<Forgotten> {
    let release_by_hand = Ending::new(Action::Release, wording::RELEASED_BY_HAND).digest();
    let mut dropped_writes = 0;
    for mut write in tx.writes_on(issue)?.into_iter().filter(Write::is_unsent) {
        if write.record.digest != release_by_hand {
            dropped_writes += 1;
        }
        drop_write(tx, &mut write)?;
    }
    tx.clear_setback(issue)?;
    let claim = tx.claim(issue)?;
    if let Some(claim) = &claim {
        holding::end(tx, claim, Action::Release.state())?;
        holding::tell_of_loss(tx, claim, Loss::new(issue, "it was released by hand"))?;
    }
    Ok(Forgotten { claim, dropped_writes })
}
