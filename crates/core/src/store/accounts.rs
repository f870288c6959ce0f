//! Tokens and time per issue. These outlive claims.

use jiff::Timestamp;
use rules::model::{Account, Bill, BillsByModel, IssueKey, Money, SessionId, Spend, Stage, Tokens, digest};
use rusqlite::Row;

use super::Tx;
use super::columns::{self, Json};
use crate::error::Result;

/// Hermes repeats a request's id at once if at all, so the newest few thousand are memory enough.
const REQUESTS_REMEMBERED: i64 = 5000;

pub struct UsageRow {
    pub issue: IssueKey,
    pub spend: Spend,
}

fn spend(row: &Row<'_>, first: usize) -> rusqlite::Result<Spend> {
    let tokens = Tokens { input: row.get(first + 1)?, output: row.get(first + 2)? };
    let bill = Bill { tokens, cost: Money(row.get(first + 4)?), unpriced: row.get(first + 5)? };
    Ok(Spend { model: row.get(first)?, bill, cached: row.get(first + 3)?, cache_written: 0 })
}

impl Tx<'_> {
    pub fn account(&self, issue: &IssueKey) -> Result<Account> {
        let sql = "SELECT record FROM accounts WHERE host = ?1 AND repo = ?2 AND number = ?3";
        Ok(self.one(sql, self.issue_params(issue)?, |row| columns::json(row, 0))?.unwrap_or_default())
    }

    pub fn update_account(&self, issue: &IssueKey, change: impl FnOnce(&mut Account)) -> Result<()> {
        let mut account = self.account(issue)?;
        change(&mut account);
        let values = (issue.repo.as_str(), issue.number.0, Json(account), self.host()?);
        self.run("REPLACE INTO accounts VALUES (?1, ?2, ?3, ?4)", values).map(drop)
    }

    pub fn accounts(&self) -> Result<Vec<(IssueKey, Account)>> {
        let sql = "SELECT * FROM accounts WHERE host = ?1";
        self.all(sql, [self.host()?], |row| Ok((columns::issue(row)?, columns::json(row, 2)?)))
    }

    /// All that this profile has ever used for the issue.
    pub fn bill(&self, issue: &IssueKey) -> Result<Bill> {
        Ok(self.bills_by_model(issue)?.into_values().sum())
    }

    pub fn bills_by_model(&self, issue: &IssueKey) -> Result<BillsByModel> {
        let sql = "SELECT model, input, output, cached, cost, unpriced FROM usage
                   WHERE host = ?1 AND repo = ?2 AND number = ?3";
        let mut bills = BillsByModel::new();
        for Spend { model, bill, .. } in self.all(sql, self.issue_params(issue)?, |row| spend(row, 0))? {
            let sum = bills.entry(model).or_default();
            *sum = *sum + bill;
        }
        Ok(bills)
    }

    pub fn total(&self, issue: &IssueKey) -> Result<Tokens> {
        Ok(self.bill(issue)?.tokens)
    }

    /// An hour's calls count together, at the time of the last.
    pub fn usage(&self, since: Timestamp) -> Result<Vec<UsageRow>> {
        let sql = "SELECT * FROM usage WHERE host = ?1 AND at >= ?2";
        let read = |row: &Row<'_>| Ok(UsageRow { issue: columns::issue(row)?, spend: spend(row, 2)? });
        self.all(sql, (self.host()?, columns::Time(since)), read)
    }

    pub fn charge_issue(&self, issue: &IssueKey, spend: &Spend) -> Result<()> {
        let sql = "INSERT INTO usage VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10 / 3600000, ?10)
                   ON CONFLICT DO UPDATE SET input = input + ?4, output = output + ?5, cached = cached + ?6,
                                             cost = cost + ?7, unpriced = unpriced + ?8, at = ?10";
        let Spend { model, bill: Bill { tokens, cost, unpriced }, cached, .. } = spend;
        let (repo, number, now) = (issue.repo.as_str(), issue.number.0, columns::Time(self.now));
        let values = (repo, number, model, tokens.input, tokens.output, cached, cost.0, unpriced, self.host()?, now);
        self.run(sql, values).map(drop)
    }

    /// If the issue has no claim whose renewal or handoff would show what it has used, one more edit is due.
    pub fn note_late_bill(&self, issue: &IssueKey) -> Result<()> {
        let account = self.account(issue)?;
        if !self.has_won_claim(issue)?
            && account.last_claim.is_some()
            && !account.missing_from_forge(self.bill(issue)?).is_empty()
        {
            let values = (issue.repo.as_str(), issue.number.0, self.host()?, columns::Time(self.now));
            self.run("INSERT OR IGNORE INTO late_bills VALUES (?1, ?2, ?3, ?4)", values)?;
        }
        Ok(())
    }

    /// Its own edits then keep the bill current.
    pub fn has_won_claim(&self, issue: &IssueKey) -> Result<bool> {
        Ok(self.claim(issue)?.is_some_and(|claim| claim.stage != Stage::Claiming))
    }

    pub fn late_bills(&self) -> Result<Vec<IssueKey>> {
        self.all("SELECT repo, number FROM late_bills WHERE host = ?1", [self.host()?], columns::issue)
    }

    pub fn forget_late_bill(&self, issue: &IssueKey) -> Result<()> {
        let sql = "DELETE FROM late_bills WHERE host = ?1 AND repo = ?2 AND number = ?3";
        self.run(sql, self.issue_params(issue)?).map(drop)
    }

    /// Keeps tokens whose issue the rest of the turn will decide.
    pub fn charge_turn(&self, session: &SessionId, parent: Option<&SessionId>, spend: &Spend) -> Result<()> {
        let sql = "INSERT INTO turn_usage VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)
                   ON CONFLICT DO UPDATE SET input = input + ?3, output = output + ?4, cached = cached + ?5,
                                             cost = cost + ?6, unpriced = unpriced + ?7";
        let Spend { model, bill: Bill { tokens, cost, unpriced }, cached, .. } = spend;
        let parent = parent.map(SessionId::as_str);
        let values = (session.as_str(), model, tokens.input, tokens.output, cached, cost.0, unpriced, parent);
        self.run(sql, values).map(drop)
    }

    pub fn turn_usage(&self, session: &SessionId) -> Result<Vec<Spend>> {
        let sql = "SELECT model, input, output, cached, cost, unpriced FROM turn_usage WHERE session = ?1";
        self.all(sql, [session.as_str()], |row| spend(row, 0))
    }

    pub fn take_turn_usage(&self, session: &SessionId) -> Result<Vec<Spend>> {
        let sql = "DELETE FROM turn_usage WHERE session = ?1 RETURNING model, input, output, cached, cost, unpriced";
        self.all(sql, [session.as_str()], |row| spend(row, 0))
    }

    /// The subagents of `parent` that have tokens waiting.
    pub fn subagents_with_turn_usage(&self, parent: &SessionId) -> Result<Vec<SessionId>> {
        let sql = "SELECT DISTINCT session FROM turn_usage WHERE parent = ?1";
        self.all(sql, [parent.as_str()], |row| row.get::<_, String>(0).map(SessionId::new))
    }

    /// False if the request was counted before.
    pub fn count_request(&self, id: &str) -> Result<bool> {
        let digest = digest(&[id]);
        // One request in 4,096 scans the table, which spares all the others an index or a counter to write.
        if digest.ends_with("000") {
            let sql = "DELETE FROM counted_requests WHERE counted_at <
                       (SELECT counted_at FROM counted_requests ORDER BY counted_at DESC LIMIT 1 OFFSET ?1)";
            self.run(sql, [REQUESTS_REMEMBERED])?;
        }
        Ok(self.run("INSERT OR IGNORE INTO counted_requests VALUES (?1, ?2)", (digest, columns::Time(self.now)))? == 1)
    }
}
