//! What a holder concludes when it looks at its own issue.

use std::fmt::{self, Display};

use super::election::{Lease, Leases};
use crate::model::{Claim, ClaimMarker, Issue, LeaseState, Login};
use crate::settings::Queue;

/// Whether our handoff has begun to change labels, so that a change there is no sign of a person.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Labels {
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

pub fn standing<'a>(claim: &Claim, queue: &Queue, issue: &Issue, leases: &'a Leases, labels: Labels) -> Standing<'a> {
    let was_released = leases.of(&claim.nonce).any(|lease| lease.marker.state == LeaseState::Released);
    if labels == Labels::OursToChange && was_released {
        return Standing::HandedOff;
    }
    if let Some(ousted) = ousted_by_comment(claim, leases) {
        return Standing::Lost(ousted);
    }
    if labels == Labels::Untouched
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
