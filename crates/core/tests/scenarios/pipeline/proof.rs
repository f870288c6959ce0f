//! Checks that prove nothing: skipped, neutral, cancelled, or Copilot's own.

use super::*;

const MERGES: &str = "merging merge";
const WAITS: &str = "waiting_ci";
const FAILS: &str = "fixing ask_fix";

/// A run of workflow 1 on #2: its conclusion, and its jobs as `name=conclusion`.
fn run(world: &mut World, conclusion: &str, jobs: &[&str]) -> u64 {
    let ended = |conclusion| Some(conclusion).filter(|conclusion| *conclusion != "running");
    let jobs: Vec<_> = jobs.iter().map(|job| job.split_once('=').unwrap()).map(|job| (job.0, ended(job.1))).collect();
    world.run_jobs(2, 1, &jobs, ended(conclusion))
}

/// Each case is a name, the runs in order, and what the tick does.
type Case = (&'static str, &'static [(&'static str, &'static [&'static str])], &'static str);

#[rustfmt::skip]
const CASES: &[Case] = &[
    ("a failure, then a skip", &[("failure", &["test=failure"]), ("skipped", &["test=skipped"])], FAILS),
    ("a failure, then a skip beside a success",
        &[("failure", &["test=failure", "label=success"]), ("success", &["test=skipped", "label=success"])], FAILS),
    ("a failure, then its matrix skipped under another name",
        &[("failure", &["test (linux)=failure"]), ("success", &["test=skipped", "label=success"])], FAILS),
    ("a failure beside a namesake that passed, then a skip",
        &[("failure", &["test=failure", "test=success"]), ("success", &["test=skipped", "label=success"])], FAILS),
    ("cancelled, with a twin that has a smaller matrix",
        &[("success", &["test (linux)=success"]), ("cancelled", &["test (windows)=cancelled"])], WAITS),
    ("a green twin of a run that was cancelled before it had jobs",
        &[("cancelled", &[]), ("success", &["test=success"])], MERGES),
    ("a failure, then a cancelled run", &[("failure", &["test=failure"]), ("cancelled", &["test=cancelled"])], FAILS),
    ("a failure, then a success", &[("failure", &["test=failure"]), ("success", &["test=success"])], MERGES),
    ("a success, then a skip", &[("success", &["test=success"]), ("skipped", &["test=skipped"])], MERGES),
    ("a success beside a skip", &[("success", &["test=success", "deploy=skipped"])], MERGES),
    ("only skips", &[("skipped", &["test=skipped"])], WAITS),
    ("only skips, in a run that calls itself a success", &[("success", &["test=skipped"])], WAITS),
    ("tests that still run, then a skip",
        &[("running", &["test=running"]), ("success", &["test=skipped", "label=success"])], WAITS),
    ("a run with no job yet, then a success", &[("running", &[]), ("success", &["label=success"])], WAITS),
    ("a run that could not start, then a skip", &[("startup_failure", &[]), ("skipped", &["test=skipped"])], FAILS),
    ("a green twin, then a cancelled run", &[("success", &["test=success"]), ("cancelled", &["test=cancelled"])], MERGES),
    ("a green twin of a matrix that was cancelled unexpanded",
        &[("success", &["test (linux)=success"]), ("cancelled", &["test (${{ matrix.os }})=cancelled"])], MERGES),
    ("cancelled, with no twin", &[("cancelled", &["lint=success", "test=cancelled"])], WAITS),
    ("cancelled by a run that skips it",
        &[("cancelled", &["test (linux)=cancelled"]), ("success", &["test=skipped", "label=success"])], WAITS),
];

#[test]
fn a_skipped_or_cancelled_run_replaces_no_result() {
    for may_read_checks in [true, false] {
        for (case, runs, expected) in CASES {
            let line = Line::finished(json!({}));
            line.world(|world| {
                runs.iter().for_each(|(conclusion, jobs)| _ = run(world, conclusion, jobs));
                world.denied.extend((!may_read_checks).then(|| "checks".into()));
            });
            // Without check runs, GitHub must call the pull request clean too, and it counts a replaced run.
            let is_unclean =
                runs.iter().any(|(conclusion, jobs)| ["failure", "cancelled"].contains(conclusion) && !jobs.is_empty());
            let expected = if *expected == MERGES && is_unclean && !may_read_checks { WAITS } else { expected };
            assert_eq!(line.step(3), expected, "{case}; may read checks: {may_read_checks}");
            line.expect(2, &["Hermes: @copilot please fix…"][..usize::from(expected == FAILS)]);
        }
    }
}

#[test]
fn a_failure_stands_within_one_suite_too() {
    for (later, expected) in [("neutral", FAILS), ("skipped", FAILS), ("cancelled", FAILS), ("success", MERGES)] {
        let line = Line::green(json!({}));
        line.world(|world| ["failure", later].map(|result| world.report_check(2, 7, "other-ci", "scan", Some(result))));
        assert_eq!(line.step(3), expected, "{later}");
        line.expect(2, &["Hermes: @copilot please fix…"][..usize::from(expected == FAILS)]);
    }
}

#[test]
fn a_job_that_is_run_again_replaces_its_failure_and_a_namesake_does_not() {
    for (whole_run, expected) in [("success", MERGES), ("failure", FAILS)] {
        let line = Line::finished(json!({}));
        line.world(|world| run(world, whole_run, &["test=failure", "test=success"]));
        assert_eq!(line.step(3), expected);
        line.expect(2, &["Hermes: @copilot please fix…"][..usize::from(expected == FAILS)]);
    }
}

#[test]
fn a_run_for_another_event_is_a_twin_of_a_cancelled_one_and_mends_no_failure() {
    for (on_push, expected) in [("cancelled", MERGES), ("failure", FAILS)] {
        let line = Line::finished(json!({}));
        line.world(|world| {
            run(world, on_push, &[&format!("test={on_push}")]);
            world.ci(2).runs[0].event = "push".into();
            run(world, "success", &["test=success"]);
        });
        assert_eq!(line.step(3), expected);
        line.expect(2, &["Hermes: @copilot please fix…"][..usize::from(expected == FAILS)]);
    }
}

#[test]
fn copilots_own_checks_are_no_success() {
    let arrangements: [fn(&mut World); 2] = [
        |world| world.report_check(2, 7, "copilot-pull-request-reviewer", "review", Some("success")),
        |world| {
            run(world, "success", &["copilot-setup-steps=success"]);
            world.ci(2).runs[0].path = ".github/workflows/copilot-setup-steps.yml".into();
        },
    ];
    for arrange in arrangements {
        let line = Line::finished(json!({}));
        line.world(arrange);
        line.steps(&[(3, WAITS)]);
    }
}

#[test]
fn where_nothing_ran_the_user_is_told_how_to_get_a_run() {
    for (conclusion, problem, fix) in
        [("skipped", "every check was skipped", "ready_for_review"), ("cancelled", "a check was cancelled", "again")]
    {
        let line = Line::finished(json!({}));
        line.world(|world| run(world, conclusion, &[&format!("test={conclusion}")]));
        line.steps(&[(3, WAITS)]);
        assert_has(line.reason(), &[problem]);
        line.steps(&[(90, "needs_human ask_human"), (600, "needs_human")]);
        line.expect(1, &[&needs(problem)]);
        assert_has(line.issue(1).texts()[0], &[fix]);
        line.world(|world| run(world, "success", &["test=success"]));
        line.steps(&[(3, MERGES)]);
    }
}

#[test]
fn jobs_that_skipped_the_draft_get_time_to_start_and_block_nothing_if_ci_is_not_required() {
    let line = Line::finished(json!({"require_ci": false}));
    line.world(|world| run(world, "skipped", &["test=skipped"]));
    line.steps(&[(0, WAITS), (1, MERGES)]);
}

#[test]
fn an_apps_check_that_wants_action_is_named() {
    let line = Line::green(json!({}));
    line.world(|world| world.report_check(2, 7, "dco", "DCO @team", Some("action_required")));
    line.steps(&[(3, "needs_human ask_human"), (600, "needs_human")]);
    assert!(!line.reason().contains("DCO"));
    line.expect(1, &[&needs("a check wants a person's action")]);
    assert_has(line.issue(1).texts()[0], &["`DCO @team`"]);
    line.world(|world| world.report_check(2, 7, "dco", "DCO @team", Some("success")));
    line.steps(&[(3, MERGES)]);
}
