//! What one call has to work with. It is made for the call and dropped after it, so nothing of a profile is global.

use std::cell::RefCell;

use jiff::{SignedDuration, Timestamp};
use rules::model::Nonce;

use crate::edges::{Clock, Host, Transport};
use crate::error::{Code, Error, Result};
use crate::store::{Lock, Store, Tx};

const LOCK_POLL: SignedDuration = SignedDuration::from_millis(50);

pub struct Env<'a> {
    pub host: &'a dyn Host,
    pub clock: &'a dyn Clock,
    pub transport: &'a dyn Transport,
    pub store: &'a Store,
    pub rng: RefCell<fastrand::Rng>,
    /// Lines for Hermes's log; they travel back in the response.
    pub logs: &'a RefCell<Vec<String>>,
}

impl Env<'_> {
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn nonce(&self) -> Nonce {
        Nonce::new(format!("{:016x}", self.rng.borrow_mut().u64(..)))
    }

    pub fn warn(&self, line: impl Into<String>) {
        self.logs.borrow_mut().push(line.into());
    }

    pub fn read<T>(&self, work: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        self.store.read(self.now(), work)
    }

    pub fn write<T>(&self, work: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        self.store.write(self.now(), work)
    }

    /// Takes a lock that all threads and processes of this profile share.
    pub async fn lock(&self, name: &str, patience: SignedDuration) -> Result<Lock> {
        let mut waited = SignedDuration::ZERO;
        loop {
            if let Some(lock) = self.store.try_lock(name)? {
                return Ok(lock);
            }
            if waited >= patience {
                return Err(Error::new(Code::Busy, "another call of this profile is still talking to GitHub")
                    .hint("Try again in a minute."));
            }
            self.clock.sleep(LOCK_POLL).await;
            waited += LOCK_POLL;
        }
    }
}
