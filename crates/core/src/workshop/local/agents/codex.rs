//! `agent: codex`. Its events name no model, leave subagents out, and have no tokens unless it ends well. So the cost
//! comes from its session files. Its errors are only text.

use std::path::{Path, PathBuf};

use rules::model::Spend;
use rules::sandbox::agent_files::codex_config;
use serde_json::Value;

use super::codex_sessions::{Sessions, spend_in};
use super::events::{EventFormat, Events, FailureCause, RunStage, RunState, Settlement, text_in};
use super::product::LoginCommand;
use super::{Order, Product};
use crate::workshop::local::invocation::{HomeFile, Invocation};

pub const PRODUCT: Product = Product {
    name: "Codex",
    program: "codex",
    package: "@openai/codex",
    hosts: &["api.openai.com", "chatgpt.com", "auth.openai.com"],
    login: LoginCommand {
        arguments: &["login"],
        folder_variables: &["CODEX_HOME"],
        file: "auth.json",
        alternative: "Or set CODEX_API_KEY.",
    },
};
/// The variable with an API key, which would win over a login.
const KEY: &str = "CODEX_API_KEY";
const LINKED: [&str; 3] = ["AGENTS.md", "skills", "prompts"];
const ARGUMENTS: [&str; 4] = ["exec", "--json", "-c", "approval_policy=never"];
/// A reviewer's arguments. The writer could have left it an `AGENTS.md`.
const FOR_REVIEWER: [&str; 2] = ["-c", "project_doc_max_bytes=0"];

pub struct Codex {
    sessions: Sessions,
    model: String,
    last_message: String,
    /// The turn's total, which is used if a wrapper hides the session files.
    total: Option<Spend>,
}

#[derive(Clone, Copy, PartialEq)]
enum ItemPhase {
    Started,
    Completed,
}

impl Codex {
    pub fn prepare(order: &Order<'_>) -> (Invocation, Events<Self>) {
        let mut invocation = order.invocation_of(&PRODUCT);
        invocation.add_arguments(ARGUMENTS);
        // Its own sandbox is given as a setting, so that a `-s` in `agent_args` can replace it.
        let own_sandbox = if order.is_confined { "danger-full-access" } else { "workspace-write" };
        invocation.add_arguments(["-c", &format!("sandbox_mode={own_sandbox}")]);
        invocation.add_arguments(order.image_arguments("image"));
        invocation.add_arguments(order.model_argument());
        if order.is_review() {
            invocation.add_arguments(FOR_REVIEWER);
        }
        let mut home = order.users_folder("CODEX_HOME", ".codex");
        let mut config = String::new();
        if order.has_private_settings() {
            let private = Path::new(".codex");
            config = order.copy_settings(
                &mut invocation,
                (&home.join("config.toml"), &private.join("config.toml")),
                codex_config,
            );
            // Its home must exist, and the first file of a name wins.
            invocation.add_file(private.join("config.toml"), "");
            for name in LINKED {
                invocation.add_users_link(private.join(name), home.join(name));
            }
            home = order.folders.home.join(private);
            invocation.set("CODEX_HOME", &home);
        }
        if let Some(folder) = &order.login {
            // It follows the link, and takes its lock beside the target.
            invocation
                .home_files
                .push(HomeFile::Link { path: ".codex/auth.json".into(), target: folder.join("auth.json") });
            invocation.add_arguments(["-c", "cli_auth_credentials_store=file"]);
            invocation.variables.remove(KEY);
        }
        order.add_users_arguments(&mut invocation, "");
        order.add_clouds(&mut invocation, &format!("{config} {}", order.choice.args), &order.user.variables());
        (invocation, Self::adapter(&order.choice.model, home))
    }

    /// Returns the adapter for a Codex whose `CODEX_HOME` is `home`.
    pub fn adapter(model: &str, home: PathBuf) -> Events<Self> {
        let sessions = Sessions::under(home);
        Events::new(Self { sessions, model: model.into(), last_message: String::new(), total: None })
    }

    fn handle_item(&mut self, item: &Value, phase: ItemPhase, run: &mut RunState) {
        // A verdict from before a command has not seen its result.
        if phase == ItemPhase::Started {
            self.last_message.clear();
        }
        match text_in(&item["type"]) {
            "error" => return run.show(text_in(&item["message"])),
            "agent_message" if phase == ItemPhase::Completed => {
                self.last_message = text_in(&item["text"]).into();
                run.show(&self.last_message);
            }
            "command_execution" if phase == ItemPhase::Started => run.show_tool("command", &item["command"]),
            "collab_tool_call" if phase == ItemPhase::Started => run.show_tool(text_in(&item["tool"]), &item["prompt"]),
            "file_change" if phase == ItemPhase::Completed => run.show_tool("edit", &item["changes"]),
            _ => {}
        }
        run.stage = RunStage::Working;
    }
}

fn cause_in(message: &str) -> FailureCause {
    let message = message.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    let status = message.split_once("status").and_then(|(_, rest)| rest.trim_start_matches([':', ' ']).get(..3));
    match status.and_then(|digits| digits.parse().ok()) {
        Some(status) => FailureCause::of_status(status),
        None if says(&["missing environment variable", "log in", "sign in"]) => FailureCause::Login,
        None if says(&["quota exceeded", "usage limit", "rate limit"]) => FailureCause::Limit,
        None if says(&["network", "disconnected", "connection", "high demand", "at capacity"]) => {
            FailureCause::Provider
        }
        None => FailureCause::Work,
    }
}

impl EventFormat for Codex {
    const PRODUCT: &'static Product = &PRODUCT;

    fn handle_event(&mut self, event: &Value, run: &mut RunState) {
        match text_in(&event["type"]) {
            "thread.started" => {
                self.sessions.follow(text_in(&event["thread_id"]));
                run.stage = RunStage::Working;
            }
            "item.started" => self.handle_item(&event["item"], ItemPhase::Started, run),
            "item.completed" => self.handle_item(&event["item"], ItemPhase::Completed, run),
            "error" => match text_in(&event["message"]) {
                // It would wait for ever.
                said if said.contains("waiting for network") => run.give_up(FailureCause::Provider, said),
                said => run.retry(cause_in(said), said),
            },
            "turn.failed" => {
                let said = text_in(&event["error"]["message"]);
                run.give_up(cause_in(said), said);
            }
            "turn.completed" => {
                self.total = Some(spend_in(&self.model, &event["usage"]));
                run.stage = RunStage::Answered(self.last_message.clone());
            }
            _ => {}
        }
    }

    fn settle(&mut self, run: &mut RunState, settlement: Settlement) {
        let is_over = settlement == Settlement::Final;
        if is_over || self.sessions.is_due() {
            self.sessions.read_new_records(&mut run.spent);
        }
        if is_over && self.sessions.is_empty() {
            run.spent.extend(self.total.take());
        }
    }
}
