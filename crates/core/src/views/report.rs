//! The morning report: what waits for a person, what is done, what is under way and next, and the bill.

use jiff::Timestamp;
use rules::day::Day;
use rules::model::{Issue, IssueNumber, Money, PullNumber, Repo, ShownBill};
use rules::pick::eligibility::{Eligibility, pick_order, queue_whoever_has_it};
use rules::pick::skip::Skip;
use rules::report::cost_per_merge;
use rules::settings::WorkerKind;
use rules::text;
use serde::Serialize;

use super::closing::Closing;
use super::fleet::Fleet;
use super::memory::Memory;
use super::queue::Overview;
use super::standing::{Group, Standing};
use super::usage::Unknowns;
use crate::error::{Error, Result};
use crate::lookup::Lookup;

/// Of a queue's open issues. The others are judged by their entries in the list.
const MOST_CLOSER_LOOKS: usize = 200;
/// So many of the next are looked at closely, and named.
const NEXT_NAMED: usize = 10;
/// Of the later and of the skipped issues, for the board.
const MOST_KEPT: usize = 200;

#[derive(Default, Serialize)]
pub struct Report {
    pub since: Timestamp,
    pub repos: Vec<Repo>,
    pub waiting: Vec<Item>,
    /// Why a queue of this profile starts no work.
    pub rests: Vec<String>,
    pub done: Vec<Item>,
    pub working: Vec<Item>,
    pub next: Vec<Item>,
    /// With those that `next` does not name.
    pub next_count: usize,
    pub merged_count: usize,
    #[serde(flatten)]
    pub used: ShownBill,
    pub cost_per_merged_issue: Option<f64>,
    #[serde(flatten)]
    pub unknowns: Unknowns,
    pub daily_budgets: Vec<DailyBudget>,
    /// What kept a queue from being read. The others are here.
    #[serde(flatten)]
    pub failure: Option<Error>,
    /// The next after `next`. Only the board shows these, and the skipped ones.
    #[serde(skip)]
    pub later: Vec<Item>,
    #[serde(skip)]
    pub skipped: Vec<Item>,
    #[serde(skip)]
    pub skipped_count: usize,
    /// Copilot's merges are in no bill.
    #[serde(skip)]
    billed_merges: usize,
}

#[derive(Clone, Serialize)]
pub struct Item {
    pub repo: Repo,
    pub queue: String,
    pub issue_number: IssueNumber,
    pub title: String,
    /// `merged`, `closed`, or as in `list`.
    pub state: &'static str,
    pub reason: Option<String>,
    pub pull_request: Option<PullNumber>,
    /// Of the pull request, if there is one.
    pub url: String,
    /// Within the window.
    #[serde(flatten)]
    pub used: ShownBill,
}

/// Of the last 24 hours, whatever the window. Amounts are in dollars.
#[derive(Clone, PartialEq, Serialize)]
pub struct DailyBudget {
    pub repo: Repo,
    pub cost_budget: Option<f64>,
    pub cost_left: Option<f64>,
    pub token_budget: Option<i64>,
    pub tokens_left: Option<i64>,
    pub cost_used: f64,
    pub tokens_used: i64,
    pub unpriced_tokens: i64,
    /// While it stops unattended work.
    pub resumes_at: Option<Timestamp>,
}

