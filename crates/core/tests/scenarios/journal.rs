//! `hermes issues log`.

use crate::harness::*;

#[test]
fn the_log_says_why_and_a_state_that_repeats_is_one_entry() {
    let github = Scenario::with_issues(2);
    github.world(|world| world.assign(1, OWNER, OWNER));
    let profile = github.profile_with(json!({"progress_enabled": false}));
    profile.agent().pick();
    for _ in 0..5 {
        github.pass(1500);
        profile.agent().spend(1, 1);
        profile.run(&["tick"]);
    }
    profile.agent().hand_off("block", "Is the password hunter2?").ok();

    let skipped = profile.run_json(&["log", "#1"])["entries"].take();
    assert_eq!(skipped.as_array().unwrap().len(), 1);
    let entry = ["kind", "what", "reason", "caller"].map(|key| skipped[0][key].as_str().unwrap());
    assert_eq!(entry, ["decision", "skipped", "it is assigned to maintainer", "chat s1"]);
    let log = profile.run(&["log", "2"]).1;
    assert_has(
        &log,
        &["for renewal: done, 5 times until", "paused: it asked for that", "add label status: pipeline-paused"],
    );
    assert!(!log.contains("hunter2") && !log.contains("sandbox-"), "{log}");
    assert!(!profile.run(&["log", "--since", "10 minutes"]).1.contains("for claim"));
    assert_has(profile.run(&["log", "3"]).1, &["no such entry"]);
    assert_has(profile.run(&["log", "--since", "12"]).1, &["has no unit"]);
    github.expect(2, &[CLAIMED, "Hermes: needs a human…"]);
}

#[test]
fn the_journal_is_pruned_by_size() {
    let github = Scenario::with_issues(0);
    let profile = github.profile();
    profile.run(&["tick"]);
    let database = rusqlite::Connection::open(profile.database()).unwrap();
    let sql = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 25000)
               INSERT INTO journal (at, last_at, host, repo, number, caller, why, change)
               SELECT ?1, ?1, '', '', n, '', '', '' FROM numbers";
    database.execute(sql, [github.world(|world| world.now()).as_millisecond()]).unwrap();
    profile.run(&["tick"]);
    let oldest: u32 = database.query_row("SELECT min(number) FROM journal", [], |row| row.get(0)).unwrap();
    assert_eq!(oldest, 5001);
}
