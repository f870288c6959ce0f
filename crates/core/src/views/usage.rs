//! What each issue has cost this profile.

use std::cmp::Reverse;
use std::collections::HashMap;

use rules::model::{Account, IssueKey, IssueNumber, Repo, Spend, Tokens};
use rules::settings::DEFAULT_QUEUE;
use serde::Serialize;

use crate::error::Result;
use crate::store::Tx;

#[derive(Serialize)]
pub struct IssueUsage {
    pub repo: Repo,
    pub issue_number: IssueNumber,
    pub title: String,
    pub queue: String,
    /// `claimed`, or how the last claim ended.
    pub state: String,
    pub held_seconds: i64,
    pub tokens: Tokens,
    pub models: Vec<Spend>,
}

/// Dearest first.
pub fn report(tx: &Tx<'_>) -> Result<Vec<IssueUsage>> {
    let claims = tx.claims()?;
    let mut spent: HashMap<String, Vec<Spend>> = HashMap::new();
    for row in tx.usage()? {
        spent.entry(row.issue.to_string()).or_default().push(row.spend);
    }
    let describe = |(issue, account): (IssueKey, Account)| {
        let claim = claims.iter().find(|claim| claim.issue == issue);
        let mut models = spent.remove(&issue.to_string()).unwrap_or_default();
        models.sort_by_key(|spend| Reverse(spend.tokens.total()));
        IssueUsage {
            repo: issue.repo,
            issue_number: issue.number,
            title: account.title(),
            queue: account.queue.unwrap_or_else(|| DEFAULT_QUEUE.into()),
            state: account.outcome.filter(|_| claim.is_none()).unwrap_or_else(|| "claimed".into()),
            held_seconds: account.held_seconds + claim.map_or(0, |claim| claim.seconds_held(tx.now)),
            tokens: models.iter().map(|spend| spend.tokens).sum(),
            models,
        }
    };
    let mut issues: Vec<_> = tx.accounts()?.into_iter().map(describe).collect();
    issues.sort_by_key(|issue| Reverse(issue.tokens.total()));
    Ok(issues)
}

/// Dearest first.
pub fn by_model(issues: &[IssueUsage]) -> Vec<Spend> {
    let mut models: Vec<Spend> = Vec::new();
    for spend in issues.iter().flat_map(|issue| &issue.models) {
        match models.iter_mut().find(|sum| sum.model == spend.model) {
            Some(sum) => (sum.tokens, sum.cached) = (sum.tokens + spend.tokens, sum.cached + spend.cached),
            None => models.push(spend.clone()),
        }
    }
    models.sort_by_key(|spend| Reverse(spend.tokens.total()));
    models
}
