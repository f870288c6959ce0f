//! Budgets as time passes, and models with no price.

use crate::harness::*;

const RUN: &str = "cron_j_20270101_000000";
const HOUR: i64 = 3600;

fn is_woken(profile: &Profile) -> bool {
    profile.run_json(&["tick"])["wakeAgent"] == true
}

fn use_up(profile: &Profile, number: u32, dollars: f64) {
    profile.agent().claim(number).ok();
    profile.agent().pay(dollars);
    profile.agent().hand_off("close", "Done.").ok();
    profile.agent().end_turn();
}

#[test]
fn the_days_budget_is_told_once_lifts_itself_and_costs_no_quota_meanwhile() {
    let github = Scenario::with_issues(2);
    use_up(&github.profile(), 1, 5.0);
    let mut profile = github.profile_with(json!({"daily_cost_budget": "$5"}));
    profile.listen();
    assert!(!is_woken(&profile));
    for _ in 0..23 {
        github.pass(HOUR);
        profile.restart();
        assert!(github.traffic(|| assert!(!is_woken(&profile))).quota == 0);
    }
    let news = profile.take_news();
    assert_eq!((news.len(), &news[0]["event"], &news[0]["number"]), (1, &json!("daily_budget"), &Value::Null));
    assert_has(news[0]["text"].as_str().unwrap(), &["$5.00 is used up", "resumes by itself at"]);

    github.pass(HOUR + 1);
    assert!(is_woken(&profile));
    assert_has(profile.run(&["log"]).1, &["rests: the daily budget", "goes on"]);
    github.expect(1, &[CLAIMED, "Hermes: closed…"]);
}

#[test]
fn nothing_starts_while_the_days_total_cannot_be_read() {
    let github = Scenario::with_issues(1);
    let profile = github.profile_with(json!({"daily_token_budget": 1000}));
    github.always("GET /repos/acme/widgets/issues/comments", Effect::status(502, "Bad Gateway"));
    assert_has(profile.run_json(&["tick"]).fails("unavailable"), &["the day's total cannot be read"]);
    profile.session(RUN).claim_with(json!({})).fails("unavailable");
    profile.agent().claim(1).ok();
    github.expect_claimed(&[1]);
}

#[test]
fn a_long_claim_counts_only_with_its_last_day_and_its_chat_is_warned_once() {
    let github = Scenario::with_issues(1);
    let profile = github.profile_with(json!({"daily_cost_budget": 10}));
    let chat = profile.agent();
    chat.pick();
    for _ in 0..3 * 48 {
        github.pass(HOUR / 2);
        chat.pay(0.1);
        assert_eq!(chat.notice(), None);
    }
    let reader = github.profile();
    assert_eq!(reader.run_json(&["usage", "--fleet"])["total_cost"], 14.4);
    for (profile, argv) in
        [(&reader, &["usage", "--fleet", "--since", "1 day"][..]), (&profile, &["usage", "--since=24h"])]
    {
        assert!((4.8..=5.0).contains(&profile.run_json(argv)["total_cost"].as_f64().unwrap()));
    }
    let notices = [(); 3].map(|()| (chat.pay(6.0), chat.notice()).1.is_some());
    assert_eq!((notices, chat.stop_order()), ([true, false, false], None));
    github.expect_claimed(&[1]);
}

#[test]
fn a_killed_worker_hides_less_than_a_tenth_of_a_budget_and_only_until_it_is_back() {
    let github = Scenario::with_issues(1);
    let profile = github.profile_with(json!({"cost_budget": 1, "progress_enabled": false}));
    let shown = || github.profile().run_json(&["usage", "--fleet"])["total_cost"].as_f64().unwrap();
    profile.agent().pick();
    for call in 1..=22 {
        profile.agent().pay(0.03);
        assert!(0.03 * f64::from(call) - shown() < 0.1);
    }
    assert_eq!(shown(), 0.6);

    github.pass(EXPIRY);
    let other = github.profile();
    other.agent().pick();
    profile.agent().note("Back.").fails("claim_lost");
    profile.run(&["tick"]);
    assert_eq!(shown(), 0.66);
    other.agent().note("Still mine.").ok();
    github.expect(1, &[CLAIMED, CLAIMED, "Hermes: Still mine."]);
}

#[test]
fn with_a_budget_in_dollars_an_unpriced_model_rests_the_queue_until_it_has_a_price() {
    let github = Scenario::with_issues(1);
    let profile = github.profile_with(json!({"cost_budget": 2}));
    profile.listen();
    profile.session(RUN).spend(100, 10);
    assert_has(profile.session(RUN).claim_with(json!({})).fails("invalid_setting"), &["`m`", "`prices`"]);
    assert_has(profile.run(&["tick"]).1, &["The queue rests: the model `m` has no price", r#""wakeAgent": false"#]);
    assert_has(profile.run(&["report"]).1, &["rests on this machine"]);
    assert_eq!(profile.take_news().len(), 1);

    profile.set("prices", "{m: 0}");
    assert!(is_woken(&profile));
    let run = profile.session("cron_j_20270101_000300");
    run.pick();
    run.spend(100, 10);
    assert_eq!(run.stop_order(), None);
    // Hermes falls back to another model.
    run.hook("post_api_request", json!({"model": "other", "usage": {"prompt_tokens": 30_000}}));
    assert_has(run.stop_order().unwrap(), &["`other` has no price"]);
    github.expect(1, &[CLAIMED, "Hermes: released back to the queue — the model `other` has no price…"]);
    assert_eq!(github.issue(1).comments[0].marker()["attempts"], 0);

    assert_has(profile.run(&["usage"]).1, &["Cost: $0.00 + 30,000 unpriced tokens"]);
    let usage = profile.run_json(&["usage", "--fleet"]);
    assert_eq!((&usage["total_cost"], &usage["unpriced_tokens"]), (&Value::Null, &json!(30_000)));
}

#[test]
fn an_absurd_count_at_a_real_price_takes_nothing_else_off_the_bill() {
    let github = Scenario::with_issues(1);
    let profile = github.profile_with(json!({"prices": {"m": {"in": 1000, "out": 15}}}));
    profile.agent().pick();
    profile.agent().spend(1000, 0);
    profile.agent().spend(0, 900_000_000);
    profile.agent().hand_off("release", "Half.").ok();
    assert_eq!(profile.run_json(&["usage", "--fleet"])["priced_cost"], 1.0);
    github.expect(1, &[CLAIMED, "Hermes: released…"]);
}

#[test]
fn the_bill_of_a_closed_issue_reaches_the_forge_after_a_failed_edit() {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    profile.session(RUN).pick();
    github.world(|world| world.close(1, OWNER));
    github.pass(61);
    let comment = github.issue(1).comments[0].id;
    github.always(&format!("PATCH /repos/acme/widgets/issues/comments/{comment}"), Effect::status(502, "Bad Gateway"));
    profile.session(RUN).pay(0.5);
    github.mend();
    profile.run(&["tick"]);
    assert_eq!(profile.run_json(&["usage", "--fleet"])["total_cost"], 0.5);
    github.expect_claimed(&[1]);
}

#[test]
fn one_missed_price_rests_the_queue_for_minutes_and_a_second_for_a_day() {
    let github = Scenario::with_issues(1);
    let profile = github.profile_with(json!({"cost_budget": 2}));
    for (run, is_woken_soon) in [(RUN, true), ("cron_j_20270101_001500", false)] {
        profile.session(run).spend(100, 10);
        profile.session(run).claim_with(json!({})).fails("invalid_setting");
        github.pass(15 * 60);
        assert_eq!(is_woken(&profile), is_woken_soon);
    }
}
