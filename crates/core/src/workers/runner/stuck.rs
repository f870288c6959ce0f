//! Counts the tries at an issue that get nowhere, and tells a person when `rules::runner::stuck` says so. The count is in
//! the database, so that it also grows over runs with `--once`.

use jiff::SignedDuration;
use rules::change::Why;
use rules::model::{IssueKey, IssueNumber, Marker};
use rules::runner::stuck::{Hitch, Stuck};
use rules::text::Post;

use super::job::Line;
use crate::engine::IssueLock;
use crate::error::Result;
use crate::lookup::read_discussion;

const REMEMBER: SignedDuration = SignedDuration::from_hours(7 * 24);

impl Line<'_> {
    fn stuck_key(&self, issue: IssueNumber) -> String {
        self.env.forge_key(&format!("stuck {}", self.queue.repo.issue(issue)))
    }

    /// The caller must not hold the issue's lock. If this fails, the next try tells.
    pub async fn note_hitch(&self, issue: IssueNumber, pull: Option<IssueNumber>, hitch: Hitch<'_>) {
        let key = self.stuck_key(issue);
        let counted = self.env.write(|tx| {
            let stuck = Stuck::after(tx.cached(&key)?, hitch, tx.now);
            tx.cache(&key, &stuck, tx.now + REMEMBER).map(|()| stuck)
        });
        if counted.is_ok_and(|stuck| stuck.needs_person(hitch, self.queue.gate.timeout, self.env.now())) {
            let (text, mark) = hitch.question(pull);
            let _ = self.tell_once(&self.queue.repo.issue(issue), &text, &Marker::Pipeline(mark)).await;
        }
    }

    pub fn note_progress(&self, issue: IssueNumber) -> Result<()> {
        let key = self.stuck_key(issue);
        match self.env.read(|tx| tx.cached::<Stuck>(&key))? {
            Some(_) => self.env.write(|tx| tx.forget(&key)),
            None => Ok(()),
        }
    }

    /// Posts a comment on the issue, unless it has one with that marker.
    pub async fn tell_once(&self, issue: &IssueKey, text: &Post, marker: &Marker) -> Result<()> {
        let lock = IssueLock::take(self.env, issue, SignedDuration::ZERO).await?;
        if read_discussion(self.forge(), issue).await?.own_markers().all(|(_, posted)| posted != *marker) {
            self.outbox().comment(&lock, text, marker, Why::RunnerStep("ask")).await?;
        }
        Ok(())
    }
}
