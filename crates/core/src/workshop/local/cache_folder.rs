//! One build cache on the disk: `caches/ID/record.json`, and under `files` a workspace's ignored files and its
//! commands' home. Its [`Extra`]s lie beside it, in folders of the same form.
//!
//! The record is written last and removed first. It holds a seal over all the files, so a cache that was cut short, or
//! that anything has touched since, is never used.

use std::collections::HashMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rules::model::CommitSha;
use rules::runner::build_cache::{CacheRecord, LONGEST_LIFE, Warmth, room_for_caches};
use serde::{Deserialize, Serialize};

use super::file_times::{self, Edit};
use super::{free_bytes, new_name, newest_first, on_disk, remove_folder_now};
use crate::error::Result;
use crate::workshop::Tree;

pub const CACHES: &str = "caches";
const RECORD: &str = "record.json";

#[derive(Clone)]
pub struct CacheFolder(pub PathBuf);

/// A further build that goes with a cache. It only saves time, and is the first thing to go when room is short.
/// The one that saves the most comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extra {
    /// `ID.latest`: the last verify's build whose files have become the base.
    Latest,
    /// `ID.next`: what the last verify that passed has built. No workspace starts from it.
    Next,
    /// `ID.spare`: a copy of the build that the last workspace started from, for the next one.
    Spare,
}

impl Extra {
    const ALL: [Self; 3] = [Self::Latest, Self::Next, Self::Spare];
}

/// Where a folder's files come from.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The commit in the cache's record.
    Base,
    /// Files that may never be merged.
    Verified(Tree),
    /// A later commit of the base.
    Merged(CommitSha),
    /// The build whose seal has this digest.
    CopyOf(u64),
}

/// What `record.json` holds.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stored {
    /// An extra has its cache's record, and is of no use once that has changed.
    #[serde(flatten)]
    pub record: CacheRecord,
    pub source: Source,
    /// How the files that have changed since the record's commit were dated for this build, oldest first.
    pub edits: Vec<Edit>,
    pub seal: Seal,
    /// By the disk's clock. No file in the cache is dated later.
    pub sealed_at: Timestamp,
}

impl Stored {
    /// Returns the source that a copy of these very files has.
    pub fn as_source(&self) -> Source {
        Source::CopyOf(self.seal.digest)
    }
}

/// The state of all files under a folder. Nothing can change one of them and keep its time of change.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Seal {
    digest: u64,
    /// No part of that state: a file takes further blocks when the system writes it out.
    pub bytes: u64,
}

impl Seal {
    fn of(folder: &Path) -> io::Result<Self> {
        let mut seal = Self::default();
        for_each_below(folder, &mut |path, file| {
            let mut hasher = DefaultHasher::new();
            (path.strip_prefix(folder).ok(), file.len(), file.ctime(), file.ctime_nsec()).hash(&mut hasher);
            seal.digest = seal.digest.wrapping_add(hasher.finish());
            seal.bytes += file.blocks() * 512 / if file.is_dir() { 1 } else { file.nlink().max(1) };
            Ok(())
        })?;
        Ok(seal)
    }
}

/// Visits all that is under `folder`, and follows no link.
fn for_each_below(folder: &Path, visit: &mut impl FnMut(&Path, &fs::Metadata) -> io::Result<()>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, file) = (entry.path(), entry.metadata()?);
        visit(&path, &file)?;
        if file.is_dir() {
            for_each_below(&path, visit)?;
        }
    }
    Ok(())
}

impl CacheFolder {
    /// Returns the caches in the runner's folder, the last used first.
    fn all_in(runner: &Path) -> Vec<Self> {
        newest_first(&runner.join(CACHES)).into_iter().map(Self).collect()
    }

    pub fn extra(&self, extra: Extra) -> Self {
        Self(self.0.with_extension(match extra {
            Extra::Next => "next",
            Extra::Latest => "latest",
            Extra::Spare => "spare",
        }))
    }

    /// Which extra this is, unless it is a cache itself.
    fn as_extra(&self) -> Option<Extra> {
        Extra::ALL.into_iter().find(|&extra| self.extra(extra).0 == self.0)
    }

