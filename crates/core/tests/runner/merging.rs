//! The merge, and the other ends of a pull request.

use crate::rig::*;

on_each_forge!(
    two_changes_that_pass_alone_cannot_break_the_base_together,
    a_runner_waits_for_anothers_turn_to_merge_until_that_runs_out,
    a_closed_pull_request_pauses_and_one_merged_by_hand_loses_its_branch,
    a_merge_that_somebody_else_has_just_made_calls_no_person,
    a_pause_during_the_last_verify_stops_the_merge,
    a_pull_request_that_another_has_opened_from_the_branch_is_not_merged,
    a_push_to_the_base_during_the_last_verify_is_verified_too,
    branch_rules_that_refuse_the_merge_pause_the_issue_and_a_hold_keeps_agents_away,
    another_base_prefix_and_method_are_used,
);

/// A machine that has opened the pull request #2, which has passed CI.
fn ready_to_merge(rig: &Rig, settings: Value) -> Machine {
    let machine = rig.machine("touch a$RUN", settings);
    machine.once();
    rig.ci(2, "success");
    machine
}

fn two_changes_that_pass_alone_cannot_break_the_base_together(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 2);
    let settings = json!({"verify_command": "if [ -f a1 -a -f a2 ]; then echo Clash; exit 1; fi"});
    let script = "if [ $TASK = fix ]; then mv a$N b; else touch a$N; fi";
    let machines = [(); 2].map(|()| rig.machine(script, settings.clone()));
    machines[0].once();
    for _ in 0..2 {
        [3, 4].into_iter().for_each(|pr| rig.ci(pr, "success"));
        std::thread::scope(|scope| machines.iter().for_each(|machine| _ = scope.spawn(|| machine.once())));
    }
    assert_has(&rig.prompts()[2], &["Its base has moved", "Clash"]);
    assert!(rig.is_merged(3) && rig.is_merged(4) && rig.prompts().len() == 3);
    assert_eq!((rig.files("main").len(), rig.files("main")[1].as_str(), rig.refs()), (2, "b", vec![]));
}

fn a_runner_waits_for_anothers_turn_to_merge_until_that_runs_out(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = ready_to_merge(&rig, json!({"verify_command": "true"}));
    let turn = rules::runner::branches::merge_lock("main");
    let date = rig.now().as_second();
    rig.git(&format!(
        "push -q origin $(GIT_COMMITTER_DATE='{date} +0000' git commit-tree -m Mine $(git mktree </dev/null)):{turn}"
    ));
    machine.while_running(|| {
        eventually("it waits", || machine.status()["waiting"][0]["reason"] == "it waits for a runner to merge it");
        assert!(!rig.is_merged(2));
        rig.pass_time(121);
        eventually("it merges", || machine.times_said("merged #2") == 1);
    });
    assert!(rig.refs().is_empty());
}

fn a_closed_pull_request_pauses_and_one_merged_by_hand_loses_its_branch(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 2);
    let machine = rig.machine("touch a$N", json!({"max_agents": 1}));
    machine.once();
    rig.close(3);
    rig.merge(4);
    rig.pass_time(2);
    machine.once();
    assert_has(rig.last_posted(1), &["#3 was closed without merging"]);
    assert_eq!((rig.is_paused(1), rig.refs(), rig.prompts().len()), (true, vec![BRANCH.into()], 2));
}

fn a_merge_that_somebody_else_has_just_made_calls_no_person(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = ready_to_merge(&rig, json!({"verify_command": "true"}));
    machine.once_on("/merge", Trouble::Meanwhile(Box::new(|site| site.merge(2))));
    machine.once();
    rig.expect(1, &[CLAIMED, "Hermes: ready for review…"]);
    assert!(rig.refs().is_empty());
}

fn a_pause_during_the_last_verify_stops_the_merge(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = ready_to_merge(&rig, json!({}));
    machine.set("verify_command", "touch $S/verifying; until [ -f $S/go ]; do sleep 0.05; done");
    std::thread::scope(|scope| {
        scope.spawn(|| machine.once());
        eventually("it verifies", || rig.file("verifying").exists());
        rig.label(1, PAUSED);
        std::fs::write(rig.file("go"), "").unwrap();
    });
    assert_eq!((rig.is_merged(2), rig.refs()), (false, vec![BRANCH.into()]));
}

fn a_pull_request_that_another_has_opened_from_the_branch_is_not_merged(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("touch half; exit 1", json!({"max_attempts": 1}));
    machine.once();
    let pr = rig.propose(BRANCH, "Fixes #1");
    rig.unlabel(1, PAUSED);
    rig.ci(pr, "success");
    assert_has(machine.once(), &["0 merged", "another account has opened"]);
    assert_eq!(rig.prompts().len(), 1);
}

