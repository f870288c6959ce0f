//! `hermes issues doctor`: everything that can be checked before it goes wrong, each failure with its fix.

mod jobs;

use rules::model::{Label, Login};
use rules::settings::{self, AssigneeFilter, Queue, WorkerKind, keys};
use rules::text;
use serde::Serialize;
use serde_json::Value;

use super::cron::{Cron, Job};
use crate::api::render::{Style, Tone};
use crate::edges::Question;
use crate::engine::Worker;
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::forge::{IssueReader, Patience};
use crate::views::queue::leaseless;
use crate::workers::copilot::{Finding, Pipeline};

const LOW_QUOTA: u32 = 100;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    status: Status,
    detail: String,
    fix: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Report {
    checks: Vec<Check>,
}

pub async fn examine(env: &Env<'_>, only: Option<&str>) -> Report {
    let mut report = Report::default();
    // Read first, since they tell the database which forge is meant.
    let settings = env.settings();
    report.pass("library", format!("version {}", env!("CARGO_PKG_VERSION")));
    if let Some(unsent) =
        report.require("database", env.write(|tx| tx.check_integrity().and_then(|()| tx.open_writes())))
    {
        report.pass("database", env.store.file().display().to_string());
        let unsent = unsent.iter().filter(|write| write.done_at.is_none()).count();
        if unsent > 0 {
            report.warn(
                "database",
                format!("{} to GitHub", text::count(unsent, "unsent write")),
                "Run `hermes issues tick` to send them now.",
            );
        }
    }
    let Some(raw) = report.require("settings", env.host.ask::<Value>(&Question::Settings)) else { return report };
    for (key, meant) in settings::unknown_keys(&raw) {
        report.warn(
            "settings",
            format!("`{}` is not a setting", text::line(&key, 80)),
            format!("Did you mean `{meant}`?"),
        );
    }
    let Some(settings) = report.require("settings", settings) else { return report };
    let Some(only) = report.require("settings", only.map(|name| settings.queue(Some(name))).transpose()) else {
        return report;
    };
    let queues: Vec<_> =
        settings.queues.iter().filter(|queue| only.is_none_or(|only| only.name == queue.name)).collect();
    report.pass(
        "settings",
        queues.iter().map(|queue| format!("queue {} on {}", queue.name, queue.repo)).collect::<Vec<_>>().join(", "),
    );
    let cron = report.require("cron", Cron::inspect(env));
    if let Some(worker) = report.require("credential", Worker::new(env, settings, Patience::Tool)) {
        report.github(&worker, &queues, cron.as_ref()).await;
    }
    if let Some(cron) = &cron {
        report.hermes(cron);
        report.jobs(env, cron, settings).await;
    }
    report
}

impl Report {
    async fn github(&mut self, worker: &Worker<'_>, queues: &[&Queue], cron: Option<&Cron>) {
        let Some(me) = self.require("credential", worker.github.ask_who_i_am().await) else { return };
        self.pass("credential", format!("signed in as {me}"));
        for (place, queue) in queues.iter().enumerate() {
            let is_new_repo = queues[..place].iter().all(|earlier| earlier.repo != queue.repo);
            if is_new_repo && self.repository(worker, queue, &me).await.is_none() {
                continue;
            }
            self.labels(worker, queue, cron.and_then(|cron| cron.job_of(queue))).await;
            if queue.worker == WorkerKind::Copilot {
                self.copilot(&Pipeline { worker, queue }).await;
            }
            if matches!(&queue.filter.assignee, AssigneeFilter::Login(login) if *login != me) {
                let detail =
                    format!("queue {} takes only issues of another user, which auto-pick always skips", queue.name);
                self.warn("settings", detail, format!("Set queue_assignee to {me}, to none, or to nothing."));
            }
        }
        match self.require("rate limit", worker.github.quota().await).flatten() {
            Some(quota) if quota.remaining < LOW_QUOTA => {
                self.warn(
                    "rate limit",
                    format!("only {} requests left this hour", quota.remaining),
                    "Wait: all of this user's tokens share it.",
                );
            }
            Some(quota) => {
                self.pass("rate limit", format!("{} of {} requests left this hour", quota.remaining, quota.limit))
            }
            None => {}
        }
    }

