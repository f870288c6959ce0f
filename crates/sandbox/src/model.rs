//! A language model that follows a script.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::api::Response;
use crate::model_apis::{Act, Completion, text_of};

const USUAL_TOKENS: (u64, u64) = (100, 10);

/// The steps of a turn whose user message holds `when`.
#[derive(Deserialize)]
pub struct Script {
    when: String,
    steps: Vec<Step>,
}

/// A tool call or, without `tool`, the reply. In `args`, `"$key"` stands for that key of the last tool result, and
/// `"$ordered"` for the arguments that the prompt says to call the tool with.
#[derive(Deserialize)]
struct Step {
    tool: Option<String>,
    /// Codex groups some of its tools.
    namespace: Option<String>,
    #[serde(default)]
    args: Value,
    #[serde(default)]
    say: String,
    /// In and out.
    tokens: Option<(u64, u64)>,
    /// Of the tokens in.
    #[serde(default)]
    cached: u64,
    /// The provider answers with this status instead.
    status: Option<u16>,
    /// The `error` and the further headers of that answer.
    error: Option<Value>,
    #[serde(default)]
    headers: BTreeMap<String, String>,
    /// An order of `control.rs`: what a person does while the model thinks about this step.
    meanwhile: Option<Value>,
}

#[derive(Default)]
pub struct Model {
    pub scripts: Vec<Script>,
    /// The requests of agents. Hermes's own, such as for a title, offer no tools and are left out.
    pub requests: Vec<Value>,
    /// Whether `/v1/models` has prices, from which Hermes makes its estimate.
    pub lists_prices: bool,
    /// For each call, an agent's or not.
    pub charged: Vec<Value>,
}

impl Model {
    /// For a million tokens: $10 in, $1 from the cache, and $100 out.
    pub fn price_list() -> Value {
        let pricing = json!({"prompt": "0.00001", "cache_read": "0.000001", "completion": "0.0001"});
        json!({"data": [{"id": "scripted", "pricing": pricing}]})
    }

    /// The answer with which the script refuses this request.
    pub fn refusal(&self, request: &Value) -> Option<Response> {
        let step = self.step_for(current_turn(request)?)?;
        // So that an agent is soon through its retries.
        let usual = [("content-type", "application/json"), ("retry-after-ms", "50")];
        let headers = usual.into_iter().map(|(name, value)| (name.into(), value.into())).chain(step.headers.clone());
        let error = step.error.clone().unwrap_or(json!({"message": "Refused."}));
        Some(Response { status: step.status?, headers: headers.collect(), body: json!({"error": error}).to_string() })
    }

    pub fn persons_act(&self, request: &Value) -> Option<Value> {
        self.step_for(current_turn(request)?)?.meanwhile.clone()
    }

    fn step_for(&self, turn: &[Value]) -> Option<&Step> {
        let prompt = text_of(&turn[0]["content"]);
        let script = self.scripts.iter().find(|script| prompt.contains(&script.when))?;
        script.steps.get(turn.iter().filter(|message| message["role"] == "assistant").count())
    }

    pub fn complete(&mut self, request: &Value) -> Completion {
        let is_agent = request["tools"].as_array().is_some_and(|tools| !tools.is_empty());
        let turn = current_turn(request).filter(|_| is_agent);
        let step = turn.and_then(|turn| self.step_for(turn));
        let (input, output) = step.and_then(|step| step.tokens).unwrap_or(USUAL_TOKENS);
        let cached = step.map_or(0, |step| step.cached);
        let act = turn.zip(step).map_or(Act::Say("Done.".into()), |(turn, step)| step.act_in(turn));
        self.charged.push(json!({"in": input, "cached": cached, "out": output}));
        self.requests.extend(is_agent.then(|| request.clone()));
        Completion { id: self.charged.len().to_string(), act, input, cached, output }
    }
}

impl Step {
    fn act_in(&self, turn: &[Value]) -> Act {
        let Some(tool) = self.tool.clone() else { return Act::Say(self.say.clone()) };
        let prompt = text_of(&turn[0]["content"]);
        let last_result = turn.last().and_then(|message| first_json(message["content"].as_str()?)).unwrap_or_default();
        let ordered =
            prompt.split_once(&format!("Call {tool} with ")).and_then(|(_, rest)| first_json(rest)).unwrap_or_default();
        let mut args = if self.args == "$ordered" { ordered } else { self.args.clone() };
        for value in args.as_object_mut().into_iter().flat_map(|args| args.values_mut()) {
            if let Some(key) = value.as_str().and_then(|text| text.strip_prefix('$')) {
                *value = last_result[key].clone();
            }
        }
        let arguments = if args.is_null() { "{}".into() } else { args.to_string() };
        Act::Call { tool, namespace: self.namespace.clone(), arguments }
    }
}

/// The last user message, and all after it.
fn current_turn(request: &Value) -> Option<&[Value]> {
    let messages = request["messages"].as_array()?;
    Some(&messages[messages.iter().rposition(|message| message["role"] == "user")?..])
}

fn first_json(text: &str) -> Option<Value> {
    serde_json::Deserializer::from_str(text).into_iter().next()?.ok()
}
