//! `agent: hermes`. Its exit code is the same for an outage and a failure, and its output holds more than its answer.
//! So the driver, `hermes_issues/driver.py`, puts each of its hooks on standard output, and all else on standard error.

use std::borrow::Cow;
use std::process::ExitStatus;

use rules::model::Spend;
use rules::provider::{account_fault_in, is_outage_for_hermes};
use rules::text::{self, Scrubber};
use serde::Deserialize;
use serde_json::Value;

use super::hermes_profile::Lender;
use super::{Adapter, Order, Stream, Tail, how_it_ended, is_providers_fault};
use crate::workshop::ProcessEnd;
use crate::workshop::local::invocation::Invocation;

/// The arguments that Hermes always gets. Without `-Q`, it would put the file that an issue's `@file:` names into the
/// prompt.
const ARGUMENTS: [&str; 5] = ["chat", "-Q", "--yolo", "--source", "tool"];
const FOR_WRITER: [&str; 2] = ["-t", "terminal,file,skills,memory,todo"];
/// A reviewer's arguments. The writer could have left it instructions: in `AGENTS.md`, in memory, or in a skill.
const FOR_REVIEWER: [&str; 3] = ["-t", "terminal,file", "--ignore-rules"];

#[derive(Default)]
pub struct Hermes {
    /// The session ids of its subagents. The agent's own session can change its id.
    subagents: Vec<String>,
    has_asked_model: bool,
    /// The event of the latest call to the model, if that failed.
    provider_failure: Option<HookEvent>,
    answer: Option<String>,
    /// Whether the session ended with its work complete, once it has ended.
    is_completed: Option<bool>,
    errors: Tail,
    spent: Vec<Spend>,
    /// What renews its logins in the sandbox. Outside, Hermes has the real profile and needs none.
    lender: Option<Lender>,
}

/// One of Hermes's hooks, as the driver prints it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct HookEvent {
    hook: String,
    session_id: Option<String>,
    child_session_id: Option<String>,
    model: Option<String>,
    provider: Option<String>,
    usage: Value,
    cost: Value,
    tool_name: Option<String>,
    args: Value,
    assistant_response: Option<String>,
    completed: Option<bool>,
    status_code: Option<u16>,
    reason: Option<String>,
    error: Value,
}

impl Hermes {
    pub async fn prepare(order: &Order<'_>) -> Result<(Invocation, Self), String> {
        let ours = &order.user.hermes;
        let mut invocation = Invocation::new(&ours.python, order.variables.clone());
        // `-P` keeps the workspace's own modules from being imported.
        invocation.add_arguments(["-P", "-c", &ours.driver]);
        invocation.add_arguments(ARGUMENTS);
        invocation.add_arguments(if order.is_review() { FOR_REVIEWER.to_vec() } else { FOR_WRITER.to_vec() });
        // It takes only one.
        invocation.add_arguments(order.image_arguments("image").take(1));
        invocation.add_arguments(order.model_argument());
        order.add_users_arguments(&mut invocation, "");
        invocation.programs.push(ours.python.clone().into());
        invocation.reads.extend(ours.folders.clone());
        invocation.set("HERMES_HOME", &ours.home);
        // Hermes would ask its model to verify once more, and the reply would replace the summary or a `BLOCKED:`.
        invocation.set("HERMES_VERIFY_ON_STOP", "0");
        let mut hermes = Self::default();
        if order.is_confined {
            let lender = Lender::set_up(&mut invocation, order).await;
            hermes.lender = Some(lender.map_err(|cause| format!("Hermes could not start: {cause}"))?);
        }
        Ok((invocation, hermes))
    }

