//! One issue never stops the queue, damage repairs itself, and no wait is endless or silent.

use crate::rig::*;

#[test]
fn a_push_that_a_proxy_finds_too_large_pauses_that_issue_alone() {
    let (rig, github) = Rig::on_github(2);
    github.world(|world| world.push_limit = Some(100_000));
    let machine = rig.machine("head -c $((N == 1 ? 200000 : 9)) /dev/urandom >a", json!({"max_agents": 1}));
    assert_has(machine.once(), &["1 pull request opened, 0 merged, 1 paused"]);
    assert_has(rig.last_posted(1), &["413", "kept as"]);
}

#[test]
fn a_workflow_that_changes_on_the_base_meanwhile_is_brought_in() {
    for ending in ["true", "[ $RUN != 0 ]"] {
        let (rig, _) = Rig::on_github(1);
        rig.commit("main", "mkdir -p .github/workflows; echo 1 >.github/workflows/ci.yml");
        rig.set_rule(BranchRule::NoWorkflowChange);
        let meanwhile = as_ann(&push_to("main", "echo 2 >.github/workflows/ci.yml"));
        let machine = rig.machine(&format!("touch a; [ $RUN != 0 ] || {meanwhile}; {ending}"), json!({}));
        assert_has(machine.once(), &["1 pull request opened, 0 merged, 0 paused"]);
        assert_eq!(rig.prompts().len(), if ending == "true" { 1 } else { 2 });
    }
}

#[test]
fn the_reason_for_a_refused_push_is_told() {
    let (rig, _) = Rig::on_github(1);
    rig.set_rule(BranchRule::NoWorkflowChange);
    rig.machine("mkdir -p .github/workflows; touch .github/workflows/ci.yml", json!({"protected_paths": []})).once();
    assert_has(rig.last_posted(1), &["the forge refuses the push", "refusing to allow"]);
}

#[test]
#[cfg(target_os = "linux")]
fn build_output_that_fills_the_disk_is_deleted_and_the_work_is_pushed() {
    let own_mounts = ["unshare", "--map-root-user", "--mount"];
    if !std::process::Command::new(own_mounts[0]).args(&own_mounts[1..]).arg("true").status().unwrap().success() {
        return eprintln!("Skipped: this needs user namespaces, for a small disk.");
    }
    if !is_in_own_process_under(&own_mounts, |test, folder| _ = test.env("SMALL_DISK", folder)) {
        return;
    }
    let (rig, _) = Rig::on_github(1);
    rig.sh("mount -t tmpfs -o size=600m tmpfs $SMALL_DISK");
    rig.commit("main", "echo target >.gitignore");
    let script = "echo work >a; mkdir target; touch target/wanted; git add -f target/wanted
        cat /dev/zero >target/output";
    let mut machine = rig.machine(script, json!({"max_attempts": 1}));
    machine.home = tempfile::tempdir_in(std::env::var("SMALL_DISK").unwrap()).unwrap();
    machine.run(&["run", "--once"]);
    assert_eq!(rig.files(BRANCH), [".gitignore", "a", "target/wanted"]);
    machine.set_agent("touch b");
    assert_has(machine.once(), &["1 pull request opened"]);
}

#[test]
fn a_damaged_mirror_is_repaired() {
    for damage in [
        "find objects -type f -exec truncate -s 0 {} +",
        "find . -type f -exec truncate -s 0 {} +",
        "truncate -s 0 refs/heads/main",
        "blob=$(git rev-parse main:old); echo junk >objects/$(echo $blob | sed 's|..|&/|')",
        "git repack -qad; truncate -s 40 objects/pack/*.pack",
    ] {
        let (rig, _) = Rig::on_github(0);
        rig.commit("main", "echo text >old");
        let machine = rig.machine("touch a", json!({}));
        machine.once();
        rig.sh(&format!("cd \"{}\"; chmod -R u+w .; {damage}", machine.mirror().display()));
        rig.open("Task", &["agent"]);
        assert_has(machine.once(), &["1 pull request opened"]);
    }
}

#[test]
fn a_database_that_is_deleted_under_an_agent_strands_no_issue() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("touch a; rm ../../../../../data.db*", json!({}));
    assert_has(machine.once(), &["1 pull request opened"]);
    assert_eq!((rig.see(1).labels, rig.prompts().len()), (vec!["agent".into()], 1));
}

