//! `data.db`: older formats, newer formats, and a file in trouble.

use std::process::{Command, Stdio};
use std::{env, fs};

use rusqlite::Connection;

use crate::harness::*;

#[test]
fn the_python_plugins_database_opens_with_its_claim_and_its_unreported_tokens() {
    for journal_mode in ["WAL", "DELETE"] {
        let github = Scenario::with_issues(2);
        github.world(|world| (world.label(2, BOT, IN_PROGRESS), world.assign(2, BOT, BOT)));
        let profile = github.profile();
        let python = Connection::open(profile.database()).unwrap();
        python.pragma_update(None, "journal_mode", journal_mode).unwrap();
        python.execute_batch(include_str!("python-plugin.sql")).unwrap();
        drop(python);

        assert_eq!(
            profile.slash("claimed"),
            "Held by this profile in acme/widgets (1)\n• #2 · Task 2 · 2h 0m, 1,234 tokens, session old"
        );
        assert_has(profile.slash("usage"), &["#1 · Task 1 · 0 · closed"]);
        profile.session("old").end_turn();
        github.expect(2, &[CLAIMED, "Hermes: Turn finished on this issue. · tokens 1030 in / 204 out"]);
        assert_has(github.profile().agent().claim(2).fails("not_claimable"), &["held by hermes-bot"]);
    }
}

#[test]
fn a_database_of_format_1_opens_with_its_claim_its_tokens_and_its_unsent_writes() {
    let github = Scenario::with_issues(2);
    github.world(|world| (world.label(1, BOT, IN_PROGRESS), world.label(2, BOT, IN_PROGRESS)));
    let profile = github.profile();
    Connection::open(profile.database()).unwrap().execute_batch(include_str!("format-1.sql")).unwrap();
    // Both claims need their comment back, and one hook has time for one.
    for _ in 0..2 {
        github.pass(600);
        profile.agent().end_turn();
    }
    github.expect(1, &[CLAIMED, "Hermes: unsent", "Hermes: Turn finished on this issue. · tokens 5 in / 1 out"]);
    github.expect(2, &[CLAIMED, "Hermes: reassigned to maintainer — yours · tokens 0 in / 0 out"]);
    assert_eq!(profile.tokens_of(1), (15, 5));
}

#[test]
fn a_newer_or_corrupt_database_is_refused_and_left_untouched() {
    let github = Scenario::with_issues(1);
    let (newer, garbage, foreign) = (github.profile(), github.profile(), github.profile());
    Connection::open(newer.database())
        .unwrap()
        .execute_batch("CREATE TABLE future (x); PRAGMA user_version = 99")
        .unwrap();
    Connection::open(foreign.database()).unwrap().execute_batch("CREATE TABLE claims (x)").unwrap();
    fs::write(garbage.database(), "not a database ".repeat(500)).unwrap();
    for (profile, code) in [(newer, "database_too_new"), (garbage, "database_corrupt"), (foreign, "database_corrupt")] {
        let before = fs::read(profile.database()).unwrap();
        assert_has(profile.agent().claim(1).fails(code), &["data.db", "left untouched"]);
        profile.agent().spend(1, 1).fails(code);
        assert!(profile.agent().hook("pre_tool_call", json!({})).is_null());
        assert_eq!(profile.run(&["doctor"]).0, 1);
        assert!(fs::read(profile.database()).unwrap() == before);
    }
}

#[test]
fn a_database_that_cannot_be_written_says_so() {
    let github = Scenario::with_issues(1);
    let mut profile = github.profile();
    profile.slash("claimed");
    profile.restart();
    // SQLite's own read-only mark, since file modes do not stop root.
    let mut bytes = fs::read(profile.database()).unwrap();
    bytes[18] = 3;
    fs::write(profile.database(), bytes).unwrap();
    assert_has(profile.agent().claim(1).fails("database_unwritable"), &["write access"]);
}

#[test]
fn tokens_that_meet_a_busy_database_go_in_with_the_next_call() {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    profile.agent().claim(1).ok();
    let other = Connection::open(profile.database()).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    assert_has(profile.agent().spend(10, 4).fails("busy"), &["data.db is busy"]);
    drop(other);
    profile.agent().spend(1, 1);
    assert_eq!(profile.tokens_of(1), (11, 5));
    github.expect_claimed(&[1]);
}

