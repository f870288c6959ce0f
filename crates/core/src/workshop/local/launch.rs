//! Starts an agent or a command in a workspace. Only settings and our own paths go into its command line and variables.

use rules::model::Subject;
use rules::runner::AgentTask;
use rules::runner::environment::{Variables, Viewer};
use rules::settings::{AgentChoice, AgentKind, Runner};
use secrecy::SecretString;

use super::agents::{self, Adapter, Order};
use super::invocation::Invocation;
use super::running::{LocalProcess, NotStarted};
use super::sandbox::{Role, RoleFolders, Sandbox, Streams};
use super::transcript::TranscriptWriter;
use super::{Machine, logins, script, to_completion};
use crate::error::Result;
use crate::workshop::{Launch, Program, RunningProcess, transcript_in};

pub(super) async fn start(
    machine: &Machine,
    workspace: &std::path::Path,
    token: &SecretString,
    launch: Launch<'_>,
) -> Result<Box<dyn RunningProcess>> {
    let Launch { program, subject, settings, secrets, starts_transcript } = launch;
    let sandbox = machine.sandbox(settings).await?;
    let mut transcript =
        TranscriptWriter::open(transcript_in(&machine.folder, subject), starts_transcript, secrets.clone())?;
    let (folders, mut invocation, prompt, adapter): (_, _, _, Box<dyn Adapter>) = match program {
        Program::Command(line) => {
            transcript.add(&format!("\n--- {line}\n"));
            let folders = RoleFolders::new(workspace, Role::Command);
            (folders, of_command(machine, settings, line), String::new(), Box::<agents::Plain>::default())
        }
        Program::Agent { choice, task, prompt, images, has_budget } => {
            let mut folders =
                RoleFolders::new(workspace, if task == AgentTask::Review { Role::Reviewer } else { Role::Writer });
            let mut heading = format!("agent: {}", task.name());
            if settings.fallback.as_ref() == Some(choice) {
                folders = folders.with_home("fallback");
                heading += &format!(", by {}", choice.name());
            }
            transcript.add(&format!("\n--- {heading}\n"));
            let images = images.iter().map(|name| folders.handouts.join(name).to_string_lossy().into()).collect();
            let order =
                Order { has_budget, images, ..order_for(machine, &sandbox, settings, &folders, choice, Some(token)) };
            let (mut invocation, adapter) = match agents::prepare(&order).await {
                Ok(prepared) => prepared,
                Err(reason) => return Ok(Box::new(NotStarted(reason))),
            };
            invocation.set("HERMES_ISSUES_TASK", task.name());
            let prompt = prompt + &invocation.prompt_ending;
            (folders, invocation, prompt, adapter)
        }
    };
    name_subject(&mut invocation, subject);
    let token = token.clone();
    let spawned = to_completion(move || sandbox.spawn(invocation, &folders, Some(&token), Streams::Piped)).await;
    // The next start then tries the mechanisms anew, since the machine may have changed.
    let process = spawned.inspect_err(|_| machine.forget_sandboxes())?;
    Ok(Box::new(LocalProcess::watch(process, prompt, adapter, transcript)))
}

/// Returns the invocation that runs `line` as `setup_command` or `verify_command`.
pub(super) fn of_command(machine: &Machine, settings: &Runner, line: &str) -> Invocation {
    Invocation::of_shell(&script::of_command(line), line, variables(machine, settings, None))
}

/// Returns the order for starting the chosen agent in `room`, with no budget.
pub(super) fn order_for<'a>(
    machine: &'a Machine,
    sandbox: &Sandbox,
    settings: &'a Runner,
    folders: &'a RoleFolders,
    choice: &'a AgentChoice,
    token: Option<&'a SecretString>,
) -> Order<'a> {
    Order {
        choice,
        settings,
        has_budget: false,
        images: Vec::new(),
        folders,
        is_confined: sandbox.is_confining(),
        login: logins::folder_of(&machine.folder, choice.kind),
        variables: variables(machine, settings, Some(choice.kind)),
        user: &machine.user,
        token,
    }
}

/// Returns those of the user's variables that an agent, or else a command, may see.
fn variables(machine: &Machine, settings: &Runner, agent: Option<AgentKind>) -> Variables {
    Viewer { agent, listed: &settings.agent_env }.view_of(&machine.user.variables())
}

/// Sets the variables that say what a process is for. With no issue the number is empty, which `set -u` accepts.
fn name_subject(invocation: &mut Invocation, subject: &Subject) {
    invocation.set("HERMES_ISSUES_REPO", subject.repo().as_str());
    invocation.set("HERMES_ISSUES_NUMBER", subject.issue().map(|issue| issue.number.0.to_string()).unwrap_or_default());
}
