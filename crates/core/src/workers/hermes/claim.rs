//! `issue_claim`: a claim that the profile has already, a named issue, or the next in the queue.

use rules::access::stops::{pause_on, was_taken_out_of};
use rules::access::{Target, current_claim, held_elsewhere, just_lost};
use rules::lease::discussion::Thread;
use rules::model::{Claim, IssueKey, IssueNumber, Label, Login, Repo, digest};
use rules::pick::brief::Brief;
use rules::pick::eligibility::Eligibility;
use rules::pick::skip::Skip;
use rules::setback::{Failures, may_be_issues_own};
use rules::settings::{AssigneeFilter, Filter, Queue, WorkerKind};
use rules::text;
use serde::Serialize;

use super::{HermesWorker, wakes};
use crate::engine::{Acquired, IssueLock, LOCK_PATIENCE, Pick, PickFor, Picker, holding, ledger, set_aside};
use crate::error::{Code, Error, Result};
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
    /// For a chat: the day's budget is used up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    pub in_progress_label: Label,
    pub brief: Brief,
}

impl HermesWorker<'_> {
    pub async fn claim(&self, request: &ClaimRequest) -> Result<Claimed> {
        let mut claimed = self.find_and_claim(request).await?;
        if !self.caller.is_unattended() {
            claimed.warning =
                self.warning_about_day(&claimed.repo.issue(claimed.issue_number)).await.unwrap_or_default();
        }
        Ok(claimed)
    }

    /// Claims the named issue, or any if none is named.
    async fn find_and_claim(&self, request: &ClaimRequest) -> Result<Claimed> {
        self.env.write(|tx| {
            ledger::tidy(tx)?;
            holding::mark_session_active(tx, self.caller)
        })?;
        let Some(named) = &request.target.issue else { return self.claim_any(request).await };
        let lock = self.lock(&request.target.queue(self.settings)?.repo.issue(named.number)).await?;
        let claimed = self.claim_named(&lock, request).await;
        match &claimed {
            Ok(_) => self.unlock_and_catch_up(lock).await,
            Err(error) => self.env.write(|tx| tx.add_setback(lock.issue(), error))?,
        }
        claimed
    }

    /// The caller's own claim, else one that an earlier cron run has left, else the next in the queue.
    async fn claim_any(&self, request: &ClaimRequest) -> Result<Claimed> {
        // A model may make two calls at once, and must get one issue for both.
        let agent = format!("agent-{}", digest(&[self.caller.own_id().as_str()]));
        let _one_at_a_time = self.env.lock(&agent, LOCK_PATIENCE).await?;
        // An unsent handoff may free the very issue that is next.
        self.courier.catch_up().await?;

        if let Some(own) = self.own_claim()? {
            let lock = self.lock(&own.issue).await?;
            self.env.read(|tx| holding::check_not_lost(tx, self.caller, &own.issue))?;
            if let Some(still_own) = self.own_claim()?.filter(|claim| claim.issue == own.issue) {
                return self.resume_claim(&lock, still_own).await;
            }
        }
        let queue = request.target.queue(self.settings)?;
        let run = self.caller.session();
        let mut failures = Failures::default();
        for issue in self.issues_left_for(queue, &run)? {
            let Some((lock, claim)) = self.lock_if_left_for(queue, &run, &issue)? else { continue };
            match self.resume_claim(&lock, claim).await {
                Ok(claimed) => return Ok(claimed),
                Err(error) if matches!(error.code, Code::ClaimLost | Code::NotClaimable) => {}
                Err(error) => set_aside(self.env, &mut failures, &issue, error)?,
            }
        }
        self.claim_next(queue, request, failures).await
    }

    fn own_claim(&self) -> Result<Option<Claim>> {
        let of_session = self.env.read(|tx| tx.claims_held_by(&self.caller.session()))?;
        Ok(current_claim(self.caller, &of_session).cloned())
    }

    async fn claim_named(&self, lock: &IssueLock, request: &ClaimRequest) -> Result<Claimed> {
        let key = lock.issue();
        let sent = self.courier.send_stored(lock).await;
        if let Some(held) = self.env.read(|tx| tx.held_claim(key))? {
            let session = self.caller.session();
            if !request.take_over && !self.env.read(|tx| holding::is_free_for(tx, &held, &session))? {
                return Err(held_elsewhere(key));
            }
            let was_ours = held.session == Some(session);
            match self.resume_claim(lock, held).await {
                // The session that lost it must hear so. To any other, the issue is simply free or not.
                Err(error) if error.code == Code::ClaimLost && !was_ours => {}
                resumed => return resumed,
            }
        }
        // A stuck note need not keep anyone from the issue, but a stuck handoff must.
        if self.env.read(|tx| tx.unsent_handoff(key))?.is_some() {
            return Err(match sent {
                Err(error) if error.code.is_transient() => error,
                _ => refusal(key, &"being handed off"),
            });
        }
        self.claim_afresh(lock, &request.target).await
    }

    /// For a named issue that this profile does not hold.
    async fn claim_afresh(&self, lock: &IssueLock, target: &Target) -> Result<Claimed> {
        let key = lock.issue();
        let half_made = self.env.read(|tx| tx.claim(key))?;
        let our_nonce = half_made.as_ref().map(|claim| &claim.nonce);
        let mut thread = read_thread(self.forge, key).await?;
        let queue = target.queue_of_thread(self.settings, &thread)?;

        let eligibility = Eligibility { me: &thread.discussion.me, settings: self.settings, queue, filter: None };
        let mut skip = eligibility.judge(&thread.issue, &thread.discussion.leases, our_nonce);
        if skip.is_none() && self.caller.is_unattended() {
            skip = self.lookup(queue).distrust(&thread.issue).await?;
        }
        let is_kept_out = self.caller.is_unattended() && was_taken_out_of(queue, &thread);
        let obstacle = match (skip, pause_on(self.settings, &key.repo, &thread.issue)) {
            (None | Some(Skip::Paused), Some(label)) => Some(format!("paused until a person removes `{label}`")),
            (Some(skip), _) => Some(skip.to_string()),
            (None, None) if is_kept_out => Some("out of the queue until a person labels it again".into()),
            (None, None) => None,
        };
        if let Some(obstacle) = obstacle {
            if let Some(half_made) = &half_made {
                self.claims.withdraw(lock, half_made, &thread).await?;
            }
            return Err(refusal(key, &obstacle));
        }
        self.check_may_start(queue).await?;
        let attempts = self.lookup(queue).attempts_used(&thread, our_nonce).await?;
        if attempts >= queue.max_attempts && self.caller.is_unattended() {
            self.courier.pause_exhausted(lock, queue, &mut thread, attempts).await?;
            return Err(refusal(key, &Skip::Paused));
        }
        match self.claims.acquire(lock, queue, &mut thread, attempts).await? {
            Acquired::Won { claim, is_assigned } => self.bind_to_session(*claim, &thread, is_assigned).await,
            Acquired::Lost { .. } => Err(refusal(key, &Skip::Contested)),
        }
    }

    async fn claim_next(&self, queue: &Queue, request: &ClaimRequest, failures: Failures) -> Result<Claimed> {
        if queue.worker != WorkerKind::Hermes {
            return Err(Error::new(
                Code::InvalidArgument,
                format!("the queue {} is worked by {}", queue.name, queue.worker.name()),
            )
            .hint("Name another `queue`, or give `issue_number`."));
        }
        self.check_may_start(queue).await?;
        let filter = Filter {
            labels: request.labels.as_ref().unwrap_or(&queue.filter.labels).clone(),
            assignee: request.assignee.as_ref().unwrap_or(&queue.filter.assignee).clone(),
        };
        let mut picker = Picker::new(self.courier, queue, &filter, PickFor::Claim).await?;
        picker.failures = failures;
        let claimant = self.env.read(|tx| tx.session(&self.caller.claimant()))?;
        if let Some(lost) = just_lost(&claimant, self.env.now())
            && lost.repo == queue.repo
        {
            picker.backlog.leave_out(lost.number, &Skip::JustLost);
        }
        while let Some(Pick { lock, mut thread, attempts }) = picker.next().await? {
            match self.claims.acquire(&lock, queue, &mut thread, attempts).await {
                Ok(Acquired::Won { claim, is_assigned }) => {
                    return self.bind_to_session(*claim, &thread, is_assigned).await;
                }
                Ok(Acquired::Lost { rivals_ahead }) => picker.spread_out(thread.key.number, rivals_ahead).await?,
                Err(error) if error.code == Code::Locked || may_be_issues_own(&error) => {
                    picker.move_on_after(&thread.key, error)?
                }
                Err(error) => return Err(error),
            }
        }
        Err(picker.backlog.nothing_left())
    }

    /// Gives the caller a claim that the profile holds already.
    async fn resume_claim(&self, lock: &IssueLock, mut claim: Claim) -> Result<Claimed> {
        let thread = if self.caller.is_unattended() {
            let prepared = self.prepare_run(lock, &mut claim, &self.caller.session()).await?;
            prepared.ok_or_else(|| refusal(&claim.issue, &"paused or closed"))?
        } else {
            self.claims.check_and_renew(lock, &mut claim).await?
        };
        let is_assigned = thread.issue.is_assigned_to(&thread.discussion.me);
        let claimed = self.bind_to_session(claim, &thread, is_assigned).await?;
        Ok(Claimed { deduped: true, ..claimed })
    }

    /// The brief is read first, so a failure leaves a claim that any next call can complete.
    async fn bind_to_session(&self, mut claim: Claim, thread: &Thread, is_assigned: bool) -> Result<Claimed> {
        // The claim may be older than the queue's present repository.
        let queue = Queue { repo: claim.issue.repo.clone(), ..self.queue_of(&claim).clone() };
        let lookup = self.lookup(&queue);
        let mut brief = lookup.brief(&thread.issue, &thread.discussion.comments).await?;
        lookup.name_open_pulls(&claim.issue, &mut brief).await;

        let taken_over = claim.session.as_ref().is_some_and(|holder| *holder != self.caller.session());
        self.env.write(|tx| {
            if let Some(job) = self.caller.cron_job() {
                wakes::reset(tx, job)?;
            }
            tx.clear_setback(&claim.issue)?;
            holding::bind(tx, &mut claim, self.caller)
        })?;

        let me = &thread.discussion.me;
        let forge = self.env.forge_name();
        let not_assigned =
            format!("{forge} did not assign {me}, who may lack write access; the claim holds all the same");
        Ok(Claimed {
            in_progress_label: claim.in_progress_label(&queue).clone(),
            repo: claim.issue.repo,
            issue_number: claim.issue.number,
            title: text::title(&thread.issue.title),
            url: thread.issue.url.clone(),
            state: "claimed",
            deduped: false,
            taken_over,
            warning: None,
            assignee: if is_assigned { Some(me.clone()) } else { None },
            assignee_warning: if is_assigned { None } else { Some(not_assigned) },
            brief,
        })
    }
}

fn refusal(issue: &IssueKey, why: &dyn std::fmt::Display) -> Error {
    Error::new(Code::NotClaimable, format!("{issue} is {why}"))
        .hint("Leave it. Call issue_claim with no number for the next free issue.")
}
