//! The last release, from the repository's history, for the tests that hold this code against it.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::workspace::{Workspace, run};

/// Its version is 1.0.0, as was that of the release before it, so the commit is its name.
const COMMIT: &str = "a20f85d";
const TESTS: &str = "crates/core/tests";
/// What the recorder needs beside the release's own `harness.rs` and `rig.rs`.
const STORIES: [&str; 4] = [
    "last_release/runner_stories.rs",
    "last_release/session_stories.rs",
    "last_release/under_way.rs",
    "scenarios/release_1_0/stories.rs",
];

/// Unpacks its sources under the build folder.
fn unpack(workspace: &Workspace) -> Result<PathBuf> {
    let folder = workspace.empty_folder(&format!("release-{COMMIT}"))?;
    let archive = folder.with_extension("tar");
    run(workspace.command(Path::new("git")).args(["archive", COMMIT, "--output"]).arg(&archive))
        .context("this needs the repository's whole history")?;
    run(workspace.command(Path::new("tar")).arg("-xf").arg(&archive).arg("-C").arg(&folder))?;
    Ok(folder)
}

/// It has one of its own, since its library has the same name as ours.
fn build_folder(workspace: &Workspace) -> PathBuf {
    workspace.folder(&format!("release-{COMMIT}-build"))
}

fn cargo_in(workspace: &Workspace, sources: &Path, arguments: &str) -> Command {
    let mut cargo = workspace.cargo(arguments);
    cargo.current_dir(sources).env("CARGO_TARGET_DIR", build_folder(workspace));
    cargo
}

/// Builds its library, and gives the variables by which the tests find that and its sources.
///
/// Unpacking keeps the files' times, so only the first call compiles anything.
pub fn build(workspace: &Workspace) -> Result<[(&'static str, PathBuf); 2]> {
    let sources = unpack(workspace)?;
    run(&mut cargo_in(workspace, &sources, "build --locked --quiet"))?;
    let library = build_folder(workspace).join(format!("debug/{DLL_PREFIX}hermes_issues{DLL_SUFFIX}"));
    Ok([("LAST_RELEASE_SOURCES", sources), ("LAST_RELEASE_LIBRARY", library)])
}

/// Plays today's stories in the release's own harness, and keeps what the release wrote.
pub fn record_fixtures(workspace: &Workspace) -> Result<()> {
    let sources = unpack(workspace)?;
    let our_tests = workspace.root.join(TESTS);
    let its_tests = sources.join(TESTS);
    fs::create_dir_all(its_tests.join("last_release"))?;
    for file in STORIES {
        fs::copy(our_tests.join(file), its_tests.join(file))?;
    }
    fs::copy(our_tests.join("last_release/record.rs"), its_tests.join("last_release/main.rs"))?;
    let mut record = cargo_in(workspace, &sources, "test --locked --workspace --test last_release");
    run(record.env("FIXTURES", our_tests.join("last_release/fixtures")))
}
