//! The checks that run on pull requests. Only these can make the base red, so an expired deploy key stops nothing.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::red::plain_name;
use crate::gate::ci;
use crate::model::{CheckSource, Outcome, Reports};

const MOST_KEPT: usize = 200;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PullChecks {
    /// Each is a [`plain_name`].
    pub names: BTreeSet<String>,
    /// The ids of their workflows, on GitHub. Another workflow may have a job of the same name.
    pub workflows: BTreeSet<u64>,
}

impl PullChecks {
    /// Those of one pull request's head. One that was skipped has not run.
    pub fn of(reports: &Reports) -> Self {
        let results = ci::results(reports).into_iter().filter(|result| result.outcome != Outcome::Skipped);
        Self {
            names: results.take(MOST_KEPT).map(|result| plain_name(&result.name)).collect(),
            workflows: reports.runs.iter().flatten().take(MOST_KEPT).map(|run| run.workflow_id).collect(),
        }
    }

    /// Once there are too many, the earlier ones are forgotten.
    pub fn add(&mut self, newer: &Self) {
        self.names.extend(newer.names.iter().cloned());
        self.workflows.extend(&newer.workflows);
        if self.names.len().max(self.workflows.len()) > MOST_KEPT {
            self.clone_from(newer);
        }
    }

    /// Leaves out of a base commit's reports the other workflows, and the runs that its push has not started.
    pub fn on_base(&self, mut reports: Reports) -> Reports {
        let Some(runs) = &mut reports.runs else { return reports };
        runs.retain(|run| run.trigger == "push" && self.workflows.contains(&run.workflow_id));
        for checks in reports.checks.iter_mut().chain([&mut reports.jobs]) {
            checks.retain(|job| job.source != CheckSource::Workflow || runs.iter().any(|run| run.suite == job.suite));
        }
        reports
    }
}

/// The failed runs to repeat for one check of the base. `reports` have been through [`PullChecks::on_base`].
pub fn runs_to_repeat_for(check: &str, reports: &Reports) -> Vec<u64> {
    let has_the_failure = |id: &u64| {
        let Some(run) = reports.runs.iter().flatten().find(|run| run.id == *id) else { return false };
        let mut jobs = reports.checks.iter().flatten().chain(&reports.jobs).filter(|job| job.suite == run.suite);
        run.name == check || jobs.any(|job| job.name == check && job.outcome == Outcome::Failed)
    };
    ci::runs_to_repeat(reports).into_iter().filter(has_the_failure).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{CheckRun, WorkflowRun};

    /// Each row is a run that has failed: its workflow, its trigger and its one job.
    fn failed(rows: &[(u64, &str, &str)]) -> Reports {
        let mut reports = Reports { checks: Some(Vec::new()), runs: Some(Vec::new()), ..Reports::default() };
        for (id, &(workflow_id, trigger, job)) in (0..).zip(rows) {
            let (outcome, suite, trigger) = (Outcome::Failed, Some(id), trigger.into());
            let name = "CI".into();
            let run =
                WorkflowRun { id, name, workflow_id, trigger, outcome, is_running: false, has_run_again: false, suite };
            reports.runs.get_or_insert_default().push(run);
            let job = CheckRun { id, name: job.into(), outcome, source: CheckSource::Workflow, suite };
            reports.checks.get_or_insert_default().push(job);
        }
        reports
    }

    #[test]
    fn a_deploy_or_a_nightly_run_neither_counts_nor_is_run_again() {
        let checks = PullChecks::of(&failed(&[(1, "pull_request", "build"), (2, "pull_request", "lint")]));
        let base = checks.on_base(failed(&[(9, "push", "build"), (1, "schedule", "build")]));
        assert_eq!(ci::results(&base), []);
        let base = checks.on_base(failed(&[(9, "push", "build"), (2, "push", "lint"), (1, "push", "build")]));
        assert_eq!(runs_to_repeat_for("build", &base), [2]);
    }
}
