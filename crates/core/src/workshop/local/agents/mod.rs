//! Each adapter knows one agent's command line, events and errors, and nothing else.

mod command;
mod hermes;

use std::borrow::Cow;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use rules::model::Spend;

pub use self::command::UsersCommand;
pub use self::hermes::Hermes;
use crate::workshop::Ending;

/// More than a comment holds.
const BYTES_KEPT: usize = 64 * 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Output,
    Errors,
}

pub trait Adapter: Send {
    /// Takes whole lines, and gives what the transcript should show of them.
    fn read<'t>(&mut self, stream: Stream, lines: &'t str) -> Cow<'t, str>;

    fn take_spent(&mut self) -> Vec<Spend> {
        Vec::new()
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
