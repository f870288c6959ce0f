//! Each adapter knows one agent's command line, settings, events and errors, and nothing else.

mod claude;
mod codex;
mod codex_sessions;
mod command;
mod events;
mod hermes;
mod hermes_profile;
mod opencode;
mod order;
mod product;
#[cfg(test)]
mod replays;

use std::borrow::Cow;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rules::model::Spend;
use rules::sandbox::agent_files::model_addresses_in;
use rules::settings::AgentKind;

use self::claude::Claude;
use self::codex::Codex;
use self::command::UsersCommand;
use self::hermes::Hermes;
use self::opencode::Opencode;
pub use self::order::Order;
pub use self::product::Product;
use super::invocation::Invocation;
use crate::workshop::ProcessEnd;

/// How much of the end of a stream is kept, which is more than a comment holds.
const BYTES_KEPT: usize = 64 * 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Output,
    Errors,
}

/// Returns what to run, and the adapter that reads its output. The error says why the agent cannot start.
pub async fn prepare(order: &Order<'_>) -> Result<(Invocation, Box<dyn Adapter>), String> {
    fn boxed((invocation, adapter): (Invocation, impl Adapter + 'static)) -> (Invocation, Box<dyn Adapter>) {
        (invocation, Box::new(adapter))
    }
    let (mut invocation, adapter) = match order.choice.kind {
        AgentKind::Hermes => boxed(Hermes::prepare(order).await?),
        AgentKind::Claude => boxed(Claude::prepare(order)),
        AgentKind::Codex => boxed(Codex::prepare(order)),
        AgentKind::Opencode => boxed(Opencode::prepare(order)?),
        AgentKind::Command => boxed(UsersCommand::prepare(order)),
    };
    let variables = invocation.variables.iter().map(|(name, value)| format!("{name}={value}"));
    for text in variables.chain([order.choice.args.clone(), invocation.users_line.clone()]) {
        invocation.addresses.extend(model_addresses_in(&text));
    }
    Ok((invocation, adapter))
}

/// Returns the product of an agent that the user must install.
pub fn product_of(kind: AgentKind) -> Option<&'static Product> {
    match kind {
        AgentKind::Claude => Some(&claude::PRODUCT),
        AgentKind::Codex => Some(&codex::PRODUCT),
        AgentKind::Opencode => Some(&opencode::PRODUCT),
        AgentKind::Hermes | AgentKind::Command => None,
    }
}

/// Whether an HTTP status is the provider's or the account's fault. Others, such as for a prompt that is too long, are
/// the request's.
fn is_providers_fault(status: u64) -> bool {
    matches!(status, 401..=404 | 408 | 429 | 500..)
}

/// Reads one process's output, and works out what it has spent and how it has ended.
pub trait Adapter {
    /// Takes whole lines, and returns what the transcript should show of them.
    fn read<'t>(&mut self, stream: Stream, lines: &'t str) -> Cow<'t, str>;

    /// Returns what was spent since the last call.
    fn take_spent(&mut self) -> Vec<Spend> {
        Vec::new()
    }

    /// Returns all spending not yet reported. The process has exited or been stopped, so nothing more is worth waiting
    /// for.
    fn take_last_spent(&mut self) -> Vec<Spend> {
        self.take_spent()
    }

    /// Whether these lines show that the process has not stalled.
    fn is_sign_of_life(&self, _lines: &str) -> bool {
        true
    }

    /// Whether the agent has given its result, which some do before they exit.
    fn has_result(&self) -> bool {
        false
    }

    /// Returns how the run has ended. `exit` is `None` if the process was still running when we stopped it.
    fn ending(&self, exit: Option<ExitStatus>) -> ProcessEnd;

    /// Returns the provider's words, if a usage limit or an outage has ended the run. They may say when that is over.
    fn outage(&self, _exit: Option<ExitStatus>) -> Option<String> {
        None
    }
}

/// The end of a stream.
#[derive(Default)]
struct Tail(String);

impl Tail {
    fn add(&mut self, text: &str) {
        self.0.push_str(text);
        if self.0.len() > 2 * BYTES_KEPT {
            let start = (self.0.len() - BYTES_KEPT..).find(|&at| self.0.is_char_boundary(at));
            self.0.drain(..start.unwrap_or(0));
        }
    }

    fn last_line(&self) -> String {
        rules::text::line(self.0.trim_end().rsplit('\n').next().unwrap_or_default(), 300)
    }
}

/// Returns a phrase such as "exited with 1". No exit status means that we stopped the process.
pub fn how_it_ended(exit: Option<ExitStatus>) -> String {
    match exit.map(|exit| (exit.code(), exit.signal())) {
        Some((Some(code), _)) => format!("exited with {code}"),
        Some((_, Some(signal))) => format!("was killed by signal {signal}"),
        _ => "was stopped".into(),
    }
}

/// The adapter for `setup_command` and `verify_command`, which goes by the exit status alone.
#[derive(Default)]
pub struct Plain(Tail);

impl Adapter for Plain {
    fn read<'t>(&mut self, _: Stream, lines: &'t str) -> Cow<'t, str> {
        self.0.add(lines);
        lines.into()
    }

    fn ending(&self, exit: Option<ExitStatus>) -> ProcessEnd {
        if exit.is_some_and(|exit| exit.success()) {
            return ProcessEnd::Done(String::new());
        }
        ProcessEnd::Failed { how: how_it_ended(exit), output: self.0.0.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_end_of_an_endless_stream_is_kept() {
        let mut tail = Tail::default();
        (0..100).for_each(|_| tail.add(&"終".repeat(10_000)));
        tail.add("The end");
        assert!(tail.0.len() <= 2 * BYTES_KEPT && tail.0.ends_with("終The end"));
    }
}
