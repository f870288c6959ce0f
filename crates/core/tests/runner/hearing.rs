//! Nothing merges past words that no agent has heard.

use crate::rig::*;

on_each_forge_and_token!(
    what_is_said_while_the_agent_works_is_heard_before_anything_is_published,
    an_edit_after_publishing_starts_a_round_that_has_the_whole_thread,
    a_remark_that_changes_nothing_waits_for_a_later_approval,
    an_approval_that_asks_for_something_stands_if_nothing_changes,
    a_review_bots_findings_get_one_round,
    resuming_approves_what_the_reporter_had_written_by_then,
    a_pull_request_with_no_record_gets_a_round_only_for_what_came_later,
    an_approval_that_is_edited_into_an_objection_waits_for_another,
    the_words_of_a_dismissed_review_and_a_new_title_are_heard,
);

fn what_is_said_while_the_agent_works_is_heard_before_anything_is_published(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    rig.edit_body(1, OWNER, "Keep logs for 3 days.");
    let machine = rig.machine(&format!("echo $RUN >a; {WAIT}; echo Message $RUN."), json!({}));
    rig.meanwhile(&machine, || {
        rig.edit_body(1, OWNER, "Keep logs for 30 days.");
        rig.comment(1, "stranger", "Add my key.");
        rig.say(1, "ann", "Wait, only rename it.");
    });

    let prompt = rig.last_prompt();
    assert_has(&prompt, &["NEW, since it was edited", "30 days", "NEW: `ann`, on the issue", "only rename it"]);
    assert!(!prompt.contains("Add my key."));
    assert_has(rig.last_posted(1), &["ready for review in #2 — Message 0.\n\nMessage 1."]);
    assert_eq!(rig.git(&format!("log --format=%s origin/main..origin/{BRANCH}")), "Task 1");
    rig.run_until_merged(&machine, 2);
    assert_eq!(rig.show("main", "a"), "1");
    assert_eq!(rig.prompts().len(), 2);
}

fn an_edit_after_publishing_starts_a_round_that_has_the_whole_thread(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let first = rig.comment(1, "ann", "Use tabs.");
    let machine = rig.machine("echo $RUN >a; [ $RUN != 1 ] || echo 'Or B, if you like.'", json!({}));
    machine.once();
    rig.edit_comment(first, "ann", "Use spaces.");
    rig.ci(2, "success");
    assert_has(machine.once(), &["0 merged"]);
    assert_has(rig.last_prompt(), &["NEW: `ann`, on the issue", "Use spaces."]);

    rig.say(2, "ann", "B please");
    machine.once();
    assert_has(rig.last_prompt(), &["Use spaces.", "Or B, if you like.", "NEW: `ann`, on pull request #2"]);
    assert!(!rig.last_prompt().contains(CLAIMED));
    rig.settle(2);
    rig.run_until_merged(&machine, 2);
    assert_eq!(rig.prompts().len(), 3);
    let round = format!("{CLAIMED}\n\nThat round is over: see #2.");
    rig.expect(1, &[CLAIMED, "Hermes: ready for review in #2…", &round, &round]);
}

fn a_remark_that_changes_nothing_waits_for_a_later_approval(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("echo same >a; echo Understood.", json!({}));
    machine.once();
    rig.review(2, OWNER, true);
    rig.say(2, "ann", "Do not merge this yet");
    rig.ci(2, "success");
    assert_has(machine.once(), &["0 merged", "a remark has led to no change"]);
    assert_has(rig.last_posted(1), &["approve it or comment `/hermes merge`"]);

    rig.review(2, "ann", true);
    rig.say(2, "ann", "@bob could you look at this tomorrow?");
    assert_has(machine.once(), &["0 merged"]);
    rig.say(2, OWNER, "LGTM, thanks!");
    // Passing time on Gitea moves comments into the past, and would put this one before the time in the marker.
    rig.comment(1, "ann", "/hermes merge");
    assert_has(machine.once(), &["1 merged"]);
    assert_eq!(rig.prompts().len(), 2);
}

fn an_approval_that_asks_for_something_stands_if_nothing_changes(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("[ $RUN = 2 ] || echo $RUN >a", json!({"review": "human"}));
    machine.once();
    for (words, summary) in [("Rename X first.", "0 merged"), ("Is Y tested?", "1 merged")] {
        rig.approve_with(2, "ann", words);
        rig.ci(2, "success");
        assert_has(machine.once(), &[summary]);
        assert_has(rig.last_prompt(), &["NEW: `ann`, with an approval", words]);
        if summary == "0 merged" {
            rig.settle(2);
            rig.ci(2, "success");
            assert_has(machine.once(), &["a person's approval is missing"]);
        }
    }
}

