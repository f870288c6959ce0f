//! What must hold, judged from what really happened and not from what the pipeline saw.

use std::collections::BTreeSet;

use hermes_issues_sandbox::{BOT, COPILOT, Ci, Comment, Issue, OWNER, Pull, Request, World};
use serde_json::Value;

use super::{HOLDS, MAX_ATTEMPTS, MAX_FIX_ROUNDS, PAUSES, Truth};
use crate::network::{Network, Sender};

/// What we merge is Copilot's finished work for an issue that wants it, with a real success, no standing failure, no
/// hold, and the review that was asked for.
pub fn check_merge(world: &mut World, truth: &Truth, sender: Sender, request: &Request) {
    let Some(pr) = request.target.strip_suffix("/merge").and_then(|path| path.rsplit('/').next()?.parse().ok()) else {
        return;
    };
    let (pull, as_issue, ci) = (world.pull(pr).clone(), world.issue(pr).clone(), world.ci(pr).clone());
    if pull.merged.as_ref().is_none_or(|(by, _)| by != BOT) {
        return;
    }
    let has_finished = as_issue.count_events("copilot_work_finished") > 0;
    assert!(
        as_issue.author == COPILOT && has_finished && !pull.files.is_empty(),
        "#{pr} is not Copilot's finished work"
    );
    let has_success = ci.checks.iter().any(|check| check.conclusion.as_deref() == Some("success"));
    assert!(has_success, "#{pr} was merged with no check that passed");
    // What a person or CI does while a tick runs can come too late.
    let is_undisturbed = truth.touched.get(&pull.written_for).is_none_or(|&at| at < sender.call_began);
    if is_undisturbed || truth.review == "agent" {
        assert!(is_reviewed(&pull, truth), "#{pr} was merged without the review `{}`", truth.review);
    }
    if !is_undisturbed {
        return;
    }
    let issue = world.issue(pull.written_for).clone();
    let was_open = issue.closed_at.is_none_or(|at| at.as_second() >= sender.call_began.as_second());
    let is_paused = PAUSES.iter().any(|label| issue.has_label(label));
    assert!(was_open && !is_paused, "#{pr} was merged for an issue that was stopped");
    let is_held = HOLDS.iter().any(|label| as_issue.has_label(label)) || as_issue.title.contains("DO NOT MERGE");
    assert!(!is_held, "#{pr} was merged while on hold");
    assert!(ci.checks.iter().all(|check| check.conclusion.is_some()), "#{pr} was merged while a check ran");
    assert_eq!(standing_failures(&ci), [""; 0], "#{pr} was merged over a failure");
    assert!(pull.reviews.iter().all(|review| review.approves), "#{pr} was merged over a change request");
    let are_threads_settled = pull.threads.iter().all(|thread| thread.resolved && thread.authors != [OWNER]);
    assert!(are_threads_settled, "#{pr} was merged over a thread");
}

/// A review holds across the commits that GitHub adds to update the branch.
fn is_reviewed(pull: &Pull, truth: &Truth) -> bool {
    let last_change = pull.commits.iter().rposition(|commit| !commit.by_github).unwrap();
    pull.commits[last_change..].iter().any(|commit| match truth.review {
        "agent" => truth.approved.contains(&commit.sha),
        "human" => {
            pull.reviews.iter().any(|review| review.author == OWNER && review.approves && review.sha == commit.sha)
        }
        _ => true,
    })
}

/// The checks that failed, and have not passed since.
fn standing_failures(ci: &Ci) -> Vec<&str> {
    let mut failures = BTreeSet::new();
    for check in &ci.checks {
        match check.conclusion.as_deref() {
            Some("failure") => failures.insert(check.name.as_str()),
            Some("success") => failures.remove(check.name.as_str()),
            _ => continue,
        };
    }
    failures.into_iter().collect()
}

/// No issue took another's pull request; and in each period, limits held and no comment was repeated.
pub fn check_record(network: &Network, world: &mut World, number: u32) {
    let (issue, own) = (world.issue(number).clone(), world.pulls_for(number));
    for marker in issue.comments.iter().map(|comment| comment.marker()) {
        assert!(
            marker["pr"].as_u64().is_none_or(|pr| own.contains(&(pr as u32))),
            "#{number} took another's pull request: {marker}"
        );
        [("adopted", "adoptions"), ("merged", "merges")]
            .into_iter()
            .filter(|(act, _)| marker["act"] == *act)
            .for_each(|(_, what)| network.count(what));
    }
    let starts_afresh = |kind: &str, label: &Value| {
        kind == "reopened" || kind == "unlabeled" && PAUSES.iter().any(|pause| label == pause)
    };
    let starts: Vec<_> = issue
        .events
        .iter()
        .filter(|event| starts_afresh(&event.kind, &event.detail["label"]))
        .map(|event| event.id)
        .collect();
    let threads: Vec<Issue> = own.iter().map(|&pr| world.issue(pr).clone()).chain([issue.clone()]).collect();
    for period in 0..=starts.len() {
        let within = |id: u64| starts.partition_point(|&start| start < id) == period;
        let without_credits = |thread: &Issue| {
            let says_so = |comment: &&Comment| comment.author == COPILOT && comment.body.contains("Credits");
            thread.comments.iter().filter(says_so).count()
        };
        let attempts = issue
            .events
            .iter()
            .filter(|event| within(event.id) && event.kind == "assigned" && event.detail["assignee"] == COPILOT)
            .count();
        assert!(attempts <= MAX_ATTEMPTS + without_credits(&issue), "#{number} had {attempts} attempts");
        (attempts > 1).then(|| network.count("retries"));
        for thread in &threads {
            let ours: Vec<_> =
                thread.comments.iter().filter(|comment| comment.author == BOT && within(comment.id)).collect();
            let count = |act: &str| ours.iter().filter(|comment| comment.marker()["act"] == act).count();
            assert!(
                count("fix_asked") <= MAX_FIX_ROUNDS + without_credits(thread) && count("branch_updated") <= 3,
                "limits on #{}",
                thread.number
            );
            (count("fix_asked") > 0).then(|| network.count("fix requests"));
            (count("branch_updated") > 0).then(|| network.count("branch updates"));
            // A request that Copilot refused for lack of credits is made again.
            let repeats = ours.len() - ours.iter().map(|comment| &comment.body).collect::<BTreeSet<_>>().len();
            let may_repeat = if thread.pull.is_some() { without_credits(thread) } else { 0 };
            assert!(repeats <= may_repeat, "a comment on #{} repeats", thread.number);
        }
    }
}
