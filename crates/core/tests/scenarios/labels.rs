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
