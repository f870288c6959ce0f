//! Runs `setup_command` and `verify_command` on a commit, in a clean checkout that no agent has touched.

use jiff::SignedDuration;
use rules::model::{CommitSha, digest};
use rules::proof::evidence::Run;
use rules::runner::outcome::Halt;
use rules::runner::reason::Reason;
use rules::runner::rest::{Cause, Fault};
use rules::runner::wording::{self, Pass};
use rules::settings::Runner;
use rules::text::{self, code_span};

use super::git::Git;
use super::job::Job;
use super::process::{Process, unless_halted};
use super::stop::Flow;
use super::warm::{BaseBuild, Builder};
use crate::error::Result;
use crate::workshop::{ProcessEnd, Program, Seed, Tree, Workspace};

/// How long a pass is cached, so that the merge need not build the same files again. It is no longer, since tools and
/// services change.
const REMEMBER_PASS: SignedDuration = SignedDuration::from_hours(24);

/// What a run of both commands is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// To verify files that may be merged.
    Verify,
    CheckBase,
    /// To answer a question of the evidence, which has this name in `status`.
    Evidence(&'static str),
}

impl Purpose {
    /// Its name in `status`.
    pub fn step(self) -> &'static str {
        match self {
            Self::Verify | Self::CheckBase => "verify",
            Self::Evidence(step) => step,
        }
    }
}

/// A `setup_command` or a `verify_command` that did not succeed.
pub struct Failure {
    /// What happened, such as "`make` exited with 2".
    pub what: String,
    pub output: String,
    pub run: Run,
    /// What the run had of the build cache.
    pub seed: Option<Seed>,
}

/// How the untouched base has passed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BasePass {
    AsUsual,
    /// It has failed at first, and the build cache is new. The old one may be all that other commits have failed by.
    FromNothing,
}

/// The result of running both commands on a commit.
pub enum Verification {
    Passed(Pass),
    Failed(Failure),
}

impl Job<'_> {
    /// Runs both commands on `commit`, unless the same files have passed lately. A failure may be chance, so it is run
    /// again before anybody acts on it.
    pub async fn verify(&self, git: &Git<'_>, commit: &CommitSha, base: &CommitSha) -> Flow<Verification> {
        self.verify_as(Purpose::Verify, git, commit, base).await
    }

    /// [`Self::verify`], for any purpose.
    pub async fn verify_as(
        &self,
        purpose: Purpose,
        git: &Git<'_>,
        commit: &CommitSha,
        base: &CommitSha,
    ) -> Flow<Verification> {
        let tree = git.mirror.tree_of(commit).await?;
        if self.env.read(|tx| tx.cached::<bool>(&self.key_of_pass(&tree)))?.is_some() {
            return Ok(Verification::Passed(Pass::FirstTime));
        }
        if self.try_out(purpose, git, commit, base).await?.is_none() {
            self.remember_pass(&tree)?;
            return Ok(Verification::Passed(Pass::FirstTime));
        }
        self.say("it has failed, and is run again in case that was chance");
        // A pass at the second try is not cached, where it would look like one at the first.
        Ok(self
            .try_out(purpose, git, commit, base)
            .await?
            .map_or(Verification::Passed(Pass::SecondTime), Verification::Failed))
    }

    /// Notes that both commands have passed on these files at the first try.
    pub fn remember_pass(&self, tree: &Tree) -> Result<()> {
        self.env.write(|tx| tx.cache(&self.key_of_pass(tree), &true, tx.now + REMEMBER_PASS))
    }

    fn key_of_pass(&self, tree: &Tree) -> String {
        let Runner { wrapper_command, setup_command, verify_command, .. } = &self.queue.runner;
        digest(&["verified", &tree.0, wrapper_command, setup_command, verify_command])
    }

    /// Runs both commands once, in a new workspace, and gives the first failure.
    pub async fn try_out(
        &self,
        purpose: Purpose,
        git: &Git<'_>,
        commit: &CommitSha,
        base: &CommitSha,
    ) -> Flow<Option<Failure>> {
        Box::pin(Builder::new(self, git, base).await?.try_out(purpose, commit)).await
    }

    /// Runs both commands in the workspace, and gives the first failure.
    pub async fn set_up_and_verify(&self, workspace: &dyn Workspace, step: &str) -> Flow<Option<Failure>> {
        let failure = match self.set_up(workspace).await? {
            None => self.run_command(workspace, step, &self.queue.runner.verify_command).await?,
            failure => failure,
        };
        // A build that has filled the disk says nothing about the commit.
        if failure.is_some()
            && let Err(full) = self.machine.workshop.check_disk()
        {
            self.machine.workshop.trim_caches().await;
            return Err(full.into());
        }
        Ok(failure)
    }

    /// Runs `setup_command`, and gives its failure.
    pub async fn set_up(&self, workspace: &dyn Workspace) -> Flow<Option<Failure>> {
        let failure = self.run_command(workspace, "setup", &self.queue.runner.setup_command).await?;
        Ok(failure.map(|failure| {
            if failure.run == Run::TimedOut { failure } else { Failure { run: Run::SetupFailed, ..failure } }
        }))
    }

    /// Runs a shell line, unless it is empty, and gives its failure. `step` is its name in `status`.
    async fn run_command(&self, workspace: &dyn Workspace, step: &str, line: &str) -> Flow<Option<Failure>> {
        if line.is_empty() {
            return Ok(None);
        }
        self.enter_step(step);
        let mut process = Process::start(self, workspace, Program::Command(line)).await?;
        // A build may well be silent for long, and reports no tokens.
        let watched = self.stop.run(process.watch(self.queue.gate.timeout, |_| Ok(()))).await;
        let run = if process.is_cut_off() { Run::TimedOut } else { Run::VerifyFailed };
        match unless_halted(watched, process.finish().await.ending)? {
            ProcessEnd::Failed { how, output } => {
                let what = format!("{} {how}", code_span(&self.public(line)));
                Ok(Some(Failure { what, output, run, seed: None }))
            }
            ProcessEnd::TryLater(reason) => Err(Halt::Fault(Fault { cause: Cause::Machine, reason })),
            ProcessEnd::Done(_) => Ok(None),
        }
    }

    /// Runs both commands on the untouched base, and halts the job with a fault if they fail there twice, the second
    /// time from nothing. After a command has failed on an agent's work, this shows whether the work is to blame.
    pub async fn check_base(&self, git: &Git<'_>, base: &CommitSha) -> Flow<BasePass> {
        self.enter_step("trying the untouched base");
        self.machine.workshop.check_disk()?;
        let builder = Builder::new(self, git, base).await?;
        let has_passed = match Box::pin(builder.update_cache()).await? {
            BaseBuild::NotDue => Box::pin(builder.try_out(Purpose::CheckBase, base)).await?.is_none(),
            built => built == BaseBuild::Passed,
        };
        if has_passed {
            return Ok(BasePass::AsUsual);
        }
        Box::pin(builder.check_base_cold()).await.map(|()| BasePass::FromNothing)
    }
}

impl Failure {
    /// What happened, with the end of the output.
    pub fn explained(&self) -> Reason {
        wording::with_output(&self.what, &self.output)
    }

    /// The fault that rests the queue, if it is the untouched base that has failed.
    pub fn of_base(&self) -> Fault {
        let last_words = text::line(&text::output_end(&self.output, 190), 200);
        let because = if last_words.is_empty() { String::new() } else { format!(": {}", code_span(&last_words)) };
        Fault { cause: Cause::Base, reason: format!("{} on the untouched base{because}", self.what) }
    }
}
