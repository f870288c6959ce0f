//! Whether a handoff is allowed, whether it is a repeat, and what it does to the issue.

use jiff::Timestamp;

use crate::access::Target;
use crate::error::{Code, Error, Result};
use crate::lease::discussion::Thread;
use crate::lease::election::Lease;
use crate::model::{Action, Caller, Handoff, Issue, IssueKey, Login, Marker, Session, Write};
use crate::settings::Queue;
use crate::wording::Ending;

/// An agent whose issue was closed under it may still post its summary, as a handoff without a claim. This is for an
/// agent that has no other claim.
pub fn closed_under<'a>(claimant: &'a Session, target: &Target) -> Option<&'a IssueKey> {
    let loss = claimant.lost.as_ref()?;
    if loss.was_closed && target.fits(&loss.issue, None) { Some(&loss.issue) } else { None }
}

/// With `allow_close` off, only a merge or a person closes an issue.
pub fn leaves_closing_to_others(action: Action, queue: &Queue, caller: &Caller) -> bool {
    action == Action::Close && !queue.allow_close && *caller != Caller::Person
}

/// A model that has just handed an issue off may call again, in the same words or in others. With no number, it then
/// means that issue and no other. `last_digest` is of the handoff that was stored for it.
pub fn is_about_last_handoff(caller: &Session, last_digest: Option<&str>, ending: &Ending<'_>) -> bool {
    let is_same_turn = caller.handed_off_this_turn && !caller.id.is_anonymous();
    is_same_turn || last_digest == Some(&ending.digest())
}

/// A model that repeats a `close` may well reword it. But an issue that was reopened needs a new one.
pub fn is_repeat(earlier: &Write, ending: &Ending<'_>, issue: &Issue) -> bool {
    if ending.action != Action::Close {
        return earlier.record.digest == ending.digest();
    }
    matches!(earlier.record.marker, Marker::Handoff { action: Action::Close, .. }) && !issue.is_open
}

/// With no claim, only an issue that is assigned to the token's user and that nobody holds may be handed off.
pub fn check_allowed_without_claim(thread: &Thread) -> Result<()> {
    let Thread { key, issue, discussion } = thread;
    if issue.is_pull_request() {
        return Err(not_an_issue(key));
    }
    let problem = match discussion.leases.holder() {
        Some(holder) => format!("another worker ({}) holds {key}", holder.author),
        None if issue.is_assigned_to(&discussion.me) => return Ok(()),
        None => format!("{key} is not claimed here, nor assigned to {}", discussion.me),
    };
    Err(Error::new(Code::NoClaim, problem).hint("Hand off only an issue that issue_claim gave you."))
}

pub fn not_an_issue(issue: &IssueKey) -> Error {
    Error::new(Code::InvalidArgument, format!("{issue} is a pull request, not an issue"))
        .hint("Give the number of the issue that it belongs to.")
}

/// A pull request that ended before the claim began cannot hold the claim's work, yet its merge would close the issue
/// at once. `seconds_held` is `None` where there is no claim. `now` is on the forge's clock.
pub fn ended_before_claim(pull: &Issue, seconds_held: Option<i64>, now: Timestamp) -> bool {
    match (pull.closed_at, seconds_held) {
        (None, _) => false,
        (Some(_), None) => true,
        // Both spans are cut to the second, so they may differ by one.
        (Some(closed_at), Some(seconds_held)) => now.duration_since(closed_at).as_secs() > seconds_held + 1,
    }
}

/// Letting go must work even on an issue that takes no more comments.
pub fn may_go_without_comment(action: Action, issue: &Issue) -> bool {
    matches!(action, Action::Release | Action::Block) || !issue.is_open
}

/// Who is unassigned by a handoff. `lease` is ours, where one stands.
pub fn assignees_leaving(handoff: &Handoff, thread: &Thread, lease: Option<&Lease>) -> Vec<Login> {
    if matches!(handoff.action, Action::Close | Action::Review) {
        return Vec::new();
    }
    let person_assigned_us = lease.is_some_and(|lease| lease.marker.assigned_before);
    let we_stay = person_assigned_us && handoff.action != Action::Reassign;
    let mut leaving = workers_assigned(thread, we_stay);
    leaving.retain(|login| Some(login) != handoff.assignee.as_ref());
    leaving
}

