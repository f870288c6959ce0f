//! `hermes issues doctor`: everything that can be checked before it goes wrong, each failure with its fix.

mod agent;
mod jobs;
mod news;
mod runner;

use rules::model::{IssueKey, Login};
use rules::setback::Setback;
use rules::settings::{self, AssigneeFilter, MissingLabel, Queue, WorkerKind};
use rules::text;
use serde::Serialize;
use serde_json::Value;

pub(super) use self::runner::who_merges;
use super::cron::{Cron, Job};
use crate::edges::Question;
use crate::engine::ForgeSession;
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::forge::Patience;
use crate::views::queue::leaseless;
use crate::workers::copilot::{Finding, Pipeline};

const LOW_QUOTA: u32 = 100;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
pub struct Check {
    pub name: &'static str,
    pub status: Status,
    pub detail: String,
    pub fix: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Report {
    pub checks: Vec<Check>,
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
                format!("{} to {}", text::count(unsent, "unsent write"), env.forge_name()),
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
    let Some(queues) = report.require("settings", settings.named_or_all(only)) else { return report };
    report.pass(
        "settings",
        queues.iter().map(|queue| format!("queue {} on {}", queue.name, queue.repo)).collect::<Vec<_>>().join(", "),
    );
    let cron = report.require("cron", Cron::inspect(env));
    if let Some(session) = report.require("credential", ForgeSession::open(env, Patience::Tool)) {
        report.forge(&session, &queues, cron.as_ref()).await;
    }
    Box::pin(report.agents(env, &queues)).await;
    if let Some(cron) = &cron {
        report.hermes(cron);
        report.jobs(env, cron, settings).await;
    }
    report.undelivered_news(env);
    for (issue, setback) in env.read(|tx| tx.setbacks()).unwrap_or_default() {
        if queues.iter().any(|queue| queue.repo == issue.repo) {
            report.setback(&issue, &setback);
        }
    }
    report
}

impl Report {
    async fn forge(&mut self, session: &ForgeSession<'_>, queues: &[&Queue], cron: Option<&Cron>) {
        let Some(me) = self.require("credential", session.forge().ask_who_i_am().await) else { return };
        self.pass("credential", format!("signed in as {me}"));
        for (place, queue) in queues.iter().enumerate() {
            let is_new_repo = queues[..place].iter().all(|earlier| earlier.repo != queue.repo);
            if is_new_repo && self.repository(session, queue, &me).await.is_none() {
                continue;
            }
            self.labels(session, queue, cron.and_then(|cron| cron.job_of(queue))).await;
            for caveat in self.require("forge", session.forge().caveats(queue).await).unwrap_or_default() {
                self.warn("forge", caveat.problem, caveat.fix);
            }
            if queue.worker == WorkerKind::Copilot {
                self.copilot(session, queue).await;
            }
            if queue.worker == WorkerKind::Runner {
                self.runner(session.lookup(queue), &me).await;
            }
            if matches!(&queue.filter.assignee, AssigneeFilter::Login(login) if *login != me) {
                let detail =
                    format!("queue {} takes only issues of another user, which auto-pick always skips", queue.name);
                self.warn("settings", detail, format!("Set queue_assignee to {me}, to none, or to nothing."));
            }
        }
        match self.require("rate limit", session.forge().quota().await).flatten() {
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

    async fn repository(&mut self, session: &ForgeSession<'_>, queue: &Queue, me: &Login) -> Option<()> {
        let forge = session.forge();
        let repo = &queue.repo;
        let found = match forge.repository(repo).await {
            Ok(found) if !found.takes_issues => {
                Err(Error::new(Code::Gone, format!("{repo} is archived, or has issues switched off"))
                    .hint(format!("Change that in its settings on {}.", session.forge_name())))
            }
            found => found,
        };
        let found = self.require("repository", found)?;
        self.pass("repository", format!("{repo}, {}", found.visibility.name()));
        if !found.name.eq_ignore_ascii_case(repo.as_str()) {
            let name = text::line(&found.name, 200);
            self.warn(
                "repository",
                format!("it was renamed to {name}"),
                format!("When no issue is claimed, run `{}`.", queue.command_to_set_repo(&name)),
            );
        }
        self.require("permissions", forge.check_may_write(repo).await)?;
        if !self.require("permissions", forge.may_claim(repo, me).await)? {
            let detail = format!("{me} has no write access to {repo}, so other workers ignore its claims");
            self.add(
                "permissions",
                Status::Failed,
                detail,
                Some("Give that user the Write role on the repository.".into()),
            );
            return None;
        }
        self.pass("permissions", format!("{me} can write issues"));
        let leaseless = self.require("claims", leaseless(session.lookup(queue)).await)?;
        if !leaseless.is_empty() {
            let numbers: Vec<_> = leaseless.iter().map(ToString::to_string).collect();
            let detail = format!("labelled in progress with no lease, so never taken over: {}", numbers.join(", "));
            self.warn("claims", detail, "If nobody is working on one, run `hermes issues release N --force`.");
        }
        Some(())
    }

    async fn labels(&mut self, session: &ForgeSession<'_>, queue: &Queue, job: Option<&Job>) {
        if queue.filter.labels.is_empty() && queue.priority_labels.is_empty() {
            return;
        }
        let Some(existing) = self.require("labels", session.forge().labels(&queue.repo).await) else { return };
        for (key, labels) in [("queue_label", &queue.filter.labels), ("priority_labels", &queue.priority_labels)] {
            let status = if key == "queue_label" && job.is_some() { Status::Failed } else { Status::Warning };
            for label in labels {
                if let Some(missing) = MissingLabel::among(&existing, label, key, queue, session.forge_name()) {
                    self.add("labels", status, missing.problem, Some(missing.fix));
                }
            }
        }
        if let Some(missing) = MissingLabel::among_holds(&existing, queue, session.forge_name()) {
            self.warn("labels", missing.problem, missing.fix);
        }
    }

    async fn copilot(&mut self, session: &ForgeSession<'_>, queue: &Queue) {
        let Some(pipeline) = self.require("copilot", Pipeline::new(session, queue)) else { return };
        let Some(findings) = self.require("copilot", pipeline.readiness().await) else { return };
        let name = &queue.name;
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

    fn setback(&mut self, issue: &IssueKey, setback: &Setback) {
        let length = text::duration(setback.last_at.duration_since(setback.since).as_secs());
        let detail = format!("{issue} has been failing for {length}: {}", setback.cause);
        let force = format!("hermes issues release {} --force", issue.number.0);
        let fix = format!("It is tried again by itself. To give it up, pause or close it, and run `{force}`.");
        let status = if setback.has_lasted() { Status::Failed } else { Status::Warning };
        self.add("issues", status, detail, Some(fix));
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
}
