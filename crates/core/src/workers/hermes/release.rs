//! `hermes issues release`: freeing a claim by hand.

use rules::access::Target;
use rules::change::Change;
use rules::model::{Action, Caller, ClaimMarker, IssueKey, LeaseState, Marker, Stage};
use rules::wording::{self, Ending};

use super::handoff::HandedOff;
use crate::engine::{Worker, holding};
use crate::error::{Code, Error, Result, Tolerate};
use crate::forge::{Forge, IssueReader};
use crate::lookup::read_thread;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Whose {
    Ours,
    Anyones,
}

impl Worker<'_> {
    pub async fn release(&self, target: &Target, whose: Whose) -> Result<HandedOff> {
        let _lock = self.lock().await?;
        self.flush(None).await?;
        let issue = self.env.read(|tx| holding::issue_meant(tx, self.settings, &Caller::Person, target))?;
        match self.env.read(|tx| tx.claim(&issue))? {
            Some(claim) if claim.stage == Stage::Held => {
                match self.end_claim(&Caller::Person, &claim, Action::Release, wording::RELEASED_BY_HAND).await {
                    Err(error) if error.code == Code::ClaimLost && whose == Whose::Anyones => {}
                    released => return released,
                }
            }
            Some(half_made) if half_made.stage == Stage::Claiming => {
                self.withdraw(&half_made, &read_thread(&self.github, &issue).await?).await?;
                return self.released(issue, false, None);
            }
            _ if whose == Whose::Ours => {
                return Err(Error::new(Code::NoClaim, format!("this profile does not hold {issue}"))
                    .hint(format!("`hermes issues release {} --force` frees it whoever has it.", issue.number.0)));
            }
            _ => {}
        }
        self.force_release(target, issue).await
    }

    /// Posts a released claim of the next generation, which outranks the holder's without editing anyone's comment.
    async fn force_release(&self, target: &Target, key: IssueKey) -> Result<HandedOff> {
        let thread = read_thread(&self.github, &key).await?;
        let (queue, leases) = (target.queue_of_thread(self.settings, &thread)?, &thread.discussion.leases);
        if leases.holder().is_none() && !thread.issue.has_label(&queue.in_progress_label) {
            return self.released(key, true, None);
        }
        let me = self.github.me().await?;
        let mut leaving = leases.assignees_to_remove();
        let assigned_before = leases.was_assigned_before(me);
        if !assigned_before {
            leaving.push(me.clone());
        }
        let leaving: Vec<_> = thread.issue.assignees().filter(|&login| leaving.contains(login)).cloned().collect();
        self.apply(&key, Change::Unassign(&leaving)).await?;
        self.apply(&key, Change::RemoveLabel(&queue.in_progress_label)).await?;
        let marker = Marker::Claim(ClaimMarker {
            nonce: self.env.nonce(),
            generation: leases.next_generation(),
            lease: queue.lease_seconds,
            state: LeaseState::Released,
            attempts: 0,
            renewals: 0,
            assigned_before,
        });
        let text =
            wording::handoff(&Ending::new(Action::Release, wording::RELEASED_BY_HAND), None, self.github.scrubber())?;
        let posted = self.post_comment(&key, &text, &marker).await.tolerate(&[Code::Locked])?;
        self.env.write(|tx| {
            tx.claim(&key)?.map(|stuck| holding::lose(tx, &stuck, "it was released by hand")).transpose()
        })?;
        self.released(key, false, posted.map(|comment| comment.url))
    }

    fn released(&self, issue: IssueKey, deduped: bool, url: Option<String>) -> Result<HandedOff> {
        let (action, tokens) = (Action::Release, self.env.read(|tx| tx.total(&issue))?);
        Ok(HandedOff {
            repo: issue.repo,
            issue_number: issue.number,
            action,
            deduped,
            state: action.state(),
            url,
            tokens,
            warning: None,
        })
    }
}
