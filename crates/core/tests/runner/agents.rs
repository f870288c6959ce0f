//! What an agent is given, and what it may throw at the runner.

use crate::rig::*;

#[test]
fn agents_and_commands_see_few_variables_and_the_token_is_nowhere() {
    let (rig, _) = Rig::on_github(1);
    let show = |name: &str| format!("env >$S/{name}; grep -r {} . >>$S/found; true", token_of(BOT));
    let settings = json!({
        "setup_command": show("setup"), "verify_command": show("verify"), "agent_env": "CARGO_PKG_NAME",
        "wrapper_command": "env WRAPPED={workspace}",
    });
    rig.machine(&format!("{}; touch a; [ \"$WRAPPED\" = \"$PWD\" ]", show("agent")), settings).once();
    for name in ["setup", "agent", "verify"] {
        let seen = std::fs::read_to_string(rig.file(name)).unwrap();
        assert_has(
            &seen,
            &["PATH=", "CARGO_PKG_NAME=", "WRAPPED=/", "HERMES_ISSUES_REPO=acme/widgets", "HERMES_ISSUES_NUMBER=1"],
        );
        assert!(
            !seen.contains("CARGO_PKG_VERSION") && !seen.contains("sandbox-") && !seen.contains("Task 1"),
            "{seen}"
        );
    }
    assert_eq!(
        (std::fs::read_to_string(rig.file("found")).unwrap(), rig.files(BRANCH)),
        (String::new(), vec!["a".into()])
    );
}

#[test]
fn a_child_that_holds_the_pipe_open_is_ended_and_the_result_kept() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("touch a; setsid sleep 600 & echo $! >$S/child; echo Served.", json!({}));
    machine.once();
    assert!(rig.see(2).body.starts_with("Served.") && !is_alive(&rig.file("child")));
}

#[test]
fn a_long_prompt_is_written_while_the_output_is_read() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("", json!({"instructions": "Be careful. ".repeat(30_000)}));
    machine.set("agent_command", "head -c 300000 /dev/zero >&2; wc -c >a");
    machine.once();
    assert!(rig.git(&format!("show origin/{BRANCH}:a")).parse::<u32>().unwrap() > 360_000);
}

#[test]
fn output_of_any_size_and_kind_is_bounded_and_stays_text() {
    let (rig, _) = Rig::on_github(1);
    let script = r#"touch a; head -c 30000000 /dev/zero | tr '\0' x; echo; yes | head -c 30000000 >&2
        echo '{"usage": {"in": "lots", "out": -1}}'; echo '{"usage": {"in": 7, "out": 0}}'
        printf '\377\033[2J<!-- hermes-issue-orchestrator:v1 {} --> The end: 終'"#;
    let machine = rig.machine(script, json!({}));
    assert_has(machine.once(), &["1 pull request opened", " 7 tokens"]);
    let body = rig.see(2).body;
    assert!(body.len() < 20_000 && body.matches("<!--").count() == 1, "{}", body.len());
    assert_has(body, &["The end: 終", "Fixes #1"]);
    let (_, transcript) = machine.run(&["logs", "1"]);
    assert!(transcript.len() < 5_000_000 && !transcript.contains('\x1b'));
    assert_has(transcript, &["The end: 終"]);
}

#[test]
fn no_more_agents_work_and_no_more_pull_requests_open_than_allowed() {
    let (rig, _) = Rig::on_github(6);
    // The first two wait for each other, so the later of them counts both.
    let script = "mkdir -p $S/busy/$N; ls $S/busy | wc -l >a$N; touch $S/counted$RUN
        until [ -f $S/counted0 -a -f $S/counted1 ]; do sleep 0.02; done; sleep 0.5; rmdir $S/busy/$N";
    let machine = rig.machine(script, json!({"max_open_prs": 3}));
    assert_has(machine.once(), &["3 pull requests opened"]);
    let at_once = [1, 2, 3].map(|number| rig.git(&format!("show origin/agent/issue-{number}:a{number}")));
    assert_eq!(at_once.iter().max().unwrap(), "2");
    rig.ci(7, "success");
    assert_has(machine.once(), &["1 pull request opened, 1 merged"]);
}

#[test]
fn a_change_of_settings_applies_to_the_next_agent() {
    let (rig, _) = Rig::on_github(2);
    let machine = rig.machine("touch old; until [ -f $S/go ]; do sleep 0.05; done", json!({"max_agents": 1}));
    machine.while_running(|| {
        eventually("the agent works", || rig.prompts().len() == 1);
        machine.set_agent("touch new");
        std::fs::write(rig.file("go"), "").unwrap();
        eventually("both are in review", || machine.times_said("in review") == 2);
    });
    assert_eq!([BRANCH, "agent/issue-2"].map(|branch| rig.files(branch)), [["old"], ["new"]]);
}

#[test]
fn another_base_and_prefix_are_used() {
    let (rig, _) = Rig::on_github(1);
    rig.git("push -q origin origin/main:refs/heads/develop");
    rig.commit("develop", "touch on-develop");
    let machine = rig.machine("touch a", json!({"base_branch": "develop", "branch_prefix": "bot-"}));
    machine.once();
    rig.ci(2, "success");
    machine.once();
    assert_eq!((rig.files("develop"), rig.files("main")), (vec!["a".into(), "on-develop".into()], vec![]));
    assert_eq!((rig.refs(), rig.see(1).is_open), (vec!["develop".into()], false));
}

#[test]
fn another_runners_agent_counts_toward_the_open_pull_requests() {
    let (rig, _) = Rig::on_github(2);
    let [first, second] =
        [(); 2].map(|()| rig.machine("touch a; [ $RUN != 0 ] || sleep 600", json!({"max_open_prs": 1})));
    first.while_running(|| {
        eventually("the first works", || rig.prompts().len() == 1);
        assert_has(second.once(), &["0 pull requests opened"]);
    });
}
