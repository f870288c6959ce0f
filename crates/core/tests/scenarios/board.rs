//! What the board costs the forge, and what it says when something is wrong. `forges/board.rs` has its figures.

use crate::harness::*;

const RUN: &str = "cron_j_20270101_000000";

fn overview(profile: &Profile) -> Value {
    profile.board("overview", json!({}))
}

#[test]
fn an_idle_board_costs_no_quota_and_five_tabs_cost_what_one_does() {
    let github = Scenario::with_issues(250);
    let worker = github.profile();
    for action in ["close", "block"] {
        worker.agent().pick();
        worker.agent().hand_off(action, "So.").ok();
    }
    let profile = github.profile_with(json!({"daily_cost_budget": 5}));
    let look = |tabs: usize| {
        for window in ["24h", "7d", "30d"].iter().cycle().take(tabs) {
            assert_eq!(profile.board("overview", json!({"window": window})).ok()["next"]["count"], 248);
            profile.board("issue", json!({"issue": "2"})).ok();
        }
    };
    look(1);
    for pause in [10, 3600, 3 * 24 * 3600 / 4] {
        let [one, five] = [1, 5].map(|tabs| (github.pass(pause), github.traffic(|| look(tabs))).1);
        assert_eq!((one.quota, five.quota, five.requests), (0, 0, one.requests), "after {pause} s");
        assert!((1..=6).contains(&one.requests) && one.writes.is_empty(), "{one:?}");
    }
    github.expect(1, &[CLAIMED, "Hermes: closed…"]);
    github.expect(2, &[CLAIMED, "Hermes: needs a human…"]);
}

#[test]
fn a_change_to_many_issues_is_read_whole_and_paid_for_once() {
    let github = Scenario::with_issues(500);
    let profile = github.profile();
    let refresh = |left: u32| {
        github.pass(10);
        github.traffic(|| assert_eq!(overview(&profile)["next"]["count"], left))
    };
    refresh(500);
    let idle = refresh(500);
    assert_eq!((idle.quota, idle.requests), (0, 2));

    // The first two are read as changes, and the last with the hourly read of everything.
    for (pause, closed) in [(0, 1..=1), (1800, 2..=250), (7200, 251..=251)] {
        github.pass(pause);
        let left = 500 - closed.end();
        github.world(|world| closed.for_each(|number| world.close(number, OWNER)));
        refresh(left);
        let idle = refresh(left);
        assert_eq!((idle.quota, idle.requests), (0, 2), "with {left} left");
    }
}

#[test]
fn a_list_that_trailed_is_made_up_for_by_the_next_refresh() {
    let github = Scenario::with_issues(2);
    overview(&github.profile()).ok();
    github.pass(1);
    github.world(|world| world.close(1, OWNER));
    // The short list is read first, and is current. The whole one is not.
    github.once("GET /issues", Effect::meanwhile(|_| ()));
    github.once("GET /issues", Effect::Stale);
    let profile = github.profile();
    assert_eq!(overview(&profile)["next"]["count"], 2);
    github.pass(10);
    assert_eq!(overview(&profile)["next"]["count"], 1);
}

#[test]
fn a_change_costs_the_same_however_long_the_backlog() {
    let requests = [20, 1000].map(|count| {
        let github = Scenario::with_issues(count);
        github.pass(2 * 3600);
        github.world(|world| world.comment(count, OWNER, "The latest news."));
        let profile = github.profile();
        overview(&profile).ok();
        github.world(|world| world.close(1, OWNER));
        github.pass(10);
        github.traffic(|| assert_eq!(overview(&profile)["next"]["count"], count - 1)).requests
    });
    assert_eq!(requests[0], requests[1]);
}

#[test]
fn through_an_outage_it_keeps_its_last_picture_and_does_not_wait() {
    let github = Scenario::with_issues(2);
    let profile = github.profile();
    let before = overview(&profile).ok();
    profile.board("issue", json!({"issue": "1"})).ok();
    github.always("*", Effect::status(503, "down"));
    overview(&github.profile()).fails("unavailable");
    github.pass(600);
    let traffic = github.traffic(|| {
        for _ in 0..5 {
            let old = overview(&profile).ok();
            assert_eq!([&old["read_at"], &old["next"]], [&before["read_at"], &before["next"]]);
            assert_eq!(old["failure"]["code"], "unavailable");
            assert_eq!(profile.board("issue", json!({"issue": "1"})).ok()["failure"]["code"], "unavailable");
        }
    });
    assert_eq!((traffic.requests, traffic.seconds), (1, 0));
    github.mend();
    github.pass(10);
    assert_eq!(overview(&profile)["failure"], Value::Null);
}

#[test]
fn an_issue_that_cannot_be_read_is_asked_for_ever_less_often() {
    let github = Scenario::with_issues(1);
    github.world(|world| _ = world.comment(1, OWNER, "Hello."));
    github.always("GET /issues/1/comments", Effect::status(404, "Not Found"));
    let profile = github.profile();
    overview(&profile).ok();
    github.pass(3600);
    assert_eq!(overview(&profile)["needs_you"]["count"], 1);
    github.pass(10);
    assert_eq!(github.traffic(|| drop(overview(&profile))).quota, 0);
}

