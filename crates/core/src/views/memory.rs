//! What a reader has learned of one repository beyond its history. The report starts with none. The board keeps it, so
//! that an issue which has not changed costs no request.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use rules::day::Day;
use rules::issue_state::{Doubt, Group, IssueState};
use rules::look::{Look, Motion, REFRESH_EVERY};
use rules::model::{Issue, IssueNumber, IssueVersion, Nonce, PullNumber};
use rules::pick::skip::Skip;
use rules::report::last_pull;
use rules::runner::local::LocalWait;

use super::closing::{Closing, read_closing};
use super::fleet::Fleet;
use super::queue::Overview;
use super::state::{Reading, StateReader};
use crate::error::Result;
use crate::forge::all_issues;
use crate::lookup::Lookup;

/// Up to this many pull requests have their checks compared in every round. With more, each waits for longer.
const CHECKED_EACH_ROUND: usize = 10;

/// All that can change an issue's state and that costs no request to see.
#[derive(PartialEq)]
struct StateVersion {
    issue: Issue,
    /// Its pull request's entry in the list of issues.
    pull: Option<Issue>,
    abandoned: Vec<Nonce>,
    local_wait: Option<LocalWait>,
}

/// The cached reads of one repository. What is kept for each queue has the queue's name as its key.
#[derive(Default)]
pub struct Memory {
    /// The start of the present round of reads. Within one, nothing is read twice.
    round: Timestamp,
    /// Counts the rounds that found a change in the history.
    changes: u64,
    backlogs: HashMap<String, BTreeMap<IssueNumber, Issue>>,
    states: BTreeMap<IssueNumber, Look<StateVersion, Reading>>,
    /// When the checks behind each of those states were last compared with the forge's.
    checks_seen_at: BTreeMap<IssueNumber, Timestamp>,
    pipelines: HashMap<String, Look<u64, Overview>>,
    days: HashMap<String, Day>,
    closings: BTreeMap<IssueNumber, Look<(IssueVersion, bool), Closing>>,
}

impl Memory {
    /// Starts a new round of reads, in which the day's totals are read again.
    pub fn begin_round(&mut self, now: Timestamp) {
        self.round = now;
        self.days.clear();
    }

