//! One step of a queue, and what the cron job's launcher makes of it.
//!
//! Hermes scans a script's output and puts it into the prompt, so all of it is numbers and our own wording.

use serde::Serialize;
use serde_json::json;

use super::cron::Cron;
use super::settings;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::github::Patience;
use crate::names::Repo;
use crate::pipeline::{Line, Mode, Pipeline, Ticked};
use crate::queue::{Runner, Task, Worker};
use crate::settings::{Queue, Settings, WorkerKind};

const STAY_ASLEEP: &str = r#"{"wakeAgent": false}"#;

/// Of the issues that only wait their turn, a tick's text names this many.
const QUEUED_SHOWN: usize = 5;

#[derive(Serialize)]
pub struct Tick {
    queue: String,
    repo: Repo,
    issues: Vec<Line>,
    #[serde(rename = "wakeAgent")]
    wake_agent: bool,
    /// What the agent is woken to do.
    #[serde(skip)]
    orders: Vec<String>,
    /// On one issue; the others went on.
    #[serde(skip)]
    pub failure: Option<Error>,
}

pub async fn run(env: &Env<'_>, settings: &Settings, queue: &Queue, runner: &Runner) -> Result<Tick> {
    let worker = &Worker::new(env, settings, Patience::Tool)?;
    let (issues, orders, failure) = match queue.worker {
        WorkerKind::Hermes => {
            let (issues, orders) =
                worker.next_task(queue, runner).await?.map(|task| describe(task, queue)).unwrap_or_default();
            (issues, orders, None)
        }
        WorkerKind::Copilot => {
            let mode = if matches!(runner, Runner::Onlooker) { Mode::StateOnly } else { Mode::Act };
            let Ticked { lines, to_review, news, failure, .. } = Pipeline { worker, queue }.tick(mode).await?;
            let show = |number| json!({"issue_number": number, "action": "show", "queue": queue.name});
            let reviews = to_review.into_iter().map(|number| format!("Call issue_review with {}.", show(number)));
            let news = news
                .into_iter()
                .map(|number| format!("Tell the user the news about issue {number} of {}.", queue.repo));
            (lines, reviews.chain(news).collect(), failure)
        }
    };
    Ok(Tick {
        queue: queue.name.clone(),
        repo: queue.repo.clone(),
        issues,
        wake_agent: !orders.is_empty(),
        orders,
        failure,
    })
}

fn describe(task: Task, queue: &Queue) -> (Vec<Line>, Vec<String>) {
    let (number, state, action, reason) = match task {
        Task::Resume(number) => (number, "claimed", "resume", "an earlier run left it unfinished"),
        Task::Claim(number) => (number, "queued", "claim", "next in the queue"),
    };
    let line = Line { action: Some(action), ..Line::new(number, state, reason) };
    let orders = vec![
        format!("Call issue_claim with {}.", json!({"issue_number": number, "queue": queue.name})),
        format!("If that is refused, call issue_claim with {}.", json!({"queue": queue.name})),
    ];
    (vec![line], orders)
}

impl Tick {
    pub fn text(&self) -> String {
        let (queued, active): (Vec<_>, Vec<_>) =
            self.issues.iter().partition(|line| line.state == "queued" && line.action.is_none());
        let lines = active.iter().chain(queued.iter().take(QUEUED_SHOWN)).map(|line| {
            let pr = line.pr.map(|pr| format!(", pull request {pr}")).unwrap_or_default();
            let action = line.action.map(|action| format!(" [{action}]")).unwrap_or_default();
            format!("Issue {}{pr}: {}: {}{action}", line.number, line.state, line.reason)
        });
        let rest = (queued.len() > QUEUED_SHOWN).then(|| format!("{} more are queued.", queued.len() - QUEUED_SHOWN));
        let idle = self.issues.is_empty().then(|| format!("Nothing to do in {}.", self.repo));
        let gate = (!self.wake_agent).then(|| STAY_ASLEEP.to_owned());
        lines.chain(rest).chain(idle).chain(self.orders.iter().cloned()).chain(gate).collect::<Vec<_>>().join("\n")
    }
}

/// With no `output`, the shim wakes the model once for each `lasting` error, as it must for a missing library too.
#[derive(Serialize)]
pub struct Launched {
    output: Option<String>,
    passing: Option<Error>,
    lasting: Option<Error>,
}

pub async fn launch(env: &Env<'_>, queue: &str) -> Launched {
    let ticked = async {
        let settings = settings(env)?;
        let queue = settings.queue(Some(queue))?;
        let runner = Cron::ask(env)?.job_of(queue).map_or(Runner::Person, |job| Runner::Job(job.id.clone()));
        run(env, &settings, queue, &runner).await
    };
    let (output, mut lasting) = match ticked.await {
        // Orders go out beside a failure: it will come again, and they will not.
        Ok(tick) => ((tick.wake_agent || tick.failure.is_none()).then(|| tick.text()), tick.failure),
        Err(error) => (None, Some(error)),
    };
    Launched { output, passing: lasting.take_if(|error| error.code.is_passing()), lasting }
}
