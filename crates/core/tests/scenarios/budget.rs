//! `token_budget`.

use crate::harness::*;

const STOPPED: &str = "Hermes: needs a human — the budget of 10000 tokens is used up. \
    Remove the label `status: pipeline-paused` to start afresh. · tokens 9000 in / 1000 out";

#[test]
fn many_small_calls_bring_one_warning_then_a_pause_and_unpausing_grants_a_fresh_budget() {
    let github = Scenario::with_issues(1);
    let profile = github.profile_with(json!({"token_budget": 10_000}));
    let run = profile.session("cron_j_20270101_000000");
    run.pick();
    let notices: Vec<_> =
        (1..=100).filter_map(|call| (run.spend(90, 10), run.notice()).1.map(|notice| (call, notice))).collect();
    assert_eq!(notices.iter().map(|(call, _)| *call).collect::<Vec<_>>(), [80, 100]);
    assert_has(&notices[0].1, &["8000 of its 10000"]);
    assert_has(&notices[1].1, &["Stop now"]);
    assert_eq!(github.issue(1).labels, [PAUSED]);
    assert_eq!(run.hook("pre_tool_call", json!({}))["action"], "block");
    run.spend(5000, 0);
    run.end_turn();

    let next = profile.session("cron_j_20270101_000300");
    assert!(next.hook("pre_tool_call", json!({})).is_null());
    next.claim_with(json!({})).fails("queue_empty");
    github.world(|world| world.unlabel(1, OWNER, PAUSED));
    next.pick();
    next.spend(7999, 0);
    assert_eq!(next.notice(), None);
    next.spend(1, 0);
    assert!(next.notice().is_some());
    github.expect(1, &[CLAIMED, STOPPED, CLAIMED]);
}

#[test]
fn a_persons_session_is_told_to_stop_but_keeps_its_tools_and_an_outage_only_delays_the_pause() {
    let github = Scenario::with_issues(1);
    let profile = github.profile_with(json!({"token_budget": 10_000}));
    profile.agent().pick();
    github.always("*", Effect::status(503, "down"));
    profile.agent().spend(9000, 1000);
    assert_has(profile.agent().notice().unwrap(), &["Stop now"]);
    assert!(profile.agent().hook("pre_tool_call", json!({})).is_null());
    github.mend();
    profile.agent().end_turn();
    assert_eq!(github.issue(1).labels, [PAUSED]);
    github.expect(1, &[CLAIMED, STOPPED]);
}
