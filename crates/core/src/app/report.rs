//! `hermes issues report`, and the cron job that delivers it.

use jiff::{SignedDuration, Timestamp};
use rules::model::Repo;
use rules::runner::local::LocalFacts;
use rules::runner::rest::Cause;
use rules::settings::{Queue, WorkerKind};
use rules::text;
use rules::window::DAY;

use super::views::{pipeline_overview, repos_of};
use crate::engine::ForgeSession;
use crate::env::Env;
use crate::error::Result;
use crate::forge::Patience;
use crate::views::fleet::Fleet;
use crate::views::history::History;
use crate::views::memory::Memory;
use crate::views::report::{Report, Reporter};
use crate::views::state::StateReader;
use crate::workers::hermes::budgets::rest_for_price;

const LAST_DELIVERY: &str = "last report";
const LONGEST_GAP: SignedDuration = SignedDuration::from_hours(32 * 24);

/// Builds the report on one queue or all, from `since` on or for the last 24 hours. One repository that cannot be read
/// does not hide the others.
pub async fn report(env: &Env<'_>, queue: Option<&str>, since: Option<Timestamp>) -> Result<Report> {
    let queues = env.settings()?.named_or_all(queue)?;
    let session = ForgeSession::open(env, Patience::Tool)?;
    let mut report = Report::default();
    report.since = since.unwrap_or(env.now() - DAY);
    let runner = super::runner::status(env)?;
    for queue in &queues {
        let line = |reason| text::line(&format!("The queue {} rests on this machine: {reason}", queue.name), 600);
        report.rests.extend(rests(env, &runner, queue)?.into_iter().map(line));
    }
    for repo in repos_of(&queues) {
        match add_repo(&session, &queues, repo, &runner.local, &mut report).await {
            Ok(()) => report.repos.push(repo.clone()),
            Err(error) => report.failure = Some(error),
        }
    }
    for queue in &queues {
        let counts = report.counts.get(&queue.name).copied().unwrap_or_default();
        report.holdups.extend(runner.holdups(queue, counts));
    }
    match report.failure {
        Some(error) if report.repos.is_empty() => Err(error),
        _ => Ok(report),
    }
}

/// Builds the report that the cron job delivers. It covers 24 hours, or the time since the last report if that is
/// longer.
pub async fn scheduled(env: &Env<'_>) -> Result<Report> {
    let began_at = env.now();
    let last: Option<Timestamp> = env.read(|tx| tx.cached(LAST_DELIVERY))?;
    let report = report(env, None, last.filter(|last| *last < began_at - DAY)).await?;
    if report.failure.is_none() {
        env.write(|tx| tx.cache(LAST_DELIVERY, &began_at, tx.now + LONGEST_GAP))?;
    }
    Ok(report)
}

/// Reads the repository's history, and adds those of `queues` that belong to it to the report.
async fn add_repo(
    session: &ForgeSession<'_>,
    queues: &[&Queue],
    repo: &Repo,
    local: &LocalFacts,
    report: &mut Report,
) -> Result<()> {
    let history = History::read(session.forge(), repo, report.since).await?;
    let fleet = Fleet::new(session.settings, &history, report.since);
    let mut memory = Memory::default();
    for queue in queues.iter().filter(|queue| queue.repo == *repo) {
        add_queue(session, queue, &fleet, local, &mut memory, report).await?;
    }
    Ok(())
}

/// Adds one queue's closed issues, costs and open issues to the report.
pub(super) async fn add_queue(
    session: &ForgeSession<'_>,
    queue: &Queue,
    fleet: &Fleet<'_>,
    local: &LocalFacts,
    memory: &mut Memory,
    report: &mut Report,
) -> Result<()> {
    let reader = StateReader { lookup: session.lookup(queue), settings: session.settings, local };
    let mut reporter = Reporter { reader, fleet, memory, report };
    reporter.add_closed_issues_and_bill().await?;
    match queue.worker {
        WorkerKind::Hermes | WorkerKind::Runner => reporter.add_open_issues().await,
        WorkerKind::Copilot => {
            let overview = reporter.memory.pipeline(&queue.name, pipeline_overview(session, queue)).await?;
            reporter.add_pipeline(overview);
            Ok(())
        }
    }
}

/// Why the queue rests on this machine, which the forge does not know. The day's budget has a line of its own.
pub(super) fn rests(env: &Env<'_>, runner: &super::runner::RunnerStatus, queue: &Queue) -> Result<Vec<String>> {
    let mut reasons = Vec::new();
    for resting in &runner.status.rests {
        if resting.queue == queue.name && resting.rest.fault.cause != Cause::Day {
            reasons.push(resting.rest.fault.reason.clone());
        }
    }
    reasons.extend(env.read(|tx| rest_for_price(tx, queue))?);
    Ok(reasons)
}
