//! `/issues`. Hermes does not say where it was typed, so its answer suits a chat app and a terminal alike.

use rules::access::Target;
use rules::model::IssueRef;
use rules::text;

use super::render::{self, Style};
use crate::app;
use crate::app::Report;
use crate::app::steer::Request;
use crate::env::Env;
use crate::error::Result;

const HELP: &str = "\
/issues: this profile's claims, and each queue in pick order
/issues report [12h]: what waits for you, what was done, and the bill
/issues queue NAME: one queue
/issues claimed: this profile's claims, with no request to the forge
/issues usage: tokens, dollars and time for each issue
/issues stop 12: pause the runner's work on an issue
/issues resume 12 [TEXT]: lift its pause, and pass on an answer
/issues redo 12 [TEXT]: close its pull request, and start again
/issues help: this text

To work, ask the agent to claim an issue. In a terminal, `hermes issues --help` shows more.";

pub async fn run(env: &Env<'_>, typed: &str) -> String {
    let typed = typed.trim();
    let (word, rest) = typed.split_once(char::is_whitespace).unwrap_or((typed, ""));
    let name = rest.trim().trim_start_matches("--queue ");
    let queue = if name.is_empty() { None } else { Some(name) };
    let shown = match word.trim_start_matches('-').to_lowercase().as_str() {
        "" | "queue" | "list" => list(env, queue).await,
        "claimed" | "claims" => app::views::claimed(env, queue).map(|claims| render::claimed(&claims, Style::Chat)),
        "usage" => app::views::usage(env, queue, None).map(|usage| render::usage(&usage, Style::Chat)),
        "report" => report(env, rest).await,
        "stop" => steer(env, Request::Stop, rest).await,
        "resume" => steer(env, Request::Resume, rest).await,
        "redo" => steer(env, Request::Redo, rest).await,
        "merge" => Ok("A merge is approved on the forge: comment `/hermes merge` on the pull request.".into()),
        "help" | "h" | "?" => Ok(HELP.into()),
        _ => Ok(format!("/issues has no `{}`.\n\n{HELP}", text::line(word, 40))),
    };
    text::for_chat(&shown.unwrap_or_else(|error| error.explained()))
}

/// `rest` is an issue, and then any text for its agent.
async fn steer(env: &Env<'_>, request: Request, rest: &str) -> Result<String> {
    let rest = rest.trim();
    let (named, words) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    let target = Target { issue: IssueRef::parse(named.trim_end_matches(['.', ',', ':', '!'])), queue: None };
    Ok(Box::pin(app::steer::steer(env, &target, request, words)).await?.result)
}

/// `rest` is a queue's name, or how far back to go.
async fn report(env: &Env<'_>, rest: &str) -> Result<String> {
    let words = rest.trim().trim_start_matches(['-', '—']);
    let words = ["since", "queue"].iter().find_map(|word| words.strip_prefix(word)).unwrap_or(words);
    let words = words.trim_matches([' ', '=', '"']);
    let found = match env.settings()?.queue(Some(words)) {
        Ok(queue) => app::report::report(env, Some(&queue.name), None).await,
        Err(_) if words.is_empty() => app::report::report(env, None, None).await,
        Err(_) => app::report::report(env, None, Some(rules::window::start(words, env.now())?)).await,
    };
    Ok(report_for_chat(env, &found?))
}

fn report_for_chat(env: &Env<'_>, report: &Report) -> String {
    let shown = render::report(report, env.now(), Style::Chat);
    match &report.failure {
        Some(error) => format!("{shown}\n\nA part is missing: {}", error.explained()),
        None => shown,
    }
}

/// What the report's cron job prints. A morning with no message would look like a quiet night, so a failure is told.
pub async fn scheduled_report(env: &Env<'_>) -> String {
    text::for_chat(&match app::report::scheduled(env).await {
        Ok(report) => report_for_chat(env, &report),
        Err(error) => format!("There is no report on the issue queue: {}", error.explained()),
    })
}

async fn list(env: &Env<'_>, queue: Option<&str>) -> Result<String> {
    let listing = app::views::list(env, queue).await?;
    let shown = render::list(&listing.claims, &listing.queues, Style::Chat);
    match listing.failure {
        None => Ok(shown),
        Some(error) if shown.is_empty() => Err(error),
        Some(error) => Ok(format!("{shown}\n\n{}", error.explained())),
    }
}
