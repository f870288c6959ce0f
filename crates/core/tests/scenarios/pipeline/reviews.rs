//! `issue_review`, and reviews by people.

use super::*;

const REVIEWING: &str = "Hermes: reviewing…";
const APPROVED: &str = "Hermes: approved…";
const UPDATING: &str = "Hermes: updating the branch…";

fn awaiting_agent() -> Line {
    let line = Line::green(json!({"review": "agent"}));
    line.steps(&[(3, "needs_review review")]);
    line
}

#[test]
fn show_gives_the_brief_the_checks_the_threads_and_a_paged_diff_that_hides_nothing() {
    let line = Line::green(json!({"review": "agent"}));
    line.world(|world| {
        world.start_thread(2, &["linter[bot]"]);
        world.start_thread(2, &["outsider"]);
        let files = &mut world.pull(2).files;
        files.push(("logo.png".into(), None));
        files.push(("a.html".into(), Some("+<!-- kept -->\u{202E}\x1b[2J".into())));
        files.extend((0..120).map(|number| (format!("f{number}"), Some("+line\n".repeat(50)))));
    });
    let first = line.review(json!({"action": "show"})).ok();
    assert_eq!(
        [&first["head_sha"], &first["pull_request"], &first["pages"], &first["brief"]["author"]],
        [&json!(line.head(2)), &json!(2), &json!(2), &json!(OWNER)]
    );
    assert_eq!(first["checks"], json!([{"name": "test", "result": "passed"}]));
    assert_eq!(
        [&first["open_threads"][0]["text"], &first["open_threads"][1]["text"]],
        [&json!("Is this right?"), &Value::Null]
    );
    assert_has(first["diff"].as_str().unwrap(), &["+let a = 2;", "shows no diff", r"+<!-- kept -->\u{202e}\u{1b}[2J"]);
    assert_eq!(first["diff"].as_str().unwrap().chars().count(), 30_000);
    assert_has(
        line.review(json!({"action": "show", "page": "2", "head_sha": first["head_sha"]}))["diff"].as_str().unwrap(),
        &["f119"],
    );
    line.review(json!({"action": "show", "page": 3, "head_sha": first["head_sha"]})).fails("invalid_argument");
    line.review(json!({"action": "show", "page": 2})).fails("invalid_argument");

    line.once("GET /files", Effect::meanwhile(|world| drop(world.push(2, COPILOT))));
    line.review(json!({"action": "show"})).fails("head_moved");
    line.review(json!({"action": "show", "page": 2, "head_sha": first["head_sha"]})).fails("head_moved");
}

#[test]
fn a_verdict_needs_the_head_commit_and_is_recorded_once_and_merges_nothing() {
    let line = awaiting_agent();
    line.review(json!({"action": "approve"})).fails("invalid_argument");
    line.review(json!({"action": "request_changes", "head_sha": line.head(2)})).fails("invalid_argument");
    ["0123456789", &line.head(2)[..3]]
        .into_iter()
        .for_each(|sha| drop(line.review(json!({"action": "approve", "head_sha": sha})).fails("head_moved")));
    line.profile().agent().tool("issue_review", json!({"action": "show", "issue_number": 2})).fails("invalid_argument");
    let deduped = [0, 1].map(|_| {
        line.review(json!({"action": "approve", "head_sha": line.head(2)[..12].to_uppercase()}))["deduped"].take()
    });
    assert!(deduped == [false, true] && !line.is_merged(2));
    line.expect(2, &[REVIEWING, APPROVED]);
}

#[test]
fn findings_go_to_copilot_with_one_live_mention_and_its_push_is_reviewed_again() {
    let line = awaiting_agent();
    line.review(
        json!({"action": "request_changes", "head_sha": line.head(2), "findings": ["Ask @alice", "Add a test"]}),
    )
    .ok();
    line.steps(&[(3, "fixing ask_fix"), (10, "needs_review review")]);
    let request =
        "Hermes: @copilot please address these findings (round 1 of 2): \n\n- Ask @\u{200B}alice\n- Add a test";
    line.expect(2, &[REVIEWING, "Hermes: changes requested in…", request, REVIEWING]);
}

#[test]
fn a_copied_or_edited_verdict_does_not_count() {
    let line = awaiting_agent();
    line.approve();
    line.review(json!({"action": "request_changes", "head_sha": line.head(2), "findings": "On second thought."})).ok();
    line.pass(60);
    let [_, approval, objection] = &line.issue(2).comments[..] else { panic!() };
    line.world(|world| {
        (
            world.edit_comment(objection.id, &approval.body),
            world.comment(2, OWNER, &approval.body),
            world.comment(2, COPILOT, &approval.body),
        )
    });
    line.steps(&[(3, "needs_review")]);
    line.expect(2, &[REVIEWING, APPROVED, APPROVED]);
}

