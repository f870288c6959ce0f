//! Hermes's hooks. They sit on every model call and tool call, so each does its local part first and stops there if it
//! can. None fails: a problem is a line in the log.

use rules::model::{ModelCall, SessionId, Spend, Tokens};
use rules::settings::{Settings, typed};
use rules::text;
use serde::Deserialize;
use serde_json::{Value, json};

use super::outcome;
use crate::engine::Worker;
use crate::env::Env;
use crate::error::{Code, Result};
use crate::forge::Patience;
use crate::workers::hermes::turns::{self, Errands};
use crate::workers::hermes::{notices, sessions};

#[derive(Deserialize)]
pub struct Hook {
    name: Name,
    args: Payload,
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
    message_count: Option<u32>,
    platform: Option<String>,
    /// Of a failed model call.
    reason: Option<String>,
    assistant_response: Option<String>,
    parent_session_id: Option<SessionId>,
    child_session_id: Option<SessionId>,
}

#[cfg(feature = "schema")]
pub const FIELDS: &[(&str, &[&str])] = &[
    ("post_api_request", &["session_id", "turn_id", "api_request_id", "model", "usage", "message_count"]),
    ("api_request_error", &["session_id", "reason"]),
    ("post_llm_call", &["session_id", "assistant_response"]),
    ("pre_llm_call", &["session_id", "turn_id", "platform"]),
    ("pre_tool_call", &["session_id"]),
    ("transform_tool_result", &["session_id"]),
    ("subagent_start", &["parent_session_id", "child_session_id"]),
    ("on_session_finalize", &["session_id"]),
];

pub async fn run(env: &Env<'_>, Hook { name, mut args }: Hook) -> Value {
    let session = args.session_id.take().unwrap_or_default();
    if matches!(name, Name::PreLlmCall | Name::OnSessionFinalize) {
        // They tell the database which forge is meant. Without them it guesses, which will do.
        let _ = env.settings();
    }

    if let Err(error) = sessions::note_platform(env, &session, args.platform.as_deref()) {
        env.warn(error.explained());
    }
    let result = match name {
        Name::PostApiRequest => after_model_call(env, model_call(session, args)).await.map(|()| Value::Null),
        Name::PostLlmCall => {
            after_turn(env, &session, &args.assistant_response.unwrap_or_default()).await.map(|()| Value::Null)
        }
        // A profile that has never counted a token has nothing to say, and gets no database for asking.
        _ if !env.store.exists() => Ok(Value::Null),
        Name::ApiRequestError => {
            sessions::note_provider_error(env, &session, args.reason.as_deref()).map(|()| Value::Null)
        }

        Name::PreLlmCall => notices::before_turn(env, &session, args.turn_id.as_deref())
            .map(|lines| as_text(lines).map_or(Value::Null, |context| json!({"context": context}))),
        Name::PreToolCall => notices::order_to_stop_for(env, &session)
            .map(|stop| stop.map_or(Value::Null, |message| json!({"action": "block", "message": message}))),
        Name::TransformToolResult => notices::take_notices(env, &session).map(|notices| json!(as_text(notices))),
        Name::SubagentStart => match (args.parent_session_id, args.child_session_id) {
            (Some(parent), Some(child)) => sessions::note_subagent(env, &parent, &child).map(|()| Value::Null),
            _ => Ok(Value::Null),
        },
        Name::OnSessionFinalize => sessions::note_end(env, &session).map(|()| Value::Null),
    };
    result.unwrap_or_else(|error| {
        env.warn(error.explained());
        // Hermes ignores what these two return. From the others, it would reach the model.
        if matches!(name, Name::PostApiRequest | Name::PostLlmCall) {
            outcome(Err::<(), _>(error))
        } else {
            Value::Null
        }
    })
}

fn model_call(session: SessionId, args: Payload) -> ModelCall {
    let count = |key: &str| args.usage.get(key).and_then(|value| typed::whole(value, 0..=u32::MAX).ok()).map(i64::from);
    let cached = count("cache_read_tokens").unwrap_or(0);
    // Hermes's `input_tokens` leaves out what the cache served or stored.
    let in_parts = || count("input_tokens").unwrap_or(0) + cached + count("cache_write_tokens").unwrap_or(0);
    let tokens =
        Tokens { input: count("prompt_tokens").unwrap_or_else(in_parts), output: count("output_tokens").unwrap_or(0) };
    let model = args.model.as_deref().map(|name| text::line(name, 100)).filter(|name| !name.is_empty());
    let spend = Spend { model: model.unwrap_or_else(|| "unknown".into()), tokens, cached };
    let request = args.api_request_id.filter(|id| !id.is_empty());
    ModelCall { session, turn: args.turn_id, request, message_count: args.message_count, spend }
}

async fn after_model_call(env: &Env<'_>, call: ModelCall) -> Result<()> {
    // A mistake in the settings must not cost tokens, so only a plugin that is not set up skips the ledger.
    let settings = match env.settings() {
        Err(error) if error.code == Code::RepoNotSet => return Err(error),
        other => other,
    };
    let errands = turns::after_model_call(env, settings.as_ref().ok().copied(), call)?;
    run_errands(env, settings?, errands, "").await
}

async fn after_turn(env: &Env<'_>, session: &SessionId, reply: &str) -> Result<()> {
    let settings = env.settings()?;
    run_errands(env, settings, turns::after_turn(env, settings, session)?, reply).await
}

async fn run_errands(env: &Env<'_>, settings: &Settings, errands: Errands, reply: &str) -> Result<()> {
    if errands.is_empty() {
        return Ok(());
    }
    let worker = Worker::new(env, settings, Patience::Hook)?;
    Box::pin(async {
        worker.keep_alive(errands.to_renew).await?;
        if errands.has_unsent_writes {
            worker.catch_up().await?;
        }
        match errands.progress_on {
            Some(issue) => worker.report_progress(&issue, reply).await,
            None => Ok(()),
        }
    })
    .await
}

fn as_text(lines: Vec<String>) -> Option<String> {
    (!lines.is_empty()).then(|| lines.iter().map(|line| format!("[issue queue] {line}")).collect::<Vec<_>>().join("\n"))
}
