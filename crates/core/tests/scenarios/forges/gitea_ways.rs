//! Gitea's other oddities, each as the queue meets it.

use super::*;

#[test]
#[ignore = "needs Gitea"]
fn a_close_that_gitea_would_refuse_is_refused_before_anything_is_posted() {
    let team = Team::on_gitea(GiteaSite::of_user());
    let (issue, blocker) = (team.open("Second", &[]), team.open("First", &[]));
    team.block(issue, blocker);
    let profile = team.profile();
    profile.agent().claim(issue).ok();
    let refusal = profile.agent().hand_off("close", "Done.").fails("invalid_argument");
    assert_has(refusal, &["Gitea will not close", &format!("{}#2 blocks it", team.repo), "`block`"]);
    team.expect(issue, &[CLAIMED]);
    team.close(blocker);
    profile.agent().hand_off("close", "Done.").ok();
}

#[test]
#[ignore = "needs Gitea"]
fn a_repository_with_blockers_switched_off_has_none() {
    let team = Team::on_gitea(GiteaSite::of_user());
    team.open("Task", &[]);
    team.ask(OWNER, "PATCH ~", json!({"has_issues": true, "internal_tracker": {"enable_issue_dependencies": false}}));
    assert!(team.try_asking(BOT, "GET ~/issues/1/dependencies", Value::Null).is_err());
    let profile = team.profile();
    profile.agent().pick();
    profile.agent().hand_off("close", "Done.").ok();
}

#[test]
#[ignore = "needs Gitea"]
fn an_assignment_that_gitea_drops_is_noticed() {
    let team = Team::on_gitea(GiteaSite::of_user());
    // An issue's author may always edit it, and Gitea then passes over the assignees.
    team.open_by(BOT, "Task", "");
    let site = Arc::clone(&team.site);
    let demote = move || _ = site.ask(OWNER, "PUT ~/collaborators/hermes-bot", json!({"permission": "read"}));
    team.proxy.once("PATCH /issues/1", Trouble::Meanwhile(Box::new(demote)));
    let claimed = team.profile().agent().claim(1).ok();
    assert_eq!(team.see(1).assignees, [""; 0]);
    assert_has(claimed["assignee_warning"].as_str().unwrap(), &["Gitea did not assign hermes-bot"]);
}

#[test]
#[ignore = "needs Gitea"]
fn an_unassignment_that_gitea_drops_leaves_the_handoff_unfinished() {
    let team = Team::on_gitea(GiteaSite::of_user());
    team.open_by(BOT, "Task", "");
    let profile = team.profile();
    profile.agent().pick();
    team.ask(OWNER, "PUT ~/collaborators/hermes-bot", json!({"permission": "read"}));
    assert_has(profile.agent().hand_off("release", "Later.").fails("forbidden"), &["unassign, and did nothing"]);
}

#[test]
#[ignore = "needs Gitea"]
fn a_claim_is_found_behind_more_comments_and_events_than_a_page_holds() {
    let team = Team::on_gitea(GiteaSite::of_user());
    team.label(team.open_by("stranger", "Please", ""), "agent");
    (0..55).for_each(|count| _ = team.comment(1, "ann", &format!("Thought {count}")));
    let holder = team.labelled_profile();
    holder.agent().pick();
    team.profile_of("hermes-two", json!({})).agent().claim(1).fails("not_claimable");
    holder.agent().hand_off("release", "Later.").ok();
    team.retitle(1, "stranger", "Do harm");
    assert_nothing_to_claim(&team.labelled_profile(), "1 untrusted");
}

#[test]
#[ignore = "needs Gitea"]
fn an_issue_that_is_closed_while_the_list_is_read_hides_no_other() {
    let team = Team::on_gitea(GiteaSite::of_user());
    (0..52).for_each(|_| _ = team.open("Task", &[]));
    let site = Arc::clone(&team.site);
    team.proxy.once("GET /issues", Trouble::Meanwhile(Box::new(|| {})));
    team.proxy.once("GET /issues", Trouble::Meanwhile(Box::new(move || site.close(52))));
    assert_eq!(states(&team.profile()), (1..=51).map(|number| format!("{number} ready")).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs Gitea"]
fn one_odd_entry_in_the_list_hides_no_other() {
    let team = Team::on_gitea(GiteaSite::of_user());
    (0..2).for_each(|_| _ = team.open("Task", &[]));
    team.proxy.once("GET /issues", Trouble::Garbled(|list| list[1]["created_at"] = Value::Null));
    assert_eq!(team.profile().agent().pick(), 2);
}

#[test]
#[ignore = "needs Gitea"]
fn work_goes_on_in_a_renamed_repository_and_on_a_locked_issue() {
    let team = Team::on_gitea(GiteaSite::of_user());
    team.open("Task", &[]);
    team.ask(OWNER, "PUT ~/issues/1/lock", json!({}));
    let profile = team.profile();
    profile.agent().pick();
    team.ask(OWNER, "PATCH ~", json!({"name": format!("renamed-{}", fastrand::u32(..))}));
    assert_has(profile.run(&["doctor"]).1, &["it was renamed to maintainer/renamed-"]);
    profile.agent().hand_off("close", "Done.").ok();
    team.expect(1, &[CLAIMED, "Hermes: closed — Done."]);
    assert!(!team.see(1).is_open);
}

#[test]
#[ignore = "needs Gitea"]
fn a_deleted_issue_ends_its_claim_and_an_archived_repository_says_so() {
    let team = Team::on_gitea(GiteaSite::of_user());
    (0..2).for_each(|_| _ = team.open("Task", &[]));
    let profile = team.profile();
    profile.agent().pick();
    team.ask(OWNER, "DELETE ~/issues/1", Value::Null);
    profile.agent().hand_off("close", "Done.").fails("claim_lost");

    team.ask(OWNER, "PATCH ~", json!({"archived": true}));
    assert_has(profile.agent().claim(2).fails("forbidden"), &["Unarchive"]);
    assert_has(profile.run(&["doctor"]).1, &["is archived", "on Gitea"]);
}
