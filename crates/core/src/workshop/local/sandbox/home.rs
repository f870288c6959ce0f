//! The private homes in a workspace: one for its commands, and one for its agent.
//!
//! A home is filled once, before anything has run in it. After that it is untrusted, and no link in it is followed.

use std::fs;
use std::io;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};

use rules::runner::environment::{Variables, configures_builds, names_proxy};
use rules::sandbox::build_files::{self, BUILD_FILES};
use rules::sandbox::grants::{Access, Grants};
use rules::sandbox::mechanism::Mechanism;
use rules::text::shell_word;

use crate::error::Result;
use crate::workshop::local::invocation::{HomeFile, Invocation};
use crate::workshop::local::user::LocalUser;
use crate::workshop::local::{entries, git, on_disk};

/// The folder in a workspace that holds the private homes.
pub const PRIVATE: &str = "private";
/// The name under which bubblewrap shows every workspace, beside its own.
const SAME_FOR_ALL: &str = "current";
/// What a reviewer gets of the commands' home. Its setup has run the writer's code, so it gets only downloads, from
/// which no agent takes instructions.
#[rustfmt::skip]
const DOWNLOADS: [&str; 13] = [
    ".cargo/registry", ".cargo/git", ".npm", ".cache/uv", ".cache/pip", ".cache/pypoetry", ".cache/go-build",
    ".cache/ms-playwright", ".local/share/uv", ".local/share/pnpm", ".m2/repository", ".gradle/caches", "go",
];
/// Where a setup installs programs.
const PROGRAMS: [&str; 3] = [".local/bin", ".cargo/bin", "go/bin"];
/// The folders where programs keep settings and also write. A read-only one is therefore linked entry by entry, and not
/// whole.
const SHARED_FOLDERS: [&str; 6] = [".cargo", ".cargo/bin", ".config", ".gradle", ".m2", ".local"];
/// The git settings that are copied: who commits, and how to reach mirrors. Anything else could run a program or hold a
/// login.
const GIT_SETTINGS: &str =
    r"^(user\.(name|email)|init\.defaultbranch|http\.(.*\.)?(sslcainfo|sslverify)|url\..*\.insteadof)$";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The role of `setup_command` and `verify_command`.
    Command,
    Writer,
    Reviewer,
}

/// A workspace's folders, as one role has them.
#[derive(Clone)]
pub struct RoleFolders {
    pub role: Role,
    pub work: PathBuf,
    pub home: PathBuf,
    /// The folder for what the runner writes while an agent runs.
    pub lent: PathBuf,
    /// The folder with the issue's attachments, and its conversation if that is long.
    pub handouts: PathBuf,
    commands_home: PathBuf,
    /// A file that exists once the home is filled.
    filled_marker: PathBuf,
}

impl RoleFolders {
    pub fn new(workspace: &Path, role: Role) -> Self {
        let private = workspace.join(PRIVATE);
        let name = if role == Role::Command { "commands" } else { "agent" };
        Self {
            role,
            work: workspace.join("work"),
            home: private.join(name),
            lent: private.join("lent"),
            handouts: private.join("issue"),
            commands_home: private.join("commands"),
            filled_marker: private.join(format!("{name}.filled")),
        }
    }

    /// Returns the same folders with another private home, since each home is filled for one agent.
    pub fn with_home(self, name: &str) -> Self {
        let filled_marker = self.home.with_file_name(format!("{name}.filled"));
        Self { home: self.home.with_file_name(name), filled_marker, ..self }
    }

    /// Returns the folders by the paths that a process is given. Builds record those, so bubblewrap shows the work tree
    /// and the commands' home of every workspace at the same two.
    pub fn as_seen_under(&self, mechanism: Option<Mechanism>) -> Self {
        if mechanism != Some(Mechanism::Bubblewrap) {
            return self.clone();
        }
        let workspace = self.work.parent().expect("it lies in a workspace");
        let Self { work, commands_home, .. } = Self::new(&workspace.with_file_name(SAME_FOR_ALL), self.role);
        let home = if self.role == Role::Command { commands_home.clone() } else { self.home.clone() };
        Self { work, home, commands_home, ..self.clone() }
    }

    /// Returns each folder that builds write, with the path that it has in `seen`.
    pub fn aliases_in(&self, seen: &Self) -> [(PathBuf, PathBuf); 2] {
        [(self.work.clone(), seen.work.clone()), (self.commands_home.clone(), seen.commands_home.clone())]
    }

    /// Whether the commands have downloaded crates.
    pub fn has_crates(&self) -> bool {
        self.commands_home.join(".cargo/registry").is_dir()
    }

    /// Points cargo at the commands' own folder. It would build every crate again if it found them by another path.
    pub fn share_crates_with(&self, invocation: &mut Invocation) {
        invocation.set("CARGO_HOME", self.commands_home.join(".cargo"));
    }

