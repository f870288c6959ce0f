//! Merges one pull request, after verifying the very files that the base would then have.

use jiff::SignedDuration;
use rules::change::{Change, CommentTarget, Refusal, Why};
use rules::gate::{AfterRefusal, MergePermit, Preparation, after_refusal};
use rules::model::{Caller, CommitSha, FullIssue, IssueKey, Mark, Marker};
use rules::pick::eligibility::belongs_to;
use rules::proof;
use rules::proof::base_log::OurMerge;
use rules::runner::description::landing;
use rules::runner::follow::{Snapshot, Step, next_step};
use rules::runner::open_pull::OpenPull;
use rules::runner::scheduler::MergeEnd;
use rules::runner::stuck::Hitch;
use rules::runner::wording::Pass;
use rules::runner::{PauseReason, UpdateReason, Work, wording};
use rules::settings::{Author, Queue};
use rules::text::Post;
use tokio_util::sync::CancellationToken;

use super::after_merge::{Expected, MergeChecker};
use super::asking::ask_once;
use super::base_log::Written;
use super::follow::prepare;
use super::git::{Fetched, Git};
use super::job::Job;
use super::merge_lock::MergeLock;
use super::observe::{Observed, observe};
use super::stop::Flow;
use super::sweep::deletions;
use super::verify::{BasePass, Verification};
use super::warm::Builder;
use crate::engine::merging::{self, Merging};
use crate::engine::{ForgeSession, IssueLock, LOCK_PATIENCE, Pick};
use crate::error::Result;
use crate::lookup::read_thread;
use crate::workshop::{NewCommit, Pushed, Refs};

const SHORTEST_PAUSE: SignedDuration = SignedDuration::from_secs(1);
const CHANGED: MergeEnd = MergeEnd::NotNow("it or its base has just changed");

/// A job that merges an issue's pull request.
pub struct Merge<'m> {
    pub job: &'m Job<'m>,
    pub issue: &'m IssueKey,
    pub pull: &'m OpenPull,
}

/// How a try at a merge has turned out.
pub enum MergeResult {
    Ended(MergeEnd),
    /// Branch rules forbid the merge, or want the branch updated. The same job goes on to do that under a claim.
    NeedsClaim(Box<Pick>, Work),
}

/// The result of verifying a pull request together with its base.
enum Trial {
    Passed(Expected),
    /// There is nothing to merge now, for this reason.
    Ended(MergeEnd),
}

impl From<MergeEnd> for MergeResult {
    fn from(end: MergeEnd) -> Self {
        Self::Ended(end)
    }
}

