//! Asks the forge what the rules on trust need to know, and no more.

use jiff::SignedDuration;
use rules::model::{BodyEdit, Comment, CommentId, Event, Issue, Login, WriteAccess};
use rules::pick::skip::Skip;
use rules::pick::trust::{Approval, can_be_approved, is_trusted_by_settings};

use super::Lookup;
use crate::error::Result;

const REMEMBER_BODY: SignedDuration = SignedDuration::from_hours(30 * 24);

impl Lookup<'_> {
    /// `None` is a deleted account.
    pub async fn is_trusted(&self, login: Option<&Login>) -> Result<bool> {
        Ok(self.access_of(login).await? == WriteAccess::Yes)
    }

    /// Whoever is trusted for another reason counts as a writer.
    async fn access_of(&self, login: Option<&Login>) -> Result<WriteAccess> {
        let repo = &self.queue.repo;
        if is_trusted_by_settings(self.queue, self.forge.me().await?, login)
            || self.forge.is_insider(repo, login).await?
        {
            return Ok(WriteAccess::Yes);
        }
        match login {
            Some(login) => self.forge.write_access(repo, login).await,
            None => Ok(WriteAccess::No),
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
        let timeline = self.forge.timeline(&self.key(issue.number)).await?;
        match self.trusted_approval(issue, &timeline).await? {
            None => Ok(Some(Skip::Untrusted)),
            Some(approval) if approval.covers_title() => self.doubt_about_body(&approval, issue).await,
            Some(_) => Ok(Some(Skip::EditedSinceApproval)),
        }
    }

    /// What an issue's author had added to it, as it now stands, when a trusted person labelled it.
    pub(super) async fn approved_comments(&self, issue: &Issue, comments: &[Comment]) -> Result<Vec<CommentId>> {
        let Some(author) = &issue.author else { return Ok(Vec::new()) };
        let mut by_author: Vec<_> = comments.iter().filter(|comment| comment.author() == Some(author)).collect();
        if by_author.is_empty() || !can_be_approved(self.queue, issue) {
            return Ok(Vec::new());
        }
        let timeline = self.forge.timeline(&self.key(issue.number)).await?;
        let Some(approval) = self.trusted_approval(issue, &timeline).await? else { return Ok(Vec::new()) };
        by_author.retain(|comment| approval.covers_comment(comment));
        Ok(by_author.iter().map(|comment| comment.id).collect())
    }

    async fn trusted_approval<'t>(&self, issue: &Issue, timeline: &'t [Event]) -> Result<Option<Approval<'t>>> {
        match Approval::find(self.queue, timeline) {
            Some(approval) if approval.is_by_writer(self.access_of(approval.by).await?, issue) => Ok(Some(approval)),
            _ => Ok(None),
        }
    }

    /// This question always costs quota. An edit cannot be taken back, so remembering one keeps an idle tick free.
    async fn doubt_about_body(&self, approval: &Approval<'_>, issue: &Issue) -> Result<Option<Skip>> {
        let key = self.key(issue.number);
        let memo = self.env.forge_key(&format!("edited {key} {}", approval.at));
        if self.env.read(|tx| tx.cached::<bool>(&memo))?.is_some() {
            return Ok(Some(Skip::EditedSinceApproval));
        }
        let edited_at = match self.forge.last_body_edit(&key).await? {
            BodyEdit::Never => None,
            BodyEdit::At(time) => Some(time),
            BodyEdit::NotShown => return self.compare_with_approved_body(approval, issue),
        };
        if approval.covers_body(edited_at) {
            return Ok(None);
        }
        self.env.write(|tx| tx.cache(&memo, &true, tx.now + REMEMBER_BODY))?;
        Ok(Some(Skip::EditedSinceApproval))
    }

    /// Where the forge shows no edits, only a profile that saw the issue untouched since its label knows the text.
    fn compare_with_approved_body(&self, approval: &Approval<'_>, issue: &Issue) -> Result<Option<Skip>> {
        let Some(digest) = &issue.body_digest else { return Ok(Some(Skip::PerhapsEdited)) };
        let memo = self.env.forge_key(&format!("approved body {} {}", self.key(issue.number), approval.at));
        match self.env.read(|tx| tx.cached::<Box<str>>(&memo))? {
            Some(approved) if approved == *digest => Ok(None),
            Some(_) => Ok(Some(Skip::EditedSinceApproval)),
            None if approval.is_last_change_to(issue) => {
                self.env.write(|tx| tx.cache(&memo, digest, tx.now + REMEMBER_BODY))?;
                Ok(None)
            }
            None => Ok(Some(Skip::PerhapsEdited)),
        }
    }
}
