//! The last checks, and GitHub's answers to the merge.

use super::*;

#[test]
fn whose_threads_are_resolved_and_whose_block() {
    for (whose, authors, merges) in [
        ("bots", &["linter[bot]", COPILOT][..], true),
        ("bots", &[OWNER], false),
        ("bots", &["linter[bot]", OWNER], false),
        ("bots", &[""], false),
        ("all", &[OWNER], true),
        ("none", &["linter[bot]"], false),
    ] {
        let line = Line::green(json!({"resolve_threads": whose}));
        line.world(|world| (world.start_thread(2, &["linter[bot]"]), world.start_thread(2, authors)));
        line.steps(&[(3, if merges { "merging merge" } else { "needs_human ask_human" })]);
        assert!(
            line.issue(2).pull.unwrap().threads.iter().all(|thread| thread.resolved == merges)
                && line.is_merged(2) == merges
        );
        line.expect(1, &[&*needs("a review thread is open (#2")][..usize::from(!merges)]);
    }
}

#[test]
fn threads_are_resolved_only_once_all_else_allows_the_merge() {
    let line = Line::finished(json!({}));
    line.world(|world| {
        (
            world.start_thread(2, &["linter[bot]"]),
            world.repo().requires_resolved_threads = true,
            world.start_ci(2, true),
        )
    });
    line.steps(&[(1, "waiting_ci"), (2, "merging resolve_threads"), (3, "merging merge")]);
}

#[test]
fn what_only_a_person_can_settle_is_said_once_and_then_waited_for() {
    type Change = fn(&mut World, bool);
    let cases: [(&str, Change); 5] = [
        ("the pull request fixes other issues too", |world, on| {
            world.issue(2).body = if on { "Fixes #1, closes #7" } else { "Fixes #1" }.into()
        }),
        ("a reviewer has requested changes", |world, on| world.review(2, OWNER, !on)),
        ("the pull request targets another branch", |world, on| {
            world.pull(2).base = if on { "release" } else { "main" }.into()
        }),
        ("a person made the pull request a draft again", |world, on| {
            world.pull(2).draft = on;
            world.event(2, BOT, if on { "convert_to_draft" } else { "ready_for_review" }, json!({}));
        }),
        ("there are over 100", |world, on| {
            world.pull(2).threads = vec![Thread { authors: vec![OWNER.into()], resolved: true }; 100 + usize::from(on)]
        }),
    ];
    for (words, change) in cases {
        let line = Line::green(json!({}));
        line.world(|world| change(world, true));
        line.steps(&[(3, "needs_human ask_human"), (600, "needs_human")]);
        line.world(|world| change(world, false));
        line.steps(&[(3, "merging merge")]);
        line.expect(1, &[&needs(words)]);
    }
}

#[test]
fn a_pull_request_joins_the_merge_queue_and_leaves_it_for_a_hold_or_a_pause() {
    let line = Line::green(json!({}));
    line.world(|world| world.repo().has_merge_queue = true);
    line.steps(&[(3, "merging merge"), (3, "merging")]);
    for (label, then) in [("hold", "needs_human ask_human"), ("status: pipeline-paused", "paused")] {
        line.world(|world| world.label(1, OWNER, label));
        line.steps(&[(3, "merging leave_merge_queue"), (3, then)]);
        line.world(|world| world.unlabel(1, OWNER, label));
        if label == "hold" {
            line.steps(&[(3, "merging merge")]);
        }
    }
    line.expect(1, &[&needs("the pull request is on hold")]);
    line.expect(2, &["Hermes: adding…", "Hermes: taking…", "Hermes: adding…", "Hermes: taking…"]);
}

#[test]
fn a_pull_request_leaves_the_merge_queue_when_its_issue_is_closed_or_loses_its_label() {
    for closes in [true, false] {
        let line = Line::green(json!({}));
        line.world(|world| world.repo().has_merge_queue = true);
        let profile = line.profile();
        let action = || {
            line.pass(180);
            profile.run_json(&["tick"])["issues"][0]["action"].clone()
        };
        assert_eq!(action(), "merge");
        line.world(|world| if closes { world.close(1, OWNER) } else { _ = world.unlabel(1, OWNER, "Jeeves") });
        assert_eq!([action(), action()], [json!("leave_merge_queue"), json!(null)]);
        line.expect(2, &["Hermes: adding…", "Hermes: taking…"]);
    }
}

#[test]
fn copilot_is_asked_to_fix_what_has_failed_in_the_merge_queue() {
    let line = Line::green(json!({}));
    line.world(|world| world.repo().has_merge_queue = true);
    line.steps(&[(3, "merging merge")]);
    line.world(|world| world.fail_in_queue(2, "integration", ""));
    line.steps(&[(3, "fixing ask_fix")]);
    line.expect(2, &["Hermes: adding…", "Hermes: @copilot please fix these checks, which failed in the merge queue…"]);
    assert_has(line.world(|world| world.issue(2).texts().concat()), &["`integration`"]);
}

