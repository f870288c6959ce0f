//! Holds the runner's agents to the day's budget.

use std::pin::pin;

use rules::budget::Limit;
use rules::day::Day;
use rules::model::{Bill, Caller, Repo};
use rules::runner::rest::{Cause, Fault, Rest};
use rules::settings::Queue;

use super::Runner;
use crate::engine::day::check_day;
use crate::engine::{ForgeSession, Mode};
use crate::error::Result;

impl Runner<'_> {
    /// Each poll does this, and so does each job that has just put a tenth of a budget on the forge.
    pub(super) async fn read_day(&self, session: &ForgeSession<'_>, queue: &Queue) -> Result<()> {
        let began_at = self.env.now();
        let day = check_day(session.lookup(queue), &Caller::Runner, Mode::Act).await;
        let mut state = self.state.borrow_mut();
        let known = state.of(queue);
        // A job keeps the settings that it started with, and a slow read can end after a later one.
        if known.settings.as_ref() != Some(queue) || began_at < known.day_read_at {
            return day.map(drop);
        }
        known.is_day_unknown = day.is_err();
        (known.day, known.day_read_at) = (day?, began_at);
        let (day, earlier) = (known.day.clone(), known.rest_for(Cause::Day).cloned());
        drop(state);
        self.day_changed.notify_waiters();
        self.show_day(queue, day, earlier);
        Ok(())
    }

    fn show_day(&self, queue: &Queue, day: Option<Day>, earlier: Option<Rest>) {
        let Some(stop) = day.and_then(|day| day.stop) else {
            if earlier.is_some() {
                self.say(&format!("The queue {} goes on: the daily budget has room again.", queue.name));
                self.set_rest(queue, Cause::Day, None);
            }
            return;
        };
        if earlier.is_none() {
            self.say(&format!("The queue {} rests: {}", queue.name, stop.reason()));
        }
        let fault = Fault { cause: Cause::Day, reason: stop.reason() };
        let since = earlier.map_or(self.env.now(), |rest| rest.since);
        self.set_rest(queue, Cause::Day, Some(Rest { fault, since, until: stop.resumes_at, failures: 0 }));
    }

    pub(super) fn add_to_day(&self, repo: &Repo, bill: Bill) {
        for known in self.state.borrow_mut().queues.values_mut() {
            if let (Some(queue), Some(day)) = (&known.settings, &mut known.day)
                && queue.repo == *repo
            {
                day.used = day.used + bill;
            }
        }
        self.day_changed.notify_waiters();
    }

    pub(super) fn daily_limit_reached(&self, queue: &Queue) -> Option<Limit> {
        self.state.borrow_mut().of(queue).daily_limit_reached()
    }

    pub(super) async fn wait_for_daily_limit(&self, queue: &Queue) -> Limit {
        loop {
            let changed = pin!(self.day_changed.notified());
            match self.daily_limit_reached(queue) {
                Some(limit) => return limit,
                None => changed.await,
            }
        }
    }
}
