//! A commit's CI. GitHub keeps it in three lists, and a token may be refused any of them.

use std::cmp::Reverse;

use rules::model::{
    self, CheckFailure, CheckResult, CheckSource, CiAccess, CommitSha, LogId, Outcome, PullStatus, Repo, Reports,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::GitHub;
use super::paging::Page;
use super::wire::App;
use crate::error::{Code, Result, Tolerate};
use crate::forge::converted;
use crate::forge::http::encoded;

const ACTIONS_APP: &str = "github-actions";
/// What GitHub answers when the token may not read a list.
const REFUSED: &[Code] = &[Code::Forbidden, Code::NotFound];

#[derive(Serialize, Deserialize)]
struct Suite {
    id: u64,
}

#[derive(Serialize, Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    status: String,
    conclusion: Option<String>,
    check_suite: Option<Suite>,
    app: Option<App>,
    /// A workflow's job has none.
    output: Option<Output>,
}

#[derive(Default, Serialize, Deserialize)]
struct Output {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct WorkflowRun {
    id: u64,
    name: Option<String>,
    path: String,
    workflow_id: u64,
    event: String,
    status: Option<String>,
    conclusion: Option<String>,
    check_suite_id: Option<u64>,
    run_attempt: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct CommitStatus {
    context: String,
    state: String,
    description: Option<String>,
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
    pub(super) async fn read_reports(&self, repo: &Repo, pull: &PullStatus) -> Result<Reports> {
        let required = self.required_checks(repo, &pull.base_branch).await?;
        Ok(Reports { required, ..self.read_commit_reports(repo, &pull.head).await? })
    }

    pub(super) async fn read_commit_reports(&self, repo: &Repo, commit: &CommitSha) -> Result<Reports> {
        let mut checks = self.check_runs(repo, commit.as_str()).await.tolerate(REFUSED)?;
        let statuses = self.statuses(repo, commit.as_str()).await.tolerate(REFUSED)?;
        // Runs are read last. A re-run that takes checks away while we read then shows as unfinished.
        let mut runs = self.workflow_runs(repo, commit.as_str()).await.tolerate(REFUSED)?;
        drop_copilots_own(&mut checks, &mut runs);

        let jobs = match (&checks, &runs) {
            (None, Some(runs)) => self.jobs_of_all(repo, runs).await?,
            _ => Vec::new(),
        };
        Ok(Reports {
            checks: checks.map(converted),
            jobs: converted(jobs),
            runs: runs.map(converted),
            statuses: statuses.map(converted),
            required: Vec::new(),
        })
    }

    pub(super) async fn read_failures(&self, repo: &Repo, commit: &CommitSha) -> Result<Vec<CheckFailure>> {
        let mut checks = match self.check_runs(repo, commit.as_str()).await.tolerate(REFUSED)? {
            Some(checks) => checks,
            None => {
                let runs = self.workflow_runs(repo, commit.as_str()).await.tolerate(REFUSED)?;
                self.jobs_of_all(repo, &runs.unwrap_or_default()).await?
            }
        };
        checks.retain(|check| outcome(Some(&check.status), check.conclusion.as_deref()) == Outcome::Failed);
        checks.sort_by_key(|check| Reverse(check.id));
        let mut failures: Vec<CheckFailure> = converted(checks);
        for status in self.statuses(repo, commit.as_str()).await.tolerate(REFUSED)?.unwrap_or_default() {
            if status.outcome() == Outcome::Failed {
                let description = status.description.unwrap_or_default();
                failures.push(CheckFailure { name: status.context, description, ..CheckFailure::default() });
            }
        }
        Ok(failures)
    }

    pub(super) async fn probe_ci(&self, repo: &Repo, branch: &str) -> Result<CiAccess> {
        let no_commit = "0".repeat(40);
        if self.workflow_runs(repo, &no_commit).await.tolerate(REFUSED)?.is_none()
            // Here a 404 is for a branch that does not exist.
            || self.statuses(repo, branch).await.tolerate(&[Code::Forbidden])?.is_none()
        {
            return Ok(CiAccess::TooLittle);
        }
        match self.check_runs(repo, branch).await.tolerate(REFUSED)? {
            Some(_) => Ok(CiAccess::Everything),
            None => Ok(CiAccess::WorkflowsAndStatuses),
        }
    }

    /// `revision` is a commit or a branch. Without `filter=all`, a skipped check would hide the failure before it.
    async fn check_runs(&self, repo: &Repo, revision: &str) -> Result<Vec<CheckRun>> {
        let path = format!("/commits/{}/check-runs?filter=all", encoded(revision));
        self.http.all_pages::<CheckRuns>(self.repo_url(repo, &path)).await
    }

    async fn jobs_of_all(&self, repo: &Repo, runs: &[WorkflowRun]) -> Result<Vec<CheckRun>> {
        let mut jobs = Vec::new();
        for run in runs {
            jobs.extend(self.jobs(repo, run).await.tolerate(REFUSED)?.unwrap_or_default());
        }
        Ok(jobs)
    }

    /// A run's jobs as the check runs that they are, for a token that may not read check runs.
    async fn jobs(&self, repo: &Repo, run: &WorkflowRun) -> Result<Vec<CheckRun>> {
        let path = format!("/actions/runs/{}/jobs?filter=all", run.id);
        let mut jobs = self.http.all_pages::<Jobs>(self.repo_url(repo, &path)).await?;
        for job in &mut jobs {
            job.check_suite = run.check_suite_id.map(|id| Suite { id });
            job.app = Some(App { slug: Some(ACTIONS_APP.into()) });
        }
        Ok(jobs)
    }

    async fn statuses(&self, repo: &Repo, revision: &str) -> Result<Vec<CommitStatus>> {
        let path = format!("/commits/{}/status", encoded(revision));
        self.http.all_pages::<Statuses>(self.repo_url(repo, &path)).await
    }

    async fn workflow_runs(&self, repo: &Repo, commit: &str) -> Result<Vec<WorkflowRun>> {
        let path = format!("/actions/runs?head_sha={}", encoded(commit));
        self.http.all_pages::<WorkflowRuns>(self.repo_url(repo, &path)).await
    }

    /// By rulesets. Classic protection needs an admin to read, and shows in GitHub's own verdict instead.
    async fn required_checks(&self, repo: &Repo, branch: &str) -> Result<Vec<String>> {
        let url = self.repo_url(repo, &format!("/rules/branches/{}", encoded(branch)));
        // A free plan has no rulesets on private repositories.
        let rules = self.http.all_pages::<Vec<Value>>(url).await.tolerate(REFUSED)?.unwrap_or_default();
        let mut names = Vec::new();
        for rule in &rules {
            for check in rule["parameters"]["required_status_checks"].as_array().into_iter().flatten() {
                names.extend(check["context"].as_str().map(str::to_owned));
            }
        }
        Ok(names)
    }
}

/// Copilot's sessions, its reviews and its set-up show as workflows and checks, and test nothing.
fn drop_copilots_own(checks: &mut Option<Vec<CheckRun>>, runs: &mut Option<Vec<WorkflowRun>>) {
    let mut copilots_suites = Vec::new();
    if let Some(runs) = runs {
        for run in runs.extract_if(.., |run| run.is_copilots_own()) {
            copilots_suites.extend(run.check_suite_id);
        }
    }
    if let Some(checks) = checks {
        checks.retain(|check| !check.app_name().starts_with("copilot-"));
        checks.retain(|check| check.suite_id().is_none_or(|suite| !copilots_suites.contains(&suite)));
    }
}

impl WorkflowRun {
    fn is_copilots_own(&self) -> bool {
        let is_session = self.path.starts_with("dynamic/") && self.path.contains("copilot");
        is_session || self.path.contains("/copilot-setup-steps.")
    }
}

impl CheckRun {
    fn app_name(&self) -> &str {
        self.app.as_ref().and_then(|app| app.slug.as_deref()).unwrap_or_default()
    }