#[test]
fn wakes_back_off_and_after_three_a_person_is_asked() {
    let line = awaiting_agent();
    line.steps(&[
        (9, "needs_review"),
        (1, "needs_review review"),
        (19, "needs_review"),
        (1, "needs_review review"),
        (39, "needs_review"),
        (1, "needs_human ask_human"),
    ]);
    line.approve();
    line.steps(&[(3, "merging merge")]);
    line.expect(1, &[&needs("Hermes gave no verdict after three wakes")]);
    line.expect(2, &[REVIEWING, REVIEWING, REVIEWING, APPROVED]);
}

#[test]
fn a_push_between_review_and_merge_gets_409_and_the_review_starts_again() {
    let line = awaiting_agent();
    line.approve();
    let reviewed = line.head(2);
    line.once("PUT /merge", Effect::meanwhile(|world| _ = (world.push(2, COPILOT), world.start_ci(2, true))));
    assert_has(line.tick()["issues"][0]["reason"].as_str().unwrap(), &["a push came before the merge"]);
    let merge = line.world(|world| world.log.last().unwrap().clone());
    assert_eq!((merge.status, merge.body), (409, json!({"sha": reviewed, "merge_method": "squash"})));
    line.steps(&[(3, "needs_review review")]);
    line.expect(2, &[REVIEWING, APPROVED, REVIEWING]);
}

#[test]
fn a_verdict_survives_our_own_branch_update_but_not_a_forged_one() {
    for (signed, then, comments) in [(true, "merging merge", 3), (false, "needs_review review", 4)] {
        let line = awaiting_agent();
        line.approve();
        line.world(|world| world.pull(2).behind = true);
        line.steps(&[(3, "waiting_ci update_branch"), (0, "waiting_ci")]);
        line.world(|world| world.pull(2).commits.last_mut().unwrap().by_github = signed);
        line.steps(&[(3, then)]);
        line.expect(2, &[REVIEWING, APPROVED, UPDATING, REVIEWING][..comments]);
    }
}

#[test]
fn a_branch_is_updated_at_most_three_times() {
    let line = Line::green(json!({}));
    for expected in
        ["waiting_ci update_branch", "waiting_ci update_branch", "waiting_ci update_branch", "needs_human ask_human"]
    {
        line.world(|world| world.pull(2).behind = true);
        line.steps(&[(3, expected)]);
    }
    line.expect(1, &[&needs("the branch is behind again")]);
    line.expect(2, &[UPDATING; 3]);
}

#[test]
fn a_human_review_is_a_writers_approval_of_the_head_commit() {
    let line = Line::green(json!({"review": "human"}));
    line.review(json!({"action": "approve", "head_sha": line.head(2)})).fails("invalid_argument");
    line.world(|world| {
        world.review(2, OWNER, true);
        world.push(2, COPILOT);
        world.start_ci(2, true);
        world.repo().writers.push("rubber-stamp[bot]".into());
        ["outsider", "rubber-stamp[bot]", ""].into_iter().for_each(|author| world.review(2, author, true));
    });
    line.steps(&[(3, "needs_review ask_human"), (600, "needs_review")]);
    line.world(|world| world.review(2, OWNER, true));
    line.steps(&[(3, "merging merge")]);
    line.expect(1, &[&needs("a person's approval is missing")]);
}

#[test]
fn a_review_that_github_requires_is_waited_for() {
    let line = Line::green(json!({}));
    line.world(|world| world.repo().requires_approval = true);
    line.steps(&[(3, "needs_review ask_human")]);
    line.world(|world| world.review(2, OWNER, true));
    line.steps(&[(3, "merging merge")]);
    line.expect(1, &[&needs("the forge requires another review")]);
}

#[test]
fn a_branch_update_that_was_lost_is_sent_again_with_no_second_comment_until_time_runs_out() {
    let line = Line::green(json!({}));
    line.world(|world| world.pull(2).behind = true);
    line.always("PUT /update-branch", Effect::status(422, "merge conflict between base and head"));
    line.steps(&[
        (3, "waiting_ci update_branch"),
        (1, "waiting_ci"),
        (2, "waiting_ci update_branch"),
        (90, "needs_human ask_human"),
    ]);
    line.expect(1, &[&needs("the forge has not allowed the merge in time")]);
    line.expect(2, &[UPDATING]);
}

#[test]
fn a_branch_is_updated_only_once_it_is_approved_and_the_approval_then_still_counts() {
    let line = Line::green(json!({"review": "human"}));
    line.world(|world| world.pull(2).behind = true);
    line.steps(&[(3, "needs_review ask_human"), (600, "needs_review")]);
    line.world(|world| world.review(2, OWNER, true));
    line.steps(&[(3, "waiting_ci update_branch"), (3, "merging merge")]);
    line.expect(1, &[&needs("a person's approval is missing")]);
    line.expect(2, &[UPDATING]);
}
