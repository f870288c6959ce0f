//! Walks a queue's open issues in pick order, reading no more pages than it needs. It nominates those that their entry
//! in the list does not rule out, and counts the others.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use jiff::Timestamp;
use rules::model::{Issue, IssueNumber, Label, Stage};
use rules::pick::eligibility::Eligibility;
use rules::pick::skip::Skip;
use rules::settings::Filter;

use super::Lookup;
use super::skip_memory::SkipMemory;
use crate::error::{Code, Error, Result};
use crate::forge::Pages;

/// A long list of skipped issues must not crowd all else out of the journal.
const MOST_FINDINGS: usize = 2000;

pub struct Backlog<'a> {
    lookup: Lookup<'a>,
    eligibility: Eligibility<'a>,
    /// One list for each priority, then one for the rest.
    lists: VecDeque<List<'a>>,
    nominees: VecDeque<IssueNumber>,
    /// The nominees' entries in the list.
    listed: HashMap<IssueNumber, Issue>,
    seen: HashSet<IssueNumber>,
    /// What this profile is working on.
    ours: Vec<IssueNumber>,
    memory: SkipMemory<'a>,
    skipped: BTreeMap<&'static str, usize>,
    pub unreadable: Vec<IssueNumber>,
    /// For the journal.
    pub findings: Vec<(IssueNumber, Skip)>,
}

struct List<'a> {
    priority: Option<&'a Label>,
    pages: Pages<'a, Issue>,
}

impl<'a> Backlog<'a> {
    /// Claims that earlier calls left half made come first, so that they are completed or withdrawn.
    pub fn new(lookup: Lookup<'a>, eligibility: Eligibility<'a>, filter: &Filter) -> Result<Self> {
        let Lookup { env, forge, queue } = lookup;
        let mut lists = VecDeque::new();
        for priority in queue.priority_labels.iter().map(Some).chain([None]) {
            let labels: Vec<_> = filter.labels.iter().chain(priority).cloned().collect();
            lists.push_back(List { priority, pages: forge.open_issues(&queue.repo, &labels) });
        }
        let mut half_made = VecDeque::new();
        let mut ours = Vec::new();
        for claim in env.read(|tx| tx.claims())?.iter().filter(|claim| claim.issue.repo == queue.repo) {
            if claim.stage == Stage::Claiming {
                half_made.push_back(claim.issue.number);
            } else if claim.is_live(env.now()) {
                ours.push(claim.issue.number);
            }
        }
        Ok(Self {
            lookup,
            eligibility,
            lists,
            seen: half_made.iter().copied().collect(),
            nominees: half_made,
            listed: HashMap::new(),
            ours,
            memory: SkipMemory::new(lookup),
            skipped: BTreeMap::new(),
            unreadable: Vec::new(),
            findings: Vec::new(),
        })
    }

    /// Nominates this issue and no other.
    pub fn narrow_to(&mut self, number: IssueNumber) {
        self.lists.clear();
        self.nominees = VecDeque::from([number]);
    }

    /// Keeps the lists from nominating it. False if it has been nominated or left out already.
    pub fn withhold(&mut self, number: IssueNumber) -> bool {
        self.seen.insert(number)
    }

    pub async fn next_nominee(&mut self) -> Result<Option<IssueNumber>> {
        while self.nominees.is_empty()
            && let Some(list) = self.lists.front_mut()
        {
            let priority = list.priority;
            let Some(page) = list.pages.next_page().await? else {
                self.lists.pop_front();
                continue;
            };
            for issue in page {
                if priority.is_none_or(|label| issue.has_label(label)) && self.seen.insert(issue.number) {
                    self.nominate(issue).await?;
                }
            }
        }
        Ok(self.nominees.pop_front())
    }

    /// Unless its entry in the list, or an earlier look, rules it out.
    async fn nominate(&mut self, issue: Issue) -> Result<()> {
        let skip = match self.eligibility.screen(&issue) {
            Some(skip) if !self.eligibility.is_filtered_for_our_assignment(&issue) => Some(skip),
            _ if self.ours.contains(&issue.number) => Some(Skip::Contested),
            _ => self.memory.recall(&issue).await?,
        };
        match skip {
            Some(skip) => {
                self.leave_out(issue.number, &skip);
                let is_news = !self.ours.contains(&issue.number)
                    && !matches!(skip, Skip::PullRequest | Skip::Filtered | Skip::OtherQueue(_));
                if is_news && self.seen.len() <= MOST_FINDINGS {
                    self.findings.push((issue.number, skip));
                }
            }
            None => {
                self.nominees.push_back(issue.number);
                self.listed.insert(issue.number, issue);
            }
        }
        Ok(())
    }

    /// For a nominee that a closer look has ruled out. `looked_at` is the forge's time before that look.
    pub fn remember(&mut self, number: IssueNumber, skip: &Skip, looked_at: Timestamp) -> Result<()> {
        match self.listed.remove(&number) {
            Some(listed) => self.memory.remember(&listed, skip, looked_at),
            None => Ok(()),
        }
    }

    /// Counts the issue as skipped, and does not nominate it again.
    pub fn leave_out(&mut self, number: IssueNumber, why: &Skip) {
        self.seen.insert(number);
        self.nominees.retain(|nominee| *nominee != number);
        *self.skipped.entry(why.code()).or_default() += 1;
        if *why == Skip::Unreadable {
            self.unreadable.push(number);
        }
    }

    pub fn nothing_left(&self) -> Error {
        let counts: Vec<_> =
            self.skipped.iter().map(|(why, count)| format!("{count} {}", why.replace('_', " "))).collect();
        let why =
            if counts.is_empty() { "no open issue matches".into() } else { format!("skipped: {}", counts.join(", ")) };
        Error::new(Code::QueueEmpty, format!("nothing to claim in {} ({why})", self.lookup.queue.repo))
            .hint("There is no work now. Say so, and stop. `hermes issues list` shows why each issue is skipped.")
    }
}
