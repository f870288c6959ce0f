//! Winning an issue: bid, wait, count, and only then label and assign. Each step can be taken up again by a later call.

use jiff::{SignedDuration, Timestamp};
use rules::change::{Applied, Change, Why};
use rules::lease::bills::{checkpoints_after, earlier_use};
use rules::lease::discussion::{Discussion, Thread};
use rules::lease::election::{Ballot, Lease};
use rules::model::{
    Bill, BillsByModel, Claim, ClaimMarker, ClaimRecord, CommentId, LeaseState, Login, Loss, Marker, Stage,
};
use rules::settings::Queue;
use rules::wording;

use super::claims::{Claims, RELEASE, WRITE_WINDOW};
use super::holding;
use super::lock::IssueLock;
use crate::error::{Code, Error, Result, Tolerate};
use crate::lookup::{Lookup, read_discussion};

/// Between reads that do not show our own comment yet.
const READ_PAUSES_MS: [i64; 7] = [500, 1000, 2000, 4000, 8000, 8000, 8000];
/// A forge's times are cut to the second.
const CLOCK_STEP: SignedDuration = SignedDuration::from_secs(1);

pub(super) enum Election {
    Won(Box<Lease>),
    Lost { rivals_ahead: usize },
}

pub enum Acquired {
    /// Labelled, and not yet bound to a session. The forge may have refused to assign us.
    Won {
        claim: Box<Claim>,
        is_assigned: bool,
    },
    Lost {
        rivals_ahead: usize,
    },
}

