//! All that trusted people have written on an issue and on its pull requests. `docs/reference/conversation.md` is its
//! manual.
//!
//! [`reading`] says what one comment is, and [`command`] parses a command. [`hearing`] compares the conversation with
//! what an agent was given, [`steering`] decides what commands and replies do, and [`inbox`] which issues to read.

pub mod command;
pub mod hearing;
pub mod inbox;
pub mod links;
pub mod reading;
pub mod steering;

use jiff::Timestamp;

use self::command::Verb;
use crate::change::CommentTarget;
use crate::model::{CommentId, FileLine, FullIssue, Login, Marker, PullNumber, TextId};

/// An issue's conversation at one moment. It holds no stranger's words.
#[derive(Clone, Debug)]
pub struct Conversation {
    pub issue: FullIssue,
    /// The issue's pull requests, oldest first. One by a stranger has no title and no body here.
    pub pulls: Vec<FullIssue>,
    /// Oldest first.
    pub entries: Vec<Entry>,
    /// The commands of people with write access, oldest first.
    pub commands: Vec<Command>,
    /// The comments in which such people have tried a command that does not exist.
    pub unknown_commands: Vec<(CommentTarget, CommentId)>,
    /// How many comments are left out because their authors are not trusted.
    pub strangers_comments: usize,
}

/// One comment, one review's text, or one comment on a line.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub id: TextId,
    pub on: CommentTarget,
    pub author: Option<Login>,
    pub created_at: Timestamp,
    /// When it got its present text.
    pub at: Timestamp,
    pub place: Option<FileLine>,
    /// As people see it, and without a command's line.
    pub text: String,
    pub kind: EntryKind,
}

/// What an entry means for the work.
#[derive(Clone, Debug, PartialEq)]
pub enum EntryKind {
    /// Words that an agent must hear.
    Request,
    /// The same, from the outside reporter. A maintainer has approved them.
    Report,
    /// The same, in an approval or below `/hermes merge`. That approval stands if nothing changes.
    WithApproval,
    /// It starts no round, and the merge waits. It is addressed to another person, or is a failed try to command.
    Aside,
    /// A courtesy or a settled remark, which asks for nothing.
    Background,
    /// A worker has posted it.
    Ours(Marker),
}

/// A command that counts.
#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    pub id: CommentId,
    pub on: CommentTarget,
    pub by: Login,
    pub at: Timestamp,
    pub verb: Verb,
}

impl Entry {
    /// Whether no merge may happen until an agent has been given it.
    pub fn must_be_heard(&self) -> bool {
        matches!(self.kind, EntryKind::Request | EntryKind::Report | EntryKind::WithApproval)
    }
}

impl Conversation {
    /// A conversation with no comments yet.
    pub fn of(issue: FullIssue) -> Self {
        Self {
            issue,
            pulls: Vec::new(),
            entries: Vec::new(),
            commands: Vec::new(),
            unknown_commands: Vec::new(),
            strangers_comments: 0,
        }
    }

    pub fn pull(&self, number: PullNumber) -> Option<&FullIssue> {
        self.pulls.iter().find(|pull| pull.number == number.among_issues())
    }

    pub fn open_pulls(&self) -> impl Iterator<Item = PullNumber> {
        self.pulls.iter().filter(|pull| pull.is_open).map(|pull| PullNumber(pull.number.0))
    }

    /// The pull requests that were closed without a merge.
    pub fn rejected_pulls(&self) -> impl Iterator<Item = PullNumber> {
        self.pulls.iter().filter(|pull| pull.is_rejected_pull()).map(|pull| PullNumber(pull.number.0))
    }

    /// The workers' comments with their markers, oldest first.
    pub fn ours(&self) -> impl DoubleEndedIterator<Item = (&Entry, &Marker)> {
        self.entries.iter().filter_map(|entry| match &entry.kind {
            EntryKind::Ours(marker) => Some((entry, marker)),
            _ => None,
        })
    }

    /// Whether people have said nothing else than in `earlier`. Our own comments do not count.
    pub fn says_the_same_as(&self, earlier: &Self) -> bool {
        let by_people = |entry: &&Entry| !matches!(entry.kind, EntryKind::Ours(_));
        self.commands == earlier.commands
            && self.entries.iter().filter(by_people).eq(earlier.entries.iter().filter(by_people))
    }

    /// Whether a later read of the issue and its pull request shows no edit and no further comment.
    pub fn shows_no_more(&self, issue: &FullIssue, pull: &FullIssue) -> bool {
        let is_same = |earlier: &FullIssue, later: &FullIssue| {
            earlier.title == later.title && earlier.body == later.body && later.comment_count <= earlier.comment_count
        };
        is_same(&self.issue, issue)
            && self.pull(PullNumber(pull.number.0)).is_some_and(|earlier| is_same(earlier, pull))
    }

    /// The latest `/hermes merge` on that pull request or on the issue. One on an earlier pull request means that one.
    pub fn merge_command(&self, pull: PullNumber) -> Option<&Command> {
        let is_for_another = |command: &Command| matches!(command.on, CommentTarget::Pull(other) if other != pull);
        self.commands.iter().rfind(|command| command.verb == Verb::Merge && !is_for_another(command))
    }

    pub fn last_command(&self, verb: Verb) -> Option<&Command> {
        self.commands.iter().rfind(|command| command.verb == verb)
    }
}
