//! The token budget of an issue.

use crate::model::{Account, IssueKey, Tokens};

#[derive(Debug, PartialEq, Eq)]
pub enum BudgetStep {
    GoOn,
    /// Once, at 80%.
    Warn,
    HandToPerson,
}

/// `total` is all that the issue has ever cost. A budget starts again after each pause.
pub fn tokens_used(account: &Account, total: Tokens) -> i64 {
    total.total() - account.budget_base
}

pub fn budget_step(account: &Account, total: Tokens, budget: i64) -> BudgetStep {
    let used = tokens_used(account, total);
    if used >= budget {
        BudgetStep::HandToPerson
    } else if used * 5 >= budget * 4 && !account.budget_warned {
        BudgetStep::Warn
    } else {
        BudgetStep::GoOn
    }
}

pub fn budget_warning(issue: &IssueKey, used: i64, budget: i64) -> String {
    format!(
        "{issue} has used {used} of its {budget} tokens. Save your work now, then call issue_handoff. \
         At {budget} the issue is paused."
    )
}

pub fn order_to_stop(issue: &IssueKey, budget: i64) -> String {
    format!(
        "{issue} has used up its {budget} tokens and is handed to a person. Stop now: call no more tools, and say \
         where the work stands."
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_warns_once_at_80_percent_and_ends_at_100() {
        for (name, total, budget_base, budget_warned, expected) in [
            ("just under 80%", 799, 0, false, BudgetStep::GoOn),
            ("80%", 800, 0, false, BudgetStep::Warn),
            ("warned already", 999, 0, true, BudgetStep::GoOn),
            ("100%", 1000, 0, true, BudgetStep::HandToPerson),
            ("100% with no warning", 1000, 0, false, BudgetStep::HandToPerson),
            ("a fresh budget", 1799, 1000, false, BudgetStep::GoOn),
        ] {
            let account = Account { budget_base, budget_warned, ..Default::default() };
            assert_eq!(budget_step(&account, Tokens { input: total - 100, output: 100 }, 1000), expected, "{name}");
        }
    }
}
