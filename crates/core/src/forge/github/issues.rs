//! Reading issues, people and the repository. All work with the permission "Issues: read and write".

use async_trait::async_trait;
use http::Method;
use jiff::Timestamp;
use rules::model::{
    BodyEdit, Comment, CommitSha, Event, EventKind, FullIssue, Issue, IssueKey, Label, LatelyTouched, ListedComment,
    Login, PullKey, Quota, Repo, RepoRules, Repository, Visibility, WriteAccess,
};
use rules::settings::Queue;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::GitHub;
use super::graphql::variables;
use super::lenient::Lenient;
use super::paging::pages;
use super::pull_wire::Fix;
use super::wire::{self, NamedLabel};
use super::writers::Writers;
use crate::error::{Code, Result, Tolerate};
use crate::forge::http::{Credential, Repeat, encoded, transferred};
use crate::forge::{Caveat, Diagnostics, Issues, Pages, People, converted, fault_in};

#[async_trait(?Send)]
impl Issues for GitHub<'_> {
    fn open_issues(&self, repo: &Repo, labels: &[Label]) -> Pages<'_, Issue> {
        self.list(repo, &format!("state=open&sort=created&direction=asc{}", label_query(labels)))
    }

    /// Always the same page, so that it costs no quota while nothing happens.
    async fn lately_touched(&self, repo: &Repo, _: Timestamp) -> Result<LatelyTouched> {
        let page = self.list(repo, "state=all&sort=updated&direction=desc").next_page().await?;
        Ok(LatelyTouched { issues: page.unwrap_or_default(), complete_since: None })
    }

    /// From a whole hour on, so that the next call asks the same and may get it for no quota.
    async fn touched_since(&self, repo: &Repo, since: Timestamp) -> Result<Vec<Issue>> {
        let mut url = self.repo_url(repo, "/issues?state=all");
        if let Ok(hour) = Timestamp::from_second(since.as_second() / 3600 * 3600)
            && hour > Timestamp::UNIX_EPOCH
        {
            url.query_pairs_mut().append_pair("since", &hour.to_string());
        }
        Ok(converted(self.http.all_pages::<Lenient<wire::Issue>>(url).await?))
    }

    async fn comments_since(&self, repo: &Repo, since: Timestamp) -> Result<Vec<ListedComment>> {
        self.read_newest_comments(repo, since).await
    }

    async fn issue(&self, key: &IssueKey) -> Result<FullIssue> {
        let issue: wire::FullIssue = self.http.get(self.issue_url(key, "")).await?;
        // The second is for a repository that was renamed.
        if issue.lies_in(key.repo.as_str()) || issue.lies_in(&self.repository(&key.repo).await?.name) {
            return Ok(issue.into());
        }
        Err(transferred())
    }

    async fn comments(&self, issue: &IssueKey) -> Result<Vec<Comment>> {
        let comments = self.http.all_pages::<Lenient<wire::Comment>>(self.issue_url(issue, "/comments")).await?;
        let mut comments: Vec<Comment> = converted(comments);
        // A deletion or a late comment between two pages can show one twice.
        comments.sort_by_key(|comment| comment.id);
        comments.dedup_by_key(|comment| comment.id);
        Ok(comments)
    }

    async fn timeline(&self, issue: &IssueKey) -> Result<Vec<Event>> {
        Ok(converted(self.http.all_pages::<Lenient<wire::Event>>(self.issue_url(issue, "/timeline")).await?))
    }

    async fn last_body_edit(&self, issue: &IssueKey) -> Result<BodyEdit> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Edited {
            last_edited_at: Option<Timestamp>,
        }
        let document = include_str!("graphql/edited.graphql");
        let edited: Edited = self.graphql(document, variables(issue), "/repository/issue").await?;
        Ok(edited.last_edited_at.map_or(BodyEdit::Never, BodyEdit::At))
    }

    async fn open_blocker(&self, issue: &IssueKey) -> Result<Option<IssueKey>> {
        let blockers =
            self.http.all_pages::<Vec<wire::Blocker>>(self.issue_url(issue, "/dependencies/blocked_by")).await?;
        Ok(blockers.iter().find_map(wire::Blocker::key_if_open))
    }

    async fn obstacle_to_closing(&self, _: &IssueKey) -> Result<Option<IssueKey>> {
        Ok(None)
    }

    async fn open_fixes(&self, issue: &IssueKey) -> Result<Vec<PullKey>> {
        // GraphQL always costs quota, so it is asked only if something has linked to the issue.
        if !self.is_linked_to(issue).await? {
            return Ok(Vec::new());
        }
        let document = include_str!("graphql/open_fixes.graphql");
        let nodes = "/repository/issue/closedByPullRequestsReferences/nodes";
        let answer = self.graphql::<Vec<Option<Fix>>>(document, variables(issue), nodes).await;
        // A token with Issues alone may not see pull requests, and an older server cannot be asked.
        let fixes = answer.tolerate(&[Code::Forbidden, Code::Rejected])?.unwrap_or_default();
        Ok(fixes.iter().flatten().filter_map(Fix::key_if_open).collect())
    }
}

