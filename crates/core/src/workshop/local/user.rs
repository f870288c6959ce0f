//! The user that the runner runs as: their variables, their Hermes, and the places of theirs that no agent may reach.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rules::runner::environment::{Variables, path_with_last};
use rules::sandbox::grants::Guarded;
use rules::settings::{Sandbox, typed};

use super::entries;
use crate::workshop::ChildHermes;

/// The files with secrets in each of Hermes's homes. An agent is given the model's key from one of them.
pub const FILES_WITH_SECRETS: [&str; 3] = [".env", "config.yaml", "auth.json"];

/// The logins in the user's home that may hold the forge's token, or another that can merge.
const FORGE_LOGINS: [&str; 4] = [".config/gh/hosts.yml", ".config/tea", ".config/git/credentials", ".git-credentials"];

#[derive(Clone)]
pub struct LocalUser {
    pub home: PathBuf,
    pub hermes: ChildHermes,
    /// The runner's folder.
    pub runner: PathBuf,
    /// The file with a GitHub App's key.
    pub app_key: Option<PathBuf>,
}

impl LocalUser {
    pub fn new(hermes: ChildHermes, runner: PathBuf) -> Self {
        let home = canonical(std::env::home_dir().unwrap_or_else(|| "/nonexistent".into()));
        Self { home, hermes, runner, app_key: None }
    }

    /// Returns all of the runner's own variables, but with Hermes's Python last on the `PATH`.
    pub fn variables(&self) -> Variables {
        let as_text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        let mut variables: Variables = std::env::vars_os().filter_map(as_text).collect();
        let path = variables.entry("PATH".into()).or_insert("/usr/local/bin:/usr/bin:/bin".into());
        *path = path_with_last(path, &self.hermes.programs);
        variables
    }

    /// Returns the file that a setting names, which may start with `~/`.
    pub fn path_of(&self, setting: &str) -> PathBuf {
        typed::file(setting, &self.home).unwrap_or_default()
    }

    /// Returns the places that the sandbox must guard. They are listed anew each time, since a profile or a file may
    /// have been added since the runner started.
    pub fn guarded(&self, settings: &Sandbox) -> Guarded {
        let own = PathBuf::from(&self.hermes.home);
        let root = own.parent().filter(|folder| folder.ends_with("profiles")).and_then(Path::parent).unwrap_or(&own);
        let roots = [root.to_owned(), self.home.join(".hermes")];
        let profiles = roots.iter().flat_map(|root| entries(&root.join("profiles")));
        let hermes_homes: Vec<_> = profiles.chain(roots.clone()).map(canonical).collect();
        let in_each_home = FILES_WITH_SECRETS.iter().chain(&["plugin-data"]);
        let mut secrets: Vec<_> =
            in_each_home.flat_map(|name| hermes_homes.iter().map(move |home| canonical(home.join(name)))).collect();
        secrets.push(self.runner.clone());
        // Hermes also reads a `.env` beside its own code.
        let beside_code = self.hermes.folders.iter().map(|folder| folder.join(".env"));
        let keys = settings.signing_keys.iter().map(|key| self.path_of(key)).chain(self.app_key.clone());
        let others = beside_code.chain(FORGE_LOGINS.map(|file| self.home.join(file))).chain(keys);
        secrets.extend(others.flat_map(|file| file.canonicalize()));
        let code = self.hermes.folders.iter().chain([&self.hermes.plugin]).cloned().map(canonical).collect();
        Guarded { home: self.home.clone(), hermes_homes, secrets, code, restricted: restricted_in("/etc".as_ref()) }
    }
}

fn canonical(path: PathBuf) -> PathBuf {
    path.canonicalize().unwrap_or(path)
}

/// Returns what this user may read under `folder` and others may not, such as root's keys, or a service's file of
/// secrets.
fn restricted_in(folder: &Path) -> Vec<PathBuf> {
    let mut restricted = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Ok(found) = entry.metadata() else { continue };
        let path = entry.path();
        if found.permissions().mode() & 0o004 == 0 {
            restricted.extend(rustix::fs::access(&path, rustix::fs::Access::READ_OK).is_ok().then_some(path));
        } else if found.is_dir() {
            restricted.extend(restricted_in(&path));
        }
    }
    restricted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_others_may_not_read_is_restricted() {
        let folder = tempfile::tempdir().unwrap();
        let file = |name: &str| folder.path().join("service").join(name);
        fs::create_dir(file("")).unwrap();
        for (name, mode) in [("config", 0o644), ("secrets.env", 0o640), ("", 0o755)] {
            let _ = fs::write(file(name), "");
            fs::set_permissions(file(name), fs::Permissions::from_mode(mode)).unwrap();
        }
        assert_eq!(restricted_in(folder.path()), [file("secrets.env")]);
    }
}
