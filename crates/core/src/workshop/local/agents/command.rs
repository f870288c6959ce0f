//! `agent: command`: any program that takes a prompt on standard input.

use std::borrow::Cow;
use std::process::ExitStatus;

use rules::model::Spend;
use serde_json::Value;

use super::{Adapter, Order, Stream, Tail, how_it_ended};
use crate::workshop::ProcessEnd;
use crate::workshop::local::invocation::Invocation;

/// The exit code by which the agent asks to be tried later.
const TRY_LATER: i32 = 75;
/// The shell's own exit codes, for a program that is missing or cannot be run.
const CANNOT_START: [i32; 2] = [126, 127];

#[derive(Default)]
pub struct UsersCommand {
    message: Tail,
    errors: Tail,
    spent: Vec<Spend>,
    /// Whether it has printed to standard output, which shows that it did start.
    has_printed: bool,
}

impl UsersCommand {
    pub fn prepare(order: &Order<'_>) -> (Invocation, Self) {
        let line = format!("{} {}", order.settings.agent_command, order.choice.args);
        let mut invocation = Invocation::of_shell(&line, &line, order.variables.clone());
        invocation.set("HERMES_ISSUES_MODEL", &order.choice.model);
        (invocation, Self::default())
    }

    /// Returns the stream that says why it has failed.
    fn diagnostics(&self) -> &Tail {
        if self.errors.0.trim().is_empty() { &self.message } else { &self.errors }
    }
}

/// Returns the spending that a line of JSON reports under `usage`, if it is such a line.
fn spend_in(line: &str) -> Option<Spend> {
    let line: Value = serde_json::from_str(line).ok()?;
    let usage = line.get("usage").filter(|usage| usage.is_object())?;
    Some(Spend::of(usage["model"].as_str(), &usage["in"], &usage["out"]).costing(&usage["cost"]))
}

impl Adapter for UsersCommand {
    fn read<'t>(&mut self, stream: Stream, lines: &'t str) -> Cow<'t, str> {
        self.has_printed |= stream == Stream::Output && !lines.is_empty();
        if stream == Stream::Errors {
            self.errors.add(lines);
        } else if !lines.contains("\"usage\"") {
            self.message.add(lines);
        } else {
            for line in lines.split_inclusive('\n') {
                match spend_in(line) {
                    Some(spend) => spend.add_to(&mut self.spent),
                    None => self.message.add(line),
                }
            }
        }
        lines.into()
    }

    fn take_spent(&mut self) -> Vec<Spend> {
        std::mem::take(&mut self.spent)
    }

    fn ending(&self, exit: Option<ExitStatus>) -> ProcessEnd {
        let diagnostics = self.diagnostics();
        let because = match diagnostics.last_line().as_str() {
            "" => String::new(),
            line => format!(": {line}"),
        };
        match exit.and_then(|exit| exit.code()) {
            Some(0) => ProcessEnd::Done(self.message.0.clone()),
            Some(TRY_LATER) => ProcessEnd::TryLater(format!("the agent asks to be tried later{because}")),
            Some(code) if CANNOT_START.contains(&code) && !self.has_printed => {
                ProcessEnd::TryLater(format!("the agent could not start{because}"))
            }
            _ => ProcessEnd::Failed { how: how_it_ended(exit), output: diagnostics.0.clone() },
        }
    }

    fn outage(&self, exit: Option<ExitStatus>) -> Option<String> {
        (exit?.code()? == TRY_LATER).then(|| self.diagnostics().last_line())
    }
}
