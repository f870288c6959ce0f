//! Settles `setup_command` and `verify_command`, by trying them on the base.

use rules::first_day::commands::{Commands, Project};

use super::{Guide, runner_settings};
use crate::engine::ForgeSession;
use crate::error::{Code, Result};
use crate::forge::Patience;
use crate::workers::runner::origin_of;
use crate::workshop::Sample;

/// How the commands that were stored have done on the base.
#[derive(Clone, Copy, PartialEq)]
pub enum Trial {
    Passed,
    Failed,
    NotNeeded,
}

impl Guide<'_> {
    /// Asks for the commands and tries them. After a failure it asks again, with the next proposal. Commands that are
    /// set are tried, and not asked for.
    pub(super) async fn settle_commands(&self, sample: &Sample) -> Result<Trial> {
        let dialogue = self.dialogue;
        let (set_setup, set_verify) = (dialogue.stored("setup_command")?, dialogue.stored("verify_command")?);
        let mut proposals = self.usable_proposals(sample).await?.into_iter();
        let mut proposal = proposals.next().unwrap_or_default();
        let mut failed: Vec<Commands> = Vec::new();
        let (commands, trial) = loop {
            let answer = |set: &Option<String>, question, proposed| {
                set.clone().map_or_else(|| dialogue.ask(question, proposed), Ok)
            };
            let commands = Commands {
                setup: answer(&set_setup, "Command that prepares a fresh checkout (setup_command)", &proposal.setup)?,
                verify: answer(&set_verify, "Command that runs the tests (verify_command)", &proposal.verify)?,
            };
            if commands == Commands::default() {
                break (commands, Trial::NotNeeded);
            }
            let has_failed_before = failed.contains(&commands);
            if !has_failed_before {
                if self.pass_on_base(&commands).await? {
                    break (commands, Trial::Passed);
                }
                failed.push(commands.clone());
            }
            match proposals.next() {
                Some(next) => proposal = next,
                None if has_failed_before => break (commands, Trial::Failed),
                None => {
                    dialogue.env.say("There is nothing else to propose, so these are kept unless you give others.");
                    proposal = failed[0].clone();
                }
            }
        };
        for (key, set, line) in
            [("setup_command", set_setup, commands.setup), ("verify_command", set_verify, commands.verify)]
        {
            if set.is_none() {
                dialogue.store(key, &line)?;
            }
        }
        Ok(trial)
    }

    /// Those whose program is installed. With none, the first all the same, since its failure says what to install.
    async fn usable_proposals(&self, sample: &Sample) -> Result<Vec<Commands>> {
        let tree = sample.mirror.tree_of(&sample.commits[0]).await?;
        let package_json = sample.mirror.read_file(&tree, "package.json").await?.unwrap_or_default();
        let makefile = sample.mirror.read_file(&tree, "Makefile").await?.unwrap_or_default();
        let all = Project { paths: &sample.paths, package_json: &package_json, makefile: &makefile }.proposals();
        let (usable, others): (Vec<_>, _) = all.into_iter().partition(|it| self.machine.has_program(it.program));
        let chosen = if usable.is_empty() { others.into_iter().take(1).collect() } else { usable };
        Ok(chosen.into_iter().map(|proposal| proposal.commands).collect())
    }

    /// Runs the commands in the sandbox, with their output on the terminal, and says how that went.
    async fn pass_on_base(&self, commands: &Commands) -> Result<bool> {
        let env = &self.dialogue.env.afresh();
        let values = [("setup_command", commands.setup.as_str()), ("verify_command", &commands.verify)];
        let settings = runner_settings(env, &values)?;
        let queue = settings.queue(None)?;
        self.machine.confinement(&queue.runner).await?;
        match self.machine.check_programs(queue).await {
            Err(error) if error.code == Code::InvalidSetting => {
                env.say(&error.explained());
                return Ok(false);
            }
            checked => checked?,
        }
        env.say("Trying them on the base branch, in the sandbox.");
        let origin = origin_of(ForgeSession::open(env, Patience::Tool)?.lookup(queue)).await?;
        let ran = self.machine.shell(queue, origin, Some(&commands.verify)).await?;
        self.dialogue.check_not_interrupted()?;
        ran.notes.iter().for_each(|note| env.say(note));
        match ran.exit_code {
            0 => env.say("They pass."),
            code => env.say(&format!("They fail, with exit code {code}. Their output is above.")),
        }
        Ok(ran.exit_code == 0)
    }
}
