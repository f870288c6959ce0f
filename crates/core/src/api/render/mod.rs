//! Views as text: aligned and coloured on a terminal, plain when piped, compact in a chat app, and always bounded.

mod guided_setup;
mod log;
mod report;
mod results;
mod runner;
mod settings;
mod table;
mod usage;

use rules::issue_state::Group;
use rules::model::{Bill, Money};
use rules::text::{self, duration, grouped};
use serde::Deserialize;

pub use self::guided_setup::guided_setup;
pub use self::log::log;
pub use self::report::report;
pub use self::results::{claim, doctor, handoff, note, plan, removal};
pub use self::runner::{status, summary};
pub use self::settings::{setting, settings};
pub use self::table::Tone;
use self::table::{Cell, table};
pub use self::usage::{usage, usage_as_csv};
use crate::app::{ClaimView, Entry, Overview};

/// The width of the user's terminal, and whether to use colour.
#[derive(Clone, Copy, Deserialize)]
pub struct Terminal {
    pub columns: usize,
    pub color: bool,
}

/// Where the text is shown, which decides its layout.
#[derive(Clone, Copy)]
pub enum Style {
    Terminal(Terminal),
    Piped,
    /// A chat app. Fonts are proportional there, so nothing is aligned.
    Chat,
}

impl Style {
    /// How many rows a section shows.
    fn rows(self) -> usize {
        if matches!(self, Self::Chat) { 5 } else { 10 }
    }
}

/// Renders this profile's claims as a table.
pub fn claimed(claims: &[ClaimView], style: Style) -> String {
    if claims.is_empty() {
        return "This profile holds no issue.".into();
    }
    let several_repos = claims.iter().any(|claim| claim.repo != claims[0].repo);
    let rows = claims.iter().map(|claim| {
        let repo = if several_repos { claim.repo.as_str() } else { "" };
        let session = claim.session.as_ref().map(|session| match session.as_str() {
            "" => "command line".to_owned(),
            _ if session.is_cron() => "cron".to_owned(),
            _ if session.is_runner() => "runner".to_owned(),
            id => format!("session {}", text::line(id, 30)),
        });
        let facts = [
            Some(duration(claim.held_seconds)),
            Some(claim.budget.map_or_else(
                || format!("{} tokens", grouped(claim.tokens.total())),
                |budget| format!("{} of {} tokens", grouped(claim.budget_used), grouped(budget)),
            )),
            cost_of(claim),
            session,
            (claim.attempts > 0).then(|| format!("attempt {}", claim.attempts + 1)),
            (claim.stage != "held").then(|| claim.stage.to_owned()),
            claim.abandoned.then(|| "no runner is running".to_owned()),
            claim.expired.then(|| "lease expired".to_owned()),
            (claim.unsent_writes > 0).then(|| text::count(claim.unsent_writes, "unsent write")),
        ];
        let facts = facts.into_iter().flatten().collect::<Vec<_>>().join(", ");
        vec![
            Cell::new(format!("{repo}{}", claim.issue_number), Tone::Good),
            Cell::title(&claim.title),
            Cell::new(facts, Tone::Quiet),
        ]
    });
    let heading = if several_repos {
        "Held by this profile".into()
    } else {
        format!("Held by this profile in {}", claims[0].repo)
    };
    section(&heading, rows, claims.len(), 2 * style.rows(), style)
}

/// The claim's cost, against its budget if it has one. Returns `None` if none of its tokens has a price.
fn cost_of(claim: &ClaimView) -> Option<String> {
    match claim.cost_budget.map(Money::from_dollars) {
        _ if !claim.bill.has_any_price() => None,
        Some(budget) => Some(format!("{} of {budget}", Money::from_dollars(claim.cost_budget_used))),
        None => Some(claim.bill.cost_text()),
    }
}

/// Renders `hermes issues list`: this profile's claims, and then each queue.
pub fn list(claims: &[ClaimView], queues: &[Overview], style: Style) -> String {
    let held = (!claims.is_empty()).then(|| claimed(claims, style));
    held.into_iter().chain(queues.iter().map(|queue| overview(queue, style))).collect::<Vec<_>>().join("\n\n")
}

/// Renders one queue's issues, grouped by state, and what holds the queue up.
fn overview(queue: &Overview, style: Style) -> String {
    let group_of = |entry: &Entry| match entry.state.group() {
        Group::NeedsPerson => "Waiting for a person",
        Group::Working | Group::InReview | Group::Done => "In progress",
        Group::Next => "Next",
        Group::Skipped => "Skipped",
    };
    let groups = [
        ("Waiting for a person", Tone::Warning),
        ("In progress", Tone::Plain),
        ("Next", Tone::Good),
        ("Skipped", Tone::Quiet),
    ];
    let mut parts =
        vec![Tone::Heading.paint(&format!("Queue {} ({})", text::line(&queue.queue, 60), queue.repo), style)];
    for (name, tone) in groups {
        let entries: Vec<_> = queue.issues.iter().filter(|entry| group_of(entry) == name).collect();
        let rows = entries.iter().map(|entry| {
            let reason = Cell::new(entry.state.shown().line(), Tone::Quiet);
            vec![Cell::new(entry.number.to_string(), tone), Cell::title(&entry.title), reason]
        });
        if !entries.is_empty() {
            parts.push(section(name, rows, entries.len(), style.rows(), style));
        } else if name == "Next" {
            parts.push("Nothing is ready to be taken.".into());
        }
    }
    parts.extend(queue.holdups.iter().map(|holdup| Tone::Warning.paint(&holdup.sentence(), style)));
    parts.join("\n")
}

/// The bill as its token count and its cost. The cost is left out if no token has a price.
fn tokens_and_cost(bill: Bill) -> String {
    let tokens = format!("{} tokens", grouped(bill.tokens.total()));
    if bill.has_any_price() { format!("{tokens}, {}", bill.cost_text()) } else { tokens }
}

/// A heading with `count`, a table of at most `limit` rows, and a line that says how many more there are.
fn section(name: &str, rows: impl Iterator<Item = Vec<Cell>>, count: usize, limit: usize, style: Style) -> String {
    let mut lines =
        vec![Tone::Heading.paint(&format!("{name} ({count})"), style), table(rows.take(limit).collect(), style)];
    if count > limit {
        lines.push(format!("  … and {} more", grouped((count - limit) as i64)));
    }
    lines.join("\n")
}
