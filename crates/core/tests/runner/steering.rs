//! Replies and commands, on the forge and from a terminal or a chat.

use crate::rig::*;

on_each_forge_and_token!(
    a_reply_resumes_a_question_three_times,
    with_a_pull_request_open_the_question_is_asked_and_answered_there,
    stop_saves_the_work_and_resume_carries_on,
    a_command_that_does_not_count_does_nothing,
    a_closed_pull_request_is_rejected_work,
    redo_closes_the_pull_request_and_starts_from_the_base,
    the_owner_steers_and_merges_with_the_runner_on_their_own_token,
    closing_with_resume_as_the_comment_starts_again,
    a_reply_grants_no_fresh_budget_and_the_command_does,
    stop_in_a_chat_keeps_a_question_paused_whatever_is_said,
);

const ASKS: &str = "echo '- **Blocked:** Tabs or spaces?'";

/// Gitea takes up to two seconds to notice that a branch was deleted, and then closes the pull request that is open
/// from it. A real agent is slower than that.
fn outlast_the_deletion(rig: &Rig) {
    if rig.is_on_gitea() {
        std::thread::sleep(std::time::Duration::from_secs(3));
    }
}

fn a_reply_resumes_a_question_three_times(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine(ASKS, json!({}));
    machine.once();
    assert_has(rig.last_posted(1), &["BLOCKED: Tabs or spaces?\n\nTo resume, reply with your answer."]);
    assert_has(machine.run(&["list"]).1, &["To go on, reply on the issue."]);
    for (author, words) in [("stranger", "Tabs."), ("ann", "Thanks!"), ("ann", "@bob which?")] {
        rig.comment(1, author, words);
    }
    machine.once();
    assert_eq!(rig.prompts().len(), 1);

    for _ in 0..4 {
        // A resumption is known by its reply's second, and a quick machine fits two rounds into one.
        rig.pass(1);
        rig.comment(1, "ann", "Spaces.");
        machine.once();
    }
    assert_eq!(rig.prompts().len(), 4);
    assert_has(&rig.prompts()[1], &["Tabs or spaces?", "Spaces."]);
    assert_has(rig.last_posted(1), &["To resume, comment `/hermes resume`"]);
}

fn with_a_pull_request_open_the_question_is_asked_and_answered_there(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine(&format!("if [ $RUN = 1 ]; then {ASKS}; else echo $RUN >a; fi"), json!({}));
    machine.once();
    rig.say(2, "ann", "Indent it.");
    assert_has(machine.once(), &["1 paused"]);
    rig.expect(2, &["Hermes: needs a human — BLOCKED: Tabs or spaces?\n\nTo resume, reply with your answer."]);
    rig.say(2, "ann", "Spaces.");
    machine.once();
    assert_has(rig.last_prompt(), &["Indent it.", "Tabs or spaces?", "Spaces."]);
    assert_eq!(rig.show(BRANCH, "a"), "2");
}

fn stop_saves_the_work_and_resume_carries_on(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("touch part$RUN; [ $RUN = 1 ] || sleep 600", json!({"poll_seconds": 1}));
    let mut stop = 0;
    machine.while_running(|| {
        eventually("the agent is at work", || machine.times_said("agent: implement") == 1 && rig.prompts().len() == 1);
        stop = rig.comment(1, "ann", "  /Hermes STOP. ");
        eventually("it has stopped", || machine.times_said("stopped: ") == 1);
    });
    assert!(rig.is_paused(1));
    assert_eq!(rig.files(BRANCH), ["part0"]);

    let resume = rig.comment(1, "ann", "/hermes resume\nMind the cache.");
    // A second machine has no memory of the stop.
    rig.machine("touch part$RUN", json!({})).once();
    machine.once();
    assert!(!rig.is_paused(1));
    assert_eq!(rig.files(BRANCH), ["part0", "part1"]);
    assert_has(rig.last_prompt(), &["Mind the cache."]);
    assert!(!rig.last_prompt().contains("/hermes"));
    assert_eq!([stop, resume].map(|id| rig.count_reactions(id)), [1, 1]);
}

