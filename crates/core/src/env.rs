//! What one call has to work with. It is made for the call and dropped after it, so nothing of a profile is global.

use std::cell::RefCell;
use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use once_cell::unsync::OnceCell;
use rules::model::{ForgeKind, Nonce};
use rules::settings::Settings;
use serde_json::value::RawValue;

use crate::edges::{Clock, Host, Question, Transport, unreadable_answer};
use crate::error::{Code, Error, Result};
use crate::store::{Context, Lock, Store, Tx};

const LOCK_POLL: SignedDuration = SignedDuration::from_millis(50);

pub struct Env<'a> {
    pub host: &'a dyn Host,
    pub clock: &'a dyn Clock,
    pub transport: &'a dyn Transport,
    pub store: &'a Store,
    pub rng: RefCell<fastrand::Rng>,
    /// Lines for Hermes's log; they travel back in the response.
    pub logs: &'a RefCell<Vec<String>>,
    pub settings: OnceCell<Rc<Settings>>,
}

impl<'a> Env<'a> {
    /// For one more piece of work in a call that lasts. It reads the settings anew.
    pub fn afresh(&self) -> Env<'a> {
        Env { rng: RefCell::new(self.rng.borrow_mut().fork()), settings: OnceCell::new(), ..*self }
    }

    /// Prints a line now, for a command that lasts.
    pub fn say(&self, text: &str) {
        let _ = self.host.ask::<()>(&Question::Say { text });
    }

    /// Hermes is asked once in each call, so a change needs no restart.
    pub fn settings(&self) -> Result<&Settings> {
        let settings = self.settings.get_or_try_init(|| {
            let answer: Box<RawValue> = self.host.ask(&Question::Settings)?;
            parse_settings(answer.get())
        })?;
        Ok(settings)
    }

    /// Spares this call the question. Settings with a mistake are asked for all the same, and give their error then.
    pub fn offer_settings(&self, json: &str) {
        let _ = self.settings.get_or_try_init(|| parse_settings(json));
    }

    /// A cache key for something that holds on this forge alone.
    pub fn forge_key(&self, name: &str) -> String {
        format!("{} {name}", self.context().site.map_or("", |site| &site.storage_key))
    }

    /// For messages. A call reads its settings before it does anything that could be about a forge.
    pub fn forge_name(&self) -> ForgeKind {
        self.context().site.map_or(ForgeKind::GitHub, |site| site.forge)
    }

    fn context(&self) -> Context<'_> {
        Context { now: self.now(), site: self.settings.get().map(|settings| &settings.site) }
    }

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
        self.store.read(self.context(), work)
    }

    pub fn write<T>(&self, work: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        self.store.write(self.context(), work)
    }

    /// Takes a lock that all threads and processes of this profile share.
    pub async fn lock(&self, name: &str, patience: SignedDuration) -> Result<Lock> {
        let mut waited = SignedDuration::ZERO;
        loop {
            if let Some(lock) = self.store.try_lock(name)? {
                return Ok(lock);
            }
            if waited >= patience {
                let problem = format!("another call of this profile is still talking to {}", self.forge_name());
                return Err(Error::new(Code::Busy, problem).hint("Try again in a minute."));
            }
            self.clock.sleep(LOCK_POLL).await;
            waited += LOCK_POLL;
        }
    }
}

/// This is on the path of every model call, so an answer that is the same to the byte is not parsed again.
fn parse_settings(json: &str) -> Result<Rc<Settings>> {
    thread_local!(static LAST: RefCell<Option<(String, Rc<Settings>)>> = const { RefCell::new(None) });
    LAST.with_borrow_mut(|last| {
        if let Some((known, settings)) = last
            && known == json
        {
            return Ok(Rc::clone(settings));
        }
        let value = serde_json::from_str(json).map_err(|_| unreadable_answer())?;
        let settings = Rc::new(Settings::parse(&value)?);
        *last = Some((json.to_owned(), Rc::clone(&settings)));
        Ok(settings)
    })
}
