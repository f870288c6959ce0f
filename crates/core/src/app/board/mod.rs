//! The dashboard's tab. What it reads of the forge is kept in this process and shared by every open tab. What only this
//! machine knows, such as a runner's step, is added to each answer.

mod issue;
mod refresh;

use jiff::Timestamp;
use rules::board::Window;
use rules::board::queue_state::{self, Driver, Explained, QueueFacts, QueueState};
use rules::model::{Repo, ShownBill};
use rules::runner::status::Holdup;
use rules::settings::{Queue, WorkerKind};
use rules::{text, window};
use serde::Serialize;

pub use self::issue::{issue, transcript};
use self::refresh::Snapshot;
use super::cron::Cron;
use super::runner::{self, RunnerStatus};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::views::board::{Card, Picture};

/// The answer that the board's page draws.
#[derive(Serialize)]
pub struct Board {
    pub now: Timestamp,
    /// When the forge last answered.
    pub read_at: Timestamp,
    /// Why the latest read of the forge failed, if the picture is from an earlier one.
    pub failure: Option<Error>,
    pub queues: Vec<QueueLine>,
    #[serde(flatten)]
    pub picture: Picture,
}

/// One queue's row on the board.
#[derive(Serialize)]
pub struct QueueLine {
    pub name: String,
    pub repo: Repo,
    pub url: String,
    pub worker: &'static str,
    /// The labels that put an issue into it.
    pub labels: Vec<String>,
    #[serde(flatten)]
    pub state: Explained,
    /// A sentence for each reason why none of its ready issues starts.
    pub holdups: Vec<String>,
    /// The spend of the last 24 hours, unless the forge refuses to show the repository.
    pub today: Option<Today>,
}

/// What a queue has spent in the last 24 hours, and its daily budget.
#[derive(Serialize)]
pub struct Today {
    #[serde(flatten)]
    pub used: ShownBill,
    /// The budget, which all queues of the repository share.
    pub budget: Option<super::DailyBudget>,
}

/// Whether a request may wait for the forge to be read again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Haste {
    /// Answer with any cached picture, however old, as for a page's first request.
    DrawAtOnce,
    RefreshIfDue,
}

/// The board of one queue, or of all, with at most `cards` in each column.
pub async fn overview(env: &Env<'_>, queue: Option<&str>, window: Window, cards: usize, haste: Haste) -> Result<Board> {
    let settings = env.settings()?;
    let only = queue.map(|name| settings.queue(Some(name))).transpose()?;
    let runner = runner::status(env)?;
    let latest = refresh::latest(env, &runner.local, haste).await?;
    let snapshot = latest.snapshot;

    let cron = Cron::ask(env)?;
    let mut queues = Vec::new();
    for queue in &settings.queues {
        queues.push(queue_line(env, queue, &snapshot, &runner, driver_of(queue, &runner, &cron))?);
    }
    let mut picture = snapshot.picture(only, window).first_cards(cards);
    for card in picture.working.cards.iter_mut().chain(&mut picture.checks.cards) {
        add_step(card, &runner);
    }
    Ok(Board { now: env.now(), read_at: snapshot.read_at, failure: latest.failure, queues, picture })
}

/// Sets the card's step, if this machine's runner is working on its issue.
fn add_step(card: &mut Card, runner: &RunnerStatus) {
    for agent in &runner.status.agents {
        if agent.repo == card.item.repo && agent.issue_number == card.item.issue_number {
            card.step = Some(agent.step.clone());
        }
    }
}

/// The state of the runner or the cron job that drives the queue on this machine.
fn driver_of(queue: &Queue, runner: &RunnerStatus, cron: &Cron) -> Driver {
    match cron.job_of(queue) {
        _ if queue.worker == WorkerKind::Runner && runner.stuck => Driver::Stuck,
        _ if queue.worker == WorkerKind::Runner && runner.serves(queue) => Driver::Running,
        None => Driver::Missing,
        Some(job) if !job.enabled => Driver::Paused,
        Some(_) if !cron.has_gateway() => Driver::NoGateway,
        Some(_) if queue.worker == WorkerKind::Runner => Driver::Missing,
        Some(_) => Driver::Running,
    }
}

fn queue_line(
    env: &Env<'_>,
    queue: &Queue,
    snapshot: &Snapshot,
    runner: &RunnerStatus,
    driver: Driver,
) -> Result<QueueLine> {
    let today = &snapshot.picture(Some(queue), Window::Day).figures;
    let budget = today.daily_budgets.first().cloned();
    let rest = match budget.as_ref().and_then(|budget| budget.resumes_at) {
        Some(time) => Some(format!("The daily budget is used up. Work resumes at {}.", window::shown(time))),
        // A runner's rest ends with the runner.
        None if driver != Driver::Running => None,
        None => super::report::rests(env, runner, queue)?
            .first()
            .map(|why| text::line(&format!("On this machine: {why}"), 600)),
    };
    let counts = today.counts.get(&queue.name).copied().unwrap_or_default();
    let holdups: Vec<_> = runner.holdups(queue, counts).iter().map(Holdup::sentence).collect();
    let facts = QueueFacts { worker: queue.worker, driver, rest, counts, holdups: &holdups };
    let (state, today) = match snapshot.refusals.get(queue.repo.as_str()) {
        Some(refusal) => (Explained { state: QueueState::Stopped, why: text::line(&refusal.explained(), 600) }, None),
        None => (queue_state::judge(&facts), Some(Today { used: today.used, budget })),
    };
    Ok(QueueLine {
        name: queue.name.clone(),
        repo: queue.repo.clone(),
        url: env.settings()?.site.link_to_issues(&queue.repo),
        worker: queue.worker.name(),
        labels: queue.filter.labels.iter().map(|label| text::line(label.as_str(), 60)).collect(),
        state,
        holdups,
        today,
    })
}
