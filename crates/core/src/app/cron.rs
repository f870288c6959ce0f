//! Hermes's cron jobs, as the shim describes them.

use std::path::Path;

use jiff::SignedDuration;
use rules::settings::{Queue, WorkerKind};
use rules::text;
use serde::Deserialize;

use crate::edges::Question;
use crate::env::Env;
use crate::error::{Code, Error, Result};

const REMEMBER_LABEL: SignedDuration = SignedDuration::from_hours(365 * 24);

/// Hermes's gateway runs due jobs every minute.
const TICKER_SILENT_SECONDS: f64 = 200.0;

/// No queue's job can have this name. Its launcher asks for the queue with the empty name.
pub const REPORT_JOB: &str = "issue-report";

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
    /// What its launcher prints is delivered as it is.
    #[serde(default)]
    pub no_agent: bool,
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
        if self.name == REPORT_JOB {
            return format!("hermes issues schedule --report {}", text::shell_word(&self.schedule));
        }
        let queue = text::line(self.name.strip_prefix("issues-").unwrap_or(&self.name), 80);
        format!("hermes issues schedule --queue {}", text::shell_word(&queue))
    }

    /// A runner's job has no model, and every other needs one.
    pub fn check_fits(&self, queue: &Queue) -> Result<()> {
        if self.no_agent == (queue.worker == WorkerKind::Runner) {
            return Ok(());
        }
        Err(Error::new(Code::InvalidSetting, "the cron job was made for another worker than its queue has now")
            .hint(format!("Run `{}`.", self.schedule_command())))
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
    if !has_label && env.read(|tx| tx.cached::<bool>(&key))?.is_none() {
        return Ok(());
    }
    env.write(|tx| tx.cache(&key, &true, tx.now + REMEMBER_LABEL))?;
    if has_label {
        return Ok(());
    }
    let problem = format!("the queue has lost its label, so it would work on every open issue of {}", queue.repo);
    let fix = format!("Set queue_label again or, to work on them all, run `{} --all`.", job.schedule_command());
    Err(Error::new(Code::InvalidSetting, problem).hint(fix))
}

pub(super) fn had_label_key(job: &Job) -> String {
    format!("had a label {}", job.id)
}

impl Cron {
    pub fn ask(env: &Env<'_>) -> Result<Self> {
        env.host.ask(&Question::CronJobs { detailed: false })
    }

    /// With the findings that are too slow for every tick.
    pub fn inspect(env: &Env<'_>) -> Result<Self> {
        env.host.ask(&Question::CronJobs { detailed: true })
    }

    pub fn has_gateway(&self) -> bool {
        self.ticker_age_seconds.is_some_and(|age| age < TICKER_SILENT_SECONDS)
    }

    pub fn report_job(&self) -> Option<&Job> {
        self.jobs.iter().find(|job| job.name == REPORT_JOB)
    }

    pub fn job_of(&self, queue: &Queue) -> Option<&Job> {
        self.jobs.iter().find(|job| job.name == queue.cron_job_name())
    }
}
