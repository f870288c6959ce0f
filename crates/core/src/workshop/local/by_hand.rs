//! What a person asks of this machine: `doctor`'s checks, `hermes issues shell` and `hermes issues login`.

use std::fs;
use std::io::IsTerminal;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use async_trait::async_trait;
use rules::model::Repo;
use rules::runner::environment;
use rules::settings::{AgentChoice, AgentKind, Queue, Runner};
use rules::text;
use rustix::process::{Pid, test_kill_process};
use secrecy::SecretString;

use super::agents;
use super::invocation::Invocation;
use super::mirror::LocalMirror;
use super::sandbox::{Role, RoleFolders, Sandbox, SpawnedProcess, Streams};
use super::workspace::LocalWorkspace;
use super::{
    Local, entries, git, in_background, last_error_line, launch, logins, new_name, on_disk, programs, remove_folder,
    to_completion,
};
use crate::error::{Code, Error, Result};
use crate::workshop::{Checkout, Confinement, Mirror, Origin, Sample, ShellRun, ThisMachine, Workshop};

const LONGEST_TRIAL: Duration = Duration::from_secs(120);
const COMMITS_SAMPLED: usize = 5;
const INTERRUPTED: u8 = 130;
/// Python source that runs a shell in a terminal of its own, since the sandbox keeps it from ours.
const IN_OWN_TERMINAL: &str = "import os, pty, sys; columns, rows = os.get_terminal_size(); \
    line = f'stty rows {rows} cols {columns}; exec \"$0\" -i'; \
    sys.exit(os.waitstatus_to_exitcode(pty.spawn(['sh', '-c', line, sys.argv[1]])))";

#[async_trait(?Send)]
impl ThisMachine for Local<'_> {
    async fn confinement(&self, settings: &Runner) -> Result<Confinement> {
        self.machine.confinement(settings).await
    }

    async fn try_starting_hermes(&self, settings: &Runner, token: Option<SecretString>) -> Result<()> {
        let workspace = self.machine.folder.join(format!("trial-{}", new_name()));
        let tried = self.start_hermes_in(&workspace, settings, token).await;
        remove_folder(workspace).await.and(tried)
    }

    fn has_program(&self, name: &str) -> bool {
        programs::is_installed(name)
    }

    fn login_folder(&self, agent: AgentKind) -> Option<PathBuf> {
        logins::folder_of(&self.machine.folder, agent)
    }

    fn key_variable(&self, choice: &AgentChoice) -> Option<String> {
        environment::key_variable(choice.kind, &choice.model, &self.machine.user.variables())
    }

    async fn log_in(&self, agent: AgentKind, arguments: Vec<String>) -> Result<PathBuf> {
        let no_login = || {
            Error::new(Code::InvalidArgument, "only claude, codex and opencode have a login for the runner")
                .hint("A Hermes agent uses Hermes's own login, and agent_env passes a key to a command.")
        };
        let product = agents::product_of(agent).ok_or_else(no_login)?;
        let runner = self.machine.folder.clone();
        in_background(move || logins::log_in(&runner, product, &arguments)).await
    }

    async fn sample(&self, origin: Origin) -> Result<Sample> {
        let folder = self.machine.folder.join(format!("trial-{}", new_name()));
        let mirror = LocalMirror::in_folder(Rc::clone(&self.machine), folder.clone(), origin);
        let mut sample = Sample { mirror: Box::new(mirror.clone()), commits: Vec::new(), paths: Vec::new(), folder };
        sample.commits = mirror.fetch_last_commits(COMMITS_SAMPLED).await?;
        let listed = mirror.git("ls-tree").args(["-rz", "--name-only", sample.commits[0].as_str()]).bytes().await?;
        sample.paths = git::fields(&listed).map(git::lossy_text).collect();
        Ok(sample)
    }

    async fn shell(&self, queue: &Queue, origin: Origin, command: Option<&str>) -> Result<ShellRun> {
        let sandbox = self.machine.sandbox(&queue.runner).await?;
        // It has a mirror of its own, since a runner may be at work in the usual one.
        let shells = self.machine.folder.join("shells");
        for folder in entries(&shells).into_iter().filter(|folder| !is_of_live_process(folder)) {
            remove_folder(folder).await?;
        }
        let folder = shells.join(std::process::id().to_string());
        let mirror = LocalMirror::in_folder(Rc::clone(&self.machine), folder.clone(), origin);
        let checked_out = tokio::select! {
            biased;
            workspace = check_out_base(&mirror) => workspace.map(Some),
            () = self.wait_for_signal() => Ok(None),
        };
        let ran = match checked_out {
            Ok(Some(workspace)) => {
                let shell = Shell { local: self, sandbox, workspace, repo: &queue.repo };
                shell.set_up_and_run(&queue.runner, command).await
            }
            Ok(None) => Ok(ShellRun { exit_code: INTERRUPTED, notes: Vec::new() }),
            Err(error) => Err(error),
        };
        remove_folder(folder).await.and(ran)
    }
}

