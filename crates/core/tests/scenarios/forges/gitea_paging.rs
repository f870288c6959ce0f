//! Gitea 1.26 and Forgejo give only the first page of a list that older Giteas give whole.

use super::*;

#[test]
#[ignore = "needs Gitea"]
fn a_queues_label_past_the_first_page_is_found() {
    let team = Team::on_gitea(GiteaSite::of_user());
    (0..55).for_each(|count| _ = team.new_label(&format!("a {count}")));
    team.open("Task", &["agent"]);
    for largest in [50, 7] {
        team.proxy.page_every_list(largest);
        let profile = team.labelled_profile();
        assert_eq!(states(&profile), ["1 ready"], "pages of {largest}");
        assert!(!profile.run(&["doctor"]).1.contains("has no label"), "pages of {largest}");
    }
}

#[test]
#[ignore = "needs Gitea"]
fn workers_share_a_queue_where_each_page_has_one_entry() {
    let team = Team::on_gitea(GiteaSite::of_organisation());
    team.proxy.page_every_list(1);
    team.open_by(BOT, "Task", "");
    ["a", "agent"].iter().for_each(|label| team.label(1, label));
    team.comment(1, OWNER, "Soon, please.");
    let first = team.labelled_profile();
    assert_eq!(first.agent().pick(), 1);

    team.unlabel(1, IN_PROGRESS);
    let second = team.profile_of("hermes-two", json!({"trusted_authors": [BOT]}));
    assert_has(second.agent().claim(1).fails("not_claimable"), &["held by hermes-bot"]);
    team.label(1, IN_PROGRESS);
    first.agent().hand_off("release", "Later.").ok();
    assert_eq!(team.see(1).labels, ["a", "agent"]);
}
