//! The settings of one queue.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{AgentKind, DEFAULT_QUEUE, Reader, Runner, Site, invalid, typed};
use crate::budget::Budget;
use crate::error::Result;
use crate::model::{Actor, ForgeKind, Issue, Label, Login, Money, PauseCause, Repo, Subject};
use crate::news::Destination;
use crate::settings::Prices;
use crate::text;

const YEAR_SECONDS: u32 = 365 * 24 * 3600;

#[derive(Clone, Debug, PartialEq)]
pub struct Queue {
    pub name: String,
    pub repo: Repo,
    /// The setting that `repo` came from.
    pub repo_key: String,
    pub filter: Filter,
    pub in_progress_label: Label,
    pub paused_label: Label,
    pub priority_labels: Vec<Label>,
    pub trusted_authors: Authors,
    pub bot_logins: Vec<Login>,
    pub progress: Progress,
    pub lease_seconds: u32,
    pub settle: SignedDuration,
    /// Of one issue.
    pub budget: Budget,
    pub daily_budget: Budget,
    pub prices: Prices,
    /// Where its news goes.
    pub notify: Vec<Destination>,
    pub max_attempts: u32,
    pub allow_close: bool,
    pub worker: WorkerKind,
    pub gate: GateSettings,
    pub copilot: CopilotSettings,
    pub runner: Runner,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    pub labels: Vec<Label>,
    pub assignee: AssigneeFilter,
}

#[derive(Clone, Debug, PartialEq)]
pub enum AssigneeFilter {
    Anyone,
    Nobody,
    Login(Login),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Authors {
    Everyone,
    Listed(Vec<Login>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Progress {
    pub enabled: bool,
    pub include_reply: bool,
    pub min_interval: SignedDuration,
    pub style: ProgressStyle,
}

/// The settings that only the Copilot pipeline reads.
#[derive(Clone, Debug, PartialEq)]
pub struct CopilotSettings {
    pub max_in_flight: u32,
    pub model: String,
    pub instructions: String,
    pub ruleset_label: Label,
}

/// The settings for taking a pull request to its merge, whichever worker does that.
#[derive(Clone, Debug, PartialEq)]
pub struct GateSettings {
    pub base_branch: String,
    pub timeout: SignedDuration,
    pub review: Reviewer,
    pub resolve_threads: ResolveThreads,
    pub require_ci: bool,
    pub max_fix_rounds: u32,
    pub hold_labels: Vec<Label>,
    pub merge_method: MergeMethod,
}

macro_rules! choices {
    ($($name:ident { $($variant:ident),+ })+) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        pub enum $name { $($variant),+ }
    )+};
}

choices! {
    ProgressStyle { Comment, Edit }
    WorkerKind { Hermes, Copilot, Runner }
    Reviewer { Agent, Human, None, Auto }
    ResolveThreads { Bots, All, None }
    MergeMethod { Squash, Merge, Rebase }
}

impl WorkerKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Hermes => "Hermes",
            Self::Copilot => "Copilot",
            Self::Runner => "the runner",
        }
    }
}

impl Queue {
    /// Whether the account is a bot, by the forge's word or by the setting `bot_logins`.
    pub fn is_bot(&self, account: &Actor) -> bool {
        account.is_bot() || self.bot_logins.contains(&account.login)
    }

    /// The command that gives this queue that value for `key`.
    pub fn command_to_set(&self, key: &str, value: &str) -> String {
        let path = if self.name == DEFAULT_QUEUE { key.into() } else { format!("queues.{}.{key}", self.name) };
        super::command_to_set(&path, value).expect("it is a setting")
    }

    /// The command that points this queue at `repo`.
    pub fn command_to_set_repo(&self, repo: &str) -> String {
        match self.repo_key.as_str() {
            "repo" => format!("hermes issues setup --repo {repo}"),
            _ => self.command_to_set("repo", repo),
        }
    }