    /// A number that grows whenever the history has changed.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    pub fn note_change(&mut self) {
        self.changes += 1;
    }

    /// Drops all cached reads of open issues, and of closed ones that are not in `touched`. It is called when the
    /// history is read anew, since some changes show in no list, such as the closing of a blocker.
    pub fn forget_open_issues(&mut self, touched: &BTreeMap<IssueNumber, Issue>) {
        self.backlogs.clear();
        self.states.clear();
        self.checks_seen_at.clear();
        self.pipelines.clear();
        self.closings.retain(|number, _| touched.contains_key(number));
    }

    /// The day's total, read once in each round.
    pub async fn day(&mut self, lookup: Lookup<'_>) -> Result<Day> {
        if !self.days.contains_key(&lookup.queue.name) {
            self.days.insert(lookup.queue.name.clone(), lookup.day().await?);
        }
        Ok(self.days[&lookup.queue.name].clone())
    }

    /// The open issues with the queue's labels, and all that were touched lately. The list is read once, and the
    /// history keeps it current.
    pub async fn open_issues(&mut self, lookup: Lookup<'_>, fleet: &Fleet<'_>) -> Result<Vec<Issue>> {
        let Lookup { forge, queue, .. } = lookup;
        if !self.backlogs.contains_key(&queue.name) {
            let listed = all_issues(forge.open_issues(&queue.repo, &queue.filter.labels)).await?;
            self.backlogs.insert(queue.name.clone(), listed.into_iter().map(|issue| (issue.number, issue)).collect());
        }
        let mut issues = self.backlogs[&queue.name].clone();
        for touched in fleet.issues.values().filter(|issue| !issue.is_pull_request()) {
            if issues.get(&touched.number).is_none_or(|listed| listed.updated_at <= touched.updated_at) {
                issues.insert(touched.number, touched.clone());
            }
        }
        Ok(issues.into_values().filter(|issue| issue.is_open).collect())
    }

    /// An open issue as the queue's list showed it.
    pub fn listed(&self, queue: &str, number: IssueNumber) -> Option<&Issue> {
        self.backlogs.get(queue)?.get(&number)
    }

    /// The issue's state, read again only if it may have changed. One odd issue must not hide the others, so only an
    /// outage is an error.
    pub async fn state(
        &mut self,
        reader: StateReader<'_>,
        fleet: &Fleet<'_>,
        issue: &Issue,
        at_a_glance: IssueState,
    ) -> Result<IssueState> {
        let version = |pull: Option<PullNumber>| StateVersion {
            issue: issue.clone(),
            pull: pull.and_then(|pull| fleet.issues.get(&pull.among_issues())).cloned(),
            abandoned: reader.local.abandoned.clone(),
            local_wait: reader.local.wait_of(&reader.lookup.key(issue.number)).cloned(),
        };
        let holds = |look: &&Look<_, Reading>| look.holds(&version(look.found.state.pull()), self.round);
        if let Some(known) = self.states.get(&issue.number).filter(holds).map(|look| look.found.clone())
            && !self.have_checks_changed(reader.lookup, issue.number, &known).await
        {
            return Ok(known.state);
        }
        let (reading, motion) = match reader.read(issue).await {
            Ok(reading) => (reading.clone(), reading.state.motion()),
            Err(error) if error.code.is_transient() && !error.is_unreadable() => return Err(error),
            // That a person is needed stays true without the details.
            Err(_) if at_a_glance.group() == Group::NeedsPerson => (at_a_glance.into(), Motion::Moving),
            Err(error) => {
                let doubt =
                    if Skip::for_error(&error).is_some() { Doubt::Unreadable } else { Doubt::Failed(error.code) };
                (IssueState::Unknown(doubt).into(), Motion::Moving)
            }
        };
        match reading.checks {
            Some(_) => self.checks_seen_at.insert(issue.number, self.round),
            None => self.checks_seen_at.remove(&issue.number),
        };
        let state = reading.state.clone();
        let look = Look::after(self.states.get(&issue.number), reading, version(state.pull()), motion, self.round);
        self.states.insert(issue.number, look);
        Ok(state)
    }

    /// Whether the checks behind a cached state are known to have changed. The forge is asked only when that is due.
    async fn have_checks_changed(&mut self, lookup: Lookup<'_>, issue: IssueNumber, known: &Reading) -> bool {
        let pause = REFRESH_EVERY * self.checks_seen_at.len().div_ceil(CHECKED_EACH_ROUND) as i32;
        let (Some(checks), Some(seen_at)) = (&known.checks, self.checks_seen_at.get_mut(&issue)) else { return false };
        if self.round < *seen_at + pause {
            return false;
        }
        *seen_at = self.round;
        checks.have_changed(lookup).await.unwrap_or(true)
    }

    /// How a closed issue came to be closed.
    pub async fn closing(&mut self, lookup: Lookup<'_>, fleet: &Fleet<'_>, issue: &Issue) -> Result<Closing> {
        // The list of issues can show the close a moment before it shows the merge.
        let pull = fleet.markers.get(&issue.number).and_then(|markers| last_pull(markers));
        let is_pull_open =
            pull.and_then(|pull| fleet.issues.get(&pull.among_issues())).is_some_and(|pull| pull.is_open);
        let version = (issue.version(), is_pull_open);
        if let Some(look) = self.closings.get(&issue.number).filter(|look| look.holds(&version, self.round)) {
            return Ok(look.found);
        }
        let closing = read_closing(lookup, fleet, issue).await?;
        self.closings.insert(issue.number, Look::still(closing, version, self.round));
        Ok(closing)
    }

    /// The states of a Copilot queue, which `read` gives as a whole. It is awaited only if they may have changed.
    pub async fn pipeline(&mut self, queue: &str, read: impl Future<Output = Result<Overview>>) -> Result<Overview> {
        let earlier = self.pipelines.get(queue);
        let version = self.changes;
        if let Some(look) = earlier.filter(|look| look.holds(&version, self.round)) {
            return Ok(look.found.clone());
        }
        let overview = read.await?;
        let is_moving = overview.issues.iter().any(|entry| entry.state.motion() == Motion::Moving);
        let motion = Motion::moving_if(is_moving);
        let look = Look::after(earlier, overview.clone(), version, motion, self.round);
        self.pipelines.insert(queue.to_owned(), look);
        Ok(overview)
    }
}
