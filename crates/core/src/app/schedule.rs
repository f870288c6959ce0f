//! `hermes issues schedule`: what a queue's cron job should be. The shim stores it, since only Hermes can.

use std::path::Path;

use jiff::SignedDuration;
use rules::model::{PLUGIN, digest};
use rules::news::Destination;
use rules::settings::{Queue, Settings, WorkerKind, cron_job_name};
use rules::text;
use serde::Serialize;
use serde_json::json;

use super::cron::{Cron, Job, REPORT_JOB, check_label_is_kept, had_label_key};
use crate::edges::Question;
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::workers::hermes::budgets::end_rest_for_price;
use crate::workers::hermes::wakes;

const WORK_PROMPT: &str = "Do what the script output above says. Work on that one issue only, in the working \
    directory, which may hold an earlier run's work. Start from a clean, current default branch, use a branch of \
    this issue's own, test, push, open a pull request, and end with issue_handoff and the action `review`. The skill \
    has the steps. Nobody is watching, so to ask a question, or if you cannot push, use the action `block`. \
    Then reply with one or two sentences on what happened.";
const REVIEW_PROMPT: &str = "Do what the script output above says: review each pull request that it names, with \
    issue_review, and pass on its news in one sentence each. If there is no news, reply [SILENT] when you are done.";

/// What is not given stays as the job has it.
pub struct Options {
    pub every: Option<String>,
    pub workdir: Option<String>,
    pub deliver: Option<String>,
    /// A queue with no label may work on every open issue.
    pub all: bool,
}

