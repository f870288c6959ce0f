//! The pipeline in the report, the journal and the news.

use super::*;

#[test]
fn a_merge_whose_answer_is_lost_is_told_once_with_no_model_and_is_in_the_log_and_the_report() {
    let line = Line::green(json!({}));
    let profile = line.profile();
    profile.listen();
    line.once("PUT /repos/acme/widgets/pulls/2/merge", Effect::LoseResponse);
    for _ in 0..3 {
        line.pass(600);
        assert_eq!(profile.run_json(&["tick"])["wakeAgent"], false);
    }
    let news = profile.take_news();
    assert_eq!(
        news.iter().map(|news| &news["text"]).collect::<Vec<_>>(),
        ["acme/widgets#1 (Task) is done: #2 is merged."]
    );
    assert_has(profile.run(&["log", "1"]).1, &["merge: #2 at ", "CI has passed; the queue asks for no review"]);
    assert_has(line.profile().run(&["report"]).1, &["#1 Task · merged in #2", "Cost not known: 1 issue with Copilot"]);
    assert_eq!(line.profile().run_json(&["report"])["done"][0]["total_cost"], Value::Null);
    line.expect(1, &[MERGED]);
}

#[test]
fn what_awaits_a_person_is_told_once_and_leads_the_report() {
    let line = Line::green(json!({"review": "human"}));
    let profile = line.profile();
    profile.listen();
    for _ in 0..2 {
        line.pass(600);
        profile.run(&["tick"]);
    }
    assert_eq!(profile.take_news().iter().map(|news| &news["event"]).collect::<Vec<_>>(), ["needs_person"]);
    assert_has(profile.run(&["report"]).1, &["Waiting for you (1)", "must approve this commit", "/issues/2\n"]);
    line.expect(1, &[&needs("a person's approval is missing")]);
}

#[test]
fn copilot_is_given_nothing_at_the_days_budget() {
    let line = Line::new(json!({"daily_token_budget": 100}));
    line.world(|world| world.open("Another", &[]));
    let chat = line.github.profile();
    chat.agent().claim(2).ok();
    chat.agent().spend(100, 0);
    chat.agent().hand_off("close", "Done.").ok();
    line.steps(&[(0, "queued"), (24 * 60 + 1, "queued assign")]);
    line.expect(2, &[CLAIMED, "Hermes: closed…"]);
}

#[test]
fn a_merge_that_failed_here_and_went_through_elsewhere_is_told_only_there() {
    let line = Line::green(json!({}));
    let [first, second] = [line.profile(), line.profile()].map(|profile| (profile.listen(), profile).1);
    line.pass(600);
    line.always("PUT /repos/acme/widgets/pulls/2/merge", Effect::status(502, "Bad Gateway"));
    first.run(&["tick"]);
    line.mend();
    for profile in [&second, &first] {
        line.pass(70);
        profile.run(&["tick"]);
    }
    assert_eq!([first.take_news().len(), second.take_news().len()], [0, 1]);
    line.expect(1, &[MERGED]);
}

#[test]
fn the_board_follows_a_pull_request_to_its_merge_and_knows_no_cost() {
    let line = Line::green(json!({}));
    let profile = line.profile();
    line.pass(600);
    assert_eq!(profile.board("overview", json!({})).ok()["checks"]["cards"][0]["pull_request"], 2);
    let pull = profile.board("issue", json!({"issue": "1"})).ok()["pull_request"].take();
    assert_eq!([&pull["state"], &pull["checks"][0]["outcome"]], ["open", "passed"]);
    for _ in 0..2 {
        profile.run(&["tick"]);
        line.pass(600);
    }
    let board = profile.board("overview", json!({})).ok();
    assert_eq!([&board["checks"]["count"], &board["merged_count"]], [0, 1]);
    assert_eq!([&board["total_cost"], &board["cost_per_merged_issue"]], [&Value::Null; 2]);
    line.expect(1, &[MERGED]);
}