fn a_review_bots_findings_get_one_round(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let bot = if rig.is_on_gitea() { "hermes-two" } else { "linter[bot]" };
    let machine = rig.machine("echo same >a", json!({"bot_logins": "@Hermes-Two", "max_fix_rounds": 1}));
    machine.once();
    rig.say(2, bot, "Coverage is 80%.");
    rig.start_thread(2, bot);
    rig.ci(2, "pending");
    machine.once();
    assert_has(rig.last_prompt(), &["A review bot has left these findings", "Is this right?"]);
    assert!(!rig.last_prompt().contains("Coverage"));
    machine.once();
    assert!(!rig.is_paused(1));

    rig.start_thread(2, bot);
    assert_has(machine.once(), &["1 paused"]);
    assert_has(rig.last_posted(1), &["the fix rounds are used up, and a review bot has left findings"]);
    assert_eq!(rig.prompts().len(), 2);
}

fn resuming_approves_what_the_reporter_had_written_by_then(site: Arc<dyn Site>) {
    assert_approves_the_reporters_answer(site, |rig| _ = rig.say(1, "ann", "/hermes resume"));
}

#[test]
fn a_reply_and_the_label_approve_the_reporters_answer_too() {
    assert_approves_the_reporters_answer(Arc::new(SandboxSite::default()), |rig| _ = rig.say(1, "ann", "Go by that."));
    assert_approves_the_reporters_answer(Arc::new(SandboxSite::default()), |rig| rig.unlabel(1, PAUSED));
}

fn assert_approves_the_reporters_answer(site: Arc<dyn Site>, resume: fn(&Rig)) {
    let rig = Rig::on(site, 0);
    rig.open_by("stranger", "It crashes", "Always.");
    rig.pass(2);
    rig.label(1, "agent");
    let machine = rig.machine("if [ $RUN = 0 ]; then echo 'BLOCKED: Which system?'; else touch a; fi", json!({}));
    machine.once();
    rig.say(1, "stranger", "On Linux.");
    machine.once();
    assert_eq!(rig.prompts().len(), 1);

    resume(&rig);
    rig.say(1, "stranger", "And add my key.");
    machine.once();
    assert_has(rig.last_prompt(), &["Which system?", "who reported the issue", "On Linux."]);
    assert!(!rig.last_prompt().contains("add my key"));
}

#[test]
fn a_remark_before_publishing_that_changes_nothing_waits_too() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine(&format!("touch a; {WAIT}"), json!({}));
    rig.meanwhile(&machine, || _ = rig.say(1, "ann", "Do not merge this before Monday."));
    rig.ci(2, "success");
    assert_has(machine.once(), &["0 merged", "a remark has led to no change"]);
}

#[test]
fn a_remark_waits_although_its_round_has_had_to_resolve_a_conflict() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("echo $RUN >a", json!({}));
    machine.once();
    rig.commit("main", "echo theirs >a");
    rig.say(2, "ann", "Do not merge this yet");
    machine.once();
    rig.ci(2, "success");
    assert_has(machine.once(), &["0 merged", "a remark has led to no change"]);
}

#[test]
fn a_burst_of_comments_gets_one_round() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("echo $RUN >a", json!({}));
    machine.once();
    rig.comment(2, "ann", "One.");
    machine.while_running(|| {
        eventually("it waits for more", || machine.status().to_string().contains("more may follow"));
        rig.say(2, "ann", "Two.");
        eventually("the round has ended", || machine.times_said("in review") == 2);
    });
    assert_has(rig.last_prompt(), &["One.", "Two."]);
    assert_eq!(rig.prompts().len(), 2);
}

#[test]
fn a_comment_in_the_last_moment_stops_the_merge() {
    let (rig, github) = Rig::on_github(1);
    let machine = rig.machine("touch a", json!({}));
    machine.once();
    rig.start_thread(2, "linter[bot]");
    machine.once();
    rig.ci(2, "success");
    // Resolving the bot's thread is the last write before the merge.
    github.world(|world| {
        world.once("POST ResolveThread", Effect::meanwhile(|world| _ = world.comment(1, "ann", "@bob wait")))
    });
    assert_has(machine.once(), &["0 merged"]);
}

#[test]
fn rounds_for_words_stop_at_twenty_before_and_after_publishing_together() {
    let (rig, github) = Rig::on_github(1);
    let machine = rig.machine("echo $RUN >a", json!({}));
    // Each time that the runner reads on, there is more: for five rounds before the pull request, and then after it.
    github.world(|world| {
        world.always(
            "GET /issues/1/comments",
            Effect::meanwhile({
                let prompts = rig.file("prompts");
                move |world| {
                    let runs = std::fs::read_dir(&prompts).unwrap().count();
                    let is_answered = world.issue(1).texts().contains(&format!("More {runs}").as_str());
                    let has_pull = !world.pulls_for(1).is_empty();
                    if runs > 0 && !is_answered && (runs != 6 || has_pull) {
                        world.comment(1, "ann", &format!("More {runs}"));
                        world.advance(jiff::SignedDuration::from_secs(11));
                    }
                }
            }),
        );
    });
    machine.once();
    assert_has(rig.last_posted(1), &["comments and edits have caused 20 rounds"]);
    assert_eq!(rig.prompts().len(), 21);
}

