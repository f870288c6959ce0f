//! Asks the forge what the rules on trust need to know, and no more.

use jiff::SignedDuration;
use rules::model::{BodyEdit, Comment, CommentId, Event, Issue, Login, WriteAccess};
use rules::pick::skip::Skip;
use rules::pick::trust::{Approval, can_be_approved, is_trusted_by_settings};
use rules::settings::{Authors, WorkerKind};

use super::Lookup;
use crate::error::Result;

const REMEMBER_BODY: SignedDuration = SignedDuration::from_hours(30 * 24);

impl Lookup<'_> {
    /// `None` is a deleted account.
    pub async fn is_trusted(&self, login: Option<&Login>) -> Result<bool> {
        Ok(self.access_of(login).await? == WriteAccess::Yes)
    }

    /// Whether the issue's author is trusted, and is no bot. `trusted_authors: "*"` vouches for no person.
    pub async fn is_by_trusted_person(&self, issue: &Issue) -> Result<bool> {
        let Some(author) = &issue.author else { return Ok(false) };
        let is_bot = author.as_str().ends_with("[bot]") || self.queue.bot_logins.contains(author);
        let is_trusted = match self.queue.trusted_authors {
            Authors::Everyone => self.forge.write_access(&self.queue.repo, author).await? == WriteAccess::Yes,
            Authors::Listed(_) => self.is_trusted(Some(author)).await?,
        };
        Ok(!is_bot && is_trusted)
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
        let mut doubt = Some(Skip::Untrusted);
        for approval in self.trusted_approvals(issue, &timeline).await? {
            doubt = match approval.covers_title() {
                true => self.doubt_about_body(&approval, issue).await?,
                false => Some(Skip::EditedSinceApproval),
            };
            if doubt.is_none() {
                break;
            }
        }
        Ok(doubt)
    }

    /// What an issue's author had added to it, as it now stands, when a trusted person labelled or resumed it.
    pub(super) async fn approved_comments(&self, issue: &Issue, comments: &[Comment]) -> Result<Vec<CommentId>> {
        let Some(author) = &issue.author else { return Ok(Vec::new()) };
        let mut by_author: Vec<_> = comments.iter().filter(|comment| comment.author() == Some(author)).collect();
        if by_author.is_empty() || !can_be_approved(self.queue, issue) {
            return Ok(Vec::new());
        }
        let timeline = self.forge.timeline(&self.key(issue.number)).await?;
        let approvals = self.trusted_approvals(issue, &timeline).await?;
        by_author.retain(|comment| approvals.iter().any(|approval| approval.covers_comment(comment)));
        Ok(by_author.iter().map(|comment| comment.id).collect())
    }

    /// The labelling, and for the runner the last resuming since, as far as trusted people have done them.
    async fn trusted_approvals<'t>(&self, issue: &Issue, timeline: &'t [Event]) -> Result<Vec<Approval<'t>>> {
        let labelling = Approval::find(self.queue, timeline);
        let resuming = labelling.as_ref().and_then(|labelling| labelling.later_resuming(self.queue, timeline));
        let mut approvals = Vec::new();
        for approval in labelling.into_iter().chain(resuming.filter(|_| self.queue.worker == WorkerKind::Runner)) {
            if !approval.is_by_writer(self.access_of(approval.by).await?, issue) {
                break;
            }
            approvals.push(approval);
        }
        Ok(approvals)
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