impl Claims<'_> {
    /// For an issue that was just found eligible. `thread` is left as it was last read.
    pub async fn acquire(
        &self,
        lock: &IssueLock,
        queue: &Queue,
        thread: &mut Thread,
        attempts: u32,
    ) -> Result<Acquired> {
        let mut claim = self.store_new_claim(queue, thread, attempts)?;
        let acquired = self.win_and_mark(lock, queue, &mut claim, thread).await;
        if let Err(error) = &acquired
            && !error.code.is_transient()
        {
            // If this fails too, the bid expires.
            let _ = self.withdraw(lock, &claim, thread).await;
            Lookup { env: self.env, forge: self.forge, queue }.remember_refusal(&thread.issue, error.code)?;
        }
        acquired
    }

    /// Or gives the half-made claim that an earlier call left.
    fn store_new_claim(&self, queue: &Queue, thread: &Thread, attempts: u32) -> Result<Claim> {
        self.env.write(|tx| {
            if let Some(earlier) = tx.claim(&thread.key)? {
                if earlier.stage == Stage::Claiming {
                    return Ok(earlier);
                }
                holding::lose(tx, &earlier, Loss::new(&thread.key, "it expired, and another session has claimed it"))?;
            }
            let mut queue_labels = queue.filter.labels.clone();
            queue_labels.retain(|label| thread.issue.has_label(label));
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
                record: ClaimRecord { queue_labels: Some(queue_labels), ..ClaimRecord::default() },
            };
            tx.update_account(&thread.key, |account| account.assigned_before = thread.is_assigned_by_hand())?;
            tx.save_claim(&claim)?;
            Ok(claim)
        })
    }

    async fn win_and_mark(
        &self,
        lock: &IssueLock,
        queue: &Queue,
        claim: &mut Claim,
        thread: &mut Thread,
    ) -> Result<Acquired> {
        let earlier_workers = thread.discussion.leases.assignees_to_remove();
        let has_earlier_claims = thread.discussion.leases.all.iter().any(|lease| !lease.is(&claim.nonce));
        let needs_earlier_use = queue.budget.is_set() && has_earlier_claims;
        let timeline = if needs_earlier_use { Some(self.forge.timeline(&thread.key).await?) } else { None };
        if let Election::Lost { rivals_ahead } = self.elect(lock, claim, &mut thread.discussion).await? {
            self.env.write(|tx| tx.delete_claim(&claim.issue))?;
            return Ok(Acquired::Lost { rivals_ahead });
        }
        let marking = self.label_and_assign(lock, queue, thread, earlier_workers);
        let is_assigned = self.forge.pace().within(WRITE_WINDOW, marking).await?;
        self.env.write(|tx| {
            let (models, leases) = (tx.bills_by_model(&thread.key)?, &thread.discussion.leases);
            let total = models.values().copied().sum();
            tx.update_account(&thread.key, |account| {
                account.open_for_claim(&thread.issue, queue, &claim.nonce, models, leases);
                if let Some(timeline) = &timeline {
                    account.take_budget_from_forge(
                        &earlier_use(thread.key.number, leases, &claim.nonce, timeline, queue),
                        total,
                    );
                }
            })
        })?;
        Ok(Acquired::Won { claim: Box::new(claim.clone()), is_assigned })
    }

    /// `seen` must show no holder but, at most, our own bid. It is left as it was last read.
    pub(super) async fn elect(&self, lock: &IssueLock, claim: &mut Claim, seen: &mut Discussion) -> Result<Election> {
        let settle = self.queue_of(claim).settle;
        let earlier_bid = seen.leases.of(&claim.nonce).filter(|bid| bid.is_current(seen.leases.now)).last().cloned();
        let generation = match earlier_bid {
            Some(bid) => {
                if seen.leases.now < bid.created_at + CLOCK_STEP + settle {
                    *seen = self.read_after(settle, claim).await?;
                }
                bid.marker.generation
            }
            None => {
                let generation = seen.leases.next_generation();
                self.bid(lock, claim, generation, seen).await?;
                generation
            }
        };
        let election = match seen.leases.ballot(&claim.nonce, generation) {
            Ballot::Won(lease) => {
                self.confirm(claim, lease, seen.leases.now)?;
                Election::Won(Box::new(lease.clone()))
            }
            Ballot::Lost { rivals_ahead } => Election::Lost { rivals_ahead },
            Ballot::Unseen => Election::Lost { rivals_ahead: 1 },
        };
        self.delete_spare_bids(lock, claim, seen).await?;
        Ok(election)
    }

    fn used_if_won(&self, claim: &Claim) -> Result<Option<Bill>> {
        if claim.stage == Stage::Claiming { Ok(None) } else { self.used_by(&claim.issue, &claim.nonce) }
    }

    /// Posts our claim comment, and reads the comments again once rivals have had time to show.
    async fn bid(&self, lock: &IssueLock, claim: &Claim, generation: u32, seen: &mut Discussion) -> Result<()> {
        let queue = self.queue_of(claim);
        let text = wording::claim(claim.status.as_ref());
        // A claim that has lapsed bids again, and its earlier comment is then deleted.
        let used = self.used_if_won(claim)?;
        let earlier = seen.leases.of(&claim.nonce).last().map(|lapsed| checkpoints_after(lapsed, seen.leases.now));
        let marker = Marker::Claim(ClaimMarker {
            nonce: claim.nonce.clone(),
            generation,
            lease: queue.lease_seconds,
            state: LeaseState::Held,
            attempts: claim.attempts,
            renewals: 0,
            assigned_before: self.env.read(|tx| tx.account(&claim.issue))?.assigned_before,
            used: Some(used.unwrap_or_default()),
            earlier: earlier.unwrap_or_default(),
            models: BillsByModel::new(),
            release: Some(RELEASE.into()),
            word_rounds: claim.record.word_rounds,
            handed_in: None,
        });
        let mut retries = self.forge.pace().retries();
        loop {
            let error = match self.outbox.comment(lock, &text, &marker, Why::Claim).await {
                Ok(posted) => return self.read_until_shown(claim, posted.id, seen).await,
                Err(error) => error,
            };
            match retries.next() {
                Some(pause) if error.uncertain => *seen = self.read_after(pause.max(queue.settle), claim).await?,
                _ => return Err(error),
            }
            // There is a bid now, ours or a rival's. Either way another would add nothing.
            if seen.leases.next_generation() > generation {
                return Ok(());
            }
        }
    }

    async fn read_until_shown(&self, claim: &Claim, posted: CommentId, seen: &mut Discussion) -> Result<()> {
        let mut pauses = vec![self.queue_of(claim).settle];
        pauses.extend(READ_PAUSES_MS.map(SignedDuration::from_millis));
        for pause in pauses {
            *seen = self.read_after(pause, claim).await?;
            if seen.leases.of(&claim.nonce).any(|bid| bid.comment == posted) {
                return Ok(());
            }
        }
        let problem = format!("{} does not show the claim on {} yet", self.env.forge_name(), claim.issue);
        Err(Error::new(Code::Unavailable, problem)
            .hint("Call issue_claim again in a minute; it takes up where this left off."))
    }

    async fn read_after(&self, pause: SignedDuration, claim: &Claim) -> Result<Discussion> {
        self.forge.pace().wait(pause).await?;
        read_discussion(self.forge, &claim.issue).await
    }

    /// Shows people who has the issue. False if the forge would not assign us.
    async fn label_and_assign(
        &self,
        lock: &IssueLock,
        queue: &Queue,
        thread: &Thread,
        mut earlier_workers: Vec<Login>,
    ) -> Result<bool> {
        let me = &thread.discussion.me;
        self.outbox.send(lock, Change::AddLabel(&queue.in_progress_label), Why::Claim).await?;
        let assigned = self.outbox.send(lock, Change::Assign(me), Why::Claim).await;
        let assigned = assigned.tolerate(&[Code::Forbidden, Code::Rejected])?;
        earlier_workers.retain(|login| login != me && thread.issue.is_assigned_to(login));
        self.outbox.send(lock, Change::Unassign(&earlier_workers), Why::Claim).await?;
        Ok(matches!(assigned, Some(Applied::Done)))
    }

    /// Undoes a half-made claim that cannot be completed.
    ///
    /// If a newer claim has replaced ours, leave the label and assignee alone. Keep our comment: it shows the next
    /// worker that we added them, not a person.
    pub async fn withdraw(&self, lock: &IssueLock, claim: &Claim, thread: &Thread) -> Result<()> {
        let leases = &thread.discussion.leases;
        let mut claim = claim.clone();
        let still_leads = leases.leader().is_some_and(|leader| Some(leader.comment) == claim.comment);
        if still_leads && let Some(label) = &claim.label {
            for change in [Change::Unassign(&leases.assignees_to_remove()), Change::RemoveLabel(label)] {
                self.outbox.send(lock, change, Why::Withdrawal).await.tolerate(&[Code::Forbidden])?;
            }
            let used = self.used_if_won(&claim)?;
            match leases.leader() {
                // The comment holds the bill, so it must stay.
                Some(lease) if used.is_some_and(|used| !used.is_empty()) => {
                    let marker = ClaimMarker { state: LeaseState::Released, ..lease.marker.clone() };
                    self.edit_lease(lock, &claim, lease, marker, Why::Withdrawal).await?;
                }
                // That makes the winning comment a spare bid as well.
                _ => claim.comment = None,
            }
        }
        self.delete_spare_bids(lock, &claim, &thread.discussion).await?;
        self.env.write(|tx| tx.delete_claim(&claim.issue))
    }
}
