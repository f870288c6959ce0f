//! `agent: opencode`. Its events name no model and leave subagents out, and only its log tells of an outage.

use std::process::Command;

use rules::model::Spend;
use serde_json::Value;

use super::Order;
use super::events::{Cause, Dialect, Events, Product, Run, Stage, text_in};

pub const PRODUCT: Product = Product {
    name: "OpenCode",
    program: "opencode",
    package: "opencode-ai",
    how_to_log_in: "Run `opencode auth login`, or set the provider's key.",
};
/// With a title, it makes no model call for one.
const ARGUMENTS: &str = "run --format json --auto --title hermes-issues --print-logs --log-level ERROR";
/// No switch keeps it from loading those beside a file that it reads. A reviewer's checkout is thrown away.
const SET_INSTRUCTIONS_ASIDE: &str = r#"find . -path './*/*' \( -iname AGENTS.md -o -iname CLAUDE.md -o -iname CONTEXT.md \) \
    -prune -exec sh -c 'for file; do mv "$file" "$file.set-aside"; done' sh {} +;"#;
const PERMISSIONS: &str = "OPENCODE_PERMISSION";
/// In a row. Through an outage it would try for ever.
const MOST_FAILED_CALLS: u32 = 7;

#[derive(Default)]
pub struct Opencode {
    model: String,
    last_text: String,
    failed_calls: u32,
}

impl Opencode {
    pub fn on(shell: &mut Command, order: &Order<'_>) -> Events<Self> {
        let preparation = if order.is_review { SET_INSTRUCTIONS_ASIDE } else { "" };
        order.run_after(preparation, shell, PRODUCT.program).args(ARGUMENTS.split(' ')).args(order.model_argument());
        if order.is_review {
            // The writer could have left it an `AGENTS.md`, or plugins.
            shell.env("OPENCODE_DISABLE_PROJECT_CONFIG", "1");
        }
        if order.has_budget {
            deny_subagents(shell);
        }
        Events::in_dialect(Self { model: order.choice.model.clone(), ..Self::default() })
    }

    fn take_end_of_call(&mut self, part: &Value, run: &mut Run) {
        let tokens = &part["tokens"];
        let output = ["output", "reasoning"].iter().filter_map(|key| tokens[key].as_u64()).fold(0, u64::saturating_add);
        let call = Spend::of(Some(&self.model), &tokens["input"], &output.into())
            .plus_cache(&tokens["cache"]["read"], &tokens["cache"]["write"]);
        // It says 0 for a model whose price it does not know.
        let is_priced = part["cost"].as_f64().is_some_and(|cost| cost > 0.0);
        if is_priced { call.costing(&part["cost"]) } else { call }.add_to(&mut run.spent);
        run.stage = if part["reason"] == "stop" { Stage::Answered(self.last_text.clone()) } else { Stage::Working };
    }
}

/// No budget could hold them. The user's own permissions stay.
fn deny_subagents(shell: &mut Command) {
    let users = shell.get_envs().find(|(name, _)| *name == PERMISSIONS).and_then(|(_, value)| value?.to_str());
    let mut permissions: serde_json::Map<_, _> = serde_json::from_str(users.unwrap_or_default()).unwrap_or_default();
    permissions.insert("task".into(), "deny".into());
    shell.env(PERMISSIONS, Value::Object(permissions).to_string());
}

fn cause_of(error: &Value) -> Cause {
    match (text_in(&error["name"]), error["data"]["statusCode"].as_u64()) {
        (_, Some(status)) => Cause::of_status(status),
        ("ProviderAuthError", _) => Cause::Login,
        // The second is all that it says of a model that it does not know.
        ("APIError" | "UnknownError", _) => Cause::Provider,
        _ => Cause::Work,
    }
}

impl Dialect for Opencode {
    const PRODUCT: &'static Product = &PRODUCT;

    fn take(&mut self, event: &Value, run: &mut Run) {
        let part = &event["part"];
        match text_in(&event["type"]) {
            "step_start" => (run.stage, self.failed_calls, self.last_text) = (Stage::Working, 0, String::new()),
            "step_finish" => self.take_end_of_call(part, run),
            "tool_use" => run.show_tool(text_in(&part["tool"]), &part["state"]["input"]),
            "text" => {
                self.last_text = text_in(&part["text"]).into();
                run.show(&self.last_text);
            }
            "error" => {
                let error = &event["error"];
                run.give_up(cause_of(error), error["data"]["message"].as_str().unwrap_or(text_in(&error["name"])));
            }
            _ => {}
        }
    }

    /// After it has compacted its conversation, for one.
    fn may_go_on(&self) -> bool {
        self.failed_calls < MOST_FAILED_CALLS
    }

    /// The log is another pipe than the events, so its line can come after the event that ends the run.
    fn overhear(&mut self, line: &str, run: &mut Run) {
        let has_given_up = matches!(run.stage, Stage::GaveUp(_));
        if has_given_up || !line.contains(r#"message="stream error""#) || !line.contains("mode=primary") {
            return;
        }
        self.failed_calls += 1;
        let said = line.rsplit_once("error.error=").map_or(line, |(_, said)| said).trim_matches('"');
        if self.failed_calls < MOST_FAILED_CALLS {
            run.retry(Cause::Provider, said);
        } else {
            run.give_up(Cause::Provider, said);
        }
    }
}
