//! A queue in pick order, with why each issue waits.

use rules::issue_state::{Doubt, IssueState};
use rules::model::{Issue, IssueNumber, Repo};
use rules::pick::eligibility::{Eligibility, pick_order, queue_whoever_has_it};
use rules::pick::skip::Skip;
use rules::runner::status::Holdup;
use rules::setback::{Failures, Setback};
use rules::settings::Queue;
use rules::text;
use serde::Serialize;

use super::claims::ClaimView;
use super::state::StateReader;
use crate::error::Result;
use crate::forge::all_issues;
use crate::lookup::{Lookup, read_discussion};

/// How many of the ready, of the paused and of the blocked issues are read closely. More are not worth the requests.
const READS_OF_A_KIND: usize = 10;
/// The limit on close reads in all, however many issues turn out not to be ready.
const MOST_READS: usize = 50;

/// One row of `list`.
#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub number: IssueNumber,
    pub title: String,
    #[serde(flatten)]
    pub state: IssueState,
}

/// One queue in `list`.
#[derive(Clone, Debug, Serialize)]
pub struct Overview {
    pub queue: String,
    pub repo: Repo,
    /// Its open issues in pick order, without those that this profile is working on.
    pub issues: Vec<Entry>,
    pub holdups: Vec<Holdup>,
}

/// How many issues of each kind are listed so far, and how many were read closely.
#[derive(Default)]
struct Counts {
    ready: usize,
    paused: usize,
    blocked: usize,
    reads: usize,
}

impl Overview {
    pub fn new(queue: &Queue, issues: Vec<Entry>) -> Self {
        Self { queue: queue.name.clone(), repo: queue.repo.clone(), issues, holdups: Vec::new() }
    }

    /// Whether this overview lists the claim's issue as abandoned.
    pub fn shows_as_abandoned(&self, claim: &ClaimView) -> bool {
        let is_its = |entry: &&Entry| self.repo == claim.repo && entry.number == claim.issue_number;
        self.issues.iter().find(is_its).is_some_and(|entry| entry.state == IssueState::Abandoned)
    }
}

impl Counts {
    fn add(&mut self, state: &IssueState) {
        match state {
            IssueState::Ready => self.ready += 1,
            IssueState::Paused { .. } => self.paused += 1,
            IssueState::Skipped(Skip::Blocked | Skip::BlockedBy(_)) => self.blocked += 1,
            _ => {}
        }
    }

    /// Whether to read an issue closely, given its state at a glance.
    fn is_worth_reading(&self, issue: &Issue, at_a_glance: &IssueState) -> bool {
        let may_be_in_review = issue.comment_count > 0 && !issue.assignees.is_empty();
        let listed_of_its_kind = match at_a_glance {
            IssueState::Ready | IssueState::Skipped(Skip::Filtered | Skip::Assigned(_)) if may_be_in_review => 0,
            IssueState::Ready => self.ready,
            IssueState::Paused { .. } => self.paused,
            IssueState::Skipped(Skip::Blocked) => self.blocked,
            IssueState::Unknown(Doubt::ClaimNotRead) => 0,
            _ => return false,
        };
        listed_of_its_kind < READS_OF_A_KIND && self.reads < MOST_READS
    }
}

/// Lists a queue that Hermes or the runner works on.
pub async fn overview(reader: StateReader<'_>) -> Result<Overview> {
    let StateReader { lookup, settings, local } = reader;
    let Lookup { env, forge, queue } = lookup;
    let eligibility = Eligibility { me: forge.me().await?, settings, queue, filter: Some(&queue.filter) };
    let mut open = all_issues(forge.open_issues(&queue.repo, &queue.filter.labels)).await?;
    open.sort_by_cached_key(|issue| pick_order(queue, issue));
    let mut ours = env.read(|tx| tx.claims())?;
    ours.retain(|claim| !local.abandoned.contains(&claim.nonce));
    open.retain(|issue| ours.iter().all(|claim| claim.issue != lookup.key(issue.number)));
    let is_other_queues = |issue: &Issue| {
        queue_whoever_has_it(settings, &queue.repo, issue).is_some_and(|owner| owner.name != queue.name)
    };
    open.retain(|issue| !(issue.has_label(&queue.in_progress_label) && is_other_queues(issue)));

    let mut issues = Vec::with_capacity(open.len());
    let mut counts = Counts::default();
    let setbacks = env.read(|tx| tx.setbacks())?;
    let mut failures = Failures::default();
    for issue in &open {
        let mut state = reader.at_a_glance(&eligibility, issue);
        if counts.is_worth_reading(issue, &state) {
            counts.reads += 1;
            let setback = setbacks.iter().find(|(key, _)| *key == lookup.key(issue.number)).map(|(_, setback)| setback);
            state = read_closely(reader, issue, setback, &mut failures).await?;
        }
        if !matches!(state, IssueState::Skipped(Skip::Filtered | Skip::OtherQueue(_))) {
            counts.add(&state);
            issues.push(Entry { number: issue.number, title: text::title(&issue.title), state });
        }
    }
    Ok(Overview::new(queue, issues))
}

/// Reads an issue's state. A failure that concerns this issue alone becomes its state, and an outage fails the list.
async fn read_closely(
    reader: StateReader<'_>,
    issue: &Issue,
    setback: Option<&Setback>,
    failures: &mut Failures,
) -> Result<IssueState> {
    let is_set_aside = setback.is_some_and(|setback| setback.is_resting(reader.lookup.env.now()));
    Ok(match reader.read(issue).await.map(|reading| reading.state) {
        Ok(IssueState::Ready) if is_set_aside => IssueState::Skipped(Skip::Failing),
        Ok(state) => reader.with_blocker(issue, state).await,
        Err(error) if Skip::for_error(&error).is_some() => IssueState::Unknown(Doubt::Unreadable),
        Err(error) => {
            failures.add(error, setback)?;
            IssueState::Skipped(Skip::Failing)
        }
    })
}

/// The issues labelled in progress with no lease behind the label, which no worker will ever take over.
pub async fn leaseless(lookup: Lookup<'_>) -> Result<Vec<IssueNumber>> {
    let Lookup { env, forge, queue } = lookup;
    let label = &queue.in_progress_label;
    let labelled = all_issues(forge.open_issues(&queue.repo, std::slice::from_ref(label))).await?;
    let ours = env.read(|tx| tx.claims())?;
    let mut found = Vec::new();
    for issue in labelled.iter().filter(|issue| issue.has_label(label)).take(MOST_READS) {
        let key = lookup.key(issue.number);
        let leases = read_discussion(forge, &key).await?.leases;
        if leases.holder().is_none() && !leases.is_abandoned() && ours.iter().all(|claim| claim.issue != key) {
            found.push(issue.number);
        }
    }
    Ok(found)
}
