//! Which issue a model call counts toward. A token counts toward exactly one: the agent's current claim, else its next
//! claim in that turn, else the claim that it last handed off or lost in that turn, else none.
//!
//! The model call that asks for a claim comes before the claim, and a turn's last call comes after the handoff. So
//! tokens spent with no claim wait in the turn until it is clear whose they are.

use crate::model::{Caller, Claim, IssueKey, ModelCall, Session, SessionId};

#[derive(Debug, PartialEq)]
pub enum Payer {
    Issue(IssueKey),
    /// The tokens wait under the id of `spender`. `parent` is its top session, if it is a subagent.
    Undecided {
        spender: SessionId,
        parent: Option<SessionId>,
    },
}

/// For a caller with no [`billed_claim`](crate::access::billed_claim). `claimant` is the record of
/// [`Caller::claimant`].
pub fn payer_without_claim(caller: &Caller, claimant: &Session) -> Payer {
    // An agent that was stopped can claim nothing more, so there is nothing to wait for.
    if let (Some(_), Some(issue)) = (&claimant.stop, &claimant.left_this_turn) {
        return Payer::Issue(issue.clone());
    }
    match caller.subagent() {
        Some(subagent) => {
            let spender = subagent.claimant.as_ref().unwrap_or(&subagent.id).clone();
            Payer::Undecided { spender, parent: Some(caller.session()) }
        }
        None => Payer::Undecided { spender: caller.session(), parent: None },
    }
}

/// Where a subagent's waiting tokens go when its parent claims or ends its turn. `parents_issue` is where the parent's
/// own go, and `of_session` has the session's claims, the latest first.
pub fn subagents_issue<'a>(
    subagent: &'a Session,
    parents_issue: Option<&'a IssueKey>,
    of_session: &'a [Claim],
) -> Option<&'a IssueKey> {
    let latest_claim = of_session.first().map(|claim| &claim.issue);
    subagent.issue_left_this_turn().or(parents_issue).or(latest_claim)
}

/// Within a turn the conversation only grows, unless it is compressed.
pub fn was_compressed(session: &Session, call: &ModelCall) -> bool {
    match (session.message_count, call.message_count) {
        (Some(before), Some(now)) => session.turn == call.turn && now < before,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn tokens_with_no_claim_wait_unless_the_agent_was_stopped() {
        let waits = |spender, parent: Option<&str>| Payer::Undecided {
            spender: SessionId::new(spender),
            parent: parent.map(SessionId::new),
        };
        let claimant = Some(SessionId::new("a"));
        let helper_of_a =
            Caller::of(&session("chat"), Some(Subagent { id: SessionId::new("b"), started_at: at(0), claimant }));
        for (name, caller, is_stopped, expected) in [
            ("a session", caller("chat"), false, waits("chat", None)),
            ("a subagent", subagent("a", false), false, waits("a", Some("chat"))),
            ("the helper of one that claimed", helper_of_a, false, waits("a", Some("chat"))),
            ("stopped", caller(RUN), true, Payer::Issue(key(1))),
        ] {
            let stop = is_stopped.then(|| "Stop now.".into());
            let claimant = Session { stop, left_this_turn: Some(key(1)), ..Session::default() };
            assert_eq!(payer_without_claim(&caller, &claimant), expected, "{name}");
        }
    }

    #[test]
    fn a_subagents_tokens_go_to_the_issue_that_it_left_and_else_to_its_parents() {
        for (name, left, parents, held, expected) in [
            ("it left one", Some(1), Some(2), vec![3], Some(1)),
            ("its parent left one", None, Some(2), vec![3], Some(2)),
            ("its session holds two", None, None, vec![4, 3], Some(4)),
            ("there is no issue", None, None, vec![], None),
        ] {
            let subagent = Session { left_this_turn: left.map(key), ..session("a") };
            let held: Vec<_> = held.into_iter().map(|number| claim(number, "chat")).collect();
            let parents = parents.map(key);
            assert_eq!(subagents_issue(&subagent, parents.as_ref(), &held), expected.map(key).as_ref(), "{name}");
        }
    }

    #[test]
    fn a_conversation_that_shrinks_within_a_turn_was_compressed() {
        let session = Session { turn: Some("one".into()), message_count: Some(10), ..session("chat") };
        for (name, turn, message_count, expected) in [
            ("shorter", "one", Some(9), true),
            ("a retry", "one", Some(10), false),
            ("a new turn", "two", Some(2), false),
            ("not reported", "one", None, false),
        ] {
            let spend = Spend { model: "m".into(), bill: Bill::default(), cached: 0, cache_written: 0 };
            let call =
                ModelCall { session: session.id.clone(), turn: Some(turn.into()), request: None, message_count, spend };
            assert_eq!(was_compressed(&session, &call), expected, "{name}");
        }
    }
}
