//! Asks the forge what the rules on trust need to know, and no more.

use jiff::SignedDuration;
use rules::model::{Comment, CommentId, Event, Issue, IssueKey, Login};
use rules::pick::skip::Skip;
use rules::pick::trust::{Approval, can_be_approved, is_trusted_by_settings};

use super::Lookup;
use crate::error::Result;

const REMEMBER_EDIT: SignedDuration = SignedDuration::from_hours(30 * 24);

impl Lookup<'_> {
    /// `None` is a deleted account.
    pub async fn is_trusted(&self, login: Option<&Login>) -> Result<bool> {
        let repo = &self.queue.repo;
        if is_trusted_by_settings(self.queue, self.forge.me().await?, login) || self.forge.is_private(repo).await? {
            return Ok(true);
        }
        match login {
            Some(login) => self.forge.is_among_writers(repo, login).await,
            None => Ok(false),
        }
    }

    /// Why an issue may not be worked without a person watching. Call it after reading the text that will be used.
    pub async fn distrust(&self, issue: &Issue) -> Result<Option<Skip>> {
        if self.is_trusted(issue.author.as_ref()).await? {
            return Ok(None);
        }
        if !can_be_approved(self.queue, issue) {
            return Ok(Some(Skip::Untrusted));
        }
        let key = self.key(issue.number);
        let timeline = self.forge.timeline(&key).await?;
        let Some(approval) = self.trusted_approval(&timeline).await? else { return Ok(Some(Skip::Untrusted)) };
        if approval.covers_title() && self.covers_body(&approval, &key).await? {
            return Ok(None);
        }
        Ok(Some(Skip::EditedSinceApproval))
    }

    /// What an issue's author had added to it, as it now stands, when a trusted person labelled it.
    pub(super) async fn approved_comments(&self, issue: &Issue, comments: &[Comment]) -> Result<Vec<CommentId>> {
        let Some(author) = &issue.author else { return Ok(Vec::new()) };
        let mut by_author: Vec<_> = comments.iter().filter(|comment| comment.author() == Some(author)).collect();
        if by_author.is_empty() || !can_be_approved(self.queue, issue) {
            return Ok(Vec::new());
        }
        let timeline = self.forge.timeline(&self.key(issue.number)).await?;
        let Some(approval) = self.trusted_approval(&timeline).await? else { return Ok(Vec::new()) };
        by_author.retain(|comment| approval.covers_comment(comment));
        Ok(by_author.iter().map(|comment| comment.id).collect())
    }

    async fn trusted_approval<'t>(&self, timeline: &'t [Event]) -> Result<Option<Approval<'t>>> {
        match Approval::find(self.queue, timeline) {
            Some(approval) if self.is_trusted(approval.by).await? => Ok(Some(approval)),
            _ => Ok(None),
        }
    }

    /// This question always costs quota. An edit cannot be taken back, so remembering one keeps an idle tick free.
    async fn covers_body(&self, approval: &Approval<'_>, issue: &IssueKey) -> Result<bool> {
        let memo = self.env.forge_key(&format!("edited {issue} {}", approval.at));
        if self.env.read(|tx| tx.cached::<bool>(&memo))?.is_some() {
            return Ok(false);
        }
        let is_covered = approval.covers_body(self.forge.body_edited_at(issue).await?);
        if !is_covered {
            self.env.write(|tx| tx.cache(&memo, &true, tx.now + REMEMBER_EDIT))?;
        }
        Ok(is_covered)
    }
}