impl Merge<'_> {
    /// Tries the merge, and counts the try if it got nowhere.
    pub async fn run(&self) -> MergeResult {
        let job = self.job;
        let result = self.try_merge().await.unwrap_or_else(|halt| MergeEnd::Halted(halt).into());
        let MergeResult::Ended(end) = &result else { return result };
        let reason = match end {
            MergeEnd::Merged { .. } | MergeEnd::Queued | MergeEnd::LockTaken | MergeEnd::FailsWithBase => {
                return result;
            }
            MergeEnd::AskedPerson(problem) => {
                job.say(&format!("not merged: {problem}"));
                return result;
            }
            MergeEnd::BaseMoved => {
                job.note_hitch(Some(self.pull.number), Hitch::BaseMoved).await;
                return result;
            }
            MergeEnd::NotNow(reason) => (*reason).to_owned(),
            MergeEnd::Unknown(reason) => reason.clone(),
            MergeEnd::Halted(halt) => {
                job.say(&format!("not merged: {}", halt.line()));
                halt.line()
            }
        };
        job.note_hitch(Some(self.pull.number), Hitch::Other(&job.public(&reason))).await;
        result
    }

    /// Takes the merge lock, verifies, merges, and checks the result. With no `verify_command` it only merges.
    async fn try_merge(&self) -> Flow<MergeResult> {
        let job = self.job;
        let git = job.stop.run(job.git()).await?;
        if job.queue.runner.verify_command.is_empty() {
            return self.merge_if_gate_agrees(&git, None).await;
        }
        let before = job.stop.run(git.fetch()).await?;
        let Some(lock) = MergeLock::take(job, &git, self.issue.number, &before.refs).await? else {
            return Ok(MergeEnd::LockTaken.into());
        };
        let mut checker = MergeChecker::new(job, &git);
        let result = match self.verify_while_renewing(&git, &lock).await {
            Ok(Trial::Passed(expected)) => {
                let result = self.merge_if_gate_agrees(&git, Some((&lock, &expected))).await;
                // If anything fails from here on, the lock runs out, and a sweep does the rest.
                if let Ok(MergeResult::Ended(MergeEnd::Merged { .. })) = result {
                    // It is fetched under the lock, so that no other runner's merge is in it.
                    let after = job.stop.run(git.fetch()).await;
                    let _ = self.release_lock_and_delete_branch(&git, &lock, &before.refs).await;
                    if let Ok(after) = after {
                        let _ = checker.check(&after, &expected).await;
                        if let Ok(builder) = Builder::new(job, &git, &after.base).await {
                            let _ = Box::pin(builder.copy_ahead()).await;
                        }
                    }
                    return Ok(MergeEnd::Merged { broken_base: checker.broken_base }.into());
                }
                result
            }
            Ok(Trial::Ended(end)) => Ok(end.into()),
            Err(halt) => Err(halt),
        };
        // A merge whose answer was lost may yet happen, so the lock is then left to run out.
        if !matches!(result, Ok(MergeResult::Ended(MergeEnd::Unknown(_)))) {
            // A merge queue may put other changes first, so a sweep checks what it has merged.
            if !matches!(result, Ok(MergeResult::Ended(MergeEnd::Queued))) {
                let _ = checker.forget(self.pull.number);
            }
            let _ = git.push(&[lock.release()]).await;
        }
        result
    }

    /// [`Self::verify_merged_tree`], with the merge lock renewed for as long as that takes.
    async fn verify_while_renewing(&self, git: &Git<'_>, lock: &MergeLock<'_>) -> Flow<Trial> {
        let is_done = CancellationToken::new();
        let verifying = async {
            let trial = self.verify_merged_tree(git).await;
            is_done.cancel();
            trial
        };
        let renewing = async {
            let pause = || self.job.env.clock.sleep(lock.time_until_renewal().max(SHORTEST_PAUSE));
            while is_done.run_until_cancelled(pause()).await.is_some() {
                let _ = lock.renew_if_due().await;
            }
        };
        tokio::join!(biased; verifying, renewing).0
    }

    async fn release_lock_and_delete_branch(&self, git: &Git<'_>, lock: &MergeLock<'_>, refs: &Refs) -> Result<()> {
        let mut changes = deletions(refs, self.issue.number, &self.pull.branch);
        changes.push(lock.release());
        if git.push(&changes).await? != Pushed::Done {
            git.push(&[lock.release()]).await?;
        }
        Ok(())
    }

    /// Verifies the files that the base would have after the merge. The next poll turns a conflict or a failure into a
    /// fix round.
    async fn verify_merged_tree(&self, git: &Git<'_>) -> Flow<Trial> {
        let job = self.job;
        let fetched = job.stop.run(git.fetch()).await?;
        let base = fetched.base;
        let Some(head) = fetched.refs.branch(&self.pull.branch).cloned() else { return Ok(Trial::Ended(CHANGED)) };
        let merged = git.mirror.merge(&head, &base).await?;
        if !merged.conflicts.is_empty() {
            return Ok(Trial::Ended(CHANGED));
        }
        job.enter_step("merging");
        let parents = [base.clone(), head.clone()];
        let new = NewCommit { tree: Some(&merged.tree), parents: &parents, message: "Merge", at: job.forge_now() };
        let commit = git.mirror.commit(new).await?;
        let verify = async || {
            let verification = job.verify(git, &commit, &base).await?;
            if self.pull.rests_on_old_tests(&job.queue)
                && matches!(verification, Verification::Passed(_))
                && !git.mirror.contains(&head, &base).await?
                && let failed @ Verification::Failed(_) = job.verify_with_tests_of(git, &base, &commit).await?
            {
                return Flow::Ok(failed);
            }
            Ok(verification)
        };
        let mut verification = Box::pin(verify()).await?;
        if let Verification::Failed(failure) = &verification
            && !self.pull.is_base_fix
            && !self.pull.is_revert
            && job.check_base(git, &base).await? == BasePass::FromNothing
            && failure.seed.is_some()
        {
            verification = Box::pin(verify()).await?;
        }
        match verification {
            Verification::Passed(Pass::FirstTime) => {}
            Verification::Passed(Pass::SecondTime) => {
                self.comment(&wording::flaky(&head), Mark::Flaky { sha: head.clone() }).await?;
            }
            Verification::Failed(failure) => {
                self.report_failure(head, failure.explained().text()).await?;
                return Ok(Trial::Ended(MergeEnd::FailsWithBase));
            }
        }
        let passed = format!("verify_command passes on {} merged into {}", head.short(), base.short());
        job.env.write(|tx| tx.note_decision(self.issue, &Caller::Runner, "verified", &passed))?;
        Ok(Trial::Passed(Expected { issue: self.issue.number, pull: self.pull.number, head, base, tree: merged.tree }))
    }

    /// Says on the pull request that its head `sha` fails together with the base. That comment's marker starts a fix
    /// round.
    async fn report_failure(&self, sha: CommitSha, failure: &str) -> Result<()> {
        let job = self.job;
        job.say("fails together with the base");
        let reason = format!("{} fails verify_command together with the base", self.pull.number);
        job.env.write(|tx| tx.note_decision(self.issue, &Caller::Runner, "not merged", &reason))?;
        let text = wording::fails_with_base(&sha, failure, job.session()?.forge().scrubber())?;
        self.comment(&text, Mark::FailsWithBase { sha }).await
    }

    /// Posts a comment on the pull request.
    async fn comment(&self, text: &Post, mark: Mark) -> Result<()> {
        let comment =
            Change::Comment { on: CommentTarget::Pull(self.pull.number), text, marker: &Marker::Pipeline(mark) };
        let lock = IssueLock::take(&self.job.env, self.issue, LOCK_PATIENCE).await?;
        self.job.session()?.outbox(&Caller::Runner).send(&lock, comment, Why::RunnerStep("verify")).await.map(drop)
    }

    /// Asks the gate again, since verifying takes long, and merges if it agrees and the verified commits are still the
    /// head and the base. `verified` is `None` where there is no `verify_command`.
    async fn merge_if_gate_agrees(
        &self,
        git: &Git<'_>,
        verified: Option<(&MergeLock<'_>, &Expected)>,
    ) -> Flow<MergeResult> {
        let job = self.job;
        let session = job.session()?;
        let watched = job.stop.run(async {
            let mut fetched = git.fetch().await?;
            job.watch_base(git, &mut fetched, &self.pull.checks).await.map(|_| fetched.base)
        });
        let watched_base = Box::pin(watched).await?;
        let lock = IssueLock::take(&job.env, self.issue, LOCK_PATIENCE).await?;
        let observed = job.stop.run(observe(&session, &job.queue, &lock, self.pull.number)).await?;
        let Observed::Free { thread, mut snapshot, .. } = observed else { return Ok(CHANGED.into()) };
        if let Some((merge_lock, _)) = verified {
            merge_lock.renew_if_due().await?;
        }
        let mut fetched = job.stop.run(git.fetch()).await?;
        let has_branch = git.add_branch_to(&mut snapshot, &fetched, &job.queue).await?;
        let (true, Step::Merge(permit)) = (has_branch, next_step(&snapshot, &job.queue)) else {
            return Ok(CHANGED.into());
        };
        if verified.is_some_and(|(_, expected)| *permit.head() != expected.head) {
            return Ok(CHANGED.into());
        }
        if fetched.base != watched_base || verified.is_some_and(|(_, expected)| fetched.base != expected.base) {
            return Ok(MergeEnd::BaseMoved.into());
        }
        if job.stop.run(self.record(git, &mut fetched, &snapshot, &permit)).await? == Written::Outdated {
            return Ok(CHANGED.into());
        }
        let mut time_left = LOCK_PATIENCE;
        if let Some((merge_lock, expected)) = verified {
            let Some(left) = merge_lock.time_left(&fetched.refs) else { return Ok(CHANGED.into()) };
            time_left = left;
            MergeChecker::new(job, git).expect(expected)?;
        }
        job.stop.check()?;
        let permit = with_landing(permit, &snapshot, &job.queue, &git.author);
        let sending = send_merge(&session, &job.queue, &lock, &snapshot, &permit);
        let end = match session.forge().pace().within(time_left, sending).await {
            Ok(merging::MergeResult::Merged) => {
                job.say(&format!("merged {}", self.pull.number));
                drop(lock);
                self.confirm(git, &mut fetched).await;
                self.say_if_merged_alone(&snapshot, &permit).await;
                MergeEnd::Merged { broken_base: None }
            }
            Ok(merging::MergeResult::Queued) => {
                job.say(&format!("{} has joined the merge queue", self.pull.number));
                MergeEnd::Queued
            }
            Ok(merging::MergeResult::Stopped) => MergeEnd::NotNow("a person has just written, or has stopped it"),
            Ok(merging::MergeResult::Refused(refusal)) => {
                let pick = Pick { lock, thread: *thread, attempts: 0 };
                return self.after_refusal(&session, pick, &snapshot, &permit, refusal).await;
            }
            Err(error) if error.uncertain => MergeEnd::Unknown(error.message),
            Err(error) => return Err(error.into()),
        };
        Ok(end.into())
    }

    /// Writes the merge into the base's log before it is sent. Only such a merge is ever reverted.
    async fn record(
        &self,
        git: &Git<'_>,
        fetched: &mut Fetched,
        snapshot: &Snapshot,
        permit: &MergePermit,
    ) -> Result<Written> {
        let job = self.job;
        let mut log = git.base_log(fetched).await?;
        log.add_checks(&self.pull.checks, self.issue.number);
        log.add_merge(OurMerge {
            queue: job.queue.name.clone(),
            issue: self.issue.number,
            pull: self.pull.number,
            head: permit.head().clone(),
            base: fetched.base.clone(),
            tree: git.mirror.merge(permit.head(), &fetched.base).await?.tree.0,
            at: job.forge_now(),
            by: snapshot.me.clone(),
            approved_by: permit.approved_by().cloned(),
            is_revert: self.pull.is_revert,
            is_confirmed: false,
            is_undone: false,
        });
        git.write_base_log(&mut fetched.refs, &log, job.forge_now()).await
    }

    /// Writes into the log that the forge has taken our request. If that fails, a person is asked in place of a revert.
    async fn confirm(&self, git: &Git<'_>, fetched: &mut Fetched) {
        let confirming = git.change_base_log(fetched, self.job.forge_now(), async |_, log| {
            log.confirm(self.pull.number);
            Ok(true)
        });
        let _ = self.job.stop.run(confirming).await;
    }

    /// The comment is for people and the report. No decision rests on it, so a failure is only a warning.
    async fn say_if_merged_alone(&self, snapshot: &Snapshot, permit: &MergePermit) {
        if permit.approved_by().is_some() {
            return;
        }
        let text = proof::wording::merged_alone(permit.head(), snapshot.proof.reviewer(self.job.queue.gate.review));
        if let Err(error) = self.comment(&text, Mark::MergedAlone { sha: permit.head().clone() }).await {
            self.job.env.warn(format!("{} does not say that it was merged with no person: {error}", self.pull.number));
        }
    }

    /// Does what the gate says after the forge has refused the merge: waits, prepares, asks a person, or hands `pick`
    /// on for a claim.
    async fn after_refusal(
        &self,
        session: &ForgeSession<'_>,
        pick: Pick,
        snapshot: &Snapshot,
        permit: &MergePermit,
        refusal: Refusal,
    ) -> Flow<MergeResult> {
        // Whatever the refusal says, somebody else may just have merged it.
        if !session.forge().pull_as_issue(permit.pull()).await?.is_open {
            return Ok(MergeEnd::NotNow("its pull request has just ended").into());
        }
        let is_behind = snapshot.branch.as_ref().is_some_and(|branch| branch.is_behind);
        let need = match after_refusal(permit, refusal) {
            AfterRefusal::Wait(wait) => return Ok(MergeEnd::NotNow(wait.reason()).into()),
            AfterRefusal::Pause => {
                return Ok(MergeResult::NeedsClaim(Box::new(pick), Work::Pause(PauseReason::RulesRefuseMerge)));
            }
            AfterRefusal::Prepare(Preparation::UpdateBranch { .. }) if is_behind => {
                return Ok(MergeResult::NeedsClaim(Box::new(pick), Work::Update(UpdateReason::BranchRule)));
            }
            AfterRefusal::Prepare(Preparation::UpdateBranch { .. }) => return Ok(CHANGED.into()),
            AfterRefusal::Ask(need) => need,
            AfterRefusal::Prepare(preparation) => {
                match prepare(session, &self.job.queue, &pick.lock, snapshot, &preparation).await? {
                    Some(need) => need,
                    None => return Ok(MergeEnd::NotNow(preparation.reason()).into()),
                }
            }
        };
        ask_once(session, &self.job.queue, &pick.lock, snapshot, &need).await?;
        Ok(MergeEnd::AskedPerson(need.text().problem).into())
    }
}

