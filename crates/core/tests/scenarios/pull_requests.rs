//! What the queue makes of pull requests: its own after a `review` handoff, and anyone's that would close an issue.

use crate::harness::*;

const IN_REVIEW: &str = "Hermes: ready for review in #2…";

fn hand_off_for_review(profile: &Profile, pr: u32) -> Value {
    profile.agent().hand_off_with(json!({"action": "review", "summary": "Ready.", "pull_request": pr}))
}

/// #1 is in review in #2, which has no closing words.
fn in_review() -> (Scenario, Profile) {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    profile.agent().pick();
    github.world(|world| world.open_pull(BOT, 1, Link::None));
    hand_off_for_review(&profile, 2).ok();
    assert_eq!(profile.run_json(&["tick"])["wakeAgent"], false);
    github.pass(60);
    (github, profile)
}

#[test]
fn the_merge_ends_the_work_until_a_person_reopens_the_issue() {
    let (github, profile) = in_review();
    github.world(|world| world.merge(2, OWNER));
    assert!(github.traffic(|| assert_has(profile.slash(""), &["pull request #2: it is merged"])).writes.is_empty());
    assert_eq!(profile.run_json(&["tick"])["wakeAgent"], false);
    assert!(!github.issue(1).is_open());
    github.pass(60);
    github.world(|world| world.reopen(1, OWNER));
    assert_eq!(profile.agent().pick(), 1);
    github.expect(1, &[CLAIMED, IN_REVIEW, "Hermes: closed — #2 is merged.", CLAIMED]);
}

#[test]
fn closing_the_pull_request_pauses_the_issue_once_wherever_the_process_is_killed() {
    for moment in 0.. {
        let (github, profile) = in_review();
        github.world(|world| world.close(2, OWNER));
        let killed = profile.is_killed_at(moment, || drop(profile.run(&["tick"])));
        github.profile().agent().claim_with(json!({})).fails("queue_empty");
        assert_eq!(github.issue(1).labels, [PAUSED]);
        profile.run(&["tick"]);
        github.pass(60);
        github.world(|world| world.unlabel(1, OWNER, PAUSED));
        assert_eq!(profile.agent().pick(), 1);
        github.expect(1, &[CLAIMED, IN_REVIEW, "Hermes: needs a human — #2 was closed without merging.…", CLAIMED]);
        if !killed {
            break;
        }
    }
}

#[test]
fn a_pull_request_that_ended_before_the_claim_cannot_be_handed_in() {
    let github = Scenario::with_issues(1);
    github.world(|world| (world.open_pull(OWNER, 1, Link::None), world.merge(2, OWNER)));
    github.pass(600);
    let profile = github.profile();
    profile.agent().pick();
    hand_off_for_review(&profile, 2).fails("invalid_argument");
    github.world(|world| (world.open_pull(BOT, 1, Link::None), world.merge(3, OWNER)));
    hand_off_for_review(&profile, 3).ok();
    github.expect(1, &[CLAIMED, "Hermes: ready for review in #3…"]);
}

#[test]
fn an_issue_that_an_open_pull_request_would_close_is_skipped_and_a_brief_names_it() {
    let github = Scenario::with_issues(3);
    github.world(|world| {
        world.open_pull("outsider", 1, Link::Fixes);
        world.open_pull(OWNER, 2, Link::Connected);
        world.open_pull(OWNER, 3, Link::Mention);
    });
    let profile = github.profile();
    assert_eq!(profile.agent().pick(), 3);
    assert_has(profile.slash(""), &["the open pull request #4", "the open pull request #5"]);
    assert_eq!(profile.session("b").claim(1)["brief"]["open_pull_requests"], json!(["acme/widgets#4"]));
    profile.session("c").claim_with(json!({})).fails("queue_empty");
    github.world(|world| world.close(5, OWNER));
    assert_eq!(profile.session("c").pick(), 2);
    github.expect_claimed(&[1, 2, 3]);
}

#[test]
fn copilot_is_not_given_an_issue_that_an_open_pull_request_would_close() {
    let github = Scenario::with_issues(0);
    github.world(|world| (world.open("Task", &["Jeeves"]), world.open_pull(OWNER, 1, Link::Fixes)));
    let profile = github.profile_with(json!({"worker": "copilot", "queue_label": "Jeeves"}));
    assert_has(profile.run(&["tick"]).1, &["the open pull request #2"]);
    github.world(|world| world.close(2, OWNER));
    assert_has(profile.run(&["tick"]).1, &["[assign]"]);
}

#[test]
fn with_no_claim_only_an_open_pull_request_can_be_handed_in() {
    let github = Scenario::with_issues(1);
    github.world(|world| (world.open_pull(OWNER, 1, Link::None), world.merge(2, OWNER), world.assign(1, OWNER, BOT)));
    let review = json!({"action": "review", "summary": "Ready.", "pull_request": 2, "issue_number": 1});
    github.profile().agent().hand_off_with(review).fails("invalid_argument");
}

#[test]
fn a_queue_of_unassigned_issues_follows_its_pull_requests_too() {
    let (github, profile) = in_review();
    profile.set("queue_assignee", "none");
    github.world(|world| world.merge(2, OWNER));
    assert_eq!(profile.run_json(&["tick"])["wakeAgent"], false);
    github.expect(1, &[CLAIMED, IN_REVIEW, "Hermes: closed — #2 is merged."]);
}
