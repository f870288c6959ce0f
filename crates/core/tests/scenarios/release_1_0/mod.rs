//! What release 1.0 wrote, held against this code. Nothing writes the files in `fixtures/` any more.

mod stories;

use rusqlite::Connection;

use crate::harness::*;

/// The step, and the place in its answer: a reworded reason, a longer prompt, the version, and the quota that is left.
const CHANGED_SINCE: [(&str, &str); 4] = [
    ("list copilot", "/queues/0/issues/0/reason"),
    ("schedule", "/prompt"),
    ("doctor", "/checks/0/detail"),
    ("doctor", "/checks/6/detail"),
];

/// The places in `old` whose values `new` lacks. It may have more keys.
fn differences(old: &Value, new: &Value, place: &str) -> Vec<String> {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            let missing = json!("no such key");
            let compare =
                |(key, value)| differences(value, new.get(key).unwrap_or(&missing), &format!("{place}/{key}"));
            old.iter().flat_map(compare).collect()
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => (0..old.len())
            .flat_map(|index| differences(&old[index], &new[index], &format!("{place}/{index}")))
            .collect(),
        _ if old == new => Vec::new(),
        _ => vec![format!("{place}: {old} is now {new}")],
    }
}

/// Nonces are random, and the sandbox makes a commit's id from a counter.
fn without_ids(marker: &str) -> String {
    let mut words: Vec<_> = marker.split('"').collect();
    for place in 2..words.len() {
        if ["nonce", "id", "sha", "from"].contains(&words[place - 2]) {
            words[place] = "";
        }
    }
    words.join("\"")
}

#[test]
fn the_same_stories_give_the_same_answers_and_markers() {
    let told = stories::tell_all();
    let answers: Value = serde_json::from_str(include_str!("fixtures/answers.json")).unwrap();
    let mut changed = differences(&answers, &told.answers.into(), "");
    changed.retain(|found| !CHANGED_SINCE.iter().any(|(step, place)| found.starts_with(&format!("/{step}{place}:"))));
    assert!(changed.is_empty(), "{changed:#?}");
    // A marker may gain fields.
    let masked = |marker: &str| {
        let marker = without_ids(marker);
        let fields =
            marker.strip_prefix("<!-- hermes-issue-orchestrator:v1 ").and_then(|rest| rest.strip_suffix(" -->"));
        serde_json::from_str::<Value>(fields.unwrap()).unwrap()
    };
    let old_markers = include_str!("fixtures/markers.txt").lines().map(masked).collect();
    let new_markers = told.markers.iter().map(String::as_str).map(masked).collect();
    assert_eq!(differences(&old_markers, &new_markers, ""), [""; 0]);
}

fn under_way() -> Value {
    serde_json::from_str(include_str!("fixtures/under-way.json")).unwrap()
}

/// GitHub and the profile as [`stories::leave_work_under_way`] left them under 1.0.
fn left_by_1_0() -> (Scenario, Profile) {
    let github = Scenario::with_issues(4);
    let left = under_way();
    github.world(|world| {
        for (number, issue) in (1..).zip(left["issues"].as_array().unwrap()) {
            for comment in issue["comments"].as_array().unwrap() {
                world.advance_to(comment["updated_at"].as_str().unwrap().parse().unwrap());
                world.comment(number, BOT, comment["body"].as_str().unwrap());
                world.issue(number).comments.last_mut().unwrap().id = comment["id"].as_u64().unwrap();
            }
            world.assign(number, BOT, BOT);
            for label in issue["labels"].as_array().unwrap() {
                world.label(number, BOT, label.as_str().unwrap());
            }
            if issue["open"] == false {
                world.close(number, BOT);
            }
        }
        world.advance_to(left["now"].as_str().unwrap().parse().unwrap());
    });
    let profile = github.profile();
    Connection::open(profile.database()).unwrap().execute_batch(include_str!("fixtures/under-way.sql")).unwrap();
    (github, profile)
}

#[test]
fn its_database_opens_whole_and_the_work_goes_on() {
    let (github, profile) = left_by_1_0();
    let views = json!({"claimed": profile.run_json(&["claimed"]), "usage": profile.run_json(&["usage"])});
    assert_eq!(differences(&under_way()["views"], &views, ""), [""; 0]);

    assert_has(github.profile().agent().claim(1).fails("not_claimable"), &["held by"]);
    profile.agent().hand_off("close", "Done.").ok();
    profile.run(&["tick"]);
    assert_eq!(profile.session("cron_job1_20270101_000300").pick(), 2);
    assert_eq!(github.issue(2).comments[0].marker()["attempts"], 1);
    let line = "Hermes: Turn finished on this issue. · tokens 100 in / 10 out";
    github.expect(1, &[CLAIMED, line, "Hermes: Unsent.", "Hermes: closed — Done. · tokens 107 in / 13 out"]);
    github.expect(2, &[CLAIMED]);
    github.expect(3, &[CLAIMED, "Hermes: closed — Done. · tokens 300 in / 10 out"]);
    github.expect(4, &[CLAIMED, "Hermes: needs a human — Tabs or spaces? · tokens 400 in / 10 out"]);
    assert_eq!(github.issue(4).labels, [PAUSED]);
}

/// If this fails, the story no longer tells how the fixtures came about.
#[test]
fn this_code_leaves_the_same_work_under_way() {
    let github = Scenario::with_issues(4);
    let profile = github.profile();
    stories::leave_work_under_way(&github, &profile);
    assert_eq!(differences(&under_way()["views"]["claimed"], &profile.run_json(&["claimed"]), ""), [""; 0]);
    github.expect(1, &[CLAIMED, "Hermes: Turn finished…"]);
    github.expect(3, &[CLAIMED, "Hermes: closed…"]);
    github.expect_claimed(&[2, 4]);
}

#[test]
fn a_later_releases_unknown_fields_and_kinds_are_passed_over() {
    let github = Scenario::with_issues(2);
    github.profile().agent().claim(1).ok();
    github.world(|world| {
        let claim = world.issue(1).comments[0].clone();
        world.edit_comment(claim.id, &claim.body.replace("\"state\"", "\"spent\":{\"usd\":2},\"state\""));
        for number in [1, 2] {
            world.comment(number, BOT, "Later.\n\n<!-- hermes-issue-orchestrator:v1 {\"kind\":\"later\"} -->");
        }
    });
    assert_eq!(github.profile().agent().pick(), 2);
    github.expect(1, &[CLAIMED, "Later."]);
    github.expect(2, &["Later.", CLAIMED]);
}
