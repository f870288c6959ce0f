//! Opens the revert of an issue's merge, with no agent, and gives the next agent the reverted work to start from.

use rules::change::{Applied, Change, NewPull};
use rules::conversation::Conversation;
use rules::model::{CommitSha, PullNumber, RoundRecord};
use rules::proof::pull_checks::PullChecks;
use rules::proof::revert::{self, Broke};
use rules::proof::wording;
use rules::runner::description::{Description, commit_message};
use rules::runner::history::{CommitKind, Stamp, UNFINISHED};
use rules::runner::message::Scope;
use rules::runner::open_pull::OpenPull;
use rules::runner::outcome::{Halt, InReview};
use rules::runner::wording::{BRANCH_MOVED, title, verified};

use super::claimed::Claimed;
use super::git::{Fetched, Git};
use super::stop::Flow;
use super::sweep::{deletions, remove_branch_if_merged};
use super::verify::Verification;
use crate::error::{Error, Result};
use crate::workshop::{Merged, NewCommit, Pushed, RefChange, Tree, ref_of};

impl Git<'_> {
    /// The base's files with the change from `before` to `after` undone.
    pub async fn without_merge(&self, before: &CommitSha, after: &CommitSha, base: &CommitSha) -> Result<Merged> {
        let [before, after, base] = self.trees_of([before, after, base]).await?;
        self.mirror.apply_change(&after, &before, &base).await
    }

    /// Whether merging `tip` undoes that merge, and does nothing else. Only that may merge with no review.
    pub async fn only_reverts(&self, broke: &Broke, tip: &CommitSha, base: &CommitSha) -> Result<bool> {
        Ok(self.mirror.has(&broke.before).await?
            && self.mirror.has(&broke.after).await?
            && self.mirror.merge(tip, base).await?.tree
                == self.without_merge(&broke.before, &broke.after, base).await?.tree)
    }
}

