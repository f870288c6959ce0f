//! Whose words an unattended agent may act on.

use jiff::{SignedDuration, Timestamp};
use rules::model::{Comment, CommentId, Event, EventKind, Issue, Label, Login};
use rules::pick::eligibility::Skip;
use rules::settings::{Authors, Queue};

use crate::engine::Worker;
use crate::error::Result;
use crate::forge::IssueReader;

const REMEMBER_EDIT: SignedDuration = SignedDuration::from_hours(30 * 24);

impl Worker<'_> {
    /// `None` is a deleted account.
    pub async fn is_trusted(&self, queue: &Queue, login: Option<&Login>) -> Result<bool> {
        let Authors::Listed(listed) = &queue.trusted_authors else { return Ok(true) };
        let me = self.github.me().await?;
        if login.is_some_and(|login| login == me || listed.contains(login))
            || self.github.is_private(&queue.repo).await?
        {
            return Ok(true);
        }
        match login {
            Some(login) => self.github.is_among_writers(&queue.repo, login).await,
            None => Ok(false),
        }
    }

    /// Why an issue may not be worked without a person watching. Call it after reading the text that will be used.
    pub async fn distrust(&self, queue: &Queue, issue: &Issue) -> Result<Option<Skip>> {
        if self.is_trusted(queue, issue.author.as_ref()).await? {
            return Ok(None);
        }
        let labels = &queue.filter.labels;
        if labels.is_empty() || !labels.iter().all(|label| issue.has_label(label)) {
            return Ok(Some(Skip::Untrusted));
        }
        let key = queue.repo.issue(issue.number);
        let timeline = self.github.timeline(&key).await?;
        let Some(approval) = Approval::find(&timeline, labels) else { return Ok(Some(Skip::Untrusted)) };
        if !self.is_trusted(queue, approval.by).await? {
            return Ok(Some(Skip::Untrusted));
        }
        // GraphQL always costs quota, and an edit cannot be taken back: remembering it keeps an idle tick free.
        let memo = format!("edited {key} {}", approval.at);
        if approval.retitled || self.env.read(|tx| tx.cached::<bool>(&memo))?.is_some() {
            return Ok(Some(Skip::EditedSinceApproval));
        }
        if self.github.body_edited_at(&key).await? < Some(approval.at) {
            return Ok(None);
        }
        self.env.write(|tx| tx.cache(&memo, &true, tx.now + REMEMBER_EDIT))?;
        Ok(Some(Skip::EditedSinceApproval))
    }

    /// What an issue's author had added to it, as it now stands, when a trusted person labelled it.
    pub async fn approved_comments(
        &self,
        queue: &Queue,
        issue: &Issue,
        comments: &[Comment],
    ) -> Result<Vec<CommentId>> {
        let labels = &queue.filter.labels;
        let by_author = |comment: &&Comment| comment.author().is_some() && comment.author() == issue.author.as_ref();
        let own: Vec<_> = comments.iter().filter(by_author).collect();
        if own.is_empty() || !labels.iter().all(|label| issue.has_label(label)) {
            return Ok(Vec::new());
        }
        let timeline = self.github.timeline(&queue.repo.issue(issue.number)).await?;
        let Some(approval) = Approval::find(&timeline, labels) else { return Ok(Vec::new()) };
        if !self.is_trusted(queue, approval.by).await? {
            return Ok(Vec::new());
        }
        Ok(own.into_iter().filter(|comment| approval.covers(comment)).map(|comment| comment.id).collect())
    }
}

/// The labelling that put an issue into its queue.
struct Approval<'a> {
    by: Option<&'a Login>,
    at: Timestamp,
    retitled: bool,
    earlier_events: &'a [Event],
}

impl<'a> Approval<'a> {
    fn find(timeline: &'a [Event], labels: &[Label]) -> Option<Self> {
        let place = timeline.iter().rposition(|event| labels.iter().any(|label| event.adds_label(label)))?;
        Some(Self {
            by: timeline[place].actor.as_ref().map(|user| &user.login),
            at: timeline[place].at,
            retitled: timeline[place..].iter().any(|event| matches!(event.kind, EventKind::Renamed { .. })),
            earlier_events: &timeline[..place],
        })
    }

    /// By its place in the timeline, since times are cut to the second.
    fn covers(&self, comment: &Comment) -> bool {
        let came_before = self
            .earlier_events
            .iter()
            .any(|event| matches!(event.kind, EventKind::Commented { id, .. } if id == Some(comment.id)));
        came_before && (comment.updated_at == comment.created_at || comment.updated_at < self.at)
    }
}
