//! The runner against the forges as they really are: their tokens, their CI and their branch rules.

use std::sync::Arc;

use crate::actions_runner::ActionsRunner;
use crate::rig::*;

on_each_forge!(a_commit_has_the_no_reply_address_of_the_tokens_account, the_agent_gets_a_failed_statuss_description);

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

fn the_agent_gets_a_failed_statuss_description(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("echo $RUN >a", json!({}));
    machine.once();
    rig.report_with(2, "coverage", "failure", "Nothing is covered");
    rig.report_with(2, "coverage", "failure", "62% is covered, and 80% is the target");
    machine.once();
    assert_has(&rig.prompts()[1], &["62% is covered, and 80% is the target"]);
}

#[test]
fn the_agent_gets_the_start_of_each_part_of_an_apps_output() {
    let (rig, github) = Rig::on_github(1);
    let machine = rig.machine("echo $RUN >a", json!({}));
    machine.once();
    let summary = format!("Run with {}. {}", machine.token, "More. ".repeat(10_000));
    github.world(|world| {
        world.report_check(2, 1, "other-ci", "lint", Some("failure"));
        world.ci(2).outputs.insert("lint".into(), ["2 problems".into(), summary, "a:1 is unused".into()]);
    });
    machine.once();
    let prompt = &rig.prompts()[1];
    assert_has(prompt, &["2 problems", "Run with [redacted].", "a:1 is unused"]);
    assert!(prompt.len() < 10_000, "{} bytes", prompt.len());
}

#[test]
fn the_agent_gets_a_jobs_log_with_a_fine_grained_token_and_after_a_rename() {
    let (rig, github, machine) = with_fine_grained_token(true);
    github.world(|world| {
        world.run_workflow(2, 1, "test", Some("failure"));
        world.denied.push("reruns".into());
        world.job_log = "expected 2, got 3".into();
        world.rename_repo("newco/gadgets");
    });
    machine.once();
    assert_has(&rig.prompts()[1], &["expected 2, got 3"]);
}

#[test]
#[ignore = "needs Gitea, which `cargo xtask test` finds or installs"]
fn the_agent_gets_the_log_of_gitea_actions_where_it_can_be_had() {
    // After the first case, a run's number in its repository is no longer its id.
    for (case, is_private, login, links_by_id, has_log) in [
        ("public", false, BOT, false, true),
        ("private, and the owner's token", true, OWNER, false, true),
        ("private, with links as from Gitea 1.26", true, BOT, true, true),
        ("private", true, BOT, false, false),
    ] {
        let gitea = Arc::new(GiteaSite::of_user());
        let rig = Rig::on(gitea.clone(), 1);
        let workflow = "{name: CI, on: pull_request, jobs: {test: {runs-on: host, steps: [{run: make}]}}}";
        rig.commit("main", &format!("mkdir -p .gitea/workflows; echo '{workflow}' >.gitea/workflows/ci.yml"));
        if is_private {
            rig.make_private();
        }
        let mut machine = rig.machine("echo $RUN >a", json!({}));
        machine.token = rig.token_of(login);
        machine.once();
        let actions = ActionsRunner::register(&gitea);
        actions.finish(&actions.next_job(), Err("expected 2, got 3"));
        let statuses = format!("~/statuses/{}", gitea.head_of(2));
        if links_by_id {
            let job = gitea.get("~/actions/jobs")["jobs"][0].take();
            let link = format!("/{}/actions/runs/{}/jobs/{}", gitea.repo, job["run_id"], job["id"]);
            let status = json!({
                "context": "CI / test (pull_request)", "state": "failure", "description": "Failing after 1s",
                "target_url": link,
            });
            gitea.ask(OWNER, &format!("POST {statuses}"), status);
        }
        machine.once();
        let prompt = &rig.prompts()[1];
        assert_has(prompt, &["CI / test (pull_request)", "Failing after"]);
        assert_eq!(prompt.contains("expected 2, got 3"), has_log, "{case}");
    }
}
