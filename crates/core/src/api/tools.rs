//! The tools that a model calls. The command line's `claim`, `note` and `handoff` come through here too.

use serde_json::{Value, json};

use super::arguments::{self, ClaimArguments, HandoffArguments, NoteArguments};
use super::settings;
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::github::Patience;
use crate::names::SessionId;
use crate::queue::Worker;
use crate::text;

pub const CLAIM: &str = "issue_claim";
pub const NOTE: &str = "issue_comment_progress";
pub const HANDOFF: &str = "issue_handoff";

pub async fn run(env: &Env<'_>, name: &str, args: Value, session: &SessionId) -> Result<Value> {
    let settings = settings(env)?;
    let worker = || Worker::new(env, &settings, Patience::Tool);
    let result = match name {
        CLAIM => {
            let request = arguments::read::<ClaimArguments>(args)?.request()?;
            worker()?.claim(session, &request).await.map(|claimed| json!(claimed))
        }
        NOTE => {
            let (target, note) = arguments::read::<NoteArguments>(args)?.request()?;
            worker()?.note(session, &target, &note).await.map(|noted| json!(noted))
        }
        HANDOFF => {
            let request = arguments::read::<HandoffArguments>(args)?.request()?;
            worker()?.hand_off(session, &request).await.map(|handed_off| json!(handed_off))
        }
        other => Err(Error::new(Code::BadRequest, format!("there is no tool `{}`", text::line(other, 60)))),
    };
    if let Err(error) = note_outcome(env, session, &result) {
        env.warn(error.explained());
    }
    result
}

fn note_outcome(env: &Env<'_>, session: &SessionId, result: &Result<Value>) -> Result<()> {
    let code = result.as_ref().err().map(|error| error.code);
    env.write(|tx| {
        let mut session = tx.top_session(session)?;
        session.met_outage = code.is_some_and(Code::is_passing);
        if let Some(error) = result.as_ref().err().filter(|error| error.code == Code::ClaimLost) {
            // The result says it already.
            session.notices.retain(|notice| !notice.starts_with(&error.message));
        }
        tx.save_session(&session)
    })
}
