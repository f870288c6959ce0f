//! One holder per issue: elections, leases, takeovers and fences.

use std::sync::Arc;

use jiff::SignedDuration;

use crate::harness::*;

fn claimed() -> (Scenario, Profile) {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    profile.agent().claim(1).ok();
    (github, profile)
}

fn claim_marker(generation: u32) -> String {
    let payload = json!({
        "kind": "claim", "nonce": "ff", "generation": generation, "lease": 3600, "state": "held", "attempts": 0,
        "renewals": 0,
    });
    format!("mine\n\n<!-- hermes-issue-orchestrator:v1 {payload} -->")
}

#[test]
fn of_two_profiles_with_one_token_one_wins_and_the_loser_only_deletes_its_comment() {
    let github = Scenario::with_issues(1);
    github.world(|world| world.comment_lag = SignedDuration::from_secs(1));
    let (first, second) = (github.profile(), github.profile());
    let server = Arc::clone(&github.server);
    first.state().while_waiting = Some(Box::new(move || {
        server.world(|world| world.log.clear());
        second.agent().claim(1).fails("not_claimable");
        assert_eq!(server.world(|world| world.writes()), ["POST issues/1/comments", "DELETE issues/comments"]);
    }));
    first.agent().claim(1).ok();
    assert!(github.issue(1).has_label(IN_PROGRESS) && github.issue(1).is_assigned_to(BOT));
    github.expect_claimed(&[1]);
}

#[test]
fn a_loser_of_auto_pick_moves_on() {
    let github = Scenario::with_issues(2);
    github.once("POST /1/comments", Effect::meanwhile(|world| _ = world.comment(1, OWNER, &claim_marker(1))));
    assert_eq!(github.profile().agent().pick(), 2);
    github.expect(1, &[]);
    github.expect_claimed(&[2]);
}

#[test]
fn a_live_claim_blocks_without_its_label_but_only_from_someone_with_write_access() {
    let github = Scenario::with_issues(2);
    github.world(|world| {
        [world.comment(1, OWNER, &claim_marker(1)), world.comment(2, "outsider", &claim_marker(u32::MAX))]
    });
    assert_eq!(github.profile().agent().pick(), 2);
    github.expect_claimed(&[2]);
}

#[test]
fn a_dead_holders_issue_is_taken_over_after_lease_and_grace_on_githubs_clock_alone() {
    let (github, first) = claimed();
    let second = github.profile_of("hermes-two");
    second.state().clock_ahead = SignedDuration::from_hours(48);
    github.pass(3600 + 57);
    second.agent().claim_with(json!({})).fails("queue_empty");
    github.pass(2);
    assert_eq!(second.agent().pick(), 1);
    assert_eq!(github.issue(1).assignees, ["hermes-two"]);

    let late =
        github.traffic(|| assert_has(first.agent().hand_off("close", "mine").fails("claim_lost"), &["hermes-two"]));
    assert!(late.writes.is_empty());
    first.agent().note("and this?").fails("claim_lost");
    github.expect(1, &[CLAIMED, CLAIMED]);
}

#[test]
fn model_calls_alone_keep_a_claim_for_three_lease_periods_renewing_once_a_third() {
    let (github, first) = claimed();
    first.session("").hook("subagent_start", json!({"parent_session_id": "s1", "child_session_id": "child"}));
    let traffic = github.traffic(|| {
        for minute in 0..180 {
            github.pass(60);
            first.session(if minute < 90 { "s1" } else { "child" }).spend(1, 1);
        }
    });
    assert_eq!(traffic.writes, ["PATCH issues/comments"; 9]);
    github.profile().agent().claim(1).fails("not_claimable");
    github.expect_claimed(&[1]);
}

#[test]
fn a_failed_renewal_is_not_tried_on_every_model_call() {
    let (github, profile) = claimed();
    github.pass(1300);
    github.always("*", Effect::status(503, "down"));
    assert_eq!(github.traffic(|| (0..10).for_each(|_| drop(profile.agent().spend(1, 1)))).requests, 1);
    github.expect_claimed(&[1]);
}

