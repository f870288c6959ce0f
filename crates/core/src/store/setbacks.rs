//! The issues on which the forge keeps failing.

use rules::model::IssueKey;
use rules::setback::{SETBACK_MEMORY, Setback, may_be_issues_own};

use super::Tx;
use super::columns::{self, Json, Time};
use crate::error::{Error, Result};

impl Tx<'_> {
    pub fn setback(&self, issue: &IssueKey) -> Result<Option<Setback>> {
        let (host, repo, number) = self.issue_params(issue)?;
        let sql = "SELECT record FROM setbacks WHERE host = ?1 AND repo = ?2 AND number = ?3 AND failed_at > ?4";
        self.one(sql, (host, repo, number, Time(self.now - SETBACK_MEMORY)), |row| columns::json(row, 0))
    }

    pub fn setbacks(&self) -> Result<Vec<(IssueKey, Setback)>> {
        let sql = "SELECT * FROM setbacks WHERE host = ?1 AND failed_at > ?2";
        let values = (self.host()?, Time(self.now - SETBACK_MEMORY));
        self.all(sql, values, |row| Ok((columns::issue(row)?, columns::json(row, 2)?)))
    }

    pub fn is_resting(&self, issue: &IssueKey) -> Result<bool> {
        Ok(self.setback(issue)?.is_some_and(|setback| setback.is_resting(self.now)))
    }

    /// Does nothing for a failure that is the same for all issues.
    pub fn add_setback(&self, issue: &IssueKey, error: &Error) -> Result<()> {
        if !may_be_issues_own(error) {
            return Ok(());
        }
        let setback = Setback::after(self.setback(issue)?.as_ref(), error, self.now);
        let values = (issue.repo.as_str(), issue.number.0, Json(setback), Time(self.now), self.host()?);
        self.run("REPLACE INTO setbacks VALUES (?1, ?2, ?3, ?4, ?5)", values).map(drop)
    }

    pub fn mark_setback_told(&self, issue: &IssueKey) -> Result<()> {
        let sql = "UPDATE setbacks SET record = json_set(record, '$.was_told', json('true'))
                   WHERE host = ?1 AND repo = ?2 AND number = ?3";
        self.run(sql, self.issue_params(issue)?).map(drop)
    }

    /// After something has worked on the issue. That proves nothing while a write to it is still stuck.
    pub fn clear_setback(&self, issue: &IssueKey) -> Result<()> {
        let sql = "DELETE FROM setbacks WHERE host = ?1 AND repo = ?2 AND number = ?3 AND NOT EXISTS
                   (SELECT 1 FROM writes WHERE host = ?1 AND repo = ?2 AND number = ?3 AND done_at IS NULL)";
        self.run(sql, self.issue_params(issue)?).map(drop)
    }
}