    /// Records what an event says, and returns a line for the transcript if it deserves one.
    fn handle_event(&mut self, event: HookEvent) -> Option<String> {
        let is_own = !event.session_id.as_ref().is_some_and(|session| self.subagents.contains(session));
        match event.hook.as_str() {
            "post_api_request" => {
                self.has_asked_model = true;
                self.provider_failure = None;
                Spend::of_hermes(event.model.as_deref(), &event.usage).costing(&event.cost).add_to(&mut self.spent);
                None
            }
            "api_request_error" => {
                let said = format!("The model's provider failed: {}", event.cause());
                self.has_asked_model = true;
                self.provider_failure = Some(event);
                Some(said)
            }
            "pre_tool_call" => Some(format!("> {} {}", event.tool_name?, text::clip(&event.args.to_string(), 1000))),
            "login_refused" => {
                self.lender.as_mut()?.renew(event.provider?);
                Some("The model's provider has refused the login, which is refreshed.".into())
            }
            "subagent_start" => {
                self.subagents.extend(event.child_session_id);
                None
            }
            "post_llm_call" if is_own => {
                self.answer = Some(event.assistant_response.unwrap_or_default());
                None
            }
            "on_session_end" if is_own => {
                self.is_completed = self.is_completed.or(event.completed);
                None
            }
            _ => None,
        }
    }
}

impl HookEvent {
    fn message(&self) -> &str {
        self.error["message"].as_str().unwrap_or_default()
    }

    /// Returns a short phrase for why the call to the model failed, with its HTTP status.
    fn cause(&self) -> String {
        let status = self.status_code.map(|status| format!(" ({status})")).unwrap_or_default();
        // Hermes takes these for a request in the wrong format, which would mislead.
        if self.reason.as_deref() == Some("format_error") && account_fault_in(self.message()).is_some() {
            let said = text::line(&Scrubber::default().scrub(self.message()), 200);
            return format!("{}{status}", text::code_span(&said));
        }
        format!("{}{status}", text::line(self.reason.as_deref().unwrap_or("unknown"), 60).replace('_', " "))
    }

    fn is_providers_fault(&self) -> bool {
        is_outage_for_hermes(self.reason.as_deref().unwrap_or_default(), self.message())
            || self.status_code.is_none_or(|status| is_providers_fault(status.into()))
    }
}

impl Adapter for Hermes {
    fn read<'t>(&mut self, stream: Stream, lines: &'t str) -> Cow<'t, str> {
        if stream == Stream::Errors {
            self.errors.add(lines);
            return lines.into();
        }
        let mut shown = String::new();
        for event in lines.lines().filter_map(|line| serde_json::from_str(line).ok()) {
            shown.extend(self.handle_event(event).map(|line| line + "\n"));
        }
        shown.into()
    }

    fn take_spent(&mut self) -> Vec<Spend> {
        std::mem::take(&mut self.spent)
    }

    fn has_result(&self) -> bool {
        self.answer.is_some() && self.is_completed.is_some()
    }

    fn ending(&self, exit: Option<ExitStatus>) -> ProcessEnd {
        let failed = |how: String| ProcessEnd::Failed { how, output: self.errors.0.clone() };
        match (&self.answer, self.is_completed, &self.provider_failure) {
            (Some(answer), Some(true), _) => ProcessEnd::Done(answer.clone()),
            (_, _, Some(failure)) if failure.is_providers_fault() => {
                ProcessEnd::TryLater(format!("the model's provider failed: {}", failure.cause()))
            }
            (Some(_), Some(false), None) => failed("reached its limit of turns".into()),
            _ if !self.has_asked_model && exit.is_some() => {
                let said = self.errors.last_line();
                let cause = if said.is_empty() { format!("it {}", how_it_ended(exit)) } else { said };
                ProcessEnd::TryLater(format!("Hermes could not start: {cause}"))
            }
            _ => failed(how_it_ended(exit)),
        }
    }

    fn outage(&self, _: Option<ExitStatus>) -> Option<String> {
        let is_about_login = |failure: &HookEvent| failure.reason.as_ref().is_some_and(|it| it.starts_with("auth"));
        let failure = self.provider_failure.as_ref().filter(|it| it.is_providers_fault() && !is_about_login(it))?;
        Some(failure.error.to_string())
    }
}
