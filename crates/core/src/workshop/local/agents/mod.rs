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

/// More than a comment holds.
const BYTES_KEPT: usize = 64 * 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Output,
    Errors,
}

/// What to run, and what reads its output. The error says why the agent cannot start.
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

/// For an agent that the user must install.
pub fn product_of(kind: AgentKind) -> Option<&'static Product> {
    match kind {
        AgentKind::Claude => Some(&claude::PRODUCT),
        AgentKind::Codex => Some(&codex::PRODUCT),
        AgentKind::Opencode => Some(&opencode::PRODUCT),
        AgentKind::Hermes | AgentKind::Command => None,
    }
}

/// Other statuses, such as for a prompt that is too long, lie in the request.
fn is_providers_fault(status: u64) -> bool {
    matches!(status, 401..=404 | 408 | 429 | 500..)
}

pub trait Adapter {
    /// Takes whole lines, and gives what the transcript should show of them.
    fn read<'t>(&mut self, stream: Stream, lines: &'t str) -> Cow<'t, str>;

    fn take_spent(&mut self) -> Vec<Spend> {
        Vec::new()
    }

    /// It has exited or been stopped, so nothing more is worth waiting for.
    fn take_last_spent(&mut self) -> Vec<Spend> {
        self.take_spent()
    }

    fn is_sign_of_life(&self, _lines: &str) -> bool {
        true
    }

    /// For an agent that says so before it exits.
    fn has_result(&self) -> bool {
        false
    }

    /// `exit` is `None` if it was still running.
    fn ending(&self, exit: Option<ExitStatus>) -> ProcessEnd;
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

pub fn how_it_ended(exit: Option<ExitStatus>) -> String {
    match exit.map(|exit| (exit.code(), exit.signal())) {
        Some((Some(code), _)) => format!("exited with {code}"),
        Some((_, Some(signal))) => format!("was killed by signal {signal}"),
        _ => "was stopped".into(),
    }
}

/// For `setup_command` and `verify_command`.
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
