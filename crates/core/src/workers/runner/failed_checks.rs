//! Reads what the forge can tell an agent about the checks that failed.

use rules::model::{CheckFailure, CommitSha};
use rules::runner::failed_check::FailedCheck;
use rules::runner::{FixReason, Work};

use super::claimed::Claimed;
use super::job::Job;
use crate::error::Result;

/// How many failed checks come with their details. Further ones are only named.
const CHECKS_EXPLAINED: usize = 10;
const CHECKS_NAMED: usize = 100;
const LOGS_READ: usize = 5;

impl Claimed<'_> {
    /// Reads the details and logs of the checks that this fix round is for, with secrets removed. The list is empty for
    /// any other kind of work.
    pub async fn failed_checks(&self) -> Result<Vec<FailedCheck>> {
        if let Work::Fix(FixReason::QueueChecks { commit, names }) = self.work {
            return self.job.explain_failures(commit, names).await;
        }
        let (Work::Fix(FixReason::Checks(names)), Some(pull)) = (self.work, self.pull()) else { return Ok(Vec::new()) };
        let head = self.job.session()?.forge().pull_status(&self.job.queue.repo.pull(pull)).await?.head;
        self.job.explain_failures(&head, names).await
    }
}

impl Job<'_> {
    /// The same for the checks of those names, which have failed on `commit`.
    pub async fn explain_failures(&self, commit: &CommitSha, names: &[String]) -> Result<Vec<FailedCheck>> {
        let session = self.session()?;
        let forge = session.forge();
        let repo = &self.queue.repo;
        let mut failures = forge.failures(repo, commit).await?;
        let secrets = self.secrets();
        let mut logs_read = 0;
        let mut failed = Vec::new();
        for name in names.iter().take(CHECKS_NAMED) {
            // Two workflows can have a job of one name. Then the name comes twice, and takes the next failure.
            let failure = match failures.iter().position(|failure| failure.name == *name) {
                Some(place) if failed.len() < CHECKS_EXPLAINED => failures.remove(place),
                _ => CheckFailure { name: name.clone(), ..CheckFailure::default() },
            };
            let mut log = None;
            if failure.log.is_some() && logs_read < LOGS_READ {
                logs_read += 1;
                // The agent can do without it.
                log = forge.log_of(repo, commit, &failure).await.ok().flatten();
            }
            failed.push(FailedCheck::new(&failure, log.as_deref(), |text| secrets.scrub(text)));
        }
        Ok(failed)
    }
}
