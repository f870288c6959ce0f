//! Work with nobody watching: what the next cron run should do, and when to stop trying an issue.

use rules::lease::discussion::Thread;
use rules::model::{Action, Caller, Claim, IssueNumber, SessionId, Stage};
use rules::pick::attempts::is_failed_attempt;
use rules::pick::skip::Skip;
use rules::settings::Queue;
use rules::wording;

use crate::engine::acquire::Acquired;
use crate::engine::picker::{Picker, Writes};
use crate::engine::{Worker, holding, ledger};
use crate::error::{Code, Result, Tolerate};
use crate::store::Tx;

/// Who asks for a tick.
pub enum Runner {
    /// The launcher of this cron job, whose earlier runs are therefore over.
    Job(String),
    Person,
    /// Writes nothing.
    Onlooker,
}

#[derive(Clone, Copy, Debug)]
pub enum Task {
    Resume(IssueNumber),
    Claim(IssueNumber),
}

#[derive(Default)]
pub struct Next {
    /// `None` leaves the model asleep.
    pub task: Option<Task>,
    /// Passed over on the way to it.
    pub unreadable: Vec<IssueNumber>,
}

/// The claims of a queue that earlier cron runs left for this one.
pub fn left_for(tx: &Tx<'_>, queue: &Queue, run: &SessionId) -> Result<Vec<Claim>> {
    let mut left = Vec::new();
    for claim in tx.claims()? {
        let is_unattended = claim.session.as_ref().is_none_or(SessionId::is_cron);
        if run.is_cron()
            && is_unattended
            && claim.stage == Stage::Held
            && claim.queue == queue.name
            && holding::is_free_for(tx, &claim, run)?
        {
            left.push(claim);
        }
    }
    Ok(left)
}

/// Counts a run that ended without a handoff, and sets its claim aside for the next run of `run`'s job.
fn end_earlier_run(tx: &Tx<'_>, claim: &mut Claim, run: &SessionId) -> Result<()> {
    let is_earlier = |holder: &SessionId| holder.is_cron() && holder != run;
    let Some((earlier, job)) = claim.session.clone().filter(is_earlier).zip(run.cron_job()) else { return Ok(()) };
    let ending = tx.session(&earlier)?;
    let is_attempt = is_failed_attempt(&ending);
    holding::tell_of_loss(tx, claim, "a later run has taken it over")?;
    tx.update_claim(claim, |claim| {
        claim.session = Some(SessionId::next_run_of(job));
        claim.attempts += u32::from(is_attempt);
        claim.record.subagents.clear();
        claim.record.only_subagents = false;
    })
}

impl Worker<'_> {
    /// One step of a Hermes queue.
    pub async fn next_task(&self, caller: &Caller, queue: &Queue, runner: &Runner) -> Result<Next> {
        let writes = if matches!(runner, Runner::Onlooker) { Writes::Forbidden } else { Writes::Allowed };
        let mut _lock = None;
        if writes == Writes::Allowed {
            _lock = Some(self.lock().await?);
            self.env.write(ledger::tidy)?;
            self.flush(None).await?;
        }
        let next_run = SessionId::next_run_of(if let Runner::Job(job) = runner { job } else { "?" });
        for mut claim in self.env.read(|tx| left_for(tx, queue, &next_run))? {
            if writes == Writes::Forbidden
                || self
                    .prepare_run(caller, &mut claim, &next_run)
                    .await
                    .tolerate(&[Code::ClaimLost])?
                    .flatten()
                    .is_some()
            {
                return Ok(Next { task: Some(Task::Resume(claim.issue.number)), ..Next::default() });
            }
        }
        let mut picker = Picker::new(self, queue, &queue.filter, writes).await?;
        let found = self.next_worth_trying(caller, queue, &mut picker, writes).await?;
        if found.is_some() && writes == Writes::Allowed {
            self.lookup(queue).check_may_write().await?;
        }
        Ok(Next { task: found.map(|(thread, _)| Task::Claim(thread.key.number)), unreadable: picker.unreadable })
    }

    /// Gives the issue if `run` may work on it, and otherwise ends the claim.
    pub async fn prepare_run(&self, caller: &Caller, claim: &mut Claim, run: &SessionId) -> Result<Option<Thread>> {
        self.env.write(|tx| end_earlier_run(tx, claim, run))?;
        let (queue, thread) = (self.queue_of(claim), self.keep(claim).await?);
        let (action, why) = if !thread.issue.is_open {
            (Action::Close, wording::CLOSED_MEANWHILE.to_owned())
        } else if claim.attempts >= queue.max_attempts {
            (Action::Block, wording::out_of_attempts(claim.attempts, &queue.paused_label))
        } else if queue.repo == claim.issue.repo && self.lookup(queue).distrust(&thread.issue).await?.is_some() {
            (Action::Block, wording::edited_by_outsider(&queue.paused_label))
        } else {
            return Ok(Some(thread));
        };
        self.end_claim(caller, claim, action, &why).await.map(|_| None)
    }

    /// The picker's next issue that has attempts left, with the number used. It pauses those that have none.
    pub async fn next_worth_trying(
        &self,
        caller: &Caller,
        queue: &Queue,
        picker: &mut Picker<'_>,
        writes: Writes,
    ) -> Result<Option<(Thread, u32)>> {
        while let Some(mut thread) = picker.next().await? {
            let attempts = self.attempts(queue, &thread).await?;
            if attempts < queue.max_attempts {
                return Ok(Some((thread, attempts)));
            }
            if writes == Writes::Allowed {
                self.pause_exhausted(caller, queue, &mut thread, attempts).await.tolerate(&[Code::Locked])?;
            }
            picker.skip(&Skip::Paused);
        }
        Ok(None)
    }

    pub async fn attempts(&self, queue: &Queue, thread: &Thread) -> Result<u32> {
        let ours = self.env.read(|tx| tx.claim(&thread.key))?.filter(|claim| claim.stage == Stage::Claiming);
        self.lookup(queue).attempts_used(thread, ours.as_ref().map(|claim| &claim.nonce)).await
    }

    /// Claims the issue first, so that of many workers only one says why it is paused.
    pub async fn pause_exhausted(
        &self,
        caller: &Caller,
        queue: &Queue,
        thread: &mut Thread,
        attempts: u32,
    ) -> Result<()> {
        if let Acquired::Won { claim, .. } = self.acquire(queue, thread, attempts).await? {
            self.end_claim(caller, &claim, Action::Block, &wording::out_of_attempts(attempts, &queue.paused_label))
                .await?;
        }
        Ok(())
    }
}