    pub fn files(&self) -> PathBuf {
        self.0.join("files")
    }

    pub fn stored(&self) -> Option<Stored> {
        serde_json::from_slice(&fs::read(self.0.join(RECORD)).ok()?).ok()
    }

    fn bytes(&self) -> u64 {
        self.stored().map_or(0, |stored| stored.seal.bytes)
    }

    pub fn is_intact(&self, seal: &Seal) -> bool {
        Seal::of(&self.files()).is_ok_and(|found| found.digest == seal.digest)
    }

    /// Whether a file here is also a file elsewhere, by which it could change.
    pub fn has_outside_link(&self) -> Result<bool> {
        let mut unseen_links = HashMap::new();
        let mut count = |_: &Path, file: &fs::Metadata| {
            if !file.is_dir() && file.nlink() > 1 {
                *unseen_links.entry(file.ino()).or_insert(file.nlink().cast_signed()) -= 1;
            }
            Ok(())
        };
        for_each_below(&self.files(), &mut count).map_err(on_disk(&self.0))?;
        Ok(unseen_links.into_values().any(|links| links != 0))
    }

    pub fn note_use(&self) {
        let _ = file_times::set(&self.0, Timestamp::now());
    }

    /// Makes the files that are now in place the cache.
    pub fn seal(&self, record: CacheRecord, source: Source, edits: Vec<Edit>) -> Result<()> {
        let sealed_at = edits.iter().map(|edit| edit.at).fold(Timestamp::now(), Timestamp::max);
        // Output that is dated in the future would seem newer than every edit.
        let mut date_back = |path: &Path, file: &fs::Metadata| {
            let is_later =
                (file.mtime(), file.mtime_nsec()) > (sealed_at.as_second(), sealed_at.subsec_nanosecond().into());
            if is_later { file_times::set(path, sealed_at) } else { Ok(()) }
        };
        let seal = for_each_below(&self.files(), &mut date_back).and_then(|()| Seal::of(&self.files()));
        self.write(&Stored { record, source, edits, seal: seal.map_err(on_disk(&self.0))?, sealed_at })
    }

    pub fn write(&self, stored: &Stored) -> Result<()> {
        let draft = self.0.join(new_name());
        fs::create_dir_all(&self.0)
            .and_then(|()| fs::write(&draft, serde_json::to_vec(stored)?))
            .and_then(|()| fs::rename(&draft, self.0.join(RECORD)))
            .map_err(on_disk(&self.0))
    }

    /// Deletes the cache with its extras, or else this one extra.
    pub fn discard(&self) -> Result<()> {
        self.discard_alone()?;
        if self.as_extra().is_some() {
            return Ok(());
        }
        Extra::ALL.into_iter().try_for_each(|extra| self.extra(extra).discard_alone())
    }

    /// Its name is free at once, for a job that builds it anew meanwhile.
    fn discard_alone(&self) -> Result<()> {
        let _ = fs::remove_file(self.0.join(RECORD));
        let aside = self.0.with_file_name(format!("old-{}", new_name()));
        remove_folder_now(if fs::rename(&self.0, &aside).is_ok() { &aside } else { &self.0 })
    }

    /// Deletes the files and keeps the record, so that the next job does not build what there is no room for.
    pub fn empty(&self, record: CacheRecord) -> Result<()> {
        self.discard()?;
        let record = CacheRecord { limit: Warmth::Cold, ..record };
        let sealed_at = Timestamp::now();
        self.write(&Stored { record, source: Source::Base, edits: Vec::new(), seal: Seal::default(), sealed_at })
    }

    fn is_unused_for_long(&self) -> bool {
        let unused_for = self.0.metadata().and_then(|folder| folder.modified()).ok().and_then(|at| at.elapsed().ok());
        unused_for.is_some_and(|time| time > LONGEST_LIFE.unsigned_abs())
    }
}

pub fn size_of_caches(runner: &Path) -> u64 {
    CacheFolder::all_in(runner).iter().map(CacheFolder::bytes).sum()
}

