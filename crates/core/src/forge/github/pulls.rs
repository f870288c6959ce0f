//! Reading pull requests.

use async_trait::async_trait;
use rules::model::{ChangedFile, CiAccess, IssueKey, PullStatus, Repo, Reports};

use super::graphql::variables;
use super::paging::pages;
use super::{GitHub, pull_wire};
use crate::error::Result;
use crate::forge::{Pages, PullReader};

#[async_trait(?Send)]
impl PullReader for GitHub<'_> {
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
