//! Claims within a profile: which session has one, when it may move, and how it ends. No request is made here.

use jiff::{SignedDuration, Timestamp};
use rules::model::{Claim, IssueKey, IssueRef, Loss, Session, SessionId, Stage};
use rules::settings::{Queue, Settings};

use super::ledger;
use crate::error::{Code, Error, Result};
use crate::store::Tx;
use crate::workers::hermes::wakes;

const IDLE: SignedDuration = SignedDuration::from_mins(10);
const KEEP_AWAY: SignedDuration = SignedDuration::from_mins(30);

/// The issue that a call is about, as far as the caller said.
#[derive(Debug, Default)]
pub struct Target {
    pub issue: Option<IssueRef>,
    pub queue: Option<String>,
}

impl Target {
    /// The named queue; else the last one of the issue's repository, if that is given; else the default.
    pub fn queue<'a>(&self, settings: &'a Settings) -> Result<&'a Queue> {
        let repo = self.issue.as_ref().and_then(|issue| issue.repo.as_ref());
        let by_repo = repo.filter(|_| self.queue.is_none()).and_then(|repo| settings.queues_of(repo).next_back());
        let queue = by_repo.map_or_else(|| settings.queue(self.queue.as_deref()), Ok)?;
        match repo.filter(|&repo| *repo != queue.repo) {
            Some(other) => {
                Err(Error::new(Code::InvalidArgument, format!("{other} is another repository than {}", queue.repo))
                    .hint(format!("Give the number of an issue in {}.", queue.repo)))
            }
            None => Ok(queue),
        }
    }

    /// The issue named; else the session's claim; else the profile's only claim, if it could move to the session.
    pub fn resolve(&self, tx: &Tx<'_>, settings: &Settings, session: &Session) -> Result<IssueKey> {
        let queue = self.queue.as_ref().map(|_| self.queue(settings)).transpose()?;
        let fits = |issue: &IssueKey| {
            let is_named =
                |named: &IssueRef| named.number == issue.number && named.repo.iter().all(|repo| *repo == issue.repo);
            queue.is_none_or(|queue| queue.repo == issue.repo) && self.issue.as_ref().is_none_or(is_named)
        };
        if let Some(own) = tx.claims_held_by(&session.id)?.into_iter().find(|claim| fits(&claim.issue)) {
            return Ok(own.issue);
        }
        if let Some(loss) = session.lost.as_ref().filter(|loss| fits(&loss.issue)) {
            return Err(claim_lost(loss));
        }
        let mut held = tx.claims()?;
        held.retain(|claim| claim.stage == Stage::Held && fits(&claim.issue));
        match (held.as_slice(), &self.issue) {
            // Where no queue is the default, a bare number can only mean a claim.
            ([only], Some(_)) if self.queue(settings).is_err() => Ok(only.issue.clone()),
            (_, Some(named)) => Ok(self.queue(settings)?.repo.issue(named.number)),
            ([only], None) if is_free_for(tx, only, &session.id)? => Ok(only.issue.clone()),
            (_, None) => Err(Error::new(Code::NoClaim, "this session holds no issue")
                .hint("Give `issue_number`, or call issue_claim first.")),
        }
    }
}

fn may_move(from: &Session, to: &SessionId, now: Timestamp) -> bool {
    let same_job = from.id.is_cron() && from.id.cron_job() == to.cron_job();
    from.id == *to || from.id.is_anonymous() || from.ended || same_job || now.duration_since(from.active_at) >= IDLE
}

/// Whether the claim is this session's or could move to it.
pub fn is_free_for(tx: &Tx<'_>, claim: &Claim, session: &SessionId) -> Result<bool> {
    claim.session.as_ref().map_or(Ok(true), |holder| Ok(may_move(&tx.session(holder)?, session, tx.now)))
}

/// Notes that a session is at work, and gives the one that answers for it.
pub fn check_in(tx: &Tx<'_>, caller: &SessionId) -> Result<Session> {
    let session = Session { active_at: tx.now, ended: false, ..tx.top_session(caller)? };
    tx.save_session(&session)?;
    Ok(session)
}

/// Makes this the session's current claim.
pub fn bind(tx: &Tx<'_>, claim: &mut Claim, to: &SessionId) -> Result<()> {
    if claim.session.as_ref() != Some(to) {
        tell_of_loss(tx, claim, "another session has taken it over")?;
    }
    // Strictly after the session's other claims, however coarse the clock.
    let latest = tx.claims_held_by(to)?.first().map(|other| other.bound_at + SignedDuration::from_millis(1));
    tx.update_claim(claim, |claim| {
        claim.bound_at = latest.map_or(tx.now, |latest| latest.max(tx.now));
        claim.session = Some(to.clone());
        claim.stage = if claim.stage == Stage::Claiming { Stage::Held } else { claim.stage };
    })?;
    if let Some(job) = to.cron_job() {
        wakes::reset(tx, job)?;
    }
    let session = Session { lost: None, notices: Vec::new(), ..tx.session(to)? };
    ledger::charge_turn_to(tx, &session, Some(&claim.issue))?;
    tx.save_session(&session)
}

pub fn end(tx: &Tx<'_>, claim: &Claim, outcome: &str) -> Result<()> {
    tx.delete_claim(&claim.issue)?;
    tx.update_account(&claim.issue, |account| {
        account.held_seconds += claim.seconds_held(tx.now);
        account.outcome = Some(outcome.to_owned());
    })
}

/// Ends a claim that was taken from us, and gives the error that says so.
pub fn lose(tx: &Tx<'_>, claim: &Claim, reason: &str) -> Result<Error> {
    end(tx, claim, "lost")?;
    tell_of_loss(tx, claim, reason)?;
    Ok(claim_lost(&Loss { issue: claim.issue.clone(), reason: reason.to_owned() }))
}

pub fn tell_of_loss(tx: &Tx<'_>, claim: &Claim, reason: &str) -> Result<()> {
    let can_hear = |holder: &&SessionId| !holder.is_anonymous() && !holder.is_next_run();
    let Some(holder) = claim.session.as_ref().filter(can_hear) else { return Ok(()) };
    let loss = Loss { issue: claim.issue.clone(), reason: reason.to_owned() };
    tx.update_session(holder, |session| {
        session.notices.push(claim_lost(&loss).explained().replace('\n', ". "));
        (session.lost, session.lost_at) = (Some(loss), Some(tx.now));
    })
}

/// A person who stops a worker does not want it back on the issue with its next call.
pub fn just_lost(tx: &Tx<'_>, session: &SessionId) -> Result<Option<IssueKey>> {
    let Session { lost, lost_at, .. } = tx.session(session)?;
    Ok(lost.filter(|_| lost_at > Some(tx.now - KEEP_AWAY)).map(|loss| loss.issue))
}

pub fn claim_lost(loss: &Loss) -> Error {
    Error::new(Code::ClaimLost, format!("the claim on {} is lost: {}", loss.issue, loss.reason))
        .hint("Stop working on this issue, and do not hand it off. Call issue_claim with no number for another.")
}

pub fn held_elsewhere(issue: &IssueKey) -> Error {
    Error::new(Code::ClaimHeld, format!("another session of this profile is working on {issue}")).hint(format!(
        "Call issue_claim with no number for another issue. If the user wants this one, call issue_claim with \
         `issue_number` and `take_over: true`, or run `hermes issues release {}`.",
        issue.number.0
    ))
}
