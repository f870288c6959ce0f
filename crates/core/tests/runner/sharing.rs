//! Runners that share a queue, and the check that each is alive.

use crate::rig::*;

#[test]
fn a_runner_leaves_anothers_pull_request_alone_until_that_runner_seems_gone() {
    let (rig, _) = Rig::on_github(1);
    let agent = "until [ -e $S/go ]; do sleep 0.05; done; touch a";
    let [first, second] = [(); 2].map(|()| rig.machine(agent, json!({"poll_seconds": 100})));
    second.set("queue_label", "another");
    second.while_running(|| {
        first.while_running(|| {
            eventually("the first has the issue", || rig.prompts().len() == 1);
            second.set("queue_label", "agent");
            // The second of these polls has begun after the change, whenever the first did.
            for _ in 0..2 {
                rig.pass_time(101);
                let now = rig.now().to_string();
                eventually("the second has polled", || {
                    rig.pass_time(1);
                    second.status()["poll_due_at"].as_str() > Some(&now)
                });
            }
            std::fs::write(rig.file("go"), "").unwrap();
            eventually("it is handed in", || rig.last_posted(1).starts_with("Hermes: ready for review"));
        });
        rig.report(2, "test", "success");
        rig.pass_time(100);
        eventually("it sees the pull request", || {
            rig.pass_time(1);
            second.status()["waiting"][0]["reason"] == "another runner follows it"
        });
        assert!(!rig.is_merged(2));
        rig.pass_time(10 * 100);
        eventually("it merges", || {
            rig.pass_time(1);
            rig.is_merged(2)
        });
    });
    assert_eq!(rig.prompts().len(), 1);
}

#[test]
fn status_fails_for_a_runner_that_is_dead_or_stuck() {
    let (rig, github) = Rig::on_github(0);
    let machine = rig.machine("true", json!({}));
    assert_eq!(machine.run(&["status"]).0, 1);
    github.world(|world| world.once("GET /pulls", Effect::Hang));
    machine.while_running(|| {
        eventually("its poll hangs", || github.world(|world| world.faults.is_empty()));
        assert_eq!(machine.run(&["status"]).0, 0);
        rig.pass_time(16 * 60);
        let (exit_code, said) = machine.run(&["status"]);
        assert_has(said, &["The runner is stuck"]);
        assert_eq!((exit_code, &machine.status()["stuck"]), (1, &json!(true)));
    });
    // A restart would not mend this.
    github.world(|world| world.always("*", Effect::status(401, "Bad credentials")));
    machine.while_running(|| {
        eventually("its poll has failed", || machine.status()["problems"][0].is_string());
        assert_eq!(machine.run(&["status"]).0, 0);
    });
    assert_eq!(machine.run(&["status"]).0, 1);
}

#[test]
fn the_board_notices_a_check_that_is_run_again_and_a_runner_that_has_stopped_resting() {
    let (rig, github) = Rig::on_github(1);
    let machine = rig.machine("[ $N = 1 ] || exit 75; touch a", json!({}));
    machine.once();
    rig.open("Later", &["agent"]);
    github.world(|world| world.report_check(2, 1, "ci", "test", Some("cancelled")));
    rig.pass_time(2 * 3600);
    assert_has(machine.once(), &["resting"]);
    let board = machine.board();
    assert_eq!((&board["needs_you"]["count"], &board["queues"][0]["state"]), (&json!(1), &json!("stopped")));

    github.world(|world| world.report_check(2, 1, "ci", "test", Some("success")));
    rig.pass_time(10);
    assert_eq!(machine.board()["needs_you"]["count"], 0);
}

#[test]
fn a_claim_that_is_completed_late_is_renewed_before_its_agent_starts() {
    let (rig, github) = Rig::on_github(1);
    let machine = rig.machine("sleep 600", json!({"lease_seconds": 6000, "poll_seconds": 1500}));
    github.world(|world| world.always("POST /issues/1/labels", Effect::status(503, "down")));
    machine.while_running(|| {
        eventually("the claim is half made", || (rig.pass_time(1), machine.times_said("failed") > 0).1)
    });
    github.world(|world| world.faults.clear());
    rig.pass_time(5000);
    machine.while_running(|| {
        eventually("its agent starts", || rig.prompts().len() == 1);
        assert_has(&rig.see(1).comments[0], &[r#""renewals":1"#]);
    });
}