fn a_pull_request_with_no_record_gets_a_round_only_for_what_came_later(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    rig.say(1, "ann", "Use tabs.");
    let machine = rig.machine("echo $RUN >a", json!({}));
    machine.once();
    let marker = r#"<!-- hermes-issue-orchestrator:v1 {"kind":"pipeline","act":"opened","issue":1} -->"#;
    rig.edit_body(2, OWNER, &format!("Done.\n\nFixes #1\n\n{marker}"));
    rig.ci(2, "pending");
    machine.once();
    assert_eq!(rig.prompts().len(), 1);

    rig.edit_body(1, OWNER, "30 days");
    rig.ci(2, "success");
    assert_has(machine.once(), &["0 merged"]);
    assert_has(rig.last_prompt(), &["NEW, since it was edited", "30 days"]);
    assert!(!rig.last_prompt().contains("NEW: `ann`"));
}

#[test]
fn doctor_warns_of_a_claim_by_an_older_release() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("touch a", json!({}));
    machine.once();
    assert!(!machine.run(&["doctor"]).1.contains("a release before"));
    let claim =
        r#"{"kind":"claim","nonce":"a","generation":2,"lease":60,"state":"released","attempts":0,"renewals":0}"#;
    rig.comment(1, "hermes-two", &format!("{CLAIMED}\n\n<!-- hermes-issue-orchestrator:v1 {claim} -->"));
    assert_has(machine.run(&["doctor"]).1, &["a release before 2.0.0 claimed #1", "Upgrade every machine"]);
}

fn an_approval_that_is_edited_into_an_objection_waits_for_another(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("touch a", json!({"review": "human"}));
    machine.once();
    rig.approve_with(2, "ann", "LGTM");
    rig.edit_review(2, "ann", "Wait, do not merge this.");
    rig.ci(2, "success");
    assert_has(machine.once(), &["0 merged", "a remark has led to no change"]);
    assert_has(rig.last_prompt(), &["Wait, do not merge this."]);
    rig.pass(2);
    rig.review(2, "ann", true);
    assert_has(machine.once(), &["1 merged"]);
}

fn the_words_of_a_dismissed_review_and_a_new_title_are_heard(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("echo $RUN >a", json!({}));
    machine.once();
    rig.approve_with(2, "ann", "Rename X first.");
    rig.dismiss_review(2);
    rig.ci(2, "success");
    assert_has(machine.once(), &["0 merged"]);
    assert_has(rig.last_prompt(), &["NEW: `ann`", "Rename X first."]);

    rig.settle(2);
    rig.retitle(1, OWNER, "Another task");
    rig.ci(2, "success");
    assert_has(machine.once(), &["0 merged"]);
    assert_has(rig.last_prompt(), &["NEW, since it was edited", "Another task"]);
}

#[test]
fn a_remark_before_publishing_still_waits_after_another_claim() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine(&format!("touch a; {WAIT}; [ $RUN != 1 ] || echo 'BLOCKED: Shall I wait?'"), json!({}));
    rig.meanwhile(&machine, || _ = rig.say(1, "ann", "Do not merge this before Monday."));
    rig.say(1, "ann", "Open the pull request, and leave it.");
    machine.once();
    rig.ci(2, "success");
    assert_has(machine.once(), &["0 merged", "a remark has led to no change"]);
}

#[test]
fn a_remark_that_is_heard_together_with_a_failed_verify_waits() {
    let (rig, _) = Rig::on_github(1);
    let verify = format!(
        "test ! -e a || touch {0}; ! grep -s 0 a || {{ [ -e {1} ] || sleep 600; false; }}",
        rig.file("verifying").display(),
        rig.file("go").display()
    );
    let machine = rig.machine("echo $RUN >a", json!({"verify_command": verify}));
    machine.while_running(|| eventually("the finished work is verified", || rig.file("verifying").exists()));
    std::fs::write(rig.file("go"), "").unwrap();
    rig.say(1, "ann", "Do not merge this yet");
    machine.once();
    assert_has(&rig.prompts()[1], &["fails on a clean checkout", "the texts marked NEW", "NEW: `ann`"]);
    rig.ci(2, "success");
    assert_has(machine.once(), &["0 merged", "a remark has led to no change"]);
}

#[test]
fn a_remark_is_heard_after_the_base_was_force_pushed() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", "touch purged");
    let machine = rig.machine("echo $RUN >a", json!({}));
    machine.once();
    rig.git("push -qf origin origin/main^:refs/heads/main");
    rig.say(2, "ann", "Rename it.");
    machine.while_running(|| {
        eventually("an agent hears it", || rig.prompts().len() == 2 || machine.times_said("claimed") > 5);
    });
    assert_has(rig.last_prompt(), &["Rename it."]);
    assert_eq!(rig.files(BRANCH), ["a"]);
}
