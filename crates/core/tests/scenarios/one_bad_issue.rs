//! An issue that fails, hangs or is busy holds up no other.

use std::sync::Arc;

use rusqlite::Connection;

use crate::harness::*;

const POSTS_ON_1: &str = "POST /issues/1/comments";

fn scheduled(github: &Scenario) -> Profile {
    let profile = github.profile();
    assert_eq!(profile.run(&["schedule", "--all", "--workdir", "."]).0, 0);
    profile
}

/// One tick and, if it wakes the model, a run that makes the first call that it is told to and closes what it gets.
fn tick_and_work(profile: &Profile, run: u32) -> Value {
    let launched = profile.launch();
    let output = launched["output"].as_str().unwrap_or_default();
    if let Some(order) = output.lines().find_map(|line| line.strip_prefix("Call issue_claim with ")) {
        let id = format!("cron_job1_20270101_{run:06}");
        let run = profile.session(&id);
        run.spend(1, 0);
        if run.claim_with(serde_json::from_str(order.trim_end_matches('.')).unwrap())["ok"] == true {
            run.hand_off("close", "Done.");
        }
        run.end_turn();
    }
    launched
}

#[test]
fn a_stuck_note_holds_up_no_claim_note_or_handoff_of_another_issue() {
    for status in [500, 403] {
        let github = Scenario::with_issues(2);
        let profile = github.profile();
        profile.session("a").claim(1).ok();
        github.always(POSTS_ON_1, Effect::status(status, "No"));
        assert_eq!(profile.session("a").note("Stuck.")["queued"], true);
        let other = profile.session("b");
        let traffic = github.traffic(|| {
            other.claim(2).ok();
            other.note("Fine.").ok();
            other.hand_off("close", "Done.").ok();
        });
        assert!(traffic.seconds <= 4, "{traffic:?}");

        github.mend();
        github.pass(15 * 60);
        other.end_turn();
        github.expect(1, &[CLAIMED, "Hermes: Stuck."]);
        github.expect(2, &[CLAIMED, "Hermes: Fine.", "Hermes: closed — Done."]);
    }
}

#[test]
fn auto_pick_moves_on_from_one_issue_that_fails_and_stops_at_two() {
    for (on, status) in [(POSTS_ON_1, 500), (POSTS_ON_1, 403), (POSTS_ON_1, 422), ("GET /issues/1/comments", 502)] {
        let github = Scenario::with_issues(2);
        github.always(on, Effect::status(status, "No"));
        assert_eq!(github.profile().agent().pick(), 2, "{on} {status}");
        github.expect_claimed(&[2]);
    }
    let github = Scenario::with_issues(9);
    github.always("POST /comments", Effect::status(500, "No"));
    let traffic = github.traffic(|| drop(github.profile().agent().claim_with(json!({})).fails("unavailable")));
    assert_eq!(traffic.writes.len(), 2 * 3, "{traffic:?}");
}

#[test]
fn a_cron_job_works_through_the_queue_and_tells_of_the_bad_issue_after_a_day() {
    for was_claimed in [false, true] {
        let github = Scenario::with_issues(3);
        let profile = scheduled(&github);
        let first_run = profile.session("cron_job1_20270101_000000");
        if was_claimed {
            first_run.claim(1).ok();
        }
        github.always(POSTS_ON_1, Effect::status(500, "Server Error"));
        if was_claimed {
            first_run.note("Stuck.").fails("unavailable");
        }
        for run in 1..=4 {
            github.pass(180);
            tick_and_work(&profile, run);
        }
        assert!(!github.issue(2).is_open() && !github.issue(3).is_open());
        assert_eq!(profile.run(&["doctor"]).0, 0);

        let mut told = Vec::new();
        for run in 5..=54 {
            github.pass(1800);
            let launched = tick_and_work(&profile, run);
            assert!(launched["lasting"].is_null(), "{launched}");
            let output = launched["output"].as_str().unwrap_or_default();
            told.extend(output.lines().filter(|line| line.starts_with("Tell the user")).map(str::to_owned));
        }
        assert_eq!(told.len(), 1);
        assert_has(&told[0], &["issue #1 of acme/widgets for over a day"]);
        let (exit_code, said) = profile.run(&["doctor"]);
        assert_eq!(exit_code, 1);
        assert_has(said, &["acme/widgets#1 has been failing for 1d", "500", "release 1 --force"]);

        github.mend();
        github.pass(1800);
        tick_and_work(&profile, 55);
        assert_eq!(profile.run(&["doctor"]).0, 0);
        let before: &[&str] = if was_claimed { &[CLAIMED, "Hermes: Stuck."] } else { &[CLAIMED] };
        github.expect(1, &[before, &["Hermes: closed…"]].concat());
        github.expect(2, &[CLAIMED, "Hermes: closed…"]);
        github.expect(3, &[CLAIMED, "Hermes: closed…"]);
    }
}

