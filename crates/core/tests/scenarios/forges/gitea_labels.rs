//! Gitea passes over a label that it does not know, minds case, and lets labels share a name.

use super::*;

const WITH_ORGANISATION: [&str; 4] = ["write:issue", "write:repository", "read:user", "read:organization"];

#[test]
#[ignore = "needs Gitea"]
fn a_label_that_gitea_cannot_filter_by_still_makes_the_queue() {
    let team = Team::on_gitea(GiteaSite::of_user());
    team.open("Outside", &[]);
    team.open("With a comma", &["a,b"]);
    team.open("With one of two namesakes", &["agent"]);
    team.new_label("agent");
    assert_eq!(team.get("~/issues?labels=a,b").as_array().unwrap().len(), 3, "Gitea drops the filter");
    assert_eq!(team.get("~/issues?labels=agent"), json!([]), "Gitea wants both namesakes");

    assert_eq!(states(&team.profile_of(BOT, json!({"queue_label": ["a,b"]}))), ["2 ready"]);
    assert_eq!(states(&team.labelled_profile()), ["3 ready"]);
}

#[test]
#[ignore = "needs Gitea"]
fn a_label_is_made_only_if_there_is_none_in_any_case() {
    let team = Team::on_gitea(GiteaSite::of_user());
    team.open("Task", &[]);
    team.new_label("In-Progress");
    let added = team.ask(BOT, "POST ~/issues/1/labels", json!({"labels": [IN_PROGRESS, PAUSED]}));
    assert_eq!(added, json!([]), "Gitea adds neither");

    let profile = team.profile();
    profile.agent().pick();
    assert_eq!(team.see(1).labels, ["In-Progress"]);
    profile.agent().hand_off("block", "Why?").ok();
    assert_eq!(team.see(1).labels, [PAUSED]);
    assert_eq!(team.label_names(), ["In-Progress", PAUSED]);
}

#[test]
#[ignore = "needs Gitea"]
fn every_copy_of_the_label_is_taken_off() {
    let team = Team::on_gitea(GiteaSite::of_user());
    team.open("Task", &[]);
    (0..2).for_each(|_| _ = team.new_label(IN_PROGRESS));
    let profile = team.profile();
    profile.agent().pick();
    assert_eq!(team.see(1).labels, [IN_PROGRESS; 2]);
    profile.agent().hand_off("release", "Later.").ok();
    assert_eq!(team.see(1).labels, [""; 0]);
}

#[test]
#[ignore = "needs Gitea"]
fn an_organisations_labels_work_whether_or_not_the_token_may_list_them() {
    let team = Team::on_gitea(GiteaSite::of_organisation());
    for name in ["agent", IN_PROGRESS] {
        team.ask(OWNER, &format!("POST orgs/{}/labels", team.owner()), json!({"name": name, "color": "#00aabb"}));
    }
    team.open_by(BOT, "Outside", "");
    for token in [team.token_of(BOT), team.new_token(BOT, &WITH_ORGANISATION)] {
        let number = team.open_by(BOT, "Task", "");
        team.ask(OWNER, &format!("POST ~/issues/{number}/labels"), json!({"labels": ["agent"]}));
        let profile = team.labelled_profile();
        profile.state().token = Some(token);
        assert!(!profile.run(&["doctor"]).1.contains("has no label"));
        assert_eq!(profile.agent().pick(), number);
        profile.agent().hand_off("close", "Done.").ok();
        assert_eq!(team.see(number).labels, ["agent"]);
        assert_nothing_to_claim(&profile, "nothing to claim");
    }
    assert!(!team.label_names().contains(&IN_PROGRESS.into()));
}

#[test]
#[ignore = "needs Gitea"]
fn a_claim_never_pushes_the_queues_label_off_its_issue() {
    let team = Team::on_gitea(GiteaSite::of_user());
    for name in ["status/ready", "status/working"] {
        team.ask(OWNER, "POST ~/labels", json!({"name": name, "color": "#00aabb", "exclusive": true}));
    }
    team.open("Task", &["status/ready"]);
    let profile = team.profile_of(BOT, json!({"queue_label": "status/ready", "in_progress_label": "status/working"}));
    assert_has(profile.run(&["doctor"]).1, &["takes the label `status/ready` off", "in_progress_label"]);
    assert_has(profile.agent().claim_with(json!({})).fails("invalid_setting"), &["in_progress_label"]);
    assert_eq!(team.see(1).labels, ["status/ready"]);
    team.expect(1, &[]);

    profile.set("in_progress_label", "status/not exclusive");
    profile.agent().pick();
    assert_eq!(team.see(1).labels.len(), 2);
}

#[test]
#[ignore = "needs Gitea"]
fn no_claim_is_made_where_a_pause_would_take_the_queues_label_off() {
    let team = Team::on_gitea(GiteaSite::of_user());
    for name in ["status/ready", "status/blocked"] {
        team.ask(OWNER, "POST ~/labels", json!({"name": name, "color": "#00aabb", "exclusive": true}));
    }
    team.open("Task", &["status/ready"]);
    let profile = team.profile_of(BOT, json!({"queue_label": "status/ready", "paused_label": "status/blocked"}));
    assert_has(profile.agent().claim_with(json!({})).fails("invalid_setting"), &["setting paused_label"]);
    team.expect(1, &[]);
}
