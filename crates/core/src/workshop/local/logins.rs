//! The logins that `hermes issues login` has made for the runner, in `logins/AGENT/`.
//!
//! Agents write there when they refresh a token. So nothing outside the sandbox ever runs on such a folder, or follows
//! a link in it.

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rules::settings::AgentKind;

use super::agents::{self, Product};
use super::{new_name, on_disk};
use crate::error::{Code, Error, Result};

/// Returns the folder for a product's login, whether or not it exists.
fn place_of(runner: &Path, product: &Product) -> PathBuf {
    runner.join("logins").join(product.program)
}

/// Returns the folder of the agent's login, if it has one.
pub fn folder_of(runner: &Path, agent: AgentKind) -> Option<PathBuf> {
    let product = agents::product_of(agent)?;
    contents(runner, agent).map(|_| place_of(runner, product))
}

/// Returns the text of the agent's login file, if that is a plain file.
pub fn contents(runner: &Path, agent: AgentKind) -> Option<String> {
    let product = agents::product_of(agent)?;
    let file = place_of(runner, product).join(product.login.file_name());
    file.symlink_metadata().ok().filter(fs::Metadata::is_file).and_then(|_| fs::read_to_string(&file).ok())
}

/// Runs the agent's own login on the terminal, in a new folder, and keeps only the file with the login. Returns the
/// folder where that is kept.
pub fn log_in(runner: &Path, product: &Product, arguments: &[String]) -> Result<PathBuf> {
    let scratch = runner.join("logins").join(format!("new-{}", new_name()));
    let folder = place_of(runner, product);
    for private in [&scratch, &folder] {
        fs::DirBuilder::new().recursive(true).mode(0o700).create(private).map_err(on_disk(private))?;
    }
    let mut login = Command::new(product.program);
    login.args(product.login.arguments).args(arguments).current_dir(&scratch);
    login.envs(product.login.folder_variables.iter().map(|name| (name, &scratch)));
    let made = scratch.join(product.login.file);
    let failure = |problem: String| Error::new(Code::HostError, format!("{problem}, so nothing has changed"));
    let kept = match login.status() {
        Err(_) => Err(product.not_installed()),
        Ok(status) if !status.success() => Err(failure(format!("the login of {} has failed", product.name))),
        Ok(_) if !made.is_file() => {
            Err(failure(format!("{} has saved its login in no file", product.name)).hint(product.login.alternative))
        }
        Ok(_) => {
            let file = folder.join(product.login.file_name());
            let _ = fs::remove_dir_all(&file);
            fs::rename(&made, file).map_err(on_disk(&folder))
        }
    };
    let _ = fs::remove_dir_all(&scratch);
    kept.map(|()| folder)
}
