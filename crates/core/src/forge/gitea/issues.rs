//! Reading issues, people and the repository.

use async_trait::async_trait;
use http::Method;
use jiff::Timestamp;
use rules::model::{
    BodyEdit, Comment, CommitSha, Event, FullIssue, Issue, IssueKey, Label, LatelyTouched, ListedComment, Login,
    PullKey, PullNumber, Quota, Repo, RepoRules, Repository, Visibility, WriteAccess,
};
use rules::settings::Queue;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use super::lists::OpenIssues;
use super::{Gitea, wire};
use crate::error::{Code, Result, Tolerate};
use crate::forge::http::{Repeat, encoded};
use crate::forge::{Caveat, Diagnostics, Issues, Pages, People, converted, fault_in, number_in_link};

#[async_trait(?Send)]
impl Issues for Gitea<'_> {
    fn open_issues(&self, repo: &Repo, labels: &[Label]) -> Pages<'_, Issue> {
        Box::new(OpenIssues::new(self, repo, labels))
    }

    async fn lately_touched(&self, repo: &Repo, since: Timestamp) -> Result<LatelyTouched> {
        self.list_touched(repo, since).await
    }

    async fn touched_since(&self, repo: &Repo, since: Timestamp) -> Result<Vec<Issue>> {
        Ok(self.list_touched(repo, since).await?.issues)
    }

    async fn comments_since(&self, repo: &Repo, since: Timestamp) -> Result<Vec<ListedComment>> {
        let list = self.repo_url(repo, &format!("/issues/comments?since={}", encoded(&format!("{since:.0}"))));
        let comments: Vec<Comment> = converted(self.all_pages::<wire::Comment>(list).await?);
        Ok(comments
            .into_iter()
            .filter_map(|comment| Some(ListedComment { issue: number_in_link(&comment.url)?, comment }))
            .collect())
    }

    async fn issue(&self, key: &IssueKey) -> Result<FullIssue> {
        Ok(self.get::<wire::Issue>(self.issue_url(key, "")).await?.into())
    }

    async fn comments(&self, issue: &IssueKey) -> Result<Vec<Comment>> {
        let mut comments: Vec<Comment> = converted(self.list_of_issue::<wire::Comment>(issue, "/comments").await?);
        comments.sort_by_key(|comment| comment.id);
        Ok(comments)
    }

    async fn timeline(&self, issue: &IssueKey) -> Result<Vec<Event>> {
        Ok(converted(self.events(issue).await?))
    }

    async fn last_body_edit(&self, issue: &IssueKey) -> Result<BodyEdit> {
        self.read_last_edit(issue).await
    }

    async fn open_blocker(&self, issue: &IssueKey) -> Result<Option<IssueKey>> {
        self.read_open_blocker(issue).await
    }

    async fn obstacle_to_closing(&self, issue: &IssueKey) -> Result<Option<IssueKey>> {
        match self.read_open_blocker(issue).await? {
            // An issue that is closed already is not closed again.
            Some(blocker) if self.issue(issue).await?.is_open => Ok(Some(blocker)),
            _ => Ok(None),
        }
    }

    async fn open_fixes(&self, issue: &IssueKey) -> Result<Vec<PullKey>> {
        let mut fixes = Vec::new();
        for event in self.events(issue).await? {
            if let Some(pull) = event.closing_pull()
                && !pull.is_closed()
                && let Some(key) = pull.key()
                && !fixes.contains(&key)
            {
                fixes.push(key);
            }
        }
        Ok(fixes.into_iter().map(|fix| fix.repo.pull(PullNumber(fix.number.0))).collect())
    }
}

#[async_trait(?Send)]
impl People for Gitea<'_> {
    async fn me(&self) -> Result<&Login> {
        self.http.me(self.ask_who_i_am()).await
    }

    /// Its settings can open a private repository's issues to everybody who signs in, and the API does not show that.
    async fn is_insider(&self, repo: &Repo, author: Option<&Login>) -> Result<bool> {
        let found: wire::Repository = self.get_once(self.repo_url(repo, "")).await?;
        match author {
            Some(login) if Repository::from(found).visibility == Visibility::Private => {
                self.has_any_access(repo, login).await
            }
            _ => Ok(false),
        }
    }

    async fn may_claim(&self, repo: &Repo, login: &Login) -> Result<bool> {
        self.is_worker(repo, login).await
    }

    async fn write_access(&self, repo: &Repo, login: &Login) -> Result<WriteAccess> {
        self.access_of(repo, login).await
    }

    /// Strangers are ruled out by one list.
    fn knows_all_writers(&self, repo: &Repo) -> bool {
        self.answers.borrow().contains_key(&self.assignees_url(repo))
    }

    async fn is_assignable(&self, issue: &IssueKey, login: &Login) -> Result<bool> {
        self.has_any_access(&issue.repo, login).await
    }
}

#[async_trait(?Send)]
impl Diagnostics for Gitea<'_> {
    async fn ask_who_i_am(&self) -> Result<Login> {
        let me: wire::User = self.get(self.http.url("user")).await?;
        self.remember_site()?;
        Ok(me.login)
    }

    async fn quota(&self) -> Result<Option<Quota>> {
        Ok(None)
    }

    async fn repository(&self, repo: &Repo) -> Result<Repository> {
        Ok(self.get::<wire::Repository>(self.repo_url(repo, "")).await?.into())
    }

    async fn labels(&self, repo: &Repo) -> Result<Vec<Label>> {
        self.label_names(repo).await
    }

    /// Asks for a label with no name. Gitea refuses that either way, but says first if the token may not write.
    async fn check_may_write(&self, repo: &Repo) -> Result<()> {
        let url = self.repo_url(repo, "/labels");
        let sent = self.http.request::<IgnoredAny>(Method::POST, url, json!({"name": ""}), Repeat::Harmless).await;
        sent.tolerate(&[Code::Rejected]).map(drop)
    }

    async fn repo_rules(&self, repo: &Repo, base: &str, own_branch: &str) -> Result<RepoRules> {
        self.read_repo_rules(repo, base, own_branch).await
    }

    async fn signature_fault(&self, repo: &Repo, commit: &CommitSha) -> Result<Option<String>> {
        let url = self.repo_url(repo, &format!("/git/commits/{commit}"));
        let found: serde_json::Value = self.get(url).await?;
        Ok(fault_in(&found["commit"]["verification"]))
    }

    async fn caveats(&self, queue: &Queue) -> Result<Vec<Caveat>> {
        let caveats = [self.label_clash(queue).await?, self.unknown_writers(queue).await?];
        Ok(caveats.into_iter().flatten().collect())
    }
}

impl Gitea<'_> {
    pub(super) async fn events(&self, issue: &IssueKey) -> Result<Vec<wire::Event>> {
        self.unless_issue_is_gone(issue, self.read_timeline(issue).await).await
    }

    pub(super) async fn list_of_issue<T: DeserializeOwned>(&self, issue: &IssueKey, route: &str) -> Result<Vec<T>> {
        self.unless_issue_is_gone(issue, self.all_pages(self.issue_url(issue, route)).await).await
    }

    /// A list of an issue that does not exist is a 500. The issue's own route says what is wrong.
    async fn unless_issue_is_gone<T>(&self, issue: &IssueKey, listed: Result<T>) -> Result<T> {
        if listed.as_ref().is_err_and(|error| error.status() == Some(500)) {
            self.issue(issue).await?;
        }
        listed
    }
}
