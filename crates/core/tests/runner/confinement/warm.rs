//! Jobs start from the base's build, and no verify passes by what a cache holds.

use std::os::unix::fs::MetadataExt;

use super::*;

/// A build that goes by file times, as `make` does. It notes each thing that it has to make.
const BUILD: &str = r#"mkdir -p out ~/.cache/pip
[ -e ~/.cache/pip/package ] || { echo download >>$S/work; echo good >~/.cache/pip/package; }
for name in $(cat requirements.txt); do touch out/$name; done
for file in src/*; do
  made=out/${file#src/}
  [ -e $made -a ! $file -nt $made -a "$(cat out/path)" = "$PWD $HOME" ] || { echo $file >>$S/work; cp -p $file $made; }
done
echo "$PWD $HOME" >out/path"#;
const TEST: &str =
    "test -e out/library && grep -q good ~/.cache/pip/package && grep -q good out/a && grep -q good out/b";
/// As a test database does, `out/version` only ever goes forward.
const FORWARD_ONLY: &str = "if grep -q 1 src/a; then touch out/version; else test ! -e out/version; fi";
/// Once the base has `src/new`, it fails with what an older base has built.
const STALE: &str = "if [ -e src/new ]; then test ! -e out/stale; else touch out/stale; fi";

fn project(issues: u32) -> Rig {
    let (rig, _) = Rig::on_github(issues);
    rig.commit(
        "main",
        "mkdir src; echo good | tee src/a >src/b; echo library >requirements.txt; echo out/ >.gitignore",
    );
    rig
}

fn builder(rig: &Rig, mechanism: &str, script: &str) -> Machine {
    let settings = json!({
        "setup_command": BUILD, "verify_command": TEST, "max_agents": 1,
        "max_fix_rounds": 0, "max_attempts": 1,
    });
    confined(rig, mechanism, script, settings)
}

/// With no sandbox the home is the user's own, so this one keeps out of it.
fn unconfined_builder(rig: &Rig, script: &str) -> Machine {
    let machine = builder(rig, "off", script);
    machine.set("setup_command", BUILD.replace('~', "out"));
    machine.set("verify_command", TEST.replace('~', "out"));
    machine
}

/// What the builds have had to make since the last call.
fn work_done(rig: &Rig) -> String {
    let work = fs::read_to_string(rig.file("work")).unwrap_or_default();
    fs::write(rig.file("work"), "").unwrap();
    work.trim().replace('\n', " ")
}

/// The builds of the base, without the extras beside them.
fn caches(machine: &Machine) -> Vec<PathBuf> {
    let all = fs::read_dir(machine.home.path().join("runner/caches")).unwrap().map(|entry| entry.unwrap().path());
    all.filter(|folder| folder.extension().is_none()).collect()
}

#[test]
fn a_second_issue_builds_only_what_it_changes() {
    for mechanism in MECHANISMS.into_iter().filter(|_| can_confine()) {
        let rig = project(1);
        let machine = builder(&rig, mechanism, "test -e out/b && echo good $N >src/a");
        machine.once();
        work_done(&rig);
        rig.open("Another", &["agent"]);
        assert_has(machine.once(), &["1 pull request opened"]);
        assert_eq!(work_done(&rig), "src/a", "{mechanism}");
        assert_has(machine.run(&["status"]).1, &["Build caches take 1 MB."]);
    }
}

#[test]
fn nothing_that_one_issue_plants_or_removes_lets_a_verify_pass() {
    // The first issue's agent plants, and so does its commit, as it is verified.
    let plant = "touch out/planted ~/.cache/pip/planted; touch -d 2099-01-01 out/a; touch -d 1999-01-01 src/a";
    let script = format!(
        "case $N in
           1) {plant}; echo '{plant}' >src/plant;;
           2) echo 'test -e out/planted' >src/check;;
           3) echo 'test -e ~/.cache/pip/planted' >src/check;;
           4) echo bad >src/a; touch -d 1999-01-01 src/a;;
           5) : >requirements.txt;;
           6) rm src/b;;
         esac"
    );
    for mechanism in MECHANISMS.into_iter().filter(|_| can_confine()) {
        let rig = project(6);
        let machine = builder(&rig, mechanism, &script);
        machine.set("verify_command", format!("{TEST} && cat src/plant src/check 2>/dev/null | sh"));
        assert_has(machine.once(), &["1 pull request opened", "5 failed attempts"]);
        assert_eq!(machine.times_said("set aside"), 0);
        let work = work_done(&rig);
        assert_eq!(work.matches("download").count(), caches(&machine).len(), "{work}");
    }
}

#[test]
fn a_cache_that_is_damaged_is_rebuilt_and_costs_no_attempt() {
    let damages = [
        "echo bad >files/work/out/b",
        "touch -r files/work/out/a time; echo evil >files/work/out/a; touch -r time files/work/out/a",
        "rm files/work/out/library",
        "rm record.json",
        "echo { >record.json",
        "rm -r \"$PWD\"",
    ];
    if !can_confine() {
        return;
    }
    let rig = project(1);
    let machine =
        builder(&rig, "bubblewrap", &format!("echo $N >src/c; [ $N = 1 ] || {{ {WAIT}; rm $S/waiting $S/go; }}"));
    machine.once();
    for damage in damages {
        work_done(&rig);
        rig.open("Another", &["agent"]);
        let summary = rig.meanwhile(&machine, || {
            let shell = Command::new("sh").args(["-ec", damage]).current_dir(&caches(&machine)[0]).status();
            assert!(shell.unwrap().success());
        });
        assert_has(summary, &["1 pull request opened", "0 failed attempts"]);
        assert_eq!(work_done(&rig), "download src/a src/b src/c", "{damage}");
    }
}

#[test]
fn commands_that_cannot_run_twice_get_only_the_downloads() {
    if !can_confine() {
        return;
    }
    for (setting, command) in
        [("setup_command", format!("{BUILD}\nmkdir out/once")), ("verify_command", "mkdir out/once".into())]
    {
        let rig = project(2);
        let machine = builder(&rig, "bubblewrap", "echo $N >src/c");
        machine.set(setting, command);
        assert_has(machine.once(), &["2 pull requests opened", "0 failed attempts"]);
        assert_eq!((machine.times_said("set aside"), machine.times_said("run again")), (1, 0));
        assert_eq!(work_done(&rig).matches("download").count(), 1);
    }
}

#[test]
fn a_base_that_fails_is_known_before_any_agent_is_paid() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("touch a", json!({"verify_command": "test -e a"}));
    assert_has(machine.run(&["run", "--once"]).1, &["0 failed attempts", "exited with 1 on the untouched base"]);
    assert!(rig.prompts().is_empty());

    let machine = rig.machine("touch a", json!({"verify_command": "test -e a", "on_red_base": "ignore"}));
    assert_has(machine.once(), &["1 pull request opened"]);
}

#[test]
fn a_build_of_a_commit_that_was_taken_off_the_base_is_not_used() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", "echo planted >.gitignore");
    rig.commit("main", "echo 'touch planted' >build");
    let settings = json!({"verify_command": "cat * | grep planted | sh", "max_fix_rounds": 0, "max_attempts": 1});
    let machine = rig.machine("if [ $N = 1 ]; then touch a; else echo 'test -e planted' >build; fi", settings);
    machine.once();
    rig.git("push -qf origin origin/main~1:main");
    rig.open("Another", &["agent"]);
    assert_has(machine.once(), &["0 pull requests opened", "1 failed attempt"]);
}

#[test]
fn a_base_that_fails_only_on_a_stale_build_is_not_called_broken_after_a_merge() {
    if !can_confine() {
        return;
    }
    let rig = project(1);
    let machine = builder(&rig, "bubblewrap", "echo good 1 >src/a");
    machine.set("verify_command", STALE);
    machine.once();
    rig.ci(2, "success");
    rig.sh("touch src/new; git add .; git commit -qm Mine");
    let clone = rig.file("clone");
    let push = move |_: &dyn Site| {
        assert!(
            Command::new("git")
                .args(["push", "-q", "origin", "HEAD:main"])
                .current_dir(clone)
                .status()
                .unwrap()
                .success()
        );
    };
    machine.once_on("/merge", Trouble::Meanwhile(Box::new(push)));
    machine.once();
    assert_eq!((rig.is_merged(2), machine.times_said("not what was verified")), (true, 1));
    assert!(!rig.posted(1).concat().contains("the base fails"));
}

#[test]
fn a_run_leaves_no_trash_of_its_own_or_of_a_killed_runner() {
    let rig = project(1);
    let machine = unconfined_builder(&rig, "echo good $N >src/a");
    let trash = machine.home.path().join("runner/trash");
    fs::create_dir_all(trash.join("left/work")).unwrap();
    assert_has(machine.once(), &["1 pull request opened"]);
    assert_eq!(fs::read_dir(trash).into_iter().flatten().count(), 0);
}

/// Has the first issue merged, and opens another.
fn merge_first_issue(rig: &Rig, machine: &Machine) {
    machine.once();
    rig.ci(2, "success");
    assert_has(machine.once(), &["1 merged"]);
    rig.open("Another", &["agent"]);
    work_done(rig);
}

#[test]
fn what_was_built_to_verify_a_merge_is_not_built_again() {
    // Under Landlock, the agent's workspace is in another place than the verify, and has a cache of its own.
    for (mechanism, expected) in
        [("bubblewrap", "src/b"), ("landlock", "src/a src/b")].into_iter().filter(|_| can_confine())
    {
        let rig = project(1);
        let machine = builder(&rig, mechanism, "if [ $N = 1 ]; then echo good 1 >src/a; else echo good 2 >src/b; fi");
        merge_first_issue(&rig, &machine);
        assert_has(machine.once(), &["1 pull request opened"]);
        assert_eq!(work_done(&rig), expected, "{mechanism}");
    }
}

#[test]
fn a_commit_that_removes_a_merged_file_still_gets_the_older_build() {
    if !can_confine() {
        return;
    }
    let rig = project(1);
    let machine = builder(&rig, "bubblewrap", "if [ $N = 1 ]; then touch src/c; else rm src/c; touch src/d; fi");
    machine.set("verify_command", "test -e src/c || test ! -e out/c");
    merge_first_issue(&rig, &machine);
    assert_has(machine.once(), &["1 pull request opened"]);
    assert_eq!(work_done(&rig), "src/d");
}

#[test]
fn a_merged_edit_that_no_build_has_needed_yet_is_built_when_one_does() {
    let rig = project(1);
    rig.commit("main", "echo a >wanted");
    let script = "if [ $N = 1 ]; then echo bad >src/a; echo b >wanted; else echo a >wanted; fi";
    let machine = unconfined_builder(&rig, script);
    machine.set("setup_command", "mkdir -p out; n=$(cat wanted); [ out/$n -nt src/$n ] || cp src/$n out/$n");
    machine.set("verify_command", "grep -q good out/$(cat wanted)");
    merge_first_issue(&rig, &machine);
    assert_has(machine.once(), &["0 pull requests opened", "1 failed attempt"]);
}

/// A machine on which the first issue's commit plants a file as it is verified, and later ones pass only by that file.
fn planter(rig: &Rig) -> Machine {
    rig.commit("main", "touch src/step");
    let script = "if [ $N = 1 ]; then echo touch out/planted; else echo test -e out/planted -a $N; fi >src/step";
    let machine = unconfined_builder(rig, script);
    machine.set("setup_command", "mkdir -p out");
    machine.set("verify_command", "cat src/* | grep planted | sh");
    machine
}

#[test]
fn a_verified_build_is_not_used_if_its_files_never_were_the_base() {
    let rig = project(1);
    let machine = planter(&rig);
    machine.once();
    let verified = "$(git for-each-ref --format='%(refname)' 'refs/remotes/origin/*/*')";
    rig.commit("main", &format!("git checkout {verified} -- .; git commit -qm Plant; : >src/step"));
    rig.open("Another", &["agent"]);
    assert_has(machine.once(), &["0 pull requests opened", "1 failed attempt"]);
}