impl Claimed<'_> {
    /// Opens the pull request that undoes `broke`'s merge. If the base has turned green meanwhile, the issue is closed.
    pub async fn revert(&self, broke: &Broke) -> Flow<InReview> {
        let job = self.job;
        let issue = self.issue.number;
        let give_up = |why| Halt::Paused(wording::cannot_revert(broke.pr, why).into());
        let git = job.stop.run(job.git()).await?;
        let conversation = job.stop.run(self.conversation_at_claim()).await?;
        self.heed_unnamed_rejection(&conversation).await?;
        job.stop.run(async { remove_branch_if_merged(job, &git, &git.fetch().await?.refs, issue).await }).await?;
        let mut fetched = job.stop.run(git.fetch()).await?;
        let log = job.stop.run(job.watch_base(&git, &mut fetched, &PullChecks::default())).await?;
        if log.red.is_none_or(|red| red.commit != broke.after) {
            return Err(self.close_as_green(broke.pr, &conversation));
        }
        let undone = git.without_merge(&broke.before, &broke.after, &fetched.base).await?;
        if !undone.conflicts.is_empty() || undone.tree == git.mirror.tree_of(&fetched.base).await? {
            return Err(give_up("it does not revert cleanly"));
        }

        let session = job.session()?;
        let scrubber = session.forge().scrubber();
        let original = conversation.pull(broke.pr).map_or("", |pull| &pull.title);
        let subject = &title(&format!("Revert \"{original}\""), issue, scrubber);
        let text = wording::revert_description(broke.pr, issue);
        let branch = &git.branch_of(&job.queue, &fetched.refs, issue).await?;
        let message = commit_message(subject, &text, scrubber);
        let commit = self.commit_on_base(&git, &fetched, branch, &undone.tree, &message, CommitKind::Published).await?;
        let Verification::Passed(pass) = job.verify(&git, &commit, &fetched.base).await? else {
            return Err(give_up("its revert fails `verify_command`"));
        };
        let name = ref_of(branch);
        let change = match fetched.refs.branch(branch) {
            None => RefChange::Advance { name, to: commit },
            // An earlier try has got this far.
            Some(tip) if git.history(tip, &fetched.base).await?.may_be_replaced() => {
                RefChange::Replace { name, from: tip.clone(), to: commit }
            }
            Some(_) => return Err(give_up("the issue's branch has a person's commits")),
        };
        self.push_or_halt(&git, &[change]).await?;

        let description = Description {
            issue,
            text,
            scope: Scope::Part("a second attempt, from the reverted work".into()),
            reverts: Some(broke.pr),
            verified: verified(&job.public(&job.queue.runner.verify_command), pass),
            record: RoundRecord { heard: Some(conversation.fingerprints()), ..RoundRecord::default() },
        };
        let (text, marker) = &description.to_post(job.env.read(|tx| tx.bill(&self.issue))?, scrubber)?;
        let new = NewPull { branch, base: &git.base_branch, title: subject, text, marker };
        let Applied::Pull(pull) = self.send(Change::OpenPull(new), "revert").await? else {
            return Err(Error::unreadable("the forge did not show the pull request that it took").into());
        };
        Ok(InReview { pull, summary: format!("it reverts {}.", broke.pr) })
    }

    /// Closes the revert of `reverted`, which is no longer needed, and deletes its branch.
    pub async fn drop_revert(&self, revert: &OpenPull, reverted: PullNumber) -> Flow<InReview> {
        let job = self.job;
        let conversation = job.stop.run(self.conversation_at_claim()).await?;
        let read = async || job.session()?.forge().pull_summary(&job.queue.repo.pull(revert.number)).await;
        self.send(Change::ClosePull(&job.with_retries(read).await?), "the base is green").await?;
        let deleting = async {
            let git = job.git().await?;
            git.push(&deletions(&git.fetch().await?.refs, self.issue.number, &revert.branch)).await
        };
        // A branch that stays does no harm.
        let _ = job.stop.run(deleting).await;
        Err(self.close_as_green(reverted, &conversation))
    }

    /// The issue's end once its merge may stay. One that was done in parts has more to do, which a person starts.
    fn close_as_green(&self, merged: PullNumber, conversation: &Conversation) -> Halt {
        let reason = wording::green_again(merged).into();
        if revert::has_parts(conversation) { Halt::Paused(reason) } else { Halt::Closed(reason) }
    }

    /// Puts the reverted work back on the issue's branch, as saved work, and gives whether it did.
    pub async fn restore_reverted_work(
        &self,
        git: &Git<'_>,
        fetched: &Fetched,
        conversation: &Conversation,
    ) -> Flow<bool> {
        let job = self.job;
        let failures = revert::failed_merges(&self.thread.discussion);
        if failures >= job.queue.max_attempts as usize {
            return Err(Halt::Paused(wording::broke_too_often(failures).into()));
        }
        let branch = &git.branch_of(&job.queue, &fetched.refs, self.issue.number).await?;
        let work = self.reverted_work(git, fetched, conversation).await?;
        let Some((_, tree)) = work.filter(|_| fetched.refs.branch(branch).is_none()) else { return Ok(false) };
        let message = format!("{UNFINISHED}the work that was reverted");
        let to = self.commit_on_base(git, fetched, branch, &tree, &message, CommitKind::Saved).await?;
        self.push_or_halt(git, &[RefChange::Advance { name: ref_of(branch), to }]).await?;
        Ok(true)
    }

    /// The pull request that was last reverted, and its change on today's base, if that applies cleanly.
    pub async fn reverted_work(
        &self,
        git: &Git<'_>,
        fetched: &Fetched,
        conversation: &Conversation,
    ) -> Result<Option<(PullNumber, Tree)>> {
        let Some(Broke { pr, before, after, .. }) = revert::work_to_restore(conversation, &self.thread.discussion)
        else {
            return Ok(None);
        };
        // A force-push may have purged it.
        if !git.mirror.has(&after).await? || !git.mirror.contains(&fetched.base, &after).await? {
            return Ok(None);
        }
        let restored = git.without_merge(&after, &before, &fetched.base).await?;
        Ok(restored.conflicts.is_empty().then_some((pr, restored.tree)))
    }

    async fn commit_on_base(
        &self,
        git: &Git<'_>,
        fetched: &Fetched,
        branch: &str,
        tree: &Tree,
        message: &str,
        kind: CommitKind,
    ) -> Result<CommitSha> {
        let stamp =
            Stamp { branch: branch.into(), base_branch: git.base_branch.clone(), base: fetched.base.clone(), kind };
        let parents = std::slice::from_ref(&fetched.base);
        git.mirror
            .commit(NewCommit {
                tree: Some(tree),
                parents,
                message: &format!("{message}\n\n{stamp}"),
                at: self.job.forge_now(),
            })
            .await
    }

    /// Pushes `changes` if the issue is still ours, and halts the job unless they land.
    pub async fn push_or_halt(&self, git: &Git<'_>, changes: &[RefChange]) -> Flow<()> {
        let job = self.job;
        job.with_retries(async || self.check_claim().await.map(drop)).await?;
        match job.push_work(git, changes).await? {
            Pushed::Done => Ok(()),
            Pushed::Moved => Err(Halt::Interrupted(BRANCH_MOVED.into())),
            Pushed::Refused(said) => Err(Halt::Paused(job.explain_refusal(git, &said).await?)),
        }
    }
}
