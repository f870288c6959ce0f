//! An approval is of the whole diff.

use super::*;

const TOO_LARGE: &str = "Hermes: needs a human — the diff is too large for Hermes to review…";

fn with_diff_of(pages: usize) -> Line {
    let line = Line::green(json!({"review": "agent"}));
    let files = (0..pages).map(|number| (format!("f{number}"), Some("+line\n".repeat(4900))));
    line.world(|world| world.pull(2).files = files.collect());
    line
}

#[test]
fn only_a_session_that_was_shown_every_page_of_this_commit_may_approve() {
    let line = with_diff_of(3);
    let profile = line.profile();
    let review = |session, action, page| {
        let args = json!({"issue_number": 1, "action": action, "head_sha": line.head(2), "page": page});
        profile.session(session).tool("issue_review", args)
    };
    assert_has(review("a", "approve", 1).fails("invalid_argument"), &["page 1"]);
    [1, 3, 3].into_iter().for_each(|page| drop(review("a", "show", page).ok()));
    assert_has(review("a", "approve", 1).fails("invalid_argument"), &["page 2"]);
    review("b", "show", 2).ok();
    review("b", "approve", 1).fails("invalid_argument");
    review("a", "show", 2).ok();
    review("a", "approve", 1).ok();

    line.world(|world| world.push(2, COPILOT));
    review("a", "approve", 1).fails("invalid_argument");
    line.review(json!({"action": "request_changes", "head_sha": line.head(2), "findings": "Too much."})).ok();
    line.expect(2, &["Hermes: approved…", "Hermes: changes requested…"]);
}

#[test]
fn a_diff_that_cannot_be_shown_whole_goes_to_a_person() {
    let unshown_file = with_diff_of(1);
    unshown_file.world(|world| world.pull(2).files.push(("generated.js".into(), None)));
    for line in [with_diff_of(11), unshown_file] {
        line.steps(&[(3, "needs_human ask_human"), (600, "needs_human")]);
        line.review(json!({"action": "show"})).fails("too_long");
        line.review(json!({"action": "approve", "head_sha": line.head(2)})).fails("too_long");
        line.world(|world| world.review(2, OWNER, true));
        line.steps(&[(3, "merging merge")]);
        line.expect(1, &[TOO_LARGE]);
    }
}

#[test]
fn one_line_that_is_too_long_for_github_to_show_goes_to_a_person() {
    let line = with_diff_of(1);
    let hide = |files: &mut Value| (files[0]["patch"], files[0]["changes"]) = (Value::Null, 2.into());
    line.always("GET /files", Effect::Garble(hide));
    line.review(json!({"action": "approve", "head_sha": line.head(2)})).fails("too_long");
}
