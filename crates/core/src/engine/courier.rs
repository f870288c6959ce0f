//! Sends stored writes so that each lands once, and in order on its issue. A forge has no idempotency key, so a comment
//! whose outcome is unknown is looked for, by its marker, before it is sent again.

use jiff::SignedDuration;
use rules::change::Why;
use rules::model::{Caller, Claim, IssueKey, Loss, Purpose, Stage, Write};

use super::claims::Claims;
use super::lock::IssueLock;
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::forge::{Forge, Patience};
use crate::lookup::read_discussion;
use crate::store::Tx;

/// How long after resending a comment to look for a duplicate. By then the forge lists the first copy, if it landed.
const RECHECK_AFTER: SignedDuration = SignedDuration::from_secs(90);
/// How long a call spends on writes that other calls have left.
const CATCH_UP_LIMIT: SignedDuration = SignedDuration::from_secs(8);

#[derive(Clone, Copy)]
pub struct Courier<'a> {
    pub(super) env: &'a Env<'a>,
    pub(super) forge: &'a dyn Forge,
    pub(super) claims: Claims<'a>,
}

/// A stored write that has landed.
pub struct Sent {
    pub write: Write,
    /// Says which part of it was left out.
    pub warning: Option<String>,
}

impl<'a> Courier<'a> {
    pub fn new(claims: Claims<'a>) -> Self {
        Self { env: claims.env, forge: claims.forge, claims }
    }

    /// Sends a write that was just stored, after the earlier ones on its issue. If that fails, the write is either
    /// kept, and the error says `queued`, or dropped for good.
    pub async fn submit(&self, lock: &IssueLock, mut write: Write) -> Result<Sent> {
        self.send_up_to(lock, write.id).await.map_err(queued)?;
        let warning = self.deliver(lock, &mut write).await?;
        Ok(Sent { write, warning })
    }

    /// Sends all that is stored for one issue. It fails if a write has to stay.
    pub async fn send_stored(&self, lock: &IssueLock) -> Result<()> {
        self.send_up_to(lock, i64::MAX).await
    }

    /// Sends what earlier calls have left, except on issues that are resting after a failure.
    pub async fn catch_up(&self) -> Result<()> {
        self.catch_up_including(&[]).await
    }

    /// As [`Self::catch_up`], but `own` are tried even while they rest.
    pub async fn catch_up_including(&self, own: &[IssueKey]) -> Result<()> {
        let mut issues = Vec::new();
        for issue in self.issues_with_open_writes()? {
            if own.contains(&issue) || !self.env.read(|tx| tx.is_resting(&issue))? {
                issues.push(issue);
            }
        }
        self.send_briefly(&issues).await
    }

    /// For a person who asks to try everything now.
    pub async fn catch_up_on_all(&self) -> Result<()> {
        self.send_briefly(&self.issues_with_open_writes()?).await
    }

    /// Those that have failed least come first, so that one that hangs cannot use up the time of all.
    fn issues_with_open_writes(&self) -> Result<Vec<IssueKey>> {
        self.env.read(|tx| {
            let mut by_failures = Vec::new();
            for write in tx.open_writes()? {
                let failures = tx.setback(&write.issue)?.map_or(0, |setback| setback.failures);
                if by_failures.iter().all(|(_, issue)| *issue != write.issue) {
                    by_failures.push((failures, write.issue));
                }
            }
            by_failures.sort_by_key(|(failures, _)| *failures);
            Ok(by_failures.into_iter().map(|(_, issue)| issue).collect())
        })
    }

    /// It passes over an issue that another call is at. What fails stays for a later call.
    async fn send_briefly(&self, issues: &[IssueKey]) -> Result<()> {
        let pace = self.forge.pace();
        let sending = async {
            for issue in issues.iter().take_while(|_| pace.time_left(SignedDuration::ZERO).is_ok()) {
                if let Some(lock) = IssueLock::try_take(self.env, issue)?
                    && let Err(error) = self.send_stored(&lock).await
                {
                    self.env.warn(format!("an earlier write to {issue} is still unsent: {error}"));
                }
            }
            for issue in self.env.read(|tx| tx.late_bills())? {
                if pace.time_left(SignedDuration::ZERO).is_ok()
                    && let Some(lock) = IssueLock::try_take(self.env, &issue)?
                    && let Err(error) = self.claims.send_late_bill(&lock).await
                {
                    self.env.warn(format!("the bill on {issue} is not up to date: {error}"));
                }
            }
            Ok(())
        };
        pace.briefly(CATCH_UP_LIMIT, sending).await
    }

