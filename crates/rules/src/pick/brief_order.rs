//! Which comments get a brief's room first.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use crate::model::{Actor, Comment, CommentId, Login, Marker, marker};
use crate::wording;

/// Whole comments that only ask for attention, in lower case and without spaces, signs or emoji.
const FILLERS: [&str; 12] = [
    "",
    "1",
    "same",
    "samehere",
    "sameissue",
    "sameproblem",
    "metoo",
    "bump",
    "ping",
    "anyupdate",
    "anyupdates",
    "thanks",
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// A person's words, and the latest handoff, which they may answer.
    First,
    /// What an outsider added to their own report.
    Report,
    /// Agents' notes, and earlier handoffs.
    Notes,
    /// Bots, repeats and fillers.
    Noise,
}

pub struct Candidate<'a> {
    pub comment: &'a Comment,
    /// An outsider's, which a maintainer saw when they labelled the issue.
    pub is_approved: bool,
    rank: Rank,
}

/// By rank, and the newest first within one. Claims and progress lines are left out.
pub fn by_importance<'a>(comments: &'a [Comment], approved: &[CommentId]) -> Vec<Candidate<'a>> {
    // Each author's, since anybody can copy a marker and must not push the real handoff out.
    let mut latest_handoffs = HashMap::new();
    for comment in comments {
        if let Some(Marker::Handoff { .. }) = comment.marker() {
            latest_handoffs.insert(comment.author().map(Login::as_str), comment.id);
        }
    }
    let mut said_before: HashSet<String> = FILLERS.map(String::from).into();
    let mut candidates = Vec::new();
    for comment in comments.iter().filter(|comment| !is_bookkeeping(&comment.body)) {
        let words = comment.body.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        let adds_nothing = !said_before.insert(words);
        let is_approved = approved.contains(&comment.id);
        let rank = if latest_handoffs.get(&comment.author().map(Login::as_str)) == Some(&comment.id) {
            Rank::First
        } else if adds_nothing || comment.author.as_ref().is_some_and(Actor::is_bot) {
            Rank::Noise
        } else if is_approved {
            Rank::Report
        } else if marker::is_marked(&comment.body) {
            Rank::Notes
        } else {
            Rank::First
        };
        candidates.push(Candidate { comment, is_approved, rank });
    }
    candidates.sort_by_key(|candidate| (candidate.rank, Reverse(candidate.comment.id)));
    candidates
}

/// Claims and progress lines, ours or the Python plugin's.
fn is_bookkeeping(body: &str) -> bool {
    match Marker::of(body) {
        Some(marker) => matches!(marker, Marker::Claim(_) | Marker::Progress { .. }),
        None => {
            marker::is_marked(body) && (body.starts_with(wording::CLAIMED) || body.contains(wording::TURN_FINISHED))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn people_come_first_then_reports_then_notes_then_noise() {
        let person = |id| comment(id, "ann", format!("Thought {id}"));
        let note = |id| comment(id, "me", Marker::Note { id: Nonce::new("a") });
        let handoff = |id| handoff_comment(id, "me", Action::Release, None);
        let progress = comment(2, "me", Marker::Progress { id: Nonce::new("a"), upto: Tokens::default() });
        for (name, comments, approved, expected) in [
            ("the newest first", vec![person(1), person(2)], None, vec![2, 1]),
            ("a report", vec![person(1), person(2), note(3)], Some(CommentId(2)), vec![1, 2, 3]),
            ("only the latest handoff", vec![person(1), handoff(2), handoff(3)], None, vec![3, 1, 2]),
            (
                "a stranger's copy",
                vec![person(1), handoff(2), handoff_comment(3, "eve", Action::Close, None)],
                None,
                vec![3, 2, 1],
            ),
            ("a bot", vec![note(1), comment(2, "bot", "Coverage fell")], None, vec![1, 2]),
            ("a filler", vec![note(1), comment(2, "ann", "+1 👍")], None, vec![1, 2]),
            ("a repeat", vec![person(1), comment(2, "ann", "thought 1!")], None, vec![1, 2]),
            ("bookkeeping", vec![claim_comment(1, "me", LeaseState::Held), progress], None, vec![]),
        ] {
            let order: Vec<_> = by_importance(&comments, approved.as_slice()).iter().map(|c| c.comment.id.0).collect();
            assert_eq!(order, expected, "{name}");
        }
    }
}
