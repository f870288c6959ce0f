//! What each issue has cost this profile, from its database. `fleet.rs` has what it has cost all machines.

use std::cmp::Reverse;
use std::collections::HashMap;

use jiff::Timestamp;
use rules::billing::subagents_issue;
use rules::model::{Bill, IssueKey, IssueNumber, Repo, SessionId, ShownBill, Spend};
use rules::settings::DEFAULT_QUEUE;
use rules::text;
use serde::{Serialize, Serializer};
use serde_json::json;

use crate::error::Result;
use crate::store::{Tx, UsageRow};

/// The answer of `hermes issues usage`: the cost of each issue, and the total.
#[derive(Serialize)]
pub struct Usage {
    /// The issues, most expensive first.
    pub issues: Vec<IssueUsage>,
    #[serde(flatten)]
    pub used: ShownBill,
    #[serde(flatten)]
    pub unknowns: Unknowns,
}

/// Work whose cost no bill holds.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Unknowns {
    /// The number of claims whose markers are release 1.0's, or have figures that make no sense.
    pub claims_without_bill: usize,
    /// The number of issues with Copilot, which GitHub bills for.
    pub copilot_issues: usize,
}

impl Unknowns {
    pub fn are_any(self) -> bool {
        self.claims_without_bill + self.copilot_issues > 0
    }

    /// One line of text for each kind of unknown cost that occurs.
    pub fn in_words(self) -> Vec<String> {
        let mut lines = Vec::new();
        if self.claims_without_bill > 0 {
            let claims = text::count(self.claims_without_bill, "claim");
            lines.push(format!("Cost not known: {claims} with no bill on the forge"));
        }
        if self.copilot_issues > 0 {
            let issues = text::count(self.copilot_issues, "issue");
            lines.push(format!("Cost not known: {issues} with Copilot, which GitHub bills"));
        }
        lines
    }

    pub fn add(&mut self, other: Self) {
        self.claims_without_bill += other.claims_without_bill;
        self.copilot_issues += other.copilot_issues;
    }
}

impl Usage {
    pub fn of(mut issues: Vec<IssueUsage>, unknowns: Unknowns) -> Self {
        issues.sort_by_key(|issue| dearest_first(issue.used.bill));
        let bill = issues.iter().map(|issue| issue.used.bill).sum();
        Self { used: ShownBill { bill, has_unbilled_work: unknowns.are_any() }, issues, unknowns }
    }
}

/// The time, tokens and money that one issue has used.
#[derive(Clone, Serialize)]
pub struct IssueUsage {
    pub repo: Repo,
    pub issue_number: IssueNumber,
    pub title: String,
    pub queue: String,
    /// `claimed`, or else how the last claim ended. In the fleet's usage it is the issue's state on the forge.
    pub state: String,
    pub held_seconds: i64,
    #[serde(flatten)]
    pub used: ShownBill,
    #[serde(flatten, serialize_with = "models_in_dollars")]
    pub models: Vec<Spend>,
}

/// Serializes the usage by model as two fields: `models` with the tokens, and `cost_by_model` in dollars.
fn models_in_dollars<S: Serializer>(models: &[Spend], to: S) -> std::result::Result<S::Ok, S::Error> {
    let mut shown = json!({"models": [], "cost_by_model": {}});
    let mut counts = Vec::new();
    for Spend { model, bill, cached, .. } in models {
        counts.push(json!({"model": model, "in": bill.tokens.input, "out": bill.tokens.output, "cached": cached}));
        shown["cost_by_model"][model] = json!(bill.total_cost());
    }
    shown["models"] = counts.into();
    shown.serialize(to)
}

fn dearest_first(bill: Bill) -> impl Ord {
    Reverse((bill.cost, bill.tokens.total()))
}

/// Reads each issue's usage from this profile's database. If `since` is given, only tokens from then on count, and
/// issues with none are left out.
pub fn of_profile(tx: &Tx<'_>, since: Option<Timestamp>) -> Result<Vec<IssueUsage>> {
    let start = since.unwrap_or(Timestamp::UNIX_EPOCH);
    let mut spent: HashMap<String, Vec<Spend>> = HashMap::new();
    for row in tx.usage(start)?.into_iter().chain(of_dead_turns(tx, start)?) {
        spent.entry(row.issue.to_string()).or_default().push(row.spend);
    }
    let claims = tx.claims()?;
    let mut issues = Vec::new();
    for (issue, account) in tx.accounts()? {
        let claim = claims.iter().find(|claim| claim.issue == issue);
        let models = summed_by_model(&spent.remove(&issue.to_string()).unwrap_or_default());
        if since.is_some() && models.is_empty() {
            continue;
        }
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
            used: ShownBill {
                bill: models.iter().map(|spend| spend.bill).sum(),
                has_unbilled_work: account.had_silent_agent,
            },
            models,
        });
    }
    Ok(issues)
}

/// The last tokens of turns that died with their process. The next claim or tick puts them into the ledger.
fn of_dead_turns(tx: &Tx<'_>, since: Timestamp) -> Result<Vec<UsageRow>> {
    let mut rows = Vec::new();
    for top in tx.sessions_with_turn_usage()?.iter().filter(|top| top.is_stalled(tx.now) && top.active_at >= since) {
        let tops_issue = top.issue_left_this_turn();
        let held = tx.claims_held_by(&top.id)?;
        for subagent in tx.subagents_with_turn_usage(&top.id)? {
            rows.extend(uncharged_rows(tx, &subagent, subagents_issue(&tx.session(&subagent)?, tops_issue, &held))?);
        }
        rows.extend(uncharged_rows(tx, &top.id, tops_issue)?);
    }
    Ok(rows)
}

/// The usage of the session's current turn that is not in the ledger yet, as rows for `issue`.
fn uncharged_rows(tx: &Tx<'_>, spender: &SessionId, issue: Option<&IssueKey>) -> Result<Vec<UsageRow>> {
    let Some(issue) = issue else { return Ok(Vec::new()) };
    Ok(tx.turn_usage(spender)?.into_iter().map(|spend| UsageRow { issue: issue.clone(), spend }).collect())
}

/// Adds up the usage of each model, most expensive first.
pub fn summed_by_model<'a>(spends: impl IntoIterator<Item = &'a Spend>) -> Vec<Spend> {
    let mut sums: Vec<Spend> = Vec::new();
    for spend in spends {
        match sums.iter_mut().find(|sum| sum.model == spend.model) {
            Some(sum) => {
                sum.bill = sum.bill + spend.bill;
                sum.cached += spend.cached;
            }
            None => sums.push(spend.clone()),
        }
    }
    sums.sort_by_key(|sum| dearest_first(sum.bill));
    sums
}
