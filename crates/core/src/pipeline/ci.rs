//! Whether a commit's CI has passed.
//!
//! A check that was skipped or cancelled has tested nothing. It is no success and no failure, and it leaves the
//! check's earlier result standing.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::github::{CheckRun, CommitStatus, WorkflowRun};

const ACTIONS_APP: &str = "github-actions";

/// All that reports on one commit. `None` is a list that the token may not read.
#[derive(Clone, Debug)]
pub struct Reports {
    pub checks: Option<Vec<CheckRun>>,
    /// The workflows' jobs, read in place of `checks` where the token may not read those.
    pub jobs: Vec<CheckRun>,
    pub runs: Option<Vec<WorkflowRun>>,
    pub statuses: Option<Vec<CommitStatus>>,
    pub required: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    /// Or neutral.
    Skipped,
    Cancelled,
    Unfinished,
    Failed,
    /// A workflow that GitHub holds back.
    AwaitingApproval,
    /// Another app's check that asks for something, such as a sign-off.
    WantsAction,
}

#[derive(Clone, Debug)]
pub struct CheckResult {
    pub name: String,
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ci {
    Passing,
    /// Judged by workflow runs, which miss other apps' checks: GitHub must call the pull request clean as well.
    PassingAsFarAsSeen,
    Absent,
    AllSkipped,
    Cancelled,
    Unfinished,
    Failing(Vec<String>),
    AwaitingApproval,
    WantsAction(Vec<String>),
    Unreadable,
}

impl Reports {
    pub fn verdict(&self) -> Ci {
        if self.runs.is_none() || self.statuses.is_none() {
            return Ci::Unreadable;
        }
        let results = self.results();
        let has = |outcome| results.iter().any(|result| result.outcome == outcome);
        let sees_every_app = self.checks.is_some();
        let lacks_required = self.required.iter().any(|name| results.iter().all(|result| result.name != *name));
        if has(Outcome::AwaitingApproval) {
            Ci::AwaitingApproval
        } else if has(Outcome::WantsAction) {
            Ci::WantsAction(names_with(Outcome::WantsAction, &results))
        } else if has(Outcome::Failed) {
            Ci::Failing(names_with(Outcome::Failed, &results))
        } else if has(Outcome::Unfinished) {
            Ci::Unfinished
        } else if has(Outcome::Cancelled) {
            Ci::Cancelled
        } else if lacks_required && sees_every_app {
            Ci::Unfinished
        } else if has(Outcome::Passed) {
            if sees_every_app { Ci::Passing } else { Ci::PassingAsFarAsSeen }
        } else if has(Outcome::Skipped) {
            Ci::AllSkipped
        } else if sees_every_app {
            Ci::Absent
        } else {
            Ci::Unreadable
        }
    }

    /// The result that stands for each workflow's jobs, each other app's checks, and each status.
    pub fn results(&self) -> Vec<CheckResult> {
        let mut workflows: BTreeMap<_, Vec<&WorkflowRun>> = BTreeMap::new();
        for run in self.runs.iter().flatten().filter(|run| !is_copilots_own(run)) {
            workflows.entry((run.workflow_id, &run.event)).or_default().push(run);
        }
        let mut results = Vec::new();
        for runs in workflows.values_mut() {
            runs.sort_by_key(|run| run.id);
            results.extend(self.workflow_results(runs));
        }
        results.extend(self.other_apps_results());
        results.extend(self.statuses.iter().flatten().map(status_result));
        results
    }

    /// `runs` are those of one workflow for one kind of event, oldest first.
    fn workflow_results(&self, runs: &[&WorkflowRun]) -> Vec<CheckResult> {
        let mut results = standing_by_name(runs.iter().flat_map(|run| self.counted_jobs_of(run)).collect());
        let is_running = runs.iter().any(|run| run_outcome(run) == Outcome::Unfinished && run.conclusion.is_none());
        let whole = if is_running { Outcome::Unfinished } else { standing(runs.iter().map(|run| run_outcome(run))) };
        // A run says more than its jobs when it is held, could not start, or is being run again.
        let says_more = match whole {
            Outcome::Passed | Outcome::Skipped => results.is_empty(),
            _ => results.iter().all(|job| job.outcome != whole),
        };
        let workflow = runs[0];
        results.retain(|job| job.outcome != Outcome::Cancelled || !self.passed_in_twin(workflow, &job.name));
        let has_green_twin = self.green_twins(workflow).next().is_some();
        if says_more && !(whole == Outcome::Cancelled && has_green_twin) {
            let name = workflow.name.clone().unwrap_or_else(|| workflow.path.clone());
            results.push(CheckResult { name, outcome: whole });
        }
        results
    }

    /// Jobs of a matrix can share a name. So in a run that failed, a later job of that name mends nothing.
    fn counted_jobs_of(&self, run: &WorkflowRun) -> Vec<&CheckRun> {
        let mut jobs: Vec<_> = self.jobs_of(run).collect();
        if run_outcome(run) == Outcome::Failed {
            let failed: Vec<_> = jobs.iter().copied().filter(|job| check_outcome(job) == Outcome::Failed).collect();
            jobs.retain(|job| {
                check_outcome(job) != Outcome::Passed || failed.iter().all(|other| other.name != job.name)
            });
        }
        jobs
    }

