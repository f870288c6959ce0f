//! What CI has reported on a commit.

use serde::{Deserialize, Serialize};

/// `None` is a list that the token may not read, which is never the same as an empty one.
#[derive(Clone, Debug, Default)]
pub struct Reports {
    pub checks: Option<Vec<CheckRun>>,
    /// The workflows' jobs, read in place of `checks` where the token may not read those.
    pub jobs: Vec<CheckRun>,
    pub runs: Option<Vec<WorkflowRun>>,
    /// The latest commit status of each name.
    pub statuses: Option<Vec<CheckResult>>,
    /// The names of the checks that a branch rule requires.
    pub required: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    /// Or neutral.
    Skipped,
    Cancelled,
    /// Or in a state that we do not know.
    Unfinished,
    Failed,
    /// A workflow that the forge holds back.
    AwaitingApproval,
    /// Another app's check that asks for something, such as a sign-off.
    WantsAction,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CheckResult {
    pub name: String,
    pub outcome: Outcome,
}

/// One run of a workflow's job, or of another app's check.
#[derive(Clone, Debug)]
pub struct CheckRun {
    /// A later one has a higher id.
    pub id: u64,
    pub name: String,
    pub outcome: Outcome,
    pub source: CheckSource,
    /// Shared with the workflow run that it is a job of.
    pub suite: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CheckSource {
    Workflow,
    App(String),
}

#[derive(Clone, Debug)]
pub struct WorkflowRun {
    /// A later one has a higher id.
    pub id: u64,
    pub name: String,
    pub workflow_id: u64,
    /// The forge's word for what started it. It only tells runs of one workflow apart.
    pub trigger: String,
    pub outcome: Outcome,
    pub is_running: bool,
    pub has_run_again: bool,
    pub suite: Option<u64>,
}

/// How much of CI the token may read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CiAccess {
    Everything,
    WorkflowsAndStatuses,
    TooLittle,
}

/// What a check that failed says about itself. All of it is foreign text, of any length.
#[derive(Clone, Debug, Default)]
pub struct CheckFailure {
    pub name: String,
    /// A status's description, or the title of an app's output.
    pub description: String,
    pub summary: String,
    pub text: String,
    /// For a workflow's job.
    pub log: Option<LogId>,
}

/// Where the forge has a job's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LogId {
    /// Only on a forge that needs it to find the job.
    pub run: Option<u64>,
    pub job: u64,
}
