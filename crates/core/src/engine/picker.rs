//! Auto-pick: walks the backlog in order, reading no more of it than it needs.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use rules::lease::discussion::Thread;
use rules::model::{Claim, Issue, IssueKey, IssueNumber, Label, Stage};
use rules::pick::eligibility::Eligibility;
use rules::pick::skip::Skip;
use rules::settings::{Filter, Queue};

use super::Worker;
use crate::error::{Code, Error, Result};
use crate::forge::http::Cursor;
use crate::forge::{Forge, IssueList, IssueReader};
use crate::lookup::{SkipMemory, read_discussion};

/// How many free issues a loser may pass over at random, at most.
const WIDEST_SPREAD: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Writes {
    Allowed,
    Forbidden,
}

enum Examined {
    Free(Box<Thread>),
    Skipped(Skip),
}

pub struct Picker<'a> {
    worker: &'a Worker<'a>,
    rules: Eligibility<'a>,
    writes: Writes,
    local: Vec<Claim>,
    /// One list for each priority, then one for the rest.
    lists: VecDeque<(Option<&'a Label>, Cursor)>,
    nominees: VecDeque<IssueNumber>,
    /// The nominees' entries in the list.
    listed: HashMap<IssueNumber, Issue>,
    memory: SkipMemory<'a>,
    passed_over: VecDeque<IssueNumber>,
    seen: HashSet<IssueNumber>,
    losses: u32,
    skipped: BTreeMap<&'static str, usize>,
    pub unreadable: Vec<IssueNumber>,
    /// Met while looking at one issue. REST and GraphQL have separate limits, so the next issue may not meet it.
    rate_limit: Option<Error>,
}

impl<'a> Picker<'a> {
    pub async fn new(worker: &'a Worker<'a>, queue: &'a Queue, filter: &'a Filter, writes: Writes) -> Result<Self> {
        let rules =
            Eligibility { me: worker.github.me().await?, settings: worker.settings, queue, filter: Some(filter) };
        let priorities = queue.priority_labels.iter().map(Some).chain([None]);
        let lists = priorities.map(|first| {
            let labels: Vec<_> = filter.labels.iter().chain(first).cloned().collect();
            (first, worker.github.list(&queue.repo, IssueList::Open { labels: &labels }))
        });
        let mut local = worker.env.read(|tx| tx.claims())?;
        local.retain(|claim| claim.issue.repo == queue.repo);
        let half_made = local.iter().filter(|claim| claim.stage == Stage::Claiming).map(|claim| claim.issue.number);
        Ok(Self {
            worker,
            rules,
            writes,
            nominees: half_made.collect(),
            local,
            lists: lists.collect(),
            listed: HashMap::new(),
            memory: SkipMemory::new(worker.lookup(queue)),
            passed_over: VecDeque::new(),
            seen: HashSet::new(),
            losses: 0,
            skipped: BTreeMap::new(),
            unreadable: Vec::new(),
            rate_limit: None,
        })
    }

    /// The next issue that may be claimed, as just read from GitHub.
    pub async fn next(&mut self) -> Result<Option<Thread>> {
        while let Some(number) = self.next_nominee().await?.or_else(|| self.passed_over.pop_front()) {
            let key = self.rules.queue.repo.issue(number);
            let half_made = self.local.iter().position(|claim| claim.issue == key && claim.stage == Stage::Claiming);
            let half_made = half_made.map(|place| self.local.swap_remove(place));
            let looked_at = self.worker.github.pace().now();
            match self.examine(&key, half_made.as_ref()).await {
                Ok(Examined::Free(thread)) => return Ok(Some(*thread)),
                // It comes up again in the list, and is counted then.
                Ok(Examined::Skipped(_)) if half_made.is_some() => {}
                Ok(Examined::Skipped(skip)) => {
                    if let Some(listed) = self.listed.remove(&number) {
                        self.memory.remember(&listed, &skip, looked_at)?;
                    }
                    self.skip(&skip);
                }
                Err(error) if matches!(error.code, Code::Gone | Code::NotFound) => {
                    if half_made.is_some() && self.writes == Writes::Allowed {
                        self.worker.env.write(|tx| tx.delete_claim(&key))?;
                    }
                }
                // A half-made claim must be completed or withdrawn before another is begun.
                Err(error) if error.code == Code::RateLimited && half_made.is_none() => self.rate_limit = Some(error),
                Err(error) => self.leave_out(number, &Skip::for_error(&error).ok_or(error)?),
            }
        }
        self.rate_limit.take().map_or(Ok(None), Err)
    }

