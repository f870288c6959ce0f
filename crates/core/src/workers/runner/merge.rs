//! Merges one pull request, after verifying the very files that the base would then have.

use futures_util::future::join;
use jiff::SignedDuration;
use rules::change::{Change, CommentTarget, Why};
use rules::gate::{AfterRefusal, MergePermit, Preparation, after_refusal};
use rules::model::{Caller, CommitSha, Issue, Mark, Marker, PullNumber};
use rules::pick::eligibility::belongs_to;
use rules::runner::follow::{Snapshot, Step, next_step};
use rules::runner::outcome::Halt;
use rules::runner::stuck::Hitch;
use rules::runner::wording::Pass;
use rules::runner::{PauseReason, UpdateReason, Work, wording};
use rules::settings::Queue;
use rules::text::Post;

use super::after_merge::Expected;
use super::asking::ask_once;
use super::follow::prepare;
use super::job::{Flow, Git, Job, Stop};
use super::observe::{Observed, observe};
use super::state::OpenPull;
use super::sweep::deletions;
use super::turn::Turn;
use super::verify::Verification;
use crate::engine::merging::{MergeResult, Merging};
use crate::engine::{ForgeSession, IssueLock, LOCK_PATIENCE, Pick};
use crate::error::Result;
use crate::workshop::{NewCommit, Pushed, Refs};

const WAIT_FOR_TURN: SignedDuration = SignedDuration::from_secs(10);
const SHORTEST_PAUSE: SignedDuration = SignedDuration::from_secs(1);
const CHANGED: &str = "it or its base has just changed";

enum Merge {
    Done,
    /// Another runner has the turn.
    NotOurTurn,
    NotNow(&'static str),
    /// So the verify was for nothing.
    BaseMoved,
    /// It may yet happen, so the turn is left to run out.
    Unknown(String),
    /// Branch rules forbid it, or want the branch updated.
    NeedsClaim(Box<Pick>, Work),
}

impl Job<'_> {
    pub async fn merge(&self, pull: &OpenPull) {
        let merged = self.merge_in_turn(pull).await;
        if let Ok(Merge::NeedsClaim(pick, work)) = merged {
            return Box::pin(self.claim_and_work(*pick, &work, Some(pull.clone()))).await;
        }
        self.put_off_next_try(&merged);
        let reason = match merged {
            Ok(Merge::BaseMoved) => return self.note_hitch(Some(pull.number), Hitch::BaseMoved).await,
            Ok(Merge::NotNow(reason)) => reason.to_owned(),
            Ok(Merge::Unknown(reason)) => reason,
            // A person has been asked.
            Ok(_) | Err(Halt::Paused(_)) => return,
            Err(outcome) => outcome.line(),
        };
        self.note_hitch(Some(pull.number), Hitch::Other(&self.public(&reason))).await;
    }

    fn put_off_next_try(&self, merged: &Flow<Merge>) {
        if let Err(Halt::Fault(fault)) = merged {
            self.runner.rest(&self.queue, fault.clone());
        }
        let (number, now) = (self.issue.number, self.env.now());
        let mut state = self.runner.state.borrow_mut();
        match merged {
            // For a list that still shows it as open.
            Ok(Merge::Done) => state.of(&self.queue).cool_briefly(number, "it is merged", now),
            Ok(Merge::NotOurTurn) => state.of(&self.queue).next_merge_at = now + WAIT_FOR_TURN,
            Ok(Merge::NotNow(reason)) => state.of(&self.queue).cool_briefly(number, reason, now),
            Ok(Merge::BaseMoved) => state.of(&self.queue).cool_briefly(number, "its base has just moved", now),
            Ok(Merge::Unknown(reason)) => state.of(&self.queue).cool(number, reason, now),
            Ok(Merge::NeedsClaim(..)) => {}
            Err(outcome) => {
                self.say(&format!("not merged: {}", outcome.line()));
                state.of(&self.queue).cool(number, &outcome.line(), now);
            }
        }
    }