    /// The runs of the same workflow that passed, for whichever event.
    fn green_twins(&self, cancelled: &WorkflowRun) -> impl Iterator<Item = &WorkflowRun> {
        let runs = self.runs.iter().flatten();
        runs.filter(|twin| twin.workflow_id == cancelled.workflow_id && run_outcome(twin) == Outcome::Passed)
    }

    fn passed_in_twin(&self, cancelled: &WorkflowRun, job_name: &str) -> bool {
        // A matrix that was cancelled before it was expanded stands for whichever jobs it would have had.
        let is_unexpanded = job_name.contains("${{") || without_matrix(job_name) == job_name;
        let is_same =
            |other: &str| other == job_name || is_unexpanded && without_matrix(other) == without_matrix(job_name);
        let mut twins_jobs = self.green_twins(cancelled).flat_map(|twin| self.jobs_of(twin));
        twins_jobs.any(|job| check_outcome(job) == Outcome::Passed && is_same(&job.name))
    }

    fn jobs_of(&self, run: &WorkflowRun) -> impl Iterator<Item = &CheckRun> {
        self.checks.iter().flatten().chain(&self.jobs).filter(|check| is_job_of(check, run))
    }

    fn other_apps_results(&self) -> Vec<CheckResult> {
        let mut apps: BTreeMap<_, Vec<&CheckRun>> = BTreeMap::new();
        for check in self.checks.iter().flatten() {
            let is_of_listed_run = self.runs.iter().flatten().any(|run| is_job_of(check, run));
            if is_of_listed_run || check.app_name().starts_with("copilot-") {
                continue;
            }
            // All workflows share one app, so where a run is not listed yet only its suite tells them apart.
            let suite = if check.app_name() == ACTIONS_APP { check.suite_id() } else { None };
            apps.entry((check.app_name(), suite)).or_default().push(check);
        }
        apps.into_values().flat_map(standing_by_name).collect()
    }
}

/// Copilot's sessions, its reviews and its set-up run as workflows, and test nothing.
fn is_copilots_own(run: &WorkflowRun) -> bool {
    run.path.starts_with("dynamic/") && run.path.contains("copilot") || run.path.contains("/copilot-setup-steps.")
}

fn is_job_of(check: &CheckRun, run: &WorkflowRun) -> bool {
    run.check_suite_id.is_some() && check.suite_id() == run.check_suite_id
}

/// `test (linux)` is plain `test` in a run that skips it.
fn without_matrix(job_name: &str) -> &str {
    job_name.split(['(', '$', '/']).next().unwrap_or_default().trim()
}

fn standing_by_name(mut checks: Vec<&CheckRun>) -> Vec<CheckResult> {
    checks.sort_by_key(|check| check.id);
    let mut by_name: BTreeMap<&str, Vec<Outcome>> = BTreeMap::new();
    for check in checks {
        by_name.entry(&check.name).or_default().push(check_outcome(check));
    }
    by_name.into_iter().map(|(name, outcomes)| CheckResult { name: name.into(), outcome: standing(outcomes) }).collect()
}

/// The newest outcome that tested something. They are given oldest first.
fn standing(outcomes: impl IntoIterator<Item = Outcome>) -> Outcome {
    let mut standing = Outcome::Skipped;
    for outcome in outcomes {
        match outcome {
            Outcome::Skipped => {}
            Outcome::Cancelled if standing != Outcome::Skipped => {}
            _ => standing = outcome,
        }
    }
    standing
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

fn run_outcome(run: &WorkflowRun) -> Outcome {
    outcome(run.status.as_deref(), run.conclusion.as_deref())
}

fn check_outcome(check: &CheckRun) -> Outcome {
    match outcome(Some(&check.status), check.conclusion.as_deref()) {
        Outcome::AwaitingApproval if check.app_name() != ACTIONS_APP => Outcome::WantsAction,
        outcome => outcome,
    }
}

fn status_result(status: &CommitStatus) -> CheckResult {
    let outcome = match status.state.as_str() {
        "success" => Outcome::Passed,
        "failure" | "error" => Outcome::Failed,
        _ => Outcome::Unfinished,
    };
    CheckResult { name: status.context.clone(), outcome }
}

fn names_with(outcome: Outcome, results: &[CheckResult]) -> Vec<String> {
    results.iter().filter(|result| result.outcome == outcome).map(|result| result.name.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::Outcome::*;
    use super::*;

    #[test]
    fn the_newest_outcome_that_tested_something_stands() {
        for (outcomes, expected) in [
            (vec![Failed, Skipped, Cancelled], Failed),
            (vec![Failed, Passed], Passed),
            (vec![Passed, Failed], Failed),
            (vec![Passed, Cancelled], Passed),
            (vec![Passed, Unfinished], Unfinished),
            (vec![Skipped, Cancelled, Skipped], Cancelled),
            (vec![Skipped], Skipped),
        ] {
            assert_eq!(standing(outcomes.clone()), expected, "{outcomes:?}");
        }
    }
}
