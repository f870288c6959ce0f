//! What a stranger can do on a public repository, on each forge: nothing.

use super::*;

on_each_forge![
    a_strangers_copy_of_a_claim_holds_nothing,
    a_strangers_issue_waits_for_a_maintainers_label,
    a_strangers_issue_that_changes_after_the_label_waits_for_it_again,
    talk_after_the_label_does_not_undo_the_approval,
    a_strangers_comments_stay_out_of_the_brief,
    everybody_who_can_see_a_private_repository_is_trusted,
];

fn a_strangers_copy_of_a_claim_holds_nothing(site: Arc<dyn Site>) {
    let team = Team::on(site);
    let copy = team.a_real_claim();
    let (by_stranger, by_writer) = (team.open("Task", &[]), team.open("Task", &[]));
    team.comment(by_stranger, "stranger", &copy);
    team.comment(by_writer, "ann", &copy);
    let profile = team.profile();
    profile.agent().claim(by_writer).fails("not_claimable");
    profile.agent().claim(by_stranger).ok();

    let next_generation = copy.replace("\"generation\":1", "\"generation\":9");
    assert_ne!(next_generation, copy);
    team.comment(by_stranger, "stranger", &next_generation);
    profile.agent().hand_off("close", "Done.").ok();
}

fn a_strangers_issue_waits_for_a_maintainers_label(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open_by("stranger", "Please", "Do this.");
    assert_nothing_to_claim(&team.profile(), "1 untrusted");
    team.profile().session("cron_job_1").claim(1).fails("not_claimable");
    team.label(1, "agent");
    let claimed = team.labelled_profile().agent().claim_with(json!({})).ok();
    assert_eq!((&claimed["brief"]["body"], &claimed["brief"]["author_trusted"]), (&json!("Do this."), &json!(false)));
}

fn a_strangers_issue_that_changes_after_the_label_waits_for_it_again(site: Arc<dyn Site>) {
    let team = Team::on(site);
    for number in [1, 2] {
        team.open_by("stranger", "Please", "Do this.");
        team.label(number, "agent");
    }
    // At once, so most often within the label's own second.
    team.edit_body(1, "stranger", "Do harm.");
    team.retitle(2, "stranger", "Do harm");
    let profile = team.labelled_profile();
    assert_nothing_to_claim(&profile, "2 untrusted");
    assert_has(profile.slash(""), &["a maintainer must label it again"]);

    team.pass(5);
    team.unlabel(1, "agent");
    team.label(1, "agent");
    assert_eq!(team.labelled_profile().agent().pick(), 1);
}

fn talk_after_the_label_does_not_undo_the_approval(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open_by("stranger", "Please", "Do this.");
    team.label(1, "agent");
    team.pass(60);
    team.comment(1, "ann", "Good idea.");
    team.labelled_profile().agent().pick();
    team.pass(EXPIRY);
    assert_eq!(team.profile_of("hermes-two", json!({"queue_label": "agent"})).agent().pick(), 1);
}

fn a_strangers_comments_stay_out_of_the_brief(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open_by("stranger", "Please", "Do this.");
    team.comment(1, "stranger", "It is the left one.");
    team.comment(1, "reader", "Harm from a passer-by.");
    team.pass(5);
    team.label(1, "agent");
    team.comment(1, "stranger", "Harm after the label.");
    team.comment(1, "ann", "Mind the spring.");
    let brief = team.labelled_profile().agent().claim_with(json!({})).ok()["brief"].to_string();
    assert_has(&brief, &["It is the left one.", "Mind the spring."]);
    assert!(!brief.contains("Harm"), "{brief}");
}

fn everybody_who_can_see_a_private_repository_is_trusted(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open_by("reader", "Please", "Do this.");
    team.make_private();
    assert_eq!(team.profile().agent().claim_with(json!({})).ok()["brief"]["author_trusted"], true);
}
