//! Hermes's hooks. They sit on every model call and tool call, so each does its part in the database first, and
//! connects to the forge only if something is left to do there.

use rules::model::{ModelCall, SessionId};

use crate::engine::ForgeSession;
use crate::env::Env;
use crate::error::{Code, Result};
use crate::forge::Patience;
use crate::workers::hermes::turns::{self, Errands};
use crate::workers::hermes::{HermesWorker, notices, sessions};

pub async fn after_model_call(env: &Env<'_>, call: ModelCall) -> Result<()> {
    // A mistake in the settings must not cost tokens, so only a plugin that is not set up skips the ledger.
    let settings = match env.settings() {
        Err(error) if error.code == Code::RepoNotSet => return Err(error),
        other => other,
    };
    let errands = turns::after_model_call(env, settings.as_ref().ok().copied(), call)?;
    settings?;
    run_errands(env, &errands, "").await
}

pub async fn after_turn(env: &Env<'_>, session: &SessionId, reply: &str) -> Result<()> {
    let errands = turns::after_turn(env, env.settings()?, session)?;
    run_errands(env, &errands, reply).await
}

async fn run_errands(env: &Env<'_>, errands: &Errands, reply: &str) -> Result<()> {
    if errands.is_empty() {
        return Ok(());
    }
    // Boxed, so that the usual call does not pay for the size of all this state.
    Box::pin(async {
        HermesWorker::new(&ForgeSession::open(env, Patience::Hook)?, &errands.caller).run_errands(errands, reply).await
    })
    .await
}

/// The lines to put before the turn.
pub fn before_turn(
    env: &Env<'_>,
    session: &SessionId,
    turn: Option<&str>,
    platform: Option<&str>,
) -> Result<Vec<String>> {
    sessions::note_platform(env, session, platform)?;
    if_in_use(env, || {
        name_the_forge(env);
        notices::before_turn(env, session, turn)
    })
}

/// Why the tool call is refused, if it is.
pub fn before_tool(env: &Env<'_>, session: &SessionId) -> Result<Option<String>> {
    if_in_use(env, || notices::order_to_stop_for(env, session))
}

/// The lines to add to the tool's result.
pub fn after_tool(env: &Env<'_>, session: &SessionId) -> Result<Vec<String>> {
    if_in_use(env, || notices::take_notices(env, session))
}

pub fn after_provider_error(env: &Env<'_>, session: &SessionId, reason: &str, message: &str) -> Result<()> {
    if_in_use(env, || sessions::note_provider_error(env, session, reason, message))
}

pub fn after_subagent_start(env: &Env<'_>, parent: &SessionId, child: &SessionId) -> Result<()> {
    if_in_use(env, || sessions::note_subagent(env, parent, child))
}

pub fn after_session(env: &Env<'_>, session: &SessionId) -> Result<()> {
    if_in_use(env, || {
        name_the_forge(env);
        sessions::note_end(env, session)
    })
}

/// A profile that has never counted a token has nothing to say, and gets no database for asking.
fn if_in_use<T: Default>(env: &Env<'_>, work: impl FnOnce() -> Result<T>) -> Result<T> {
    if env.store.exists() { work() } else { Ok(T::default()) }
}

/// Reading the settings tells the database which forge is meant. If they have a mistake, it takes the last one.
fn name_the_forge(env: &Env<'_>) {
    let _ = env.settings();
}