    /// Creates the private folders, and returns the folders that the role may write. An agent builds with what the
    /// setup has put into the commands' home.
    pub fn create(&self) -> Result<Vec<PathBuf>> {
        for folder in [&self.home, &self.commands_home, &self.lent] {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(folder).map_err(on_disk(folder))?;
        }
        Ok(vec![self.work.clone(), self.home.clone(), self.commands_home.clone()])
    }

    /// Fills the home with `files` and with links into the commands' home, unless it is filled already. Of two files
    /// with one path, the first wins.
    pub fn fill_home_once(&self, files: &[HomeFile]) -> Result<()> {
        if files.is_empty() || self.filled_marker.exists() {
            return Ok(());
        }
        self.create()?;
        let fill = || {
            files.iter().for_each(|file| self.remove_cached(file));
            files.iter().try_for_each(|file| self.add(file))?;
            match self.role {
                Role::Command => {}
                Role::Writer => link_what_is_missing(&self.commands_home, &self.home)?,
                Role::Reviewer => {
                    let link =
                        |path: &&str| HomeFile::Link { path: path.into(), target: self.commands_home.join(path) };
                    let is_there = |path: &&&str| self.commands_home.join(path).symlink_metadata().is_ok();
                    DOWNLOADS.iter().filter(is_there).try_for_each(|path| self.add(&link(path)))?;
                }
            }
            fs::write(&self.filled_marker, "")
        };
        fill().map_err(on_disk(&self.home))
    }

    /// Removes a build cache's copy of a file, since the user's settings may have changed.
    fn remove_cached(&self, file: &HomeFile) {
        let (HomeFile::Text { path, .. } | HomeFile::Link { path, .. }) = file;
        if !path.ancestors().skip(1).any(|folder| self.home.join(folder).is_symlink()) {
            let _ = fs::remove_file(self.home.join(path));
        }
    }

    /// Creates one file or link in the home, unless its path is taken or lies below a link.
    fn add(&self, file: &HomeFile) -> io::Result<()> {
        let (HomeFile::Text { path, .. } | HomeFile::Link { path, .. }) = file;
        // Below a link it would land among the user's own files.
        let is_below_link = path.ancestors().any(|folder| self.home.join(folder).is_symlink());
        let path = self.home.join(path);
        if is_below_link || path.exists() {
            return Ok(());
        }
        fs::create_dir_all(path.parent().expect("it lies in the home"))?;
        match file {
            HomeFile::Text { contents, .. } => fs::write(path, contents),
            HomeFile::Link { target, .. } => symlink(target, path),
        }
    }
}

/// Returns the links by which the granted paths of the user's home show in a private one.
pub fn links_to(users_home: &Path, grants: &Grants) -> Vec<HomeFile> {
    let mut paths = Vec::new();
    for path in &grants.from_home {
        let real = users_home.join(path).canonicalize().unwrap_or_default();
        if SHARED_FOLDERS.iter().any(|shared| path == Path::new(shared)) && grants.access(&real) == Access::Read {
            let inner = entries(&real).into_iter().filter_map(|entry| Some(path.join(entry.file_name()?)));
            paths.extend(inner.filter(|inner| !DOWNLOADS.iter().any(|cache| inner == Path::new(cache))));
        } else {
            paths.push(path.clone());
        }
    }
    paths.into_iter().map(|path| HomeFile::Link { target: users_home.join(&path), path }).collect()
}

/// Links each entry of `from` that `to` lacks into `to`, descending into the folders that both have.
fn link_what_is_missing(from: &Path, to: &Path) -> io::Result<()> {
    let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_dir());
    for entry in entries(from) {
        let twin = to.join(entry.file_name().expect("it lies in a folder"));
        if twin.symlink_metadata().is_err() {
            symlink(&entry, twin)?;
        } else if is_folder(&entry) && is_folder(&twin) {
            link_what_is_missing(&entry, &twin)?;
        }
    }
    Ok(())
}

/// What builds need from the user's home, with no login in it.
pub struct BuildSettings {
    /// The home files, readable paths and addresses to add to an invocation. Its other fields are unused.
    additions: Invocation,
    /// The proxy that one of the files names, with its login.
    pub proxy: Option<String>,
}

