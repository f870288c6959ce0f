//! Runs `setup_command` and `verify_command` on a commit, in a clean checkout that no agent has touched.

use jiff::SignedDuration;
use rules::model::{CommitSha, digest};
use rules::runner::outcome::Halt;
use rules::runner::rest::{Cause, Fault};
use rules::runner::wording::Pass;
use rules::text::{self, code_span};

use super::job::{Flow, Git, Job};
use super::watch::Failure;
use crate::workshop::Checkout;

/// So that the merge need not build the same files again. It is no longer, since tools and services change.
const REMEMBER_PASS: SignedDuration = SignedDuration::from_hours(24);

pub enum Verification {
    Passed(Pass),
    Failed(Failure),
}

impl Job<'_> {
    /// A failure may be chance, and is run again before anybody acts on it.
    pub async fn verify(&self, git: &Git<'_>, commit: &CommitSha, base: &CommitSha) -> Flow<Verification> {
        let settings = &self.queue.runner;
        let tree = git.mirror.tree_of(commit).await?;
        let commands = [&settings.wrapper_command, &settings.setup_command, &settings.verify_command];
        let memo = digest(&["verified", &tree.0, commands[0], commands[1], commands[2]]);
        if self.env.read(|tx| tx.cached::<bool>(&memo))?.is_some() {
            return Ok(Verification::Passed(Pass::FirstTime));
        }
        let mut pass = Pass::FirstTime;
        if self.try_out(git, commit, base).await?.is_some() {
            self.say("it has failed, and is run again in case that was chance");
            if let Some(failure) = self.try_out(git, commit, base).await? {
                return Ok(Verification::Failed(failure));
            }
            pass = Pass::SecondTime;
        }
        self.env.write(|tx| tx.cache(&memo, &true, tx.now + REMEMBER_PASS))?;
        Ok(Verification::Passed(pass))
    }

    async fn try_out(&self, git: &Git<'_>, commit: &CommitSha, base: &CommitSha) -> Flow<Option<Failure>> {
        let workspace = self.stop.run(git.mirror.check_out(Checkout { commit, branch: "trial", base })).await?;
        let failure = match self.set_up(&*workspace).await {
            Ok(None) => self.run_verify_command(&*workspace).await,
            other => other,
        };
        // A build that has filled the disk says nothing about the commit.
        let disk = if matches!(failure, Ok(Some(_))) { self.runner.workshop.check_disk() } else { Ok(()) };
        workspace.remove().await.and(disk)?;
        failure
    }

    /// After a command has failed: ends the job if the untouched base fails too.
    pub async fn check_base(&self, git: &Git<'_>, base: &CommitSha) -> Flow<()> {
        self.enter_step("trying the untouched base");
        self.runner.workshop.check_disk()?;
        match self.try_out(git, base, base).await? {
            Some(failure) => Err(Halt::Fault(failure.of_base())),
            None => Ok(()),
        }
    }
}

impl Failure {
    /// Where it is the untouched base that has failed.
    pub fn of_base(&self) -> Fault {
        let last_words = text::line(&text::output_end(&self.output, 190), 200);
        let because = if last_words.is_empty() { String::new() } else { format!(": {}", code_span(&last_words)) };
        Fault { cause: Cause::Base, reason: format!("{} on the untouched base{because}", self.what) }
    }
}