impl Local<'_> {
    /// Starts Hermes as an agent in `workspace`. It goes through the whole driver, but only prints its help, so no
    /// model is called.
    async fn start_hermes_in(&self, workspace: &Path, settings: &Runner, token: Option<SecretString>) -> Result<()> {
        let failure = |cause: String| {
            Error::new(Code::HostError, format!("Hermes cannot start as an agent: {cause}"))
                .hint("Update Hermes and this plugin, or choose another agent with the setting agent.")
        };
        let sandbox = self.machine.sandbox(settings).await?;
        let folders = RoleFolders::new(workspace, Role::Writer);
        fs::create_dir_all(&folders.work).map_err(on_disk(workspace))?;
        let mut choice = settings.choice_of(AgentKind::Hermes).clone();
        choice.args += " --help";
        let order = launch::order_for(&self.machine, &sandbox, settings, &folders, &choice, token.as_ref());
        let (invocation, _) = agents::prepare(&order).await.map_err(failure)?;
        let SpawnedProcess { child, mut enclosure } =
            to_completion(move || sandbox.spawn(invocation, &folders, token.as_ref(), Streams::Piped)).await?;
        let output = tokio::time::timeout(LONGEST_TRIAL, child.wait_with_output()).await;
        enclosure.end().await;
        match output {
            Ok(Ok(output)) if output.status.success() => Ok(()),
            Ok(Ok(output)) => Err(failure(last_error_line(&output).unwrap_or_else(|| output.status.to_string()))),
            Ok(Err(cause)) => Err(failure(cause.to_string())),
            Err(_) => Err(failure(format!("it took over {} s", LONGEST_TRIAL.as_secs()))),
        }
    }
}

/// Whether the folder's name is the id of a process that still runs.
fn is_of_live_process(folder: &Path) -> bool {
    let id = folder.file_name().and_then(|name| Pid::from_raw(name.to_str()?.parse().ok()?));
    id.is_some_and(|id| test_kill_process(id).is_ok())
}

async fn check_out_base(mirror: &LocalMirror) -> Result<LocalWorkspace> {
    let refs = mirror.fetch().await?;
    let name = &mirror.origin.base;
    let missing = || Error::new(Code::NotFound, format!("the repository has no branch {}", text::code_span(name)));
    let base = refs.branch(name).ok_or_else(missing)?;
    Ok(mirror.new_workspace(Checkout { commit: base, branch: "trial", base }).await?)
}

/// A workspace for a person.
struct Shell<'s> {
    local: &'s Local<'s>,
    sandbox: Sandbox,
    workspace: LocalWorkspace,
    repo: &'s Repo,
}

