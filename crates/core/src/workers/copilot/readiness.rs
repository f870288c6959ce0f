//! What `doctor` can check of a Copilot queue's needs.

use rules::copilot::PersonsTask;
use rules::gate::Need;
use rules::model::CiAccess;

use super::Pipeline;
use crate::error::Result;

pub enum Finding {
    /// Nothing will be merged until this is mended.
    Stops(&'static str, &'static str),
    Slows(&'static str, &'static str),
}

impl Pipeline<'_> {
    pub async fn readiness(&self) -> Result<Vec<Finding>> {
        let forge = self.lookup.forge;
        let repo = &self.lookup.queue.repo;
        let branch = forge.repository(repo).await?.default_branch.unwrap_or_else(|| "HEAD".into());

        let stops = |task: PersonsTask| Finding::Stops(task.text().problem, task.text().remedy);
        let mut findings = Vec::new();
        if !self.copilot.can_be_assigned(repo).await? {
            findings.push(stops(PersonsTask::EnableCopilot));
        }
        match forge.ci_access(repo, &branch).await? {
            CiAccess::Everything => {}
            CiAccess::WorkflowsAndStatuses => findings.push(Finding::Slows(
                "the token cannot read check runs, so CI is judged by workflow runs",
                "A classic token with the scope `repo` can read them.",
            )),
            CiAccess::TooLittle => findings.push(stops(Need::ReadableCi.into())),
        }
        if self.copilot.workflows_need_approval(repo).await? == Some(true) {
            findings.push(Finding::Slows(
                "workflows on Copilot's pushes wait for a person's approval",
                "Switch that off in the repository's settings, under Copilot.",
            ));
        }
        Ok(findings)
    }
}