/// Who is unassigned by `release --force`.
pub fn assignees_forced_out(thread: &Thread) -> Vec<Login> {
    workers_assigned(thread, thread.discussion.leases.was_assigned_before(&thread.discussion.me))
}

/// Other workers count too: a rival that saw our claim too late has assigned itself, and writes nothing once it knows.
fn workers_assigned(thread: &Thread, we_stay: bool) -> Vec<Login> {
    let other_workers = thread.discussion.leases.assignees_to_remove();
    let mut logins = Vec::new();
    for login in thread.issue.assignees() {
        let is_leaving = if *login == thread.discussion.me { !we_stay } else { other_workers.contains(login) };
        if is_leaving {
            logins.push(login.clone());
        }
    }
    logins
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn only_a_closed_issue_takes_a_handoff_after_its_claim_was_lost() {
        for (name, was_closed, typed, expected) in [
            ("closed", true, "", Some(&key(1))),
            ("closed, and named", true, "1", Some(&key(1))),
            ("another is named", true, "2", None),
            ("lost in another way", false, "", None),
        ] {
            let claimant = Session { lost: Some(Loss { was_closed, ..Loss::new(&key(1), "") }), ..session("chat") };
            let target = Target { issue: IssueRef::parse(typed), queue: None };
            assert_eq!(closed_under(&claimant, &target), expected, "{name}");
        }
    }

    #[test]
    fn allow_close_binds_agents_and_not_people() {
        for (name, action, allow_close, caller, expected) in [
            ("on", Action::Close, true, caller("chat"), false),
            ("off", Action::Close, false, caller("chat"), true),
            ("off, for a person", Action::Close, false, Caller::Person, false),
            ("off, for a release", Action::Release, false, caller("chat"), false),
        ] {
            assert_eq!(
                leaves_closing_to_others(action, &Queue { allow_close, ..queue() }, &caller),
                expected,
                "{name}"
            );
        }
    }

    #[test]
    fn a_call_means_the_last_handoff_in_the_same_turn_or_in_the_same_words() {
        let last = Ending::new(Action::Close, "Done").digest();
        for (name, id, handed_off_this_turn, summary, expected) in [
            ("same turn", "chat", true, "Finished", true),
            ("same words", "chat", false, " Done ", true),
            ("neither", "chat", false, "Finished", false),
            ("no session, so no turn", "", true, "Finished", false),
        ] {
            let caller = Session { handed_off_this_turn, ..session(id) };
            let ending = Ending::new(Action::Close, summary);
            assert_eq!(is_about_last_handoff(&caller, Some(&last), &ending), expected, "{name}");
        }
    }

    #[test]
    fn a_close_repeats_while_the_issue_is_closed_and_other_handoffs_by_their_words() {
        use Action::{Close, Release};
        for (name, earlier, action, summary, is_open, expected) in [
            ("a reworded close", Close, Close, "Finished", false, true),
            ("reopened", Close, Close, "Done", true, false),
            ("a close after a release", Release, Close, "Done", false, false),
            ("the same release", Release, Release, "Done", true, true),
            ("a reworded release", Release, Release, "Finished", true, false),
        ] {
            let record = WriteRecord {
                purpose: Purpose::Handoff(plan(earlier, None)),
                queue: "default".into(),
                claim: None,
                session: SessionId::default(),
                asked_by: None,
                digest: Ending::new(earlier, "Done").digest(),
                text: None,
                marker: Marker::Handoff {
                    id: Nonce::new("a"),
                    action: earlier,
                    pr: None,
                    out_of_attempts: false,
                    waits_for: None,
                },
                tried_at: None,
                url: None,
            };
            let write = Write { id: 1, issue: key(1), record, done_at: None, recheck_at: None };
            assert_eq!(
                is_repeat(&write, &Ending::new(action, summary), &Issue { is_open, ..issue() }),
                expected,
                "{name}"
            );
        }
    }

    #[test]
    fn with_no_claim_only_an_issue_that_is_ours_and_not_held_is_handed_off() {
        let a_pull = changed(thread(&["me"], vec![]), |thread| thread.issue.summary.kind = pull().as_issue.kind);
        for (name, thread, expected) in [
            ("assigned to us", thread(&["me"], vec![]), Ok(())),
            ("somebody else's", thread(&["ann"], vec![]), Err(Code::NoClaim)),
            ("held", thread(&["me"], vec![claim_comment(1, "ann", LeaseState::Held)]), Err(Code::NoClaim)),
            ("a pull request", a_pull, Err(Code::InvalidArgument)),
        ] {
            assert_eq!(check_allowed_without_claim(&thread).map_err(|error| error.code), expected, "{name}");
        }
    }

    #[test]
    fn a_pull_request_that_ended_before_the_claim_cannot_hold_its_work() {
        for (name, closed_at, seconds_held, expected) in [
            ("open", None, None, false),
            ("ended, and no claim", Some(50), None, true),
            ("during the claim", Some(50), Some(100), false),
            ("a second of slack for the clocks", Some(-1), Some(100), false),
            ("before the claim", Some(-2), Some(100), true),
        ] {
            let pull = Issue { closed_at: closed_at.map(at), ..pull().as_issue };
            assert_eq!(ended_before_claim(&pull, seconds_held, at(100)), expected, "{name}");
        }
    }

    #[test]
    fn an_open_issue_that_takes_no_comments_can_only_be_let_go() {
        for (action, is_open, expected) in [
            (Action::Release, true, true),
            (Action::Block, true, true),
            (Action::Close, true, false),
            (Action::Review, true, false),
            (Action::Reassign, true, false),
            (Action::Close, false, true),
        ] {
            assert_eq!(
                may_go_without_comment(action, &Issue { is_open, ..issue() }),
                expected,
                "{action:?}, open: {is_open}"
            );
        }
    }

    fn plan(action: Action, assignee: Option<&str>) -> Handoff {
        Handoff { action, assignee: assignee.map(Login::new), tokens: Tokens::default(), attempts: 0 }
    }

    #[test]
    fn a_handoff_unassigns_workers_and_never_people() {
        // `ann` is a rival worker that assigned itself, and `bob` is a person.
        let thread = thread(&["me", "ann", "bob"], vec![claim_comment(2, "ann", LeaseState::Beaten)]);
        for (name, plan, assigned_before, expected) in [
            ("close", plan(Action::Close, None), false, vec![]),
            ("review", plan(Action::Review, None), false, vec![]),
            ("release", plan(Action::Release, None), false, vec!["me", "ann"]),
            ("block", plan(Action::Block, None), false, vec!["me", "ann"]),
            ("a person assigned us", plan(Action::Release, None), true, vec!["ann"]),
            ("reassign all the same", plan(Action::Reassign, Some("bob")), true, vec!["me", "ann"]),
            ("reassign to the rival", plan(Action::Reassign, Some("ann")), false, vec!["me"]),
        ] {
            let ours = changed(lease("me", LeaseState::Held), |lease| lease.marker.assigned_before = assigned_before);
            let leaving = assignees_leaving(&plan, &thread, Some(&ours));
            assert_eq!(leaving.iter().map(Login::as_str).collect::<Vec<_>>(), expected, "{name}");
        }
    }

    #[test]
    fn a_forced_release_leaves_an_assignment_that_a_person_made() {
        for (name, by, assigned_before, expected) in [
            ("our claim", "me", false, vec!["me"]),
            ("a person assigned us", "me", true, vec![]),
            ("another worker's claim", "ann", false, vec!["ann"]),
            ("a person assigned that worker", "ann", true, vec![]),
        ] {
            let marker = Marker::Claim(ClaimMarker { assigned_before, ..lease(by, LeaseState::Held).marker });
            let leaving = assignees_forced_out(&thread(&[by, "bob"], vec![comment(1, by, marker)]));
            assert_eq!(leaving.iter().map(Login::as_str).collect::<Vec<_>>(), expected, "{name}");
        }
    }
}
