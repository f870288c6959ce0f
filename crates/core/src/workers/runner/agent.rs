//! Runs an agent under a claim, counts its tokens as they are spent, and stops it at a budget.

use jiff::SignedDuration;
use rules::budget::{BudgetStep, budget_step, lacks_price, nearly_used, no_price};
use rules::model::Spend;
use rules::runner::early_failures::{Blame, EarlyFailures};
use rules::runner::outcome::Halt;
use rules::runner::rest::{Cause, Fault};
use rules::runner::scheduler::Progress;
use rules::runner::{AgentTask, wording};
use rules::settings::{AgentChoice, AgentKind};

use super::claimed::Claimed;
use super::handouts::Prompt;
use super::process::{Process, unless_halted};
use super::stop::Flow;
use crate::edges::Question;
use crate::engine::budget::call_for_edit;
use crate::engine::ledger;
use crate::error::Result;
use crate::store::Tx;
use crate::workshop::{ProcessEnd, ProcessEvent, ProcessResult, Program, Workspace};

/// How long an agent that has reached a budget gets to exit by itself.
const TIME_TO_FINISH: SignedDuration = SignedDuration::from_secs(2);
const REMEMBER_FAILURES: SignedDuration = SignedDuration::from_hours(7 * 24);

/// How an agent's run ends, unless it halts the job.
pub enum AgentEnd {
    /// It has given this last message.
    Answered(String),
    /// It is at a usage limit, or its provider is down. `said` may have the time at which that ends.
    Out { reason: String, said: String },
}

