//! Enforces an issue's budgets. That happens inside a model call's hook, so nothing here needs the network.

use rules::budget::{BudgetStep, STOP_NOW, budget_step, budget_warning, is_worth_an_edit, order_to_stop};
use rules::model::{Action, Caller, Claim, IssueKey, Nonce, SessionId};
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
    if !queue.budget.is_set() {
        return Ok(BudgetStep::GoOn);
    }
    let issue = &claim.issue;
    let account = tx.account(issue)?;
    let total = tx.bill(issue)?;
    let step = budget_step(&account, total, queue.budget);
    match step {
        BudgetStep::GoOn => {}
        BudgetStep::Warn(limit) => {
            let warning = budget_warning(issue, account.budget_used(total), limit);
            tx.update_account(issue, |account| account.budget_warned = true)?;
            for id in claim.session.iter().chain(&claim.record.subagents) {
                tx.update_session(id, |session| session.notices.push(warning.clone()))?;
            }
        }
        BudgetStep::HandToPerson(limit) => {
            let summary = wording::out_of_budget(limit, queue);
            let ending = Ending::new(Action::Block, &summary);
            let draft = HandoffDraft {
                issue,
                queue,
                caller,
                decided_by: DecidedBy::Budget,
                ending,
                reason: None,
                id: new_id(),
            };
            draft.store(tx, Scrubber::default())?;
            tell_to_stop(tx, claim, &order_to_stop(issue, limit))?;
        }
    }
    Ok(step)
}

/// Stores a release that counts as no attempt, for a run that must stop through no fault of its issue.
pub fn stop_run(tx: &Tx<'_>, caller: &Caller, queue: &Queue, claim: &Claim, reason: &str, id: Nonce) -> Result<()> {
    let summary = rules::runner::wording::no_attempt(reason);
    let ending = Ending::new(Action::Release, &summary);
    let draft =
        HandoffDraft { issue: &claim.issue, queue, caller, decided_by: DecidedBy::Budget, ending, reason: None, id };
    draft.store(tx, Scrubber::default())?;
    tell_to_stop(tx, claim, &format!("{} is released: {summary} {STOP_NOW}", claim.issue))
}

/// True once for each tenth of a budget that the issue's claim uses. The caller then has its marker edited.
pub fn call_for_edit(tx: &Tx<'_>, queue: &Queue, issue: &IssueKey) -> Result<bool> {
    if !queue.has_any_budget() {
        return Ok(false);
    }
    let account = tx.account(issue)?;
    let used = tx.bill(issue)? - account.before_last_claim;
    let is_due = is_worth_an_edit(used - account.edit_due_at, queue);
    if is_due {
        tx.update_account(issue, |account| account.edit_due_at = used)?;
    }
    Ok(is_due)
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
