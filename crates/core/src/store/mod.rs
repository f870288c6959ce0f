//! `data.db`: what only this profile knows. Who holds an issue is the forge's to say; no credential and none of the
//! conversation is kept here.
//!
//! A transaction is a plain closure, so none can stay open across a request to a forge.

mod accounts;
mod cache;
mod claims;
mod columns;
mod hosts;
mod journal;
mod lock;
mod news;
mod open;
mod sessions;
mod setbacks;
mod writes;

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use jiff::{SignedDuration, Timestamp};
use once_cell::unsync::OnceCell;
use rules::model::{ForgeKind, ModelCall};
use rules::settings::Site;
use rusqlite::{Connection, OptionalExtension, Params, Row};

pub use self::accounts::UsageRow;
pub use self::journal::{JournalEntry, JournalQuery};
pub use self::lock::Lock;
pub use self::news::StoredNews;
use crate::error::Result;

/// How long the journal, finished writes and idle sessions are remembered.
const MEMORY: SignedDuration = SignedDuration::from_hours(14 * 24);

const READ: &str = "BEGIN";
const WRITE: &str = "BEGIN IMMEDIATE";

/// What a transaction knows of the call that it is part of.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub now: Timestamp,
    /// `None` until the call has read its settings.
    pub site: Option<&'a Site>,
}

/// The open databases of a process, by data folder.
#[derive(Default)]
pub struct Stores(Mutex<HashMap<PathBuf, Arc<Store>>>);

impl Stores {
    /// The file is opened on first use, so a call that needs no database cannot fail on one.
    pub fn of(&self, folder: &Path) -> Arc<Store> {
        let new = || Arc::new(Store { file: folder.join("data.db"), ..Store::default() });
        Arc::clone(unpoisoned(&self.0).entry(folder.to_owned()).or_insert_with(new))
    }
}

#[derive(Default)]
pub struct Store {
    file: PathBuf,
    open: Mutex<Option<Opened>>,
    /// Model calls that a busy or full database would not take; they go in with the next one.
    unsaved: Mutex<Vec<ModelCall>>,
    /// One value of each type.
    in_memory: Mutex<HashMap<TypeId, Box<dyn Any + Send>>>,
}

struct Opened {
    connection: Connection,
    created: Option<SystemTime>,
    /// The last for which [`Tx::follow_settings`] was seen to.
    host: Option<String>,
}

impl Store {
    pub fn file(&self) -> &Path {
        &self.file
    }

    pub fn exists(&self) -> bool {
        unpoisoned(&self.open).is_some() || self.file.exists()
    }

    pub fn read<T>(&self, context: Context<'_>, work: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        self.with_connection(context, |tx| tx.transact(READ, work))
    }

    pub fn write<T>(&self, context: Context<'_>, work: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        self.with_connection(context, |tx| tx.transact(WRITE, work))
    }

    pub fn unsaved(&self) -> MutexGuard<'_, Vec<ModelCall>> {
        unpoisoned(&self.unsaved)
    }

    /// For a cache that is too large for the database, and lasts as long as the process. `work` must be quick.
    pub fn in_memory<T: Default + Send + 'static, R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let mut values = unpoisoned(&self.in_memory);
        let value = values.entry(TypeId::of::<T>()).or_insert_with(|| Box::<T>::default());
        work(value.downcast_mut().expect("it is kept under its type"))
    }

    pub fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        Lock::try_take(&self.file, name)
    }

    fn with_connection<T>(&self, context: Context<'_>, work: impl FnOnce(&Tx<'_>) -> Result<T>) -> Result<T> {
        let mut slot = unpoisoned(&self.open);
        // A file that was deleted or replaced under us would swallow every later write.
        let created = || self.file.metadata().map(|file| file.created().ok());
        // Taken out of its slot, the connection closes and rolls back if `work` panics.
        let mut opened = match slot.take() {
            Some(opened) if created().is_ok_and(|time| time == opened.created) => opened,
            stale => {
                drop(stale);
                Opened { connection: open::connect(&self.file)?, created: created().ok().flatten(), host: None }
            }
        };
        let tx = Tx {
            connection: &opened.connection,
            file: &self.file,
            now: context.now,
            host_in_settings: context.site.map(|site| site.storage_key.as_str()),
            last_host: OnceCell::new(),
        };
        if let Some(site) = context.site
            && opened.host.as_ref() != Some(&site.storage_key)
        {
            // Format 1 knew no other forge, so its rows are GitHub's whatever the settings say now.
            if site.forge == ForgeKind::GitHub && tx.outdated_host()?.is_some() {
                tx.transact(WRITE, Tx::follow_settings)?;
            }
            opened.host = Some(site.storage_key.clone());
        }
        let result = work(&tx);
        if opened.connection.is_autocommit() || tx.run("ROLLBACK", []).is_ok() {
            *slot = Some(opened);
        }
        result
    }
}

fn unpoisoned<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One transaction, at one moment.
pub struct Tx<'a> {
    connection: &'a Connection,
    file: &'a Path,
    pub now: Timestamp,
    host_in_settings: Option<&'a str>,
    last_host: OnceCell<String>,
}

impl Tx<'_> {
    /// Forgets old bookkeeping. Totals per issue stay.
    pub fn prune(&self) -> Result<()> {
        let (now, old) = (columns::Time(self.now), columns::Time(self.now - MEMORY));
        self.run("DELETE FROM cache WHERE expires_at < ?1", [now])?;
        self.run("DELETE FROM setbacks WHERE failed_at < ?1", [old])?;
        self.run("DELETE FROM late_bills WHERE since < ?1", [old])?;
        self.run("DELETE FROM news WHERE at < ?1", [old])?;
        self.prune_journal(old.0)?;
        self.run("DELETE FROM counted_requests WHERE counted_at < ?1", [old])?;
        self.run(
            "DELETE FROM writes WHERE done_at < ?1
             AND (host, repo, number) NOT IN (SELECT host, repo, number FROM claims)",
            [old],
        )?;
        self.run(
            "DELETE FROM sessions WHERE active_at < ?1
             AND id NOT IN (SELECT session FROM claims WHERE session IS NOT NULL)
             AND id NOT IN (SELECT session FROM turn_usage UNION SELECT coalesce(parent, session) FROM turn_usage)",
            [old],
        )?;
        Ok(())
    }

    /// SQLite's own check of every page.
    pub fn check_integrity(&self) -> Result<()> {
        match self.one("PRAGMA quick_check(1)", [], |row| row.get::<_, String>(0))? {
            Some(report) if report != "ok" => Err(open::corrupt(self.file, &report)),
            _ => Ok(()),
        }
    }

    fn transact<T>(&self, begin: &str, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        self.run(begin, [])?;
        let value = work(self)?;
        self.run("COMMIT", [])?;
        Ok(value)
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.explained(self.connection.prepare_cached(sql).and_then(|mut statement| statement.execute(params)))
    }

    fn one<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        self.explained(
            self.connection.prepare_cached(sql).and_then(|mut query| query.query_row(params, read).optional()),
        )
    }

    fn all<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.explained(
            self.connection.prepare_cached(sql).and_then(|mut query| query.query_map(params, read)?.collect()),
        )
    }

    fn explained<T>(&self, result: rusqlite::Result<T>) -> Result<T> {
        result.map_err(|cause| open::explain(self.file, &cause))
    }
}
