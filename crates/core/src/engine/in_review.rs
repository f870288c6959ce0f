//! What becomes of an issue after a `review` handoff: the merge closes it, and closing the pull request pauses it.
//!
//! This takes no claim. Each step may be repeated by any worker, and all of them post the same comment.

use rules::change::Change;
use rules::lease::discussion::{HandoffComment, Thread};
use rules::model::{Action, IssueNumber, Marker, Nonce, digest};
use rules::pick::skip::Skip;
use rules::settings::Queue;
use rules::wording::{self, Ending};

use super::Worker;
use crate::error::{Code, Result, Tolerate};
use crate::forge::{Forge, IssueReader};
use crate::lookup::read_discussion;

impl Worker<'_> {
    /// Does nothing unless `outcome` says that the pull request has ended.
    pub async fn end_review(&self, queue: &Queue, thread: &Thread, outcome: &Skip) -> Result<()> {
        let key = &thread.key;
        match *outcome {
            Skip::Merged(pr) => {
                self.announce(thread, pr, Ending::new(Action::Close, &wording::merged(pr))).await?;
                self.apply(key, Change::CloseIssue).await
            }
            Skip::Declined(pr) => {
                let summary = wording::declined(pr, &queue.paused_label);
                self.announce(thread, pr, Ending::new(Action::Block, &summary)).await?;
                self.env.write(|tx| tx.update_account(key, |account| account.fresh_budget_due = true))?;
                self.apply(key, Change::AddLabel(&queue.paused_label)).await?;
                let me = self.github.me().await?;
                if thread.discussion.leases.was_assigned_before(me) {
                    return Ok(());
                }
                self.apply(key, Change::Unassign(std::slice::from_ref(me))).await
            }
            _ => Ok(()),
        }
    }

    async fn announce(&self, thread: &Thread, pr: IssueNumber, ending: Ending<'_>) -> Result<()> {
        let (key, action) = (&thread.key, ending.action);
        let Some(HandoffComment { id: last_id, action: last_action, .. }) = thread.discussion.last_handoff() else {
            return Ok(());
        };
        if last_action != action {
            let id = Nonce::new(digest(&[last_id.as_str(), action.state()]));
            let text = wording::handoff(&ending, None, self.github.scrubber())?;
            let marker = Marker::Handoff { id, action, pr: Some(pr) };
            self.post_comment(key, &text, &marker).await.tolerate(&[Code::Locked])?;
        }
        self.delete_duplicates(key, &read_discussion(&self.github, key).await?).await?;
        self.env.write(|tx| tx.update_account(key, |account| account.outcome = Some(action.state().to_owned())))
    }
}
