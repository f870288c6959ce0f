//! Counts the tries at an issue that get nowhere, and asks a person when `rules::runner::stuck` says so. The count is
//! in the database, so that it also grows over runs with `--once`.

use jiff::SignedDuration;
use rules::model::{IssueKey, IssueNumber, Marker, PullNumber};
use rules::runner::stuck::{Hitch, Stuck};
use rules::settings::Queue;

use super::asking::comment_once;
use crate::engine::ForgeSession;
use crate::env::Env;
use crate::error::Result;

const REMEMBER: SignedDuration = SignedDuration::from_hours(7 * 24);

fn cache_key(env: &Env<'_>, issue: &IssueKey) -> String {
    env.forge_key(&format!("stuck {issue}"))
}

/// Counts one more try that got nowhere, and comments on the issue once there have been too many. The caller must not
/// hold the issue's lock. If the comment fails, the next try posts it.
pub async fn note_hitch(
    session: &ForgeSession<'_>,
    queue: &Queue,
    issue: IssueNumber,
    pull: Option<PullNumber>,
    hitch: Hitch<'_>,
) {
    let env = session.env;
    let issue = queue.repo.issue(issue);
    let key = cache_key(env, &issue);
    let counted = env.write(|tx| {
        let stuck = Stuck::after(tx.cached(&key)?, hitch, tx.now);
        tx.cache(&key, &stuck, tx.now + REMEMBER).map(|()| stuck)
    });
    if counted.is_ok_and(|stuck| stuck.needs_person(hitch, queue.gate.timeout, env.now())) {
        let (text, mark) = hitch.question(pull);
        let _ = comment_once(session, &issue, &text, &Marker::Pipeline(mark)).await;
    }
}

/// Resets the count, since the issue has moved on.
pub fn note_progress(env: &Env<'_>, issue: &IssueKey) -> Result<()> {
    let key = cache_key(env, issue);
    match env.read(|tx| tx.cached::<Stuck>(&key))? {
        Some(_) => env.write(|tx| tx.forget(&key)),
        None => Ok(()),
    }
}
