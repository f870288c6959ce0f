//! Each change to an issue as a request, with a check of its effect.

use async_trait::async_trait;
use http::Method;
use rules::change::{Applied, Change, Refusal};
use rules::model::{CommentId, IssueKey, Label, Login, Marker, Repo};
use rules::text::Post;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use url::Url;

use super::failure::ignored;
use super::{Gitea, wire};
use crate::error::{Code, Result, Tolerate};
use crate::forge::Writer;
use crate::forge::http::Repeat;

#[async_trait(?Send)]
impl Writer for Gitea<'_> {
    async fn define_label(&self, repo: &Repo, label: &Label) -> Result<()> {
        self.create_label(repo, json!({"name": label})).await.map(drop)
    }

    async fn apply(&self, issue: &IssueKey, change: Change<'_>) -> Result<Applied> {
        let repo = &issue.repo;
        match change {
            Change::Comment { on, text, marker } => {
                return self.post_comment(&repo.issue(on.among_issues()), text, marker).await;
            }
            Change::EditComment { id, text, marker } => return self.edit_comment(repo, id, text, marker).await,
            Change::DeleteComment(id) => self.delete(self.comment_url(repo, id)).await?,
            Change::AddLabel(label) => self.add_label(issue, label).await?,
            Change::RemoveLabel(label) => self.remove_label(issue, label).await?,
            Change::Assign(login) => return self.assign(issue, login).await,
            Change::Unassign(logins) => self.unassign(issue, logins).await?,
            Change::CloseIssue => self.close(issue).await?,
            Change::ReopenIssue => _ = self.edit_issue(issue, json!({"state": "open"})).await?,
            Change::OpenPull(new) => return self.open_pull(repo, new).await,
            Change::EditPull(edit) => return self.edit_pull(repo, edit).await,
            Change::Acknowledge(id) => return self.http.acknowledge(self.comment_url(repo, id)).await,
            Change::RequestReview { pull, from } => {
                return self.http.request_review(self.pull_url(&repo.pull(pull), ""), from).await;
            }
            Change::ClosePull(pull) => self.close(&repo.pull(pull.number).among_issues()).await?,
            Change::UpdateBranch { pull, from } => return self.update_branch(&repo.pull(pull), from).await,
            Change::Merge(permit) => return self.merge(permit).await,
            // A draft is a word in the title, which only a person puts there. The API cannot resolve a thread, or run a
            // job again.
            Change::RerunFailedJobs(_)
            | Change::JoinMergeQueue { .. }
            | Change::LeaveMergeQueue(_)
            | Change::MarkReady(_)
            | Change::ResolveThread(_)
            | Change::AssignCopilot(_)
            | Change::UnassignCopilot => {
                return Ok(Applied::Refused(Refusal::NotAllowed));
            }
        }
        Ok(Applied::Done)
    }
}

impl Gitea<'_> {
    async fn post_comment(&self, issue: &IssueKey, text: &Post, marker: &Marker) -> Result<Applied> {
        if let Marker::Claim(_) = marker {
            self.show_that_we_may_write(&issue.repo).await?;
        }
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

    async fn assign(&self, issue: &IssueKey, login: &Login) -> Result<Applied> {
        let mut assignees = self.assignees(issue).await?;
        if !assignees.contains(login) {
            assignees.push(login.clone());
            assignees = self.replace_assignees(issue, &assignees).await?;
        }
        Ok(if assignees.contains(login) { Applied::Done } else { Applied::Refused(Refusal::NotAllowed) })
    }

    async fn unassign(&self, issue: &IssueKey, leaving: &[Login]) -> Result<()> {
        let mut assignees = self.assignees(issue).await?;
        if leaving.iter().any(|login| assignees.contains(login)) {
            assignees.retain(|login| !leaving.contains(login));
            assignees = self.replace_assignees(issue, &assignees).await?;
        }
        if leaving.iter().any(|login| assignees.contains(login)) { Err(ignored("unassign")) } else { Ok(()) }
    }

    async fn assignees(&self, issue: &IssueKey) -> Result<Vec<Login>> {
        Ok(self.get::<wire::Issue>(self.issue_url(issue, "")).await?.assignee_logins())
    }

    /// Gitea can only replace the whole list, so that is read just before. Gives the list as it is afterwards.
    async fn replace_assignees(&self, issue: &IssueKey, logins: &[Login]) -> Result<Vec<Login>> {
        Ok(self.edit_issue(issue, json!({"assignees": logins})).await?.assignee_logins())
    }

    async fn close(&self, issue: &IssueKey) -> Result<()> {
        let after = self.edit_issue(issue, json!({"state": "closed"})).await?;
        if after.is_open() { Err(ignored("close")) } else { Ok(()) }
    }

    async fn edit_issue(&self, issue: &IssueKey, fields: Value) -> Result<wire::Issue> {
        self.http.request(Method::PATCH, self.issue_url(issue, ""), fields, Repeat::Harmless).await
    }

    /// What is gone already counts as deleted.
    pub(super) async fn delete(&self, url: Url) -> Result<()> {
        let sent = self.http.request::<IgnoredAny>(Method::DELETE, url, Value::Null, Repeat::Harmless).await;
        sent.tolerate(&[Code::NotFound]).map(drop)
    }

    fn comment_url(&self, repo: &Repo, id: CommentId) -> Url {
        self.repo_url(repo, &format!("/issues/comments/{}", id.0))
    }
}