#[test]
fn the_build_of_a_merge_that_was_undone_is_not_used() {
    for undo in ["git reset -q --hard HEAD~1", "git revert --no-edit HEAD"] {
        let rig = project(1);
        let machine = planter(&rig);
        merge_first_issue(&rig, &machine);
        assert_has(machine.once(), &["1 pull request opened"]);
        rig.sh(&format!("git checkout -q origin/main; {undo}; git push -qf origin HEAD:main"));
        rig.open("A third", &["agent"]);
        assert_has(machine.once(), &["0 pull requests opened", "1 failed attempt"]);
    }
}

#[test]
fn a_commit_gets_no_build_of_a_merge_that_it_lacks() {
    if !can_confine() {
        return;
    }
    let rig = project(1);
    let script = format!("if [ $N = 1 ]; then echo good 1 >src/a; else {WAIT}; echo $N >src/c; fi");
    let machine = builder(&rig, "bubblewrap", &script);
    machine.set("verify_command", FORWARD_ONLY);
    machine.once();
    rig.open("Another", &["agent"]);
    let summary = rig.meanwhile(&machine, || {
        let verified = "$(git for-each-ref --format='%(refname)' 'refs/remotes/origin/*/*' | head -1)";
        rig.commit("main", &format!("git checkout {verified} -- ."));
        // Another job's fetch would bring it there.
        rig.sh(&format!("git push -q {:?}/runner/repos/*/mirror.git HEAD:main", machine.home.path()));
    });
    assert_has(summary, &["1 pull request opened", "0 failed attempts"]);
}

