//! How the runner's agents are confined and logged in, and whether Hermes can start as one.

use rules::sandbox::mechanism::HOW_TO_GET_BUBBLEWRAP;
use rules::settings::{AgentKind, Queue, SandboxChoice};

use super::Report;
use crate::env::Env;
use crate::forge::http::Credential;
use crate::workshop::{self, Confinement};

impl Report {
    pub(super) fn sandbox(&mut self, queue: &Queue, confinement: &Confinement) {
        let (name, settings) = (&queue.name, &queue.runner.sandbox);
        let Some(mechanism) = confinement.mechanism else {
            return match settings.choice {
                SandboxChoice::Wrapper => self.warn(
                    "sandbox",
                    format!("{name}: wrapper_command replaces the sandbox, and nothing checks what it confines"),
                    "If it is no sandbox, also set sandbox to bubblewrap or landlock.",
                ),
                _ => self.warn(
                    "sandbox",
                    format!("{name}: it is off, so agents and commands can read the token and all of your files"),
                    "Set sandbox to auto.",
                ),
            };
        };
        self.pass("sandbox", format!("{name}: {mechanism} confines agents and commands, and has passed its trial"));
        let gaps = mechanism.gaps(settings);
        if !gaps.is_empty() {
            let fix = match confinement.passed_over.first() {
                Some(reason) => format!("Bubblewrap closes these, but {reason}. {HOW_TO_GET_BUBBLEWRAP}"),
                None => "On Linux, the defaults of sandbox and sandbox_network close these.".into(),
            };
            self.warn("sandbox", format!("{name}: it leaves open: {}", gaps.join("; ")), fix);
        }
    }

    pub(super) async fn agents(&mut self, env: &Env<'_>, queues: &[&Queue]) {
        let user_of = |agent| queues.iter().find(|queue| queue.agents().contains(&agent));
        if queues.iter().all(|queue| queue.agents().is_empty()) {
            return;
        }
        // Its failures have been reported with each queue.
        let Ok(machine) = workshop::of_this_machine(env) else { return };
        let credential = env.settings().and_then(|settings| Credential::fetch(env, settings));
        if let Some(queue) = user_of(AgentKind::Hermes)
            && let token = credential.ok().and_then(|credential| credential.token().cloned())
            && machine.confinement(&queue.runner).await.is_ok()
            && self.require("agent", machine.try_starting_hermes(&queue.runner, token).await).is_some()
        {
            self.pass("agent", "Hermes starts as an agent");
        }
        for (agent, name) in
            [(AgentKind::Claude, "claude"), (AgentKind::Codex, "codex"), (AgentKind::Opencode, "opencode")]
        {
            let Some(queue) = user_of(agent) else { continue };
            let has_users_home = matches!(queue.runner.sandbox.choice, SandboxChoice::Off | SandboxChoice::Wrapper);
            match (machine.login_folder(agent), machine.key_variable(queue.runner.choice_of(agent))) {
                (Some(folder), _) => {
                    self.pass("login", format!("{name} uses the runner's login in {}, and no key", folder.display()))
                }
                (None, Some(key)) => self
                    .pass("login", format!("{name} uses {key}. For a subscription, run `hermes issues login {name}`")),
                (None, None) if has_users_home => {
                    self.pass("login", format!("{name} uses your own login, if you have one"))
                }
                (None, None) => self.warn(
                    "login",
                    format!(
                        "{name} has no login for the runner and no key in a variable, and cannot read your own login"
                    ),
                    format!("Unless its settings give it a model, run `hermes issues login {name}`."),
                ),
            }
        }
    }
}
