//! Whether a commit's CI has passed.
//!
//! A check that was skipped or cancelled has tested nothing. It is no success and no failure, and it leaves the
//! check's earlier result standing.

use std::collections::BTreeMap;

use crate::model::{CheckResult, CheckRun, CheckSource, Outcome, Reports, WorkflowRun};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ci {
    Passing,
    /// Judged by workflow runs, which miss other apps' checks: GitHub must call the pull request clean as well.
    PassingAsFarAsSeen,
    /// Nothing that the token can read has reported. A check that it cannot read shows in the forge's own verdict.
    Absent,
    AllSkipped,
    Cancelled,
    Unfinished,
    Failing(Vec<String>),
    AwaitingApproval,
    WantsAction(Vec<String>),
    Unreadable,
}

pub fn summary(reports: &Reports) -> Ci {
    if reports.runs.is_none() || reports.statuses.is_none() {
        return Ci::Unreadable;
    }
    let results = results(reports);
    let has = |outcome| results.iter().any(|result| result.outcome == outcome);
    let sees_every_app = reports.checks.is_some();
    let lacks_required = reports.required.iter().any(|name| results.iter().all(|result| result.name != *name));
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
    } else {
        Ci::Absent
    }
}

/// The names of the checks that keep CI from passing: those with any other result, and required ones with none.
pub fn names_in_the_way(reports: &Reports) -> Vec<String> {
    let results = results(reports);
    let is_missing = |name: &&String| results.iter().all(|result| result.name != **name);
    let not_passed = results.iter().filter(|result| !matches!(result.outcome, Outcome::Passed | Outcome::Skipped));
    not_passed.map(|result| &result.name).chain(reports.required.iter().filter(is_missing)).cloned().collect()
}

/// The workflow runs that have failed at their first try, and whose failure stands.
pub fn runs_to_repeat(reports: &Reports) -> Vec<u64> {
    let runs = reports.runs.as_deref().unwrap_or_default();
    let is_replaced = |run: &WorkflowRun| {
        runs.iter()
            .any(|later| later.id > run.id && (later.workflow_id, &later.trigger) == (run.workflow_id, &run.trigger))
    };
    let failed = runs.iter().filter(|run| run.outcome == Outcome::Failed && !run.has_run_again && !is_replaced(run));
    failed.map(|run| run.id).collect()
}

/// The result that stands for each workflow's jobs, each other app's checks, and each status.
pub fn results(reports: &Reports) -> Vec<CheckResult> {
    let mut workflows: BTreeMap<_, Vec<&WorkflowRun>> = BTreeMap::new();
    for run in reports.runs.iter().flatten() {
        workflows.entry((run.workflow_id, &run.trigger)).or_default().push(run);
    }
    let mut results = Vec::new();
    for runs in workflows.values_mut() {
        runs.sort_by_key(|run| run.id);
        results.extend(workflow_results(reports, runs));
    }
    results.extend(other_apps_results(reports));
    results.extend(reports.statuses.iter().flatten().cloned());
    results
}

/// `runs` are those of one workflow with one trigger, oldest first.
fn workflow_results(reports: &Reports, runs: &[&WorkflowRun]) -> Vec<CheckResult> {
    let jobs = runs.iter().flat_map(|run| counted_jobs_of(reports, run)).collect();
    let mut results = standing_by_name(jobs);
    let is_running = runs.iter().any(|run| run.is_running);
    let whole = if is_running {
        Outcome::Unfinished
    } else {
        counting_outcome(runs.iter().map(|run| run.outcome), Cancellation::KeepsPass)
    };
    // A run says more than its jobs when it is held, could not start, or is being run again.
    let says_more = match whole {
        Outcome::Passed | Outcome::Skipped => results.is_empty(),
        _ => results.iter().all(|job| job.outcome != whole),
    };

    // A push can start a workflow twice, with two triggers, and one of the twins is often cancelled.
    let twins = passed_runs_of(reports, runs[0].workflow_id);
    results.retain(|job| job.outcome != Outcome::Cancelled || !has_passed_in(reports, &twins, &job.name));
    let is_cancelled_twin = whole == Outcome::Cancelled && !twins.is_empty();
    if says_more && !is_cancelled_twin {
        results.push(CheckResult { name: runs[0].name.clone(), outcome: whole });
    }
    results
}

