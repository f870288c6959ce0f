//! The board: a report as columns of cards, with charts.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use rules::board::Window;
use rules::board::attempts::numbered_claims;
use rules::board::chart::{Chart, Drawn, Happening};
use rules::issue_state::{Group, GroupCounts};
use rules::lease::election::Lease;
use rules::model::{Action, Issue, IssueNumber, Login, Mark, Marker, Repo, ShownBill};
use rules::settings::{Queue, Settings, WorkerKind};
use serde::Serialize;

use super::fleet::Fleet;
use super::history::History;
use super::known::Known;
use super::report::{DailyBudget, Item, Report};
use super::usage::IssueUsage;

/// The board for one window of one queue, or of all.
#[derive(Serialize)]
pub struct Picture {
    pub needs_you: Column,
    pub next: Column,
    pub skipped: Column,
    pub working: Column,
    pub checks: Column,
    pub done: Column,
    #[serde(flatten)]
    pub figures: Figures,
}

/// All of a picture but its cards.
#[derive(Clone, Serialize)]
pub struct Figures {
    pub window: Window,
    pub since: Timestamp,
    pub merged_count: usize,
    #[serde(flatten)]
    pub used: ShownBill,
    pub cost_per_merged_issue: Option<f64>,
    pub dearest_issue: Option<IssueUsage>,
    /// A line for each kind of work whose cost no bill holds.
    pub unknown_costs: Vec<String>,
    /// A line for each count of how the runner's merges have gone.
    pub record: Vec<String>,
    pub daily_budgets: Vec<DailyBudget>,
    pub chart: Drawn,
    /// The open issues of each queue, by the queue's name.
    #[serde(skip)]
    pub counts: BTreeMap<String, GroupCounts>,
}

/// Some or all of a column's cards, and how many it has in all.
#[derive(Clone, Serialize)]
pub struct Column {
    pub count: usize,
    pub cards: Vec<Card>,
}

/// One issue on the board.
#[derive(Clone, Serialize)]
pub struct Card {
    #[serde(flatten)]
    pub item: Item,
    /// The account that claimed it last, or else its first assignee. A card that is next or skipped has none.
    pub holder: Option<Login>,
    /// What this machine's runner is doing with it.
    pub step: Option<String>,
    /// When it was opened, claimed, last worked on or closed, whichever its column is about.
    pub at: Option<Timestamp>,
    /// The number of the last claim's attempt, from 1, or 0 if it was never claimed.
    pub attempts: u32,
}

/// Builds a [`Picture`] from the report on `queues` and the repositories' data that it was made from.
pub struct BoardBuilder<'a> {
    pub window: Window,
    pub queues: &'a [&'a Queue],
    pub repos: &'a BTreeMap<String, Known>,
    pub report: Report,
}

type Claims = BTreeMap<IssueNumber, Vec<Lease>>;

/// Which of an issue's times its card shows.
#[derive(Clone, Copy, PartialEq)]
enum Time {
    Opened,
    Claimed,
    LastWorkedOn,
    Closed,
}

