//! The sandbox, under the real bubblewrap and the real Landlock. `tests/test_sandbox.py` has it with the real agents.

mod builds;
mod table;
mod warm;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::rig::*;

const MECHANISMS: [&str; 2] = ["bubblewrap", "landlock"];

#[derive(Clone, Copy, PartialEq)]
enum Account {
    Root,
    Ordinary,
}

/// False, with a note, on a machine where these tests cannot run.
fn can_confine() -> bool {
    let trial = "bwrap --ro-bind / / --unshare-all true && unshare -rn sh -c 'PATH=$PATH:/sbin ip link add type veth'";
    let can = Command::new("sh").args(["-c", trial]).status().unwrap().success();
    assert!(can || std::env::var_os("REQUIRE_SANDBOX").is_none());
    if !can {
        eprintln!("Skipped: this needs bubblewrap, iproute2 and user namespaces.");
    }
    can
}

/// As [`is_in_own_process`], in the network of `network.sh` and with an empty home.
fn is_on_own_machine(account: Account, variables: &[(&str, &str)]) -> bool {
    if std::env::var_os("IS_OWN_PROCESS").is_some() {
        return true;
    }
    if !can_confine() {
        return false;
    }
    let is_root = rustix::process::getuid().is_root();
    let mut wrapper =
        vec!["unshare", if is_root { "--net" } else { "-rn" }, "sh", "-c", include_str!("network.sh"), "sh"];
    match (account, is_root) {
        (Account::Root, _) => {}
        // The test's program may lie where only root can go.
        (Account::Ordinary, true) => wrapper.extend([
            "sh",
            "-c",
            r#"cp "$0" $HOME/test; chown -R 65534 $HOME; cd; exec setpriv --reuid 65534 --regid 65534 --clear-groups ./test "$@""#,
        ]),
        (Account::Ordinary, false) => wrapper.extend(["unshare", "--map-user=1000", "--map-group=1000"]),
    }
    is_in_own_process_under(&wrapper, |test, folder| {
        let home = folder.to_str().unwrap();
        let path = format!("{home}/tools/bin:/usr/local/bin:/usr/bin:/bin");
        test.env_clear().env("IS_OWN_PROCESS", "1").env("HOME", folder).env("PATH", path);
        test.envs(variables.iter().map(|(name, value)| (name, value.replace('~', home))));
    })
}

fn home() -> PathBuf {
    std::env::home_dir().unwrap()
}

/// A text that starts with `#!` makes a program.
fn put(file: &Path, text: &str) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, text).unwrap();
    fs::set_permissions(file, fs::Permissions::from_mode(if text.starts_with("#!") { 0o755 } else { 0o644 })).unwrap();
}

/// A machine whose scripts can also write to `$S`.
fn confined(rig: &Rig, mechanism: &str, script: &str, mut settings: Value) -> Machine {
    settings["sandbox"] = mechanism.into();
    settings["sandbox_write"] = "$S".into();
    rig.machine(script, settings)
}

/// How many processes have this as an argument.
fn processes_with(argument: &str) -> usize {
    let lines =
        fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| fs::read(entry.path().join("cmdline")).ok());
    lines.filter(|line| line.split(|&byte| byte == 0).any(|word| word == argument.as_bytes())).count()
}

/// For this thread and all that it starts, as a container's profile does it.
fn refuse_namespaces_and(further_calls: &[i64]) {
    use seccompiler::*;
    let with_flag = |flag| {
        let condition = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::MaskedEq(flag), flag);
        SeccompRule::new(vec![condition.unwrap()]).unwrap()
    };
    let new_namespace = || [libc::CLONE_NEWUSER, libc::CLONE_NEWNS].map(|flag| with_flag(flag as u64)).to_vec();
    let mut calls = vec![(libc::SYS_clone, new_namespace()), (libc::SYS_unshare, new_namespace())];
    calls.extend([libc::SYS_clone3].iter().chain(further_calls).map(|call| (*call, Vec::new())));
    let (refusal, arch) = (SeccompAction::Errno(libc::ENOSYS as u32), std::env::consts::ARCH.try_into().unwrap());
    let filter = SeccompFilter::new(calls.into_iter().collect(), SeccompAction::Allow, refusal, arch).unwrap();
    apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
}

#[test]
fn a_signal_a_stall_and_a_budget_end_it_as_without_a_sandbox_and_leave_no_process() {
    if !can_confine() {
        return;
    }
    type Stop = fn(&Rig, &Machine);
    let stops: [(Stop, &str); 3] = [
        (|_, _| {}, "the runner was stopped"),
        (
            |rig, machine| {
                eventually("it has stalled", || {
                    rig.pass_time(30);
                    machine.times_said("attempt failed") > 0
                })
            },
            "the agent stalled",
        ),
        (
            |rig, _| {
                fs::write(rig.file("go"), "").unwrap();
                eventually("it is paused", || rig.is_paused(1));
            },
            "the budget of 100 tokens is used up",
        ),
    ];
    for mechanism in MECHANISMS {
        for (stop, expected) in stops {
            let (rig, _) = Rig::on_github(1);
            let seconds = format!("600.{}", fastrand::u32(..));
            let script = format!(
                r#"touch half; trap 'touch said-goodbye; exit' TERM; setsid sleep {seconds} & env -i sleep {seconds} &
                until [ -e $S/go ]; do sleep 0.05; done; echo '{{"usage": {{"in": 900, "out": 1}}}}'; wait"#
            );
            let settings = json!({"token_budget": 100, "stall_minutes": 1, "max_attempts": 1});
            let machine = confined(&rig, mechanism, &script, settings);
            machine.while_running(|| {
                eventually("the agent works", || processes_with(&seconds) == 2);
                stop(&rig, &machine);
            });
            assert_has(rig.last_posted(1), &[expected]);
            assert_eq!(rig.files(BRANCH), ["half", "said-goodbye"], "{mechanism}");
            assert_eq!(processes_with(&seconds), 0, "{mechanism}");
            assert_eq!(machine.workspaces(), 0);
        }
    }
}

