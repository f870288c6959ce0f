//! Runs the `git` program. It is always given its git directory, so it never finds an agent's, or one further up. Of
//! the user's configuration it gets only what it needs to reach the network, so that the rest changes no result.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Output, Stdio};
use std::rc::Rc;
use std::time::Duration;

use base64::Engine;
use rules::text::{self, Scrubber};
use rustix::process::{Pid, Signal, kill_process_group};
use secrecy::{ExposeSecret, SecretString};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::Mutex;

use super::processes::{self, MARKER_VARIABLE};
use super::{Machine, lfs};
use crate::error::{Code, Error, Result};

const LONGEST_RUN: Duration = Duration::from_secs(2 * 3600);
/// Settings that switch off the user's ignore and attributes files, which count even where no configuration names them.
pub const WITHOUT_USERS_FILES: [(&str, &str); 2] =
    [("core.excludesFile", "/dev/null"), ("core.attributesFile", "/dev/null")];
const CONFIG: [(&str, &str); 12] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("core.splitIndex", "false"),
    ("core.quotePath", "false"),
    // A mirror then remembers what a base had before a force-push.
    ("core.logAllRefUpdates", "true"),
    ("core.warnAmbiguousRefs", "false"),
    ("http.followRedirects", "false"),
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "120"),
    ("gc.autoDetach", "false"),
    ("maintenance.autoDetach", "false"),
    ("safe.bareRepository", "all"),
];

/// A builder for one run of git.
pub struct GitCommand {
    command: Command,
    /// The subcommand, for errors.
    name: &'static str,
    config: Vec<(String, String)>,
    input: Vec<u8>,
    lock: Option<Rc<Mutex<()>>>,
}

/// Returns the user's settings under `http`, such as proxies and certificates, except those that bear on where the
/// token goes.
pub fn users_network_config() -> Vec<(String, String)> {
    let mut config = users_config(r"^http\.");
    config.retain(|(key, value)| {
        !key.ends_with(".followredirects") && !value.to_lowercase().starts_with("authorization:")
    });
    config
}

/// Returns the keys and values of the user's git configuration whose keys match the regular expression `keys`.
pub fn users_config(keys: &str) -> Vec<(String, String)> {
    let mut git = std::process::Command::new("git");
    git.args(["config", "-z", "--get-regexp", keys]).env("GIT_DIR", "/dev/null");
    let listed = git.output().map(|output| output.stdout).unwrap_or_default();
    let split = |entry: String| {
        // A key with no value is true.
        let (key, value) = entry.split_once('\n').unwrap_or((&entry, "true"));
        (key.to_owned(), value.to_owned())
    };
    fields(&listed).map(lossy_text).map(split).collect()
}

