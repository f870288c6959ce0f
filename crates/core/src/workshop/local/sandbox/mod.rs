//! Turns an [`Invocation`] into a process, which is confined unless the settings say otherwise. What it may reach is
//! decided in `rules::sandbox`.

mod bubblewrap;
mod disk;
mod home;
#[cfg(target_os = "linux")]
mod landlock;
mod ports;
mod proxy;
mod seatbelt;
#[cfg(target_os = "linux")]
mod system_calls;
mod trial;
mod wrapper;

use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output, Stdio};

use rules::runner::environment::{Variables, names_users_place};
use rules::sandbox::grants::{Grants, Needs};
use rules::sandbox::mechanism::Mechanism;
use rules::sandbox::network::{Network, Policy};
use rules::settings::{self, Runner};
use rustix::process::Pid;
use secrecy::{ExposeSecret, SecretString};
use tokio::process::{Child, Command};
use tokio::runtime::Handle;

use self::disk::RealDisk;
use self::home::BuildSettings;
pub use self::home::{PRIVATE, Role, RoleFolders};
use self::proxy::Proxy;
pub use self::trial::choose;
use super::invocation::{HomeFile, Invocation, Login};
use super::processes::{self, MARKER_VARIABLE};
use super::user::LocalUser;
use super::{entries, in_background, new_name, on_disk, remove_folder_now};
use crate::error::{Code, Error, Result};

#[derive(Clone)]
pub struct Sandbox {
    /// The mechanism in use. Without one, nothing is confined.
    mechanism: Option<Mechanism>,
    settings: settings::Sandbox,
    wrapper_command: String,
    user: LocalUser,
    /// The start of each of its processes' markers.
    marker: String,
}

/// Where a process reads and prints.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Streams {
    /// All three streams are pipes to the runner.
    Piped,
    /// The process prints where we do, and reads nothing.
    Shown,
    /// The process shares our terminal, and a person types to it.
    Terminal,
}

/// A process that has just started.
pub struct SpawnedProcess {
    pub child: Child,
    pub enclosure: Enclosure,
}

/// What belongs to a process and to all that it starts. Dropping it kills those that still run.
pub struct Enclosure {
    marker: String,
    /// The process's own group. One on our terminal has none, since it shares ours.
    group: Option<Pid>,
    mechanism: Option<Mechanism>,
    proxy: Option<Proxy>,
    temporary: Option<TemporaryFolder>,
    has_ended: bool,
}

/// A command that is ready for a mechanism.
struct ConfinedCommand<'c> {
    /// The program and its arguments.
    words: Vec<String>,
    variables: Variables,
    work: &'c Path,
    /// The work tree and the commands' home, each with the path that the process is given for it.
    aliases: [(PathBuf, PathBuf); 2],
    temporary: &'c Path,
    grants: Grants,
    /// The connections that are allowed, or `None` for no limit.
    network: Option<Policy>,
    /// The proxy in a package manager's settings. It is used if no variable names a proxy.
    proxy_of_builds: Option<String>,
    streams: Streams,
}

impl Sandbox {
    pub fn new(mechanism: Option<Mechanism>, settings: &Runner, user: &LocalUser, marker: &str) -> Self {
        Self {
            mechanism,
            settings: settings.sandbox.clone(),
            wrapper_command: settings.wrapper_command.clone(),
            user: user.clone(),
            marker: marker.into(),
        }
    }

    /// Returns a sandbox with default settings, and `folder` as Hermes's home.
    #[cfg(test)]
    pub fn for_test(mechanism: Option<Mechanism>, folder: &Path) -> Self {
        let home = folder.to_string_lossy().into();
        let base_python = "/usr/bin/python3".into();
        let user = LocalUser::new(
            crate::workshop::ChildHermes { home, base_python, ..Default::default() },
            folder.join("runner"),
        );
        Self { mechanism, settings: Default::default(), wrapper_command: String::new(), user, marker: new_name() }
    }

    pub fn is_confining(&self) -> bool {
        self.mechanism.is_some()
    }

    /// Fails for a path in the settings that cannot be granted.
    pub fn check_paths(&self) -> Result<()> {
        if self.is_confining() {
            let variables = &Variables::new();
            let needs = Needs { own: &[], own_to_read: &[], reads: &[], programs: &[], line: "", variables };
            Grants::new(&RealDisk, &self.user.guarded(&self.settings), &self.settings, &needs)?;
        }
        Ok(())
    }

