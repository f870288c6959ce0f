//! Opening and migrating the file, and saying what is wrong when that fails. A file that cannot be understood is
//! never written to.

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode};
use rusqlite_migration::{M, Migrations};

use super::lock;
use crate::error::{Code, Error, Result};

/// A released migration never changes: add one. All that are due run in one transaction, so a kill loses nothing.
const MIGRATIONS: &[M<'static>] = &[M::up(include_str!("migrations/1.sql")), M::up(include_str!("migrations/2.sql"))];
/// Short, because a model call waits on it.
const BUSY_TIMEOUT: Duration = Duration::from_secs(2);
/// A model call changes a few bytes on each of three pages, and whole pages are what is written and synced.
const PAGE_BYTES: u32 = 1024;
/// The log is synced to disk when it reaches this size.
const LOG_BYTES: u32 = 4 << 20;
/// Enough for the pages that hooks touch. The system caches the rest.
const CACHE_KIB: i32 = 256;

pub fn connect(file: &Path) -> Result<Connection> {
    // Two first calls at once would both find the migration undone.
    let _opening = lock::wait_for(&file.with_file_name("locks"), "open").map_err(|cause| unwritable(file, &cause))?;
    let sql = |cause: rusqlite::Error| explain(file, &cause);
    let mut connection = Connection::open(file).map_err(sql)?;
    connection.busy_timeout(BUSY_TIMEOUT).map_err(sql)?;
    connection.set_prepared_statement_cache_capacity(64);
    // Without it, SQLite plans some statements again for each value that is bound.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).map_err(sql)?;
    let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0)).map_err(sql)?;
    if version as usize > MIGRATIONS.len() {
        let message = format!("{} has format {version}, from a newer version of this plugin", file.display());
        return Err(Error::new(Code::DatabaseTooNew, message).hint(
            "It was left untouched. Run `hermes plugins update hermes-issue-orchestrator`, then `hermes issues setup`.",
        ));
    }
    // Takes effect only on a new file.
    connection.pragma_update(None, "page_size", PAGE_BYTES).map_err(sql)?;
    Migrations::from_slice(MIGRATIONS).to_latest(&mut connection).map_err(|cause| match cause {
        rusqlite_migration::Error::RusqliteError { err, .. } => sql(err),
        other => corrupt(file, &other),
    })?;
    // A commit then survives the death of the process without waiting for the disk.
    connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;").map_err(sql)?;
    let page_bytes: u32 = connection.pragma_query_value(None, "page_size", |row| row.get(0)).map_err(sql)?;
    connection.pragma_update(None, "wal_autocheckpoint", LOG_BYTES / page_bytes).map_err(sql)?;
    connection.pragma_update(None, "cache_size", -CACHE_KIB).map_err(sql)?;
    Ok(connection)
}

pub fn explain(file: &Path, cause: &rusqlite::Error) -> Error {
    use ErrorCode::*;
    match cause.sqlite_error_code() {
        Some(DatabaseBusy | DatabaseLocked) => Error::new(Code::Busy, format!("{} is busy", file.display()))
            .hint("Try again. If it lasts, close the other program that has the file open."),
        Some(ReadOnly | CannotOpen | PermissionDenied | DiskFull | SystemIoFailure) => unwritable(file, cause),
        _ => corrupt(file, cause),
    }
}

pub fn unwritable(file: &Path, cause: &dyn Display) -> Error {
    Error::new(Code::DatabaseUnwritable, format!("cannot write {}: {cause}", file.display()))
        .hint("Give Hermes's user write access to the file and its folder, and check that the disk has room.")
}

pub fn corrupt(file: &Path, cause: &dyn Display) -> Error {
    Error::new(Code::DatabaseCorrupt, format!("{} is corrupt: {cause}", file.display())).hint(
        "It was left untouched. Stop Hermes, then restore it from a backup or move it aside. \
         Without it, token totals start again and this profile's claims expire.",
    )
}
