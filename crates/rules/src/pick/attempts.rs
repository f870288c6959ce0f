//! When to stop trying an issue with nobody watching. The count is kept in the claim marker, so machines share it.

use crate::lease::election::Leases;
use crate::model::{Action, Claim, Event, Issue, Session};
use crate::settings::Queue;
use crate::wording;

/// `counted` is what [`Leases::attempts`] gives. A person who unpauses the issue starts the count again.
pub fn attempts_since_unpausing(counted: u32, leases: &Leases, timeline: &[Event], queue: &Queue) -> u32 {
    let Some(last_claim) = leases.leader() else { return 0 };
    let mut unpausings = timeline.iter().filter(|event| event.removes_label(&queue.paused_label));
    if unpausings.any(|event| event.at > last_claim.created_at) { 0 } else { counted }
}

/// Whether a cron run that ended without a handoff has used an attempt. An outage is not the issue's fault.
pub fn is_failed_attempt(run: &Session) -> bool {
    !run.id.is_next_run() && !run.met_outage && !run.provider_failed
}

/// The handoff with which the plugin ends a claim that the next run may not resume.
#[derive(Debug, PartialEq)]
pub struct NoResume {
    pub action: Action,
    pub summary: String,
}

/// `None` if, trust aside, a run may go on with the claim.
pub fn objection_to_resuming(claim: &Claim, issue: &Issue, queue: &Queue) -> Option<NoResume> {
    if !issue.is_open {
        return Some(NoResume { action: Action::Close, summary: wording::CLOSED_MEANWHILE.to_owned() });
    }
    if claim.attempts >= queue.max_attempts {
        let summary = wording::out_of_attempts(claim.attempts, &queue.paused_label);
        return Some(NoResume { action: Action::Block, summary });
    }
    None
}
