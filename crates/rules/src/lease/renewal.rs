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
    let shows_counts = lease.marker.attempts == claim.attempts && lease.marker.word_rounds == claim.record.word_rounds;
    now >= claim.renew_at || !shows_counts || !shows_status
}

/// After a hook has tried to check the claim, whether or not it worked.
pub fn put_off_next_try(claim: &mut Claim, queue: &Queue, now: Timestamp) {
    let pause = RENEWAL_RETRY.min(SignedDuration::from_secs(queue.lease_seconds.into()) / 6);
    claim.renew_at = claim.renew_at.max(now + pause);
    claim.record.tried_at = Some(now);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn a_hook_looks_when_a_renewal_is_due_and_every_minute_for_an_unattended_run() {
        for (name, session, tried_at, now, expected) in [
            ("a chat", "chat", None, HOUR / 3 - 1, false),
            ("a chat, after a third of the lease", "chat", None, HOUR / 3, true),
            ("a run", "cron_job_1_1", None, 59, false),
            ("a run, after a minute", "cron_job_1_1", None, 60, true),
            ("a run whose last try failed", "cron_job_1_1", Some(at(60)), 119, false),
        ] {
            let claim = changed(claim(1, session), |claim| claim.record.tried_at = tried_at);
            assert_eq!(is_check_due(&claim, at(now)), expected, "{name}");
        }
    }

    #[test]
    fn a_look_is_good_for_a_minute_unless_the_clock_went_back() {
        for (now, expected) in [(0, true), (59, true), (60, false), (-1, false)] {
            assert_eq!(is_look_fresh(&claim(1, "chat"), at(now)), expected, "{now}");
        }
    }

    #[test]
    fn a_claim_comment_is_edited_when_it_is_due_or_out_of_date() {
        let shown = wording::claim(None);
        for (name, body, attempts, now, expected) in [
            ("up to date", shown.as_str(), 0, HOUR / 3 - 1, false),
            ("due", shown.as_str(), 0, HOUR / 3, true),
            ("another attempt", shown.as_str(), 1, 0, true),
            ("other words", "Edited.", 0, 0, true),
        ] {
            let claim = Claim { attempts, ..claim(1, "chat") };
            let discussion = discussion(vec![comment(1, "me", body)]);
            assert_eq!(needs_edit(&claim, &lease("me", LeaseState::Held), &discussion, at(now)), expected, "{name}");
        }
    }

    #[test]
    fn a_renewal_that_failed_waits_a_minute_or_a_sixth_of_the_lease() {
        for (name, lease_seconds, now, expected) in [
            ("an hour's lease", 3600, HOUR, HOUR + 60),
            ("a short one", 120, HOUR, HOUR + 20),
            ("not due", 3600, 0, HOUR / 3),
        ] {
            let mut claim = claim(1, "chat");
            put_off_next_try(&mut claim, &Queue { lease_seconds, ..queue() }, at(now));
            assert_eq!(claim.renew_at, at(expected), "{name}");
        }
    }

    #[test]
    fn only_the_time_that_is_left_carries_over_from_the_forges_clock() {
        for our_time in [600, 9000, -9000] {
            let mut claim = claim(1, "chat");
            note_lease(&mut claim, &lease("me", LeaseState::Held), at(600), at(our_time));
            assert_eq!((claim.renew_at, claim.expires_at), (at(our_time + 600), at(our_time + 3000)), "{our_time}");
        }
    }
}
