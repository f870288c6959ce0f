//! The token budget of an issue. It is enforced inside a model call's hook, so nothing here needs the network.

use rules::model::{Action, Claim, Nonce};
use rules::settings::Queue;
use rules::text::Scrubber;
use rules::wording::{self, Ending};

use crate::error::Result;
use crate::store::Tx;
use crate::workers::hermes::handoff::Draft;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Enough,
    Low,
    Spent,
}

fn level(used: i64, budget: i64) -> Level {
    match used {
        _ if used >= budget => Level::Spent,
        _ if used * 5 >= budget * 4 => Level::Low,
        _ => Level::Enough,
    }
}

/// Warns once at 80%. At 100% it records a `block` handoff, for the caller to send.
pub fn enforce(tx: &Tx<'_>, queue: &Queue, claim: &Claim, id: impl FnOnce() -> Nonce) -> Result<Level> {
    let (Some(budget), Some(session)) = (queue.token_budget, &claim.session) else { return Ok(Level::Enough) };
    let (issue, account) = (&claim.issue, tx.account(&claim.issue)?);
    let used = tx.total(issue)?.total() - account.budget_base;
    let level = level(used, budget);
    if level == Level::Low && !account.budget_warned {
        let warning = format!(
            "{issue} has used {used} of its {budget} tokens. Save your work now, then call issue_handoff. \
             At {budget} the issue is paused."
        );
        tx.update_account(issue, |account| account.budget_warned = true)?;
        tx.update_session(session, |session| session.notices.push(warning))?;
    }
    if level == Level::Spent {
        let summary = wording::out_of_budget(budget, &queue.paused_label);
        let ending = Ending::new(Action::Block, &summary);
        Draft { issue, queue, session, ending, id: id(), scrubber: Scrubber::default() }.record(tx)?;
        let order = format!(
            "{issue} has used up its {budget} tokens and is handed to a person. Stop now: call no more tools, and say \
             where the work stands."
        );
        tx.update_session(session, |session| {
            session.stop = session.is_unattended().then(|| order.clone());
            session.notices = vec![order];
        })?;
    }
    Ok(level)
}
