//! Claims within one profile: which claim a caller means, whether it may act on it, and who must stop when it is lost.

mod resolve;
pub mod stops;
mod target;

use jiff::{SignedDuration, Timestamp};

pub use self::resolve::resolve;
pub use self::target::{Target, review_queues};
use crate::error::{Code, Error};
use crate::model::{Caller, Claim, IssueKey, Session, SessionId, Stage, Subagent};
use crate::settings::Queue;

/// A session that has been quiet for this long may have its claim taken by another that names the issue.
const IDLE: SignedDuration = SignedDuration::from_mins(10);
const KEEP_AWAY: SignedDuration = SignedDuration::from_mins(30);

/// A claim, with the session that holds it.
pub struct Holding {
    pub claim: Claim,
    pub holder: Session,
    /// The forge keeps failing on the issue, so its job's runs are woken for others.
    pub has_setback: bool,
}

/// Whether the caller made this claim. A subagent that has made none shares those that its parent made.
pub fn is_own(caller: &Caller, claim: &Claim) -> bool {
    if claim.session != Some(caller.session()) {
        return false;
    }
    match caller.subagent() {
        Some(Subagent { claimant: Some(claimant), .. }) => claim.record.subagents.contains(claimant),
        _ => !claim.record.only_subagents,
    }
}

/// The claim that the caller is working on. `of_session` has its session's claims, the latest first.
pub fn current_claim<'a>(caller: &Caller, of_session: &'a [Claim]) -> Option<&'a Claim> {
    let own = of_session.iter().find(|claim| is_own(caller, claim));
    // What a subagent has left unfinished falls to the session, and never to another subagent.
    if caller.subagent().is_some() { own } else { own.or(of_session.first()) }
}

/// The claim that the caller's tokens count toward. With `None` they wait for the rest of the turn to decide.
pub fn billed_claim<'a>(caller: &Caller, of_session: &'a [Claim]) -> Option<&'a Claim> {
    let current = current_claim(caller, of_session);
    match caller.subagent() {
        // One that was started for a claim helps with it. One that was started earlier may be about to claim another.
        Some(subagent @ Subagent { claimant: None, .. }) if current.is_none() => {
            of_session.iter().find(|claim| claim.bound_at < subagent.started_at)
        }
        _ => current,
    }
}

/// Whether a claim of `holder` is the session's own, or may pass to it when it names the issue.
pub fn is_free_for(holder: &Session, session: &SessionId, now: Timestamp) -> bool {
    let is_same_job = holder.id.is_cron() && holder.id.cron_job() == session.cron_job();
    let has_left = holder.ended || now >= holder.active_at + IDLE;
    holder.id == *session || holder.id.is_anonymous() || is_same_job || has_left
}

/// Whether an earlier cron run has left this claim for `run` to resume.
pub fn is_left_for(holding: &Holding, queue: &Queue, run: &SessionId, now: Timestamp) -> bool {
    // A claim with no session was made in order to pause its issue, and that was cut short.
    let is_unattended = holding.claim.session.as_ref().is_none_or(SessionId::is_cron);
    // What the run holds already is one of its own agents' work.
    let is_runs_own = holding.holder.id == *run && !run.is_next_run();
    run.is_cron()
        && is_unattended
        && !is_runs_own
        && holding.claim.queue == queue.name
        && is_free_for(&holding.holder, run, now)
}

/// Makes the claim the caller's, and its session's current one. `latest_other` is when that session last got a claim.
pub fn bind(claim: &mut Claim, caller: &Caller, latest_other: Option<Timestamp>, now: Timestamp) {
    let is_new_to_session = claim.session != Some(caller.session());
    if is_new_to_session {
        claim.record.subagents.clear();
        claim.record.only_subagents = true;
    }
    match caller.subagent() {
        Some(subagent) if claim.record.subagents.contains(&subagent.id) => {}
        Some(subagent) => claim.record.subagents.push(subagent.id.clone()),
        None => claim.record.only_subagents = false,
    }
    // Strictly after the session's other claims, however coarse the clock.
    claim.bound_at = match latest_other {
        Some(latest) => now.max(latest + SignedDuration::from_millis(1)),
        None => now,
    };
    claim.session = Some(caller.session());
    claim.record.is_held_for_event = matches!(caller, Caller::Event(_));
    if claim.stage == Stage::Claiming {
        claim.stage = Stage::Held;
    }
}

/// Whether the whole session must stop when this claim is lost or out of budget. `of_session` has its claims. A
/// subagent of an unattended session always stops with a claim that it made.
pub fn must_session_stop(holder: &Session, ending: &Claim, of_session: &[Claim]) -> bool {
    let has_other_work = of_session.iter().any(|other| other.issue != ending.issue);
    holder.is_unattended() && !(ending.record.only_subagents && has_other_work)
}

/// The issue that auto-pick must not give this session: a person who stops a worker does not want it straight back.
pub fn just_lost(session: &Session, now: Timestamp) -> Option<&IssueKey> {
    let loss = session.lost.as_ref()?;
    if now < session.lost_at? + KEEP_AWAY { Some(&loss.issue) } else { None }
}

