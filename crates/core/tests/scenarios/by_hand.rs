//! What a person reads on their first night.

use crate::harness::*;

#[test]
fn work_that_used_no_tokens_has_a_table_and_no_count() {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    profile.agent().pick();
    profile.agent().spend(0, 0);
    assert_has(profile.run(&["usage"]).1, &["Tokens by model (1)", "0 tokens in all"]);
    profile.agent().hand_off("close", "Done.").ok();
    github.expect(1, &[CLAIMED, "Hermes: closed — Done."]);
}

#[test]
fn a_take_over_says_that_the_claim_moved() {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    profile.agent().pick();
    assert_has(
        profile.run(&["claim", "1", "--take-over"]).1,
        &["acme/widgets#1 moved here from another session: Task 1"],
    );
    assert_has(profile.run(&["claim", "1"]).1, &["already claimed"]);
    github.expect_claimed(&[1]);
}

#[test]
fn a_block_says_how_to_resume_and_the_list_shows_only_its_question() {
    let github = Scenario::with_issues(1);
    let profile = github.profile_with(json!({"paused_label": "waiting"}));
    profile.agent().pick();
    profile.agent().hand_off("block", "Tabs or spaces?").ok();
    let comment = "Hermes: needs a human — Tabs or spaces?\n\nTo resume, answer here and remove the label `waiting`.";
    github.expect(1, &[CLAIMED, comment]);
    assert_eq!(profile.run_json(&["list"])["queues"][0]["issues"][0]["reason"], "Tabs or spaces?");
}

#[test]
fn without_allow_close_only_a_merge_or_a_person_closes_an_issue() {
    let github = Scenario::with_issues(2);
    let profile = github.profile_with(json!({"allow_close": "off"}));
    profile.agent().pick();
    for session in ["s1", ""] {
        let refused = profile.session(session).hand_off("close", "Done.");
        // The claim may move to a caller with no session id only once its session is idle.
        github.pass(600);
        assert_has(refused.fails("invalid_argument"), &["allow_close", "`review`", "`block`"]);
    }
    assert!(github.issue(1).is_open());
    github.world(|world| world.close(1, OWNER));
    profile.agent().hand_off("close", "Merged.").ok();
    profile.run(&["claim", "2"]);
    assert_eq!(profile.run(&["handoff", "close", "By hand."]).0, 0);
    github.expect(1, &[CLAIMED, "Hermes: closed — Merged."]);
    github.expect(2, &[CLAIMED, "Hermes: closed — By hand."]);
}

#[test]
fn a_dry_run_says_so() {
    let github = Scenario::with_issues(1);
    assert!(github.profile().run(&["tick", "--state-only"]).1.starts_with("Dry run: "));
    assert!(!github.profile().run(&["tick"]).1.contains("Dry run"));
}
