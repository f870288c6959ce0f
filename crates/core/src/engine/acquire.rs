//! Winning an issue: bid, wait, count, and only then label and assign. Each step can be taken up again by a later call.

use jiff::{SignedDuration, Timestamp};
use rules::change::Change;
use rules::lease::discussion::{Discussion, Thread};
use rules::lease::election::{Ballot, GRACE, Lease};
use rules::model::{Claim, ClaimMarker, ClaimRecord, CommentId, LeaseState, Login, Marker, Stage};
use rules::settings::Queue;
use rules::{text, wording};

use super::{Worker, holding};
use crate::error::{Code, Error, Result, Tolerate};
use crate::forge::{Forge, IssueReader};
use crate::lookup::read_discussion;

/// Between reads that do not show our own comment yet.
const READ_PAUSES_MS: [i64; 7] = [500, 1000, 2000, 4000, 8000, 8000, 8000];
/// GitHub's times are cut to the second.
const CLOCK_STEP: SignedDuration = SignedDuration::from_secs(1);
/// Writes that rest on a look at the lease must land within its grace.
pub const WRITE_WINDOW: SignedDuration = SignedDuration::from_secs(GRACE.as_secs() - 5);

pub enum Election {
    Won(Lease),
    Lost { rivals_ahead: usize },
}

pub enum Acquired {
    /// Labelled and assigned, and not yet bound to a session.
    Won {
        claim: Box<Claim>,
        assigned: bool,
    },
    Lost {
        rivals_ahead: usize,
    },
}

