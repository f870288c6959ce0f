//! Release 1.0, from the repository's history, for the tests that hold this code against it.

use std::env::consts::{DLL_PREFIX, DLL_SUFFIX};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::workspace::{Workspace, run};

const COMMIT: &str = "0e76587";
/// A build folder of its own, since its crates have the same names and versions as ours.
const BUILD_FOLDER: &str = "release-1.0-build";
const STORIES: &str = "crates/core/tests/scenarios/release_1_0";

/// Unpacks its sources under the build folder.
pub fn unpack(workspace: &Workspace) -> Result<PathBuf> {
    let folder = workspace.empty_folder("release-1.0")?;
    let archive = folder.with_file_name("release-1.0.tar");
    run(workspace.command(Path::new("git")).args(["archive", COMMIT, "--output"]).arg(&archive))
        .context("this needs the repository's whole history")?;
    run(workspace.command(Path::new("tar")).arg("-xf").arg(&archive).arg("-C").arg(&folder))?;
    Ok(folder)
}

/// Builds its library, and gives the variables by which the tests find that and its sources.
///
/// Unpacking keeps the files' times, so only the first call compiles anything.
pub fn build(workspace: &Workspace) -> Result<[(&'static str, PathBuf); 2]> {
    let release = unpack(workspace)?;
    let target = release.with_file_name(BUILD_FOLDER);
    run(workspace.cargo("build --locked --quiet").current_dir(&release).env("CARGO_TARGET_DIR", &target))?;
    let library = target.join(format!("debug/{DLL_PREFIX}hermes_issues{DLL_SUFFIX}"));
    Ok([("RELEASE_1_0_SOURCES", release), ("RELEASE_1_0_LIBRARY", library)])
}

/// Plays today's stories in 1.0's own harness, and keeps what that wrote.
pub fn record_fixtures(workspace: &Workspace) -> Result<()> {
    let release = unpack(workspace)?;
    let stories = workspace.root.join(STORIES);
    fs::create_dir_all(release.join(STORIES))?;
    for file in ["record.rs", "stories.rs"] {
        fs::copy(stories.join(file), release.join(STORIES).join(file))?;
    }
    let manifest = release.join("crates/core/Cargo.toml");
    let test = "\n[[test]]\nname = \"record\"\npath = \"tests/scenarios/release_1_0/record.rs\"\n";
    fs::write(&manifest, fs::read_to_string(&manifest)? + test)?;
    let mut record = workspace.cargo("test --locked --workspace --test record");
    record.current_dir(&release).env("CARGO_TARGET_DIR", release.with_file_name(BUILD_FOLDER));
    run(record.env("FIXTURES", stories.join("fixtures")))
}
