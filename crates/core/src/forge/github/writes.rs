//! Each change as a request, and each of GitHub's refusals as an outcome.

use async_trait::async_trait;
use http::Method;
use rules::change::{Applied, Change, CopilotAssignment, NewPull, Refusal};
use rules::copilot::failed_start::{self, Cause};
use rules::gate::MergePermit;
use rules::model::{CommentId, CommitSha, Issue, IssueKey, Label, Login, Marker, PullId, PullKey, Repo};
use rules::text::Post;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use url::Url;

use super::{GitHub, pull_wire, wire};
use crate::error::{Code, Error, Result, Tolerate};
use crate::forge::http::{Repeat, encoded};
use crate::forge::{Pulls, Writer};

/// Its name in requests. Answers call it `Copilot`.
const COPILOT: &str = "copilot-swe-agent[bot]";

#[async_trait(?Send)]
impl Writer for GitHub<'_> {
    async fn define_label(&self, repo: &Repo, label: &Label) -> Result<()> {
        let url = self.repo_url(repo, "/labels");
        self.http.request::<IgnoredAny>(Method::POST, url, json!({"name": label}), Repeat::Never).await.map(drop)
    }

    async fn apply(&self, issue: &IssueKey, change: Change<'_>) -> Result<Applied> {
        let repo = &issue.repo;
        match change {
            Change::Comment { on, text, marker } => {
                self.post_comment(&repo.issue(on.among_issues()), text, marker).await
            }
            Change::EditComment { id, text, marker } => self.edit_comment(repo, id, text, marker).await,
            Change::DeleteComment(id) => self.delete(self.comment_url(repo, id)).await,
            Change::AddLabel(label) => self.add_label(issue, label).await,
            Change::RemoveLabel(label) => {
                self.delete(self.issue_url(issue, &format!("/labels/{}", encoded(label.as_str())))).await
            }
            Change::Assign(login) => self.assign(issue, login).await,
            Change::Unassign(logins) => self.unassign(issue, logins).await,
            Change::CloseIssue => self.close_issue(issue).await,
            Change::ReopenIssue => self.reopen_issue(issue).await,
            Change::RerunFailedJobs(run) => self.rerun_failed_jobs(repo, run).await,
            Change::AssignCopilot(assignment) => self.assign_copilot(issue, assignment).await,
            Change::UnassignCopilot => self.unassign(issue, &[Login::new(COPILOT)]).await,
            Change::OpenPull(new) => self.open_pull(repo, new).await,
            Change::EditPull(edit) => self.http.edit_pull(self.pull_url(&repo.pull(edit.pull), ""), edit).await,
            Change::Acknowledge(id) => self.http.acknowledge(self.comment_url(repo, id)).await,
            Change::RequestReview { pull, from } => {
                self.http.request_review(self.pull_url(&repo.pull(pull), ""), from).await
            }
            Change::MarkReady(pull) => self.mutate(include_str!("graphql/mark_ready.graphql"), pull.id.as_str()).await,
            Change::ClosePull(pull) => self.mutate(include_str!("graphql/close_pull.graphql"), pull.id.as_str()).await,
            Change::ResolveThread(id) => self.mutate(include_str!("graphql/resolve_thread.graphql"), id.as_str()).await,
            Change::UpdateBranch { pull, from } => self.update_branch(&repo.pull(pull), from).await,
            Change::JoinMergeQueue { id, permit } => self.join_merge_queue(id, permit.head()).await,
            Change::LeaveMergeQueue(pull) => {
                self.mutate(include_str!("graphql/dequeue.graphql"), pull.id.as_str()).await
            }
            Change::Merge(permit) => self.merge(permit).await,
        }
    }
}

