//! Carries out what the gate has decided about a pull request, for whichever worker made it.

use jiff::Timestamp;
use rules::change::{Applied, Change, CommentTarget, Refusal, Why};
use rules::gate::{GatePolicy, MergePermit, Preparation, Pull, PullHistory, Route};
use rules::model::{CommitSha, FullIssue, Mark, Marker, PullNumber, PullSummary, ThreadId};
use rules::text::Post;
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
    /// It has joined the base's merge queue.
    Queued,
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
        let (applied, success) = match permit.route() {
            Route::Direct => (self.send(Change::Merge(permit)).await?, MergeResult::Merged),
            Route::MergeQueue { id, is_announced } => {
                // The comment comes first. It is how the gate later knows that the place in the queue is ours.
                if !is_announced {
                    let mark = Mark::Enqueued { sha: permit.head().clone() };
                    self.say(permit.pull().number, &wording::joining_merge_queue(permit.head()), mark).await?;
                }
                (self.send(Change::JoinMergeQueue { id, permit }).await?, MergeResult::Queued)
            }
        };
        Ok(if let Applied::Refused(refusal) = applied { MergeResult::Refused(refusal) } else { success })
    }

    /// The comment tells this removal from a person's, which is a stop. It must not hold the removal up.
    pub async fn leave_merge_queue(&self, pull: &PullSummary, history: &PullHistory) -> Result<Applied> {
        if !history.has_announced_dequeue() {
            let _ = self.say(pull.number, &wording::leaving_merge_queue(), Mark::Dequeued).await;
        }
        self.send(Change::LeaveMergeQueue(pull)).await
    }

    /// `period_start` is as in the gate's input.
    pub async fn prepare(&self, pull: &Pull, preparation: &Preparation, period_start: Timestamp) -> Result<Applied> {
        match preparation {
            Preparation::MarkReady => self.send(Change::MarkReady(&pull.summary)).await,
            Preparation::UpdateBranch { from } => self.update_branch(pull, from, period_start).await,
            Preparation::LeaveMergeQueue => self.leave_merge_queue(&pull.summary, &pull.history).await,
            Preparation::ResolveThreads(threads) => self.resolve_threads(threads).await.map(|()| Applied::Done),
        }
    }

    /// The comment comes first. It is how the gate later knows that the new commit is ours.
    async fn update_branch(&self, pull: &Pull, from: &CommitSha, period_start: Timestamp) -> Result<Applied> {
        let mark = Mark::BranchUpdated { from: from.clone() };
        if pull.acts_since(period_start).all(|act| act.mark != mark) {
            self.say(pull.number(), &wording::branch_update(from), mark).await?;
        }
        self.send(Change::UpdateBranch { pull: pull.number(), from }).await
    }

    async fn resolve_threads(&self, threads: &[ThreadId]) -> Result<()> {
        for thread in threads {
            self.send(Change::ResolveThread(thread)).await?;
        }
        Ok(())
    }

    async fn say(&self, pull: PullNumber, text: &Post, mark: Mark) -> Result<()> {
        self.send(Change::Comment { on: CommentTarget::Pull(pull), text, marker: &Marker::Pipeline(mark) })
            .await
            .map(drop)
    }

    async fn send(&self, change: Change<'_>) -> Result<Applied> {
        self.outbox.send(self.lock, change, self.why).await
    }
}
