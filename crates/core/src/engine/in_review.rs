//! What becomes of an issue after a `review` handoff: the merge closes it, and closing the pull request pauses it.
//!
//! This takes no claim. Each step may be repeated by any worker, and all of them post the same comment.

use rules::change::Change;
use rules::model::{Action, EventKind, IssueKey, IssueKind, IssueNumber, Marker, Nonce, digest};
use rules::pick::eligibility::Skip;
use rules::settings::Queue;
use rules::wording::{self, Ending};

use super::Worker;
use crate::error::{Code, Result, Tolerate};
use crate::forge::{Forge, IssueReader};
use crate::lookup::discussion::{Discussion, Thread};

impl Worker<'_> {
    /// Why the last pull request that was handed in keeps the issue from being picked.
    pub async fn review_outcome(
        &self,
        queue: &Queue,
        issue: &IssueKey,
        discussion: &Discussion,
    ) -> Result<Option<Skip>> {
        // Our own comment on the outcome names the pull request too, so a step that was cut short is taken up again.
        let Some((handoff, Marker::Handoff { pr: Some(pr), .. })) = discussion.last_handoff() else { return Ok(None) };
        let pull = match self.github.issue(&issue.repo.issue(pr)).await {
            Ok(pull) => pull,
            Err(error) if matches!(error.code, Code::NotFound | Code::Gone) => return Ok(None),
            Err(error) if error.code == Code::Forbidden => return Ok(Some(Skip::InReview(pr))),
            Err(error) => return Err(error),
        };
        if pull.is_open {
            return Ok(Some(Skip::InReview(pr)));
        }
        if discussion.leases.leader().is_some_and(|lease| lease.comment > handoff.id) {
            return Ok(None);
        }
        let is_merged = pull.kind == IssueKind::PullRequest { is_merged: true };
        for event in self.github.timeline(issue).await? {
            let is_unpausing = event.removes_label(&queue.paused_label);
            let asks_for_more = event.kind == EventKind::Reopened || is_unpausing && !is_merged;
            if asks_for_more && Some(event.at) >= pull.closed_at {
                return Ok(None);
            }
        }
        Ok(Some(if is_merged { Skip::Merged(pr) } else { Skip::Declined(pr) }))
    }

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
        let Some((_, Marker::Handoff { id: last_id, action: last_action, .. })) = thread.discussion.last_handoff()
        else {
            return Ok(());
        };
        if last_action != action {
            let id = Nonce::new(digest(&[last_id.as_str(), action.state()]));
            let text = wording::handoff(&ending, None, self.github.scrubber())?;
            let marker = Marker::Handoff { id, action, pr: Some(pr) };
            self.post_comment(key, &text, &marker).await.tolerate(&[Code::Locked])?;
        }
        self.delete_duplicates(key, &self.discussion(key).await?).await?;
        self.env.write(|tx| tx.update_account(key, |account| account.outcome = Some(action.state().to_owned())))
    }
}
