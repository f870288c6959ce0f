//! The ways in which a person says "not this pull request, not yet".

use super::*;

const ON_HOLD: &str = "Hermes: needs a human — the pull request is on hold…";

#[test]
fn a_hold_label_stops_the_merge_until_it_is_removed() {
    let on_the_pull_request =
        ["do-not-merge", "Do Not Merge", "hold", PAUSED, RULESET, "🚫 DO_NOT_MERGE", "do-not-merge/hold"];
    for (number, label) in on_the_pull_request.map(|label| (2, label)).into_iter().chain([(1, "hold")]) {
        let line = Line::green(json!({}));
        line.world(|world| world.label(number, OWNER, label));
        line.steps(&[(3, "needs_human ask_human"), (600, "needs_human")]);
        line.world(|world| world.unlabel(number, OWNER, label));
        line.steps(&[(3, "merging merge")]);
        line.expect(1, &[ON_HOLD]);
    }
}

#[test]
fn only_the_labels_of_the_setting_hold() {
    for (hold_labels, label, holds) in [
        (json!("wait, 🛑"), "Wait", true),
        (json!("wait, 🛑"), "🛑", true),
        (json!("wait, 🛑"), "🎉", false),
        (json!("wait"), "hold", false),
        (json!(null), "threshold", false),
    ] {
        let line = Line::green(json!({"hold_labels": hold_labels}));
        line.world(|world| world.label(2, OWNER, label));
        line.step(3);
        assert_eq!(line.is_merged(2), !holds, "{label}");
        line.expect(1, &[ON_HOLD][..usize::from(holds)]);
    }
}

#[test]
fn a_title_that_a_person_marks_holds_and_one_that_came_with_the_words_does_not() {
    for title in ["WIP: Work", "[DO NOT MERGE] Work", "Work (don't merge)"] {
        let line = Line::green(json!({}));
        line.world(|world| world.retitle(2, OWNER, title));
        line.steps(&[(3, "needs_human ask_human")]);
        line.world(|world| world.retitle(2, OWNER, "Wipe the cache"));
        line.steps(&[(3, "merging merge")]);
        line.expect(1, &[ON_HOLD]);
    }
    let line = Line::green(json!({}));
    line.world(|world| {
        world.retitle(2, COPILOT, "Do not merge empty cells");
        world.retitle(2, OWNER, "Do not merge empty table cells");
    });
    line.steps(&[(3, "merging merge")]);
}

#[test]
fn a_hold_that_comes_in_the_middle_of_a_tick_stops_the_merge() {
    for number in [1, 2] {
        let line = Line::green(json!({}));
        line.once("GET /actions/runs", Effect::meanwhile(move |world| world.label(number, OWNER, "hold")));
        line.tick();
        assert!(!line.is_merged(2));
    }
}

#[test]
fn a_held_pull_request_is_not_readied_mended_or_replaced() {
    for attempt in [Attempt::Finishes, Attempt::BreaksCi, Attempt::Stalls, Attempt::Fails] {
        let line = Line::scripted(json!({}), &[attempt], &[]);
        line.steps(&[(0, "queued assign"), (1, "working")]);
        line.world(|world| world.label(2, OWNER, "hold"));
        line.pass(100 * 60);
        let writes = line.traffic(|| (0..3).for_each(|_| drop(line.tick()))).writes;
        assert_eq!(writes, ["POST issues/1/comments"]);
        line.expect(1, &[ON_HOLD]);
    }
}

#[test]
fn an_earlier_attempts_pull_request_on_hold_is_not_closed_nor_merged_past() {
    let line = Line::scripted(json!({}), &[Attempt::Stalls], &[]);
    line.steps(&[(0, "queued assign"), (90, "working assign")]);
    line.world(|world| world.label(2, OWNER, "hold"));
    line.steps(&[(10, "needs_human ask_human"), (3, "needs_human")]);
    assert!(line.issue(2).is_open() && !line.is_merged(3));
    line.expect(1, &[ON_HOLD]);
    assert_has(line.issue(1).texts()[0], &["(#2)"]);
}

#[test]
fn disabling_the_plugin_during_a_tick_stops_its_merge() {
    let line = Line::green(json!({}));
    line.pass(120);
    let profile = line.profile();
    profile.state().settings_answers_left = Some(1);
    assert_has(profile.run(&["tick"]).1, &["disabled"]);
    assert!(!line.is_merged(2));
    line.steps(&[(0, "merging merge")]);
}
