//! Pull requests that no comment on the issue names, since their runner died right after opening them.

use crate::rig::*;

on_each_forge!(
    a_redo_is_heard_on_a_pull_request_that_no_comment_names,
    closing_a_pull_request_that_no_comment_names_pauses_its_issue,
    the_report_has_the_merge_of_a_pull_request_that_no_comment_names,
);

/// Has the machine open #2, and takes away all that says so.
fn open_unnamed(rig: &Rig, machine: &Machine) {
    machine.once();
    let claim = rig.see(1).comments.remove(0);
    rig.delete_comments(1);
    rig.comment(1, "hermes-bot", &claim);
}

fn a_redo_is_heard_on_a_pull_request_that_no_comment_names(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("touch part$RUN", json!({}));
    open_unnamed(&rig, &machine);
    rig.say(2, "ann", "/hermes redo\nUse a warning instead.");
    assert_has(machine.once(), &["1 pull request opened"]);

    assert!(!rig.see(2).is_open);
    assert_has(rig.last_prompt(), &["Use a warning instead."]);
    assert_eq!(rig.files(BRANCH), ["part1"]);
}

fn closing_a_pull_request_that_no_comment_names_pauses_its_issue(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("touch part$RUN", json!({}));
    open_unnamed(&rig, &machine);
    rig.close(2);
    machine.once();
    assert!(rig.is_paused(1));
    assert_has(rig.last_posted(1), &["#2 was closed without merging."]);
    assert_eq!(rig.prompts().len(), 1);

    rig.say(1, "ann", "/hermes resume");
    assert_has(machine.once(), &["1 pull request opened"]);
    assert_eq!(rig.files(BRANCH), ["part1"]);
}

fn the_report_has_the_merge_of_a_pull_request_that_no_comment_names(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("touch a", json!({}));
    open_unnamed(&rig, &machine);
    rig.settle(2);
    rig.ci(2, "success");
    assert_has(machine.once(), &["1 merged"]);
    assert_has(rig.machine("true", json!({})).run(&["report"]).1, &["#1 Task 1 · merged by itself in #2"]);
}
