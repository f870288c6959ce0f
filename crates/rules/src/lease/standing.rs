//! What a holder concludes when it looks at its own issue.

use std::fmt::{self, Display};

use super::election::{Lease, Leases};
use crate::model::{Claim, ClaimMarker, Issue, LeaseState, Login};
use crate::settings::Queue;

/// Whether our handoff has begun to change labels, so that a change there is no sign of a person.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LabelChanges {
    Untouched,
    OursToChange,
}

#[derive(Debug)]
pub enum Standing<'a> {
    Holds(&'a Lease),
    /// The lease ran out or its comment is gone, and nobody else has claimed: we may claim again.
    Lapsed,
    /// Our handoff got all the way through, though we never heard so.
    HandedOff,
    Lost(Ousted),
}

#[derive(Debug, PartialEq)]
pub enum Ousted {
    By(Login),
    Released,
    Paused,
    LabelRemoved,
    Closed,
    QueueLabelRemoved,
}

impl Display for Ousted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::By(login) => write!(f, "another worker ({login}) has claimed or released it"),
            Self::Released => write!(f, "it was released by hand"),
            Self::Paused => write!(f, "a person paused it"),
            Self::LabelRemoved => write!(f, "a person removed the in-progress label"),
            Self::Closed => write!(f, "it was closed"),
            Self::QueueLabelRemoved => write!(f, "a person took it out of the queue"),
        }
    }
}

impl Ousted {
    /// How our claim comment ends, so that the next worker can tell what was left behind and how many attempts count.
    pub fn last_marker(&self, claim: &Claim, lease: &Lease) -> ClaimMarker {
        let state = match self {
            // The in-progress label stays, or may stay, and the next worker must not take it for a person's.
            Self::Paused | Self::QueueLabelRemoved | Self::Closed => LeaseState::Stopped,
            Self::By(_) => LeaseState::Beaten,
            Self::Released | Self::LabelRemoved => LeaseState::Lost,
        };
        let attempts = if *self == Self::Paused { 0 } else { claim.attempts };
        ClaimMarker { state, attempts, ..lease.marker.clone() }
    }
}

pub fn standing<'a>(
    claim: &Claim,
    queue: &Queue,
    issue: &Issue,
    leases: &'a Leases,
    labels: LabelChanges,
) -> Standing<'a> {
    let was_released = leases.of(&claim.nonce).any(|lease| lease.marker.state == LeaseState::Released);
    if labels == LabelChanges::OursToChange && was_released {
        return Standing::HandedOff;
    }
    if let Some(ousted) = ousted_by_comment(claim, leases) {
        return Standing::Lost(ousted);
    }
    if labels == LabelChanges::Untouched
        && let Some(ousted) = ousted_by_person(claim, queue, issue)
    {
        return Standing::Lost(ousted);
    }
    match leases.leader() {
        // A comment of ours that we never saw win is only a bid.
        Some(lease) if Some(lease.comment) == claim.comment && lease.is_current(leases.now) => Standing::Holds(lease),
        _ => Standing::Lapsed,
    }
}

fn ousted_by_comment(claim: &Claim, leases: &Leases) -> Option<Ousted> {
    let leader = leases.leader()?;
    if leader.is(&claim.nonce) {
        return if leader.marker.state == LeaseState::Held { None } else { Some(Ousted::Released) };
    }
    let outranks_our_comment = leases.of(&claim.nonce).next().is_some();
    // If our comment was deleted, an older claim or a beaten rival leads. Neither has taken the issue from us.
    let has_given_way = matches!(leader.marker.state, LeaseState::Beaten | LeaseState::Lost);
    let came_after_us = Some(leader.comment) > claim.comment && !has_given_way;
    if outranks_our_comment || came_after_us || leader.blocks(leases.now) {
        return Some(Ousted::By(leader.author.clone()));
    }
    None
}

fn ousted_by_person(claim: &Claim, queue: &Queue, issue: &Issue) -> Option<Ousted> {
    if !issue.is_open {
        // With no agent to stop, the claim ends with a handoff, which tidies up.
        if claim.is_being_worked() { Some(Ousted::Closed) } else { None }
    } else if issue.has_label(&queue.paused_label) {
        Some(Ousted::Paused)
    } else if !issue.has_label(claim.in_progress_label(queue)) {
        Some(Ousted::LabelRemoved)
    } else if claim.is_unattended() && has_left_queue(claim, queue, issue) {
        Some(Ousted::QueueLabelRemoved)
    } else {
        None
    }
}

