//! What jobs and polls report to the scheduler, and what it asks of the runner in return.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{DayReading, ProbeEnd, ProbePlan};
use crate::budget::Limit;
use crate::model::{Bill, IssueKey, IssueNumber};
use crate::runner::Work;
use crate::runner::outcome::{Halt, Outcome};
use crate::runner::rest::{Cause, Fault, Rest};
use crate::settings::{AgentChoice, Queue};

/// Names one job for as long as it runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobId(pub(super) u64);

/// What a job does, as far as the limits on jobs are concerned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobKind {
    /// An agent works on an issue that has no pull request.
    NewIssue,
    /// An agent fixes, updates or reviews a pull request.
    Round,
    /// As `NewIssue`, for a revert or a fix of the base. Neither a red base nor `max_open_prs` holds it.
    BaseFix,
    /// As `Round`, for such a pull request.
    BaseRound,
    /// A claim that only hands in or pauses, and needs no agent.
    Handoff,
    Merge,
    /// A check that the machine is fit to work.
    Probe(ProbePlan),
    /// The removal of merged branches and old workspaces.
    Sweep,
    /// A look at the base's checks.
    Watch,
}

impl JobKind {
    /// The kind of the job that claims an issue for `work`.
    pub fn of(work: &Work) -> Self {
        match work {
            Work::Implement => Self::NewIssue,
            Work::Fix(_) | Work::Update(_) | Work::Review(_) | Work::Prove(_) => Self::Round,
            Work::DropRevert(_) | Work::HandIn | Work::Pause(_) => Self::Handoff,
        }
    }

    /// The same kind, for work that is to make the base green.
    pub fn for_base(self) -> Self {
        match self {
            Self::NewIssue => Self::BaseFix,
            Self::Round => Self::BaseRound,
            other => other,
        }
    }

    pub(super) fn opens_pull(self) -> bool {
        matches!(self, Self::NewIssue | Self::BaseFix)
    }

    pub(super) fn has_agent(self) -> bool {
        matches!(self, Self::NewIssue | Self::Round | Self::BaseFix | Self::BaseRound)
    }

    pub(super) fn is_chore(self) -> bool {
        matches!(self, Self::Probe(_) | Self::Sweep | Self::Watch)
    }
}

/// What a look at the base's checks has found.
#[derive(Clone, Debug, PartialEq)]
pub enum BaseSeen {
    Green,
    Red {
        /// What is known, for people.
        reason: String,
        /// The issue whose merge is now to be reverted.
        revert_for: Option<IssueNumber>,
    },
}

/// What a job reports while it runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// It has won the claim on its issue.
    Claimed,
    /// It has begun a step, such as `verify`.
    Step(String),
    /// Its agent or command has shown a sign of life.
    Active,
    /// Its agent has used this since the last report.
    Spent(Bill),
    /// It has read the day's total, starting at that time.
    DayRead { reading: DayReading, began_at: Timestamp },
    /// It has looked at the base's checks.
    BaseSeen(BaseSeen),
}

/// The result of the work under a claim, before the handoff.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkEnd {
    pub outcome: Outcome,
    /// The writer or the reviewer, if the work got as far as running it or its fallback.
    pub agent: Option<AgentChoice>,
    /// When the usage limit ends that has stopped the work, if that is known.
    pub resets_at: Option<Timestamp>,
    /// Why an agent's work could not be saved, and is still in its workspace.
    pub unsaved: Option<Fault>,
}

/// The result of a whole job.
#[derive(Clone, Debug, PartialEq)]
pub enum JobEnd {
    Claim(ClaimEnd),
    Merge(MergeEnd),
    Probe(ProbeEnd),
    /// It has reported what it saw, if it saw anything.
    Watch,
    /// `broken_base` is set if the sweep has checked an earlier merge, and the base fails since then.
    Sweep {
        end: SweepEnd,
        broken_base: Option<Fault>,
    },
}

/// The result of a job that claims an issue.
#[derive(Clone, Debug, PartialEq)]
pub enum ClaimEnd {
    /// Another worker has won the claim. `rivals_ahead` counts the bids that came before ours.
    LostRace { rivals_ahead: usize },
    /// The claim has ended with a pause.
    Paused,
    /// The claim has ended in any other way.
    Left,
    /// The claim could not be made, or could not be handed off.
    Failed(Halt),
}

/// The result of a job that merges a pull request.
#[derive(Clone, Debug, PartialEq)]
pub enum MergeEnd {
    /// `broken_base` is set if somebody pushed in the last moment, and the base now fails.
    Merged {
        broken_base: Option<Fault>,
    },
    /// It has joined the forge's merge queue.
    Queued,
    /// Another runner has the merge lock.
    LockTaken,
    /// It fails `verify_command` together with the base, so a fix round follows.
    FailsWithBase,
    /// The base moved during the verify, which was therefore for nothing.
    BaseMoved,
    /// Something has changed since the gate agreed, which the next poll will see.
    NotNow(&'static str),
    /// The forge's answer was lost, so the merge may yet happen.
    Unknown(String),
    /// The forge has refused, and a person has been asked about this problem.
    AskedPerson(&'static str),
    Halted(Halt),
}

/// The result of a sweep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SweepEnd {
    Done,
    /// Something is left, which does no harm until the next sweep.
    Unfinished,
}

/// How long a pull request's wait lasts, unless the forge's lists show a change before that.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Until {
    /// Its end shows in no list, so every poll reads it again.
    NextPoll,
    /// It waits for CI, so every poll reads its checks alone. At that time the wait ends, or changes its reason.
    ChecksChange(Timestamp),
    /// It will be over at that time, which is worth an early poll.
    Soon(Timestamp),
    /// It waits for a person, and is read again at that time just in case.
    Later(Timestamp),
    AgentIsFree,
    MergeIsFree,
}

/// Something that the runner must print, record or send, since a queue's rests have changed.
#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    RestBegan(Fault),
    RestEnded(Cause),
    /// Store these, so that the next runner knows them.
    SaveRests(Vec<Rest>),
}

/// An [`Effect`], with the queue that it is about.
pub type QueueEffect = (Queue, Effect);

/// The scheduler's facts that a running job must heed. A job can only read them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conditions {
    /// The daily limits that are reached, by the queue's name.
    pub daily_limits: BTreeMap<String, Limit>,
    /// The issues that have a job.
    pub busy_issues: Vec<IssueKey>,
}