/// Adds the message for the base's history, which is made from the pull request's title and description.
fn with_landing(permit: MergePermit, snapshot: &Snapshot, queue: &Queue, author: &Author) -> MergePermit {
    let Some(pull) = snapshot.conversation.pull(snapshot.pull.number()) else { return permit };
    let has_persons_commit = snapshot.branch.as_ref().is_none_or(|branch| !branch.may_be_replaced);
    let mut landing = landing(pull, &queue.repo, snapshot.issue.number, has_persons_commit);
    landing.body = landing.body.map(|body| author.signed_off(&body));
    permit.with_landing(landing)
}

/// Asks the forge to merge, unless the issue has left the queue or has been claimed meanwhile, or somebody has written.
async fn send_merge(
    session: &ForgeSession<'_>,
    queue: &Queue,
    lock: &IssueLock,
    snapshot: &Snapshot,
    permit: &MergePermit,
) -> Result<merging::MergeResult> {
    // The job keeps the settings that it started with, but a merge must not rest on old ones.
    let fresh = session.env.afresh();
    let settings = fresh.settings()?;
    // The gate's facts have taken many requests and a fetch.
    let number = snapshot.pull.number();
    let thread = read_thread(session.forge(), lock.issue()).await?;
    let latest = session.lookup(queue).conversation(&thread, Some(number)).await?;
    if !latest.says_the_same_as(&snapshot.conversation) {
        return Ok(merging::MergeResult::Stopped);
    }
    let may_go_on = |issue: &FullIssue, pull: &FullIssue| {
        let owner = belongs_to(settings, &queue.repo, issue, std::slice::from_ref(&snapshot.me));
        owner == Some(queue)
            && !issue.has_label(&queue.in_progress_label)
            && snapshot.conversation.shows_no_more(issue, pull)
    };
    let merging = Merging {
        lookup: session.lookup(queue),
        outbox: session.outbox(&Caller::Runner),
        lock,
        why: Why::RunnerStep("merge"),
    };
    merging.merge(permit, may_go_on).await
}
