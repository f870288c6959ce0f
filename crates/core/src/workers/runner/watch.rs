//! Runs one agent or command, counts its tokens as they are spent, and stops it when it must stop.

use futures_util::future::{Either, select};
use jiff::SignedDuration;
use rules::budget::{BudgetStep, budget_step, lacks_price, nearly_used, no_price};
use rules::model::{Bill, Spend};
use rules::runner::early_failures::{Blame, EarlyFailures};
use rules::runner::outcome::Halt;
use rules::runner::reason::Reason;
use rules::runner::rest::{Cause, Fault};
use rules::runner::{AgentTask, wording};
use rules::settings::{AgentChoice, AgentKind};
use rules::text::{self, code_span};

use super::job::{Flow, Job};
use crate::edges::Question;
use crate::engine::budget::call_for_edit;
use crate::engine::ledger;
use crate::error::Result;
use crate::store::Tx;
use crate::workshop::{Launch, ProcessEnd, ProcessEvent, ProcessResult, Program, RunningProcess, Workspace};

/// How often `status` hears of an agent's activity.
const SHOW_EVERY: SignedDuration = SignedDuration::from_secs(2);
/// For an agent that has reached a budget.
const TIME_TO_FINISH: SignedDuration = SignedDuration::from_secs(2);
/// Time at work is counted in steps of at most this length. One that takes far longer was spent asleep.
const STEP: SignedDuration = SignedDuration::from_secs(30);
const LONGEST_STEP: SignedDuration = SignedDuration::from_secs(60);
const REMEMBER_FAILURES: SignedDuration = SignedDuration::from_hours(7 * 24);

/// A command or an agent that did not succeed.
pub struct Failure {
    /// Such as "`make` exited with 2".
    pub what: String,
    pub output: String,
}

impl Failure {
    pub fn explained(&self) -> Reason {
        wording::with_output(&self.what, &self.output)
    }
}

