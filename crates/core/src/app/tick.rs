//! One step of a queue.
//!
//! Hermes scans a script's output and puts it into the prompt, so all of it is numbers and our own wording.

use rules::model::{Caller, IssueNumber, Repo};
use rules::settings::{Queue, Settings, WorkerKind};
use serde::Serialize;
use serde_json::json;

use crate::engine::Worker;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::forge::Patience;
use crate::workers::copilot::{Line, Mode, Pipeline};
use crate::workers::hermes::unattended::{Runner, Task};

const STAY_ASLEEP: &str = r#"{"wakeAgent": false}"#;

/// Of the issues that only wait their turn, a tick's text names this many.
const QUEUED_SHOWN: usize = 5;

#[derive(Serialize)]
pub struct Tick {
    queue: String,
    repo: Repo,
    issues: Vec<Line>,
    #[serde(rename = "wakeAgent")]
    pub wake_agent: bool,
    /// What the agent is woken to do.
    #[serde(skip)]
    orders: Vec<String>,
    /// On one issue; the others went on.
    #[serde(skip)]
    pub failure: Option<Error>,
    #[serde(skip)]
    pub unreadable: Vec<IssueNumber>,
}

pub async fn run(env: &Env<'_>, settings: &Settings, queue: &Queue, runner: &Runner) -> Result<Tick> {
    let worker = &Worker::new(env, settings, Patience::Tool)?;
    let mut tick = Tick {
        queue: queue.name.clone(),
        repo: queue.repo.clone(),
        issues: Vec::new(),
        wake_agent: false,
        orders: Vec::new(),
        failure: None,
        unreadable: Vec::new(),
    };
    match queue.worker {
        WorkerKind::Hermes => {
            let next = worker
                .next_task(
                    &match runner {
                        Runner::Job(job) => Caller::Job(job.clone()),
                        _ => Caller::Person,
                    },
                    queue,
                    runner,
                )
                .await?;
            (tick.issues, tick.orders) = next.task.map(|task| describe(task, queue)).unwrap_or_default();
            tick.issues.extend(next.unreadable.iter().copied().map(Line::unreadable));
            tick.unreadable = next.unreadable;
        }
        WorkerKind::Copilot => {
            let mode = if matches!(runner, Runner::Onlooker) { Mode::StateOnly } else { Mode::Act };
            let ticked = Pipeline { worker, queue }.tick(mode).await?;
            for number in ticked.to_review {
                let arguments = json!({"issue_number": number, "action": "show", "queue": queue.name});
                tick.orders.push(format!("Call issue_review with {arguments}."));
            }
            for number in ticked.news {
                tick.orders.push(format!("Tell the user the news about issue {number} of {}.", queue.repo));
            }
            tick.issues = ticked.lines;
            tick.failure = ticked.failure;
            tick.unreadable = ticked.unreadable;
        }
    }
    tick.wake_agent = !tick.orders.is_empty();
    Ok(tick)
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
    /// What somebody should hear of, if it goes on.
    pub fn fault(&self) -> Option<Error> {
        if self.failure.is_some() {
            return self.failure.clone();
        }
        let number = self.unreadable.first()?;
        let error = Error::unreadable(format!("what GitHub says about {}{number} cannot be read", self.repo));
        Some(error.hint(format!("The other issues go on. Look at {number} on GitHub, or take it out of the queue.")))
    }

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
