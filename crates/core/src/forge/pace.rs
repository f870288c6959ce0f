//! Time within one call: how long it may wait for the forge, and what the forge's clock says.

use std::cell::Cell;

use jiff::{SignedDuration, Timestamp};
use rules::model::ForgeKind;

use crate::edges::Clock;
use crate::error::{Code, Error, Result};

const HOOK_BUDGET: SignedDuration = SignedDuration::from_secs(3);
const RETRY_PAUSES: [SignedDuration; 2] = [SignedDuration::from_secs(2), SignedDuration::from_secs(4)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Patience {
    /// Somebody asked, and would rather wait than fail.
    Tool,
    /// A turn is held up: no retry, and three seconds in all.
    Hook,
}

pub struct Pace<'a> {
    clock: &'a dyn Clock,
    forge: ForgeKind,
    patience: Patience,
    may_retry: Cell<bool>,
    deadline: Cell<Option<Timestamp>>,
    forge_time: Cell<Option<Timestamp>>,
}

impl<'a> Pace<'a> {
    pub fn new(clock: &'a dyn Clock, forge: ForgeKind, patience: Patience) -> Self {
        let deadline = match patience {
            Patience::Tool => None,
            Patience::Hook => Some(clock.now() + HOOK_BUDGET),
        };
        Self {
            clock,
            forge,
            patience,
            may_retry: Cell::new(patience == Patience::Tool),
            deadline: Cell::new(deadline),
            forge_time: Cell::new(None),
        }
    }

    pub fn patience(&self) -> Patience {
        self.patience
    }

    /// The forge's clock at its last answer. It is the only clock that machines share.
    pub fn now(&self) -> Timestamp {
        self.forge_time.get().unwrap_or_else(|| self.clock.now())
    }

    pub(super) fn note_forge_time(&self, time: Timestamp) {
        self.forge_time.set(Some(time));
    }

    /// The pause before each further try. It ends when there are to be no more.
    pub fn retries(&self) -> impl Iterator<Item = SignedDuration> + use<> {
        let pauses: &[SignedDuration] = if self.may_retry.get() { &RETRY_PAUSES } else { &[] };
        pauses.iter().copied()
    }

    /// Waits, unless that would pass the deadline.
    pub async fn wait(&self, duration: SignedDuration) -> Result<()> {
        if duration.is_positive() {
            self.time_left(duration)?;
            self.clock.sleep(duration).await;
        }
        Ok(())
    }

    /// Runs `work` so that none of its requests is still under way after `limit`.
    pub async fn within<T>(&self, limit: SignedDuration, work: impl Future<Output = T>) -> T {
        let outer = self.deadline.get();
        let inner = self.clock.now() + limit;
        self.deadline.set(Some(inner.min(outer.unwrap_or(Timestamp::MAX))));
        let result = work.await;
        self.deadline.set(outer);
        result
    }

    /// For work that this call only does on the side. As [`Self::within`], and with no retries.
    pub async fn briefly<T>(&self, limit: SignedDuration, work: impl Future<Output = T>) -> T {
        let outer = self.may_retry.replace(false);
        let result = self.within(limit, work).await;
        self.may_retry.set(outer);
        result
    }

    /// Fails unless more than `at_least` is left before the deadline.
    pub fn time_left(&self, at_least: SignedDuration) -> Result<SignedDuration> {
        let Some(deadline) = self.deadline.get() else { return Ok(SignedDuration::MAX) };
        let left = deadline.duration_since(self.clock.now());
        if left <= at_least {
            let problem = format!("{} took too long", self.forge);
            return Err(Error::new(Code::Unavailable, problem).hint("Try again in a few minutes."));
        }
        Ok(left)
    }
}
