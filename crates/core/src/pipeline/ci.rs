//! Whether a commit's CI has passed.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::github::{CheckRun, CommitStatus, WorkflowRun};

/// Copilot's own sessions and reviews run as workflows, and test nothing.
fn is_copilots_own(run: &WorkflowRun) -> bool {
    run.path.starts_with("dynamic/") && run.path.contains("copilot")
}

/// All that reports on one commit. `None` is a list that the token may not read.
#[derive(Clone, Debug)]
pub struct Reports {
    pub checks: Option<Vec<CheckRun>>,
    pub runs: Option<Vec<WorkflowRun>>,
    pub statuses: Option<Vec<CommitStatus>>,
    pub required: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Unfinished,
    Failed,
    AwaitingApproval,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ci {
    Passing,
    /// Judged by workflow runs, which miss other apps' checks: GitHub must call the pull request clean as well.
    PassingAsFarAsSeen,
    Absent,
    Unfinished,
    Failing(Vec<String>),
    AwaitingApproval,
    Unreadable,
}

fn outcome(status: Option<&str>, conclusion: Option<&str>) -> Outcome {
    match (status, conclusion) {
        (Some("action_required"), _) | (_, Some("action_required")) => Outcome::AwaitingApproval,
        (Some("completed"), Some("success" | "skipped" | "neutral")) => Outcome::Passed,
        (Some("completed"), Some("failure" | "cancelled" | "timed_out" | "startup_failure")) => Outcome::Failed,
        _ => Outcome::Unfinished,
    }
}

impl Reports {
    /// What counts: each workflow's newest run with its checks, each other app's newest check of a name, and statuses.
    pub fn results(&self) -> Vec<(String, Outcome)> {
        let all_runs = self.runs.as_deref().unwrap_or_default();
        let mut runs: Vec<_> = all_runs.iter().filter(|run| !is_copilots_own(run)).collect();
        runs.sort_by_key(|run| run.id);
        let newest: BTreeMap<_, _> = runs.into_iter().map(|run| ((run.workflow_id, &run.event), run)).collect();

        let mut checks: Vec<_> = self.checks.iter().flatten().collect();
        checks.sort_by_key(|check| check.id);
        let mut latest = BTreeMap::new();
        for check in checks {
            let (suite, app) = (
                check.check_suite.as_ref().map(|suite| suite.id),
                check.app.as_ref().and_then(|app| app.slug.as_deref()),
            );
            let run = all_runs.iter().find(|run| suite.is_some() && run.check_suite_id == suite);
            if run.is_none_or(|run| newest.values().any(|newest| newest.id == run.id)) {
                // All workflows share one app, and two jobs of one workflow may share a name.
                let job = (app == Some("github-actions")).then_some(check.id);
                latest.insert(
                    (app, &check.name, job),
                    (suite, outcome(Some(&check.status), check.conclusion.as_deref())),
                );
            }
        }

        let mut results: Vec<_> =
            latest.iter().map(|((_, name, _), (_, outcome))| ((*name).clone(), *outcome)).collect();
        for run in newest.values() {
            let whole = outcome(run.status.as_deref(), run.conclusion.as_deref());
            // A run says more than its checks when it is held, could not start, or is being run again.
            if !latest.values().any(|&(suite, outcome)| suite == run.check_suite_id && outcome == whole) {
                results.push((run.name.clone().unwrap_or_else(|| run.path.clone()), whole));
            }
        }
        results.extend(self.statuses.iter().flatten().map(|status| {
            let outcome = match status.state.as_str() {
                "success" => Outcome::Passed,
                "failure" | "error" => Outcome::Failed,
                _ => Outcome::Unfinished,
            };
            (status.context.clone(), outcome)
        }));
        results
    }

    pub fn verdict(&self) -> Ci {
        let results = self.results();
        let with = |wanted| results.iter().filter(move |(_, outcome)| *outcome == wanted).map(|(name, _)| name.clone());
        let lacks_required =
            self.checks.is_some() && self.required.iter().any(|name| results.iter().all(|(own, _)| own != name));
        match () {
            () if self.runs.is_none() || self.statuses.is_none() => Ci::Unreadable,
            () if with(Outcome::AwaitingApproval).next().is_some() => Ci::AwaitingApproval,
            () if with(Outcome::Failed).next().is_some() => Ci::Failing(with(Outcome::Failed).collect()),
            () if with(Outcome::Unfinished).next().is_some() || lacks_required => Ci::Unfinished,
            // Checks that cannot be seen are not absent.
            () if results.is_empty() && self.checks.is_none() => Ci::Unreadable,
            () if results.is_empty() => Ci::Absent,
            () if self.checks.is_none() => Ci::PassingAsFarAsSeen,
            () => Ci::Passing,
        }
    }
}