impl Claimed<'_> {
    /// Runs an agent in `workspace` to its end. The job is halted if the agent fails, or if a budget is used up.
    pub async fn run_one_agent(
        &self,
        workspace: &dyn Workspace,
        choice: &AgentChoice,
        task: AgentTask,
        prompt: Prompt,
    ) -> Flow<AgentEnd> {
        let job = self.job;
        // Charging nothing checks the issue's budget.
        self.charge(choice.kind, Vec::new())?;
        if let Some(limit) = job.daily_limit().await {
            return Err(Halt::out_of_daily_budget(limit));
        }
        self.announce(choice, task)?;
        let used_before = job.env.read(|tx| tx.bill(&self.issue))?;
        self.agent.get_or_init(|| job.queue.runner.first_for(task).clone());
        let Prompt { text: prompt, images } = prompt;
        let program = Program::Agent { choice, task, prompt, images, has_budget: job.queue.has_any_budget() };
        let (ending, outage) =
            self.see_agent_through(Process::start(job, workspace, program).await?, choice.kind).await?;
        let has_called_model = job.env.read(|tx| tx.bill(&self.issue))? != used_before;
        match ending {
            ProcessEnd::Done(message) if has_called_model => Ok(AgentEnd::Answered(message)),
            ProcessEnd::Done(message) => self.note_unknown_cost().map(|()| AgentEnd::Answered(message)),
            ProcessEnd::TryLater(reason) => match outage {
                Some(said) => Ok(AgentEnd::Out { reason, said }),
                None => Err(Halt::Fault(Fault { cause: Cause::Agent, reason })),
            },
            ProcessEnd::Failed { how, output } => {
                let reason = wording::with_output(&format!("the agent {how}"), &output);
                match choice.kind {
                    _ if has_called_model => Err(Halt::Failed(reason)),
                    // A user's own command need not report its calls.
                    AgentKind::Command => self.note_unknown_cost().and(Err(Halt::Failed(reason))),
                    _ => Err(Halt::FailedEarly(reason)),
                }
            }
        }
    }

    /// Decides whose fault an early failure is, from the queue's other early failures. Any other halt stays as it is.
    pub fn place_blame(&self, halt: Halt) -> Halt {
        if !matches!(halt, Halt::FailedEarly(_)) {
            return halt;
        }
        let blame = self.job.env.write(|tx| self.update_early_failures(tx, |failures| failures.add(self.issue.number)));
        halt.blaming(blame.unwrap_or(Blame::NotYetKnown))
    }

    /// Watches the agent, ends it, and charges its last usage. Gives its ending, and its words on any outage.
    async fn see_agent_through(
        &self,
        mut process: Process<'_>,
        agent: AgentKind,
    ) -> Flow<(ProcessEnd, Option<String>)> {
        let watched = self.job.stop.run(self.watch_within_budgets(&mut process, agent)).await;
        let ProcessResult { ending, spent, outage } = process.finish().await;
        let charged = if spent.is_empty() { Ok(()) } else { self.charge(agent, spent) };
        // An agent that fails on a full disk has done nothing wrong. Saving its work makes room.
        if watched.is_ok() && matches!(ending, ProcessEnd::Failed { .. }) {
            self.job.machine.workshop.check_disk()?;
        }
        Ok((unless_halted(watched.and(charged), ending)?, outage))
    }

    /// Waits for the agent, and halts once the issue's or the day's budget is used up. The agent then gets a moment to
    /// exit: the call that reached the budget may have been its last, and finished work should not be paid for twice.
    async fn watch_within_budgets(&self, process: &mut Process<'_>, agent: AgentKind) -> Flow<()> {
        let job = self.job;
        let out_of_budget = tokio::select! {
            biased;
            limit = job.wait_for_daily_limit() => Halt::out_of_daily_budget(limit),
            watched = process.watch(job.queue.runner.stall, |spent| self.charge(agent, spent)) => match watched {
                Err(out_of_budget @ Halt::Paused(_)) => out_of_budget,
                other => return other,
            },
        };
        let exit_or_call = async {
            loop {
                match process.running.next_event().await {
                    ProcessEvent::Alive => {}
                    ProcessEvent::Over => return Ok(()),
                    ProcessEvent::Spent(spent) => return self.charge(agent, spent),
                }
            }
        };
        tokio::select! {
            biased;
            () = job.env.clock.sleep(TIME_TO_FINISH) => {}
            charged = exit_or_call => charged?,
        }
        Err(out_of_budget)
    }

    /// Adds usage to the issue's bill. It halts the job if the issue's budget is used up, or cannot be enforced for
    /// want of a price.
    fn charge(&self, agent: AgentKind, spent: Vec<Spend>) -> Flow<()> {
        let Self { job, issue, .. } = self;
        let spent: Vec<_> = spent.iter().map(|spend| self.priced(agent, spend)).collect();
        let (account, total) = job.env.write(|tx| {
            self.backup.sync(tx)?;
            spent.iter().try_for_each(|spend| ledger::charge(tx, issue, spend))?;
            if !spent.is_empty() {
                self.update_early_failures(tx, |failures| failures.note_working_call(issue.number))?;
                self.backup.sync(tx)?;
            }
            if call_for_edit(tx, &job.queue, issue)? {
                self.bill_is_due.notify_one();
            }
            Ok((tx.account(issue)?, tx.bill(issue)?))
        })?;
        job.report(Progress::Spent(spent.iter().map(|spend| spend.bill).sum()));

        if let Some(spend) = spent.iter().find(|spend| lacks_price(spend, &job.queue)) {
            return Err(Halt::Fault(Fault { cause: Cause::Price, reason: no_price(&spend.model) }));
        }
        match budget_step(&account, total, job.queue.budget) {
            BudgetStep::GoOn => Ok(()),
            BudgetStep::Warn(limit) => {
                job.say(&nearly_used(account.budget_used(total), limit));
                Ok(job.env.write(|tx| tx.update_account(issue, |account| account.budget_warned = true))?)
            }
            BudgetStep::HandToPerson(limit) => Err(Halt::out_of_budget(limit)),
        }
    }

    /// `spend` with its cost: by the setting `prices`, else by the agent's own report, else by Hermes's estimate.
    fn priced(&self, agent: AgentKind, spend: &Spend) -> Spend {
        let spend = self.job.queue.prices.put_on(spend);
        let Some(provider) = agent.provider().filter(|_| !spend.bill.has_any_price()) else { return spend };
        let question = Question::Estimate { model: &spend.model, provider, usage: spend.usage_for_hermes() };
        let estimate = self.job.env.host.ask(&question).unwrap_or_default();
        spend.costing(&estimate)
    }

    /// Records that an agent has run and reported no usage, so that its cost shows as unknown and not as zero.
    fn note_unknown_cost(&self) -> Flow<()> {
        if self.job.queue.has_any_budget() {
            self.job.say("warning: the agent has reported no usage, so no budget can hold it");
        }
        Ok(self.job.env.write(|tx| tx.update_account(&self.issue, |account| account.had_silent_agent = true))?)
    }

    /// Applies `change` to the queue's record of early failures, which is in the database so that it outlasts a run.
    fn update_early_failures<T>(&self, tx: &Tx<'_>, change: impl FnOnce(&mut EarlyFailures) -> T) -> Result<T> {
        let key = format!("early failures of {} {}", self.job.queue.repo, self.job.queue.name);
        let before: EarlyFailures = tx.cached(&key)?.unwrap_or_default();
        let mut failures = before.clone();
        let result = change(&mut failures);
        if failures != before {
            tx.cache(&key, &failures, tx.now + REMEMBER_FAILURES)?;
        }
        Ok(result)
    }
}
