//! Posts the automatic line after a turn. Tokens count as reported only once the forge is known to show them, so a line
//! that fails loses none: they join the next line.

use rules::change::Why;
use rules::model::{Claim, IssueKey, Marker, Purpose, Tokens, Write, WriteRecord, digest};
use rules::progress::{is_time_for_line, progress_sentence, says_something_new};
use rules::settings::ProgressStyle;
use rules::wording;

use super::courier::Courier;
use super::lock::IssueLock;
use crate::error::Result;
use crate::store::Tx;

impl Courier<'_> {
    /// Does nothing if another call is at the issue, or no line is due.
    pub async fn report_progress(&self, issue: &IssueKey, reply: &str) -> Result<()> {
        let Some(lock) = IssueLock::try_take(self.env, issue)? else { return Ok(()) };
        let lost_line = self.find_lost_line(issue).await?;
        let Some(mut claim) = self.env.read(|tx| tx.held_claim(issue))? else { return Ok(()) };
        let account = self.env.read(|tx| tx.account(issue))?;
        let total = self.env.read(|tx| tx.total(issue))?;
        let settings = &self.claims.queue_of(&claim).progress;
        let sentence = progress_sentence(settings, reply, self.forge.scrubber());
        if !is_time_for_line(settings, &account, self.env.now()) || !says_something_new(&account, total, &sentence) {
            return Ok(());
        }

        if settings.style == ProgressStyle::Edit {
            let status = wording::progress(&sentence, total, self.forge.scrubber())?;
            self.env.write(|tx| tx.update_claim(&mut claim, |claim| claim.status = Some(status)))?;
            self.claims.check_and_renew(&lock, &mut claim).await?;
            return self.env.write(|tx| count_as_reported(tx, issue, total, digest(&[&sentence])));
        }
        self.claims.check_unless_fresh(&lock, &mut claim).await?;
        let mut line = self.store_line(&claim, lost_line, &sentence, total - account.reported, total)?;
        self.post(&lock, &mut line, Why::Progress).await?;
        self.env.write(|tx| line_landed(tx, &mut line))
    }

    /// Looks for a line whose answer never came, and gives it back if it is not on the forge.
    async fn find_lost_line(&self, issue: &IssueKey) -> Result<Option<Write>> {
        let is_line_in_doubt =
            |write: &Write| matches!(write.record.purpose, Purpose::Progress { .. }) && write.record.text.is_some();
        let Some(mut line) = self.env.read(|tx| tx.writes_on(issue))?.into_iter().find(is_line_in_doubt) else {
            return Ok(None);
        };
        self.look_up(&mut line).await?;
        if line.record.url.is_none() {
            return Ok(Some(line));
        }
        self.env.write(|tx| line_landed(tx, &mut line))?;
        Ok(None)
    }

    /// A line that replaces a lost one takes its id. Should the lost one show after all, it is deleted as a copy.
    fn store_line(
        &self,
        claim: &Claim,
        lost: Option<Write>,
        sentence: &str,
        new: Tokens,
        upto: Tokens,
    ) -> Result<Write> {
        let lost_id = lost.as_ref().and_then(|lost| lost.record.marker.write_id().cloned());
        let record = WriteRecord {
            purpose: Purpose::Progress { sentence: digest(&[sentence]) },
            queue: claim.queue.clone(),
            claim: Some(claim.nonce.clone()),
            session: claim.session.clone().unwrap_or_default(),
            asked_by: Some(self.claims.outbox.caller().clone()),
            digest: String::new(),
            text: Some(wording::progress(sentence, new, self.forge.scrubber())?),
            marker: Marker::Progress { id: lost_id.unwrap_or_else(|| self.env.nonce()), upto },
            tried_at: lost.as_ref().and_then(|lost| lost.record.tried_at),
            url: None,
        };
        self.env.write(|tx| {
            if let Some(lost) = &lost {
                tx.delete_write(lost)?;
            }
            // Stored as done, so that no later call sends it as it is.
            let line = Write { done_at: Some(tx.now), ..tx.add_write(&claim.issue, record)? };
            tx.save_write(&line)?;
            Ok(line)
        })
    }
}

fn line_landed(tx: &Tx<'_>, line: &mut Write) -> Result<()> {
    if let (Purpose::Progress { sentence }, Marker::Progress { upto, .. }) = (&line.record.purpose, &line.record.marker)
    {
        count_as_reported(tx, &line.issue, *upto, sentence.clone())?;
    }
    if line.recheck_at.is_some() { tx.finish_write(line) } else { tx.delete_write(line) }
}

fn count_as_reported(tx: &Tx<'_>, issue: &IssueKey, upto: Tokens, sentence_digest: String) -> Result<()> {
    tx.update_account(issue, |account| {
        account.report_up_to(upto);
        account.last_line_at = Some(tx.now);
        account.last_sentence = Some(sentence_digest);
    })
}
