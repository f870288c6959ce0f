//! How much of the base's build a workspace may start with, and when the base is built anew.
//!
//! A build cache holds what `setup_command` and `verify_command` left behind on one commit of the base. Build tools
//! notice a source file that is new or edited. They often miss one that has gone, or a change to their own settings.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::model::CommitSha;
use crate::proof::scripts::Scripts;
use crate::proof::survey::Globs;
use crate::settings::Runner;
use crate::settings::keys::SENSITIVE_PATHS;
use crate::window::DAY;

/// After this long even the downloads are fetched anew, so that a dependency which has gone is noticed.
pub const LONGEST_LIFE: SignedDuration = SignedDuration::from_hours(7 * 24);
/// Stale output piles up in builds that start from one another, and what others have merged is built in each job.
const MOST_COMMITS_BEHIND: usize = 20;
/// A cache that fails at this age or less would fail again if it were built anew.
const TOO_YOUNG_TO_BE_STALE: SignedDuration = SignedDuration::from_hours(1);
const PLENTY_OF_BYTES: u64 = 2_000_000_000;
/// More files that configure a build, and headers, which a hand-written Makefile often does not track.
const BUILD_FILES: &str = "*.h *.hh *.hpp *.hxx *.inc *.proto *.pyx *.pxd *.cmake meson.build meson_options.txt \
    configure configure.ac Makefile.* GNUmakefile BUILD *.bazel *.bzl *.csproj *.fsproj *.sln *.props *.cabal *.sbt \
    *.nix mix.exs pubspec.yaml Package.* deno.json* environment.y*ml MANIFEST.in *.toml *.gyp pnpm-workspace.yaml patches/";

/// How much of a cache a workspace starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Warmth {
    /// Nothing.
    Cold,
    /// Only what package managers have downloaded.
    Downloads,
    /// All of it, with the build's output and the installed packages.
    Built,
}

/// What is known about one cache.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CacheRecord {
    /// The commit that was built.
    pub base: CommitSha,
    pub built_at: Timestamp,
    /// When the last build from nothing was. Its downloads have been passed on since.
    pub cold_at: Timestamp,
    /// The most that it may be used for. That is lowered if the base fails with it, or if the disk has no room.
    pub limit: Warmth,
}

/// A path in which a commit differs from a cache's base.
#[derive(Clone, Debug, PartialEq)]
pub struct ChangedName {
    pub path: String,
    /// Whether an ordinary file was added or edited. A removal, a link, a submodule and a new mode are no such change,
    /// and nor is a new file where the build has made one.
    pub is_plain: bool,
}

/// How far a commit, such as the base's newest, has moved from the one that a cache was built on.
#[derive(Clone, Copy, Debug)]
pub struct Drift {
    pub commits: usize,
    /// How much of the cache it may start with.
    pub warmth: Warmth,
    /// Whether one of the commits may be a revert. What the reverted change has built must go with it.
    pub has_revert: bool,
}

impl Drift {
    /// `messages` are those of the commits between the two, and `warmth` is what [`warmth_for`] allows.
    pub fn new(messages: &[&str], warmth: Warmth) -> Self {
        let has_revert = messages.iter().any(|message| message.to_lowercase().contains("revert"));
        let warmth = if has_revert { warmth.min(Warmth::Downloads) } else { warmth };
        Self { commits: messages.len(), warmth, has_revert }
    }
}

/// How much of a cache may be used for a commit that differs from its base in these paths.
pub fn warmth_for(changes: &[ChangedName], settings: &Runner, scripts: &Scripts) -> Warmth {
    let usual = SENSITIVE_PATHS.split(',').map(str::trim).chain(BUILD_FILES.split_whitespace());
    let configuration =
        Globs::new(&usual.chain(settings.proof.sensitive_paths.iter().map(String::as_str)).collect::<Vec<_>>());
    let is_source = |ChangedName { path, is_plain }: &ChangedName| {
        *is_plain && !configuration.matches(path) && !scripts.names(path) && !scripts.reaches(path)
    };
    if changes.iter().all(is_source) { Warmth::Built } else { Warmth::Downloads }
}

impl CacheRecord {
    /// The record for a build of `base` that has just passed. `earlier` is the cache whose downloads it started with.
    pub fn new(base: CommitSha, earlier: Option<&Self>, now: Timestamp) -> Self {
        Self { base, built_at: now, cold_at: earlier.map_or(now, |earlier| earlier.cold_at), limit: Warmth::Built }
    }

    /// What a new build of the base should start with, if one is due.
    pub fn rebuild_from(&self, drift: Drift, now: Timestamp) -> Option<Warmth> {
        if now >= self.cold_at + LONGEST_LIFE || now < self.cold_at - DAY || drift.has_revert {
            Some(Warmth::Cold)
        } else if self.limit < Warmth::Built {
            // It would most likely be of no more use than this one.
            (now >= self.built_at + DAY).then_some(Warmth::Cold)
        } else {
            (drift.commits >= MOST_COMMITS_BEHIND || drift.warmth < Warmth::Built).then_some(Warmth::Downloads)
        }
    }