#[test]
fn a_claim_that_cannot_be_resumed_is_set_aside_and_pays_for_no_other_run() {
    let github = Scenario::with_issues(2);
    let profile = scheduled(&github);
    profile.session("cron_job1_20270101_000000").claim(1).ok();
    github.always("GET /issues/1/comments", Effect::status(500, "Server Error"));
    let launched = tick_and_work(&profile, 1);
    assert_has(launched["output"].as_str().unwrap(), &["Issue #2: queued", "Issue #1: failing"]);
    assert_eq!([profile.tokens_of(1), profile.tokens_of(2)], [(0, 0), (1, 0)]);
    github.expect_claimed(&[1]);
    github.expect(2, &[CLAIMED, "Hermes: closed…"]);
}

#[test]
fn a_claim_that_keeps_failing_is_a_ticks_error_once_and_is_forgotten_when_it_ends() {
    let github = Scenario::with_issues(1);
    let profile = scheduled(&github);
    profile.session("cron_job1_20270101_000000").claim(1).ok();
    github.always("GET /issues/1", Effect::status(403, "No"));
    let mut errors = 0;
    // Twice a day, so that each failure is long after the last.
    for _ in 0..3 {
        errors += usize::from(!profile.launch()["lasting"].is_null());
        github.pass(12 * 3600);
    }
    assert_eq!(errors, 1);
    assert_eq!(profile.run(&["doctor"]).0, 1);

    github.mend();
    github.world(|world| world.label(1, OWNER, PAUSED));
    profile.launch();
    assert_eq!(profile.run(&["doctor"]).0, 0);
    github.expect_claimed(&[1]);
}

#[test]
fn a_claim_that_uses_up_a_hooks_time_does_not_keep_another_from_being_checked() {
    let github = Scenario::with_issues(2);
    let profile = github.profile();
    let run = profile.session("cron_job1_20270101_000000");
    let (first, second) = (run.delegate("first"), run.delegate("second"));
    first.claim(1).ok();
    second.claim(2).ok();
    github
        .always("GET /issues/2/comments", Effect::meanwhile(|world| world.advance(jiff::SignedDuration::from_secs(3))));
    github.world(|world| world.label(1, OWNER, PAUSED));
    github.pass(60);
    first.spend(1, 0);
    first.spend(1, 0);
    assert_has(first.stop_order().unwrap(), &["a person paused it"]);
    github.expect_claimed(&[1, 2]);
}

#[test]
fn the_list_shows_the_other_issues_when_one_cannot_be_read() {
    let github = Scenario::with_issues(2);
    github.always("GET /issues/1/timeline", Effect::status(500, "Server Error"));
    let issues = github.profile().run_json(&["list"]).ok()["queues"][0]["issues"].take();
    assert_eq!([&issues[0]["state"], &issues[1]["state"]], ["failing", "ready"]);
}

#[test]
fn force_frees_an_issue_whose_comments_are_refused() {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    profile.agent().claim(1).ok();
    github.always(POSTS_ON_1, Effect::status(403, "Blocked"));
    profile.agent().note("Stuck.").fails("forbidden");
    assert_has(profile.run(&["release", "1"]).1, &["release 1 --force"]);

    let (exit_code, said) = profile.run(&["release", "1", "--force"]);
    assert_eq!(exit_code, 0);
    assert_has(said, &["acme/widgets#1 released", "Dropped: 1 unsent write.", "No comment could be posted"]);
    assert_has(profile.agent().notice().unwrap(), &["released by hand"]);
    assert_eq!(profile.slash("claimed"), "This profile holds no issue.");
    github.mend();
    assert_eq!(github.profile_of("hermes-other").agent().pick(), 1);
    github.expect(1, &[CLAIMED, CLAIMED]);
}