/// Jobs of a matrix can share a name. So in a run that failed, a job that passed does not cover for its namesake.
fn counted_jobs_of<'a>(reports: &'a Reports, run: &WorkflowRun) -> Vec<&'a CheckRun> {
    let mut jobs = jobs_of(reports, run);
    if run.outcome == Outcome::Failed {
        let failed = jobs.iter().filter(|job| job.outcome == Outcome::Failed);
        let failed_names: Vec<&String> = failed.map(|job| &job.name).collect();
        jobs.retain(|job| job.outcome != Outcome::Passed || !failed_names.contains(&&job.name));
    }
    jobs
}

fn passed_runs_of(reports: &Reports, workflow_id: u64) -> Vec<&WorkflowRun> {
    let runs = reports.runs.iter().flatten();
    runs.filter(|run| run.workflow_id == workflow_id && run.outcome == Outcome::Passed).collect()
}

fn has_passed_in(reports: &Reports, runs: &[&WorkflowRun], job_name: &str) -> bool {
    // A matrix that was cancelled before it was expanded stands for whichever jobs it would have had.
    let is_unexpanded = job_name.contains("${{") || without_matrix(job_name) == job_name;
    for job in runs.iter().flat_map(|run| jobs_of(reports, run)) {
        let is_of_same_matrix = is_unexpanded && without_matrix(&job.name) == without_matrix(job_name);
        if job.outcome == Outcome::Passed && (job.name == job_name || is_of_same_matrix) {
            return true;
        }
    }
    false
}

fn jobs_of<'a>(reports: &'a Reports, run: &WorkflowRun) -> Vec<&'a CheckRun> {
    let checks = reports.checks.iter().flatten().chain(&reports.jobs);
    checks.filter(|check| is_job_of(check, run)).collect()
}

fn other_apps_results(reports: &Reports) -> Vec<CheckResult> {
    let mut apps: BTreeMap<_, Vec<&CheckRun>> = BTreeMap::new();
    for check in reports.checks.iter().flatten() {
        if reports.runs.iter().flatten().any(|run| is_job_of(check, run)) {
            continue;
        }
        // All workflows share one source, so where a run is not listed yet only its suite tells them apart.
        let suite = if check.source == CheckSource::Workflow { check.suite } else { None };
        apps.entry((&check.source, suite)).or_default().push(check);
    }
    apps.into_values().flat_map(standing_by_name).collect()
}

fn is_job_of(check: &CheckRun, run: &WorkflowRun) -> bool {
    run.suite.is_some() && check.suite == run.suite
}

/// `test (linux)` is plain `test` in a run that skips it.
fn without_matrix(job_name: &str) -> &str {
    job_name.split(['(', '$', '/']).next().unwrap_or_default().trim()
}

fn standing_by_name(mut checks: Vec<&CheckRun>) -> Vec<CheckResult> {
    checks.sort_by_key(|check| check.id);
    let mut by_name: BTreeMap<&str, Vec<Outcome>> = BTreeMap::new();
    for check in checks {
        by_name.entry(&check.name).or_default().push(check.outcome);
    }
    by_name
        .into_iter()
        .map(|(name, outcomes)| CheckResult {
            name: name.into(),
            outcome: counting_outcome(outcomes, Cancellation::KeepsPass),
        })
        .collect()
}

/// What a cancelled run does to a check that has passed before.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cancellation {
    KeepsPass,
    /// The forge's own branch rules count a cancelled check as failed, so the pass no longer stands.
    ReplacesPass,
}

/// The outcome that counts for a check, out of all of its runs: the newest that tested something.
pub fn counting_outcome(oldest_first: impl IntoIterator<Item = Outcome>, cancellation: Cancellation) -> Outcome {
    let mut counting = Outcome::Skipped;
    for outcome in oldest_first {
        let replaces = match (outcome, counting) {
            (Outcome::Skipped, _) => false,
            (Outcome::Cancelled, Outcome::Passed) => cancellation == Cancellation::ReplacesPass,
            (Outcome::Cancelled, earlier) => earlier == Outcome::Skipped,
            _ => true,
        };
        if replaces {
            counting = outcome;
        }
    }
    counting
}

