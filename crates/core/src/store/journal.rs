//! The record of every write to a forge: what, for which issue, who asked, why, and how it turned out.

use rules::change::{Change, Why};
use rules::model::{Caller, IssueKey};
use rusqlite::params;

use super::Tx;
use super::columns::Time;
use crate::error::Result;

pub struct JournalEntry(i64);

impl Tx<'_> {
    pub fn open_entry(&self, issue: &IssueKey, caller: &Caller, why: Why, change: Change<'_>) -> Result<JournalEntry> {
        let sql = "INSERT INTO journal (at, host, repo, number, caller, why, change) VALUES (?, ?, ?, ?, ?, ?, ?)";
        let values = params![
            Time(self.now),
            self.host()?,
            issue.repo.as_str(),
            issue.number.0,
            caller.to_string(),
            why.to_string(),
            change.to_string(),
        ];
        self.run(sql, values)?;
        Ok(JournalEntry(self.connection.last_insert_rowid()))
    }

    pub fn close_entry(&self, entry: JournalEntry, result: &str) -> Result<()> {
        self.run("UPDATE journal SET result = ?2 WHERE id = ?1", (entry.0, result)).map(drop)
    }
}
