//! The timeline of an issue or of a pull request. Times are cut to the second, so order is by place in the list.

use jiff::Timestamp;

use super::{Actor, CommentId, Label, Login, PullNumber};

#[derive(Clone, Debug)]
pub struct Event {
    /// A commit, a link or an event of another kind may have no time. It then has the start of 1970.
    pub at: Timestamp,
    pub actor: Option<Actor>,
    pub kind: EventKind,
}

#[derive(Clone, Debug, PartialEq)]
pub enum EventKind {
    Labeled(Label),
    Unlabeled(Label),
    Assigned(Actor),
    /// Only GitHub's are read.
    Unassigned,
    Renamed {
        from: String,
        to: String,
    },
    Closed,
    Reopened,
    Commented {
        id: Option<CommentId>,
        body: String,
        is_edited: bool,
    },
    /// Another issue or a pull request names this one, or was connected to it.
    Linked {
        /// The pull request that names it. It may be in another repository.
        by_pull: Option<PullNumber>,
    },
    Committed {
        message: String,
    },
    MarkedReady,
    MadeDraft,
    ReviewRequested {
        reviewer: Login,
    },
    CopilotStarted,
    CopilotFinished,
    CopilotFailed,
    Other,
}

impl Event {
    pub fn is_by(&self, login: &Login) -> bool {
        self.actor.as_ref().is_some_and(|actor| actor.login == *login)
    }

    pub fn is_by_copilot(&self) -> bool {
        self.actor.as_ref().is_some_and(Actor::is_copilot)
    }

    pub fn adds_label(&self, label: &Label) -> bool {
        matches!(&self.kind, EventKind::Labeled(added) if added == label)
    }

    pub fn removes_label(&self, label: &Label) -> bool {
        matches!(&self.kind, EventKind::Unlabeled(removed) if removed == label)
    }
}

/// The place of the last event of this kind.
pub fn last_place(timeline: &[Event], kind: &EventKind) -> Option<usize> {
    timeline.iter().rposition(|event| event.kind == *kind)
}

pub fn last_time_of_rename(timeline: &[Event]) -> Option<Timestamp> {
    timeline.iter().rfind(|event| matches!(event.kind, EventKind::Renamed { .. })).map(|event| event.at)
}

/// The time of the last event of this kind.
pub fn last_time(timeline: &[Event], kind: &EventKind) -> Option<Timestamp> {
    last_place(timeline, kind).map(|place| timeline[place].at)
}
