//! The tools, for a model and for a person at the command line.

use rules::access::{Target, review_queues};
use rules::model::{Caller, IssueRef, SessionId};

use super::cron::Cron;
use super::news;
use crate::engine::ForgeSession;
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::forge::Patience;
use crate::workers::copilot::{Pipeline, ReviewRequest, Reviewed};
use crate::workers::hermes::sessions::{identify, note_tool_result};
use crate::workers::hermes::{ClaimRequest, Claimed, HandedOff, HandoffRequest, HermesWorker, Noted, Whose};

/// Who is behind the session id of a model's tool call.
pub fn caller_of(env: &Env<'_>, session: &SessionId) -> Result<Caller> {
    env.settings()?;
    env.read(|tx| identify(tx, session, None))
}

pub async fn claim(env: &Env<'_>, caller: &Caller, request: &ClaimRequest) -> Result<Claimed> {
    refuse_review_job(env, caller)?;
    require_workdir(env, caller)?;
    let claimed = HermesWorker::new(&ForgeSession::open(env, Patience::Tool)?, caller).claim(request).await;
    news::deliver_new(env).await;
    noted(env, caller, claimed)
}

pub async fn note(env: &Env<'_>, caller: &Caller, target: &Target, note: &str) -> Result<Noted> {
    refuse_review_job(env, caller)?;
    let posted = HermesWorker::new(&ForgeSession::open(env, Patience::Tool)?, caller).note(target, note).await;
    noted(env, caller, posted)
}

pub async fn hand_off(env: &Env<'_>, caller: &Caller, request: &HandoffRequest) -> Result<HandedOff> {
    refuse_review_job(env, caller)?;
    let handed_off = HermesWorker::new(&ForgeSession::open(env, Patience::Tool)?, caller).hand_off(request).await;
    news::deliver_new(env).await;
    noted(env, caller, handed_off)
}

pub async fn release(env: &Env<'_>, target: &Target, whose: Whose) -> Result<HandedOff> {
    HermesWorker::new(&ForgeSession::open(env, Patience::Tool)?, &Caller::Person).release(target, whose).await
}

/// `queue` is the name that the caller gave, if any.
pub async fn review(
    env: &Env<'_>,
    caller: &Caller,
    issue: &IssueRef,
    queue: Option<&str>,
    request: &ReviewRequest,
) -> Result<Reviewed> {
    let session = ForgeSession::open(env, Patience::Tool)?;
    if matches!((caller, request), (Caller::Event(_), ReviewRequest::Judge { .. })) {
        return Err(Error::new(Code::Forbidden, "a run that a webhook started may give no verdict")
            .hint("Leave the review to the queue's cron job, or to a person."));
    }
    for queue in review_queues(env.settings()?, issue, queue)? {
        let pipeline = Pipeline::new(&session, queue)?;
        let found = session.forge().issue(&queue.repo.issue(issue.number)).await?;
        if pipeline.has_issue(&found) {
            return noted(env, caller, pipeline.review(session.outbox(caller), issue.number, request).await);
        }
    }
    Err(Error::new(Code::InvalidArgument, format!("{} is in no Copilot queue that fits", issue.number))
        .hint("`issue_number` is the issue's number, not the pull request's."))
}

/// Whether a model has any use for `issue_review`.
pub fn has_copilot_queue(env: &Env<'_>) -> bool {
    env.settings().is_ok_and(|settings| settings.copilot_queues().next().is_some())
}

/// A review job reads untrusted diffs, and Hermes cannot give a job only part of a toolset.
fn refuse_review_job(env: &Env<'_>, caller: &Caller) -> Result<()> {
    let Some(job) = caller.cron_job() else { return Ok(()) };
    if !has_copilot_queue(env) {
        return Ok(());
    }
    let cron = Cron::ask(env)?;
    if env.settings()?.copilot_queues().any(|queue| cron.job_of(queue).is_some_and(|own| own.id == job)) {
        let hint = "Use issue_review, and no other tool.";
        return Err(Error::new(Code::Forbidden, "this cron job only reviews").hint(hint));
    }
    Ok(())
}

/// Hermes runs a job whose folder is gone in some other folder. The run that tells of that must not work there.
fn require_workdir(env: &Env<'_>, caller: &Caller) -> Result<()> {
    let Some(id) = caller.cron_job() else { return Ok(()) };
    match Cron::ask(env)?.jobs.iter().find(|job| job.id == id) {
        Some(job) => job.check_workdir(),
        None => Ok(()),
    }
}

/// Keeps what a tool's result says about its session, and passes the result on.
fn noted<T>(env: &Env<'_>, caller: &Caller, result: Result<T>) -> Result<T> {
    if let Err(error) = note_tool_result(env, caller, result.as_ref().err()) {
        env.warn(error.explained());
    }
    result
}
