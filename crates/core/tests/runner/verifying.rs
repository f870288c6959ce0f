//! "Verified" is true of the commit, in a clean clone.

use crate::rig::*;

fn times_run(rig: &Rig) -> usize {
    std::fs::read_to_string(rig.file("runs")).unwrap().lines().count()
}

#[test]
fn a_change_that_passes_only_with_ignored_files_goes_back_to_the_agent() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", "echo lib/ >.gitignore; echo true >run.sh");
    let script = "mkdir -p lib; echo true >lib/util.sh; echo '. lib/util.sh' >run.sh
        [ $TASK = implement ] || git add -f lib/util.sh";
    rig.machine(script, json!({"verify_command": "sh run.sh"})).once();
    assert_eq!(rig.files(BRANCH), [".gitignore", "lib/util.sh", "run.sh"]);
    assert_has(&rig.prompts()[1], &["clean checkout", "\nlib/\n"]);
}

#[test]
fn the_setup_runs_again_on_the_agents_lockfile() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", "echo installed >.gitignore; echo 1 >lock");
    let settings = json!({
        "setup_command": "cp lock installed", "verify_command": "grep 1 installed", "max_fix_rounds": 0, "max_attempts": 1,
    });
    assert_has(rig.machine("echo 2 >lock", settings).once(), &["0 pull requests opened", "1 failed attempt"]);
}

#[test]
fn each_line_of_a_command_must_pass() {
    for (command, passes) in [
        ("test ! -f a\ntrue", false),
        ("test ! -f a && true\ntrue", false),
        ("! test -f a\r\ntrue\r\n", false),
        ("test ! -f a; true", true),
        ("for file in a b; do\n  test ! -f $file\ndone", false),
        ("# A comment.\n\ncd /\ntest $PWD = / &&\n  test 1 = \\\n 1\ncat <<END\nfalse\nEND\n# The end.", true),
    ] {
        let (rig, _) = Rig::on_github(1);
        let machine =
            rig.machine("touch a", json!({"verify_command": command, "max_fix_rounds": 0, "max_attempts": 1}));
        assert_has(machine.once(), &[if passes { "1 pull request opened" } else { "1 failed attempt" }]);
    }
}

#[test]
fn a_tree_that_this_machine_has_verified_is_not_verified_again_for_the_merge() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("touch a", json!({"verify_command": "test ! -e a || echo >>$S/runs"}));
    machine.once();
    rig.run_until_merged(&machine, 2);
    assert_eq!(times_run(&rig), 1);
}

#[test]
fn the_minute_for_checks_to_appear_starts_after_a_long_verify() {
    let (rig, _) = Rig::on_github(1);
    let verify = "test -e a || exit 0; touch $S/verifying; until [ -f $S/go ]; do sleep 0.05; done";
    let machine = rig.machine("touch a", json!({"verify_command": verify}));
    std::thread::scope(|scope| {
        scope.spawn(|| machine.once());
        eventually("it verifies", || rig.file("verifying").exists());
        rig.pass_time(300);
        std::fs::write(rig.file("go"), "").unwrap();
    });
    let committed_at: i64 = rig.git(&format!("log -1 --format=%ct origin/{BRANCH}")).parse().unwrap();
    assert!(rig.now().as_second() - committed_at < 200);
}
