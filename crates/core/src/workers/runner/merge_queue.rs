//! Takes a pull request out of the forge's merge queue once no poll follows it, since the queue would merge it anyway.

use rules::change::Why;
use rules::gate::PullHistory;
use rules::model::{Caller, IssueNumber, PullNumber};
use rules::runner::poll_memory::PollMemory;

use super::poll::{Listing, Poll};
use crate::engine::merging::Merging;
use crate::engine::{IssueLock, LOCK_PATIENCE};
use crate::error::Result;

impl Poll<'_, '_> {
    /// For each issue that has just been paused, or has been closed or has lost its label while it was in the queue.
    pub async fn dequeue_stopped(&self, listing: &Listing, memory: &mut PollMemory) -> Result<()> {
        if !self.session.forge().has_merge_queues() {
            return Ok(());
        }
        for (&number, pull) in &listing.pulls {
            let is_stopped = match listing.issues.iter().find(|issue| issue.number == number) {
                Some(issue) => {
                    issue.has_label(&self.queue.paused_label)
                        && memory.last_pause(issue, self.tools.env.now()).is_none()
                }
                None => memory.in_merge_queue.contains(&number),
            };
            if is_stopped {
                self.dequeue(number, pull.number).await?;
                memory.in_merge_queue.remove(&number);
            }
        }
        Ok(())
    }

    async fn dequeue(&self, issue: IssueNumber, pull: PullNumber) -> Result<()> {
        let (forge, key) = (self.session.forge(), self.queue.repo.pull(pull));
        // Unlike the summary, an unchanged timeline costs no quota.
        let history = PullHistory::read(&forge.pull_timeline(&key).await?, forge.me().await?, |_| false);
        if !history.was_enqueued_by_us() {
            return Ok(());
        }
        let summary = forge.pull_summary(&key).await?;
        if summary.is_in_merge_queue {
            let merging = Merging {
                lookup: self.session.lookup(self.queue),
                outbox: self.session.outbox(&Caller::Runner),
                lock: &IssueLock::take(self.tools.env, &self.queue.repo.issue(issue), LOCK_PATIENCE).await?,
                why: Why::RunnerStep("its issue is stopped"),
            };
            merging.leave_merge_queue(&summary, &history).await?;
        }
        Ok(())
    }
}
