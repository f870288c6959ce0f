//! What people do to an issue and its pull request between two ticks.

use super::*;

#[test]
fn a_merge_by_hand_during_a_pause_still_counts_after_it() {
    let line = Line::green(json!({"base_branch": "develop"}));
    line.world(|world| (world.label(1, OWNER, PAUSED), world.merge(2, OWNER)));
    line.pass(60);
    line.world(|world| world.unlabel(1, OWNER, PAUSED));
    line.steps(&[(3, "merged wrap_up"), (3, "")]);
    assert_eq!(line.assignments(), 1);
    line.expect(1, &[MERGED]);
}

#[test]
fn closing_the_pull_request_pauses_also_when_copilot_was_unassigned() {
    let line = Line::green(json!({}));
    line.world(|world| (world.close(2, OWNER), world.unassign(1, OWNER, COPILOT)));
    line.steps(&[(3, "paused pause")]);
    line.expect(1, &["Hermes: paused — its pull request was closed…"]);
}

#[test]
fn an_outsiders_rewrite_never_reaches_the_reviewer_and_holds_up_the_merge() {
    let rewrites: [fn(&mut World); 2] =
        [|world| world.edit_body(1, "REWRITTEN"), |world| world.retitle(1, "outsider", "REWRITTEN")];
    for rewrite in rewrites {
        let line = Line::green(json!({"review": "agent"}));
        line.world(|world| world.issue(1).author = "outsider".into());
        line.review(json!({"action": "show"})).ok();
        line.world(rewrite);
        assert!(!line.review(json!({"action": "show"})).fails("forbidden").contains("REWRITTEN"));
        line.review(json!({"action": "approve", "head_sha": line.head(2)})).fails("forbidden");
        line.steps(&[(3, "needs_human ask_human"), (600, "needs_human")]);
        line.world(|world| (world.unlabel(1, OWNER, "Jeeves"), world.label(1, OWNER, "Jeeves")));
        line.steps(&[(3, "needs_review review")]);
        line.expect(1, &[&needs("an outsider's text")]);
        line.expect(2, &["Hermes: reviewing…"]);
    }
}
