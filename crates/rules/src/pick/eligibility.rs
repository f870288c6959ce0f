//! Whether an issue may be claimed, and in which order issues are taken.

use jiff::Timestamp;

use super::skip::Skip;
use crate::lease::election::Leases;
use crate::model::{Issue, IssueNumber, Login, Nonce, Repo};
use crate::settings::{AssigneeFilter, Filter, Queue, Settings, WorkerKind};

/// One worker's view of one queue.
#[derive(Clone, Copy)]
pub struct Eligibility<'a> {
    pub me: &'a Login,
    pub settings: &'a Settings,
    pub queue: &'a Queue,
    /// `None` for a claim by number, which ignores filters and order.
    pub filter: Option<&'a Filter>,
}

impl Eligibility<'_> {
    /// From a list entry alone. Where the verdict needs the issue's comments, it is left to [`Self::judge`].
    pub fn screen(&self, issue: &Issue) -> Option<Skip> {
        let may_have_lease = issue.has_label(&self.queue.in_progress_label) && issue.comment_count > 0;
        if may_have_lease {
            return self.never(issue).or(self.paused(issue));
        }
        self.judge(issue, &Leases::default(), None)
    }

    /// `None` if the issue may be claimed. `ours` is the nonce of a claim that we left half made.
    pub fn judge(&self, issue: &Issue, leases: &Leases, ours: Option<&Nonce>) -> Option<Skip> {
        let holder = leases.holder();
        let leftovers =
            if holder.is_some() || leases.is_abandoned() { leases.leftover_assignees() } else { Vec::new() };
        if let Some(skip) = self.never(issue).or(self.elsewhere(issue, &leftovers)).or(self.paused(issue)) {
            return Some(skip);
        }
        match holder {
            Some(holder) if ours == Some(&holder.marker.nonce) => {}
            Some(holder) => {
                let seconds = leases.now.duration_since(holder.created_at).as_secs();
                return Some(Skip::Held { by: holder.author.clone(), seconds });
            }
            None if issue.has_label(&self.queue.in_progress_label) && !leases.is_abandoned() => {
                return Some(Skip::InProgress);
            }
            None => {}
        }
        if let Some(other) = issue.assignees().find(|&login| login != self.me && !leftovers.contains(login)) {
            return Some(Skip::Assigned(other.clone()));
        }
        // Who names an issue by its number may take it although it waits for others.
        if self.filter.is_some() { Skip::waiting_on_others(issue) } else { None }
    }

    /// A `review` handoff leaves us assigned, which takes the issue out of a queue of unassigned ones.
    pub fn is_filtered_for_our_assignment(&self, issue: &Issue) -> bool {
        let wants_nobody = self.filter.is_some_and(|filter| filter.assignee == AssigneeFilter::Nobody);
        let may_be_in_review = issue.comment_count > 0 && issue.is_assigned_to(self.me);
        wants_nobody && may_be_in_review && self.never(issue).is_none() && self.paused(issue).is_none()
    }

    fn never(&self, issue: &Issue) -> Option<Skip> {
        if issue.is_pull_request() {
            Some(Skip::PullRequest)
        } else if issue.is_unreadable {
            Some(Skip::Unreadable)
        } else if !issue.is_open {
            Some(Skip::Closed)
        } else if self.filter.is_some_and(|filter| !issue.has_all_labels(&filter.labels)) {
            Some(Skip::Filtered)
        } else {
            None
        }
    }

    fn paused(&self, issue: &Issue) -> Option<Skip> {
        if issue.has_label(&self.queue.paused_label) { Some(Skip::Paused) } else { None }
    }

    fn elsewhere(&self, issue: &Issue, leftovers: &[Login]) -> Option<Skip> {
        let filter = self.filter?;
        if !matches(filter, issue, leftovers) {
            return Some(Skip::Filtered);
        }
        let owner = belongs_to(self.settings, &self.queue.repo, issue, leftovers)?;
        // Who names a filter of their own may reach into other queues, but not into Copilot's.
        let may_reach_in = *filter != self.queue.filter && owner.worker != WorkerKind::Copilot;
        if owner.name == self.queue.name || may_reach_in { None } else { Some(Skip::OtherQueue(owner.name.clone())) }
    }
}

/// The first queue that an issue matches. `leftovers` are assignees that a worker put there, which do not count.
pub fn belongs_to<'a>(settings: &'a Settings, repo: &Repo, issue: &Issue, leftovers: &[Login]) -> Option<&'a Queue> {
    settings.queues_of(repo).find(|queue| matches(&queue.filter, issue, leftovers))
}

fn matches(filter: &Filter, issue: &Issue, leftovers: &[Login]) -> bool {
    let assignees_fit = match &filter.assignee {
        AssigneeFilter::Anyone => true,
        AssigneeFilter::Nobody => issue.assignees().all(|login| leftovers.contains(login)),
        AssigneeFilter::Login(login) => issue.is_assigned_to(login),
    };
    assignees_fit && issue.has_all_labels(&filter.labels)
}

/// Sorts by priority, then age.
pub fn pick_order(queue: &Queue, issue: &Issue) -> (usize, Timestamp, IssueNumber) {
    let priority = queue.priority_labels.iter().take_while(|label| !issue.has_label(label)).count();
    (priority, issue.created_at, issue.number)
}