    async fn repository(&mut self, worker: &Worker<'_>, queue: &Queue, me: &Login) -> Option<()> {
        let (github, repo) = (&worker.github, &queue.repo);
        let found = github.repository(repo).await.and_then(|found| match !found.takes_issues {
            true => Err(Error::new(Code::Gone, format!("{repo} is archived, or has issues switched off"))
                .hint("Change that in its settings on GitHub.")),
            false => Ok(found),
        });
        let found = self.require("repository", found)?;
        self.pass("repository", format!("{repo}, {}", found.visibility.name()));
        if !found.name.eq_ignore_ascii_case(repo.as_str()) {
            let name = text::line(&found.name, 200);
            self.warn(
                "repository",
                format!("it was renamed to {name}"),
                format!("When no issue is claimed, run `{}`.", queue.command_to_move(&name)),
            );
        }
        self.require("permissions", github.check_may_write(repo).await)?;
        let has_access = github.can_write(repo, me).await.and_then(|can_write| match can_write {
            true => Ok(()),
            false => Err(Error::new(
                Code::Forbidden,
                format!("{me} has no write access to {repo}, so other workers ignore its claims"),
            )
            .hint("Give that user the Write role on the repository.")),
        });
        self.require("permissions", has_access)?;
        self.pass("permissions", format!("{me} can write issues"));
        let leaseless = self.require("claims", leaseless(worker.lookup(queue)).await)?;
        if !leaseless.is_empty() {
            let numbers: Vec<_> = leaseless.iter().map(ToString::to_string).collect();
            let detail = format!("labelled in progress with no lease, so never taken over: {}", numbers.join(", "));
            self.warn("claims", detail, "If nobody is working on one, run `hermes issues release N --force`.");
        }
        Some(())
    }

    /// A queue whose label was renamed looks like an empty one.
    async fn labels(&mut self, worker: &Worker<'_>, queue: &Queue, job: Option<&Job>) {
        if queue.filter.labels.is_empty() && queue.priority_labels.is_empty() {
            return;
        }
        let Some(existing) = self.require("labels", worker.github.labels(&queue.repo).await) else { return };
        for (key, labels) in [("queue_label", &queue.filter.labels), ("priority_labels", &queue.priority_labels)] {
            for label in labels.iter().filter(|label| !existing.contains(label)) {
                let status = if key == "queue_label" && job.is_some() { Status::Failed } else { Status::Warning };
                let missing = text::code_span(label.as_str());
                let detail = format!("{} has no label {missing}, which queue {} names", queue.repo, queue.name);
                let mut fix = format!("Create it on GitHub or, if it was renamed, change the setting {key}.");
                let is_alike = |name: &&str| strsim::jaro(&name.to_lowercase(), &label.as_str().to_lowercase()) > 0.6;
                if let Some(nearest) =
                    keys::nearest(label.as_str(), existing.iter().map(Label::as_str).filter(is_alike))
                {
                    fix += &format!(" The nearest is {}.", text::code_span(nearest));
                }
                self.add("labels", status, detail, Some(fix));
            }
        }
    }

    async fn copilot(&mut self, pipeline: &Pipeline<'_>) {
        let Some(findings) = self.require("copilot", pipeline.readiness().await) else { return };
        let name = &pipeline.queue.name;
        if findings.is_empty() {
            self.pass(
                "copilot",
                format!("{name}: it can be assigned and CI can be read; its bypass of branch rules is not checked"),
            );
        }
        for finding in findings {
            match finding {
                Finding::Stops(problem, fix) => {
                    self.add("copilot", Status::Failed, format!("{name}: {problem}"), Some(fix.into()))
                }
                Finding::Slows(problem, fix) => self.warn("copilot", format!("{name}: {problem}"), fix),
            }
        }
    }

    fn add(&mut self, name: &'static str, status: Status, detail: impl Into<String>, fix: Option<String>) {
        self.checks.push(Check { name, status, detail: detail.into(), fix });
    }

    fn pass(&mut self, name: &'static str, detail: impl Into<String>) {
        self.add(name, Status::Ok, detail, None);
    }

    fn warn(&mut self, name: &'static str, detail: impl Into<String>, fix: impl Into<String>) {
        self.add(name, Status::Warning, detail, Some(fix.into()));
    }

    fn require<T>(&mut self, name: &'static str, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.add(name, Status::Failed, error.message, error.hint)).ok()
    }

    pub fn is_healthy(&self) -> bool {
        self.checks.iter().all(|check| check.status != Status::Failed)
    }

    pub fn render(&self, style: Style) -> String {
        let line = |check: &Check| {
            let mark = match check.status {
                Status::Ok => Tone::Good.paint("ok  ", style),
                Status::Warning => Tone::Warning.paint("warn", style),
                Status::Failed => Tone::Bad.paint("FAIL", style),
            };
            let fix = check.fix.as_ref().map(|fix| format!("\n{:19}{fix}", "")).unwrap_or_default();
            format!("{mark}  {:12} {}{fix}", check.name, check.detail)
        };
        self.checks.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}
