//! Which claim a call with no number means, and what a subagent's claim does to tokens and notices.

use crate::harness::*;

const RUN: &str = "cron_job1_20270101_000001";
const NEXT_RUN: &str = "cron_job1_20270101_000002";

#[test]
fn another_chat_with_no_number_does_not_act_on_a_quiet_sessions_issue() {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    profile.session("a").claim(1).ok();
    github.pass(11 * 60);
    for refused in [profile.session("b").hand_off("close", "Done."), profile.session("b").note("Hello.")] {
        assert_has(refused.fails("no_claim"), &["acme/widgets#1 (another session's)", "issue_number"]);
    }
    github.expect_claimed(&[1]);
}

#[test]
fn a_new_chat_goes_on_only_with_the_claim_of_a_chat_that_has_ended() {
    for (holder, next, goes_on) in [("a", "b", true), (RUN, "b", false), ("", "b", false), ("a", RUN, false)] {
        let github = Scenario::with_issues(1);
        let profile = github.profile();
        profile.session(holder).claim(1).ok();
        profile.session(holder).hook("on_session_finalize", json!({}));
        assert_eq!(profile.session(next).note("Hello.")["ok"], goes_on, "{next} after {holder}");
        github.expect(1, &[CLAIMED, "Hermes: Hello."][..1 + usize::from(goes_on)]);
    }
}

#[test]
fn a_cron_run_means_its_own_jobs_claim_and_no_other_jobs() {
    let github = Scenario::with_issues(2);
    let profile = github.profile();
    profile.session(RUN).claim(1).ok();
    profile.session("a").claim(2).ok();
    profile.session("a").hand_off("release", "No.").ok();
    github.pass(11 * 60);
    profile.session("cron_job2_20270101_000001").note("Not mine.").fails("no_claim");
    profile.session("a").claim(2).ok();
    assert_eq!(profile.session(NEXT_RUN).note("Mine.").ok()["issue_number"], 1);
    github.expect(1, &[CLAIMED, "Hermes: Mine."]);
    github.expect(2, &[CLAIMED, "Hermes: released…", CLAIMED]);
}

#[test]
fn a_person_with_no_number_means_the_only_claim_and_is_shown_them_if_there_are_two() {
    let github = Scenario::with_issues(2);
    let profile = github.profile();
    profile.agent().claim(1).ok();
    assert_eq!(profile.run(&["note", "Looks good."]).0, 0);
    profile.run_json(&["handoff", "close", "Done."]).fails("claim_held");
    profile.run_json(&["claim", "2"]).ok();
    let (exit_code, said) = profile.run(&["handoff", "close", "Done."]);
    assert_eq!(exit_code, 1);
    assert_has(said, &["acme/widgets#1", "acme/widgets#2", "Name the issue"]);
    github.expect(1, &[CLAIMED, "Hermes: Looks good."]);
    github.expect_claimed(&[2]);
}

#[test]
fn subagents_of_a_cron_run_each_get_an_issue_of_their_own() {
    let github = Scenario::with_issues(2);
    let profile = github.profile();
    let run = profile.session(RUN);
    assert_eq!([run.delegate("first").pick(), run.delegate("second").pick()], [1, 2]);
    github.expect_claimed(&[1, 2]);
}

#[test]
fn a_run_that_has_handed_off_its_issue_does_not_mean_another_of_its_job() {
    let github = Scenario::with_issues(2);
    let profile = github.profile();
    profile.session(RUN).claim(1).ok();
    let run = profile.session(NEXT_RUN);
    run.claim(2).ok();
    run.hand_off("release", "No.").ok();
    run.note("One more thing.").fails("no_claim");
    github.expect_claimed(&[1]);
    github.expect(2, &[CLAIMED, "Hermes: released…"]);
}

#[test]
fn a_session_that_events_keep_using_is_stopped_for_one_turn_only() {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    let home = profile.session("home");
    home.hook("pre_llm_call", json!({"platform": "homeassistant"}));
    home.claim(1).ok();
    assert_eq!(profile.run(&["release", "1"]).0, 0);
    home.spend(1, 0);
    assert!(home.stop_order().is_some());
    home.end_turn();
    home.spend(1, 0);
    assert_eq!(home.stop_order(), None);
    github.expect(1, &[CLAIMED, "Hermes: released…"]);
}

