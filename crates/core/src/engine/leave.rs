//! The writes of a handoff: the comment, closing or pausing, assignees, the in-progress label, and last the lease.
//! Stopping anywhere in that order leaves a live claim, which the next call finishes or which expires.

use rules::access::stops::{check_not_paused, pause_on};
use rules::change::{Applied, Change, Why};
use rules::handoff::{assignees_leaving, may_go_without_comment};
use rules::lease::discussion::Thread;
use rules::lease::standing::{LabelChanges, Ousted};
use rules::model::{Action, Claim, ClaimMarker, Handoff, Issue, LeaseState, Loss, Write};
use rules::settings::Queue;
use rules::wording::{self, Ending};

use super::acquire::Acquired;
use super::claims::WRITE_WINDOW;
use super::courier::{Courier, Sent};
use super::fence::Fenced;
use super::handoff_draft::{DecidedBy, HandoffDraft};
use super::holding;
use super::lock::IssueLock;
use crate::error::{Code, Result};
use crate::lookup::read_thread;

impl Courier<'_> {
    /// Ends a claim on the plugin's own decision, or on `hermes issues release`.
    pub async fn end_claim(&self, lock: &IssueLock, claim: &Claim, action: Action, summary: &str) -> Result<Sent> {
        let draft = HandoffDraft {
            issue: &claim.issue,
            queue: self.claims.queue_of(claim),
            caller: self.claims.outbox.caller(),
            decided_by: DecidedBy::Others,
            ending: Ending::new(action, summary),
            reason: None,
            id: self.env.nonce(),
        };
        let write = self.env.write(|tx| draft.store(tx, self.forge.scrubber()))?;
        self.submit(lock, write).await
    }

    /// For an issue with no attempts left. It is claimed first, so that of many workers only one says why it is paused.
    pub async fn pause_exhausted(
        &self,
        lock: &IssueLock,
        queue: &Queue,
        thread: &mut Thread,
        attempts: u32,
    ) -> Result<()> {
        if let Acquired::Won { claim, .. } = self.claims.acquire(lock, queue, thread, attempts).await? {
            let summary = wording::out_of_attempts(attempts, queue);
            self.end_claim(lock, &claim, Action::Block, &summary).await?;
        }
        Ok(())
    }

    /// Gives a warning where a part was left out.
    pub(super) async fn carry_out_handoff(
        &self,
        lock: &IssueLock,
        write: &mut Write,
        handoff: &Handoff,
    ) -> Result<Option<String>> {
        let mut claim = self.claim_behind(write)?;
        let writes = self.write_handoff(lock, write, handoff, claim.as_mut());
        let warning = self.forge.pace().within(WRITE_WINDOW, writes).await?;
        self.env.write(|tx| {
            if let Some(claim) = &claim {
                holding::end(tx, claim, handoff.action.state())?;
            }
            tx.update_account(&write.issue, |account| {
                account.outcome = Some(handoff.action.state().to_owned());
                account.report_up_to(handoff.tokens);
                account.fresh_budget_due |= handoff.action == Action::Block;
            })?;
            tx.finish_write(write)
        })?;
        Ok(warning)
    }

    /// `claim` is `None` for a handoff that was made without one. Each write here is safe to repeat.
    async fn write_handoff(
        &self,
        lock: &IssueLock,
        write: &mut Write,
        handoff: &Handoff,
        mut claim: Option<&mut Claim>,
    ) -> Result<Option<String>> {
        let labels = if write.is_comment_done() { LabelChanges::OursToChange } else { LabelChanges::Untouched };
        let Fenced { thread, lease, is_handed_off } = match &mut claim {
            Some(claim) => self.claims.fence(lock, claim, labels).await?,
            None => self.fence_without_claim(write, handoff.action).await?,
        };
        if is_handed_off {
            return Ok(None);
        }

        // A person may have paused the issue between the comment and a close that had to be tried again.
        if handoff.action == Action::Close
            && pause_on(self.claims.settings, &write.issue.repo, &thread.issue).is_some()
            && let Some(claim) = &claim
        {
            return Err(self.claims.give_up(lock, claim, &thread, &Ousted::Paused).await);
        }

        let outbox = self.claims.outbox;
        let why = Why::Handoff(handoff.action);
        let queue = self.claims.settings.queue_of_work(&write.record.queue);
        let comment_warning = self.post_summary(lock, write, handoff.action, &thread.issue).await?;
        let action_warning = self.apply_action(lock, queue, handoff, &thread.issue).await?;
        outbox.send(lock, Change::Unassign(&assignees_leaving(handoff, &thread, lease.as_ref())), why).await?;
        let label = match &claim {
            Some(claim) => claim.in_progress_label(queue),
            None => &queue.in_progress_label,
        };
        if thread.issue.has_label(label) {
            outbox.send(lock, Change::RemoveLabel(label), why).await?;
        }
        if let (Some(claim), Some(lease)) = (&claim, &lease) {
            let has_no_comment = handoff.action == Action::Review && write.record.url.is_none();
            let marker = ClaimMarker {
                state: LeaseState::Released,
                attempts: handoff.attempts,
                handed_in: claim.record.pull.filter(|_| has_no_comment),
                ..lease.marker.clone()
            };
            self.claims.edit_lease(lock, claim, lease, marker, why).await?;
        }
        Ok(comment_warning.or(action_warning))
    }

    async fn fence_without_claim(&self, write: &Write, action: Action) -> Result<Fenced> {
        let issue = &write.issue;
        let thread = read_thread(self.forge, issue).await?;
        if thread.discussion.is_claimed() {
            return Err(Loss::new(issue, "another worker has claimed it").error());
        }
        let may_be_our_pause = action == Action::Block && write.is_comment_done();
        let caller = self.claims.outbox.caller();
        if !may_be_our_pause && check_not_paused(self.claims.settings, caller, issue, &thread.issue).is_err() {
            return Err(Loss::new(issue, Ousted::Paused.to_string()).error());
        }
        Ok(Fenced { thread, lease: None, is_handed_off: false })
    }

    async fn post_summary(
        &self,
        lock: &IssueLock,
        write: &mut Write,
        action: Action,
        issue: &Issue,
    ) -> Result<Option<String>> {
        if write.record.url.is_some() {
            return Ok(None);
        }
        match self.post(lock, write, Why::Handoff(action)).await {
            Ok(()) => Ok(None),
            Err(error) if error.code == Code::Locked && may_go_without_comment(action, issue) => {
                write.record.text = None;
                self.env.write(|tx| tx.save_write(write))?;
                Ok(Some("the issue takes no comments, so the summary was not posted".into()))
            }
            Err(error) => Err(error),
        }
    }

    /// Closes the issue, pauses it, or gives it to a person.
    async fn apply_action(
        &self,
        lock: &IssueLock,
        queue: &Queue,
        handoff: &Handoff,
        issue: &Issue,
    ) -> Result<Option<String>> {
        let change = match (handoff.action, &handoff.assignee) {
            (Action::Close, _) if issue.is_open => Change::CloseIssue,
            (Action::Block, _) if issue.is_open => Change::AddLabel(&queue.paused_label),
            (Action::Reassign, Some(login)) => Change::Assign(login),
            _ => return Ok(None),
        };
        match (self.claims.outbox.send(lock, change, Why::Handoff(handoff.action)).await?, &handoff.assignee) {
            (Applied::Refused(_), Some(login)) => Ok(Some(format!("{} did not assign {login}", self.env.forge_name()))),
            _ => Ok(None),
        }
    }
}
