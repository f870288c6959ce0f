//! What a decision is made of.

use crate::model::{CommitSha, IssueNumber, PauseCause, ThreadId};

use super::history::IssueHistory;
use super::wording;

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

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Close the issue, clear our labels, and say so.
    WrapUp,
    Unpause,
    Pause(PauseCause),
    /// Unassign Copilot first, if it is assigned.
    Assign,
    Adopt(IssueNumber),
    Ask(Need),
    AskForFix {
        sha: CommitSha,
        cause: FixCause,
        round: u32,
    },
    CloseSuperseded(IssueNumber),
    MarkReady,
    UpdateBranch(CommitSha),
    WakeReviewer {
        sha: CommitSha,
        wake: usize,
    },
    ResolveThreads(Vec<ThreadId>),
    Merge {
        sha: CommitSha,
        threads: Vec<ThreadId>,
        overdue: bool,
    },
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
            Self::MarkReady => "mark_ready",
            Self::UpdateBranch(_) => "update_branch",
            Self::WakeReviewer { .. } => "review",
            Self::ResolveThreads(_) => "resolve_threads",
            Self::Merge { .. } => "merge",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum FixCause {
    Checks(Vec<String>),
    Conflict,
    /// A later session failed or stalled, so the head may be half of a change.
    Unfinished,
    /// The comment that holds them.
    Findings(String),
}

/// What only a person can do. One that names a commit is asked again for the next commit.
#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    EnableCopilot,
    BuyCredits,
    ApproveIssue,
    ApproveWorkflows(CommitSha),
    /// With the names of the checks.
    ActOnChecks(CommitSha, Vec<String>),
    ChoosePull,
    TooMuchToRead,
    ReadableCi,
    /// How many threads people have written in, so that a new one is announced.
    ResolveThread(usize),
    AnswerChangeRequest(CommitSha),
    SharedPull,
    MergeQueue,
    WrongBase,
    LeaveDraft,
    LiftHold,
    UpdateBranch,
    StuckCi(CommitSha),
    RunSkippedChecks(CommitSha),
    RunCancelledChecks(CommitSha),
    AgentSilent(CommitSha),
    Approval(CommitSha),
    ReviewLargeDiff(CommitSha),
    RequiredReview,
    StuckMerge(CommitSha),
    MergeRefused,
    Grant(Permission),
}

/// What GitHub has refused the token on a pull request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    UpdateBranch,
    MergeWorkflows,
    MarkReady,
    ResolveThreads,
    CommentAndClose,
}

#[derive(Clone, Debug)]
pub struct Decision {
    pub state: State,
    pub pr: Option<IssueNumber>,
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

impl Decision {
    pub fn wait(state: State, reason: impl Into<String>) -> Self {
        Self {
            state,
            pr: None,
            step: None,
            reason: reason.into(),
            obstacle: (state == State::Paused).then_some(Obstacle::Person),
        }
    }

    pub fn then(self, step: Step) -> Self {
        Self { step: Some(step), ..self }
    }

    pub fn ask(state: State, need: Need) -> Self {
        let obstacle = match need {
            Need::EnableCopilot => Obstacle::NoCopilot,
            Need::BuyCredits => Obstacle::NoCredits,
            _ => Obstacle::Person,
        };
        Self::wait(state, need.reason()).then(Step::Ask(need)).because_of(obstacle)
    }

    pub fn because_of(self, obstacle: Obstacle) -> Self {
        Self { obstacle: Some(obstacle), ..self }
    }

    /// Drops a question that a person has been asked already.
    pub fn asking_once(mut self, history: &IssueHistory) -> Self {
        self.step.take_if(|step| matches!(step, Step::Ask(need) if history.has(&need.mark(self.pr))));
        self
    }

    pub fn pause(cause: PauseCause) -> Self {
        Self::wait(State::Paused, wording::pause_reason(cause)).then(Step::Pause(cause))
    }
}
