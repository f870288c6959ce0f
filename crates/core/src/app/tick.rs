//! One step of a queue, and the report on it.
//!
//! Hermes scans a script's output and puts it into the prompt, so all of the report is numbers and our own wording.

use rules::copilot::{Decision, Step};
use rules::model::{Caller, ForgeKind, IssueNumber, PullNumber, Repo};
use rules::pick::skip::Skip;
use rules::settings::{Queue, WorkerKind};
use serde::Serialize;
use serde_json::json;

use crate::engine::{ForgeSession, Mode};
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::forge::Patience;
use crate::workers::copilot::{Handled, Pipeline, Ticked};
use crate::workers::hermes::{HermesWorker, NextTask, Task};

pub(super) const STAY_ASLEEP: &str = r#"{"wakeAgent": false}"#;
/// Of the issues that only wait their turn, a tick's text names this many.
const QUEUED_SHOWN: usize = 5;

#[derive(Serialize)]
pub struct TickReport {
    queue: String,
    repo: Repo,
    #[serde(skip)]
    forge: ForgeKind,
    issues: Vec<Line>,
    #[serde(rename = "wakeAgent")]
    pub wake_agent: bool,
    /// Why no run may start.
    #[serde(skip_serializing_if = "Option::is_none")]
    rest: Option<String>,
    /// What the agent is woken to do.
    #[serde(skip)]
    orders: Vec<String>,
    /// The worst thing that kept an issue from being read or moved. The other issues went on.
    #[serde(skip)]
    pub failure: Option<Error>,
    #[serde(skip)]
    unreadable: Vec<IssueNumber>,
    /// Some issue of the queue's repository keeps failing.
    #[serde(skip)]
    pub has_setback: bool,
}

/// One issue in a tick's report.
#[derive(Serialize)]
struct Line {
    pub number: IssueNumber,
    pub state: &'static str,
    pub pr: Option<PullNumber>,
    pub action: Option<&'static str>,
    pub reason: String,
}

impl Line {
    fn new(number: IssueNumber, state: &'static str, reason: impl Into<String>) -> Self {
        Self { number, state, pr: None, action: None, reason: reason.into() }
    }

    pub fn unreadable(number: IssueNumber) -> Self {
        Self::new(number, "unknown", Skip::Unreadable.to_string())
    }

    pub fn of(handled: &Handled) -> Self {
        match &handled.decision {
            Ok(Decision { state, pr, step, reason, .. }) => Self {
                pr: *pr,
                action: step.as_ref().map(Step::name),
                ..Self::new(handled.number, state.name(), reason)
            },
            Err(error) => {
                let reason = format!("this tick failed on it, with the error {}", json!(error.code));
                Self::new(handled.number, "unknown", reason)
            }
        }
    }

    fn text(&self) -> String {
        let pr = self.pr.map(|pr| format!(", pull request {pr}")).unwrap_or_default();
        let action = self.action.map(|action| format!(" [{action}]")).unwrap_or_default();
        format!("Issue {}{pr}: {}: {}{action}", self.number, self.state, self.reason)
    }
}

pub async fn run(env: &Env<'_>, queue: &Queue, caller: &Caller, mode: Mode) -> Result<TickReport> {
    let session = ForgeSession::open(env, Patience::Tool)?;
    let mut report = TickReport {
        queue: queue.name.clone(),
        repo: queue.repo.clone(),
        forge: env.forge_name(),
        issues: Vec::new(),
        wake_agent: false,
        rest: None,
        orders: Vec::new(),
        failure: None,
        unreadable: Vec::new(),
        has_setback: false,
    };
    match (queue.worker, mode) {
        (WorkerKind::Hermes, _) => report.add_task(HermesWorker::new(&session, caller).next_task(queue, mode).await?),
        (WorkerKind::Runner, _) => {
            let problem = format!("the queue {} is worked by the runner, which takes no ticks", queue.name);
            return Err(Error::new(Code::InvalidArgument, problem).hint("Run `hermes issues run --once`."));
        }
        (WorkerKind::Copilot, Mode::DryRun) => report.add_issues(Pipeline::new(&session, queue)?.dry_run().await?),
        (WorkerKind::Copilot, Mode::Act) => {
            let ticked = Pipeline::new(&session, queue)?.tick(session.outbox(caller)).await?;
            report.add_orders_for(&ticked, queue);
            report.add_issues(ticked);
        }
    }
    for (issue, setback) in env.read(|tx| tx.setbacks())? {
        if issue.repo != queue.repo {
            continue;
        }
        report.add_setback(issue.number);
        if matches!(caller, Caller::Job(_)) && setback.has_lasted() && !setback.was_told {
            report.order_telling_of_setback(issue.number);
            env.write(|tx| tx.mark_setback_told(&issue))?;
        }
    }
    report.wake_agent = !report.orders.is_empty();
    Ok(report)
}