#[test]
fn unknown_mergeability_and_a_rule_that_we_cannot_read_wait_and_then_ask() {
    for unknown in [true, false] {
        let line = Line::green(json!({}));
        if unknown {
            line.world(|world| world.pull(2).mergeability_unknown = true);
        } else {
            line.world(|world| world.repo().required_checks.push("classic".into()));
            line.always("GET /main", Effect::status(403, "Upgrade to GitHub Pro"));
        }
        line.steps(&[(3, "merging"), (90, "needs_human ask_human")]);
        assert!(line.world(|world| world.log.iter().all(|request| request.method != "PUT")));
        line.expect(1, &[&needs("the forge has not allowed the merge in time")]);
    }
}

#[test]
fn each_refusal_of_the_merge_has_its_result() {
    let rules = "Hermes: paused — repository rules refuse the merge (#2).…";
    let refused = needs("the forge refuses the merge");
    for (status, message, first, then, comments) in [
        (405, "Base branch was modified. Review and try the merge again.", "merging", "merging merge", vec![]),
        (405, "Repository rule violations found", "paused pause", "paused", vec![rules]),
        (
            405,
            "Squash merges are not allowed on this repository.",
            "needs_human ask_human",
            "merging merge",
            vec![&refused],
        ),
        (
            403,
            "Resource not accessible by personal access token",
            "needs_human ask_human",
            "merging merge",
            vec![&refused],
        ),
    ] {
        let line = Line::green(json!({}));
        line.always("PUT /merge", Effect::status(status, message));
        line.steps(&[(3, first)]);
        line.mend();
        line.steps(&[(3, then)]);
        assert_eq!(line.issue(1).has_label(RULESET), then == "paused");
        line.expect(1, &comments);
    }
}

#[test]
fn a_merge_whose_answer_was_lost_is_seen_and_not_sent_again() {
    let line = Line::green(json!({}));
    line.once("PUT /merge", Effect::FailAfter(502));
    let writes = line.traffic(|| line.steps(&[(3, "unknown"), (3, "merged wrap_up")])).writes;
    assert_eq!(writes, ["PUT pulls/2/merge", "POST issues/1/comments"]);
    line.expect(1, &[MERGED]);
}

#[test]
fn closing_unlabelling_or_pausing_stops_the_merge_even_in_the_middle_of_a_tick() {
    let stops: [fn(&mut World); 3] = [
        |world| world.close(1, OWNER),
        |world| _ = world.unlabel(1, OWNER, "Jeeves"),
        |world| world.label(1, OWNER, PAUSED),
    ];
    for stop in stops {
        let line = Line::green(json!({}));
        line.once("POST Gate", Effect::meanwhile(stop));
        line.tick();
        line.once("GET /issues", Effect::Stale);
        line.step(3);
        assert!(!line.is_merged(2));
    }
}

#[test]
fn a_second_thread_is_announced_like_the_first() {
    let line = Line::finished(json!({}));
    for _ in 0..2 {
        line.world(|world| world.start_thread(2, &[OWNER]));
        line.steps(&[(3, "needs_human ask_human")]);
        line.world(|world| world.pull(2).threads.iter_mut().for_each(|thread| thread.resolved = true));
        line.steps(&[(3, "waiting_ci")]);
    }
    line.expect(1, &[&needs("a review thread is open (#2)."), &needs("a review thread is open (#2, of 2 by people).")]);
}

#[test]
fn a_refusal_that_should_have_passed_ends_with_a_person() {
    let line = Line::green(json!({}));
    line.always("PUT /merge", Effect::status(405, "Pull Request is not mergeable"));
    line.steps(&[(3, "merging"), (90, "needs_human ask_human")]);
    line.expect(1, &[&needs("the forge has not allowed the merge in time")]);
}

#[test]
fn a_fresh_push_waits_for_its_checks_to_register() {
    let line = Line::finished(json!({"require_ci": false}));
    line.world(|world| world.push(2, OWNER));
    line.steps(&[(0, "waiting_ci"), (1, "merging merge")]);
}

#[test]
fn a_later_session_that_failed_leaves_nothing_to_merge_until_one_finishes() {
    let line = Line::green(json!({}));
    line.world(|world| {
        ["copilot_work_started", "copilot_work_finished_failure"].map(|event| world.copilot_reports(2, event))
    });
    line.steps(&[(3, "fixing ask_fix"), (10, "merging merge")]);
    line.expect(2, &["Hermes: @copilot please finish what your last session began (round 1 of 2)."]);
}

#[test]
fn a_merge_that_is_refused_again_and_again_ends_with_a_person() {
    for (method, status, message, minutes, question) in [
        ("squash", 409, "Head branch was modified.", 90, "the forge has not allowed the merge in time"),
        ("rebase", 405, "This branch can't be rebased", 3, "the forge meets a conflict"),
    ] {
        let line = Line::green(json!({"merge_method": method}));
        line.always("PUT /merge", Effect::status(status, message));
        line.steps(&[(minutes, "needs_human ask_human"), (3, "needs_human")]);
        line.expect(1, &[&needs(question)]);
    }
}
