//! What all machines have done on a repository within a window of time, from the forge alone.

use std::collections::BTreeMap;

use jiff::Timestamp;
use rules::lease::bills::ClaimBill;
use rules::model::{Issue, IssueNumber, Marker, Repo, ShownBill};
use rules::pick::eligibility::queue_whoever_has_it;
use rules::settings::{Queue, Settings, WorkerKind};
use rules::text;

use super::history::History;
use super::usage::{IssueUsage, Unknowns};
use crate::lookup::bills::bills_in;

/// The markers and bills of all machines on one repository, from `since` on.
pub struct Fleet<'a> {
    pub settings: &'a Settings,
    pub repo: &'a Repo,
    pub since: Timestamp,
    /// The workers' markers of the window, oldest first.
    pub markers: BTreeMap<IssueNumber, Vec<Marker>>,
    bills: BTreeMap<IssueNumber, Vec<ClaimBill>>,
    /// All of the history's issues, so some may be older than the window.
    pub issues: &'a BTreeMap<IssueNumber, Issue>,
}

impl<'a> Fleet<'a> {
    /// Selects the markers and bills from `since` on. `history` must reach back that far.
    pub fn new(settings: &'a Settings, history: &'a History, since: Timestamp) -> Self {
        let repo = &history.repo;
        let issues = &history.issues;
        let mut fleet = Self { settings, repo, since, markers: BTreeMap::new(), bills: BTreeMap::new(), issues };
        let in_window = history.marked.values().filter(|marked| marked.comment.updated_at >= since);
        for bill in bills_in(in_window.clone()) {
            fleet.bills.entry(bill.issue).or_default().push(bill);
        }
        for marked in in_window {
            fleet.markers.entry(marked.issue).or_default().extend(marked.comment.marker());
        }
        fleet
    }

    /// The queue that the issue is counted in. One that a worker has worked on, and that fits no queue now, counts in
    /// the repository's last queue.
    pub fn queue_of(&self, number: IssueNumber) -> Option<&'a Queue> {
        let fitting = self.issues.get(&number).and_then(|issue| queue_whoever_has_it(self.settings, self.repo, issue));
        match fitting {
            None if self.markers.contains_key(&number) => self.settings.queues_of(self.repo).next_back(),
            fitting => fitting,
        }
    }

    /// What the issue has cost within the window.
    pub fn bill_of(&self, number: IssueNumber) -> ShownBill {
        let bills = self.bills.get(&number).map_or(&[][..], Vec::as_slice);
        let is_copilots = self.issues.get(&number).is_some_and(Issue::is_with_copilot);
        ShownBill {
            bill: bills.iter().map(|bill| bill.used_since(self.since)).sum(),
            has_unbilled_work: is_copilots || bills.iter().any(|bill| bill.parts.is_none()),
        }
    }

    /// The usage of each of the queue's issues that had a claim within the window.
    pub fn usage(&self, queue: &Queue) -> Vec<IssueUsage> {
        let mut usage = Vec::new();
        for (&number, bills) in self.bills.iter().filter(|(number, _)| self.is_in(queue, **number)) {
            let issue = self.issues.get(&number);
            let state = match issue {
                None => "deleted",
                Some(issue) if !issue.is_open => "closed",
                Some(issue) if issue.has_label(&queue.paused_label) => "blocked",
                Some(issue) if issue.has_label(&queue.in_progress_label) => "claimed",
                Some(_) => "open",
            };
            let held = |bill: &ClaimBill| bill.updated_at.duration_since(bill.created_at.max(self.since)).as_secs();
            usage.push(IssueUsage {
                repo: self.repo.clone(),
                issue_number: number,
                title: issue.map(|issue| text::title(&issue.title)).unwrap_or_default(),
                queue: queue.name.clone(),
                state: state.into(),
                held_seconds: bills.iter().map(held).sum(),
                used: self.bill_of(number),
                models: Vec::new(),
            });
        }
        usage
    }

    /// Counts the queue's work within the window whose cost is not known.
    pub fn unknowns(&self, queue: &Queue) -> Unknowns {
        let bills = self.bills.values().flatten().filter(|bill| self.is_in(queue, bill.issue));
        let is_copilots = |issue: &&Issue| {
            !issue.is_pull_request() && issue.is_with_copilot() && issue.updated_at >= Some(self.since)
        };
        let with_copilot = self.issues.values().filter(is_copilots).filter(|issue| self.is_in(queue, issue.number));
        Unknowns {
            claims_without_bill: bills.filter(|bill| bill.parts.is_none()).count(),
            copilot_issues: if queue.worker == WorkerKind::Copilot { with_copilot.count() } else { 0 },
        }
    }

    pub fn is_in(&self, queue: &Queue, number: IssueNumber) -> bool {
        self.queue_of(number).is_some_and(|own| own.name == queue.name)
    }
}
