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
        let may_reach_in = *filter != self.queue.filter && owner.worker == WorkerKind::Hermes;
        if owner.name == self.queue.name || may_reach_in { None } else { Some(Skip::OtherQueue(owner.name.clone())) }
    }
}

/// The first queue that an issue matches. `leftovers` are assignees that a worker put there, which do not count.
pub fn belongs_to<'a>(settings: &'a Settings, repo: &Repo, issue: &Issue, leftovers: &[Login]) -> Option<&'a Queue> {
    settings.queues_of(repo).find(|queue| matches(&queue.filter, issue, leftovers))
}

/// For an issue that may be in the middle of its work, whose assignees say nothing about where it came from.
pub fn queue_whoever_has_it<'a>(settings: &'a Settings, repo: &Repo, issue: &Issue) -> Option<&'a Queue> {
    let assignees: Vec<_> = issue.assignees().cloned().collect();
    belongs_to(settings, repo, issue, &assignees)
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
    (if queue.is_base_fix(issue) { 0 } else { priority + 1 }, issue.created_at, issue.number)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    /// As the queue `default` sees it. A queue `docs` comes before it.
    fn skip(issue: &Issue, leases: &Leases, by_number: bool) -> Option<Skip> {
        let settings = settings(json!({"queue_label": "agent", "queues": {"docs": {"queue_label": "docs"}}}));
        let queue = &settings.queues[1];
        let filter = if by_number { None } else { Some(&queue.filter) };
        Eligibility { me: &me(), settings: &settings, queue, filter }.judge(issue, leases, Some(&Nonce::new("me")))
    }

    #[test]
    fn a_claim_by_number_ignores_only_filters_and_order() {
        let always = |skip: Skip| [Some(skip.clone()), Some(skip)];
        let only_on_auto_pick = |skip| [Some(skip), None];
        let rows: &[Row<Issue, [Option<Skip>; 2]>] = &[
            ("free", |_| {}, [None, None]),
            ("assigned to us", |i| i.assign("me"), [None, None]),
            ("a pull request", |i| i.kind = pull().as_issue.kind, always(Skip::PullRequest)),
            ("unreadable", |i| i.is_unreadable = true, always(Skip::Unreadable)),
            ("closed", |i| i.is_open = false, always(Skip::Closed)),
            ("paused", |i| i.label(PAUSED), always(Skip::Paused)),
            ("a person's label", |i| i.label("In-Progress"), always(Skip::InProgress)),
            ("assigned", |i| i.assign("ann"), always(Skip::Assigned(Login::new("ann")))),
            ("not labelled", |i| i.labels.clear(), only_on_auto_pick(Skip::Filtered)),
            ("an earlier queue's", |i| i.label("docs"), only_on_auto_pick(Skip::OtherQueue("docs".into()))),
            ("blocked", |i| i.has_open_blocker = Some(true), only_on_auto_pick(Skip::Blocked)),
            ("sub-issues", |i| i.has_open_sub_issues = true, only_on_auto_pick(Skip::SubIssues)),
        ];
        for (name, change, expected) in rows {
            let issue = changed(issue(), change);
            assert_eq!([false, true].map(|by_number| skip(&issue, &Leases::default(), by_number)), *expected, "{name}");
        }
    }

    #[test]
    fn a_claim_that_was_never_handed_off_is_free_in_spite_of_its_label_and_assignee() {
        let held = Some(Skip::Held { by: Login::new("ann"), seconds: HOUR + 60 });
        for (name, by, state, second, expected) in [
            ("within the grace", "ann", LeaseState::Held, HOUR + 60, held),
            ("expired", "ann", LeaseState::Held, HOUR + 61, None),
            ("our own, half made", "me", LeaseState::Held, 0, None),
            ("stopped", "ann", LeaseState::Stopped, 0, None),
            ("beaten", "ann", LeaseState::Beaten, 0, None),
            ("released, so the label is a person's", "ann", LeaseState::Released, 0, Some(Skip::InProgress)),
            ("lost, so the label is a person's", "ann", LeaseState::Lost, 0, Some(Skip::InProgress)),
        ] {
            let issue = changed(Issue { assignees: vec![actor(by)], ..issue() }, |i| i.label("in-progress"));
            assert_eq!(skip(&issue, &leases(vec![lease(by, state)], second), false), expected, "{name}");
        }
    }

    #[test]
    fn a_filter_of_ones_own_reaches_into_other_queues_but_not_into_copilots() {
        let queues = json!({"docs": {"queue_label": "docs"}, "jeeves": {"queue_label": "jeeves", "worker": "copilot"}});
        let settings = settings(json!({"queues": queues}));
        for (label, expected) in [("docs", None), ("jeeves", Some(Skip::OtherQueue("jeeves".into())))] {
            let filter = Filter { labels: vec![Label::new(label)], assignee: AssigneeFilter::Anyone };
            let view =
                Eligibility { me: &me(), settings: &settings, queue: &settings.queues[2], filter: Some(&filter) };
            assert_eq!(view.screen(&changed(issue(), |i| i.label(label))), expected, "{label}");
        }
    }

    #[test]
    fn a_queue_of_unassigned_issues_still_looks_at_those_that_we_may_have_handed_in() {
        let settings = settings(json!({}));
        let filter = Filter { labels: vec![], assignee: AssigneeFilter::Nobody };
        let view = Eligibility { me: &me(), settings: &settings, queue: &settings.queues[0], filter: Some(&filter) };
        let rows: &[Row<Issue, bool>] = &[
            ("ours, with comments", |_| {}, true),
            ("no comments", |i| i.comment_count = 0, false),
            ("somebody else's", |i| i.assignees = vec![actor("ann")], false),
            ("paused", |i| i.label(PAUSED), false),
            ("closed", |i| i.is_open = false, false),
        ];
        for (name, change, expected) in rows {
            let issue = changed(Issue { assignees: vec![actor("me")], comment_count: 1, ..issue() }, change);
            assert_eq!(view.is_filtered_for_our_assignment(&issue), *expected, "{name}");
        }
    }

    #[test]
    fn issues_are_taken_by_priority_and_then_by_age() {
        let queue = &settings(json!({"priority_labels": "p0, p1"})).queues[0];
        let place = |(label, second)| {
            pick_order(queue, &changed(Issue { created_at: at(second), ..issue() }, |i| i.label(label)))
        };
        for (name, first, second) in [
            ("older", ("bug", 0), ("bug", 1)),
            ("any priority", ("p1", 1), ("bug", 0)),
            ("higher priority", ("p0", 1), ("p1", 0)),
        ] {
            assert!(place(first) < place(second), "{name}");
        }
    }
}