fn a_command_that_does_not_count_does_nothing(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let settings = json!({"review": "human", "bot_logins": ["hermes-two"], "trusted_authors": "reader"});
    let machine = rig.machine("touch a; echo /hermes merge", settings);
    machine.once();
    let edited = rig.say(2, "ann", "Thanks");
    let mut comments = vec![edited];
    rig.edit_comment(edited, "ann", "/hermes merge");
    for verb in ["stop", "redo", "merge"] {
        for (author, before) in [("stranger", ""), ("reader", ""), ("hermes-two", ""), ("ann", "> "), ("ann", "```\n")]
        {
            comments.push(rig.comment(2, author, &format!("{before}/hermes {verb}")));
        }
    }
    rig.comment(2, "stranger", "/hermes mrege");
    rig.ci(2, "success");
    assert_has(machine.once(), &["0 merged", "0 paused", "a person's approval is missing"]);
    rig.comment(2, "ann", "/hermes mrege");
    machine.once();
    rig.machine("false", json!({"review": "human", "bot_logins": "hermes-two"})).once();

    rig.expect(2, &["Hermes: that command is not known…"]);
    assert!(rig.see(2).is_open);
    assert_eq!(rig.prompts().len(), 1);
    assert_eq!(comments.iter().map(|&id| rig.count_reactions(id)).sum::<usize>(), 0);
}

fn a_closed_pull_request_is_rejected_work(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let script = "ls >$S/found$RUN; if [ $RUN -lt 3 ]; then echo error >a; else echo warning >b; fi; echo It raises.";
    let machine = rig.machine(script, json!({}));
    machine.once();
    let rejected = rig.git(&format!("rev-parse origin/{BRANCH}"));
    rig.comment(2, "ann", "Use a warning instead.");
    rig.close(2);
    rig.commit("main", "touch other");
    machine.once();
    assert_has(rig.last_posted(1), &["#2 was closed without merging", "`/hermes resume`"]);

    rig.say(2, "ann", "/hermes resume");
    assert_has(machine.once(), &["1 paused"]);
    let prompts = rig.prompts();
    assert_has(&prompts[1], &["closed pull request #2 without merging", "It raises.", "Use a warning instead."]);
    assert!(!std::fs::read_to_string(rig.file("found1")).unwrap().lines().any(|name| name == "a"));
    assert_has(&prompts[2], &["exactly those of #2"]);
    assert_has(rig.last_posted(1), &["the same as that of a pull request which was closed"]);
    assert_has(rig.git("ls-remote origin 'refs/hermes-issues/*'"), &[&rejected]);

    rig.say(1, "ann", "/hermes redo");
    assert_has(machine.once(), &["1 pull request opened"]);
    assert_eq!(rig.files(BRANCH), ["b", "other"]);
}

fn redo_closes_the_pull_request_and_starts_from_the_base(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("touch part$RUN; [ $RUN != 1 ]", json!({}));
    machine.once();
    let redo = rig.say(2, "ann", "/hermes redo\nUse a warning instead.");
    machine.once();
    outlast_the_deletion(&rig);
    rig.pass(100);
    machine.once();
    rig.machine("false", json!({})).once();

    assert!(!rig.see(2).is_open && rig.see(3).is_open && !rig.is_paused(1));
    // The failed attempt after it is carried on, and not put aside again.
    assert_eq!(rig.files(BRANCH), ["part1", "part2"]);
    assert_has(&rig.prompts()[1], &["Use a warning instead."]);
    assert_eq!(rig.count_reactions(redo), 1);
}

