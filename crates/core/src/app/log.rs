//! `hermes issues log`: this profile's journal.

use jiff::{SignedDuration, Timestamp};
use rules::access::Target;
use rules::model::Repo;

use crate::edges::Question;
use crate::env::Env;
use crate::error::Result;
use crate::store::{JournalEntry, JournalQuery};

const FOLLOW_EVERY: SignedDuration = SignedDuration::from_millis(500);
/// A write that has no result by then has died with its process.
const LONGEST_WRITE: SignedDuration = SignedDuration::from_secs(120);

pub struct Log<'a> {
    env: &'a Env<'a>,
    /// With `None`, all.
    repo: Option<Repo>,
    query: JournalQuery,
}

impl<'a> Log<'a> {
    /// `target` may name an issue, a queue, both or neither.
    pub fn new(env: &'a Env<'a>, target: &Target, since: Option<Timestamp>) -> Result<Self> {
        let settings = env.settings()?;
        let names_repo = target.queue.is_some() || target.issue.as_ref().is_some_and(|issue| issue.repo.is_some());
        let repo = if names_repo { Some(target.queue(settings)?.repo.clone()) } else { None };
        let number = target.issue.as_ref().map(|issue| issue.number);
        Ok(Self { env, repo, query: JournalQuery { number, since: since.unwrap_or_default(), after_id: 0 } })
    }

    /// Oldest first.
    pub fn entries(&self) -> Result<Vec<JournalEntry>> {
        let mut entries = self.env.read(|tx| tx.journal(&self.query))?;
        entries.retain(|entry| self.repo.as_ref().is_none_or(|repo| *repo == entry.repo));
        Ok(entries)
    }

    /// Hands `show` each batch of entries once their results are in, until a signal comes.
    pub async fn follow(mut self, show: impl Fn(&[JournalEntry])) -> Result<()> {
        loop {
            let mut entries = self.entries()?;
            let is_under_way = |entry: &JournalEntry| entry.is_open() && self.env.now() < entry.at + LONGEST_WRITE;
            entries.truncate(entries.iter().position(is_under_way).unwrap_or(entries.len()));
            if let Some(last) = entries.last() {
                self.query.after_id = last.id;
                show(&entries);
            }
            if self.env.host.ask(&Question::IsSignalled).unwrap_or(false) {
                return Ok(());
            }
            self.env.clock.sleep(FOLLOW_EVERY).await;
        }
    }
}
