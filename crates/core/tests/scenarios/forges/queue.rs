//! One worker's day, on each forge.

use super::*;

on_each_forge![
    an_issue_is_claimed_reported_on_and_closed,
    a_release_takes_off_only_what_the_claim_put_on,
    a_reassignment_goes_only_to_someone_with_access,
    a_block_pauses_the_issue_until_a_person_resumes_it,
    a_review_waits_for_its_pull_request_and_ends_with_it,
    issues_are_taken_by_priority_and_then_by_age_however_many_pages_in,
    a_mistyped_queue_label_is_an_empty_queue,
    labels_are_compared_without_case,
    what_others_have_or_what_waits_for_others_is_skipped,
    a_blocked_issue_is_free_as_soon_as_its_blocker_closes,
    a_spent_budget_pauses_the_issue,
    an_idle_tick_lets_the_model_sleep_and_writes_nothing,
];

fn an_issue_is_claimed_reported_on_and_closed(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open_by(OWNER, "Mend the widget", "It wobbles.<!-- unseen -->");
    team.comment(1, "ann", "Only on Tuesdays.");
    let profile = team.profile();
    assert_eq!(profile.run(&["doctor"]).0, 0, "{}", profile.run(&["doctor"]).1);

    let claimed = profile.agent().claim_with(json!({})).ok();
    assert_eq!((&claimed["title"], &claimed["assignee"]), (&json!("Mend the widget"), &json!(BOT)));
    assert_eq!(claimed["brief"]["body"], "It wobbles.");
    assert_has(claimed["brief"].to_string(), &["Only on Tuesdays."]);
    assert_eq!((team.see(1).labels, team.see(1).assignees), (vec![IN_PROGRESS.into()], vec![BOT.into()]));

    profile.agent().note("Found it.").ok();
    assert_eq!(profile.agent().note("Found it.").ok()["deduped"], true);
    profile.agent().spend(10, 4);
    profile.agent().end_turn();
    let by_address = json!({"action": "close", "summary": "Mended.", "issue_number": claimed["url"]});
    profile.agent().hand_off_with(by_address).ok();

    let progress = "Hermes: Turn finished on this issue. · tokens 10 in / 4 out";
    team.expect(1, &[CLAIMED, "Hermes: Found it.", progress, "Hermes: closed — Mended. · tokens 10 in / 4 out"]);
    assert!(!team.see(1).is_open && team.see(1).labels.is_empty());
}

fn a_release_takes_off_only_what_the_claim_put_on(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open("Task", &["bug"]);
    let profile = team.profile();
    profile.agent().pick();
    team.assign(1, "ann");
    profile.agent().hand_off("release", "Not today.").ok();
    assert_eq!((team.see(1).labels, team.see(1).assignees), (vec!["bug".into()], vec!["ann".into()]));
    team.expect(1, &[CLAIMED, "Hermes: released back to the queue — Not today."]);
}

fn a_reassignment_goes_only_to_someone_with_access(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open("Task", &[]);
    let profile = team.profile();
    profile.agent().pick();
    team.assign(1, OWNER);
    let to =
        |login| profile.agent().hand_off_with(json!({"action": "reassign", "summary": "Yours.", "assignee": login}));
    to("stranger").fails("not_assignable");
    to("nobody-at-all").fails("not_assignable");
    to("@Ann").ok();
    assert_eq!(team.see(1).assignees.join(" ").to_lowercase(), "ann maintainer");
    team.expect(1, &[CLAIMED, "Hermes: reassigned to Ann — Yours."]);
}

fn a_block_pauses_the_issue_until_a_person_resumes_it(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open("Task", &[]);
    let profile = team.profile();
    profile.agent().pick();
    profile.agent().hand_off("block", "Which colour?").ok();
    assert_eq!((team.see(1).labels, team.see(1).assignees), (vec![PAUSED.into()], vec![]));
    assert_has(profile.slash(""), &["Which colour?"]);
    assert_nothing_to_claim(&profile, "1 paused");

    team.comment(1, OWNER, "Blue.");
    team.unlabel(1, PAUSED);
    assert_has(profile.agent().claim_with(json!({})).ok()["brief"].to_string(), &["Which colour?", "Blue."]);
}

