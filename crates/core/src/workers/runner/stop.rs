//! The order to stop a job.

use std::cell::OnceCell;

use rules::runner::outcome::Halt;
use rules::runner::wording;
use tokio_util::sync::CancellationToken;

/// The result of one step of a job. An `Err` ends the job early.
pub type Flow<T> = Result<T, Halt>;

/// One job's signal to stop, with the reason. The runner's shutdown gives it, or the job itself does.
pub struct Stop {
    token: CancellationToken,
    /// Empty if the shutdown came first.
    reason: OnceCell<Halt>,
}

impl Stop {
    pub fn on(shutdown: &CancellationToken) -> Self {
        Self { token: shutdown.child_token(), reason: OnceCell::new() }
    }

    /// Stops the job for that reason, unless it has been stopped already.
    pub fn order(&self, reason: Halt) {
        if !self.is_ordered() {
            self.reason.get_or_init(|| reason);
            self.token.cancel();
        }
    }

    pub fn is_ordered(&self) -> bool {
        self.token.is_cancelled()
    }

    /// Fails with the reason if the job must stop.
    pub fn check(&self) -> Flow<()> {
        if self.is_ordered() { Err(self.reason()) } else { Ok(()) }
    }

    /// Does a step that can fail, but gives it up as soon as the job must stop.
    pub async fn run<T, E: Into<Halt>>(&self, step: impl Future<Output = Result<T, E>>) -> Flow<T> {
        self.unless_ordered(step).await?.map_err(Into::into)
    }

    /// Does `work`, but gives it up as soon as the job must stop.
    pub async fn unless_ordered<T>(&self, work: impl Future<Output = T>) -> Flow<T> {
        self.token.run_until_cancelled(work).await.ok_or_else(|| self.reason())
    }

    fn reason(&self) -> Halt {
        self.reason.get().cloned().unwrap_or_else(|| Halt::Interrupted(wording::SHUT_DOWN.into()))
    }
}
