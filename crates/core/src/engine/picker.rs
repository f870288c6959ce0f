//! Auto-pick: takes a closer look at each of the backlog's nominees, under its lock, until one may be claimed. On the
//! way it tidies up: it withdraws half-made claims, ends reviews, and pauses issues that have no attempts left.

use std::collections::VecDeque;

use jiff::SignedDuration;
use rules::lease::discussion::Thread;
use rules::model::{IssueKey, IssueNumber, Nonce};
use rules::pick::eligibility::Eligibility;
use rules::pick::failure::{AfterFailure, after_failure};
use rules::pick::skip::Skip;
use rules::pick::spread::issues_to_pass_over;
use rules::setback::Failures;
use rules::settings::{Filter, Queue};

use super::Mode;
use super::claims::Claims;
use super::courier::Courier;
use super::lock::IssueLock;
use super::setbacks::set_aside;
use crate::error::{Code, Error, Result, Tolerate};
use crate::lookup::{Backlog, Lookup, read_discussion};

/// In all, for the issues that other calls of this profile are at. They are tried last.
const WAIT_FOR_LOCKED: SignedDuration = SignedDuration::from_secs(20);

/// An issue that may be claimed, as just read.
pub struct Pick {
    pub lock: IssueLock,
    pub thread: Thread,
    /// Used so far.
    pub attempts: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PickFor {
    /// Somebody wants an issue now, so one that is resting after a failure is tried when nothing else is left.
    Claim,
    Tick(Mode),
}

enum Examined {
    Free(Box<Pick>),
    Skipped(Skip),
}

pub struct Picker<'a> {
    courier: Courier<'a>,
    lookup: Lookup<'a>,
    eligibility: Eligibility<'a>,
    mode: Mode,
    purpose: PickFor,
    pub backlog: Backlog<'a>,
    /// After lost races, and those that are probably held.
    passed_over: VecDeque<IssueNumber>,
    losses: u32,
    locked: VecDeque<IssueNumber>,
    lock_patience: SignedDuration,
    resting: VecDeque<IssueNumber>,
    pub failures: Failures,
    /// Met while looking at one issue.
    rate_limit: Option<Error>,
}

impl<'a> Picker<'a> {
    pub async fn new(courier: Courier<'a>, queue: &'a Queue, filter: &'a Filter, purpose: PickFor) -> Result<Self> {
        let mode = match purpose {
            PickFor::Claim => Mode::Act,
            PickFor::Tick(mode) => mode,
        };
        let Claims { env, settings, forge, .. } = courier.claims;
        let lookup = Lookup { env, forge, queue };
        let eligibility = Eligibility { me: forge.me().await?, settings, queue, filter: Some(filter) };
        Ok(Self {
            courier,
            lookup,
            eligibility,
            mode,
            backlog: Backlog::new(lookup, eligibility, filter)?,
            passed_over: VecDeque::new(),
            losses: 0,
            locked: VecDeque::new(),
            lock_patience: if mode == Mode::Act { WAIT_FOR_LOCKED } else { SignedDuration::ZERO },
            purpose,
            resting: VecDeque::new(),
            failures: Failures::default(),
            rate_limit: None,
        })
    }

    pub async fn next(&mut self) -> Result<Option<Pick>> {
        let pick = self.find_next().await;
        let findings = std::mem::take(&mut self.backlog.findings);
        if self.mode == Mode::Act && !findings.is_empty() {
            let caller = self.courier.claims.outbox.caller();
            self.lookup.env.write(|tx| {
                for (number, skip) in &findings {
                    tx.note_state(&self.lookup.key(*number), caller, "skipped", &skip.lasting_reason())?;
                }
                Ok(())
            })?;
        }
        pick
    }

    async fn find_next(&mut self) -> Result<Option<Pick>> {
        while let Some(lock) = self.lock_next_nominee().await? {
            let issue = lock.issue().clone();
            let looked_at = self.lookup.forge.pace().now();
            match self.examine(lock).await {
                Ok(Examined::Free(pick)) => return Ok(Some(*pick)),
                Ok(Examined::Skipped(skip)) => {
                    self.backlog.remember(issue.number, &skip, looked_at)?;
                    self.backlog.leave_out(issue.number, &skip);
                    self.forget_setback(&issue)?;
                    self.backlog.findings.push((issue.number, skip));
                }
                Err(error) => self.move_on_after(&issue, error)?,
            }
        }
        match self.rate_limit.take() {
            Some(error) => Err(error),
            None if self.purpose == PickFor::Claim => self.failures.check().map(|()| None),
            None => self.failures.check_for_news().map(|()| None),
        }
    }

    /// For an issue that is skipped anyway, so that nobody is told of a failure that no longer matters.
    fn forget_setback(&self, issue: &IssueKey) -> Result<()> {
        let env = self.lookup.env;
        if self.mode == Mode::Act && env.read(|tx| tx.setback(issue))?.is_some() {
            env.write(|tx| tx.clear_setback(issue))?;
        }
        Ok(())
    }

