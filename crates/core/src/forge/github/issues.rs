//! The endpoints for issues, people and the repository. All work with the permission "Issues: read and write".

use http::Method;
use jiff::SignedDuration;
use rules::model::{
    Comment, CommentId, Event, FullIssue, Issue, IssueKey, Label, Login, Marker, Quota, Repo, Repository, Visibility,
};
use rules::text::Post;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::lenient::Lenient;
use super::wire::{self, NamedLabel, converted};
use crate::error::{Code, Result, Tolerate};
use crate::forge::http::{Cursor, GitHub, Repeat, encoded, transferred};

const KEEP_IDENTITY: SignedDuration = SignedDuration::from_hours(1);

impl GitHub<'_> {
    /// The credential's user.
    pub async fn me(&self) -> Result<&Login> {
        if let Some(me) = self.me.get() {
            return Ok(me);
        }
        // Under OAuth we cannot see the grant change, so we ask on every call.
        let key = self.credential.fingerprint().map(|token| format!("user {} {token}", self.base));
        if let Some(key) = &key
            && let Some(me) = self.env.read(|tx| tx.cached(key))?
        {
            return Ok(self.me.get_or_init(|| me));
        }
        let me = self.ask_who_i_am().await?;
        if let Some(key) = &key {
            self.env.write(|tx| tx.cache(key, &me, tx.now + KEEP_IDENTITY))?;
        }
        Ok(self.me.get_or_init(|| me))
    }

    pub async fn ask_who_i_am(&self) -> Result<Login> {
        #[derive(Serialize, Deserialize)]
        struct Me {
            login: Login,
        }
        Ok(self.get::<Me>(self.url("user")).await?.login)
    }

    /// `None` where the server has no rate limit.
    pub async fn quota(&self) -> Result<Option<Quota>> {
        #[derive(Serialize, Deserialize)]
        struct Core {
            limit: u32,
            remaining: u32,
        }
        #[derive(Serialize, Deserialize)]
        struct Resources {
            core: Core,
        }
        #[derive(Serialize, Deserialize)]
        struct Limits {
            resources: Resources,
        }
        let limits = self.get::<Limits>(self.url("rate_limit")).await.tolerate(&[Code::NotFound])?;
        let Some(Limits { resources: Resources { core } }) = limits else { return Ok(None) };
        Ok(Some(Quota { limit: core.limit, remaining: core.remaining }))
    }

    pub async fn repository(&self, repo: &Repo) -> Result<Repository> {
        Ok(self.get::<wire::Repository>(self.repo_url(repo, "")).await?.into())
    }

    /// Asked of GitHub, because a comment's `author_association` depends on who reads it.
    pub async fn can_write(&self, repo: &Repo, login: &Login) -> Result<bool> {
        #[derive(Serialize, Deserialize)]
        struct Access {
            permission: String,
        }
        if login.as_str().is_empty() {
            return Ok(false);
        }
        let url = self.repo_url(repo, &format!("/collaborators/{}/permission", encoded(login.as_str())));
        self.ask_once(url, |access: Access| matches!(access.permission.as_str(), "admin" | "write")).await
    }

    pub async fn is_private(&self, repo: &Repo) -> Result<bool> {
        let is_private = |found: wire::Repository| Repository::from(found).visibility == Visibility::Private;
        self.ask_once(self.repo_url(repo, ""), is_private).await
    }

    /// A 404 is a no.
    async fn ask_once<T: Serialize + DeserializeOwned>(
        &self,
        url: Url,
        says_yes: impl FnOnce(T) -> bool,
    ) -> Result<bool> {
        if let Some(&known) = self.known.borrow().get(&url) {
            return Ok(known);
        }
        let yes = self.get(url.clone()).await.tolerate(&[Code::NotFound])?.is_some_and(says_yes);
        self.known.borrow_mut().insert(url, yes);
        Ok(yes)
    }

    pub async fn labels(&self, repo: &Repo) -> Result<Vec<Label>> {
        let labels = self.all_pages::<Vec<NamedLabel>>(self.repo_url(repo, "/labels")).await?;
        Ok(labels.into_iter().map(|label| label.name).collect())
    }

    /// Whether the credential may write to issues, by a label that is refused either way: it has no name.
    pub async fn probe_issues_write(&self, repo: &Repo) -> Result<()> {
        let sent = self.change::<IgnoredAny>(
            Method::POST,
            self.repo_url(repo, "/labels"),
            json!({"name": ""}),
            Repeat::Harmless,
        );
        sent.await.tolerate(&[Code::Rejected]).map(drop)
    }

    /// Open issues and pull requests, oldest first. The list only nominates: it can trail writes, and may hold
    /// issues without a label that GitHub cannot filter by.
    pub fn open_issues<'l>(&self, repo: &Repo, labels: impl IntoIterator<Item = &'l Label>) -> Cursor {
        Cursor::new(
            self.repo_url(repo, &format!("/issues?state=open&sort=created&direction=asc{}", label_query(labels))),
        )
    }

    /// The hundred issues and pull requests that changed last, newest first.
    pub async fn lately_changed(&self, repo: &Repo) -> Result<Vec<Issue>> {
        let mut cursor = Cursor::new(self.repo_url(repo, "/issues?state=all&sort=updated&direction=desc"));
        Ok(self.more_issues(&mut cursor).await?.unwrap_or_default())
    }

    pub async fn more_issues(&self, cursor: &mut Cursor) -> Result<Option<Vec<Issue>>> {
        Ok(self.next_page::<Lenient<wire::Issue>>(cursor).await?.map(converted))
    }

    pub async fn all_issues(&self, mut cursor: Cursor) -> Result<Vec<Issue>> {
        let mut issues = Vec::new();
        while let Some(page) = self.more_issues(&mut cursor).await? {
            issues.extend(page.into_iter().filter(|issue| !issue.is_pull_request()));
        }
        Ok(issues)
    }

    pub async fn issue(&self, key: &IssueKey) -> Result<FullIssue> {
        let issue: wire::FullIssue = self.get(self.issue_url(key, "")).await?;
        // The second is for a repository that was renamed.
        if issue.lies_in(key.repo.as_str()) || issue.lies_in(&self.repository(&key.repo).await?.name) {
            return Ok(issue.into());
        }
        Err(transferred())
    }

    /// By ascending id.
    pub async fn comments(&self, issue: &IssueKey) -> Result<Vec<Comment>> {
        let comments = self.all_pages::<Lenient<wire::Comment>>(self.issue_url(issue, "/comments")).await?;
        let mut comments: Vec<Comment> = converted(comments);
        // A deletion or a late comment between two pages can show one twice.
        comments.sort_by_key(|comment| comment.id);
        comments.dedup_by_key(|comment| comment.id);
        Ok(comments)
    }

    pub async fn timeline(&self, issue: &IssueKey) -> Result<Vec<Event>> {
        Ok(converted(self.all_pages::<Lenient<wire::Event>>(self.issue_url(issue, "/timeline")).await?))
    }

    pub async fn post_comment(&self, issue: &IssueKey, text: &Post, marker: &Marker) -> Result<Comment> {
        let body = json!({"body": text.with_marker(marker)});
        let url = self.issue_url(issue, "/comments");
        Ok(self.change::<wire::Comment>(Method::POST, url, body, Repeat::Never).await?.into())
    }

    /// `None` if the comment was deleted.
    pub async fn edit_comment(
        &self,
        repo: &Repo,
        id: CommentId,
        text: &Post,
        marker: &Marker,
    ) -> Result<Option<Comment>> {
        let url = self.repo_url(repo, &format!("/issues/comments/{}", id.0));
        let body = json!({"body": text.with_marker(marker)});
        let edited = self.change::<wire::Comment>(Method::PATCH, url, body, Repeat::Harmless).await;
        Ok(edited.tolerate(&[Code::NotFound])?.map(Comment::from))
    }

    pub async fn delete_comment(&self, repo: &Repo, id: CommentId) -> Result<()> {
        self.remove(self.repo_url(repo, &format!("/issues/comments/{}", id.0))).await
    }

    /// GitHub creates a label that the repository lacks.
    pub async fn add_label(&self, issue: &IssueKey, label: &Label) -> Result<()> {
        let url = self.issue_url(issue, "/labels");
        self.change::<Vec<IgnoredAny>>(Method::POST, url, json!({"labels": [label]}), Repeat::Harmless).await.map(drop)
    }

    pub async fn remove_label(&self, issue: &IssueKey, label: &Label) -> Result<()> {
        self.remove(self.issue_url(issue, &format!("/labels/{}", encoded(label.as_str())))).await
    }

    pub async fn is_assignable(&self, issue: &IssueKey, login: &Login) -> Result<bool> {
        let url = self.issue_url(issue, &format!("/assignees/{}", encoded(login.as_str())));
        let answer = self.change::<()>(Method::GET, url, Value::Null, Repeat::Harmless).await;
        Ok(answer.tolerate(&[Code::NotFound])?.is_some())
    }

    /// False if GitHub dropped the assignment, which it does without an error.
    pub async fn assign(&self, issue: &IssueKey, login: &Login) -> Result<bool> {
        let url = self.issue_url(issue, "/assignees");
        let after: wire::Issue =
            self.change(Method::POST, url, json!({"assignees": [login]}), Repeat::Harmless).await?;
        Ok(Issue::from(after).is_assigned_to(login))
    }

    pub async fn unassign(&self, issue: &IssueKey, logins: &[Login]) -> Result<()> {
        if logins.is_empty() {
            return Ok(());
        }
        let url = self.issue_url(issue, "/assignees");
        self.change::<wire::Issue>(Method::DELETE, url, json!({"assignees": logins}), Repeat::Harmless).await.map(drop)
    }

    pub async fn close_issue(&self, issue: &IssueKey) -> Result<()> {
        let body = json!({"state": "closed", "state_reason": "completed"});
        self.change::<wire::Issue>(Method::PATCH, self.issue_url(issue, ""), body, Repeat::Harmless).await.map(drop)
    }

    /// What is gone already counts as removed.
    async fn remove(&self, url: Url) -> Result<()> {
        let sent = self.change::<IgnoredAny>(Method::DELETE, url, Value::Null, Repeat::Harmless).await;
        sent.tolerate(&[Code::NotFound]).map(drop)
    }
}

pub(super) fn label_query<'l>(labels: impl IntoIterator<Item = &'l Label>) -> String {
    let names: Vec<_> = labels.into_iter().map(Label::as_str).filter(|name| !name.contains(',')).map(encoded).collect();
    if names.is_empty() { String::new() } else { format!("&labels={}", names.join(",")) }
}
