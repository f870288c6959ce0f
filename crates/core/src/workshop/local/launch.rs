//! The command line and the environment of an agent or a command. Only settings and our own paths go into either.

use std::path::Path;
use std::process::Command;

use rules::runner::environment::may_see;
use rules::settings::AgentKind;
use rules::text::shell_word;
use secrecy::{ExposeSecret, SecretString};

use super::agents::{self, Adapter, Order};
use super::running::LocalProcess;
use super::transcript::Transcript;
use super::{Machine, new_name, script};
use crate::error::Result;
use crate::workshop::{Launch, Program, Running, transcript_in};

pub(super) fn start(
    machine: &Machine,
    work: &Path,
    token: &SecretString,
    launch: Launch<'_>,
) -> Result<Box<dyn Running>> {
    let Launch { program, issue, settings, secrets, starts_transcript } = launch;
    let agent = program.agent();
    let mut command = Command::new("sh");
    command.current_dir(work).env_clear().env("PWD", work);
    for (name, value) in std::env::vars_os() {
        let holds_token = value.to_string_lossy().contains(token.expose_secret());
        if !holds_token && may_see(&name.to_string_lossy(), agent, &settings.agent_env) {
            command.env(name, value);
        }
    }
    command.env("HERMES_ISSUES_REPO", issue.repo.as_str()).env("HERMES_ISSUES_NUMBER", issue.number.0.to_string());
    // The wrapper is a shell line, and the program follows it as `"$@"`.
    let wrapper = if settings.wrapper_command.is_empty() { "exec" } else { &settings.wrapper_command };
    command.args(["-c", &format!("{} \"$@\"", filled_in(wrapper, work)), "sh", "sh", "-c"]);

    let (heading, prompt, adapter): (_, _, Box<dyn Adapter>) = match program {
        Program::Command(line) => {
            command.arg(script::of_command(line));
            (line.to_owned(), String::new(), Box::<agents::Plain>::default())
        }
        Program::Agent { choice, task, prompt, has_budget } => {
            command.env("HERMES_ISSUES_TASK", task);
            let order = Order { choice, is_review: task == "review", has_budget };
            let adapter: Box<dyn Adapter> = match choice.kind {
                AgentKind::Hermes => Box::new(agents::Hermes::on(&mut command, &machine.hermes, &order)),
                AgentKind::Claude => Box::new(agents::Claude::on(&mut command, &order)),
                AgentKind::Codex => Box::new(agents::Codex::on(&mut command, &order)),
                AgentKind::Opencode => Box::new(agents::Opencode::on(&mut command, &order)),
                AgentKind::Command => Box::new(agents::UsersCommand::on(&mut command, choice, settings)),
            };
            (format!("agent: {task}"), prompt, adapter)
        }
    };
    let mut transcript = Transcript::open(transcript_in(&machine.folder, issue), starts_transcript, secrets.clone())?;
    transcript.add(&format!("\n--- {heading}\n"));
    let marker = format!("{}{}", machine.profile_marker, new_name());
    Ok(Box::new(LocalProcess::spawn(command, marker, prompt, adapter, transcript)?))
}

/// People put quotes around `{workspace}` or leave them out, and either must work.
fn filled_in(wrapper: &str, work: &Path) -> String {
    let path = work.to_string_lossy();
    let mut filled = String::new();
    let mut open_quote = None;
    for (place, part) in wrapper.split("{workspace}").enumerate() {
        if place > 0 {
            let quote = open_quote.map(String::from).unwrap_or_default();
            filled += &format!("{quote}{}{quote}", shell_word(&path));
        }
        for c in part.chars().filter(|c| matches!(c, '\'' | '"')) {
            open_quote = match open_quote {
                None => Some(c),
                Some(open) if open == c => None,
                other => other,
            };
        }
        filled += part;
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_workspace_is_one_word_however_it_is_quoted() {
        let line = filled_in(r#"printf '[%s]' {workspace} "{workspace}:/w" '{workspace}'"#, "/a b/it's".as_ref());
        let said = Command::new("sh").args(["-c", &line]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(said).unwrap(), "[/a b/it's][/a b/it's:/w][/a b/it's]");
    }
}
