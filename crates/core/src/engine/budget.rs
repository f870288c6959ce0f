//! Enforces an issue's token budget. That happens inside a model call's hook, so nothing here needs the network.

use rules::budget::{BudgetStep, budget_step, budget_warning, order_to_stop, tokens_used};
use rules::model::{Action, Caller, Claim, Nonce, SessionId};
use rules::settings::Queue;
use rules::text::Scrubber;
use rules::wording::{self, Ending};

use super::handoff_draft::{DecidedBy, HandoffDraft};
use super::holding::{self, Listener};
use crate::error::Result;
use crate::store::Tx;

/// When the budget is spent, this stores a `block` handoff for the caller to send. `new_id` names that handoff.
pub fn enforce(
    tx: &Tx<'_>,
    caller: &Caller,
    queue: &Queue,
    claim: &Claim,
    new_id: impl FnOnce() -> Nonce,
) -> Result<BudgetStep> {
    let Some(budget) = queue.token_budget else { return Ok(BudgetStep::GoOn) };
    let issue = &claim.issue;
    let account = tx.account(issue)?;
    let total = tx.total(issue)?;
    let step = budget_step(&account, total, budget);
    match step {
        BudgetStep::GoOn => {}
        BudgetStep::Warn => {
            let warning = budget_warning(issue, tokens_used(&account, total), budget);
            tx.update_account(issue, |account| account.budget_warned = true)?;
            for id in claim.session.iter().chain(&claim.record.subagents) {
                tx.update_session(id, |session| session.notices.push(warning.clone()))?;
            }
        }
        BudgetStep::HandToPerson => {
            let summary = wording::out_of_budget(budget, &queue.paused_label);
            let ending = Ending::new(Action::Block, &summary);
            let draft = HandoffDraft { issue, queue, caller, decided_by: DecidedBy::Budget, ending, id: new_id() };
            draft.store(tx, Scrubber::default())?;
            tell_to_stop(tx, claim, &order_to_stop(issue, budget))?;
        }
    }
    Ok(step)
}

fn tell_to_stop(tx: &Tx<'_>, claim: &Claim, order: &str) -> Result<()> {
    if claim.session == Some(SessionId::default()) {
        return tx.update_session(&SessionId::default(), |unnamed| unnamed.notices = vec![order.to_owned()]);
    }
    for Listener { mut session, must_stop } in holding::listeners(tx, claim)? {
        session.notices = vec![order.to_owned()];
        session.left_this_turn = Some(claim.issue.clone());
        if must_stop {
            session.stop = Some(order.to_owned());
        }
        tx.save_session(&session)?;
    }
    Ok(())
}
