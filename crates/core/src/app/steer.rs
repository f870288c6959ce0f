//! `stop`, `resume` and `redo`, from a terminal or a chat.

use rules::access::Target;
use rules::change::{Change, Why};
use rules::model::{Caller, FullIssue, IssueKey, IssueNumber, Marker, Repo};
use rules::pick::eligibility::queue_whoever_has_it;
use rules::runner::{branches, wording};
use rules::settings::{Queue, WorkerKind};
use rules::text::{self, Post};
use serde::Serialize;

use super::runner::queue_of;
use crate::engine::steering::{Steered, Steering};
use crate::engine::{ForgeSession, IssueLock, LOCK_PATIENCE};
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::forge::Patience;

const WHY: Why = Why::RunnerStep("as a person asks");

/// What a person can ask for here. A merge is approved on the forge, where the change can be read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Request {
    Stop,
    Resume,
    Redo,
}

#[derive(Serialize)]
pub struct Done {
    pub repo: Repo,
    pub issue_number: IssueNumber,
    /// What has happened, as sentences.
    pub result: String,
}

/// Posts `words`, if there are any, and then carries the request out.
pub async fn steer(env: &Env<'_>, target: &Target, request: Request, words: &str) -> Result<Done> {
    let Some(named) = &target.issue else {
        return Err(Error::new(Code::InvalidArgument, "no issue is named").hint("Give its number, such as 12."));
    };
    let key = queue_of(env, target)?.repo.issue(named.number);
    let session = ForgeSession::open(env, Patience::Tool)?;
    let lock = IssueLock::take(env, &key, LOCK_PATIENCE).await?;
    let issue = session.forge().issue(&key).await?;
    let queue = runners_queue(env, &key, &issue)?;
    let outbox = session.outbox(&Caller::Person);
    let post = async |text: Post, marker| outbox.comment(&lock, &text, &marker, WHY).await;

    // First, so that no runner takes the words for a reply that resumes the issue.
    if request == Request::Stop {
        post(wording::stop_asked(), Marker::Stop { id: env.nonce() }).await?;
    }
    let has_words = !text::is_blank(words);
    if has_words {
        post(wording::passed_on(words, session.forge().scrubber())?, Marker::Said { id: env.nonce() }).await?;
    }
    let label = &queue.paused_label;
    let what = match (request, issue.has_label(label)) {
        (Request::Stop, true) => "stays paused, and no reply resumes it.",
        (Request::Stop, false) => {
            outbox.send(&lock, Change::AddLabel(label), WHY).await?;
            "is paused. Any agent on it stops within a poll, and its work is saved."
        }
        (Request::Resume, false) => "is not paused.",
        (Request::Resume, true) => {
            outbox.send(&lock, Change::RemoveLabel(label), WHY).await?;
            "is resumed, with fresh attempts, rounds and budget."
        }
        (Request::Redo, _) => {
            post(wording::redo_asked(), Marker::Redo { id: env.nonce() }).await?;
            let pull = session.forge().open_pull_from(&key.repo, &branches::of_issue(queue, key.number)).await?;
            match (Steering { lookup: session.lookup(queue), outbox, lock: &lock }).attend(pull).await? {
                Steered::Did(_) => "starts again from the base. Any pull request of it is closed.",
                _ => "starts again from the base, as soon as a runner has stopped the work on it.",
            }
        }
    };
    let posted = if has_words { " Your text is posted, and the next agent reads it." } else { "" };
    Ok(Done { result: format!("{key} {what}{posted}"), repo: key.repo, issue_number: key.number })
}

fn runners_queue<'e>(env: &'e Env<'_>, key: &IssueKey, issue: &FullIssue) -> Result<&'e Queue> {
    let refuse = |what: &str, hint: &str| Err(Error::new(Code::InvalidArgument, format!("{key} {what}")).hint(hint));
    match queue_whoever_has_it(env.settings()?, &key.repo, issue) {
        _ if issue.is_pull_request() => refuse("is a pull request", "Give the number of its issue."),
        _ if !issue.is_open => refuse("is closed", "Reopen it, and the runner takes it again."),
        Some(queue) if queue.worker == WorkerKind::Runner => Ok(queue),
        _ => refuse("is in no queue of the runner", "`hermes issues list` shows each queue's issues."),
    }
}
