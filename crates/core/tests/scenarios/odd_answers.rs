//! One odd field, item or issue stops nothing else, and is never taken for fine.

use crate::harness::*;

type Garble = fn(&mut Value);

fn copilot_queue(github: &Scenario) -> Profile {
    github.profile_with(json!({"worker": "copilot", "queue_label": "Jeeves", "review": "none"}))
}

/// #2 is ready to be merged.
fn about_to_merge() -> (Scenario, Profile) {
    let github = Scenario::with_issues(0);
    github.world(|world| world.open("Task", &["Jeeves"]));
    let profile = copilot_queue(&github);
    for _ in 0..2 {
        profile.run(&["tick"]);
        github.pass(600);
    }
    (github, profile)
}

fn push(list: &mut Value, item: Value) {
    list.as_array_mut().unwrap().push(item);
}

/// As GitHub answers for an item of an organisation whose single sign-on the token lacks.
fn withhold(answer: &mut Value, list: &str, kind: &str) {
    let nodes = &mut answer["data"]["repository"]["issue"][list]["nodes"];
    push(nodes, Value::Null);
    let path = json!(["repository", "issue", list, "nodes", nodes.as_array().unwrap().len() - 1]);
    answer["errors"] = json!([{"type": kind, "path": path, "extensions": {"saml_failure": true}, "message": "SAML"}]);
}

#[test]
fn an_item_that_cannot_matter_is_passed_over_and_one_that_could_is_not() {
    let cases: [(&str, Garble, bool); 8] = [
        ("POST Links", |answer| withhold(answer, "timelineItems", "FORBIDDEN"), true),
        ("POST Links", |answer| withhold(answer, "closedByPullRequestsReferences", "FORBIDDEN"), true),
        ("POST Links", |answer| withhold(answer, "timelineItems", "INTERNAL"), false),
        (
            "POST Gate",
            |answer| push(&mut answer["data"]["repository"]["pullRequest"]["reviewThreads"]["nodes"], Value::Null),
            false,
        ),
        ("GET /timeline", |timeline| push(timeline, Value::Null), true),
        ("GET /timeline", |timeline| push(timeline, json!({"event": "a_new_kind", "body": {}, "created_at": 5})), true),
        ("GET /timeline", |timeline| timeline[0]["actor"] = json!({}), true),
        ("GET /2/timeline", |timeline| push(timeline, json!({"event": "copilot_work_started"})), false),
    ];
    for (place, (on, garble, merges)) in cases.into_iter().enumerate() {
        let (github, profile) = about_to_merge();
        github.always(on, Effect::Garble(garble));
        let state = profile.run_json(&["tick"])["issues"][0]["state"].take();
        assert_eq!(state, if merges { "merging" } else { "unknown" }, "case {place}");
    }
}

#[test]
fn an_odd_issue_in_the_list_is_left_alone_and_hides_no_other() {
    let garbles: [Garble; 3] = [
        |list| list[0]["labels"] = json!([{"name": null}]),
        |list| list[0]["created_at"] = "yesterday".into(),
        |list| list[0]["assignees"] = json!([null]),
    ];
    for garble in garbles {
        let github = Scenario::with_issues(2);
        github.always("GET /issues", Effect::Garble(garble));
        let profile = github.profile();
        assert_eq!(profile.agent().pick(), 2);
        assert_has(profile.slash(""), &["#1", "cannot be read"]);
        assert_eq!(profile.run(&["tick"]).0, 0);
        let launches = [(); 3].map(|()| profile.launch());
        assert_has(launches[2]["lasting"]["error"].as_str().unwrap(), &["#1"]);
        github.expect_claimed(&[2]);
    }

    let github = Scenario::with_issues(0);
    github.world(|world| [1, 2].map(|_| world.open("Task", &["Jeeves"])));
    github.once("GET /issues", Effect::Garble(|list| (list[0]["title"] = 5.into(), push(list, Value::Null)).1));
    let (code, text) = copilot_queue(&github).run(&["tick"]);
    assert_eq!(code, 0);
    assert_has(text, &["Issue #1: unknown", "Issue #2: queued: it is next [assign]"]);
}

#[test]
fn odd_comments_hold_up_only_their_own_issue() {
    let garbles: [(Garble, u32); 2] = [(|list| push(list, Value::Null), 1), (|list| push(list, json!({"id": "x"})), 2)];
    for (garble, picked) in garbles {
        let github = Scenario::with_issues(2);
        github.always("GET /1/comments", Effect::Garble(garble));
        assert_has(github.profile().slash(""), &["#2"]);
        assert_eq!(github.profile().agent().pick(), picked);
        github.expect_claimed(&[picked]);
    }
}

#[test]
fn a_failure_that_should_have_passed_and_has_not_becomes_a_lasting_one() {
    let failures = [
        (answer(json!({"hello": "world"})), 3),
        (answer(json!([1, 2])), 3),
        (answer("<html>Sign in</html>".into()), 3),
        (Effect::status(503, "down"), 7),
    ];
    for (effect, told_at_tick) in failures {
        let github = Scenario::with_issues(0);
        let profile = github.profile();
        github.always("*", effect);
        for tick in 1..=24 {
            assert_eq!(profile.launch()["lasting"].is_object(), tick >= told_at_tick, "tick {tick}");
            github.pass(3600);
        }
        github.mend();
        assert!(profile.launch()["output"].is_string());
        github.always("*", Effect::status(503, "down"));
        assert!(profile.launch()["lasting"].is_null());
    }
}

#[test]
fn a_full_page_with_a_null_in_it_may_still_have_a_successor() {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    let full_page = answer(json!(vec![Value::Null; 100])).header("etag", "\"a\"");
    github.once("GET /issues", full_page);
    let traffic = github.traffic(|| drop(profile.run(&["tick"])));
    assert_eq!(traffic.requests, 3, "the user, and two pages");
}
