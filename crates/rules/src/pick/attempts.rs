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

/// The count that a handoff leaves in the claim marker.
#[derive(Debug, PartialEq)]
pub enum AttemptsAfter {
    Used(u32),
    /// This many have failed, and none is left. The handoff becomes a `block`.
    RanOut(u32),
}

/// `asked_by` is the session that called `issue_handoff`, if one did. `used` is the claim's count until now.
pub fn attempts_after_handoff(action: Action, asked_by: Option<&Session>, used: u32, queue: &Queue) -> AttemptsAfter {
    // A paused issue is claimed again only once a person has removed the label, which starts the count again.
    if action == Action::Block {
        return AttemptsAfter::Used(0);
    }
    let gives_up = action == Action::Release && asked_by.is_some_and(|by| by.is_unattended() && !by.met_outage);
    if !gives_up {
        return AttemptsAfter::Used(used);
    }
    let used = used + 1;
    if used < queue.max_attempts { AttemptsAfter::Used(used) } else { AttemptsAfter::RanOut(used) }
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
        let summary = wording::out_of_attempts(claim.attempts, queue);
        return Some(NoResume { action: Action::Block, summary });
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn unpausing_after_the_last_claim_starts_the_count_again() {
        let leases = leases(vec![lease("me", LeaseState::Released)], HOUR);
        for (name, event, expected) in [
            ("unpaused since", unlabeled(1, PAUSED), 0),
            ("unpaused before", unlabeled(-1, PAUSED), 2),
            ("another label", unlabeled(1, "bug"), 2),
        ] {
            assert_eq!(attempts_since_unpausing(2, &leases, &[event], &queue()), expected, "{name}");
        }
    }

    #[test]
    fn an_outage_is_no_attempt() {
        let rows: &[Row<Session, bool>] = &[
            ("it just ended", |_| {}, true),
            ("GitHub failed", |run| run.met_outage = true, false),
            ("the provider failed", |run| run.provider_failed = true, false),
            ("it never began", |run| run.id = SessionId::next_run_of("a"), false),
        ];
        for (name, change, expected) in rows {
            assert_eq!(is_failed_attempt(&changed(session(RUN), change)), *expected, "{name}");
        }
    }

    #[test]
    fn only_an_unattended_release_uses_an_attempt() {
        use AttemptsAfter::{RanOut, Used};
        let after_outage = Session { met_outage: true, ..session(RUN) };
        for (name, action, asked_by, used, expected) in [
            ("cron releases", Action::Release, Some(session(RUN)), 1, Used(2)),
            ("for the last time", Action::Release, Some(session(RUN)), 2, RanOut(3)),
            ("after an outage", Action::Release, Some(after_outage), 2, Used(2)),
            ("a chat releases", Action::Release, Some(session("chat")), 2, Used(2)),
            ("released by hand", Action::Release, None, 2, Used(2)),
            ("cron hands in its work", Action::Review, Some(session(RUN)), 2, Used(2)),
            ("a pause starts the count again", Action::Block, Some(session(RUN)), 2, Used(0)),
        ] {
            assert_eq!(attempts_after_handoff(action, asked_by.as_ref(), used, &queue()), expected, "{name}");
        }
    }

    #[test]
    fn a_claim_is_resumed_while_its_issue_is_open_and_has_attempts_left() {
        for (name, attempts, is_open, expected) in [
            ("one left", 2, true, None),
            ("used up", 3, true, Some(Action::Block)),
            ("closed", 3, false, Some(Action::Close)),
        ] {
            let objection =
                objection_to_resuming(&Claim { attempts, ..claim(1, RUN) }, &Issue { is_open, ..issue() }, &queue());
            assert_eq!(objection.map(|objection| objection.action), expected, "{name}");
        }
    }
}
