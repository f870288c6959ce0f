//! Reading pull requests.

use async_trait::async_trait;
use rules::model::{ChangedFile, CiAccess, Event, IssueKey, IssueNumber, PullStatus, PullSummary, Repo, Reports};

use super::graphql::variables;
use super::paging::pages;
use super::{GitHub, pull_wire};
use crate::error::Result;
use crate::forge::http::encoded;
use crate::forge::{IssueReader, Pages, PullReader};

#[async_trait(?Send)]
impl PullReader for GitHub<'_> {
    async fn open_pull_from(&self, repo: &Repo, branch: &str) -> Result<Option<IssueNumber>> {
        // GitHub ignores the filter unless it names the owner, by its present name.
        let name = self.repository(repo).await?.name;
        let head = format!("{}:{branch}", name.split('/').next().unwrap_or_default());
        let url = self.repo_url(repo, &format!("/pulls?state=open&head={}", encoded(&head)));
        Ok(self.http.get::<Vec<pull_wire::Numbered>>(url).await?.first().map(|pull| pull.number))
    }

    async fn pull_summary(&self, pull: &IssueKey) -> Result<PullSummary> {
        let document = include_str!("graphql/pull_summary.graphql");
        let summary: pull_wire::PullSummary =
            self.graphql(document, variables(pull), "/repository/pullRequest").await?;
        Ok(summary.into())
    }

    async fn pull_timeline(&self, pull: &IssueKey) -> Result<Vec<Event>> {
        self.timeline(pull).await
    }

    async fn pull_status(&self, pull: &IssueKey) -> Result<PullStatus> {
        let document = include_str!("graphql/pull_status.graphql");
        let status: pull_wire::PullStatus = self.graphql(document, variables(pull), "/repository/pullRequest").await?;
        Ok(status.into())
    }

    async fn reports(&self, repo: &Repo, pull: &PullStatus) -> Result<Reports> {
        self.read_reports(repo, pull).await
    }

    async fn ci_access(&self, repo: &Repo, branch: &str) -> Result<CiAccess> {
        self.probe_ci(repo, branch).await
    }

    fn changed_files(&self, pull: &IssueKey) -> Pages<'_, ChangedFile> {
        pages::<Vec<pull_wire::ChangedFile>, _>(&self.http, self.pull_url(pull, "/files"))
    }
}
