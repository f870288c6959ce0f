//! This profile's claims on the forge. `acquire.rs` wins one, `fence.rs` keeps it, and `release.rs` frees one by force.

use jiff::{SignedDuration, Timestamp};
use rules::change::{Applied, Change, Why};
use rules::lease::bills::checkpoints_after;
use rules::lease::discussion::Discussion;
use rules::lease::election::{GRACE, Lease};
use rules::lease::models;
use rules::lease::renewal::note_lease;
use rules::model::{Account, Bill, Claim, ClaimMarker, IssueKey, Marker, Nonce, Repo};
use rules::settings::{Queue, Settings};
use rules::text::Post;
use rules::wording;

use super::lock::IssueLock;
use super::outbox::Outbox;
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::forge::Forge;

/// This build's version, which each claim names.
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");
/// Writes that rest on a look at the lease must land within its grace.
pub const WRITE_WINDOW: SignedDuration = SignedDuration::from_secs(GRACE.as_secs() - 5);

#[derive(Clone, Copy)]
pub struct Claims<'a> {
    pub(super) env: &'a Env<'a>,
    pub(super) settings: &'a Settings,
    pub(super) forge: &'a dyn Forge,
    pub(super) outbox: Outbox<'a>,
}

impl<'a> Claims<'a> {
    pub fn new(env: &'a Env<'a>, settings: &'a Settings, forge: &'a dyn Forge, outbox: Outbox<'a>) -> Self {
        Self { env, settings, forge, outbox }
    }

    pub(super) fn queue_of(&self, claim: &Claim) -> &'a Queue {
        self.settings.queue_of_work(&claim.queue)
    }

    /// Records a lease that the forge showed as ours at its time `seen_at`.
    pub(super) fn confirm(&self, claim: &mut Claim, lease: &Lease, seen_at: Timestamp) -> Result<()> {
        let forge_now = seen_at.max(self.forge.pace().now());
        self.env.write(|tx| tx.update_claim(claim, |claim| note_lease(claim, lease, forge_now, tx.now)))
    }

    /// Rewrites our claim comment, which also renews the lease. `None` if the comment was deleted.
    pub(super) async fn edit_lease(
        &self,
        lock: &IssueLock,
        claim: &Claim,
        lease: &Lease,
        marker: ClaimMarker,
        why: Why,
    ) -> Result<Option<Lease>> {
        let marker = ClaimMarker { word_rounds: claim.record.word_rounds, ..marker };
        self.edit_claim_comment(lock, &wording::claim(claim.status.as_ref()), lease, marker, why).await
    }

    /// Every edit brings the claim's bill up to date.
    pub(super) async fn edit_claim_comment(
        &self,
        lock: &IssueLock,
        text: &Post,
        lease: &Lease,
        mut marker: ClaimMarker,
        why: Why,
    ) -> Result<Option<Lease>> {
        let (account, total) = self.env.read(|tx| Ok((tx.account(lock.issue())?, tx.bills_by_model(lock.issue())?)))?;
        let used = account.used_by(&marker.nonce, total.values().copied().sum());
        marker.renewals = marker.renewals.wrapping_add(1);
        if let Some(used) = used {
            marker.used = account.bill_to_show(used, marker.used);
            marker.models = models::to_show(&total, &account.models_before_last_claim);
        }
        marker.earlier = checkpoints_after(lease, self.forge.pace().now());
        let edit = Change::EditComment { id: lease.comment, text, marker: &Marker::Claim(marker.clone()) };
        let Applied::Comment(edited) = self.outbox.send(lock, edit, why).await? else { return Ok(None) };
        if let Some(used) = used {
            let note = |account: &mut Account| {
                account.last_claim = Some(marker.nonce.clone());
                account.note_shown(used);
            };
            self.env.write(|tx| tx.update_account(lock.issue(), note))?;
        }
        Ok(Some(Lease { updated_at: edited.updated_at, marker, ..lease.clone() }))
    }

    /// What the marker of this claim should show. `None` for a claim that has not been won.
    pub(super) fn used_by(&self, issue: &IssueKey, claim: &Nonce) -> Result<Option<Bill>> {
        self.env.read(|tx| Ok(tx.account(issue)?.used_by(claim, tx.bill(issue)?)))
    }

    /// Deletes our claim comments, all but the one that won.
    pub(super) async fn delete_spare_bids(&self, lock: &IssueLock, claim: &Claim, seen: &Discussion) -> Result<()> {
        for bid in seen.leases.of(&claim.nonce) {
            if Some(bid.comment) != claim.comment {
                self.outbox.send(lock, Change::DeleteComment(bid.comment), Why::SpareComment).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn delete_duplicates(&self, lock: &IssueLock, seen: &Discussion) -> Result<()> {
        for comment in seen.duplicates() {
            self.outbox.send(lock, Change::DeleteComment(comment), Why::SpareComment).await?;
        }
        Ok(())
    }

    /// Whether the same request will fail for ever. A 404 also comes from a token that has lost the whole repository,
    /// and that can be mended.
    pub(super) async fn is_hopeless(&self, error: &Error, repo: &Repo) -> bool {
        error.code.is_final() && (error.code != Code::NotFound || self.forge.repository(repo).await.is_ok())
    }
}