fn a_review_waits_for_its_pull_request_and_ends_with_it(site: Arc<dyn Site>) {
    let team = Team::on(site);
    let profile = team.profile();
    for issue in [team.open("Merged", &[]), team.open("Declined", &[])] {
        assert_eq!(profile.agent().pick(), issue);
        let pr = team.propose(&format!("work-{issue}"), "No closing words.");
        profile.agent().hand_off_with(json!({"action": "review", "summary": "Look.", "pull_request": pr})).ok();
    }
    team.pass(5);
    assert_nothing_to_claim(&profile, "2 in review");

    team.merge(3);
    team.close(4);
    profile.run(&["tick"]);
    assert!(!team.see(1).is_open);
    team.expect(1, &[CLAIMED, "Hermes: ready for review in #3 — Look.", "Hermes: closed…"]);
    assert_eq!(team.see(2).labels, [PAUSED]);
    team.expect(2, &[CLAIMED, "Hermes: ready for review in #4 — Look.", "Hermes: needs a human…"]);
}

fn issues_are_taken_by_priority_and_then_by_age_however_many_pages_in(site: Arc<dyn Site>) {
    let team = Team::on(site);
    (1..=103).for_each(|number| _ = team.open(&format!("Task {number}"), &[]));
    team.label(60, "p0");
    let profile = team.profile_of(BOT, json!({"priority_labels": "P0, unused"}));
    assert_eq!(["a", "b", "c", "d", "e"].map(|session| profile.session(session).pick()), [60, 1, 2, 3, 4]);
    assert_eq!(states(&profile).len(), 98);
}

fn a_mistyped_queue_label_is_an_empty_queue(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open("Task", &["agent"]);
    team.open("Other", &[]);
    for typed in ["agnet", "agent, agnet"] {
        let profile = team.profile_of(BOT, json!({"queue_label": typed}));
        assert_nothing_to_claim(&profile, "no open issue matches");
        assert_eq!(states(&profile), [""; 0]);
        assert_has(profile.run(&["doctor"]).1, &["has no label `agnet`", "The nearest is `agent`"]);
    }
}

fn labels_are_compared_without_case(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open("A person has it", &["In-Progress", "🐛 Area/UI: x"]);
    team.open("Outside the queue", &[]);
    team.open("Task", &["🐛 Area/UI: x"]);
    let profile = team.profile_of(BOT, json!({"queue_label": "🐛 area/ui: X"}));
    assert_eq!(profile.agent().pick(), 3);
    assert!(team.see(3).labels.contains(&"In-Progress".into()), "{:?}", team.see(3));
    profile.agent().hand_off("close", "Done.").ok();
    assert_eq!(team.see(3).labels, ["🐛 Area/UI: x"]);
}

fn what_others_have_or_what_waits_for_others_is_skipped(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.assign(team.open("Assigned", &[]), "ann");
    team.open("A person is at it", &[IN_PROGRESS]);
    team.open("Paused", &[PAUSED]);
    team.block(team.open("Blocked", &[]), 1);
    let fixed = team.open("Has a fix", &[]);
    let pr = team.propose("fix", &format!("Fixes #{fixed}"));
    let profile = team.profile();
    assert_eq!(states(&profile), ["1 assigned", "2 labelled_by_hand", "3 paused", "4 blocked", "5 open_pull_request"]);
    assert_nothing_to_claim(&profile, "1 blocked");
    assert_has(profile.agent().claim(pr).fails("not_claimable"), &["a pull request"]);
    profile.agent().claim(99).fails("not_found");

    team.close(pr);
    assert_eq!(profile.agent().pick(), fixed);
}

fn a_blocked_issue_is_free_as_soon_as_its_blocker_closes(site: Arc<dyn Site>) {
    let team = Team::on(site);
    let (issue, blocker) = (team.open("Second", &["agent"]), team.open("First", &[]));
    team.block(issue, blocker);
    team.pass(5);
    let profile = team.labelled_profile();
    assert_nothing_to_claim(&profile, "1 blocked");
    let asked = team.proxy.requests_during(|| assert_nothing_to_claim(&profile, "1 blocked"));
    assert!(asked.iter().all(|request| !request.url.path().contains("/issues/")), "{asked:#?}");
    team.close(blocker);
    assert_eq!(profile.agent().pick(), issue);
}

fn a_spent_budget_pauses_the_issue(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open("Task", &[]);
    let profile = team.profile_of(BOT, json!({"token_budget": 100}));
    profile.agent().pick();
    profile.agent().spend(100, 1);
    assert_eq!(team.see(1).labels, [PAUSED]);
    team.expect(1, &[CLAIMED, "Hermes: needs a human…"]);
}

fn an_idle_tick_lets_the_model_sleep_and_writes_nothing(site: Arc<dyn Site>) {
    let team = Team::on(site);
    team.open("Not for agents", &[]);
    let profile = team.labelled_profile();
    let asked = team.proxy.requests_during(|| assert_eq!(profile.run_json(&["tick"])["wakeAgent"], false));
    assert!(asked.iter().all(|request| request.method == "GET"));
    team.label(1, "agent");
    assert_eq!(profile.run_json(&["tick"])["wakeAgent"], true);
}
