//! Work under a claim: winning it, keeping it while an agent works, and ending it.

use std::cell::{Cell, OnceCell};

use jiff::{SignedDuration, Timestamp};
use rules::change::{Applied, Change, CommentTarget, Why};
use rules::lease::discussion::Thread;
use rules::model::{Action, Caller, Claim, IssueKey, Loss, Mark, Marker, Nonce, PullNumber};
use rules::pick::in_review::pull_handed_in;
use rules::proof::revert;
use rules::runner::open_pull::OpenPull;
use rules::runner::outcome::{Halt, InReview, Leaving, Novelty, Outcome};
use rules::runner::rest::Fault;
use rules::runner::scheduler::{ClaimEnd, DayReading, Progress, WorkEnd};
use rules::runner::stuck::Hitch;
use rules::runner::{Work, wording};
use rules::settings::{AgentChoice, Queue};
use rules::text::{self, Post};
use rules::wording::Ending;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::claim_backup::ClaimBackup;
use super::job::Job;
use super::listening::pause;
use super::scheduling::read_day;
use super::stop::Flow;
use super::stuck;
use crate::engine::handoff_draft::{DecidedBy, HandoffDraft};
use crate::engine::{Acquired, ForgeSession, IssueLock, LOCK_PATIENCE, Pick, holding};
use crate::error::{Code, Error, Result};
use crate::lookup::read_discussion;

/// A job that holds the claim on its issue.
pub struct Claimed<'c> {
    pub job: &'c Job<'c>,
    pub issue: IssueKey,
    pub work: &'c Work,
    /// The issue as it was read for the claim, and found trustworthy.
    pub thread: Thread,
    pub open_pull: Option<OpenPull>,
    pub nonce: Nonce,
    pub backup: ClaimBackup,
    /// Notified when the agent has used so much that the claim's marker should say so now.
    pub bill_is_due: Notify,
    /// The issue's failed attempts before this one.
    pub attempts_used: u32,
    /// The writer or the reviewer, once it or its fallback has run under this claim.
    pub agent: OnceCell<AgentChoice>,
    /// When the usage limit ends that has stopped the work, if that is known.
    pub resets_at: Cell<Option<Timestamp>>,
    /// Why an agent's work could not be saved, if that has happened.
    pub unsaved: Cell<Option<Fault>>,
    /// The runner was told to stop while it was still bidding.
    was_stopped_first: bool,
    /// Another runner has handed in a pull request, which did not show yet when the issue was picked for a new one.
    is_overtaken: bool,
}

impl<'c> Claimed<'c> {
    /// Bids for the picked issue. If the claim is not won, the job is over, and the `Err` says how.
    pub async fn win(
        job: &'c Job<'c>,
        pick: Pick,
        work: &'c Work,
        open_pull: Option<OpenPull>,
    ) -> Result<Self, ClaimEnd> {
        let pull = open_pull.as_ref().map(|pull| pull.number);
        let Pick { lock, mut thread, attempts } = pick;
        let handed_in = pull_handed_in(&thread.discussion);
        let (nonce, backup) = match bid(job, lock, &mut thread, attempts, pull).await {
            Ok(Bid::Won(nonce, backup)) => (nonce, *backup),
            Ok(Bid::Lost { rivals_ahead }) => return Err(ClaimEnd::LostRace { rivals_ahead }),
            Err(error) => return Err(fail(job, pull, error).await),
        };
        job.report(Progress::Claimed);
        job.say(&format!("claimed: {}", text::line(&thread.issue.title, 80)));
        Ok(Self {
            job,
            issue: thread.key.clone(),
            work,
            is_overtaken: pull.is_none()
                && pull_handed_in(&thread.discussion).is_some_and(|now| Some(now) != handed_in),
            thread,
            open_pull,
            nonce,
            backup,
            bill_is_due: Notify::new(),
            attempts_used: attempts,
            agent: OnceCell::new(),
            resets_at: Cell::new(None),
            unsaved: Cell::new(None),
            was_stopped_first: job.stop.is_ordered(),
        })
    }

