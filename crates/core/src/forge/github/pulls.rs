//! The endpoints that only the Copilot pipeline needs.

use http::Method;
use jiff::Timestamp;
use rules::change::{Applied, Refusal};
use rules::copilot::failed_start::{self, Cause};
use rules::gate::MergePermit;
use rules::model::{
    Actor, ChangedFile, CiAccess, CommitSha, Issue, IssueKey, Label, Links, Login, PullId, PullStatus, Repo, Reports,
    ThreadId,
};
use serde::Serialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::failure::what_github_said;
use super::graphql::variables;
use super::issues::label_query;
use super::pull_wire;
use super::wire::{self, converted};
use crate::error::{Code, Error, Result, Tolerate};
use crate::forge::http::{Cursor, GitHub, Repeat, encoded};

/// Its name in requests. Answers call it `Copilot`.
const COPILOT: &str = "copilot-swe-agent[bot]";

/// An empty field means GitHub's default.
#[derive(Serialize)]
pub struct Assignment<'a> {
    pub target_repo: &'a str,
    pub base_branch: &'a str,
    pub custom_instructions: &'a str,
    pub model: &'a str,
}

impl GitHub<'_> {
    /// The hundred that were touched last.
    pub async fn lately_closed(&self, repo: &Repo, labels: &[Label]) -> Result<Vec<Issue>> {
        let url =
            self.repo_url(repo, &format!("/issues?state=closed&sort=updated&direction=desc{}", label_query(labels)));
        Ok(self.more_issues(&mut Cursor::new(url)).await?.unwrap_or_default())
    }

    pub fn assigned_issues(&self, repo: &Repo) -> Cursor {
        Cursor::new(self.repo_url(repo, "/issues?state=open&assignee=*"))
    }

    pub fn issues_touched_since(&self, repo: &Repo, time: Timestamp) -> Cursor {
        Cursor::new(self.repo_url(repo, &format!("/issues?state=all&since={}", encoded(&time.to_string()))))
    }

    pub async fn can_assign_copilot(&self, repo: &Repo) -> Result<bool> {
        let ((owner, name), document) = (repo.owner_and_name(), include_str!("graphql/assignable.graphql"));
        let actors: Vec<pull_wire::Author> =
            self.graphql(document, json!({"owner": owner, "name": name}), "/repository/suggestedActors/nodes").await?;
        Ok(actors.into_iter().any(|actor| Actor::from(actor).is_copilot()))
    }

    pub async fn assign_copilot(&self, issue: &IssueKey, assignment: &Assignment<'_>) -> Result<Applied> {
        let body = json!({"assignees": [COPILOT], "agent_assignment": assignment});
        let url = self.issue_url(issue, "/assignees");
        let error = match self.change::<wire::Issue>(Method::POST, url, body, Repeat::Never).await.map(Issue::from) {
            Ok(after) if after.is_with_copilot() => return Ok(Applied::Done),
            Ok(_) => return Ok(Applied::Refused(Refusal::NotAllowed)),
            Err(error) => error,
        };
        match error.code {
            // This endpoint answers 404 now and then, for an issue that is there.
            Code::NotFound => Err(Error { code: Code::Unavailable, ..error }),
            Code::Forbidden | Code::Rejected => match failed_start::cause_in(&what_github_said(&error)) {
                Cause::Account => Ok(Applied::Refused(Refusal::NoCredits)),
                Cause::Other => Ok(Applied::Refused(Refusal::NotAllowed)),
            },
            _ => Err(error),
        }
    }

    pub async fn unassign_copilot(&self, issue: &IssueKey) -> Result<()> {
        self.unassign(issue, &[Login::new(COPILOT)]).await
    }

    /// `None` where the token may not ask.
    pub async fn holds_copilots_workflows(&self, repo: &Repo) -> Result<Option<bool>> {
        let settings = self.get::<Value>(self.repo_url(repo, "/copilot/cloud-agent/configuration")).await;
        Ok(settings
            .tolerate(&[Code::Forbidden, Code::NotFound])?
            .and_then(|found| found["require_actions_workflow_approval"].as_bool()))
    }

    pub async fn links(&self, issue: &IssueKey, since: Timestamp) -> Result<Links> {
        let mut variables = variables(issue);
        variables["since"] = json!(since);
        let document = include_str!("graphql/links.graphql");
        Ok(self.graphql::<pull_wire::Links>(document, variables, "/repository").await?.into())
    }

    pub async fn pull_status(&self, pull: &IssueKey) -> Result<PullStatus> {
        let document = include_str!("graphql/pull_status.graphql");
        Ok(self.graphql::<pull_wire::PullStatus>(document, variables(pull), "/repository/pullRequest").await?.into())
    }

    pub async fn reports(&self, repo: &Repo, pull: &PullStatus) -> Result<Reports> {
        self.read_reports(repo, pull).await
    }

    pub async fn ci_access(&self, repo: &Repo, branch: &str) -> Result<CiAccess> {
        self.probe_ci(repo, branch).await
    }

    pub fn changed_files(&self, pull: &IssueKey) -> Cursor {
        Cursor::new(self.pull_url(pull, "files"))
    }

    pub async fn more_files(&self, cursor: &mut Cursor) -> Result<Option<Vec<ChangedFile>>> {
        Ok(self.next_page::<Vec<pull_wire::ChangedFile>>(cursor).await?.map(converted))
    }

    pub async fn mark_ready(&self, pull_id: &PullId) -> Result<()> {
        self.mutate(include_str!("graphql/mark_ready.graphql"), pull_id.as_str()).await
    }

    pub async fn resolve_thread(&self, thread_id: &ThreadId) -> Result<()> {
        self.mutate(include_str!("graphql/resolve_thread.graphql"), thread_id.as_str()).await
    }

    pub async fn close_pull(&self, pull_id: &PullId) -> Result<()> {
        self.mutate(include_str!("graphql/close_pull.graphql"), pull_id.as_str()).await
    }

    pub async fn update_branch(&self, pull: &IssueKey, head: &CommitSha) -> Result<Applied> {
        let body = json!({"expected_head_sha": head});
        match self.change::<IgnoredAny>(Method::PUT, self.pull_url(pull, "update-branch"), body, Repeat::Never).await {
            Ok(_) => Ok(Applied::Done),
            Err(error) if is_about_workflows(&error) => Ok(Applied::Refused(Refusal::ChangesWorkflows)),
            Err(error) if error.code == Code::Rejected => Ok(Applied::Refused(Refusal::HeadMoved)),
            Err(error) => Err(error),
        }
    }

    /// It is never sent twice on one permit.
    pub async fn merge(&self, permit: &MergePermit) -> Result<Applied> {
        let body = json!({"sha": permit.head(), "merge_method": permit.method()});
        match self.change::<IgnoredAny>(Method::PUT, self.pull_url(permit.pull(), "merge"), body, Repeat::Never).await {
            Ok(_) => Ok(Applied::Done),
            Err(error) => merge_refusal(&error).map(Applied::Refused).ok_or(error),
        }
    }

    async fn mutate(&self, document: &str, id: &str) -> Result<()> {
        self.graphql::<IgnoredAny>(document, json!({"id": id}), "").await.map(drop)
    }

    fn pull_url(&self, pull: &IssueKey, rest: &str) -> url::Url {
        self.repo_url(&pull.repo, &format!("/pulls/{}/{rest}", pull.number.0))
    }
}

/// `None` for a failure that is no answer about the merge, such as an outage.
fn merge_refusal(error: &Error) -> Option<Refusal> {
    if is_about_workflows(error) {
        return Some(Refusal::ChangesWorkflows);
    }
    let said = what_github_said(error);
    match error.status? {
        409 => Some(Refusal::HeadMoved),
        405 if said.contains("rule violation") || said.contains("protected branch") => Some(Refusal::BranchRules),
        405 if said.contains("not allowed") => Some(Refusal::NotAllowed),
        405 => Some(Refusal::NotYet),
        403 | 404 | 422 => Some(Refusal::NotAllowed),
        _ => None,
    }
}

fn is_about_workflows(error: &Error) -> bool {
    let said = what_github_said(error);
    said.contains("refusing to allow") && said.contains("workflow")
}
