//! The automatic line after a turn.

use jiff::Timestamp;
use rules::model::{Account, Claim, IssueKey, Marker, Purpose, Stage, Tokens, Write, WriteRecord, digest};
use rules::settings::{Progress, ProgressStyle};
use rules::text::{self, Scrubber};
use rules::wording;

use crate::engine::Worker;
use crate::error::{Code, Result, Tolerate};
use crate::forge::Forge;
use crate::store::Tx;

const SENTENCE_LIMIT: usize = 180;

/// Whether a line could be due at all. It needs no credential, so most turns end here.
pub fn is_time_for_line(settings: &Progress, account: &Account, now: Timestamp) -> bool {
    // A clock that was set back must not silence progress.
    settings.enabled && account.last_line_at.is_none_or(|last| now.duration_since(last).abs() >= settings.min_interval)
}

fn says_something_new(account: &Account, total: Tokens, sentence_digest: &str) -> bool {
    total != account.reported || account.last_sentence.as_deref() != Some(sentence_digest)
}

fn sentence(settings: &Progress, reply: &str, scrubber: Scrubber<'_>) -> String {
    // Scrubbed before it is cut, or half a secret would no longer look like one.
    let reply = if settings.include_reply { scrubber.scrub(&text::clean(reply)) } else { String::new() };
    let first = reply
        .lines()
        .map(|line| line.trim_start_matches(['#', '>', ' ']).trim())
        .find(|line| line.contains(char::is_alphanumeric) && !line.starts_with("```"));
    first.map_or_else(|| wording::TURN_FINISHED.to_owned(), |line| text::line(line, SENTENCE_LIMIT))
}

impl Worker<'_> {
    /// Tokens count as reported only once GitHub is known to show them, so a line that fails loses none.
    pub async fn report_progress(&self, issue: &IssueKey, reply: &str) -> Result<()> {
        let Some(_lock) = self.lock().await.tolerate(&[Code::Busy])? else { return Ok(()) };
        let unresolved = self.resolve_last_line(issue).await?;
        let (claim, account, total) =
            self.env.read(|tx| Ok((tx.claim(issue)?, tx.account(issue)?, tx.total(issue)?)))?;
        let Some(mut claim) = claim.filter(|claim| claim.stage == Stage::Held) else { return Ok(()) };
        let settings = &self.queue_of(&claim).progress;
        let sentence = sentence(settings, reply, self.github.scrubber());
        let said = digest(&[&sentence]);
        if !is_time_for_line(settings, &account, self.env.now()) || !says_something_new(&account, total, &said) {
            return Ok(());
        }
        if settings.style == ProgressStyle::Edit {
            let status = wording::progress(&sentence, total, self.github.scrubber())?;
            self.env.write(|tx| tx.update_claim(&mut claim, |claim| claim.status = Some(status)))?;
            self.keep(&mut claim).await?;
            return self.env.write(|tx| count_as_reported(tx, issue, total, said));
        }
        self.keep_if_stale(&mut claim).await?;
        let mut write = self.record_line(&claim, unresolved, &sentence, total - account.reported, total)?;
        self.post(&mut write).await?;
        self.env.write(|tx| line_landed(tx, &mut write))
    }

    /// Settles a line whose answer never came, and gives it back if it is not on GitHub.
    async fn resolve_last_line(&self, issue: &IssueKey) -> Result<Option<Write>> {
        let is_open_line =
            |write: &Write| matches!(write.record.purpose, Purpose::Progress { .. }) && write.record.text.is_some();
        let Some(mut line) = self.env.read(|tx| tx.writes_on(issue))?.into_iter().find(is_open_line) else {
            return Ok(None);
        };
        self.look_up(&mut line).await?;
        if line.record.url.is_none() {
            return Ok(Some(line));
        }
        self.env.write(|tx| line_landed(tx, &mut line)).map(|()| None)
    }

    /// A line that replaces a lost one takes its id: should the lost one show after all, it is deleted as a copy.
    fn record_line(
        &self,
        claim: &Claim,
        replaces: Option<Write>,
        sentence: &str,
        new: Tokens,
        upto: Tokens,
    ) -> Result<Write> {
        let id = replaces
            .as_ref()
            .and_then(|lost| lost.record.marker.write_id().cloned())
            .unwrap_or_else(|| self.env.nonce());
        let record = WriteRecord {
            purpose: Purpose::Progress { sentence: digest(&[sentence]) },
            queue: claim.queue.clone(),
            claim: Some(claim.nonce.clone()),
            session: claim.session.clone().unwrap_or_default(),
            asked_by: None,
            digest: String::new(),
            text: Some(wording::progress(sentence, new, self.github.scrubber())?),
            marker: Marker::Progress { id, upto },
            tried_at: replaces.as_ref().and_then(|lost| lost.record.tried_at),
            url: None,
        };
        self.env.write(|tx| {
            replaces.iter().try_for_each(|lost| tx.delete_write(lost))?;
            let write = Write { done_at: Some(tx.now), ..tx.add_write(&claim.issue, record)? };
            tx.save_write(&write).map(|()| write)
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
