//! `agent: opencode`. Its events name no model and leave subagents out, and only its log reports an outage.

use std::path::Path;

use rules::model::Spend;
use rules::sandbox::agent_files::{is_plain_opencode_login, opencode_config};
use serde_json::Value;

use super::events::{EventFormat, Events, FailureCause, RunStage, RunState, text_in};
use super::product::LoginCommand;
use super::{Order, Product};
use crate::workshop::local::invocation::{HomeFile, Invocation};
use crate::workshop::local::logins;

pub const PRODUCT: Product = Product {
    name: "OpenCode",
    program: "opencode",
    package: "opencode-ai",
    hosts: &["models.opencode.ai", "opencode.ai"],
    login: LoginCommand {
        arguments: &["auth", "login"],
        folder_variables: &["XDG_DATA_HOME"],
        file: "opencode/auth.json",
        alternative: "Or set the provider's key.",
    },
};
const CONFIG_FILES: [&str; 3] = ["config.json", "opencode.json", "opencode.jsonc"];
const LINKED: [&str; 7] = ["AGENTS.md", "agent", "agents", "command", "commands", "skill", "skills"];
/// The arguments that OpenCode always gets. Given a title, it makes no model call for one.
const ARGUMENTS: &str = "run --format json --auto --title hermes-issues --print-logs --log-level ERROR";
/// Shell code that renames the instruction files in subfolders, since no switch keeps OpenCode from loading those
/// beside a file that it reads. A reviewer's checkout is thrown away.
const SET_INSTRUCTIONS_ASIDE: &str = r#"find . -path './*/*' \( -iname AGENTS.md -o -iname CLAUDE.md -o -iname CONTEXT.md \) \
    -prune -exec sh -c 'for file; do mv "$file" "$file.set-aside"; done' sh {} +;"#;
const PERMISSIONS: &str = "OPENCODE_PERMISSION";
/// The most calls that may fail in a row. Through an outage, OpenCode would try for ever.
const MOST_FAILED_CALLS: u32 = 7;

#[derive(Default)]
pub struct Opencode {
    model: String,
    last_text: String,
    failed_calls: u32,
}

impl Opencode {
    pub fn prepare(order: &Order<'_>) -> Result<(Invocation, Events<Self>), String> {
        let mut invocation = order.invocation_of(&PRODUCT);
        invocation.add_arguments(ARGUMENTS.split(' '));
        invocation.add_arguments(order.image_arguments("file"));
        invocation.add_arguments(order.model_argument());
        order.add_users_arguments(&mut invocation, if order.is_review() { SET_INSTRUCTIONS_ASIDE } else { "" });
        if order.is_review() {
            // The writer could have left it an `AGENTS.md`, or plugins.
            invocation.set("OPENCODE_DISABLE_PROJECT_CONFIG", "1");
        }
        if order.has_budget {
            deny_subagents(&mut invocation);
        }
        let config = if order.is_confined { add_settings(&mut invocation, order) } else { String::new() };
        if let Some(folder) = &order.login {
            add_login(&mut invocation, order, folder)?;
        }
        let choice = if order.choice.model.is_empty() { &config } else { &order.choice.model };
        order.add_clouds(&mut invocation, choice, &order.user.variables());
        Ok((invocation, Self::adapter(&order.choice.model)))
    }

    pub fn adapter(model: &str) -> Events<Self> {
        Events::new(Self { model: model.into(), ..Self::default() })
    }

    fn handle_end_of_call(&mut self, part: &Value, run: &mut RunState) {
        let tokens = &part["tokens"];
        let output = ["output", "reasoning"].iter().filter_map(|key| tokens[key].as_u64()).fold(0, u64::saturating_add);
        let call = Spend::of(Some(&self.model), &tokens["input"], &output.into())
            .plus_cache(&tokens["cache"]["read"], &tokens["cache"]["write"]);
        // It says 0 for a model whose price it does not know.
        let is_priced = part["cost"].as_f64().is_some_and(|cost| cost > 0.0);
        if is_priced { call.costing(&part["cost"]) } else { call }.add_to(&mut run.spent);
        run.stage =
            if part["reason"] == "stop" { RunStage::Answered(self.last_text.clone()) } else { RunStage::Working };
    }
}

