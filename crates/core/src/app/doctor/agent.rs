//! Whether Hermes can start as the runner's agent.

use rules::settings::{AgentKind, Queue};

use super::Report;
use crate::env::Env;
use crate::workshop::trial::try_starting_hermes;

impl Report {
    pub(super) fn hermes_as_agent(&mut self, env: &Env<'_>, queues: &[&Queue]) {
        let Some(queue) = queues.iter().find(|queue| queue.agents().contains(&AgentKind::Hermes)) else { return };
        if self.require("agent", try_starting_hermes(env, &queue.runner)).is_some() {
            self.pass("agent", "Hermes starts as an agent");
        }
    }
}
