//! Labels that the settings name and the repository lacks.

use crate::harness::*;

#[test]
fn doctor_names_a_label_that_was_renamed_and_fails_if_a_job_depends_on_it() {
    let github = Scenario::with_issues(0);
    github.world(|world| world.open("Task", &["Agent", "p0"]));
    let profile = github.profile_with(json!({"queue_label": "agent", "priority_labels": "p0"}));
    assert!(!profile.run(&["doctor"]).1.contains("has no label"));

    github.world(|world| world.repo().labels = vec!["agents".into(), "urgent".into()]);
    let (code, report) = profile.run(&["doctor"]);
    assert_eq!(code, 0);
    assert_has(report, &["has no label `agent`", "`agents`", "has no label `p0`"]);
    profile.run(&["schedule", "--workdir", "."]);
    assert_eq!(profile.run(&["doctor"]).0, 1);
}

#[test]
fn a_job_whose_queue_loses_its_label_does_not_take_every_issue() {
    let github = Scenario::with_issues(1);
    let profile = github.profile_with(json!({"queue_label": "agent"}));
    profile.run(&["schedule", "--workdir", "."]);
    profile.set("queue_label", "");
    let launched = profile.launch();
    assert!(launched["output"].is_null());
    assert_has(launched["lasting"]["hint"].as_str().unwrap(), &["--all"]);
    assert_eq!([["doctor"], ["schedule"]].map(|command| profile.run(&command).0), [1, 1]);
    assert_eq!(profile.run(&["schedule", "--all"]).0, 0);
    assert_has(profile.launch()["output"].as_str().unwrap(), &["[claim]"]);
}

#[test]
fn labels_match_whether_their_accents_are_composed_or_not() {
    let github = Scenario::with_issues(0);
    github.world(|world| world.open("Paused", &["à faire", "arre\u{302}t"]));
    github.world(|world| world.open("Free", &["à faire"]));
    github.world(|world| world.open("Decomposed on the forge", &["re\u{301}gler"]));
    let profile = github.profile_with(json!({"queue_label": "a\u{300} faire", "paused_label": "arrêt"}));
    assert!(!profile.run(&["doctor"]).1.contains("has no label"));
    assert_eq!(profile.agent().pick(), 2);
    assert_eq!(github.profile_with(json!({"queue_label": "régler"})).agent().pick(), 3);
    github.expect_claimed(&[2, 3]);
}

#[test]
fn doctor_names_hold_labels_that_have_only_a_space_between_them() {
    let github = Scenario::with_issues(0);
    github.world(|world| world.open("Task", &["agent", "wip", "frozen", "merge"]));
    let profile = github.profile_with(json!({"queue_label": "agent"}));
    assert!(!profile.run(&["doctor"]).1.contains("has no label"));
    profile.set("hold_labels", "wip frozen");
    assert_has(profile.run(&["doctor"]).1, &["has no label `wip frozen`", "commas"]);
}