    /// Sends the issue's writes that were stored before the one with this id.
    async fn send_up_to(&self, lock: &IssueLock, id: i64) -> Result<()> {
        for mut write in self.env.read(|tx| tx.open_writes())? {
            if write.issue != *lock.issue() || write.id >= id {
                continue;
            }
            if !write.is_unsent() {
                self.recheck(lock, &mut write).await?;
                continue;
            }
            match self.deliver_for_its_caller(lock, &mut write).await {
                Ok(()) => {}
                Err(error) if error.queued => return Err(Error { queued: false, ..error }),
                Err(error) => self.tell_of_drop(&write, &error)?,
            }
        }
        Ok(())
    }

    async fn deliver_for_its_caller(&self, lock: &IssueLock, write: &mut Write) -> Result<()> {
        let caller = match &write.record.asked_by {
            Some(caller) => caller.clone(),
            None => self.env.read(|tx| tx.caller(&tx.session(&write.record.session)?))?,
        };
        let claims = Claims { outbox: self.claims.outbox.on_behalf_of(&caller), ..self.claims };
        Courier::new(claims).deliver(lock, write).await.map(drop)
    }

    fn tell_of_drop(&self, write: &Write, error: &Error) -> Result<()> {
        let report = format!("an earlier write to {} was dropped: {error}", write.issue);
        let listener = write.record.asked_by.as_ref().map_or(write.record.session.clone(), Caller::claimant);
        if !write.record.session.is_anonymous() {
            self.env.write(|tx| tx.update_session(&listener, |session| session.notices.push(report.clone())))?;
        }
        self.env.warn(report);
        Ok(())
    }

    /// Gives a warning where a part was left out.
    async fn deliver(&self, lock: &IssueLock, write: &mut Write) -> Result<Option<String>> {
        let error = match self.try_with_retries(lock, write).await {
            Ok(warning) => {
                self.env.write(|tx| tx.clear_setback(&write.issue))?;
                return Ok(warning);
            }
            Err(error) => error,
        };
        if self.claims.is_hopeless(&error, &write.issue.repo).await {
            self.env.write(|tx| {
                drop_write(tx, write)?;
                tx.clear_setback(&write.issue)
            })?;
            return Err(error);
        }
        self.env.write(|tx| tx.add_setback(&write.issue, &error))?;
        Err(queued(error))
    }

    /// Only a comment that got no answer is tried again here. All other requests have had their retries in the client.
    async fn try_with_retries(&self, lock: &IssueLock, write: &mut Write) -> Result<Option<String>> {
        let mut retries = self.forge.pace().retries();
        loop {
            let earlier_try = write.record.tried_at;
            let result = self.try_once(lock, write).await;
            let is_in_doubt = result.is_err() && write.record.url.is_none() && write.record.tried_at != earlier_try;
            match retries.next() {
                Some(pause) if is_in_doubt => self.forge.pace().wait(pause).await?,
                _ => return result,
            }
        }
    }

    async fn try_once(&self, lock: &IssueLock, write: &mut Write) -> Result<Option<String>> {
        self.look_up(write).await?;
        if let Purpose::Handoff(handoff) = write.record.purpose.clone() {
            return self.carry_out_handoff(lock, write, &handoff).await;
        }
        if write.record.url.is_none() {
            if let Some(mut claim) = self.claim_behind(write)? {
                self.claims.check_unless_fresh(lock, &mut claim).await?;
            }
            self.post(lock, write, Why::Note).await?;
        }
        self.env.write(|tx| tx.finish_write(write))?;
        Ok(None)
    }

