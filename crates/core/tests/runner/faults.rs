//! A fault of the machine is not charged to the backlog.

use crate::rig::*;

on_each_forge!(
    a_setup_that_fails_on_the_untouched_base_rests_the_queue_until_it_passes,
    a_verify_that_fails_on_the_untouched_base_rests_the_queue_until_it_passes,
    a_token_that_may_not_push_claims_nothing,
    a_forbidden_push_rests_the_queue_and_the_work_is_pushed_later,
    a_push_that_is_refused_for_its_content_pauses_that_issue_alone,
);

#[test]
fn an_agent_that_asks_to_be_tried_later_is_no_attempt_and_is_told_once() {
    let (rig, _) = Rig::on_github(2);
    rig.label(2, PAUSED);
    let machine =
        rig.machine("[ $RUN -ge 4 ] || { echo 'Limit reached.' >&2; exit 75; }; touch a", json!({"max_attempts": 1}));
    machine.while_running(|| {
        for (failures, rest) in [(1, 60), (2, 120), (3, 240), (4, 480)] {
            let is_resting =
                |status: Value| status["rests"][0]["failures"] == failures && status["agents"] == json!([]);
            eventually("it rests", || is_resting(machine.status()));
            assert_eq!(rig.prompts().len(), failures);
            rig.pass_time(rest);
        }
        eventually("it is in review", || machine.times_said("in review") == 1);
    });
    let told = "Hermes: released back to the queue — the agent asks to be tried later: Limit reached. That counts as no attempt.";
    rig.expect(1, &[CLAIMED, told, CLAIMED, "Hermes: ready for review…"]);
    assert_eq!((machine.times_said("rests:"), machine.status()["rests"].clone()), (1, json!([])));
    assert!(rig.is_paused(2), "the end of an outage lifts no other stop");
}

fn a_setup_that_fails_on_the_untouched_base_rests_the_queue_until_it_passes(site: Arc<dyn Site>) {
    assert_rests_until_it_passes(&Rig::on(site, 2), "setup_command");
}

fn a_verify_that_fails_on_the_untouched_base_rests_the_queue_until_it_passes(site: Arc<dyn Site>) {
    assert_rests_until_it_passes(&Rig::on(site, 2), "verify_command");
}

fn assert_rests_until_it_passes(rig: &Rig, setting: &str) {
    let settings = json!({setting: "cat $S/database", "max_agents": 1, "max_attempts": 1});
    let machine = rig.machine("touch a$RUN", settings);
    for _ in 0..2 {
        assert_has(machine.once(), &["0 paused, 0 failed", "exited with 1 on the untouched base", "No such file"]);
    }
    assert_eq!((rig.prompts().len(), rig.posted(1).len(), rig.posted(2).len()), (0, 2, 0));
    std::fs::write(rig.file("database"), "").unwrap();
    assert_has(machine.once(), &["2 pull requests opened"]);
    assert_eq!((rig.files(BRANCH).len(), machine.workspaces()), (1, 0));
}

#[test]
fn work_that_is_finished_when_the_base_begins_to_fail_gets_no_second_agent() {
    let (rig, _) = Rig::on_github(1);
    rig.sh("touch $S/database");
    let machine = rig.machine("touch a$RUN; rm $S/database", json!({"verify_command": "cat $S/database"}));
    assert_has(machine.once(), &["0 paused, 0 failed", "exited with 1 on the untouched base"]);
    rig.sh("touch $S/database");
    assert_has(machine.once(), &["1 pull request opened"]);
    assert_eq!(rig.files(BRANCH), ["a0"]);
}

#[test]
fn a_setup_that_an_earlier_attempt_has_broken_goes_to_the_agent() {
    let (rig, _) = Rig::on_github(1);
    let script = "if [ $RUN = 0 ]; then touch broken a; exit 1; fi; rm broken";
    assert_has(rig.machine(script, json!({"setup_command": "test ! -f broken"})).once(), &["1 pull request opened"]);
    assert_has(&rig.prompts()[1], &["`test ! -f broken` fails here"]);
}

