//! What only the Copilot pipeline asks.

use async_trait::async_trait;
use jiff::Timestamp;
use rules::model::{Actor, Issue, IssueKey, Label, Links, PullState, Repo};
use serde_json::{Value, json};

use super::graphql::variables;
use super::issues::label_query;
use super::{GitHub, pull_wire};
use crate::error::{Code, Result, Tolerate};
use crate::forge::renames::former_names;
use crate::forge::{CopilotReader, all_issues};

#[async_trait(?Send)]
impl CopilotReader for GitHub<'_> {
    async fn can_be_assigned(&self, repo: &Repo) -> Result<bool> {
        let (owner, name) = repo.owner_and_name();
        let document = include_str!("graphql/assignable.graphql");
        let assignable: Vec<pull_wire::Author> =
            self.graphql(document, json!({"owner": owner, "name": name}), "/repository/suggestedActors/nodes").await?;
        Ok(assignable.into_iter().any(|author| Actor::from(author).is_copilot()))
    }

    async fn workflows_need_approval(&self, repo: &Repo) -> Result<Option<bool>> {
        let url = self.repo_url(repo, "/copilot/cloud-agent/configuration");
        let settings = self.http.get::<Value>(url).await.tolerate(&[Code::Forbidden, Code::NotFound])?;
        Ok(settings.unwrap_or_default()["require_actions_workflow_approval"].as_bool())
    }

    async fn links(&self, issue: &IssueKey, since: Timestamp) -> Result<Links> {
        let mut variables = variables(issue);
        variables["since"] = json!(since);
        let links: pull_wire::Links =
            self.graphql(include_str!("graphql/links.graphql"), variables, "/repository").await?;
        let mut links = Links::from(links);
        let repo_name = links.repo_name.clone();
        for pull in links.pulls_mut().filter(|pull| pull.repo_name == repo_name) {
            // Only one that we may yet merge is worth a request.
            let may_merge = pull.state == PullState::Open && pull.author.as_ref().is_some_and(Actor::is_copilot);
            let text = if may_merge { pull.body.as_str() } else { "" };
            pull.former_repo_names = former_names(self, &issue.repo, &repo_name, text).await?;
        }
        Ok(links)
    }

    async fn lately_closed(&self, repo: &Repo, labels: &[Label]) -> Result<Vec<Issue>> {
        let query = format!("state=closed&sort=updated&direction=desc{}", label_query(labels));
        Ok(self.list(repo, &query).next_page().await?.unwrap_or_default())
    }

    async fn open_and_assigned(&self, repo: &Repo) -> Result<Vec<Issue>> {
        all_issues(self.list(repo, "state=open&assignee=*")).await
    }
}