    /// The claim that a write was made under, if it had one. It fails if that claim has ended.
    pub(super) fn claim_behind(&self, write: &Write) -> Result<Option<Claim>> {
        let Some(nonce) = &write.record.claim else { return Ok(None) };
        match self.env.read(|tx| tx.claim(&write.issue))? {
            Some(claim) if claim.nonce == *nonce => Ok(Some(claim)),
            _ => Err(Loss::new(&write.issue, "it ended before this was sent").error()),
        }
    }

    /// Finds out what became of a comment whose answer never came. Afterwards its `url` is set, or it is not there.
    pub(super) async fn look_up(&self, write: &mut Write) -> Result<()> {
        let (Some(tried_at), None) = (write.record.tried_at, &write.record.url) else { return Ok(()) };
        // A comment takes up to the settle time to show.
        let settle = self.claims.settings.queue_of_work(&write.record.queue).settle;
        let too_early_by = (settle - self.env.now().duration_since(tried_at)).min(settle);
        let may_wait = self.forge.pace().patience() == Patience::Tool;
        if may_wait {
            self.forge.pace().wait(too_early_by).await?;
        }
        let discussion = read_discussion(self.forge, &write.issue).await?;
        match discussion.own_markers().rfind(|(_, marker)| *marker == write.record.marker) {
            Some((comment, _)) => write.record.url = Some(comment.url.clone()),
            None if may_wait || !too_early_by.is_positive() => return Ok(()),
            None => return Err(Error::new(Code::Unavailable, "an earlier comment may yet show")),
        }
        self.env.write(|tx| tx.save_write(write))
    }

    /// One try at the comment. The try is stored first, so that after a crash the comment is looked for.
    pub(super) async fn post(&self, lock: &IssueLock, write: &mut Write, why: Why) -> Result<()> {
        let Some(text) = write.record.text.clone() else { return Ok(()) };
        let earlier_try = write.record.tried_at.replace(self.env.now());
        write.recheck_at = earlier_try.map(|_| self.env.now() + RECHECK_AFTER);
        self.env.write(|tx| tx.save_write(write))?;

        let posted = self.claims.outbox.comment(lock, &text, &write.record.marker, why).await;
        match &posted {
            Ok(comment) => write.record.url = Some(comment.url.clone()),
            Err(error) if error.uncertain => write.record.tried_at = Some(self.env.now()),
            Err(_) => write.record.tried_at = earlier_try,
        }
        self.env.write(|tx| tx.save_write(write))?;
        posted.map(drop)
    }

    /// Deletes the duplicates that resending a comment may have left. If that fails, other writes still go on.
    async fn recheck(&self, lock: &IssueLock, write: &mut Write) -> Result<()> {
        write.recheck_at = None;
        let tidied = match read_discussion(self.forge, &write.issue).await {
            Ok(discussion) => self.claims.delete_duplicates(lock, &discussion).await,
            Err(error) => Err(error),
        };
        if let Err(error) = tidied {
            self.env.warn(format!("{} could not be checked for a duplicate: {error}", write.issue));
            if error.code.is_transient() {
                write.recheck_at = Some(self.env.now() + RECHECK_AFTER);
            }
        }
        self.env.write(|tx| tx.save_write(write))
    }
}

/// Gives a write up. If it was a handoff, its claim is held again.
pub(super) fn drop_write(tx: &Tx<'_>, write: &mut Write) -> Result<()> {
    if write.is_handoff()
        && let Some(mut claim) = tx.claim(&write.issue)?
    {
        tx.update_claim(&mut claim, |claim| claim.stage = Stage::Held)?;
    }
    if write.recheck_at.is_none() {
        return tx.delete_write(write);
    }
    // It went out twice, so it stays until a copy has been looked for. As a blank note, no repeat can match it.
    write.record.purpose = Purpose::Note;
    write.record.digest.clear();
    tx.finish_write(write)
}

fn queued(error: Error) -> Error {
    let advice = match &error.hint {
        Some(hint) if !error.code.is_transient() => hint,
        _ => "Carry on; do not send it again.",
    };
    Error { hint: Some(format!("It is saved, and goes out with a later call. {advice}")), queued: true, ..error }
}
