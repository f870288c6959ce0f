//! People, signals and limits stop an agent. Its work is saved, and nothing of it stays alive.

use crate::rig::*;

on_each_forge!(
    a_pause_during_the_agents_last_moment_opens_no_pull_request,
    a_signal_saves_the_work_and_counts_no_attempt,
);

/// It has a child outside its process group, which ignores the first signal, and tells if its workspace goes first.
const ENDLESS: &str = "touch half; setsid sh -c 'trap \"\" TERM; echo $$ >$S/draft; mv $S/draft $S/child
    while [ -e half ]; do sleep 0.05; done; touch $S/outlived-its-workspace' & sleep 600";
const LINGERS: &str = "touch half; sleep 600 & echo $! >$S/draft; mv $S/draft $S/child; wait";

fn wait_for_agent(rig: &Rig) {
    eventually("the agent works", || rig.file("child").exists());
    assert!(is_alive(&rig.file("child")));
}

#[track_caller]
fn assert_stopped_and_saved(rig: &Rig, machine: &Machine) {
    assert!(!is_alive(&rig.file("child")) && !rig.file("outlived-its-workspace").exists());
    assert_eq!((rig.files(BRANCH), machine.workspaces()), (vec!["half".into()], 0));
    assert_eq!(rig.open("No pull request has taken this number", &[]), 2);
}

#[test]
fn a_person_stops_an_agent_within_two_polls() {
    let stops: [fn(&Rig, &Machine); 4] = [
        |rig, _| rig.close(1),
        |rig, _| rig.label(1, PAUSED),
        |rig, _| rig.unlabel(1, "agent"),
        |rig, machine| {
            machine.run(&["handoff", "block", "1", "Mine now."]);
            machine.run(&["release", "1"]);
            rig.label(1, PAUSED);
        },
    ];
    for stop in stops {
        let (rig, _) = Rig::on_github(1);
        // A poll is longer than `eventually` waits.
        let machine = rig.machine(LINGERS, json!({"max_agents": 1, "poll_seconds": 120}));
        machine.while_running(|| {
            wait_for_agent(&rig);
            stop(&rig, &machine);
            rig.pass_time(120);
            eventually("it has stopped", || machine.times_said("stopped:") == 1);
        });
        assert_stopped_and_saved(&rig, &machine);
    }
}

fn a_pause_during_the_agents_last_moment_opens_no_pull_request(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("touch half; echo $$ >$S/child; until [ -f $S/go ]; do sleep 0.05; done", json!({}));
    std::thread::scope(|scope| {
        scope.spawn(|| machine.once());
        eventually("the agent works", || rig.file("child").exists());
        rig.label(1, PAUSED);
        std::fs::write(rig.file("go"), "").unwrap();
    });
    assert_stopped_and_saved(&rig, &machine);
    rig.expect(1, &[CLAIMED]);
}

fn a_signal_saves_the_work_and_counts_no_attempt(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine(ENDLESS, json!({"max_attempts": 1}));
    machine.while_running(|| wait_for_agent(&rig));
    assert_stopped_and_saved(&rig, &machine);
    rig.expect(
        1,
        &[CLAIMED, "Hermes: released back to the queue — the runner was stopped. That counts as no attempt."],
    );
    assert_eq!(rig.see(1).labels, ["agent"]);
    machine.set_agent("touch rest");
    assert_has(machine.once(), &["1 pull request opened"]);
}

#[test]
fn after_a_signal_nothing_is_claimed_or_merged() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("touch a", json!({"review": "human", "poll_seconds": 1}));
    machine.once();
    rig.ci(2, "success");
    rig.open("At work", &["agent"]);
    machine.set_agent(ENDLESS);
    machine.while_running(|| {
        wait_for_agent(&rig);
        machine.signal();
        rig.review(2, "ann", true);
        rig.open("Too late", &["agent"]);
    });
    assert_eq!((rig.is_merged(2), rig.posted(4).len()), (false, 0));
}

#[test]
fn a_forge_that_hangs_holds_up_no_shutdown() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine(LINGERS, json!({}));
    machine.while_running(|| {
        wait_for_agent(&rig);
        machine.once_on("/comments", Trouble::Silence);
        machine.signal();
        eventually("the work is saved", || machine.workspaces() == 0);
        rig.pass_time(15);
        eventually("it has left", || machine.status()["running"] == false);
    });
    rig.expect(1, &[CLAIMED]);
}

