//! Which words an agent has been given, and which it has not.
//!
//! A round records a fingerprint of each text, and no time: a comment can show late, and not every edit has a time.
//! Deleting a comment adds no words, so it changes nothing.

use jiff::{SignedDuration, Timestamp};

use super::{Conversation, Entry, EntryKind};
use crate::change::CommentTarget;
use crate::gate::Act;
use crate::lease::discussion::Discussion;
use crate::model::{Fingerprints, Mark, Marker, Opened, PullNumber, PullStatus, RoundRecord, TextId};
use crate::text;

/// The limit on rounds that words cause, for one issue. Not every forge tells a bot from a person, and one that
/// answers each comment would keep an agent busy for ever.
pub const MOST_WORD_ROUNDS: u32 = 20;
/// The limit on entries that must be heard. Their fingerprints have to fit into a comment beside an agent's message.
pub const MOST_ENTRIES: usize = 1000;
/// A burst of comments is over after this long with no new one, or once it has lasted too long to wait for.
const QUIET: SignedDuration = SignedDuration::from_secs(10);
const LONGEST_BURST: SignedDuration = SignedDuration::from_mins(2);

/// The parts of a conversation that are new or altered since an agent was given it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unheard {
    /// No earlier than the edit of the issue's title or body, if there was one.
    pub issue_edited_at: Option<Timestamp>,
    pub entries: Vec<Entry>,
}

/// An open thread that a review bot has started.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub thread: String,
    pub file: String,
    pub text: String,
}

impl Entry {
    fn identity(&self) -> String {
        // These are stored data, by their fingerprints.
        match self.id {
            TextId::Body => format!("body {}", self.text),
            TextId::Comment(id) => format!("comment {} {}", id.0, self.text),
            TextId::Review(id) => format!("review {id} {}", self.text),
            TextId::LineComment(id) => format!("line {id} {}", self.text),
        }
    }
}

impl Conversation {
    /// The issue's title and body as one text, whatever line ends its last editor has used.
    pub fn issue_text(&self) -> String {
        format!("{}\n{}", text::title(&self.issue.title), text::clean(&self.issue.body).trim())
    }

    fn to_be_heard(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.must_be_heard())
    }

    pub fn is_too_long(&self) -> bool {
        self.to_be_heard().count() > MOST_ENTRIES
    }

    /// The record that an agent was given all of it.
    pub fn fingerprints(&self) -> Fingerprints {
        self.fingerprints_before(Timestamp::MAX)
    }

    /// The record that an agent was given the issue, and the entries from before `time`.
    pub fn fingerprints_before(&self, time: Timestamp) -> Fingerprints {
        self.to_be_heard().filter(|entry| entry.at < time).map(Entry::identity).chain([self.issue_text()]).collect()
    }

    pub fn unheard(&self, heard: &Fingerprints) -> Unheard {
        let is_edited = !heard.contains(&self.issue_text());
        Unheard {
            issue_edited_at: is_edited.then(|| self.issue.updated_at.unwrap_or(self.issue.created_at)),
            entries: self.to_be_heard().filter(|entry| !heard.contains(&entry.identity())).cloned().collect(),
        }
    }

    /// The time of the newest thing that a person has written on the pull request. Release 1 takes all up to that
    /// second as answered.
    pub fn last_said_on(&self, pull: PullNumber) -> Option<Timestamp> {
        let by_people = self.entries.iter().filter(|entry| !matches!(entry.kind, EntryKind::Ours(_)));
        by_people.filter(|entry| entry.on == CommentTarget::Pull(pull)).map(|entry| entry.created_at).max()
    }
}

impl Unheard {
    pub fn is_empty(&self) -> bool {
        self.issue_edited_at.is_none() && self.entries.is_empty()
    }

    fn times(&self) -> impl Iterator<Item = Timestamp> {
        self.entries.iter().map(|entry| entry.at).chain(self.issue_edited_at)
    }

    /// How much longer to wait for further comments, if at all.
    pub fn rest_of_burst(&self, now: Timestamp) -> Option<SignedDuration> {
        let end = (self.times().max()? + QUIET).min(self.times().min()? + LONGEST_BURST);
        Some(end.duration_since(now).min(QUIET)).filter(SignedDuration::is_positive)
    }

    /// If these words are answered with no change, the merge needs an approval from after this time.
    pub fn wait_if_unchanged(&self) -> Option<Timestamp> {
        let remarks = self.entries.iter().filter(|entry| entry.kind != EntryKind::WithApproval);
        remarks.map(|entry| entry.at).chain(self.issue_edited_at).max()
    }
}

