//! Has a task done by the first agent that can work, and remembers those that cannot.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rules::model::Caller;
use rules::runner::AgentTask;
use rules::runner::fallback::{self, CACHE_KEY, Lineup, Outages, TAKING_OVER};
use rules::runner::outcome::Halt;
use rules::runner::reset_time::{LONGEST_LIMIT, reset_time};
use rules::runner::rest::{Cause, Fault};
use rules::settings::{AgentChoice, Queue};

use super::agent::AgentEnd;
use super::claimed::Claimed;
use super::handouts::Prompt;
use super::stop::Flow;
use crate::env::Env;
use crate::error::Result;
use crate::workshop::Workspace;

impl Claimed<'_> {
    /// Runs an agent in `workspace`, and gives its last message. If it meets a limit or an outage, the next takes over
    /// in the same workspace. If none is left, the queue rests.
    pub async fn run_agent(&self, workspace: &dyn Workspace, task: AgentTask, mut prompt: Prompt) -> Flow<String> {
        let env = &self.job.env;
        let Queue { runner: settings, max_attempts, .. } = &self.job.queue;
        let lineup = Lineup::of(settings, task, fallback::is_last_attempt(self.attempts_used, *max_attempts));
        let mut last_reason = String::new();
        let agents = lineup.to_try(&outages(env)?, env.now());
        for &agent in &agents {
            if !last_reason.is_empty() {
                self.job.say(&format!("goes to {}: {last_reason}", agent.name()));
                prompt.text.insert_str(0, if task == AgentTask::Review { "" } else { TAKING_OVER });
            }
            let is_spare = settings.fallback.as_ref() == Some(agent) && agents.last() != Some(&agent);
            let end = match self.run_one_agent(workspace, agent, task, prompt.clone()).await {
                // A fallback with no login or no price must not rest a queue whose first agent works.
                Err(Halt::Fault(Fault { cause: Cause::Agent | Cause::Price, reason })) if is_spare => {
                    AgentEnd::Out { reason, said: String::new() }
                }
                end => end?,
            };
            match end {
                AgentEnd::Answered(message) => {
                    change_outages(env, |outages| outages.note_success(settings, agent, env.now()))?;
                    return Ok(message);
                }
                AgentEnd::Out { reason, said } => {
                    let resets_at = reset_time(&said, env.now(), zone_named);
                    change_outages(env, |outages| outages.add(settings, agent, &reason, resets_at, env.now()))?;
                    last_reason = reason;
                }
            }
        }
        self.resets_at.set(lineup.resets_at(&outages(env)?, env.now()));
        let reason = self.resets_at.get().map_or(last_reason.clone(), |time| fallback::with_reset(&last_reason, time));
        Err(Halt::Fault(Fault { cause: Cause::Agent, reason }))
    }

    /// Shows that an agent starts. In a queue with a fallback, the journal says which.
    pub fn announce(&self, agent: &AgentChoice, task: AgentTask) -> Result<()> {
        let job = self.job;
        let step = format!("agent: {}", task.name());
        if job.queue.runner.fallback.is_none() {
            job.enter_step(&step);
            return Ok(());
        }
        job.enter_step(&format!("{step}, by {}", agent.name()));
        job.env.write(|tx| tx.note_decision(&self.issue, &Caller::Runner, &step, &format!("by {}", agent.name())))
    }
}

fn zone_named(name: Option<&str>) -> Option<TimeZone> {
    name.map_or(Some(TimeZone::system()), |name| TimeZone::get(name).ok())
}

/// The outages of this profile's agents.
pub fn outages(env: &Env<'_>) -> Result<Outages> {
    Ok(env.read(|tx| tx.cached(CACHE_KEY))?.unwrap_or_default())
}

/// Has every agent tried again, as when a person has raised a limit.
pub fn forget_outages(env: &Env<'_>) -> Result<()> {
    change_outages(env, |outages| *outages = Outages::default())
}

fn change_outages(env: &Env<'_>, change: impl FnOnce(&mut Outages)) -> Result<()> {
    let before = outages(env)?;
    let mut after = before.clone();
    change(&mut after);
    if after == before { Ok(()) } else { env.write(|tx| tx.cache(CACHE_KEY, &after, tx.now + LONGEST_LIMIT)) }
}

/// When the usage limit ends that keeps the queue's writer or reviewer from working, under its present settings.
pub fn limit_ends_at(env: &Env<'_>, queue: &Queue) -> Option<Timestamp> {
    let outages = outages(env).ok()?;
    let ends_at = |task| Lineup::of(&queue.runner, task, false).resets_at(&outages, env.now());
    ends_at(AgentTask::Implement).max(ends_at(AgentTask::Review))
}
