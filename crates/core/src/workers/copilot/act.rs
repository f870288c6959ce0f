//! Takes a step. Where a step is several writes, their order lets the next tick finish it from what GitHub shows.

use rules::change::{Applied, Change, CommentTarget, CopilotAssignment, Refusal, Why};
use rules::copilot::{CopilotPull, Decision, Snapshot, State, Step, wording};
use rules::gate::{MergePermit, Need, Preparation};
use rules::model::{Mark, Marker, PauseCause, PullNumber};
use rules::text::Post;

use super::Pipeline;
use crate::engine::merging::{MergeResult, Merging};
use crate::engine::{IssueLock, Outbox};
use crate::error::{Code, Result, Tolerate};
use crate::lookup::Lookup;

enum StepResult {
    Done,
    /// The step could not be taken, and this follows from that.
    Instead(Box<Decision>),
}

impl StepResult {
    fn instead(decision: Decision) -> Self {
        Self::Instead(Box::new(decision))
    }
}

impl Pipeline<'_> {
    /// Gives the decision as it turned out: GitHub's refusal of one step can call for another.
    pub(super) async fn act(
        &self,
        outbox: Outbox<'_>,
        lock: &IssueLock,
        snapshot: &Snapshot,
        mut decision: Decision,
    ) -> Result<Decision> {
        while let Some(step) = &decision.step {
            let taker = StepTaker { pipeline: self, outbox, lock, snapshot, why: Why::PipelineStep(step.name()) };
            let instead = match taker.take(step, &decision).await {
                Ok(StepResult::Done) => break,
                Ok(StepResult::Instead(instead)) => *instead,
                // The step is tried again on each tick, so it goes through once a person has granted this.
                Err(error) => match step.permission() {
                    Some(permission) if error.code == Code::Forbidden => Decision::ask(Need::Grant(permission)),
                    _ => return Err(error),
                },
            };
            decision = instead.about(decision.pr).asking_once(&snapshot.history);
        }
        Ok(decision)
    }
}

/// What one step on one issue needs.
struct StepTaker<'a> {
    pipeline: &'a Pipeline<'a>,
    outbox: Outbox<'a>,
    lock: &'a IssueLock,
    snapshot: &'a Snapshot,
    why: Why,
}

