//! Which issue a note or a handoff is about. With no number, a guess could close somebody else's issue, so any doubt is
//! a refusal.

use super::target::Target;
use super::{Holding, is_own};
use crate::error::{Code, Error, Result};
use crate::model::{Caller, IssueKey, Session};
use crate::settings::Settings;

const CLAIMS_NAMED: usize = 10;

/// `held` has all of the profile's claims, the latest first. `claimant` is the record of [`Caller::claimant`].
pub fn resolve(
    caller: &Caller,
    target: &Target,
    settings: &Settings,
    held: &[Holding],
    claimant: &Session,
) -> Result<IssueKey> {
    let named_queue = if target.queue.is_some() { Some(target.queue(settings)?) } else { None };
    let fitting: Vec<_> = held.iter().filter(|holding| target.fits(&holding.claim.issue, named_queue)).collect();
    let is_agent = !matches!(caller, Caller::Person | Caller::Unnamed);

    // With a number, any claim of the session will do, whichever of its agents made it.
    let own = match target.issue {
        Some(_) => fitting.iter().find(|holding| holding.holder.id == caller.session()),
        None => fitting.iter().find(|holding| is_agent && is_own(caller, &holding.claim)),
    };
    if let Some(own) = own {
        return Ok(own.claim.issue.clone());
    }
    if let Some(loss) = &claimant.lost
        && target.fits(&loss.issue, named_queue)
    {
        return Err(loss.error());
    }
    let Some(named) = &target.issue else {
        return match implied(caller, claimant, &fitting) {
            Some(holding) => Ok(holding.claim.issue.clone()),
            None => Err(no_claim(caller, held)),
        };
    };
    match (target.queue(settings), the_only(&fitting)) {
        (Ok(queue), _) => Ok(queue.repo.issue(named.number)),
        // Where no queue is the default, a bare number can only mean a claim.
        (Err(_), Some(only)) => Ok(only.claim.issue.clone()),
        (Err(error), None) => Err(error),
    }
}

/// What a caller means who gave no number and made no claim itself.
fn implied<'a>(caller: &Caller, claimant: &Session, held: &[&'a Holding]) -> Option<&'a Holding> {
    if matches!(caller, Caller::Person | Caller::Unnamed) {
        return the_only(held);
    }
    if caller.subagent().is_some() {
        return None;
    }
    let of_subagents: Vec<_> = held.iter().copied().filter(|holding| holding.holder.id == caller.session()).collect();
    if !of_subagents.is_empty() {
        return the_only(&of_subagents);
    }
    // It is still talking about the issue that it has just finished.
    if claimant.handed_off_this_turn {
        return None;
    }
    if let Some(job) = caller.cron_job() {
        let mut of_job = held.to_vec();
        of_job.retain(|holding| holding.holder.id.cron_job() == Some(job) && !holding.has_setback);
        return the_only(&of_job);
    }
    // A person who starts a new chat goes on where the last one ended.
    let only = the_only(held)?;
    let was_made_in_chat = matches!(Caller::of(&only.holder, None), Caller::Chat(_));
    if matches!(caller, Caller::Chat(_)) && was_made_in_chat && only.holder.ended { Some(only) } else { None }
}

fn the_only<'a>(held: &[&'a Holding]) -> Option<&'a Holding> {
    match held {
        [only] => Some(only),
        _ => None,
    }
}

/// For a call with no number that could mean no claim, or several.
fn no_claim(caller: &Caller, held: &[Holding]) -> Error {
    if held.is_empty() {
        return Error::new(Code::NoClaim, "this session holds no issue")
            .hint("Give `issue_number`, or call issue_claim first.");
    }
    let mut claims: Vec<_> = held.iter().take(CLAIMS_NAMED).map(|holding| describe(holding, caller)).collect();
    if held.len() > CLAIMS_NAMED {
        claims.push(format!("and {} more", held.len() - CLAIMS_NAMED));
    }
    let problem = match caller {
        Caller::Person | Caller::Unnamed => "it is not clear which issue is meant",
        _ => "this session holds no issue of its own",
    };
    Error::new(Code::NoClaim, format!("{problem}; this profile holds {}", claims.join(", ")))
        .hint("Nothing was done. Give `issue_number` if you were asked to work on one of these, or call issue_claim.")
}

