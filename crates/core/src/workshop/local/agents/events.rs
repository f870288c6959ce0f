//! What the agents that print a JSON event on each line have in common. An event that is not known is skipped.

use std::borrow::Cow;
use std::process::ExitStatus;

use rules::model::Spend;
use rules::provider::{AccountFault, account_fault_in};
use rules::text;
use serde_json::Value;

use super::{Adapter, Product, Stream, Tail, how_it_ended, is_providers_fault};
use crate::workshop::ProcessEnd;

/// Where a run stands, by its events.
#[derive(Default)]
pub enum RunStage {
    #[default]
    NotStarted,
    Working,
    /// The provider has failed its latest call, and it may try again.
    Retrying(AgentFailure),
    /// The agent has finished, with this last message.
    Answered(String),
    GaveUp(AgentFailure),
}

pub struct AgentFailure {
    pub cause: FailureCause,
    /// The error in the agent's own words.
    pub said: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FailureCause {
    Login,
    /// The provider has disabled the account.
    Account,
    /// A rate limit, or a quota that is used up.
    Limit,
    /// An outage, or a model that the provider does not have.
    Provider,
    TooOld,
    /// The fault lies in this issue or this run, and so counts as an attempt.
    Work,
}

impl FailureCause {
    pub fn of_status(status: u64) -> Self {
        match status {
            401 | 403 => Self::Login,
            402 | 429 => Self::Limit,
            _ if is_providers_fault(status) => Self::Provider,
            _ => Self::Work,
        }
    }

    /// Returns the cause that an error's words name, if any. Providers may refuse these as they would a bad request,
    /// and then only the words distinguish them.
    fn in_words(said: &str) -> Option<Self> {
        if ["newer version", "or newer is required"].iter().any(|phrase| said.contains(phrase)) {
            return Some(Self::TooOld);
        }
        account_fault_in(said).map(|fault| match fault {
            AccountFault::Credentials => Self::Login,
            AccountFault::Limit => Self::Limit,
            AccountFault::Disabled => Self::Account,
            AccountFault::Model => Self::Provider,
        })
    }
}

/// What the events have reported so far.
#[derive(Default)]
pub struct RunState {
    pub stage: RunStage,
    pub spent: Vec<Spend>,
    /// What an event has said about the end of a limit, besides the error's own words.
    pub limit_details: String,
    shown: String,
}

impl RunState {
    /// Adds a line to the transcript.
    pub fn show(&mut self, line: &str) {
        self.shown.push_str(line);
        self.shown.push('\n');
    }

    pub fn show_tool(&mut self, name: &str, input: &Value) {
        self.show(&format!("> {name} {}", text::clip(&input.to_string(), 1000)));
    }

    /// Records a failed call to the model, which the agent may try again.
    pub fn retry(&mut self, cause: FailureCause, said: &str) {
        self.show(&format!("The model's provider failed: {said}"));
        self.stage = RunStage::Retrying(AgentFailure { cause, said: said.into() });
    }

    /// Records that the agent has given up. A cause that its words name wins over `cause`.
    pub fn give_up(&mut self, cause: FailureCause, said: &str) {
        self.show(&format!("It gives up: {said}"));
        let cause = FailureCause::in_words(said).unwrap_or(cause);
        self.stage = RunStage::GaveUp(AgentFailure { cause, said: said.into() });
    }
}

/// Whether tokens are settled while the process runs, or once it is gone.
#[derive(Clone, Copy, PartialEq)]
pub enum Settlement {
    Interim,
    Final,
}

/// How to read one agent's events.
pub trait EventFormat {
    const PRODUCT: &'static Product;

    fn handle_event(&mut self, event: &Value, run: &mut RunState);

    /// Handles a line on standard error.
    fn handle_log_line(&mut self, _line: &str, _run: &mut RunState) {}

    /// Adds to `run` the tokens that no event has added. This is called several times a second, and once at the end.
    fn settle(&mut self, _run: &mut RunState, _settlement: Settlement) {}

    /// Whether an answer or a failure may be followed by more work, so that only its exit shows that it was the last.
    fn may_go_on(&self) -> bool {
        false
    }

    fn is_sign_of_life(_line: &str) -> bool {
        true
    }
}

/// The adapter for an agent that prints JSON events.
pub struct Events<D> {
    format: D,
    run: RunState,
    errors: Tail,
}

impl<D: EventFormat> Events<D> {
    pub fn new(format: D) -> Self {
        Self { format, run: RunState::default(), errors: Tail::default() }
    }

