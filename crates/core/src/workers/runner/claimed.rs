//! Work under a claim: winning it, keeping it while an agent works, and ending it.

use std::pin::pin;

use futures_util::future::{Either, join, select};
use jiff::SignedDuration;
use rules::change::{Applied, Change, CommentTarget, Why};
use rules::lease::discussion::Thread;
use rules::model::{Action, Caller, Claim, Loss, Mark, Marker, Nonce, PullNumber};
use rules::runner::outcome::{Halt, InReview, Leaving, Novelty, Outcome};
use rules::runner::rest::{Cause, Fault};
use rules::runner::stuck::Hitch;
use rules::runner::{Work, wording};
use rules::settings::Queue;
use rules::text::Post;
use rules::wording::Ending;

use super::job::{Flow, Job, Stop};
use super::state::OpenPull;
use super::stuck;
use crate::engine::handoff_draft::{DecidedBy, HandoffDraft};
use crate::engine::{Acquired, ForgeSession, IssueLock, LOCK_PATIENCE, Pick, holding};
use crate::error::{Code, Result};
use crate::lookup::read_discussion;

/// A job that holds its issue.
pub struct Claimed<'c> {
    pub job: &'c Job<'c>,
    pub work: &'c Work,
    /// As it was read for the claim, and found trustworthy.
    pub thread: Thread,
    /// The issue's open pull request.
    pub pull: Option<PullNumber>,
    pub open_pull: Option<OpenPull>,
    pub nonce: Nonce,
    /// The runner was told to stop while it bid.
    was_stopped_first: bool,
}

impl Job<'_> {
    pub async fn claim_and_work(&self, pick: Pick, work: &Work, pull: Option<OpenPull>) {
        let pull_number = pull.as_ref().map(|pull| pull.number);
        let ended = match self.win(pick, work, pull).await {
            Ok(Some(claimed)) => claimed.work_and_leave().await,
            Ok(None) => {
                let mut state = self.runner.state.borrow_mut();
                return state.of(&self.queue).cool_briefly(
                    self.issue.number,
                    "another worker was quicker",
                    self.env.now(),
                );
            }
            Err(error) => Err(error),
        };
        self.end_backup();
        if let Err(error) = ended {
            self.say(&format!("failed: {}", error.message));
            self.runner.state.borrow_mut().of(&self.queue).cool(self.issue.number, &error.message, self.env.now());
            match Halt::from(error) {
                Halt::Fault(fault) => _ = self.runner.rest(&self.queue, fault),
                other => self.note_hitch(pull_number, Hitch::Other(&self.public(&other.line()))).await,
            }
        }
    }

    /// A try that the runner's own stop has cut short does not count.
    pub async fn note_hitch(&self, pull: Option<PullNumber>, hitch: Hitch<'_>) {
        if let Ok(session) = self.session() {
            let _ = self
                .stop
                .unless_ordered(stuck::note_hitch(&session, &self.queue, self.issue.number, pull, hitch))
                .await;
        }
    }

    async fn win<'c>(&'c self, pick: Pick, work: &'c Work, open_pull: Option<OpenPull>) -> Result<Option<Claimed<'c>>> {
        let pull = open_pull.as_ref().map(|pull| pull.number);
        let Pick { lock, mut thread, attempts } = pick;
        let session = self.session()?;
        let Acquired::Won { mut claim, .. } =
            session.claims(&Caller::Runner).acquire(&lock, &self.queue, &mut thread, attempts).await?
        else {
            return Ok(None);
        };
        self.env.write(|tx| {
            holding::check_in(tx, &Caller::Runner)?;
            tx.update_claim(&mut claim, |claim| claim.record.pull = pull)?;
            holding::bind(tx, &mut claim, &Caller::Runner)?;
            self.start_backup(tx, &claim)
        })?;
        self.runner.state.borrow_mut().of(&self.queue).following.adopt(self.issue.number);
        self.say(&format!("claimed: {}", rules::text::line(&thread.issue.title, 80)));
        Ok(Some(Claimed {
            job: self,
            work,
            thread,
            pull,
            open_pull,
            nonce: claim.nonce,
            was_stopped_first: self.stop.check().is_err(),
        }))
    }
}