#[async_trait(?Send)]
impl People for GitHub<'_> {
    async fn me(&self) -> Result<&Login> {
        self.http.me(self.ask_who_i_am()).await
    }

    /// Asked of GitHub, because a comment's `author_association` depends on who reads it.
    async fn may_claim(&self, repo: &Repo, login: &Login) -> Result<bool> {
        #[derive(Serialize, Deserialize)]
        struct Access {
            permission: String,
        }
        if login.as_str().is_empty() {
            return Ok(false);
        }
        // GitHub gives every App the permission `none`.
        if login.is_of_app() {
            return Ok(self.worker_logins.contains(login) || login == self.me().await?);
        }
        let url = self.repo_url(repo, &format!("/collaborators/{}/permission", encoded(login.as_str())));
        self.ask_once(url, |access: Access| matches!(access.permission.as_str(), "admin" | "write")).await
    }

    /// Nobody else can write anything in a private repository.
    async fn is_insider(&self, repo: &Repo, _: Option<&Login>) -> Result<bool> {
        let is_private = |found: wire::Repository| Repository::from(found).visibility == Visibility::Private;
        self.ask_once(self.repo_url(repo, ""), is_private).await
    }

    async fn write_access(&self, repo: &Repo, login: &Login) -> Result<WriteAccess> {
        let is_ruled_out = !login.is_of_app() && self.is_ruled_out_as_writer(repo, login).await?;
        if is_ruled_out || !self.may_claim(repo, login).await? {
            return Ok(WriteAccess::No);
        }
        Ok(WriteAccess::Yes)
    }

    fn knows_all_writers(&self, repo: &Repo) -> bool {
        matches!(self.writers.borrow().get(repo.as_str()), Some(Writers::Listed(_)))
    }

    async fn is_assignable(&self, issue: &IssueKey, login: &Login) -> Result<bool> {
        let url = self.issue_url(issue, &format!("/assignees/{}", encoded(login.as_str())));
        let answer = self.http.request::<()>(Method::GET, url, Value::Null, Repeat::Harmless).await;
        Ok(answer.tolerate(&[Code::NotFound])?.is_some())
    }
}

#[async_trait(?Send)]
impl Diagnostics for GitHub<'_> {
    async fn ask_who_i_am(&self) -> Result<Login> {
        #[derive(Serialize, Deserialize)]
        struct Me {
            login: Login,
        }
        if let Credential::App(app) = &self.http.credential {
            return app.login(self.http.env).await;
        }
        Ok(self.http.get::<Me>(self.http.url("user")).await?.login)
    }

    async fn quota(&self) -> Result<Option<Quota>> {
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
        let limits = self.http.get::<Limits>(self.http.url("rate_limit")).await.tolerate(&[Code::NotFound])?;
        let Some(Limits { resources: Resources { core } }) = limits else { return Ok(None) };
        Ok(Some(Quota { limit: core.limit, remaining: core.remaining }))
    }

    async fn repository(&self, repo: &Repo) -> Result<Repository> {
        Ok(self.http.get::<wire::Repository>(self.repo_url(repo, "")).await?.into())
    }

    async fn labels(&self, repo: &Repo) -> Result<Vec<Label>> {
        let labels = self.http.all_pages::<Vec<NamedLabel>>(self.repo_url(repo, "/labels")).await?;
        Ok(labels.into_iter().map(|label| label.name).collect())
    }

    /// Asks for a label with no name. GitHub refuses that either way, but says first if the token may not write.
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
        let found: serde_json::Value = self.http.get(url).await?;
        Ok(fault_in(&found["verification"]))
    }

    async fn caveats(&self, _: &Queue) -> Result<Vec<Caveat>> {
        Ok(Vec::new())
    }
}

impl GitHub<'_> {
    pub(super) fn list(&self, repo: &Repo, query: &str) -> Pages<'_, Issue> {
        pages::<Lenient<wire::Issue>, _>(&self.http, self.repo_url(repo, &format!("/issues?{query}")))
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
        let yes = self.http.get(url.clone()).await.tolerate(&[Code::NotFound])?.is_some_and(says_yes);
        self.known.borrow_mut().insert(url, yes);
        Ok(yes)
    }

    async fn is_linked_to(&self, issue: &IssueKey) -> Result<bool> {
        let url = self.issue_url(issue, "/timeline");
        if let Some(&known) = self.known.borrow().get(&url) {
            return Ok(known);
        }
        let timeline = self.timeline(issue).await?;
        let is_linked = timeline.iter().any(|event| matches!(event.kind, EventKind::Linked { .. }));
        self.known.borrow_mut().insert(url, is_linked);
        Ok(is_linked)
    }
}

/// GitHub cannot filter by a label that has a comma in its name. A name outside ASCII may be encoded in another way
/// on GitHub than in the settings. The reader filters by those.
pub(super) fn label_query(labels: &[Label]) -> String {
    let can_filter_by = |name: &&str| name.is_ascii() && !name.contains(',');
    let names: Vec<_> = labels.iter().map(Label::as_str).filter(can_filter_by).map(encoded).collect();
    if names.is_empty() { String::new() } else { format!("&labels={}", names.join(",")) }
}
