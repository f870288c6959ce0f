//! Work with nobody watching: what the next cron run should do.

use rules::access::is_left_for;
use rules::lease::discussion::Thread;
use rules::model::{Action, Claim, IssueKey, IssueNumber, Loss, SessionId};
use rules::pick::attempts::{NoResume, is_failed_attempt, objection_to_resuming};
use rules::settings::Queue;
use rules::wording;

use super::HermesWorker;
use crate::engine::{IssueLock, Mode, Picker, holding, ledger};
use crate::error::{Code, Result};
use crate::store::Tx;

#[derive(Clone, Copy, Debug)]
pub enum Task {
    Resume(IssueNumber),
    Claim(IssueNumber),
}

#[derive(Default)]
pub struct NextTask {
    /// `None` leaves the model asleep.
    pub task: Option<Task>,
    /// Passed over on the way to it.
    pub unreadable: Vec<IssueNumber>,
}

impl HermesWorker<'_> {
    /// One tick of a queue that Hermes works.
    pub async fn next_task(&self, queue: &Queue, mode: Mode) -> Result<NextTask> {
        if mode == Mode::Act {
            self.env.write(ledger::tidy)?;
            self.courier.catch_up().await?;
        }
        if let Some(number) = self.issue_to_resume(queue, mode).await? {
            return Ok(NextTask { task: Some(Task::Resume(number)), ..NextTask::default() });
        }
        let mut picker = Picker::new(self.courier, queue, &queue.filter, mode).await?;
        let next = picker.next().await?.map(|pick| pick.thread.key.number);
        if next.is_some() && mode == Mode::Act {
            self.lookup(queue).check_may_write().await?;
        }
        Ok(NextTask { task: next.map(Task::Claim), unreadable: picker.backlog.unreadable })
    }

    async fn issue_to_resume(&self, queue: &Queue, mode: Mode) -> Result<Option<IssueNumber>> {
        // A job's launcher knows that the job's earlier runs are over. A person's tick belongs to no job.
        let next_run = SessionId::next_run_of(self.caller.cron_job().unwrap_or("?"));
        for issue in self.issues_left_for(queue, &next_run)? {
            if mode == Mode::DryRun {
                return Ok(Some(issue.number));
            }
            let Some((lock, mut claim)) = self.lock_if_left_for(queue, &next_run, &issue)? else { continue };
            match self.prepare_run(&lock, &mut claim, &next_run).await {
                Ok(Some(_)) => return Ok(Some(issue.number)),
                Ok(None) => {}
                Err(error) if error.code == Code::ClaimLost => {}
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }

    /// The issues of a queue that earlier cron runs have left unfinished, oldest first.
    pub(super) fn issues_left_for(&self, queue: &Queue, run: &SessionId) -> Result<Vec<IssueKey>> {
        let mut left = self.env.read(|tx| tx.holdings())?;
        left.retain(|holding| is_left_for(holding, queue, run, self.env.now()));
        left.sort_by_key(|holding| holding.claim.claimed_at);
        Ok(left.into_iter().map(|holding| holding.claim.issue).collect())
    }

    /// `None` if another call is at the issue, or has taken the claim meanwhile.
    pub(super) fn lock_if_left_for(
        &self,
        queue: &Queue,
        run: &SessionId,
        issue: &IssueKey,
    ) -> Result<Option<(IssueLock, Claim)>> {
        let Some(lock) = IssueLock::try_take(self.env, issue)? else { return Ok(None) };
        match self.env.read(|tx| tx.held_claim(issue))? {
            Some(claim) if self.issues_left_for(queue, run)?.contains(issue) => Ok(Some((lock, claim))),
            _ => Ok(None),
        }
    }

    /// Gives the issue if `run` may work on it. Otherwise it ends the claim, and gives `None`.
    pub(super) async fn prepare_run(
        &self,
        lock: &IssueLock,
        claim: &mut Claim,
        run: &SessionId,
    ) -> Result<Option<Thread>> {
        self.env.write(|tx| end_earlier_run(tx, claim, run))?;
        let queue = self.queue_of(claim);
        let thread = self.claims.check_and_renew(lock, claim).await?;
        if let Some(NoResume { action, summary }) = objection_to_resuming(claim, &thread.issue, queue) {
            self.courier.end_claim(lock, claim, action, &summary).await?;
            return Ok(None);
        }
        if queue.repo == claim.issue.repo && self.lookup(queue).distrust(&thread.issue).await?.is_some() {
            let summary = wording::edited_by_outsider(&queue.paused_label);
            self.courier.end_claim(lock, claim, Action::Block, &summary).await?;
            return Ok(None);
        }
        Ok(Some(thread))
    }
}

/// Counts a run that ended without a handoff, and keeps its claim for the next run of `run`'s job.
fn end_earlier_run(tx: &Tx<'_>, claim: &mut Claim, run: &SessionId) -> Result<()> {
    let Some(job) = run.cron_job() else { return Ok(()) };
    let earlier_run = match &claim.session {
        Some(holder) if holder.is_cron() && holder != run => tx.session(holder)?,
        _ => return Ok(()),
    };
    holding::tell_of_loss(tx, claim, Loss::new(&claim.issue, "a later run has taken it over"))?;
    tx.update_claim(claim, |claim| {
        claim.session = Some(SessionId::next_run_of(job));
        claim.attempts += u32::from(is_failed_attempt(&earlier_run));
        claim.record.subagents.clear();
        claim.record.only_subagents = false;
    })
}
