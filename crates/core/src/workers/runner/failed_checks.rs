//! Reads what the forge can tell an agent about the checks that failed.

use rules::model::Outcome as CheckOutcome;
use rules::runner::failed_check::{FailedCheck, end_of_log};
use rules::runner::{FixReason, Work};
use rules::text;

use super::claimed::Claimed;
use crate::error::Result;

const LOGS_READ: usize = 5;

impl Claimed<'_> {
    pub async fn failed_checks(&self) -> Result<Vec<FailedCheck>> {
        let (Work::Fix(FixReason::Checks(names)), Some(pull)) = (self.work, self.pull) else { return Ok(Vec::new()) };
        let line = self.job.line()?;
        let reports = line.lookup().head(pull).await?.reports;
        let mut failed = Vec::new();
        for (place, name) in names.iter().enumerate() {
            let runs = reports.checks.iter().flatten().chain(&reports.jobs);
            let run =
                runs.filter(|run| run.name == *name && run.outcome == CheckOutcome::Failed).max_by_key(|run| run.id);
            let log = match run {
                // The agent can do without one.
                Some(run) if place < LOGS_READ => line.forge().log_of(&self.job.queue.repo, run).await.ok().flatten(),
                _ => None,
            };
            let end_of_log = log.map(|log| line.forge().scrubber().scrub(&end_of_log(&log)));
            failed.push(FailedCheck { name: text::line(name, 200), end_of_log });
        }
        Ok(failed)
    }
}
