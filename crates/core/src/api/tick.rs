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
use crate::names::{IssueNumber, Repo};
use crate::queue::{Runner, Task, Worker};
use crate::settings::{Queue, Settings};

const STAY_ASLEEP: &str = r#"{"wakeAgent": false}"#;

#[derive(Serialize)]
pub struct Tick {
    queue: String,
    repo: Repo,
    issues: Vec<Line>,
    #[serde(rename = "wakeAgent")]
    wake_agent: bool,
    #[serde(skip)]
    orders: Vec<String>,
}

#[derive(Serialize)]
struct Line {
    number: IssueNumber,
    state: &'static str,
    pr: Option<IssueNumber>,
    action: Option<&'static str>,
    reason: String,
}

pub async fn run(env: &Env<'_>, settings: &Settings, queue: &Queue, runner: &Runner) -> Result<Tick> {
    let worker = Worker::new(env, settings, Patience::Tool)?;
    let (mut issues, mut orders) = (Vec::new(), Vec::new());
    if let Some(task) = worker.next_task(queue, runner).await? {
        let (number, state, action, reason) = match task {
            Task::Resume(number) => (number, "claimed", "resume", "an earlier run left it unfinished"),
            Task::Claim(number) => (number, "queued", "claim", "next in the queue"),
        };
        issues.push(Line { number, state, pr: None, action: Some(action), reason: reason.into() });
        orders.push(format!("Call issue_claim with {}.", json!({"issue_number": number, "queue": queue.name})));
        orders.push(format!("If that is refused, call issue_claim with {}.", json!({"queue": queue.name})));
    }
    Ok(Tick { queue: queue.name.clone(), repo: queue.repo.clone(), issues, wake_agent: !orders.is_empty(), orders })
}

impl Tick {
    pub fn text(&self) -> String {
        let lines = self.issues.iter().map(|line| {
            let pr = line.pr.map(|pr| format!(", pull request {pr}")).unwrap_or_default();
            let action = line.action.map(|action| format!(" [{action}]")).unwrap_or_default();
            format!("Issue {}{pr}: {}: {}{action}", line.number, line.state, line.reason)
        });
        let idle = self.issues.is_empty().then(|| format!("Nothing to do in {}.", self.repo));
        let gate = (!self.wake_agent).then(|| STAY_ASLEEP.to_owned());
        lines.chain(idle).chain(self.orders.iter().cloned()).chain(gate).collect::<Vec<_>>().join("\n")
    }
}

/// The shim wakes the model once for each distinct `lasting` error, as it must for a missing library too.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Launched {
    Output(String),
    Passing(Error),
    Lasting(Error),
}

pub async fn launch(env: &Env<'_>, queue: &str) -> Launched {
    let ticked = async {
        let settings = settings(env)?;
        let queue = settings.queue(Some(queue))?;
        let runner = Cron::ask(env)?.job_of(queue).map_or(Runner::Person, |job| Runner::Job(job.id.clone()));
        run(env, &settings, queue, &runner).await
    };
    match ticked.await {
        Ok(tick) => Launched::Output(tick.text()),
        Err(error) if error.code.is_passing() => Launched::Passing(error),
        Err(error) => Launched::Lasting(error),
    }
}