impl Job<'_> {
    /// Gives its last message.
    pub async fn run_agent(
        &self,
        workspace: &dyn Workspace,
        choice: &AgentChoice,
        task: AgentTask,
        prompt: String,
    ) -> Flow<String> {
        self.charge(Vec::new())?;
        if let Some(limit) = self.runner.daily_limit_reached(&self.queue) {
            return Err(Halt::out_of_daily_budget(limit));
        }
        self.enter_step(&format!("agent: {}", task.name()));
        let program = Program::Agent { choice, task, prompt, has_budget: self.queue.has_any_budget() };
        let used_before = self.env.read(|tx| tx.bill(&self.issue))?;
        self.has_run_agent.set(true);
        let ending = self.run(workspace, program, self.queue.runner.stall).await?;
        let has_called_model = self.env.read(|tx| tx.bill(&self.issue))? != used_before;
        match ending {
            ProcessEnd::Done(message) if has_called_model => Ok(message),
            ProcessEnd::Done(message) => self.note_silent_agent().map(|()| message),
            ProcessEnd::TryLater(reason) => Err(Halt::Fault(Fault { cause: Cause::Agent, reason })),
            ProcessEnd::Failed { how, output } => {
                let reason = wording::with_output(&format!("the agent {how}"), &output);
                // A user's own command need not report its calls.
                let is_early = !has_called_model && choice.kind != AgentKind::Command;
                Err(if is_early { Halt::FailedEarly(reason) } else { Halt::Failed(reason) })
            }
        }
    }

    /// Says whose fault an early failure is. Any other outcome stays as it is.
    pub fn place_blame(&self, outcome: Halt) -> Halt {
        if !matches!(outcome, Halt::FailedEarly(_)) {
            return outcome;
        }
        let blame = self.env.write(|tx| self.update_early_failures(tx, |failures| failures.add(self.issue.number)));
        outcome.blaming(blame.unwrap_or(Blame::NotYetKnown))
    }

    fn update_early_failures<T>(&self, tx: &Tx<'_>, change: impl FnOnce(&mut EarlyFailures) -> T) -> Result<T> {
        let key = format!("early failures of {} {}", self.queue.repo, self.queue.name);
        let before: EarlyFailures = tx.cached(&key)?.unwrap_or_default();
        let mut failures = before.clone();
        let result = change(&mut failures);
        if failures != before {
            tx.cache(&key, &failures, tx.now + REMEMBER_FAILURES)?;
        }
        Ok(result)
    }

    fn note_silent_agent(&self) -> Flow<()> {
        if self.queue.has_any_budget() {
            self.say("warning: the agent has reported no usage, so no budget can hold it");
        }
        Ok(self.env.write(|tx| tx.update_account(&self.issue, |account| account.had_silent_agent = true))?)
    }

    pub async fn set_up(&self, workspace: &dyn Workspace) -> Flow<Option<Failure>> {
        self.run_command(workspace, "setup", &self.queue.runner.setup_command).await
    }

    pub async fn run_verify_command(&self, workspace: &dyn Workspace) -> Flow<Option<Failure>> {
        self.run_command(workspace, "verify", &self.queue.runner.verify_command).await
    }

    async fn run_command(&self, workspace: &dyn Workspace, step: &str, line: &str) -> Flow<Option<Failure>> {
        if line.is_empty() {
            return Ok(None);
        }
        self.enter_step(step);
        // A build may well be silent for long.
        match self.run(workspace, Program::Command(line), self.queue.gate.timeout).await? {
            ProcessEnd::Failed { how, output } => {
                Ok(Some(Failure { what: format!("{} {how}", code_span(&self.public(line))), output }))
            }
            ProcessEnd::TryLater(reason) => Err(Halt::Fault(Fault { cause: Cause::Machine, reason })),
            ProcessEnd::Done(_) => Ok(None),
        }
    }

    /// The text of the ending is fit to be posted.
    async fn run(
        &self,
        workspace: &dyn Workspace,
        program: Program<'_>,
        longest_silence: SignedDuration,
    ) -> Flow<ProcessEnd> {
        self.stop.check()?;
        let (settings, starts_transcript) = (&self.queue.runner, self.starts_transcript.take());
        let agent = program.agent();
        self.provider.set(agent.and_then(AgentKind::provider));
        let launch = Launch { program, issue: &self.issue, settings, secrets: &self.secrets(), starts_transcript };
        let mut running = self.stop.run(workspace.start(launch)).await?;
        let watching = async {
            match agent {
                Some(_) => self.watch_within_budgets(&mut *running, longest_silence).await,
                None => self.watch(&mut *running, longest_silence).await,
            }
        };
        let watched = self.stop.unless_ordered(watching).await.and_then(|watched| watched);
        let ProcessResult { ending, spent } = running.finish().await;
        let charged = if spent.is_empty() { Ok(()) } else { self.charge(spent) };
        // An agent that fails on a full disk has done nothing wrong. Saving its work makes room.
        if agent.is_some() && watched.is_ok() && matches!(ending, ProcessEnd::Failed { .. }) {
            self.runner.workshop.check_disk()?;
        }
        let ending = match (watched.and_then(|cut_off| charged.map(|()| cut_off)), ending) {
            (Err(outcome), done @ ProcessEnd::Done(_)) if outcome.leaves_finished_work_standing() => done,
            (Err(outcome), _) => return Err(outcome),
            (Ok(Some(how)), ProcessEnd::Failed { output, .. }) => ProcessEnd::Failed { how, output },
            // If it was cut off and says to try later, its provider's outage is why it hung.
            (Ok(_), ending) => ending,
        };
        Ok(ending.map_text(|text| self.public(text)))
    }

    /// The call that reaches a budget may be the agent's last, and finished work should not be paid for twice.
    async fn watch_within_budgets(
        &self,
        running: &mut dyn RunningProcess,
        longest_silence: SignedDuration,
    ) -> Flow<Option<String>> {
        let limit = Box::pin(self.runner.wait_for_daily_limit(&self.queue));
        let outcome = match select(limit, Box::pin(self.watch(running, longest_silence))).await {
            Either::Left((limit, _)) => Halt::out_of_daily_budget(limit),
            Either::Right((Err(out_of_budget @ Halt::Paused(_)), _)) => out_of_budget,
            Either::Right((watched, _)) => return watched,
        };
        let mut last_moment = self.env.clock.sleep(TIME_TO_FINISH);
        while let Either::Right((sign, _)) = select(&mut last_moment, running.next_event()).await {
            match sign {
                ProcessEvent::Alive => {}
                ProcessEvent::Over => break,
                ProcessEvent::Spent(spent) => {
                    self.charge(spent)?;
                    break;
                }
            }
        }
        Err(outcome)
    }

    /// Gives the reason if it has to be cut off. Time in which the machine sleeps does not count.
    async fn watch(&self, running: &mut dyn RunningProcess, longest_silence: SignedDuration) -> Flow<Option<String>> {
        let timeout = self.queue.gate.timeout;
        let mut time_at_work = SignedDuration::ZERO;
        let mut silence = SignedDuration::ZERO;
        let mut shown_at = self.env.now();
        loop {
            if time_at_work >= timeout {
                return Ok(Some(format!("ran out of time after {}", text::duration(timeout.as_secs()))));
            }
            if silence >= longest_silence {
                let silence = text::duration(longest_silence.as_secs());
                return Ok(Some(format!("stalled, with no sign of life for {silence}")));
            }
            let began_at = self.env.now();
            let step = STEP.min(timeout - time_at_work).min(longest_silence - silence);
            let woken = select(self.env.clock.sleep(step), running.next_event()).await;
            let passed = self.env.now().duration_since(began_at).clamp(SignedDuration::ZERO, LONGEST_STEP);
            time_at_work += passed;
            match woken {
                Either::Left(_) => {
                    silence += passed;
                    continue;
                }
                Either::Right((ProcessEvent::Over, _)) => return Ok(None),
                Either::Right((ProcessEvent::Spent(spent), _)) => self.charge(spent)?,
                Either::Right((ProcessEvent::Alive, _)) => self.show(|_| {}),
            }
            silence = SignedDuration::ZERO;
            if self.env.now() >= shown_at + SHOW_EVERY {
                shown_at = self.env.now();
                self.runner.publish_status();
            }
        }
    }

    /// By the setting `prices`, else by the agent's own report, else by Hermes's estimate.
    fn priced(&self, spend: &Spend) -> Spend {
        let spend = self.queue.prices.put_on(spend);
        let Some(provider) = self.provider.get().filter(|_| !spend.bill.has_any_price()) else { return spend };
        let question = Question::Estimate { model: &spend.model, provider, usage: spend.usage_for_hermes() };
        let estimate = self.env.host.ask(&question).unwrap_or_default();
        spend.costing(&estimate)
    }

    /// Ends the job if the issue's budget is used up, or cannot be held for want of a price.
    fn charge(&self, spent: Vec<Spend>) -> Flow<()> {
        let spent: Vec<_> = spent.iter().map(|spend| self.priced(spend)).collect();
        let (account, total) = self.env.write(|tx| {
            self.sync_backup(tx)?;
            spent.iter().try_for_each(|spend| ledger::charge(tx, &self.issue, spend))?;
            if !spent.is_empty() {
                self.update_early_failures(tx, |failures| failures.note_working_call(self.issue.number))?;
                self.sync_backup(tx)?;
            }
            if call_for_edit(tx, &self.queue, &self.issue)? {
                self.bill_is_due.notify_one();
            }
            Ok((tx.account(&self.issue)?, tx.bill(&self.issue)?))
        })?;
        let bill: Bill = spent.iter().map(|spend| spend.bill).sum();
        self.show(|shown| shown.tokens = shown.tokens + bill.tokens);
        let so_far = self.runner.state.borrow().tally.used.bill;
        self.runner.state.borrow_mut().tally.used.bill = so_far + bill;

        self.runner.add_to_day(&self.queue.repo, bill);

        if let Some(spend) = spent.iter().find(|spend| lacks_price(spend, &self.queue)) {
            return Err(Halt::Fault(Fault { cause: Cause::Price, reason: no_price(&spend.model) }));
        }
        match budget_step(&account, total, self.queue.budget) {
            BudgetStep::GoOn => Ok(()),
            BudgetStep::Warn(limit) => {
                self.say(&nearly_used(account.budget_used(total), limit));
                Ok(self.env.write(|tx| tx.update_account(&self.issue, |account| account.budget_warned = true))?)
            }
            BudgetStep::HandToPerson(limit) => Err(Halt::out_of_budget(limit)),
        }
    }
}