impl GitCommand {
    pub(super) fn new(machine: &Machine, git_dir: Option<&Path>, name: &'static str) -> Self {
        let mut command = Command::new("git");
        for (variable, _) in std::env::vars_os() {
            let is_gits =
                variable.to_str().is_some_and(|name| name.starts_with("GIT_") && !name.starts_with("GIT_SSL"));
            if is_gits && variable != "GIT_EXEC_PATH" {
                command.env_remove(variable);
            }
        }
        command.envs([
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_ATTR_NOSYSTEM", "1"),
            ("GIT_ALLOW_PROTOCOL", "http:https:file"),
            ("GIT_NO_REPLACE_OBJECTS", "1"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_ASKPASS", ""),
            ("GIT_LFS_SKIP_SMUDGE", "1"),
            ("LC_ALL", "C"),
        ]);
        command.env(MARKER_VARIABLE, format!("{}git", machine.profile_marker));
        command.envs(git_dir.map(|folder| ("GIT_DIR", folder))).current_dir(&machine.folder).arg(name);
        let config = machine.network_config.clone();
        let git = Self { command, name, config, input: Vec::new(), lock: None };
        let settings = CONFIG.iter().chain(&WITHOUT_USERS_FILES).chain(lfs::filter_config(machine));
        settings.fold(git, |git, (key, value)| git.config(key, value))
    }

    pub fn config(mut self, key: &str, value: &str) -> Self {
        self.config.push((key.to_owned(), value.to_owned()));
        self
    }

    /// Makes the command wait for a mirror's lock and hold it while it runs, as one that writes objects must.
    pub fn holding(self, lock: &Rc<Mutex<()>>) -> Self {
        Self { lock: Some(Rc::clone(lock)), ..self }
    }

    /// Sets the command's input to these fields, as a command with `-z` reads them.
    pub fn input_fields<F: AsRef<[u8]>>(self, fields: impl IntoIterator<Item = F>) -> Self {
        self.input(join_fields(fields))
    }

    pub fn args<A: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = A>) -> Self {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    pub fn in_work_tree(mut self, work: &Path) -> Self {
        self.command.current_dir(work);
        self.env("GIT_WORK_TREE", work)
    }

    pub fn with_index(self, index: &Path) -> Self {
        self.env("GIT_INDEX_FILE", index)
    }

    /// Sends the token with requests to `address`. It travels in a variable of this one process, for this one address.
    pub fn with_token_for(self, address: &str, token: &SecretString) -> Self {
        let login = base64::prelude::BASE64_STANDARD.encode(format!("x-access-token:{}", token.expose_secret()));
        self.config(&format!("http.{address}.extraHeader"), &format!("Authorization: Basic {login}"))
    }

    pub async fn run(self) -> GitResult<()> {
        self.bytes().await.map(drop)
    }

    /// Runs a command that exits with 1 to say no. Returns its output for yes, and `None` for no.
    pub async fn text_if_yes(self) -> GitResult<Option<String>> {
        let name = self.name;
        let output = self.output().await?;
        match output.status.code() {
            Some(0) => Ok(Some(lossy_text(&output.stdout).trim_end_matches('\n').to_owned())),
            Some(1) => Ok(None),
            _ => Err(GitError::new(name, &output)),
        }
    }

    /// Runs the command, and returns its standard output without the final newline.
    pub async fn text(self) -> GitResult<String> {
        Ok(String::from_utf8_lossy(&self.bytes().await?).trim_end_matches('\n').to_owned())
    }

    /// Runs the command, and returns its standard output if it succeeds.
    pub async fn bytes(self) -> GitResult<Vec<u8>> {
        let name = self.name;
        let output = self.output().await?;
        if output.status.success() { Ok(output.stdout) } else { Err(GitError::new(name, &output)) }
    }

    /// Runs the command, and returns its exit status and output, even if it exits with an error.
    pub async fn output(mut self) -> GitResult<Output> {
        let _guard = if let Some(lock) = &self.lock { Some(lock.lock().await) } else { None };
        self.command.env("GIT_CONFIG_COUNT", self.config.len().to_string());
        for (place, (key, value)) in self.config.iter().enumerate() {
            self.command.env(format!("GIT_CONFIG_KEY_{place}"), key).env(format!("GIT_CONFIG_VALUE_{place}"), value);
        }
        let cannot_run = |cause| Error::new(Code::HostError, format!("git cannot be run: {cause}"));
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut child = self.command.spawn().map_err(cannot_run)?;
        let group = processes::id_of(&child);
        let mut stdin = child.stdin.take().expect("it is piped");
        let input = self.input;
        let write_input = async move { stdin.write_all(&input).await };
        let mut running = Box::pin(async { tokio::join!(write_input, child.wait_with_output()) });
        // This is dropped before `running`, so git gets its signal before its input is cut short.
        let mut unfinished = TerminateOnDrop(Some(group));
        let Ok((_, output)) = tokio::time::timeout(LONGEST_RUN, &mut running).await else {
            let error = Error::new(Code::Unavailable, format!("git {} took too long", self.name));
            return Err(GitError { cause: GitCause::Outage, error });
        };
        unfinished.0 = None;
        Ok(output.map_err(cannot_run)?)
    }
}

/// Sends SIGTERM to the group of a git that nobody waits for any more. On this signal, git removes its lock files.
struct TerminateOnDrop(Option<Pid>);

impl Drop for TerminateOnDrop {
    fn drop(&mut self) {
        self.0.iter().for_each(|&group| _ = kill_process_group(group, Signal::TERM));
    }
}

/// Returns the end of git's standard error as one line, with secrets removed.
pub fn error_excerpt(output: &Output) -> String {
    let said = text::output_end(&Scrubber::default().scrub(&lossy_text(&output.stderr)), 500);
    said.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// An error, with the cause that git gave for it.
#[derive(Debug)]
pub struct GitError {
    pub cause: GitCause,
    pub error: Error,
}

pub type GitResult<T> = Result<T, GitError>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GitCause {
    /// The network or the server has failed in a way that passes by itself.
    Outage,
    /// The server has refused the token, or cannot be reached for a lasting reason, such as its certificate.
    NoAccess,
    /// Anything else, which may be damage to the mirror.
    Other,
}

impl GitError {
    /// Works out why the subcommand `name` has failed, from what git or git-lfs printed.
    pub fn new(name: &str, output: &Output) -> Self {
        #[rustfmt::skip]
        const OUTAGES: [&str; 14] = [
            "error: 5", "error: 429", "error: 408", "HTTP 5", "Failed to connect", "Could not resolve", "timed out",
            "too slow", "early EOF", "Empty reply", "reset by peer", "dial tcp", "Server error", "Rate limit",
        ];
        const REFUSALS: [&str; 4] = ["error: 403", "Authentication failed", "could not read Username", "' not found"];
        let said = error_excerpt(output);
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
        let problem = format!("git {name} failed: {said}");
        let error = match name {
            "fetch" | "push" | "lfs" if says(&REFUSALS) => Error::new(Code::Forbidden, problem)
                .hint("Give the token read and write access to the repository's contents."),
            "fetch" | "push" | "lfs" => Error::new(Code::Unavailable, problem),
            _ => Error::new(Code::HostError, problem),
        };
        let cause = if says(&OUTAGES) {
            GitCause::Outage
        } else if error.code == Code::Forbidden || says(&["unable to access '"]) {
            GitCause::NoAccess
        } else {
            GitCause::Other
        };
        Self { cause, error }
    }
}

impl From<Error> for GitError {
    fn from(error: Error) -> Self {
        Self { cause: GitCause::Other, error }
    }
}

impl From<GitError> for Error {
    fn from(failure: GitError) -> Self {
        failure.error
    }
}

/// Returns the fields with a NUL after each, as a command with `-z` reads them.
pub fn join_fields<F: AsRef<[u8]>>(fields: impl IntoIterator<Item = F>) -> Vec<u8> {
    fields.into_iter().flat_map(|field| [field.as_ref(), b"\0"].concat()).collect()
}

/// Returns the fields of an output that was asked for with `-z`.
pub fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

pub fn lossy_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn the_cause_of_a_failure_comes_from_gits_own_words() {
        for (stderr, expected) in [
            ("fatal: unable to access 'URL': The requested URL returned error: 502", GitCause::Outage),
            ("fatal: unable to access 'URL': The requested URL returned error: 403", GitCause::NoAccess),
            ("fatal: unable to access 'URL': SSL certificate problem", GitCause::NoAccess),
            ("fatal: repository 'URL' not found", GitCause::NoAccess),
            ("fatal: bad object refs/heads/main", GitCause::Other),
        ] {
            let output =
                Output { status: ExitStatusExt::from_raw(128 << 8), stdout: Vec::new(), stderr: stderr.into() };
            assert_eq!(GitError::new("fetch", &output).cause, expected, "{stderr}");
        }
    }
}
