//! The token ledger and the automatic line.

use crate::harness::*;

fn line(tokens: &str) -> String {
    format!("Hermes: Turn finished on this issue. · tokens {tokens}")
}

fn claimed(settings: Value) -> (Scenario, Profile) {
    let github = Scenario::with_issues(2);
    let profile = github.profile_with(settings);
    profile.agent().claim(1).ok();
    (github, profile)
}

#[test]
fn tokens_held_back_by_the_interval_join_the_next_line() {
    let (github, profile) = claimed(json!({}));
    for (wait, input) in [(0, 10), (89, 20), (1, 30)] {
        github.pass(wait);
        profile.agent().spend(input, 4);
        profile.agent().end_turn();
    }
    github.pass(90);
    profile.agent().end_turn();
    github.expect(1, &[CLAIMED, &line("10 in / 4 out"), &line("50 in / 8 out")]);
}

#[test]
fn a_request_counts_once_with_its_cached_tokens_and_its_model() {
    let (github, profile) = claimed(json!({}));
    let usage = json!({
        "input_tokens": 40, "cache_read_tokens": 60, "prompt_tokens": 100, "output_tokens": 7, "reasoning_tokens": 5,
    });
    for (id, usage) in
        [("a", &usage), ("a", &usage), ("b", &Value::Null), ("c", &json!({"prompt_tokens": -5, "output_tokens": "x"}))]
    {
        assert!(
            profile
                .agent()
                .hook("post_api_request", json!({"api_request_id": id, "model": "big", "usage": usage}))
                .is_null()
        );
    }
    assert_eq!(
        profile.run_json(&["usage"])["issues"][0]["models"],
        json!([{"model": "big", "in": 100, "out": 7, "cached": 60}])
    );
    github.expect_claimed(&[1]);
}

#[test]
fn a_token_counts_toward_the_claim_else_the_next_claim_else_the_last_handoff_of_its_turn() {
    let github = Scenario::with_issues(2);
    let profile = github.profile();
    let agent = profile.agent();
    let spend = |turn: &str, input: u64| {
        agent.hook("post_api_request", json!({"turn_id": turn, "usage": {"prompt_tokens": input}}))
    };
    spend("interrupted", 1);
    spend("t1", 10);
    agent.pick();
    spend("t1", 20);
    agent.hand_off("close", "a").ok();
    spend("t1", 100);
    agent.pick();
    agent.hand_off("close", "b").ok();
    spend("t1", 200);
    agent.end_turn();
    spend("t2", 5000);
    agent.end_turn();
    assert_eq!([profile.tokens_of(1), profile.tokens_of(2)], [(30, 0), (300, 0)]);
    github.expect(1, &[CLAIMED, "Hermes: closed — a · tokens 30 in / 0 out"]);
    github.expect(2, &[CLAIMED, "Hermes: closed — b · tokens 100 in / 0 out"]);
}

#[test]
fn totals_survive_a_restart() {
    let (github, mut profile) = claimed(json!({}));
    profile.agent().spend(100, 0);
    profile.restart();
    profile.agent().spend(50, 0);
    assert_eq!(profile.agent().hand_off("close", "x")["tokens"], json!({"in": 150, "out": 0}));
    github.expect(1, &[CLAIMED, "Hermes: closed — x · tokens 150 in / 0 out"]);
}

#[test]
fn subagents_count_toward_their_parents_issue_and_post_no_line() {
    let (github, profile) = claimed(json!({}));
    for (parent, child) in [("s1", "child"), ("child", "grandchild")] {
        profile.session("").hook("subagent_start", json!({"parent_session_id": parent, "child_session_id": child}));
        profile.session(child).spend(10, 1);
        profile.session(child).end_turn();
    }
    profile.session("stranger").spend(500, 5);
    profile.agent().end_turn();
    github.expect(1, &[CLAIMED, &line("20 in / 2 out")]);
}

#[test]
fn no_line_is_posted_when_progress_is_off_or_the_claim_is_not_the_sessions() {
    let (github, profile) = claimed(json!({"progress_enabled": "off", "progress_min_interval_seconds": 0}));
    profile.agent().spend(10, 4);
    let off = github.traffic(|| drop(profile.agent().end_turn()));
    profile.set("progress_enabled", true);
    let stranger = github.traffic(|| drop(profile.session("b").end_turn()));
    assert_eq!((off.requests, stranger.requests), (0, 0));

    profile.session("").end_turn();
    profile.session("b").claim(2).ok();
    profile.agent().spend(1, 1);
    profile.session("").end_turn();
    github.expect(1, &[CLAIMED, &line("10 in / 4 out")]);
    github.expect_claimed(&[2]);
}

