//! Reads the checks of the base's commits, and counts a queue's merges.

use jiff::{SignedDuration, Timestamp};
use rules::gate::ci;
use rules::model::{CheckResult, CommitSha, IssueKind, Outcome, PullNumber};
use rules::proof::base_log::{BaseLog, MERGES_TO_CLEAR};
use rules::proof::pull_checks::PullChecks;
use rules::runner::branches;

use super::Lookup;
use crate::error::Result;

/// A commit that is older than this has all the checks that it will get.
const CHECKS_APPEAR: SignedDuration = SignedDuration::from_mins(10);
const REMEMBER: SignedDuration = SignedDuration::from_hours(7 * 24);

impl Lookup<'_> {
    /// The results of a commit's checks. Once it is no longer the newest and all have passed, they are not read again.
    pub async fn results_on_base(
        &self,
        commit: &CommitSha,
        checks: &PullChecks,
        replaced_at: Option<Timestamp>,
    ) -> Result<Vec<CheckResult>> {
        let key = self.env.forge_key(&format!("checks of {} {commit} {:?}", self.queue.repo, checks.workflows));
        if let Some(known) = self.env.read(|tx| tx.cached(&key))? {
            return Ok(known);
        }
        let results = ci::results(&checks.on_base(self.forge.commit_reports(&self.queue.repo, commit).await?));
        let is_old = replaced_at.is_some_and(|at| at + CHECKS_APPEAR < self.forge.pace().now());
        if is_old && results.iter().all(|result| matches!(result.outcome, Outcome::Passed | Outcome::Skipped)) {
            self.env.write(|tx| tx.cache(&key, &results, tx.now + REMEMBER))?;
        }
        Ok(results)
    }

    /// How many of the queue's pull requests have merged since then, whoever merged them, up to the number that clears
    /// a setback. A revert does not count.
    pub async fn merges_since(&self, since: Timestamp, log: &BaseLog) -> Result<u32> {
        let mut count = 0;
        for touched in self.forge.touched_since(&self.queue.repo, since).await? {
            let pull = PullNumber(touched.number.0);
            let is_new_merge =
                touched.kind == IssueKind::PullRequest { is_merged: true } && touched.closed_at > Some(since);
            if is_new_merge && count < MERGES_TO_CLEAR {
                count += u32::from(match log.merges.iter().find(|merge| merge.pull == pull) {
                    Some(ours) => ours.queue == self.queue.name && !ours.is_revert,
                    None => self.is_from_issues_branch(pull).await?,
                });
            }
        }
        Ok(count)
    }

    async fn is_from_issues_branch(&self, pull: PullNumber) -> Result<bool> {
        let key = self.env.forge_key(&format!("branch of {}", self.pull_key(pull)));
        let branch: String = match self.env.read(|tx| tx.cached(&key))? {
            Some(known) => known,
            None => {
                let branch = self.forge.pull_summary(&self.pull_key(pull)).await?.branch;
                self.env.write(|tx| tx.cache(&key, &branch, tx.now + REMEMBER))?;
                branch
            }
        };
        Ok(branches::issue_of(self.queue, &branch).is_some())
    }
}
