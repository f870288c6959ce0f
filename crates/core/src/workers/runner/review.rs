//! A fresh agent reviews a pull request's head, in a checkout that is thrown away.

use rules::conversation::hearing::Unheard;
use rules::model::{CommitSha, Mark, PullNumber, Verdict};
use rules::runner::open_pull::OpenPull;
use rules::runner::outcome::{Halt, InReview};
use rules::runner::prompt::Assignment;
use rules::runner::round::verdict_in;
use rules::runner::{AgentTask, wording};

use super::claimed::Claimed;
use super::handouts::Handouts;
use super::stop::Flow;
use super::warm::Builder;
use crate::error::Result;
use crate::workshop::Checkout;

impl Claimed<'_> {
    /// Has the reviewer agent review the head `sha`, and posts its verdict, or the lack of one, on the pull request.
    /// The job is interrupted if the head has moved before the review starts.
    pub async fn review(&self, open_pull: &OpenPull, sha: &CommitSha) -> Flow<InReview> {
        let job = self.job;
        let pull = open_pull.number;
        let branch = &open_pull.branch;
        let settings = &job.queue.runner;
        let git = job.stop.run(job.git()).await?;
        let fetched = job.stop.run(git.fetch()).await?;
        let diff = job.stop.run(self.diff_of(pull, sha)).await?;
        let Some(diff) = diff.filter(|_| fetched.refs.branch(branch) == Some(sha)) else {
            return Err(Halt::Interrupted(wording::PULL_CHANGED.into()));
        };
        let conversation = &job.stop.run(self.conversation_at_claim()).await?;

        let checkout = Checkout { commit: sha, branch, base: &fetched.base };
        let (workspace, setup_failure) =
            Box::pin(Builder::new(job, &git, &fetched.base).await?.set_up(checkout)).await?;
        let reviewing = async {
            if setup_failure.is_some() && !open_pull.is_base_fix {
                job.check_base(&git, &fetched.base).await?;
            }
            let handouts = job.stop.run(Handouts::fetch(job, &*workspace, conversation)).await?;
            let (issue, extras, new) = (&self.issue, &handouts.extras, &Unheard::default());
            let assignment = Assignment { issue, conversation, new, extras, work: self.work, settings };
            let prompt = handouts.complete(
                assignment.for_reviewer(&diff, open_pull.evidence.as_deref()),
                &assignment,
                &*workspace,
            )?;
            self.run_agent(&*workspace, AgentTask::Review, prompt).await
        };
        let message = reviewing.await;
        workspace.remove().await?;

        let sha = sha.clone();
        let Some((verdict, findings)) = verdict_in(&message?) else {
            self.comment_on(pull, &wording::no_verdict(&sha), Mark::ReviewWanted { sha }).await?;
            return Ok(InReview { pull, summary: "the review ended with no verdict.".into() });
        };
        let text = wording::verdict(verdict, &sha, &findings, job.session()?.forge().scrubber())?;
        self.comment_on(pull, &text, Mark::Verdict { pr: pull, sha, verdict }).await?;
        let summary =
            if verdict == Verdict::Approve { "the reviewer approves." } else { "the reviewer asks for changes." };
        Ok(InReview { pull, summary: summary.into() })
    }

    /// Reads the pull request's diff, or returns `None` if `sha` is no longer its head or no diff is available. The
    /// forge's list of files names no commit, so the head is read again after it.
    async fn diff_of(&self, pull: PullNumber, sha: &CommitSha) -> Result<Option<String>> {
        let session = self.job.session()?;
        let key = self.job.queue.repo.pull(pull);
        let before = session.forge().pull_status(&key).await?;
        let pages = session.lookup(&self.job.queue).diff_pages(pull, &before).await?;
        let is_of_head = before.head == *sha && session.forge().pull_status(&key).await?.head == *sha;
        Ok(pages.filter(|_| is_of_head).map(|pages| pages.concat()))
    }
}