    async fn merge_in_turn(&self, pull: &OpenPull) -> Flow<Merge> {
        let git = self.stop.run(self.git()).await?;
        if self.queue.runner.verify_command.is_empty() {
            return self.merge_if_gate_agrees(&git, pull.number, None).await;
        }
        let before = self.stop.run(git.fetch()).await?;
        let Some(turn) = Turn::take(self, &git, &before.refs).await? else { return Ok(Merge::NotOurTurn) };

        let is_done = Stop::default();
        let verifying = async {
            let verified = self.verify_merged_tree(&git, pull).await;
            is_done.order(Halt::Interrupted("".into()));
            verified
        };
        let renewing = async {
            let pause = || self.env.clock.sleep(turn.time_until_renewal().max(SHORTEST_PAUSE));
            while is_done.unless_ordered(pause()).await.is_ok() {
                let _ = turn.renew_if_due().await;
            }
        };
        let verified = join(verifying, renewing).await.0;
        let merged = match &verified {
            Ok(Some(expected)) => self.merge_if_gate_agrees(&git, pull.number, Some((&turn, expected))).await,
            Ok(None) => Ok(Merge::NotNow(CHANGED)),
            Err(outcome) => Err(outcome.clone()),
        };
        // If anything fails from here on, the turn runs out, and a sweep does the rest.
        match (&merged, verified) {
            (Ok(Merge::Unknown(_)), _) => {}
            (Ok(Merge::Done), Ok(Some(expected))) => {
                // Within the turn, so that no other runner's merge is in it.
                let after = self.stop.unless_ordered(git.fetch()).await;
                let _ = self.end_turn_and_branch(&git, &turn, &before.refs, pull).await;
                if let Ok(Ok(after)) = after {
                    let _ = self.check_merge(&git, &after, &expected).await;
                }
            }
            _ => {
                let _ = self.expect_merge(pull.number, None);
                let _ = git.mirror.push(&[turn.release()]).await;
            }
        }
        merged
    }

    async fn end_turn_and_branch(&self, git: &Git<'_>, turn: &Turn<'_>, refs: &Refs, pull: &OpenPull) -> Result<()> {
        let mut changes = deletions(refs, self.issue.number, &pull.branch);
        changes.push(turn.release());
        if git.mirror.push(&changes).await? != Pushed::Done {
            git.mirror.push(&[turn.release()]).await?;
        }
        Ok(())
    }

    /// `None` for a conflict or a failure, either of which the next look turns into a fix round.
    async fn verify_merged_tree(&self, git: &Git<'_>, pull: &OpenPull) -> Flow<Option<Expected>> {
        let fetched = self.stop.run(git.fetch()).await?;
        let (Some(head), base) = (fetched.refs.branch(&pull.branch).cloned(), fetched.base) else { return Ok(None) };
        let merged = git.mirror.merge(&head, &base).await?;
        if !merged.conflicts.is_empty() {
            return Ok(None);
        }
        self.enter_step("merging");
        let parents = [base.clone(), head.clone()];
        let new = NewCommit { tree: Some(&merged.tree), parents: &parents, message: "Merge", at: self.forge_now() };
        match self.verify(git, &git.mirror.commit(new).await?, &base).await? {
            Verification::Passed(Pass::FirstTime) => {}
            Verification::Passed(Pass::SecondTime) => {
                self.comment_on(pull.number, &wording::flaky(&head), Mark::Flaky { sha: head.clone() }).await?;
            }
            Verification::Failed(failure) => {
                self.check_base(git, &base).await?;
                self.report_failure(pull.number, head, failure.explained().text()).await?;
                return Ok(None);
            }
        }
        let passed = format!("verify_command passes on {} merged into {}", head.short(), base.short());
        self.env.write(|tx| tx.note_decision(&self.issue, &Caller::Runner, "verified", &passed))?;
        Ok(Some(Expected { issue: self.issue.number, pull: pull.number, head, base, tree: merged.tree }))
    }

    async fn report_failure(&self, pull: PullNumber, sha: CommitSha, failure: &str) -> Result<()> {
        self.say("fails together with the base");
        let reason = format!("{pull} fails verify_command together with the base");
        self.env.write(|tx| tx.note_decision(&self.issue, &Caller::Runner, "not merged", &reason))?;
        self.runner.state.borrow_mut().progress_at = self.env.now();
        let text = wording::fails_with_base(&sha, failure, self.session()?.forge().scrubber())?;
        self.comment_on(pull, &text, Mark::FailsWithBase { sha }).await
    }

    async fn comment_on(&self, pull: PullNumber, text: &Post, mark: Mark) -> Result<()> {
        let comment = Change::Comment { on: CommentTarget::Pull(pull), text, marker: &Marker::Pipeline(mark) };
        let lock = IssueLock::take(&self.env, &self.issue, LOCK_PATIENCE).await?;
        self.session()?.outbox(&Caller::Runner).send(&lock, comment, Why::RunnerStep("verify")).await.map(drop)
    }