    /// The number of the issue's open pull request.
    pub fn pull(&self) -> Option<PullNumber> {
        self.open_pull.as_ref().map(|pull| pull.number)
    }

    /// Does the work that the issue was claimed for, and keeps the claim alive meanwhile.
    pub async fn work(&self) -> WorkEnd {
        let is_done = CancellationToken::new();
        let working = async {
            let result = self.do_work().await;
            is_done.cancel();
            result
        };
        // The keeper is never cut off: a renewal that landed after the handoff would bring the claim back.
        let (result, ()) = tokio::join!(biased; working, self.keep_alive(&is_done));
        let outcome = match result {
            Ok(in_review) => Outcome::InReview(in_review),
            Err(halt) => Outcome::Halted(self.place_blame(halt)),
        };
        WorkEnd {
            outcome,
            agent: self.agent.get().cloned(),
            resets_at: self.resets_at.get(),
            unsaved: self.unsaved.take(),
        }
    }

    /// Ends the claim with the handoff that fits `outcome`.
    pub async fn leave(self, outcome: Outcome, novelty: Novelty) -> ClaimEnd {
        let job = self.job;
        let outcome = outcome.map_text(|text| job.public(text));
        job.say(&outcome.headline());
        let left = self.hand_off(&outcome, novelty).await;
        self.backup.discard(&job.env);
        match left {
            Ok(end) => end,
            Err(error) => fail(job, self.pull(), error).await,
        }
    }

    async fn hand_off(&self, outcome: &Outcome, novelty: Novelty) -> Result<ClaimEnd> {
        let job = self.job;
        // If no agent was started, there is nothing to report.
        let was_for_nothing =
            (self.was_stopped_first || self.is_overtaken) && matches!(outcome, Outcome::Halted(Halt::Interrupted(_)));
        let leaving = outcome.leaving(self.issue.number, if was_for_nothing { Novelty::Repeat } else { novelty });
        let session = job.session()?;
        let lock = IssueLock::take(&job.env, &self.issue, LOCK_PATIENCE).await?;
        let Ok(mut claim) = self.own_claim() else { return Ok(ClaimEnd::Left) };
        if let Outcome::InReview(InReview { pull, .. }) = outcome {
            let start_afresh = |claim: &mut Claim| {
                // Each fix round has attempts of its own.
                claim.attempts = 0;
                claim.record.pull = Some(*pull);
                claim.status = self.pull().map(wording::round_ended);
            };
            job.env.write(|tx| tx.update_claim(&mut claim, start_afresh))?;
        }
        let end = match give_up(&session, &job.queue, &lock, claim, leaving).await {
            Ok(Some(Action::Block)) => ClaimEnd::Paused,
            Err(error) if error.code != Code::ClaimLost => return Err(error),
            _ => ClaimEnd::Left,
        };
        drop(lock);
        match outcome {
            Outcome::Halted(halt @ Halt::Interrupted(_)) => {
                job.note_hitch(self.pull(), Hitch::Other(&halt.line())).await
            }
            Outcome::Halted(Halt::Fault(_)) => {}
            _ => stuck::note_progress(&job.env, &self.issue)?,
        }
        Ok(end)
    }

