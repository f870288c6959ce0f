//! Takes a step. Where a step is several writes, their order lets the next tick finish it from what GitHub shows.

use rules::copilot::failed_start::{Cause, cause_in};
use rules::copilot::snapshot::{Pull, Snapshot};
use rules::copilot::step::{Decision, Need, Permission, State, Step};
use rules::copilot::wording;
use rules::gate::hold::has_hold_label;
use rules::model::{CommitSha, IssueNumber, Mark, Marker, PauseCause, ThreadId};
use rules::text::Post;
use serde::de::IgnoredAny;

use super::Pipeline;
use crate::edges::Question;
use crate::error::{Code, Error, Result, Tolerate};
use crate::github::Assignment;

impl Pipeline<'_> {
    /// Gives the decision as it turned out: GitHub's refusal of one step can call for another.
    pub(super) async fn act(&self, snapshot: &Snapshot, mut decision: Decision) -> Result<Decision> {
        loop {
            let instead = match self.take_step(snapshot, &decision).await {
                Ok(None) => return Ok(decision),
                Ok(Some(instead)) => instead,
                Err(error) => match missing_permission(&decision, &error) {
                    Some(permission) => Decision::ask(State::NeedsHuman, Need::Grant(permission)),
                    None => return Err(error),
                },
            };
            decision = Decision { pr: decision.pr, ..instead }.asking_once(&snapshot.history);
        }
    }

    async fn take_step(&self, snapshot: &Snapshot, decision: &Decision) -> Result<Option<Decision>> {
        let (github, issue, settings) = (&self.worker.github, snapshot.issue.number, &self.queue.pipeline);
        let pull = snapshot.pulls.iter().find(|pull| Some(pull.number()) == decision.pr);
        match (&decision.step, pull) {
            (Some(Step::Assign), _) => return self.assign(snapshot, decision.state).await,
            (Some(Step::Pause(cause)), _) => self.pause(snapshot, *cause, decision.pr).await?,
            (Some(Step::Unpause), _) => github.remove_label(&self.key(issue), &self.queue.paused_label).await?,
            (Some(Step::Adopt(pr)), _) => self.say(issue, &wording::adopted(*pr), Mark::Adopted { pr: *pr }).await?,
            (Some(Step::Ask(need)), _) => self.say(issue, &need.comment(decision.pr), need.mark(decision.pr)).await?,
            (Some(Step::WrapUp), Some(pull)) => self.wrap_up(snapshot, pull.number()).await?,
            (Some(Step::MarkReady), Some(pull)) => github.mark_ready(&pull.summary.id).await?,
            (Some(Step::ResolveThreads(threads)), _) => self.resolve(threads).await?,
            (Some(Step::CloseSuperseded(older)), Some(pull)) => {
                self.close_superseded(snapshot, *older, pull.number()).await?
            }
            (Some(Step::UpdateBranch(head)), Some(pull)) => self.update_branch(snapshot, pull, head).await?,
            (Some(Step::AskForFix { sha, cause, round }), Some(pull)) => {
                let request = wording::fix_request(cause, *round, settings.max_fix_rounds, github.scrubber())?;
                self.say(pull.number(), &request, Mark::FixAsked { sha: sha.clone() }).await?;
            }
            (Some(Step::WakeReviewer { sha, wake }), Some(pull)) => {
                self.say(pull.number(), &wording::review_wanted(sha, *wake), Mark::ReviewWanted { sha: sha.clone() })
                    .await?;
            }
            (Some(Step::Merge { sha, threads, overdue }), Some(pull)) => {
                self.resolve(threads).await?;
                return self
                    .merge(issue, pull, sha)
                    .await
                    .or_else(|refusal| after_refusal(refusal, sha, *overdue).map(Some));
            }
            (None, _) | (Some(_), None) => {}
        }
        Ok(None)
    }

    /// One try. If its answer is lost, the next tick sees from the marker whether it landed.
    pub(super) async fn say(&self, on: IssueNumber, text: &Post, mark: Mark) -> Result<()> {
        self.worker.github.post_comment(&self.key(on), text, &Marker::Pipeline(mark)).await.map(drop)
    }

    async fn assign(&self, snapshot: &Snapshot, state: State) -> Result<Option<Decision>> {
        let (github, key, settings) = (&self.worker.github, self.key(snapshot.issue.number), &self.queue.pipeline);
        if state != State::Queued && self.worker.distrust(self.queue, &snapshot.issue).await?.is_some() {
            return Ok(Some(Decision::ask(State::NeedsHuman, Need::ApproveIssue)));
        }
        let cannot = Some(Decision::ask(state, Need::EnableCopilot));
        if !github.can_assign_copilot(&key.repo).await? {
            return Ok(cannot);
        }
        if snapshot.issue.is_with_copilot() {
            github.unassign_copilot(&key).await?;
        }
        // A model that Copilot no longer offers fails the start, with a message about rulesets.
        let model = if snapshot.history.has_failed_start_of_unknown_cause() { "" } else { &settings.model };
        let assignment = Assignment {
            target_repo: key.repo.as_str(),
            base_branch: &settings.base_branch,
            custom_instructions: &settings.instructions,
            model,
        };
        match github.assign_copilot(&key, &assignment).await {
            Ok(true) => Ok(None),
            Ok(false) => Ok(cannot),
            Err(error) if !matches!(error.code, Code::Forbidden | Code::Rejected) => Err(error),
            Err(refusal) if cause_in(refusal.what_github_said()) == Cause::Account => {
                Ok(Some(Decision::ask(State::NeedsHuman, Need::BuyCredits)))
            }
            Err(_) => Ok(cannot),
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
        self.worker.github.add_label(&self.key(issue), label).await
    }

    async fn wrap_up(&self, snapshot: &Snapshot, pr: IssueNumber) -> Result<()> {
        let (github, issue) = (&self.worker.github, &snapshot.issue);
        if issue.is_open {
            github.close_issue(&self.key(issue.number)).await?;
        }
        if !snapshot.history.announced_merges.contains(&pr) {
            self.say(issue.number, &wording::merged(pr), Mark::Merged { pr }).await?;
        }
        for label in self.queue.pause_labels().into_iter().filter(|label| issue.has_label(label)) {
            github.remove_label(&self.key(issue.number), label).await?;
        }
        Ok(())
    }

    async fn close_superseded(&self, snapshot: &Snapshot, older: IssueNumber, by: IssueNumber) -> Result<()> {
        for pull in snapshot.pulls.iter().filter(|pull| pull.number() == older) {
            if !pull.history.is_superseded() {
                self.say(older, &wording::superseded(by), Mark::Superseded { by }).await?;
            }
            self.worker.github.close_pull(&pull.summary.id).await?;
        }
        Ok(())
    }

    async fn update_branch(&self, snapshot: &Snapshot, pull: &Pull, head: &CommitSha) -> Result<()> {
        let mark = Mark::BranchUpdated { from: head.clone() };
        if snapshot.acts_on(pull).all(|act| act.mark != mark) {
            self.say(pull.number(), &wording::branch_update(head), mark).await?;
        }
        match self.worker.github.update_branch(&self.key(pull.number()), head).await {
            // The head has moved, or there is a conflict. The next tick sees which.
            Err(refusal) if refusal.code == Code::Rejected && !is_about_workflows(&refusal) => Ok(()),
            result => result,
        }
    }

    async fn resolve(&self, threads: &[ThreadId]) -> Result<()> {
        for thread in threads {
            self.worker.github.resolve_thread(thread).await?;
        }
        Ok(())
    }

    async fn merge(&self, issue: IssueNumber, pull: &Pull, sha: &CommitSha) -> Result<Option<Decision>> {
        // A tick can take minutes. If the plugin was disabled meanwhile, this fails.
        self.worker.env.host.ask::<IgnoredAny>(&Question::Settings)?;
        if self.was_just_stopped(issue, pull).await? {
            return Ok(Some(Decision::wait(State::Merging, "a person has just stopped it")));
        }
        self.worker.github.merge(&self.key(pull.number()), sha, self.queue.pipeline.merge_method).await.map(|()| None)
    }

    /// The snapshot took many requests, and a person's "stop" must not fall between them and the merge.
    async fn was_just_stopped(&self, issue: IssueNumber, pull: &Pull) -> Result<bool> {
        let issue = self.worker.github.issue(&self.key(issue)).await?;
        let pull_now = self.worker.github.issue(&self.key(pull.number())).await?;
        Ok(!self.is_member(&issue)
            || !issue.is_open
            || has_hold_label(&issue, self.queue)
            || has_hold_label(&pull_now, self.queue)
            || pull_now.title != pull.as_issue.title)
    }
}

