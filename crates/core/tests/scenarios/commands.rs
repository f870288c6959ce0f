//! `/issues` and `hermes issues …`, as people read them.

use insta::assert_snapshot;

use crate::harness::*;

/// A backlog in the morning: some done, some waiting, much left.
fn morning() -> (Scenario, Profile) {
    let github = Scenario::with_issues(0);
    github.world(|world| {
        for title in [
            "Fix the login redirect",
            "Choose a date format",
            "Add CSV export",
            "修复中文标题的对齐问题",
            "Upgrade the parser",
        ] {
            world.open(title, &[]);
        }
        world.open_by("outsider", "Free \x1b[31mmoney\u{202E}", &[]);
        world.open(&"A very long title ".repeat(10), &[]);
        world.issue(7).blocked_by = vec![5];
        (0..30).for_each(|number| _ = world.open(&format!("Chore {number}"), if number == 29 { &["p0"] } else { &[] }));
    });
    let profile = github.profile_with(json!({"token_budget": 500_000, "priority_labels": "p0"}));
    for (number, tokens, action) in [(1, 120_000, "close"), (2, 30_000, "block"), (3, 64_000, "")] {
        profile.agent().claim(number).ok();
        github.pass(600);
        profile.agent().spend(tokens, tokens / 20);
        if !action.is_empty() {
            profile.agent().hand_off(action, "ISO or local?").ok();
        }
    }
    github.profile_of("hermes-two").agent().claim(4).ok();
    github.pass(120);
    github.expect(1, &[CLAIMED, "Hermes: closed…"]);
    github.expect(2, &[CLAIMED, "Hermes: needs a human…"]);
    github.expect_claimed(&[3, 4]);
    (github, profile)
}

#[test]
fn the_views_answer_at_a_glance() {
    let (github, profile) = morning();
    assert_snapshot!("chat", format!("{}\n\n{}", profile.slash(""), profile.slash("usage")));
    assert_snapshot!("piped", format!("{}\n\n{}", profile.run(&["list"]).1, profile.run(&["usage"]).1));
    assert_eq!(profile.slash(" Queue "), profile.slash(""));
    assert_eq!(github.traffic(|| assert_has(profile.slash("claimed"), &["#3 · Add CSV export"])).requests, 0);
    assert_eq!(profile.run_json(&["list"])["queues"][0]["issues"].as_array().unwrap().len(), 35);

    let on_terminal = |color| {
        profile.call(json!({
            "call": "command", "argv": ["list"], "terminal": {"columns": 100, "color": color},
        }))["stdout"]
            .take()
    };
    assert_eq!(on_terminal(false), profile.run(&["list"]).1);
    assert_has(on_terminal(true).as_str().unwrap(), &["\x1b[33m#2\x1b[0m"]);
}

#[test]
fn in_an_outage_the_list_still_shows_our_claims() {
    let (github, profile) = morning();
    github.always("*", Effect::status(503, "down"));
    assert_has(profile.slash(""), &["#3 · Add CSV export", "503"]);
    assert_eq!(profile.run(&["list"]).0, 1);
}

#[test]
fn help_needs_no_settings() {
    let github = Scenario::with_issues(0);
    let profile = github.profile_with(json!({"repo": null}));
    assert_has(profile.slash("help"), &["/issues claimed"]);
    assert_has(profile.slash("wat"), &["no `wat`", "/issues claimed"]);
    for command in ["doctor", "list", "claimed", "claim", "note", "handoff", "release", "usage", "tick", "schedule"] {
        let (code, help) = profile.run(&[command, "--help"]);
        assert!(code == 0 && help.contains(&format!("Usage: hermes issues {command}")), "{help}");
    }
    let (code, refusal) = profile.run(&["clam"]);
    assert!(code == 2 && refusal.contains("'claim'"), "{refusal}");
}