    /// `None` while no repository is set.
    pub(super) fn read(from: &Reader<'_>, site: &Site) -> Result<Option<Self>> {
        let Some(repo) = from.get("repo", |value| typed::repo(value, site))? else { return Ok(None) };
        let whole =
            |key, range: std::ops::RangeInclusive<u32>| from.get(key, |value| typed::count(value, range.clone()));
        let worker = from.get("worker", typed::choice)?;
        let review = match (from.get("review", typed::text)?.is_empty(), worker) {
            // Nothing that the runner's agents write merges unasked.
            (true, WorkerKind::Runner) => Reviewer::Human,
            (true, _) => Reviewer::Agent,
            (false, _) => from.get("review", typed::choice)?,
        };
        let queue = Self {
            name: from.queue.map_or(DEFAULT_QUEUE, |(name, _)| name).to_owned(),
            repo,
            repo_key: from.source("repo"),
            filter: Filter {
                labels: from.get("queue_label", typed::labels)?,
                assignee: from.get("queue_assignee", AssigneeFilter::read)?,
            },
            in_progress_label: from.get("in_progress_label", typed::label)?,
            paused_label: from.get("paused_label", typed::label)?,
            priority_labels: from.get("priority_labels", typed::labels)?,
            trusted_authors: from.get("trusted_authors", Authors::read)?,
            bot_logins: from.get("bot_logins", logins)?,
            progress: Progress {
                enabled: from.get("progress_enabled", typed::flag)?,
                include_reply: from.get("progress_include_reply", typed::flag)?,
                min_interval: SignedDuration::from_secs(
                    whole("progress_min_interval_seconds", 0..=YEAR_SECONDS)?.into(),
                ),
                style: from.get("progress_style", typed::choice)?,
            },
            lease_seconds: whole("lease_seconds", 5..=YEAR_SECONDS)?,
            settle: SignedDuration::from_secs_f64(from.get("claim_settle_seconds", |v| typed::number(v, 0.0..=30.0))?),
            budget: read_budget(from, "token_budget", "cost_budget")?,
            daily_budget: read_budget(from, "daily_token_budget", "daily_cost_budget")?,
            prices: from.get("prices", Prices::read)?,
            notify: read_destinations(from)?,
            max_attempts: whole("max_attempts", 1..=1000)?,
            allow_close: from.get("allow_close", typed::flag)?,
            worker,
            runner: Runner::read(from, worker)?,
            copilot: CopilotSettings {
                max_in_flight: whole("max_in_flight", 1..=100)?,
                model: from.get("copilot_model", typed::text)?,
                instructions: from.get("copilot_instructions", typed::text)?,
                ruleset_label: from.get("ruleset_label", typed::label)?,
            },
            gate: GateSettings {
                base_branch: from.get("base_branch", typed::branch)?,
                timeout: from.get("timeout_minutes", typed::minutes)?,
                review,
                resolve_threads: from.get("resolve_threads", typed::choice)?,
                require_ci: from.get("require_ci", typed::flag)?,
                max_fix_rounds: whole("max_fix_rounds", 0..=100)?,
                hold_labels: from.get("hold_labels", typed::labels)?,
                merge_method: from.get("merge_method", typed::choice)?,
            },
        };
        if queue.worker == WorkerKind::Copilot && site.forge != ForgeKind::GitHub {
            return Err(invalid(&from.source("worker"), &format!("cannot be copilot: {} has no Copilot", site.forge)));
        }
        if queue.worker == WorkerKind::Copilot && queue.gate.review == Reviewer::Auto {
            return Err(invalid(
                &from.source("review"),
                "cannot be auto for Copilot: only the runner collects evidence",
            ));
        }
        if queue.worker != WorkerKind::Hermes && queue.filter.labels.is_empty() {
            let problem = format!("must be set, or {} would be given every issue", worker.name());
            return Err(invalid(&from.path("queue_label"), &problem));
        }
        if queue.in_progress_label == queue.paused_label || queue.filter.labels.contains(&queue.in_progress_label) {
            return Err(invalid(&from.path("in_progress_label"), "must differ from paused_label and queue_label"));
        }
        Ok(Some(queue))
    }

