//! Hermes's own agents as workers: the tools that they call, what their hooks reveal, and their cron runs.

pub mod budgets;
mod claim;
mod handoff;
mod note;
pub mod notices;
pub mod sessions;
pub mod turns;
mod unattended;
pub mod wakes;

use rules::model::{Caller, Claim, IssueKey};
use rules::settings::{Queue, Settings};

pub use self::claim::{ClaimRequest, Claimed};
pub use self::handoff::{HandedOff, HandoffRequest, Whose};
pub use self::note::Noted;
use self::turns::Errands;
pub use self::unattended::{NextTask, Task};
use crate::engine::{Claims, Courier, ForgeSession, IssueLock, LOCK_PATIENCE};
use crate::env::Env;
use crate::error::Result;
use crate::forge::Forge;
use crate::lookup::Lookup;

/// One caller's use of the tools. It writes only through the engine's claims and courier.
pub struct HermesWorker<'a> {
    env: &'a Env<'a>,
    settings: &'a Settings,
    forge: &'a dyn Forge,
    caller: &'a Caller,
    claims: Claims<'a>,
    courier: Courier<'a>,
}

impl<'a> HermesWorker<'a> {
    pub fn new(session: &'a ForgeSession<'a>, caller: &'a Caller) -> Self {
        let ForgeSession { env, settings, .. } = session;
        let claims = session.claims(caller);
        Self { env, settings, forge: session.forge(), caller, claims, courier: Courier::new(claims) }
    }

    /// What a hook has left to do on the forge. `reply` is the model's, at the end of a turn.
    pub async fn run_errands(&self, errands: &Errands, reply: &str) -> Result<()> {
        // One claim's trouble must not let another's lease run out.
        let mut renewed = Ok(());
        for issue in &errands.to_renew {
            renewed = renewed.and(self.claims.keep_alive(issue).await);
        }
        let mut has_unsent_writes = errands.has_unsent_writes;
        for issue in &errands.to_renew {
            match self.hold_to_day(issue).await {
                Ok(is_released) => has_unsent_writes |= is_released,
                Err(error) => renewed = renewed.and(Err(error)),
            }
        }
        if has_unsent_writes {
            // A progress line should not overtake the notes before it.
            self.courier.catch_up_including(errands.progress_on.as_slice()).await?;
        }
        renewed?;
        match &errands.progress_on {
            Some(issue) => self.courier.report_progress(issue, reply).await,
            None => Ok(()),
        }
    }

    async fn lock(&self, issue: &IssueKey) -> Result<IssueLock> {
        IssueLock::take(self.env, issue, LOCK_PATIENCE).await
    }

    /// Unlocks the issue, then sends the writes that earlier calls have left. It comes after a tool's own work, so that
    /// other issues cannot delay that.
    async fn unlock_and_catch_up(&self, lock: IssueLock) {
        drop(lock);
        if let Err(error) = self.courier.catch_up().await {
            self.env.warn(error.explained());
        }
    }

    fn lookup<'q>(&'q self, queue: &'q Queue) -> Lookup<'q> {
        Lookup { env: self.env, forge: self.forge, queue }
    }

    fn queue_of(&self, claim: &Claim) -> &'a Queue {
        self.settings.queue_of_work(&claim.queue)
    }
}
