//! Work that a person has turned down, by closing its pull request or with `redo`. It is moved from the issue's branch
//! to hidden refs, so that the next attempt starts from the base.

use rules::conversation::Conversation;
use rules::conversation::command::Verb;
use rules::model::{CommitSha, PullNumber};
use rules::pick::in_review::{ended_review, unnamed_rejections};
use rules::pick::skip::Skip;
use rules::runner::branches;
use rules::runner::outcome::Halt;
use rules::wording::closed_unmerged;

use super::claimed::Claimed;
use super::git::{Fetched, Git};
use super::stop::Flow;
use crate::error::Result;
use crate::workshop::{NewCommit, RefChange, Refs, Tree, ref_of};

impl Claimed<'_> {
    /// Pauses the issue if a person has closed a pull request that was never handed in, as for any other.
    pub async fn heed_unnamed_rejection(&self, conversation: &Conversation) -> Flow<()> {
        let job = self.job;
        let pulls = Vec::from_iter(unnamed_rejections(conversation, &self.thread.discussion));
        if pulls.is_empty() {
            return Ok(());
        }
        let timeline = job.with_retries(async || job.session()?.forge().timeline(&self.issue).await).await?;
        for pull in pulls {
            if let Some(Skip::Declined(pull)) = ended_review(pull, self.issue.number, &timeline, &job.queue) {
                return Err(Halt::Paused(closed_unmerged(pull).into()));
            }
        }
        Ok(())
    }

    /// Puts the work aside for each rejection that has no ref yet, and gives whether there was one. The refs are made
    /// in the same push, so later work is never taken for rejected.
    pub async fn put_rejected_work_aside(&self, git: &Git<'_>, refs: &Refs, conversation: &Conversation) -> Flow<bool> {
        let job = self.job;
        let issue = self.issue.number;
        let prefix = branches::rejected_work(issue);
        let redo = conversation.last_command(Verb::Redo).map(|redo| (format!("{prefix}redo-{}", redo.id.0), None));
        let closed = conversation.rejected_pulls().map(|pull| (self.ref_of_rejected(pull), Some(pull)));
        let new: Vec<_> = closed.chain(redo).filter(|(name, _)| !refs.0.contains_key(name)).collect();
        if new.is_empty() {
            return Ok(false);
        }

        let mut changes = Vec::new();
        for (name, pull) in new {
            changes.push(RefChange::Advance { name, to: self.commit_to_record(git, pull).await? });
        }
        let branch = git.branch_of(&job.queue, refs, issue).await?;
        for (kind, name) in [("branch", ref_of(&branch)), ("draft", ref_of(&branches::draft_of(&branch)))] {
            if let Some(tip) = refs.0.get(&name) {
                changes.push(RefChange::Advance { name: format!("{prefix}{kind}-{}", tip.short()), to: tip.clone() });
                changes.push(RefChange::Delete { name, at: tip.clone() });
            }
        }
        changes.extend(job.record_finished_work(git, refs, issue, None).await?);
        self.push_or_halt(git, &changes).await.map(|()| true)
    }

    /// The rejected or reverted pull request whose change on today's base gives these very files.
    pub async fn rejected_as(
        &self,
        git: &Git<'_>,
        fetched: &Fetched,
        conversation: &Conversation,
        tree: &Tree,
    ) -> Result<Option<PullNumber>> {
        for pull in conversation.rejected_pulls().filter(|_| self.pull().is_none()) {
            if let Some(head) = fetched.refs.0.get(&self.ref_of_rejected(pull))
                && !git.mirror.read_commit(head).await?.parents.is_empty()
                && git.mirror.merge_base(head, &fetched.base).await?.is_some()
                && git.mirror.merge(head, &fetched.base).await?.tree == *tree
            {
                return Ok(Some(pull));
            }
        }
        let reverted = self.reverted_work(git, fetched, conversation).await?;
        Ok(reverted.filter(|(_, files)| files == tree).map(|(pull, _)| pull))
    }

    fn ref_of_rejected(&self, pull: PullNumber) -> String {
        format!("{}pull-{}", branches::rejected_work(self.issue.number), pull.0)
    }

    /// The pull request's head, or else an empty commit. The head is gone if a person has deleted its branch.
    async fn commit_to_record(&self, git: &Git<'_>, pull: Option<PullNumber>) -> Result<CommitSha> {
        let job = self.job;
        if let Some(pull) = pull {
            let head = job.session()?.forge().pull_status(&job.queue.repo.pull(pull)).await?.head;
            if git.mirror.has(&head).await? {
                return Ok(head);
            }
        }
        git.mirror.commit(NewCommit { tree: None, parents: &[], message: "Start again", at: job.forge_now() }).await
    }
}
