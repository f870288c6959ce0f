//! The checks that cost requests. They are made only for an issue that has passed all others.

use rules::conversation::links::blockers_named;
use rules::lease::discussion::{Discussion, Thread};
use rules::model::{FullIssue, IssueKey, IssueRef, Nonce};
use rules::pick::attempts::attempts_since_unpausing;
use rules::pick::in_review::{ended_review, pull_handed_in, was_claimed_since_handoff};
use rules::pick::skip::Skip;

use rules::settings::WorkerKind;

use super::Lookup;
use crate::error::{Code, Result, Tolerate};

impl Lookup<'_> {
    /// `None` if auto-pick may take the issue.
    pub async fn vet(&self, issue: &FullIssue, discussion: &Discussion) -> Result<Option<Skip>> {
        if self.takes_no_comments(issue)? {
            return Ok(Some(Skip::Locked));
        }
        let key = self.key(issue.number);
        if issue.has_open_blocker.is_none()
            && let Some(blocker) = self.forge.open_blocker(&key).await?
        {
            return Ok(Some(Skip::BlockedBy(blocker)));
        }
        if let Some(skip) = self.review_outcome(&key, discussion).await? {
            return Ok(Some(skip));
        }
        if let Some(skip) = self.distrust(issue).await? {
            return Ok(Some(skip));
        }
        if let Some(skip) = self.named_blocker(issue).await? {
            return Ok(Some(skip));
        }
        let fixes = self.forge.open_fixes(&key).await?;
        Ok(fixes.into_iter().next().map(Skip::HasPull))
    }

    /// The first open issue that a trusted body says that this one waits for. One that the token cannot see is none.
    pub async fn named_blocker(&self, issue: &FullIssue) -> Result<Option<Skip>> {
        for IssueRef { repo, number } in blockers_named(&issue.body) {
            let other = repo.as_ref().unwrap_or(&self.queue.repo).issue(number);
            let found = self.forge.issue(&other).await.tolerate(&[Code::NotFound, Code::Gone, Code::Forbidden])?;
            if found.is_some_and(|found| found.is_open) && other != self.key(issue.number) {
                return Ok(Some(Skip::BlockedBy(other)));
            }
        }
        Ok(None)
    }

    /// Why the last pull request that was handed in keeps the issue from being picked.
    pub async fn review_outcome(&self, issue: &IssueKey, discussion: &Discussion) -> Result<Option<Skip>> {
        let Some(pr) = pull_handed_in(discussion) else { return Ok(None) };
        let pull = match self.forge.pull_as_issue(&issue.repo.pull(pr)).await {
            Ok(pull) => pull,
            Err(error) if matches!(error.code, Code::NotFound | Code::Gone) => return Ok(None),
            Err(error) if error.code == Code::Forbidden => return Ok(Some(Skip::InReview(pr))),
            Err(error) => return Err(error),
        };
        if pull.is_open {
            return Ok(Some(Skip::InReview(pr)));
        }
        // The runner's later claims are fix rounds on that same pull request.
        if was_claimed_since_handoff(discussion) && self.queue.worker != WorkerKind::Runner {
            return Ok(None);
        }
        Ok(ended_review(&pull, issue.number, &self.forge.timeline(issue).await?, self.queue))
    }

    /// `ours` is the nonce of a claim that we left half made, which is no failed attempt.
    pub async fn attempts_used(&self, thread: &Thread, ours: Option<&Nonce>) -> Result<u32> {
        let leases = &thread.discussion.leases;
        let counted = leases.attempts(ours);
        if counted == 0 {
            return Ok(0);
        }
        let timeline = self.forge.timeline(&thread.key).await?;
        Ok(attempts_since_unpausing(counted, leases, &timeline, self.queue))
    }
}
