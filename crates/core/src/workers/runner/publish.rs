//! Takes verified work to the forge: one commit, and a new pull request or a comment on the open one.

use rules::change::{Applied, Change, NewPull};
use rules::model::{CommitSha, Mark, Marker, PullNumber, PullState};
use rules::runner::follow::digest_of_checks;
use rules::runner::history::CommitKind;
use rules::runner::outcome::{Halt, InReview};
use rules::runner::wording::Pass;
use rules::runner::{FixReason, UpdateReason, Work, branches, wording};
use rules::text;

use super::claimed::Claimed;
use super::note::FinishedWork;
use super::pushing::onto_branch;
use super::stop::Flow;
use super::write::{End, Writing};
use crate::error::{Error, Result};
use crate::workshop::{Pushed, RefChange, Refs, Tree, ref_of};

impl Writing<'_> {
    /// Commits the verified `tree`, pushes it to the issue's branch, and opens a pull request or comments on the open
    /// one. Returns [`End::Outdated`] if a push by somebody else means that the work needs a new start.
    pub async fn publish(&self, tree: &Tree, pass: Pass) -> Flow<End> {
        let job = self.claimed.job;
        let pull = self.claimed.pull();
        let git = self.git;
        let start = &self.note.start;
        job.enter_step("publish");
        let fetched = job.with_retries(async || git.fetch().await).await?;
        job.with_retries(async || self.claimed.check_claim().await.map(drop)).await?;
        if let Some(pull) = pull {
            let status =
                job.with_retries(async || job.session()?.forge().pull_status(&job.queue.repo.pull(pull)).await).await?;
            if status.state != PullState::Open {
                return Err(Halt::Interrupted(wording::PULL_CHANGED.into()));
            }
        }
        if fetched.refs.branch(&start.branch) != start.branch_head.as_ref()
            || start.is_undermined(git, &fetched).await?
        {
            return Ok(End::Outdated);
        }

        // Only now, since the gate takes the commit's date for the time of the push.
        let commit = self.commit(tree).await?;
        let mut changes =
            onto_branch(self.claimed.issue.number, start, &fetched.refs, commit.clone(), CommitKind::Published);
        let record = self.move_finished_record(&fetched.refs, &commit).await?;
        changes.extend(record.clone());
        let verified = wording::verified(&job.public(&job.queue.runner.verify_command), pass);
        let push = async || match job.push_work(git, &changes).await? {
            // An earlier try may have landed, and lost its answer.
            Pushed::Moved if git.fetch().await?.refs.branch(&start.branch) == Some(&commit) => Ok(Pushed::Done),
            pushed => Ok(pushed),
        };
        let in_review = match (job.with_retries(push).await?, pull) {
            (Pushed::Done, Some(pull)) => self.report_push(pull, &commit, &verified).await?,
            (Pushed::Done, None) => self.open_pull(&verified).await?,
            (Pushed::Moved, _) => return Ok(End::Outdated),
            // A forge refuses a branch for being behind, when a workflow has changed on the base.
            (Pushed::Refused(_), _) if fetched.base != start.base => return Ok(End::Outdated),
            (Pushed::Refused(said), _) => return Err(Halt::Paused(job.explain_refusal(git, &said).await?)),
        };
        if let Some(RefChange::Advance { name, to }) = record {
            // If this fails, the record goes with the branch.
            _ = git.mirror.push(&[RefChange::Delete { name, at: to }]).await;
        }
        Ok(End::InReview(in_review))
    }

    /// Prepares the ref change that points the record of finished work at `commit`, if this claim found the work
    /// finished on the forge. Otherwise the change deletes any old record. Such work has no workspace to say that it is
    /// finished, so its record must last until the pull request reports the push, or a crash in between would cost an
    /// agent's run.
    async fn move_finished_record(&self, refs: &Refs, commit: &CommitSha) -> Result<Option<RefChange>> {
        let work = self
            .was_finished_before()
            .then(|| FinishedWork { commit: commit.clone(), finished: self.finished(self.summary()) });
        self.claimed.job.record_finished_work(self.git, refs, self.note.issue, work).await
    }

    /// Makes the commit that publishes `tree`, without pushing it. A new one is needed even if an earlier attempt saved
    /// the same files, since that commit is marked as unverified.
    pub async fn commit(&self, tree: &Tree) -> Result<CommitSha> {
        let note = &self.note;
        let at = self.claimed.job.forge_now();
        note.start.commit_for_branch(self.git, tree, &note.title, CommitKind::Published, at).await
    }

    /// Opens the pull request, with the agent's summary, the `verified` sentence and the cost so far.
    async fn open_pull(&self, verified: &str) -> Flow<InReview> {
        let job = self.claimed.job;
        let issue = self.note.issue;
        let bill = job.env.read(|tx| tx.bill(&self.claimed.issue))?;
        let summary = self.summary();
        let new = NewPull {
            branch: &self.note.start.branch,
            base: &self.git.base_branch,
            title: &self.note.title,
            text: &wording::pull_body(&summary, issue, verified, bill, job.session()?.forge().scrubber())?,
            marker: &Marker::Pipeline(Mark::Opened { issue }),
        };
        let Applied::Pull(pull) = self.claimed.send(Change::OpenPull(new), "publish").await? else {
            return Err(Error::unreadable("the forge did not show the pull request that it took").into());
        };
        Ok(in_review(pull, &summary))
    }

    /// Comments on the pull request that `commit` was pushed. The marker says whether it ends a fix round or is an
    /// update that needed no agent.
    async fn report_push(&self, pull: PullNumber, commit: &CommitSha, verified: &str) -> Flow<InReview> {
        let Claimed { job, work, .. } = self.claimed;
        let from = self.note.start.parents[0].clone();
        let (summary, mark) = match work {
            _ if !self.messages.is_empty() => (self.summary(), self.end_of_round(commit.clone(), None)),
            Work::Update(UpdateReason::BranchRule) => (wording::update(work).into(), Mark::BranchUpdated { from }),
            _ => (wording::update(work).into(), Mark::BaseMerged { from, to: commit.clone() }),
        };
        let text = wording::pushed(&summary, commit, verified, job.session()?.forge().scrubber())?;
        self.claimed.comment_on(pull, &text, mark).await?;
        Ok(in_review(pull, &summary))
    }

    /// Ends a fix round in which the agent changed nothing: deletes any draft, and posts the agent's message on the
    /// pull request.
    pub async fn answer_with_no_change(&self) -> Flow<InReview> {
        let Claimed { job, work, .. } = self.claimed;
        let Some(pull) = self.claimed.pull() else { unreachable!("only a fix round is answered") };
        let no_fix_for =
            if let Work::Fix(FixReason::Checks(names)) = work { Some(digest_of_checks(names)) } else { None };
        job.with_retries(async || self.drop_draft().await).await?;
        let summary = self.summary();
        let text = wording::pushed_nothing(&summary, job.session()?.forge().scrubber())?;
        self.claimed.comment_on(pull, &text, self.end_of_round(self.note.start.parents[0].clone(), no_fix_for)).await?;
        Ok(in_review(pull, &summary))
    }

    /// Deletes the draft branch that this work started from, if any. The agent has undone its changes, and a later
    /// round must not bring them back.
    async fn drop_draft(&self) -> Result<()> {
        let start = &self.note.start;
        let Some(at) = start.draft.clone() else { return Ok(()) };
        self.git
            .mirror
            .push(&[RefChange::Delete { name: ref_of(&branches::draft_of(&start.branch)), at }])
            .await
            .map(drop)
    }

    /// The mark that records a finished fix round, with `sha` as the head. `no_fix_for` is the digest of the failed
    /// checks for which the agent found nothing to change.
    fn end_of_round(&self, sha: CommitSha, no_fix_for: Option<String>) -> Mark {
        let work = self.claimed.work;
        let conflict = match work {
            Work::Fix(FixReason::Conflict) => true,
            Work::Update(_) => !self.note.start.conflicts.is_empty(),
            _ => false,
        };
        Mark::Answered { sha, up_to: work.remarks().last().map(|remark| remark.at.as_second()), conflict, no_fix_for }
    }
}

/// The result for the handoff, with only the first paragraph of `summary`. The whole summary is on the pull request.
fn in_review(pull: PullNumber, summary: &str) -> InReview {
    InReview { pull, summary: text::clip(summary.split("\n\n").next().unwrap_or_default(), 500) }
}
