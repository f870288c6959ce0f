//! An issue whose merge has broken the base. It is reopened, its next pull request is the revert, and the one after
//! that is a second attempt.

use serde::{Deserialize, Serialize};

use crate::conversation::Conversation;
use crate::conversation::command::Verb;
use crate::lease::discussion::{Discussion, Thread};
use crate::model::{Action, CommitSha, Fingerprints, FullIssue, IssueKind, Mark, Marker, Opened, PullNumber};

/// The record, on its issue, that a merge of ours has broken the base.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Broke {
    pub pr: PullNumber,
    /// The base's commits just before the merge, and after it.
    pub before: CommitSha,
    pub after: CommitSha,
    /// The plain name of the check that has failed.
    pub check: Fingerprints,
    /// A person had approved the merge, so one must approve its revert.
    pub needs_person: bool,
}

/// The record for that pull request, if there is one.
pub fn broke(discussion: &Discussion, pull: PullNumber) -> Option<Broke> {
    discussion.workers_markers().find_map(|(_, marker)| match marker {
        Marker::Pipeline(Mark::Broke(broke)) if broke.pr == pull => Some(broke),
        _ => None,
    })
}

/// The merge that the issue's next claim must revert. Once a claim has opened the revert or has given up, none is due
/// again, however many copies of the record there are.
pub fn due(discussion: &Discussion) -> Option<Broke> {
    let mut seen = Vec::new();
    let mut due = None;
    for (_, marker) in discussion.workers_markers() {
        match marker {
            Marker::Pipeline(Mark::Broke(broke)) if !seen.contains(&broke.pr) => {
                seen.push(broke.pr);
                due = Some(broke);
            }
            Marker::Handoff { action, .. } if action != Action::Release => due = None,
            _ => {}
        }
    }
    due
}

/// How far the revert of a merge has come, by its issue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The issue does not say yet that its merge has broken the base.
    Unrecorded,
    /// It says so, and no claim has opened the revert.
    Recorded,
    /// The revert is this pull request.
    HandedIn(PullNumber),
    /// No revert will come.
    RuledOut,
}

pub fn stage(thread: &Thread, merged: PullNumber) -> Stage {
    let discussion = &thread.discussion;
    let last_pull = discussion.pulls().pop();
    if broke(discussion, merged).is_none() {
        // If a later part of the issue is under way, its next pull request cannot be the revert.
        return if discussion.is_claimed() || last_pull != Some(merged) { Stage::RuledOut } else { Stage::Unrecorded };
    }
    let is_given_up =
        discussion.last_handoff().is_none_or(|last| !matches!(last.action, Action::Review | Action::Release));
    match last_pull {
        _ if due(discussion).is_some() => Stage::Recorded,
        Some(revert) if thread.issue.is_open && !is_given_up => Stage::HandedIn(revert),
        _ => Stage::RuledOut,
    }
}

/// The pull request that this one reverts, if it is a revert of ours.
pub fn reverted_by(pull: &FullIssue) -> Option<PullNumber> {
    Opened::in_description(&pull.body)?.reverts
}

/// The merge that the issue's last pull request has reverted, unless a person has since asked to start from the base.
pub fn work_to_restore(conversation: &Conversation, discussion: &Discussion) -> Option<Broke> {
    let last = conversation.pulls.last().filter(|pull| pull.kind == IssueKind::PullRequest { is_merged: true })?;
    let is_redone = conversation.last_command(Verb::Redo).is_some_and(|redo| redo.at >= last.created_at);
    broke(discussion, reverted_by(last).filter(|_| !is_redone)?)
}

/// How many of the issue's merges have broken the base since it was last paused.
pub fn failed_merges(discussion: &Discussion) -> usize {
    let mut pulls = Vec::new();
    for (_, marker) in discussion.workers_markers() {
        match marker {
            Marker::Pipeline(Mark::Broke(broke)) if !pulls.contains(&broke.pr) => pulls.push(broke.pr),
            Marker::Handoff { action: Action::Block, .. } => pulls.clear(),
            _ => {}
        }
    }
    pulls.len()
}

/// Whether the issue is done in parts. A revert is none.
pub fn has_parts(conversation: &Conversation) -> bool {
    let counts = |pull: &&FullIssue| pull.is_open || pull.kind == IssueKind::PullRequest { is_merged: true };
    let markers = conversation.pulls.iter().filter(counts).filter_map(|pull| Opened::in_description(&pull.body));
    markers.into_iter().any(|opened| opened.partial && opened.reverts.is_none())
}

#[cfg(test)]
mod tests {
    use super::{Stage, *};
    use crate::samples::*;

    const REVERT: PullNumber = PullNumber(10);

    /// Each word is one comment of ours, after the handoff of the merged pull request.
    fn after_merge(story: &str) -> Thread {
        let record =
            Broke { pr: PR, before: older(), after: head(), check: Fingerprints::default(), needs_person: false };
        let comment_for = |(id, word)| match word {
            "broke" => comment(id, "me", Marker::Pipeline(Mark::Broke(record.clone()))),
            "claim" => claim_comment(id, "me", LeaseState::Held),
            "review" => handoff_comment(id, "me", Action::Review, Some(REVERT)),
            "release" => handoff_comment(id, "me", Action::Release, None),
            _ => handoff_comment(id, "me", Action::Block, None),
        };
        let mut comments = vec![handoff_comment(1, "me", Action::Review, Some(PR))];
        comments.extend((2..).zip(story.split_whitespace()).map(comment_for));
        thread(&[], comments)
    }

    #[test]
    fn a_merge_gets_one_revert_at_most() {
        for (story, expected, failures) in [
            ("", Stage::Unrecorded, 0),
            ("claim", Stage::RuledOut, 0),
            ("review", Stage::RuledOut, 0),
            ("broke", Stage::Recorded, 1),
            ("broke release", Stage::Recorded, 1),
            ("broke review", Stage::HandedIn(REVERT), 1),
            ("broke review broke", Stage::HandedIn(REVERT), 1),
            ("broke pause", Stage::RuledOut, 0),
        ] {
            let thread = after_merge(story);
            assert_eq!(stage(&thread, PR), expected, "{story}");
            assert_eq!(failed_merges(&thread.discussion), failures, "{story}");
        }
    }
}
