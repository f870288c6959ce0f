//! Reads what the gate and a reviewer need to know about a pull request's newest commit.

use jiff::SignedDuration;
use rules::gate::diff::Diff;
use rules::gate::{Head, ci};
use rules::model::{Outcome, PullNumber, PullStatus, QueueRemoval};
use rules::settings::{Reviewer, WorkerKind};

use super::Lookup;
use crate::error::Result;

const REMEMBER_SIZE: SignedDuration = SignedDuration::from_hours(24);

impl Lookup<'_> {
    pub async fn head(&self, pull: PullNumber) -> Result<Head> {
        let mut status = self.forge.pull_status(&self.pull_key(pull)).await?;
        status.mark_as_bots(&self.queue.bot_logins);
        if let Some(QueueRemoval { is_manual: false, tested: Some(commit), failed_checks, .. }) =
            &mut status.queue_removal
        {
            let reports = self.forge.commit_reports(&self.queue.repo, commit).await?;
            let failed = ci::results(&reports).into_iter().filter(|check| check.outcome == Outcome::Failed);
            failed_checks.extend(failed.map(|check| check.name));
        }
        let reports = self.forge.reports(&self.queue.repo, &status).await?;
        let is_too_large_for_agent = matches!(self.queue.gate.review, Reviewer::Agent | Reviewer::Auto)
            && self.is_diff_too_large(pull, &status).await?;
        Ok(Head { status, reports, is_too_large_for_agent, clean_updates_of: Vec::new() })
    }

    /// `None` if no agent can be shown all of the diff.
    pub async fn diff_pages(&self, pull: PullNumber, status: &PullStatus) -> Result<Option<Vec<String>>> {
        let mut diff = Diff::default();
        let mut pages = self.forge.changed_files(&self.pull_key(pull));
        while !diff.is_too_large()
            && let Some(files) = pages.next_page().await?
        {
            // Only the runner's reviewer has a checkout, in which it can read what is only named.
            let add = if self.queue.worker == WorkerKind::Runner { Diff::add_or_name } else { Diff::add };
            files.iter().for_each(|file| add(&mut diff, file));
        }
        Ok(diff.into_pages(status.changed_file_count))
    }

    /// Measured once for each commit.
    async fn is_diff_too_large(&self, pull: PullNumber, status: &PullStatus) -> Result<bool> {
        let name = format!("diff too large {} {} {}", self.pull_key(pull), status.head, status.changed_file_count);
        let key = self.env.forge_key(&name);
        if let Some(known) = self.env.read(|tx| tx.cached(&key))? {
            return Ok(known);
        }
        let is_too_large = self.diff_pages(pull, status).await?.is_none();
        self.env.write(|tx| tx.cache(&key, &is_too_large, tx.now + REMEMBER_SIZE))?;
        Ok(is_too_large)
    }
}
