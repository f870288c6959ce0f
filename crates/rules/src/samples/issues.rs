//! Issues, and what is said and done on them.

use super::{at, key, me};
use crate::lease::discussion::{Discussion, Thread};
use crate::lease::election::{Lease, Leases};
use crate::model::*;

/// `copilot` is the coding agent, `bot` is any other bot, and everybody else is a person.
pub fn actor(login: &str) -> Actor {
    let kind = match login {
        "copilot" => ActorKind::Copilot,
        "bot" => ActorKind::Bot,
        _ => ActorKind::Person,
    };
    Actor { login: Login::new(login), kind }
}

/// Open, free, and labelled for the sample queue.
pub fn issue() -> Issue {
    Issue {
        number: IssueNumber(1),
        kind: IssueKind::Issue,
        title: "Mend the widget".into(),
        author: Some(Login::new("ann")),
        labels: vec![Label::new("agent")],
        assignees: Vec::new(),
        comment_count: 0,
        is_open: true,
        is_locked: false,
        has_open_blocker: Some(false),
        has_open_sub_issues: false,
        created_at: at(0),
        updated_at: Some(at(0)),
        closed_at: None,
        body_digest: None,
        is_unreadable: false,
    }
}

impl Issue {
    pub(crate) fn label(&mut self, name: &str) {
        self.labels.push(Label::new(name));
    }

    pub(crate) fn assign(&mut self, login: &str) {
        self.assignees.push(actor(login));
    }
}

pub fn full(summary: Issue) -> FullIssue {
    FullIssue { summary, body: "It wobbles.".into(), url: String::new() }
}

pub fn comment(id: i64, by: &str, body: impl ToString) -> Comment {
    let (author, body) = (Some(actor(by)), body.to_string());
    Comment { id: CommentId(id), author, body, created_at: at(0), updated_at: at(0), url: String::new() }
}

pub fn event(second: i64, by: &str, kind: EventKind) -> Event {
    Event { at: at(second), actor: Some(actor(by)), kind }
}

pub fn labeled(second: i64, label: &str) -> Event {
    event(second, "ann", EventKind::Labeled(Label::new(label)))
}

pub fn unlabeled(second: i64, label: &str) -> Event {
    event(second, "ann", EventKind::Unlabeled(Label::new(label)))
}

pub fn reopened(second: i64) -> Event {
    event(second, "ann", EventKind::Reopened)
}

pub fn renamed(by: &str, from: &str, to: &str) -> Event {
    event(0, by, EventKind::Renamed { from: from.into(), to: to.into() })
}

pub fn said(second: i64, by: &str, body: impl ToString) -> Event {
    event(second, by, EventKind::Commented { id: None, body: body.to_string(), is_edited: false })
}

/// For an hour, under the nonce `by`.
pub fn lease(by: &str, state: LeaseState) -> Lease {
    let marker = ClaimMarker {
        release: None,
        word_rounds: None,
        handed_in: None,
        nonce: Nonce::new(by),
        generation: 1,
        lease: 3600,
        state,
        attempts: 0,
        renewals: 0,
        assigned_before: false,
        used: None,
        earlier: Vec::new(),
        models: Default::default(),
    };
    Lease { comment: CommentId(1), author: Login::new(by), created_at: at(0), updated_at: at(0), marker }
}

pub fn leases(all: Vec<Lease>, second: i64) -> Leases {
    Leases { all, now: at(second) }
}

pub fn claim_comment(id: i64, by: &str, state: LeaseState) -> Comment {
    comment(id, by, Marker::Claim(lease(by, state).marker))
}

pub fn handoff_comment(id: i64, by: &str, action: Action, pr: Option<PullNumber>) -> Comment {
    comment(
        id,
        by,
        Marker::Handoff { id: Nonce::new(id.to_string()), action, pr, out_of_attempts: false, waits_for: None },
    )
}

/// `me` and `ann` have write access.
pub fn discussion(comments: Vec<Comment>) -> Discussion {
    Discussion::new(comments, me(), &[me(), Login::new("ann")], at(0))
}

pub fn thread(assignees: &[&str], comments: Vec<Comment>) -> Thread {
    let issue = Issue { assignees: assignees.iter().map(|login| actor(login)).collect(), ..issue() };
    Thread { key: key(1), issue: full(issue), discussion: discussion(comments) }
}
