//! What a decision is made of.

use super::history::IssueHistory;
use super::persons_task::PersonsTask;
use super::wording;
use crate::change::Refusal;
use crate::gate::{AfterRefusal, FixCause, MergePermit, Need, Permission, Phase, Preparation, Wait, after_refusal};
use crate::model::{CommitSha, PauseCause, PullNumber};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Merged,
    Paused,
    Queued,
    Fixing,
    Working,
    NeedsHuman,
    WaitingCi,
    NeedsReview,
    Merging,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Merged => "merged",
            Self::Paused => "paused",
            Self::Queued => "queued",
            Self::Fixing => "fixing",
            Self::Working => "working",
            Self::NeedsHuman => "needs_human",
            Self::WaitingCi => "waiting_ci",
            Self::NeedsReview => "needs_review",
            Self::Merging => "merging",
        }
    }
}

impl From<Phase> for State {
    fn from(phase: Phase) -> Self {
        match phase {
            Phase::Work => Self::Working,
            Phase::Ci => Self::WaitingCi,
            Phase::Review => Self::NeedsReview,
            Phase::Merge => Self::Merging,
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Close the issue, clear our labels, and say so.
    WrapUp,
    Unpause,
    Pause(PauseCause),
    /// Unassign Copilot first, if it is assigned.
    Assign,
    Adopt(PullNumber),
    Ask(PersonsTask),
    AskForFix {
        sha: CommitSha,
        cause: FixCause,
        round: u32,
    },
    CloseSuperseded(PullNumber),
    Prepare(Preparation),
    WakeReviewer {
        sha: CommitSha,
        wake: usize,
    },
    Merge(MergePermit),
}

impl Step {
    pub fn name(&self) -> &'static str {
        match self {
            Self::WrapUp => "wrap_up",
            Self::Unpause => "unpause",
            Self::Pause(_) => "pause",
            Self::Assign => "assign",
            Self::Adopt(_) => "adopt",
            Self::Ask(_) => "ask_human",
            Self::AskForFix { .. } => "ask_fix",
            Self::CloseSuperseded(_) => "close_superseded",
            Self::Prepare(Preparation::MarkReady) => "mark_ready",
            Self::Prepare(Preparation::UpdateBranch { .. }) => "update_branch",
            Self::WakeReviewer { .. } => "review",
            Self::Prepare(Preparation::ResolveThreads(_)) => "resolve_threads",
            Self::Prepare(Preparation::LeaveMergeQueue) => "leave_merge_queue",
            Self::Merge(_) => "merge",
        }
    }

    /// What the token lacks if GitHub forbids this step. `None` for a step on the issue, where no comment could say so.
    pub fn permission(&self) -> Option<Permission> {
        match self {
            Self::Prepare(preparation) => Some(preparation.permission()),
            // A refusal of the merge itself is an outcome, so this can only be of the threads before it.
            Self::Merge(_) => Some(Permission::ResolveThreads),
            Self::AskForFix { .. } | Self::WakeReviewer { .. } | Self::CloseSuperseded(_) => {
                Some(Permission::CommentAndClose)
            }
            Self::WrapUp | Self::Unpause | Self::Pause(_) | Self::Assign | Self::Adopt(_) | Self::Ask(_) => None,
        }
    }
}

#[derive(Debug)]
pub struct Decision {
    pub state: State,
    pub pr: Option<PullNumber>,
    pub step: Option<Step>,
    /// Our own wording and numbers alone: it may be put into a prompt.
    pub reason: String,
    pub obstacle: Option<Obstacle>,
}

/// What keeps an issue from going on by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Person,
    /// A person's to mend too, and it stops the whole queue.
    NoCopilot,
    /// Copilot's account failed it. No other issue is given work until this one has started.
    NoCredits,
    /// Somebody else has it, or it waits for other issues.
    NotFree,
}

impl Obstacle {
    pub fn needs_person(self) -> bool {
        self != Self::NotFree
    }
}

impl Decision {
    pub fn wait(state: State, reason: impl Into<String>) -> Self {
        let obstacle = if state == State::Paused { Some(Obstacle::Person) } else { None };
        Self { state, pr: None, step: None, reason: reason.into(), obstacle }
    }

    pub fn then(self, step: Step) -> Self {
        Self { step: Some(step), ..self }
    }

    pub fn about(self, pr: Option<PullNumber>) -> Self {
        Self { pr, ..self }
    }

    pub fn ask(task: impl Into<PersonsTask>) -> Self {
        let task = task.into();
        let state = match task {
            PersonsTask::Gate(Need::Approval(_) | Need::RequiredReview) => State::NeedsReview,
            _ => State::NeedsHuman,
        };
        let obstacle = match task {
            PersonsTask::EnableCopilot => Obstacle::NoCopilot,
            PersonsTask::BuyCredits => Obstacle::NoCredits,
            _ => Obstacle::Person,
        };
        Self::wait(state, task.text().problem).then(Step::Ask(task)).because_of(obstacle)
    }

