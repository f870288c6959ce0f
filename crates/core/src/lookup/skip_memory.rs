//! Skips that cost requests to find. Without this memory, a thousand issues that wait for people would be read again
//! on every tick.

use jiff::{SignedDuration, Timestamp};
use rules::model::{Issue, LatelyTouched, digest};
use rules::pick::memory::{cause_of, is_worth_remembering, may_have_changed};
use rules::pick::skip::Skip;
use rules::settings::Queue;
use serde::{Deserialize, Serialize};

use super::Lookup;
use crate::error::Result;

/// Some causes change with no sign on the issue: its author may be given write access.
const REMEMBER: SignedDuration = SignedDuration::from_hours(1);
/// A look takes some time before it is remembered.
const OLDEST_LOOK: SignedDuration = SignedDuration::from_mins(65);

#[derive(Serialize, Deserialize)]
struct Entry {
    skip: Skip,
    /// On the forge's clock, from before the look that found it.
    since: Timestamp,
}

/// One walk through a queue's list.
pub struct SkipMemory<'a> {
    lookup: Lookup<'a>,
    /// Read once, and only for a skip that rests on a pull request or a blocker.
    lately_touched: Option<LatelyTouched>,
}

impl<'a> SkipMemory<'a> {
    pub fn new(lookup: Lookup<'a>) -> Self {
        Self { lookup, lately_touched: None }
    }

    /// `since` is the forge's time before the look.
    pub fn remember(&self, listed: &Issue, skip: &Skip, since: Timestamp) -> Result<()> {
        if !is_worth_remembering(listed, skip, since) {
            return Ok(());
        }
        let entry = Entry { skip: skip.clone(), since };
        self.lookup.env.write(|tx| tx.cache(&self.key(listed), &entry, tx.now + REMEMBER))
    }

    pub async fn recall(&mut self, listed: &Issue) -> Result<Option<Skip>> {
        let Some(Entry { skip, since }) = self.lookup.env.read(|tx| tx.cached(&self.key(listed)))? else {
            return Ok(None);
        };
        if let Some(cause) = cause_of(&skip, &self.lookup.queue.repo)
            && may_have_changed(cause, since, self.lately_touched().await?)
        {
            return Ok(None);
        }
        Ok(Some(skip))
    }

    /// Another key for each version of the issue, and of the settings that decide a skip.
    fn key(&self, listed: &Issue) -> String {
        let Queue { name, repo, filter, trusted_authors, in_progress_label, worker, .. } = self.lookup.queue;
        let settings = format!("{name} {repo} {filter:?} {trusted_authors:?} {in_progress_label} {worker:?}");
        let version = serde_json::json!([listed.number, listed.version()]).to_string();
        self.lookup.env.forge_key(&digest(&["skip", &settings, &version]))
    }

    async fn lately_touched(&mut self) -> Result<&LatelyTouched> {
        let Lookup { forge, queue, .. } = self.lookup;
        let list = match self.lately_touched.take() {
            Some(list) => list,
            None => forge.lately_touched(&queue.repo, forge.pace().now() - OLDEST_LOOK).await?,
        };
        Ok(self.lately_touched.insert(list))
    }
}
