//! `issue_comment_progress`.

use rules::access::Target;
use rules::access::stops::check_not_paused;
use rules::handoff::not_an_issue;
use rules::model::{IssueKey, IssueNumber, Marker, Nonce, Purpose, Repo, WriteRecord, digest};
use rules::text::Post;
use rules::wording;
use serde::Serialize;

use super::HermesWorker;
use crate::engine::holding;
use crate::error::Result;

#[derive(Debug, Serialize)]
pub struct Noted {
    pub repo: Repo,
    pub issue_number: IssueNumber,
    pub deduped: bool,
    pub url: Option<String>,
}

impl HermesWorker<'_> {
    pub async fn note(&self, target: &Target, note: &str) -> Result<Noted> {
        let text = wording::note(note, self.forge.scrubber())?;
        let issue = self.env.write(|tx| {
            holding::mark_session_active(tx, self.caller)?;
            holding::issue_meant(tx, self.settings, self.caller, target)
        })?;
        let lock = self.lock(&issue).await?;
        self.env.read(|tx| holding::check_not_lost(tx, self.caller, &issue))?;
        let record = self.note_record(&issue, target, text).await?;

        // The same note is posted once for each claim.
        let stored = self.env.read(|tx| tx.writes_on(&issue))?;
        let earlier = stored.into_iter().find(|write| write.record.digest == record.digest);
        let deduped = earlier.is_some();
        let mut write = match earlier {
            Some(earlier) => earlier,
            None => self.env.write(|tx| tx.add_write(&issue, record))?,
        };
        if write.is_unsent() {
            write = self.courier.submit(&lock, write).await?.write;
            self.unlock_and_catch_up(lock).await;
        }
        Ok(Noted { repo: issue.repo, issue_number: issue.number, deduped, url: write.record.url })
    }

    async fn note_record(&self, issue: &IssueKey, target: &Target, text: Post) -> Result<WriteRecord> {
        let claim = self.env.read(|tx| tx.held_claim(issue))?;
        let queue = match &claim {
            Some(claim) => self.queue_of(claim),
            None => target.queue(self.settings)?,
        };
        // An outage must not lose the note, so only a clear answer refuses it.
        if claim.is_none()
            && let Ok(found) = self.forge.issue(issue).await
        {
            if found.is_pull_request() {
                return Err(not_an_issue(issue));
            }
            check_not_paused(self.settings, self.caller, issue, &found)?;
        }
        let nonce = claim.map(|claim| claim.nonce);
        Ok(WriteRecord {
            purpose: Purpose::Note,
            queue: queue.name.clone(),
            digest: digest(&["note", nonce.as_ref().map_or("", Nonce::as_str), text.as_str()]),
            claim: nonce,
            session: self.caller.session(),
            asked_by: Some(self.caller.clone()),
            text: Some(text),
            marker: Marker::Note { id: self.env.nonce() },
            tried_at: None,
            url: None,
        })
    }
}
