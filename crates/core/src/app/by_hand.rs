//! `hermes issues shell` and `hermes issues login`.

use std::path::PathBuf;

use rules::settings::{AgentKind, typed};
use rules::text::shell_word;

use super::runner::runner_queues;
use crate::engine::ForgeSession;
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::forge::Patience;
use crate::workers::runner::origin_of;
use crate::workshop;
pub use crate::workshop::ShellRun;

/// One word is a shell line, and several are a program with its arguments.
pub async fn shell(env: &Env<'_>, queue: Option<&str>, words: &[String]) -> Result<ShellRun> {
    let queue = match runner_queues(env, queue)?[..] {
        [only] => only,
        _ => {
            let problem = "several queues have the runner as their worker";
            return Err(Error::new(Code::InvalidArgument, problem).hint("Name one with `queue`."));
        }
    };
    let command = match words {
        [] => None,
        [line] => Some(line.clone()),
        words => Some(words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")),
    };
    let session = ForgeSession::open(env, Patience::Tool)?;
    let origin = origin_of(session.lookup(queue)).await?;
    workshop::of_this_machine(env)?.shell(queue, origin, command.as_deref()).await
}

/// Gives the folder where the login is kept.
pub async fn log_in(env: &Env<'_>, agent: &str, arguments: Vec<String>) -> Result<PathBuf> {
    let unknown = |_| Error::new(Code::InvalidArgument, "the agent must be claude, codex or opencode");
    let agent: AgentKind = typed::choice(&agent.into()).map_err(unknown)?;
    workshop::of_this_machine(env)?.log_in(agent, arguments).await
}
