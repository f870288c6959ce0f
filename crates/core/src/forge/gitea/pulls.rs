//! Reading pull requests.

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use rules::model::{
    ChangedFile, CheckFailure, CiAccess, Commit, CommitSha, Event, EventKind, HeadPush, ListedPull, MergeReadiness,
    MergeRecord, Mergeable, PullId, PullKey, PullNumber, PullStatus, PullSummary, Remark, Repo, Reports, Repository,
};
use url::Url;

use super::Gitea;
use super::diff::WholeDiff;
use super::pull_wire::{self, Pull};
use super::wire::{self, User};
use crate::error::Result;
use crate::forge::renames::former_names;
use crate::forge::{Diagnostics, GitAccess, KEEP_COMMIT_EMAIL, Pages, People, Pulls, converted};

const COMMITS_KEPT: usize = 10;
const OPENING_TAKES: SignedDuration = SignedDuration::from_secs(15);

#[async_trait(?Send)]
impl Pulls for Gitea<'_> {
    /// Gitea ignores a filter by branch, and its route for one pair of branches can give an old pull request.
    async fn open_pull_from(&self, repo: &Repo, branch: &str) -> Result<Option<PullNumber>> {
        Ok(self.open_pulls(repo).await?.iter().find(|pull| pull.branch == branch).map(|pull| pull.number))
    }

    async fn check_may_open_pulls(&self, repo: &Repo) -> Result<()> {
        self.http.check_may_post(self.repo_url(repo, "/pulls"), serde_json::json!({})).await
    }

    async fn open_pulls(&self, repo: &Repo) -> Result<Vec<ListedPull>> {
        // Oldest first, so that one that is opened meanwhile moves no other.
        let open: Vec<Pull> = self.all_pages(self.repo_url(repo, "/pulls?state=open&sort=oldest")).await?;
        let listed = |pull: Pull| ListedPull {
            number: pull.number,
            branch: pull.head.label,
            head: pull.head.sha,
            author: pull.user.map(|user| user.login),
            updated_at: pull.updated_at,
        };
        Ok(open.into_iter().filter(|pull| !pull.is_from_fork()).map(listed).collect())
    }

    async fn remarks_in_reviews(&self, pull: &PullKey) -> Result<Vec<Remark>> {
        self.read_remarks(pull).await
    }

    async fn failures(&self, repo: &Repo, commit: &CommitSha) -> Result<Vec<CheckFailure>> {
        self.read_failures(repo, commit).await
    }

    async fn log_of(&self, repo: &Repo, commit: &CommitSha, failure: &CheckFailure) -> Result<Option<String>> {
        self.read_log(repo, commit, failure).await
    }

    /// Not its `clone_url`: the server's own name for itself need not be the one that reaches it from here.
    async fn git_access(&self, repo: &Repo) -> Result<GitAccess> {
        let Repository { name, default_branch, .. } = self.repository(repo).await?;
        let name = Repo::at_end_of(&name).unwrap_or(repo.clone());
        let url = format!("{}/{name}.git", self.settings.site.gitea_address());
        let url = Url::parse(&url).expect("a URL with a repository's name after it is a URL");
        let token = self.http.credential.token_for_git(self.http.env).await?;
        let domain = match self.no_reply_domain(repo).await? {
            Some(domain) => domain,
            None => format!("noreply.{}", url.host_str().unwrap_or_default()),
        };
        let commit_email = format!("{}@{domain}", self.me().await?.as_str().to_lowercase());
        Ok(GitAccess { url, token, default_branch, commit_email })
    }

    async fn pull_summary(&self, key: &PullKey) -> Result<PullSummary> {
        let pull = self.pull(key).await?;
        let text = self.with_short_references(&format!("{}\n\n{}", pull.title, pull.body));
        let former_repo_names = former_names(self, &key.repo, &pull.base.repo.full_name, &text).await?;
        let known_to_close = self.issues_closed_by(key, &pull, &former_repo_names).await?;
        Ok(PullSummary {
            id: PullId::new(pull.id.to_string()),
            number: pull.number,
            state: pull.state(),
            is_from_fork: pull.is_from_fork(),
            issues_closed: known_to_close.len() as u32,
            known_to_close,
            is_in_merge_queue: false,
            former_repo_names,
            body: pull.body,
            created_at: pull.created_at,
            closed_at: pull.closed_at,
            changed_file_count: pull.changed_files.unwrap_or(0),
            branch: pull.head.label,
            author: pull.user.and_then(User::into_actor),
            repo_name: pull.base.repo.full_name,
        })
    }

    /// Gitea's own has pushes, and not what their commits say.
    async fn pull_timeline(&self, pull: &PullKey) -> Result<Vec<Event>> {
        let mut timeline = converted(self.events(&pull.among_issues()).await?);
        let commits: Vec<pull_wire::Commit> = self.all_pages(self.commits_url(pull)).await?;
        for commit in commits.iter().rev() {
            let message = self.with_short_references(&commit.commit.message);
            timeline.push(Event { at: Timestamp::UNIX_EPOCH, actor: None, kind: EventKind::Committed { message } });
        }
        Ok(timeline)
    }

    async fn pull_status(&self, key: &PullKey) -> Result<PullStatus> {
        let pull = self.pull(key).await?;
        let mut commits: Vec<Commit> =
            converted(self.page::<pull_wire::Commit>(&self.commits_url(key), 1).await?.items);
        commits.truncate(COMMITS_KEPT);
        commits.reverse();
        let rules = self.branch_rules(&key.repo, &pull.base.side.label).await?;
        let reviews = self.reviews(key, rules.required_approvals).await?;

        // The head is current at once. The commits, the files and `mergeable` follow some seconds later.
        let has_caught_up = commits.iter().any(|commit| commit.sha == pull.head.sha);
        let is_mergeable = pull.mergeable && has_caught_up;
        Ok(PullStatus {
            state: pull.state(),
            is_draft: pull.draft,
            changed_file_count: pull.changed_files.unwrap_or(0),
            head: pull.head.sha,
            base_branch: pull.base.side.label,
            default_branch: pull.base.repo.default_branch,
            mergeable: match (has_caught_up, pull.mergeable) {
                (true, true) => Mergeable::Yes,
                (true, false) => Mergeable::Unexplained,
                (false, _) => Mergeable::Unknown,
            },
            // Gitea gives no verdict beforehand. It holds its rules at the merge, against admins too.
            readiness: if is_mergeable { MergeReadiness::Clean } else { MergeReadiness::Unknown },
            review_demand: reviews.demand,
            has_merge_queue: false,
            queue_removal: None,
            threads: reviews.threads,
            reviews: reviews.verdicts,
            has_more: reviews.has_more,
            commits,
        })
    }

    /// Gitea notes each push a moment after it, and also the commits that a pull request is opened with.
    async fn head_push(&self, repo: &Repo, pull: &PullSummary, head: &CommitSha) -> Result<HeadPush> {
        let events = self.events(&repo.pull(pull.number).among_issues()).await?;
        let pushes: Vec<_> = events.iter().filter_map(wire::Event::push).collect();
        Ok(match &pushes[..] {
            [(at, tip)] if tip == head && *at <= pull.created_at + OPENING_TAKES => HeadPush::First,
            [.., (at, tip)] if tip == head => HeadPush::At(*at),
            _ => HeadPush::NotShown,
        })
    }

    async fn merge_record(&self, key: &PullKey) -> Result<Option<MergeRecord>> {
        let pull = self.pull(key).await?;
        let by = pull.merged_by.map(|user| user.login);
        Ok(pull.merged_at.map(|at| MergeRecord { by, at, commit: pull.merge_commit_sha }))
    }

    async fn reports(&self, repo: &Repo, pull: &PullStatus) -> Result<Reports> {
        self.read_reports(repo, pull).await
    }

    async fn commit_reports(&self, repo: &Repo, commit: &CommitSha) -> Result<Reports> {
        self.read_commit_reports(repo, commit).await
    }

    /// All of CI is statuses, which whoever may read the code may read.
    async fn ci_access(&self, _: &Repo, _: &str) -> Result<CiAccess> {
        Ok(CiAccess::Everything)
    }

    fn changed_files(&self, pull: &PullKey) -> Pages<'_, ChangedFile> {
        Box::new(WholeDiff { gitea: self, pull: Some(pull.clone()) })
    }
}

impl Gitea<'_> {
    pub(super) async fn pull(&self, key: &PullKey) -> Result<Pull> {
        self.get(self.pull_url(key, "")).await
    }

    /// It is a setting of the server, which no route shows. But a comment's author is always given with their no-reply
    /// address, and a claim is a comment. `None` while the repository has no comment.
    async fn no_reply_domain(&self, repo: &Repo) -> Result<Option<String>> {
        let env = self.http.env;
        let key = env.forge_key("no-reply domain");
        if let Some(known) = env.read(|tx| tx.cached(&key))? {
            return Ok(Some(known));
        }
        let comments: serde_json::Value = self.get(self.repo_url(repo, "/issues/comments?limit=1&page=1")).await?;
        let address = comments[0]["user"]["email"].as_str().unwrap_or_default();
        let Some((_, domain)) = address.rsplit_once('@') else { return Ok(None) };
        env.write(|tx| tx.cache(&key, &domain, tx.now + KEEP_COMMIT_EMAIL))?;
        Ok(Some(domain.to_owned()))
    }

    /// Newest first.
    fn commits_url(&self, pull: &PullKey) -> Url {
        self.pull_url(pull, "/commits?files=false&verification=false")
    }
}