    /// Returns the ending of a run that met this failure, with advice if it is to be tried later.
    fn ending_after(&self, failure: &AgentFailure) -> ProcessEnd {
        let name = D::PRODUCT.name;
        let how_to_log_in = D::PRODUCT.how_to_log_in();
        // Long enough for the time at which a limit ends, which comes last.
        let said = text::code_span(&text::line(&failure.said, 200));
        ProcessEnd::TryLater(match failure.cause {
            FailureCause::Login => format!("{name} is not logged in, or its key is refused: {said}. {how_to_log_in}"),
            FailureCause::Account => {
                format!("{name} has an account that its provider refuses: {said}. {how_to_log_in}")
            }
            FailureCause::Limit => {
                format!("{name} has met a rate limit or used up its quota: {said}. Wait, or raise it.")
            }
            FailureCause::Provider => {
                format!("{name} gets no answer from its model: {said}. Check the provider and the model.")
            }
            FailureCause::TooOld => format!("{name} is too old: {said}. Run `{}`.", D::PRODUCT.install_command()),
            FailureCause::Work => return ProcessEnd::Failed { how: "gave up".into(), output: failure.said.clone() },
        })
    }

    fn why_not_started(&self, exit: Option<ExitStatus>) -> String {
        // A complaint about an argument is followed by a page of help.
        let complaint = self.errors.0.lines().find(|line| line.to_lowercase().starts_with("error"));
        let said = match complaint.map_or_else(|| self.errors.last_line(), String::from).as_str() {
            "" => format!("it {}", how_it_ended(exit)),
            line => text::code_span(&text::line(line, 100)),
        };
        let name = D::PRODUCT.name;
        let update = D::PRODUCT.install_command();
        format!("{name} could not start: {said}. Check agent_args; if it is too old, run `{update}`.")
    }
}

impl<D: EventFormat> Adapter for Events<D> {
    fn read<'t>(&mut self, stream: Stream, lines: &'t str) -> Cow<'t, str> {
        for line in lines.lines() {
            if stream == Stream::Errors {
                self.run.show(line);
                self.format.handle_log_line(line, &mut self.run);
            } else if let Ok(event) = serde_json::from_str(line) {
                self.format.handle_event(&event, &mut self.run);
            }
        }
        if stream == Stream::Errors {
            self.errors.add(lines);
        }
        std::mem::take(&mut self.run.shown).into()
    }

    fn take_spent(&mut self) -> Vec<Spend> {
        self.format.settle(&mut self.run, Settlement::Interim);
        std::mem::take(&mut self.run.spent)
    }

    fn take_last_spent(&mut self) -> Vec<Spend> {
        self.format.settle(&mut self.run, Settlement::Final);
        std::mem::take(&mut self.run.spent)
    }

    fn is_sign_of_life(&self, lines: &str) -> bool {
        lines.lines().any(D::is_sign_of_life)
    }

    fn has_result(&self) -> bool {
        matches!(self.run.stage, RunStage::Answered(_) | RunStage::GaveUp(_)) && !self.format.may_go_on()
    }

    fn ending(&self, exit: Option<ExitStatus>) -> ProcessEnd {
        let is_final = !self.format.may_go_on() || exit.is_some_and(|exit| exit.code().is_some());
        match &self.run.stage {
            RunStage::Answered(message) if is_final => ProcessEnd::Done(message.clone()),
            RunStage::Retrying(failure) | RunStage::GaveUp(failure) => self.ending_after(failure),
            RunStage::NotStarted => ProcessEnd::TryLater(self.why_not_started(exit)),
            RunStage::Working | RunStage::Answered(_) => ProcessEnd::Failed {
                how: format!("{} with no answer", how_it_ended(exit)),
                output: self.errors.0.clone(),
            },
        }
    }

    fn outage(&self, _: Option<ExitStatus>) -> Option<String> {
        let (RunStage::Retrying(failure) | RunStage::GaveUp(failure)) = &self.run.stage else { return None };
        matches!(failure.cause, FailureCause::Limit | FailureCause::Provider)
            .then(|| format!("{} {}", failure.said, self.run.limit_details))
    }
}

/// Returns the value's text, which is empty unless it is a string.
pub fn text_in(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