    pub fn gate_waits(wait: Wait) -> Self {
        Self::wait(wait.phase().into(), wait.reason())
    }

    /// When GitHub refuses a merge that the gate allowed.
    pub fn after_refused_merge(permit: &MergePermit, refusal: Refusal) -> Self {
        match after_refusal(permit, refusal) {
            AfterRefusal::Wait(wait) => Self::gate_waits(wait),
            AfterRefusal::Ask(need) => Self::ask(need),
            // GitHub says beforehand that a branch is behind, so the next tick updates it.
            AfterRefusal::Prepare(_) => Self::gate_waits(Wait::RefusedForNow),
            AfterRefusal::Pause => Self::pause(PauseCause::MergeRules),
        }
    }

    /// When GitHub will not give Copilot an issue that is in `state`.
    pub fn after_refused_assignment(state: State, refusal: Refusal) -> Self {
        match refusal {
            Refusal::NoCredits => Self::ask(PersonsTask::BuyCredits),
            _ => Self { state, ..Self::ask(PersonsTask::EnableCopilot) },
        }
    }

    pub fn because_of(self, obstacle: Obstacle) -> Self {
        Self { obstacle: Some(obstacle), ..self }
    }

    /// Drops a question that a person has been asked already.
    pub fn asking_once(mut self, history: &IssueHistory) -> Self {
        if let Some(Step::Ask(task)) = &self.step
            && history.has(&task.mark(self.pr))
        {
            self.step = None;
        }
        self
    }

    pub fn pause(cause: PauseCause) -> Self {
        Self::wait(State::Paused, wording::pause_reason(cause)).then(Step::Pause(cause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn a_person_is_asked_each_question_once() {
        let approval = |sha| PersonsTask::Gate(Need::Approval(sha));
        for (name, asked, asked_about, task, is_asked) in [
            ("the same", approval(head()), 9, approval(head()), false),
            ("a new commit", approval(older()), 9, approval(head()), true),
            ("a new pull request", approval(head()), 8, approval(head()), true),
            ("another question", PersonsTask::ChoosePull, 9, approval(head()), true),
            ("credits, with a new draft", PersonsTask::BuyCredits, 8, PersonsTask::BuyCredits, false),
        ] {
            let history = issue_history(&[said(0, "me", Marker::Pipeline(asked.mark(Some(PullNumber(asked_about)))))]);
            assert_eq!(Decision::ask(task).about(Some(PR)).asking_once(&history).step.is_some(), is_asked, "{name}");
        }
    }

    #[test]
    fn only_a_step_on_a_pull_request_names_a_missing_permission() {
        for (step, expected) in [
            (Step::Prepare(Preparation::MarkReady), Some(Permission::MarkReady)),
            (Step::Prepare(Preparation::UpdateBranch { from: head() }), Some(Permission::UpdateBranch)),
            (Step::Merge(Gate::ready().permit()), Some(Permission::ResolveThreads)),
            (Step::CloseSuperseded(PR), Some(Permission::CommentAndClose)),
            (Step::WrapUp, None),
            (Step::Pause(PauseCause::Attempts), None),
        ] {
            assert_eq!(step.permission(), expected, "{step:?}");
        }
    }

    #[test]
    fn a_refused_merge_is_never_followed_by_another_in_the_same_tick() {
        for (refusal, expected) in [
            (Refusal::HeadMoved, None),
            (Refusal::NotYet, None),
            (Refusal::BranchRules, Some(Step::Pause(PauseCause::MergeRules))),
            (Refusal::NotAllowed, Some(Step::Ask(Need::MergeRefused.into()))),
        ] {
            assert_eq!(Decision::after_refused_merge(&Gate::ready().permit(), refusal).step, expected, "{refusal:?}");
        }
    }

    #[test]
    fn a_question_or_a_refusal_sets_the_state_and_the_obstacle() {
        let refused = |refusal| Decision::after_refused_assignment(State::Queued, refusal);
        for (name, decision, state, obstacle) in [
            ("an approval", Decision::ask(Need::Approval(head())), State::NeedsReview, Obstacle::Person),
            ("a required review", Decision::ask(Need::RequiredReview), State::NeedsReview, Obstacle::Person),
            ("a silent agent", Decision::ask(Need::AgentSilent(head())), State::NeedsHuman, Obstacle::Person),
            ("a pause", Decision::pause(PauseCause::Attempts), State::Paused, Obstacle::Person),
            ("no credits", refused(Refusal::NoCredits), State::NeedsHuman, Obstacle::NoCredits),
            ("no Copilot", refused(Refusal::NotAllowed), State::Queued, Obstacle::NoCopilot),
        ] {
            assert_eq!((decision.state, decision.obstacle), (state, Some(obstacle)), "{name}");
        }
    }
}