    /// For an error in looking at an issue or in claiming it. It fails unless the next issue is worth a try.
    pub fn move_on_after(&mut self, issue: &IssueKey, error: Error) -> Result<()> {
        let env = self.lookup.env;
        let half_made = env.read(|tx| tx.half_made_claim(issue))?;
        match after_failure(&error, half_made.as_ref()) {
            AfterFailure::Forget if half_made.is_some() && self.mode == Mode::Act => {
                env.write(|tx| tx.delete_claim(issue))?
            }
            AfterFailure::Forget => {}
            AfterFailure::LeaveOut(skip) => self.backlog.leave_out(issue.number, &skip),
            AfterFailure::TryPastRateLimit => self.rate_limit = Some(error),
            AfterFailure::SetAside if self.mode == Mode::Act => set_aside(env, &mut self.failures, issue, error)?,
            AfterFailure::SetAside => self.failures.add(error, env.read(|tx| tx.setback(issue))?.as_ref())?,
        }
        Ok(())
    }

    /// Makes way for the other losers, after a lost race for `lost`.
    pub async fn spread_out(&mut self, lost: IssueNumber, rivals_ahead: usize) -> Result<()> {
        self.backlog.leave_out(lost, &Skip::Contested);
        let count = issues_to_pass_over(rivals_ahead, self.losses, self.lookup.env.rng.borrow_mut().usize(..));
        self.losses += 1;
        self.pass_over(count).await
    }

    /// Puts off the next `count` nominees until nothing else is left.
    pub async fn pass_over(&mut self, count: usize) -> Result<()> {
        for _ in 0..count {
            self.passed_over.extend(self.backlog.next_nominee().await?);
        }
        Ok(())
    }

    /// Only when nothing else is left.
    pub fn try_last(&mut self, number: IssueNumber) {
        if self.backlog.withhold(number) {
            self.passed_over.push_back(number);
        }
    }

    /// The backlog's nominees, then those that were passed over, then those that are resting.
    async fn next_number(&mut self) -> Result<Option<IssueNumber>> {
        while let Some(number) = self.backlog.next_nominee().await?.or_else(|| self.passed_over.pop_front()) {
            if !self.lookup.env.read(|tx| tx.is_resting(&self.lookup.key(number)))? {
                return Ok(Some(number));
            }
            self.resting.push_back(number);
        }
        Ok(if self.purpose == PickFor::Claim { self.resting.pop_front() } else { None })
    }

    async fn lock_next_nominee(&mut self) -> Result<Option<IssueLock>> {
        let env = self.lookup.env;
        while let Some(number) = self.next_number().await? {
            match IssueLock::try_take(env, &self.lookup.key(number))? {
                Some(lock) => return Ok(Some(lock)),
                None => self.locked.push_back(number),
            }
        }
        // The other call may only have been looking, or may fail to claim it.
        while let Some(number) = self.locked.pop_front() {
            match IssueLock::take(env, &self.lookup.key(number), self.lock_patience).await.tolerate(&[Code::Busy])? {
                Some(lock) => return Ok(Some(lock)),
                None => {
                    self.lock_patience = SignedDuration::ZERO;
                    self.backlog.leave_out(number, &Skip::Contested);
                }
            }
        }
        Ok(None)
    }

    async fn examine(&self, lock: IssueLock) -> Result<Examined> {
        let Lookup { env, forge, queue } = self.lookup;
        let key = lock.issue().clone();
        if self.is_ours_by_now(&key)? {
            return Ok(Examined::Skipped(Skip::Contested));
        }
        let half_made = env.read(|tx| tx.half_made_claim(&key))?;
        let discussion = read_discussion(forge, &key).await?;
        if half_made.is_none() && discussion.is_claimed() {
            return Ok(Examined::Skipped(Skip::Contested));
        }
        let mut thread = Thread { issue: forge.issue(&key).await?, key, discussion };
        let our_nonce = half_made.as_ref().map(|claim| &claim.nonce);

        if let Some(skip) = self.reason_to_skip(&thread, our_nonce).await? {
            if self.mode == Mode::Act {
                if let Some(claim) = &half_made {
                    self.courier.claims.withdraw(&lock, claim, &thread).await?;
                }
                self.courier.claims.end_review(&lock, queue, &thread, &skip).await?;
            }
            return Ok(Examined::Skipped(skip));
        }
        let attempts = self.lookup.attempts_used(&thread, our_nonce).await?;
        if attempts < queue.max_attempts {
            return Ok(Examined::Free(Box::new(Pick { lock, thread, attempts })));
        }
        if self.mode == Mode::Act {
            self.courier.pause_exhausted(&lock, queue, &mut thread, attempts).await.tolerate(&[Code::Locked])?;
        }
        Ok(Examined::Skipped(Skip::Paused))
    }

    async fn reason_to_skip(&self, thread: &Thread, our_nonce: Option<&Nonce>) -> Result<Option<Skip>> {
        let Thread { key, issue, discussion } = thread;
        match self.eligibility.judge(issue, &discussion.leases, our_nonce) {
            None => self.lookup.vet(issue, discussion).await,
            Some(Skip::Filtered) if self.eligibility.is_filtered_for_our_assignment(issue) => {
                Ok(self.lookup.review_outcome(key, discussion).await?.or(Some(Skip::Filtered)))
            }
            Some(skip) => Ok(Some(skip)),
        }
    }

    /// Another call may have claimed it since the backlog was begun, or be waiting to hand it off.
    fn is_ours_by_now(&self, issue: &IssueKey) -> Result<bool> {
        self.lookup.env.read(|tx| {
            let has_live_claim = tx.claim(issue)?.is_some_and(|claim| claim.is_live(tx.now));
            Ok(has_live_claim || tx.unsent_handoff(issue)?.is_some())
        })
    }
}