impl BuildSettings {
    /// Reads the user's settings for git and package managers. `visible` are the variables that the process may see.
    pub fn read(user: &LocalUser, visible: &Variables, mechanism: Mechanism) -> Self {
        // Under bubblewrap the user's proxy is used from outside. From inside, it would lead round every rule.
        let hides_proxies = mechanism == Mechanism::Bubblewrap;
        let for_mechanism = |text: String| if hides_proxies { build_files::without_proxies(&text) } else { text };
        let mut additions = Invocation::default();
        let mut proxy = None;
        let all = user.variables();
        let variable = |name: &str| all.get(name).or_else(|| all.get(&name.to_lowercase()));
        let mut texts = vec![(".gitconfig", git_settings())];
        for file in BUILD_FILES {
            let moved =
                file.moved_by.and_then(|(name, rest)| Some(PathBuf::from(format!("{}{rest}", variable(name)?))));
            let source = moved.unwrap_or_else(|| user.home.join(file.path));
            if let Ok(text) = fs::read_to_string(source) {
                proxy = proxy.or(build_files::proxy_in(&text));
                texts.push((file.path, for_mechanism(build_files::without_credentials(&text))));
            }
        }
        for (path, text) in texts {
            additions.addresses.extend(build_files::addresses_in(&text));
            additions.reads.extend(build_files::certificates_in(&text).into_iter().map(Into::into));
            additions.add_file(path, text);
        }
        let of_system = ["/etc/pip.conf", "/etc/uv/uv.toml", "/etc/npmrc"].iter().flat_map(fs::read_to_string);
        let is_passed_on = |name: &str| if names_proxy(name) { !hides_proxies } else { configures_builds(name) };
        let of_variables = visible.iter().filter(|(name, _)| is_passed_on(name)).map(|(_, value)| value.clone());
        for text in of_system.map(for_mechanism).chain(of_variables) {
            additions.addresses.extend(build_files::addresses_in(&text));
        }
        add_users_pythons(&mut additions, &user.home);
        if mechanism != Mechanism::Bubblewrap {
            additions.reads.extend(cargo_settings_above(&user.runner));
        }
        Self { additions, proxy }
    }

    /// Adds the settings to an invocation, and points its `HOME`, `TMPDIR` and `PATH` at the private folders.
    pub fn add_to(self, invocation: &mut Invocation, folders: &RoleFolders, temporary: &Path) {
        invocation.home_files.extend(self.additions.home_files);
        invocation.reads.extend(self.additions.reads);
        invocation.addresses.extend(self.additions.addresses);

        invocation.set("HOME", &folders.home);
        invocation.set("TMPDIR", temporary);
        // Java takes neither from a variable.
        add_java_options(
            &mut invocation.variables,
            &format!("-Duser.home={:?} -Djava.io.tmpdir={temporary:?}", folders.home),
        );
        // Last, so that nothing which a setup has installed takes the place of an agent or its interpreter.
        let installed = PROGRAMS.map(|folder| folders.commands_home.join(folder).to_string_lossy().into_owned());
        let path = [invocation.variables.get("PATH").cloned().unwrap_or_default(), installed.join(":")].join(":");
        // Agents start login shells, and the system's profile resets the `PATH`.
        for profile in [".profile", ".zprofile"] {
            invocation.add_file(profile, format!("export PATH={}\n", shell_word(&path)));
        }
        invocation.set("PATH", path);
    }
}

/// Returns cargo's settings in the folders above a workspace, unless they hold a login. Cargo reads them all, and fails
/// on one that it can see and may not read. Only bubblewrap hides them.
fn cargo_settings_above(runner: &Path) -> Vec<PathBuf> {
    let files = runner.ancestors().map(|folder| folder.join(".cargo/config.toml"));
    files.filter(|file| fs::read_to_string(file).is_ok_and(|text| build_files::is_harmless(&text))).collect()
}

pub fn add_java_options(variables: &mut Variables, options: &str) {
    let all = variables.entry("JAVA_TOOL_OPTIONS".into()).or_default();
    *all = format!("{all} {options}").trim_start().into();
}

/// Adds the Pythons that uv has installed, and the packages of `pip install --user`. Their folders in the private home
/// stay writable, so that a setup can add to them.
fn add_users_pythons(additions: &mut Invocation, home: &Path) {
    let in_home = |path: &Path| path.strip_prefix(home).expect("it was found there").to_owned();
    for python in entries(&home.join(".local/share/uv/python")).into_iter().filter(|it| it.join("bin").is_dir()) {
        additions.add_users_link(in_home(&python), python);
    }
    for packages in entries(&home.join(".local/lib")).iter().map(|python| python.join("site-packages")) {
        if packages.is_dir() {
            additions.add_file(in_home(&packages).join("users.pth"), format!("{}\n", packages.display()));
            additions.reads.push(packages);
        }
    }
}

/// Returns the text of the private home's `.gitconfig`.
fn git_settings() -> String {
    let mut settings = String::new();
    for (key, value) in git::users_config(GIT_SETTINGS) {
        let Some((section, name)) = key.rsplit_once('.') else { continue };
        // Such a rule leads to SSH or carries a token.
        let is_login = section.starts_with("url.") && (section.contains('@') || !section.starts_with("url.http"));
        let heading = section.split_once('.').map_or(section.into(), |(section, url)| format!("{section} {url:?}"));
        if !is_login {
            settings += &format!(
                "[{heading}]\n{name} = \"{}\"\n",
                value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', " ")
            );
        }
    }
    settings
}
