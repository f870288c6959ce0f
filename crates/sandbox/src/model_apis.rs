//! The three ways to ask the scripted model. A script sees each request in the shape of OpenAI's chat API.

use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq)]
pub enum ModelApi {
    /// Hermes's and OpenCode's.
    Chat,
    /// Anthropic's, for Claude Code.
    Messages,
    /// OpenAI's newer one, for Codex.
    Responses,
}

/// What the model does in one call.
pub struct Completion {
    /// No two are alike.
    pub id: String,
    pub act: Act,
    /// With those that are cached.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

pub enum Act {
    Say(String),
    Call { tool: String, namespace: Option<String>, arguments: String },
}

impl ModelApi {
    pub fn at(path: &str) -> Option<Self> {
        match path {
            "/v1/chat/completions" => Some(Self::Chat),
            "/v1/messages" => Some(Self::Messages),
            "/v1/responses" => Some(Self::Responses),
            _ => None,
        }
    }

    /// With `messages` that each have a role and a text.
    pub fn as_chat(self, mut request: Value) -> Value {
        let items = match self {
            Self::Chat => return request,
            Self::Messages => request["messages"].take(),
            Self::Responses => request["input"].take(),
        };
        request["messages"] = items.as_array().into_iter().flatten().map(chat_message).collect();
        request
    }

    /// The body, and its content type.
    pub fn answer(self, request: &Value, completion: &Completion) -> (String, &'static str) {
        let events = match self {
            Self::Chat if request["stream"] != true => return (chat(request, completion), "application/json"),
            Self::Chat => chat_stream(request, completion),
            Self::Messages => named_events(&message_events(request, completion)),
            Self::Responses => named_events(&response_events(completion)),
        };
        (events, "text/event-stream")
    }
}

fn chat_message(item: &Value) -> Value {
    let blocks = item["content"].as_array().map(Vec::as_slice).unwrap_or_default();
    let result = blocks.iter().find(|block| block["type"] == "tool_result");
    match (item["type"].as_str(), result) {
        (Some("function_call"), _) => json!({"role": "assistant", "content": ""}),
        (Some("function_call_output"), _) => json!({"role": "tool", "content": text_of(&item["output"])}),
        (_, Some(result)) => json!({"role": "tool", "content": text_of(&result["content"])}),
        _ => {
            let is_image = |block: &&Value| block["type"] == "image" || block["type"] == "input_image";
            let images: Vec<_> = blocks.iter().filter(is_image).collect();
            json!({"role": item["role"], "content": text_of(&item["content"]), "images": images})
        }
    }
}

/// Of a text, or a list of blocks.
pub fn text_of(content: &Value) -> String {
    match content {
        Value::Array(blocks) => blocks.iter().filter_map(|block| block["text"].as_str()).collect(),
        other => other.as_str().unwrap_or_default().to_owned(),
    }
}

fn chat_parts(completion: &Completion) -> (Value, &'static str, Value) {
    let Completion { id, act, input, cached, output } = completion;
    let usage = json!({
        "prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output,
        "prompt_tokens_details": {"cached_tokens": cached},
    });
    match act {
        Act::Say(text) => (json!({"role": "assistant", "content": text}), "stop", usage),
        Act::Call { tool, arguments, .. } => {
            let function = json!({"name": tool, "arguments": arguments});
            let call = json!({"index": 0, "id": format!("call_{id}"), "type": "function", "function": function});
            (json!({"role": "assistant", "content": null, "tool_calls": [call]}), "tool_calls", usage)
        }
    }
}

fn chat_envelope(request: &Value, object: &str, choices: Value, usage: &Value) -> Value {
    json!({"id": "scripted", "object": object, "created": 0, "model": request["model"], "choices": choices, "usage": usage})
}

fn chat(request: &Value, completion: &Completion) -> String {
    let (message, reason, usage) = chat_parts(completion);
    let choices = json!([{"index": 0, "message": message, "finish_reason": reason}]);
    chat_envelope(request, "chat.completion", choices, &usage).to_string()
}

fn chat_stream(request: &Value, completion: &Completion) -> String {
    let (message, reason, usage) = chat_parts(completion);
    let chunk =
        |choices, usage| format!("data: {}\n\n", chat_envelope(request, "chat.completion.chunk", choices, usage));
    let first = chunk(json!([{"index": 0, "delta": message, "finish_reason": null}]), &Value::Null);
    let last = chunk(json!([{"index": 0, "delta": {}, "finish_reason": reason}]), &Value::Null);
    format!("{first}{last}{}data: [DONE]\n\n", chunk(json!([]), &usage))
}

fn named_events(events: &[Value]) -> String {
    events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", text_of(&event["type"]))).collect()
}

fn message_events(request: &Value, completion: &Completion) -> Vec<Value> {
    let Completion { id, act, input, cached, output } = completion;
    let (block, delta, reason) = match act {
        Act::Say(text) => {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}), "end_turn")
        }
        Act::Call { tool, arguments, .. } => (
            json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": tool, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": arguments}),
            "tool_use",
        ),
    };
    let usage = json!({
        "input_tokens": input - cached, "cache_read_input_tokens": cached, "cache_creation_input_tokens": 0,
        "output_tokens": 1,
    });
    let message = json!({
        "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": request["model"], "content": [],
        "usage": usage,
    });
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": output}}),
        json!({"type": "message_stop"}),
    ]
}

fn response_events(completion: &Completion) -> Vec<Value> {
    let Completion { id, act, input, cached, output } = completion;
    let item = match act {
        Act::Say(text) => json!({
            "type": "message", "id": format!("msg_{id}"), "role": "assistant",
            "content": [{"type": "output_text", "text": text}],
        }),
        Act::Call { tool, namespace, arguments } => json!({
            "type": "function_call", "call_id": format!("call_{id}"), "name": tool, "namespace": namespace,
            "arguments": arguments,
        }),
    };
    let usage = json!({
        "input_tokens": input, "input_tokens_details": {"cached_tokens": cached}, "output_tokens": output,
        "total_tokens": input + output,
    });
    vec![
        json!({"type": "response.created", "response": {"id": format!("resp_{id}")}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": format!("resp_{id}"), "usage": usage}}),
    ]
}
