//! Leases, races, crashes and lost answers, on each forge.

use super::*;

on_each_forge![
    of_two_that_bid_at_once_one_holds_the_issue,
    a_silent_claim_is_taken_over_and_its_holder_is_fenced_off,
    a_worker_that_is_heard_from_keeps_its_lease,
    a_holder_whose_comment_was_deleted_claims_again,
    a_person_stops_a_worker_by_taking_the_label_off,
    an_issue_that_keeps_being_dropped_is_paused_until_a_person_resumes_it,
    anybodys_claim_can_be_freed_by_force,
    a_write_whose_answer_is_lost_lands_once,
    a_write_that_meets_an_outage_goes_out_with_a_later_call,
    a_claim_and_a_close_that_are_killed_at_any_moment_are_completed,
];

const OTHER: &str = "hermes-two";

fn of_two_that_bid_at_once_one_holds_the_issue(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open("Contested", &[]);
    team.open("Next", &[]);
    let rival = team.profile_of(OTHER, json!({}));
    team.proxy.once("POST /issues/1/comments", Trouble::Meanwhile(Box::new(move || _ = rival.agent().pick())));
    assert_eq!(team.profile().agent().pick(), 2);
    team.expect(1, &[CLAIMED]);
    assert_eq!(team.see(1).assignees, [OTHER]);
}

fn a_silent_claim_is_taken_over_and_its_holder_is_fenced_off(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open("Task", &[]);
    let (first, second) = (team.profile(), team.profile_of(OTHER, json!({})));
    first.agent().pick();
    team.pass(3000);
    assert_has(second.agent().claim(1).fails("not_claimable"), &["held by hermes-bot for 5"]);
    team.pass(EXPIRY - 3000);
    assert_eq!(second.agent().pick(), 1);
    first.agent().hand_off("close", "Too late.").fails("claim_lost");
    assert!(team.see(1).is_open);
    assert_eq!((team.see(1).labels, team.see(1).assignees), (vec![IN_PROGRESS.into()], vec![OTHER.into()]));
    team.expect(1, &[CLAIMED, CLAIMED]);
}

/// A forge leaves a comment's time alone unless an edit changes its text.
fn a_worker_that_is_heard_from_keeps_its_lease(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open("Task", &[]);
    let holder = team.profile();
    holder.agent().pick();
    for _ in 0..4 {
        team.pass(2000);
        holder.agent().spend(1, 1);
    }
    team.profile_of(OTHER, json!({})).agent().claim(1).fails("not_claimable");
    team.expect(1, &[CLAIMED]);
}

fn a_holder_whose_comment_was_deleted_claims_again(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open("Task", &[]);
    let profile = team.profile();
    profile.agent().pick();
    team.delete_comments(1);
    profile.agent().hand_off("close", "Done.").ok();
    team.expect(1, &[CLAIMED, "Hermes: closed — Done."]);
}

fn a_person_stops_a_worker_by_taking_the_label_off(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open("Task", &[]);
    let profile = team.profile();
    profile.agent().pick();
    team.unlabel(1, IN_PROGRESS);
    profile.agent().hand_off("close", "Done.").fails("claim_lost");
    assert!(team.see(1).is_open);
    team.expect(1, &[CLAIMED]);
}

fn an_issue_that_keeps_being_dropped_is_paused_until_a_person_resumes_it(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open("Task", &[]);
    let worker = || team.profile_of(BOT, json!({"max_attempts": 2}));
    for _ in 0..2 {
        worker().agent().pick();
        team.pass(EXPIRY);
    }
    assert_nothing_to_claim(&worker(), "1 paused");
    assert_eq!(team.see(1).labels, [PAUSED]);
    team.pass(5);
    team.unlabel(1, PAUSED);
    assert_eq!(worker().agent().pick(), 1);
}

fn anybodys_claim_can_be_freed_by_force(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open("Task", &[]);
    team.profile_of(OTHER, json!({})).agent().pick();
    let profile = team.profile();
    profile.run_json(&["release", "1", "--force"]).ok();
    assert_eq!((team.see(1).labels, team.see(1).assignees), (vec![], vec![]));
    assert_eq!(profile.agent().pick(), 1);
}

fn a_write_whose_answer_is_lost_lands_once(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open("Task", &[]);
    let profile = team.profile();
    team.proxy.once("POST /comments", Trouble::LostAnswer);
    team.proxy.once("POST /1/labels", Trouble::LostAnswer);
    profile.agent().pick();
    team.proxy.once("POST /comments", Trouble::LostAnswer);
    profile.agent().note("Found it.").ok();
    team.proxy.once("POST /comments", Trouble::LostAnswer);
    team.proxy.once("PATCH /issues/1", Trouble::LostAnswer);
    profile.agent().hand_off("close", "Done.").ok();
    team.expect(1, &[CLAIMED, "Hermes: Found it.", "Hermes: closed — Done."]);
    assert!(!team.see(1).is_open && team.see(1).labels.is_empty());
}

fn a_write_that_meets_an_outage_goes_out_with_a_later_call(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open("Task", &[]);
    let profile = team.profile();
    profile.agent().pick();
    (0..3).for_each(|_| team.proxy.once("POST /comments", Trouble::Status(502)));
    let failed = profile.agent().note("Found it.");
    assert_eq!(failed["queued"], true);
    let forge = if team.settings()["forge"] == "gitea" { "Gitea" } else { "GitHub" };
    assert_has(failed.fails("unavailable"), &[&format!("{forge} answered 502")]);

    (0..3).for_each(|_| team.proxy.once("GET /comments", Trouble::Status(429)));
    assert_has(profile.agent().note("Mended it.").fails("rate_limited"), &[&format!("{forge}'s rate limit")]);
    team.pass(120);
    profile.agent().hand_off("close", "Done.").ok();
    team.expect(1, &[CLAIMED, "Hermes: Found it.", "Hermes: Mended it.", "Hermes: closed — Done."]);
}

fn a_claim_and_a_close_that_are_killed_at_any_moment_are_completed(site: Arc<dyn Site>) {
    let team = Team::on(site);
    let profile = team.profile();
    // After each request. A kill before one is the same as a kill after the one before.
    for moment in (1..).step_by(2) {
        let number = team.open("Task", &[]);
        let close = json!({"action": "close", "summary": "Done.", "issue_number": number});
        let is_claim_cut = profile.is_killed_at(moment, || _ = profile.agent().claim(number).ok());
        profile.agent().claim(number).ok();
        let is_close_cut = profile.is_killed_at(moment, || _ = profile.agent().hand_off_with(close.clone()).ok());
        profile.agent().hand_off_with(close).ok();
        team.expect(number, &[CLAIMED, "Hermes: closed — Done."]);
        assert!(!team.see(number).is_open && team.see(number).labels.is_empty(), "killed at {moment}");
        if !is_claim_cut && !is_close_cut {
            assert!(moment > 10);
            break;
        }
    }
}