fn a_token_that_may_not_push_claims_nothing(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let mut machine = rig.machine("touch a", json!({}));
    machine.token = rig.token_that_cannot_push();
    assert_has(machine.once(), &["has been resting", "403", "write access"]);
    assert_has(machine.run(&["doctor"]).1, &["FAIL  runner", "403", "read and write"]);
    rig.expect(1, &[]);
}

fn a_forbidden_push_rests_the_queue_and_the_work_is_pushed_later(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 2);
    // An earlier trial could not delete it.
    rig.git("push -q origin origin/main:refs/heads/agent/push-test");
    let machine = rig.machine(&format!("touch a$RUN; {WAIT}"), json!({"max_agents": 1, "max_attempts": 1}));
    let said = rig.meanwhile(&machine, || rig.set_rule(BranchRule::NoPush));
    assert_has(said, &["0 paused, 0 failed", "the push is forbidden", "remote: ", "the setting branch_prefix."]);
    assert_has(machine.once(), &["0 paused, 0 failed", "remote: ", "the setting branch_prefix."]);
    assert_eq!((rig.prompts().len(), machine.workspaces()), (1, 1));
    rig.lift_rule();
    assert_has(machine.once(), &["2 pull requests opened"]);
    assert_eq!((rig.files(BRANCH), machine.workspaces()), (vec!["a0".into()], 0));
}

fn a_push_that_is_refused_for_its_content_pauses_that_issue_alone(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 2);
    rig.set_rule(BranchRule::NoPushOfFile("secret1"));
    assert_has(rig.machine("touch secret$N", json!({})).once(), &["1 pull request opened, 0 merged, 1 paused"]);
    assert_has(rig.last_posted(1), &["secret1", "kept as"]);
    // Gitea lets nobody delete a branch that has a rule, so there the trial's branch stays.
    let has_stayed = usize::from(rig.is_on_gitea());
    assert_eq!(rig.refs(), ["agent/issue-2", "agent/push-test"][..1 + has_stayed]);
}

#[test]
fn a_clone_address_on_another_host_does_not_get_the_token() {
    let (rig, github) = Rig::on_github(1);
    let elsewhere = |repo: &mut Value| repo["clone_url"] = "http://127.0.0.1:1/acme/widgets.git".into();
    github.world(|world| world.always("GET /widgets", Effect::Garble(elsewhere)));
    assert_has(rig.machine("touch a", json!({})).once(), &["points to another host"]);
}

#[test]
fn a_lock_that_a_killed_git_has_left_is_cleared() {
    let (rig, _) = Rig::on_github(0);
    let machine = rig.machine("touch a", json!({}));
    machine.once();
    let repo = std::fs::read_dir(machine.home.path().join("runner/repos")).unwrap().next().unwrap().unwrap().path();
    std::fs::write(repo.join("mirror.git/refs/heads/main.lock"), "").unwrap();
    std::fs::create_dir_all(repo.join("half-made/work")).unwrap();
    rig.commit("main", "touch newer");
    rig.open("Task", &["agent"]);
    machine.once();
    assert_eq!((rig.files(BRANCH), machine.workspaces()), (vec!["a".into(), "newer".into()], 0));
}

/// While that file is empty, the mirror is no repository to the other jobs' gits.
#[test]
fn the_mirrors_head_is_never_written_in_place() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("touch a", json!({}));
    machine.once();
    let head = std::fs::File::open(machine.mirror().join("HEAD")).unwrap();
    head.set_modified(std::time::UNIX_EPOCH).unwrap();
    rig.open("Task", &["agent"]);
    assert_has(machine.once(), &["1 pull request opened"]);
    assert_eq!(head.metadata().unwrap().modified().unwrap(), std::time::UNIX_EPOCH);
}

