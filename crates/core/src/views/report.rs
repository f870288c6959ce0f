//! The morning report: what waits for a person, what is done, what is under way and next, and the bill.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rules::day::Day;
use rules::issue_state::{Group, GroupCounts, IssueState};
use rules::model::{Issue, IssueNumber, Money, PullNumber, Repo, ShownBill};
use rules::pick::eligibility::{Eligibility, pick_order, queue_whoever_has_it};
use rules::pick::skip::Skip;
use rules::proof::record::{Record, was_merged_alone};
use rules::report::cost_per_merge;
use rules::runner::status::Holdup;
use rules::settings::{Settings, WorkerKind};
use rules::text;
use serde::Serialize;

use super::closing::Closing;
use super::fleet::Fleet;
use super::memory::Memory;
use super::queue::Overview;
use super::state::StateReader;
use super::usage::{IssueUsage, Unknowns};
use crate::error::{Error, Result};

/// How many of a queue's open issues are read closely. The others are judged by their entries in the list.
const MOST_READS: usize = 200;
/// How many of the next issues are read closely, and named.
const NEXT_NAMED: usize = 10;

/// The report on some queues, for the period that starts at `since`.
#[derive(Default, Serialize)]
pub struct Report {
    pub since: Timestamp,
    pub repos: Vec<Repo>,
    pub waiting: Vec<Item>,
    /// Why a queue of this profile starts no work.
    pub rests: Vec<String>,
    pub holdups: Vec<Holdup>,
    pub done: Vec<Item>,
    pub working: Vec<Item>,
    pub next: Vec<Item>,
    /// How many issues are ready, including those that `next` does not name.
    pub next_count: usize,
    pub merged_count: usize,
    /// How the runner's merges have gone.
    pub record: Record,
    #[serde(flatten)]
    pub used: ShownBill,
    pub cost_per_merged_issue: Option<f64>,
    /// The issue that has cost most, if any has a price.
    pub dearest_issue: Option<IssueUsage>,
    #[serde(flatten)]
    pub unknowns: Unknowns,
    pub daily_budgets: Vec<DailyBudget>,
    /// What kept a queue from being read. The others are here.
    #[serde(flatten)]
    pub failure: Option<Error>,
    /// The ready issues after `next`. Only the board shows these, and the skipped ones.
    #[serde(skip)]
    pub later: Vec<Item>,
    #[serde(skip)]
    pub skipped: Vec<Item>,
    /// The open issues of each queue, by the queue's name.
    #[serde(skip)]
    pub counts: BTreeMap<String, GroupCounts>,
    /// The merges that the bill has paid for, which Copilot's are not.
    #[serde(skip)]
    billed_merges: usize,
}

/// One issue in the report.
#[derive(Clone, Serialize)]
pub struct Item {
    pub repo: Repo,
    pub queue: String,
    pub issue_number: IssueNumber,
    pub title: String,
    #[serde(flatten)]
    pub state: IssueState,
    /// The page of its pull request, or else its own.
    pub url: String,
    /// It was merged with no person's approval.
    pub merged_alone: bool,
    /// What it has cost within the window.
    #[serde(flatten)]
    pub used: ShownBill,
}

/// A daily budget and its use in the last 24 hours, whatever the window. Amounts are in dollars.
#[derive(Clone, PartialEq, Serialize)]
pub struct DailyBudget {
    pub repo: Repo,
    /// The repository's queues, whose work all counts toward it.
    pub shared_by: Vec<String>,
    pub cost_budget: Option<f64>,
    pub cost_left: Option<f64>,
    pub token_budget: Option<i64>,
    pub tokens_left: Option<i64>,
    pub cost_used: f64,
    pub tokens_used: i64,
    pub unpriced_tokens: i64,
    /// When unattended work resumes, while the budget stops it.
    pub resumes_at: Option<Timestamp>,
}

