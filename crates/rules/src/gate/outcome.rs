//! What the gate can answer. The worker decides how to carry it out.

use super::fix::FixCause;
use super::merge::MergePermit;
use super::need::{Need, Permission};
use crate::model::{CommitSha, ThreadId};

#[derive(Debug, PartialEq)]
pub enum GateOutcome {
    /// Not yet. What holds the pull request up may end without anybody's help.
    Wait(Wait),
    /// Only a person can clear the way.
    Ask(Need),
    /// The worker must change the pull request.
    Fix(FixCause),
    /// Wake the reviewing agent for this commit. `wake` counts from 1.
    Review {
        sha: CommitSha,
        wake: usize,
    },
    Prepare(Preparation),
    Merge(MergePermit),
}

/// A change to the pull request that has to come before its merge.
#[derive(Clone, Debug, PartialEq)]
pub enum Preparation {
    MarkReady,
    UpdateBranch { from: CommitSha },
    ResolveThreads(Vec<ThreadId>),
    LeaveMergeQueue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// The pull request changed while it was being read, is no longer open, or changes no file.
    Changed,
    UnheardWords,
    JustRetitled,
    BranchUpdate,
    JustPushed,
    JustReadied,
    UnfinishedChecks,
    CancelledCheck,
    SkippedChecks,
    NoChecks,
    UnseenCheck,
    /// A check that fails here also fails on the base.
    FailsOnBase,
    JustRerun,
    Evidence,
    AgentsVerdict,
    RedBase,
    BranchRule,
    ForgeToAgree,
    InMergeQueue,
    PushBeforeMerge,
    RefusedForNow,
}

/// How far a pull request has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Work,
    Ci,
    Review,
    Merge,
}

impl Wait {
    pub fn phase(self) -> Phase {
        match self {
            Self::Changed | Self::UnheardWords => Phase::Work,
            Self::BranchUpdate
            | Self::JustRetitled
            | Self::JustPushed
            | Self::JustReadied
            | Self::UnfinishedChecks
            | Self::CancelledCheck
            | Self::SkippedChecks
            | Self::NoChecks
            | Self::FailsOnBase
            | Self::JustRerun
            | Self::UnseenCheck => Phase::Ci,
            Self::RedBase | Self::InMergeQueue => Phase::Merge,
            Self::Evidence | Self::AgentsVerdict => Phase::Review,
            Self::BranchRule | Self::ForgeToAgree | Self::PushBeforeMerge | Self::RefusedForNow => Phase::Merge,
        }
    }

    /// Why the pull request waits, as a clause for the user.
    pub fn reason(self) -> &'static str {
        match self {
            Self::Changed => "its pull request changed while it was being read",
            Self::UnheardWords => "somebody has just written, and more may follow",
            Self::JustRetitled => "its title has just changed, and its checks may run again",
            Self::BranchUpdate => "its branch is being updated",
            Self::JustPushed => "it was pushed under a minute ago, and checks may still appear",
            Self::JustReadied => "it was marked ready a moment ago",
            Self::UnfinishedChecks => "checks are unfinished",
            Self::CancelledCheck => "a check was cancelled: run it again",
            Self::SkippedChecks => {
                "every check was skipped: to get a run, close and reopen the pull request, or push a commit"
            }
            Self::NoChecks => "there are no checks",
            Self::UnseenCheck => "a check that the token cannot read is not passing",
            Self::FailsOnBase => "a check fails that also fails on the base, so no agent is paid for it",
            Self::JustRerun => "its failed jobs are being run again",
            Self::Evidence => "its head has no evidence yet",
            Self::RedBase => "the base is red. To merge all the same, comment `/hermes merge`",
            Self::AgentsVerdict => "Hermes has not reviewed the head commit",
            Self::BranchRule => "a branch rule blocks it, such as a required check that has not reported",
            Self::ForgeToAgree => "the forge has not yet said that it can be merged",
            Self::InMergeQueue => "it is in the merge queue",
            Self::PushBeforeMerge => "a push came before the merge, so it is checked again",
            Self::RefusedForNow => "the forge refused for now, as it does just after the base moves",
        }
    }
}

impl Preparation {
    pub fn phase(&self) -> Phase {
        match self {
            Self::MarkReady | Self::UpdateBranch { .. } => Phase::Ci,
            Self::ResolveThreads(_) | Self::LeaveMergeQueue => Phase::Merge,
        }
    }

    pub fn reason(&self) -> &'static str {
        match self {
            Self::MarkReady => "it is a draft",
            Self::UpdateBranch { .. } => "it is behind its base",
            Self::ResolveThreads(_) => "open threads block it",
            Self::LeaveMergeQueue => "it must leave the merge queue",
        }
    }

    /// What the token lacks if the forge forbids this.
    pub fn permission(&self) -> Permission {
        match self {
            Self::MarkReady => Permission::MarkReady,
            Self::UpdateBranch { .. } => Permission::UpdateBranch,
            Self::ResolveThreads(_) => Permission::ResolveThreads,
            Self::LeaveMergeQueue => Permission::LeaveMergeQueue,
        }
    }
}
