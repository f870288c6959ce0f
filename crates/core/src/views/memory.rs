//! What a reader has learned of one repository beyond its history. The report starts with none. The board keeps it, so
//! that an issue which has not changed costs no request.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use rules::day::Day;
use rules::look::{Look, Motion};
use rules::model::{Issue, IssueNumber, IssueVersion, PullNumber};
use rules::report::{last_pull, question};

use super::closing::{Closing, read_closing};
use super::fleet::Fleet;
use super::queue::Overview;
use super::standing::Standing;
use crate::error::Result;
use crate::forge::all_issues;
use crate::lookup::{Lookup, read_discussion};

/// What is kept for each queue has the queue's name as its key.
#[derive(Default)]
pub struct Memory {
    /// The start of the present round of reads. Within one, nothing is read twice.
    round: Timestamp,
    /// Counts the rounds that found a change in the history.
    changes: u64,
    backlogs: HashMap<String, BTreeMap<IssueNumber, Issue>>,
    standings: BTreeMap<IssueNumber, Look<(Issue, Option<Issue>), Standing>>,
    pipelines: HashMap<String, Look<u64, Overview>>,
    /// Of issues in a pipeline. They are forgotten whenever it is read.
    questions: BTreeMap<IssueNumber, Option<String>>,
    days: HashMap<String, Day>,
    closings: BTreeMap<IssueNumber, Look<(IssueVersion, bool), Closing>>,
}

impl Memory {
    pub fn begin_round(&mut self, now: Timestamp) {
        self.round = now;
        self.days.clear();
    }

    pub fn changes(&self) -> u64 {
        self.changes
    }

    pub fn note_change(&mut self) {
        self.changes += 1;
    }

    /// For when the history is read anew. Some changes show in no list, such as the closing of a blocker.
    pub fn forget_open_issues(&mut self, touched: &BTreeMap<IssueNumber, Issue>) {
        self.backlogs.clear();
        self.standings.clear();
        self.pipelines.clear();
        self.closings.retain(|number, _| touched.contains_key(number));
    }

    pub async fn day(&mut self, lookup: Lookup<'_>) -> Result<Day> {
        if !self.days.contains_key(&lookup.queue.name) {
            self.days.insert(lookup.queue.name.clone(), lookup.day().await?);
        }
        Ok(self.days[&lookup.queue.name].clone())
    }

    /// They may be more than the queue's. The list is read once, and the history keeps it current.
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

    pub fn listed(&self, queue: &str, number: IssueNumber) -> Option<&Issue> {
        self.backlogs.get(queue)?.get(&number)
    }

    pub async fn standing(
        &mut self,
        lookup: Lookup<'_>,
        fleet: &Fleet<'_>,
        issue: &Issue,
        at_a_glance: Standing,
    ) -> Result<Standing> {
        let earlier = self.standings.get(&issue.number);
        let version_with = |standing: &Standing| version_of(fleet, issue, standing.pull);
        if let Some(look) = earlier
            && look.holds(&version_with(&look.found), self.round)
        {
            return Ok(look.found.clone());
        }
        let standing = match Standing::read(lookup, fleet.settings, issue).await {
            Ok(standing) => standing,
            Err(error) if error.code.is_transient() && !error.is_unreadable() => return Err(error),
            Err(_) => Standing::unreadable(lookup, at_a_glance),
        };
        let look = Look::after(earlier, standing.clone(), version_with(&standing), standing.motion, self.round);
        self.standings.insert(issue.number, look);
        Ok(standing)
    }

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

    /// A Copilot queue is read as a whole.
    pub async fn pipeline(&mut self, queue: &str, read: impl Future<Output = Result<Overview>>) -> Result<Overview> {
        let (earlier, version) = (self.pipelines.get(queue), self.changes);
        if let Some(look) = earlier.filter(|look| look.holds(&version, self.round)) {
            return Ok(look.found.clone());
        }
        let overview = read.await?;
        self.questions.clear();
        let is_moving = overview.issues.iter().any(|entry| Standing::in_pipeline(entry).motion == Motion::Moving);
        let motion = Motion::moving_if(is_moving);
        let look = Look::after(earlier, overview.clone(), version, motion, self.round);
        self.pipelines.insert(queue.to_owned(), look);
        Ok(overview)
    }

    pub async fn question(&mut self, lookup: Lookup<'_>, number: IssueNumber) -> Result<Option<String>> {
        if let Some(known) = self.questions.get(&number) {
            return Ok(known.clone());
        }
        let asked = question(&read_discussion(lookup.forge, &lookup.key(number)).await?, lookup.queue);
        self.questions.insert(number, asked.clone());
        Ok(asked)
    }
}

/// All that the lists show of an issue and its pull request.
fn version_of(fleet: &Fleet<'_>, issue: &Issue, pull: Option<PullNumber>) -> (Issue, Option<Issue>) {
    (issue.clone(), pull.and_then(|pull| fleet.issues.get(&pull.among_issues())).cloned())
}
