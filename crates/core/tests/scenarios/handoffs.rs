//! `issue_handoff`.

use crate::harness::*;

/// #1 is claimed, has cost 10 in and 4 out, and is assigned to alice as well.
fn claimed() -> (Scenario, Profile) {
    let github = Scenario::with_issues(2);
    let profile = github.profile_with(json!({"in_progress_label": "status: 🚧 in/progress"}));
    profile.agent().claim(1).ok();
    profile.agent().spend(10, 4);
    github.world(|world| world.assign(1, OWNER, "alice"));
    (github, profile)
}

#[test]
fn close_writes_in_order_and_a_repeat_writes_nothing() {
    let (github, profile) = claimed();
    let mut closed = Value::Null;
    let traffic = github.traffic(|| closed = profile.agent().hand_off("close", "Fixed."));
    let label = "DELETE issues/1/labels/status%3A%20%F0%9F%9A%A7%20in%2Fprogress";
    assert_eq!(traffic.writes, ["POST issues/1/comments", "PATCH issues/1", label, "PATCH issues/comments"]);
    assert!(closed["url"].take().is_string());
    assert_eq!(
        closed,
        json!({
            "ok": true, "repo": REPO, "issue_number": 1, "action": "close", "deduped": false, "state": "closed",
            "url": null, "tokens": {"in": 10, "out": 4},
        })
    );
    let issue = github.issue(1);
    assert!(!issue.is_open() && issue.labels.is_empty() && issue.state_reason.as_deref() == Some("completed"));
    assert_eq!(issue.comments[0].marker()["state"], "released");

    // The repeat must not reach for the claim of a session that has ended.
    profile.session("b").claim(2).ok();
    profile.session("b").hook("on_session_finalize", json!({}));
    for summary in ["Fixed.", "It is fixed."] {
        let repeated = profile.agent().hand_off("Close", summary).ok();
        assert_eq!((&repeated["issue_number"], &repeated["deduped"]), (&json!(1), &json!(true)));
    }
    github.expect(1, &[CLAIMED, "Hermes: closed — Fixed. · tokens 10 in / 4 out"]);
    github.expect_claimed(&[2]);
}

#[test]
fn release_removes_only_our_login() {
    let (github, profile) = claimed();
    assert_eq!(profile.agent().hand_off("release", "No time.")["state"], "released");
    assert_eq!((github.issue(1).assignees, github.issue(1).labels), (vec!["alice".to_owned()], vec![]));
    github.expect(1, &[CLAIMED, "Hermes: released back to the queue — No time. · tokens 10 in / 4 out"]);
}

#[test]
fn reassign_checks_the_login_before_any_write() {
    let (github, profile) = claimed();
    let reassign =
        |login| profile.agent().hand_off_with(json!({"action": "reassign", "summary": "Yours.", "assignee": login}));
    let refused = github.traffic(|| {
        reassign("no-such-user").fails("not_assignable");
        reassign("").fails("invalid_argument");
        reassign("../../x").fails("invalid_argument");
    });
    assert!(refused.writes.is_empty());
    assert_eq!(reassign("@maintainer")["state"], "reassigned");
    assert_eq!(github.issue(1).assignees, ["alice", OWNER]);
    github.expect(1, &[CLAIMED, "Hermes: reassigned to maintainer — Yours. · tokens 10 in / 4 out"]);
}

#[test]
fn review_keeps_the_issue_out_of_the_queue_while_its_pull_request_is_open() {
    let (github, profile) = claimed();
    let pr = github.world(|world| {
        world.unassign(1, OWNER, "alice");
        world.close(2, OWNER);
        world.open_pull(BOT, 1, Link::Fixes)
    });
    let review =
        |pr: Value| profile.agent().hand_off_with(json!({"action": "review", "summary": "Look.", "pull_request": pr}));
    [json!(null), json!(2), json!(99), json!("acme/other#3")]
        .into_iter()
        .for_each(|wrong| drop(review(wrong).fails("invalid_argument")));
    assert_eq!(review(json!("https://github.com/acme/widgets/pull/3"))["state"], "in_review");
    assert_eq!((github.issue(1).assignees, github.issue(1).labels), (vec![BOT.to_owned()], vec![]));
    assert_has(profile.agent().claim_with(json!({})).fails("queue_empty"), &["1 in review"]);
    github.world(|world| world.close(pr, OWNER));
    assert_eq!(profile.agent().claim(1).ok()["deduped"], false);
    github.expect(1, &[CLAIMED, "Hermes: ready for review in #3 — Look. · tokens 10 in / 4 out", CLAIMED]);
}