impl DailyBudget {
    fn of(settings: &Settings, repo: &Repo, Day { budget, used, stop }: Day) -> Self {
        Self {
            repo: repo.clone(),
            shared_by: settings.queues_of(repo).map(|queue| queue.name.clone()).collect(),
            cost_budget: budget.cost.map(Money::dollars),
            cost_left: budget.cost.map(|limit| Money((limit.0 - used.cost.0).max(0)).dollars()),
            token_budget: budget.tokens,
            tokens_left: budget.tokens.map(|limit| (limit - used.tokens.total()).max(0)),
            cost_used: used.cost.dollars(),
            tokens_used: used.tokens.total(),
            unpriced_tokens: used.unpriced,
            resumes_at: stop.map(|stop| stop.resumes_at),
        }
    }
}

/// Adds one queue to a report.
pub struct Reporter<'a> {
    pub reader: StateReader<'a>,
    pub fleet: &'a Fleet<'a>,
    pub memory: &'a mut Memory,
    pub report: &'a mut Report,
}

impl Reporter<'_> {
    /// Adds the issues that were closed within the window, and the queue's costs.
    pub async fn add_closed_issues_and_bill(&mut self) -> Result<()> {
        let fleet = self.fleet;
        let queue = self.reader.lookup.queue;
        let is_lately_closed =
            |issue: &&Issue| !issue.is_open && !issue.is_pull_request() && issue.closed_at >= Some(fleet.since);
        let mut closed: Vec<_> = fleet.issues.values().filter(is_lately_closed).collect();
        closed.retain(|issue| fleet.is_in(queue, issue.number));
        closed.sort_by_key(|issue| issue.closed_at);
        for issue in closed {
            self.add_closed(issue).await?;
        }
        let report = &mut *self.report;
        for (_, markers) in fleet.markers.iter().filter(|(number, _)| fleet.is_in(queue, **number)) {
            report.record.add_reverts(markers);
        }
        let usage = fleet.usage(queue);
        let bill = report.used.bill + usage.iter().map(|issue| issue.used.bill).sum();
        let priced =
            usage.into_iter().chain(report.dearest_issue.take()).filter(|issue| issue.used.bill.cost > Money::ZERO);
        report.dearest_issue = priced.max_by_key(|issue| issue.used.bill.cost);
        report.unknowns.add(fleet.unknowns(queue));
        report.used = ShownBill { bill, has_unbilled_work: report.unknowns.are_any() };
        let is_whole = report.unknowns.claims_without_bill == 0;
        report.cost_per_merged_issue =
            if is_whole { cost_per_merge(bill, report.billed_merges).map(Money::dollars) } else { None };
        if queue.daily_budget.is_set() {
            let daily = DailyBudget::of(fleet.settings, &queue.repo, self.memory.day(self.reader.lookup).await?);
            if !report.daily_budgets.contains(&daily) {
                report.daily_budgets.push(daily);
            }
        }
        Ok(())
    }

    /// Adds one closed issue to `done`, and counts its merge.
    async fn add_closed(&mut self, issue: &Issue) -> Result<()> {
        let queue = self.reader.lookup.queue;
        let pull = match self.memory.closing(self.reader.lookup, self.fleet, issue).await? {
            // A queue with no label holds every issue, also those that people have done by themselves.
            Closing::ByPeople if queue.filter.labels.is_empty() => return Ok(()),
            Closing::ByPeople | Closing::ByWorker => None,
            Closing::Merged(pull) => Some(pull),
        };
        let mut item = self.item(issue.number, &issue.title, pull.map_or(IssueState::Closed, IssueState::Merged));
        if let Some(pull) = pull.filter(|_| queue.worker == WorkerKind::Runner) {
            let on_pull = self.fleet.markers.get(&pull.among_issues()).map_or(&[][..], Vec::as_slice);
            item.merged_alone = was_merged_alone(on_pull);
            self.report.record.add_merge(on_pull);
        }
        self.report.done.push(item);
        self.report.merged_count += usize::from(pull.is_some());
        self.report.billed_merges += usize::from(pull.is_some() && queue.worker != WorkerKind::Copilot);
        Ok(())
    }

    /// Adds the open issues of a queue that Hermes or the runner works on.
    pub async fn add_open_issues(&mut self) -> Result<()> {
        let StateReader { lookup, settings, .. } = self.reader;
        let queue = lookup.queue;
        let eligibility = Eligibility { me: lookup.forge.me().await?, settings, queue, filter: Some(&queue.filter) };
        let mut reads_left = MOST_READS;
        let mut next_named = 0;
        for issue in self.open_issues().await? {
            let mut state = self.reader.at_a_glance(&eligibility, &issue);
            let is_among_next = state == IssueState::Ready && next_named < NEXT_NAMED;
            if reads_left > 0 && (is_among_next || self.may_have_been_worked_on(&issue)) {
                reads_left -= 1;
                state = self.memory.state(self.reader, self.fleet, &issue, state).await?;
                if state == IssueState::Skipped(Skip::Filtered) {
                    continue;
                }
            }
            next_named += usize::from(state == IssueState::Ready);
            self.add(issue.number, &issue.title, state);
        }
        Ok(())
    }

    /// The queue's open issues. Those that a worker may have, or have left, come first. The others are in pick order.
    async fn open_issues(&mut self) -> Result<Vec<Issue>> {
        let fleet = self.fleet;
        let queue = self.reader.lookup.queue;
        let mut issues = self.memory.open_issues(self.reader.lookup, fleet).await?;
        issues.retain(|issue| {
            queue_whoever_has_it(fleet.settings, &queue.repo, issue).is_some_and(|own| own.name == queue.name)
        });
        // A claim by number can be of any issue.
        for issue in fleet.markers.keys().filter_map(|number| fleet.issues.get(number)) {
            let is_listed = issues.iter().any(|listed| listed.number == issue.number);
            if issue.is_open && !issue.is_pull_request() && !is_listed && fleet.is_in(queue, issue.number) {
                issues.push(issue.clone());
            }
        }
        let is_plainly_ours =
            |issue: &Issue| issue.has_label(&queue.paused_label) || issue.has_label(&queue.in_progress_label);
        issues.sort_by_cached_key(|issue| (!is_plainly_ours(issue), pick_order(queue, issue)));
        Ok(issues)
    }

    /// Whether the issue has a trace of a worker: a marker, one of our labels, or the assignee that a `review` handoff
    /// leaves.
    fn may_have_been_worked_on(&self, issue: &Issue) -> bool {
        let queue = self.reader.lookup.queue;
        let has_trace = issue.has_label(&queue.paused_label)
            || issue.has_label(&queue.in_progress_label)
            || !issue.assignees.is_empty();
        has_trace && issue.comment_count > 0 || self.fleet.markers.contains_key(&issue.number)
    }

    /// Adds the open issues of a Copilot queue, as a dry run has found them.
    pub fn add_pipeline(&mut self, overview: Overview) {
        for entry in overview.issues {
            self.add(entry.number, &entry.title, entry.state);
        }
    }

    /// Adds an open issue to the part of the report that its state belongs in.
    fn add(&mut self, number: IssueNumber, title: &str, state: IssueState) {
        let item = self.item(number, title, state);
        let report = &mut *self.report;
        report.counts.entry(item.queue.clone()).or_default().add(&item.state);
        report.next_count += usize::from(item.state.group() == Group::Next);
        match item.state.group() {
            Group::NeedsPerson => report.waiting.push(item),
            Group::Working | Group::InReview => report.working.push(item),
            Group::Next if report.next.len() < NEXT_NAMED => report.next.push(item),
            Group::Next => report.later.push(item),
            Group::Skipped => report.skipped.push(item),
            // It comes with the closed issues.
            Group::Done => {}
        }
    }

    fn item(&self, number: IssueNumber, title: &str, state: IssueState) -> Item {
        let lookup = self.reader.lookup;
        let page = state.pull().map_or(number, PullNumber::among_issues);
        Item {
            repo: lookup.queue.repo.clone(),
            queue: lookup.queue.name.clone(),
            issue_number: number,
            title: text::title(title),
            state,
            url: self.fleet.settings.site.link_to(&lookup.key(page)),
            merged_alone: false,
            used: self.fleet.bill_of(number),
        }
    }
}
