//! Checks that a merge has given the base the files that were verified. A forge merges into whatever the base has
//! become, and a person can push in the moment before.

use jiff::SignedDuration;
use rules::model::{CommitSha, IssueKind, IssueNumber, Mark, Marker, PullNumber, digest};
use rules::runner::outcome::Halt;
use rules::runner::rest::{Cause, Fault};
use rules::runner::wording;
use serde::{Deserialize, Serialize};

use super::asking::comment_once;
use super::git::{Fetched, Git};
use super::job::Job;
use super::stop::Flow;
use super::verify::Verification;
use super::warm::Builder;
use crate::error::Result;
use crate::workshop::Tree;

const REMEMBER: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The expected result of a merge. It is stored from before the merge until it has been checked, so that a lost answer
/// or a crash skips no check.
#[derive(Clone, Serialize, Deserialize)]
pub struct Expected {
    pub issue: IssueNumber,
    pub pull: PullNumber,
    pub head: CommitSha,
    pub base: CommitSha,
    pub tree: Tree,
}

/// Keeps the list of a queue's merges that are not checked yet, and checks them.
pub struct MergeChecker<'c> {
    job: &'c Job<'c>,
    git: &'c Git<'c>,
    /// The fault to rest the queue with, once a check has found that the base fails.
    pub broken_base: Option<Fault>,
}

impl<'c> MergeChecker<'c> {
    pub fn new(job: &'c Job<'c>, git: &'c Git<'c>) -> Self {
        Self { job, git, broken_base: None }
    }

    /// Stores the expected result of a merge that is about to be sent.
    pub fn expect(&self, expected: &Expected) -> Result<()> {
        self.replace(expected.pull, Some(expected))
    }

    /// Notes that the merge of that pull request needs no check any more.
    pub fn forget(&self, pull: PullNumber) -> Result<()> {
        self.replace(pull, None)
    }

    /// Checks the merges that their own jobs did not get to check, as after a crash or a lost answer.
    pub async fn check_earlier_merges(&mut self) -> Flow<()> {
        let job = self.job;
        for expected in job.env.read(|tx| tx.cached::<Vec<Expected>>(&self.cache_key()))?.unwrap_or_default() {
            if job.is_any_job_on(expected.issue) {
                continue;
            }
            let pull = job.stop.run(job.session()?.forge().pull_as_issue(&job.queue.repo.pull(expected.pull))).await?;
            if pull.kind == (IssueKind::PullRequest { is_merged: true }) {
                self.check(&job.stop.run(self.git.fetch()).await?, &expected).await?;
            } else if !pull.is_open {
                self.forget(expected.pull)?;
            }
        }
        Ok(())
    }

    /// Compares the base with the merge's expected result, and verifies it if it differs. A base that fails, or was
    /// force-pushed, is reported on the issue. `fetched` is from after the merge.
    pub async fn check(&mut self, fetched: &Fetched, expected: &Expected) -> Flow<()> {
        let Self { job, git, .. } = *self;
        let base = &fetched.base;
        let pull = expected.pull;
        // The merge does not show yet.
        if *base == expected.base {
            return Ok(());
        }
        let mut alarm = None;
        if !git.mirror.contains(base, &expected.base).await? {
            alarm = Some(wording::base_was_rewritten(pull));
        } else if git.mirror.tree_of(base).await? != expected.tree && !job.queue.runner.verify_command.is_empty() {
            job.say("the base is not what was verified, so it is verified now");
            if let Verification::Failed(failure) = job.verify(git, base, base).await?
                && let Some(fault) = self.fault_from_nothing(base).await?
            {
                self.broken_base = Some(fault);
                alarm = Some(wording::base_fails(pull, failure.explained().text(), job.session()?.forge().scrubber())?);
            }
        }
        if let Some(text) = alarm {
            let marker = Marker::Pipeline(Mark::Asked { key: digest(&["after merge", &pull.to_string()]) });
            let issue = job.queue.repo.issue(expected.issue);
            job.stop.run(comment_once(&job.session()?, &issue, &text, &marker)).await?;
        }
        Ok(self.forget(pull)?)
    }

    /// How the base fails with no cache, if it does.
    async fn fault_from_nothing(&self, base: &CommitSha) -> Flow<Option<Fault>> {
        match Box::pin(Builder::new(self.job, self.git, base).await?.check_base_cold()).await {
            Err(Halt::Fault(fault)) if fault.cause == Cause::Base => Ok(Some(fault)),
            other => other.map(|()| None),
        }
    }

    /// Sets or removes the pull request's entry in the stored list of unchecked merges.
    fn replace(&self, pull: PullNumber, expected: Option<&Expected>) -> Result<()> {
        self.job.env.write(|tx| {
            let mut unchecked: Vec<Expected> = tx.cached(&self.cache_key())?.unwrap_or_default();
            unchecked.retain(|other| other.pull != pull);
            unchecked.extend(expected.cloned());
            tx.cache(&self.cache_key(), &unchecked, tx.now + REMEMBER)
        })
    }

    fn cache_key(&self) -> String {
        self.job.env.forge_key(&format!("unchecked merges of {} {}", self.job.queue.repo, self.job.queue.name))
    }
}