#[test]
fn a_question_and_its_answer_reach_the_next_worker() {
    let (github, profile) = claimed();
    profile.agent().end_turn();
    assert_eq!(profile.agent().hand_off("block", "Tabs or spaces?")["state"], "blocked");
    assert_eq!(
        (github.issue(1).assignees, github.issue(1).labels),
        (vec!["alice".to_owned()], vec![PAUSED.to_owned()])
    );
    github.world(|world| {
        world.comment(1, OWNER, "Tabs.");
        world.unlabel(1, OWNER, PAUSED);
        world.unassign(1, OWNER, "alice");
    });
    let brief = github.profile_of("hermes-two").agent().claim(1).ok()["brief"].take();
    let said: Vec<_> =
        brief["discussion"].as_array().unwrap().iter().map(|entry| entry["text"].as_str().unwrap()).collect();
    let question = "Hermes: needs a human — Tabs or spaces?\n\n\
        To resume, answer here and remove the label `status: pipeline-paused`. · tokens 10 in / 4 out";
    assert_eq!(said, [question, "Tabs."]);
    github.expect(1, &[CLAIMED, "Hermes: Turn finished…", question, CLAIMED]);
}

#[test]
fn the_label_goes_also_when_a_merged_pull_request_closed_the_issue_first() {
    let (github, profile) = claimed();
    github.world(|world| world.close(1, OWNER));
    github.pass(EXPIRY);
    profile.agent().hand_off("close", "Merged.").ok();
    assert!(github.issue(1).labels.is_empty());
    assert_eq!(github.issue(1).count_events("closed"), 1);
    github.expect(1, &[CLAIMED, "Hermes: closed — Merged.…"]);
}

#[test]
fn a_handoff_needs_the_claim_or_our_assignment_with_no_holder() {
    let (github, profile) = claimed();
    let close = |session: Session<'_>, number: u32| {
        session.hand_off_with(json!({"action": "close", "summary": "x", "issue_number": number}))
    };
    close(profile.session("b"), 1).fails("claim_held");
    assert_has(close(github.profile().agent(), 1).fails("no_claim"), &["another worker"]);
    assert_has(close(profile.session("b"), 2).fails("no_claim"), &["nor assigned"]);
    github.world(|world| world.assign(2, OWNER, BOT));
    close(profile.session("b"), 2).ok();
    github.pass(600);
    close(profile.session("b"), 1).ok();
    github.expect(1, &[CLAIMED, "Hermes: closed — x · tokens 10 in / 4 out"]);
    github.expect(2, &["Hermes: closed — x"]);
}

#[test]
fn a_handoff_is_finished_by_the_next_call_wherever_the_process_is_killed() {
    for action in ["close", "block"] {
        for moment in 0.. {
            let (github, mut profile) = claimed();
            let killed = profile.is_killed_at(moment, || drop(profile.agent().hand_off(action, "x")));
            let is_released = github.issue(1).comments[0].marker()["state"] == "released";
            assert!(!is_released || !github.issue(1).has_label("status: 🚧 in/progress"));
            profile.restart();
            assert_eq!(profile.session("next").pick(), 2);
            let issue = github.issue(1);
            assert_eq!((issue.is_open(), issue.labels.len()), (action == "block", usize::from(action == "block")));
            assert_eq!(issue.comments[0].marker()["state"], "released");
            github.expect(
                1,
                &[CLAIMED, if action == "close" { "Hermes: closed — x…" } else { "Hermes: needs a human — x…" }],
            );
            github.expect_claimed(&[2]);
            if !killed {
                assert!(moment >= 12);
                break;
            }
        }
    }
}

#[test]
fn a_locked_issue_cannot_be_closed_without_a_word_but_can_be_let_go() {
    let (github, profile) = claimed();
    github.world(|world| world.issue(1).locked = true);
    profile.agent().hand_off("close", "x").fails("locked");
    assert!(github.issue(1).is_open());
    assert_has(profile.agent().hand_off("release", "x").ok()["warning"].as_str().unwrap(), &["not posted"]);
    github.world(|world| world.unassign(1, OWNER, "alice"));
    assert_eq!(profile.agent().pick(), 2);
    github.expect_claimed(&[1, 2]);
}

#[test]
fn a_bare_number_means_the_default_queues_issue_and_queue_names_another_repositorys() {
    let github = Scenario::with_issues(1);
    let use_repo = |index| github.world(|world| world.current = index);
    let site = github.world(|world| world.add_repo("acme/site"));
    use_repo(site);
    github.world(|world| world.open("On the site", &[]));
    let profile = github.profile_with(json!({"queues": {"site": {"repo": "acme/site", "paused_label": "On hold"}}}));
    profile.session("").claim_with(json!({"queue": "site"})).ok();

    let note = |args| profile.agent().tool("issue_comment_progress", args).ok()["repo"].take();
    assert_eq!(note(json!({"issue_number": 1, "note": "here"})), REPO);
    assert_eq!(note(json!({"issue_number": 1, "note": "there", "queue": "site"})), "acme/site");
    profile.agent().hand_off_with(json!({"action": "block", "summary": "x", "issue_number": 1, "queue": "site"})).ok();
    assert_eq!(github.issue(1).labels, ["On hold"]);
    profile.agent().claim_with(json!({"queue": "site"})).fails("queue_empty");
    github.expect(1, &[CLAIMED, "Hermes: there", "Hermes: needs a human…"]);
    use_repo(0);
    github.expect(1, &["Hermes: here"]);
}
