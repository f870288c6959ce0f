//! Release 1.0, from the repository's history, for the tests that hold this code against it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::workspace::{Workspace, run};

const COMMIT: &str = "0e76587";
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
    // A build folder of its own, since its crates have the same names and versions as ours.
    record.current_dir(&release).env("CARGO_TARGET_DIR", release.with_file_name("release-1.0-build"));
    run(record.env("FIXTURES", stories.join("fixtures")))
}
