//! Which forge's rows a transaction sees. Rows of another host stay in the file, and show again when `api_url` names
//! it.

use rules::model::IssueKey;

use super::Tx;
use crate::error::{Error, Result};

impl Tx<'_> {
    /// The host that the settings name. While they cannot be read, tokens must still be counted, so it is then the host
    /// that was last worked on.
    pub(super) fn host(&self) -> Result<&str> {
        if let Some(host) = self.host_in_settings {
            return Ok(host);
        }
        let sql = "SELECT coalesce((SELECT host FROM journal WHERE result = 'done' ORDER BY id DESC LIMIT 1),
                                   (SELECT host FROM unconfirmed_host WHERE host != ''),
                                   (SELECT host FROM journal ORDER BY id DESC LIMIT 1),
                                   (SELECT host FROM claims ORDER BY claimed_at DESC LIMIT 1),
                                   (SELECT host FROM accounts), '')";
        let last_host = || Ok::<String, Error>(self.one(sql, [], |row| row.get(0))?.unwrap_or_default());
        self.last_host.get_or_try_init(last_host).map(String::as_str)
    }

    /// For a table whose key is `?1, ?2, ?3`.
    pub(super) fn issue_params<'p>(&'p self, issue: &'p IssueKey) -> Result<(&'p str, &'p str, u32)> {
        Ok((self.host()?, issue.repo.as_str(), issue.number.0))
    }

    /// The host under which rows are filed for now, if that is not the one in the settings.
    pub(super) fn outdated_host(&self) -> Result<Option<String>> {
        self.one("SELECT host FROM unconfirmed_host WHERE host != ?1", [self.host()?], |row| row.get(0))
    }

    /// Format 1 did not record the host, so its rows are filed under the one in the settings. That may be a typing
    /// mistake. So they follow the settings until a forge has accepted a write.
    pub(super) fn follow_settings(&self) -> Result<()> {
        let Some(outdated) = self.outdated_host()? else { return Ok(()) };
        for table in ["claims", "accounts", "usage", "writes", "setbacks", "unconfirmed_host"] {
            self.run(&format!("UPDATE OR IGNORE {table} SET host = ?1 WHERE host = ?2"), (self.host()?, &outdated))?;
        }
        Ok(())
    }

    pub fn confirm_host(&self) -> Result<()> {
        self.run("DELETE FROM unconfirmed_host WHERE host = ?1", [self.host()?]).map(drop)
    }
}
