//! Work with nobody watching: what the next cron run should do.

use rules::access::is_left_for;
use rules::day::DayStop;
use rules::lease::discussion::Thread;
use rules::model::{Action, Caller, Claim, IssueKey, IssueNumber, Loss, SessionId, Write};
use rules::pick::attempts::{NoResume, is_failed_attempt, objection_to_resuming};
use rules::setback::Failures;
use rules::settings::Queue;
use rules::wording;

use super::HermesWorker;
use super::budgets::rest_for_price;
use crate::engine::{IssueLock, Mode, PickFor, Picker, holding, ledger, set_aside};
use crate::error::{Code, Result};
use crate::store::Tx;

#[derive(Clone, Copy, Debug)]
pub enum Task {
    Resume(IssueNumber),
    Claim(IssueNumber),
    /// The issue is next, and has failed before. The run asks for any issue, so that it gets another if this fails
    /// again.
    TryAgain(IssueNumber),
}

#[derive(Default)]
pub struct NextTask {
    /// `None` leaves the model asleep.
    pub task: Option<Task>,
    /// Passed over on the way to it.
    pub unreadable: Vec<IssueNumber>,
    /// Why no run may start, whatever there is to do.
    pub rest: Option<String>,
}

impl HermesWorker<'_> {
    /// One tick of a queue that Hermes works.
    pub async fn next_task(&self, queue: &Queue, mode: Mode) -> Result<NextTask> {
        if mode == Mode::Act {
            self.env.write(ledger::tidy)?;
            match self.caller {
                Caller::Person => self.courier.catch_up_on_all().await?,
                _ => self.courier.catch_up().await?,
            }
        }
        let mut next = self.find_task(queue, mode).await?;
        if next.task.is_some() {
            next.rest = match self.env.read(|tx| rest_for_price(tx, queue))? {
                Some(reason) => Some(reason),
                None => self.day_stop(queue, mode).await?.map(DayStop::reason),
            };
        }
        if next.rest.is_some() {
            next.task = None;
        }
        Ok(next)
    }

    async fn find_task(&self, queue: &Queue, mode: Mode) -> Result<NextTask> {
        let mut failures = Failures::default();
        if let Some(number) = self.issue_to_resume(queue, mode, &mut failures).await? {
            return Ok(NextTask { task: Some(Task::Resume(number)), ..NextTask::default() });
        }

        let mut picker = Picker::new(self.courier, queue, &queue.filter, PickFor::Tick(mode)).await?;
        picker.failures = failures;
        let task = match picker.next().await?.map(|pick| pick.thread.key) {
            Some(issue) if self.env.read(|tx| tx.setback(&issue))?.is_some() => Some(Task::TryAgain(issue.number)),
            Some(issue) => Some(Task::Claim(issue.number)),
            None => None,
        };
        if task.is_some() && mode == Mode::Act {
            self.lookup(queue).check_may_write().await?;
        }
        Ok(NextTask { task, unreadable: picker.backlog.unreadable, rest: None })
    }

    async fn issue_to_resume(&self, queue: &Queue, mode: Mode, failures: &mut Failures) -> Result<Option<IssueNumber>> {
        // A job's launcher knows that the job's earlier runs are over. A person's tick belongs to no job.
        let next_run = SessionId::next_run_of(self.caller.cron_job().unwrap_or("?"));
        for issue in self.issues_left_for(queue, &next_run)? {
            if mode == Mode::DryRun {
                return Ok(Some(issue.number));
            }
            let Some((lock, mut claim)) = self.lock_if_left_for(queue, &next_run, &issue)? else { continue };
            // A run could report nothing on an issue whose earlier writes are stuck.
            if self.env.read(|tx| tx.writes_on(&issue))?.iter().any(Write::is_unsent) {
                continue;
            }
            match self.prepare_run(&lock, &mut claim, &next_run).await {
                Ok(Some(_)) => {
                    self.env.write(|tx| tx.clear_setback(&issue))?;
                    return Ok(Some(issue.number));
                }
                Ok(None) => {}
                Err(error) if error.code == Code::ClaimLost => {}
                Err(error) => set_aside(self.env, failures, &issue, error)?,
            }
        }
        Ok(None)
    }

    /// The issues of a queue that earlier cron runs have left unfinished, oldest first, less those that are resting.
    pub(super) fn issues_left_for(&self, queue: &Queue, run: &SessionId) -> Result<Vec<IssueKey>> {
        self.env.read(|tx| {
            let mut holdings = tx.holdings()?;
            holdings.sort_by_key(|holding| holding.claim.claimed_at);
            let mut left = Vec::new();
            for holding in holdings {
                if is_left_for(&holding, queue, run, tx.now) && !tx.is_resting(&holding.claim.issue)? {
                    left.push(holding.claim.issue);
                }
            }
            Ok(left)
        })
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
            let summary = wording::edited_by_outsider(queue);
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
