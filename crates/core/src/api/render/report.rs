//! The morning report. It is narrow and has no columns, since it is often read on a phone.

use jiff::Timestamp;
use rules::model::Money;
use rules::text::{self, grouped};
use rules::window;

use super::{Style, Tone};
use crate::app::{DailyBudget, Item, Report};

const MOST_WAITING: usize = 20;
const MOST_ROWS: usize = 10;
const MOST_NEXT: usize = 3;
/// How many characters of a question are shown in a chat app, where a message takes about 2,000.
const QUESTION_LIMIT_IN_CHAT: usize = 1000;
const TITLE_LIMIT: usize = 60;

pub fn report(report: &Report, now: Timestamp, style: Style) -> String {
    let page = Page { has_several_repos: report.repos.len() > 1, style };
    let repos: Vec<_> = report.repos.iter().map(|repo| repo.as_str()).collect();
    let mut parts = vec![page.heading(&format!("{}, {}", repos.join(", "), period(report.since, now)))];

    parts.extend(report.rests.iter().map(|rest| Tone::Warning.paint(rest, style)));
    let waiting = |item: &Item| format!("{}\n{}\n  {}", page.name(item), page.need(item), item.url);
    let part =
        page.section("Waiting for you", report.waiting.len(), report.waiting.iter().take(MOST_WAITING).map(waiting));
    parts.push(part.unwrap_or("Nothing waits for you.".into()));
    parts.extend(report.holdups.iter().map(|holdup| Tone::Warning.paint(&holdup.sentence(), style)));

    let done = report.done.iter().rev().take(MOST_ROWS).rev().map(|item| page.with_facts(item, outcome(item)));
    parts.push(
        page.section("Merged or closed", report.done.len(), done).unwrap_or("Nothing was merged or closed.".into()),
    );
    let record = report.record.in_words();
    parts.extend((!record.is_empty()).then(|| format!("{}\n{}", page.heading("The record"), record.join("\n"))));
    let working = report.working.iter().take(MOST_ROWS).map(|item| page.with_facts(item, item.state.shown().line()));
    parts.extend(page.section("In progress", report.working.len(), working));
    let next = report.next.iter().take(MOST_NEXT).map(|item| page.name(item));
    parts.push(page.section("Next", report.next_count, next).unwrap_or("Nothing is ready to be taken.".into()));

    let mut bill = vec![page.heading("The bill")];
    bill.extend(bill_lines(report));
    bill.extend(report.daily_budgets.iter().map(|daily| page.daily(daily)));
    parts.push(bill.join("\n"));
    parts.join("\n\n")
}

/// The report's period in words, such as "the last 24 hours".
fn period(since: Timestamp, now: Timestamp) -> String {
    match (now.duration_since(since).as_secs() + 1800) / 3600 {
        hours @ 2..=48 => format!("the last {hours} hours"),
        _ => format!("since {}", window::shown(since)),
    }
}

/// How a closed issue ended: "closed", or the pull request that it was merged in.
fn outcome(item: &Item) -> String {
    let how = if item.merged_alone { " by itself" } else { "" };
    item.state.pull().map_or("closed".into(), |pull| format!("merged{how} in {pull}"))
}

fn bill_lines(report: &Report) -> Vec<String> {
    let bill = report.used.bill;
    let mut lines = vec![if bill.is_empty() {
        "No tokens were reported.".into()
    } else if bill.has_any_price() {
        format!("{}, for {} tokens in all", bill.cost_text(), grouped(bill.tokens.total()))
    } else {
        format!("{}; see the setting `prices`", bill.cost_text())
    }];
    lines.extend(report.cost_per_merged_issue.map(|cost| format!("{} per merged issue", Money::from_dollars(cost))));
    if let Some(dearest) = &report.dearest_issue {
        let repo = if report.repos.len() > 1 { dearest.repo.as_str() } else { "" };
        lines.push(format!("{repo}{} cost most: {}", dearest.issue_number, dearest.used.bill.cost_text()));
    }
    lines.extend(report.unknowns.in_words());
    lines
}

/// Formats the parts of one report.
struct Page {
    has_several_repos: bool,
    style: Style,
}

impl Page {
    fn heading(&self, text: &str) -> String {
        Tone::Heading.paint(text, self.style)
    }

    /// A heading with `count`, the rows, and a line that says how many more there are. Returns `None` if `count` is
    /// zero.
    fn section(&self, name: &str, count: usize, rows: impl Iterator<Item = String>) -> Option<String> {
        let mut lines: Vec<_> = rows.collect();
        if count > lines.len() {
            lines.push(format!("… and {} more", grouped((count - lines.len()) as i64)));
        }
        (count > 0).then(|| format!("{}\n{}", self.heading(&format!("{name} ({count})")), lines.join("\n")))
    }

    /// A bullet with the issue's number and title.
    fn name(&self, item: &Item) -> String {
        let repo = if self.has_several_repos { item.repo.as_str() } else { "" };
        format!("• {repo}{} {}", item.issue_number, text::clip(&item.title, TITLE_LIMIT))
    }

    /// What a person is needed for, indented. A question keeps its lines, and the instruction follows on its own.
    fn need(&self, item: &Item) -> String {
        let Some(why) = item.state.shown().explanation() else { return String::new() };
        let text = match (&why.fix, self.style) {
            (_, Style::Chat) if why.reason.chars().count() > QUESTION_LIMIT_IN_CHAT => {
                why.on_one_line(QUESTION_LIMIT_IN_CHAT)
            }
            (Some(fix), _) if why.reason.contains('\n') => format!("{}\n{fix}", why.reason),
            _ => why.to_string(),
        };
        text.lines()
            .filter(|line| !line.trim().is_empty())
            .map(|line| format!("  {line}"))
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// The issue's bullet, followed by `facts` and its cost.
    fn with_facts(&self, item: &Item, mut facts: String) -> String {
        if item.used.bill.has_any_price() {
            facts += &format!(", {}", item.used.bill.cost_text());
        }
        format!("{} {}", self.name(item), Tone::Quiet.paint(&format!("· {facts}"), self.style))
    }

    /// The line that says how much of a daily budget is left.
    fn daily(&self, daily: &DailyBudget) -> String {
        let mut left = Vec::new();
        if let (Some(cost), Some(budget)) = (daily.cost_left, daily.cost_budget) {
            left.push(format!("{} of {}", Money::from_dollars(cost), Money::from_dollars(budget)));
        }
        if let (Some(tokens), Some(budget)) = (daily.tokens_left, daily.token_budget) {
            left.push(format!("{} of {} tokens", grouped(tokens), grouped(budget)));
        }
        let repo = if self.has_several_repos { format!(" of {}", daily.repo) } else { String::new() };
        let shared = if daily.shared_by.len() > 1 {
            format!(", shared by {} queues", daily.shared_by.len())
        } else {
            String::new()
        };
        let mut line = format!("Daily budget{repo}{shared}: {} left", left.join(" and "));
        if daily.cost_budget.is_some() && daily.unpriced_tokens > 0 {
            line += &format!(", less {} unpriced tokens", grouped(daily.unpriced_tokens));
        }
        if let Some(time) = daily.resumes_at {
            line += &format!(". Work resumes at {}.", window::shown(time));
        }
        line
    }
}
