//! `working` and `paused`: the finish signal, retries, timeouts and unpausing.

use super::*;

#[test]
fn a_stall_is_retried_after_the_timeout_and_its_pull_request_closed_once_the_next_finishes() {
    let line = Line::scripted(json!({}), &[Attempt::Stalls], &[]);
    line.steps(&[(0, "queued assign"), (89, "working")]);
    assert_eq!(
        line.traffic(|| line.steps(&[(1, "working assign")])).writes,
        ["DELETE issues/1/assignees", "POST issues/1/assignees"]
    );
    line.steps(&[
        (10, "waiting_ci mark_ready"),
        (3, "merging close_superseded"),
        (3, "merging merge"),
        (3, "merged wrap_up"),
    ]);
    assert!(!line.issue(2).is_open() && !line.is_merged(2));
    line.expect(2, &["Hermes: closing this, since #3 supersedes it."]);
    line.expect(1, &["Hermes: closed — #3 is merged."]);
}

#[test]
fn failures_and_empty_pull_requests_use_attempts_and_unpausing_starts_the_count_again() {
    let line = Line::scripted(
        json!({}),
        &[Attempt::Fails, Attempt::FinishesEmpty, Attempt::FailsToStart, Attempt::Fails],
        &[],
    );
    line.steps(&[
        (0, "queued assign"),
        (6, "working assign"),
        (6, "working assign"),
        (1, "paused pause"),
        (600, "paused"),
    ]);
    assert!(line.issue(1).has_label(PAUSED) && line.issue(1).is_assigned_to(COPILOT));
    line.world(|world| world.unlabel(1, OWNER, PAUSED));
    line.steps(&[(0, "working assign"), (6, "working assign"), (6, "waiting_ci mark_ready")]);
    line.expect(1, &["Hermes: paused — Copilot's attempts are used up…"]);
}

#[test]
fn a_failed_start_drops_the_model_and_if_all_fail_the_ruleset_label_pauses() {
    let line = Line::scripted(json!({"copilot_model": "retired"}), &[Attempt::FailsToStart; 3], &[]);
    line.steps(&[
        (0, "queued assign"),
        (1, "working assign"),
        (1, "working assign"),
        (1, "paused pause"),
        (600, "paused"),
    ]);
    assert_eq!(line.issue(1).labels, ["Jeeves", RULESET]);
    line.world(|world| world.unlabel(1, OWNER, RULESET));
    line.steps(&[(1, "working assign")]);
    let models = line.world(|world| {
        world.copilot.assignments.iter().map(|(_, options)| options["model"].clone()).collect::<Vec<_>>()
    });
    assert_eq!(models, ["retired", "", "", "retired"]);
    assert!(line.world(|world| world.log.iter().all(|request| !request.path.contains("models"))));
    line.expect(1, &["Hermes: paused — Copilot could not start, in any attempt. It blames a ruleset…"]);
}

#[test]
fn a_person_cannot_fake_a_failed_start() {
    let line = Line::scripted(json!({}), &[Attempt::Silent], &[]);
    line.step(0);
    line.world(|world| {
        world.comment(1, "copilot-x", "unable to start working on this issue: repository ruleset violation")
    });
    line.steps(&[(3, "working")]);
}

#[test]
fn a_timeouts_pause_lifts_itself_and_a_persons_does_not() {
    for by_person in [false, true] {
        let line = Line::scripted(json!({"max_attempts": 1}), &[Attempt::FinishesLate], &[]);
        line.steps(&[(0, "queued assign"), (90, "paused pause"), (3, "paused")]);
        if by_person {
            line.world(|world| (world.unlabel(1, BOT, PAUSED), world.label(1, BOT, PAUSED)));
            line.steps(&[(40, "paused")]);
            line.world(|world| world.unlabel(1, BOT, PAUSED));
        } else {
            line.steps(&[(40, "paused unpause")]);
        }
        line.steps(&[(3, "waiting_ci mark_ready"), (3, "merging merge")]);
        line.expect(1, &["Hermes: paused — Copilot's last attempt did not finish in time (#2).…"]);
    }
}