pub fn held_elsewhere(issue: &IssueKey) -> Error {
    Error::new(Code::ClaimHeld, format!("another session of this profile is working on {issue}")).hint(format!(
        "Call issue_claim with no number for another issue. If the user wants this one, call issue_claim with \
         `issue_number` and `take_over: true`, or run `hermes issues release {}`.",
        issue.number.0
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn a_caller_works_on_its_own_claim_and_its_tokens_follow() {
        let both = || vec![subagents_claim(2, "a"), claim(1, "chat")];
        let of_a = |second| vec![Claim { bound_at: at(second), ..subagents_claim(2, "a") }];
        for (name, caller, claims, current, billed) in [
            ("the session", caller("chat"), both(), Some(1), Some(1)),
            ("a subagent that claimed", subagent("a", true), both(), Some(2), Some(2)),
            ("a helper shares its parent's", subagent("b", false), both(), Some(1), Some(1)),
            ("one whose claim has ended", subagent("b", true), both(), None, None),
            ("left to the session", caller("chat"), of_a(0), Some(2), Some(2)),
            ("started after a sibling's claim", subagent("b", false), of_a(-1), None, Some(2)),
            ("started before it", subagent("b", false), of_a(1), None, None),
        ] {
            let seen = [current_claim(&caller, &claims), billed_claim(&caller, &claims)];
            assert_eq!(seen.map(|claim| claim.map(|claim| claim.issue.number.0)), [current, billed], "{name}");
        }
    }

    #[test]
    fn a_claim_may_move_once_its_session_has_ended_or_idled_for_ten_minutes() {
        for (name, holder, asker, second, expected) in [
            ("its own", session("chat"), "chat", 0, true),
            ("busy", session("chat"), "other", 10 * MINUTE - 1, false),
            ("idle", session("chat"), "other", 10 * MINUTE, true),
            ("ended", Session { ended: true, ..session("chat") }, "other", 0, true),
            ("the command line's", session(""), "other", 0, true),
            ("the same job's", session(RUN), LATER_RUN, 0, true),
            ("another job's", session(RUN), OTHER_JOBS_RUN, 0, false),
        ] {
            assert_eq!(is_free_for(&holder, &SessionId::new(asker), at(second)), expected, "{name}");
        }
    }

    #[test]
    fn a_cron_run_resumes_only_what_cron_left_in_its_queue() {
        for (name, claim, run, second, expected) in [
            ("an earlier run's", claim(1, RUN), LATER_RUN, 0, true),
            ("a busy job's", claim(1, OTHER_JOBS_RUN), RUN, 0, false),
            ("an idle chat's", claim(1, "chat"), RUN, HOUR, false),
            ("another queue's", Claim { queue: "docs".into(), ..claim(1, RUN) }, LATER_RUN, 0, false),
            ("a chat asks", claim(1, RUN), "chat", HOUR, false),
        ] {
            assert_eq!(is_left_for(&holding(claim), &queue(), &SessionId::new(run), at(second)), expected, "{name}");
        }
    }

    #[test]
    fn binding_gives_a_claim_to_the_caller_and_takes_it_from_other_sessions() {
        let agents = [caller("chat"), subagent("a", true), caller("other")];
        for (name, mut claim, binder, is_each_ones) in [
            ("from another session", claim(1, "other"), caller("chat"), [true, false, false]),
            ("to a subagent alone", claim(1, "other"), subagent("a", true), [false, true, false]),
            ("a subagent joins", claim(1, "chat"), subagent("a", true), [true, true, false]),
            ("its parent joins", subagents_claim(1, "a"), caller("chat"), [true, true, false]),
            ("to another session", subagents_claim(1, "a"), caller("other"), [false, false, true]),
        ] {
            bind(&mut claim, &binder, None, at(0));
            assert_eq!(agents.each_ref().map(|agent| is_own(agent, &claim)), is_each_ones, "{name}");
        }
    }

    #[test]
    fn only_an_unattended_session_stops_with_its_claim() {
        let by_event = Session { started_by_event: true, ..session("hook") };
        for (name, holder, claims, expected) in [
            ("a chat", session("chat"), vec![claim(1, "chat")], false),
            ("an event's run", by_event, vec![claim(1, "hook")], true),
            ("a cron run's own", session(RUN), vec![claim(1, RUN), claim(2, RUN)], true),
            ("a subagent's, and no other work", session(RUN), vec![subagents_claim(1, "a")], true),
            ("a subagent's, and other work", session(RUN), vec![subagents_claim(1, "a"), claim(2, RUN)], false),
        ] {
            assert_eq!(must_session_stop(&holder, &claims[0], &claims), expected, "{name}");
        }
    }

    #[test]
    fn a_session_keeps_away_from_a_lost_issue_for_thirty_minutes() {
        let loser = Session { lost: Some(Loss::new(&key(1), "paused")), lost_at: Some(at(0)), ..session("chat") };
        for (name, second, expected) in [("just before", 30 * MINUTE - 1, Some(&key(1))), ("over", 30 * MINUTE, None)] {
            assert_eq!(just_lost(&loser, at(second)), expected, "{name}");
        }
    }
}
