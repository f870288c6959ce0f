//! `issue_comment_progress`.

use rules::model::{IssueKey, IssueNumber, Marker, Purpose, Repo, SessionId, Stage, WriteRecord, digest};
use rules::wording;
use serde::Serialize;

use crate::engine::Worker;
use crate::engine::holding::{self, Target};
use crate::error::{Code, Error, Result};
use crate::forge::{Forge, IssueReader};

#[derive(Debug, Serialize)]
pub struct Noted {
    pub repo: Repo,
    pub issue_number: IssueNumber,
    pub deduped: bool,
    pub url: Option<String>,
}

impl Worker<'_> {
    pub async fn note(&self, caller: &SessionId, target: &Target, note: &str) -> Result<Noted> {
        let text = wording::note(note, self.github.scrubber())?;
        let _lock = self.lock().await?;
        let (session, issue, claim) = self.env.write(|tx| {
            let session = holding::check_in(tx, caller)?;
            let issue = target.resolve(tx, self.settings, &session)?;
            let claim = tx.claim(&issue)?.filter(|claim| claim.stage == Stage::Held);
            Ok((session, issue, claim))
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
                session: session.id,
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

pub fn not_an_issue(issue: &IssueKey) -> Error {
    Error::new(Code::InvalidArgument, format!("{issue} is a pull request, not an issue"))
        .hint("Give the number of the issue that it belongs to.")
}
