//! The runner's bill, journal and news.

use crate::rig::*;

on_each_forge![a_merge_and_a_question_are_in_the_report_the_log_and_the_news];

fn pays(dollars: f64) -> String {
    format!(r#"echo '{{"usage": {{"in": 100, "out": 10, "model": "m", "cost": {dollars}}}}}'"#)
}

fn fleet_cost(rig: &Rig) -> Value {
    let usage = rig.machine("", json!({})).run(&["usage", "--fleet", "--json"]).1;
    serde_json::from_str::<Value>(&usage).unwrap()["total_cost"].take()
}

fn events(rig: &Rig) -> Vec<String> {
    let heard = std::fs::read_to_string(rig.file("heard")).unwrap_or_default();
    heard.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].as_str().unwrap().into()).collect()
}

fn a_merge_and_a_question_are_in_the_report_the_log_and_the_news(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 2);
    let script = format!("{}; if [ $N = 1 ]; then touch a; else echo 'BLOCKED: Tabs or spaces?'; fi", pays(0.25));
    let settings = json!({"review": "human", "verify_command": "true", "notify_command": "cat >>$S/heard"});
    let machine = rig.machine(&script, settings.clone());
    assert_has(machine.once(), &["220 tokens, $0.50"]);
    assert_has(rig.see(3).body, &["Cost: 100 in / 10 out tokens, $0.25."]);
    rig.settle(3);
    rig.ci(3, "success");
    machine.once();
    let reader = rig.machine("true", settings);
    assert_has(
        reader.run(&["report"]).1,
        &["Waiting for you (2)", "Tabs or spaces?", "#3: a person's approval is missing"],
    );

    rig.review(3, "ann", true);
    machine.once();
    assert_eq!(events(&rig), ["paused", "needs_person", "merged"]);
    assert_has(reader.run(&["report"]).1, &["#1 Task 1 · merged in #3, $0.25", "$0.50 per merged issue"]);
    assert_has(machine.run(&["log", "1"]).1, &["verify_command passes", "CI has passed; ann has approved it"]);
    let log = machine.run(&["log", "2"]).1;
    assert!(log.contains("paused: the agent asks a question") && !log.contains("Tabs"), "{log}");
}

#[test]
fn an_issues_budget_spans_attempts_on_different_machines() {
    let (rig, _) = Rig::on_github(1);
    let settings = json!({"cost_budget": "$1"});
    let first = rig.machine(&format!("{}; touch $S/began; sleep 600", pays(0.6)), settings.clone());
    first.while_running(|| eventually("the forge has the bill", || fleet_cost(&rig) == 0.6));
    assert_has(rig.machine(&format!("{}; sleep 600", pays(0.6)), settings).once(), &["1 paused"]);
    assert_has(rig.last_posted(1), &["the budget of $1.00 is used up"]);
}

#[test]
fn the_days_budget_stops_another_machines_agent_saves_its_work_and_lifts_itself() {
    let (rig, github) = Rig::on_github(2);
    let settings = json!({"daily_cost_budget": 1, "max_agents": 1, "poll_seconds": 1});
    let slow = rig.machine("touch half $S/began; sleep 600", settings.clone());
    slow.set("notify_command", "cat >>$S/heard");
    slow.while_running(|| {
        eventually("its agent works", || rig.file("began").exists());
        // The call that reaches the budget is this agent's last, so its work is published.
        assert_has(
            rig.machine(&format!("touch b; {}", pays(1.0)), settings).once(),
            &["1 pull request opened", "resumes by itself"],
        );
        eventually("the agent is stopped", || {
            rig.last_posted(1).contains("daily budget of $1.00 is used up. That counts as no attempt.")
        });
        rig.pass_time(11);
        eventually("the user is told", || events(&rig) == ["daily_budget"]);
    });
    assert_eq!((rig.files(BRANCH), rig.is_paused(1)), (vec!["half".into()], false));
    assert_eq!(github.world(|world| world.issue(1).comments[0].marker()["attempts"].clone()), 0);

    slow.set_agent("touch whole");
    assert_has(slow.once(), &["0 pull requests opened"]);
    rig.pass_time(24 * 3600);
    assert_has(slow.once(), &["1 pull request opened"]);
    assert_eq!(events(&rig).iter().filter(|event| *event == "daily_budget").count(), 1);
}

#[test]
fn an_unpriced_model_rests_the_queue_and_no_try_is_lost_from_the_bill() {
    let (rig, _) = Rig::on_github(1);
    let script = r#"touch a; echo '{"usage": {"in": 1000, "out": 0, "model": "local", "cost": -5}}'"#;
    let machine = rig.machine(script, json!({"cost_budget": 1, "notify_command": "cat >>$S/heard"}));
    for _ in 0..2 {
        assert_has(machine.once(), &["0 failed attempts", "the model `local` has no price", "`prices`"]);
    }
    rig.expect(1, &[CLAIMED, "Hermes: released back to the queue — the model `local`…", CLAIMED]);
    assert_eq!(events(&rig), ["resting"]);

    machine.set("prices", json!({"local": {"in": 2, "out": 2}}));
    assert_has(machine.once(), &["1 pull request opened"]);
    assert_has(machine.run(&["usage", "--fleet"]).1, &["Cost: $0.002 + 2,000 unpriced tokens"]);
}

#[test]
fn an_agent_that_reports_nothing_has_an_unknown_cost() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("touch a", json!({"cost_budget": 1}));
    machine.once();
    assert_eq!((machine.times_said("no budget can hold it"), fleet_cost(&rig)), (1, Value::Null));
    assert_has(machine.run(&["usage", "--fleet", "--csv"]).1, &[",0,0,,0.000000,0"]);
    assert_has(machine.run(&["report"]).1, &["Cost not known: 1 claim"]);
}
