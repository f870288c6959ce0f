//! The claims that this profile holds, or is getting or giving up.

use std::cmp::Reverse;

use rules::access::Holding;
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
        record: columns::json(row, 15)?,
    })
}

impl Tx<'_> {
    pub fn claim(&self, issue: &IssueKey) -> Result<Option<Claim>> {
        self.one("SELECT * FROM claims WHERE host = ?1 AND repo = ?2 AND number = ?3", self.issue_params(issue)?, read)
    }

    pub fn held_claim(&self, issue: &IssueKey) -> Result<Option<Claim>> {
        Ok(self.claim(issue)?.filter(|claim| claim.stage == Stage::Held))
    }

    pub fn half_made_claim(&self, issue: &IssueKey) -> Result<Option<Claim>> {
        Ok(self.claim(issue)?.filter(|claim| claim.stage == Stage::Claiming))
    }

    /// Oldest first.
    pub fn claims(&self) -> Result<Vec<Claim>> {
        self.all("SELECT * FROM claims WHERE host = ?1 ORDER BY claimed_at", [self.host()?], read)
    }

    /// What a session holds, its current claim first.
    pub fn claims_held_by(&self, session: &SessionId) -> Result<Vec<Claim>> {
        let sql = "SELECT * FROM claims WHERE host = ?1 AND session = ?2 AND stage = 'held'";
        let mut claims = self.all(sql, [self.host()?, session.as_str()], read)?;
        // SQLite's sorter costs more to start than this query to run.
        claims.sort_by_key(|claim| Reverse(claim.bound_at));
        Ok(claims)
    }

    /// Every held claim with its session, the latest first.
    pub fn holdings(&self) -> Result<Vec<Holding>> {
        let mut holdings = Vec::new();
        for claim in self.claims()? {
            if claim.stage == Stage::Held {
                let holder = self.session(&claim.session.clone().unwrap_or_default())?;
                let has_setback = self.setback(&claim.issue)?.is_some();
                holdings.push(Holding { claim, holder, has_setback });
            }
        }
        holdings.sort_by_key(|holding| Reverse(holding.claim.bound_at));
        Ok(holdings)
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
            Json(&claim.record),
            self.host()?,
        ];
        self.run("REPLACE INTO claims VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", values).map(drop)
    }

    /// Changes the stored row, not a copy read before some request, and brings `claim` up to date with it.
    pub fn update_claim(&self, claim: &mut Claim, change: impl FnOnce(&mut Claim)) -> Result<()> {
        match self.claim(&claim.issue)? {
            Some(stored) if stored.nonce == claim.nonce => {
                *claim = stored;
                change(claim);
                self.save_claim(claim)
            }
            // The claim has ended meanwhile, and must not come back.
            _ => {
                change(claim);
                Ok(())
            }
        }
    }

    pub fn delete_claim(&self, issue: &IssueKey) -> Result<()> {
        self.run("DELETE FROM claims WHERE host = ?1 AND repo = ?2 AND number = ?3", self.issue_params(issue)?)
            .map(drop)
    }
}
