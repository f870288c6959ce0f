//! What an agent is given, and what it may throw at the runner.

use base64::Engine;

use crate::rig::*;

on_each_forge!(agents_and_commands_see_few_variables_and_the_token_is_nowhere);

fn agents_and_commands_see_few_variables_and_the_token_is_nowhere(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let token = rig.token_of(BOT);
    let as_git_sends_it = base64::prelude::BASE64_STANDARD.encode(format!("x-access-token:{token}"));
    std::fs::write(rig.file("secrets"), format!("{token}\n{as_git_sends_it}\n")).unwrap();
    let show = |name: &str| {
        format!("(env; ps -ww -o args= -p $$) >$S/{name}; grep -rFf $S/secrets . $S/{name} >>$S/found; true")
    };
    let settings = json!({
        "setup_command": show("setup"), "verify_command": show("verify"), "agent_env": "CARGO_PKG_NAME",
        "wrapper_command": "env WRAPPED={workspace}",
    });
    rig.machine(&format!("{}; touch a; [ \"$WRAPPED\" = \"$PWD\" ]", show("agent")), settings).once();
    let repo = rig.settings()["repo"].as_str().unwrap().to_owned();
    for name in ["setup", "agent", "verify"] {
        let seen = std::fs::read_to_string(rig.file(name)).unwrap();
        assert_has(
            &seen,
            &["PATH=", "CARGO_PKG_NAME=", "WRAPPED=/", &format!("HERMES_ISSUES_REPO={repo}"), "HERMES_ISSUES_NUMBER=1"],
        );
        assert_has(&seen, &["sh -c "]);
        assert!(!seen.contains("CARGO_PKG_VERSION") && !seen.contains("Task 1"), "{seen}");
    }
    assert_eq!(
        (std::fs::read_to_string(rig.file("found")).unwrap(), rig.files(BRANCH)),
        (String::new(), vec!["a".into()])
    );
}

#[test]
fn a_child_that_holds_the_pipe_open_is_ended_and_the_result_kept() {
    let (rig, _) = Rig::on_github(1);
    let script = "touch a; setsid sh -c 'echo $$ >$S/child; sleep 600; true' &
        until [ -s $S/child ]; do sleep 0.05; done; echo Served.";
    let machine = rig.machine(script, json!({}));
    machine.once();
    assert!(rig.see(2).body.starts_with("Served.") && !is_alive(&rig.file("child")));
}

#[test]
fn an_agent_that_has_given_its_result_and_does_not_exit_is_ended_and_the_result_kept() {
    let (rig, _) = Rig::on_github(1);
    let events = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/agent-recordings/claude-works.jsonl");
    let in_place_of_claude = format!("touch a; echo $$ >$S/child; cat '{events}'; sleep 600; true");
    rig.machine("", json!({"agent": "claude", "agent_command": null, "wrapper_command": in_place_of_claude})).once();
    assert!(rig.see(2).body.starts_with("All done.") && !is_alive(&rig.file("child")));
}

#[test]
fn only_the_newest_transcripts_stay() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("touch CODEOWNERS", json!({}));
    let logs = machine.home.path().join("runner/logs");
    std::fs::create_dir_all(&logs).unwrap();
    (0..250).for_each(|old| std::fs::write(logs.join(old.to_string()), "").unwrap());
    assert_has(machine.once(), &["1 paused"]);
    assert_eq!(std::fs::read_dir(logs).unwrap().count(), 200);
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
    let script = r#"touch a; head -c 6000000 /dev/zero | tr '\0' x; echo; yes | head -c 6000000 >&2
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
fn another_runners_agent_counts_toward_the_open_pull_requests() {
    let (rig, _) = Rig::on_github(2);
    let [first, second] =
        [(); 2].map(|()| rig.machine("touch a; [ $RUN != 0 ] || sleep 600", json!({"max_open_prs": 1})));
    first.while_running(|| {
        eventually("the first works", || rig.prompts().len() == 1);
        assert_has(second.once(), &["0 pull requests opened"]);
    });
}