#[test]
fn an_agent_that_is_killed_is_reported_so() {
    for mechanism in MECHANISMS.into_iter().filter(|_| can_confine()) {
        let (rig, _) = Rig::on_github(1);
        confined(&rig, mechanism, "kill -KILL $$", json!({})).once();
        assert_has(rig.last_posted(1), &["the agent was killed by signal 9"]);
    }
}

#[test]
fn with_user_namespaces_refused_auto_takes_landlock_and_refuses_what_that_cannot_enforce() {
    if !can_confine() {
        return;
    }
    refuse_namespaces_and(&[]);
    let (rig, _) = Rig::on_github(1);
    let machine =
        confined(&rig, "auto", "touch a; ! cat ../../mirror.git/HEAD", json!({"sandbox_network": "pypi.org"}));
    let (exit_code, said) = machine.run(&["run", "--once"]);
    assert_has(said, &["the setting sandbox_network cannot be enforced by Landlock", "and bubblewrap cannot start"]);
    assert_eq!(exit_code, 1);

    machine.set("sandbox_network", Value::Null);
    machine.once();
    assert_eq!(rig.files(BRANCH), ["a"]);
    assert_has(rig.last_posted(1), &["ready for review"]);
}

#[test]
fn with_no_sandbox_no_agent_starts_and_no_issue_is_charged() {
    refuse_namespaces_and(&[libc::SYS_landlock_create_ruleset]);
    let (rig, _) = Rig::on_github(1);
    let machine = confined(&rig, "auto", "touch a", json!({}));
    let (exit_code, said) = machine.run(&["run", "--once"]);
    assert_has(said, &["no sandbox works", "this kernel has no Landlock", "package bubblewrap", "`sandbox: off`"]);
    assert_eq!((exit_code, rig.posted(1), rig.prompts()), (1, vec![], vec![]));

    machine.set("sandbox", false);
    machine.once();
    assert_eq!(rig.files(BRANCH), ["a"]);
}

#[test]
fn a_bad_path_is_named_before_any_claim() {
    if !is_on_own_machine(Account::Root, &[]) {
        return;
    }
    let (rig, _) = Rig::on_github(1);
    put(&home().join(".ssh/id"), "key");
    std::os::unix::fs::symlink(home().join(".ssh"), rig.file("cache")).unwrap();
    let machine = rig.machine("touch a", json!({"sandbox": "auto"}));
    put(&machine.home.path().join(".env"), "");
    let parent = machine.home.path().to_str().unwrap();
    for setting in ["sandbox_read", "sandbox_write"] {
        for (path, expected) in [
            ("~/missing", "does not exist"),
            ("cache", "must be paths that start with / or ~/"),
            ("$S/cache", "is a link into your home"),
            (parent, "would open the forge's token"),
        ] {
            machine.set(setting, path);
            assert_has(machine.run(&["run", "--once"]).1, &[setting, expected]);
        }
        machine.set(setting, Value::Null);
    }
    assert_eq!(rig.posted(1), [""; 0]);
}

#[test]
fn a_path_that_vanishes_in_mid_work_charges_no_issue() {
    if !can_confine() {
        return;
    }
    let (rig, _) = Rig::on_github(1);
    let data = tempfile::tempdir().unwrap();
    let settings = json!({"sandbox_read": data.path(), "verify_command": "true", "max_attempts": 1});
    let machine = confined(&rig, "auto", "touch a; until [ -e $S/go ]; do sleep 0.05; done", settings);
    std::thread::scope(|scope| {
        scope.spawn(|| machine.run(&["run", "--once"]));
        eventually("the agent works", || rig.prompts().len() == 1);
        drop(data);
        fs::write(rig.file("go"), "").unwrap();
    });
    assert_has(rig.last_posted(1), &["sandbox_read", "does not exist", "That counts as no attempt."]);
    assert!(!rig.is_paused(1));
}

#[test]
fn the_runner_reads_no_other_repository_through_an_agents_git() {
    let ways = [
        "rm -rf .git; ln -s $S/private/.git .git",
        "rm -rf .git; echo gitdir: $S/private/.git >.git",
        "echo $S/private/.git >.git/commondir",
        "echo $S/private/.git/objects >.git/objects/info/alternates; cp -r $S/private/.git/logs $S/private/.git/refs .git",
        "for part in objects refs logs; do rm -rf .git/$part; ln -s $S/private/.git/$part .git; done",
    ];
    for way in ways {
        let (rig, _) = Rig::on_github(1);
        rig.sh("git clone -q . $S/private; cd $S/private; echo private >diary; git stash -qu");
        rig.machine(&format!("touch half; {way}; exit 1"), json!({})).once();
        assert!(!rig.any_ref_has_held("diary"), "{way}");
        assert_eq!(rig.files(BRANCH), ["half"], "{way}");
    }
}
