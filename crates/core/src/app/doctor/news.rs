//! Whether news gets through.

use rules::text;

use super::{Report, Status};
use crate::app::news::send_test;
use crate::env::Env;

impl Report {
    pub(super) fn undelivered_news(&mut self, env: &Env<'_>) {
        let waiting = env.read(|tx| tx.news()).unwrap_or_default();
        if let Some(failure) = waiting.iter().rev().find_map(|stored| stored.news.failure.as_ref()) {
            let detail = format!("{failure} ({} waiting)", text::count(waiting.len(), "piece"));
            self.warn("news", detail, "It is tried again by itself. `hermes issues doctor --notify` sends a test.");
        }
    }

    pub async fn send_tests(&mut self, env: &Env<'_>, only: Option<&str>) {
        // A mistake in the settings has been reported already.
        let Ok(queues) = env.settings().and_then(|settings| settings.named_or_all(only)) else { return };
        let mut tried = Vec::new();
        for queue in queues {
            for to in &queue.notify {
                if tried.contains(&to) {
                    continue;
                }
                tried.push(to);
                if self.require("news", send_test(env, queue, to).await).is_some() {
                    self.pass("news", format!("a test was sent to {}", to.name()));
                }
            }
        }
        if tried.is_empty() {
            let fix = "Set notify to one of Hermes's delivery targets, such as telegram, or set notify_command.";
            self.add("news", Status::Failed, "it has nowhere to go", Some(fix.into()));
        }
    }
}