impl GitHub<'_> {
    async fn post_comment(&self, issue: &IssueKey, text: &Post, marker: &Marker) -> Result<Applied> {
        let body = json!({"body": text.with_marker(marker)});
        let url = self.issue_url(issue, "/comments");
        let posted: wire::Comment = self.http.request(Method::POST, url, body, Repeat::Never).await?;
        Ok(Applied::Comment(posted.into()))
    }

    async fn edit_comment(&self, repo: &Repo, id: CommentId, text: &Post, marker: &Marker) -> Result<Applied> {
        let body = json!({"body": text.with_marker(marker)});
        let url = self.comment_url(repo, id);
        let edited = self.http.request::<wire::Comment>(Method::PATCH, url, body, Repeat::Harmless).await;
        match edited.tolerate(&[Code::NotFound])? {
            Some(comment) => Ok(Applied::Comment(comment.into())),
            None => Ok(Applied::Refused(Refusal::Deleted)),
        }
    }

    /// GitHub creates a label that the repository lacks.
    async fn add_label(&self, issue: &IssueKey, label: &Label) -> Result<Applied> {
        let url = self.issue_url(issue, "/labels");
        self.http.request::<Vec<IgnoredAny>>(Method::POST, url, json!({"labels": [label]}), Repeat::Harmless).await?;
        Ok(Applied::Done)
    }

    /// GitHub drops an assignment that it does not allow, and answers as if it had worked.
    async fn assign(&self, issue: &IssueKey, login: &Login) -> Result<Applied> {
        if login.is_of_app() {
            return Ok(Applied::Refused(Refusal::NotAllowed));
        }
        let url = self.issue_url(issue, "/assignees");
        let after: wire::Issue =
            self.http.request(Method::POST, url, json!({"assignees": [login]}), Repeat::Harmless).await?;
        Ok(if Issue::from(after).is_assigned_to(login) { Applied::Done } else { Applied::Refused(Refusal::NotAllowed) })
    }

    async fn unassign(&self, issue: &IssueKey, logins: &[Login]) -> Result<Applied> {
        let url = self.issue_url(issue, "/assignees");
        self.http.request::<wire::Issue>(Method::DELETE, url, json!({"assignees": logins}), Repeat::Harmless).await?;
        Ok(Applied::Done)
    }

    async fn close_issue(&self, issue: &IssueKey) -> Result<Applied> {
        let body = json!({"state": "closed", "state_reason": "completed"});
        self.http.request::<wire::Issue>(Method::PATCH, self.issue_url(issue, ""), body, Repeat::Harmless).await?;
        Ok(Applied::Done)
    }

    async fn reopen_issue(&self, issue: &IssueKey) -> Result<Applied> {
        let body = json!({"state": "open"});
        self.http.request::<wire::Issue>(Method::PATCH, self.issue_url(issue, ""), body, Repeat::Harmless).await?;
        Ok(Applied::Done)
    }

    /// It needs write access to Actions, which the token may lack, and is refused while the run goes on.
    async fn rerun_failed_jobs(&self, repo: &rules::model::Repo, run: u64) -> Result<Applied> {
        let url = self.repo_url(repo, &format!("/actions/runs/{run}/rerun-failed-jobs"));
        let sent = self.http.request::<serde::de::IgnoredAny>(Method::POST, url, json!({}), Repeat::Never).await;
        let sent = sent.tolerate(&[Code::Forbidden, Code::NotFound, Code::Rejected])?;
        Ok(if sent.is_some() { Applied::Done } else { Applied::Refused(Refusal::NotAllowed) })
    }

    async fn assign_copilot(&self, issue: &IssueKey, assignment: CopilotAssignment<'_>) -> Result<Applied> {
        let details = json!({
            "target_repo": issue.repo,
            "base_branch": assignment.base_branch,
            "custom_instructions": assignment.instructions,
            "model": assignment.model,
        });
        let body = json!({"assignees": [COPILOT], "agent_assignment": details});
        let url = self.issue_url(issue, "/assignees");
        let error =
            match self.http.request::<wire::Issue>(Method::POST, url, body, Repeat::Never).await.map(Issue::from) {
                Ok(after) if after.is_with_copilot() => return Ok(Applied::Done),
                Ok(_) => return Ok(Applied::Refused(Refusal::NotAllowed)),
                Err(error) => error,
            };
        match error.code {
            // This endpoint answers 404 now and then, for an issue that is there.
            Code::NotFound => Err(Error { code: Code::Unavailable, ..error }),
            Code::Forbidden | Code::Rejected => match failed_start::cause_in(&error.forge_said()) {
                Cause::Account => Ok(Applied::Refused(Refusal::NoCredits)),
                Cause::Other => Ok(Applied::Refused(Refusal::NotAllowed)),
            },
            _ => Err(error),
        }
    }

    async fn open_pull(&self, repo: &Repo, new: NewPull<'_>) -> Result<Applied> {
        let body = json!({
            "head": new.branch, "base": new.base, "title": new.title, "body": new.text.with_marker(new.marker),
        });
        let url = self.repo_url(repo, "/pulls");
        match self.http.request::<pull_wire::Numbered>(Method::POST, url, body, Repeat::Harmless).await {
            Ok(pull) => Ok(Applied::Pull(pull.number)),
            Err(error) if error.forge_said().contains("already exists") => {
                self.open_pull_from(repo, new.branch).await?.map(Applied::Pull).ok_or(error)
            }
            Err(error) => Err(error),
        }
    }

    async fn update_branch(&self, pull: &PullKey, head: &CommitSha) -> Result<Applied> {
        let body = json!({"expected_head_sha": head});
        let url = self.pull_url(pull, "/update-branch");
        match self.http.request::<IgnoredAny>(Method::PUT, url, body, Repeat::Never).await {
            Ok(_) => Ok(Applied::Done),
            Err(error) if is_about_workflows(&error) => Ok(Applied::Refused(Refusal::ChangesWorkflows)),
            Err(error) if error.code == Code::Rejected => {
                let is_conflict = error.forge_said().contains("merge conflict");
                Ok(Applied::Refused(if is_conflict { Refusal::Conflict } else { Refusal::HeadMoved }))
            }
            Err(error) => Err(error),
        }
    }

    /// With `sha`, GitHub refuses if anything was pushed since the gate looked.
    async fn merge(&self, permit: &MergePermit) -> Result<Applied> {
        let mut body = json!({"sha": permit.head(), "merge_method": permit.method()});
        if let Some(message) = permit.squash_message() {
            body["commit_title"] = json!(message.subject);
            if let Some(text) = &message.body {
                body["commit_message"] = json!(text);
            }
        }
        let url = self.pull_url(permit.pull(), "/merge");
        match self.http.request::<IgnoredAny>(Method::PUT, url, body, Repeat::Never).await {
            Ok(_) => Ok(Applied::Done),
            Err(error) => match merge_refusal(&error) {
                Some(refusal) => Ok(Applied::Refused(refusal)),
                None => Err(error),
            },
        }
    }

    async fn join_merge_queue(&self, pull: &PullId, head: &CommitSha) -> Result<Applied> {
        let variables = json!({"id": pull, "head": head});
        match self.graphql::<IgnoredAny>(include_str!("graphql/enqueue.graphql"), variables, "").await {
            Ok(_) => Ok(Applied::Done),
            Err(error) if error.code == Code::Forbidden => Ok(Applied::Refused(Refusal::NotAllowed)),
            // The head has moved, a rule is not met, or it is in the queue already. The next look sees which.
            Err(error) if error.code == Code::Rejected => Ok(Applied::Refused(Refusal::NotYet)),
            Err(error) => Err(error),
        }
    }

    /// What is gone already counts as deleted.
    async fn delete(&self, url: Url) -> Result<Applied> {
        let sent = self.http.request::<IgnoredAny>(Method::DELETE, url, Value::Null, Repeat::Harmless).await;
        sent.tolerate(&[Code::NotFound])?;
        Ok(Applied::Done)
    }

    async fn mutate(&self, document: &str, id: &str) -> Result<Applied> {
        self.graphql::<IgnoredAny>(document, json!({"id": id}), "").await?;
        Ok(Applied::Done)
    }

    fn comment_url(&self, repo: &Repo, id: CommentId) -> Url {
        self.repo_url(repo, &format!("/issues/comments/{}", id.0))
    }
}

/// `None` for a failure that is no answer about the merge, such as an outage.
fn merge_refusal(error: &Error) -> Option<Refusal> {
    if is_about_workflows(error) {
        return Some(Refusal::ChangesWorkflows);
    }
    let said = error.forge_said();
    match error.status()? {
        409 => Some(Refusal::HeadMoved),
        405 if said.contains("rule violation") || said.contains("protected branch") => Some(Refusal::BranchRules),
        405 if said.contains("not allowed") => Some(Refusal::NotAllowed),
        405 if said.contains("can't be rebased") => Some(Refusal::Conflict),
        405 => Some(Refusal::NotYet),
        403 | 404 | 422 => Some(Refusal::NotAllowed),
        _ => None,
    }
}

fn is_about_workflows(error: &Error) -> bool {
    let said = error.forge_said();
    said.contains("refusing to allow") && said.contains("workflow")
}
