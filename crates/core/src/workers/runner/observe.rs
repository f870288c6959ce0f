//! Reads all that the next step for a pull request rests on.

use rules::issue_state::IssueState;
use rules::lease::discussion::Thread;
use rules::model::{Caller, Nonce, PullNumber};
use rules::pick::eligibility::Eligibility;
use rules::runner::follow::Snapshot;
use rules::settings::Queue;

use crate::engine::{ForgeSession, IssueLock};
use crate::error::Result;
use crate::lookup::read_thread;

/// The result of reading an issue and its pull request closely.
pub enum Observed {
    /// The issue is in a state in which this runner may not move it.
    NotOurs(IssueState),
    Free {
        thread: Box<Thread>,
        snapshot: Box<Snapshot>,
        /// The nonce of a claim that this profile began, and did not complete.
        half_made: Option<Nonce>,
    },
}

/// Reads the issue and its pull request, and withdraws a half-made claim that has lost.
///
/// The issue's comments are read first. A claim that another runner makes after that beats any that we base on them.
pub async fn observe(
    session: &ForgeSession<'_>,
    queue: &Queue,
    lock: &IssueLock,
    pull: PullNumber,
) -> Result<Observed> {
    let key = lock.issue();
    let reading = session.forge().begin_reading();
    let thread = read_thread(session.forge(), key).await?;
    let me = thread.discussion.me.clone();
    let half_made = session.env.read(|tx| tx.half_made_claim(key))?;
    let our_nonce = half_made.as_ref().map(|claim| claim.nonce.clone());
    let eligibility = Eligibility { me: &me, settings: session.settings, queue, filter: None };
    if let Some(skip) = eligibility.judge(&thread.issue, &thread.discussion.leases, our_nonce.as_ref()) {
        drop(reading);
        if let Some(claim) = &half_made {
            session.claims(&Caller::Runner).withdraw(lock, claim, &thread).await?;
        }
        return Ok(Observed::NotOurs(IssueState::of(Some(skip), queue)));
    }
    if session.env.read(|tx| tx.unsent_handoff(key))?.is_some() {
        let reason = "its last handoff has not reached the forge yet".into();
        return Ok(Observed::NotOurs(IssueState::BackingOff { pull: Some(pull), reason }));
    }

    let mut snapshot = session.lookup(queue).runners_snapshot(&thread, pull).await?;
    snapshot.is_handed_in &= half_made.is_none();
    Ok(Observed::Free { thread: Box::new(thread), snapshot: Box::new(snapshot), half_made: our_nonce })
}
