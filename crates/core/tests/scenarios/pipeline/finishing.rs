//! A request for a review is Copilot's finish signal, and also what rules send in mid-session.

use super::*;

/// Copilot has pushed, CI is green, and its session goes on.
fn in_mid_session() -> Line {
    let line = Line::scripted(json!({}), &[Attempt::Stalls], &[]);
    line.steps(&[(0, "queued assign"), (1, "working")]);
    line.world(|world| (world.push(2, COPILOT), world.start_ci(2, true)));
    line
}

#[test]
fn rules_that_request_reviews_in_copilots_name_finish_nothing() {
    let line = Line::scripted(json!({}), &[Attempt::SetsOffReviewRules], &[]);
    line.steps(&[(0, "queued assign"), (5, "working"), (20, "working"), (10, "waiting_ci mark_ready")]);
}

#[test]
fn only_the_agents_request_to_the_person_who_assigned_it_is_a_finish() {
    for (requester, reviewer, then) in [
        (COPILOT, Some(REVIEWER), "working"),
        (COPILOT, Some(OWNER), "working"),
        (COPILOT, None, "working"),
        (REVIEWER, Some(BOT), "working"),
        (COPILOT, Some(BOT), "waiting_ci mark_ready"),
    ] {
        let line = in_mid_session();
        line.world(|world| {
            world.retitle(2, COPILOT, "Work");
            world.event(2, requester, "review_requested", json!({"reviewer": reviewer}));
        });
        assert_eq!(line.step(3), then, "{requester} asks {reviewer:?}");
    }
}

#[test]
fn in_a_later_session_a_request_to_a_code_owner_finishes_nothing() {
    let line = Line::green(json!({}));
    line.world(|world| {
        world.copilot_reports(2, "copilot_work_started");
        world.push(2, COPILOT);
        world.start_ci(2, true);
        world.request_review(2, COPILOT, BOT);
    });
    line.steps(&[(5, "fixing")]);
}

#[test]
fn a_request_in_mid_session_is_no_finish_later_either() {
    for (renamer, asks_again) in [(COPILOT, false), (OWNER, false), (OWNER, true)] {
        let line = in_mid_session();
        line.world(|world| {
            world.request_review(2, COPILOT, BOT);
            world.retitle(2, renamer, "Work");
            if asks_again {
                world.request_review(2, COPILOT, BOT);
            }
        });
        line.steps(&[(3, "working")]);
    }
}