/// The queue's present labels count too, since its label may have been renamed.
fn has_left_queue(claim: &Claim, queue: &Queue, issue: &Issue) -> bool {
    let labels_when_claimed = claim.record.queue_labels.as_ref().unwrap_or(&queue.filter.labels);
    !issue.has_all_labels(labels_when_claimed) && !issue.has_all_labels(&queue.filter.labels)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    /// A cron run holds #1, and looks at it ten seconds into its lease.
    struct Look {
        claim: Claim,
        issue: Issue,
        leases: Leases,
        labels: LabelChanges,
    }

    fn rival(look: &mut Look, generation: u32, state: LeaseState) {
        let mut rival = Lease { comment: CommentId(2), ..lease("ann", state) };
        rival.marker.generation = generation;
        look.leases.all.push(rival);
    }

    fn leave_queue(look: &mut Look) {
        look.issue.labels.remove(0);
    }

    fn verdict(look: &Look) -> String {
        match standing(&look.claim, &queue(), &look.issue, &look.leases, look.labels) {
            Standing::Holds(_) => "holds".into(),
            Standing::Lost(Ousted::By(login)) => format!("lost to {login}"),
            Standing::Lost(ousted) => format!("{ousted:?}"),
            other => format!("{other:?}"),
        }
    }

    #[test]
    fn a_holder_goes_on_only_while_no_rival_and_no_person_says_otherwise() {
        let rows: &[Row<Look, &str>] = &[
            ("nothing has changed", |_| {}, "holds"),
            ("the lease's last second", |look| look.leases.now = at(HOUR), "holds"),
            ("a second later", |look| look.leases.now = at(HOUR + 1), "Lapsed"),
            ("our comment was deleted", |look| look.leases.all.clear(), "Lapsed"),
            ("a bid that we never saw win", |look| look.claim.comment = None, "Lapsed"),
            ("a later bid of our round", |look| rival(look, 1, LeaseState::Held), "holds"),
            ("a takeover", |look| rival(look, 2, LeaseState::Held), "lost to ann"),
            ("a forced release", |look| rival(look, 2, LeaseState::Released), "lost to ann"),
            ("our lease was ended", |look| look.leases.all[0].marker.state = LeaseState::Released, "Released"),
            ("paused", |look| look.issue.label(PAUSED), "Paused"),
            ("no in-progress label", |look| look.issue.labels.truncate(1), "LabelRemoved"),
            ("closed", |look| look.issue.is_open = false, "Closed"),
            ("out of the queue", leave_queue, "QueueLabelRemoved"),
            (
                "out of the queue, held by a chat",
                |look| {
                    leave_queue(look);
                    look.claim.session = Some(SessionId::new("chat"));
                },
                "holds",
            ),
            (
                "never in the queue",
                |look| {
                    leave_queue(look);
                    look.claim.record.queue_labels = Some(Vec::new());
                },
                "holds",
            ),
            (
                "closed between two runs",
                |look| {
                    look.issue.is_open = false;
                    look.claim.session = Some(SessionId::next_run_of("job"));
                },
                "holds",
            ),
            (
                "paused by our own handoff",
                |look| {
                    look.issue.label(PAUSED);
                    look.labels = LabelChanges::OursToChange;
                },
                "holds",
            ),
            (
                "released by our own handoff",
                |look| {
                    look.leases.all[0].marker.state = LeaseState::Released;
                    look.labels = LabelChanges::OursToChange;
                },
                "HandedOff",
            ),
        ];
        for (name, change, expected) in rows {
            let look = Look {
                claim: claim(1, "cron_job_1_1"),
                issue: changed(issue(), |issue| issue.label("in-progress")),
                leases: leases(vec![lease("me", LeaseState::Held)], 10),
                labels: LabelChanges::Untouched,
            };
            assert_eq!(verdict(&changed(look, change)), *expected, "{name}");
        }
    }
}
