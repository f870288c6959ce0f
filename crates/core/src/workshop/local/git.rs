//! Runs the `git` program. It is always told its git directory, so it never finds an agent's, or one further up.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use base64::Engine;
use rules::text::{self, Scrubber};
use rustix::process::{Pid, Signal, kill_process_group};
use secrecy::ExposeSecret;

use super::processes::MARKER_VARIABLE;
use super::{Machine, in_background};
use crate::error::{Code, Error, Result};
use crate::workshop::Origin;

const LONGEST_RUN: Duration = Duration::from_secs(2 * 3600);
/// The user's own configuration holds otherwise, for its proxies and certificates.
const CONFIG: [(&str, &str); 11] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("core.splitIndex", "false"),
    ("core.quotePath", "false"),
    // A helper could store the token, or bring the user's own.
    ("credential.helper", ""),
    ("http.followRedirects", "false"),
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "120"),
    ("gc.autoDetach", "false"),
    ("maintenance.autoDetach", "false"),
    ("safe.bareRepository", "all"),
];

pub struct Git {
    command: Command,
    /// The subcommand, for errors.
    name: &'static str,
    config: Vec<(String, String)>,
    input: Vec<u8>,
}

impl Git {
    pub(super) fn new(machine: &Machine, git_dir: Option<&Path>, name: &'static str) -> Self {
        let mut command = Command::new("git");
        for (variable, _) in std::env::vars_os() {
            let is_gits =
                variable.to_str().is_some_and(|name| name.starts_with("GIT_") && !name.starts_with("GIT_SSL"));
            if is_gits && variable != "GIT_CONFIG_GLOBAL" && variable != "GIT_EXEC_PATH" {
                command.env_remove(variable);
            }
        }
        command.envs([
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_ASKPASS", ""),
            ("GIT_LFS_SKIP_SMUDGE", "1"),
            ("LC_ALL", "C"),
        ]);
        command.env(MARKER_VARIABLE, format!("{}git", machine.profile_marker));
        command.envs(git_dir.map(|folder| ("GIT_DIR", folder))).current_dir(&machine.folder).arg(name);
        let config = CONFIG.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())).collect();
        Self { command, name, config, input: Vec::new() }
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

    pub fn on_work_tree(mut self, work: &Path, index: &Path) -> Self {
        self.command.current_dir(work);
        self.env("GIT_WORK_TREE", work).env("GIT_INDEX_FILE", index)
    }

    /// The token travels in a variable of this one process, for this one address.
    pub fn signed_in_at(mut self, origin: &Origin) -> Self {
        let login = base64::prelude::BASE64_STANDARD.encode(format!("x-access-token:{}", origin.token.expose_secret()));
        self.config.push((format!("http.{}.extraHeader", origin.url), format!("Authorization: Basic {login}")));
        self
    }

    /// Its standard output, less the last line's end.
    pub async fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes().await?).trim_end_matches('\n').to_owned())
    }

    pub async fn bytes(self) -> Result<Vec<u8>> {
        let name = self.name;
        let output = self.output().await?;
        if output.status.success() { Ok(output.stdout) } else { Err(failure(name, &output)) }
    }

    /// For a command whose exit code is an answer.
    pub async fn output(mut self) -> Result<Output> {
        self.command.env("GIT_CONFIG_COUNT", self.config.len().to_string());
        for (place, (key, value)) in self.config.iter().enumerate() {
            self.command.env(format!("GIT_CONFIG_KEY_{place}"), key).env(format!("GIT_CONFIG_VALUE_{place}"), value);
        }
        let cannot_run = |cause| Error::new(Code::HostError, format!("git cannot be run: {cause}"));
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut child = self.command.spawn().map_err(cannot_run)?;
        let mut unfinished = Unfinished(Some(Pid::from_child(&child)));
        if let Some(mut stdin) = child.stdin.take().filter(|_| !self.input.is_empty()) {
            std::thread::spawn(move || stdin.write_all(&self.input));
        }
        let Ok(output) = tokio::time::timeout(LONGEST_RUN, in_background(|| child.wait_with_output())).await else {
            return Err(Error::new(Code::Unavailable, format!("git {} took too long", self.name)));
        };
        unfinished.0 = None;
        output.map_err(cannot_run)
    }
}

/// Stops a git that nobody waits for any more. On this signal it removes its lock files.
struct Unfinished(Option<Pid>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.0.iter().for_each(|&group| _ = kill_process_group(group, Signal::TERM));
    }
}

pub fn complaint(output: &Output) -> String {
    let said = Scrubber::default().scrub(&text::output_end(&String::from_utf8_lossy(&output.stderr), 500));
    said.split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn failure(name: &str, output: &Output) -> Error {
    let said = complaint(output);
    let problem = format!("git {name} failed: {said}");
    let is_refusal = ["error: 403", "Authentication failed", "could not read Username", "' not found"];
    match name {
        "fetch" | "push" if is_refusal.iter().any(|words| said.contains(words)) => Error::new(Code::Forbidden, problem)
            .hint("Give the token read and write access to the repository's contents."),
        "fetch" | "push" => Error::new(Code::Unavailable, problem),
        _ => Error::new(Code::HostError, problem),
    }
}

/// The fields of an output that was asked for with `-z`.
pub fn fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0).filter(|field| !field.is_empty())
}

pub fn shown(path: &[u8]) -> String {
    String::from_utf8_lossy(path).into_owned()
}