/// Keeps the caches that were used last, as far as there is room, and deletes the rest. `least_free` is how many bytes
/// the disk needs for the work itself. What cannot be deleted only leaves less room.
pub fn trim(runner: &Path, least_free: u64) {
    let Ok(free) = free_bytes(runner) else { return };
    keep_within(runner, if free < least_free { 0 } else { room_for_caches(free, size_of_caches(runner)) });
}

fn keep_within(runner: &Path, mut room: u64) {
    let mut caches = CacheFolder::all_in(runner);
    // The caches themselves come before all extras.
    caches.sort_by_key(CacheFolder::as_extra);
    for cache in caches {
        match cache.stored() {
            _ if cache.is_unused_for_long() => _ = cache.discard(),
            Some(stored) if stored.seal.bytes > room && cache.as_extra().is_some() => _ = cache.discard(),
            Some(stored) if stored.seal.bytes > room => _ = cache.empty(stored.record),
            Some(stored) => room -= stored.seal.bytes,
            None => {}
        }
    }
}

/// Deletes the caches that a killed runner has left half written or half deleted.
pub fn remove_unfinished(runner: &Path) {
    for cache in CacheFolder::all_in(runner).iter().filter(|cache| cache.stored().is_none()) {
        let _ = cache.discard();
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    fn sealed(runner: &Path, name: &str) -> CacheFolder {
        let cache = CacheFolder(runner.join(CACHES).join(name));
        fs::create_dir_all(cache.files()).unwrap();
        fs::write(cache.files().join("a"), vec![1; 100_000]).unwrap();
        file_times::set(&cache.files().join("a"), Timestamp::now() + SignedDuration::from_hours(9)).unwrap();
        cache.seal(CacheRecord::new(CommitSha::new("a"), None, Timestamp::UNIX_EPOCH), Source::Base, vec![]).unwrap();
        cache
    }

    #[test]
    fn no_output_is_dated_later_than_its_seal() {
        let runner = tempfile::tempdir().unwrap();
        let cache = sealed(runner.path(), "one");
        let stored = cache.stored().unwrap();
        assert!(cache.is_intact(&Seal { bytes: 0, ..stored.seal }), "the room that it takes may change");
        assert_eq!(cache.files().join("a").metadata().unwrap().mtime(), stored.sealed_at.as_second());
    }

    #[test]
    fn a_hard_link_counts_only_if_it_leads_outside() {
        let runner = tempfile::tempdir().unwrap();
        let cache = sealed(runner.path(), "one");
        for (link, expected) in [(cache.files().join("b"), false), (runner.path().join("b"), true)] {
            fs::hard_link(cache.files().join("a"), link).unwrap();
            assert_eq!(cache.has_outside_link().unwrap(), expected);
        }
    }

    #[test]
    fn an_extra_gets_only_the_room_that_no_cache_needs() {
        let runner = tempfile::tempdir().unwrap();
        let caches = ["other", "one", "one.latest", "one.spare"].map(|name| sealed(runner.path(), name));
        for (room, expected) in [(350_000, [true, true, true, false]), (250_000, [true, true, false, false])] {
            keep_within(runner.path(), room);
            assert_eq!(caches.each_ref().map(|cache| cache.files().exists()), expected);
        }
    }

    #[test]
    fn the_caches_that_were_used_last_get_the_room() {
        let runner = tempfile::tempdir().unwrap();
        let caches = [("last", 0), ("earlier", 1), ("forgotten", 200)].map(|(name, hours)| {
            let cache = sealed(runner.path(), name);
            file_times::set(&cache.0, Timestamp::now() - SignedDuration::from_hours(hours)).unwrap();
            cache
        });
        let limits = || caches.each_ref().map(|cache| cache.stored().map(|stored| stored.record.limit));
        keep_within(runner.path(), 150_000);
        assert_eq!(limits(), [Some(Warmth::Built), Some(Warmth::Cold), None]);
        assert!(!caches[1].files().exists());
        trim(runner.path(), u64::MAX);
        assert_eq!((limits()[0], size_of_caches(runner.path())), (Some(Warmth::Cold), 0));
    }
}