    pub fn leave_out(&mut self, number: IssueNumber, why: &Skip) {
        self.seen.insert(number);
        if *why == Skip::Unreadable {
            self.unreadable.push(number);
        }
        self.skip(why);
    }

    pub fn skip(&mut self, why: &Skip) {
        *self.skipped.entry(why.code()).or_default() += 1;
    }

    /// Losers that all took the very next issue would all meet again there. So each passes over one for every loser
    /// ahead of it, and after a second loss some more at random. What is passed over is tried last.
    pub async fn spread_out(&mut self, rivals_ahead: usize) -> Result<()> {
        self.skip(&Skip::Contested);
        let scatter = self.worker.env.rng.borrow_mut().usize(..WIDEST_SPREAD.min(1 << (2 * self.losses.min(2))));
        self.losses += 1;
        for _ in 0..rivals_ahead.saturating_sub(1) + scatter {
            let Some(number) = self.next_nominee().await? else { break };
            self.passed_over.push_back(number);
        }
        Ok(())
    }

    pub fn nothing_left(&self) -> Error {
        let counts: Vec<_> =
            self.skipped.iter().map(|(why, count)| format!("{count} {}", why.replace('_', " "))).collect();
        let why =
            if counts.is_empty() { "no open issue matches".into() } else { format!("skipped: {}", counts.join(", ")) };
        Error::new(Code::QueueEmpty, format!("nothing to claim in {} ({why})", self.rules.queue.repo))
            .hint("There is no work now. Say so, and stop. `hermes issues list` shows why each issue is skipped.")
    }

    async fn next_nominee(&mut self) -> Result<Option<IssueNumber>> {
        while self.nominees.is_empty() {
            let Some((priority, cursor)) = self.lists.front_mut() else { break };
            let priority = *priority;
            let Some(page) = self.worker.github.more_issues(cursor).await? else {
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
        let screened = self.rules.screen(&issue).filter(|_| !self.rules.is_filtered_for_our_assignment(&issue));
        let skip = match screened {
            None if self.is_ours(&issue) => Some(Skip::Contested),
            None => self.memory.recall(&issue).await?,
            skip => skip,
        };
        match skip {
            Some(skip) => self.leave_out(issue.number, &skip),
            None => {
                self.nominees.push_back(issue.number);
                self.listed.insert(issue.number, issue);
            }
        }
        Ok(())
    }

    fn is_ours(&self, issue: &Issue) -> bool {
        let now = self.worker.env.now();
        let is_live =
            |claim: &Claim| claim.stage == Stage::Leaving || claim.stage == Stage::Held && now < claim.expires_at;
        self.local.iter().any(|claim| claim.issue.number == issue.number && is_live(claim))
    }

    async fn examine(&self, key: &IssueKey, half_made: Option<&Claim>) -> Result<Examined> {
        let worker = self.worker;
        let discussion = read_discussion(&worker.github, key).await?;
        if half_made.is_none() && discussion.is_claimed() {
            return Ok(Examined::Skipped(Skip::Contested));
        }
        let thread = Thread { key: key.clone(), issue: worker.github.issue(key).await?, discussion };
        let ours = half_made.map(|claim| &claim.nonce);
        let skip = match self.rules.judge(&thread.issue, &thread.discussion.leases, ours) {
            Some(Skip::Filtered) if self.rules.is_filtered_for_our_assignment(&thread.issue) => {
                worker.lookup(self.rules.queue).review_outcome(key, &thread.discussion).await?.or(Some(Skip::Filtered))
            }
            Some(skip) => Some(skip),
            None => worker.lookup(self.rules.queue).vet(&thread.issue, &thread.discussion).await?,
        };
        let Some(skip) = skip else { return Ok(Examined::Free(Box::new(thread))) };
        if self.writes == Writes::Allowed {
            if let Some(claim) = half_made {
                worker.withdraw(claim, &thread).await?;
            }
            worker.end_review(self.rules.queue, &thread, &skip).await?;
        }
        Ok(Examined::Skipped(skip))
    }
}
