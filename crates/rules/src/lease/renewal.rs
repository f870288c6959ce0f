//! When a holder looks at its issue again, and when it renews its lease.

use jiff::{SignedDuration, Timestamp};

use super::discussion::Discussion;
use super::election::Lease;
use crate::model::Claim;
use crate::settings::Queue;
use crate::wording;

/// How long a look stays good enough for a note or a progress line.
const FRESH: SignedDuration = SignedDuration::from_secs(60);
/// While the forge is down, a hook tries to renew at most this often, since each try holds up a model call.
const RENEWAL_RETRY: SignedDuration = SignedDuration::from_secs(60);

/// Records that the forge has just shown `lease` as ours. Its clock and ours may differ, so only the time that is left
/// carries over.
pub fn note_lease(claim: &mut Claim, lease: &Lease, forge_now: Timestamp, now: Timestamp) {
    let length = SignedDuration::from_secs(lease.marker.lease.into());
    claim.comment = Some(lease.comment);
    claim.looked_at = now;
    claim.expires_at = now + lease.ends_at().duration_since(forge_now);
    claim.renew_at = claim.expires_at - length * 2 / 3;
}

/// Whether the last look will do for a write that is no handoff.
pub fn is_look_fresh(claim: &Claim, now: Timestamp) -> bool {
    let is_recent = (claim.looked_at..claim.looked_at + FRESH).contains(&now);
    is_recent && now < claim.renew_at && now < claim.expires_at
}

/// Whether a hook should look at the issue now. Nobody watches an unattended run, and it may make no tool call of ours
/// for an hour. So it looks every minute for a person's "stop".
pub fn is_check_due(claim: &Claim, now: Timestamp) -> bool {
    let last_try = claim.looked_at.max(claim.record.tried_at.unwrap_or_default());
    now >= claim.renew_at || claim.is_unattended() && now >= last_try + FRESH
}

/// Whether the claim comment is due to be edited: to renew the lease, or because it is out of date.
pub fn needs_edit(claim: &Claim, lease: &Lease, discussion: &Discussion, now: Timestamp) -> bool {
    let text = wording::claim(claim.status.as_ref());
    let comment = discussion.comments.iter().find(|comment| comment.id == lease.comment);
    let shows_status = comment.is_some_and(|comment| comment.body.starts_with(text.as_str()));
    now >= claim.renew_at || lease.marker.attempts != claim.attempts || !shows_status
}

/// After a hook has tried to check the claim, whether or not it worked.
pub fn put_off_next_try(claim: &mut Claim, queue: &Queue, now: Timestamp) {
    let pause = RENEWAL_RETRY.min(SignedDuration::from_secs(queue.lease_seconds.into()) / 6);
    claim.renew_at = claim.renew_at.max(now + pause);
    claim.record.tried_at = Some(now);
}