    /// Verifying takes long, so the gate is asked again. `verified` is `None` where there is no `verify_command`.
    async fn merge_if_gate_agrees(
        &self,
        git: &Git<'_>,
        pull: PullNumber,
        verified: Option<(&Turn<'_>, &Expected)>,
    ) -> Flow<Merge> {
        let session = self.session()?;
        let lock = IssueLock::take(&self.env, &self.issue, LOCK_PATIENCE).await?;
        let Observed::Free { thread, mut snapshot, .. } =
            self.stop.run(observe(&session, &self.queue, &lock, pull)).await?
        else {
            return Ok(Merge::NotNow(CHANGED));
        };
        if let Some((turn, _)) = verified {
            turn.renew_if_due().await?;
        }
        let fetched = self.stop.run(git.fetch()).await?;
        let has_branch = git.add_branch_to(&mut snapshot, &fetched, &self.queue).await?;
        let (true, Step::Merge(permit)) = (has_branch, next_step(&snapshot, &self.queue)) else {
            return Ok(Merge::NotNow(CHANGED));
        };
        let mut time_left = LOCK_PATIENCE;
        if let Some((turn, expected)) = verified {
            let Some(left) = turn.time_left(&fetched.refs).filter(|_| *permit.head() == expected.head) else {
                return Ok(Merge::NotNow(CHANGED));
            };
            if fetched.base != expected.base {
                return Ok(Merge::BaseMoved);
            }
            time_left = left;
            self.expect_merge(pull, Some(expected))?;
        }
        self.stop.check()?;
        let refusal = match session
            .forge()
            .pace()
            .within(time_left, send_merge(&session, &self.queue, &lock, &snapshot, &permit))
            .await
        {
            Ok(MergeResult::Merged) => {
                self.say(&format!("merged {pull}"));
                let mut state = self.runner.state.borrow_mut();
                state.tally.merged += 1;
                state.progress_at = self.env.now();
                return Ok(Merge::Done);
            }
            Ok(MergeResult::Stopped) => return Ok(Merge::NotNow("a person has just stopped it")),
            Ok(MergeResult::Refused(refusal)) => refusal,
            Err(error) if error.uncertain => return Ok(Merge::Unknown(error.message)),
            Err(error) => return Err(error.into()),
        };
        // Whatever the refusal says, somebody else may just have merged it.
        if !session.forge().pull_as_issue(permit.pull()).await?.is_open {
            return Ok(Merge::NotNow("its pull request has just ended"));
        }
        let claim = |lock, work| Ok(Merge::NeedsClaim(Box::new(Pick { lock, thread: *thread, attempts: 0 }), work));
        let is_behind = snapshot.branch.as_ref().is_some_and(|branch| branch.is_behind);
        let need = match after_refusal(&permit, refusal) {
            AfterRefusal::Wait(wait) => return Ok(Merge::NotNow(wait.reason())),
            AfterRefusal::Pause => return claim(lock, Work::Pause(PauseReason::RulesRefuseMerge)),
            AfterRefusal::Prepare(Preparation::UpdateBranch { .. }) if is_behind => {
                return claim(lock, Work::Update(UpdateReason::BranchRule));
            }
            AfterRefusal::Prepare(Preparation::UpdateBranch { .. }) => return Ok(Merge::NotNow(CHANGED)),
            AfterRefusal::Ask(need) => need,
            AfterRefusal::Prepare(preparation) => {
                match prepare(&session, &self.queue, &lock, &snapshot, &preparation).await? {
                    Some(need) => need,
                    None => return Ok(Merge::NotNow(preparation.reason())),
                }
            }
        };
        ask_once(&session, &lock, &snapshot, &need).await?;
        Err(Halt::Paused(need.text().problem.into()))
    }
}

async fn send_merge(
    session: &ForgeSession<'_>,
    queue: &Queue,
    lock: &IssueLock,
    snapshot: &Snapshot,
    permit: &MergePermit,
) -> Result<MergeResult> {
    // The job keeps the settings that it started with, but a merge must not rest on old ones.
    let fresh = session.env.afresh();
    let settings = fresh.settings()?;
    let is_in_queue = |issue: &Issue| {
        let owner = belongs_to(settings, &queue.repo, issue, std::slice::from_ref(&snapshot.me));
        owner == Some(queue) && !issue.has_label(&queue.in_progress_label)
    };
    let merging = Merging {
        lookup: session.lookup(queue),
        outbox: session.outbox(&Caller::Runner),
        lock,
        why: Why::RunnerStep("merge"),
    };
    merging.merge(permit, is_in_queue).await
}