#[test]
fn each_subagent_means_the_claim_that_it_made_and_pays_for_it() {
    let github = Scenario::with_issues(2);
    let profile = github.profile();
    let parent = profile.agent();
    parent.spend(1, 0);
    let (first, second) = (parent.delegate("first"), parent.delegate("second"));
    first.spend(10, 0);
    second.spend(200, 0);
    assert_eq!([first.pick(), second.pick()], [1, 2]);
    assert_has(parent.note("Which?").fails("no_claim"), &["#1 (a subagent's)", "#2 (a subagent's)"]);
    first.spend(10, 0);
    second.spend(200, 0);

    assert_eq!(first.hand_off("close", "One.").ok()["issue_number"], 1);
    assert_eq!(first.hand_off("close", "Again.").ok()["deduped"], true);
    first.note("More.").fails("no_claim");
    first.spend(10, 0);
    assert!(!github.issue(1).is_open() && github.issue(2).is_open());
    // What a subagent leaves falls to its parent.
    assert_eq!(parent.hand_off("release", "Two.").ok()["issue_number"], 2);
    parent.end_turn();
    assert_eq!([profile.tokens_of(1), profile.tokens_of(2)], [(31, 0), (400, 0)]);
    github.expect(1, &[CLAIMED, "Hermes: closed — One.…"]);
    github.expect(2, &[CLAIMED, "Hermes: released…"]);
}

#[test]
fn usage_counts_the_subagents_of_a_dead_turn_as_the_ledger_will() {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    let parent = profile.agent();
    let (claimer, idle) = (parent.delegate("claimer"), parent.delegate("idle"));
    claimer.claim(1).ok();
    idle.spend(7, 0);
    github.pass(3601);
    assert_eq!(profile.tokens_of(1), (7, 0));
    // The end of any session settles the turns that have died.
    profile.session("other").hook("on_session_finalize", json!({}));
    assert_eq!(profile.tokens_of(1), (7, 0));
    github.expect_claimed(&[1]);
}

#[test]
fn a_subagent_with_no_claim_means_its_parents_and_never_a_siblings() {
    let github = Scenario::with_issues(2);
    let profile = github.profile();
    let parent = profile.agent();
    let (claimer, helper) = (parent.delegate("claimer"), parent.delegate("helper"));
    claimer.claim(1).ok();
    helper.hand_off("close", "Done.").fails("no_claim");
    assert_eq!(claimer.delegate("claimers own").note("Below.").ok()["issue_number"], 1);
    github.pass(1);
    parent.delegate("started for it").spend(7, 0);
    assert_eq!(profile.tokens_of(1), (7, 0));
    parent.claim(2).ok();
    assert_eq!(helper.note("Helping.").ok()["issue_number"], 2);

    claimer.hand_off("release", "No.").ok();
    claimer.note("And this.").fails("no_claim");
    github.expect(1, &[CLAIMED, "Hermes: Below.", "Hermes: released…"]);
    github.expect(2, &[CLAIMED, "Hermes: Helping."]);
}

#[test]
fn a_paused_cron_run_has_its_tools_refused_and_its_tokens_billed() {
    let github = Scenario::with_issues(2);
    let profile = github.profile();
    let run = profile.session(RUN);
    let helper = run.delegate("helper");
    run.claim(1).ok();
    run.spend(112, 0);
    github.world(|world| world.label(1, OWNER, PAUSED));
    github.pass(61);
    assert_has(run.note("Working.").fails("claim_lost"), &["a person paused it", "call no more tools"]);
    for agent in [run, helper] {
        assert_has(agent.stop_order().unwrap(), &["a person paused it"]);
        agent.spend(27_500, 0);
    }
    assert_eq!(profile.tokens_of(1), (55_112, 0));
    assert_eq!(profile.session(NEXT_RUN).stop_order(), None);
    github.expect_claimed(&[1]);
}

#[test]
fn a_chat_that_loses_its_claim_keeps_its_tools_and_pays_only_for_that_turn() {
    let github = Scenario::with_issues(1);
    let profile = github.profile_with(json!({"progress_enabled": false}));
    let chat = profile.agent();
    chat.claim(1).ok();
    github.world(|world| world.label(1, OWNER, PAUSED));
    github.pass(61);
    chat.note("Working.").fails("claim_lost");
    assert_eq!(chat.stop_order(), None);
    for _turn in 0..2 {
        chat.spend(5, 0);
        chat.end_turn();
    }
    assert_eq!(profile.tokens_of(1), (5, 0));
    github.expect_claimed(&[1]);
}

#[test]
fn one_subagents_loss_neither_stops_nor_confuses_the_other() {
    let github = Scenario::with_issues(2);
    let profile = github.profile();
    let run = profile.session(RUN);
    let (first, second) = (run.delegate("first"), run.delegate("second"));
    first.claim(1).ok();
    second.claim(2).ok();
    assert_eq!(profile.run(&["release", "1"]).0, 0);
    assert_has(first.stop_order().unwrap(), &["acme/widgets#1"]);
    assert_eq!([second.stop_order(), second.notice(), run.stop_order()], [None, None, None]);
    assert_has(run.notice().unwrap(), &["acme/widgets#1 is lost"]);
    second.hand_off("close", "Done.").ok();
    github.expect(1, &[CLAIMED, "Hermes: released…"]);
    github.expect(2, &[CLAIMED, "Hermes: closed…"]);
}
