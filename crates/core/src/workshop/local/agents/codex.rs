//! `agent: codex`. Its events name no model, leave subagents out, and have no tokens unless it ends well. So the bill
//! comes from its session files. Its errors are only text.

use std::process::Command;

use rules::model::Spend;
use serde_json::Value;

use super::Order;
use super::codex_sessions::{Sessions, spend_in};
use super::events::{Cause, Dialect, Events, Product, Run, Stage, text_in};

pub const PRODUCT: Product = Product {
    name: "Codex",
    program: "codex",
    package: "@openai/codex",
    how_to_log_in: "Run `codex login`, or set CODEX_API_KEY.",
};
/// The sandbox is given as a setting, so that a `-s` in `agent_args` can replace it.
const ARGUMENTS: [&str; 6] = ["exec", "--json", "-c", "sandbox_mode=workspace-write", "-c", "approval_policy=never"];
/// The writer could have left it an `AGENTS.md`.
const FOR_REVIEWER: [&str; 2] = ["-c", "project_doc_max_bytes=0"];

pub struct Codex {
    sessions: Sessions,
    model: String,
    last_message: String,
    /// For when a wrapper hides the session files.
    total: Option<Spend>,
}

impl Codex {
    pub fn on(shell: &mut Command, order: &Order<'_>) -> Events<Self> {
        order.run_in(shell, PRODUCT.program).args(ARGUMENTS).args(order.model_argument());
        if order.is_review {
            shell.args(FOR_REVIEWER);
        }
        let (sessions, model) = (Sessions::of(shell), order.choice.model.clone());
        Events::in_dialect(Self { sessions, model, last_message: String::new(), total: None })
    }

    fn take_item(&mut self, item: &Value, is_complete: bool, run: &mut Run) {
        // A verdict from before a command has not seen its result.
        if !is_complete {
            self.last_message.clear();
        }
        match text_in(&item["type"]) {
            "error" => return run.show(text_in(&item["message"])),
            "agent_message" if is_complete => {
                self.last_message = text_in(&item["text"]).into();
                run.show(&self.last_message);
            }
            "command_execution" if !is_complete => run.show_tool("command", &item["command"]),
            "collab_tool_call" if !is_complete => run.show_tool(text_in(&item["tool"]), &item["prompt"]),
            "file_change" if is_complete => run.show_tool("edit", &item["changes"]),
            _ => {}
        }
        run.stage = Stage::Working;
    }
}

fn cause_in(message: &str) -> Cause {
    let message = message.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    let status = message.split_once("status").and_then(|(_, rest)| rest.trim_start_matches([':', ' ']).get(..3));
    match status.and_then(|digits| digits.parse().ok()) {
        Some(status) => Cause::of_status(status),
        None if says(&["missing environment variable", "log in", "sign in"]) => Cause::Login,
        None if says(&["quota exceeded", "usage limit", "rate limit"]) => Cause::Limit,
        None if says(&["network", "disconnected", "connection", "high demand", "at capacity"]) => Cause::Provider,
        None => Cause::Work,
    }
}

impl Dialect for Codex {
    const PRODUCT: &'static Product = &PRODUCT;

    fn take(&mut self, event: &Value, run: &mut Run) {
        match text_in(&event["type"]) {
            "thread.started" => {
                self.sessions.follow(text_in(&event["thread_id"]));
                run.stage = Stage::Working;
            }
            "item.started" => self.take_item(&event["item"], false, run),
            "item.completed" => self.take_item(&event["item"], true, run),
            "error" => match text_in(&event["message"]) {
                // It would wait for ever.
                said if said.contains("waiting for network") => run.give_up(Cause::Provider, said),
                said => run.retry(cause_in(said), said),
            },
            "turn.failed" => {
                let said = text_in(&event["error"]["message"]);
                run.give_up(cause_in(said), said);
            }
            "turn.completed" => {
                self.total = Some(spend_in(&self.model, &event["usage"]));
                run.stage = Stage::Answered(self.last_message.clone());
            }
            _ => {}
        }
    }

    fn settle(&mut self, run: &mut Run, is_over: bool) {
        if is_over || self.sessions.is_due() {
            self.sessions.read_on(&mut run.spent);
        }
        if is_over && self.sessions.is_empty() {
            run.spent.extend(self.total.take());
        }
    }
}
