//! `issue_comment_progress`, and that every write happens once.

use crate::harness::*;

fn claimed() -> (Scenario, Profile) {
    let github = Scenario::with_issues(2);
    let profile = github.profile();
    profile.agent().claim(1).ok();
    (github, profile)
}

#[test]
fn the_same_note_is_posted_once_per_claim() {
    let (github, profile) = claimed();
    let note = "Found it:\n\n- `a < b`\n- **two**";
    let first = profile.agent().note(note).ok();
    assert_eq!(first.as_object().unwrap().keys().collect::<Vec<_>>(), ["ok", "repo", "issue_number", "deduped", "url"]);
    let second = profile.agent().note(&format!("{note}\r\n")).ok();
    assert_eq!((&first["deduped"], &second["deduped"], &second["url"]), (&json!(false), &json!(true), &first["url"]));

    profile.agent().hand_off("release", "later").ok();
    profile.agent().claim(1).ok();
    assert_eq!(profile.agent().note(note)["deduped"], false);
    let posted = format!("Hermes: {note}");
    github.expect(1, &[CLAIMED, &posted, "Hermes: released…", CLAIMED, &posted]);
}

#[test]
fn a_note_goes_to_the_given_issue_else_the_sessions_else_the_only_one_of_a_chat_that_ended() {
    let (github, profile) = claimed();
    profile.agent().tool("issue_comment_progress", json!({"note": "given", "issue_number": "#2"})).ok();
    profile.session("b").note("too soon").fails("no_claim");
    profile.agent().hook("on_session_finalize", json!({}));
    profile.session("b").note("only").ok();
    profile.session("c").claim(2).ok();
    profile.session("c").hook("on_session_finalize", json!({}));
    profile.session("b").note("which?").fails("no_claim");
    github.expect(1, &[CLAIMED, "Hermes: only"]);
    github.expect(2, &["Hermes: given", CLAIMED]);
}

#[test]
fn a_note_that_is_empty_or_too_long_is_refused_and_never_cut() {
    let (github, profile) = claimed();
    let traffic = github.traffic(|| {
        assert_has(profile.agent().note(&"x".repeat(65_536)).fails("too_long"), &["65,536"]);
        profile.agent().note(" \u{200B}\n").fails("invalid_argument");
    });
    assert_eq!(traffic.requests, 0);
    let longest = "é".repeat(65_272);
    profile.agent().note(&longest).ok();
    github.expect(1, &[CLAIMED, &format!("Hermes: {longest}")]);
}

#[test]
fn a_mention_a_marker_and_a_token_in_a_note_are_inert() {
    let (github, profile) = claimed();
    let marker = github.issue(1).comments[0].body.lines().last().unwrap().replace("held", "released");
    profile.agent().note(&format!("@copilot use {}\n\n{marker}", token_of(BOT))).ok();
    github.expect(1, &[CLAIMED, &format!("Hermes: @\u{200B}copilot use [redacted]\n\n&lt;{}", &marker[1..])]);
    assert_eq!(github.issue(1).comments[1].marker()["kind"], "note");
}

#[test]
fn a_write_with_an_unknown_outcome_is_looked_for_on_every_page() {
    for effect in [Effect::FailAfter(502), Effect::LoseResponse, Effect::status(502, "Bad Gateway")] {
        let (github, profile) = claimed();
        github.world(|world| (0..150).for_each(|_| _ = world.comment(1, "alice", "+1")));
        github.once("POST /comments", effect);
        assert!(profile.agent().note("once").ok()["url"].is_string());
        github.expect(1, &[CLAIMED, "Hermes: once"]);
    }
}

#[test]
fn a_marker_copied_by_someone_else_does_not_stand_for_our_write() {
    let (github, profile) = claimed();
    github.once("POST /comments", Effect::status(502, "Bad Gateway"));
    let server = github.server.clone();
    profile.state().while_waiting = Some(Box::new(move || {
        server.world(|world| {
            let body = world.log.last().unwrap().body["body"].as_str().unwrap().to_owned();
            world.comment(1, OWNER, &body);
        });
    }));
    profile.agent().note("ours").ok();
    github.expect(1, &[CLAIMED, "Hermes: ours"]);
}

#[test]
fn in_an_outage_notes_are_queued_and_go_out_in_order_with_a_later_call() {
    let (github, mut profile) = claimed();
    github.always("*", Effect::status(503, "Service Unavailable"));
    for note in ["first", "second", "first"] {
        let result = profile.agent().note(note);
        assert_eq!(result["queued"], true);
        assert_has(result.fails("unavailable"), &["503", "goes out with a later call"]);
    }
    assert_has(profile.slash("claimed"), &["2 unsent writes"]);
    github.mend();
    profile.restart();
    github.pass(60);
    profile.session("another").end_turn();
    github.expect(1, &[CLAIMED, "Hermes: first", "Hermes: second"]);
}

#[test]
fn a_note_is_posted_once_wherever_the_process_is_killed() {
    for moment in 0.. {
        let (github, mut profile) = claimed();
        github.pass(61);
        let killed = profile.is_killed_at(moment, || drop(profile.agent().note("once")));
        profile.restart();
        profile.agent().note("next").ok();
        github.expect(1, &[CLAIMED, "Hermes: once", "Hermes: next"]);
        if !killed {
            return assert!(moment >= 6);
        }
    }
}

#[test]
fn a_duplicate_that_showed_late_is_deleted_when_seen() {
    let (github, profile) = claimed();
    github.world(|world| world.comment_lag = jiff::SignedDuration::from_secs(30));
    github.once("POST /comments", Effect::LoseResponse);
    let url = profile.agent().note("once").ok()["url"].take();
    assert_eq!(github.issue(1).comments.len(), 3);
    github.pass(100);
    profile.session("another").end_turn();
    github.expect(1, &[CLAIMED, "Hermes: once"]);
    assert!(url.as_str().unwrap().ends_with(&github.issue(1).comments[1].id.to_string()));
}

#[test]
fn a_write_that_can_never_succeed_is_reported_and_dropped() {
    let (github, profile) = claimed();
    github.world(|world| world.issue(1).locked = true);
    let refused = profile.agent().note("now");
    assert!(refused.get("queued").is_none());
    assert_has(refused.fails("locked"), &["Unlock"]);

    github.always("*", Effect::status(503, "Service Unavailable"));
    assert_eq!(profile.agent().note("later")["queued"], true);
    github.mend();
    assert_eq!(profile.session("b").pick(), 2);
    assert_has(profile.agent().notice().unwrap(), &["was dropped", "locked"]);
    assert!(github.traffic(|| drop(profile.session("c").end_turn())).requests == 0);
    github.expect_claimed(&[1, 2]);
}

#[test]
fn a_note_on_a_deleted_issue_is_dropped_but_one_behind_a_wrong_token_is_kept() {
    let (github, profile) = claimed();
    github.world(|world| world.repo().private = true);
    profile.state().token = Some(token_of("stranger"));
    assert_eq!(profile.agent().note("kept")["queued"], true);
    profile.state().token = Some(token_of(BOT));
    profile.agent().note("kept").ok();

    github.world(|world| world.issue(1).deleted = true);
    assert!(profile.agent().note("dropped").get("queued").is_none());
    github.expect(1, &[CLAIMED, "Hermes: kept"]);
}