#[test]
fn work_that_began_on_a_broken_base_gets_the_mended_one() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("touch a$RUN", json!({"verify_command": "test -f mended"}));
    assert_has(machine.once(), &["on the untouched base"]);
    rig.commit("main", "touch mended");
    assert_has(machine.once(), &["1 pull request opened, 0 merged, 0 paused, 0 failed"]);
}

#[test]
fn a_workspace_that_git_cannot_read_pauses_its_issue_and_no_other() {
    let (rig, _) = Rig::on_github(2);
    rig.commit("main", "touch tracked");
    let machine = rig.machine("touch a; if [ $N = 1 ]; then rm tracked; mkfifo tracked; fi", json!({"max_agents": 1}));
    assert_has(machine.once(), &["1 pull request opened, 0 merged, 1 paused"]);
    assert_has(rig.last_posted(1), &["git cannot read", "kept as"]);
}

#[test]
fn one_issue_whose_agent_always_asks_for_later_holds_up_no_other() {
    let (rig, _) = Rig::on_github(2);
    let machine = rig.machine("[ $N = 2 ] || exit 75; touch a", json!({"max_agents": 1}));
    machine.while_running(|| {
        eventually("it rests", || machine.times_said("released") == 1 && machine.status()["agents"] == json!([]));
        rig.pass_time(31);
        eventually("the other is in review", || machine.times_said("#2 in review") == 1);
    });
}

#[test]
fn a_writers_success_ends_no_rest_that_the_reviewer_has_caused() {
    let (rig, _) = Rig::on_github(1);
    let settings = json!({"review": "agent", "review_model": "another", "max_agents": 1});
    let machine = rig.machine("[ $TASK != review ] || exit 75; touch a", settings);
    machine.once();
    rig.ci(2, "success");
    machine.while_running(|| {
        eventually("it rests", || machine.times_said("released") == 1 && machine.status()["agents"] == json!([]));
        rig.open("Next", &["agent"]);
        rig.pass_time(31);
        eventually("the next is in review", || machine.times_said("#3 in review") == 1);
    });
    assert_eq!(machine.times_said("got over a fault"), 0);
}

#[test]
fn an_agent_that_cannot_start_is_no_attempt() {
    let (rig, _) = Rig::on_github(1);
    let summary = rig.machine("no-such-agent", json!({"max_attempts": 1})).once();
    assert_has(summary, &["0 paused, 0 failed", "the agent could not start", "no-such-agent"]);
}

#[test]
fn an_agent_that_has_worked_and_then_misses_a_program_has_failed() {
    let (rig, _) = Rig::on_github(1);
    assert_has(rig.machine("echo Working.; no-such-formatter", json!({"max_attempts": 1})).once(), &["1 paused"]);
}

#[test]
fn a_token_that_may_not_open_pull_requests_costs_one_agent() {
    let (rig, github) = Rig::on_github(2);
    github.world(|world| world.always("POST /pulls", Effect::status(403, "Resource not accessible")));
    let machine = rig.machine("touch a", json!({"max_agents": 1}));
    for _ in 0..2 {
        assert_has(machine.once(), &["has been resting", "403"]);
    }
    assert_eq!((rig.prompts().len(), machine.run(&["doctor"]).0), (1, 1));
}

#[test]
fn a_short_rate_limit_at_the_start_stops_no_run() {
    let (rig, github) = Rig::on_github(1);
    github.world(|world| world.once("GET /labels", Effect::status(429, "Too many requests")));
    assert_has(rig.machine("touch a", json!({})).once(), &["1 pull request opened"]);
}

#[test]
fn a_branch_that_is_in_the_prefixes_way_is_named_before_any_claim() {
    let (rig, _) = Rig::on_github(1);
    rig.git("push -q origin origin/main:refs/heads/agent");
    assert_has(rig.machine("touch a", json!({})).once(), &["the branch `agent`", "branch_prefix"]);
    rig.expect(1, &[]);
}