#[test]
fn a_commit_gets_no_build_of_a_base_that_it_lacks() {
    let rig = project(1);
    let [first, second] = [(); 2].map(|()| unconfined_builder(&rig, "echo $N >src/c"));
    for machine in [&first, &second] {
        machine.set("verify_command", FORWARD_ONLY);
        machine.set("review", "human");
    }
    first.once();
    rig.commit("main", "echo good 1 >src/a");
    rig.commit(BRANCH, "echo Mine >src/c");
    rig.ci(2, "success");
    second.once();
    let evidence = rig.posted(2).into_iter().filter(|text| text.contains("Does it pass?"));
    assert_eq!(evidence.map(|text| text.contains("Does it pass? **yes**")).collect::<Vec<_>>(), [true, true]);
}

#[test]
fn a_revert_gets_no_build_of_the_merge_that_it_undoes() {
    if !can_confine() {
        return;
    }
    let rig = project(1);
    let machine = builder(&rig, "bubblewrap", "echo good 1 >src/a");
    machine.set("verify_command", FORWARD_ONLY);
    rig.ci_on_base("success");
    machine.once();
    rig.run_until_merged(&machine, 2);
    rig.ci_on_base("failure");
    // Otherwise the revert would have files that have passed already.
    rig.commit("main", "touch src/c");
    rig.ci_on_base("failure");
    assert_has(machine.once(), &["1 pull request opened", "0 paused"]);
    rig.run_until_merged(&machine, 3);
}

