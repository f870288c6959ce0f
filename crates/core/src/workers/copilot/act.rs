//! Takes a step. Where a step is several writes, their order lets the next tick finish it from what GitHub shows.

use rules::change::{Applied, Change, CopilotAssignment, Refusal};
use rules::copilot::{CopilotPull, Decision, Snapshot, State, Step, wording};
use rules::gate::{GatePolicy, MergePermit, Need, Permission, Preparation, Pull};
use rules::model::{CommitSha, IssueNumber, Mark, Marker, PauseCause, ThreadId};
use rules::text::Post;
use serde::de::IgnoredAny;

use super::Pipeline;
use crate::error::{Code, Result, Tolerate};
use crate::forge::{CopilotReader, Forge, IssueReader, Writer};

enum StepResult {
    Done,
    /// The step could not be taken, and this follows from that.
    Instead(Decision),
}

impl Pipeline<'_> {
    /// Gives the decision as it turned out: GitHub's refusal of one step can call for another.
    pub(super) async fn act(&self, snapshot: &Snapshot, mut decision: Decision) -> Result<Decision> {
        while let Some(step) = &decision.step {
            let instead = match self.take_step(snapshot, &decision, step).await {
                Ok(StepResult::Done) => break,
                Ok(StepResult::Instead(instead)) => instead,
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

    async fn take_step(&self, snapshot: &Snapshot, decision: &Decision, step: &Step) -> Result<StepResult> {
        let (github, issue, settings) = (&self.worker.github, snapshot.issue.number, &self.queue.pipeline);
        let pull = decision.pr.and_then(|number| snapshot.pull(number));
        match (step, pull) {
            (Step::Assign, _) => return self.assign(snapshot, decision.state).await,
            (Step::Merge(permit), _) => return self.merge(issue, permit).await,
            (Step::Pause(cause), _) => self.pause(snapshot, *cause, decision.pr).await?,
            (Step::Unpause, _) => {
                self.worker.apply(&self.key(issue), Change::RemoveLabel(&self.queue.paused_label)).await?
            }
            (Step::Adopt(pr), _) => self.say(issue, &wording::adopted(*pr), Mark::Adopted { pr: *pr }).await?,
            (Step::Ask(task), _) => {
                self.say(issue, &task.text().comment(decision.pr), task.mark(decision.pr)).await?;
            }
            (Step::WrapUp, Some(pull)) => self.wrap_up(snapshot, pull.number()).await?,
            (Step::Prepare(Preparation::MarkReady), Some(pull)) => {
                self.worker.apply(&self.key(issue), Change::MarkReady(&pull.facts.summary)).await?
            }
            (Step::Prepare(Preparation::ResolveThreads(threads)), _) => self.resolve(issue, threads).await?,
            (Step::Prepare(Preparation::UpdateBranch { from }), Some(pull)) => {
                return self.update_branch(snapshot, &pull.facts, from).await;
            }
            (Step::CloseSuperseded(older), Some(pull)) => {
                self.close_superseded(snapshot, *older, pull.number()).await?
            }
            (Step::AskForFix { sha, cause, round }, Some(pull)) => {
                let request = wording::fix_request(cause, *round, settings.max_fix_rounds, github.scrubber())?;
                self.say(pull.number(), &request, Mark::FixAsked { sha: sha.clone() }).await?;
            }
            (Step::WakeReviewer { sha, wake }, Some(pull)) => {
                let text = wording::review_wanted(sha, *wake);
                self.say(pull.number(), &text, Mark::ReviewWanted { sha: sha.clone() }).await?;
            }
            (_, None) => {}
        }
        Ok(StepResult::Done)
    }

    /// One try. If its answer is lost, the next tick sees from the marker whether it landed.
    pub(super) async fn say(&self, on: IssueNumber, text: &Post, mark: Mark) -> Result<()> {
        self.worker.post_comment(&self.key(on), text, &Marker::Pipeline(mark)).await.map(drop)
    }

    async fn assign(&self, snapshot: &Snapshot, state: State) -> Result<StepResult> {
        let (github, key, settings) = (&self.worker.github, self.key(snapshot.issue.number), &self.queue.pipeline);
        if state != State::Queued && self.worker.lookup(self.queue).distrust(&snapshot.issue).await?.is_some() {
            return Ok(StepResult::Instead(Decision::ask(Need::ApproveIssue)));
        }
        if !github.can_be_assigned(&key.repo).await? {
            return Ok(StepResult::Instead(Decision::after_refused_assignment(state, Refusal::NotAllowed)));
        }
        if snapshot.issue.is_with_copilot() {
            self.worker.apply(&key, Change::UnassignCopilot).await?;
        }
        // A model that Copilot no longer offers fails the start, with a message about rulesets.
        let model = if snapshot.history.has_failed_start_of_unknown_cause() { "" } else { &settings.model };
        let assignment =
            CopilotAssignment { base_branch: &settings.base_branch, instructions: &settings.instructions, model };
        match github.apply(&key, Change::AssignCopilot(assignment)).await? {
            Applied::Refused(refusal) => Ok(StepResult::Instead(Decision::after_refused_assignment(state, refusal))),
            _ => Ok(StepResult::Done),
        }
    }

    /// The comment first, so that no pause is ever without its reason.
    async fn pause(&self, snapshot: &Snapshot, cause: PauseCause, pr: Option<IssueNumber>) -> Result<()> {
        let by_rules = matches!(cause, PauseCause::NeverStarted | PauseCause::MergeRules);
        let (issue, label) = (
            snapshot.issue.number,
            if by_rules { &self.queue.pipeline.ruleset_label } else { &self.queue.paused_label },
        );
        if !snapshot.history.has(&Mark::Paused { cause }) {
            self.say(issue, &wording::pause(cause, pr, label), Mark::Paused { cause })
                .await
                .tolerate(&[Code::Locked])?;
        }
        self.worker.apply(&self.key(issue), Change::AddLabel(label)).await
    }

    async fn wrap_up(&self, snapshot: &Snapshot, pr: IssueNumber) -> Result<()> {
        let (github, issue) = (&self.worker.github, &snapshot.issue);
        if issue.is_open {
            self.worker.apply(&self.key(issue.number), Change::CloseIssue).await?;
        }
        if !snapshot.history.announced_merges.contains(&pr) {
            self.say(issue.number, &wording::merged(pr), Mark::Merged { pr }).await?;
        }
        for label in self.queue.pause_labels().into_iter().filter(|label| issue.has_label(label)) {
            self.worker.apply(&self.key(issue.number), Change::RemoveLabel(label)).await?;
        }
        Ok(())
    }

    async fn close_superseded(&self, snapshot: &Snapshot, older: IssueNumber, by: IssueNumber) -> Result<()> {
        if let Some(CopilotPull { facts: pull, .. }) = snapshot.pull(older) {
            if !pull.history.is_superseded() {
                self.say(older, &wording::superseded(by), Mark::Superseded { by }).await?;
            }
            self.worker.apply(&self.key(older), Change::ClosePull(&pull.summary)).await?;
        }
        Ok(())
    }

    async fn update_branch(&self, snapshot: &Snapshot, pull: &Pull, head: &CommitSha) -> Result<StepResult> {
        let mark = Mark::BranchUpdated { from: head.clone() };
        if pull.acts_since(snapshot.history.since).all(|act| act.mark != mark) {
            self.say(pull.number(), &wording::branch_update(head), mark).await?;
        }
        match self
            .worker
            .github
            .apply(&self.key(snapshot.issue.number), Change::UpdateBranch { pull: pull.number(), from: head })
            .await?
        {
            Applied::Refused(Refusal::ChangesWorkflows) => {
                Ok(StepResult::Instead(Decision::ask(Need::Grant(Permission::UpdateBranch))))
            }
            // If the head has moved or there is a conflict, the next tick sees which.
            _ => Ok(StepResult::Done),
        }
    }

    async fn resolve(&self, issue: IssueNumber, threads: &[ThreadId]) -> Result<()> {
        for thread in threads {
            self.worker.apply(&self.key(issue), Change::ResolveThread(thread)).await?;
        }
        Ok(())
    }

    async fn merge(&self, issue: IssueNumber, permit: &MergePermit) -> Result<StepResult> {
        self.resolve(issue, permit.threads_to_resolve()).await?;
        // A tick can take minutes. If the plugin was disabled meanwhile, this fails.
        self.worker.env.host.ask::<IgnoredAny>(&crate::edges::Question::Settings)?;
        let issue = self.worker.github.issue(&self.key(issue)).await?;
        let pull = self.worker.github.issue(permit.pull()).await?;
        if !self.is_member(&issue) || !permit.still_holds(&issue, &pull, &GatePolicy::of(self.queue)) {
            return Ok(StepResult::Instead(Decision::wait(State::Merging, "a person has just stopped it")));
        }
        match self.worker.github.apply(&self.key(issue.number), Change::Merge(permit)).await? {
            Applied::Refused(refusal) => Ok(StepResult::Instead(Decision::after_refused_merge(permit, refusal))),
            _ => Ok(StepResult::Done),
        }
    }
}