impl Shell<'_> {
    /// Runs `setup_command`, and then `command` or else an interactive shell.
    async fn set_up_and_run(&self, settings: &Runner, command: Option<&str>) -> Result<ShellRun> {
        let of_line = |line| launch::of_command(&self.local.machine, settings, line);
        let mut notes = Vec::new();
        if !settings.setup_command.is_empty() {
            let mut setup = self.run(of_line(&settings.setup_command), Streams::Shown).await?;
            if setup.exit_code != 0 {
                setup.notes.push(format!("setup_command exited with {}.", setup.exit_code));
                // A person with a shell can look into why.
                if command.is_some() || setup.exit_code == INTERRUPTED {
                    return Ok(setup);
                }
            }
            notes = setup.notes;
        }
        let ran = match command {
            Some(line) => self.run(of_line(line), Streams::Shown).await?,
            None => self.run(self.interactive(of_line("")), Streams::Terminal).await?,
        };
        Ok(ShellRun { notes: [notes, ran.notes].concat(), ..ran })
    }

    /// Returns the invocation of an interactive shell that has the variables of `command`.
    fn interactive(&self, command: Invocation) -> Invocation {
        let program = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
        if !self.sandbox.is_confining() || !std::io::stdin().is_terminal() || !std::io::stdout().is_terminal() {
            return Invocation::new(program, command.variables);
        }
        let mut shell = Invocation::new(&self.local.machine.user.hermes.base_python, command.variables);
        shell.add_arguments(["-I", "-S", "-c", IN_OWN_TERMINAL, program]);
        shell
    }

    /// Runs the invocation in the sandbox until it exits or a signal comes, and then ends all that it started.
    async fn run(&self, mut invocation: Invocation, streams: Streams) -> Result<ShellRun> {
        // There is no issue, and a made-up `HERMES_ISSUES_NUMBER` could make a script act on a real one.
        invocation.set("HERMES_ISSUES_REPO", self.repo.as_str());
        let sandbox = self.sandbox.clone();
        let token = self.workspace.mirror.origin.token.get();
        let folders = RoleFolders::new(&self.workspace.folder, Role::Command);
        let SpawnedProcess { mut child, mut enclosure } =
            to_completion(move || sandbox.spawn(invocation, &folders, Some(&token), streams)).await?;
        let exit = tokio::select! {
            biased;
            exit = child.wait() => exit.ok(),
            () = self.local.wait_for_signal() => None,
        };
        let exit = exit.and_then(|exit| exit.code().or(exit.signal().map(|signal| 128 + signal)));
        let notes = enclosure.refusals();
        enclosure.end().await;
        Ok(ShellRun { exit_code: exit.map_or(INTERRUPTED, |code| code as u8), notes })
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use rules::settings::Settings;
    use serde_json::json;

    use super::*;
    use crate::edges::Host;
    use crate::workshop::ChildHermes;
    use crate::workshop::local::Machine;

    struct NoHost;

    impl Host for NoHost {
        fn answer(&self, _: &[u8]) -> Option<Vec<u8>> {
            None
        }
    }

    #[tokio::test]
    async fn the_trial_start_of_hermes_gets_no_variable_that_holds_the_token() {
        let folder = tempfile::tempdir().unwrap();
        let python = folder.path().join("python");
        fs::write(&python, "#!/bin/sh\n! env | grep the-token >&2\n").unwrap();
        fs::set_permissions(&python, fs::Permissions::from_mode(0o755)).unwrap();
        // This becomes a variable, and a test cannot safely set any other.
        let home = "/copy-of-the-token".into();
        let hermes = ChildHermes { python: python.to_string_lossy().into(), home, ..Default::default() };
        let local = Local { host: &NoHost, machine: Rc::new(Machine::new(hermes, folder.path()).unwrap()) };
        let settings = Settings::parse(&json!({"repo": "acme/widgets", "sandbox": "off"})).unwrap();
        let runner = &settings.queue(None).unwrap().runner;

        let leak = local.try_starting_hermes(runner, Some("another-secret".into())).await.unwrap_err();
        assert!(leak.message.contains("HERMES_HOME="), "{}", leak.message);
        local.try_starting_hermes(runner, Some("the-token".into())).await.unwrap();
    }
}
