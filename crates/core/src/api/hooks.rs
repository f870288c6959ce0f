//! Hermes's hooks. They sit on every model call and tool call, so each does its local part first and stops there if it
//! can. None fails: a problem is a line in the log.

use rules::model::{ModelCall, Session, SessionId, Spend, Tokens};
use rules::settings::typed;
use rules::text;
use serde::Deserialize;
use serde_json::{Value, json};

use super::outcome;
use crate::engine::budget::{self, Level};
use crate::engine::{Worker, ledger};
use crate::env::Env;
use crate::error::{Code, Result};
use crate::forge::Patience;
use crate::store::Tx;
use crate::workers::hermes::{progress, sessions, unattended, wakes};

/// Model calls kept in memory while the database will not take them.
const MOST_UNSAVED: usize = 10_000;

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
    let given = args.session_id.take().unwrap_or_default();
    if matches!(name, Name::PreLlmCall | Name::OnSessionFinalize) {
        // They tell the database which forge is meant. Without them it guesses, which will do.
        let _ = env.settings();
    }
    let session = match name {
        // These sit on every tool call, and follow a changed id in the one read that they make.
        Name::PreToolCall | Name::TransformToolResult => given,
        // A database that fails here fails below too, where the tokens are kept for later.
        _ => sessions::first_id(env, given.clone(), args.turn_id.as_deref()).unwrap_or(given),
    };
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

        Name::PreLlmCall => before_turn(env, &session),
        Name::PreToolCall => before_tool(env, &session),
        Name::TransformToolResult => take_notices(env, &session).map(|notices| json!(as_text(notices))),
        Name::SubagentStart => adopt(env, args.parent_session_id.zip(args.child_session_id)).map(|()| Value::Null),
        Name::OnSessionFinalize => finalize(env, &session).map(|()| Value::Null),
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
    let mut calls = std::mem::take(&mut *env.store.unsaved());
    calls.push(call);
    let counted = env.write(|tx| {
        let mut claims = Vec::new();
        for call in &calls {
            unattended::begin_run(tx, &call.session)?;
            wakes::note_model_answer(tx, &call.session)?;
            claims = ledger::record(tx, call)?;
        }
        let level = match (&settings, claims.first()) {
            (Ok(settings), Some(claim)) => {
                budget::enforce(tx, settings.queue_of_work(&claim.queue), claim, || env.nonce())?
            }
            _ => Level::Enough,
        };
        claims.retain(|claim| claim.renew_at <= tx.now);
        Ok((level, claims))
    });
    let (level, due) =
        counted.inspect_err(|_| drop(env.store.unsaved().splice(..0, calls.into_iter().take(MOST_UNSAVED))))?;
    let settings = settings?;
    if level != Level::Spent && due.is_empty() {
        return Ok(());
    }
    let worker = Worker::new(env, settings, Patience::Hook)?;
    if level == Level::Spent { Box::pin(worker.catch_up()).await } else { Box::pin(worker.keep_alive(due)).await }
}

async fn after_turn(env: &Env<'_>, caller: &SessionId, reply: &str) -> Result<()> {
    let settings = env.settings()?;
    let (line_on, due, has_unsent) = env.write(|tx| {
        let mut session = tx.top_session(caller)?;
        let mut claims = ledger::claims_of(tx, &session)?;
        let mut line_on = None;
        // A subagent's turn is a step of its parent's.
        if session.id == *caller {
            ledger::end_turn(tx, &mut session)?;
            if let Some(job) = caller.cron_job().filter(|_| !session.provider_failed) {
                wakes::forget_cut_runs(tx, job)?;
            }
            // A cron run is one turn, and Hermes does not announce its end.
            tx.save_session(&Session { active_at: tx.now, ended: session.is_unattended(), ..session })?;
            if let Some(claim) = claims.first()
                && progress::is_time_for_line(
                    &settings.queue_of_work(&claim.queue).progress,
                    &tx.account(&claim.issue)?,
                    tx.now,
                )
            {
                line_on = Some(claim.issue.clone());
            }
        }
        claims.retain(|claim| claim.renew_at <= tx.now);
        Ok((line_on, claims, !tx.open_writes()?.is_empty()))
    })?;
    if line_on.is_none() && due.is_empty() && !has_unsent {
        return Ok(());
    }
    let worker = Worker::new(env, settings, Patience::Hook)?;
    Box::pin(async {
        worker.keep_alive(due).await?;
        worker.catch_up().await?;
        match line_on {
            Some(issue) => worker.report_progress(&issue, reply).await,
            None => Ok(()),
        }
    })
    .await
}

/// The reminder, which carries a claim through context compression.
fn before_turn(env: &Env<'_>, session: &SessionId) -> Result<Value> {
    let claims = if session.is_anonymous() { Vec::new() } else { env.read(|tx| tx.claims_held_by(session))? };
    let mut lines = take_notices(env, session)?;
    if !claims.is_empty() {
        env.write(|tx| tx.update_session(session, |session| (session.active_at, session.ended) = (tx.now, false)))?;
        let issues: Vec<_> = claims.iter().map(|claim| claim.issue.to_string()).collect();
        lines.push(format!(
            "You hold {}. Report with issue_comment_progress; finish with issue_handoff. issue_claim shows the brief.",
            issues.join(" and ")
        ));
    }
    Ok(as_text(lines).map_or(Value::Null, |context| json!({"context": context})))
}

fn before_tool(env: &Env<'_>, session: &SessionId) -> Result<Value> {
    let stop = env.read(|tx| tx.top_session(session))?.stop;
    Ok(stop.map_or(Value::Null, |message| json!({"action": "block", "message": message})))
}

/// Each is told once. A subagent hears its parent's too, and leaves them for the parent.
fn take_notices(env: &Env<'_>, id: &SessionId) -> Result<Vec<String>> {
    let untold = |tx: &Tx<'_>| {
        let Session { parent, notices, overheard, .. } = tx.first_session(id)?;
        let Some(parent) = parent else { return Ok(notices) };
        Ok(tx.session(&parent)?.notices.into_iter().filter(|notice| !overheard.contains(notice)).collect())
    };
    if env.read(untold)?.is_empty() {
        return Ok(Vec::new());
    }
    env.write(|tx| {
        let notices = untold(tx)?;
        tx.update_session(&tx.first_session(id)?.id, |session| match session.parent {
            Some(_) => session.overheard.extend(notices.iter().cloned()),
            None => session.notices.clear(),
        })?;
        Ok(notices)
    })
}

fn as_text(lines: Vec<String>) -> Option<String> {
    (!lines.is_empty()).then(|| lines.iter().map(|line| format!("[issue queue] {line}")).collect::<Vec<_>>().join("\n"))
}

fn adopt(env: &Env<'_>, family: Option<(SessionId, SessionId)>) -> Result<()> {
    let Some((parent, child)) = family.filter(|(parent, child)| parent != child && !child.is_anonymous()) else {
        return Ok(());
    };
    env.write(|tx| {
        let top = tx.top_session(&parent)?.id;
        tx.update_session(&child, |child| (child.parent, child.active_at) = (Some(top), tx.now))
    })
}

/// The claim stays: a one-shot run ends this way too, and may be resumed.
fn finalize(env: &Env<'_>, id: &SessionId) -> Result<()> {
    env.write(|tx| {
        let mut session = tx.session(id)?;
        ledger::end_turn(tx, &mut session)?;
        tx.save_session(&Session { ended: true, ..session })?;
        ledger::tidy(tx)
    })
}
