//! Ticks, cron runs and attempts.

use crate::harness::*;

const EXHAUSTED: &str = "Hermes: needs a human — 3 unattended attempts did not finish this issue. \
    Remove the label `status: pipeline-paused` to start afresh.…";
const ASLEEP: &str = "Nothing to do in acme/widgets.\n{\"wakeAgent\": false}";

fn scheduled(github: &Scenario) -> Profile {
    let profile = github.profile();
    assert_eq!(profile.run(&["schedule", "--all", "--workdir", "."]).0, 0);
    profile
}

fn launch(profile: &Profile) -> Value {
    profile.call(json!({"call": "launch", "queue": "default"}))
}

fn run_id(run: u32) -> String {
    format!("cron_job1_20270101_{run:06}")
}

#[test]
fn an_issue_that_three_runs_leave_unfinished_is_paused_and_unpausing_starts_the_count_again() {
    let github = Scenario::with_issues(1);
    let profile = scheduled(&github);
    for round in [0, 10] {
        for run in 0..3 {
            assert_has(
                launch(&profile)["output"].as_str().unwrap(),
                &[if run == 0 { "[claim]" } else { "[resume]" }, "\"issue_number\":1"],
            );
            assert_eq!(profile.session(&run_id(round + run)).pick(), 1);
            assert_eq!(github.issue(1).comments.last().unwrap().marker()["attempts"], run);
        }
        assert_eq!(launch(&profile)["output"], ASLEEP);
        assert_eq!(github.issue(1).labels, [PAUSED]);
        github.world(|world| world.unlabel(1, OWNER, PAUSED));
    }
    github.expect(1, &[CLAIMED, EXHAUSTED, CLAIMED, EXHAUSTED]);
}

#[test]
fn a_cron_runs_release_is_an_attempt_and_a_persons_is_not() {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    let states = [run_id(1), "s1".into(), "s1".into(), run_id(2), run_id(3)].map(|id| {
        profile.session(&id).pick();
        profile.session(&id).hand_off("release", "Too hard.").ok()["state"].take()
    });
    assert_eq!(states, ["released", "released", "released", "released", "blocked"]);
    assert_has(github.issue(1).texts().pop().unwrap(), &["Too hard."]);
    github.expect(1, &[[CLAIMED, "Hermes: released…"].repeat(4), vec![CLAIMED, EXHAUSTED]].concat());
}

#[test]
fn takeovers_are_attempts_across_machines_until_a_person_unpauses() {
    let github = Scenario::with_issues(2);
    for _ in 0..3 {
        assert_eq!(github.profile().agent().pick(), 1);
        github.pass(EXPIRY);
    }
    assert!(
        github
            .traffic(|| assert_has(github.profile().run(&["tick", "--state-only"]).1, &["Issue #2"]))
            .writes
            .is_empty()
    );
    assert_eq!(github.profile().agent().pick(), 2);
    assert_eq!((github.issue(1).labels, github.issue(1).assignees), (vec![PAUSED.to_owned()], vec![]));
    github.expect(1, &[CLAIMED, CLAIMED, CLAIMED, CLAIMED, EXHAUSTED]);

    github.pass(EXPIRY);
    github.world(|world| (world.label(2, OWNER, PAUSED), world.unlabel(2, OWNER, PAUSED)));
    assert_eq!(github.profile().agent().pick(), 2);
    assert_eq!(github.issue(2).comments[1].marker()["attempts"], 0);
    github.expect(2, &[CLAIMED, CLAIMED]);
}

#[test]
fn a_run_that_met_a_rate_limit_is_no_attempt_and_nothing_is_called_before_the_reset() {
    let github = Scenario::with_issues(1);
    let profile = scheduled(&github);
    profile.session(&run_id(1)).pick();
    github.once("*", Effect::status(429, "x").header("retry-after", 600));
    profile.session(&run_id(1)).note("half way").fails("rate_limited");
    assert_eq!(github.traffic(|| assert_eq!(launch(&profile)["passing"]["code"], "rate_limited")).requests, 0);
    github.pass(600);
    assert_has(launch(&profile)["output"].as_str().unwrap(), &["[resume]"]);
    assert_eq!(github.issue(1).comments[0].marker()["attempts"], 0);
    github.expect(1, &[CLAIMED, "Hermes: half way"]);
}

#[test]
fn a_tick_by_hand_leaves_a_run_that_is_at_work_alone() {
    let github = Scenario::with_issues(1);
    let profile = scheduled(&github);
    profile.session(&run_id(1)).pick();
    assert_eq!(profile.run(&["tick"]).1, ASLEEP);
    profile.session(&run_id(1)).note("mine").ok();
    github.expect(1, &[CLAIMED, "Hermes: mine"]);
}

#[test]
fn a_claim_left_on_an_issue_that_was_closed_is_tidied_without_the_model() {
    let github = Scenario::with_issues(1);
    let profile = scheduled(&github);
    profile.session(&run_id(1)).pick();
    github.world(|world| world.close(1, OWNER));
    assert_eq!(launch(&profile)["output"], ASLEEP);
    assert!(github.issue(1).labels.is_empty());
    github.expect(1, &[CLAIMED, "Hermes: closed — the issue was closed while it was claimed.…"]);
}