/// Copies the user's settings into the private home, and returns the text of all of their files.
fn add_settings(invocation: &mut Invocation, order: &Order<'_>) -> String {
    // What cannot be read is OpenCode's to report.
    let change = |users: &str| opencode_config(users).unwrap_or_else(|| users.into());
    let private = Path::new(".config/opencode");
    let usual = order.users_folder("XDG_CONFIG_HOME", ".config").join("opencode");
    let users = invocation.variables.remove("OPENCODE_CONFIG_DIR").map_or(usual, Into::into);
    let mut texts = String::new();
    for name in CONFIG_FILES {
        texts += &order.copy_settings(invocation, (&users.join(name), &private.join(name)), change);
    }
    for name in LINKED {
        invocation.add_users_link(private.join(name), users.join(name));
    }
    if let Some(file) = order.variables.get("OPENCODE_CONFIG") {
        let copy = private.join("named.json");
        texts += &order.copy_settings(invocation, (file.as_ref(), &copy), change);
        invocation.set("OPENCODE_CONFIG", order.folders.home.join(copy));
    }
    texts
}

/// Links the runner's login into the private home. Fails if it holds more than keys and tokens.
fn add_login(invocation: &mut Invocation, order: &Order<'_>, folder: &Path) -> Result<(), String> {
    if !is_plain_opencode_login(&logins::contents(&order.user.runner, order.choice.kind).unwrap_or_default()) {
        return Err(format!("OpenCode's login holds more than keys and tokens. {}", PRODUCT.how_to_log_in()));
    }
    let path = ".local/share/opencode/auth.json".into();
    invocation.home_files.push(HomeFile::Link { path, target: folder.join("auth.json") });
    invocation.variables.remove("OPENCODE_AUTH_CONTENT");
    invocation.set("XDG_DATA_HOME", order.folders.home.join(".local/share"));
    Ok(())
}

/// Denies the agent subagents, since no budget could limit them. The user's own permissions stay.
fn deny_subagents(invocation: &mut Invocation) {
    let users = invocation.variables.get(PERMISSIONS).map(String::as_str).unwrap_or_default();
    let mut permissions: serde_json::Map<_, _> = serde_json::from_str(users).unwrap_or_default();
    permissions.insert("task".into(), "deny".into());
    invocation.set(PERMISSIONS, Value::Object(permissions).to_string());
}

fn cause_of(error: &Value) -> FailureCause {
    match (text_in(&error["name"]), error["data"]["statusCode"].as_u64()) {
        (_, Some(status)) => FailureCause::of_status(status),
        ("ProviderAuthError", _) => FailureCause::Login,
        // The second is all that it says of a model that it does not know.
        ("APIError" | "UnknownError", _) => FailureCause::Provider,
        _ => FailureCause::Work,
    }
}

impl EventFormat for Opencode {
    const PRODUCT: &'static Product = &PRODUCT;

    fn handle_event(&mut self, event: &Value, run: &mut RunState) {
        let part = &event["part"];
        match text_in(&event["type"]) {
            "step_start" => {
                run.stage = RunStage::Working;
                self.failed_calls = 0;
                self.last_text.clear();
            }
            "step_finish" => self.handle_end_of_call(part, run),
            "tool_use" => run.show_tool(text_in(&part["tool"]), &part["state"]["input"]),
            "text" => {
                self.last_text = text_in(&part["text"]).into();
                run.show(&self.last_text);
            }
            "error" => {
                let error = &event["error"];
                run.limit_details = text_in(&error["data"]["responseBody"]).into();
                run.give_up(cause_of(error), error["data"]["message"].as_str().unwrap_or(text_in(&error["name"])));
            }
            _ => {}
        }
    }

    /// Whether OpenCode may still go on, as it does after it has compacted its conversation.
    fn may_go_on(&self) -> bool {
        self.failed_calls < MOST_FAILED_CALLS
    }

    /// Counts the failed calls in the log. That is another pipe than the events, so its line can come after the event
    /// that ends the run.
    fn handle_log_line(&mut self, line: &str, run: &mut RunState) {
        let has_given_up = matches!(run.stage, RunStage::GaveUp(_));
        if has_given_up || !line.contains(r#"message="stream error""#) || !line.contains("mode=primary") {
            return;
        }
        self.failed_calls += 1;
        let said = line.rsplit_once("error.error=").map_or(line, |(_, said)| said).trim_matches('"');
        if self.failed_calls < MOST_FAILED_CALLS {
            run.retry(FailureCause::Provider, said);
        } else {
            run.give_up(FailureCause::Provider, said);
        }
    }
}
