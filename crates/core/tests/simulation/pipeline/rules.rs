//! What must hold, judged from what really happened and not from what the pipeline saw.

use std::collections::BTreeSet;

use hermes_issues_sandbox::{BOT, COPILOT, Issue, OWNER, Request, World};
use serde_json::Value;

use super::{MAX_ATTEMPTS, MAX_FIX_ROUNDS, PAUSES, Truth};
use crate::network::{Network, Sender};

/// Whatever merges is Copilot's work for an issue that wants it, at a reviewed commit, with passing CI.
pub fn check_merge(world: &mut World, truth: &Truth, sender: Sender, request: &Request) {
    let Some(pr) = request.target.strip_suffix("/merge").and_then(|path| path.rsplit('/').next()?.parse().ok()) else {
        return;
    };
    let (pull, author, ci) = (world.pull(pr).clone(), world.issue(pr).author.clone(), world.ci(pr).clone());
    if pull.merged.is_none() {
        return;
    }
    assert!(author == COPILOT && !pull.files.is_empty(), "#{pr} is not Copilot's finished work");
    let reviewed = pull.commits.iter().rfind(|commit| !commit.by_github).unwrap();
    let mut since_review = pull.commits.iter().skip_while(|commit| commit.sha != reviewed.sha);
    assert!(
        since_review.any(|commit| truth.approved.contains(&commit.sha)),
        "#{pr} was merged at a commit that nobody reviewed"
    );
    assert!(
        ci.runs.iter().any(|run| run.conclusion.as_deref() == Some("success")),
        "#{pr} was merged with no passing CI"
    );
    // What a person does while a tick runs can come too late.
    if truth.touched.get(&pull.written_for).is_none_or(|&at| at < sender.call_began) {
        let issue = world.issue(pull.written_for).clone();
        let was_open = issue.closed_at.is_none_or(|at| at.as_second() >= sender.call_began.as_second());
        assert!(
            was_open && !PAUSES.iter().any(|label| issue.has_label(label)),
            "#{pr} was merged for an issue that was stopped"
        );
        assert_eq!(ci.runs.last().unwrap().conclusion.as_deref(), Some("success"), "the newest CI of #{pr}");
        assert!(pull.reviews.iter().all(|review| review.approves), "#{pr} was merged over a change request");
        assert!(
            pull.threads.iter().all(|thread| thread.resolved && thread.authors != [OWNER]),
            "#{pr} was merged over a thread"
        );
    }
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
        let attempts = issue
            .events
            .iter()
            .filter(|event| within(event.id) && event.kind == "assigned" && event.detail["assignee"] == COPILOT)
            .count();
        assert!(attempts <= MAX_ATTEMPTS, "#{number} had {attempts} attempts");
        (attempts > 1).then(|| network.count("retries"));
        for thread in &threads {
            let ours: Vec<_> =
                thread.comments.iter().filter(|comment| comment.author == BOT && within(comment.id)).collect();
            let count = |act: &str| ours.iter().filter(|comment| comment.marker()["act"] == act).count();
            assert!(
                count("fix_asked") <= MAX_FIX_ROUNDS && count("branch_updated") <= 3,
                "limits on #{}",
                thread.number
            );
            (count("fix_asked") > 0).then(|| network.count("fix requests"));
            (count("branch_updated") > 0).then(|| network.count("branch updates"));
            assert_eq!(
                ours.iter().map(|comment| &comment.body).collect::<BTreeSet<_>>().len(),
                ours.len(),
                "a comment on #{} repeats",
                thread.number
            );
        }
    }
}
