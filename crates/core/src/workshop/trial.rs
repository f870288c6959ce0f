//! Starts Hermes as the runner would, for `doctor`.

use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rules::runner::environment::may_see;
use rules::settings::{AgentKind, Runner};
use rules::text::{self, Scrubber};

use super::ChildHermes;
use crate::env::Env;
use crate::error::{Code, Error, Result};

const TIMEOUT: Duration = Duration::from_secs(120);

/// It goes through the whole driver with an agent's variables, but only prints its help, so no model is called.
pub fn try_starting_hermes(env: &Env<'_>, settings: &Runner) -> Result<()> {
    let hermes = ChildHermes::ask(env.host)?;
    let mut command = Command::new(&hermes.python);
    command.args(["-P", "-c", &hermes.driver, "chat", "--help"]).stdin(Stdio::null());
    let is_passed_on = |name: &str| may_see(name, Some(AgentKind::Hermes), &settings.agent_env);
    command.env_clear().envs(std::env::vars_os().filter(|(name, _)| is_passed_on(&name.to_string_lossy())));
    command.env("HERMES_HOME", &hermes.home);

    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(command.output()));
    let cause = match receiver.recv_timeout(TIMEOUT) {
        Ok(Ok(output)) if output.status.success() => return Ok(()),
        Ok(Ok(output)) => match String::from_utf8_lossy(&output.stderr).trim_end().lines().last() {
            Some(said) => text::line(&Scrubber::default().scrub(said), 300),
            None => output.status.to_string(),
        },
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("it took over {} s", TIMEOUT.as_secs()),
    };
    Err(Error::new(Code::HostError, format!("Hermes cannot start as an agent: {cause}"))
        .hint("Update Hermes and this plugin, or choose another agent with the setting agent."))
}