impl DailyBudget {
    fn of(repo: &Repo, Day { budget, used, stop }: Day) -> Self {
        Self {
            repo: repo.clone(),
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
    pub lookup: Lookup<'a>,
    pub fleet: &'a Fleet<'a>,
    pub memory: &'a mut Memory,
    pub report: &'a mut Report,
}

impl Reporter<'_> {
    pub async fn add_closed_issues_and_bill(&mut self) -> Result<()> {
        let (fleet, queue) = (self.fleet, self.lookup.queue);
        let is_lately_closed =
            |issue: &&Issue| !issue.is_open && !issue.is_pull_request() && issue.closed_at >= Some(fleet.since);
        let mut closed: Vec<_> = fleet.issues.values().filter(is_lately_closed).collect();
        closed.retain(|issue| fleet.is_in(queue, issue.number));
        closed.sort_by_key(|issue| issue.closed_at);
        for issue in closed {
            self.add_closed(issue).await?;
        }
        let report = &mut *self.report;
        let bill = report.used.bill + fleet.usage(queue).iter().map(|issue| issue.used.bill).sum();
        report.unknowns.add(fleet.unknowns(queue));
        report.used = ShownBill { bill, has_unbilled_work: report.unknowns.are_any() };
        let is_whole = report.unknowns.claims_without_bill == 0;
        report.cost_per_merged_issue =
            if is_whole { cost_per_merge(bill, report.billed_merges).map(Money::dollars) } else { None };
        if queue.daily_budget.is_set() {
            let daily = DailyBudget::of(&queue.repo, self.memory.day(self.lookup).await?);
            if !report.daily_budgets.contains(&daily) {
                report.daily_budgets.push(daily);
            }
        }
        Ok(())
    }

    async fn add_closed(&mut self, issue: &Issue) -> Result<()> {
        let queue = self.lookup.queue;
        let pull = match self.memory.closing(self.lookup, self.fleet, issue).await? {
            // A queue with no label holds every issue, also those that people have done by themselves.
            Closing::ByPeople if queue.filter.labels.is_empty() => return Ok(()),
            Closing::ByPeople | Closing::ByWorker => None,
            Closing::Merged(pull) => Some(pull),
        };
        let state = if pull.is_some() { "merged" } else { "closed" };
        let item = self.item(issue.number, &issue.title, state, None, pull);
        self.report.done.push(item);
        self.report.merged_count += usize::from(pull.is_some());
        self.report.billed_merges += usize::from(pull.is_some() && queue.worker != WorkerKind::Copilot);
        Ok(())
    }

    /// For a queue whose workers claim.
    pub async fn add_open_issues(&mut self) -> Result<()> {
        let (lookup, settings) = (self.lookup, self.fleet.settings);
        let queue = lookup.queue;
        let eligibility = Eligibility { me: lookup.forge.me().await?, settings, queue, filter: Some(&queue.filter) };
        let mut looks_left = MOST_CLOSER_LOOKS;
        let mut next_named = 0;
        for issue in self.open_issues().await? {
            let mut standing = Standing::at_a_glance(lookup, &eligibility, &issue);
            let is_among_next = standing.group == Group::Next && next_named < NEXT_NAMED;
            if looks_left > 0 && (is_among_next || self.may_have_been_worked_on(&issue)) {
                looks_left -= 1;
                let is_in_queue = !matches!(eligibility.screen(&issue), Some(Skip::Filtered));
                standing = self.memory.standing(lookup, self.fleet, &issue, standing).await?;
                if standing.group == Group::Next && !is_in_queue {
                    continue;
                }
            }
            next_named += usize::from(standing.group == Group::Next);
            self.add(issue.number, &issue.title, standing);
        }
        Ok(())
    }

    /// Those that a worker may have, or have left, come first. The others are in pick order.
    async fn open_issues(&mut self) -> Result<Vec<Issue>> {
        let (fleet, queue) = (self.fleet, self.lookup.queue);
        let mut issues = self.memory.open_issues(self.lookup, fleet).await?;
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

    /// A `review` handoff leaves the worker assigned.
    fn may_have_been_worked_on(&self, issue: &Issue) -> bool {
        let queue = self.lookup.queue;
        let has_trace = issue.has_label(&queue.paused_label)
            || issue.has_label(&queue.in_progress_label)
            || !issue.assignees.is_empty();
        has_trace && issue.comment_count > 0 || self.fleet.markers.contains_key(&issue.number)
    }

    /// For a Copilot queue, from what a dry run has found.
    pub async fn add_pipeline(&mut self, overview: Overview) -> Result<()> {
        for entry in overview.issues.into_iter().filter(|entry| entry.state != "merged") {
            let mut standing = Standing::in_pipeline(&entry);
            if entry.needs_person && self.report.waiting.len() < MOST_CLOSER_LOOKS {
                let asked = self.memory.question(self.lookup, entry.number).await?;
                standing.reason = asked.or(standing.reason);
            }
            self.add(entry.number, &entry.title, standing);
        }
        Ok(())
    }

    fn add(&mut self, number: IssueNumber, title: &str, Standing { group, state, reason, pull, .. }: Standing) {
        self.report.next_count += usize::from(group == Group::Next);
        self.report.skipped_count += usize::from(group == Group::Skipped);
        let is_left_out = match group {
            Group::Next => self.report.later.len() >= MOST_KEPT,
            Group::Skipped => self.report.skipped.len() >= MOST_KEPT,
            Group::Waiting | Group::Working => false,
        };
        if is_left_out {
            return;
        }
        let item = self.item(number, title, state, reason, pull);
        let report = &mut *self.report;
        match group {
            Group::Waiting => report.waiting.push(item),
            Group::Working => report.working.push(item),
            Group::Next if report.next.len() < NEXT_NAMED => report.next.push(item),
            Group::Next => report.later.push(item),
            Group::Skipped => report.skipped.push(item),
        }
    }

    fn item(
        &self,
        number: IssueNumber,
        title: &str,
        state: &'static str,
        reason: Option<String>,
        pull: Option<PullNumber>,
    ) -> Item {
        let queue = self.lookup.queue;
        Item {
            repo: queue.repo.clone(),
            queue: queue.name.clone(),
            issue_number: number,
            title: text::title(title),
            state,
            reason,
            pull_request: pull,
            url: self.fleet.settings.site.link_to(&self.lookup.key(pull.map_or(number, PullNumber::among_issues))),
            used: self.fleet.bill_of(number),
        }
    }
}
