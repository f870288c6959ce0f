//! Closes or pauses an issue once the pull request of its `review` handoff has ended.
//!
//! This takes no claim. Each step may be repeated by any worker, and all of them post the same comment.

use rules::change::{Change, Why};
use rules::lease::discussion::{Discussion, Thread};
use rules::model::{Action, Marker, Nonce, PullNumber, digest};
use rules::pick::skip::Skip;
use rules::settings::Queue;
use rules::wording::{self, Ending};

use super::claims::Claims;
use super::lock::IssueLock;
use crate::error::{Code, Result, Tolerate};
use crate::lookup::read_discussion;

impl Claims<'_> {
    /// Does nothing unless `outcome` says that the pull request has ended.
    pub(super) async fn end_review(
        &self,
        lock: &IssueLock,
        queue: &Queue,
        thread: &Thread,
        outcome: &Skip,
    ) -> Result<()> {
        let Discussion { leases, me, .. } = &thread.discussion;
        let (pr, summary) = match *outcome {
            Skip::Merged(pr) => {
                self.announce(lock, thread, pr, Ending::new(Action::Close, &wording::merged(pr))).await?;
                return self.outbox.send(lock, Change::CloseIssue, Why::ReviewEnded).await.map(drop);
            }
            Skip::Declined(pr) => (pr, wording::declined(pr, queue)),
            Skip::MergedWithoutClosing(pr) => (pr, wording::merged_without_closing(pr, queue)),
            Skip::TooManyParts(pr) => (pr, wording::too_many_parts(pr, queue)),
            _ => return Ok(()),
        };
        self.announce(lock, thread, pr, Ending::new(Action::Block, &summary)).await?;
        self.env.write(|tx| tx.update_account(&thread.key, |account| account.fresh_budget_due = true))?;
        self.outbox.send(lock, Change::AddLabel(&queue.paused_label), Why::ReviewEnded).await?;
        if !leases.was_assigned_before(me) {
            self.outbox.send(lock, Change::Unassign(std::slice::from_ref(me)), Why::ReviewEnded).await?;
        }
        Ok(())
    }

    async fn announce(&self, lock: &IssueLock, thread: &Thread, pr: PullNumber, ending: Ending<'_>) -> Result<()> {
        let action = ending.action;
        let Some(last) = thread.discussion.last_handoff() else { return Ok(()) };
        // After an agent's question, the end of the pull request is news of its own.
        let is_question = matches!(last.comment.marker(), Some(Marker::Handoff { waits_for: Some(_), .. }));
        if last.action != action || is_question {
            // Every worker makes the same id, so that copies can be told and deleted.
            let id = Nonce::new(digest(&[last.id.as_str(), action.state()]));
            let text = wording::handoff(&ending, None, self.forge.scrubber())?;
            let marker = Marker::Handoff { id, action, pr: Some(pr), out_of_attempts: false, waits_for: None };
            self.outbox.comment(lock, &text, &marker, Why::ReviewEnded).await.tolerate(&[Code::Locked])?;
        }
        self.delete_duplicates(lock, &read_discussion(self.forge, &thread.key).await?).await?;
        let outcome = Some(action.state().to_owned());
        self.env.write(|tx| {
            let what = if action == Action::Block { "paused" } else { action.state() };
            tx.note_state(&thread.key, self.outbox.caller(), what, ending.summary)?;
            tx.update_account(&thread.key, |account| account.outcome = outcome)
        })
    }
}