impl TickReport {
    fn add_task(&mut self, next: NextTask) {
        match next.task {
            Some(Task::Resume(number)) => {
                let line = Line::new(number, "claimed", "an earlier run left it unfinished");
                self.order_claim(Line { action: Some("resume"), ..line });
            }
            Some(Task::Claim(number)) => {
                self.order_claim(Line { action: Some("claim"), ..Line::new(number, "queued", "next in the queue") });
            }
            Some(Task::TryAgain(number)) => {
                let line = Line::new(number, "queued", "it failed before, and is tried again");
                self.issues.push(Line { action: Some("claim"), ..line });
                self.orders.push(format!("Call issue_claim with {}.", json!({"queue": self.queue})));
            }
            None => {}
        }
        self.add_unreadable(next.unreadable);
        self.rest = next.rest;
    }

    fn add_setback(&mut self, number: IssueNumber) {
        self.has_setback = true;
        if self.issues.iter().all(|line| line.number != number) {
            self.issues.push(Line::new(number, Skip::Failing.code(), Skip::Failing.to_string()));
        }
    }

    fn order_telling_of_setback(&mut self, number: IssueNumber) {
        self.orders.push(format!(
            "Tell the user that {} has been failing on issue {number} of {} for over a day, that the other issues go \
             on, and that `hermes issues doctor` shows why.",
            self.forge, self.repo
        ));
    }

    fn order_claim(&mut self, line: Line) {
        let by_number = json!({"issue_number": line.number, "queue": self.queue});
        self.orders.push(format!("Call issue_claim with {by_number}."));
        self.orders.push(format!("If that is refused, call issue_claim with {}.", json!({"queue": self.queue})));
        self.issues.push(line);
    }

    /// Reviews come first, then news. The model passes that on only if the queue has nowhere else to send it.
    fn add_orders_for(&mut self, ticked: &Ticked, queue: &Queue) {
        let mut news = Vec::new();
        for Handled { number, decision, .. } in &ticked.issues {
            let Ok(Decision { step: Some(step), .. }) = decision else { continue };
            match step {
                Step::WakeReviewer { .. } => {
                    let arguments = json!({"issue_number": number, "action": "show", "queue": self.queue});
                    self.orders.push(format!("Call issue_review with {arguments}."));
                }
                Step::WrapUp | Step::Pause(_) | Step::Ask(_) if queue.notify.is_empty() => {
                    news.push(format!("Tell the user the news about issue {number} of {}.", self.repo));
                }
                _ => {}
            }
        }
        self.orders.extend(news);
    }

    fn add_issues(&mut self, ticked: Ticked) {
        self.add_unreadable(ticked.unreadable);
        for handled in ticked.issues {
            self.issues.push(Line::of(&handled));
            if let Err(error) = handled.decision
                && self.failure.as_ref().is_none_or(|earlier| earlier.code.is_transient())
            {
                self.failure = Some(error);
            }
        }
    }

    fn add_unreadable(&mut self, numbers: Vec<IssueNumber>) {
        self.issues.extend(numbers.iter().copied().map(Line::unreadable));
        self.unreadable = numbers;
    }

    /// What somebody should hear of, if it goes on.
    pub fn fault(&self) -> Option<Error> {
        if self.failure.is_some() {
            return self.failure.clone();
        }
        let number = self.unreadable.first()?;
        let Self { forge, repo, .. } = self;
        let error = Error::unreadable(format!("what {forge} says about {repo}{number} cannot be read"));
        Some(error.hint(format!("The other issues go on. Look at {number} on {forge}, or take it out of the queue.")))
    }

    pub fn text(&self) -> String {
        let (queued, active): (Vec<_>, Vec<_>) =
            self.issues.iter().partition(|line| line.state == "queued" && line.action.is_none());
        let mut lines: Vec<_> = active.iter().chain(queued.iter().take(QUEUED_SHOWN)).map(|line| line.text()).collect();
        if queued.len() > QUEUED_SHOWN {
            lines.push(format!("{} more are queued.", queued.len() - QUEUED_SHOWN));
        }
        if let Some(reason) = &self.rest {
            lines.push(format!("The queue rests: {reason}"));
        } else if self.issues.is_empty() {
            lines.push(format!("Nothing to do in {}.", self.repo));
        }
        lines.extend(self.orders.iter().cloned());
        if !self.wake_agent {
            lines.push(STAY_ASLEEP.to_owned());
        }
        lines.join("\n")
    }
}
