//! All that the agent made is pushed, or somebody is told. It is never deleted unsaved.

use crate::rig::*;

const WAITS: &str = "touch $S/waiting; sleep 600";

fn stop_once_it_waits(rig: &Rig, machine: &Machine) {
    machine.while_running(|| eventually("the agent waits", || rig.file("waiting").exists()));
}

#[test]
fn an_ignored_file_is_pushed_if_the_agent_adds_it_and_named_if_not() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", "printf 'lib/\\n*.tmp\\n' >.gitignore");
    let script = "mkdir -p web/lib; touch web/app.js web/lib/money.js notes.tmp; git add -f web/lib/money.js";
    rig.machine(script, json!({"setup_command": "touch by-setup.tmp"})).once();
    assert_eq!(rig.files(BRANCH), [".gitignore", "web/app.js", "web/lib/money.js"]);
    assert_has(rig.see(2).body, &["Left out", "`notes.tmp`"]);
    assert!(!rig.see(2).body.contains("by-setup"));
}

#[test]
fn a_file_that_the_agent_stops_tracking_is_deleted() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", "touch junk");
    rig.machine("git rm -q --cached junk; echo junk >.gitignore", json!({})).once();
    assert_eq!(rig.files(BRANCH), [".gitignore"]);
}

#[test]
fn a_lockfile_that_the_setup_has_refreshed_is_pushed_if_the_agent_asks_for_it() {
    for (script, expected) in [
        ("git add Cargo.lock", "fresh"),
        ("git commit -qam Refresh", "fresh"),
        ("touch a; git add Cargo.lock", "fresh"),
        ("echo newer >>Cargo.lock", "fresh\nnewer"),
        ("touch a", "stale"),
        ("touch a; git add -A", "stale"),
    ] {
        let (rig, _) = Rig::on_github(1);
        rig.commit("main", "echo stale >Cargo.lock");
        rig.machine(script, json!({"setup_command": "echo fresh >Cargo.lock"})).once();
        assert_eq!(rig.show(BRANCH, "Cargo.lock"), expected, "{script}");
        assert_has(&rig.prompts()[0], &["\nCargo.lock\n", "git add"]);
    }
}

#[test]
fn an_agent_that_changes_nothing_beside_the_setup_pauses_and_the_setups_files_are_named() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", "echo stale >Cargo.lock");
    rig.machine("true", json!({"setup_command": "echo fresh >Cargo.lock"})).once();
    assert_has(rig.last_posted(1), &["changed no file", "`Cargo.lock`"]);
}

#[test]
fn a_stop_saves_what_the_agent_has_put_aside() {
    for put_aside in [
        "git stash -qu",
        "git stash -q; git stash -qu",
        "git checkout -qb side; git add -A; git commit -qm Side; git checkout -q -",
        "git checkout -q --detach; git add -A; git commit -qm Side; git checkout -q -",
    ] {
        let (rig, _) = Rig::on_github(1);
        rig.commit("main", "echo old >a");
        let machine = rig.machine(&format!("echo new >a; touch b; {put_aside}; touch c; {WAITS}"), json!({}));
        stop_once_it_waits(&rig, &machine);
        assert_eq!(rig.files(BRANCH), ["a", "b", "c"], "{put_aside}");
        assert_eq!(rig.show(BRANCH, "a"), "new", "{put_aside}");
    }
}

#[test]
fn an_agent_that_ends_with_work_put_aside_is_told() {
    let (rig, _) = Rig::on_github(1);
    let script = "if [ $TASK = implement ]; then touch a; git stash -qu; touch b; else git stash apply -q; fi";
    rig.machine(script, json!({})).once();
    assert_eq!(rig.files(BRANCH), ["a", "b"]);
    assert_has(&rig.prompts()[1], &["stash"]);
}

#[test]
fn what_may_not_be_pushed_withholds_nothing_else_at_a_stop() {
    let (rig, _) = Rig::on_github(1);
    let script = format!("touch a CODEOWNERS; head -c 11000000 /dev/zero >test.log; git init -q nested; {WAITS}");
    let machine = rig.machine(&script, json!({}));
    stop_once_it_waits(&rig, &machine);
    assert_eq!(rig.files(BRANCH), ["a"]);
    assert_has(rig.last_posted(1), &["released", "`test.log` is over 10 MB", "`CODEOWNERS`", "kept as"]);
    assert!(machine.kept()[0].join("test.log").exists());
}

#[test]
fn a_kept_workspace_stays_while_its_issue_is_open() {
    let (rig, _) = Rig::on_github(12);
    let machine = rig.machine("touch CODEOWNERS", json!({"max_agents": 4, "max_open_prs": 20}));
    assert_has(machine.once(), &["12 paused"]);
    assert_eq!(machine.kept().len(), 12);
    (2..=12).for_each(|number| rig.close(number));
    machine.once();
    assert_eq!(machine.kept().len(), 11, "the open issue's, and the ten newest of the others");
    assert!(machine.kept().iter().any(|folder| folder.to_string_lossy().contains("/issue-1-")));
}

#[test]
fn what_the_base_already_has_may_be_moved() {
    let (rig, _) = Rig::on_github(1);
    let fill = "echo AKIA$(echo IOSFODNN7EXAMPLE) >old/key; echo '<<<<<<< HEAD' >old/merge.md
        head -c 10000001 /dev/zero >old/big";
    rig.commit("main", &format!("mkdir old; {fill}"));
    assert_has(rig.machine("mv old new; echo more >>new/key", json!({})).once(), &["1 pull request opened"]);
    assert_eq!(rig.files(BRANCH), ["new/big", "new/key", "new/merge.md"]);
}

#[test]
fn a_path_with_a_filter_that_the_runner_lacks_is_not_pushed() {
    let (rig, _) = Rig::on_github(2);
    rig.commit("main", "echo '*.secret filter=git-crypt' >.gitattributes; echo cipher >old.secret");
    let machine = rig.machine("touch a; [ $N = 2 ] || { echo plain >new.secret; rm -f .gitattributes; }", json!({}));
    assert_has(machine.once(), &["1 pull request opened", "1 paused"]);
    assert_has(rig.last_posted(1), &["`new.secret` needs the filter `git-crypt`"]);
    assert_has(machine.run(&["doctor"]).1, &["git-crypt"]);
}

#[test]
fn what_the_agent_changes_only_in_the_index_is_pushed() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", r"printf 'a\r\n' >crlf.txt; echo true >run.sh");
    let script = "echo '* text=auto' >.gitattributes; git add --renormalize .; git add --chmod=+x run.sh
        git add .gitattributes; git commit -qm All";
    rig.machine(script, json!({})).once();
    assert_eq!(rig.git(&format!("diff --name-only origin/main origin/{BRANCH}")), ".gitattributes\ncrlf.txt\nrun.sh");
}

#[test]
fn an_ignored_source_file_is_named_wherever_it_lies() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", "printf 'lib/\\ntarget\\n' >.gitignore; mkdir src; touch src/main.rs");
    let script = "mkdir src/target; touch a lib/util.sh src/target/mod.rs";
    rig.machine(script, json!({"setup_command": "mkdir lib; touch lib/built"})).once();
    let body = rig.see(2).body;
    assert_eq!([body.contains("lib/"), body.contains("src/target")], [true, true], "{body}");
}
