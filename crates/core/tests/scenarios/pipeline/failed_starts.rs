//! Copilot says that it could not start.

use super::*;

const RESTS: &str = "Hermes: needs a human — Copilot's account lacks credits…";

#[test]
fn without_credits_the_queue_rests_says_why_once_and_goes_on_by_itself() {
    for max_in_flight in [1, 3] {
        let line = Line::new(json!({"max_in_flight": max_in_flight, "copilot_model": "big"}));
        line.world(|world| {
            (2..=3).for_each(|_| _ = world.open("Task", &["Jeeves"]));
            (1..=3).for_each(|issue| world.script_copilot(issue, &[Attempt::HasNoCredits; 99], &[]));
        });
        (0..24).for_each(|_| drop(line.step(30)));
        assert_has(line.reason(), &["credits"]);
        assert_eq!(line.assignments(), max_in_flight + 3, "one more try after 1, 2 and 4 hours");
        assert!((1..=3).all(|issue| line.issue(issue).labels == ["Jeeves"]));
        line.expect(1, &[RESTS]);

        line.world(|world| world.copilot.attempts.clear());
        (0..30).for_each(|_| drop(line.step(15)));
        assert!(line.world(|world| world.copilot.assignments.iter().all(|(_, options)| options["model"] == "big")));
        line.expect(1, &[RESTS, "Hermes: closed…"]);
        (2..=3).for_each(|issue| line.expect(issue, &["Hermes: closed…"]));
    }
}

#[test]
fn an_assignment_that_is_refused_for_credits_says_so() {
    let line = Line::new(json!({}));
    line.always("POST /assignees", Effect::status(402, "You have used all of your premium requests"));
    line.steps(&[(0, "needs_human ask_human"), (3, "needs_human")]);
    line.expect(1, &[RESTS]);
}

#[test]
fn a_fix_that_cannot_start_for_credits_uses_no_round() {
    let line = Line::scripted(json!({"max_fix_rounds": 1}), &[Attempt::BreaksCi], &[Fix::HasNoCredits]);
    line.steps(&[
        (0, "queued assign"),
        (10, "fixing ask_fix"),
        (3, "needs_human ask_human"),
        (50, "needs_human"),
        (10, "fixing ask_fix"),
        (10, "waiting_ci mark_ready"),
    ]);
    line.expect(1, &[RESTS]);
    line.expect(2, &["Hermes: @copilot please fix these failing checks (round 1 of 1)…"; 2]);
}

#[test]
fn an_empty_draft_and_a_failed_start_end_the_attempt_at_once() {
    let line = Line::scripted(json!({}), &[Attempt::FailsToStartWithDraft], &[]);
    line.steps(&[(0, "queued assign"), (1, "working assign")]);

    let afterwards: [fn(&mut World); 2] = [
        |world| _ = world.comment(2, COPILOT, "The agent was unable to start working on this issue: try again later"),
        |world| world.close(2, COPILOT),
    ];
    for act in afterwards {
        let line = Line::scripted(json!({}), &[Attempt::Stalls], &[]);
        line.steps(&[(0, "queued assign"), (1, "working")]);
        line.world(act);
        line.steps(&[(1, "working assign")]);
    }
}

#[test]
fn the_reviewers_failure_and_one_that_a_start_follows_end_nothing() {
    for author in [REVIEWER, COPILOT] {
        let line = Line::scripted(json!({}), &[Attempt::Stalls], &[]);
        line.step(0);
        line.pass(if author == REVIEWER { 60 } else { 1 });
        line.world(|world| world.comment(1, author, "I was unable to start working on this issue: try again later"));
        line.steps(&[(1, "working")]);
    }
}

#[test]
fn a_fix_that_cannot_start_for_another_cause_is_asked_for_again_at_once() {
    let line = Line::scripted(json!({}), &[Attempt::BreaksCi], &[Fix::Silent]);
    line.steps(&[(0, "queued assign"), (10, "fixing ask_fix"), (1, "fixing")]);
    line.world(|world| {
        world.comment(2, COPILOT, "The agent was unable to start working on this issue: try again later")
    });
    line.steps(&[(1, "fixing ask_fix")]);
    line.expect(2, &["Hermes: @copilot please fix…"; 2]);
}

#[test]
fn the_lack_of_credits_is_told_once_though_each_try_leaves_a_draft() {
    let line = Line::scripted(json!({}), &[Attempt::Stalls; 2], &[]);
    line.step(0);
    for draft in [2, 3] {
        line.pass(60);
        line.world(|world| world.comment(draft, COPILOT, "The agent was unable to start working: no AI Credits"));
        assert!(line.step(1).starts_with("needs_human"));
        line.steps(&[(130, "working assign")]);
    }
    line.expect(1, &[RESTS]);
}