    async fn do_work(&self) -> Flow<InReview> {
        if self.is_overtaken {
            return Err(Halt::Interrupted(wording::PULL_CHANGED.into()));
        }
        // A bid that an earlier run has left may be about to run out, before the keeper's first renewal.
        if self.own_claim()?.renew_at <= self.job.env.now() {
            self.job.with_retries(async || self.check_claim().await.map(drop)).await?;
        }
        self.job.starts_transcript.set(true);
        match (self.work, &self.open_pull) {
            (Work::Pause(reason), _) => Err(pause(reason)),
            (Work::HandIn, Some(pull)) => Ok(InReview { pull: pull.number, summary: wording::STILL_OPEN.into() }),
            (Work::Review(sha), Some(pull)) => Box::pin(self.review(pull, sha)).await,
            (Work::Prove(sha), Some(pull)) => Box::pin(self.prove(pull, sha)).await,
            (Work::DropRevert(reverted), Some(pull)) => Box::pin(self.drop_revert(pull, *reverted)).await,
            _ => match revert::due(&self.thread.discussion).filter(|_| self.open_pull.is_none()) {
                Some(broke) => Box::pin(self.revert(&broke)).await,
                None => Box::pin(self.write()).await,
            },
        }
    }

    /// Renews the claim until `is_done`, and stops the job if a person has ended the claim. It waits on no poll, no git
    /// and no command.
    async fn keep_alive(&self, is_done: &CancellationToken) {
        let job = self.job;
        let pause = job.queue.runner.poll.min(SignedDuration::from_secs(job.queue.lease_seconds.into()) / 4);
        loop {
            let is_bill_due = tokio::select! {
                biased;
                () = is_done.cancelled() => return,
                () = self.bill_is_due.notified() => true,
                () = job.env.clock.sleep(pause) => false,
            };
            match self.check_claim().await {
                Err(error) if error.code == Code::ClaimLost => return job.stop.order(error.into()),
                // After an outage, the next check shows whether the issue is still ours.
                _ => {}
            }
            // Other machines may have spent as fast as this agent has.
            if is_bill_due && let Ok(session) = job.session() {
                let began_at = job.env.now();
                let day = session.forge().pace().briefly(pause, read_day(session.lookup(&job.queue))).await;
                job.report(Progress::DayRead { reading: day.unwrap_or(DayReading::Failed), began_at });
            }
        }
    }

    /// Checks on the forge that the issue is still ours and still wanted, and renews the claim if that is due. Gives
    /// the issue's lock for a write that rests on this, or fails with `claim_lost`.
    pub async fn check_claim(&self) -> Result<IssueLock> {
        let lock = IssueLock::take(&self.job.env, &self.issue, LOCK_PATIENCE).await?;
        let mut claim = self.own_claim()?;
        self.job.env.write(|tx| holding::mark_session_active(tx, &Caller::Runner))?;
        self.job.session()?.claims(&Caller::Runner).check_and_renew(&lock, &mut claim).await?;
        Ok(lock)
    }

    /// Changes the database's record of this claim. The next check brings its comment up to date.
    pub async fn update_claim(&self, change: impl Fn(&mut Claim)) -> Result<()> {
        let _lock = IssueLock::take(&self.job.env, &self.issue, LOCK_PATIENCE).await?;
        let mut claim = self.own_claim()?;
        self.job.env.write(|tx| tx.update_claim(&mut claim, change))
    }

    /// The database's record of this claim. It fails with `claim_lost` if a command such as `release` has ended that.
    fn own_claim(&self) -> Result<Claim> {
        match self.job.env.write(|tx| self.backup.sync(tx).and_then(|()| tx.held_claim(&self.issue)))? {
            Some(claim) if claim.nonce == self.nonce && claim.is_runners() => Ok(claim),
            _ => Err(Loss::new(&self.issue, "it was ended from outside the runner").error()),
        }
    }

    /// Makes one write to the forge, if the issue is still ours. It is repeated through an outage, and a comment whose
    /// answer was lost is not posted twice. `step` is the journal's reason for it.
    pub async fn send(&self, change: Change<'_>, step: &'static str) -> Flow<Applied> {
        let mut is_retry = false;
        let send = async || {
            let lock = self.check_claim().await?;
            let session = self.job.session()?;
            if std::mem::replace(&mut is_retry, true)
                && let Change::Comment { on, marker, .. } = change
            {
                let discussion = read_discussion(session.forge(), &self.issue.repo.issue(on.among_issues())).await?;
                if discussion.own_markers().next_back().is_some_and(|(_, last)| last == *marker) {
                    return Ok(Applied::Done);
                }
            }
            session.outbox(&Caller::Runner).send(&lock, change, Why::RunnerStep(step)).await
        };
        self.job.with_retries(send).await
    }