fn describe(holding: &Holding, caller: &Caller) -> String {
    let holder = &holding.holder.id;
    let whose = if holder.is_anonymous() {
        "the command line's"
    } else if *holder == caller.session() {
        if holding.claim.record.only_subagents { "a subagent's" } else { "the parent session's" }
    } else if holder.is_cron() {
        "a cron job's"
    } else {
        "another session's"
    };
    format!("{} ({whose})", holding.claim.issue)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    fn meant(caller: &Caller, typed: &str, held: &[Holding], lost: Option<u32>) -> Result<u32, Code> {
        let target = Target { issue: IssueRef::parse(typed), queue: None };
        let lost = lost.map(|number| Loss::new(&key(number), "paused"));
        let found = resolve(caller, &target, &settings(json!({})), held, &Session { lost, ..Session::default() });
        found.map(|issue| issue.number.0).map_err(|error| error.code)
    }

    #[test]
    fn with_no_number_any_doubt_is_a_refusal() {
        let of = |number, session| holding(claim(number, session));
        let ended = |number, session| changed(of(number, session), |holding| holding.holder.ended = true);
        let of_subagent = |number, id| holding(subagents_claim(number, id));
        let refused = Err(Code::NoClaim);
        for (name, caller, held, expected) in [
            ("no claim at all", caller("chat"), vec![], refused),
            ("its own", caller("chat"), vec![of(2, "other"), of(1, "chat")], Ok(1)),
            ("a live chat's", caller("chat"), vec![of(1, "other")], refused),
            ("an ended chat's", caller("chat"), vec![ended(1, "other")], Ok(1)),
            ("two ended chats'", caller("chat"), vec![ended(1, "other"), ended(2, "third")], refused),
            ("an ended cron run's", caller("chat"), vec![ended(1, RUN)], refused),
            ("its job's", caller(LATER_RUN), vec![of(2, OTHER_JOBS_RUN), of(1, RUN)], Ok(1)),
            ("cron and an ended chat's", caller(RUN), vec![ended(1, "chat")], refused),
            ("a subagent's own", subagent("a", true), vec![of(2, "chat"), of_subagent(1, "a")], Ok(1)),
            ("its parent's", subagent("a", false), vec![of(1, "chat")], Ok(1)),
            ("its sibling's", subagent("b", false), vec![of_subagent(1, "a")], refused),
            ("its one subagent's", caller("chat"), vec![of_subagent(1, "a")], Ok(1)),
            ("two subagents'", caller("chat"), vec![of_subagent(1, "a"), of_subagent(2, "b")], refused),
            ("a person and one claim", Caller::Person, vec![of(1, RUN)], Ok(1)),
            ("a person and two", Caller::Person, vec![of(1, ""), of(2, RUN)], refused),
        ] {
            assert_eq!(meant(&caller, "", &held, None), expected, "{name}");
        }
    }

    #[test]
    fn a_named_queue_means_its_own_repository() {
        let settings = settings(json!({"queues": {"site": {"repo": "acme/site"}}}));
        let held = [holding(claim(1, "chat"))];
        for (name, queue, typed, expected) in [
            ("the claim's", "default", "", Ok(key(1))),
            ("another, and no number", "site", "", Err(Code::NoClaim)),
            ("another, and the same number", "site", "1", Ok(Repo::new("acme/site").issue(IssueNumber(1)))),
            ("unknown", "typo", "1", Err(Code::InvalidArgument)),
        ] {
            let target = Target { issue: IssueRef::parse(typed), queue: Some(queue.into()) };
            let found = resolve(&caller("chat"), &target, &settings, &held, &Session::default());
            assert_eq!(found.map_err(|error| error.code), expected, "{name}");
        }
    }

    #[test]
    fn a_number_is_believed_unless_its_claim_was_lost() {
        for (name, typed, held, lost, expected) in [
            ("not the one held", "2", Some(1), None, Ok(2)),
            ("another repository's", "acme/site#1", Some(1), None, Err(Code::InvalidArgument)),
            ("lost", "1", None, Some(1), Err(Code::ClaimLost)),
            ("lost, and no number", "", None, Some(1), Err(Code::ClaimLost)),
            ("another was lost", "2", None, Some(1), Ok(2)),
            ("claimed again", "1", Some(1), Some(1), Ok(1)),
        ] {
            let held = held.map(|number| holding(claim(number, "chat")));
            assert_eq!(meant(&caller("chat"), typed, held.as_slice(), lost), expected, "{name}");
        }
    }
}
