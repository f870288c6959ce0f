//! The writes of a handoff. Stopping anywhere in their order leaves a live claim, which the next call finishes or
//! which expires.

use rules::change::Change;
use rules::lease::discussion::Thread;
use rules::lease::standing::Labels;
use rules::model::{Action, ClaimMarker, Handoff, IssueKey, LeaseState, Loss, Write};
use rules::settings::Queue;

use super::acquire::WRITE_WINDOW;
use super::fence::Fenced;
use super::{Worker, holding};
use crate::error::{Code, Error, Result, Tolerate};
use crate::forge::{Forge, IssueReader};
use crate::lookup::read_thread;

impl Worker<'_> {
    /// Fence, comment, close or pause, assignees, in-progress label, and last the lease.
    pub async fn carry_out(&self, write: &mut Write, plan: &Handoff) -> Result<Option<String>> {
        let mut claim = self.claim_behind(write)?;
        let queue = self.settings.queue_of_work(&write.record.queue);
        let steps = async {
            let labels = if write.record.url.is_some() || write.record.text.is_none() {
                Labels::OursToChange
            } else {
                Labels::Untouched
            };
            let fenced = match &mut claim {
                Some(claim) => self.fence(claim, labels).await?,
                None => self.fence_without_claim(&write.issue).await?,
            };
            if fenced.handed_off {
                return Ok(None);
            }
            let needs_no_word = matches!(plan.action, Action::Release | Action::Block) || !fenced.thread.issue.is_open;
            let unposted = self.post_summary(write, needs_no_word).await?;
            let unassigned = self.settle_issue(queue, plan, &fenced).await?;
            let label = claim.as_ref().and_then(|claim| claim.label.as_ref()).unwrap_or(&queue.in_progress_label);
            if fenced.thread.issue.has_label(label) {
                self.apply(&write.issue, Change::RemoveLabel(label)).await?;
            }
            if let (Some(claim), Some(lease)) = (&claim, &fenced.lease) {
                let marker =
                    ClaimMarker { state: LeaseState::Released, attempts: plan.attempts, ..lease.marker.clone() };
                self.edit_lease(claim, lease, marker).await?;
            }
            Ok::<_, Error>(unposted.or(unassigned))
        };
        let warning = self.github.pace().within(WRITE_WINDOW, steps).await?;
        self.env.write(|tx| {
            claim.iter().try_for_each(|claim| holding::end(tx, claim, plan.action.state()))?;
            tx.update_account(&write.issue, |account| {
                account.outcome = Some(plan.action.state().to_owned());
                account.report_up_to(plan.tokens);
                account.fresh_budget_due |= plan.action == Action::Block;
            })?;
            tx.finish_write(write)
        })?;
        Ok(warning)
    }

    async fn fence_without_claim(&self, issue: &IssueKey) -> Result<Fenced> {
        let thread = read_thread(&self.github, issue).await?;
        if thread.discussion.is_claimed() {
            return Err(Loss::new(issue, "another worker has claimed it").error());
        }
        Ok(Fenced { thread, lease: None, handed_off: false })
    }

    /// Letting go must work even on an issue that takes no more comments.
    async fn post_summary(&self, write: &mut Write, needs_no_word: bool) -> Result<Option<String>> {
        if write.record.url.is_some() {
            return Ok(None);
        }
        let tolerated: &[Code] = if needs_no_word { &[Code::Locked] } else { &[] };
        if self.post(write).await.tolerate(tolerated)?.is_some() {
            return Ok(None);
        }
        write.record.text = None;
        self.env.write(|tx| tx.save_write(write))?;
        Ok(Some("the issue takes no comments, so the summary was not posted".into()))
    }

    async fn settle_issue(&self, queue: &Queue, plan: &Handoff, fenced: &Fenced) -> Result<Option<String>> {
        let Thread { key, issue, discussion } = &fenced.thread;
        let me = self.github.me().await?;
        let mut warning = None;
        match (plan.action, &plan.assignee) {
            (Action::Close, _) if issue.is_open => self.apply(key, Change::CloseIssue).await?,
            (Action::Block, _) if issue.is_open => self.apply(key, Change::AddLabel(&queue.paused_label)).await?,
            (Action::Reassign, Some(login)) if !self.assign(key, login).await? => {
                warning = Some(format!("GitHub did not assign {login}"));
            }
            _ => {}
        }
        if !matches!(plan.action, Action::Close | Action::Review) {
            // A rival that saw our claim too late has assigned itself too, and writes nothing once it knows.
            let workers = discussion.leases.assignees_to_remove();
            let i_stay = plan.action != Action::Reassign
                && fenced.lease.as_ref().is_some_and(|lease| lease.marker.assigned_before);
            let leaving =
                issue.assignees().filter(|&login| if login == me { !i_stay } else { workers.contains(login) });
            let leaving = leaving.filter(|&login| Some(login) != plan.assignee.as_ref());
            self.apply(key, Change::Unassign(&leaving.cloned().collect::<Vec<_>>())).await?;
        }
        Ok(warning)
    }
}
