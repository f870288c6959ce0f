//! Stories of sessions and of Copilot, which the last release and this code both play. They may use only what that
//! release's harness and sandbox have.

use crate::harness::*;
use crate::stories_of_1_0::{self, Told};

pub fn tell_all() -> Told {
    let mut told = stories_of_1_0::tell_all();
    a_long_claim_with_a_bill(&mut told);
    each_pause_of_copilot(&mut told);
    told
}

fn collect_markers(told: &mut Told, github: &Scenario) {
    for number in github.world(|world| world.repo().issues.keys().copied().collect::<Vec<_>>()) {
        let mut comments = github.issue(number).comments;
        comments.retain(|comment| !comment.marker().is_null());
        github.expect(number, &vec!["…"; comments.len()]);
        told.markers.extend(comments.iter().map(|comment| comment.body.lines().last().unwrap().to_owned()));
    }
}

/// It spans hours, some of its tokens have no price, and a person had assigned the issue.
fn a_long_claim_with_a_bill(told: &mut Told) {
    let github = Scenario::with_issues(1);
    github.world(|world| world.assign(1, BOT, BOT));
    let profile = github.profile();
    profile.agent().claim(1).ok();
    profile.agent().spend(7, 3);
    for _ in 0..5 {
        github.pass(1800);
        profile.agent().pay(0.25);
    }
    profile.agent().hand_off("release", "Later.").ok();
    collect_markers(told, &github);
}

/// The stories of 1.0 have the pause for a closed pull request.
fn each_pause_of_copilot(told: &mut Told) {
    for attempt in [Attempt::Stalls, Attempt::Fails, Attempt::FailsToStart, Attempt::BreaksCi, Attempt::Finishes] {
        let github = Scenario::with_issues(0);
        github.world(|world| {
            world.open("Task", &["Jeeves"]);
            world.script_copilot(1, &[attempt], &[]);
        });
        github.always("PUT /merge", Effect::status(405, "Repository rule violations found"));
        let profile = github.profile_with(json!({
            "worker": "copilot", "queue_label": "Jeeves", "review": "none", "max_attempts": 1, "max_fix_rounds": 0,
        }));
        let is_paused = (0..20).any(|_| {
            github.pass(600);
            profile.run_json(&["tick"])["issues"][0]["action"] == "pause"
        });
        assert!(is_paused, "{attempt:?}");
        collect_markers(told, &github);
    }
}