impl Claimed<'_> {
    async fn work_and_leave(&self) -> Result<()> {
        let is_done = Stop::default();
        let working = async {
            let outcome = self.do_work().await.map_or_else(Outcome::Halted, Outcome::InReview);
            is_done.order(Halt::Interrupted("".into()));
            outcome
        };
        // The keeper is never cut off: a renewal that landed after the handoff would bring the claim back.
        let (outcome, ()) = join(working, self.keep(&is_done)).await;
        let (outcome, is_repeat) = self.take_note_of(outcome);
        let outcome = outcome.map_text(|text| self.job.public(text));
        self.job.say(&outcome.headline());
        let leaving = outcome.leaving(self.job.issue.number, if is_repeat { Novelty::Repeat } else { Novelty::New });
        let session = self.job.session()?;
        let lock = IssueLock::take(&self.job.env, &self.job.issue, LOCK_PATIENCE).await?;
        let Ok(mut claim) = self.own_claim() else { return Ok(()) };
        if let Outcome::InReview(InReview { pull, .. }) = outcome {
            // Each fix round has attempts of its own.
            self.job.env.write(|tx| {
                tx.update_claim(&mut claim, |claim| (claim.attempts, claim.record.pull) = (0, Some(pull)))
            })?;
        }
        match leave(&session, &self.job.queue, &lock, claim, leaving).await {
            Ok(Some(Action::Block)) => self.job.runner.state.borrow_mut().tally.paused += 1,
            Err(error) if error.code != Code::ClaimLost => return Err(error),
            _ => {}
        }
        drop(lock);
        match outcome {
            Outcome::Halted(halt @ Halt::Interrupted(_)) => {
                self.job.note_hitch(self.pull, Hitch::Other(&halt.line())).await
            }
            Outcome::Halted(Halt::Fault(_)) => {}
            _ => stuck::note_progress(&self.job.env, &self.job.issue)?,
        }
        Ok(())
    }

    async fn do_work(&self) -> Flow<InReview> {
        // A bid that an earlier run has left may be about to run out, before the keeper's first look.
        if self.own_claim()?.renew_at <= self.job.env.now() {
            self.job.persist(async || self.fence().await.map(drop)).await?;
        }
        self.job.starts_transcript.set(true);
        match (self.work, &self.open_pull) {
            (Work::Pause(reason), _) => Err(Halt::Paused(format!("{}", wording::pause(reason)).into())),
            (Work::HandIn, Some(pull)) => Ok(InReview { pull: pull.number, summary: wording::STILL_OPEN.into() }),
            (Work::Review(sha), Some(pull)) => Box::pin(self.review(pull, sha)).await,
            _ => Box::pin(self.write()).await,
        }
    }

    /// Also says whether the same thing has been told on the forge before.
    fn take_note_of(&self, outcome: Outcome) -> (Outcome, bool) {
        let Job { runner, queue, issue, env, .. } = self.job;
        let halted = |outcome, change: &dyn Fn(Halt) -> Halt| match outcome {
            Outcome::Halted(halt) => Outcome::Halted(change(halt)),
            other => other,
        };
        let outcome = halted(outcome, &|halt| self.job.place_blame(halt));
        let mut state = runner.state.borrow_mut();
        state.progress_at = env.now();
        let earlier_tries = state.of(queue).cooling.get(&issue.number).filter(|cooling| !cooling.is_brief);
        let earlier_tries = earlier_tries.map_or(0, |cooling| cooling.tries);
        let is_resting = !state.of(queue).rests.is_empty();
        let outcome = halted(outcome, &|halt| halt.after_earlier_faults(earlier_tries, is_resting));
        state.tally.failed_attempts += u32::from(matches!(outcome, Outcome::Halted(Halt::Failed(_))));
        match &outcome {
            // These say nothing about the issue, and no other issue's work ends them.
            Outcome::Halted(Halt::Fault(Fault { cause: Cause::Base | Cause::Price | Cause::Day, .. })) => {}
            Outcome::Halted(Halt::Fault(fault)) => {
                state.of(queue).cool_past_rest(issue.number, &fault.reason, env.now())
            }
            Outcome::Halted(Halt::Interrupted(reason)) => state.of(queue).cool(issue.number, reason.text(), env.now()),
            _ => _ = state.of(queue).cooling.remove(&issue.number),
        }
        let agent = if matches!(self.work, Work::Review(_)) { &queue.runner.reviewer } else { &queue.runner.writer };
        if matches!(outcome, Outcome::Halted(Halt::Fault(Fault { cause: Cause::Agent, .. }))) {
            state.of(queue).failing_agent = Some(agent.clone());
        }
        let is_the_failing_one = state.of(queue).failing_agent.as_ref().is_none_or(|failing| failing == agent);
        drop(state);
        let is_repeat = match &outcome {
            // The next poll begins that rest, since it knows when it ends.
            Outcome::Halted(Halt::Fault(Fault { cause: Cause::Day, .. })) => false,
            Outcome::Halted(Halt::Fault(fault)) => runner.rest(queue, fault.clone()) || earlier_tries > 0,
            // With no agent started, there is nothing to tell.
            Outcome::Halted(Halt::Interrupted(_)) | Outcome::Halted(Halt::Lost(_)) => {
                earlier_tries > 0 || self.was_stopped_first
            }
            // Only an agent's run shows that its provider works.
            _ if !self.job.has_run_agent.get() => false,
            _ => {
                if is_the_failing_one {
                    runner.end_rest(queue, Cause::Agent);
                }
                // An agent that was at work already, perhaps on another model, is no trial.
                let is_trial = runner
                    .state
                    .borrow_mut()
                    .of(queue)
                    .rest_for(Cause::Price)
                    .is_some_and(|rest| env.now() >= rest.until);
                if is_trial {
                    runner.end_rest(queue, Cause::Price);
                }
                false
            }
        };
        (outcome, is_repeat)
    }

    /// Looks for a person's "stop", and renews the lease. It waits on no poll, no git and no command.
    async fn keep(&self, is_done: &Stop) {
        let queue = &self.job.queue;
        let pause = queue.runner.poll.min(SignedDuration::from_secs(queue.lease_seconds.into()) / 4);
        loop {
            let due = pin!(self.job.bill_is_due.notified());
            let Ok(woken) = is_done.unless_ordered(select(due, self.job.env.clock.sleep(pause))).await else { return };
            match self.fence().await {
                Err(error) if error.code == Code::ClaimLost => return self.job.stop.order(error.into()),
                // After an outage, the next look tells whether the issue is still ours.
                _ => {}
            }
            if let (Either::Left(_), Ok(session)) = (woken, self.job.session()) {
                // The next poll tries again.
                let _ =
                    session.forge().pace().briefly(pause, self.job.runner.read_day(&session, &self.job.queue)).await;
            }
        }
    }

    /// Fails with `claim_lost` unless the issue is still ours, and still wanted.
    pub async fn fence(&self) -> Result<IssueLock> {
        let lock = IssueLock::take(&self.job.env, &self.job.issue, LOCK_PATIENCE).await?;
        let mut claim = self.own_claim()?;
        self.job.env.write(|tx| holding::check_in(tx, &Caller::Runner))?;
        self.job.session()?.claims(&Caller::Runner).check_and_renew(&lock, &mut claim).await?;
        Ok(lock)
    }

    fn own_claim(&self) -> Result<Claim> {
        match self.job.env.write(|tx| self.job.sync_backup(tx).and_then(|()| tx.held_claim(&self.job.issue)))? {
            Some(claim) if claim.nonce == self.nonce && claim.is_runners() => Ok(claim),
            _ => Err(Loss::new(&self.job.issue, "it was ended from outside the runner").error()),
        }
    }

    /// One write, while the issue is ours. It is repeated through an outage.
    pub async fn send(&self, change: Change<'_>, step: &'static str) -> Flow<Applied> {
        let mut is_retry = false;
        let send = async || {
            let lock = self.fence().await?;
            let session = self.job.session()?;
            if let (Change::Comment { on, marker, .. }, true) = (change, std::mem::replace(&mut is_retry, true)) {
                let discussion =
                    read_discussion(session.forge(), &self.job.queue.repo.issue(on.among_issues())).await?;
                if discussion.own_markers().next_back().is_some_and(|(_, last)| last == *marker) {
                    return Ok(Applied::Done);
                }
            }
            session.outbox(&Caller::Runner).send(&lock, change, Why::RunnerStep(step)).await
        };
        self.job.persist(send).await
    }

    pub async fn comment_on(&self, pull: PullNumber, text: &Post, mark: Mark) -> Flow<()> {
        self.send(Change::Comment { on: CommentTarget::Pull(pull), text, marker: &Marker::Pipeline(mark) }, "answer")
            .await
            .map(drop)
    }
}

