//! The record of each decision and each write to a forge: what, for which issue, who asked, why, and how it turned out.

use jiff::Timestamp;
use rules::change::{Change, Why};
use rules::model::{Caller, IssueKey, IssueNumber, Repo, StoredSubject, Subject};
use rules::text::{self, Scrubber};
use rusqlite::{Row, params};
use serde::Serialize;

use super::Tx;
use super::columns::{self, Time};
use crate::error::Result;

/// About 4 MB.
const MOST_ENTRIES: i64 = 20_000;
const REASON_LIMIT: usize = 400;

/// A write that is under way.
pub struct OpenEntry(i64);

#[derive(Serialize)]
pub struct JournalEntry {
    #[serde(skip)]
    pub id: i64,
    pub at: Timestamp,
    pub repo: Repo,
    /// `None` for what concerns a whole queue.
    pub issue_number: Option<IssueNumber>,
    pub caller: String,
    /// `decision` or `write`.
    pub kind: &'static str,
    pub what: String,
    pub reason: String,
    /// Of a write that has ended.
    pub result: Option<String>,
    pub times: u32,
    pub last_at: Timestamp,
}

impl JournalEntry {
    pub fn is_open(&self) -> bool {
        self.kind == "write" && self.result.is_none()
    }
}

/// Which entries to read.
#[derive(Default)]
pub struct JournalQuery {
    pub number: Option<IssueNumber>,
    pub since: Timestamp,
    pub after_id: i64,
}

fn entry(row: &Row<'_>) -> rusqlite::Result<JournalEntry> {
    let stored = StoredSubject { repo: Repo::new(row.get::<_, String>("repo")?), number: row.get("number")? };
    let subject = Subject::from(stored);
    Ok(JournalEntry {
        id: row.get("id")?,
        at: columns::time(row, 1)?,
        repo: subject.repo().clone(),
        issue_number: subject.issue().map(|issue| issue.number),
        caller: text::line(&row.get::<_, String>("caller")?, 200),
        kind: if row.get("is_decision")? { "decision" } else { "write" },
        what: row.get("change")?,
        reason: row.get("why")?,
        result: row.get("result")?,
        times: row.get("times")?,
        last_at: row.get::<_, Time>("last_at")?.0,
    })
}

fn fit_to_keep(words: &str) -> String {
    text::line(&Scrubber::default().scrub(words), REASON_LIMIT)
}

impl Tx<'_> {
    pub fn open_entry(&self, issue: &IssueKey, caller: &Caller, why: Why, change: Change<'_>) -> Result<OpenEntry> {
        let sql = "INSERT INTO journal (at, last_at, host, repo, number, caller, why, change)
                   VALUES (?1, ?1, ?2, ?3, ?4, ?5, ?6, ?7)";
        let (caller, why, change) = (caller.to_string(), why.to_string(), change.to_string());
        self.run(sql, params![Time(self.now), self.host()?, issue.repo.as_str(), issue.number.0, caller, why, change])?;
        Ok(OpenEntry(self.connection.last_insert_rowid()))
    }

    /// A write that repeats the issue's last entry, as a renewal does, is counted there.
    pub fn close_entry(&self, OpenEntry(id): OpenEntry, result: &str) -> Result<()> {
        self.run("UPDATE journal SET result = ?2 WHERE id = ?1", (id, fit_to_keep(result)))?;
        let sql = "UPDATE journal SET times = journal.times + 1, last_at = new.at FROM journal AS new
                   WHERE new.id = ?1
                     AND journal.id = (SELECT max(id) FROM journal AS old
                                       WHERE old.repo = new.repo AND old.number = new.number AND old.id < ?1)
                     AND (journal.host, journal.caller, journal.why, journal.change, journal.result)
                       = (new.host, new.caller, new.why, new.change, new.result)";
        if self.run(sql, [id])? > 0 {
            self.run("DELETE FROM journal WHERE id = ?1", [id])?;
        }
        Ok(())
    }

    /// `reason` must hold no model's words.
    pub fn note_decision(&self, subject: impl Into<Subject>, caller: &Caller, what: &str, reason: &str) -> Result<()> {
        let sql = "INSERT INTO journal (at, last_at, host, repo, number, caller, why, change, is_decision)
                   VALUES (?1, ?1, ?2, ?3, ?4, ?5, ?6, ?7, 1)";
        let (caller, reason) = (caller.to_string(), fit_to_keep(reason));
        let StoredSubject { repo, number } = subject.into().into();
        let values = params![Time(self.now), self.host()?, repo.as_str(), number, caller, reason, what];
        self.run(sql, values).map(drop)
    }

    /// For what each poll or tick finds again. It is noted only if the issue's last decision was another.
    pub fn note_state(&self, subject: impl Into<Subject>, caller: &Caller, what: &str, reason: &str) -> Result<()> {
        let sql = "SELECT change, why FROM journal WHERE host = ?1 AND repo = ?2 AND number = ?3 AND is_decision
                   ORDER BY id DESC LIMIT 1";
        let subject = subject.into();
        let StoredSubject { repo, number } = subject.clone().into();
        let last: Option<(String, String)> =
            self.one(sql, (self.host()?, repo.as_str(), number), |row| row.try_into())?;
        if last.is_some_and(|(known, why)| known == what && (why == reason || why == fit_to_keep(reason))) {
            return Ok(());
        }
        self.note_decision(subject, caller, what, reason)
    }

    /// Oldest first.
    pub fn journal(&self, query: &JournalQuery) -> Result<Vec<JournalEntry>> {
        let sql =
            "SELECT * FROM journal WHERE host = ?1 AND id > ?2 AND last_at >= ?3 AND number = coalesce(?4, number)
                   ORDER BY id";
        self.all(sql, (self.host()?, query.after_id, Time(query.since), query.number.map(|number| number.0)), entry)
    }

    pub(super) fn prune_journal(&self, old: Timestamp) -> Result<()> {
        let sql = "DELETE FROM journal
                   WHERE last_at < ?1 OR id <= (SELECT id FROM journal ORDER BY id DESC LIMIT 1 OFFSET ?2)";
        self.run(sql, (Time(old), MOST_ENTRIES)).map(drop)
    }
}