#[test]
fn the_file_holds_no_token_and_no_reply_and_its_bookkeeping_is_pruned() {
    let github = Scenario::with_issues(1);
    let mut profile = github.profile();
    profile.agent().claim(1).ok();
    profile.agent().note(&token_of(BOT)).ok();
    // The 10,118th request's id is one of those that set off forgetting.
    for calls in [1000, 9200] {
        (0..calls).for_each(|_| drop(profile.agent().spend(1, 0)));
        github.pass(1);
    }
    profile.agent().end_turn();
    profile.agent().hand_off("close", "x").ok();
    profile.restart();
    let stored = String::from_utf8_lossy(&fs::read(profile.database()).unwrap()).into_owned();
    assert!(!stored.contains(&token_of(BOT)) && !stored.contains("Done for now"));

    let database = Connection::open(profile.database()).unwrap();
    let rows =
        |table| database.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get::<_, u32>(0)).unwrap();
    assert_eq!(rows("counted_requests"), 9200);
    github.pass(15 * 24 * 3600);
    profile.agent().hook("on_session_finalize", json!({}));
    assert_eq!(profile.tokens_of(1), (10_200, 0));
    assert_eq!(["counted_requests", "sessions", "writes", "cache", "journal"].map(rows), [0; 5]);
    github.expect(1, &[CLAIMED, "Hermes: [redacted]", "Hermes: Turn finished…", "Hermes: closed…"]);
}

#[test]
fn a_migration_that_is_killed_halfway_loses_nothing() {
    const THIS_TEST: &str = "database::a_migration_that_is_killed_halfway_loses_nothing";
    let github = Scenario::with_issues(2);
    let profile = github.profile();
    // The test starts itself again, as the process to kill.
    if let Ok(folder) = env::var("FOLDER_TO_MIGRATE") {
        let request = json!({"call": "slash", "text": "claimed", "data_dir": folder});
        hermes_issues_core::api::call(request.to_string().as_bytes(), &profile);
        return;
    }

    // So many totals that the migration takes seconds.
    let old = Connection::open(profile.database()).unwrap();
    old.execute_batch(include_str!("format-1.sql")).unwrap();
    old.execute_batch(
        "WITH RECURSIVE numbers(n) AS (SELECT 1000 UNION ALL SELECT n + 1 FROM numbers WHERE n < 300999)
         INSERT INTO usage SELECT 'acme/widgets', n, 'bulk', 1, 0, 0 FROM numbers;
         PRAGMA journal_mode = WAL",
    )
    .unwrap();
    drop(old);

    let mut migrating = Command::new(env::current_exe().unwrap())
        .args(["--exact", THIS_TEST])
        .env("FOLDER_TO_MIGRATE", profile.database().parent().unwrap())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let log = profile.database().with_extension("db-wal");
    while !fs::metadata(&log).is_ok_and(|log| log.len() > 100_000) {
        assert!(migrating.try_wait().unwrap().is_none(), "the migration ended before it could be killed");
        std::thread::yield_now();
    }
    migrating.kill().unwrap();
    migrating.wait().unwrap();

    let ask =
        |sql| Connection::open(profile.database()).unwrap().query_row(sql, [], |row| row.get::<_, u32>(0)).unwrap();
    assert_eq!(ask("PRAGMA user_version"), 1);
    let claims = profile.run_json(&["claimed"])["claims"].take();
    assert_eq!(ask("PRAGMA user_version"), 2);
    assert_eq!(ask("SELECT sum(input) FROM usage WHERE model = 'bulk'"), 300_000);
    assert_eq!([&claims[0]["unsent_writes"], &claims[1]["unsent_writes"]], [1, 1]);
    assert_eq!(claims[0]["tokens"], json!({"in": 15, "out": 5}));
}

#[test]
fn what_is_kept_about_one_forge_is_not_taken_for_anothers() {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    profile.agent().claim(1).ok();
    profile.agent().spend(10, 4);

    profile.set("api_url", "http://127.0.0.1:1");
    assert_eq!(profile.slash("claimed"), "This profile holds no issue.");
    assert_eq!(profile.slash("usage"), "No issue has been claimed yet.");
    profile.agent().hand_off("close", "Done.").fails("no_claim");

    profile.set("api_url", "not a URL");
    profile.agent().spend(1, 1).fails("invalid_setting");
    profile.set("api_url", github.server.url.as_str());
    assert_eq!(profile.tokens_of(1), (11, 5));
    github.expect_claimed(&[1]);
}

#[test]
fn an_upgrade_under_a_mistyped_address_loses_no_claim() {
    let github = Scenario::with_issues(2);
    let profile = github.profile_with(json!({"api_url": "http://127.0.0.1:1"}));
    Connection::open(profile.database()).unwrap().execute_batch(include_str!("format-1.sql")).unwrap();
    assert_has(profile.slash("claimed"), &["(2)"]);
    profile.set("api_url", github.server.url.as_str());
    assert_has(profile.slash("claimed"), &["(2)"]);
    assert_eq!(profile.tokens_of(1), (15, 5));
}