    /// The whole queue, as the subject of a journal entry or of news.
    pub fn subject(&self) -> Subject {
        Subject::Queue(self.repo.clone())
    }

    /// Those that the runner starts for this queue.
    pub fn agents(&self) -> Vec<AgentKind> {
        if self.worker != WorkerKind::Runner {
            return Vec::new();
        }
        let Runner { writer, reviewer, fallback, .. } = &self.runner;
        let reviewer = matches!(self.gate.review, Reviewer::Agent | Reviewer::Auto).then_some(reviewer);
        [writer].into_iter().chain(reviewer).chain(fallback).map(|agent| agent.kind).collect()
    }

    /// Whether the runner takes the issue first, and although the base is red.
    pub fn is_base_fix(&self, issue: &Issue) -> bool {
        self.worker == WorkerKind::Runner && issue.has_label(&self.runner.proof.base_fix_label)
    }

    pub fn has_any_budget(&self) -> bool {
        self.budget.is_set() || self.daily_budget.is_set()
    }

    /// Either stops the Copilot pipeline.
    pub fn pause_labels(&self) -> [&Label; 2] {
        [&self.paused_label, &self.copilot.ruleset_label]
    }

    pub fn label_for_pause(&self, cause: PauseCause) -> &Label {
        match cause {
            PauseCause::NeverStarted | PauseCause::MergeRules => &self.copilot.ruleset_label,
            _ => &self.paused_label,
        }
    }

    pub fn has_pause_label(&self, issue: &Issue) -> bool {
        self.pause_labels().into_iter().any(|label| issue.has_label(label))
    }

    pub fn cron_job_name(&self) -> String {
        cron_job_name(&self.name)
    }
}

fn read_destinations(from: &Reader<'_>) -> Result<Vec<Destination>> {
    let mut targets = from.get("notify", typed::list)?;
    targets.sort();
    targets.dedup();
    let mut destinations: Vec<_> = targets.iter().map(|target| Destination::Target(text::line(target, 200))).collect();
    let command = from.get("notify_command", typed::text)?;
    if !command.is_empty() {
        destinations.push(Destination::Command(command));
    }
    Ok(destinations)
}

fn read_budget(from: &Reader<'_>, tokens_key: &str, cost_key: &str) -> Result<Budget> {
    let tokens = from.get(tokens_key, |value| typed::count(value, 0..=u32::MAX))?;
    let cost = from.get(cost_key, typed::budget_in_dollars)?;
    Ok(Budget { tokens: (tokens > 0).then_some(tokens.into()), cost: (cost > Money::ZERO).then_some(cost) })
}

pub fn cron_job_name(queue: &str) -> String {
    format!("issues-{queue}")
}

impl AssigneeFilter {
    pub fn read(value: &Value) -> typed::Read<Self> {
        match typed::text(value)?.to_lowercase().as_str() {
            "" => Ok(Self::Anyone),
            "none" => Ok(Self::Nobody),
            _ => typed::login(value).map(Self::Login).map_err(|_| "a login, or none".into()),
        }
    }
}

impl Authors {
    fn read(value: &Value) -> typed::Read<Self> {
        let names = typed::list(value)?;
        if names.iter().any(|name| name == "*") {
            return Ok(Self::Everyone);
        }
        logins(value).map(Self::Listed).map_err(|_| "logins, or *".into())
    }
}

fn logins(value: &Value) -> typed::Read<Vec<Login>> {
    let names = typed::list(value)?;
    let logins = names.iter().flat_map(|name| name.split_whitespace()).map(Login::parse).collect::<Option<_>>();
    logins.ok_or_else(|| "logins".into())
}
