//! The claims that this profile holds, or is getting or giving up.

use rules::model::{Claim, CommentId, IssueKey, Label, Nonce, SessionId, Stage};
use rules::text::Post;
use rusqlite::types::FromSqlError;
use rusqlite::{Row, params};

use super::Tx;
use super::columns::{self, Json, Time};
use crate::error::Result;

fn stage(row: &Row<'_>, column: usize) -> rusqlite::Result<Stage> {
    let stored = row.get_ref(column)?.as_str()?;
    let stages = [Stage::Claiming, Stage::Held, Stage::Leaving];
    Ok(stages.into_iter().find(|stage| stage.as_str() == stored).ok_or(FromSqlError::InvalidType)?)
}

fn read(row: &Row<'_>) -> rusqlite::Result<Claim> {
    Ok(Claim {
        issue: columns::issue(row)?,
        queue: row.get(2)?,
        stage: stage(row, 3)?,
        session: row.get::<_, Option<String>>(4)?.map(SessionId::new),
        bound_at: columns::time(row, 5)?,
        claimed_at: columns::time(row, 6)?,
        nonce: Nonce::new(row.get::<_, String>(7)?),
        label: row.get::<_, Option<String>>(8)?.map(Label::new),
        comment: row.get::<_, Option<i64>>(9)?.map(CommentId),
        attempts: row.get(10)?,
        looked_at: columns::time(row, 11)?,
        renew_at: columns::time(row, 12)?,
        expires_at: columns::time(row, 13)?,
        status: row.get::<_, Option<Json<Post>>>(14)?.map(|json| json.0),
    })
}

impl Tx<'_> {
    pub fn claim(&self, issue: &IssueKey) -> Result<Option<Claim>> {
        self.one("SELECT * FROM claims WHERE repo = ?1 AND number = ?2", columns::issue_params(issue), read)
    }

    /// Oldest first.
    pub fn claims(&self) -> Result<Vec<Claim>> {
        self.all("SELECT * FROM claims ORDER BY claimed_at", [], read)
    }

    /// What a session holds, its current claim first.
    pub fn claims_held_by(&self, session: &SessionId) -> Result<Vec<Claim>> {
        let mut claims =
            self.all("SELECT * FROM claims WHERE session = ?1 AND stage = 'held'", [session.as_str()], read)?;
        // SQLite's sorter costs more to start than this query to run.
        claims.sort_by_key(|claim| std::cmp::Reverse(claim.bound_at));
        Ok(claims)
    }

    pub fn save_claim(&self, claim: &Claim) -> Result<()> {
        let values = params![
            claim.issue.repo.as_str(),
            claim.issue.number.0,
            claim.queue,
            claim.stage.as_str(),
            claim.session.as_ref().map(SessionId::as_str),
            Time(claim.bound_at),
            Time(claim.claimed_at),
            claim.nonce.as_str(),
            claim.label.as_ref().map(Label::as_str),
            claim.comment.map(|comment| comment.0),
            claim.attempts,
            Time(claim.looked_at),
            Time(claim.renew_at),
            Time(claim.expires_at),
            claim.status.as_ref().map(Json),
        ];
        self.run("REPLACE INTO claims VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values).map(drop)
    }

    /// Changes the stored row, not a copy read before some request, and brings `claim` up to date with it.
    pub fn update_claim(&self, claim: &mut Claim, change: impl FnOnce(&mut Claim)) -> Result<()> {
        let stored = self.claim(&claim.issue)?.filter(|stored| stored.nonce == claim.nonce);
        let is_stored = stored.is_some();
        if let Some(stored) = stored {
            *claim = stored;
        }
        change(claim);
        if is_stored { self.save_claim(claim) } else { Ok(()) }
    }

    pub fn delete_claim(&self, issue: &IssueKey) -> Result<()> {
        self.run("DELETE FROM claims WHERE repo = ?1 AND number = ?2", columns::issue_params(issue)).map(drop)
    }
}