#[test]
fn a_holder_whose_lease_ran_out_or_whose_comment_was_deleted_claims_again() {
    let (github, profile) = claimed();
    github.pass(EXPIRY);
    profile.agent().spend(1, 1);
    assert_eq!(github.issue(1).comments[0].marker()["generation"], 2);
    github.profile().agent().claim(1).fails("not_claimable");

    github.world(|world| world.issue(1).comments.clear());
    profile.agent().hand_off("close", "done").ok();
    github.expect(1, &[CLAIMED, "Hermes: closed…"]);
}

#[test]
fn a_takeover_that_crosses_a_renewal_withdraws() {
    let (github, first) = claimed();
    github.pass(EXPIRY);
    github.once("POST /comments", Effect::meanwhile(|world| world.issue(1).comments[0].updated_at = world.now()));
    github.profile().agent().claim(1).fails("not_claimable");
    first.agent().note("still mine").ok();
    github.expect(1, &[CLAIMED, "Hermes: still mine"]);
}

/// Both are told that they hold #1, since the first one's comment shows late.
fn claimed_twice() -> (Scenario, Profile, Arc<Profile>) {
    let github = Scenario::with_issues(1);
    github.world(|world| world.comment_lag = SignedDuration::from_secs(20));
    let (first, second) = (github.profile(), Arc::new(github.profile_of("hermes-two")));
    let (server, rival) = (Arc::clone(&github.server), Arc::clone(&second));
    first.state().while_waiting = Some(Box::new(move || {
        server.world(|world| world.comment_lag = SignedDuration::ZERO);
        rival.agent().claim(1).ok();
    }));
    first.agent().claim(1).ok();
    (github, first, second)
}

#[test]
fn a_beaten_claims_label_is_not_taken_for_a_persons_once_the_winner_is_gone() {
    let (github, _, second) = claimed_twice();
    second.agent().hand_off("close", "second").fails("claim_lost");
    let winner = github.issue(1).comments[0].id;
    github.world(|world| world.delete_comment(winner));
    github.pass(30);
    assert_eq!(github.profile().agent().pick(), 1);
    github.expect(1, &[CLAIMED, CLAIMED]);
}

#[test]
fn a_rival_that_shows_after_the_settle_time_is_found_at_the_fence() {
    let (github, first, second) = claimed_twice();
    second.agent().hand_off("close", "second").fails("claim_lost");
    first.agent().hand_off("release", "first").ok();
    assert!(github.issue(1).assignees.is_empty());
    github.expect(1, &[CLAIMED, CLAIMED, "Hermes: released back to the queue — first…"]);
}

#[test]
fn a_beaten_worker_takes_back_what_it_added_after_the_winners_handoff() {
    for (by, is_taken_back) in [("hermes-two", true), (OWNER, false)] {
        let (github, first, second) = claimed_twice();
        first.agent().hand_off("release", "first").ok();
        // The loser's label and assignee were slow to land. Or else a person has added the same.
        github.world(|world| (world.label(1, by, IN_PROGRESS), world.assign(1, by, "hermes-two")));
        second.agent().hand_off("close", "second").fails("claim_lost");
        let issue = github.issue(1);
        assert_eq!([issue.has_label(IN_PROGRESS), issue.is_assigned_to("hermes-two")], [!is_taken_back; 2], "{by}");
        github.expect(1, &[CLAIMED, CLAIMED, "Hermes: released back to the queue — first…"]);
    }
}

#[test]
fn a_person_stops_a_worker_by_removing_the_label_or_pausing() {
    for pauses in [false, true] {
        let (github, profile) = claimed();
        github.world(
            |world| if pauses { world.label(1, OWNER, PAUSED) } else { _ = world.unlabel(1, OWNER, IN_PROGRESS) },
        );
        github.pass(61);
        let traffic = github.traffic(|| drop(profile.agent().end_turn()));
        assert_eq!(traffic.writes, ["PATCH issues/comments"]);
        assert_has(profile.agent().notice().unwrap(), &["a person", "Stop working"]);
        profile.agent().hand_off("close", "anyway").fails("claim_lost");

        github.world(|world| world.unlabel(1, OWNER, PAUSED));
        assert_eq!(github.profile().agent().pick(), 1);
        github.expect(1, &[CLAIMED, CLAIMED]);
    }
}

