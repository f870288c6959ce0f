//! `issue_claim`: a claim that the profile has already, a named issue, or the next in the queue.

use rules::access::{Target, current_claim, held_elsewhere, just_lost};
use rules::lease::discussion::Thread;
use rules::model::{Caller, Claim, IssueKey, IssueNumber, Label, Login, Repo, Stage};
use rules::pick::brief::Brief;
use rules::pick::eligibility::Eligibility;
use rules::pick::skip::Skip;
use rules::settings::{AssigneeFilter, Filter, Queue, WorkerKind};
use rules::text;
use serde::Serialize;

use super::{unattended, wakes};
use crate::engine::acquire::Acquired;
use crate::engine::picker::{Picker, Writes};
use crate::engine::{Worker, holding, ledger};
use crate::error::{Code, Error, Result, Tolerate};
use crate::forge::IssueReader;
use crate::lookup::read_thread;

#[derive(Debug, Default)]
pub struct ClaimRequest {
    pub target: Target,
    pub labels: Option<Vec<Label>>,
    pub assignee: Option<AssigneeFilter>,
    pub take_over: bool,
}

#[derive(Debug, Serialize)]
pub struct Claimed {
    pub repo: Repo,
    pub issue_number: IssueNumber,
    pub title: String,
    pub url: String,
    pub state: &'static str,
    pub deduped: bool,
    /// Another session of this profile had the claim until now.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub taken_over: bool,
    pub assignee: Option<Login>,
    pub assignee_warning: Option<String>,
    pub in_progress_label: Label,
    pub brief: Brief,
}

impl<'a> Worker<'a> {
    pub async fn claim(&self, caller: &Caller, request: &ClaimRequest) -> Result<Claimed> {
        let _lock = self.lock().await?;
        self.env.write(|tx| ledger::tidy(tx).and_then(|()| holding::check_in(tx, caller)))?;
        self.flush(None).await?;
        if let Some(named) = &request.target.issue {
            return self
                .claim_by_number(caller, request, request.target.queue(self.settings)?.repo.issue(named.number))
                .await;
        }
        if let Some(own) = current_claim(caller, &self.env.read(|tx| tx.claims_held_by(&caller.session()))?).cloned() {
            return self.take_up(own, caller).await;
        }
        let queue = request.target.queue(self.settings)?;
        for left in self.env.read(|tx| unattended::left_for(tx, queue, &caller.session()))? {
            if let Some(claimed) = self.take_up(left, caller).await.tolerate(&[Code::ClaimLost, Code::NotClaimable])? {
                return Ok(claimed);
            }
        }
        self.claim_next(caller, queue, request).await
    }

    async fn claim_by_number(&self, caller: &Caller, request: &ClaimRequest, key: IssueKey) -> Result<Claimed> {
        let mut local = self.env.read(|tx| tx.claim(&key))?;
        if let Some(held) = local.take_if(|claim| claim.stage == Stage::Held) {
            if !request.take_over && !self.env.read(|tx| holding::is_free_for(tx, &held, &caller.session()))? {
                return Err(held_elsewhere(&key));
            }
            let was_ours = held.session == Some(caller.session());
            match self.take_up(held, caller).await {
                // The session that lost it must hear so. To any other, the issue is simply free or not.
                Err(error) if error.code == Code::ClaimLost && !was_ours => {}
                taken => return taken,
            }
        }
        if local.as_ref().is_some_and(|claim| claim.stage == Stage::Leaving) {
            return Err(refusal(&key, &"being handed off"));
        }
        let mut thread = read_thread(&self.github, &key).await?;
        let queue = request.target.queue_of_thread(self.settings, &thread)?;
        let rules = Eligibility { me: self.github.me().await?, settings: self.settings, queue, filter: None };
        let skip = match rules.judge(&thread.issue, &thread.discussion.leases, local.as_ref().map(|claim| &claim.nonce))
        {
            None if caller.is_unattended() => self.lookup(queue).distrust(&thread.issue).await?,
            skip => skip,
        };
        if let Some(skip) = skip {
            if let Some(half_made) = &local {
                self.withdraw(half_made, &thread).await?;
            }
            return Err(match skip {
                Skip::Paused => refusal(&key, &format!("paused until a person removes `{}`", queue.paused_label)),
                other => refusal(&key, &other),
            });
        }
        let attempts = self.attempts(queue, &thread).await?;
        if attempts >= queue.max_attempts && caller.is_unattended() {
            self.pause_exhausted(caller, queue, &mut thread, attempts).await?;
            return Err(refusal(&key, &Skip::Paused));
        }
        match self.acquire(queue, &mut thread, attempts).await? {
            Acquired::Won { claim, assigned } => self.hand_over(*claim, &thread, caller, assigned).await,
            Acquired::Lost { .. } => Err(refusal(&key, &Skip::Contested)),
        }
    }

