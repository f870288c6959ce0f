//! A language model that follows a script, behind OpenAI's chat API.

use serde::Deserialize;
use serde_json::{Value, json};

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
    #[serde(default)]
    args: Value,
    #[serde(default)]
    say: String,
    /// In and out.
    tokens: Option<(u64, u64)>,
    /// The provider answers with this status instead.
    status: Option<u16>,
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
}

impl Model {
    /// For a million tokens: $10 in, $1 from the cache, and $100 out.
    pub fn price_list() -> Value {
        let pricing = json!({"prompt": "0.00001", "cache_read": "0.000001", "completion": "0.0001"});
        json!({"data": [{"id": "scripted", "pricing": pricing}]})
    }

    /// The status with which the script refuses this request.
    pub fn refusal(&self, request: &Value) -> Option<u16> {
        self.step_for(current_turn(request)?)?.status
    }

    pub fn persons_act(&self, request: &Value) -> Option<Value> {
        self.step_for(current_turn(request)?)?.meanwhile.clone()
    }

    fn step_for(&self, turn: &[Value]) -> Option<&Step> {
        let prompt = turn[0]["content"].as_str()?;
        let script = self.scripts.iter().find(|script| prompt.contains(&script.when))?;
        script.steps.get(turn.iter().filter(|message| message["role"] == "assistant").count())
    }

    /// The body, and its content type.
    pub fn complete(&mut self, request: Value) -> (String, &'static str) {
        let is_agent = request["tools"].as_array().is_some_and(|tools| !tools.is_empty());
        let (message, (input, output)) =
            is_agent.then(|| self.next_message(&request)).flatten().unwrap_or((said("Done."), (100, 10)));
        let reason = if message.get("tool_calls").is_some() { "tool_calls" } else { "stop" };
        let usage = json!({"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output});
        let envelope = |object: &str, choices: Value, usage: &Value| {
            json!({
                "id": "scripted", "object": object, "created": 0, "model": request["model"], "choices": choices,
                "usage": usage,
            })
        };
        let answer = if request["stream"] == true {
            let chunk = |choices, usage| format!("data: {}\n\n", envelope("chat.completion.chunk", choices, usage));
            let first = chunk(json!([{"index": 0, "delta": message, "finish_reason": null}]), &Value::Null);
            let last = chunk(json!([{"index": 0, "delta": {}, "finish_reason": reason}]), &Value::Null);
            (format!("{first}{last}{}data: [DONE]\n\n", chunk(json!([]), &usage)), "text/event-stream")
        } else {
            (
                envelope("chat.completion", json!([{"index": 0, "message": message, "finish_reason": reason}]), &usage)
                    .to_string(),
                "application/json",
            )
        };
        self.requests.extend(is_agent.then_some(request));
        answer
    }

    fn next_message(&self, request: &Value) -> Option<(Value, (u64, u64))> {
        let turn = current_turn(request)?;
        let (prompt, step) = (turn[0]["content"].as_str()?, self.step_for(turn)?);
        let tokens = step.tokens.unwrap_or((100, 10));
        let Some(tool) = &step.tool else { return Some((said(&step.say), tokens)) };
        let last_result = turn.last().and_then(|message| first_json(message["content"].as_str()?)).unwrap_or_default();
        let ordered =
            prompt.split_once(&format!("Call {tool} with ")).and_then(|(_, rest)| first_json(rest)).unwrap_or_default();
        let mut args = if step.args == "$ordered" { ordered } else { step.args.clone() };
        for value in args.as_object_mut().into_iter().flat_map(|args| args.values_mut()) {
            if let Some(key) = value.as_str().and_then(|text| text.strip_prefix('$')) {
                *value = last_result[key].clone();
            }
        }
        let function = json!({"name": tool, "arguments": if args.is_null() { "{}".into() } else { args.to_string() }});
        let call = json!({
            "index": 0, "id": format!("call_{}", self.requests.len()), "type": "function", "function": function,
        });
        Some((json!({"role": "assistant", "content": null, "tool_calls": [call]}), tokens))
    }
}

/// The last user message, and all after it.
fn current_turn(request: &Value) -> Option<&[Value]> {
    let messages = request["messages"].as_array()?;
    Some(&messages[messages.iter().rposition(|message| message["role"] == "user")?..])
}

fn said(text: &str) -> Value {
    json!({"role": "assistant", "content": text})
}

fn first_json(text: &str) -> Option<Value> {
    serde_json::Deserializer::from_str(text).into_iter().next()?.ok()
}
