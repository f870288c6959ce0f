//! What the dashboard's tab asks for. Each value is text from the page's address.

use rules::board::{Window, parse_card_count};
use serde::Deserialize;
use serde_json::Value;

use super::outcome;
use crate::app::board::{self, Haste};
use crate::env::Env;

#[derive(Deserialize)]
pub struct Request {
    page: Page,
    queue: Option<String>,
    issue: Option<String>,
    window: Option<String>,
    cards: Option<String>,
    /// The page has nothing to show yet.
    #[serde(default)]
    first: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Page {
    Overview,
    Issue,
    Transcript,
}

pub async fn run(env: &Env<'_>, request: Request) -> Value {
    let haste = if request.first { Haste::DrawAtOnce } else { Haste::RefreshIfDue };
    let (queue, issue) = (request.queue.as_deref(), request.issue.as_deref().unwrap_or_default());
    match request.page {
        Page::Overview => {
            let overview = async {
                let window = Window::parse(request.window.as_deref())?;
                board::overview(env, queue, window, parse_card_count(request.cards.as_deref())?, haste).await
            };
            outcome(overview.await)
        }
        Page::Issue => outcome(board::issue(env, queue, issue, haste).await),
        Page::Transcript => outcome(board::transcript(env, queue, issue)),
    }
}
