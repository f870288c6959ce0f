//! Reading pull requests.

use async_trait::async_trait;
use jiff::Timestamp;
use rules::model::{
    ChangedFile, CheckFailure, CiAccess, CommitSha, Event, HeadPush, ListedPull, MergeRecord, PullKey, PullNumber,
    PullStatus, PullSummary, Remark, Repo, Reports,
};
use serde::{Deserialize, Serialize};
use url::Url;

use super::graphql::variables;
use super::paging::pages;
use super::{GitHub, pull_wire};
use crate::error::Result;
use crate::forge::http::{SignIn, encoded};
use crate::forge::renames::former_names;
use crate::forge::{Diagnostics, GitAccess, Issues, KEEP_COMMIT_EMAIL, Pages, People, Pulls};

#[derive(Serialize, Deserialize)]
struct Cloning {
    clone_url: String,
    default_branch: Option<String>,
}

#[async_trait(?Send)]
impl Pulls for GitHub<'_> {
    async fn open_pull_from(&self, repo: &Repo, branch: &str) -> Result<Option<PullNumber>> {
        // GitHub ignores the filter unless it names the owner, by its present name.
        let name = self.repository(repo).await?.name;
        let head = format!("{}:{branch}", name.split('/').next().unwrap_or_default());
        let url = self.repo_url(repo, &format!("/pulls?state=open&head={}", encoded(&head)));
        Ok(self.http.get::<Vec<pull_wire::Numbered>>(url).await?.first().map(|pull| pull.number))
    }

    async fn check_may_open_pulls(&self, repo: &Repo) -> Result<()> {
        self.http.check_may_post(self.repo_url(repo, "/pulls"), serde_json::json!({"head": "", "base": ""})).await
    }

    async fn open_pulls(&self, repo: &Repo) -> Result<Vec<ListedPull>> {
        let url = self.repo_url(repo, "/pulls?state=open&sort=created&direction=asc");
        let listed = self.http.all_pages::<Vec<pull_wire::Listed>>(url).await?;
        Ok(listed.into_iter().filter_map(pull_wire::Listed::unless_from_fork).collect())
    }

    async fn remarks_in_reviews(&self, pull: &PullKey) -> Result<Vec<Remark>> {
        self.read_remarks(pull).await
    }

    async fn failures(&self, repo: &Repo, commit: &CommitSha) -> Result<Vec<CheckFailure>> {
        self.read_failures(repo, commit).await
    }

    async fn log_of(&self, repo: &Repo, _: &CommitSha, failure: &CheckFailure) -> Result<Option<String>> {
        let Some(log) = failure.log else { return Ok(None) };
        // A download follows one redirect, without the token. So a former name must not use that up.
        let repo = Repo::at_end_of(&self.repository(repo).await?.name).unwrap_or(repo.clone());
        let log = self
            .http
            .download(self.repo_url(&repo, &format!("/actions/jobs/{}/logs", log.job)), SignIn::WithToken)
            .await?;
        Ok(log.map(|log| String::from_utf8_lossy(&log).into_owned()))
    }

    async fn git_access(&self, repo: &Repo) -> Result<GitAccess> {
        let address = self.repo_url(repo, "");
        let Cloning { clone_url, default_branch } = self.http.get(address.clone()).await?;
        // On github.com and ghe.com, the API is at `api.` before the site's own name.
        let on_own_site = |url: &Url| {
            let api_of_site = url.origin().ascii_serialization().replacen("://", "://api.", 1);
            url.origin() == address.origin() || api_of_site == address.origin().ascii_serialization()
        };
        let url = match Url::parse(&clone_url) {
            Ok(url) if on_own_site(&url) => url,
            _ => self.http.given_url(&address, &clone_url)?,
        };
        let token = self.http.credential.token_for_git(self.http.env).await?;
        Ok(GitAccess { commit_email: self.no_reply_address(&url).await?, url, token, default_branch })
    }

    async fn pull_summary(&self, pull: &PullKey) -> Result<PullSummary> {
        let document = include_str!("graphql/pull_summary.graphql");
        let summary: pull_wire::PullSummary =
            self.graphql(document, variables(&pull.among_issues()), "/repository/pullRequest").await?;
        let mut summary = PullSummary::from(summary);
        summary.former_repo_names = former_names(self, &pull.repo, &summary.repo_name, &summary.body).await?;
        Ok(summary)
    }

    async fn pull_timeline(&self, pull: &PullKey) -> Result<Vec<Event>> {
        self.timeline(&pull.among_issues()).await
    }

    async fn pull_status(&self, pull: &PullKey) -> Result<PullStatus> {
        let document = include_str!("graphql/pull_status.graphql");
        let status: pull_wire::PullStatus =
            self.graphql(document, variables(&pull.among_issues()), "/repository/pullRequest").await?;
        Ok(status.into())
    }

    async fn head_push(&self, repo: &Repo, pull: &PullSummary, head: &CommitSha) -> Result<HeadPush> {
        #[derive(Serialize, Deserialize)]
        struct Activity {
            after: CommitSha,
            timestamp: Timestamp,
        }
        let branch = encoded(&format!("refs/heads/{}", pull.branch));
        let newest: Vec<Activity> =
            self.http.get(self.repo_url(repo, &format!("/activity?per_page=1&ref={branch}"))).await?;
        Ok(match newest.first().filter(|push| push.after == *head) {
            Some(push) if push.timestamp <= pull.created_at => HeadPush::First,
            Some(push) => HeadPush::At(push.timestamp),
            None => HeadPush::NotShown,
        })
    }

    async fn merge_record(&self, pull: &PullKey) -> Result<Option<MergeRecord>> {
        let document = include_str!("graphql/merged.graphql");
        let merged: pull_wire::Merged =
            self.graphql(document, variables(&pull.among_issues()), "/repository/pullRequest").await?;
        Ok(merged.record())
    }

    async fn reports(&self, repo: &Repo, pull: &PullStatus) -> Result<Reports> {
        self.read_reports(repo, pull).await
    }

    async fn commit_reports(&self, repo: &Repo, commit: &CommitSha) -> Result<Reports> {
        self.read_commit_reports(repo, commit).await
    }

    async fn ci_access(&self, repo: &Repo, branch: &str) -> Result<CiAccess> {
        self.probe_ci(repo, branch).await
    }

    fn changed_files(&self, pull: &PullKey) -> Pages<'_, ChangedFile> {
        pages::<Vec<pull_wire::ChangedFile>, _>(&self.http, self.pull_url(pull, "/files"))
    }
}

impl GitHub<'_> {
    /// With the account's id, the address outlasts a change of login. `site` is any URL of the web site.
    async fn no_reply_address(&self, site: &Url) -> Result<String> {
        #[derive(Serialize, Deserialize)]
        struct Account {
            id: u64,
        }
        let (env, me) = (self.http.env, self.me().await?);
        let key = env.forge_key(&format!("commit email {me}"));
        if let Some(known) = env.read(|tx| tx.cached(&key))? {
            return Ok(known);
        }
        let path = if me.is_of_app() { format!("users/{}", encoded(me.as_str())) } else { "user".into() };
        let Account { id } = self.http.get(self.http.url(&path)).await?;
        let address = format!("{id}+{me}@users.noreply.{}", site.host_str().unwrap_or_default());
        env.write(|tx| tx.cache(&key, &address, tx.now + KEEP_COMMIT_EMAIL))?;
        Ok(address)
    }
}
