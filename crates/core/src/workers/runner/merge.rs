//! Merges one pull request, after verifying the very files that the base would then have.

use futures_util::future::join;
use jiff::SignedDuration;
use rules::change::{Change, Why};
use rules::gate::{AfterRefusal, MergePermit, after_refusal};
use rules::model::{Caller, CommitSha, Issue, IssueNumber, Mark, Marker, digest};
use rules::pick::eligibility::belongs_to;
use rules::runner::follow::{RULES_REFUSE_MERGE, Snapshot, Step, next_step};
use rules::runner::outcome::Outcome;

use rules::runner::{Work, branches, wording};

use super::follow::{ask_once, prepare};
use super::job::{Flow, Git, Job, Line, Stop};
use super::observe::{Observed, observe};
use super::sweep::deletions;
use super::turn::Turn;
use crate::engine::merging::{MergeResult, Merging};
use crate::engine::{IssueLock, LOCK_PATIENCE, Pick};
use crate::error::Result;
use crate::workshop::{NewCommit, Pushed, Refs};

const WAIT_FOR_TURN: SignedDuration = SignedDuration::from_secs(10);
/// So that a forge which refuses the merge for a while does not cost a build each time.
const REMEMBER_PASS: SignedDuration = SignedDuration::from_hours(1);
const SHORTEST_PAUSE: SignedDuration = SignedDuration::from_secs(1);
const CHANGED: &str = "it or its base has just changed";

enum Merge {
    Done,
    NotNow(&'static str),
    /// It may yet happen, so the turn is left to run out.
    Unknown(String),
    /// Branch rules forbid it.
    NeedsPause(Box<Pick>),
}

/// The commits whose merge has passed `verify_command`.
struct Verified {
    head: CommitSha,
    base: CommitSha,
}

impl Job<'_> {
    pub async fn merge(&self, pull: IssueNumber) {
        let merged = self.merge_in_turn(pull).await;
        if let Ok(Some(Merge::NeedsPause(pick))) = merged {
            return Box::pin(self.claim_and_work(*pick, &Work::Pause(RULES_REFUSE_MERGE), Some(pull))).await;
        }
        if let Err(Outcome::Fault(fault)) = &merged {
            self.runner.rest(&self.queue, fault.clone());
        }
        let (number, now) = (self.issue.number, self.env.now());
        let mut state = self.runner.state.borrow_mut();
        match merged {
            Ok(Some(Merge::Done)) => {
                (state.tally.merged, state.progress_at) = (state.tally.merged + 1, now);
                self.say(&format!("merged {pull}"));
                // For a list that still shows it as open.
                state.of(&self.queue).cool_briefly(number, "it is merged", now);
            }
            Ok(None) => state.of(&self.queue).next_merge_at = now + WAIT_FOR_TURN,
            Ok(Some(Merge::NotNow(reason))) => state.of(&self.queue).cool_briefly(number, reason, now),
            Ok(Some(Merge::Unknown(reason))) => state.of(&self.queue).cool(number, &reason, now),
            Ok(Some(Merge::NeedsPause(_))) => {}
            Err(outcome) => {
                self.say(&format!("not merged: {}", outcome.reason()));
                state.of(&self.queue).cool(number, &outcome.reason(), now);
            }
        }
    }

    /// `None` if another runner has the turn.
    async fn merge_in_turn(&self, pull: IssueNumber) -> Flow<Option<Merge>> {
        if self.queue.runner.verify_command.is_empty() {
            return Ok(Some(self.merge_if_gate_agrees(pull, None).await?));
        }
        let git = self.stop.unless_ordered(self.git()).await??;
        let before = self.stop.unless_ordered(git.fetch()).await??;
        let Some(turn) = Turn::take(self, &git, &before.refs).await? else { return Ok(None) };

        let is_done = Stop::default();
        let verifying = async {
            let verified = self.verify_merged_tree(&git, pull).await;
            is_done.order(Outcome::Interrupted(String::new()));
            verified
        };
        let renewing = async {
            let pause = || self.env.clock.sleep(turn.time_until_renewal().max(SHORTEST_PAUSE));
            while is_done.unless_ordered(pause()).await.is_ok() {
                let _ = turn.renew_if_due().await;
            }
        };
        let merged = match join(verifying, renewing).await.0 {
            Ok(Some(verified)) => self.merge_if_gate_agrees(pull, Some((&git, &turn, &verified))).await,
            Ok(None) => Ok(Merge::NotNow(CHANGED)),
            Err(outcome) => Err(outcome),
        };
        if !matches!(merged, Ok(Merge::Unknown(_))) {
            let merged_refs = if matches!(merged, Ok(Merge::Done)) { Some(&before.refs) } else { None };
            // If this fails, the turn runs out, and a sweep deletes the branch.
            let _ = self.end_turn(&git, &turn, merged_refs).await;
        }
        merged.map(Some)
    }

    /// With `merged_refs`, the issue's branches go in the same push.
    async fn end_turn(&self, git: &Git<'_>, turn: &Turn<'_>, merged_refs: Option<&Refs>) -> Result<()> {
        if let Some(refs) = merged_refs {
            let mut changes = deletions(refs, &branches::of_issue(&self.queue, self.issue.number));
            changes.push(turn.release());
            if git.mirror.push(&changes).await? == Pushed::Done {
                return Ok(());
            }
        }
        git.mirror.push(&[turn.release()]).await.map(drop)
    }

