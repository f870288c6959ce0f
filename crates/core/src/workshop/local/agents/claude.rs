//! `agent: claude`. It reports each call's tokens as it goes, but its cost and its subagents' output only at the end.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use rules::model::{Bill, Spend};
use rules::runner::environment::{Variables, Viewer};
use rules::sandbox::agent_files::claude_settings;
use serde_json::Value;

use super::events::{EventFormat, Events, FailureCause, RunStage, RunState, Settlement, text_in};
use super::product::LoginCommand;
use super::{Order, Product};
use crate::workshop::local::invocation::Invocation;

pub const PRODUCT: Product = Product {
    name: "Claude Code",
    program: "claude",
    package: "@anthropic-ai/claude-code",
    hosts: &["api.anthropic.com", "platform.claude.com"],
    login: LoginCommand {
        arguments: &["auth", "login"],
        folder_variables: &["CLAUDE_CONFIG_DIR", LOGIN_FOLDER],
        file: ".credentials.json",
        alternative: "Or set ANTHROPIC_API_KEY, or CLAUDE_CODE_OAUTH_TOKEN from `claude setup-token`.",
    },
};
/// The variable that names the login's folder. Claude Code replaces a link to its login with a file, so it is given the
/// whole folder.
const LOGIN_FOLDER: &str = "CLAUDE_SECURESTORAGE_CONFIG_DIR";
/// The variables with keys, each of which would win over a login.
const KEYS: [&str; 3] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];
const LINKED: [&str; 5] = ["CLAUDE.md", "skills", "agents", "commands", "rules"];
const ARGUMENTS: &str = "-p --output-format stream-json --verbose --include-partial-messages --no-session-persistence";
const IN_SANDBOX: &str = "--permission-mode bypassPermissions";
/// The permissions outside the sandbox. As root it refuses to skip them altogether. `--allowedTools` takes all words up
/// to the next flag.
const WITHOUT_SANDBOX: &str = "--allowedTools Bash --permission-mode acceptEdits";
/// A reviewer's arguments. The writer could have left it hooks, or a `CLAUDE.md`.
const FOR_REVIEWER: [&str; 2] = ["--setting-sources", "user"];

#[derive(Default)]
pub struct Claude {
    /// Whether a budget applies. Without one, tokens are reported at the end, where they get Claude Code's own price.
    has_budget: bool,
    /// The tokens of each call, by message id. A later event of a message knows more than an earlier one.
    calls: BTreeMap<String, Spend>,
    /// The messages of `calls` that have begun, but have no content yet. If the provider fails them, they are no spend.
    unanswered: BTreeSet<String>,
    /// The totals by model from the latest result, which cover all the calls before it.
    totals: Vec<Spend>,
    /// What has been reported so far, by model.
    reported: Vec<Spend>,
    has_subagents_at_work: bool,
    error: Option<FailureCause>,
}