#[test]
fn a_pull_request_that_a_person_closes_pauses_and_is_forgotten_on_unpausing() {
    let line = Line::green(json!({}));
    line.world(|world| world.close(2, BOT));
    line.steps(&[(3, "paused pause")]);
    line.world(|world| world.unlabel(1, OWNER, PAUSED));
    line.steps(&[(3, "working assign")]);
    line.expect(1, &["Hermes: paused — its pull request was closed without merging.…"]);
}

#[test]
fn a_reopened_issue_starts_afresh_though_its_pull_request_is_merged() {
    let line = Line::green(json!({}));
    line.steps(&[(0, "merging merge"), (3, "merged wrap_up")]);
    line.world(|world| world.reopen(1, OWNER));
    line.steps(&[(3, "working assign")]);
    line.expect(1, &[MERGED]);
}

#[test]
fn the_latest_event_of_the_coding_agent_on_the_pull_requests_timeline_decides() {
    let line = Line::scripted(json!({}), &[Attempt::Stalls], &[]);
    line.steps(&[(0, "queued assign"), (1, "working")]);
    let reviewer = json!({"app": "copilot-pull-request-reviewer"});
    line.world(|world| {
        world.push(2, COPILOT);
        (0..130).for_each(|_| world.event(2, "", "a_kind_from_the_future", json!({})));
        world.event(2, BOT, "copilot_work_finished", reviewer.clone());
        world.event(2, OWNER, "review_requested", json!({}));
    });
    line.steps(&[(1, "working")]);
    line.world(|world| {
        (world.copilot_reports(2, "copilot_work_finished"), world.event(2, BOT, "copilot_work_started", reviewer))
    });
    line.steps(&[(1, "waiting_ci mark_ready")]);
    line.world(|world| {
        (world.run_workflow(2, 1, "test", Some("success")), world.copilot_reports(2, "copilot_work_started"))
    });
    line.steps(&[(1, "fixing")]);
}

#[test]
fn copilots_review_request_and_a_finish_on_the_issues_timeline_count_too() {
    for on_issue in [false, true] {
        let line = Line::scripted(json!({}), &[Attempt::Stalls], &[]);
        line.world(|world| world.copilot_reports(1, "copilot_work_finished"));
        line.steps(&[(0, "queued assign"), (1, "working")]);
        line.world(|world| world.push(2, COPILOT));
        line.steps(&[(1, "working")]);
        line.world(|world| {
            if on_issue {
                world.copilot_reports(1, "copilot_work_finished")
            } else {
                world.retitle(2, COPILOT, "Work");
                world.request_review(2, COPILOT, BOT)
            }
        });
        line.steps(&[(1, "waiting_ci mark_ready")]);
    }
}

#[test]
fn an_outsiders_edit_stops_the_next_attempt() {
    let line = Line::scripted(json!({}), &[Attempt::Fails], &[]);
    line.world(|world| world.issue(1).author = "outsider".into());
    line.steps(&[(0, "queued assign")]);
    line.world(|world| world.edit_body(1, "something else"));
    line.steps(&[(6, "needs_human ask_human")]);
    line.expect(1, &[&needs("an outsider's text")]);
}

#[test]
fn a_retry_and_a_pause_are_finished_by_the_next_tick_wherever_the_process_is_killed() {
    for max_attempts in [1, 2] {
        for moment in 0.. {
            let line = Line::scripted(json!({"max_attempts": max_attempts}), &[Attempt::Fails, Attempt::Stalls], &[]);
            line.step(0);
            line.pass(360);
            let profile = line.profile();
            let killed = profile.is_killed_at(moment, || drop(profile.run(&["tick"])));
            line.step(1);
            assert_eq!(line.world(|world| world.copilot.assignments.len()), max_attempts);
            assert_eq!(line.issue(1).has_label(PAUSED), max_attempts == 1);
            line.expect(1, &["Hermes: paused…"][..2 - max_attempts]);
            if !killed {
                break;
            }
        }
    }
}

#[test]
fn a_timeouts_pause_lifts_itself_also_when_its_label_came_a_tick_late() {
    let line = Line::scripted(json!({"max_attempts": 1}), &[Attempt::FinishesLate], &[]);
    line.step(0);
    line.always("POST /labels", Effect::status(502, "Bad Gateway"));
    line.steps(&[(90, "unknown")]);
    line.mend();
    line.steps(&[(10, "paused pause"), (30, "paused unpause")]);
    line.expect(1, &["Hermes: paused…"]);
}