#[derive(Serialize)]
pub struct Plan {
    pub name: String,
    queue: String,
    pub schedule: String,
    prompt: &'static str,
    skills: Vec<String>,
    /// Only its launcher runs.
    pub no_agent: bool,
    /// `None` leaves Hermes's choice for cron.
    enabled_toolsets: Option<[&'static str; 2]>,
    pub workdir: Option<String>,
    pub deliver: String,
    script: String,
    /// About the job as Hermes has stored it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Removal {
    pub name: String,
    /// False if there was no such job.
    pub removed: bool,
}

pub fn schedule(env: &Env<'_>, queue: Option<&str>, options: Options) -> Result<Plan> {
    let queue = env.settings()?.queue(queue)?;
    let cron = Cron::ask(env)?;
    let existing = cron.job_of(queue);
    let (prompt, skill) = match queue.worker {
        WorkerKind::Hermes => (WORK_PROMPT, Some("issue-queue")),
        WorkerKind::Copilot => (REVIEW_PROMPT, Some("issue-review")),
        WorkerKind::Runner => ("", None),
    };
    let is_reviewer = queue.worker == WorkerKind::Copilot;
    let mut workdir = None;
    if queue.worker == WorkerKind::Runner && options.workdir.is_some() {
        let problem = "the runner makes a workspace for each issue, and needs no checkout";
        return Err(Error::new(Code::InvalidArgument, problem).hint("Leave out --workdir."));
    }
    if queue.worker == WorkerKind::Hermes {
        check_scope(env, queue, existing, &options)?;
        workdir = Some(choose_workdir(queue, existing, &options)?);
    }
    let schedule = match (&options.every, existing) {
        (Some(typed), _) => interval(typed)?,
        (None, Some(job)) => job.schedule.clone(),
        (None, None) => "every 3m".into(),
    };
    let earlier_target = existing.and_then(|job| job.deliver.clone());
    let slug: String = queue.name.chars().filter(char::is_ascii_alphanumeric).take(30).collect();
    let mut plan = Plan {
        name: queue.cron_job_name(),
        queue: queue.name.clone(),
        schedule,
        prompt,
        skills: Vec::from_iter(skill.map(|skill| format!("{PLUGIN}:{skill}"))),
        no_agent: queue.worker == WorkerKind::Runner,
        // A reviewer reads untrusted diffs, so it gets no other tool. Hermes adds MCP servers unless told not to.
        enabled_toolsets: if is_reviewer { Some([PLUGIN, "no_mcp"]) } else { None },
        workdir,
        deliver: options.deliver.or(earlier_target).unwrap_or("local".into()),
        script: format!("issues-{slug}-{}.py", &digest(&[&queue.name])[..8]),
        warnings: Vec::new(),
    };
    env.host.ask::<()>(&Question::SaveCronJob { job: json!(plan) })?;

    if let Some(saved) = Cron::inspect(env)?.job_of(queue) {
        check_label_is_kept(env, saved, queue)?;
        plan.warnings = warnings(saved, &plan);
        // Scheduling again is how a person says that a sleeping job is mended.
        env.write(|tx| {
            wakes::reset(tx, &saved.id)?;
            end_rest_for_price(tx, queue)?;
            wakes::forget_cut_runs(tx, &saved.id)
        })?;
    }
    Ok(plan)
}

impl Plan {
    pub fn is_report(&self) -> bool {
        self.name == REPORT_JOB
    }
}

pub fn schedule_report(env: &Env<'_>, when: &str, deliver: Option<String>) -> Result<Plan> {
    let (settings, cron) = (env.settings()?, Cron::ask(env)?);
    let earlier_target = cron.report_job().and_then(|job| job.deliver.clone()).filter(|target| target != "local");
    let mut plan = Plan {
        name: REPORT_JOB.into(),
        queue: String::new(),
        schedule: report_times(when)?,
        prompt: "",
        skills: Vec::new(),
        no_agent: true,
        enabled_toolsets: None,
        workdir: None,
        deliver: deliver.or(earlier_target).or_else(|| usual_target(settings, &cron)).unwrap_or("local".into()),
        script: "issues-report.py".into(),
        warnings: Vec::new(),
    };
    env.host.ask::<()>(&Question::SaveCronJob { job: json!(plan) })?;
    if let Some(saved) = Cron::inspect(env)?.report_job() {
        plan.warnings = warnings(saved, &plan);
    }
    Ok(plan)
}

/// Where news goes, or else where a queue's job delivers.
fn usual_target(settings: &Settings, cron: &Cron) -> Option<String> {
    for queue in settings.queues.iter().rev() {
        let chats: Vec<_> =
            queue.notify.iter().filter(|to| matches!(to, Destination::Target(_))).map(Destination::name).collect();
        if !chats.is_empty() {
            return Some(chats.join(","));
        }
    }
    settings
        .queues
        .iter()
        .rev()
        .find_map(|queue| cron.job_of(queue)?.deliver.clone().filter(|target| target != "local"))
}

/// A cron expression is Hermes's to judge.
fn report_times(typed: &str) -> Result<String> {
    let fields: Vec<_> = typed.split_whitespace().collect();
    if fields.len() == 5 {
        return Ok(fields.join(" "));
    }
    if let Ok(time) = jiff::civil::Time::strptime("%H:%M", typed.trim()) {
        return Ok(format!("{} {} * * *", time.minute(), time.hour()));
    }
    interval(typed).map_err(|_| {
        Error::new(Code::InvalidArgument, format!("--report {} is no schedule", text::quote(&typed.into()))).hint(
            "Write a time such as 8:00, an interval such as 12h, or a cron line in quotes, such as \"0 8 * * *\".",
        )
    })
}

pub fn remove_report(env: &Env<'_>) -> Result<Removal> {
    Ok(Removal { name: REPORT_JOB.into(), removed: env.host.ask(&Question::RemoveCronJob { name: REPORT_JOB })? })
}

/// A job works on every open issue only if a person has said so.
fn check_scope(env: &Env<'_>, queue: &Queue, existing: Option<&Job>, options: &Options) -> Result<()> {
    if let Some(job) = existing {
        if options.all {
            env.write(|tx| tx.forget(&had_label_key(job)))?;
        }
        return check_label_is_kept(env, job, queue);
    }
    if queue.filter.labels.is_empty() && !options.all {
        let problem = format!("the queue has no label, so it would work on every open issue of {}", queue.repo);
        let fix = format!("Run `{}`, or add --all.", queue.command_to_set("queue_label", "agent"));
        return Err(Error::new(Code::InvalidArgument, problem).hint(fix));
    }
    Ok(())
}

fn choose_workdir(queue: &Queue, existing: Option<&Job>, options: &Options) -> Result<String> {
    if let Some(typed) = &options.workdir {
        return checkout(typed);
    }
    if let Some(job @ Job { workdir: Some(folder), .. }) = existing {
        job.check_workdir()?;
        return Ok(folder.clone());
    }
    Err(Error::new(Code::InvalidArgument, "the agent needs a checkout to work in")
        .hint(format!("Add --workdir with a clone of {}.", queue.repo)))
}

fn warnings(saved: &Job, plan: &Plan) -> Vec<String> {
    let mut warnings = Vec::new();
    if saved.reaches_nobody || plan.deliver == "local" {
        let warning = "That reaches nobody: reports are only saved in cron/output. \
                       Give --deliver a chat that Hermes is set up for.";
        warnings.push(warning.into());
    }
    if !saved.enabled {
        warnings.push(format!("It is paused, until you run `hermes cron resume {}`.", saved.id));
    }
    warnings
}

/// The queue may be gone from the settings, and its job must still be removable.
pub fn remove(env: &Env<'_>, queue: Option<&str>) -> Result<Removal> {
    let name = match (env.settings().and_then(|settings| settings.queue(queue)), queue) {
        (Ok(known), _) => known.cron_job_name(),
        (Err(_), Some(gone)) => cron_job_name(gone),
        (Err(error), None) => return Err(error),
    };
    let removed = env.host.ask(&Question::RemoveCronJob { name: &name })?;
    Ok(Removal { name, removed })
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
