//! The runner against the forges as they really are: their tokens, their CI and their branch rules.

use std::sync::Arc;

use crate::rig::*;

on_each_forge!(a_commit_has_the_no_reply_address_of_the_tokens_account);

fn a_commit_has_the_no_reply_address_of_the_tokens_account(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    rig.machine("echo 1 >a", json!({})).once();
    let address = rig.git(&format!("log -1 --format=%ae origin/{BRANCH}"));
    if rig.is_on_gitea() {
        // The server's own name for itself is not the host that we call.
        assert_eq!(address, "hermes-bot@noreply.localhost");
    } else {
        assert!(address.ends_with("+hermes-bot@users.noreply.127.0.0.1"), "{address}");
    }
}

#[test]
#[ignore = "needs Gitea, which `cargo xtask test` finds or installs"]
fn gitea_knows_whose_the_commit_is() {
    let site = Arc::new(GiteaSite::of_user());
    let rig = Rig::on(site.clone(), 1);
    rig.machine("echo 1 >a", json!({})).once();
    assert_eq!(site.get(&format!("~/git/commits/{}", site.head_of(2)))["author"]["login"], BOT);
}

/// As the manual sets it up: a private repository, and a fine-grained token. A person reviews.
fn with_fine_grained_token(require_ci: bool) -> (Rig, Arc<SandboxSite>, Machine) {
    let (rig, github) = Rig::on_github(1);
    rig.make_private();
    let mut machine = rig.machine("echo 1 >a", json!({"review": "human", "require_ci": require_ci}));
    machine.token = fine_grained_token_of(BOT);
    machine.once();
    rig.review(2, OWNER, true);
    rig.pass_time(61);
    (rig, github, machine)
}

#[test]
fn a_fine_grained_token_waits_for_ci_that_has_not_reported_yet() {
    let (rig, github, machine) = with_fine_grained_token(true);
    machine.once();
    rig.expect(1, &[CLAIMED, "Hermes: ready for review…"]);
    assert!(!machine.run(&["doctor"]).1.contains("CI cannot be read"));

    github.world(|world| world.run_workflow(2, 1, "test", Some("success")));
    machine.once();
    assert!(rig.is_merged(2));
}

#[test]
fn a_fine_grained_token_merges_where_there_is_no_ci() {
    let (rig, _, machine) = with_fine_grained_token(false);
    machine.once();
    assert!(rig.is_merged(2));
}

#[test]
fn a_fine_grained_token_never_merges_past_a_check_that_it_cannot_see() {
    let (rig, github, machine) = with_fine_grained_token(false);
    for conclusion in [None, Some("failure")] {
        github.world(|world| world.report_check(2, 1, "other-ci", "lint", conclusion));
        assert_has(machine.once(), &["a check that the token cannot read is not passing"]);
    }
    rig.pass_time(90 * 60);
    machine.once();
    assert_has(rig.last_posted(1), &["CI has not passed in time", "classic token"]);
    assert!(!rig.is_merged(2));
}

#[test]
fn a_person_is_asked_to_use_the_merge_queue_only_after_the_fix_and_the_review() {
    let (rig, github) = Rig::on_github(1);
    github.world(|world| world.repo().has_merge_queue = true);
    let agent = "echo $TASK >>$S/tasks; echo $RUN >a; echo VERDICT: approve";
    let machine = rig.machine(agent, json!({"review": "agent"}));
    for state in ["failure", "success"] {
        machine.once();
        assert!(!rig.posted(1).concat().contains("merge queue"));
        rig.ci(2, state);
    }
    machine.once();
    assert_eq!(std::fs::read_to_string(rig.file("tasks")).unwrap(), "implement\nfix\nreview\n");
    assert_has(rig.last_posted(1), &["the base branch has a merge queue"]);
    assert!(!rig.is_merged(2));
}

#[test]
fn a_pull_request_from_before_a_rename_merges() {
    let (rig, github) = Rig::on_github(1);
    let machine = rig.machine("echo 1 >a", json!({}));
    machine.once();
    rig.edit_body(2, BOT, &rig.see(2).body.replace("Fixes #1", "Fixes acme/widgets#1"));
    assert_has(rig.see(2).body, &["Fixes acme/widgets#1"]);
    github.world(|world| world.rename_repo("newco/gadgets"));
    rig.ci(2, "success");
    machine.once();
    assert!(rig.is_merged(2));
}