    /// Starts the invocation, with the forge's `token` withheld, and blocks until the process is confined. An error
    /// means that nothing of the invocation has run.
    pub fn spawn(
        &self,
        mut invocation: Invocation,
        folders: &RoleFolders,
        token: Option<&SecretString>,
        streams: Streams,
    ) -> Result<SpawnedProcess> {
        if !self.wrapper_command.is_empty() {
            // The wrapper is a shell line, and the program follows it.
            invocation.run_through(&format!("{} \"$@\"", wrapper::filled_in(&self.wrapper_command, &folders.work)));
            invocation.users_line += &format!("\n{}", self.wrapper_command);
        }
        let marker = format!("{}{}", self.marker, new_name());
        invocation.set(MARKER_VARIABLE, &marker);
        invocation.set("PWD", folders.as_seen_under(self.mechanism).work);
        let (child, proxy, temporary) = match self.mechanism {
            Some(mechanism) => {
                let temporary = TemporaryFolder::new(&self.marker)?;
                let confined = self.confine(mechanism, invocation, folders, &temporary.0, token, streams)?;
                let (child, proxy) = self.spawn_under(mechanism, confined)?;
                (child, proxy, Some(temporary))
            }
            None => {
                withhold(token, &mut invocation);
                folders.fill_home_once(&invocation.home_files)?;
                let mut command = command(&invocation.program, &invocation.variables, &folders.work, streams);
                let child = command.args(&invocation.arguments).spawn();
                (child.map_err(|cause| cannot_start(&invocation.program, cause))?, None, None)
            }
        };
        let group = (streams != Streams::Terminal).then(|| processes::id_of(&child));
        let enclosure = Enclosure { marker, group, mechanism: self.mechanism, proxy, temporary, has_ended: false };
        Ok(SpawnedProcess { child, enclosure })
    }

    /// Fills the private home, and works out which paths and connections the invocation is granted.
    fn confine<'c>(
        &self,
        mechanism: Mechanism,
        mut invocation: Invocation,
        folders: &'c RoleFolders,
        temporary: &'c Path,
        token: Option<&SecretString>,
        streams: Streams,
    ) -> Result<ConfinedCommand<'c>> {
        let mut builds = BuildSettings::read(&self.user, &invocation.variables, mechanism);
        let proxy_of_builds = builds.proxy.take();
        invocation.variables.retain(|name, _| !names_users_place(name));
        let seen = folders.as_seen_under(Some(mechanism));
        builds.add_to(&mut invocation, &seen, temporary);
        if folders.role != Role::Command && folders.has_crates() {
            seen.share_crates_with(&mut invocation);
        }
        withhold(token, &mut invocation);

        let mut own = folders.create()?;
        own.push(temporary.into());
        let mut own_to_read = Vec::from_iter((folders.role != Role::Command).then(|| folders.handouts.clone()));
        match invocation.login {
            Some(Login::Own(folder)) => own.push(folder),
            Some(Login::Lent(folder)) => own_to_read.push(folder),
            None => {}
        }
        invocation.programs.push(self.user.hermes.base_python.clone().into());
        let needs = Needs {
            own: &own,
            own_to_read: &own_to_read,
            reads: &invocation.reads,
            programs: &invocation.programs,
            line: &invocation.users_line,
            variables: &invocation.variables,
        };
        let grants = Grants::new(&RealDisk, &self.user.guarded(&self.settings), &self.settings, &needs)?;
        // These come first, so that a file which the user has listed wins over our copy without its login.
        folders.fill_home_once(&[home::links_to(&self.user.home, &grants), invocation.home_files].concat())?;

        let network = match self.settings.network.clone().unwrap_or_else(Network::public) {
            Network::Host => None,
            Network::Limited(hosts) => {
                Some(Policy { hosts, ports: self.settings.ports.clone(), needed: invocation.addresses })
            }
        };
        let words = [vec![invocation.program], invocation.arguments].concat();
        Ok(ConfinedCommand {
            words,
            variables: invocation.variables,
            work: &folders.work,
            aliases: folders.aliases_in(&seen),
            temporary,
            grants,
            network,
            proxy_of_builds,
            streams,
        })
    }

    fn spawn_under(&self, mechanism: Mechanism, confined: ConfinedCommand<'_>) -> Result<(Child, Option<Proxy>)> {
        match mechanism {
            Mechanism::Bubblewrap => bubblewrap::spawn(confined, &self.user.hermes.base_python),
            #[cfg(target_os = "linux")]
            Mechanism::Landlock(abi) => Ok((landlock::spawn(confined, abi)?, None)),
            _ => Ok((seatbelt::spawn(confined)?, None)),
        }
    }
}