fn the_owner_steers_and_merges_with_the_runner_on_their_own_token(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let mut machine =
        rig.machine(&format!("if [ $RUN = 0 ]; then {ASKS}; else echo $RUN >a; fi"), json!({"review": "human"}));
    machine.token = rig.token_of(OWNER);
    machine.once();
    rig.say(1, OWNER, "Spaces.");
    machine.once();
    rig.say(2, OWNER, "Rename it.");
    machine.once();
    assert_eq!(rig.show(BRANCH, "a"), "2");

    rig.settle(2);
    rig.say(2, OWNER, "/hermes merge");
    rig.ci(2, "success");
    assert_has(machine.once(), &["0 merged", "came within a minute of a push"]);
    assert_has(rig.last_posted(2), &["`/hermes merge` does not count"]);
    rig.pass(60);
    rig.say(2, OWNER, "/hermes merge");
    // Its date is long ago, and only its push is late.
    rig.sh(&format!("export GIT_COMMITTER_DATE=2020-01-01T00:00:00Z; {}", push_to(BRANCH, "touch b")));
    rig.settle(2);
    rig.ci(2, "success");
    assert_has(machine.once(), &["0 merged"]);

    rig.pass(60);
    rig.say(2, OWNER, "/hermes merge");
    rig.ci(2, "pending");
    assert_has(machine.once(), &["0 merged"]);
    rig.ci(2, "success");
    assert_has(machine.once(), &["1 merged"]);
    assert_eq!(rig.prompts().len(), 3);
}

fn a_reply_grants_no_fresh_budget_and_the_command_does(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let spends = r#"echo '{"usage": {"in": 600, "out": 0}}'"#;
    let machine = rig.machine(&format!("{spends}; {ASKS}"), json!({"token_budget": 1000}));
    machine.once();
    for _ in 0..2 {
        rig.say(1, "ann", "Spaces.");
        machine.once();
    }
    assert_has(rig.last_posted(1), &["the budget of 1000 tokens is used up"]);
    let runs = rig.prompts().len();
    rig.say(1, "ann", "/hermes resume");
    machine.once();
    assert_eq!(rig.prompts().len(), runs + 1);
}

#[test]
fn a_stop_before_the_issues_turn_starts_no_agent() {
    let (rig, _) = Rig::on_github(1);
    rig.say(1, "ann", "/hermes stop");
    // It is too old for the list of new comments, so only the job sees it.
    rig.pass(8 * 24 * 3600);
    rig.machine("touch a", json!({})).once();
    assert!(rig.is_paused(1));
    assert_eq!(rig.prompts().len(), 0);
}

#[test]
fn a_terminal_and_a_chat_steer_a_running_runner_and_their_text_is_no_command() {
    let (rig, _) = Rig::on_github(1);
    let machine =
        rig.machine("touch part$RUN; [ $RUN -gt 1 ] || sleep 600", json!({"poll_seconds": 1, "review": "human"}));
    let chat = |text: &str| machine.call(json!({"call": "slash", "text": text})).as_str().unwrap().to_owned();
    machine.while_running(|| {
        eventually("the agent is at work", || rig.prompts().len() == 1);
        assert_has(machine.run(&["stop", "#1"]).1, &["#1 is paused."]);
        eventually("it has stopped", || machine.times_said("stopped: ") == 1);
        assert_has(chat("Resume #1, take B @ann"), &["is resumed", "Your text is posted"]);
        eventually("the next agent is at work", || rig.prompts().get(1).is_some_and(|it| it.contains("take B")));
        assert_has(machine.run(&["redo", "1", "Start", "smaller."]).1, &["as soon as a runner has stopped"]);
        eventually("it is in review", || machine.times_said("in review") == 1);
    });
    assert_eq!(rig.files(BRANCH), ["part2"]);
    assert_has(rig.last_prompt(), &["Start smaller."]);

    assert_has(chat("resume 1 /hermes merge"), &["is not paused"]);
    machine.set_agent("true");
    rig.ci(2, "success");
    assert_has(machine.once(), &["0 merged"]);
    assert_has(chat("merge 1"), &["on the forge"]);
    assert_has(chat("stop"), &["no issue is named"]);
    assert_has(machine.run(&["redo", "2"]).1, &["is a pull request"]);
}