fn names_with(outcome: Outcome, results: &[CheckResult]) -> Vec<String> {
    results.iter().filter(|result| result.outcome == outcome).map(|result| result.name.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::Outcome::*;
    use super::*;
    use crate::samples::{Row, changed, reports};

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
            assert_eq!(counting_outcome(outcomes.clone(), Cancellation::KeepsPass), expected, "{outcomes:?}");
        }
    }

    /// Adds a run of the one workflow, with one job called `job`.
    fn add_run(reports: &mut Reports, trigger: &str, outcome: Outcome) {
        let runs = reports.runs.as_mut().unwrap();
        let id = runs.len() as u64;
        let (suite, trigger) = (Some(id), trigger.into());
        runs.push(WorkflowRun {
            id,
            name: "CI".into(),
            workflow_id: 1,
            trigger,
            outcome,
            is_running: false,
            has_run_again: false,
            suite,
        });
        let job = CheckRun { id, name: "job".into(), outcome, source: CheckSource::Workflow, suite };
        reports.checks.as_mut().unwrap().push(job);
    }

    fn failing(name: &str) -> Ci {
        Ci::Failing(vec![name.into()])
    }

    #[test]
    fn a_workflow_is_judged_by_the_runs_that_tested_something() {
        for (name, runs, expected) in [
            ("no run", vec![], Ci::Absent),
            ("run again", vec![("push", Failed), ("push", Passed)], Ci::Passing),
            ("a skip hides no failure", vec![("push", Failed), ("push", Skipped)], failing("job")),
            ("nor does another trigger", vec![("push", Failed), ("pull", Passed)], failing("job")),
            ("only skipped", vec![("push", Skipped)], Ci::AllSkipped),
            ("only cancelled", vec![("push", Cancelled)], Ci::Cancelled),
            ("a cancelled twin", vec![("push", Cancelled), ("pull", Passed)], Ci::Passing),
            ("an unfinished twin", vec![("push", Unfinished), ("pull", Passed)], Ci::Unfinished),
            ("held back", vec![("push", AwaitingApproval)], Ci::AwaitingApproval),
        ] {
            let mut reports = Reports { statuses: Some(vec![]), ..reports(Passed) };
            runs.into_iter().for_each(|(trigger, outcome)| add_run(&mut reports, trigger, outcome));
            assert_eq!(summary(&reports), expected, "{name}");
        }
    }

    #[test]
    fn a_cancelled_job_is_covered_only_by_itself_or_by_its_expanded_matrix() {
        for (cancelled, passed, expected) in [
            ("test (linux)", "test (linux)", Ci::Passing),
            ("test (windows)", "test (linux)", Ci::Cancelled),
            ("test", "test (linux)", Ci::Passing),
            ("test (${{ matrix.os }})", "test (linux)", Ci::Passing),
            ("lint", "test (linux)", Ci::Cancelled),
        ] {
            let mut reports = Reports { statuses: Some(vec![]), ..reports(Passed) };
            add_run(&mut reports, "push", Cancelled);
            add_run(&mut reports, "pull", Passed);
            let jobs = reports.checks.as_mut().unwrap();
            (jobs[0].name, jobs[1].name) = (cancelled.into(), passed.into());
            assert_eq!(summary(&reports), expected, "{cancelled} beside {passed}");
        }
    }

    #[test]
    fn ci_passes_only_if_nothing_is_missing_or_unreadable() {
        fn add_apps_check(reports: &mut Reports, outcome: Outcome) {
            let check =
                CheckRun { id: 9, name: "job".into(), outcome, source: CheckSource::App("app".into()), suite: None };
            reports.checks.as_mut().unwrap().push(check);
        }
        let rows: &[Row<Reports, Ci>] = &[
            ("required and there", |r| r.required.push("job".into()), Ci::Passing),
            ("required but missing", |r| r.required.push("lint".into()), Ci::Unfinished),
            ("a status failed", |r| r.statuses = reports(Failed).statuses, failing("test")),
            ("an app's namesake failed", |r| add_apps_check(r, Failed), failing("job")),
            ("an app's check was skipped", |r| add_apps_check(r, Skipped), Ci::Passing),
            ("being run again", |r| r.runs.as_mut().unwrap()[0].is_running = true, Ci::Unfinished),
            ("failed outside its jobs", |r| r.runs.as_mut().unwrap()[0].outcome = Failed, failing("CI")),
            ("checks unreadable", |r| r.checks = None, Ci::PassingAsFarAsSeen),
            ("runs unreadable", |r| r.runs = None, Ci::Unreadable),
            ("statuses unreadable", |r| r.statuses = None, Ci::Unreadable),
        ];
        for (name, change, expected) in rows {
            let passing = changed(reports(Passed), |r| add_run(r, "push", Passed));
            assert_eq!(summary(&changed(passing, change)), *expected, "{name}");
        }
    }
}