#[test]
fn the_replys_first_line_is_scrubbed_before_it_is_cut() {
    let (github, profile) = claimed(json!({"progress_include_reply": true, "progress_min_interval_seconds": 0}));
    let reply = |text: &str| profile.agent().hook("post_llm_call", json!({"assistant_response": text}));
    reply("\n## Asked @alice\nmore");
    reply("Asked @alice");
    reply(&format!("{} ghp_{} and so on", "x".repeat(165), "a".repeat(36)));
    reply("");
    let cut = format!("Hermes: {} [redacted] an… · tokens 0 in / 0 out", "x".repeat(165));
    github.expect(1, &[CLAIMED, "Hermes: Asked @\u{200B}alice · tokens 0 in / 0 out", &cut, &line("0 in / 0 out")]);
}

#[test]
fn a_hook_gives_up_after_three_seconds_and_never_retries() {
    for (effect, seconds) in
        [(Effect::Hang, 3), (Effect::status(429, "slow down"), 0), (Effect::status(500, "oops"), 0)]
    {
        let (github, profile) = claimed(json!({}));
        profile.agent().spend(10, 4);
        github.always("*", effect);
        let traffic = github.traffic(|| drop(profile.agent().end_turn()));
        assert!(traffic.requests <= 1 && traffic.seconds == seconds, "{traffic:?}");
        github.mend();
        github.pass(60);
        profile.agent().spend(1, 1);
        profile.agent().end_turn();
        github.expect(1, &[CLAIMED, &line("11 in / 5 out")]);
    }
}

#[test]
fn a_line_whose_answer_was_lost_is_not_counted_twice() {
    for (lag, lines) in [(0, vec![line("10 in / 4 out"), line("1 in / 1 out")]), (30, vec![line("11 in / 5 out")])] {
        let (github, profile) = claimed(json!({"progress_min_interval_seconds": 0}));
        github.world(|world| world.comment_lag = jiff::SignedDuration::from_secs(lag));
        github.once("POST /comments", Effect::LoseResponse);
        for (input, output, then) in [(10, 4, 5), (1, 1, 100), (0, 0, 0)] {
            profile.agent().spend(input, output);
            profile.agent().end_turn();
            github.pass(then);
        }
        github.expect(1, &[CLAIMED].into_iter().chain(lines.iter().map(String::as_str)).collect::<Vec<_>>());
    }
}

#[test]
fn the_edit_style_keeps_one_comment_through_fifty_turns_a_restart_and_a_lost_response() {
    let (github, mut profile) = claimed(json!({"progress_style": "edit"}));
    for turn in 0..50 {
        match turn {
            20 => profile.restart(),
            30 => github.once("PATCH *", Effect::LoseResponse),
            _ => {}
        }
        profile.agent().spend(10, 2);
        profile.agent().end_turn();
        github.pass(90);
    }
    github.expect(1, &[&format!("{CLAIMED}\n\n{}", line("500 in / 100 out"))]);
}

#[test]
fn each_turn_of_a_holder_starts_with_a_reminder() {
    let (github, profile) = claimed(json!({}));
    let context = profile.agent().hook("pre_llm_call", json!({}))["context"].take();
    assert_eq!(
        context,
        "[issue queue] You hold acme/widgets#1. Report with issue_comment_progress; finish with issue_handoff. issue_claim shows the brief."
    );
    assert!(profile.session("b").hook("pre_llm_call", json!({})).is_null());
    github.expect_claimed(&[1]);
}

#[test]
fn the_hooks_around_tools_stay_local_and_write_nothing() {
    let (github, profile) = claimed(json!({}));
    github.pass(EXPIRY);
    let journal = || std::fs::read(profile.database().with_extension("db-wal")).unwrap();
    let before = journal();
    let traffic = github.traffic(|| {
        for (session, hook) in ["s1", "b", ""]
            .into_iter()
            .flat_map(|session| [(session, "pre_tool_call"), (session, "transform_tool_result")])
        {
            assert!(profile.session(session).hook(hook, json!({})).is_null());
        }
        profile.session("b").hook("pre_llm_call", json!({}));
    });
    assert!(traffic.requests == 0 && journal() == before);
    github.expect_claimed(&[1]);
}
