//! The whole way, and what a tick as such promises.

use std::sync::Arc;

use super::*;

#[test]
fn a_labelled_issue_becomes_a_merged_pull_request() {
    let line = Line::new(json!({
        "review": "agent", "copilot_model": "big", "copilot_instructions": "Be brief.", "merge_method": "Rebase",
    }));
    line.world(|world| world.issue(1).body = "As written.".into());
    let first = json!({"queue": "default", "repo": REPO, "wakeAgent": false,
        "issues": [{"number": 1, "state": "queued", "pr": null, "action": "assign", "reason": "it is next"}]});
    assert_eq!(line.tick(), first);
    line.steps(&[(3, "working"), (3, "waiting_ci mark_ready"), (0, "waiting_ci"), (3, "needs_review review")]);
    line.approve();
    line.steps(&[(3, "merging merge")]);
    assert_eq!(line.tick()["wakeAgent"], true);
    line.steps(&[(3, "")]);

    let options = json!({"target_repo": REPO, "base_branch": "", "custom_instructions": "Be brief.", "model": "big"});
    assert_eq!(line.world(|world| world.copilot.assignments.clone()), [(1, options)]);
    assert_eq!(
        (line.issue(1).body.as_str(), line.issue(1).assignees),
        ("As written.", vec![COPILOT.to_owned(), BOT.to_owned()])
    );
    line.expect(1, &[MERGED]);
    let sha = &line.head(2)[..7];
    line.expect(2, &[&format!("Hermes: reviewing `{sha}`."), &format!("Hermes: approved `{sha}`.")]);
}

#[test]
fn issues_start_in_order_spaced_out_and_only_while_there_is_room() {
    let line = Line::new(json!({"max_in_flight": 2, "priority_labels": "p0"}));
    line.world(|world| {
        world.open("in progress", &["Jeeves", "p0", IN_PROGRESS]);
        world.open("a person's", &["Jeeves", "p0"]);
        world.assign(3, OWNER, "copilot-x");
        world.open("blocked", &["Jeeves", "p0"]);
        world.issue(4).blocked_by = vec![1];
        world.open_by("outsider", "untrusted", &["Jeeves", "p0"]);
        world.open("paused", &["Jeeves", "p0", PAUSED]);
        world.open("urgent", &["Jeeves", "p0"]);
        world.open("last", &["Jeeves"]);
        [1, 7, 8].into_iter().for_each(|issue| world.script_copilot(issue, &[Attempt::Silent], &[]));
    });
    let started = || line.world(|world| world.copilot.assignments.iter().map(|(issue, _)| *issue).collect::<Vec<_>>());
    assert!(line.traffic(|| drop(line.profile().run(&["tick", "--state-only"]))).writes.is_empty());
    assert_eq!(line.traffic(|| drop(line.tick())).seconds, 15);
    line.step(1);
    assert_eq!(started(), [7, 1]);
    line.world(|world| world.label(7, OWNER, PAUSED));
    line.step(1);
    assert_eq!(started(), [7, 1, 8]);
    assert_has(
        line.profile().slash(""),
        &["Waiting for a person (2)", "Skipped (3)", "#1 · Task · Copilot is at work, attempt 1 of 3"],
    );
}

#[test]
fn two_queues_each_merge_their_own_pull_request() {
    let line = Line::new(json!({"worker": "hermes", "queue_label": "", "queues": {
        "a": {"worker": "copilot", "queue_label": "Jeeves"}, "b": {"worker": "copilot", "queue_label": "Jeeves2"}}}));
    line.world(|world| (world.open("Other", &["Jeeves2"]), world.script_copilot(1, &[Attempt::Stalls], &[])));
    line.profile().agent().claim_with(json!({})).fails("queue_empty");
    for _ in 0..6 {
        ["a", "b"].into_iter().for_each(|queue| assert_eq!(line.profile().run(&["tick", "--queue", queue]).0, 0));
        line.pass(180);
    }
    assert!(!line.is_merged(3) && line.is_merged(4) && line.issue(1).is_open());
    line.expect(2, &["Hermes: closed — #4 is merged."]);
}

#[test]
fn where_copilot_cannot_be_assigned_that_is_said_once_and_is_no_attempt() {
    for refuses_late in [false, true] {
        let line = Line::new(json!({"max_attempts": 1, "max_in_flight": 2}));
        line.world(|world| {
            world.open("Next", &["Jeeves"]);
            world.repo().has_copilot = refuses_late;
            world.denied.push("copilot".into());
        });
        line.steps(&[(0, "queued ask_human, queued"), (3, "queued, queued")]);
        line.world(|world| (world.repo().has_copilot, world.denied) = (true, vec![]));
        line.steps(&[(3, "queued assign, queued assign")]);
        line.expect(1, &[&needs("Copilot cannot be assigned. Enable the coding agent")]);
    }
}

#[test]
fn one_issues_failure_does_not_stop_the_others() {
    let line = Line::new(json!({"max_in_flight": 2}));
    line.world(|world| world.open("Next", &["Jeeves"]));
    line.always("GET /1/timeline", Effect::status(500, "GitHub's own words"));
    let (code, text) = line.profile().run(&["tick"]);
    assert_eq!(code, 1);
    assert_has(text, &["Issue #1: unknown", "Issue #2: queued: it is next [assign]", "500"]);
}

