//! The runner's decisions. `docs/reference/runner.md` tells what they add up to.
//!
//! The [`scheduler`] decides what starts when. An issue with no pull request is picked like any other. [`follow`]
//! decides the next step for one that has. While an agent has the issue, [`round`] decides what follows each of its
//! runs, and [`outcome`] how the claim ends.

pub mod branches;
pub mod briefing;
pub mod build_cache;
pub mod description;
pub mod early_failures;
pub mod environment;
pub mod failed_check;
pub mod fallback;
pub mod follow;
pub mod head_log;
pub mod history;
pub mod left_out;
pub mod local;
pub mod message;
pub mod objection;
pub mod open_pull;
pub mod outcome;
pub mod poll_memory;
pub mod prompt;
pub mod reason;
pub mod repo_rules;
pub mod reset_time;
pub mod rest;
pub mod round;
pub mod scheduler;
pub mod sharing;
pub mod status;
pub mod stuck;
pub mod submodules;
#[cfg(test)]
mod tests;
pub mod wording;

use crate::conversation::hearing::Finding;
use crate::model::{CommitSha, PullNumber};

/// What the runner claims an issue for.
#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    Implement,
    Fix(FixReason),
    /// Put the pull request's change on the newest base. It needs an agent only for a conflict or a failing verify.
    Update(UpdateReason),
    Review(CommitSha),
    /// Work out the evidence for this head, which has none that counts.
    Prove(CommitSha),
    /// The base is green again, so the open revert of this pull request is closed.
    DropRevert(PullNumber),
    /// The pull request is open, and the last claim ended without saying so.
    HandIn,
    Pause(PauseReason),
}

/// Why the runner gives a pull request up to a person.
#[derive(Clone, Debug, PartialEq)]
pub enum PauseReason {
    TooManyRemarks,
    TooMuchSaid,
    TooManyConflicts,
    TooManyUpdates,
    /// `max_fix_rounds` is reached, and this is what a further round would have been for.
    FixRoundsUsedUp(FixReason),
    RulesRefuseMerge,
}

/// Why a pull request goes back to an agent.
#[derive(Clone, Debug, PartialEq)]
pub enum FixReason {
    /// Checks have failed. It holds their names.
    Checks(Vec<String>),
    /// Checks have failed in the merge queue, on a commit of its own.
    QueueChecks {
        commit: CommitSha,
        names: Vec<String>,
    },
    Conflict,
    /// It fails `verify_command` together with its base. It holds our comment, which has the end of the output.
    FailsWithBase(String),
    /// Our reviewer asks for changes. It holds that comment.
    Findings(String),
    BotFindings(Vec<Finding>),
    /// The conversation has words that no agent has heard.
    Words,
}

/// Why a pull request's branch is brought up to date.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateReason {
    /// A branch rule wants that.
    BranchRule,
    /// Its checks have failed, perhaps through a fault that the base no longer has.
    FailedChecks,
    /// Its history is not fit to merge.
    History,
}

/// What an agent is started for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AgentTask {
    Implement,
    Fix,
    Review,
}

impl AgentTask {
    /// The value of `HERMES_ISSUES_TASK`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Implement => "implement",
            Self::Fix => "fix",
            Self::Review => "review",
        }
    }
}

impl Work {
    /// The task of the agent that this work may need. Handing in and pausing need none.
    pub fn task(&self) -> Option<AgentTask> {
        match self {
            Self::Implement => Some(AgentTask::Implement),
            Self::Fix(_) | Self::Update(_) => Some(AgentTask::Fix),
            Self::Review(_) => Some(AgentTask::Review),
            Self::Prove(_) | Self::DropRevert(_) | Self::HandIn | Self::Pause(_) => None,
        }
    }
}