impl Worker<'_> {
    /// For an issue that was just found eligible.
    pub async fn acquire(&self, queue: &Queue, thread: &mut Thread, attempts: u32) -> Result<Acquired> {
        let mut claim = self.record_claim(queue, thread, attempts)?;
        let leftovers = thread.discussion.leases.assignees_to_remove();
        let result = async {
            if let Election::Lost { rivals_ahead } = self.elect(&mut claim, &mut thread.discussion).await? {
                self.env.write(|tx| tx.delete_claim(&claim.issue))?;
                return Ok(Acquired::Lost { rivals_ahead });
            }
            let assigned = self.github.pace().within(WRITE_WINDOW, self.mark(queue, thread, leftovers)).await?;
            Ok(Acquired::Won { claim: Box::new(claim.clone()), assigned })
        };
        let result: Result<Acquired> = result.await;
        if let Some(error) = result.as_ref().err().filter(|error| !error.code.is_transient()) {
            // If this fails too, the bid expires.
            let _ = self.withdraw(&claim, thread).await;
            self.lookup(queue).remember_refusal(&thread.issue, error.code)?;
        }
        result
    }

    fn record_claim(&self, queue: &Queue, thread: &Thread, attempts: u32) -> Result<Claim> {
        self.env.write(|tx| {
            match tx.claim(&thread.key)? {
                Some(half_made) if half_made.stage == Stage::Claiming => return Ok(half_made),
                Some(dead) => drop(holding::lose(tx, &dead, "it expired, and another session has claimed it")?),
                None => {}
            }
            let claim = Claim {
                issue: thread.key.clone(),
                queue: queue.name.clone(),
                stage: Stage::Claiming,
                session: None,
                bound_at: tx.now,
                claimed_at: tx.now,
                nonce: self.env.nonce(),
                label: Some(queue.in_progress_label.clone()),
                comment: None,
                attempts,
                looked_at: Timestamp::UNIX_EPOCH,
                renew_at: Timestamp::UNIX_EPOCH,
                expires_at: Timestamp::UNIX_EPOCH,
                status: None,
                record: ClaimRecord::default(),
            };
            tx.update_account(&thread.key, |account| account.assigned_before = thread.is_assigned_by_hand())?;
            tx.save_claim(&claim).map(|()| claim)
        })
    }

    /// `seen` must show no holder but, at most, our own bid. It is left as last read.
    pub async fn elect(&self, claim: &mut Claim, seen: &mut Discussion) -> Result<Election> {
        let settle = self.queue_of(claim).settle;
        let standing_bid = seen.leases.of(&claim.nonce).filter(|bid| bid.is_current(seen.leases.now)).last().cloned();
        let generation = standing_bid.as_ref().map_or(seen.leases.next_generation(), |bid| bid.marker.generation);
        let mut posted = None;
        match standing_bid {
            Some(bid) if seen.leases.now >= bid.created_at + CLOCK_STEP + settle => {}
            Some(_) => self.settle(claim, seen, settle).await?,
            None => posted = self.bid(claim, generation, seen).await?,
        }
        let mut pauses = READ_PAUSES_MS.map(SignedDuration::from_millis).into_iter();
        while posted.is_some_and(|id| seen.leases.of(&claim.nonce).all(|bid| bid.comment != id)) {
            let pause = pauses.next().ok_or_else(|| {
                Error::new(Code::Unavailable, format!("GitHub does not show the claim on {} yet", claim.issue))
                    .hint("Call issue_claim again in a minute; it takes up where this left off.")
            })?;
            self.settle(claim, seen, pause).await?;
        }
        let rivals_ahead = match seen.leases.ballot(&claim.nonce, generation) {
            Ballot::Won(lease) => {
                self.confirm(claim, lease, seen.leases.now)?;
                self.delete_spare_bids(claim, seen).await?;
                return Ok(Election::Won(lease.clone()));
            }
            Ballot::Lost { rivals_ahead } => rivals_ahead,
            Ballot::Unseen => 1,
        };
        self.delete_spare_bids(claim, seen).await?;
        Ok(Election::Lost { rivals_ahead })
    }

    /// Posts our claim comment and waits for rivals to show. Gives its id, unless the answer was lost.
    async fn bid(&self, claim: &Claim, generation: u32, seen: &mut Discussion) -> Result<Option<CommentId>> {
        let queue = self.queue_of(claim);
        let marker = Marker::Claim(ClaimMarker {
            nonce: claim.nonce.clone(),
            generation,
            lease: queue.lease_seconds,
            state: LeaseState::Held,
            attempts: claim.attempts,
            renewals: 0,
            assigned_before: self.env.read(|tx| tx.account(&claim.issue))?.assigned_before,
        });
        let mut pauses = self.github.pace().retries();
        loop {
            match self.post_comment(&claim.issue, &wording::claim(claim.status.as_ref()), &marker).await {
                Ok(comment) => return self.settle(claim, seen, queue.settle).await.map(|()| Some(comment.id)),
                Err(error) => match pauses.next() {
                    Some(pause) if error.uncertain => self.settle(claim, seen, pause.max(queue.settle)).await?,
                    _ => return Err(error),
                },
            }
            // Ours or a rival's: either way another bid would add nothing.
            if seen.leases.next_generation() > generation {
                return Ok(None);
            }
        }
    }

    async fn settle(&self, claim: &Claim, seen: &mut Discussion, wait: SignedDuration) -> Result<()> {
        self.github.pace().wait(wait).await?;
        *seen = read_discussion(&self.github, &claim.issue).await?;
        Ok(())
    }

    /// Records a lease that GitHub showed as ours at its time `seen_at`.
    pub fn confirm(&self, claim: &mut Claim, lease: &Lease, seen_at: Timestamp) -> Result<()> {
        let length = SignedDuration::from_secs(lease.marker.lease.into());
        self.env.write(|tx| {
            tx.update_claim(claim, |claim| {
                claim.comment = Some(lease.comment);
                claim.looked_at = tx.now;
                claim.expires_at = tx.now + lease.ends_at().duration_since(seen_at.max(self.github.pace().now()));
                claim.renew_at = claim.expires_at - length * 2 / 3;
            })
        })
    }

    /// Deletes our claim comments, all but the one that won.
    pub async fn delete_spare_bids(&self, claim: &Claim, seen: &Discussion) -> Result<()> {
        for spare in seen.leases.of(&claim.nonce).filter(|bid| Some(bid.comment) != claim.comment) {
            self.apply(&claim.issue, Change::DeleteComment(spare.comment)).await?;
        }
        Ok(())
    }

    /// Shows people who has the issue. False if GitHub would not assign us.
    async fn mark(&self, queue: &Queue, thread: &Thread, mut leftovers: Vec<Login>) -> Result<bool> {
        let (key, me) = (&thread.key, self.github.me().await?);
        self.apply(key, Change::AddLabel(&queue.in_progress_label)).await?;
        let assigned = self.assign(key, me).await.tolerate(&[Code::Forbidden, Code::Rejected])?;
        leftovers.retain(|login| login != me && thread.issue.is_assigned_to(login));
        self.apply(key, Change::Unassign(&leftovers)).await?;
        self.env.write(|tx| {
            let total = tx.total(key)?.total();
            tx.update_account(key, |account| {
                account.title = text::title(&thread.issue.title);
                account.queue = Some(queue.name.clone());
                if std::mem::take(&mut account.fresh_budget_due) {
                    (account.budget_base, account.budget_warned) = (total, false);
                }
            })
        })?;
        Ok(assigned == Some(true))
    }

    /// Undoes a half-made claim that cannot be completed. One that won and was then outranked may touch nothing, and
    /// keeps its comment: only that tells the next worker whose the label and the assignee are.
    pub async fn withdraw(&self, claim: &Claim, thread: &Thread) -> Result<()> {
        let (leases, mut claim) = (&thread.discussion.leases, claim.clone());
        let leads = leases.leader().is_some_and(|leader| Some(leader.comment) == claim.comment);
        if let Some(label) = claim.label.as_ref().filter(|_| leads) {
            self.apply(&claim.issue, Change::Unassign(&leases.assignees_to_remove()))
                .await
                .tolerate(&[Code::Forbidden])?;
            self.apply(&claim.issue, Change::RemoveLabel(label)).await.tolerate(&[Code::Forbidden])?;
            claim.comment = None;
        }
        self.delete_spare_bids(&claim, &thread.discussion).await?;
        self.env.write(|tx| tx.delete_claim(&claim.issue))
    }
}