#[test]
fn a_claim_on_a_closed_issue_ends_and_is_not_renewed() {
    let (github, profile) = claimed();
    github.world(|world| world.close(1, OWNER));
    github.pass(1500);
    profile.agent().spend(1, 1).fails("claim_lost");
    assert!(github.issue(1).labels.is_empty());
    github.pass(1500);
    assert_eq!(github.traffic(|| drop(profile.agent().spend(1, 1))).requests, 0);
    github.expect_claimed(&[1]);
}

#[test]
fn a_label_with_no_lease_behind_it_is_never_taken_over_and_doctor_lists_it() {
    let github = Scenario::with_issues(1);
    github.world(|world| {
        world.label(1, BOT, IN_PROGRESS);
        world.comment(1, BOT, &format!("{CLAIMED}\n<!-- hermes-issue-orchestrator:claim:abc -->"));
    });
    github.pass(100 * EXPIRY);
    let profile = github.profile();
    profile.agent().claim_with(json!({})).fails("queue_empty");
    assert_has(profile.run(&["doctor"]).1, &["never taken over: #1", "--force"]);
}

#[test]
fn a_half_made_claim_is_completed_by_the_next_call_wherever_the_process_is_killed() {
    for moment in 0.. {
        let github = Scenario::with_issues(2);
        let mut profile = github.profile();
        let killed = profile.is_killed_at(moment, || _ = profile.agent().pick());
        profile.restart();
        assert_eq!(profile.session(if killed { "next" } else { "s1" }).pick(), 1, "at {moment}");
        assert!(github.issue(1).has_label(IN_PROGRESS) && github.issue(1).is_assigned_to(BOT));
        github.expect_claimed(&[1]);
        if !killed {
            return assert!(moment >= 16);
        }
    }
}

#[test]
fn a_claim_that_may_not_label_takes_its_comment_back() {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    profile.state().token = Some(token_of("hermes-reader"));
    profile.agent().claim(1).fails("forbidden");
    assert_eq!(profile.slash("claimed"), "This profile holds no issue.");
}

#[test]
fn release_frees_our_own_claim_and_with_force_anyones() {
    let (github, first) = claimed();
    let second = github.profile_of("hermes-two");
    let (code, refusal) = second.run(&["release", "1"]);
    assert!(code == 1 && refusal.contains("--force"));
    assert_eq!(first.run(&["release", "#1"]).0, 0);
    first.agent().note("still?").fails("claim_lost");

    first.agent().claim(1).ok();
    assert_eq!(second.run_json(&["release", "1", "--force"])["state"], "released");
    assert_eq!(second.run_json(&["release", "1", "--force"])["deduped"], true);
    assert!(github.issue(1).labels.is_empty() && github.issue(1).assignees.is_empty());
    first.agent().hand_off("close", "x").fails("claim_lost");
    second.agent().claim(1).ok();
    let freed = "Hermes: released back to the queue — freed by hand.…";
    github.expect(1, &[CLAIMED, freed, CLAIMED, freed, CLAIMED]);
}

#[test]
fn a_stopped_worker_and_its_subagent_are_told_once_and_it_does_not_pick_the_issue_again() {
    let github = Scenario::with_issues(2);
    let profile = github.profile();
    let (agent, child) = (profile.agent(), profile.session("child"));
    agent.pick();
    agent.hook("subagent_start", json!({"parent_session_id": "s1", "child_session_id": "child"}));
    github.world(|world| world.unlabel(1, OWNER, IN_PROGRESS));
    github.pass(1300);
    child.spend(1, 1);
    for session in [child, agent] {
        assert_has(session.notice().unwrap(), &["is lost", "removed the in-progress label"]);
        assert_eq!(session.notice(), None);
    }
    assert_eq!(agent.pick(), 2);
    github.expect_claimed(&[1, 2]);
}

#[test]
fn a_call_that_waits_too_long_for_another_on_the_same_issue_says_busy() {
    let github = Scenario::with_issues(1);
    let profile = std::sync::Arc::new(github.profile());
    let other = std::sync::Arc::clone(&profile);
    profile.state().while_waiting = Some(Box::new(move || drop(other.session("b").claim(1).fails("busy"))));
    assert_eq!(github.traffic(|| drop(profile.agent().claim(1).ok())).seconds, 120 + 2);
    github.expect_claimed(&[1]);
}