/// The rounds of one pull request, as its description and our comments on it record them.
pub struct Rounds<'a> {
    pub pull: PullNumber,
    pub opened: Option<Opened>,
    pub opened_at: Timestamp,
    pub acts: &'a [Act],
}

impl Rounds<'_> {
    /// Oldest first.
    fn records(&self) -> impl DoubleEndedIterator<Item = &RoundRecord> {
        let later = self.acts.iter().filter_map(|act| match &act.mark {
            Mark::Answered { record, .. } => Some(record),
            _ => None,
        });
        self.opened.iter().map(|opened| &opened.record).chain(later)
    }

    /// When the last round with no record was claimed, if no round has a record. Release 1's agent was then given the
    /// issue as it stood.
    pub fn unrecorded_start(&self, discussion: &Discussion) -> Option<Timestamp> {
        if self.records().any(|record| record.heard.is_some()) {
            return None;
        }
        let last_round = self.acts.iter().rfind(|act| matches!(act.mark, Mark::Answered { .. }));
        let ended_at = last_round.map_or(self.opened_at, |act| act.at);
        let claims = discussion.leases.all.iter().map(|lease| lease.created_at);
        Some(claims.filter(|&at| at <= ended_at).max().unwrap_or(self.opened_at))
    }

    /// What the pull request's agents have heard of the conversation as it now stands.
    pub fn heard(&self, conversation: &Conversation, unrecorded: Option<Unrecorded>) -> Fingerprints {
        let recorded = self.records().rev().find_map(|record| record.heard.clone()).unwrap_or_default();
        // Release 1 may share the queue, and records only a time.
        let answered_up_to = self.acts.iter().rev().find_map(|act| match &act.mark {
            Mark::Answered { up_to, record: RoundRecord { heard: None, .. }, .. } => *up_to,
            _ => None,
        });
        let is_heard = |entry: &&Entry| match entry.on == CommentTarget::Pull(self.pull) {
            _ if recorded.contains(&entry.identity()) => true,
            true => Some(entry.at.as_second()) <= answered_up_to,
            false => unrecorded.is_some_and(|round| entry.at <= round.began_at),
        };
        let issue = conversation.issue_text();
        let has_issue = recorded.contains(&issue) || unrecorded.is_some_and(|round| !round.is_issue_edited_since);
        conversation.to_be_heard().filter(is_heard).map(Entry::identity).chain(has_issue.then_some(issue)).collect()
    }

    /// The time after which a person must approve: that of the last remark which was answered with no change, or which
    /// was addressed to somebody else.
    pub fn wait_since(&self, conversation: &Conversation, discussion: &Discussion) -> Option<Timestamp> {
        let began_at = work_began_at(discussion, Some(self.pull)).unwrap_or(self.opened_at);
        let is_about_this_work = |entry: &&Entry| match entry.on {
            CommentTarget::Pull(pull) => pull == self.pull,
            CommentTarget::Issue(_) => entry.at >= began_at,
        };
        let asides = conversation.entries.iter().filter(|entry| entry.kind == EntryKind::Aside);
        let answered = self.records().filter_map(|record| Timestamp::from_second(record.waits_since?).ok());
        asides.filter(is_about_this_work).map(|entry| entry.at).chain(answered).max()
    }

    /// The review bots' open threads that no agent has been given.
    pub fn new_findings(&self, status: &PullStatus) -> Vec<Finding> {
        let mut findings = Vec::new();
        for thread in status.open_threads() {
            let by_bots = thread.comments.iter().take_while(|said| said.author.as_ref().is_some_and(|by| by.is_bot()));
            let texts: Vec<_> = by_bots.map(|said| text::clean(&said.body)).collect();
            if !texts.is_empty() && !self.records().any(|record| record.threads.contains(thread.id.as_str())) {
                let text = texts.join("\n\n");
                findings.push(Finding { thread: thread.id.to_string(), file: thread.path.clone(), text });
            }
        }
        findings
    }

    /// Whether a round has given the pull request this title.
    pub fn has_set_title(&self, title: &str) -> bool {
        self.records().any(|record| record.title.contains(title))
    }
}

/// What is known of a round that left no record.
#[derive(Clone, Copy, Debug)]
pub struct Unrecorded {
    pub began_at: Timestamp,
    pub is_issue_edited_since: bool,
}

/// The time of the first claim since the issue's earlier pull requests. `pull` is that of the present work, if it has
/// one.
pub fn work_began_at(discussion: &Discussion, pull: Option<PullNumber>) -> Option<Timestamp> {
    let mut handoffs = discussion.workers_markers().rev();
    let earlier =
        handoffs.find(|(_, marker)| matches!(marker, Marker::Handoff { pr, .. } if pr.is_some() && *pr != pull));
    let after = earlier.map(|(comment, _)| comment.id);
    discussion.leases.all.iter().find(|lease| Some(lease.comment) > after).map(|lease| lease.created_at)
}

