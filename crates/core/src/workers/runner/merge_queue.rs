//! Takes a pull request out of the forge's merge queue once no poll follows it, since the queue would merge it anyway.

use rules::change::Why;
use rules::gate::PullHistory;
use rules::model::{Caller, Event, EventKind, IssueNumber, PullNumber, PullSummary};
use rules::runner::poll_memory::PollMemory;

use super::poll::{Listing, Poll};
use crate::engine::merging::Merging;
use crate::engine::{IssueLock, LOCK_PATIENCE};
use crate::error::Result;

impl Poll<'_, '_> {
    /// For each issue that has just been paused, or has been closed or has left the queue, even while no runner ran.
    pub async fn dequeue_stopped(&self, listing: &Listing, memory: &mut PollMemory) -> Result<()> {
        if !self.session.forge().has_merge_queues() {
            return Ok(());
        }
        for (&number, pull) in &listing.pulls {
            match listing.issues.iter().find(|issue| issue.number == number) {
                Some(issue) => {
                    let is_paused = issue.has_label(&self.queue.paused_label);
                    if is_paused && memory.last_pause(issue, self.tools.env.now()).is_none() {
                        self.lock_and_dequeue(number, pull.number).await?;
                    }
                }
                None if memory.settled_strays.contains(&number) => {}
                None => {
                    if self.is_withdrawn(number, pull.number).await? {
                        self.lock_and_dequeue(number, pull.number).await?;
                    }
                    memory.settled_strays.insert(number);
                }
            }
        }
        Ok(())
    }

    /// Whether the issue has left this queue. One that was never in it may be another machine's.
    async fn is_withdrawn(&self, issue: IssueNumber, pull: PullNumber) -> Result<bool> {
        let (forge, key) = (self.session.forge(), self.queue.repo.issue(issue));
        let found = match forge.issue(&key).await {
            Err(error) if error.code.is_final() => return Ok(true),
            found => found?,
        };
        if !found.is_open {
            return Ok(true);
        }
        let lacked: Vec<_> = self.queue.filter.labels.iter().filter(|label| !found.has_label(label)).collect();
        let enqueued_at = self.history(pull).await?.enqueued_at();
        let withdraws = |event: &Event| match event.kind {
            EventKind::Assigned(_) | EventKind::Unassigned => enqueued_at.is_some_and(|at| at <= event.at),
            _ => lacked.iter().any(|label| event.removes_label(label)),
        };
        Ok(forge.timeline(&key).await?.iter().any(withdraws))
    }

    /// Whether the pull request is in the merge queue, and we have put it there.
    pub async fn is_in_merge_queue(&self, pull: PullNumber) -> Result<bool> {
        Ok(self.queued(pull).await?.is_some())
    }

    /// Takes the pull request out of the merge queue, if we have put it there.
    pub async fn dequeue(&self, lock: &IssueLock, pull: PullNumber) -> Result<()> {
        let Some((summary, history)) = self.queued(pull).await? else { return Ok(()) };
        let merging = Merging {
            lookup: self.session.lookup(self.queue),
            outbox: self.session.outbox(&Caller::Runner),
            lock,
            why: Why::RunnerStep("its issue is stopped"),
        };
        merging.leave_merge_queue(&summary, &history).await.map(drop)
    }

    async fn lock_and_dequeue(&self, issue: IssueNumber, pull: PullNumber) -> Result<()> {
        if !self.is_in_merge_queue(pull).await? {
            return Ok(());
        }
        self.dequeue(&IssueLock::take(self.tools.env, &self.queue.repo.issue(issue), LOCK_PATIENCE).await?, pull).await
    }

    async fn queued(&self, pull: PullNumber) -> Result<Option<(PullSummary, PullHistory)>> {
        let forge = self.session.forge();
        if !forge.has_merge_queues() {
            return Ok(None);
        }
        // Unlike the summary, an unchanged timeline costs no quota.
        let history = self.history(pull).await?;
        if !history.was_enqueued_by_us() {
            return Ok(None);
        }
        let summary = forge.pull_summary(&self.queue.repo.pull(pull)).await?;
        Ok(summary.is_in_merge_queue.then_some((summary, history)))
    }

    async fn history(&self, pull: PullNumber) -> Result<PullHistory> {
        let forge = self.session.forge();
        Ok(PullHistory::read(&forge.pull_timeline(&self.queue.repo.pull(pull)).await?, forge.me().await?, |_| false))
    }
}
