//! Things that are only worth remembering. Any of them may be deleted at any time.

use jiff::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Tx;
use super::columns::{Json, Time};
use crate::error::Result;

/// A thread of huge comments is read again rather than kept.
const ENTRY_LIMIT: usize = 512 * 1024;

impl Tx<'_> {
    /// An entry in a shape that this version does not know is a miss.
    pub fn cached<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let sql = "SELECT value FROM cache WHERE key = ?1 AND expires_at > ?2";
        Ok(self.one(sql, (key, Time(self.now)), |row| Ok(row.get::<_, Json<T>>(0).ok()))?.flatten().map(|json| json.0))
    }

    pub fn cache(&self, key: &str, value: &impl Serialize, until: Timestamp) -> Result<()> {
        let sql = "REPLACE INTO cache SELECT ?1, ?2, ?3 WHERE length(?3) <= ?4";
        self.run(sql, (key, Time(until), Json(value), ENTRY_LIMIT as i64)).map(drop)
    }

    pub fn forget(&self, key: &str) -> Result<()> {
        self.run("DELETE FROM cache WHERE key = ?1", [key]).map(drop)
    }

    /// Moves an entry's end to `until`, unless it already lies after `unless_after`.
    pub fn keep_cached(&self, key: &str, until: Timestamp, unless_after: Timestamp) -> Result<()> {
        let sql = "UPDATE cache SET expires_at = ?2 WHERE key = ?1 AND expires_at < ?3";
        self.run(sql, (key, Time(until), Time(unless_after))).map(drop)
    }
}
