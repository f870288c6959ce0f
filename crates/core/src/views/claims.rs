//! This profile's claims, as the database has them.

use rules::model::{Bill, Claim, IssueNumber, Money, Nonce, Repo, SessionId, Tokens};
use rules::settings::{Queue, Settings};
use serde::Serialize;

use crate::error::Result;
use crate::store::Tx;

/// One claim of this profile.
#[derive(Debug, Serialize)]
pub struct ClaimView {
    pub repo: Repo,
    pub issue_number: IssueNumber,
    pub title: String,
    pub queue: String,
    /// `claiming`, `held` or `leaving`.
    pub stage: &'static str,
    pub session: Option<SessionId>,
    pub held_seconds: i64,
    /// Whether, by our own clock, the holder has been silent for the length of its lease.
    pub expired: bool,
    /// Whether the claim is the runner's, and no runner is running.
    pub abandoned: bool,
    pub attempts: u32,
    pub tokens: Tokens,
    pub budget_used: i64,
    pub budget: Option<i64>,
    #[serde(skip)]
    pub bill: Bill,
    /// The issue's budget in dollars.
    pub cost_budget: Option<f64>,
    pub cost_budget_used: f64,
    pub unsent_writes: usize,
}

/// This profile's claims in one queue, or in all. `abandoned` are those of a runner that is not running.
pub fn claim_views(
    tx: &Tx<'_>,
    settings: &Settings,
    only: Option<&Queue>,
    abandoned: &[Nonce],
) -> Result<Vec<ClaimView>> {
    let mut views = Vec::new();
    for claim in tx.claims()? {
        if only.is_none_or(|queue| queue.name == claim.queue) {
            views.push(view_of(claim, tx, settings, abandoned)?);
        }
    }
    Ok(views)
}

fn view_of(claim: Claim, tx: &Tx<'_>, settings: &Settings, abandoned: &[Nonce]) -> Result<ClaimView> {
    let account = tx.account(&claim.issue)?;
    let bill = tx.bill(&claim.issue)?;
    let budget = settings.queue_of_work(&claim.queue).budget;
    let used = account.budget_used(bill);
    Ok(ClaimView {
        title: account.title(),
        stage: claim.stage.as_str(),
        held_seconds: claim.seconds_held(tx.now),
        expired: claim.comment.is_some() && claim.expires_at < tx.now,
        abandoned: abandoned.contains(&claim.nonce),
        attempts: claim.attempts,
        tokens: bill.tokens,
        budget_used: used.tokens,
        budget: budget.tokens,
        bill,
        cost_budget: budget.cost.map(Money::dollars),
        cost_budget_used: used.cost.dollars(),
        unsent_writes: tx.writes_on(&claim.issue)?.iter().filter(|write| write.done_at.is_none()).count(),
        repo: claim.issue.repo,
        issue_number: claim.issue.number,
        queue: claim.queue,
        session: claim.session,
    })
}