#[test]
fn the_evidence_for_a_revert_gets_no_build_of_what_it_undoes() {
    let rig = project(1);
    rig.commit("main", "echo good 1 >src/a");
    let machine = unconfined_builder(&rig, "echo $N >src/c");
    machine.set("verify_command", FORWARD_ONLY);
    machine.set("review", "human");
    machine.once();
    let revert = "git revert -n origin/main; mkdir tests; touch tests/a; git add .; git commit -m 'Revert it'";
    rig.commit(BRANCH, &format!("{revert}; echo Mine >src/c"));
    rig.ci(2, "success");
    machine.once();
    let evidence = rig.posted(2).into_iter().rfind(|text| text.contains("Does it pass?")).unwrap();
    assert_has(evidence, &["`tests/a`", "Do the base's tests still pass? **yes**"]);
}

#[test]
fn a_cache_that_only_a_later_base_fails_with_costs_no_attempt() {
    for setting in ["verify_command", "setup_command"] {
        let rig = project(1);
        let machine = unconfined_builder(&rig, "echo $N >src/c$N");
        machine.set("verify_command", "true");
        machine.set("setup_command", "true");
        machine.set(setting, format!("mkdir -p out; {STALE}"));
        machine.once();
        rig.commit("main", "touch src/new");
        rig.open("Another", &["agent"]);
        assert_has(machine.once(), &["1 pull request opened", "0 failed attempts"]);
    }
}

#[test]
fn no_agent_is_asked_to_fix_a_setup_that_only_the_cache_has_broken() {
    if !can_confine() {
        return;
    }
    let rig = project(1);
    let machine = builder(&rig, "bubblewrap", "echo $N >src/c$N");
    machine.set("verify_command", "true");
    machine.set("setup_command", format!("mkdir -p out; {STALE}"));
    machine.once();
    rig.commit("main", "touch src/new");
    rig.open("Another", &["agent"]);
    assert_has(machine.once(), &["1 pull request opened", "0 failed attempts"]);
    assert!(!rig.last_prompt().contains("fails here, and must pass"), "{}", rig.last_prompt());
}

