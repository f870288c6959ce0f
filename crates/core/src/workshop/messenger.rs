//! Hands one message at a time to `hermes send` or to the user's command.
//!
//! Sending takes seconds, and this process may be killed meanwhile. So the child itself writes a receipt when it has
//! succeeded, and holds the lock on the receipts for as long as it lives. The next delivery then sends nothing twice.
//!
//! This runs inside Hermes, so it polls its child and does not use `tokio::process`. That can install a handler for
//! `SIGCHLD`, which could disturb how Hermes waits for its own children.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rules::news::Destination;
use rules::text::{self, Scrubber};

use super::ChildHermes;
use crate::env::Env;
use crate::error::{Code, Error, Result};

const TIMEOUT: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(20);
/// A shell line that runs its arguments and, if they succeed, prints the receipt `$0` to the file of receipts.
const WITH_RECEIPT: &str = r#"("$@") >&2 && printf '%s\n' "$0""#;
/// The prefixes of the variables that the child does not get: our token, and what would make Hermes take the message
/// for part of a cron run or a chat.
const WITHHELD: [&str; 3] = ["HERMES_ISSUE_ORCHESTRATOR_", "HERMES_CRON_", "HERMES_SESSION_"];

pub struct Messenger<'a> {
    env: &'a Env<'a>,
    folder: PathBuf,
    receipts: File,
}

impl<'a> Messenger<'a> {
    /// Takes the lock on sending. Returns `None` while another call of this profile, or a child that one has left, is
    /// sending.
    pub fn try_take(env: &'a Env<'a>) -> Result<Option<Self>> {
        let folder = env.store.file().with_file_name("news");
        fs::create_dir_all(&folder).map_err(failure)?;
        let receipts = File::options().create(true).append(true).open(folder.join("receipts")).map_err(failure)?;
        if receipts.try_lock().is_ok() {
            fs::write(folder.join("message"), "").map_err(failure)?;
            return Ok(Some(Self { env, folder, receipts }));
        }
        // Nobody is left to end a child that hangs.
        let began = folder.join("message").metadata().and_then(|message| message.modified());
        if began.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > 5 * TIMEOUT)) {
            fs::remove_file(folder.join("receipts")).map_err(failure)?;
        }
        Ok(None)
    }

    /// Returns the receipts of the messages that were sent, one on each line.
    pub fn receipts(&self) -> Result<String> {
        fs::read_to_string(self.folder.join("receipts")).map_err(failure)
    }

    pub fn clear_receipts(&self) -> Result<()> {
        self.receipts.set_len(0).map_err(failure)
    }

    pub async fn send(&self, to: &Destination, message: &str, receipt: &str) -> Result<()> {
        let mut command = Command::new("sh");
        command.args(["-c", WITH_RECEIPT, receipt]);
        match to {
            Destination::Command(line) => command.args(["sh", "-c", line]),
            Destination::Target(target) => {
                let hermes = ChildHermes::ask(self.env.host)?;
                command.args([&hermes.python, "-P", "-c", &hermes.cli, "send", &format!("--to={target}")]);
                command.env("HERMES_HOME", hermes.home).env("PYTHONUTF8", "1")
            }
        };
        let mut child = self.start(command, message).map_err(failure)?;
        let deadline = Instant::now() + TIMEOUT;
        let problem = loop {
            match child.try_wait().map_err(failure)? {
                Some(exit) if exit.success() => return Ok(()),
                Some(exit) => break self.last_words().unwrap_or_else(|| exit.to_string()),
                None if Instant::now() > deadline => {
                    kill(child);
                    break format!("it took over {} s", TIMEOUT.as_secs());
                }
                None => tokio::time::sleep(POLL).await,
            }
        };
        let hint = "Check the settings notify and notify_command. `hermes issues doctor --notify` sends a test.";
        Err(Error::new(Code::HostError, format!("news could not be delivered to {}: {problem}", to.name())).hint(hint))
    }

    /// Starts the sender with files in place of pipes, which would break if this process died.
    fn start(&self, mut command: Command, message: &str) -> io::Result<Child> {
        fs::write(self.folder.join("message"), message)?;
        command.current_dir(&self.folder).stdin(File::open(self.folder.join("message"))?);
        command.stdout(self.receipts.try_clone()?).stderr(File::create(self.folder.join("output"))?);
        for (name, _) in std::env::vars_os() {
            if WITHHELD.iter().any(|start| name.to_string_lossy().starts_with(start)) {
                command.env_remove(name);
            }
        }
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        command.spawn()
    }

    /// Returns the last line that the sender printed, with secrets removed.
    fn last_words(&self) -> Option<String> {
        let output = fs::read(self.folder.join("output")).ok()?;
        let end = text::output_end(&String::from_utf8_lossy(&output), 2000);
        Some(text::line(&Scrubber::default().scrub(end.lines().last()?), 300))
    }
}

fn kill(mut child: Child) {
    #[cfg(unix)]
    let _ =
        rustix::process::kill_process_group(rustix::process::Pid::from_child(&child), rustix::process::Signal::KILL);
    let _ = child.kill();
    let _ = child.wait();
}

fn failure(cause: io::Error) -> Error {
    Error::new(Code::HostError, format!("news cannot be sent from this machine: {cause}"))
        .hint("It needs the program `sh`, and write access to the plugin's data folder.")
}
