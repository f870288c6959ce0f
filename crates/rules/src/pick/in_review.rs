//! What becomes of an issue after a `review` handoff. The merge of its pull request closes it. Closing the pull request
//! without a merge pauses it.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::skip::Skip;
use super::unpausing::last_fresh_start;
use crate::conversation::Conversation;
use crate::gate::closing;
use crate::lease::discussion::Discussion;
use crate::model::{
    Action, Closes, Event, EventKind, FullIssue, IssueKind, IssueNumber, Marker, Opened, PullNumber, Repo,
};
use crate::settings::{Queue, WorkerKind};

/// After this many pull requests that each leave something for later, a person is asked.
pub const MOST_PARTS: usize = 8;

/// The pull request that our last handoff names. Our own comment on how a review ended names it too, so a step that was
/// cut short is taken up again.
pub fn pull_handed_in(discussion: &Discussion) -> Option<PullNumber> {
    discussion.last_handoff()?.pr
}

/// Somebody has claimed the issue again, so the old pull request no longer decides anything.
pub fn was_claimed_since_handoff(discussion: &Discussion) -> bool {
    match (discussion.leases.leader(), discussion.last_handoff()) {
        (Some(claim), Some(handoff)) => claim.comment > handoff.comment.id,
        _ => false,
    }
}

/// For a pull request that is no longer open. `None` if more work on the issue is due: a person has asked for that
/// since then, or the pull request was one part of it.
pub fn ended_review(pull: &FullIssue, issue: IssueNumber, timeline: &[Event], queue: &Queue) -> Option<Skip> {
    let number = PullNumber(pull.number.0);
    let is_merged = pull.kind == IssueKind::PullRequest { is_merged: true };
    let is_done = is_merged && (queue.worker != WorkerKind::Runner || closes(&pull.body, &queue.repo, issue));
    let fresh_start = last_fresh_start(timeline, queue);
    let is_since_end = |at: Timestamp| Some(at) >= pull.closed_at;
    let is_reopened = timeline.iter().any(|event| event.kind == EventKind::Reopened && is_since_end(event.at));
    if is_reopened || !is_done && fresh_start.is_some_and(|start| is_since_end(start.at)) {
        return None;
    }
    if is_done {
        Some(Skip::Merged(number))
    } else if !is_merged {
        Some(Skip::Declined(number))
    } else if !Opened::in_description(&pull.body).is_some_and(|opened| opened.partial) {
        Some(Skip::MergedWithoutClosing(number))
    } else {
        let since_start = &timeline[fresh_start.map_or(0, |start| start.place)..];
        (pulls_handed_in(since_start, pull) >= MOST_PARTS).then_some(Skip::TooManyParts(number))
    }
}

/// The pull requests that were closed without a merge, and that no comment on the issue names. Their runner has died
/// right after opening them, so no handoff leads to [`ended_review`].
pub fn unnamed_rejections<'c>(conversation: &'c Conversation, discussion: &Discussion) -> Vec<&'c FullIssue> {
    let named = discussion.pulls();
    conversation
        .rejected_pulls()
        .filter(|pull| !named.contains(pull))
        .filter_map(|pull| conversation.pull(pull))
        .collect()
}

/// Whether a pull request's description says that it fixes the issue.
pub fn closes(description: &str, repo: &Repo, issue: IssueNumber) -> bool {
    closing::in_body(description, repo.as_str()).contains(&Closes::Here(issue))
}

/// How many pull requests the author of `last` has handed in.
fn pulls_handed_in(timeline: &[Event], last: &FullIssue) -> usize {
    let mut pulls = BTreeSet::new();
    for event in timeline.iter().filter(|event| last.author.as_ref().is_some_and(|author| event.is_by(author))) {
        if let EventKind::Commented { body, .. } = &event.kind
            && let Some(Marker::Handoff { action: Action::Review, pr: Some(pr), .. }) = Marker::of(body)
        {
            pulls.insert(pr);
        }
    }
    pulls.len()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn our_last_handoff_names_the_pull_request_until_the_issue_is_claimed_again() {
        let review = |by| handoff_comment(2, by, Action::Review, Some(PR));
        let claim = |id| claim_comment(id, "ann", LeaseState::Released);
        for (name, comments, pull, is_claimed_since) in [
            ("handed in", vec![claim(1), review("me")], Some(PR), false),
            ("a copied marker", vec![review("eve")], None, false),
            ("released since", vec![review("me"), handoff_comment(3, "me", Action::Release, None)], None, false),
            ("claimed since", vec![review("me"), claim(3)], Some(PR), true),
        ] {
            let discussion = discussion(comments);
            let seen = (pull_handed_in(&discussion), was_claimed_since_handoff(&discussion));
            assert_eq!(seen, (pull, is_claimed_since), "{name}");
        }
    }

    #[test]
    fn the_end_of_a_review_stands_until_a_person_asks_for_more() {
        for (name, is_merged, timeline, expected) in [
            ("merged", true, vec![], Some(Skip::Merged(PR))),
            ("merged, then reopened", true, vec![reopened(0)], None),
            ("reopened, then merged", true, vec![reopened(-1)], Some(Skip::Merged(PR))),
            ("merged, then unpaused", true, vec![unlabeled(1, PAUSED)], Some(Skip::Merged(PR))),
            ("declined", false, vec![], Some(Skip::Declined(PR))),
            ("declined, then unpaused", false, vec![unlabeled(1, PAUSED)], None),
        ] {
            let pull = Issue { kind: IssueKind::PullRequest { is_merged }, closed_at: Some(at(0)), ..pull().as_issue };
            assert_eq!(ended_review(&full(pull), IssueNumber(1), &timeline, &queue()), expected, "{name}");
        }
    }

    #[test]
    fn the_description_decides_what_follows_a_runners_merge() {
        let queue = changed(queue(), |queue| queue.worker = WorkerKind::Runner);
        let record = RoundRecord::default();
        let opened =
            Opened { issue: IssueNumber(1), text: Fingerprints::default(), partial: true, reverts: None, record };
        let part = format!("Part of #1\n\n{}\nA bot's summary.", Marker::Pipeline(Mark::Opened(opened)));
        let handoff = |pull| said(-9, "me", handoff_comment(1, "me", Action::Review, Some(PullNumber(pull))).body);
        let parts = |count| (0..count).map(handoff).collect::<Vec<_>>();
        for (name, body, timeline, expected) in [
            ("it fixes the issue", "Fixes #1", vec![], Some(Skip::Merged(PR))),
            ("a person has taken that out", "Part of #1", vec![], Some(Skip::MergedWithoutClosing(PR))),
            ("and asks for more", "Part of #1", vec![unlabeled(1, PAUSED)], None),
            ("the agent has left a part", &part, parts(7), None),
            ("eight times", &part, parts(8), Some(Skip::TooManyParts(PR))),
            ("a marker in code", &format!("```\n{part}\n```"), vec![], Some(Skip::MergedWithoutClosing(PR))),
        ] {
            let kind = IssueKind::PullRequest { is_merged: true };
            let summary = Issue { kind, closed_at: Some(at(0)), author: Some(me()), ..pull().as_issue };
            let pull = FullIssue { body: body.into(), ..full(summary) };
            assert_eq!(ended_review(&pull, IssueNumber(1), &timeline, &queue), expected, "{name}");
        }
    }
}