    /// Always in a fresh checkout, since the agent's own may have passed thanks to files that git ignores. `None` for
    /// a conflict or a failure, either of which the next look turns into a fix round.
    async fn verify_merged_tree(&self, git: &Git<'_>, pull: IssueNumber) -> Flow<Option<Verified>> {
        let fetched = self.stop.unless_ordered(git.fetch()).await??;
        let Some(head) = fetched.refs.branch(&branches::of_issue(&self.queue, self.issue.number)).cloned() else {
            return Ok(None);
        };
        let merged = git.mirror.merge(&head, &fetched.base).await?;
        if !merged.conflicts.is_empty() {
            return Ok(None);
        }
        let settings = &self.queue.runner;
        let memo = digest(&["verified", &merged.tree.0, &settings.setup_command, &settings.verify_command]);
        if self.env.read(|tx| tx.cached::<bool>(&memo))?.is_none() {
            self.enter_step("merging");
            let parents = [fetched.base.clone(), head.clone()];
            let new = NewCommit { tree: Some(&merged.tree), parents: &parents, message: "Merge", at: self.forge_now() };
            if let Some(failure) = self.try_out(git, &git.mirror.commit(new).await?).await? {
                self.check_base(git, &fetched.base).await?;
                self.report_failure(pull, head, &failure.explained()).await?;
                return Ok(None);
            }
            let passed = format!("verify_command passes on {} merged into {}", head.short(), fetched.base.short());
            self.env.write(|tx| {
                tx.note_decision(&self.issue, &Caller::Runner, "verified", &passed)?;
                tx.cache(&memo, &true, tx.now + REMEMBER_PASS)
            })?;
        }
        Ok(Some(Verified { head, base: fetched.base }))
    }

    async fn report_failure(&self, pull: IssueNumber, sha: CommitSha, failure: &str) -> Result<()> {
        self.say("fails together with the base");
        let reason = format!("{pull} fails verify_command together with the base");
        self.env.write(|tx| tx.note_decision(&self.issue, &Caller::Runner, "not merged", &reason))?;
        self.runner.state.borrow_mut().progress_at = self.env.now();
        let line = self.line()?;
        let text = wording::fails_with_base(&sha, failure, line.forge().scrubber())?;
        let comment = Change::Comment { on: pull, text: &text, marker: &Marker::Pipeline(Mark::FailsWithBase { sha }) };
        let lock = IssueLock::take(&self.env, &self.issue, LOCK_PATIENCE).await?;
        line.outbox().send(&lock, comment, Why::RunnerStep("verify")).await.map(drop)
    }

    /// Verifying takes long, so the gate is asked again.
    async fn merge_if_gate_agrees(
        &self,
        pull: IssueNumber,
        verified: Option<(&Git<'_>, &Turn<'_>, &Verified)>,
    ) -> Flow<Merge> {
        let line = self.line()?;
        let lock = IssueLock::take(&self.env, &self.issue, LOCK_PATIENCE).await?;
        let Observed::Free { thread, snapshot, .. } = self.stop.unless_ordered(observe(&line, &lock, pull)).await??
        else {
            return Ok(Merge::NotNow(CHANGED));
        };
        let Step::Merge(permit) = next_step(&snapshot, &self.queue) else { return Ok(Merge::NotNow(CHANGED)) };
        let mut time_left = LOCK_PATIENCE;
        if let Some((git, turn, verified)) = verified {
            turn.renew_if_due().await?;
            let fetched = git.fetch().await?;
            let is_unchanged = *permit.head() == verified.head && fetched.base == verified.base;
            let Some(left) = turn.time_left(&fetched.refs).filter(|_| is_unchanged) else {
                return Ok(Merge::NotNow(CHANGED));
            };
            time_left = left;
        }
        self.stop.check()?;
        let refusal = match line.forge().pace().within(time_left, send_merge(&line, &lock, &snapshot, &permit)).await {
            Ok(MergeResult::Merged) => return Ok(Merge::Done),
            Ok(MergeResult::Stopped) => return Ok(Merge::NotNow("a person has just stopped it")),
            Ok(MergeResult::Refused(refusal)) => refusal,
            Err(error) if error.uncertain => return Ok(Merge::Unknown(error.message)),
            Err(error) => return Err(error.into()),
        };
        // Whatever the refusal says, somebody else may just have merged it.
        if !line.forge().issue(permit.pull()).await?.is_open {
            return Ok(Merge::NotNow("its pull request has just ended"));
        }
        let need = match after_refusal(&permit, refusal) {
            AfterRefusal::Wait(wait) => return Ok(Merge::NotNow(wait.reason())),
            AfterRefusal::Pause => return Ok(Merge::NeedsPause(Box::new(Pick { lock, thread: *thread, attempts: 0 }))),
            AfterRefusal::Ask(need) => need,
            AfterRefusal::Prepare(preparation) => match prepare(&line, &lock, &snapshot, &preparation).await? {
                Some(need) => need,
                None => return Ok(Merge::NotNow(preparation.reason())),
            },
        };
        ask_once(&line, &lock, &snapshot, &need).await?;
        Err(Outcome::Paused(need.text().problem.into()))
    }
}

async fn send_merge(
    line: &Line<'_>,
    lock: &IssueLock,
    snapshot: &Snapshot,
    permit: &MergePermit,
) -> Result<MergeResult> {
    // The job keeps the settings that it started with, but a merge must not rest on old ones.
    let fresh = line.env.afresh();
    let settings = fresh.settings()?;
    let is_in_queue = |issue: &Issue| {
        let owner = belongs_to(settings, &line.queue.repo, issue, std::slice::from_ref(&snapshot.me));
        owner == Some(line.queue) && !issue.has_label(&line.queue.in_progress_label)
    };
    let merging = Merging { lookup: line.lookup(), outbox: line.outbox(), lock, why: Why::RunnerStep("merge") };
    merging.merge(permit, is_in_queue).await
}
