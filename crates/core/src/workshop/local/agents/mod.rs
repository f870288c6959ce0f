//! Each adapter knows one agent's command line, events and errors, and nothing else.

mod claude;
mod codex;
mod codex_sessions;
mod command;
mod events;
mod hermes;
mod opencode;
#[cfg(test)]
mod replays;

use std::borrow::Cow;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use rules::model::Spend;
use rules::settings::{AgentChoice, AgentKind};

pub use self::claude::Claude;
pub use self::codex::Codex;
pub use self::command::UsersCommand;
use self::events::Product;
pub use self::hermes::Hermes;
pub use self::opencode::Opencode;
use crate::workshop::Ending;

/// More than a comment holds.
const BYTES_KEPT: usize = 64 * 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Output,
    Errors,
}

/// What an agent is started for.
pub struct Order<'a> {
    pub choice: &'a AgentChoice,
    pub is_review: bool,
    pub has_budget: bool,
}

impl Order<'_> {
    /// `shell` ends in `sh -c`. The user's arguments go after all that are added to it.
    fn run_in<'s>(&self, shell: &'s mut Command, program: &str) -> &'s mut Command {
        self.run_after("", shell, program)
    }

    /// `preparation` is shell code that ends in `;`.
    fn run_after<'s>(&self, preparation: &str, shell: &'s mut Command, program: &str) -> &'s mut Command {
        shell.args([&format!("{preparation} exec \"$@\" {}", self.choice.args), "sh", program])
    }

    fn model_argument(&self) -> Option<String> {
        (!self.choice.model.is_empty()).then(|| format!("--model={}", self.choice.model))
    }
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

pub trait Adapter: Send {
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
    fn ending(&self, exit: Option<ExitStatus>) -> Ending;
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

    fn ending(&self, exit: Option<ExitStatus>) -> Ending {
        if exit.is_some_and(|exit| exit.success()) {
            return Ending::Done(String::new());
        }
        Ending::Failed { how: how_it_ended(exit), output: self.0.0.clone() }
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
