//! Checks that a merge has given the base the files that were verified. A forge merges into whatever the base has become,
//! and a person can push in the moment before.

use jiff::SignedDuration;
use rules::model::{CommitSha, IssueKind, IssueNumber, Mark, Marker, PullNumber, digest};
use rules::runner::wording;
use serde::{Deserialize, Serialize};

use super::asking::comment_once;
use super::job::{Fetched, Flow, Git, Job};
use super::verify::Verification;
use crate::error::Result;
use crate::workshop::Tree;

const REMEMBER: SignedDuration = SignedDuration::from_hours(7 * 24);

/// What a merge should come to. It is stored from before the merge until it has been checked, so that a lost answer or a
/// crash skips no check.
#[derive(Clone, Serialize, Deserialize)]
pub struct Expected {
    pub issue: IssueNumber,
    pub pull: PullNumber,
    pub head: CommitSha,
    pub base: CommitSha,
    pub tree: Tree,
}

impl Job<'_> {
    fn unchecked_key(&self) -> String {
        self.env.forge_key(&format!("unchecked merges of {} {}", self.queue.repo, self.queue.name))
    }

    /// With `None`, the merge of that pull request needs no check any more.
    pub fn expect_merge(&self, pull: PullNumber, expected: Option<&Expected>) -> Result<()> {
        self.env.write(|tx| {
            let mut unchecked: Vec<Expected> = tx.cached(&self.unchecked_key())?.unwrap_or_default();
            unchecked.retain(|other| other.pull != pull);
            unchecked.extend(expected.cloned());
            tx.cache(&self.unchecked_key(), &unchecked, tx.now + REMEMBER)
        })
    }

    /// Those that their own jobs did not get to check.
    pub async fn check_earlier_merges(&self, git: &Git<'_>) -> Flow<()> {
        for expected in self.env.read(|tx| tx.cached::<Vec<Expected>>(&self.unchecked_key()))?.unwrap_or_default() {
            if self.runner.state.borrow().is_busy_with(&self.queue.repo.issue(expected.issue)) {
                continue;
            }
            let pull = self
                .stop
                .unless_ordered(self.session()?.forge().pull_as_issue(&self.queue.repo.pull(expected.pull)))
                .await??;
            if pull.kind == (IssueKind::PullRequest { is_merged: true }) {
                self.check_merge(git, &self.stop.run(git.fetch()).await?, &expected).await?;
            } else if !pull.is_open {
                self.expect_merge(expected.pull, None)?;
            }
        }
        Ok(())
    }

    /// `fetched` is from after the merge.
    pub async fn check_merge(&self, git: &Git<'_>, fetched: &Fetched, expected: &Expected) -> Flow<()> {
        let (base, pull) = (&fetched.base, expected.pull);
        // The merge does not show yet.
        if *base == expected.base {
            return Ok(());
        }
        let mut alarm = None;
        if !git.mirror.contains(base, &expected.base).await? {
            alarm = Some(wording::base_was_rewritten(pull));
        } else if git.mirror.tree_of(base).await? != expected.tree && !self.queue.runner.verify_command.is_empty() {
            self.say("the base is not what was verified, so it is verified now");
            if let Verification::Failed(failure) = self.verify(git, base, base).await? {
                self.runner.rest(&self.queue, failure.of_base());
                alarm =
                    Some(wording::base_fails(pull, failure.explained().text(), self.session()?.forge().scrubber())?);
            }
        }
        if let Some(text) = alarm {
            let marker = Marker::Pipeline(Mark::Asked { key: digest(&["after merge", &pull.to_string()]) });
            let issue = self.queue.repo.issue(expected.issue);
            self.stop.run(comment_once(&self.session()?, &issue, &text, &marker)).await?;
        }
        Ok(self.expect_merge(pull, None)?)
    }
}
