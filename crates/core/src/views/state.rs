//! Reads where one open issue stands for the whole fleet, whichever account has worked on it.

use rules::gate::ci;
use rules::issue_state::{IssueState, PullWait};
use rules::lease::discussion::{Discussion, Thread};
use rules::look::Motion;
use rules::model::{CheckResult, Issue, PullNumber, PullStatus};
use rules::pick::eligibility::Eligibility;
use rules::pick::skip::Skip;
use rules::report;
use rules::runner::follow::next_step;
use rules::runner::local::LocalFacts;
use rules::settings::{Settings, WorkerKind};

use crate::error::Result;
use crate::lookup::{Lookup, read_discussion};

/// Reads the states of one queue's issues. The queue's workers are Hermes or the runner.
#[derive(Clone, Copy)]
pub struct StateReader<'a> {
    pub lookup: Lookup<'a>,
    pub settings: &'a Settings,
    pub local: &'a LocalFacts,
}

/// The result of reading an issue closely.
#[derive(Clone)]
pub struct Reading {
    pub state: IssueState,
    /// The checks that the state rests on, if nothing else would have it read again when they change.
    pub checks: Option<SeenChecks>,
}

/// The results of a pull request's checks at one time. Running a check again changes no list on the forge.
#[derive(Clone)]
pub struct SeenChecks {
    pull: Box<PullStatus>,
    results: Vec<CheckResult>,
}

impl From<IssueState> for Reading {
    fn from(state: IssueState) -> Self {
        Self { state, checks: None }
    }
}

impl SeenChecks {
    /// Whether the checks have other results now. On GitHub this costs no quota while they have not.
    pub async fn have_changed(&self, lookup: Lookup<'_>) -> Result<bool> {
        Ok(ci::results(&lookup.forge.reports(&lookup.queue.repo, &self.pull).await?) != self.results)
    }
}

impl StateReader<'_> {
    /// The state as far as the issue's entry in the list shows it, which costs no request.
    pub fn at_a_glance(&self, eligibility: &Eligibility<'_>, issue: &Issue) -> IssueState {
        let queue = self.lookup.queue;
        let may_be_claimed = issue.has_label(&queue.in_progress_label).then_some(Skip::Contested);
        IssueState::of(eligibility.screen(issue).or(may_be_claimed), queue)
    }

    /// Reads the issue's state from the forge, and adds what only this machine's runner knows.
    pub async fn read(&self, issue: &Issue) -> Result<Reading> {
        let mut reading = self.read_from_forge(issue).await?;
        if let Some(wait) = self.local.wait_of(&self.lookup.key(issue.number)) {
            reading.state = wait.applied_to(reading.state);
        }
        Ok(reading)
    }

    /// Reads the issue's comments, and whatever else its state rests on.
    async fn read_from_forge(&self, issue: &Issue) -> Result<Reading> {
        let Lookup { forge, queue, .. } = self.lookup;
        let discussion = match issue.comment_count {
            0 => Discussion::new(Vec::new(), forge.me().await?.clone(), &[], forge.pace().now()),
            _ => read_discussion(forge, &self.lookup.key(issue.number)).await?.as_last_worker(),
        };
        let is_abandoned =
            discussion.leases.holder().is_some_and(|lease| self.local.abandoned.contains(&lease.marker.nonce));
        let state = match self.reason_to_skip(issue, &discussion).await? {
            Some(Skip::Held { .. }) if is_abandoned => IssueState::Abandoned,
            Some(Skip::Paused) => report::pause(&discussion, queue),
            Some(Skip::InReview(pull)) if queue.worker == WorkerKind::Runner => {
                return self.read_runners_pull(issue, discussion, pull).await;
            }
            skip => IssueState::of(skip, queue),
        };
        Ok(state.into())
    }

    /// Adds the blocker's number to the state of a blocked issue, where the list has only said that there is one.
    pub async fn with_blocker(&self, issue: &Issue, state: IssueState) -> IssueState {
        if state != IssueState::Skipped(Skip::Blocked) {
            return state;
        }
        match self.lookup.forge.open_blocker(&self.lookup.key(issue.number)).await {
            Ok(Some(blocker)) => IssueState::Skipped(Skip::BlockedBy(blocker)),
            // The state is right without it.
            Ok(None) | Err(_) => state,
        }
    }

    /// Why the queue's workers would not take the issue. Work that was done on it counts even outside the queue's
    /// filters, since a claim by number can be of any issue.
    async fn reason_to_skip(&self, issue: &Issue, discussion: &Discussion) -> Result<Option<Skip>> {
        let Self { lookup, settings, .. } = *self;
        let judge = |filter| {
            Eligibility { me: &discussion.me, settings, queue: lookup.queue, filter }.judge(
                issue,
                &discussion.leases,
                None,
            )
        };
        Ok(match (judge(None), judge(Some(&lookup.queue.filter))) {
            (Some(skip), _) => Some(skip),
            (None, outside @ Some(Skip::Filtered | Skip::OtherQueue(_))) => {
                lookup.review_outcome(&lookup.key(issue.number), discussion).await?.or(outside)
            }
            (None, skip) => {
                lookup.vet(&lookup.forge.issue(&lookup.key(issue.number)).await?, discussion).await?.or(skip)
            }
        })
    }

    /// The state that the runner's next step for an open pull request implies.
    async fn read_runners_pull(&self, issue: &Issue, discussion: Discussion, pull: PullNumber) -> Result<Reading> {
        let key = self.lookup.key(issue.number);
        let thread = Thread { issue: self.lookup.forge.issue(&key).await?, key, discussion };
        let snapshot = self.lookup.runners_snapshot(&thread, pull).await?;
        let wait = PullWait::until(&next_step(&snapshot, self.lookup.queue), &snapshot.head.reports);
        let state = IssueState::InReview { pull, wait };
        let checks = SeenChecks { results: ci::results(&snapshot.head.reports), pull: Box::new(snapshot.head.status) };
        Ok(Reading { checks: (state.motion() == Motion::Still).then_some(checks), state })
    }
}
