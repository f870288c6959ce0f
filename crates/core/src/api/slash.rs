//! `/issues`. Hermes does not say where it was typed, so its answer suits a chat app and a terminal alike.

use rules::text;

use super::render::Style;
use crate::app::views::{Kind, View};
use crate::env::Env;

const HELP: &str = "\
/issues: this profile's claims, and each queue in pick order
/issues queue NAME: one queue
/issues claimed: this profile's claims, without asking GitHub
/issues usage: tokens and time for each issue
/issues help: this text

To work, ask the agent to claim an issue. In a terminal, `hermes issues --help` shows more.";

pub async fn run(env: &Env<'_>, typed: &str) -> String {
    let typed = typed.trim();
    let (word, rest) = typed.split_once(char::is_whitespace).unwrap_or((typed, ""));
    let kind = match word.trim_start_matches('-').to_lowercase().as_str() {
        "" | "queue" | "list" => Kind::List,
        "claimed" | "claims" => Kind::Claimed,
        "usage" => Kind::Usage,
        "help" | "h" | "?" => return HELP.into(),
        _ => return format!("/issues has no `{}`.\n\n{HELP}", text::line(word, 40)),
    };
    let queue = Some(rest.trim().trim_start_matches("--queue ")).filter(|name| !name.is_empty());
    match View::gather(env, kind, queue).await {
        Ok(view) => {
            let parts = [Some(view.render(Style::Chat)), view.failure().map(|error| error.explained())];
            parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
        }
        Err(error) => error.explained(),
    }
}
