//! What each issue has cost this profile.

use std::cmp::Reverse;
use std::collections::HashMap;

use rules::billing::subagents_issue;
use rules::model::{IssueKey, IssueNumber, Repo, SessionId, Spend, Tokens};
use rules::settings::DEFAULT_QUEUE;
use serde::Serialize;

use crate::error::Result;
use crate::store::{Tx, UsageRow};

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
    let mut spent: HashMap<String, Vec<Spend>> = HashMap::new();
    for row in tx.usage()?.into_iter().chain(of_dead_turns(tx)?) {
        spent.entry(row.issue.to_string()).or_default().push(row.spend);
    }
    let claims = tx.claims()?;
    let mut issues = Vec::new();
    for (issue, account) in tx.accounts()? {
        let claim = claims.iter().find(|claim| claim.issue == issue);
        let models = summed_by_model(&spent.remove(&issue.to_string()).unwrap_or_default());
        issues.push(IssueUsage {
            repo: issue.repo,
            issue_number: issue.number,
            title: account.title(),
            queue: account.queue.unwrap_or_else(|| DEFAULT_QUEUE.into()),
            state: match account.outcome {
                Some(outcome) if claim.is_none() => outcome,
                _ => "claimed".into(),
            },
            held_seconds: account.held_seconds + claim.map_or(0, |claim| claim.seconds_held(tx.now)),
            tokens: models.iter().map(|spend| spend.tokens).sum(),
            models,
        });
    }
    issues.sort_by_key(|issue| Reverse(issue.tokens.total()));
    Ok(issues)
}

/// The last tokens of turns that died with their process. The next claim or tick puts them into the ledger.
fn of_dead_turns(tx: &Tx<'_>) -> Result<Vec<UsageRow>> {
    let mut rows = Vec::new();
    for top in tx.sessions_with_turn_usage()?.iter().filter(|top| top.is_stalled(tx.now)) {
        let tops_issue = top.issue_left_this_turn();
        let held = tx.claims_held_by(&top.id)?;
        for subagent in tx.subagents_with_turn_usage(&top.id)? {
            rows.extend(waiting(tx, &subagent, subagents_issue(&tx.session(&subagent)?, tops_issue, &held))?);
        }
        rows.extend(waiting(tx, &top.id, tops_issue)?);
    }
    Ok(rows)
}

fn waiting(tx: &Tx<'_>, spender: &SessionId, issue: Option<&IssueKey>) -> Result<Vec<UsageRow>> {
    let Some(issue) = issue else { return Ok(Vec::new()) };
    Ok(tx.turn_usage(spender)?.into_iter().map(|spend| UsageRow { issue: issue.clone(), spend }).collect())
}

/// Dearest first.
pub fn summed_by_model<'a>(spends: impl IntoIterator<Item = &'a Spend>) -> Vec<Spend> {
    let mut sums: Vec<Spend> = Vec::new();
    for spend in spends {
        match sums.iter_mut().find(|sum| sum.model == spend.model) {
            Some(sum) => {
                sum.tokens = sum.tokens + spend.tokens;
                sum.cached += spend.cached;
            }
            None => sums.push(spend.clone()),
        }
    }
    sums.sort_by_key(|sum| Reverse(sum.tokens.total()));
    sums
}
