//! Reads a model's tool call, and gives the result as JSON.

use rules::model::SessionId;
use rules::text;
use serde_json::{Value, json};

use super::arguments::{self, ClaimArguments, HandoffArguments, NoteArguments, ReviewArguments};
use crate::app;
use crate::env::Env;
use crate::error::{Code, Error, Result};

pub const CLAIM: &str = "issue_claim";
pub const NOTE: &str = "issue_comment_progress";
pub const HANDOFF: &str = "issue_handoff";
pub const REVIEW: &str = "issue_review";

pub async fn run(env: &Env<'_>, name: &str, args: Value, session: &SessionId) -> Result<Value> {
    let caller = app::tools::caller_of(env, session)?;
    match name {
        CLAIM => {
            let request = arguments::read::<ClaimArguments>(args)?.request()?;
            Ok(json!(app::tools::claim(env, &caller, &request).await?))
        }
        NOTE => {
            let (target, note) = arguments::read::<NoteArguments>(args)?.request()?;
            Ok(json!(app::tools::note(env, &caller, &target, &note).await?))
        }
        HANDOFF => {
            let request = arguments::read::<HandoffArguments>(args)?.request()?;
            Ok(json!(app::tools::hand_off(env, &caller, &request).await?))
        }
        REVIEW => {
            let (issue, queue, request) = arguments::read::<ReviewArguments>(args)?.request()?;
            Ok(json!(app::tools::review(env, &caller, &issue, queue.as_deref(), &request).await?))
        }
        other => Err(Error::new(Code::BadRequest, format!("there is no tool `{}`", text::line(other, 60)))),
    }
}

/// Whether a model should see a tool at all.
pub fn is_offered(env: &Env<'_>, name: &str) -> bool {
    name != REVIEW || app::tools::has_copilot_queue(env)
}