#[test]
fn whatever_a_refusal_says_the_pull_request_is_read_again() {
    let (rig, github) = Rig::on_github(1);
    let machine = ready_to_merge(&rig, json!({}));
    github.world(|world| world.once("PUT /merge", Effect::status(403, "Resource not accessible")));
    machine.once_on("/merge", Trouble::Meanwhile(Box::new(|site| site.merge(2))));
    assert_has(machine.once(), &["0 paused"]);
    rig.expect(1, &[CLAIMED, "Hermes: ready for review…"]);
}

fn a_push_to_the_base_during_the_last_verify_is_verified_too(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = ready_to_merge(&rig, json!({"max_fix_rounds": 0}));
    let push =
        "(cd $S/clone; touch clash; git add .; git -c user.name=a -c user.email=a@b commit -qm Mine; git push -q)";
    machine.set("verify_command", format!("if [ -f clash ]; then test ! -f a0; else {push}; fi"));
    assert_has(machine.once(), &["0 merged, 1 paused"]);
    assert_has(rig.last_posted(2), &["is not merged. Together with the base,"]);
}

#[test]
fn with_no_ci_and_no_review_one_run_waits_the_minute_and_merges() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("touch a", json!({"require_ci": false}));
    std::thread::scope(|scope| {
        scope.spawn(|| assert_has(machine.once(), &["1 pull request opened, 1 merged"]));
        let reason = "it was pushed under a minute ago, and checks may still appear";
        eventually("it waits", || machine.status()["waiting"][0]["reason"] == reason);
        rig.pass_time(60);
    });
}

fn branch_rules_that_refuse_the_merge_pause_the_issue_and_a_hold_keeps_agents_away(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    rig.set_rule(BranchRule::NoMergeOfFile("a0"));
    let machine = ready_to_merge(&rig, json!({}));
    rig.label(2, "hold");
    rig.comment(2, "ann", "Wait, and change it.");
    rig.pass_time(11);
    assert_has(machine.once(), &["on hold"]);
    rig.delete_comments(2);
    rig.unlabel(2, "hold");
    machine.once();
    assert_has(rig.last_posted(1), &["the branch's rules refuse the merge"]);
    assert_eq!((rig.is_paused(1), rig.prompts().len()), (true, 1));

    rig.lift_rule();
    rig.unlabel(1, PAUSED);
    assert_has(machine.once(), &["1 merged"]);
}

fn another_base_prefix_and_method_are_used(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    rig.git("push -q origin origin/main:refs/heads/develop");
    rig.commit("develop", "touch on-develop");
    let settings = json!({"base_branch": "develop", "branch_prefix": "bot-", "merge_method": "rebase"});
    let machine = ready_to_merge(&rig, settings);
    assert_eq!(rig.refs(), ["bot-issue-1", "develop"]);
    machine.once();
    assert_eq!((rig.files("develop"), rig.files("main")), (vec!["a0".into(), "on-develop".into()], vec![]));
    assert_eq!((rig.refs(), rig.see(1).is_open), (vec!["develop".into()], false));
    assert_eq!(rig.git("log -1 --format=%s origin/develop"), "Task 1", "a squash would name the pull request");
}

#[test]
fn a_reopened_issue_starts_from_the_base() {
    let (rig, github) = Rig::on_github(1);
    let machine = ready_to_merge(&rig, json!({}));
    rig.merge(2);
    rig.commit("main", "git rm -q a0");
    rig.pass_time(2);
    github.world(|world| world.reopen(1, OWNER));
    machine.once();
    assert_eq!(rig.files(BRANCH), ["a1"]);
}

#[test]
fn a_long_verify_holds_up_no_merge_in_another_repository() {
    let (rig, site) = Rig::on_github(1);
    let other = site.world(|world| {
        world.current = world.add_repo("acme/site");
        world.repo().git = Some(Box::<OnDisk>::default());
        world.open("Task", &["agent"]);
        std::mem::take(&mut world.current)
    });
    let settings = json!({"require_ci": false, "queues": {"site": {"repo": "acme/site"}}});
    let writer = rig.machine("touch a", settings.clone());
    writer.set("review", "human");
    writer.once();
    rig.pass_time(61);

    let machine = rig.machine("", settings);
    let first_verify_waits = "if mkdir $S/first; then until [ -e $S/go ]; do sleep 0.05; done; fi";
    machine.set("verify_command", first_verify_waits);
    let merged = || site.world(|world| [0, other].map(|repo| !world.repos[repo].issues[&2].is_open()));
    machine.while_running(|| {
        eventually("one is merged while the other is verified", || merged().contains(&true));
        assert!(merged().contains(&false));
        std::fs::write(rig.file("go"), "").unwrap();
        eventually("both are merged", || merged() == [true, true]);
    });
}
