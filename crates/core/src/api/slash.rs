//! `/issues`. Hermes does not say where it was typed, so its answer suits a chat app and a terminal alike.

use rules::text;

use super::render::{self, Style};
use crate::app;
use crate::env::Env;
use crate::error::Result;

const HELP: &str = "\
/issues: this profile's claims, and each queue in pick order
/issues queue NAME: one queue
/issues claimed: this profile's claims, with no request to the forge
/issues usage: tokens, dollars and time for each issue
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
        "help" | "h" | "?" => Ok(HELP.into()),
        _ => Ok(format!("/issues has no `{}`.\n\n{HELP}", text::line(word, 40))),
    };
    text::for_chat(&shown.unwrap_or_else(|error| error.explained()))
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
