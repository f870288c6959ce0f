//! Takes a pull request out of the forge's merge queue once no poll follows it, since the queue would merge it anyway.

use rules::change::Why;
use rules::gate::PullHistory;
use rules::model::{Caller, Event, IssueNumber, PullNumber};
use rules::runner::poll_memory::PollMemory;

use super::poll::{Listing, Poll};
use crate::engine::merging::Merging;
use crate::engine::{IssueLock, LOCK_PATIENCE};
use crate::error::Result;

impl Poll<'_, '_> {
    /// For each issue that has just been paused, or has been closed or has lost its label, even while no runner ran.
    pub async fn dequeue_stopped(&self, listing: &Listing, memory: &mut PollMemory) -> Result<()> {
        if !self.session.forge().has_merge_queues() {
            return Ok(());
        }
        for (&number, pull) in &listing.pulls {
            match listing.issues.iter().find(|issue| issue.number == number) {
                Some(issue) => {
                    let is_paused = issue.has_label(&self.queue.paused_label);
                    if is_paused && memory.last_pause(issue, self.tools.env.now()).is_none() {
                        self.dequeue(number, pull.number).await?;
                    }
                }
                None if memory.settled_strays.contains(&number) => {}
                None => {
                    if self.is_withdrawn(number).await? {
                        self.dequeue(number, pull.number).await?;
                    }
                    memory.settled_strays.insert(number);
                }
            }
        }
        Ok(())
    }

    /// Whether the issue has left this queue. One that was never in it may be another machine's.
    async fn is_withdrawn(&self, issue: IssueNumber) -> Result<bool> {
        let (forge, key) = (self.session.forge(), self.queue.repo.issue(issue));
        let found = match forge.issue(&key).await {
            Err(error) if error.code.is_final() => return Ok(true),
            found => found?,
        };
        let lacked: Vec<_> = self.queue.filter.labels.iter().filter(|label| !found.has_label(label)).collect();
        let removes_one = |event: &Event| lacked.iter().any(|label| event.removes_label(label));
        Ok(!found.is_open || forge.timeline(&key).await?.iter().any(removes_one))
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
