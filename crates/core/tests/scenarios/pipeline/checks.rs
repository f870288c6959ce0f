//! The CI verdict, and fix rounds.

use super::*;

fn other_apps_check(world: &mut World, id: u64, name: &str, conclusion: &str) {
    world.ci(2).checks.push(Check {
        id,
        suite: id,
        app: "other-ci".into(),
        name: name.into(),
        conclusion: Some(conclusion.into()),
    });
}

fn run(world: &mut World, workflow: u64, conclusion: &str) {
    world.run_workflow(2, workflow, "test", Some(conclusion).filter(|conclusion| *conclusion != "running"));
}

fn status(world: &mut World, state: &str) {
    world.ci(2).statuses.push(("legacy".into(), state.into()));
}

#[test]
fn what_passes_what_waits_and_what_fails() {
    let (passes, waits, fails, unreadable) = ("merging merge", "waiting_ci", "fixing ask_fix", "needs_human ask_human");
    type Arrange = fn(&mut World);
    let cases: &[(&str, Arrange, &str)] = &[
        ("no checks", |_| {}, waits),
        ("only Copilot's own run", |w| run(w, 0, "success"), waits),
        ("all pending", |w| run(w, 1, "running"), waits),
        ("an unknown conclusion", |w| _ = (run(w, 1, "stale"), w.ci(2).checks.pop()), waits),
        ("skipped and neutral", |w| _ = (run(w, 1, "skipped"), run(w, 2, "neutral")), waits),
        ("a status alone", |w| status(w, "success"), passes),
        ("a pending status", |w| _ = (run(w, 1, "success"), status(w, "pending")), waits),
        ("a failed status", |w| _ = (run(w, 1, "success"), status(w, "error")), fails),
        (
            "a required check that is missing",
            |w| _ = (run(w, 1, "success"), w.repo().required_checks.push("e2e".into())),
            waits,
        ),
        ("one name in two workflows", |w| _ = (run(w, 1, "failure"), run(w, 2, "success")), fails),
        ("a superseded run", |w| _ = (run(w, 1, "cancelled"), run(w, 1, "success")), passes),
        ("a newer run that fails", |w| _ = (run(w, 1, "success"), run(w, 1, "timed_out")), fails),
        (
            "one name in two suites of an app",
            |w| _ = (other_apps_check(w, 1, "lint", "failure"), other_apps_check(w, 2, "lint", "success")),
            passes,
        ),
        (
            "a re-run whose checks have vanished",
            |w| _ = (run(w, 1, "success"), run(w, 2, "running"), w.ci(2).checks.pop()),
            waits,
        ),
        ("a workflow that could not start", |w| _ = (run(w, 1, "startup_failure"), w.ci(2).checks.pop()), fails),
        (
            "a failure on page two",
            |w| {
                (1..=150).for_each(|id| {
                    other_apps_check(w, id, &id.to_string(), if id == 150 { "failure" } else { "success" })
                })
            },
            fails,
        ),
        (
            "a failed status on page two",
            |w| {
                w.ci(2).statuses.extend((1..=300).map(|id| (id.to_string(), "success".into())));
                w.ci(2).statuses[150].1 = "failure".into();
            },
            fails,
        ),
        (
            "no check runs for this token, and clean",
            |w| _ = (run(w, 1, "success"), w.denied.push("checks".into())),
            passes,
        ),
        (
            "no check runs, and one hidden fails",
            |w| _ = (run(w, 1, "success"), other_apps_check(w, 1, "x", "failure"), w.denied.push("checks".into())),
            waits,
        ),
        ("no check runs, and nothing else", |w| w.denied.push("checks".into()), waits),
        (
            "no workflow runs for this token",
            |w| _ = (run(w, 1, "success"), w.denied.push("actions".into())),
            unreadable,
        ),
        ("no statuses for this token", |w| _ = (run(w, 1, "success"), w.denied.push("statuses".into())), unreadable),
    ];
    for (case, arrange, expected) in cases {
        let line = Line::finished(json!({}));
        line.world(arrange);
        assert_eq!(line.step(3), *expected, "{case}");
        line.expect(1, &[&*needs("CI cannot be read")][..usize::from(*expected == unreadable)]);
        line.expect(2, &["Hermes: @copilot please fix…"][..usize::from(*expected == fails)]);
    }
}

