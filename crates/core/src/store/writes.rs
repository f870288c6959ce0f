//! Writes to the forge, recorded before they are sent.

use rules::model::{IssueKey, Write, WriteRecord};
use rusqlite::Row;

use super::Tx;
use super::columns::{self, Json, Time};
use crate::error::Result;

fn read(row: &Row<'_>) -> rusqlite::Result<Write> {
    let time = |column| row.get::<_, Option<Time>>(column).map(|time| time.map(|time| time.0));
    Ok(Write {
        issue: columns::issue(row)?,
        id: row.get(2)?,
        record: columns::json(row, 3)?,
        done_at: time(4)?,
        recheck_at: time(5)?,
    })
}

impl Tx<'_> {
    pub fn add_write(&self, issue: &IssueKey, record: WriteRecord) -> Result<Write> {
        let sql = "INSERT INTO writes (repo, number, record, host) VALUES (?1, ?2, ?3, ?4)";
        self.run(sql, (issue.repo.as_str(), issue.number.0, Json(&record), self.host()?))?;
        Ok(Write {
            id: self.connection.last_insert_rowid(),
            issue: issue.clone(),
            record,
            done_at: None,
            recheck_at: None,
        })
    }

    pub fn save_write(&self, write: &Write) -> Result<()> {
        let sql = "UPDATE writes SET record = ?2, done_at = ?3, recheck_at = ?4 WHERE id = ?1";
        self.run(sql, (write.id, Json(&write.record), write.done_at.map(Time), write.recheck_at.map(Time))).map(drop)
    }

    pub fn finish_write(&self, write: &mut Write) -> Result<()> {
        write.done_at = Some(self.now);
        write.record.text = None;
        self.save_write(write)
    }

    pub fn delete_write(&self, write: &Write) -> Result<()> {
        self.run("DELETE FROM writes WHERE id = ?1", [write.id]).map(drop)
    }

    /// Oldest first.
    pub fn writes_on(&self, issue: &IssueKey) -> Result<Vec<Write>> {
        let sql = "SELECT repo, number, id, record, done_at, recheck_at FROM writes
                   WHERE host = ?1 AND repo = ?2 AND number = ?3 ORDER BY id";
        self.all(sql, self.issue_params(issue)?, read)
    }

    pub fn last_handoff(&self, issue: &IssueKey) -> Result<Option<Write>> {
        Ok(self.writes_on(issue)?.into_iter().rfind(Write::is_handoff))
    }

    pub fn unsent_handoff(&self, issue: &IssueKey) -> Result<Option<Write>> {
        Ok(self.last_handoff(issue)?.filter(Write::is_unsent))
    }

    /// What is unsent, or due for its second look; oldest first.
    pub fn open_writes(&self) -> Result<Vec<Write>> {
        let sql = "SELECT repo, number, id, record, done_at, recheck_at FROM writes
                   WHERE (done_at IS NULL OR recheck_at IS NOT NULL) AND (done_at IS NULL OR recheck_at <= ?1)
                   AND host = ?2 ORDER BY id";
        self.all(sql, (Time(self.now), self.host()?), read)
    }
}