impl Claude {
    pub fn prepare(order: &Order<'_>) -> (Invocation, Events<Self>) {
        let mut invocation = order.invocation_of(&PRODUCT);
        invocation.add_arguments(ARGUMENTS.split(' '));
        invocation.add_arguments(if order.is_confined { IN_SANDBOX } else { WITHOUT_SANDBOX }.split(' '));
        invocation.add_arguments(order.model_argument());
        if order.folders.handouts.exists() {
            invocation.add_arguments([format!("--add-dir={}", order.folders.handouts.display())]);
        }
        // It has no flag for images, and attaches the files that its prompt names in this way.
        invocation.prompt_ending = order.images.iter().map(|path| format!("\n@\"{path}\"\n")).collect();
        if order.is_review() {
            invocation.add_arguments(FOR_REVIEWER);
        }
        if order.is_confined {
            // It wins over a repository's settings. Root needs the variable to skip the permissions.
            invocation.add_arguments(["--settings", r#"{"sandbox":{"enabled":false}}"#]);
            invocation.set("IS_SANDBOX", "1");
        }
        order.add_users_arguments(&mut invocation, "");
        let mut all = order.user.variables();
        if order.has_private_settings() {
            let set_in_settings = add_settings(&mut invocation, order);
            let viewer = Viewer { agent: Some(order.choice.kind), listed: &order.settings.agent_env };
            invocation.variables.extend(viewer.view_of(&set_in_settings));
            invocation.set("CLAUDE_CONFIG_DIR", order.folders.home.join(".claude"));
            invocation.variables.remove(LOGIN_FOLDER);
            all.extend(set_in_settings);
        }
        if let Some(folder) = &order.login {
            invocation.variables.retain(|name, _| !KEYS.contains(&name.as_str()));
            invocation.set(LOGIN_FOLDER, folder);
        }
        let is_switched_on = |name: &&String| !["", "0", "false"].contains(&all[*name].as_str());
        let clouds: String =
            all.keys().filter(|name| name.starts_with("CLAUDE_CODE_USE_")).filter(is_switched_on).cloned().collect();
        order.add_clouds(&mut invocation, &clouds, &all);
        (invocation, Self::adapter(order.has_budget))
    }

    pub fn adapter(has_budget: bool) -> Events<Self> {
        Events::new(Self { has_budget, ..Self::default() })
    }

    fn handle_message(&mut self, event: &Value, run: &mut RunState) {
        let message = &event["message"];
        let usage = &event["message"]["usage"];
        if message["model"] == "<synthetic>" {
            self.error = cause_named(&event["error"]);
            self.forget_unanswered();
            return;
        }
        let call = Spend::of(message["model"].as_str(), &usage["input_tokens"], &usage["output_tokens"])
            .plus_cache(&usage["cache_read_input_tokens"], &usage["cache_creation_input_tokens"]);
        let id = text_in(&message["id"]);
        if event["type"] == "message_start" {
            self.unanswered.insert(id.into());
        } else {
            self.unanswered.remove(id);
        }
        self.calls.entry(id.into()).or_insert(call);
        run.stage = RunStage::Working;
        self.error = None;
        for block in message["content"].as_array().into_iter().flatten() {
            match text_in(&block["type"]) {
                "text" => run.show(text_in(&block["text"])),
                "tool_use" => run.show_tool(text_in(&block["name"]), &block["input"]),
                _ => {}
            }
        }
    }

    fn forget_unanswered(&mut self) {
        for id in std::mem::take(&mut self.unanswered) {
            self.calls.remove(&id);
        }
    }

    fn handle_output_count(&mut self, event: &Value) {
        self.unanswered.remove(text_in(&event["api_message_id"]));
        if let Some(call) = self.calls.get_mut(text_in(&event["api_message_id"])) {
            let mut tokens = call.bill.tokens;
            tokens.output = Spend::of(None, &Value::Null, &event["event"]["usage"]["output_tokens"]).bill.tokens.output;
            call.bill = Bill::unpriced(tokens);
        }
    }

    fn handle_result(&mut self, event: &Value, run: &mut RunState) {
        let total_of = |(model, used): (&String, &Value)| {
            Spend::of(Some(model), &used["inputTokens"], &used["outputTokens"])
                .plus_cache(&used["cacheReadInputTokens"], &used["cacheCreationInputTokens"])
                .costing(&used["costUSD"])
        };
        if let Some(by_model) = event["modelUsage"].as_object().filter(|by_model| !by_model.is_empty()) {
            self.totals = by_model.iter().map(total_of).collect();
            self.calls.clear();
        }
        let said = event["result"].as_str().unwrap_or(text_in(&event["subtype"]));
        if event["is_error"] == true {
            let by_status = event["api_error_status"].as_u64().map(FailureCause::of_status);
            run.give_up(self.error.or(by_status).unwrap_or(FailureCause::Work), said);
        } else if !self.has_subagents_at_work {
            run.stage = RunStage::Answered(said.into());
        }
    }
}

/// Copies the user's settings into the private home, and returns the variables that they set.
fn add_settings(invocation: &mut Invocation, order: &Order<'_>) -> Variables {
    let users = order.users_folder("CLAUDE_CONFIG_DIR", ".claude");
    let private = Path::new(".claude");
    let (mut settings, variables) =
        claude_settings(&std::fs::read_to_string(users.join("settings.json")).unwrap_or_default());
    if order.login.is_some() {
        settings.remove("apiKeyHelper");
    }
    invocation.users_line = settings.get("apiKeyHelper").map(text_in).unwrap_or_default().into();
    invocation.add_file(private.join("settings.json"), Value::from(settings).to_string());
    for name in LINKED {
        invocation.add_users_link(private.join(name), users.join(name));
    }
    variables
}

fn cause_named(error: &Value) -> Option<FailureCause> {
    match text_in(error) {
        "authentication_failed" | "cloud_credential_error" => Some(FailureCause::Login),
        "billing_error" | "rate_limit" => Some(FailureCause::Limit),
        "server_error" | "model_not_found" => Some(FailureCause::Provider),
        _ => None,
    }
}

/// Returns what `used` has beyond `reported`. Both are by model.
fn unreported(used: Vec<Spend>, reported: &[Spend]) -> Vec<Spend> {
    let in_all = sum_of(&used).beyond(&sum_of(reported));
    let mut by_model = Vec::new();
    for total in used {
        let reported = reported.iter().find(|reported| reported.model == total.model);
        by_model.push(reported.map_or(total.clone(), |reported| total.beyond(reported)));
    }
    // A result can name a model otherwise than its calls did, and they must not count a second time.
    if sum_of(&by_model).bill.tokens != in_all.bill.tokens {
        by_model = vec![Spend { model: sum_of(reported).model, ..in_all }];
    }
    by_model.retain(|spend| spend.bill.tokens.total() > 0);
    by_model
}

/// Returns the sum of the spends, under the first one's model.
fn sum_of(spends: &[Spend]) -> Spend {
    let mut sum = Vec::new();
    for spend in spends {
        Spend { model: spends[0].model.clone(), ..spend.clone() }.add_to(&mut sum);
    }
    sum.pop().unwrap_or_else(|| Spend::of(None, &Value::Null, &Value::Null))
}

impl EventFormat for Claude {
    const PRODUCT: &'static Product = &PRODUCT;

    fn handle_event(&mut self, event: &Value, run: &mut RunState) {
        match (text_in(&event["type"]), text_in(&event["subtype"]), text_in(&event["event"]["type"])) {
            ("system", "init", _) => run.stage = RunStage::Working,
            ("system", "api_retry", _) => {
                self.forget_unanswered();
                run.retry(cause_named(&event["error"]).unwrap_or(FailureCause::Provider), text_in(&event["error"]));
            }
            ("system", "background_tasks_changed", _) => {
                let mut tasks = event["tasks"].as_array().into_iter().flatten();
                self.has_subagents_at_work = tasks.any(|task| task["task_type"] == "local_agent");
            }
            ("assistant", ..) => self.handle_message(event, run),
            ("stream_event", _, "message_start") => self.handle_message(&event["event"], run),
            ("stream_event", _, "message_delta") => self.handle_output_count(event),
            ("rate_limit_event", ..) => {
                // It also reports limits that are far from reached.
                let limit = &event["rate_limit_info"];
                run.limit_details = if limit["status"] == "rejected" { limit.to_string() } else { String::new() };
            }
            ("result", ..) => self.handle_result(event, run),
            _ => {}
        }
    }

    fn settle(&mut self, run: &mut RunState, settlement: Settlement) {
        let is_over = settlement == Settlement::Final;
        if !self.has_budget && !is_over {
            return;
        }
        let mut used = Vec::new();
        let calls = self.calls.iter().filter(|(id, _)| is_over || !self.unanswered.contains(*id));
        for spend in self.totals.iter().chain(calls.map(|(_, call)| call)) {
            spend.clone().add_to(&mut used);
        }
        for new in unreported(used, &self.reported) {
            new.clone().add_to(&mut self.reported);
            new.add_to(&mut run.spent);
        }
    }

    /// Whether the line is anything but `tool_progress`, which Claude Code prints every 30 s even while a command is
    /// stuck.
    fn is_sign_of_life(line: &str) -> bool {
        !line.contains(r#""type":"tool_progress""#)
    }
}