    pub async fn comment_on(&self, pull: PullNumber, text: &Post, mark: Mark) -> Flow<()> {
        let comment = Change::Comment { on: CommentTarget::Pull(pull), text, marker: &Marker::Pipeline(mark) };
        self.send(comment, "answer").await.map(drop)
    }
}

/// How the election for an issue has gone.
enum Bid {
    Won(Nonce, Box<ClaimBackup>),
    Lost { rivals_ahead: usize },
}

/// Takes part in the election for the issue. If we win, records the claim as the runner's.
async fn bid(
    job: &Job<'_>,
    lock: IssueLock,
    thread: &mut Thread,
    attempts: u32,
    pull: Option<PullNumber>,
) -> Result<Bid> {
    let acquired = job.session()?.claims(&Caller::Runner).acquire(&lock, &job.queue, thread, attempts).await?;
    let mut claim = match acquired {
        Acquired::Won { claim, .. } => claim,
        Acquired::Lost { rivals_ahead } => return Ok(Bid::Lost { rivals_ahead }),
    };
    let backup = job.env.write(|tx| {
        holding::mark_session_active(tx, &Caller::Runner)?;
        tx.update_claim(&mut claim, |claim| claim.record.pull = pull)?;
        holding::bind(tx, &mut claim, &Caller::Runner)?;
        ClaimBackup::start(tx, &claim)
    })?;
    Ok(Bid::Won(claim.nonce, Box::new(backup)))
}

/// Reports that a claim could not be made or handed off, and gives the job's result.
async fn fail(job: &Job<'_>, pull: Option<PullNumber>, error: Error) -> ClaimEnd {
    job.say(&format!("failed: {}", error.message));
    let halt = Halt::from(error);
    // A fault rests the queue, which is reported by itself.
    if !matches!(halt, Halt::Fault(_)) {
        job.note_hitch(pull, Hitch::Other(&job.public(&halt.line()))).await;
    }
    ClaimEnd::Failed(halt)
}

/// Ends a claim in the way that `leaving` says, and gives the handoff that was made, if any. A failed attempt becomes a
/// `block` if it was the last.
pub async fn give_up(
    session: &ForgeSession<'_>,
    queue: &Queue,
    lock: &IssueLock,
    mut claim: Claim,
    leaving: Leaving,
) -> Result<Option<Action>> {
    let (action, summary, reason, is_attempt, waits_for) = match leaving {
        Leaving::Nothing => return Ok(None),
        Leaving::HandOff { action, summary, reason, is_attempt, waits_for } => {
            (action, summary, reason, is_attempt, waits_for)
        }
        Leaving::Withdraw => {
            let withdrawing = async {
                let thread = session.claims(&Caller::Runner).check_and_renew(lock, &mut claim).await?;
                session.claims(&Caller::Runner).withdraw(lock, &claim, &thread).await
            };
            match withdrawing.await {
                // A handoff is stored until it lands. Left as it is, the claim would pass for a dead runner's.
                Err(error) if error.code != Code::ClaimLost => {
                    (Action::Release, wording::no_attempt(&error.message), error.message, false, None)
                }
                done => return done.map(|()| None),
            }
        }
    };
    let draft = HandoffDraft {
        issue: lock.issue(),
        queue,
        caller: &Caller::Runner,
        decided_by: if is_attempt || action != Action::Release { DecidedBy::Caller } else { DecidedBy::Others },
        ending: Ending {
            pull_request: claim.record.pull,
            resumes_in: Some(queue),
            waits_for,
            // A round that has ended well says so in its claim's comment.
            is_quiet: action == Action::Review && claim.status.is_some(),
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
