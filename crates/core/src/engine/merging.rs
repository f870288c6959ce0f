//! Carries out what the gate has decided about a pull request, for whichever worker made it.

use jiff::Timestamp;
use rules::change::{Applied, Change, CommentTarget, Refusal, Why};
use rules::gate::{GatePolicy, MergePermit, Preparation, Pull};
use rules::model::{CommitSha, FullIssue, Mark, Marker, ThreadId};
use rules::wording;
use serde::de::IgnoredAny;

use super::lock::IssueLock;
use super::outbox::Outbox;
use crate::edges::Question;
use crate::error::Result;
use crate::lookup::Lookup;

pub struct Merging<'a> {
    pub lookup: Lookup<'a>,
    pub outbox: Outbox<'a>,
    pub lock: &'a IssueLock,
    pub why: Why,
}

pub enum MergeResult {
    Merged,
    /// A person has said "stop" since the gate looked.
    Stopped,
    Refused(Refusal),
}

impl Merging<'_> {
    /// `may_go_on` is the worker's own last look at the issue and the pull request, as they now stand.
    pub async fn merge(
        &self,
        permit: &MergePermit,
        may_go_on: impl Fn(&FullIssue, &FullIssue) -> bool,
    ) -> Result<MergeResult> {
        let Lookup { env, forge, queue } = self.lookup;
        self.resolve_threads(permit.threads_to_resolve()).await?;
        // A tick can take minutes. If the plugin was disabled meanwhile, this fails.
        env.host.ask::<IgnoredAny>(&Question::Settings)?;
        let issue = forge.issue(self.lock.issue()).await?;
        let pull = forge.pull_as_issue(permit.pull()).await?;
        if !may_go_on(&issue, &pull) || !permit.is_still_good(&issue, &pull, &GatePolicy::of(queue)) {
            return Ok(MergeResult::Stopped);
        }
        env.write(|tx| tx.note_decision(self.lock.issue(), self.outbox.caller(), "merge", permit.grounds()))?;
        match self.send(Change::Merge(permit)).await? {
            Applied::Refused(refusal) => Ok(MergeResult::Refused(refusal)),
            _ => Ok(MergeResult::Merged),
        }
    }

    /// `period_start` is as in the gate's input.
    pub async fn prepare(&self, pull: &Pull, preparation: &Preparation, period_start: Timestamp) -> Result<Applied> {
        match preparation {
            Preparation::MarkReady => self.send(Change::MarkReady(&pull.summary)).await,
            Preparation::UpdateBranch { from } => self.update_branch(pull, from, period_start).await,
            Preparation::ResolveThreads(threads) => self.resolve_threads(threads).await.map(|()| Applied::Done),
        }
    }

    /// The comment comes first. It is how the gate later knows that the new commit is ours.
    async fn update_branch(&self, pull: &Pull, from: &CommitSha, period_start: Timestamp) -> Result<Applied> {
        let mark = Mark::BranchUpdated { from: from.clone() };
        if pull.acts_since(period_start).all(|act| act.mark != mark) {
            let text = wording::branch_update(from);
            self.send(Change::Comment {
                on: CommentTarget::Pull(pull.number()),
                text: &text,
                marker: &Marker::Pipeline(mark),
            })
            .await?;
        }
        self.send(Change::UpdateBranch { pull: pull.number(), from }).await
    }

    async fn resolve_threads(&self, threads: &[ThreadId]) -> Result<()> {
        for thread in threads {
            self.send(Change::ResolveThread(thread)).await?;
        }
        Ok(())
    }

    async fn send(&self, change: Change<'_>) -> Result<Applied> {
        self.outbox.send(self.lock, change, self.why).await
    }
}