#[test]
fn no_checks_at_all_ends_with_a_person_unless_ci_is_not_required() {
    let line = Line::finished(json!({}));
    line.steps(&[(89, "waiting_ci"), (1, "needs_human ask_human"), (600, "needs_human")]);
    line.world(|world| run(world, 1, "success"));
    line.steps(&[(3, "merging merge")]);
    line.expect(1, &[&needs("CI has not passed in time (#2 at")]);

    let line = Line::finished(json!({"require_ci": "no"}));
    line.world(|world| run(world, 1, "running"));
    line.steps(&[(3, "waiting_ci")]);
    line.world(|world| *world.ci(2) = Default::default());
    line.steps(&[(3, "merging merge")]);
}

#[test]
fn workflows_that_await_approval_are_reported_and_never_released() {
    let line = Line::new(json!({"require_ci": false}));
    line.world(|world| world.repo().holds_workflows = true);
    line.steps(&[(0, "queued assign"), (10, "needs_human ask_human"), (600, "needs_human")]);
    line.world(|world| run(world, 1, "success"));
    line.steps(&[(3, "waiting_ci mark_ready")]);
    line.expect(1, &[&needs("workflows await approval")]);
}

#[test]
fn copilot_is_asked_once_by_name_and_mends_the_check() {
    let line = Line::scripted(json!({}), &[Attempt::BreaksCi], &[]);
    line.steps(&[
        (0, "queued assign"),
        (10, "fixing ask_fix"),
        (0, "fixing"),
        (3, "fixing"),
        (6, "waiting_ci mark_ready"),
        (3, "merging merge"),
    ]);
    line.expect(2, &["Hermes: @copilot please fix these failing checks (round 1 of 2):\n\n- `test`"]);
}

#[test]
fn a_checks_name_stays_text() {
    let line = Line::finished(json!({}));
    line.world(|world| world.run_workflow(2, 1, "`\n@team <!-- x", Some("failure")));
    assert!(!line.tick().to_string().contains("team"));
    line.expect(2, &["Hermes: @copilot please fix these failing checks (round 1 of 2):\n\n- `' @team <!-- x`"]);
}

#[test]
fn a_fix_that_pushes_nothing_or_never_comes_uses_its_round_and_unpausing_grants_new_ones() {
    for (fix, takes) in [(Fix::PushesNothing, 6), (Fix::BreaksCi, 10), (Fix::Silent, 90), (Fix::Stalls, 91)] {
        let line = Line::scripted(json!({}), &[Attempt::BreaksCi], &[fix, fix]);
        line.steps(&[
            (0, "queued assign"),
            (10, "fixing ask_fix"),
            (4, "fixing"),
            (takes - 4, "fixing ask_fix"),
            (takes, "paused pause"),
        ]);
        line.world(|world| world.unlabel(1, OWNER, PAUSED));
        line.steps(&[(0, "fixing ask_fix")]);
        line.expect(1, &["Hermes: paused — Copilot's fix rounds are used up (#2).…"]);
        line.expect(2, &["Hermes: @copilot…"; 3]);
    }
}

#[test]
fn a_conflict_is_copilots_to_mend_and_a_cause_that_goes_away_ends_the_wait() {
    let line = Line::green(json!({}));
    line.world(|world| (world.pull(2).conflicts = true, world.script_copilot(1, &[], &[Fix::Silent])));
    line.steps(&[(3, "fixing ask_fix"), (3, "fixing")]);
    line.world(|world| world.pull(2).conflicts = false);
    line.steps(&[(3, "merging merge")]);
    line.expect(2, &["Hermes: @copilot please resolve the conflicts with the base branch (round 1 of 2)."]);
}
