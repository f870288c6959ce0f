//! The logs of Gitea Actions. A job's status links to `…/actions/runs/RUN/jobs/JOB`. From 1.26 those are the API's ids.
//! Before, they count runs in the repository and jobs in the run, and only the repository's owner may list the ids.

use rules::model::{CheckFailure, CommitSha, LogId, Repo};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::Gitea;
use super::paging::page_url;
use crate::error::{Code, Result, Tolerate};
use crate::forge::http::encoded;
use crate::forge::or_default;

const MOST_PAGES_SEARCHED: usize = 10;
/// For a token that may not ask, and for a server that lacks the route.
const REFUSED: &[Code] = &[Code::Forbidden, Code::NotFound, Code::Unauthorized];

#[derive(Deserialize)]
struct Runs {
    #[serde(default, deserialize_with = "or_default")]
    workflow_runs: Vec<Run>,
}

#[derive(Deserialize)]
struct Run {
    id: u64,
    html_url: String,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Jobs {
    Forgejo(Vec<Job>),
    Gitea {
        #[serde(default, deserialize_with = "or_default")]
        jobs: Vec<Job>,
    },
}

impl Jobs {
    fn entries(self) -> Vec<Job> {
        let (Self::Forgejo(jobs) | Self::Gitea { jobs }) = self;
        jobs
    }
}

/// Forgejo sends no `head_sha`, and has the conclusion in `status`.
#[derive(Deserialize)]
struct Job {
    id: u64,
    name: String,
    status: String,
    head_sha: Option<CommitSha>,
    conclusion: Option<String>,
}

/// Where the id of a run comes from.
#[derive(Clone, Copy)]
enum RunId {
    /// The list of the commit's runs.
    Listed(u64),
    /// The status's link. That number may be no id, and so another run's.
    Linked(u64),
}

impl Job {
    /// Whether it has posted the failed status, which is named `WORKFLOW / JOB (EVENT)`.
    fn has_posted(&self, status: &str, commit: &CommitSha, run: RunId) -> bool {
        let name = status.rsplit_once(" (").map_or(status, |(name, _event)| name);
        let has_failed = self.conclusion.as_ref().unwrap_or(&self.status) == "failure";
        let is_of_commit = self.head_sha.as_ref().map_or(matches!(run, RunId::Listed(_)), |head| head == commit);
        has_failed && is_of_commit && name.ends_with(&format!("/ {}", self.name))
    }
}

/// Any writer can post a status with any link. So only its numbers are used, and it is never followed.
pub fn log_id_in(link: &str) -> Option<LogId> {
    let (run, job) = link.rsplit_once("/actions/runs/")?.1.split_once("/jobs/")?;
    Some(LogId { run: Some(run.parse().ok()?), job: job.parse().ok()? })
}

impl Gitea<'_> {
    pub(super) async fn read_log(
        &self,
        repo: &Repo,
        commit: &CommitSha,
        failure: &CheckFailure,
    ) -> Result<Option<String>> {
        let Some(LogId { run: Some(run), job }) = failure.log else { return Ok(None) };
        // The web site takes the link's own numbers. It takes no token, so it serves a public repository alone.
        let page = format!("{}/{repo}/actions/runs/{run}/jobs/{job}/logs", self.settings.site.gitea_address());
        let page = Url::parse(&page).expect("a URL with a plain path after it is a URL");
        if let Ok(Some(log)) = self.plain_text(page).await {
            return Ok(Some(log));
        }
        let run = self.listed_id_of_run(repo, commit, run).await?.map_or(RunId::Linked(run), RunId::Listed);
        match self.id_of_job(repo, commit, run, &failure.name).await? {
            Some(job) => self.plain_text(self.repo_url(repo, &format!("/actions/jobs/{job}/logs"))).await,
            None => Ok(None),
        }
    }

    async fn listed_id_of_run(&self, repo: &Repo, commit: &CommitSha, in_link: u64) -> Result<Option<u64>> {
        let list = self.repo_url(repo, &format!("/actions/runs?head_sha={}", encoded(commit.as_str())));
        let link_end = format!("/runs/{in_link}");
        self.find_in_pages(&list, |page: Runs| page.workflow_runs, |run| run.html_url.ends_with(&link_end))
            .await
            .map(|run| run.map(|run| run.id))
    }

    async fn id_of_job(&self, repo: &Repo, commit: &CommitSha, run: RunId, status: &str) -> Result<Option<u64>> {
        let (RunId::Listed(id) | RunId::Linked(id)) = run;
        let list = self.repo_url(repo, &format!("/actions/runs/{id}/jobs"));
        let job = self.find_in_pages(&list, Jobs::entries, |job| job.has_posted(status, commit, run)).await?;
        Ok(job.map(|job| job.id))
    }

    /// For the lists of Actions, which come in an envelope.
    async fn find_in_pages<Envelope: DeserializeOwned, T>(
        &self,
        list: &Url,
        entries_in: fn(Envelope) -> Vec<T>,
        is_wanted: impl Fn(&T) -> bool,
    ) -> Result<Option<T>> {
        for number in 1..=MOST_PAGES_SEARCHED {
            let page = self.get(page_url(list, number)).await.tolerate(REFUSED)?;
            let entries = page.map(entries_in).unwrap_or_default();
            if entries.is_empty() {
                break;
            }
            if let Some(found) = entries.into_iter().find(&is_wanted) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// `None` for anything else, such as a page to sign in.
    async fn plain_text(&self, url: Url) -> Result<Option<String>> {
        let response = self.fetch(&url).await.tolerate(REFUSED)?;
        let text = response
            .filter(|response| response.header("content-type").is_some_and(|kind| kind.starts_with("text/plain")));
        Ok(text.map(|response| String::from_utf8_lossy(&response.body).into_owned()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_failed_job_is_found_in_giteas_list_and_in_forgejos() {
        let commit: CommitSha = serde_json::from_value(json!("a".repeat(40))).unwrap();
        let gitea = |head: &str| {
            let head = head.repeat(40);
            json!({"jobs": [{"id": 1, "name": "test", "status": "completed", "conclusion": "failure", "head_sha": head}]})
        };
        let forgejo = |status: &str| json!([{"id": 1, "name": "test", "status": status}]);
        for (list, run, expected) in [
            (gitea("a"), RunId::Linked(1), true),
            (gitea("b"), RunId::Linked(1), false),
            (json!({"jobs": null}), RunId::Listed(1), false),
            (forgejo("failure"), RunId::Listed(1), true),
            (forgejo("failure"), RunId::Linked(1), false),
            (forgejo("success"), RunId::Listed(1), false),
        ] {
            let jobs = Jobs::deserialize(&list).unwrap().entries();
            assert_eq!(jobs.iter().any(|job| job.has_posted("ci / test (push)", &commit, run)), expected, "{list}");
        }
    }

    #[test]
    fn a_link_gives_two_numbers_or_nothing() {
        for (link, expected) in [
            ("/git/acme/widgets/actions/runs/7/jobs/0", Some(LogId { run: Some(7), job: 0 })),
            ("https://ci.example/builds/7", None),
            ("/acme/widgets/actions/runs/7/jobs/0/../../secrets", None),
            ("", None),
        ] {
            assert_eq!(log_id_in(link), expected, "{link}");
        }
    }
}
