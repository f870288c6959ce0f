//! The endpoints that only the Copilot pipeline needs.

use http::Method;
use jiff::Timestamp;
use rules::model::{CommitSha, Issue, IssueKey, Label, Login, Repo};
use rules::settings::MergeMethod;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::client::{GitHub, Repeat, encoded};
use super::graphql::variables;
use super::issues::label_query;
use super::paging::{Cursor, Page};
use super::pull_wire::{Actor, ChangedFile, CheckRun, CommitStatus, Gate, Links, Suite, WorkflowRun};
use super::wire::{self, App};
use crate::error::{Code, Error, Result, Tolerate};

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

macro_rules! envelopes {
    ($($name:ident { $field:ident: $item:ty })+) => {$(
        #[derive(Serialize, Deserialize)]
        struct $name {
            $field: Vec<$item>,
        }

        impl Page for $name {
            type Item = $item;

            fn items(&mut self) -> &mut Vec<$item> {
                &mut self.$field
            }
        }
    )+};
}

envelopes! {
    CheckRuns { check_runs: CheckRun }
    Jobs { jobs: CheckRun }
    WorkflowRuns { workflow_runs: WorkflowRun }
    Statuses { statuses: CommitStatus }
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
        let actors: Vec<Actor> =
            self.graphql(document, json!({"owner": owner, "name": name}), "/repository/suggestedActors/nodes").await?;
        Ok(actors.iter().any(Actor::is_copilot))
    }

    /// False if GitHub dropped the assignment.
    pub async fn assign_copilot(&self, issue: &IssueKey, assignment: &Assignment<'_>) -> Result<bool> {
        let body = json!({"assignees": [COPILOT], "agent_assignment": assignment});
        let after =
            self.change::<wire::Issue>(Method::POST, self.issue_url(issue, "/assignees"), body, Repeat::Never).await;
        // This endpoint answers 404 now and then, for an issue that is there.
        let passing = |error: Error| {
            if error.code == Code::NotFound { Error { code: Code::Unavailable, ..error } } else { error }
        };
        Ok(Issue::from(after.map_err(passing)?).is_with_copilot())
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
        self.graphql(include_str!("graphql/links.graphql"), variables, "/repository").await
    }

    pub async fn gate(&self, pull: &IssueKey) -> Result<Gate> {
        self.graphql(include_str!("graphql/gate.graphql"), variables(pull), "/repository/pullRequest").await
    }

    /// `revision` is a commit or a branch. Without `filter=all`, a skipped check would hide the failure before it.
    pub async fn check_runs(&self, repo: &Repo, revision: &str) -> Result<Vec<CheckRun>> {
        let path = format!("/commits/{}/check-runs?filter=all", encoded(revision));
        self.all_pages::<CheckRuns>(self.repo_url(repo, &path)).await
    }

    /// A run's jobs as the check runs that they are, for a token that may not read check runs.
    pub async fn jobs(&self, repo: &Repo, run: &WorkflowRun) -> Result<Vec<CheckRun>> {
        let path = format!("/actions/runs/{}/jobs?filter=all", run.id);
        let mut jobs = self.all_pages::<Jobs>(self.repo_url(repo, &path)).await?;
        for job in &mut jobs {
            job.check_suite = run.check_suite_id.map(|id| Suite { id });
            job.app = Some(App { slug: Some("github-actions".into()) });
        }
        Ok(jobs)
    }

    pub async fn statuses(&self, repo: &Repo, revision: &str) -> Result<Vec<CommitStatus>> {
        self.all_pages::<Statuses>(self.repo_url(repo, &format!("/commits/{}/status", encoded(revision)))).await
    }

    pub async fn workflow_runs(&self, repo: &Repo, commit: &CommitSha) -> Result<Vec<WorkflowRun>> {
        self.all_pages::<WorkflowRuns>(
            self.repo_url(repo, &format!("/actions/runs?head_sha={}", encoded(commit.as_str()))),
        )
        .await
    }

    /// By rulesets. Classic protection needs an admin to read, and shows in GitHub's own verdict instead.
    pub async fn required_checks(&self, repo: &Repo, branch: &str) -> Result<Vec<String>> {
        let rules =
            self.all_pages::<Vec<Value>>(self.repo_url(repo, &format!("/rules/branches/{}", encoded(branch)))).await;
        // A free plan has no rulesets on private repositories.
        let rules = rules.tolerate(&[Code::Forbidden, Code::NotFound])?.unwrap_or_default();
        let checks = rules.iter().filter_map(|rule| rule["parameters"]["required_status_checks"].as_array()).flatten();
        Ok(checks.filter_map(|check| check["context"].as_str().map(str::to_owned)).collect())
    }

    pub fn changed_files(&self, pull: &IssueKey) -> Cursor {
        Cursor::new(self.pull_url(pull, "files"))
    }

    pub async fn more_files(&self, cursor: &mut Cursor) -> Result<Option<Vec<ChangedFile>>> {
        self.next_page::<Vec<ChangedFile>>(cursor).await
    }

    pub async fn mark_ready(&self, pull_id: &str) -> Result<()> {
        self.mutate(include_str!("graphql/mark_ready.graphql"), pull_id).await
    }

    pub async fn resolve_thread(&self, thread_id: &str) -> Result<()> {
        self.mutate(include_str!("graphql/resolve_thread.graphql"), thread_id).await
    }

    pub async fn close_pull(&self, pull_id: &str) -> Result<()> {
        self.mutate(include_str!("graphql/close_pull.graphql"), pull_id).await
    }

    pub async fn update_branch(&self, pull: &IssueKey, head: &CommitSha) -> Result<()> {
        let body = json!({"expected_head_sha": head});
        self.change::<IgnoredAny>(Method::PUT, self.pull_url(pull, "update-branch"), body, Repeat::Never)
            .await
            .map(drop)
    }

    /// GitHub refuses, with 409, if `head` is no longer the head. It is never sent twice on one look.
    pub async fn merge(&self, pull: &IssueKey, head: &CommitSha, method: MergeMethod) -> Result<()> {
        let body = json!({"sha": head, "merge_method": method});
        self.change::<IgnoredAny>(Method::PUT, self.pull_url(pull, "merge"), body, Repeat::Never).await.map(drop)
    }

    async fn mutate(&self, document: &str, id: &str) -> Result<()> {
        self.graphql::<IgnoredAny>(document, json!({"id": id}), "").await.map(drop)
    }

    fn pull_url(&self, pull: &IssueKey, rest: &str) -> url::Url {
        self.repo_url(&pull.repo, &format!("/pulls/{}/{rest}", pull.number.0))
    }
}
