//! The real Gitea for the tests: from `PATH`, or else conda-forge's.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::workspace::{Workspace, run};

/// The one that the docs say was tested.
const PACKAGE: &str = "gitea=1.25.5";
const HOW_TO_GET: &str = "Put `gitea` on the PATH, or install micromamba, with which it is fetched from conda-forge.";

/// `None` if there is no way to get it, which is an error where `REQUIRE_GITEA` is set.
pub fn find_or_install(workspace: &Workspace) -> Result<Option<PathBuf>> {
    if let Some(gitea) = on_path("gitea") {
        return Ok(Some(gitea));
    }
    let folder = workspace.folder("gitea");
    let installed = folder.join("bin/gitea");
    if !installed.exists()
        && let Some(micromamba) = on_path("micromamba")
    {
        let mut install = workspace.command(&micromamba);
        run(install
            .args(["create", "--quiet", "--yes", "--channel", "conda-forge", PACKAGE, "--prefix"])
            .arg(&folder))?;
    }
    if installed.exists() {
        return Ok(Some(installed));
    }
    ensure!(env::var_os("REQUIRE_GITEA").is_none(), "Gitea is needed, and is not installed. {HOW_TO_GET}");
    Ok(None)
}

/// For a task that can do nothing without it.
pub fn require(workspace: &Workspace) -> Result<PathBuf> {
    find_or_install(workspace)?.with_context(|| format!("Gitea is needed, and is not installed. {HOW_TO_GET}"))
}

pub fn say_skipped() {
    eprintln!("All that needs Gitea was skipped. {HOW_TO_GET}");
}

fn on_path(program: &str) -> Option<PathBuf> {
    let file = Path::new(program).with_extension(env::consts::EXE_EXTENSION);
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(&file)).find(|path| path.is_file())
}