    fn suite_id(&self) -> Option<u64> {
        self.check_suite.as_ref().map(|suite| suite.id)
    }
}

fn outcome(status: Option<&str>, conclusion: Option<&str>) -> Outcome {
    match (status, conclusion) {
        (Some("action_required"), _) | (_, Some("action_required")) => Outcome::AwaitingApproval,
        (Some("completed"), Some("success")) => Outcome::Passed,
        (Some("completed"), Some("skipped" | "neutral")) => Outcome::Skipped,
        (Some("completed"), Some("cancelled")) => Outcome::Cancelled,
        (Some("completed"), Some("failure" | "timed_out" | "startup_failure")) => Outcome::Failed,
        _ => Outcome::Unfinished,
    }
}

impl From<CheckRun> for model::CheckRun {
    fn from(check: CheckRun) -> Self {
        let source = match check.app_name() {
            ACTIONS_APP => CheckSource::Workflow,
            other => CheckSource::App(other.to_owned()),
        };
        let outcome = match outcome(Some(&check.status), check.conclusion.as_deref()) {
            Outcome::AwaitingApproval if source != CheckSource::Workflow => Outcome::WantsAction,
            outcome => outcome,
        };
        Self { id: check.id, suite: check.suite_id(), name: check.name, outcome, source }
    }
}

impl From<WorkflowRun> for model::WorkflowRun {
    fn from(run: WorkflowRun) -> Self {
        let outcome = outcome(run.status.as_deref(), run.conclusion.as_deref());
        Self {
            id: run.id,
            name: run.name.unwrap_or(run.path),
            workflow_id: run.workflow_id,
            trigger: run.event,
            outcome,
            is_running: outcome == Outcome::Unfinished && run.conclusion.is_none(),
            has_run_again: run.run_attempt > Some(1),
            suite: run.check_suite_id,
        }
    }
}

impl From<CheckRun> for CheckFailure {
    fn from(check: CheckRun) -> Self {
        // A workflow's check has the id of its job.
        let log = (check.app_name() == ACTIONS_APP).then_some(LogId { run: None, job: check.id });
        let output = check.output.unwrap_or_default();
        Self {
            name: check.name,
            description: output.title.unwrap_or_default(),
            summary: output.summary.unwrap_or_default(),
            text: output.text.unwrap_or_default(),
            log,
        }
    }
}

impl CommitStatus {
    fn outcome(&self) -> Outcome {
        match self.state.as_str() {
            "success" => Outcome::Passed,
            "failure" | "error" => Outcome::Failed,
            _ => Outcome::Unfinished,
        }
    }
}

impl From<CommitStatus> for CheckResult {
    fn from(status: CommitStatus) -> Self {
        Self { outcome: status.outcome(), name: status.context }
    }
}