    async fn claim_next(&self, caller: &Caller, queue: &Queue, request: &ClaimRequest) -> Result<Claimed> {
        if queue.worker == WorkerKind::Copilot {
            return Err(Error::new(Code::InvalidArgument, format!("the queue {} is worked by Copilot", queue.name))
                .hint("Name another `queue`, or give `issue_number`."));
        }
        let filter = Filter {
            labels: request.labels.clone().unwrap_or_else(|| queue.filter.labels.clone()),
            assignee: request.assignee.clone().unwrap_or_else(|| queue.filter.assignee.clone()),
        };
        let mut picker = Picker::new(self, queue, &filter, Writes::Allowed).await?;
        let claimant = self.env.read(|tx| tx.session(&caller.claimant()))?;
        if let Some(lost) = just_lost(&claimant, self.env.now())
            && lost.repo == queue.repo
        {
            picker.leave_out(lost.number, &Skip::JustLost);
        }
        while let Some((mut thread, attempts)) =
            self.next_worth_trying(caller, queue, &mut picker, Writes::Allowed).await?
        {
            match self.acquire(queue, &mut thread, attempts).await.tolerate(&[Code::Locked])? {
                Some(Acquired::Won { claim, assigned }) => {
                    return self.hand_over(*claim, &thread, caller, assigned).await;
                }
                Some(Acquired::Lost { rivals_ahead }) => picker.spread_out(rivals_ahead).await?,
                None => picker.skip(&Skip::Locked),
            }
        }
        Err(picker.nothing_left())
    }

    /// Gives a session a claim that the profile holds already.
    async fn take_up(&self, mut claim: Claim, caller: &Caller) -> Result<Claimed> {
        let thread = match caller.is_unattended() {
            true => self
                .prepare_run(caller, &mut claim, &caller.session())
                .await?
                .ok_or_else(|| refusal(&claim.issue, &"paused or closed"))?,
            false => self.keep(&mut claim).await?,
        };
        let assigned = thread.issue.is_assigned_to(self.github.me().await?);
        Ok(Claimed { deduped: true, ..self.hand_over(claim, &thread, caller, assigned).await? })
    }

    /// The session is bound last, so a failure before that leaves a claim that any next call can complete.
    async fn hand_over(&self, mut claim: Claim, thread: &Thread, caller: &Caller, assigned: bool) -> Result<Claimed> {
        let (queue, me) = (self.queue_of(&claim), self.github.me().await?);
        let queue = &Queue { repo: claim.issue.repo.clone(), ..queue.clone() };
        let mut brief = self.lookup(queue).brief(&thread.issue, &thread.discussion.comments).await?;
        self.lookup(queue).name_open_pulls(&claim.issue, &mut brief).await;
        let taken_over = claim.session.as_ref().is_some_and(|holder| *holder != caller.session());
        self.env.write(|tx| {
            holding::bind(tx, &mut claim, caller)?;
            match caller.cron_job() {
                Some(job) => wakes::reset(tx, job),
                None => Ok(()),
            }
        })?;
        Ok(Claimed {
            repo: claim.issue.repo,
            issue_number: claim.issue.number,
            title: text::title(&thread.issue.title),
            url: thread.issue.url.clone(),
            state: "claimed",
            deduped: false,
            taken_over,
            assignee: assigned.then(|| me.clone()),
            assignee_warning: (!assigned).then(|| {
                format!("GitHub did not assign {me}, who may lack write access; the claim holds all the same")
            }),
            in_progress_label: claim.label.unwrap_or_else(|| queue.in_progress_label.clone()),
            brief,
        })
    }
}

fn refusal(issue: &IssueKey, why: &dyn std::fmt::Display) -> Error {
    Error::new(Code::NotClaimable, format!("{issue} is {why}"))
        .hint("Leave it. Call issue_claim with no number for the next free issue.")
}
