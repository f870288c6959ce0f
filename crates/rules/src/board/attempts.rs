//! An issue's claims as a story: which attempt each belongs to, and which came to nothing.

use crate::lease::election::Lease;
use crate::model::LeaseState;

/// One claim on an issue, with the attempt that it belongs to.
pub struct NumberedClaim<'a> {
    pub lease: &'a Lease,
    /// The attempt's number, from 1. A fix round or a review goes on with the attempt that opened the pull request.
    pub attempt: u32,
    /// How many attempts came to nothing under this claim. One that is the last allowed counts as a pause instead.
    pub failures: u32,
}

/// The cap on one claim's failures, far above any `max_attempts`. A forged count must not flatten a chart.
const MOST_FAILURES: u32 = 100;

/// Numbers the attempts in one issue's claims. The result has each claim once, oldest first.
pub fn numbered_claims(leases: &[Lease]) -> Vec<NumberedClaim<'_>> {
    let claims = latest_comment_of_each(leases);
    let mut numbered_claims = Vec::new();
    let mut attempt = 1;
    let mut counted_before = 0;
    for (place, &lease) in claims.iter().enumerate() {
        let was_taken_over = claims[place..].iter().any(|later| later.marker.generation > lease.marker.generation);
        let was_abandoned = lease.marker.state == LeaseState::Held && was_taken_over;
        let counted = lease.marker.attempts.saturating_add(was_abandoned.into());
        let failures = counted.saturating_sub(counted_before).min(MOST_FAILURES);
        numbered_claims.push(NumberedClaim { lease, attempt, failures });
        attempt += failures;
        counted_before = counted;
    }
    numbered_claims
}

/// The latest comment of each claim, oldest claim first. A claim that has lapsed and bid again has two comments.
fn latest_comment_of_each(leases: &[Lease]) -> Vec<&Lease> {
    let mut claims: Vec<&Lease> = Vec::new();
    for lease in leases {
        match claims.iter_mut().find(|known| known.is(&lease.marker.nonce)) {
            Some(known) if known.updated_at <= lease.updated_at => *known = lease,
            Some(_) => {}
            None => claims.push(lease),
        }
    }
    claims.sort_by_key(|lease| (lease.marker.generation, lease.comment));
    claims
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::LeaseState::{Held, Released, Stopped};
    use crate::samples::lease;

    #[test]
    fn only_a_failure_starts_a_new_attempt() {
        // Each claim's state and count of attempts, then its attempt's number and its failures.
        for story in [
            &[(Held, 0, 1, 0)][..],
            &[(Released, 0, 1, 0), (Released, 0, 1, 0)],
            &[(Released, 1, 1, 1), (Released, 2, 2, 1), (Held, 2, 3, 0)],
            &[(Held, 0, 1, 1), (Released, 0, 2, 0)],
            &[(Released, 1, 1, 1), (Stopped, 1, 2, 0), (Held, 0, 2, 0)],
            &[(Released, u32::MAX, 1, 100), (Held, u32::MAX, 101, 0)],
        ] {
            let mut leases = Vec::new();
            for (generation, &(state, attempts, ..)) in (1..).zip(story) {
                let mut claim = lease(&generation.to_string(), state);
                claim.marker.generation = generation;
                claim.marker.attempts = attempts;
                leases.extend([claim.clone(), claim]);
            }
            let found: Vec<_> = numbered_claims(&leases).iter().map(|one| (one.attempt, one.failures)).collect();
            let expected: Vec<_> = story.iter().map(|&(.., attempt, failures)| (attempt, failures)).collect();
            assert_eq!(found, expected, "{story:?}");
        }
    }
}
