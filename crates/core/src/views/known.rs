//! All that the board knows of one repository, kept current with few requests.

use jiff::{SignedDuration, Timestamp};
use rules::board::Window;
use rules::model::Repo;

use super::history::History;
use super::memory::Memory;
use crate::error::Result;
use crate::forge::Forge;

/// How often the history is read in full, if it has changed. Only a full read notices that an old comment or an issue
/// was deleted.
const READ_WHOLE_EVERY: SignedDuration = SignedDuration::from_hours(1);

/// The history of one repository, and the cached reads that go with it.
pub struct Known {
    /// The history over the board's longest window.
    pub history: History,
    pub memory: Memory,
    read_whole_at: Timestamp,
    has_changed_since: bool,
}

impl Known {
    pub async fn read(forge: &dyn Forge, repo: &Repo, now: Timestamp) -> Result<Self> {
        let history = History::read_to_keep(forge, repo, now - Window::Month.length()).await?;
        let mut memory = Memory::default();
        memory.begin_round(now);
        Ok(Self { history, memory, read_whole_at: now, has_changed_since: false })
    }

    /// Brings the history up to date, with a full read if one is due, and starts a new round of cached reads.
    pub async fn catch_up(&mut self, forge: &dyn Forge, now: Timestamp) -> Result<()> {
        if self.has_changed_since && now >= self.read_whole_at + READ_WHOLE_EVERY {
            self.history = History::read_to_keep(forge, &self.history.repo, now - Window::Month.length()).await?;
            self.memory.forget_open_issues(&self.history.issues);
            self.memory.note_change();
            self.read_whole_at = now;
            self.has_changed_since = false;
        } else if self.history.catch_up(forge).await? {
            self.memory.note_change();
            self.has_changed_since = true;
        }
        self.memory.begin_round(now);
        Ok(())
    }
}
