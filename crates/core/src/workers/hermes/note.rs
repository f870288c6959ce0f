//! `issue_comment_progress`.

use rules::access::Target;
use rules::handoff::not_an_issue;
use rules::model::{Caller, IssueNumber, Marker, Purpose, Repo, Stage, WriteRecord, digest};
use rules::wording;
use serde::Serialize;

use crate::engine::{Worker, holding};
use crate::error::Result;
use crate::forge::{Forge, IssueReader};

#[derive(Debug, Serialize)]
pub struct Noted {
    pub repo: Repo,
    pub issue_number: IssueNumber,
    pub deduped: bool,
    pub url: Option<String>,
}

impl Worker<'_> {
    pub async fn note(&self, caller: &Caller, target: &Target, note: &str) -> Result<Noted> {
        let text = wording::note(note, self.github.scrubber())?;
        let _lock = self.lock().await?;
        let (issue, claim) = self.env.write(|tx| {
            holding::check_in(tx, caller)?;
            let issue = holding::issue_meant(tx, self.settings, caller, target)?;
            let claim = tx.claim(&issue)?.filter(|claim| claim.stage == Stage::Held);
            Ok((issue, claim))
        })?;
        let queue = claim.as_ref().map_or_else(|| target.queue(self.settings), |claim| Ok(self.queue_of(claim)))?;
        if claim.is_none() && self.github.issue(&issue).await.is_ok_and(|found| found.is_pull_request()) {
            return Err(not_an_issue(&issue));
        }
        let nonce = claim.map(|claim| claim.nonce);
        let digest = digest(&["note", nonce.as_ref().map_or("", |nonce| nonce.as_str()), text.as_str()]);
        let (mut write, deduped) = self.env.write(|tx| {
            if let Some(earlier) = tx.writes_on(&issue)?.into_iter().find(|write| write.record.digest == digest) {
                return Ok((earlier, true));
            }
            let record = WriteRecord {
                purpose: Purpose::Note,
                queue: queue.name.clone(),
                claim: nonce,
                session: caller.session(),
                asked_by: Some(caller.clone()),
                digest,
                text: Some(text),
                marker: Marker::Note { id: self.env.nonce() },
                tried_at: None,
                url: None,
            };
            Ok((tx.add_write(&issue, record)?, false))
        })?;
        if write.done_at.is_none() {
            self.submit(&mut write).await?;
        }
        Ok(Noted { repo: issue.repo, issue_number: issue.number, deduped, url: write.record.url })
    }
}
