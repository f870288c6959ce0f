//! What `doctor` can check of a Copilot queue's needs.

use rules::model::CommitSha;

use super::Pipeline;
use super::step::Need;
use crate::error::{Code, Result, Tolerate};

pub enum Finding {
    /// Nothing will be merged until this is mended.
    Stops(&'static str, &'static str),
    Slows(&'static str, &'static str),
}

impl Pipeline<'_> {
    pub async fn readiness(&self) -> Result<Vec<Finding>> {
        let (github, repo) = (&self.worker.github, &self.queue.repo);
        let branch = github.repository(repo).await?.default_branch.unwrap_or_else(|| "HEAD".into());
        let refused = &[Code::Forbidden];
        let stops = |need: Need| Finding::Stops(need.reason(), need.remedy());
        let mut findings = Vec::new();
        if !github.can_assign_copilot(repo).await? {
            findings.push(stops(Need::EnableCopilot));
        }
        let runs = github.workflow_runs(repo, &CommitSha::new("0".repeat(40))).await.tolerate(refused)?;
        if runs.is_none() || github.statuses(repo, &branch).await.tolerate(refused)?.is_none() {
            findings.push(stops(Need::ReadableCi));
        } else if github.check_runs(repo, &branch).await.tolerate(refused)?.is_none() {
            findings.push(Finding::Slows(
                "the token cannot read check runs, so CI is judged by workflow runs",
                "A classic token with the scope `repo` can read them.",
            ));
        }
        if github.holds_copilots_workflows(repo).await? == Some(true) {
            findings.push(Finding::Slows(
                "workflows on Copilot's pushes wait for a person's approval",
                "Switch that off in the repository's settings, under Copilot.",
            ));
        }
        Ok(findings)
    }
}