#[test]
fn an_outsiders_edit_between_two_runs_pauses_the_issue() {
    let github = Scenario::with_issues(0);
    github.world(|world| (world.open_by("outsider", "task", &[]), world.label(1, OWNER, "agent")));
    let profile = scheduled(&github);
    profile.set("queue_label", "agent");
    profile.session(&run_id(1)).pick();
    github.world(|world| world.edit_body(1, "something else"));
    assert_eq!(launch(&profile)["output"], ASLEEP);
    github.expect(1, &[CLAIMED, "Hermes: needs a human — its author has no write access…"]);
}

#[test]
fn a_tick_prints_no_issue_text_and_an_idle_one_uses_no_quota() {
    let github = Scenario::with_issues(1);
    let profile = scheduled(&github);
    let expected = json!({"queue": "default", "repo": REPO, "wakeAgent": true,
        "issues": [{"number": 1, "state": "queued", "pr": null, "action": "claim", "reason": "next in the queue"}]});
    assert_eq!(profile.run_json(&["tick"]), expected);
    assert!(!launch(&profile).to_string().contains("Task 1"));
    github.profile().agent().pick();
    launch(&profile);
    assert_eq!(github.traffic(|| assert_eq!(launch(&profile)["output"], ASLEEP)).quota, 0);
    github.expect_claimed(&[1]);
}

#[test]
fn an_outsiders_edit_during_a_run_does_not_reach_that_run_either() {
    let github = Scenario::with_issues(0);
    github.world(|world| (world.open_by("outsider", "task", &[]), world.label(1, OWNER, "agent")));
    let profile = github.profile_with(json!({"queue_label": "agent"}));
    profile.session(&run_id(1)).pick();
    github.world(|world| world.edit_body(1, "something else"));
    profile.session(&run_id(1)).claim(1).fails("not_claimable");
    github.expect(1, &[CLAIMED, "Hermes: needs a human — its author has no write access…"]);
}

#[test]
fn a_resumed_run_that_never_claims_is_an_attempt_and_one_that_never_reaches_the_model_is_not() {
    let github = Scenario::with_issues(1);
    let profile = scheduled(&github);
    profile.session(&run_id(0)).pick();
    for run in 1..3 {
        (0..3).for_each(|_| assert_has(launch(&profile)["output"].as_str().unwrap(), &["[resume]"]));
        profile.session(&run_id(run)).spend(100, 1);
    }
    assert_eq!(launch(&profile)["output"], ASLEEP);
    assert_eq!(profile.tokens_of(1), (200, 2));
    github.expect(1, &[CLAIMED, EXHAUSTED]);
}

#[test]
fn a_run_cannot_reassign_to_the_tokens_own_user() {
    let github = Scenario::with_issues(1);
    let (profile, run) = (github.profile(), run_id(1));
    profile.session(&run).pick();
    let refused = profile.session(&run).hand_off_with(json!({"action": "reassign", "summary": "x", "assignee": BOT}));
    assert_has(refused.fails("invalid_argument"), &["`block`"]);
    github.expect_claimed(&[1]);
}

#[test]
fn a_token_that_cannot_write_is_a_lasting_error_until_it_can() {
    let github = Scenario::with_issues(1);
    let profile = scheduled(&github);
    github.always("POST *", Effect::status(403, "Resource not accessible by personal access token"));
    profile.session(&run_id(1)).claim(1).fails("forbidden");
    for _ in 0..3 {
        let launched = launch(&profile);
        assert_eq!((&launched["output"], &launched["lasting"]["code"]), (&Value::Null, &json!("forbidden")));
        github.pass(23 * 3600);
    }
    github.mend();
    assert_has(launch(&profile)["output"].as_str().unwrap(), &["[claim]"]);
    assert!(github.traffic(|| drop(launch(&profile))).writes.is_empty());
}

#[test]
fn an_issue_that_takes_no_comments_wakes_nobody_until_it_is_unlocked() {
    let github = Scenario::with_issues(1);
    let profile = scheduled(&github);
    github.world(|world| world.issue(1).locked = true);
    profile.session(&run_id(1)).claim(1).fails("locked");
    assert_eq!(launch(&profile)["output"], ASLEEP);
    assert_has(profile.slash(""), &["closed to comments"]);
    github.world(|world| world.issue(1).locked = false);
    assert_has(launch(&profile)["output"].as_str().unwrap(), &["[claim]"]);
}

#[test]
fn a_left_claim_on_a_locked_issue_does_not_hold_up_the_queue() {
    for is_closed in [true, false] {
        let github = Scenario::with_issues(2);
        let profile = scheduled(&github);
        profile.session(&run_id(1)).pick();
        github.world(|world| (is_closed.then(|| world.close(1, OWNER)), world.issue(1).locked = true));
        github.pass(EXPIRY);
        assert_has(launch(&profile)["output"].as_str().unwrap(), &["[claim]"]);
        assert_eq!(profile.session(&run_id(2)).pick(), 2);
        github.expect_claimed(&[1, 2]);
    }
}
