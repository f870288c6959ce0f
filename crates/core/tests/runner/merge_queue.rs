//! GitHub's merge queue, on the stand-in.

use crate::rig::*;

/// A runner has opened #2, and has added it to the queue.
fn queued() -> (Rig, Arc<SandboxSite>, Machine) {
    let (rig, github) = Rig::on_github(1);
    github.world(|world| world.repo().has_merge_queue = true);
    let machine = rig.machine("echo $RUN >a", json!({"verify_command": "true", "poll_seconds": 1}));
    machine.once();
    rig.ci(2, "success");
    machine.once();
    assert!(is_queued(&github));
    (rig, github, machine)
}

fn is_queued(github: &SandboxSite) -> bool {
    github.world(|world| world.pull(2).queue_place == QueuePlace::In)
}

#[test]
fn a_pull_request_fails_in_the_queue_once_is_fixed_and_merges() {
    let (rig, github, machine) = queued();
    github.world(|world| world.fail_in_queue(2, "integration", "the port is taken"));
    machine.once();
    assert_has(rig.last_prompt(), &["merge queue", "integration", "the port is taken"]);
    assert!(!is_queued(&github));
    rig.ci(2, "success");
    machine.once();
    github.world(|world| world.pass_in_queue(2));
    machine.once();
    assert_eq!((rig.show("main", "a").as_str(), rig.see(1).is_open, rig.refs().len()), ("1", false, 0));
}

#[test]
fn a_hold_a_stop_and_new_words_take_it_out_and_a_persons_removal_is_a_stop() {
    let (rig, github, machine) = queued();
    let after = |act: &dyn Fn()| {
        rig.pass_time(5);
        act();
        machine.once();
        is_queued(&github)
    };
    assert!(!after(&|| rig.label(2, "hold")));
    assert!(after(&|| rig.unlabel(2, "hold")));
    assert!(!after(&|| _ = rig.say(1, "ann", "/hermes stop")));
    assert!(after(&|| _ = rig.say(1, "ann", "/hermes resume")));

    assert!(!after(&|| github.world(|world| world.dequeue(2, "ann"))));
    assert_has(rig.last_posted(1), &["a person has taken the pull request out of the merge queue"]);
    assert!(after(&|| rig.review(2, "ann", true)));

    assert!(!after(&|| _ = rig.say(2, "ann", "Please rename it.")));
    assert_has(rig.last_prompt(), &["Please rename it."]);
}

#[test]
fn closing_the_issue_or_taking_its_label_off_takes_it_out_even_while_no_runner_runs() {
    for withdraw in [|rig: &Rig| rig.close(1), |rig: &Rig| rig.unlabel(1, "agent")] {
        let (rig, github, machine) = queued();
        // To a machine with another queue, the issue is missing from the list too.
        rig.machine("", json!({"queue_label": "other"})).once();
        assert!(is_queued(&github));
        withdraw(&rig);
        machine.once();
        assert!(!is_queued(&github));
    }
}

#[test]
fn assigning_the_issue_to_a_person_takes_it_out() {
    for queue_assignee in ["", "none", BOT] {
        let (rig, github, machine) = queued();
        machine.set("queue_assignee", queue_assignee);
        rig.pass_time(5);
        github.world(|world| {
            world.unassign(1, "ann", BOT);
            if queue_assignee != BOT {
                world.assign(1, "ann", "ann");
            }
        });
        machine.once();
        assert!(!is_queued(&github), "{queue_assignee}");
    }
}

#[test]
fn a_hold_takes_it_out_while_the_runner_backs_off_from_its_issue() {
    let (rig, github, machine) = queued();
    for _ in 0..4 {
        github.world(|world| world.once("GET /issues/1/comments", Effect::status(422, "No")));
    }
    machine.while_running(|| {
        eventually("it backs off for minutes", || {
            rig.pass_time(2);
            github.world(|world| world.faults.is_empty())
        });
        rig.label(2, "hold");
        eventually("it is out of the queue", || !is_queued(&github));
    });
}

#[test]
fn what_the_queue_merges_is_verified_afterwards_if_it_has_other_files() {
    let (rig, github, machine) = queued();
    machine.set("verify_command", "test ! -f a -o ! -f b");
    rig.commit("main", "touch b");
    github.world(|world| world.pass_in_queue(2));
    machine.run(&["run", "--once"]);
    assert_has(rig.last_posted(1), &["needs a human", "the base fails"]);
}

#[test]
fn no_agent_is_paid_while_the_queue_has_another_method() {
    let (rig, github) = Rig::on_github(1);
    github.world(|world| world.repo().has_merge_queue = true);
    let machine = rig.machine("touch a", json!({"merge_method": "rebase"}));
    assert_has(machine.run(&["run", "--once"]).1, &["merge queue has another method", "merge_method squash"]);
    assert!(rig.prompts().is_empty());
}