#[test]
fn an_idle_poll_costs_no_quota_and_no_request_for_a_paused_issue() {
    let (rig, github) = Rig::on_github(5);
    for issue in 1..=5 {
        rig.comment(issue, "ann", "/hermes stop");
    }
    let machine = rig.machine("false", json!({"poll_seconds": 1}));
    let requests_for =
        |path: &str| github.world(|world| world.log.iter().filter(|request| request.path.contains(path)).count());
    machine.while_running(|| {
        eventually("all are paused", || (1..=5).all(|issue| rig.is_paused(issue)));
        // The first polls after that still read what the pauses have changed.
        for polls in [4, 3] {
            github.world(|world| world.log.clear());
            eventually("it has polled", || requests_for("/pulls") >= polls);
        }
    });
    assert_eq!(github.world(|world| world.quota_used()), 0);
    assert_eq!((1..=5).map(|issue| requests_for(&format!("/issues/{issue}"))).sum::<usize>(), 0);
}

#[test]
fn a_mistyped_stop_is_not_merged_past_even_once_it_is_corrected() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("touch a", json!({}));
    machine.once();
    let typo = rig.say(2, "ann", "/hermes stpo");
    rig.ci(2, "success");
    assert_has(machine.once(), &["0 merged"]);
    rig.edit_comment(typo, "ann", "/hermes stop");
    assert_has(machine.once(), &["0 merged", "0 paused"]);
    assert_eq!(rig.prompts().len(), 1);
}

#[test]
fn merge_on_a_closed_pull_request_does_not_approve_the_next() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("echo $RUN >a", json!({"review": "human"}));
    machine.once();
    assert_has(machine.run(&["redo", "1"]).1, &["Any pull request of it is closed"]);
    machine.once();
    rig.say(2, "ann", "/hermes merge");
    rig.ci(3, "success");
    assert_has(machine.once(), &["0 merged"]);
    rig.say(3, "ann", "/hermes merge");
    assert_has(machine.once(), &["1 merged"]);
}

#[test]
fn merge_leaves_holds_and_verify_in_force() {
    let (rig, _) = Rig::on_github(1);
    let settings = json!({"review": "human", "verify_command": "test ! -e a || test ! -e clash", "max_fix_rounds": 0});
    let machine = rig.machine("touch a", settings);
    machine.once();
    rig.retitle(2, "ann", "Do not merge: Task 1");
    rig.say(2, "ann", "/hermes merge");
    rig.ci(2, "success");
    assert_has(machine.once(), &["0 merged", "hold"]);
    rig.retitle(2, "ann", "Task 1");
    rig.commit("main", "touch clash");
    assert_has(machine.once(), &["0 merged", "fails `verify_command` together with its base"]);
}

fn closing_with_resume_as_the_comment_starts_again(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("touch part$RUN", json!({}));
    machine.once();
    rig.comment(2, "ann", "/hermes resume\nUse a warning instead.");
    rig.close(2);
    rig.pass(30);
    machine.once();
    machine.once();
    assert_eq!(rig.files(BRANCH), ["part1"]);
}

#[test]
fn resume_gives_fresh_attempts_and_rounds() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("echo $RUN >a; [ $RUN != 0 ]", json!({"max_attempts": 1, "max_fix_rounds": 1}));
    assert_has(machine.once(), &["1 paused"]);
    rig.say(1, "ann", "/hermes resume");
    for summary in ["1 pull request opened", "0 paused", "1 paused"] {
        assert_has(machine.once(), &[summary]);
        rig.ci(2, "failure");
    }
    rig.say(2, "ann", "/hermes resume");
    assert_has(machine.once(), &["0 paused"]);
    assert_eq!(rig.prompts().len(), 4);
}

fn stop_in_a_chat_keeps_a_question_paused_whatever_is_said(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine(ASKS, json!({}));
    let chat = |text: &str| machine.call(json!({"call": "slash", "text": text})).as_str().unwrap().to_owned();
    machine.once();
    chat("stop 1 I will do this myself");
    machine.once();
    rig.say(1, "ann", "Spaces, I think.");
    machine.once();
    assert_eq!(rig.prompts().len(), 1);
    assert_has(chat("redo 1"), &["starts again from the base"]);
    machine.once();
    assert_eq!(rig.prompts().len(), 2);
}