#[test]
fn graphql_errors_and_partial_data_end_in_no_merge() {
    let answer = |body| Effect::Answer { status: 200, headers: vec![], body };
    for (operation, body, launched) in [
        (
            "POST Gate",
            json!({"data": {"repository": {"pullRequest": null}}, "errors": [{"type": "FORBIDDEN", "message": "no"}]}),
            "lasting",
        ),
        ("POST Gate", json!({"data": {"repository": {"pullRequest": {"state": "OPEN"}}}}), "passing"),
        ("POST Gate", json!({"errors": [{"extensions": {"code": "undefinedField"}, "message": "no"}]}), "lasting"),
        ("POST Links", json!({"data": null, "errors": [{"message": "Something went wrong"}]}), "passing"),
    ] {
        let line = Line::green(json!({}));
        line.always(operation, answer(body));
        line.steps(&[(3, "unknown")]);
        assert!(
            line.profile().call(json!({"call": "launch", "queue": "default"}))[launched].is_object()
                && !line.is_merged(2)
        );
    }
}

#[test]
fn a_rate_limit_by_rest_then_by_graphql_stops_calls_to_that_api_until_the_reset_and_is_no_attempt() {
    let line = Line::scripted(json!({"max_attempts": 1}), &[Attempt::Stalls], &[]);
    let profile = line.profile();
    line.step(0);
    for kind in [None, Some("RATE_LIMITED"), Some("RATE_LIMIT")] {
        let in_body = |kind| {
            (
                "POST Links",
                Effect::Answer {
                    status: 200,
                    headers: vec![],
                    body: json!({"errors": [{"type": kind, "message": "x"}]}),
                },
            )
        };
        let (on, effect) = kind.map_or(("GET /timeline", Effect::status(403, "x")), in_body);
        line.once(
            on,
            effect
                .header("x-ratelimit-remaining", 0)
                .header("x-ratelimit-reset", line.world(|world| world.now().as_second()) + 600),
        );
        assert_has(profile.run(&["tick"]).1, &["rate limit"]);
        line.pass(599);
        let traffic = line.traffic(|| assert_has(profile.run(&["tick"]).1, &["rate limit"]));
        assert_eq!(traffic.requests == 0, kind.is_none());
        assert!(line.world(|world| world.log.iter().all(|request| request.path != "Links")));
        line.pass(1);
    }
    line.steps(&[(0, "working")]);
    assert_eq!(line.issue(1).count_events("unassigned"), 0);
}

#[test]
fn overlapping_ticks_of_a_queue_exclude_each_other() {
    let line = Line::new(json!({"max_in_flight": 2}));
    line.world(|world| world.open("Next", &["Jeeves"]));
    let profile = Arc::new(line.profile());
    let same = Arc::clone(&profile);
    profile.state().while_waiting = Some(Box::new(move || drop(same.run_json(&["tick"]).fails("busy"))));
    profile.run(&["tick"]);
    assert!(profile.state().while_waiting.is_none());
}

#[test]
fn with_a_warm_cache_an_idle_tick_is_free_and_a_waiting_one_nearly() {
    let line = Line::finished(json!({}));
    let profile = line.profile();
    let warm_quota = || {
        (0..2).for_each(|_| drop(profile.run(&["tick"])));
        line.pass(180);
        line.traffic(|| assert_eq!(profile.run(&["tick"]).0, 0)).quota
    };
    assert_eq!(warm_quota(), 2);
    line.world(|world| world.label(1, OWNER, PAUSED));
    assert_eq!(warm_quota(), 0);
    line.world(|world| world.merge(2, OWNER));
    line.pass(1);
    assert_eq!(warm_quota(), 0);
    assert!(!line.issue(1).has_label(PAUSED));
    line.expect(1, &[MERGED]);
}

#[test]
fn doctor_checks_what_the_pipeline_needs_and_the_review_job_gets_no_other_tools() {
    let line = Line::new(json!({}));
    let profile = line.profile();
    assert_has(profile.run(&["doctor"]).1, &["it can be assigned"]);
    line.world(|world| (world.denied, world.repo().holds_workflows) = (vec!["checks".into()], true));
    assert_has(profile.run(&["doctor"]).1, &["cannot read check runs", "wait for a person's approval"]);
    line.world(|world| (world.denied, world.repo().has_copilot) = (vec!["actions".into()], false));
    let (code, report) = profile.run(&["doctor"]);
    assert!(code == 1 && report.contains("Copilot cannot be assigned") && report.contains("CI cannot be read"));

    assert_eq!(profile.run_json(&["schedule"])["enabled_toolsets"], json!(["hermes-issue-orchestrator", "no_mcp"]));
    profile.session("cron_job1_20270101_000000").claim(1).fails("forbidden");
    let offered = |profile: Profile| profile.call(json!({"call": "is_offered", "name": "issue_review"}));
    assert_eq!([offered(profile), offered(line.github.profile())], [true, false]);
}

#[test]
fn a_stray_404_on_assigning_passes_and_the_issue_keeps_its_turn() {
    let line = Line::new(json!({}));
    line.world(|world| world.open("Next", &["Jeeves"]));
    line.once("POST /assignees", Effect::status(404, "Not Found"));
    assert_eq!(line.profile().call(json!({"call": "launch", "queue": "default"}))["passing"]["code"], "unavailable");
    line.steps(&[(3, "queued assign, queued")]);
}

#[test]
fn a_queued_issue_that_keeps_failing_gives_up_its_turn() {
    let line = Line::new(json!({"max_in_flight": 1}));
    line.world(|world| world.open("next", &["Jeeves"]));
    line.always("POST /issues/1/assignees", Effect::status(500, "Server Error"));
    let profile = line.profile();
    for started in [0, 0, 1] {
        line.pass(180);
        profile.run(&["tick"]);
        assert_eq!(line.assignments(), started);
    }
    assert!(line.issue(2).is_assigned_to(COPILOT));
    profile.run(&["tick"]);
    assert_has(profile.run(&["doctor"]).1, &["acme/widgets#1 has been failing"]);
}