#[test]
fn force_frees_a_rivals_claim_although_our_own_is_half_made() {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    github.always(POSTS_ON_1, Effect::status(500, "Server Error"));
    profile.agent().claim(1).fails("unavailable");
    github.mend();
    github.profile_of("hermes-other").agent().claim(1).ok();
    profile.run_json(&["release", "1", "--force"]).ok();
    assert!(github.issue(1).labels.is_empty());
    github.expect(1, &[CLAIMED, "Hermes: released…"]);
}

#[test]
fn force_frees_our_own_claim_in_an_outage_and_says_what_is_left() {
    let github = Scenario::with_issues(2);
    let profile = github.profile();
    profile.agent().claim(1).ok();
    github.always("*", Effect::status(502, "Bad Gateway"));
    assert_has(profile.run_json(&["release", "1", "--force"]).ok()["warning"].as_str().unwrap(), &["left to expire"]);
    profile.run_json(&["release", "2", "--force"]).fails("unavailable");
    github.mend();
    github.pass(EXPIRY);
    assert_eq!(profile.agent().pick(), 1);
    github.expect(1, &[CLAIMED, CLAIMED]);
}

#[test]
fn calls_about_other_issues_do_not_wait_for_a_call_that_is_under_way() {
    let github = Scenario::with_issues(4);
    let profile = Arc::new(github.profile_with(json!({"claim_settle_seconds": 4})));
    profile.session("noter").claim(4).ok();

    // Each of these runs while the one before it waits for rivals, with its issue locked.
    let inner = Arc::clone(&profile);
    profile.state().while_waiting = Some(Box::new(move || {
        inner.session("noter").note("At once.").ok();
        let innermost = Arc::clone(&inner);
        inner.state().while_waiting = Some(Box::new(move || assert_eq!(innermost.session("c").pick(), 3)));
        assert_eq!(inner.session("b").pick(), 2);
    }));
    assert_eq!(profile.session("a").pick(), 1);
    github.expect_claimed(&[1, 2, 3]);
    github.expect(4, &[CLAIMED, "Hermes: At once."]);

    let locks = std::fs::read_dir(profile.database().with_file_name("locks")).unwrap();
    assert_eq!(locks.count(), 2, "only `open` and `guard` stay");
}

#[test]
fn the_journal_says_who_asked_for_each_write_and_why() {
    let github = Scenario::with_issues(2);
    let profile = github.profile();
    let traffic = github.traffic(|| {
        let helper = profile.agent().delegate("helper");
        profile.agent().claim(1).ok();
        github.once(POSTS_ON_1, Effect::status(403, "No"));
        helper.note("A secret plan.").fails("forbidden");
        assert_eq!(profile.run(&["release", "1"]).0, 0);
    });
    let database = Connection::open(profile.database()).unwrap();
    let sql = "SELECT caller || ' / ' || why || ' / ' || change || ' / ' || substr(result, 1, 6) FROM journal
               WHERE NOT is_decision";
    let journal: Vec<String> =
        database.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect();
    assert_eq!(journal.len(), traffic.writes.len());
    assert_eq!(
        journal[..8],
        [
            "chat s1 / claim / comment on #1 / done",
            "chat s1 / claim / add label in-progress / done",
            "chat s1 / claim / assign hermes-bot / done",
            "subagent helper of chat s1 / note / comment on #1 / failed",
            "subagent helper of chat s1 / note / comment on #1 / done",
            "command line / handoff: released / comment on #1 / done",
            "command line / handoff: released / unassign hermes-bot / done",
            "command line / handoff: released / remove label in-progress / done",
        ]
    );
    github.expect(1, &[CLAIMED, "Hermes: A secret plan.", "Hermes: released…"]);
}
