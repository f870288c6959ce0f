//! Bad settings, bad credentials, and a GitHub that refuses, limits, moves or hangs.

use crate::harness::*;

#[test]
fn with_no_repo_everything_names_the_setting_and_github_is_not_called() {
    let github = Scenario::with_issues(1);
    let profile = github.profile_with(json!({"repo": null}));
    let (agent, wanted) = (profile.agent(), "set plugins.entries.hermes-issue-orchestrator.settings.repo");
    let traffic = github.traffic(|| {
        for answer in
            [agent.claim(1), agent.note("x"), agent.hand_off("close", "x"), agent.spend(1, 1), agent.end_turn()]
        {
            assert_eq!(answer["error"], wanted);
            assert_has(answer.fails("repo_not_set"), &["hermes issues setup --repo"]);
        }
        assert_has(profile.slash(""), &[wanted]);
        assert!(agent.hook("pre_llm_call", json!({})).is_null());
    });
    assert_eq!(traffic.requests, 0);

    profile.set("repo", "https://github.com/Acme/Widgets.git");
    assert_eq!(agent.claim(1)["repo"], REPO);
    github.expect_claimed(&[1]);
}

#[test]
fn an_invalid_setting_names_its_key_and_costs_no_tokens() {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    profile.agent().claim(1).ok();
    profile.set("lease_seconds", "soon");
    assert_has(
        profile.agent().note("x").fails("invalid_setting"),
        &["settings.lease_seconds", "\"soon\"", "hermes issues config lease_seconds"],
    );
    profile.agent().spend(10, 4);
    profile.set("lease_seconds", Value::Null);
    assert_eq!(profile.tokens_of(1), (10, 4));
    github.expect_claimed(&[1]);
}

#[test]
fn a_hook_goes_by_the_settings_that_it_is_sent_and_asks_if_they_make_no_sense() {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    profile.session("chat").claim(1).ok();
    let priced = json!({"repo": "acme/widgets", "api_url": github.server.url, "prices": {"m": {"in": 1000, "out": 0}}});
    for settings in [priced.to_string(), "NaN".into(), json!({"lease_seconds": "soon"}).to_string()] {
        let args = json!({"session_id": "chat", "model": "m", "usage": {"prompt_tokens": 1000}});
        let hook = json!({"call": "hook", "name": "post_api_request", "args": args, "settings_json": settings});
        assert_eq!(profile.call(hook), Value::Null);
    }
    assert_has(profile.run(&["usage"]).1, &["$1.00 + 2,000 unpriced tokens"]);
    github.expect_claimed(&[1]);
}

#[test]
fn a_missing_or_mangled_token_is_named_and_a_pasted_one_is_trimmed() {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    for token in [None, Some(" ".into()), Some("abc\r\nx-evil: 1".into()), Some("abc…".into())] {
        profile.state().token = token;
        let refusal = profile.agent().claim(1).fails("missing_token");
        assert!(refusal.contains("hermes issues setup") && !refusal.contains("abc"));
    }
    profile.state().token = Some(format!(" \"{}\"\n", token_of(BOT)));
    profile.agent().claim(1).ok();
    github.expect_claimed(&[1]);
}

#[test]
fn each_refusal_names_its_cause_and_its_fix_and_never_the_token() {
    let html = |status| Effect::Answer { status, headers: vec![], body: "<html><h1>Unicorn!</h1></html>".into() };
    let refusals = [
        (Effect::status(401, &format!("Bad credentials {}", token_of(BOT))), "unauthorized", "--new-token"),
        (
            Effect::status(403, "Resource not accessible").header("x-accepted-github-permissions", "issues=write"),
            "forbidden",
            "issues=write",
        ),
        (Effect::status(403, "Resource not accessible by integration"), "forbidden", "a user's token"),
        (Effect::status(404, "Not Found"), "not_found", "api_url"),
        (Effect::status(410, "Issues are disabled"), "gone", "switched off"),
        (Effect::status(422, "Validation \x1b[31mFailed"), "rejected", "Validation Failed"),
        (Effect::status(500, "Server Error"), "unavailable", "Try again"),
        (html(502), "unavailable", "not JSON"),
        (html(200), "unavailable", "api_url"),
        (Effect::Hang, "unavailable", "did not answer"),
        (Effect::LoseResponse, "unavailable", "cannot reach"),
    ];
    for (effect, code, words) in refusals {
        let github = Scenario::with_issues(1);
        github.always("*", effect);
        let refusal = github.profile().agent().claim(1).fails(code);
        assert!(refusal.contains(words) && !refusal.contains(&token_of(BOT)), "{refusal}");
    }
}