impl StepTaker<'_> {
    async fn take(&self, step: &Step, decision: &Decision) -> Result<StepResult> {
        let Lookup { forge, queue, .. } = self.pipeline.lookup;
        let issue = self.snapshot.issue.number;
        let pull = decision.pr.and_then(|number| self.snapshot.pull(number));
        match (step, pull) {
            (Step::Assign, _) => return self.assign(decision.state).await,
            (Step::Merge(permit), _) => return self.merge(permit).await,
            (Step::Prepare(preparation), Some(pull)) => return self.prepare(pull, preparation).await,
            (Step::Pause(cause), _) => self.pause(*cause, decision.pr).await?,
            (Step::Unpause, _) => self.send(Change::RemoveLabel(&queue.paused_label)).await.map(drop)?,
            (Step::Adopt(pr), _) => {
                self.say(CommentTarget::Issue(issue), &wording::adopted(*pr), Mark::Adopted { pr: *pr }).await?
            }
            (Step::Ask(task), _) => {
                self.say(CommentTarget::Issue(issue), &task.text().comment(decision.pr), task.mark(decision.pr)).await?
            }
            (Step::WrapUp, Some(pull)) => self.wrap_up(pull.number()).await?,
            (Step::CloseSuperseded(older), Some(newer)) => self.close_superseded(*older, newer.number()).await?,
            (Step::AskForFix { sha, cause, round }, Some(pull)) => {
                let text = wording::fix_request(cause, *round, queue.gate.max_fix_rounds, forge.scrubber())?;
                self.say(CommentTarget::Pull(pull.number()), &text, Mark::FixAsked { sha: sha.clone() }).await?;
            }
            (Step::WakeReviewer { sha, wake }, Some(pull)) => {
                let text = wording::review_wanted(sha, *wake);
                self.say(CommentTarget::Pull(pull.number()), &text, Mark::ReviewWanted { sha: sha.clone() }).await?;
            }
            // The rules name a pull request with each step that needs one.
            (_, None) => {}
        }
        Ok(StepResult::Done)
    }

    /// `state` is the issue's. Only a queued one has just been checked for trust.
    async fn assign(&self, state: State) -> Result<StepResult> {
        let Snapshot { issue, history, .. } = self.snapshot;
        let lookup = self.pipeline.lookup;
        if state != State::Queued && lookup.distrust(issue).await?.is_some() {
            return Ok(StepResult::instead(Decision::ask(Need::ApproveIssue)));
        }
        if !self.pipeline.copilot.can_be_assigned(&lookup.queue.repo).await? {
            return Ok(StepResult::instead(Decision::after_refused_assignment(state, Refusal::NotAllowed)));
        }
        if issue.is_with_copilot() {
            self.send(Change::UnassignCopilot).await?;
        }
        let settings = &lookup.queue.copilot;
        let assignment = CopilotAssignment {
            base_branch: &lookup.queue.gate.base_branch,
            instructions: &settings.instructions,
            // A model that Copilot no longer offers fails the start, with a message about rulesets.
            model: if history.has_failed_start_of_unknown_cause() { "" } else { &settings.model },
        };
        match self.send(Change::AssignCopilot(assignment)).await? {
            Applied::Refused(refusal) => Ok(StepResult::instead(Decision::after_refused_assignment(state, refusal))),
            _ => Ok(StepResult::Done),
        }
    }

    async fn prepare(&self, pull: &CopilotPull, preparation: &Preparation) -> Result<StepResult> {
        match self.merging().prepare(&pull.facts, preparation, self.snapshot.history.since).await? {
            Applied::Refused(Refusal::ChangesWorkflows) => {
                Ok(StepResult::instead(Decision::ask(Need::Grant(preparation.permission()))))
            }
            // If the head has moved or there is a conflict, the next tick sees which.
            _ => Ok(StepResult::Done),
        }
    }

    async fn merge(&self, permit: &MergePermit) -> Result<StepResult> {
        Ok(match self.merging().merge(permit, |issue, _| self.pipeline.has_issue(issue)).await? {
            MergeResult::Merged | MergeResult::Queued => StepResult::Done,
            MergeResult::Stopped => StepResult::instead(Decision::wait(State::Merging, "a person has just stopped it")),
            MergeResult::Refused(refusal) => StepResult::instead(Decision::after_refused_merge(permit, refusal)),
        })
    }

    /// The comment comes first, so that no pause is ever without its reason.
    async fn pause(&self, cause: PauseCause, pr: Option<PullNumber>) -> Result<()> {
        let label = self.pipeline.lookup.queue.label_for_pause(cause);
        if !self.snapshot.history.has(&Mark::Paused { cause }) {
            let said = self
                .say(
                    CommentTarget::Issue(self.snapshot.issue.number),
                    &wording::pause(cause, pr, label),
                    Mark::Paused { cause },
                )
                .await;
            said.tolerate(&[Code::Locked])?;
        }
        self.send(Change::AddLabel(label)).await.map(drop)
    }

    async fn wrap_up(&self, pr: PullNumber) -> Result<()> {
        let Snapshot { issue, history, .. } = self.snapshot;
        if issue.is_open {
            self.send(Change::CloseIssue).await?;
        }
        if !history.announced_merges.contains(&pr) {
            self.say(CommentTarget::Issue(issue.number), &wording::merged(pr), Mark::Merged { pr }).await?;
        }
        for label in self.pipeline.lookup.queue.pause_labels() {
            if issue.has_label(label) {
                self.send(Change::RemoveLabel(label)).await?;
            }
        }
        Ok(())
    }

    async fn close_superseded(&self, older: PullNumber, by: PullNumber) -> Result<()> {
        let Some(CopilotPull { facts: pull, .. }) = self.snapshot.pull(older) else { return Ok(()) };
        if !pull.history.is_superseded() {
            self.say(CommentTarget::Pull(older), &wording::superseded(by), Mark::Superseded { by }).await?;
        }
        self.send(Change::ClosePull(&pull.summary)).await.map(drop)
    }

    /// One try. If its answer is lost, the next tick sees from the marker whether it landed.
    async fn say(&self, on: CommentTarget, text: &Post, mark: Mark) -> Result<()> {
        self.send(Change::Comment { on, text, marker: &Marker::Pipeline(mark) }).await.map(drop)
    }

    async fn send(&self, change: Change<'_>) -> Result<Applied> {
        self.outbox.send(self.lock, change, self.why).await
    }

    fn merging(&self) -> Merging<'_> {
        Merging { lookup: self.pipeline.lookup, outbox: self.outbox, lock: self.lock, why: self.why }
    }
}
