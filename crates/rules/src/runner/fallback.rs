//! Which agent works while another is at a usage limit, or its provider is down.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::AgentTask;
use super::rest::backoff_after;
use crate::model::digest;
use crate::settings::{AgentChoice, Runner};
use crate::{text, window};

pub const CACHE_KEY: &str = "agent outages";
/// How long the fallback first works alone, if the other agent has named no time. An agent can take minutes to give up.
const FIRST_WAIT: SignedDuration = SignedDuration::from_mins(5);
/// What the agent that takes over in mid-work is told, before its task.
pub const TAKING_OVER: &str =
    "Another agent began this task, and was cut off. `git status` shows what it has left.\n\n";

/// A time in which an agent's provider does not serve it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    /// The agent, with its model.
    pub agent: String,
    pub reason: String,
    /// When the agent is tried again.
    pub until: Timestamp,
    /// Whether the agent has named that time itself.
    pub is_reset: bool,
    /// The failed tries in a row.
    pub failures: u32,
}

/// The latest outage of each of this profile's agents, until it has worked again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outages(BTreeMap<String, Outage>);

/// The agents that may do one task, in the order in which they are wanted.
pub struct Lineup<'l> {
    settings: &'l Runner,
    agents: Vec<&'l AgentChoice>,
}

/// Whether an issue has been tried before, and will be paused if this attempt fails too.
pub fn is_last_attempt(attempts_used: u32, max_attempts: u32) -> bool {
    attempts_used > 0 && attempts_used + 1 >= max_attempts
}

impl<'l> Lineup<'l> {
    /// A reviewer that is another program than the writer was chosen for that, so no fallback takes its place.
    pub fn of(settings: &'l Runner, task: AgentTask, is_last_attempt: bool) -> Self {
        let first = settings.first_for(task);
        let fallback = settings.fallback.as_ref().filter(|it| *it != first && first.kind == settings.writer.kind);
        let mut agents: Vec<_> = [first].into_iter().chain(fallback).collect();
        if is_last_attempt && task != AgentTask::Review {
            agents.reverse();
        }
        Self { settings, agents }
    }

    /// The agents to try now. If all are out, it is the one that is due first: the queue's rest has ended, or this job
    /// began before it.
    pub fn to_try(&self, outages: &Outages, now: Timestamp) -> Vec<&'l AgentChoice> {
        let due_at = |agent: &&AgentChoice| outages.of(self.settings, agent).map(|outage| outage.until);
        let ready: Vec<_> = self.agents.iter().copied().filter(|agent| due_at(agent) <= Some(now)).collect();
        if ready.is_empty() { self.agents.iter().copied().min_by_key(due_at).into_iter().collect() } else { ready }
    }

    /// The time before which none of them can work, if the one that is due first has named it.
    pub fn resets_at(&self, outages: &Outages, now: Timestamp) -> Option<Timestamp> {
        let all: Option<Vec<_>> = self.agents.iter().map(|agent| outages.of(self.settings, agent)).collect();
        let first = all?.into_iter().min_by_key(|outage| outage.until)?;
        (first.is_reset && first.until > now).then_some(first.until)
    }
}

impl Outages {
    fn key(settings: &Runner, agent: &AgentChoice) -> String {
        digest(&[&agent.name(), &agent.args, &settings.agent_command])
    }

    fn of(&self, settings: &Runner, agent: &AgentChoice) -> Option<&Outage> {
        self.0.get(&Self::key(settings, agent))
    }

    /// Notes that the agent is out: until `resets_at`, or else for longer with each failure.
    pub fn add(
        &mut self,
        settings: &Runner,
        agent: &AgentChoice,
        reason: &str,
        resets_at: Option<Timestamp>,
        now: Timestamp,
    ) {
        let earlier = self.of(settings, agent);
        // Agents that ran side by side have met the same outage.
        if resets_at.is_none() && earlier.is_some_and(|earlier| now < earlier.until) {
            return;
        }
        let failures = earlier.map_or(1, |earlier| earlier.failures + 1);
        let until = resets_at.unwrap_or(now + backoff_after(failures, FIRST_WAIT));
        let outage =
            Outage { agent: agent.name(), reason: reason.into(), until, is_reset: resets_at.is_some(), failures };
        self.0.insert(Self::key(settings, agent), outage);
    }

