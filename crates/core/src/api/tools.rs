//! The tools that a model calls. The command line's `claim`, `note` and `handoff` come through here too.

use rules::model::{Caller, IssueRef, SessionId};
use rules::settings::{Queue, Settings, WorkerKind};
use rules::text;
use serde_json::{Value, json};

use super::arguments::{self, ClaimArguments, HandoffArguments, NoteArguments, ReviewArguments};
use crate::app::cron::Cron;
use crate::engine::Worker;
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::forge::{IssueReader, Patience};
use crate::workers::copilot::{Pipeline, ReviewRequest};
use crate::workers::hermes::sessions::{identify, note_tool_result};

pub const CLAIM: &str = "issue_claim";
pub const NOTE: &str = "issue_comment_progress";
pub const HANDOFF: &str = "issue_handoff";
pub const REVIEW: &str = "issue_review";

pub async fn run(env: &Env<'_>, name: &str, args: Value, session: Option<&SessionId>) -> Result<Value> {
    let settings = env.settings()?;
    let session = &match session {
        Some(id) => env.read(|tx| identify(tx, id, None))?,
        None => Caller::Person,
    };
    let worker = || Worker::new(env, settings, Patience::Tool);
    if name != REVIEW && is_review_job(env, settings, session)? {
        return Err(
            Error::new(Code::Forbidden, "this cron job only reviews").hint("Use issue_review, and no other tool.")
        );
    }
    let result = match name {
        CLAIM => {
            let request = arguments::read::<ClaimArguments>(args)?.request()?;
            require_workdir(env, session)?;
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
        REVIEW => {
            let (issue, queue, request) = arguments::read::<ReviewArguments>(args)?.request()?;
            review(&worker()?, session, &issue, queue.as_deref(), &request).await
        }
        other => Err(Error::new(Code::BadRequest, format!("there is no tool `{}`", text::line(other, 60)))),
    };
    if let Err(error) = note_tool_result(env, session, result.as_ref().err()) {
        env.warn(error.explained());
    }
    result
}

/// Whether a model should see a tool at all.
pub fn is_offered(env: &Env<'_>, name: &str) -> bool {
    name != REVIEW
        || env.settings().is_ok_and(|settings| settings.queues.iter().any(|queue| queue.worker == WorkerKind::Copilot))
}

/// It reads untrusted diffs, and Hermes cannot give a job only part of a toolset.
fn is_review_job(env: &Env<'_>, settings: &Settings, session: &Caller) -> Result<bool> {
    let mut queues = settings.queues.iter().filter(|queue| queue.worker == WorkerKind::Copilot).peekable();
    let Some(job) = session.cron_job().filter(|_| queues.peek().is_some()) else { return Ok(false) };
    let cron = Cron::ask(env)?;
    Ok(queues.any(|queue| cron.job_of(queue).is_some_and(|own| own.id == job)))
}

/// Hermes runs a job whose folder is gone in some other folder. The run that tells of that must not work there.
fn require_workdir(env: &Env<'_>, session: &Caller) -> Result<()> {
    let Some(id) = session.cron_job() else { return Ok(()) };
    match Cron::ask(env)?.jobs.iter().find(|job| job.id == id) {
        Some(job) => job.check_workdir(),
        None => Ok(()),
    }
}

async fn review(
    worker: &Worker<'_>,
    session: &Caller,
    issue: &IssueRef,
    queue: Option<&str>,
    request: &ReviewRequest,
) -> Result<Value> {
    let is_verdict = matches!(request, ReviewRequest::Judge { .. });
    if is_verdict && matches!(session, Caller::Event(_)) {
        return Err(Error::new(Code::Forbidden, "a run that a webhook started may give no verdict")
            .hint("Leave the review to the queue's cron job, or to a person."));
    }
    let named = queue.map(|name| worker.settings.queue(Some(name))).transpose()?;
    let fits = |queue: &&Queue| {
        queue.worker == WorkerKind::Copilot
            && named.is_none_or(|named| named.name == queue.name)
            && issue.repo.iter().all(|repo| *repo == queue.repo)
    };
    let queues: Vec<_> = worker.settings.queues.iter().filter(fits).collect();
    if queues.iter().any(|queue| queue.repo != queues[0].repo) {
        return Err(Error::new(Code::InvalidArgument, "Copilot queues of several repositories could be meant")
            .hint("Give `queue`."));
    }
    for queue in queues {
        let pipeline = Pipeline { worker, queue };
        if pipeline.is_member(&worker.github.issue(&queue.repo.issue(issue.number)).await?.summary) {
            return pipeline.review(&session.own_id(), issue.number, request).await;
        }
    }
    Err(Error::new(Code::InvalidArgument, format!("{} is in no Copilot queue that fits", issue.number))
        .hint("`issue_number` is the issue's number, not the pull request's."))
}