/// How many rounds words have caused in the claims since `start`.
pub fn word_rounds(discussion: &Discussion, start: Timestamp) -> u32 {
    let claims = discussion.leases.all.iter().filter(|lease| lease.created_at >= start);
    claims.filter_map(|lease| lease.marker.word_rounds).fold(0, u32::saturating_add)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    fn talk() -> Conversation {
        conversation(&[(0, ON_ISSUE, "Use tabs."), (5, ON_PULL, "Rename it.")])
    }

    fn answered(second: i64, up_to: Option<i64>, record: RoundRecord) -> Act {
        let up_to = up_to.map(|second| at(second).as_second());
        act(second, Mark::Answered { sha: head(), up_to, conflict: false, no_fix_for: None, record })
    }

    fn rounds(acts: &[Act]) -> Rounds<'_> {
        Rounds { pull: PR, opened: None, opened_at: at(2), acts }
    }

    #[test]
    fn whatever_adds_or_alters_words_is_unheard() {
        let rows: [Row<Conversation, bool>; 8] = [
            ("the same", |_| {}, false),
            ("a new comment", |c| say(c, 9, ON_ISSUE, "Wait."), true),
            ("the same words again", |c| say(c, 9, ON_ISSUE, "Use tabs."), true),
            ("an edit", |c| c.entries[0].text = "Use spaces.".into(), true),
            ("a new title", |c| c.issue.summary.title = "Another".into(), true),
            ("a new body", |c| c.issue.body = "30 days".into(), true),
            ("a deletion", |c| _ = c.entries.pop(), false),
            ("a courtesy and other line ends", |c| _ = (say(c, 9, ON_PULL, "Thanks"), c.issue.body += "\r\n"), false),
        ];
        for (name, change, expected) in rows {
            assert_eq!(!changed(talk(), change).unheard(&talk().fingerprints()).is_empty(), expected, "{name}");
        }
    }

    #[test]
    fn only_the_latest_record_counts_so_an_edit_that_is_undone_is_heard_again() {
        let edited = changed(talk(), |c| c.issue.body = "30 days".into());
        let acts = [talk(), edited].map(|version| {
            answered(9, None, RoundRecord { heard: Some(version.fingerprints()), ..RoundRecord::default() })
        });
        assert!(talk().unheard(&rounds(&acts).heard(&talk(), None)).issue_edited_at.is_some());
    }

    #[test]
    fn a_round_of_release_1_has_heard_what_was_there_by_its_times() {
        let by_release_1 = [answered(9, Some(5), RoundRecord::default())];
        for (name, acts, began, is_issue_edited_since, expected) in [
            ("all answered", &by_release_1[..], 1, false, (false, 0)),
            ("a remark is not", &[], 1, false, (false, 1)),
            ("the issue's comment came after the claim", &by_release_1[..], -1, false, (false, 1)),
            ("the issue was edited", &by_release_1[..], 1, true, (true, 0)),
        ] {
            let round = Unrecorded { began_at: at(began), is_issue_edited_since };
            let unheard = talk().unheard(&rounds(acts).heard(&talk(), Some(round)));
            assert_eq!((unheard.issue_edited_at.is_some(), unheard.entries.len()), expected, "{name}");
        }
    }

    #[test]
    fn a_burst_ends_with_a_quiet_moment_or_after_two_minutes() {
        for (seconds, now, expected) in
            [([0, 5], 7, Some(8)), ([0, 5], 15, None), ([0, 118], 119, Some(1)), ([0, 118], 120, None)]
        {
            let said = conversation(&seconds.map(|second| (second, ON_PULL, "More.")));
            let unheard = said.unheard(&conversation(&[]).fingerprints());
            assert_eq!(unheard.rest_of_burst(at(now)).map(|rest| rest.as_secs()), expected, "{seconds:?} at {now}");
        }
    }

    #[test]
    fn an_aside_holds_the_merge_unless_it_is_older_than_the_work() {
        let claimed = discussion(vec![claim_comment(1, "me", LeaseState::Released)]);
        for (second, on, expected) in [(-5, ON_ISSUE, None), (1, ON_ISSUE, Some(at(1))), (7, ON_PULL, Some(at(7)))] {
            let said = conversation(&[(second, on, "@bob, look.")]);
            assert_eq!(rounds(&[]).wait_since(&said, &claimed), expected, "at {second}");
        }
    }
}
