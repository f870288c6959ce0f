//! `usage`, as bars and as CSV.

use rules::model::{Bill, Money};
use rules::text::{duration, grouped};

use super::table::Cell;
use super::{Style, Tone, section};
use crate::app::{IssueUsage, Usage, summed_by_model};

const BAR_WIDTH: i64 = 20;
const COLUMNS: &str =
    "repo,issue_number,title,queue,state,held_seconds,tokens_in,tokens_out,total_cost,priced_cost,unpriced_tokens";

pub fn usage(Usage { issues, used, unknowns }: &Usage, style: Style) -> String {
    let bill = &used.bill;
    if issues.is_empty() {
        return [vec!["No issue has been claimed yet.".into()], unknowns.in_words()].concat().join("\n");
    }
    let mut parts = vec![by_issue(issues, *bill, style)];
    parts.extend(by_model(issues, *bill, style));
    parts.push(format!("{} tokens in all", grouped(bill.tokens.total())));
    if bill.has_any_price() {
        parts.push(format!("Cost: {}", bill.cost_text()));
    } else if !bill.is_empty() {
        parts.push("Cost: not known, since these tokens are unpriced. See the setting `prices`.".into());
    }
    parts.extend(unknowns.in_words());
    parts.join("\n")
}

fn by_issue(issues: &[IssueUsage], total: Bill, style: Style) -> String {
    let bars = Bars::new(issues.iter().map(|issue| issue.used.bill), total, style);
    let several_repos = issues.iter().any(|issue| issue.repo != issues[0].repo);
    let rows = issues.iter().map(|issue| {
        let repo = if several_repos { issue.repo.as_str() } else { "" };
        let mut row = vec![Cell::new(format!("{repo}{}", issue.issue_number), Tone::Plain), Cell::title(&issue.title)];
        row.extend(bars.cells(issue.used.bill));
        let state = format!("{}, held {}", issue.state.replace('_', " "), duration(issue.held_seconds));
        row.push(Cell::new(state, Tone::Quiet));
        row
    });
    section("Tokens by issue", rows, issues.len(), 2 * style.rows(), style)
}

fn by_model(issues: &[IssueUsage], total: Bill, style: Style) -> Option<String> {
    let models = summed_by_model(issues.iter().flat_map(|issue| &issue.models));
    if models.is_empty() {
        return None;
    }
    let bars = Bars::new(models.iter().map(|spend| spend.bill), total, style);
    let rows = models.iter().map(|spend| {
        let [input, cached, output] = [spend.bill.tokens.input, spend.cached, spend.bill.tokens.output].map(grouped);
        let mut row = vec![Cell::title(&spend.model)];
        row.extend(bars.cells(spend.bill));
        row.push(Cell::new(format!("{input} in ({cached} cached), {output} out"), Tone::Quiet));
        row
    });
    Some(section("Tokens by model", rows, models.len(), style.rows(), style))
}

/// They show dollars if all tokens have a price, and else tokens.
struct Bars {
    total: Bill,
    longest: i64,
    width: i64,
}

impl Bars {
    fn new(bills: impl Iterator<Item = Bill>, total: Bill, style: Style) -> Self {
        let width = if matches!(style, Style::Chat) { BAR_WIDTH / 2 } else { BAR_WIDTH };
        let mut bars = Self { total, longest: 1, width };
        bars.longest = bills.map(|bill| bars.size_of(bill)).fold(1, i64::max);
        bars
    }

    fn size_of(&self, bill: Bill) -> i64 {
        if self.total.unpriced == 0 && self.total.cost > Money::ZERO { bill.cost.0 } else { bill.tokens.total() }
    }

    fn cells(&self, bill: Bill) -> Vec<Cell> {
        let mut cells = vec![Cell::number(grouped(bill.tokens.total()))];
        if self.total.has_any_price() {
            cells.push(Cell::number(bill.cost_text()));
        }
        let length = (self.size_of(bill) * self.width).unsigned_abs().div_ceil(self.longest.unsigned_abs());
        cells.push(Cell::new("█".repeat(length as usize), Tone::Good));
        cells
    }
}

pub fn usage_as_csv(usage: &Usage) -> String {
    let mut lines = vec![COLUMNS.to_owned()];
    for issue in &usage.issues {
        let Bill { tokens, cost, unpriced } = issue.used.bill;
        let priced_cost = format!("{:.6}", cost.dollars());
        let cells = [
            text_cell(issue.repo.as_str()),
            issue.issue_number.0.to_string(),
            text_cell(&issue.title),
            text_cell(&issue.queue),
            text_cell(&issue.state),
            issue.held_seconds.to_string(),
            tokens.input.to_string(),
            tokens.output.to_string(),
            if issue.used.total_cost().is_some() { priced_cost.clone() } else { String::new() },
            priced_cost,
            unpriced.to_string(),
        ];
        lines.push(cells.join(","));
    }
    lines.join("\n")
}

/// A spreadsheet runs a cell that starts like a formula, even a quoted one.
fn text_cell(text: &str) -> String {
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    format!("\"{}{}\"", if is_formula { "'" } else { "" }, text.replace('"', "\"\""))
}
