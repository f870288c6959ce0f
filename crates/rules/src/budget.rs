//! The budgets of an issue, in tokens and in dollars. [`day`](crate::day) has those of a day.

use std::fmt::{self, Display};

use crate::model::{Account, Amount, Bill, IssueKey, Money, Spend};
use crate::settings::Queue;
use crate::text;

/// `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Budget {
    pub tokens: Option<i64>,
    pub cost: Option<Money>,
}

/// One of a budget's two limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Tokens(i64),
    Dollars(Money),
}

impl Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tokens(tokens) => write!(f, "{tokens} tokens"),
            Self::Dollars(dollars) => write!(f, "{dollars}"),
        }
    }
}

impl Budget {
    pub fn is_set(self) -> bool {
        self.tokens.is_some() || self.cost.is_some()
    }

    /// The limit of which `used` is at least this many percent.
    pub fn reached(self, used: Amount, percent: i64) -> Option<Limit> {
        let is_reached = |used: i64, limit: i64| i128::from(used) * 100 >= i128::from(limit * percent);
        match self {
            Self { cost: Some(cost), .. } if is_reached(used.cost.0, cost.0) => Some(Limit::Dollars(cost)),
            Self { tokens: Some(tokens), .. } if is_reached(used.tokens, tokens) => Some(Limit::Tokens(tokens)),
            _ => None,
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum BudgetStep {
    GoOn,
    /// Once, at 80%.
    Warn(Limit),
    HandToPerson(Limit),
}

/// `total` is all that the issue has ever cost this profile.
pub fn budget_step(account: &Account, total: Bill, budget: Budget) -> BudgetStep {
    let used = account.budget_used(total);
    match (budget.reached(used, 100), budget.reached(used, 80)) {
        (Some(limit), _) => BudgetStep::HandToPerson(limit),
        (None, Some(limit)) if !account.budget_warned => BudgetStep::Warn(limit),
        _ => BudgetStep::GoOn,
    }
}

/// Whether so much is missing from a claim's marker that other machines must be told.
pub fn is_worth_an_edit(missing: Bill, queue: &Queue) -> bool {
    [queue.budget, queue.daily_budget].iter().any(|budget| budget.reached(missing.into(), 10).is_some())
}

/// Such as "has used 800 of its 1000 tokens".
pub fn nearly_used(used: Amount, limit: Limit) -> String {
    match limit {
        Limit::Tokens(_) => format!("has used {} of its {limit}", used.tokens),
        Limit::Dollars(_) => format!("has used {} of its {limit}", used.cost),
    }
}

pub fn budget_warning(issue: &IssueKey, used: Amount, limit: Limit) -> String {
    let used = nearly_used(used, limit);
    format!("{issue} {used}. Save your work now, then call issue_handoff. At {limit} the issue is paused.")
}

/// Unattended work on it could not be held to a budget in dollars.
pub fn lacks_price(spend: &Spend, queue: &Queue) -> bool {
    spend.bill.unpriced > 0 && needs_price(&spend.model, queue)
}

pub fn needs_price(model: &str, queue: &Queue) -> bool {
    queue.budget.cost.or(queue.daily_budget.cost).is_some() && !queue.prices.has(model)
}

pub fn no_price(model: &str) -> String {
    format!(
        "the model {} has no price, and the queue has a budget in dollars. Give it one in the setting `prices`; 0 if it is free.",
        text::code_span(model)
    )
}

pub const STOP_NOW: &str = "Stop now: call no more tools, and say where the work stands.";

pub fn order_to_stop(issue: &IssueKey, limit: Limit) -> String {
    format!("{issue} has used up its {limit} and is handed to a person. {STOP_NOW}")
}

#[cfg(test)]
mod tests {
    use super::BudgetStep::*;
    use super::*;
    use crate::model::Tokens;

    #[test]
    fn a_budget_warns_once_at_80_percent_and_ends_at_100() {
        let (tokens, dollars) = (Limit::Tokens(1000), Limit::Dollars(Money(50)));
        for (name, total, cost, base, budget_warned, expected) in [
            ("just under 80%", 799, 39, 0, false, GoOn),
            ("80%", 800, 0, 0, false, Warn(tokens)),
            ("80% of the dollars", 100, 40, 0, false, Warn(dollars)),
            ("warned already", 999, 49, 0, true, GoOn),
            ("100%", 1000, 40, 0, true, HandToPerson(tokens)),
            ("100% with no warning", 900, 50, 0, false, HandToPerson(dollars)),
            ("a fresh budget", 1799, 1039, 1000, false, GoOn),
            ("other machines have used the rest", 100, 10, -40, false, HandToPerson(dollars)),
        ] {
            let account = Account { budget_base: base, cost_base: Money(base), budget_warned, ..Default::default() };
            let total = Bill::priced(Tokens { input: total - 100, output: 100 }, Money(cost));
            let budget = Budget { tokens: Some(1000), cost: Some(Money(50)) };
            assert_eq!(budget_step(&account, total, budget), expected, "{name}");
        }
    }
}