#[test]
fn a_cache_that_only_a_later_base_fails_with_holds_up_no_merge() {
    if !can_confine() {
        return;
    }
    let rig = project(1);
    let machine = builder(&rig, "bubblewrap", "echo $N >src/c");
    machine.set("verify_command", STALE);
    machine.once();
    rig.commit("main", "touch src/new");
    rig.ci(2, "success");
    assert_has(machine.once(), &["1 merged"]);
    assert_eq!(machine.times_said("fails together with the base"), 0);
}

#[test]
fn a_cache_is_not_set_aside_for_a_failure_by_chance() {
    let rig = project(1);
    let machine = unconfined_builder(&rig, "touch src/bad");
    let once = "test ! -e $S/failed || test -e $S/chance || ! touch $S/chance";
    machine.set("verify_command", format!("if [ -e src/bad ]; then ! touch $S/failed; else {once}; fi"));
    assert_has(machine.once(), &["1 failed attempt"]);
    assert_eq!((rig.file("chance").exists(), machine.times_said("set aside")), (true, 0));
}

#[test]
fn a_cache_that_makes_a_command_hang_costs_no_attempt() {
    let rig = project(1);
    let machine = unconfined_builder(&rig, "echo $N >src/c");
    machine.set("timeout_minutes", 2);
    machine.set("verify_command", "if [ -e out/lock ]; then echo $$ >$S/hanging; exec sleep 600; fi; touch out/lock");
    let summary = rig.once_with_hangs(&machine, || {
        let process = fs::read_to_string(rig.file("hanging")).unwrap_or_default();
        Command::new("kill").args(["-0", process.trim()]).output().unwrap().status.success()
    });
    assert_has(summary, &["1 pull request opened", "0 failed attempts"]);
}

#[test]
fn a_spare_copy_that_cannot_be_thrown_away_is_not_mixed_with_another() {
    let rig = project(1);
    let machine = planter(&rig);
    machine.set("setup_command", "mkdir -p out; ls out >>$S/work");
    merge_first_issue(&rig, &machine);
    machine.once();
    assert_has(work_done(&rig), &["planted"]);
    let trash = machine.home.path().join("runner/trash");
    fs::remove_dir_all(&trash).and_then(|()| fs::write(&trash, "")).unwrap();
    rig.sh("git push -qf origin origin/main~1:main");
    rig.open("A third", &["agent"]);
    assert_has(machine.once(), &["1 failed attempt"]);
    assert_eq!(work_done(&rig), "");
}

#[test]
fn a_build_of_a_merge_that_is_damaged_or_fails_gives_way_to_the_older_one() {
    let count = "echo >>out/runs; test $(wc -l <out/runs) -le 2";
    for (damage, test) in [("echo bad | tee *.next/files/work/out/b >/dev/null", "grep -q good out/b"), ("true", count)]
    {
        let rig = project(1);
        let machine = unconfined_builder(&rig, "echo good $N >src/c");
        machine.set("verify_command", test);
        merge_first_issue(&rig, &machine);
        let shell =
            Command::new("sh").args(["-ec", damage]).current_dir(machine.home.path().join("runner/caches")).status();
        assert!(shell.unwrap().success());
        assert_has(machine.once(), &["1 pull request opened", "0 failed attempts"]);
        assert!(!work_done(&rig).contains("src/a"), "the first build is kept");
    }
}

#[test]
fn a_workspace_takes_the_spare_copy_unless_that_is_damaged() {
    if !can_confine() {
        return;
    }
    let rig = project(1);
    let machine = builder(&rig, "bubblewrap", "stat -c %i out/b >$S/inode; grep -q good out/b && echo $N >src/c");
    merge_first_issue(&rig, &machine);
    let spare_file = caches(&machine)[0].with_extension("spare").join("files/work/out/b");
    let inode = spare_file.metadata().unwrap().ino();
    assert_has(machine.once(), &["1 pull request opened"]);
    assert_eq!(fs::read_to_string(rig.file("inode")).unwrap(), format!("{inode}\n"));

    fs::write(spare_file, "evil\n").unwrap();
    work_done(&rig);
    rig.open("A third", &["agent"]);
    assert_has(machine.once(), &["1 pull request opened"]);
    assert_eq!(work_done(&rig), "src/c");
}
