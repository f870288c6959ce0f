//! An agent is paid only for work that an agent must do, and an issue is charged only for its own faults.

use crate::rig::*;

on_each_forge!(
    red_ci_on_a_stale_branch_gets_the_new_base_before_any_agent,
    a_persons_push_during_a_fix_round_costs_no_second_run,
);

const WAITS_FOR_GO: &str = "test -e a || exit 0; touch $S/waiting; until [ -f $S/go ]; do sleep 0.05; done";

fn wait_for_it(rig: &Rig) {
    eventually("it waits", || rig.file("waiting").exists());
}

fn go(rig: &Rig) {
    std::fs::write(rig.file("go"), "").unwrap();
}

fn red_ci_on_a_stale_branch_gets_the_new_base_before_any_agent(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("echo $TASK >a", json!({}));
    machine.once();
    rig.ci(2, "failure");
    rig.commit("main", "touch mended");
    machine.once();
    assert_eq!((rig.files(BRANCH), rig.prompts().len()), (vec!["a".into(), "mended".into()], 1));

    // That is tried once for each failure, however busy the base is.
    rig.settle(2);
    rig.ci(2, "failure");
    rig.commit("main", "touch newer");
    machine.once();
    assert_eq!((rig.show(BRANCH, "a"), rig.prompts().len()), ("fix".into(), 2));
}

#[test]
fn red_ci_that_the_agent_finds_no_cause_for_waits_without_a_pause() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("touch a; echo 'The runner lost its network.'", json!({}));
    machine.once();
    rig.ci(2, "failure");
    for _ in 0..2 {
        assert_has(machine.once(), &["0 paused", "found nothing to change"]);
    }
    assert_has(rig.last_posted(2), &["changed nothing — The runner lost its network."]);

    // A newer base is worth another run of CI, and no other run of the agent.
    rig.commit("main", "touch newer");
    machine.once();
    assert_eq!(rig.files(BRANCH), ["a", "newer"]);
    rig.ci(2, "failure");
    assert_has(machine.once(), &["0 paused", "found nothing to change"]);
    rig.run_until_merged(&machine, 2);
    assert_eq!(rig.prompts().len(), 2);
}

#[test]
fn a_verify_that_fails_by_chance_is_run_again_and_said_to_be_flaky() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("touch a", json!({"verify_command": "test ! -e a || ! rm $S/bad-luck"}));
    rig.sh("touch $S/bad-luck");
    machine.once();
    assert_has(rig.see(2).body, &["flaky"]);
    rig.commit("main", "touch newer $S/bad-luck");
    rig.ci(2, "success");
    assert_has(machine.once(), &["1 merged"]);
    assert_has(rig.posted(2).iter().nth_back(1).unwrap(), &["flaky"]);
    assert_eq!(rig.prompts().len(), 1);
}

#[test]
fn work_that_was_finished_at_a_stop_is_published_by_any_machine_with_no_agent() {
    let (rig, _) = Rig::on_github(1);
    let script = "echo $TASK >a; echo Summary of $TASK.";
    let stop_during_verify = || {
        rig.sh("rm -f $S/waiting");
        rig.machine(script, json!({"verify_command": WAITS_FOR_GO})).while_running(|| wait_for_it(&rig));
    };
    stop_during_verify();
    rig.machine(script, json!({"verify_command": "true"})).once();
    assert_has(rig.see(2).body, &["Summary of implement.", "Verified"]);
    rig.ci(2, "failure");
    stop_during_verify();
    rig.machine(script, json!({"verify_command": "true"})).once();
    assert_has(rig.posted(2).iter().nth_back(1).unwrap(), &["pushed", "Summary of fix."]);
    assert_eq!((rig.prompts().len(), rig.refs()), (2, vec![BRANCH.into()]));
}

#[test]
fn finished_work_goes_to_an_agent_again_if_a_person_has_spoken_since() {
    let (rig, _) = Rig::on_github(1);
    rig.machine("touch a", json!({"verify_command": WAITS_FOR_GO})).while_running(|| wait_for_it(&rig));
    rig.comment(1, "ann", "Add b too.");
    rig.machine("touch b", json!({})).once();
    assert_eq!(rig.files(BRANCH), ["a", "b"]);
}

#[test]
fn an_agent_whose_last_call_reaches_the_budget_has_finished() {
    let (rig, _) = Rig::on_github(1);
    let script = r#"touch a; echo '{"usage": {"in": 1200, "out": 0}}'; sleep 0.3; echo Done."#;
    assert_has(rig.machine(script, json!({"token_budget": 1000})).once(), &["1 pull request opened"]);
}

#[test]
fn a_night_of_sleep_is_no_time_at_work() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine(&format!("touch a; {WAITS_FOR_GO}"), json!({"max_attempts": 1}));
    machine.while_running(|| {
        wait_for_it(&rig);
        // On waking it claims again. But a look at the lease that was under way renews it unseen, so another night
        // follows.
        let mut last_night: Option<std::time::Instant> = None;
        eventually("it has woken", || {
            let has_woken = rig.see(1).comments.concat().contains(r#""generation":2"#);
            if !has_woken && last_night.is_none_or(|began| began.elapsed().as_secs() >= 20) {
                rig.pass_time(8 * 3600);
                last_night = Some(std::time::Instant::now());
            }
            has_woken
        });
        go(&rig);
        eventually("it ends", || machine.times_said("in review") + machine.times_said("attempt failed") > 0);
    });
    assert_eq!((machine.times_said("in review"), rig.prompts().len()), (1, 1));
}