/// The step is tried again on each tick, so it goes through once a person has granted this.
fn missing_permission(decision: &Decision, error: &Error) -> Option<Permission> {
    if error.code != Code::Forbidden && !is_about_workflows(error) {
        return None;
    }
    match decision.step.as_ref()? {
        Step::UpdateBranch(_) => Some(Permission::UpdateBranch),
        Step::MarkReady => Some(Permission::MarkReady),
        // A refusal of the merge itself is read by `after_refusal`.
        Step::ResolveThreads(_) | Step::Merge { .. } => Some(Permission::ResolveThreads),
        Step::AskForFix { .. } | Step::WakeReviewer { .. } | Step::CloseSuperseded(_) => {
            Some(Permission::CommentAndClose)
        }
        Step::WrapUp | Step::Unpause | Step::Pause(_) | Step::Assign | Step::Adopt(_) | Step::Ask(_) => None,
    }
}

fn is_about_workflows(refusal: &Error) -> bool {
    let said = refusal.what_github_said().to_lowercase();
    said.contains("refusing to allow") && said.contains("workflow")
}

fn after_refusal(refusal: Error, sha: &CommitSha, overdue: bool) -> Result<Decision> {
    let says = |words| refusal.what_github_said().to_lowercase().contains(words);
    Ok(match refusal.status {
        _ if is_about_workflows(&refusal) => Decision::ask(State::NeedsHuman, Need::Grant(Permission::MergeWorkflows)),
        Some(409) => Decision::wait(State::Merging, "a push came before the merge, so it is checked again"),
        Some(405) if says("rule violation") || says("protected branch") => Decision::pause(PauseCause::MergeRules),
        Some(405) if says("not allowed") => Decision::ask(State::NeedsHuman, Need::MergeRefused),
        Some(405) if overdue => Decision::ask(State::NeedsHuman, Need::StuckMerge(sha.clone())),
        Some(405) => Decision::wait(State::Merging, "GitHub refused for now, as it does just after the base moves"),
        Some(403 | 404 | 422) => Decision::ask(State::NeedsHuman, Need::MergeRefused),
        _ => return Err(refusal),
    })
}
