//! The holder's check before it writes, and the renewal that rides on it.

use rules::change::{Change, Why};
use rules::lease::discussion::Thread;
use rules::lease::election::Lease;
use rules::lease::late_marks::{bid_that_lost_to_handoff, late_marks};
use rules::lease::renewal::{is_check_due, is_look_fresh, needs_edit, put_off_next_try};
use rules::lease::standing::{LabelChanges, Ousted, Standing, standing};
use rules::model::{Claim, ClaimMarker, IssueKey, Loss};

use super::acquire::Election;
use super::claims::{Claims, WRITE_WINDOW};
use super::holding;
use super::lock::IssueLock;
use crate::error::{Code, Error, Result, Tolerate};
use crate::lookup::read_thread;
use jiff::SignedDuration;
use rules::budget::is_worth_an_edit;

pub(super) struct Fenced {
    pub thread: Thread,
    /// Ours, where one stands. A closed issue needs none.
    pub lease: Option<Lease>,
    /// Our handoff got all the way through, though we never heard so.
    pub is_handed_off: bool,
}

impl Claims<'_> {
    /// Passes only while the issue is ours, and claims it again if the lease has lapsed. Otherwise the claim ends, and
    /// the error is `claim_lost`.
    pub(super) async fn fence(&self, lock: &IssueLock, claim: &mut Claim, labels: LabelChanges) -> Result<Fenced> {
        let mut thread = match read_thread(self.forge, &claim.issue).await {
            Err(error) if self.is_hopeless(&error, &claim.issue.repo).await => {
                return Err(self.lose(claim, &format!("the issue is gone ({error})")));
            }
            other => other?,
        };
        let leases = thread.discussion.leases.clone();
        let lease = match standing(claim, self.queue_of(claim), &thread.issue, &leases, labels) {
            Standing::HandedOff => return Ok(Fenced { thread, lease: None, is_handed_off: true }),
            Standing::Lost(ousted) => return Err(self.give_up(lock, claim, &thread, &ousted).await),
            Standing::Holds(lease) => {
                self.confirm(claim, lease, leases.now)?;
                self.delete_spare_bids(lock, claim, &thread.discussion).await?;
                Some(lease.clone())
            }
            Standing::Lapsed if thread.issue.is_open => Some(self.claim_again(lock, claim, &mut thread).await?),
            Standing::Lapsed => leases.leader().filter(|lease| lease.is(&claim.nonce)).cloned(),
        };
        self.delete_duplicates(lock, &thread.discussion).await?;
        Ok(Fenced { thread, lease, is_handed_off: false })
    }

    async fn claim_again(&self, lock: &IssueLock, claim: &mut Claim, thread: &mut Thread) -> Result<Lease> {
        match self.elect(lock, claim, &mut thread.discussion).await.tolerate(&[Code::Locked])? {
            Some(Election::Won(lease)) => Ok(*lease),
            Some(Election::Lost { .. }) => Err(self.lose(claim, "it expired, and another worker has claimed it")),
            None => Err(self.lose(claim, "it expired, and the issue takes no more comments")),
        }
    }

    /// The fence, then a renewal if one is due or the claim comment is out of date. A closed issue is not renewed.
    pub async fn check_and_renew(&self, lock: &IssueLock, claim: &mut Claim) -> Result<Thread> {
        let steps = async {
            let Fenced { thread, lease, .. } = self.fence(lock, claim, LabelChanges::Untouched).await?;
            let used = self.used_by(&claim.issue, &claim.nonce)?.unwrap_or_default();
            let missing = used - thread.discussion.leases.shown_by(&claim.nonce);
            let is_bill_due = is_worth_an_edit(missing, self.queue_of(claim));
            if let Some(lease) = lease
                && thread.issue.is_open
                && (is_bill_due || needs_edit(claim, &lease, &thread.discussion, self.env.now()))
            {
                self.renew(lock, claim, &lease).await?;
            }
            Ok(thread)
        };
        self.forge.pace().within(WRITE_WINDOW, steps).await
    }

    async fn renew(&self, lock: &IssueLock, claim: &mut Claim, lease: &Lease) -> Result<()> {
        let length = self.queue_of(claim).lease_seconds;
        let marker = ClaimMarker { lease: length, attempts: claim.attempts, ..lease.marker.clone() };
        match self.edit_lease(lock, claim, lease, marker, Why::Renewal).await? {
            Some(renewed) => self.confirm(claim, &renewed, renewed.updated_at),
            // The next fence finds the comment gone, and claims again.
            None => Ok(()),
        }
    }

    /// For writes other than a handoff, where a recent look will do.
    pub(super) async fn check_unless_fresh(&self, lock: &IssueLock, claim: &mut Claim) -> Result<()> {
        if !is_look_fresh(claim, self.env.now()) {
            self.check_and_renew(lock, claim).await?;
        }
        Ok(())
    }

    /// What a hook does for a claim of a session at work, unless another call is at it.
    pub async fn keep_alive(&self, issue: &IssueKey) -> Result<()> {
        let Some(lock) = IssueLock::try_take(self.env, issue)? else { return Ok(()) };
        let Some(mut claim) = self.env.read(|tx| tx.held_claim(issue))? else { return Ok(()) };
        // If another claim has used up the hook's time, this one stays due for the next hook.
        let has_time = self.forge.pace().time_left(SignedDuration::ZERO).is_ok();
        if !has_time || !is_check_due(&claim, self.env.now()) {
            return Ok(());
        }
        let checked = self.check_and_renew(&lock, &mut claim).await;
        let queue = self.queue_of(&claim);
        self.env.write(|tx| tx.update_claim(&mut claim, |claim| put_off_next_try(claim, queue, tx.now)))?;
        checked.map(drop)
    }

    async fn take_back_late_marks(&self, lock: &IssueLock, claim: &Claim, thread: &Thread) -> Result<()> {
        let Some(bid_at) = bid_that_lost_to_handoff(claim, thread) else { return Ok(()) };
        let label = claim.in_progress_label(self.queue_of(claim));
        let marks = late_marks(thread, &self.forge.timeline(&claim.issue).await?, label, bid_at);
        if marks.has_assignee {
            let me = std::slice::from_ref(&thread.discussion.me);
            self.outbox.send(lock, Change::Unassign(me), Why::LostClaim).await?;
        }
        if marks.has_label {
            self.outbox.send(lock, Change::RemoveLabel(label), Why::LostClaim).await?;
        }
        Ok(())
    }

    /// Ends our lease, where it could still count, and removes only what nobody else will. Gives the caller's error.
    pub(super) async fn give_up(&self, lock: &IssueLock, claim: &Claim, thread: &Thread, ousted: &Ousted) -> Error {
        let label = claim.in_progress_label(self.queue_of(claim));
        if *ousted == Ousted::Closed
            && thread.issue.has_label(label)
            && let Err(error) = self.outbox.send(lock, Change::RemoveLabel(label), Why::LostClaim).await
        {
            self.env.warn(format!("{} is closed, and keeps its in-progress label: {error}", claim.issue));
        }
        if let Err(error) = self.take_back_late_marks(lock, claim, thread).await {
            self.env.warn(format!("{} may keep our label and assignee: {error}", claim.issue));
        }
        for lease in thread.discussion.leases.still_counting(&claim.nonce) {
            let marker = ousted.last_marker(claim, lease);
            if let Err(error) = self.edit_lease(lock, claim, lease, marker, Why::LostClaim).await {
                self.env.warn(format!("the lease on {} is left to expire: {error}", claim.issue));
            }
        }
        let loss = Loss { was_closed: *ousted == Ousted::Closed, ..Loss::new(&claim.issue, ousted.to_string()) };
        let lost = self.env.write(|tx| {
            tx.update_account(&claim.issue, |account| account.fresh_budget_due |= *ousted == Ousted::Paused)?;
            holding::lose(tx, claim, loss)
        });
        error_of(lost)
    }

    /// Ends the claim in the database alone. Gives the error for the caller.
    fn lose(&self, claim: &Claim, reason: &str) -> Error {
        error_of(self.env.write(|tx| holding::lose(tx, claim, Loss::new(&claim.issue, reason))))
    }
}

fn error_of(lost: Result<Loss>) -> Error {
    match lost {
        Ok(loss) => loss.error(),
        Err(database_error) => database_error,
    }
}