#[test]
fn a_runner_that_comes_back_pushes_nothing_under_the_new_holder() {
    let (rig, _) = Rig::on_github(1);
    rig.set_rule(BranchRule::NoPush);
    let first = rig.machine("touch stale; exit 1", json!({}));
    first.once();
    rig.lift_rule();
    let second = rig.machine(&format!("touch a; {WAITS_FOR_GO}"), json!({}));
    std::thread::scope(|scope| {
        scope.spawn(|| second.once());
        wait_for_it(&rig);
        first.once();
        go(&rig);
    });
    assert_eq!((rig.files(BRANCH), rig.prompts().len(), first.kept().len()), (vec!["a".into()], 2, 1));
}

#[test]
fn a_head_that_trails_our_push_gets_no_round_for_the_old_commit() {
    let (rig, github) = Rig::on_github(1);
    let machine = rig.machine("echo $TASK >a", json!({}));
    machine.once();
    rig.ci(2, "failure");
    github.world(|world| world.let_pulls_trail(true));
    machine.while_running(|| {
        eventually("it waits or gives up", || {
            let reason = machine.status()["waiting"][0]["reason"].to_string();
            reason.contains("changed while it was being read") || rig.prompts().len() > 2
        });
    });
    assert_eq!((rig.prompts().len(), rig.is_paused(1)), (2, false));
}

#[test]
fn a_forge_that_is_slow_to_say_whether_it_merges_gets_no_round() {
    let (rig, github) = Rig::on_github(1);
    let machine = rig.machine("touch a", json!({"poll_seconds": 1}));
    machine.once();
    rig.commit("main", "touch newer");
    github.world(|world| world.pull(2).mergeability_unknown = true);
    rig.ci(2, "success");
    let looks = || github.world(|world| world.log.iter().filter(|request| request.path.ends_with("/status")).count());
    machine.while_running(|| {
        for _ in 0..5 {
            let before = looks();
            rig.pass_time(30);
            eventually("it has looked again", || looks() > before || rig.posted(1).len() > 2);
        }
    });
    assert_eq!((rig.posted(1).len(), rig.files(BRANCH)), (2, vec!["a".into()]));
}

#[test]
fn conflicts_use_no_fix_rounds() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("echo $RUN >changelog", json!({"max_fix_rounds": 1}));
    machine.once();
    for round in 0..3 {
        rig.commit("main", &format!("echo theirs {round} >changelog"));
        assert_has(machine.once(), &["0 paused"]);
    }
    rig.ci(2, "failure");
    assert_has(machine.once(), &["0 paused"]);
    assert_eq!(rig.show(BRANCH, "changelog"), "4");
}

fn a_persons_push_during_a_fix_round_costs_no_second_run(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let meanwhile = as_ann(&push_to(BRANCH, "touch by-ann"));
    let machine = rig.machine(&format!("echo $TASK >a; echo Answer $RUN.; [ $RUN != 1 ] || {meanwhile}"), json!({}));
    machine.once();
    rig.ci(2, "failure");
    machine.once();
    assert_eq!((rig.files(BRANCH), rig.show(BRANCH, "a")), (vec!["a".into(), "by-ann".into()], "fix".into()));
    assert_has(rig.last_posted(2), &["Answer 1."]);
    assert_eq!((rig.prompts().len(), rig.refs()), (2, vec![BRANCH.into()]));
}

#[test]
fn a_persons_push_that_conflicts_is_all_that_the_second_run_is_for() {
    let (rig, _) = Rig::on_github(1);
    let meanwhile = as_ann(&push_to(BRANCH, "echo ann >a"));
    let machine = rig.machine(&format!("echo $RUN >a; echo Answer $RUN.; [ $RUN != 1 ] || {meanwhile}"), json!({}));
    machine.once();
    rig.ci(2, "failure");
    machine.once();
    assert_has(&rig.prompts()[2], &["is finished", "conflicts in these files"]);
    assert_has(rig.last_posted(2), &["Answer 1.", "Answer 2."]);
}

/// It reports its calls, and the issues in `failing` fail before their first.
fn with_claude(rig: &Rig, failing: &str) -> Machine {
    let recordings = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/agent-recordings");
    let claude = format!(
        "sh -c 'echo >>$S/runs; case $HERMES_ISSUES_NUMBER in
            {failing}) cat {recordings}/claude-bad-request.jsonl; exit 1;;
            *) touch a; cat {recordings}/claude-works.jsonl;;
        esac'"
    );
    rig.machine("", json!({"agent": "claude", "wrapper_command": claude, "max_agents": 1, "max_attempts": 1}))
}

#[test]
fn two_issues_that_fail_before_any_call_are_the_accounts_fault() {
    let (rig, _) = Rig::on_github(4);
    assert_has(with_claude(&rig, "*").once(), &["0 paused, 0 failed", "has been resting"]);
    assert_eq!(rig.sh("wc -l <$S/runs"), "2");
}

#[test]
fn an_issue_that_fails_before_any_call_while_others_work_uses_an_attempt() {
    let (rig, _) = Rig::on_github(2);
    let machine = with_claude(&rig, "1");
    machine.while_running(|| {
        eventually("the one is paused and the other in review", || {
            rig.pass_time(1);
            rig.is_paused(1) && machine.times_said("#2 in review") == 1
        });
    });
    assert_eq!(machine.times_said("rests:"), 0);
}

#[test]
fn a_conflict_that_is_resolved_for_the_branch_is_a_change() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", "echo 1.0 >version");
    let machine = rig.machine("echo 2.0 >version", json!({}));
    machine.once();
    rig.commit("main", "echo 1.1 >version");
    rig.ci(2, "success");
    machine.once();
    assert!(!rig.is_paused(1), "{}", rig.last_posted(1));
}
