//! What a holder concludes when it looks at its own issue.

use std::fmt::{self, Display};

use super::election::{Lease, Leases};
use crate::model::{Claim, Issue, LeaseState, Login};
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
}

impl Display for Ousted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::By(login) => write!(f, "another worker ({login}) has claimed or released it"),
            Self::Released => write!(f, "it was released by hand"),
            Self::Paused => write!(f, "a person paused it"),
            Self::LabelRemoved => write!(f, "a person removed the in-progress label"),
        }
    }
}

pub fn standing<'a>(claim: &Claim, queue: &Queue, issue: &Issue, leases: &'a Leases, labels: Labels) -> Standing<'a> {
    let own: Vec<_> = leases.of(&claim.nonce).collect();
    if labels == Labels::OursToChange && own.iter().any(|lease| lease.marker.state == LeaseState::Released) {
        return Standing::HandedOff;
    }
    let leader = leases.leader();
    if let Some(leader) = leader {
        let held = leader.marker.state == LeaseState::Held;
        // With our comment deleted, an older claim or a beaten rival leads, and neither came after us.
        let came_after = Some(leader.comment) > claim.comment
            && !matches!(leader.marker.state, LeaseState::Beaten | LeaseState::Lost);
        let ousts = !own.is_empty() || leader.blocks(leases.now) || came_after;
        match leader.is(&claim.nonce) {
            true if !held => return Standing::Lost(Ousted::Released),
            false if ousts => return Standing::Lost(Ousted::By(leader.author.clone())),
            _ => {}
        }
    }
    if issue.is_open && labels == Labels::Untouched {
        if issue.has_label(&queue.paused_label) {
            return Standing::Lost(Ousted::Paused);
        }
        if !issue.has_label(claim.label.as_ref().unwrap_or(&queue.in_progress_label)) {
            return Standing::Lost(Ousted::LabelRemoved);
        }
    }
    // A comment of ours that we never saw win is only a bid.
    let confirmed = leader.filter(|lease| Some(lease.comment) == claim.comment && lease.is_current(leases.now));
    confirmed.map_or(Standing::Lapsed, Standing::Holds)
}