impl Enclosure {
    /// Returns the program's own exit status. Bubblewrap reports a signal as a shell does, as 128 plus its number.
    pub fn exit_of(&self, status: ExitStatus) -> ExitStatus {
        match (self.mechanism, status.code()) {
            (Some(Mechanism::Bubblewrap), Some(code @ 129..=159)) => ExitStatus::from_raw(code - 128),
            _ => status,
        }
    }

    /// Ends the processes, giving them time to exit, and removes their temporary folder, which can be large.
    pub async fn end(&mut self) {
        let marker = self.marker.clone();
        let group = self.group;
        let temporary = self.temporary.as_ref().map(|folder| folder.0.clone());
        in_background(move || {
            processes::end_all(&marker, group);
            let _ = temporary.as_deref().map(remove_folder_now);
        })
        .await;
        self.has_ended = true;
    }

    /// Returns a sentence for each of the latest connections that were refused.
    pub fn refusals(&self) -> Vec<String> {
        self.proxy.as_ref().map(Proxy::refusals).unwrap_or_default()
    }
}

/// Kills at once what [`Enclosure::end`] has not ended, as after a panic or a shutdown that has run out of time.
impl Drop for Enclosure {
    fn drop(&mut self) {
        if !self.has_ended {
            processes::kill_all(&self.marker, self.group);
        }
    }
}

impl ConfinedCommand<'_> {
    fn command(&self, program: &str) -> Command {
        command(program, &self.variables, self.work, self.streams)
    }
}

/// Returns a command that runs in `work` with only these variables, and in a group of its own unless it is on the
/// terminal.
fn command(program: &str, variables: &Variables, work: &Path, streams: Streams) -> Command {
    let mut command = Command::new(program);
    command.current_dir(work).env_clear().envs(variables);
    match streams {
        Streams::Piped => command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0),
        Streams::Shown => command.stdin(Stdio::null()).process_group(0),
        Streams::Terminal => &mut command,
    };
    command
}

/// Blocks until the child has exited, and returns what it printed. Only a background thread may call this.
fn block_on_output(child: Child) -> std::io::Result<Output> {
    Handle::current().block_on(child.wait_with_output())
}

/// Removes the forge's token from the variables and home files, since people copy it to other names and into other
/// programs' settings.
fn withhold(token: Option<&SecretString>, invocation: &mut Invocation) {
    let Some(token) = token.map(ExposeSecret::expose_secret) else { return };
    invocation.variables.retain(|_, value| !value.contains(token));
    for file in &mut invocation.home_files {
        if let HomeFile::Text { contents, .. } = file
            && let text = String::from_utf8_lossy(contents)
            && text.contains(token)
        {
            *contents = text.replace(token, "").into();
        }
    }
}

fn cannot_start(what: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(Code::HostError, format!("{what} cannot start: {cause}"))
}

/// A process's `TMPDIR`, which is removed when this is dropped. It lies outside the workspace, since the path of a Unix
/// socket in it must stay short.
struct TemporaryFolder(PathBuf);

impl TemporaryFolder {
    /// Returns the system's temporary folder, or `/tmp` if its path is long. A socket's whole path has room for about
    /// 100 bytes, and Hermes 0.22 sets `TMPDIR` to a folder deep in its home.
    fn parent() -> PathBuf {
        const LONGEST: usize = 32;
        let usual = std::env::temp_dir().canonicalize().ok();
        usual.filter(|folder| folder.as_os_str().len() <= LONGEST).unwrap_or_else(|| "/tmp".into())
    }

    fn prefix(marker: &str) -> String {
        format!("hermes-{}-", &rules::model::digest(&[marker])[..6])
    }

    fn new(marker: &str) -> Result<Self> {
        let folder = Self::parent().join(Self::prefix(marker) + &new_name());
        let made = fs::DirBuilder::new().mode(0o700).create(&folder).and_then(|()| folder.canonicalize());
        made.map(Self).map_err(on_disk(&folder))
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        let _ = remove_folder_now(&self.0);
    }
}

/// Removes the temporary folders that a killed runner with that marker has left.
pub fn remove_temporary_folders(marker: &str) {
    let prefix = TemporaryFolder::prefix(marker);
    let is_ours = |folder: &PathBuf| folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&prefix));
    for folder in entries(&TemporaryFolder::parent()).into_iter().filter(is_ours).filter(|folder| !folder.is_symlink())
    {
        drop(TemporaryFolder(folder));
    }
}
