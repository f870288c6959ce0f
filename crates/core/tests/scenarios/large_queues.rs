//! A queue full of issues that wait for people costs no more than its list.

use crate::harness::*;

fn tick_traffic(github: &Scenario, profile: &Profile) -> Traffic {
    github.pass(180);
    github.traffic(|| assert_eq!(profile.run_json(&["tick"])["wakeAgent"], false))
}

#[test]
fn unapproved_issues_are_looked_at_again_only_when_they_change_or_after_an_hour() {
    for (worker, lists, starts) in [("hermes", 3, "[claim]"), ("copilot", 4, "[assign]")] {
        let github = Scenario::with_issues(0);
        github.world(|world| {
            world.lean = true;
            (0..250).for_each(|number| _ = world.open_by(&format!("user{number}"), "Task", &["agent"]));
        });
        let profile = github.profile_with(json!({"worker": worker, "queue_label": "agent"}));
        tick_traffic(&github, &profile);
        let later = tick_traffic(&github, &profile);
        assert_eq!((later.requests, later.quota), (lists, 0));

        github.world(|world| (world.unlabel(200, OWNER, "agent"), world.label(200, OWNER, "agent")));
        assert_has(profile.run(&["tick", "--state-only"]).1, &["Issue #200: queued", starts]);
        github.world(|world| world.repo().writers.push("user99".into()));
        github.pass(3600);
        assert_has(profile.run(&["tick", "--state-only"]).1, &["Issue #100: queued", starts]);
        profile.set("trusted_authors", "user9");
        assert_has(profile.run(&["tick", "--state-only"]).1, &["Issue #10: queued", starts]);
    }
}

#[test]
fn issues_in_review_are_looked_at_again_when_their_pull_request_changes() {
    let github = Scenario::with_issues(0);
    github.world(|world| {
        world.lean = true;
        for _ in 0..120 {
            let issue = world.open("Task", &["agent"]);
            let pr = world.open_pull(OWNER, issue, Link::None);
            let marker = json!({"kind": "handoff", "id": issue.to_string(), "action": "review", "pr": pr});
            world.comment(issue, "robot", &format!("Ready.\n\n<!-- hermes-issue-orchestrator:v1 {marker} -->"));
        }
    });
    let profile = github.profile_of("robot");
    profile.set("queue_label", "agent");
    tick_traffic(&github, &profile);
    tick_traffic(&github, &profile);
    let later = tick_traffic(&github, &profile);
    assert_eq!((later.requests, later.quota), (3, 0));
    github.world(|world| world.close(2, OWNER));
    assert!(tick_traffic(&github, &profile).requests < 20);
    assert!(github.issue(1).has_label(PAUSED));
}