#[test]
fn reads_retry_a_server_error() {
    let github = Scenario::with_issues(1);
    (0..2).for_each(|_| github.once("GET /issues", Effect::status(502, "Bad Gateway")));
    assert_eq!(github.profile().agent().pick(), 1);
    github.expect_claimed(&[1]);
}

#[test]
fn a_renamed_repository_gets_every_write_with_its_method_and_body() {
    let github = Scenario::with_issues(1);
    github.world(|world| world.rename_repo("acme/gadgets"));
    let profile = github.profile();
    profile.agent().pick();
    profile.agent().hand_off("close", "done").ok();
    assert!(!github.issue(1).is_open() && github.issue(1).labels.is_empty());
    assert_has(profile.run(&["doctor"]).1, &["renamed to acme/gadgets"]);
    github.expect(1, &[CLAIMED, "Hermes: closed — done…"]);
}

#[test]
fn the_token_follows_no_redirect_and_no_link_to_another_origin() {
    let (github, elsewhere) = (Scenario::with_issues(1), Scenario::with_issues(1));
    let url = format!("{}/repos/{REPO}/issues", elsewhere.server.url);
    let linked = Effect::Answer { status: 200, headers: vec![], body: json!([]) }
        .header("link", format!("<{url}>; rel=\"next\""));
    for effect in [Effect::status(301, "Moved").header("location", &url), linked] {
        github.once("GET /issues", effect);
        assert_has(github.profile().agent().claim_with(json!({})).fails("forbidden"), &["another host"]);
    }
    assert_eq!(elsewhere.server.connections(), 0);
}

#[test]
fn github_enterprise_has_rest_and_graphql_under_their_own_paths() {
    let github = Scenario::with_issues(0);
    github.world(|world| {
        world.open_by("outsider", "task", &[]);
        world.label(1, OWNER, "agent");
    });
    github
        .profile_with(json!({"api_url": format!("{}/api/v3/", github.server.url), "queue_label": "agent"}))
        .agent()
        .pick();
    assert!(github.world(|world| {
        world.log.iter().all(|request| request.path.starts_with("/api/v3/") || request.path == "Edited")
    }));
    github.expect_claimed(&[1]);
}

#[test]
fn a_rate_limit_is_retried_twice_and_then_closes_github_to_the_whole_profile() {
    let reset = Scenario::with_issues(0).world(|world| world.now().as_second()) + 900;
    let spent = Effect::status(403, "Forbidden").header("x-ratelimit-remaining", 0).header("x-ratelimit-reset", reset);
    let limits = [
        (Effect::status(429, "Too Many Requests"), 3, 6, 60),
        (Effect::status(403, "You have exceeded a secondary rate limit"), 3, 6, 60),
        (Effect::status(429, "x").header("retry-after", 10), 3, 20, 10),
        (Effect::status(403, "x").header("retry-after", 11), 1, 0, 11),
        (spent, 1, 0, 900),
    ];
    for (effect, requests, waited, closed_for) in limits {
        let github = Scenario::with_issues(1);
        let mut profile = github.profile();
        profile.state().clock_ahead = jiff::SignedDuration::from_hours(-3);
        github.always("*", effect);
        let limited = github.traffic(|| {
            let result = profile.agent().claim(1);
            assert!(result["retry_at"].is_string());
            assert_has(result.fails("rate_limited"), &["rate limit"]);
        });
        assert_eq!((limited.requests, limited.seconds), (requests, waited));

        github.mend();
        profile.restart();
        github.pass(closed_for - 1);
        assert_eq!(github.traffic(|| drop(profile.session("b").claim(1).fails("rate_limited"))).requests, 0);
        github.pass(1);
        profile.agent().claim(1).ok();
        github.expect_claimed(&[1]);
    }
}

#[test]
fn a_short_rate_limit_on_a_write_is_waited_out() {
    let github = Scenario::with_issues(1);
    github.once("POST /comments", Effect::status(429, "x").header("retry-after", 1));
    github.profile().agent().claim(1).ok();
    github.expect_claimed(&[1]);
}
