//! Runs one agent or command, counts its tokens as they are spent, and stops it when it must stop.

use std::pin::pin;

use futures_util::future::{Either, select};
use jiff::SignedDuration;
use rules::budget::{BudgetStep, budget_step, lacks_price, nearly_used, no_price};
use rules::model::{Bill, CommitSha, Spend};
use rules::runner::outcome::Outcome;
use rules::runner::rest::{Cause, Fault};
use rules::runner::wording;
use rules::settings::{AgentChoice, AgentKind};
use rules::text::{self, code_span};

use super::job::{Flow, Git, Job};
use crate::engine::budget::call_for_edit;
use crate::engine::ledger;
use crate::workshop::{Ending, Finished, Launch, Program, Running, Sign, Workspace};

/// How often `status` hears of an agent's activity.
const SHOW_EVERY: SignedDuration = SignedDuration::from_secs(2);

/// For an agent at the day's budget.
const TIME_TO_FINISH: SignedDuration = SignedDuration::from_secs(2);

/// A command or an agent that did not succeed.
pub struct Failure {
    /// Such as "`make` exited with 2".
    pub what: String,
    pub output: String,
}

impl Failure {
    pub fn explained(&self) -> String {
        wording::with_output(&self.what, &self.output)
    }
}

impl Job<'_> {
    /// Gives its last message.
    pub async fn run_agent(
        &self,
        workspace: &dyn Workspace,
        choice: &AgentChoice,
        task: &'static str,
        prompt: String,
    ) -> Flow<String> {
        self.charge(Vec::new())?;
        if let Some(limit) = self.runner.daily_limit_reached(&self.queue) {
            return Err(Outcome::out_of_daily_budget(limit));
        }
        self.enter_step(&format!("agent: {task}"));
        let program = Program::Agent { choice, task, prompt, has_budget: self.queue.has_any_budget() };
        let used_before = self.env.read(|tx| tx.bill(&self.issue))?;
        match self.run(workspace, program, self.queue.runner.stall).await? {
            Ending::Done(message) => {
                if self.env.read(|tx| tx.bill(&self.issue))? == used_before {
                    self.note_silent_agent()?;
                }
                Ok(message)
            }
            Ending::TryLater(reason) => {
                Err(Outcome::Fault(Fault { cause: Cause::Agent, reason: self.scrubbed(&reason) }))
            }
            Ending::Failed { how, output } => {
                Err(Outcome::Failed(wording::with_output(&format!("the agent {how}"), &output)))
            }
        }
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

    pub async fn verify(&self, workspace: &dyn Workspace) -> Flow<Option<Failure>> {
        self.run_command(workspace, "verify", &self.queue.runner.verify_command).await
    }

    async fn run_command(&self, workspace: &dyn Workspace, step: &str, line: &str) -> Flow<Option<Failure>> {
        if line.is_empty() {
            return Ok(None);
        }
        self.enter_step(step);
        // A build may well be silent for long.
        match self.run(workspace, Program::Command(line), self.queue.pipeline.timeout).await? {
            Ending::Failed { how, output } => Ok(Some(Failure { what: format!("{} {how}", code_span(line)), output })),
            _ => Ok(None),
        }
    }

    /// Both commands, in a fresh checkout.
    pub async fn try_out(&self, git: &Git<'_>, commit: &CommitSha) -> Flow<Option<Failure>> {
        let workspace = self.stop.unless_ordered(git.mirror.check_out(commit, "trial")).await??;
        let failure = match self.set_up(&*workspace).await {
            Ok(None) => self.verify(&*workspace).await,
            other => other,
        };
        workspace.remove().await?;
        failure
    }

    /// After a command has failed: ends the job if the untouched base fails too.
    pub async fn check_base(&self, git: &Git<'_>, base: &CommitSha) -> Flow<()> {
        self.enter_step("trying the untouched base");
        self.runner.workshop.check_disk()?;
        let Some(Failure { what, output }) = self.try_out(git, base).await? else { return Ok(()) };
        let last_words = text::line(&text::output_end(&output, 200), 200);
        let because = if last_words.is_empty() { String::new() } else { format!(": {}", code_span(&last_words)) };
        let reason = self.scrubbed(&format!("{what} on the untouched base{because}"));
        Err(Outcome::Fault(Fault { cause: Cause::Base, reason }))
    }

    fn scrubbed(&self, text: &str) -> String {
        self.line().map(|line| line.forge().scrubber().scrub(text)).unwrap_or_default()
    }

    async fn run(
        &self,
        workspace: &dyn Workspace,
        program: Program<'_>,
        longest_silence: SignedDuration,
    ) -> Flow<Ending> {
        self.stop.check()?;
        let (settings, starts_transcript) = (&self.queue.runner, self.starts_transcript.take());
        let agent = program.agent();
        self.provider.set(agent.and_then(AgentKind::provider));
        let running = workspace.start(Launch { program, issue: &self.issue, settings, starts_transcript })?;
        let watching = async {
            let watch = self.watch(&*running, longest_silence);
            if agent.is_some() { self.until_daily_limit(&*running, watch).await } else { watch.await }
        };
        let watched = self.stop.unless_ordered(watching).await;
        let Finished { ending, spent } = running.finish().await;
        let charged = if spent.is_empty() { Ok(()) } else { self.charge(spent) };
        match (watched??, ending) {
            // Its provider's outage is why it hung.
            (Some(_), later @ Ending::TryLater(_)) => Ok(later),
            (Some(how), Ending::Failed { output, .. }) => Ok(Ending::Failed { how, output }),
            (_, ending) => charged.map(|()| ending),
        }
    }

    /// The call that reaches the limit may be the agent's last, and finished work should not be paid for twice.
    async fn until_daily_limit(
        &self,
        running: &dyn Running,
        watch: impl Future<Output = Flow<Option<String>>>,
    ) -> Flow<Option<String>> {
        let limit = match select(pin!(self.runner.wait_for_daily_limit(&self.queue)), pin!(watch)).await {
            Either::Left((limit, _)) => limit,
            Either::Right((watched, _)) => return watched,
        };
        let mut last_moment = self.env.clock.sleep(TIME_TO_FINISH);
        while let Either::Right((sign, _)) = select(&mut last_moment, running.next_sign()).await {
            match sign {
                Sign::Over => return Ok(None),
                Sign::Alive => {}
                Sign::Spent(spent) => {
                    self.charge(spent)?;
                    break;
                }
            }
        }
        Err(Outcome::out_of_daily_budget(limit))
    }

    /// Gives the reason if it has to be cut off.
    async fn watch(&self, running: &dyn Running, longest_silence: SignedDuration) -> Flow<Option<String>> {
        let timeout = self.queue.pipeline.timeout;
        let started_at = self.env.now();
        let mut shown_at = started_at;
        loop {
            let time_left = (started_at + timeout).duration_since(self.env.now());
            let waiting = self.env.clock.sleep(longest_silence.min(time_left).max(SignedDuration::ZERO));
            match select(waiting, running.next_sign()).await {
                Either::Right((Sign::Over, _)) => return Ok(None),
                Either::Right((Sign::Spent(spent), _)) => self.charge(spent)?,
                Either::Right((Sign::Alive, _)) => self.show(|_| {}),
                Either::Left(_) if time_left <= longest_silence => {
                    return Ok(Some(format!("ran out of time after {}", text::duration(timeout.as_secs()))));
                }
                Either::Left(_) => {
                    return Ok(Some(format!(
                        "stalled, with no sign of life for {}",
                        text::duration(longest_silence.as_secs())
                    )));
                }
            }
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
        let question = serde_json::json!({
            "ask": "estimate", "model": spend.model, "provider": provider, "usage": spend.usage_for_hermes(),
        });
        spend.costing(&self.env.host.ask_json(&question).unwrap_or_default())
    }

    /// Ends the job if the issue's budget is used up, or cannot be held for want of a price.
    fn charge(&self, spent: Vec<Spend>) -> Flow<()> {
        let spent: Vec<_> = spent.iter().map(|spend| self.priced(spend)).collect();
        let (account, total) = self.env.write(|tx| {
            spent.iter().try_for_each(|spend| ledger::charge(tx, &self.issue, spend))?;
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
            return Err(Outcome::Fault(Fault { cause: Cause::Price, reason: no_price(&spend.model) }));
        }
        match budget_step(&account, total, self.queue.budget) {
            BudgetStep::GoOn => Ok(()),
            BudgetStep::Warn(limit) => {
                self.say(&nearly_used(account.budget_used(total), limit));
                Ok(self.env.write(|tx| tx.update_account(&self.issue, |account| account.budget_warned = true))?)
            }
            BudgetStep::HandToPerson(limit) => Err(Outcome::out_of_budget(limit)),
        }
    }
}
