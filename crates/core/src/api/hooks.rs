//! Reads a hook's arguments, and puts its result into the shape that Hermes expects. No hook fails: a problem is a line
//! in the log.

use rules::model::{ModelCall, SessionId, Spend};

use serde::Deserialize;
use serde_json::{Value, json};

use super::outcome;
use crate::app;
use crate::env::Env;
use crate::error::Result;

#[derive(Deserialize)]
pub struct Hook {
    name: Name,
    args: Payload,
    /// The answer to the question `settings`, as JSON text. It spares a model call the time of asking.
    settings_json: Option<String>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Name {
    PostApiRequest,
    ApiRequestError,
    PostLlmCall,
    PreLlmCall,
    PreToolCall,
    TransformToolResult,
    SubagentStart,
    OnSessionFinalize,
}

/// The shim sends each hook the fields that `hooks` in `tools.json` lists for it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload {
    session_id: Option<SessionId>,
    turn_id: Option<String>,
    api_request_id: Option<String>,
    model: Option<String>,
    usage: Value,
    /// Hermes's estimate in dollars, which the shim adds.
    cost: Value,
    message_count: Option<u32>,
    platform: Option<String>,
    /// Of a failed model call.
    reason: Option<String>,
    /// Of a failed model call, with the provider's `message`.
    error: Value,
    assistant_response: Option<String>,
    parent_session_id: Option<SessionId>,
    child_session_id: Option<SessionId>,
}

#[cfg(feature = "schema")]
pub const FIELDS: &[(&str, &[&str])] = &[
    ("post_api_request", &["session_id", "turn_id", "api_request_id", "model", "usage", "message_count"]),
    ("api_request_error", &["session_id", "reason", "error"]),
    ("post_llm_call", &["session_id", "assistant_response"]),
    ("pre_llm_call", &["session_id", "turn_id", "platform"]),
    ("pre_tool_call", &["session_id"]),
    ("transform_tool_result", &["session_id"]),
    ("subagent_start", &["parent_session_id", "child_session_id"]),
    ("on_session_finalize", &["session_id"]),
];

pub async fn run(env: &Env<'_>, Hook { name, args, settings_json }: Hook) -> Value {
    if let Some(json) = settings_json {
        env.offer_settings(&json);
    }
    let error = match answer(env, name, args).await {
        Ok(answer) => return answer,
        Err(error) => error,
    };
    env.warn(error.explained());
    match name {
        // Hermes ignores what these two return. From the others, it would reach the model.
        Name::PostApiRequest | Name::PostLlmCall => outcome(Err::<(), _>(error)),
        _ => Value::Null,
    }
}

async fn answer(env: &Env<'_>, name: Name, mut args: Payload) -> Result<Value> {
    let session = args.session_id.take().unwrap_or_default();
    match name {
        Name::PostApiRequest => app::hooks::after_model_call(env, model_call(session, args)).await?,
        Name::PostLlmCall => {
            app::hooks::after_turn(env, &session, &args.assistant_response.unwrap_or_default()).await?
        }
        Name::ApiRequestError => {
            let message = args.error["message"].as_str().unwrap_or_default();
            app::hooks::after_provider_error(env, &session, &args.reason.unwrap_or_default(), message)?
        }
        Name::OnSessionFinalize => app::hooks::after_session(env, &session)?,
        Name::SubagentStart => {
            if let (Some(parent), Some(child)) = (args.parent_session_id, args.child_session_id) {
                app::hooks::after_subagent_start(env, &parent, &child)?;
            }
        }
        Name::PreLlmCall => {
            let lines = app::hooks::before_turn(env, &session, args.turn_id.as_deref(), args.platform.as_deref())?;
            if !lines.is_empty() {
                return Ok(json!({"context": as_text(&lines)}));
            }
        }
        Name::PreToolCall => {
            if let Some(message) = app::hooks::before_tool(env, &session)? {
                return Ok(json!({"action": "block", "message": message}));
            }
        }
        Name::TransformToolResult => {
            let lines = app::hooks::after_tool(env, &session)?;
            if !lines.is_empty() {
                return Ok(as_text(&lines).into());
            }
        }
    }
    Ok(Value::Null)
}

fn model_call(session: SessionId, args: Payload) -> ModelCall {
    let spend = Spend::of_hermes(args.model.as_deref(), &args.usage).costing(&args.cost);
    let request = args.api_request_id.filter(|id| !id.is_empty());
    ModelCall { session, turn: args.turn_id, request, message_count: args.message_count, spend }
}

fn as_text(lines: &[String]) -> String {
    let lines: Vec<_> = lines.iter().map(|line| format!("[issue queue] {line}")).collect();
    lines.join("\n")
}