#[test]
fn what_changes_in_no_list_is_noticed_too() {
    let github = Scenario::with_issues(2);
    let (profile, worker) = (github.profile(), github.profile());
    worker.agent().pick();
    assert_eq!(overview(&profile)["working"]["count"], 1);
    let ending = || profile.board("issue", json!({"issue": "1"})).ok()["claims"][0]["ending"].take();
    assert_eq!(ending(), "at work");
    github.pass(EXPIRY);
    assert_eq!(ending(), "ran out");
    assert_eq!(overview(&profile)["working"]["count"], 0, "its lease has run out");

    let run = worker.session(RUN);
    run.claim(2).ok();
    run.pay(0.5);
    run.hand_off("release", "No luck.").ok();
    github.pass(10);
    let board = overview(&profile);
    assert_eq!((&board["total_cost"], &board["chart"]["failed"]), (&json!(0.5), &json!(1)));
    github.world(|world| world.repo().issues.remove(&2));
    github.pass(3600);
    assert_eq!(overview(&profile)["total_cost"], 0.0, "the issue is deleted");
    github.expect(1, &[CLAIMED]);
}

#[test]
fn each_queue_has_its_own_picture_and_a_refused_repository_hides_no_other() {
    let github = Scenario::with_issues(1);
    github.world(|world| world.open("Docs", &["docs"]));
    let queues = json!({"docs": {"queue_label": "docs"}, "gone": {"repo": "acme/gone"}});
    let profile = github.profile_with(json!({"queues": queues}));
    let next = |queue: Value| profile.board("overview", json!({"queue": queue})).ok()["next"]["count"].take();
    assert_eq!([json!(null), json!("docs"), json!("default"), json!("gone")].map(next), [2, 1, 1, 0]);
    let board = overview(&profile);
    let gone = board["queues"].as_array().unwrap().iter().find(|queue| queue["name"] == "gone").unwrap();
    assert_eq!([&board["failure"], &gone["state"], &gone["today"]], [&json!(null), &json!("stopped"), &json!(null)]);
    assert_has(gone["why"].as_str().unwrap(), &["acme/gone"]);
    assert_eq!(profile.board("issue", json!({"issue": "acme/widgets#2"})).ok()["title"], "Docs");

    profile.set("queues", json!({}));
    assert_eq!(overview(&profile)["queues"].as_array().unwrap().len(), 1, "new settings show at once");
}

#[test]
fn the_days_budget_makes_a_queue_rest() {
    let github = Scenario::with_issues(1);
    let profile = github.profile_with(json!({"daily_cost_budget": 1}));
    assert_has(overview(&profile)["queues"][0]["why"].as_str().unwrap(), &["hermes issues schedule"]);
    profile.agent().pick();
    profile.agent().pay(1.5);
    github.pass(10);
    let queue = overview(&profile)["queues"][0].take();
    assert_eq!((&queue["state"], &queue["today"]["budget"]["cost_used"]), (&json!("resting"), &json!(1.5)));
    github.expect(1, &[CLAIMED]);
}

#[test]
fn an_address_that_leads_nowhere_gets_a_message() {
    let github = Scenario::with_issues(1);
    github.world(|world| world.open_pull(OWNER, 1, Link::Mention));
    let profile = github.profile();
    for (page, address, code, words) in [
        ("overview", json!({"queue": "nope"}), "invalid_argument", "no queue named `nope`"),
        ("overview", json!({"window": "1y"}), "invalid_argument", "24h, 7d and 30d"),
        ("issue", json!({"issue": "99"}), "not_found", "has no issue #99"),
        ("issue", json!({"issue": "2"}), "not_found", "is a pull request"),
        ("issue", json!({"issue": "other/repo#1"}), "invalid_argument", "another repository"),
        ("transcript", json!({"issue": "../../.env"}), "invalid_argument", "no issue's number"),
    ] {
        assert_has(profile.board(page, address).fails(code), &[words]);
    }
}

#[cfg(unix)]
#[test]
fn a_transcript_gives_no_token_and_no_other_file() {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    let transcript = || profile.board("transcript", json!({"issue": "1"})).ok();
    assert_eq!(transcript()["text"], Value::Null);

    let logs = profile.database().with_file_name("runner/logs");
    let file = logs.join(format!("{}-1.log", &rules::model::digest(&[REPO])[..8]));
    std::fs::create_dir_all(logs).unwrap();
    std::fs::write(&file, format!("{}\x1b[31mIt is {}", "old\n".repeat(50_000), token_of(BOT))).unwrap();
    let end = transcript();
    assert!(end["text"].as_str().unwrap().ends_with("old\nIt is [redacted]") && end["is_cut"] == true);

    std::fs::remove_file(&file).unwrap();
    std::os::unix::fs::symlink(profile.database(), &file).unwrap();
    overview(&profile).ok();
    assert_eq!(transcript()["text"], Value::Null);
}
