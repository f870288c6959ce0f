//! Which pull request is the issue's own.

use super::*;

/// Finished and green, by whoever and however linked.
fn finished_pull(world: &mut World, author: &str, issue: u32, link: Link) -> u32 {
    let pr = world.open_pull(author, issue, link);
    world.push(pr, author);
    world.copilot_reports(pr, "copilot_work_finished");
    world.run_workflow(pr, 1, "test", Some("success"));
    world.pull(pr).draft = false;
    pr
}

fn silent(overrides: Value) -> Line {
    let line = Line::scripted(overrides, &[Attempt::Silent], &[]);
    line.steps(&[(0, "queued assign")]);
    line
}

#[test]
fn a_strangers_a_forks_and_an_older_pull_request_are_never_taken() {
    let line = Line::scripted(json!({}), &[Attempt::Silent], &[]);
    line.world(|world| (finished_pull(world, COPILOT, 1, Link::Fixes), world.close(2, OWNER)));
    line.steps(&[(1, "queued assign")]);
    line.world(|world| {
        world.reopen(2, OWNER);
        for author in [OWNER, "copilot-swe-agent", "copilot-x", "copilot-pull-request-reviewer[bot]", ""] {
            finished_pull(world, author, 1, Link::Fixes);
        }
        let fork = finished_pull(world, COPILOT, 1, Link::Fixes);
        world.pull(fork).from_fork = true;
    });
    line.steps(&[(3, "working")]);
}

#[test]
fn a_connection_outranks_a_mention() {
    let line = silent(json!({}));
    line.world(|world| [Link::Mention, Link::Connected].map(|link| finished_pull(world, COPILOT, 1, link)));
    line.steps(&[(3, "merging merge")]);
    assert!(!line.is_merged(2) && line.is_merged(3));
}

#[test]
fn another_issues_pull_request_that_mentions_ours_is_not_ours() {
    for base_branch in ["", "develop"] {
        let line = silent(json!({"base_branch": base_branch}));
        line.world(|world| {
            let other = world.open("Other", &[]);
            world.copilot.assignments.push((other, json!({"base_branch": base_branch})));
            let pr = finished_pull(world, COPILOT, other, Link::Fixes);
            world.pull(pr).mentions.push(1);
        });
        line.steps(&[(3, "working")]);
    }
}

#[test]
fn two_that_fit_equally_need_a_person() {
    let line = silent(json!({}));
    line.world(|world| [0, 1].map(|_| finished_pull(world, COPILOT, 1, Link::Fixes)));
    line.steps(&[(3, "needs_human ask_human"), (600, "needs_human")]);
    line.world(|world| world.close(3, OWNER));
    line.steps(&[(3, "merging merge")]);
    assert!(line.is_merged(2));
    line.expect(1, &[&needs("more than one pull request fits")]);
}

#[test]
fn the_only_unlinked_pull_request_of_the_only_waiting_issue_is_adopted_and_stays_so() {
    for attempt in [Attempt::ForgetsToLink, Attempt::OnlyMentions] {
        let line = Line::scripted(json!({}), &[attempt], &[]);
        line.steps(&[(0, "queued assign"), (1, "working adopt")]);
        line.world(|world| (world.open("Later", &[]), world.assign(3, OWNER, COPILOT)));
        line.steps(&[(9, "waiting_ci mark_ready"), (3, "merging merge"), (3, "merged wrap_up")]);
        assert!(!line.issue(1).is_open());
        line.expect(1, &["Hermes: taking #2 as this issue's pull request.…", MERGED]);
    }
}

#[test]
fn with_two_issues_waiting_neither_takes_an_unlinked_pull_request_even_once_one_is_closed() {
    let line = Line::scripted(json!({"max_in_flight": 2}), &[Attempt::Silent], &[]);
    line.world(|world| (world.open("Other", &["Jeeves"]), world.script_copilot(2, &[Attempt::ForgetsToLink], &[])));
    line.steps(&[(0, "queued assign, queued assign"), (10, "working, working")]);
    line.world(|world| (world.unassign(2, OWNER, COPILOT), world.close(2, OWNER)));
    line.steps(&[(3, "working")]);
    assert_has(line.tick()["issues"][0]["reason"].as_str().unwrap(), &["link it"]);
}

#[test]
fn two_unlinked_pull_requests_are_both_left() {
    let line = silent(json!({}));
    line.world(|world| [0, 1].map(|_| finished_pull(world, COPILOT, 1, Link::None)));
    line.steps(&[(3, "working")]);
}

#[test]
fn an_earlier_attempts_finished_pull_request_serves_if_this_attempt_has_none() {
    let line = Line::scripted(json!({}), &[Attempt::FinishesLate, Attempt::Silent], &[]);
    line.steps(&[(0, "queued assign"), (90, "working assign"), (40, "waiting_ci mark_ready"), (3, "merging merge")]);
    let line = Line::scripted(json!({}), &[Attempt::FinishesLate, Attempt::Stalls], &[]);
    line.steps(&[(0, "queued assign"), (90, "working assign"), (40, "working")]);
}

#[test]
fn on_another_base_github_links_nothing_so_the_pipeline_closes_the_issue() {
    let line = Line::green(json!({"base_branch": "release/1.x"}));
    line.steps(&[(3, "merging merge")]);
    assert!(line.issue(1).is_open());
    line.steps(&[(3, "merged wrap_up")]);
    assert!(!line.issue(1).is_open());
    line.expect(1, &[MERGED]);
}

#[test]
fn more_than_a_page_of_links_needs_a_person() {
    let line = Line::green(json!({}));
    line.world(|world| (0..100).for_each(|_| _ = world.open_pull("outsider", 1, Link::Mention)));
    line.steps(&[(3, "needs_human ask_human")]);
    line.expect(1, &[&needs("there are over 100")]);
}

#[test]
fn a_pull_request_that_the_assignment_cannot_have_opened_is_not_adopted() {
    for (attempt, minutes, then) in [(Attempt::FailsToStart, 1, "working assign"), (Attempt::Silent, 80, "working")] {
        let line = Line::scripted(json!({}), &[attempt], &[]);
        line.step(0);
        line.pass(60 * minutes);
        line.world(|world| finished_pull(world, COPILOT, 99, Link::None));
        line.steps(&[(1, then)]);
    }
}