    /// Notes that a run of the agent has worked. One that began before its limit was met does not end that.
    pub fn note_success(&mut self, settings: &Runner, agent: &AgentChoice, now: Timestamp) {
        let key = Self::key(settings, agent);
        self.0.retain(|other, outage| *other != key || outage.is_reset && now < outage.until);
    }

    /// The outages that a queue's fallback is covering now, or that it has itself.
    pub fn covered_in(&self, settings: &Runner, now: Timestamp) -> Vec<Outage> {
        let agents = settings.fallback.iter().flat_map(|fallback| [&settings.writer, &settings.reviewer, fallback]);
        agents.filter_map(|agent| self.of(settings, agent)).filter(|outage| now < outage.until).cloned().collect()
    }
}

impl Outage {
    pub fn sentence(&self) -> String {
        let until = window::shown(self.until);
        format!(
            "The agent {} is not used until {until}: {}",
            text::line(&self.agent, 80),
            text::line(&self.reason, 600)
        )
    }
}

/// `reason`, with the time at which the queue goes on.
pub fn with_reset(reason: &str, resets_at: Timestamp) -> String {
    format!("{}. The limit ends at {}.", reason.trim_end_matches('.'), window::shown(resets_at))
}

#[cfg(test)]
mod tests {
    use super::AgentTask::{Implement, Review};
    use super::*;
    use crate::samples::*;

    fn runner(review_agent: &str) -> Runner {
        let typed = json!({"agent": "claude", "review_agent": review_agent, "fallback_agent": "codex"});
        settings(typed).queues.remove(0).runner
    }

    fn names(agents: Vec<&AgentChoice>) -> String {
        agents.iter().map(|agent| agent.name()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn the_fallback_goes_first_only_in_a_writers_last_attempt() {
        for (review_agent, task, used, most, expected) in [
            ("", Implement, 1, 3, "claude codex"),
            ("", Implement, 2, 3, "codex claude"),
            ("", Implement, 0, 1, "claude codex"),
            ("", Review, 2, 3, "claude codex"),
            ("opencode", Review, 0, 3, "opencode"),
        ] {
            let settings = runner(review_agent);
            let lineup = Lineup::of(&settings, task, is_last_attempt(used, most));
            assert_eq!(names(lineup.to_try(&Outages::default(), at(0))), expected);
        }
    }

    #[test]
    fn the_queue_waits_for_a_reset_only_if_no_agent_is_due_sooner() {
        let settings = runner("");
        let lineup = Lineup::of(&settings, Implement, false);
        // `Some(None)` is an outage with no time.
        for (first, fallback, second, to_try, resets_at) in [
            (Some(Some(900)), None, 899, "codex", None),
            (Some(Some(900)), None, 900, "claude codex", None),
            (Some(None), None, 299, "codex", None),
            (Some(None), None, 300, "claude codex", None),
            (Some(Some(900)), Some(Some(600)), 1, "codex", Some(600)),
            (Some(Some(900)), Some(None), 1, "codex", None),
        ] {
            let mut outages = Outages::default();
            for (agent, outage) in lineup.agents.iter().zip([first, fallback]) {
                outage
                    .into_iter()
                    .for_each(|reset: Option<i64>| outages.add(&settings, agent, "", reset.map(at), at(0)));
            }
            assert_eq!(names(lineup.to_try(&outages, at(second))), to_try);
            assert_eq!(lineup.resets_at(&outages, at(second)), resets_at.map(at));
        }
    }

    #[test]
    fn a_run_that_ends_well_does_not_end_a_limit_before_its_time() {
        let settings = runner("");
        for (reset, expected) in [(Some(at(900)), 1), (None, 0)] {
            let mut outages = Outages::default();
            outages.add(&settings, &settings.writer, "", reset, at(0));
            outages.note_success(&settings, &settings.writer, at(1));
            assert_eq!(outages.0.len(), expected);
        }
    }
}
