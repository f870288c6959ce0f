//! The forge holds the bill, on each forge.

use super::*;

on_each_forge![
    a_third_machine_adds_up_what_two_others_have_used,
    an_issues_budget_holds_across_machines_until_a_person_unpauses_it,
    the_days_budget_stops_other_machines_and_warns_a_chat,
    a_strangers_or_an_absurd_figure_neither_frees_nor_blocks,
    the_report_tells_of_other_machines_work,
];

const OTHER: &str = "hermes-two";
const RUN: &str = "cron_j_20270101_000000";

fn fleet_cost(profile: &Profile) -> Value {
    profile.run_json(&["usage", "--fleet"]).ok()["total_cost"].take()
}

fn a_third_machine_adds_up_what_two_others_have_used(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open("=HYPERLINK(\"x\"), or so", &[]);
    let priced = team.profile_of(OTHER, json!({"prices": {"m": {"in": 1000, "out": 10_000}}}));
    for (profile, action) in [(team.profile(), "release"), (priced, "close")] {
        let run = profile.session(RUN);
        run.pay(0.01);
        run.pick();
        run.pay(0.02);
        run.hand_off(action, "Done.").ok();
        // The reply that ends the turn.
        run.pay(0.04);
        run.end_turn();
    }
    let released = "Hermes: released back to the queue — Done. · tokens 200 in / 20 out · $0.03";
    team.expect(1, &[CLAIMED, released, CLAIMED, "Hermes: closed — Done. · tokens 200 in / 20 out · $0.40"]);

    let third = team.profile();
    assert_eq!((fleet_cost(&third), third.run_json(&["usage"])["total_cost"].take()), (json!(0.67), json!(0.0)));
    assert_has(third.run(&["usage", "--fleet", "--since", "12h"]).1, &["660  $0.67", "Cost: $0.67"]);
    let csv = third.run(&["usage", "--fleet", "--csv"]).1;
    assert_has(csv, &[r#",1,"'=HYPERLINK(""x""), or so","default","closed","#, ",600,60,0.670000,0.670000,0"]);
}

fn an_issues_budget_holds_across_machines_until_a_person_unpauses_it(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open("Dear", &[]);
    let [first, second] = [BOT, OTHER].map(|login| team.profile_of(login, json!({"cost_budget": "$1.00"})));
    first.agent().pick();
    first.agent().pay(0.7);
    first.agent().hand_off("release", "Half.").ok();
    first.agent().end_turn();

    let run = second.session(RUN);
    run.pick();
    run.pay(0.1);
    assert_has(run.notice().unwrap(), &["$0.80 of its $1.00"]);
    run.pay(0.2);
    assert_has(run.stop_order().unwrap(), &["used up its $1.00"]);
    assert_eq!(team.see(1).labels, [PAUSED]);

    team.unlabel(1, PAUSED);
    first.agent().pick();
    first.agent().pay(0.79);
    assert_eq!(first.agent().notice(), None);
    // The last was over a tenth of the budget, so the forge has it although the claim goes on.
    assert_eq!(fleet_cost(&second), 1.79);
}

fn the_days_budget_stops_other_machines_and_warns_a_chat(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open("First", &[]);
    team.open("Second", &[]);
    let [first, second] = [BOT, OTHER].map(|login| team.profile_of(login, json!({"daily_cost_budget": 1})));
    assert_eq!(second.run_json(&["tick"])["wakeAgent"], true);
    let run = first.session(RUN);
    run.pick();
    run.pay(0.95);
    assert_eq!(run.stop_order(), None);
    run.pay(0.15);
    assert_has(run.stop_order().unwrap(), &["the daily budget of $1.00 is used up", "Stop now"]);
    team.expect(
        1,
        &[
            CLAIMED,
            "Hermes: released back to the queue — the daily budget of $1.00 is used up. That counts as no attempt.…",
        ],
    );
    assert!(team.see(1).labels.is_empty() && team.see(1).comments[0].contains(r#""attempts":0"#));

    assert_has(second.run(&["tick"]).1, &["resumes by itself at 20", r#"{"wakeAgent": false}"#]);
    assert_has(second.session(RUN).claim_with(json!({})).fails("not_claimable"), &["daily budget"]);
    second.session(RUN).claim(2).fails("not_claimable");
    assert_has(second.agent().claim(2).ok()["warning"].as_str().unwrap(), &["daily budget of $1.00"]);
}

fn a_strangers_or_an_absurd_figure_neither_frees_nor_blocks(site: Arc<dyn Site>) {
    let team = Team::on(site);
    let claim = team.a_real_claim();
    let forged = |nonce: &str, figure: &str| {
        assert_has(&claim, &[r#""microdollars":0"#]);
        claim
            .replace(r#""microdollars":0"#, &format!(r#""microdollars":{figure}"#))
            .replace(r#""nonce":""#, &format!(r#""nonce":"{nonce}"#))
    };
    team.comment(1, "stranger", &forged("a", "5000000"));
    for (nonce, figure) in [("b", "-900000"), ("c", "9223372036854775807"), ("d", "1e40"), ("e", "600000")] {
        team.comment(1, BOT, &forged(nonce, figure));
    }
    team.open("Free", &[]);
    let profile = team.profile_of(OTHER, json!({"daily_cost_budget": 1}));
    assert_eq!(profile.run_json(&["tick"])["wakeAgent"], true);
    assert_has(profile.run(&["report"]).1, &["$0.40 of $1.00 left", "3 claims with no bill"]);
    team.comment(1, BOT, &forged("f", "400000"));
    assert_eq!(profile.run_json(&["tick"])["wakeAgent"], false);
}

fn the_report_tells_of_other_machines_work(site: Arc<dyn Site>) {
    let team = Team::on(site);
    for title in ["Asks", "Merged", "In review", "Closed", "Held", "Next"] {
        team.open(title, &["agent"]);
    }
    team.close(team.open("A person's", &[]));
    let worker = team.profile_of(OTHER, json!({"queue_label": "agent"}));
    let work_on = |number, handoff: Value| {
        worker.agent().claim(number).ok();
        worker.agent().pay(0.25);
        worker.agent().hand_off_with(handoff).ok();
    };
    let (merged, open) = (team.propose("a", "Fixes #2"), team.propose("b", "Fixes #3"));
    work_on(1, json!({"action": "block", "summary": "Tabs or spaces?"}));
    work_on(2, json!({"action": "review", "summary": "Done.", "pull_request": merged}));
    work_on(3, json!({"action": "review", "summary": "Done.", "pull_request": open}));
    work_on(4, json!({"action": "close", "summary": "A duplicate."}));
    worker.agent().claim(5).ok();
    team.merge(merged);
    worker.run(&["tick"]);

    let reader = team.labelled_profile();
    let report = reader.run_json(&["report"]).ok();
    let states = |part: &str| {
        let items = report[part].as_array().unwrap().iter();
        let mut states: Vec<_> =
            items.map(|item| format!("{} {}", item["issue_number"], item["state"].as_str().unwrap())).collect();
        states.sort();
        states.join(", ")
    };
    assert_eq!(
        ["waiting", "done", "working", "next"].map(states),
        ["1 paused, 3 in_review", "2 merged, 4 closed", "5 in_progress", "6 ready"]
    );
    assert_eq!((&report["total_cost"], &report["cost_per_merged_issue"]), (&json!(1.0), &json!(1.0)));
    assert_has(
        reader.slash("report"),
        &["Tabs or spaces?", "/issues/1\n", "#9: in review. Review and merge it.", "held by hermes-two"],
    );
}
