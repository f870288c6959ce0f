//! Runs one job, and passes its reports and its result to the scheduler.

use rules::model::{IssueKey, Subject};
use rules::runner::Work;
use rules::runner::open_pull::OpenPull;
use rules::runner::scheduler::{JobEnd, JobId, JobKind, ProbePlan, Progress};
use rules::settings::Queue;
use tokio::sync::mpsc;

use super::claimed::Claimed;
use super::job::Job;
use super::machine::Machine;
use super::merge::{Merge, MergeResult};
use super::scheduling::Scheduling;
use super::stop::Stop;
use super::{probe, sweep, watch};
use crate::engine::Pick;
use crate::env::Env;

/// What a job is to do.
pub enum Task {
    /// Claim the picked issue, and do `work` on it.
    Claim {
        pick: Box<Pick>,
        work: Work,
        pull: Option<OpenPull>,
        kind: JobKind,
    },
    Merge {
        issue: IssueKey,
        pull: OpenPull,
    },
    Probe(ProbePlan),
    Sweep,
    Watch,
}

/// A job that the scheduler counts as started.
pub struct NewJob<'j> {
    pub id: JobId,
    /// It has the settings as the poll that started the job read them.
    pub env: Env<'j>,
    pub queue: Queue,
    pub task: Task,
}

impl Task {
    pub fn kind(&self) -> JobKind {
        match self {
            Self::Claim { kind, .. } => *kind,
            Self::Merge { .. } => JobKind::Merge,
            Self::Probe(plan) => JobKind::Probe(*plan),
            Self::Sweep => JobKind::Sweep,
            Self::Watch => JobKind::Watch,
        }
    }

    fn subject(&self, queue: &Queue) -> Subject {
        match self {
            Self::Claim { pick, .. } => Subject::from(&pick.thread.key),
            Self::Merge { issue, .. } => Subject::from(issue),
            Self::Probe(_) | Self::Sweep | Self::Watch => queue.subject(),
        }
    }
}

/// Runs a job to its end.
pub async fn run<'j>(scheduling: &Scheduling<'_>, machine: Machine<'j>, new: NewJob<'j>, stop: Stop) {
    let NewJob { id, env, queue, task } = new;
    let subject = task.subject(&queue);
    let (reporter, mut reports) = mpsc::unbounded_channel();
    let job = Job::new(machine, env, queue, subject, stop, reporter, scheduling.conditions());
    let pass_on = |progress: Progress| {
        let is_worth_showing = matches!(progress, Progress::Step(_) | Progress::Active);
        scheduling.update(|scheduler, now| scheduler.job_progressed(id, progress, now));
        if is_worth_showing {
            scheduling.publish_status();
        }
    };
    let mut work = Box::pin(do_task(scheduling, id, &job, task));
    let end = loop {
        tokio::select! {
            biased;
            Some(progress) = reports.recv() => pass_on(progress),
            end = &mut work => break end,
        }
    };
    while let Ok(progress) = reports.try_recv() {
        pass_on(progress);
    }
    scheduling.update(|scheduler, now| scheduler.job_ended(id, end, now));
    scheduling.publish_status();
}

async fn do_task(scheduling: &Scheduling<'_>, id: JobId, job: &Job<'_>, task: Task) -> JobEnd {
    let (pick, work, pull) = match task {
        Task::Probe(plan) => return JobEnd::Probe(Box::pin(probe::run(job, plan)).await),
        Task::Sweep => return Box::pin(sweep::run(job)).await,
        Task::Watch => return Box::pin(watch::run(job)).await,
        Task::Merge { issue, pull } => match Box::pin(Merge { job, issue: &issue, pull: &pull }.run()).await {
            MergeResult::Ended(end) => return JobEnd::Merge(end),
            MergeResult::NeedsClaim(pick, work) => (pick, work, Some(pull)),
        },
        Task::Claim { pick, work, pull, .. } => (pick, work, pull),
    };
    let claimed = match Box::pin(Claimed::win(job, *pick, &work, pull)).await {
        Ok(claimed) => claimed,
        Err(end) => return JobEnd::Claim(end),
    };
    let work_end = Box::pin(claimed.work()).await;
    // The scheduler judges before the handoff, since the comment depends on what other jobs have met.
    let (outcome, novelty) = scheduling.update(|scheduler, now| scheduler.work_ended(id, work_end, now));
    JobEnd::Claim(Box::pin(claimed.leave(outcome, novelty)).await)
}
