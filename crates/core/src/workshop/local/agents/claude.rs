//! `agent: claude`. It tells each call's tokens as it goes, but its dollars and its subagents' output only at the end.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use rules::model::{Bill, Spend};
use serde_json::Value;

use super::Order;
use super::events::{Cause, Dialect, Events, Product, Run, Stage, text_in};

pub const PRODUCT: Product = Product {
    name: "Claude Code",
    program: "claude",
    package: "@anthropic-ai/claude-code",
    how_to_log_in: "Run `claude` and /login, or set ANTHROPIC_API_KEY.",
};
/// As root it refuses to skip its permissions altogether. `--allowedTools` takes all words up to the next flag.
const ARGUMENTS: &str = "-p --output-format stream-json --verbose --include-partial-messages --no-session-persistence \
    --allowedTools Bash --permission-mode acceptEdits";
/// The writer could have left it hooks, or a `CLAUDE.md`.
const FOR_REVIEWER: [&str; 2] = ["--setting-sources", "user"];

#[derive(Default)]
pub struct Claude {
    /// Without one, tokens wait for the end, where they get Claude Code's own price.
    has_budget: bool,
    /// By message. A later event of a message knows more than an earlier one.
    calls: BTreeMap<String, Spend>,
    /// The messages of `calls` that have begun, but have no content yet. If the provider fails them, they are no spend.
    unanswered: BTreeSet<String>,
    /// By model, from the latest result, with all the calls before it.
    totals: Vec<Spend>,
    /// By model.
    told: Vec<Spend>,
    has_subagents_at_work: bool,
    error: Option<Cause>,
}

impl Claude {
    pub fn on(shell: &mut Command, order: &Order<'_>) -> Events<Self> {
        order.run_in(shell, PRODUCT.program).args(ARGUMENTS.split_whitespace()).args(order.model_argument());
        if order.is_review {
            shell.args(FOR_REVIEWER);
        }
        Events::in_dialect(Self { has_budget: order.has_budget, ..Self::default() })
    }

    fn take_message(&mut self, event: &Value, run: &mut Run) {
        let (message, usage) = (&event["message"], &event["message"]["usage"]);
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
        (run.stage, self.error) = (Stage::Working, None);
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

    fn take_output_count(&mut self, event: &Value) {
        self.unanswered.remove(text_in(&event["api_message_id"]));
        if let Some(call) = self.calls.get_mut(text_in(&event["api_message_id"])) {
            let mut tokens = call.bill.tokens;
            tokens.output = Spend::of(None, &Value::Null, &event["event"]["usage"]["output_tokens"]).bill.tokens.output;
            call.bill = Bill::unpriced(tokens);
        }
    }

    fn take_result(&mut self, event: &Value, run: &mut Run) {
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
            let by_status = event["api_error_status"].as_u64().map(Cause::of_status);
            run.give_up(self.error.or(by_status).unwrap_or(Cause::Work), said);
        } else if !self.has_subagents_at_work {
            run.stage = Stage::Answered(said.into());
        }
    }
}

fn cause_named(error: &Value) -> Option<Cause> {
    match text_in(error) {
        "authentication_failed" | "cloud_credential_error" => Some(Cause::Login),
        "billing_error" | "rate_limit" => Some(Cause::Limit),
        "server_error" | "model_not_found" => Some(Cause::Provider),
        _ => None,
    }
}

/// What `used` has beyond `told`. Both are by model.
fn untold(used: Vec<Spend>, told: &[Spend]) -> Vec<Spend> {
    let in_all = sum_of(&used).beyond(&sum_of(told));
    let mut by_model = Vec::new();
    for total in used {
        let told = told.iter().find(|told| told.model == total.model);
        by_model.push(told.map_or(total.clone(), |told| total.beyond(told)));
    }
    // A result can name a model otherwise than its calls did, and they must not count a second time.
    if sum_of(&by_model).bill.tokens != in_all.bill.tokens {
        by_model = vec![Spend { model: sum_of(told).model, ..in_all }];
    }
    by_model.retain(|spend| spend.bill.tokens.total() > 0);
    by_model
}

/// Under the name of the first.
fn sum_of(spends: &[Spend]) -> Spend {
    let mut sum = Vec::new();
    for spend in spends {
        Spend { model: spends[0].model.clone(), ..spend.clone() }.add_to(&mut sum);
    }
    sum.pop().unwrap_or_else(|| Spend::of(None, &Value::Null, &Value::Null))
}

impl Dialect for Claude {
    const PRODUCT: &'static Product = &PRODUCT;

    fn take(&mut self, event: &Value, run: &mut Run) {
        match (text_in(&event["type"]), text_in(&event["subtype"]), text_in(&event["event"]["type"])) {
            ("system", "init", _) => run.stage = Stage::Working,
            ("system", "api_retry", _) => {
                self.forget_unanswered();
                run.retry(cause_named(&event["error"]).unwrap_or(Cause::Provider), text_in(&event["error"]));
            }
            ("system", "background_tasks_changed", _) => {
                let mut tasks = event["tasks"].as_array().into_iter().flatten();
                self.has_subagents_at_work = tasks.any(|task| task["task_type"] == "local_agent");
            }
            ("assistant", ..) => self.take_message(event, run),
            ("stream_event", _, "message_start") => self.take_message(&event["event"], run),
            ("stream_event", _, "message_delta") => self.take_output_count(event),
            ("result", ..) => self.take_result(event, run),
            _ => {}
        }
    }

    fn settle(&mut self, run: &mut Run, is_over: bool) {
        if !self.has_budget && !is_over {
            return;
        }
        let mut used = Vec::new();
        let calls = self.calls.iter().filter(|(id, _)| is_over || !self.unanswered.contains(*id));
        for spend in self.totals.iter().chain(calls.map(|(_, call)| call)) {
            spend.clone().add_to(&mut used);
        }
        for new in untold(used, &self.told) {
            new.clone().add_to(&mut self.told);
            new.add_to(&mut run.spent);
        }
    }

    /// It prints that event every 30 s, even while a command is stuck.
    fn is_sign_of_life(line: &str) -> bool {
        !line.contains(r#""type":"tool_progress""#)
    }
}