#[test]
fn a_person_claims_notes_and_hands_off() {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    assert_eq!(
        profile.run(&["claim"]),
        (0, "acme/widgets#1 claimed: Task 1\nhttps://github.example/acme/widgets/issues/1".into())
    );
    assert_eq!(profile.run(&["note", "1"]).0, 1);
    assert_has(profile.run(&["note", "one"]).1, &["acme/widgets#1 noted"]);
    assert_has(profile.run(&["note", "#1", "one"]).1, &["already noted"]);
    assert_has(profile.run(&["handoff", "done", "x"]).1, &["`action` must be one of `close`"]);
    assert_eq!(profile.run_json(&["handoff", "reassign", "1", "Yours.", "--assignee", OWNER])["state"], "reassigned");
    assert_eq!(profile.run_json(&["claim"])["code"], "queue_empty");
    assert_eq!(profile.run(&["claim"]).0, 1);
    github.expect(1, &[CLAIMED, "Hermes: one", "Hermes: reassigned to maintainer…"]);
}

#[test]
fn doctor_gives_each_failure_its_fix() {
    let github = Scenario::with_issues(0);
    let profile = github.profile_with(json!({"progres_style": "x"}));
    let (code, report) = profile.run(&["doctor"]);
    assert_eq!(code, 0);
    assert_has(
        report,
        &[
            "Did you mean `progress_style`?",
            "signed in as hermes-bot",
            "hermes-bot can write issues",
            "of 5000 requests",
        ],
    );
    let fails_with = |words: &str| {
        let (code, report) = profile.run(&["doctor"]);
        assert_eq!(code, 1);
        assert_has(report, &["FAIL", words]);
    };
    github.world(|world| world.repo().writers.clear());
    fails_with("Write role");
    github.world(|world| world.denied.push("issues".into()));
    fails_with("issues=write");
    let mistyped = github.profile_with(json!({"queue_lable": "x"})).run(&["doctor"]);
    assert_eq!(mistyped.0, 1);
    assert_has(mistyped.1, &["rename it to `queue_label`"]);
    profile.set("repo", "acme/wdgets");
    fails_with("hermes issues setup --repo");
    profile.state().token = Some("expired".into());
    fails_with("hermes issues setup --new-token");
}

#[test]
fn a_mistake_is_answered_with_the_setting_or_flag_that_a_person_would_type() {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    profile.set("queues", json!({"site": {"repo": "acme/stie"}}));
    let hint = profile.run_json(&["claim", "--queue", "site"])["hint"].to_string();
    assert_has(&hint, &["Check the repository's", "config --queue site repo OWNER/NAME"]);
    assert_has(profile.run_json(&["claim", "9"])["hint"].to_string(), &["Check the number", "setup --repo"]);
    assert_has(profile.run(&["handoff", "review", "Ready."]).1, &["--pr is missing"]);
    assert_has(profile.run(&["claim", "--queue", "sight"]).1, &["Give --queue as one of: site, default"]);

    assert_has(profile.run(&["schedule", "--all", "--workdir", ".", "--deliver", "telgram"]).1, &["to: telgram"]);
    profile.state().cron_jobs[0]["delivery_error"] = "no delivery target".into();
    assert_has(profile.run(&["doctor"]).1, &["last report: no delivery target", "--deliver TARGET"]);
}

#[test]
fn schedule_wants_a_checkout_and_a_label_and_an_update_keeps_the_rest() {
    let github = Scenario::with_issues(0);
    let profile = github.profile();
    let refused = |argv: &[&str], words| {
        assert_has(profile.run_json(&[&["schedule"], argv].concat()).fails("invalid_argument"), &[words])
    };
    refused(&["--workdir", "."], "--all");
    profile.set("queue_label", "agent");
    refused(&[], "--workdir");
    refused(&["--workdir", "no/such/folder"], "not a folder");
    refused(&["--workdir", ".", "--every", "3"], "such as 3m");
    let first = profile.run_json(&["schedule", "--workdir", ".", "--deliver", "telegram"]).ok();
    assert_eq!((&first["name"], &first["schedule"]), (&json!("issues-default"), &json!("every 3m")));
    let second = profile.run_json(&["schedule", "--every", "Every 1 hour"]).ok();
    assert_eq!(
        [&second["schedule"], &second["deliver"], &second["workdir"]],
        [&json!("every 60m"), &json!("telegram"), &first["workdir"]]
    );
    assert_has(profile.run(&["doctor"]).1, &["issues-default, every 60m", "hermes gateway"]);
    assert_eq!([0, 1].map(|_| profile.run_json(&["schedule", "--remove"])["removed"].take()), [true, false]);
}
