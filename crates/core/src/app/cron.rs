//! `hermes issues schedule`: what a queue's cron job should be. The shim stores it, since only Hermes can.

use std::path::Path;

use jiff::SignedDuration;
use rules::model::{PLUGIN, digest, setting_path};
use rules::settings::{Queue, WorkerKind};
use rules::text;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::edges::Question;
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::workers::hermes::wakes;

const WORK_PROMPT: &str = "Do what the script output above says. Work on that one issue only, in the working \
    directory, which may hold an earlier run's work. Start from a clean, current default branch, use a branch of \
    this issue's own, test, push, open a pull request, and end with issue_handoff and the action `review`. The skill \
    has the steps. Nobody is watching, so to ask a question, or if you cannot push, use the action `block`. \
    Then reply with one or two sentences on what happened.";
const REVIEW_PROMPT: &str = "Do what the script output above says: review each pull request that it names, with \
    issue_review, and pass on its news in one sentence each. If there is no news, reply [SILENT] when you are done.";

const REMEMBER_LABEL: SignedDuration = SignedDuration::from_hours(365 * 24);

#[derive(Deserialize)]
pub struct Cron {
    pub jobs: Vec<Job>,
    /// Since the gateway last ran due jobs.
    pub ticker_age_seconds: Option<f64>,
    /// Changes with Hermes's configuration, its secrets and its running gateway.
    #[serde(default)]
    pub setup_digest: String,
    /// This and the next are given only to [`Cron::inspect`].
    #[serde(default)]
    pub webhooks_have_tools: bool,
    #[serde(default)]
    pub compression_changes_ids: bool,
}

#[derive(Deserialize)]
pub struct Job {
    pub id: String,
    pub name: String,
    pub enabled: bool,
    pub schedule: String,
    pub workdir: Option<String>,
    pub deliver: Option<String>,
    pub delivery_error: Option<String>,
    pub has_launcher: bool,
    /// Of its last run, if that failed.
    pub run_error: Option<String>,
    /// This and those below are given only to [`Cron::inspect`].
    #[serde(default)]
    pub lacks_tools: bool,
    #[serde(default)]
    pub reaches_nobody: bool,
    /// Hermes 0.19 refuses to run a job once the default model or provider is another than it was made with.
    #[serde(default)]
    pub model_changed: bool,
}

impl Job {
    pub fn schedule_command(&self) -> String {
        let queue = text::line(self.name.strip_prefix("issues-").unwrap_or(&self.name), 80);
        format!("hermes issues schedule --queue {}", text::shell_word(&queue))
    }

    pub fn check_workdir(&self) -> Result<()> {
        if self.workdir.as_ref().is_none_or(|folder| Path::new(folder).is_dir()) {
            return Ok(());
        }
        Err(Error::new(Code::InvalidSetting, "the cron job has lost its working directory")
            .hint(format!("Put the checkout back, or run `{} --workdir CHECKOUT`.", self.schedule_command())))
    }
}

/// A job that was limited to a label must not turn to every open issue because a setting was lost or mistyped.
pub fn check_label_is_kept(env: &Env<'_>, job: &Job, queue: &Queue) -> Result<()> {
    let key = had_label_key(job);
    let has_label = !queue.filter.labels.is_empty();
    if has_label || env.read(|tx| tx.cached::<bool>(&key))?.is_some() {
        env.write(|tx| tx.cache(&key, &true, tx.now + REMEMBER_LABEL))?;
        if !has_label {
            let problem =
                format!("the queue has lost its label, so it would work on every open issue of {}", queue.repo);
            let fix = format!("Set queue_label again or, to work on them all, run `{} --all`.", job.schedule_command());
            return Err(Error::new(Code::InvalidSetting, problem).hint(fix));
        }
    }
    Ok(())
}

fn had_label_key(job: &Job) -> String {
    format!("had a label {}", job.id)
}

impl Cron {
    pub fn ask(env: &Env<'_>) -> Result<Self> {
        env.host.ask(&Question::CronJobs)
    }

    /// With the findings that are too slow for every tick.
    pub fn inspect(env: &Env<'_>) -> Result<Self> {
        env.host.ask_json(&json!({"ask": "cron_jobs", "detailed": true}))
    }

    pub fn job_of(&self, queue: &Queue) -> Option<&Job> {
        self.jobs.iter().find(|job| job.name == queue.cron_job_name())
    }
}

#[derive(clap::Args)]
pub struct Options {
    /// How often to tick, such as 3m or 1h [default: 3m]
    #[arg(long, value_name = "INTERVAL")]
    every: Option<String>,
    /// The checkout that a Hermes worker works in
    #[arg(long, value_name = "FOLDER")]
    workdir: Option<String>,
    /// Where reports go, as for `hermes cron create` [default: local]
    #[arg(long, value_name = "TARGET")]
    deliver: Option<String>,
    /// Let a queue with no queue_label work on every open issue
    #[arg(long)]
    all: bool,
    /// Remove the job and its launcher
    #[arg(long, conflicts_with_all = ["every", "workdir", "deliver", "all"])]
    pub remove: bool,
}