    /// What the cache may still be used for, once its own base has failed with that much of it. `None` means that it is
    /// discarded and built anew.
    pub fn limit_after_failure(&self, warmth: Warmth, now: Timestamp) -> Option<Warmth> {
        let lower = if warmth == Warmth::Built { Warmth::Downloads } else { Warmth::Cold };
        (now <= self.built_at + TOO_YOUNG_TO_BE_STALE).then_some(lower)
    }
}

/// How many bytes all caches may take: a quarter of the room that the disk would have without them.
pub fn room_for_caches(free_bytes: u64, cached_bytes: u64) -> u64 {
    free_bytes.saturating_add(cached_bytes) / 4
}

/// Whether one more copy of a build fits into the caches' room, on a disk that is far from full. Such a copy only saves
/// time, so it must never be what fills the disk.
pub fn has_room_for_copy(free_bytes: u64, cached_bytes: u64, copy_bytes: u64) -> bool {
    free_bytes >= PLENTY_OF_BYTES
        && cached_bytes.saturating_add(copy_bytes) <= room_for_caches(free_bytes, cached_bytes)
}

#[cfg(test)]
mod tests {
    use super::Warmth::{Built, Cold, Downloads};
    use super::*;
    use crate::samples::*;

    #[test]
    fn only_an_edit_of_the_sources_keeps_the_builds_output() {
        let typed = json!({"verify_command": "sh check && pytest -c quick.cfg", "sensitive_paths": "schema/"});
        let runner = &settings(typed).queues[0].runner;
        let warmth = |path: &str, is_plain| {
            let changes = [("src/a.rs", true), (path, is_plain)];
            let changes = changes.map(|(path, is_plain)| ChangedName { path: path.into(), is_plain });
            warmth_for(&changes, runner, &Scripts::of(runner, &Default::default()))
        };
        for path in ["src/b.rs", "tests/test_a.py", "README.md", "index.js"] {
            assert_eq!((warmth(path, true), warmth(path, false)), (Built, Downloads), "{path}");
        }
        let configuration = "Cargo.toml a/Cargo.lock build.rs .cargo/config.toml package.json package-lock.json uv.lock \
            requirements-dev.txt pyproject.toml go.mod Makefile include/a.h .gitignore check quick.cfg schema/a.sql";
        for path in configuration.split_whitespace() {
            assert_eq!(warmth(path, true), Downloads, "{path}");
        }
    }

    #[test]
    fn a_cache_is_rebuilt_when_it_is_old_or_far_behind() {
        for (hours, limit, commits, warmth, expected) in [
            (167, Built, 19, Built, None),
            (168, Built, 0, Built, Some(Cold)),
            (-25, Built, 0, Built, Some(Cold)),
            (1, Built, 20, Built, Some(Downloads)),
            (1, Built, 1, Downloads, Some(Downloads)),
            (23, Downloads, 99, Downloads, None),
            (24, Cold, 0, Built, Some(Cold)),
        ] {
            let record = CacheRecord { limit, ..CacheRecord::new(head(), None, at(0)) };
            let drift = Drift::new(&vec!["Edit"; commits], warmth);
            assert_eq!(record.rebuild_from(drift, at(hours * 3600)), expected, "{hours} {limit:?}");
        }
    }

    #[test]
    fn a_revert_leaves_nothing_of_the_cache() {
        for message in ["Revert \"Greet (#9)\"", "Undo it\n\nThis reverts commit aaaaaaaaaa."] {
            let drift = Drift::new(&["Greet (#9)", message], Built);
            assert_eq!(drift.warmth, Downloads, "{message}");
            assert_eq!(CacheRecord::new(head(), None, at(0)).rebuild_from(drift, at(1)), Some(Cold), "{message}");
        }
    }

    #[test]
    fn a_further_copy_needs_plenty_of_room() {
        for (free, cached, copy, expected) in
            [(7000, 1000, 1000, true), (6999, 1000, 1000, false), (2000, 1, 1, true), (1999, 1, 1, false)]
        {
            let [free, cached, copy] = [free, cached, copy].map(|megabytes| megabytes * 1_000_000);
            assert_eq!(has_room_for_copy(free, cached, copy), expected, "{free} {cached}");
        }
    }

    #[test]
    fn passing_the_downloads_on_does_not_make_them_younger() {
        let first = CacheRecord::new(older(), None, at(0));
        let second = CacheRecord::new(head(), Some(&first), at(167 * 3600));
        assert_eq!(second.rebuild_from(Drift::new(&[], Built), at(168 * 3600)), Some(Cold));
    }

    #[test]
    fn a_new_cache_that_fails_is_used_for_less_and_an_old_one_is_discarded() {
        let record = CacheRecord::new(head(), None, at(0));
        for (warmth, second, expected) in
            [(Built, 60, Some(Downloads)), (Downloads, 60, Some(Cold)), (Built, 3601, None)]
        {
            assert_eq!(record.limit_after_failure(warmth, at(second)), expected);
        }
    }
}
