//! Checks that the programs that a queue needs are installed.

use std::path::Path;
use std::process::Command;

use rules::settings::{AgentKind, Queue};
use rules::text::code_span;

use super::{agents, in_background};
use crate::error::{Code, Error, Result};

/// The first version of git that has `merge-tree --write-tree`.
const OLDEST_GIT: (u32, u32) = (2, 38);

/// Fails unless git, the queue's agents and the programs of its commands are installed.
pub async fn check(queue: &Queue) -> Result<()> {
    let settings = queue.runner.clone();
    let used = queue.agents();
    in_background(move || {
        check_git()?;
        if !settings.wrapper_command.is_empty() {
            // It may bring programs of its own, as a container does.
            return check_line("wrapper_command", &settings.wrapper_command);
        }
        if let Some(missing) =
            used.iter().filter_map(|kind| agents::product_of(*kind)).find(|it| !is_installed(it.program))
        {
            return Err(missing.not_installed());
        }
        if used.contains(&AgentKind::Command) {
            check_line("agent_command", &settings.agent_command)?;
        }
        check_line("setup_command", &settings.setup_command)?;
        check_line("verify_command", &settings.verify_command)
    })
    .await
}

/// Fails unless git can sign with the key and ask nobody.
pub fn check_signing_key(file: &Path) -> Result<()> {
    let make_one = "Make one with `ssh-keygen -t ed25519 -N '' -f FILE`, and add it to the account as a signing key.";
    let unusable = |why: &str, hint: &str| {
        Err(Error::new(Code::InvalidSetting, format!("the key in the setting signing_key {why}")).hint(hint))
    };
    if !file.is_file() {
        return unusable("does not exist", &format!("Correct the path. {make_one}"));
    }
    let Ok(output) = Command::new("ssh-keygen").args(["-y", "-P", "", "-f"]).arg(file).output() else {
        return unusable("needs ssh-keygen, which is not installed", "Install OpenSSH's client.");
    };
    match String::from_utf8_lossy(&output.stderr) {
        _ if output.status.success() => Ok(()),
        said if said.contains("passphrase") => unusable("has a passphrase, which nobody is there to type", make_one),
        said if said.contains("ermission") => unusable("has the wrong permissions", "Run `chmod 600` on its file."),
        _ => unusable("is not a private SSH key", make_one),
    }
}

fn check_git() -> Result<()> {
    let missing = |problem| Error::new(Code::HostError, problem).hint("Install git 2.38 or later.");
    let Ok(output) = Command::new("git").arg("--version").output() else {
        return Err(missing("git is not installed, or not on the PATH"));
    };
    let said = String::from_utf8_lossy(&output.stdout);
    let mut numbers = said.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok());
    if numbers.next().zip(numbers.next()) < Some(OLDEST_GIT) {
        Err(missing("git is too old for the runner"))
    } else {
        Ok(())
    }
}

fn shell_succeeds(args: &[&str]) -> bool {
    Command::new("sh").args(args).output().is_ok_and(|output| output.status.success())
}

pub fn is_installed(program: &str) -> bool {
    shell_succeeds(&["-c", "command -v -- \"$1\"", "sh", program])
}

/// Fails unless a setting's shell line parses, and its first program is installed.
fn check_line(setting: &str, line: &str) -> Result<()> {
    let problem = match program_of(line) {
        _ if !shell_succeeds(&["-n", "-c", line]) => format!("the setting {setting} is not a whole shell line"),
        Some(program) if !is_installed(program) => {
            format!("{}, which the setting {setting} runs, is not installed", code_span(program))
        }
        _ => return Ok(()),
    };
    Err(Error::new(Code::InvalidSetting, problem)
        .hint("Put the program on the runner's PATH, or correct that setting."))
}

/// Returns the first program of a shell line. Returns `None` where only running the line would show it: the program is
/// in the workspace, or the shell has to work it out.
fn program_of(line: &str) -> Option<&str> {
    let word = line.split_whitespace().find(|word| !word.contains('=') || word.starts_with("PATH="))?;
    let word = word.split([';', '&', '|']).next()?;
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "-_./+".contains(c));
    let follows_quote = line[..line.find(word)?].contains(['"', '\'', '(']);
    let is_in_workspace = word.contains('/') && !word.starts_with('/');
    if is_plain && !follows_quote && !is_in_workspace { Some(word) } else { None }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_program_of_a_line() {
        for (line, expected) in [
            ("cargo test", Some("cargo")),
            ("CI=1 /usr/bin/make; true", Some("/usr/bin/make")),
            ("./gradlew test", None),
            ("PATH=bin:$PATH check", None),
            ("FLAGS='-a b c' make", None),
            ("$HOME/agent", None),
            ("", None),
        ] {
            assert_eq!(super::program_of(line), expected, "{line}");
        }
    }
}