#[derive(Serialize)]
pub struct Plan {
    pub name: String,
    queue: String,
    pub schedule: String,
    prompt: &'static str,
    skills: [String; 1],
    /// `None` leaves Hermes's choice for cron.
    enabled_toolsets: Option<[&'static str; 2]>,
    pub workdir: Option<String>,
    pub deliver: String,
    script: String,
    /// About the job as Hermes has stored it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// What was not asked for stays as the job has it.
pub fn schedule(env: &Env<'_>, queue: &Queue, options: Options) -> Result<Plan> {
    let cron = Cron::ask(env)?;
    let existing = cron.job_of(queue);
    let by_hermes = queue.worker == WorkerKind::Hermes;
    if by_hermes && queue.filter.labels.is_empty() && !options.all && existing.is_none() {
        return Err(Error::new(
            Code::InvalidArgument,
            format!("the queue has no label, so it would work on every open issue of {}", queue.repo),
        )
        .hint(format!("Run `hermes config set {} agent`, or add --all.", setting_path("queue_label"))));
    }
    if let Some(job) = existing.filter(|_| by_hermes) {
        if options.all {
            env.write(|tx| tx.forget(&had_label_key(job)))?;
        }
        check_label_is_kept(env, job, queue)?;
        if options.workdir.is_none() {
            job.check_workdir()?;
        }
    }
    let workdir = options
        .workdir
        .as_deref()
        .map(checkout)
        .transpose()?
        .or_else(|| existing?.workdir.clone())
        .filter(|_| by_hermes);
    if by_hermes && workdir.is_none() {
        return Err(Error::new(Code::InvalidArgument, "the agent needs a checkout to work in")
            .hint(format!("Add --workdir with a clone of {}.", queue.repo)));
    }
    let schedule = options.every.as_deref().map(interval).transpose()?.or_else(|| Some(existing?.schedule.clone()));
    let slug: String = queue.name.chars().filter(char::is_ascii_alphanumeric).take(30).collect();
    let mut plan = Plan {
        name: queue.cron_job_name(),
        queue: queue.name.clone(),
        schedule: schedule.unwrap_or_else(|| "every 3m".into()),
        prompt: if by_hermes { WORK_PROMPT } else { REVIEW_PROMPT },
        skills: [format!("{PLUGIN}:{}", if by_hermes { "issue-queue" } else { "issue-review" })],
        // A reviewer reads untrusted diffs, so it gets no other tool; Hermes adds MCP servers unless told not to.
        enabled_toolsets: (!by_hermes).then_some([PLUGIN, "no_mcp"]),
        workdir,
        deliver: options.deliver.or_else(|| existing?.deliver.clone()).unwrap_or_else(|| "local".into()),
        script: format!("issues-{slug}-{}.py", &digest(&[&queue.name])[..8]),
        warnings: Vec::new(),
    };
    env.host.ask::<()>(&Question::SaveCronJob { job: json!(plan) })?;
    if let Some(job) = Cron::inspect(env)?.job_of(queue) {
        check_label_is_kept(env, job, queue)?;
        if job.reaches_nobody || plan.deliver == "local" {
            let warning = "That reaches nobody: reports are only saved in cron/output. \
                Give --deliver a chat that Hermes is set up for.";
            plan.warnings.push(warning.into());
        }
        if !job.enabled {
            plan.warnings.push(format!("It is paused, until you run `hermes cron resume {}`.", job.id));
        }
        env.write(|tx| wakes::reset(tx, &job.id).and_then(|()| wakes::forget_cut_runs(tx, &job.id)))?;
    }
    Ok(plan)
}

/// By name, since the queue may be gone from the settings. False if there was no such job.
pub fn remove(env: &Env<'_>, job_name: &str) -> Result<bool> {
    env.host.ask(&Question::RemoveCronJob { name: job_name })
}

fn checkout(typed: &str) -> Result<String> {
    let folder = std::path::absolute(Path::new(typed)).ok().filter(|folder| folder.is_dir());
    folder.map(|folder| folder.display().to_string()).ok_or_else(|| {
        Error::new(Code::InvalidArgument, format!("--workdir {} is not a folder", text::quote(&typed.into())))
            .hint("Clone the repository there first.")
    })
}

/// Always with `every`: to Hermes 0.19 a bare `3m` means once.
fn interval(typed: &str) -> Result<String> {
    let parsed = typed.to_lowercase().trim().trim_start_matches("every").trim().parse::<SignedDuration>().ok();
    let minutes =
        parsed.filter(|every| every.as_secs() % 60 == 0).map(|every| every.as_mins()).filter(|&minutes| minutes > 0);
    minutes.map(|minutes| format!("every {minutes}m")).ok_or_else(|| {
        Error::new(
            Code::InvalidArgument,
            format!("--every {} is not a whole number of minutes or hours", text::quote(&typed.into())),
        )
        .hint("Write it with its unit, such as 3m or 1h.")
    })
}