impl BoardBuilder<'_> {
    /// Sorts the report's issues into columns, and computes the chart.
    pub fn build(self, settings: &Settings) -> Picture {
        let report = &self.report;
        let claims: BTreeMap<_, _> = self.repos.iter().map(|(name, known)| (name, claims_in(&known.history))).collect();
        let column = |items: Vec<&Item>, time| {
            let card = |item: &&Item| self.card(item, &claims[&item.repo.to_string()], time);
            Column { count: items.len(), cards: items.iter().map(card).collect() }
        };

        let mut chart = Chart::new(self.window, report.since + self.window.length());
        for (name, known) in self.repos {
            let fleet = Fleet::new(settings, &known.history, report.since);
            self.add_work(&mut chart, &fleet, &claims[name]);
            self.add_pauses(&mut chart, &fleet, &known.history);
        }
        self.add_merges(&mut chart);

        let (working, checks) = report.working.iter().partition(|item| item.state.group() == Group::Working);
        let mut done: Vec<_> = report.done.iter().collect();
        done.sort_by_key(|item| std::cmp::Reverse(self.issue(item).and_then(|issue| issue.closed_at)));
        let next = report.next.iter().chain(&report.later).collect();
        Picture {
            needs_you: column(report.waiting.iter().collect(), Time::LastWorkedOn),
            next: column(next, Time::Opened),
            skipped: column(report.skipped.iter().collect(), Time::Opened),
            working: column(working, Time::Claimed),
            checks: column(checks, Time::LastWorkedOn),
            done: column(done, Time::Closed),
            figures: Figures {
                window: self.window,
                since: report.since,
                merged_count: report.merged_count,
                used: report.used,
                cost_per_merged_issue: report.cost_per_merged_issue,
                dearest_issue: report.dearest_issue.clone(),
                unknown_costs: report.unknowns.in_words(),
                record: report.record.in_words(),
                daily_budgets: report.daily_budgets.clone(),
                chart: chart.drawn(),
                counts: report.counts.clone(),
            },
        }
    }

    fn issue(&self, item: &Item) -> Option<&Issue> {
        let known = self.repos.get(item.repo.as_str())?;
        known.history.issues.get(&item.issue_number).or(known.memory.listed(&item.queue, item.issue_number))
    }

    fn card(&self, item: &Item, claims: &Claims, time: Time) -> Card {
        let numbered_claims = numbered_claims(claims.get(&item.issue_number).map_or(&[], Vec::as_slice));
        let last = numbered_claims.last();
        let issue = self.issue(item);
        let at = match (time, last) {
            (Time::Opened, _) => issue.map(|issue| issue.created_at),
            (Time::Closed, _) => issue.and_then(|issue| issue.closed_at),
            (Time::Claimed, Some(last)) => Some(last.lease.created_at),
            (Time::LastWorkedOn, Some(last)) => Some(last.lease.updated_at),
            (_, None) => issue.and_then(|issue| issue.updated_at),
        };
        let holder = match (last, issue) {
            _ if time == Time::Opened => None,
            (Some(last), _) => Some(last.lease.author.clone()),
            (None, issue) => issue.and_then(|issue| issue.assignees().next().cloned()),
        };
        Card { item: item.clone(), holder, step: None, at, attempts: last.map_or(0, |last| last.attempt) }
    }

    /// Whether the issue is in one of the picture's queues.
    fn is_shown(&self, fleet: &Fleet<'_>, number: IssueNumber) -> bool {
        self.queues.iter().any(|queue| queue.repo == *fleet.repo && fleet.is_in(queue, number))
    }

    /// Adds the costs and the failed attempts of all claims to the chart.
    fn add_work(&self, chart: &mut Chart, fleet: &Fleet<'_>, claims: &Claims) {
        for (&issue, leases) in claims.iter().filter(|(number, _)| self.is_shown(fleet, **number)) {
            for one in numbered_claims(leases) {
                chart.add_claim(issue, one.lease);
                for _ in 0..one.failures {
                    chart.count(Happening::Failed, one.lease.updated_at);
                }
            }
        }
    }

    /// Counts each pause of an issue in the chart.
    fn add_pauses(&self, chart: &mut Chart, fleet: &Fleet<'_>, history: &History) {
        // A handoff can land twice.
        let mut handoffs = HashSet::new();
        for marked in history.marked.values() {
            let is_pause = match marked.comment.marker() {
                Some(Marker::Handoff { id, action: Action::Block, .. }) => handoffs.insert(id.to_string()),
                Some(Marker::Pipeline(Mark::Paused { .. })) => true,
                _ => false,
            };
            if is_pause && self.is_shown(fleet, marked.issue) {
                chart.count(Happening::Paused, marked.comment.created_at);
            }
        }
    }

    /// Counts each merged issue in the chart, at the time that it was closed.
    fn add_merges(&self, chart: &mut Chart) {
        for item in self.report.done.iter().filter(|item| item.state.pull().is_some()) {
            let is_copilots = |queue: &&Queue| queue.name == item.queue && queue.worker == WorkerKind::Copilot;
            let what = if self.queues.iter().any(is_copilots) { Happening::MergedUnbilled } else { Happening::Merged };
            if let Some(closed_at) = self.issue(item).and_then(|issue| issue.closed_at) {
                chart.count(what, closed_at);
            }
        }
    }
}

impl Picture {
    /// A copy with at most `most` cards in each column.
    pub fn first_cards(&self, most: usize) -> Self {
        let first =
            |column: &Column| Column { count: column.count, cards: column.cards.iter().take(most).cloned().collect() };
        Self {
            needs_you: first(&self.needs_you),
            next: first(&self.next),
            skipped: first(&self.skipped),
            working: first(&self.working),
            checks: first(&self.checks),
            done: first(&self.done),
            figures: self.figures.clone(),
        }
    }

    pub fn card_of(&self, repo: &Repo, number: IssueNumber) -> Option<&Card> {
        let columns = [&self.needs_you, &self.working, &self.checks, &self.next, &self.done, &self.skipped];
        let mut cards = columns.into_iter().flat_map(|column| &column.cards);
        cards.find(|card| card.item.repo == *repo && card.item.issue_number == number)
    }
}

/// The claims on each issue.
fn claims_in(history: &History) -> Claims {
    let mut claims = Claims::new();
    for marked in history.marked.values() {
        claims.entry(marked.issue).or_default().extend(Lease::in_comment(&marked.comment));
    }
    claims
}
