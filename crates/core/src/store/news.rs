//! News that has not reached all of its destinations yet.

use jiff::Timestamp;
use rules::news::News;

use super::Tx;
use super::columns::{self, Json, Time};
use crate::error::Result;

/// Of news that cannot be delivered, the oldest goes.
const MOST_WAITING: i64 = 1000;

pub struct StoredNews {
    pub id: i64,
    pub at: Timestamp,
    pub news: News,
}

impl Tx<'_> {
    /// Gives its id.
    pub fn add_news(&self, news: &News) -> Result<i64> {
        let sql = "DELETE FROM news WHERE id <= (SELECT id FROM news ORDER BY id DESC LIMIT 1 OFFSET ?1)";
        self.run(sql, [MOST_WAITING - 1])?;
        self.run("INSERT INTO news VALUES (NULL, ?1, ?2, ?3)", (Time(self.now), self.host()?, Json(news)))?;
        Ok(self.connection.last_insert_rowid())
    }

    /// Oldest first.
    pub fn news(&self) -> Result<Vec<StoredNews>> {
        self.all("SELECT id, at, record FROM news WHERE host = ?1 ORDER BY id", [self.host()?], |row| {
            Ok(StoredNews { id: row.get(0)?, at: columns::time(row, 1)?, news: columns::json(row, 2)? })
        })
    }

    /// Does nothing if it has been delivered meanwhile.
    pub fn update_news(&self, id: i64, change: impl FnOnce(&mut News)) -> Result<()> {
        if let Some(mut news) = self.one("SELECT record FROM news WHERE id = ?1", [id], |row| columns::json(row, 0))? {
            change(&mut news);
            self.run("UPDATE news SET record = ?2 WHERE id = ?1", (id, Json(news)))?;
        }
        Ok(())
    }

    pub fn delete_news(&self, id: i64) -> Result<()> {
        self.run("DELETE FROM news WHERE id = ?1", [id]).map(drop)
    }
}
