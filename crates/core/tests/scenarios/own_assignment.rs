//! The token's user is often a person too, who may have assigned the issue to themselves.

use crate::harness::*;

fn assigned_by_hand() -> Scenario {
    let github = Scenario::with_issues(1);
    github.world(|world| world.assign(1, BOT, BOT));
    github
}

#[test]
fn an_assignment_from_before_the_claim_stays() {
    for action in ["release", "block"] {
        let github = assigned_by_hand();
        let profile = github.profile();
        profile.agent().pick();
        profile.agent().hand_off(action, "Later.").ok();
        assert_eq!(github.issue(1).assignees, [BOT]);
        github.expect(1, &[CLAIMED, "Hermes: …"]);
    }
}

#[test]
fn it_stays_through_a_takeover_and_a_forced_release() {
    for login in [BOT, "hermes-two"] {
        let github = assigned_by_hand();
        github.profile().agent().pick();
        github.pass(EXPIRY);
        let next = github.profile_of(login);
        next.agent().pick();
        next.agent().hand_off("release", "Later.").ok();
        assert_eq!(github.issue(1).assignees, [BOT]);
        github.expect(1, &[CLAIMED, CLAIMED, "Hermes: released…"]);
    }
    let github = assigned_by_hand();
    github.profile().agent().pick();
    assert_eq!(github.profile().run(&["release", "1", "--force"]).0, 0);
    assert_eq!(github.issue(1).assignees, [BOT]);
    github.expect(1, &[CLAIMED, "Hermes: released…"]);
}

#[test]
fn an_assignment_that_an_earlier_claim_left_is_no_persons() {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    profile.agent().pick();
    profile.agent().hand_off("close", "Done.").ok();
    github.world(|world| world.reopen(1, OWNER));
    profile.agent().pick();
    profile.agent().hand_off("release", "Later.").ok();
    assert!(github.issue(1).assignees.is_empty());
    github.expect(1, &[CLAIMED, "Hermes: closed…", CLAIMED, "Hermes: released…"]);
}
