//! Sending recorded writes so that each lands once. GitHub has no idempotency key, so a write whose outcome is unknown
//! is looked for, by its marker, before it is sent again.

use jiff::SignedDuration;
use rules::model::{Claim, IssueKey, Loss, Purpose, Stage, Write};

use super::Worker;
use crate::error::{Code, Error, Result, Tolerate};
use crate::forge::{Forge, Patience};
use crate::lookup::read_discussion;

/// A copy that the look-up missed has shown by then.
const RECHECK_AFTER: SignedDuration = SignedDuration::from_secs(90);

impl Worker<'_> {
    /// Sends what earlier calls left, if no other call is at it.
    pub async fn catch_up(&self) -> Result<()> {
        match self.lock().await.tolerate(&[Code::Busy])? {
            Some(_lock) => self.flush(None).await,
            None => Ok(()),
        }
    }

    /// Sends the writes recorded before `next`, or all. It fails only for what would stop `next` too: an outage, or
    /// an unsent write on the same issue, which must go first.
    pub async fn flush(&self, next: Option<&Write>) -> Result<()> {
        let mut stuck: Vec<IssueKey> = Vec::new();
        for mut write in self.env.read(|tx| tx.open_writes())? {
            if next.is_some_and(|next| write.id >= next.id) || stuck.contains(&write.issue) {
                continue;
            }
            let sent = if write.done_at.is_some() {
                self.recheck(&mut write).await
            } else {
                self.deliver(&mut write).await.map(drop)
            };
            let Err(error) = sent else { continue };
            if error.code.is_transient() || error.queued && next.is_some_and(|next| next.issue == write.issue) {
                return Err(Error { queued: false, ..error });
            }
            let fate = if error.queued { "is still unsent" } else { "was dropped" };
            let report = format!("an earlier write to {} {fate}: {error}", write.issue);
            if error.queued {
                stuck.push(write.issue);
            } else if !write.record.session.is_anonymous() {
                self.env.write(|tx| {
                    tx.update_session(&write.record.session, |session| session.notices.push(report.clone()))
                })?;
            }
            self.env.warn(report);
        }
        Ok(())
    }

    /// Sends a tool's own write, after all that came before it. Gives a warning where a part was left out.
    pub async fn submit(&self, write: &mut Write) -> Result<Option<String>> {
        self.flush(Some(write)).await.map_err(queued)?;
        self.deliver(write).await
    }

    /// On failure the write is either kept, and the error says `queued`, or dropped for good.
    async fn deliver(&self, write: &mut Write) -> Result<Option<String>> {
        let mut pauses = self.github.pace().retries();
        let error = loop {
            let earlier_try = write.record.tried_at;
            let error = match self.try_once(write).await {
                Ok(warning) => return Ok(warning),
                Err(error) => error,
            };
            // Reads and repeatable writes have had their retries in the client.
            let comment_in_doubt = write.record.url.is_none() && write.record.tried_at != earlier_try;
            match pauses.next() {
                Some(pause) if comment_in_doubt => self.github.pace().wait(pause).await.map_err(queued)?,
                _ => break error,
            }
        };
        if !self.is_hopeless(&error, &write.issue.repo).await {
            return Err(queued(error));
        }
        self.env.write(|tx| {
            if let (Purpose::Handoff(_), Some(mut claim)) = (&write.record.purpose, tx.claim(&write.issue)?) {
                tx.update_claim(&mut claim, |claim| claim.stage = Stage::Held)?;
            }
            if write.recheck_at.is_none() {
                return tx.delete_write(write);
            }
            // It went out twice, so a copy may have to be deleted. Nothing else of it may count as done.
            (write.record.purpose, write.record.digest) = (Purpose::Note, String::new());
            tx.finish_write(write)
        })?;
        Err(error)
    }

    async fn try_once(&self, write: &mut Write) -> Result<Option<String>> {
        self.look_up(write).await?;
        if let Purpose::Handoff(plan) = write.record.purpose.clone() {
            return self.carry_out(write, &plan).await;
        }
        if write.record.url.is_none() {
            if let Some(mut claim) = self.claim_behind(write)? {
                self.keep_if_stale(&mut claim).await?;
            }
            self.post(write).await?;
        }
        self.env.write(|tx| tx.finish_write(write)).map(|()| None)
    }

    /// The claim that a write was made under, which must still be ours.
    pub fn claim_behind(&self, write: &Write) -> Result<Option<Claim>> {
        let Some(nonce) = &write.record.claim else { return Ok(None) };
        let claim = self.env.read(|tx| tx.claim(&write.issue))?.filter(|claim| claim.nonce == *nonce);
        let lost = || Loss::new(&write.issue, "it ended before this was sent").error();
        claim.map(Some).ok_or_else(lost)
    }

    /// Finds out what became of a comment whose answer never came: afterwards `url` is set, or it is not there.
    pub async fn look_up(&self, write: &mut Write) -> Result<()> {
        let Some(tried_at) = write.record.tried_at.filter(|_| write.record.url.is_none()) else { return Ok(()) };
        let settle = self.settings.queue_of_work(&write.record.queue).settle;
        let early_by = (settle - self.env.now().duration_since(tried_at)).min(settle);
        let may_wait = self.github.pace().patience() == Patience::Tool;
        if may_wait {
            self.github.pace().wait(early_by).await?;
        }
        let discussion = read_discussion(&self.github, &write.issue).await?;
        match discussion.own_markers().rfind(|(_, marker)| *marker == write.record.marker) {
            Some((comment, _)) => write.record.url = Some(comment.url.clone()),
            None if may_wait || !early_by.is_positive() => return Ok(()),
            None => return Err(Error::new(Code::Unavailable, "an earlier comment may yet show")),
        }
        self.env.write(|tx| tx.save_write(write))
    }

    /// One try at the comment, recorded first so that a crash leaves a trace.
    pub async fn post(&self, write: &mut Write) -> Result<()> {
        let Some(text) = write.record.text.clone() else { return Ok(()) };
        let earlier_try = write.record.tried_at.replace(self.env.now());
        write.recheck_at = earlier_try.map(|_| self.env.now() + RECHECK_AFTER);
        self.env.write(|tx| tx.save_write(write))?;
        let posted = self.post_comment(&write.issue, &text, &write.record.marker).await;
        match &posted {
            Ok(comment) => write.record.url = Some(comment.url.clone()),
            Err(error) if error.uncertain => write.record.tried_at = Some(self.env.now()),
            Err(_) => write.record.tried_at = earlier_try,
        }
        self.env.write(|tx| tx.save_write(write))?;
        posted.map(drop)
    }

    async fn recheck(&self, write: &mut Write) -> Result<()> {
        let tidied =
            async { self.delete_duplicates(&write.issue, &read_discussion(&self.github, &write.issue).await?).await };
        match tidied.await {
            Err(error) if error.code.is_transient() => return Err(error),
            Err(error) => self.env.warn(format!("{} could not be checked for a duplicate: {error}", write.issue)),
            Ok(()) => {}
        }
        write.recheck_at = None;
        self.env.write(|tx| tx.save_write(write))
    }
}

fn queued(error: Error) -> Error {
    let advice =
        error.hint.as_deref().filter(|_| !error.code.is_transient()).unwrap_or("Carry on; do not send it again.");
    Error { hint: Some(format!("It is saved, and goes out with a later call. {advice}")), queued: true, ..error }
}