#[test]
fn a_base_that_moves_during_every_verify_is_told() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("touch a", json!({}));
    machine.once();
    rig.ci(2, "success");
    machine.set("verify_command", format!("[ -f $S/calm ] || {}", as_ann(&push_to("main", "echo >>busy"))));
    machine.while_running(|| {
        eventually("a person is told", || {
            rig.pass_time(1);
            rig.last_posted(1).contains("the base keeps moving")
        });
        std::fs::write(rig.file("calm"), "").unwrap();
        eventually("it merges", || {
            rig.pass_time(1);
            rig.is_merged(2)
        });
    });
}

#[test]
fn a_merge_that_fails_again_and_again_is_told() {
    let (rig, github) = Rig::on_github(1);
    let machine = rig.machine("touch a", json!({"timeout_minutes": 10}));
    machine.once();
    rig.ci(2, "success");
    github.world(|world| world.always("PUT /merge", Effect::status(500, "Server Error")));
    machine.while_running(|| {
        eventually("a person is told", || {
            rig.pass_time(5);
            rig.last_posted(1).contains("needs a human")
        });
    });
    assert_has(rig.last_posted(1), &["500"]);
}

#[test]
fn a_new_branch_prefix_strands_no_pull_request_and_no_saved_work() {
    let (rig, _) = Rig::on_github(2);
    let machine = rig.machine("touch $N-$TASK; [ $N = 1 ]", json!({"max_attempts": 1, "max_agents": 1}));
    machine.once();
    machine.set("branch_prefix", "bot/");
    machine.set_agent("touch $N-later");
    rig.unlabel(2, PAUSED);
    rig.ci(3, "failure");
    machine.once();
    [3, 4].into_iter().for_each(|pr| rig.run_until_merged(&machine, pr));
    machine.once();
    assert_eq!(rig.files("main"), ["1-implement", "1-later", "2-implement", "2-later"]);
    assert!(rig.refs().is_empty());
}

#[test]
fn a_persons_own_branch_that_is_named_after_the_issue_is_not_the_runners() {
    let (rig, github) = Rig::on_github(1);
    rig.git("push -q origin origin/main:refs/heads/fix/issue-1");
    rig.commit("fix/issue-1", "touch by-hand");
    let by_hand = github.world(|world| world.propose(BOT, "fix/issue-1", "Mine", "A draft."));
    rig.ci(by_hand, "success");
    rig.machine("touch a", json!({})).once();
    assert_eq!((rig.is_merged(by_hand), rig.files(BRANCH)), (false, vec!["a".into()]));
}

#[test]
fn a_leftover_is_saved_under_its_own_queues_protected_paths() {
    let (rig, _) = Rig::on_github(0);
    rig.open("Task", &["strict"]);
    let queues = json!({
        "lax": {"queue_label": "lax", "protected_paths": []},
        "strict": {"queue_label": "strict", "protected_paths": ["policy"]},
    });
    let machine = rig.machine("touch a policy $S/waiting; sleep 600", json!({"queues": queues, "protected_paths": []}));
    machine.while_running(|| {
        eventually("the agent waits", || rig.file("waiting").exists());
        // This is what a killed runner would leave.
        rig.sh(&format!("cp -a \"{}\" $S/repository", machine.mirror().parent().unwrap().display()));
    });
    rig.git(&format!("push -q origin :{BRANCH} || true"));
    rig.sh(&format!("cp -an $S/repository/w* \"{}\"", machine.mirror().parent().unwrap().display()));
    rig.label(1, PAUSED);
    machine.once();
    assert!(!rig.any_ref_has_held("policy"));
    assert_eq!((rig.files(BRANCH), machine.workspaces()), (vec!["a".into()], 0));
}

#[test]
fn a_purge_of_every_branch_with_a_draft_stops_no_queue() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", "echo names >customers.csv; touch kept");
    let machine = rig.machine("touch f$RUN; [ $RUN = 0 ]", json!({"max_attempts": 1}));
    machine.once();
    rig.ci(2, "failure");
    machine.once();
    rig.sh("git checkout -qf --detach origin/main; for b in main agent/issue-1 agent/issue-1-draft; do git branch -f $b origin/$b; done
        FILTER_BRANCH_SQUELCH_WARNING=1 git filter-branch --index-filter 'git rm -q --cached --ignore-unmatch customers.csv' -- --branches
        git push -qf origin --all");
    rig.unlabel(1, PAUSED);
    rig.ci(2, "failure");
    rig.open("Another", &["agent"]);
    let (_, said) = rig.machine("touch done$N", json!({"max_agents": 1})).run(&["run", "--once"]);
    assert!(rig.files(BRANCH).contains(&"done1".into()), "{said}\n{}", rig.last_posted(1));
}
