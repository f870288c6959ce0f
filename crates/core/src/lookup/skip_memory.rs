//! Skips that cost requests to find. Without this memory, a thousand issues that wait for people would be read again
//! on every tick.

use jiff::{SignedDuration, Timestamp};
use rules::model::{Issue, IssueNumber, digest};
use rules::pick::eligibility::Skip;
use rules::settings::Queue;
use serde::{Deserialize, Serialize};

use crate::engine::Worker;
use crate::error::Result;
use crate::forge::{IssueList, IssueReader};

/// Some causes change with no sign on the issue: its author may be given write access.
const REMEMBER: SignedDuration = SignedDuration::from_hours(1);

#[derive(Serialize, Deserialize)]
struct Entry {
    skip: Skip,
    /// On GitHub's clock, from before the look that found it.
    since: Timestamp,
}

/// One walk through a queue's list.
pub struct SkipMemory<'a> {
    worker: &'a Worker<'a>,
    queue: &'a Queue,
    /// What changed last in the repository, newest first. Read once, and only for a skip that rests on a pull request.
    lately_changed: Option<Vec<Issue>>,
}

impl<'a> SkipMemory<'a> {
    pub fn new(worker: &'a Worker<'a>, queue: &'a Queue) -> Self {
        Self { worker, queue, lately_changed: None }
    }

    /// `since` is GitHub's time before the look.
    pub fn remember(&self, listed: &Issue, skip: &Skip, since: Timestamp) -> Result<()> {
        let lasts = matches!(
            skip,
            Skip::Untrusted | Skip::EditedSinceApproval | Skip::InProgress | Skip::InReview(_) | Skip::HasPull(_)
        );
        // A second change within the same second would not show in `updated_at`.
        let is_settled = listed.updated_at.is_some_and(|updated_at| updated_at < since);
        if !lasts || !is_settled {
            return Ok(());
        }
        let entry = Entry { skip: skip.clone(), since };
        self.worker.env.write(|tx| tx.cache(&self.key(listed), &entry, tx.now + REMEMBER))
    }

    pub async fn recall(&mut self, listed: &Issue) -> Result<Option<Skip>> {
        let Some(Entry { skip, since }) = self.worker.env.read(|tx| tx.cached(&self.key(listed)))? else {
            return Ok(None);
        };
        let is_outdated = match &skip {
            Skip::InReview(pr) => self.may_have_changed(*pr, since).await?,
            Skip::HasPull(pr) if pr.repo == self.queue.repo => self.may_have_changed(pr.number, since).await?,
            _ => false,
        };
        Ok(if is_outdated { None } else { Some(skip) })
    }

    /// Another key for each version of the issue, and of the settings that decide a skip.
    fn key(&self, listed: &Issue) -> String {
        let Queue { name, repo, filter, trusted_authors, in_progress_label, worker, .. } = self.queue;
        let settings = format!("{name} {repo} {filter:?} {trusted_authors:?} {in_progress_label} {worker:?}");
        let version = format!("{} {:?} {} {:?}", listed.number, listed.updated_at, listed.comment_count, listed.labels);
        digest(&["skip", &settings, &version])
    }

    async fn may_have_changed(&mut self, pr: IssueNumber, since: Timestamp) -> Result<bool> {
        if self.lately_changed.is_none() {
            self.lately_changed =
                Some(self.worker.github.first_page(&self.queue.repo, IssueList::LatelyTouched).await?);
        }
        // Unless the list reaches back to our look, a change may lie beyond its end.
        for changed in self.lately_changed.iter().flatten() {
            if changed.updated_at.is_some_and(|updated_at| updated_at < since) {
                return Ok(false);
            }
            if changed.number == pr {
                return Ok(true);
            }
        }
        Ok(true)
    }
}