#[test]
fn an_agent_that_keeps_printing_has_not_stalled() {
    let (rig, _) = Rig::on_github(1);
    let script = format!("while :; do echo .; sleep 0.05; done & {LINGERS}");
    let machine = rig.machine(&script, json!({"stall_minutes": 1}));
    machine.while_running(|| {
        wait_for_agent(&rig);
        for _ in 0..3 {
            rig.pass_time(40);
            let now = rig.now();
            let last_activity = || serde_json::from_value(machine.status()["agents"][0]["active_at"].take()).ok();
            eventually("it is heard again", || last_activity() >= Some(now));
        }
        assert_eq!((rig.prompts().len(), is_alive(&rig.file("child"))), (1, true));
    });
}

#[test]
fn disabling_the_plugin_stops_the_runner_and_a_mistyped_setting_does_not() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine(LINGERS, json!({}));
    std::thread::scope(|scope| {
        scope.spawn(|| machine.run(&["run"]));
        wait_for_agent(&rig);
        machine.set("max_agents", "many");
        rig.pass_time(30);
        eventually("it warns", || machine.times_said("max_agents must be") == 1);
        assert!(is_alive(&rig.file("child")));
        *machine.settings.lock().unwrap() = Value::Null;
        rig.pass_time(30);
    });
    assert_stopped_and_saved(&rig, &machine);
    assert_eq!(machine.times_said("The plugin is disabled, or no queue is left"), 1);
}

#[test]
fn settings_that_are_read_while_they_are_being_saved_stop_nothing() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine(LINGERS, json!({}));
    machine.while_running(|| {
        wait_for_agent(&rig);
        machine.save_settings_in_place();
        rig.open("Opened after the save", &["agent"]);
        eventually("it takes the next issue, or stops", || {
            rig.pass_time(5);
            machine.times_said("#2 claimed:") > 0 || machine.times_said("Stopping") == 1
        });
        assert_eq!(machine.times_said("Stopping"), 0);
    });
}

#[test]
fn a_stall_and_a_timeout_are_attempts() {
    for (script, seconds, reason) in [
        (LINGERS.to_owned(), 61, "the agent stalled, with no sign of life for 1m"),
        (format!("while :; do echo .; sleep 0.01; done & {LINGERS}"), 91, "the agent ran out of time after 1m"),
    ] {
        let (rig, _) = Rig::on_github(1);
        let stall = if seconds == 61 { 1 } else { 5 };
        let machine = rig.machine(&script, json!({"stall_minutes": stall, "timeout_minutes": 1.5, "max_attempts": 1}));
        machine.while_running(|| {
            wait_for_agent(&rig);
            rig.pass_time(seconds);
            eventually("it is paused", || {
                // The runner may have started its timer only after the jump.
                rig.pass_time(1);
                machine.status()["waiting"][0]["needs_person"] == true
            });
        });
        assert_has(rig.last_posted(1), &[reason]);
        assert_stopped_and_saved(&rig, &machine);
    }
}

#[test]
fn a_spent_budget_stops_the_agent_at_once_and_the_next_poll_does_not_take_the_issue() {
    let (rig, _) = Rig::on_github(1);
    let script =
        r#"touch half; echo $$ >$S/child; while :; do echo '{"usage": {"in": 600, "out": 0}}'; sleep 0.3; done"#;
    let machine = rig.machine(script, json!({"token_budget": 1000}));
    assert_has(machine.once(), &["1 paused"]);
    rig.expect(1, &[CLAIMED, "Hermes: needs a human — the budget of 1000 tokens is used up.…"]);
    assert_stopped_and_saved(&rig, &machine);

    rig.unlabel(1, PAUSED);
    machine.set_agent(r#"echo '{"usage": {"in": 900, "out": 0}}'"#);
    assert_has(machine.once(), &["1 pull request opened"]);
}

#[test]
fn the_lease_is_renewed_while_a_command_runs() {
    let (rig, github) = Rig::on_github(1);
    let machine = rig.machine("touch a", json!({"setup_command": LINGERS, "poll_seconds": 3600, "lease_seconds": 120}));
    let renewals = || github.world(|world| world.issue(1).comments[0].marker()["renewals"].as_u64().unwrap());
    machine.while_running(|| {
        wait_for_agent(&rig);
        eventually("it has been renewed three times", || {
            rig.pass_time(5);
            renewals() >= 3
        });
    });
    // What a setup leaves is no work.
    assert_eq!((rig.refs(), machine.workspaces(), rig.posted(1).len()), (vec![], 0, 2));
}
