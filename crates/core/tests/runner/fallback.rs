//! A usage limit: the fallback works meanwhile, or else the queue waits for the reset.

use jiff::SignedDuration;

use crate::rig::*;

/// The model `first` is at its limit while the file `limit` exists, and says what that file holds.
const AGENT: &str = r#"echo $HERMES_ISSUES_MODEL:$N >>$S/runs
    if [ $HERMES_ISSUES_MODEL = first ] && [ -e $S/limit ]; then touch half; cat $S/limit >&2; exit 75; fi
    echo '{"usage": {"in": 10, "out": 1, "model": "'$HERMES_ISSUES_MODEL'"}}'; touch $N"#;

/// Sets a limit that ends in that many hours, and gives that time as `status` shows it.
fn set_limit(rig: &Rig, hours: i64) -> String {
    let reset = rig.now() + SignedDuration::from_hours(hours);
    std::fs::write(rig.file("limit"), format!("Usage limit reached. Try again at {reset}")).unwrap();
    reset.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

fn runs(rig: &Rig) -> String {
    std::fs::read_to_string(rig.file("runs")).unwrap().trim().replace('\n', " ")
}

#[test]
fn the_fallback_drains_the_queue_and_the_first_agent_returns_at_its_reset() {
    let (rig, _) = Rig::on_github(2);
    let machine = rig.machine(AGENT, json!({"agent_model": "first", "fallback_model": "second", "max_agents": 1}));
    let reset = set_limit(&rig, 72);
    assert_has(machine.once(), &["2 pull requests opened", "0 failed attempts"]);
    assert_eq!(runs(&rig), "first:1 second:1 second:2");
    assert_eq!(rig.files(BRANCH), ["1", "half"]);
    assert!(rig.prompts()[1].starts_with("Another agent began"));
    assert_has(machine.run(&["status"]).1, &[&format!("The agent command (first) is not used until {reset}")]);
    assert_has(machine.run(&["log", "1"]).1, &["by command (first)", "by command (second)"]);
    assert_has(machine.run(&["usage", "--fleet", "--json"]).1, &["second"]);

    std::fs::remove_file(rig.file("limit")).unwrap();
    for (hours, expected) in [(71, "second:5"), (1, "first:7")] {
        rig.pass_time(hours * 3600);
        rig.open("Another", &["agent"]);
        machine.once();
        assert!(runs(&rig).ends_with(expected), "{}", runs(&rig));
    }
}

#[test]
fn with_no_fallback_nothing_is_claimed_until_the_reset_even_by_a_new_runner() {
    let (rig, _) = Rig::on_github(2);
    let machine =
        rig.machine(AGENT, json!({"agent_model": "first", "max_agents": 1, "setup_command": "echo >>$S/setups"}));
    let reset = set_limit(&rig, 240);
    machine.once();
    std::fs::remove_file(rig.file("limit")).unwrap();
    std::fs::remove_file(rig.file("setups")).unwrap();
    rig.pass_time(239 * 3600);
    machine.once();
    assert_eq!((runs(&rig).as_str(), rig.posted(1).len(), rig.posted(2).len()), ("first:1", 2, 0));
    assert!(!rig.file("setups").exists());
    assert_has(machine.run(&["status"]).1, &[&format!("The limit ends at {reset}")]);

    rig.pass_time(3600);
    assert_has(machine.once(), &["2 pull requests opened"]);
}

#[test]
fn a_person_need_not_wait_for_the_reset() {
    let acts: [fn(&Machine); 3] = [
        |machine| machine.set("fallback_model", "second"),
        |machine| machine.set("agent_model", "second"),
        |machine| _ = machine.run(&["run", "2"]),
    ];
    for act in acts {
        let (rig, _) = Rig::on_github(2);
        let machine = rig.machine(AGENT, json!({"agent_model": "first", "max_agents": 1}));
        set_limit(&rig, 72);
        machine.once();
        std::fs::remove_file(rig.file("limit")).unwrap();
        act(&machine);
        machine.once();
        assert_eq!(rig.files(BRANCH), ["1", "half"]);
    }
}

#[test]
fn a_reset_that_is_past_or_absurd_is_ignored() {
    for hours in [-1, 24 * 400] {
        let (rig, _) = Rig::on_github(1);
        let machine = rig.machine(AGENT, json!({"agent_model": "first"}));
        set_limit(&rig, hours);
        machine.once();
        std::fs::remove_file(rig.file("limit")).unwrap();
        assert_has(machine.once(), &["1 pull request opened"]);
    }
}

#[test]
fn the_fallback_has_an_issues_last_attempt() {
    let (rig, _) = Rig::on_github(1);
    let script = format!("{AGENT}; [ $HERMES_ISSUES_MODEL = second ]");
    let machine = rig.machine(&script, json!({"agent_model": "first", "fallback_model": "second"}));
    assert_has(machine.once(), &["1 pull request opened", "2 failed attempts"]);
    assert_eq!(runs(&rig), "first:1 first:1 second:1");
}

#[test]
fn a_fallback_that_cannot_work_leaves_the_last_attempt_to_the_first_agent() {
    let (rig, _) = Rig::on_github(1);
    let settings = json!({
        "agent_model": "first", "fallback_model": "second", "cost_budget": 1, "prices": {"first": {"in": 1, "out": 1}},
    });
    let machine = rig.machine(&format!("{AGENT}; [ $RUN -gt 1 ]"), settings);
    assert_has(machine.once(), &["1 pull request opened", "2 failed attempts"]);
    assert_eq!(runs(&rig), "first:1 first:1 second:1 first:1");
    assert_has(machine.run(&["status"]).1, &["(second) is not used until", "has no price"]);
}
