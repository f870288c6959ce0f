//! `run`, `status`, `logs` and `doctor`, as a person uses them.

use crate::rig::*;

on_each_forge!(doctor_says_who_merges);

#[test]
fn status_and_logs_show_an_agent_at_work_and_a_second_runner_exits() {
    let (rig, _) = Rig::on_github(1);
    let script = r#"echo Thinking.; echo '{"usage": {"in": 1200, "out": 34}}'; sleep 600"#;
    let machine = rig.machine(script, json!({"poll_seconds": 1}));
    assert_has(machine.run(&["status"]).1, &["No runner is running"]);
    assert_has(machine.run(&["logs", "1"]).1, &["no transcript of acme/widgets#1"]);
    machine.while_running(|| {
        eventually("it shows", || machine.status()["agents"][0]["tokens"]["out"] == 34);
        let status = machine.run(&["status"]).1;
        assert_has(
            status,
            &["has been running", "At work (1)", "#1  Task 1  agent: implement, ", "1,234 tokens, last active"],
        );
        assert_has(machine.run(&["logs", "#1"]).1, &["--- agent: implement\nThinking."]);
        assert_has(machine.run(&["claimed"]).1, &["1,234 tokens, runner"]);
        let (exit_code, refusal) = machine.run(&["run", "--once"]);
        assert!(exit_code == 1 && refusal.contains("a runner is running"), "{refusal}");
    });
    assert_eq!(machine.status()["running"], false);
}

#[test]
fn a_number_works_that_issue_alone_or_says_why_not() {
    let (rig, _) = Rig::on_github(2);
    rig.open("Not labelled", &[]);
    let machine = rig.machine("touch a", json!({}));
    assert_has(machine.run(&["run", "2"]).1, &["1 pull request opened"]);
    rig.expect(1, &[]);
    assert_has(machine.run(&["run", "3"]).1, &["#3 is outside the queue's filters"]);
    assert_has(machine.run(&["claim"]).1, &["worked by the runner"]);
    machine.set("worker", "hermes");
    assert_has(machine.run(&["run"]).1, &["config worker runner"]);
}

#[test]
fn a_missing_program_is_named_before_any_claim() {
    for setting in ["agent_command", "verify_command", "setup_command", "wrapper_command"] {
        let (rig, _) = Rig::on_github(1);
        let machine = rig.machine("touch a", json!({}));
        machine.set(setting, "CI=1 no-such-program --fast");
        for command in [&["doctor"][..], &["run"]] {
            let (exit_code, said) = machine.run(command);
            assert_has(said, &[&format!("`no-such-program`, which the setting {setting} runs, is not installed")]);
            assert_eq!(exit_code, 1);
        }
        rig.expect(1, &[]);
    }
}

#[test]
fn a_mistyped_queue_label_is_named_as_the_runner_starts() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("touch a", json!({"queue_label": "agnet"}));
    machine.once();
    assert_eq!(machine.times_said("has no label `agnet`, which queue default names"), 1);
    assert_eq!(machine.times_said("The nearest is `agent`."), 1);

    machine.set("queue_label", "Agent");
    assert_has(machine.once(), &["1 pull request opened"]);
    assert_eq!(machine.times_said("has no label"), 1);
}

fn doctor_says_who_merges(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 0);
    let machine = rig.machine("", json!({"review": null}));
    let (exit_code, report) = machine.run(&["doctor"]);
    assert_has(&report, &["git can fetch and push", "cannot approve its own", "nothing is verified"]);
    assert_eq!(exit_code, 0, "{report}");
}

#[test]
#[ignore = "needs Gitea, where a person owns the repository"]
fn doctor_tells_the_owner_how_to_merge() {
    let rig = Rig::on(Arc::new(GiteaSite::of_user()), 0);
    let mut machine = rig.machine("", json!({"review": null}));
    machine.token = rig.token_of(OWNER);
    assert_has(machine.run(&["doctor"]).1, &["maintainer opens the pull requests", "comment `/hermes merge`"]);
}

#[test]
fn a_poll_that_finds_nothing_new_costs_no_quota() {
    let (rig, github) = Rig::on_github(2);
    rig.label(2, PAUSED);
    let machine = rig.machine("touch a", json!({"review": "human"}));
    machine.once();
    rig.ci(3, "success");
    let quota_of_poll = || {
        github.world(|world| world.log.clear());
        rig.pass_time(30);
        let lists_read =
            || github.world(|world| world.log.iter().filter(|request| request.path.ends_with("/issues")).count());
        eventually("it has polled", || lists_read() >= 2);
        github.world(|world| world.quota_used())
    };
    machine.while_running(|| {
        eventually("it waits", || machine.times_said("waits for a person") == 1);
        let quotas = [(); 6].map(|()| quota_of_poll());
        assert_eq!(quotas[3..], [0, 0, 0], "{quotas:?}");
        rig.review(3, "ann", true);
        rig.pass_time(30);
        eventually("it merges", || rig.is_merged(3));
    });
}