/// Gives the handoff that was made. A failed attempt becomes a `block` if it was the last.
pub async fn leave(
    session: &ForgeSession<'_>,
    queue: &Queue,
    lock: &IssueLock,
    mut claim: Claim,
    leaving: Leaving,
) -> Result<Option<Action>> {
    let (action, summary, reason, is_attempt) = match leaving {
        Leaving::Nothing => return Ok(None),
        Leaving::HandOff { action, summary, reason, is_attempt } => (action, summary, reason, is_attempt),
        Leaving::Withdraw => {
            let withdrawing = async {
                let thread = session.claims(&Caller::Runner).check_and_renew(lock, &mut claim).await?;
                session.claims(&Caller::Runner).withdraw(lock, &claim, &thread).await
            };
            match withdrawing.await {
                // A handoff is stored until it lands. Left as it is, the claim would pass for a dead runner's.
                Err(error) if error.code != Code::ClaimLost => {
                    (Action::Release, wording::no_attempt(&error.message), error.message, false)
                }
                done => return done.map(|()| None),
            }
        }
    };
    let draft = HandoffDraft {
        issue: lock.issue(),
        queue: queue,
        caller: &Caller::Runner,
        decided_by: if is_attempt || action != Action::Release { DecidedBy::Caller } else { DecidedBy::Others },
        ending: Ending {
            pull_request: claim.record.pull,
            resume_label: Some(&queue.paused_label),
            ..Ending::new(action, &summary)
        },
        reason: Some(&reason),
        id: session.env.nonce(),
    };
    let write = session.env.write(|tx| draft.store(tx, session.forge().scrubber()))?;
    match session.courier(&Caller::Runner).submit(lock, write).await?.write.record.marker {
        Marker::Handoff { action, .. } => Ok(Some(action)),
        _ => Ok(None),
    }
}
