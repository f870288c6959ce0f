//! What the dashboard's tab asks for. Each value is text from the page's address.

use rules::board::Window;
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
        Page::Overview => match Window::parse(request.window.as_deref()) {
            Ok(window) => outcome(board::overview(env, queue, window, haste).await),
            Err(error) => outcome(Err::<(), _>(error)),
        },
        Page::Issue => outcome(board::issue(env, queue, issue, haste).await),
        Page::Transcript => outcome(board::transcript(env, queue, issue)),
    }
}
