//! Whether each cron job can do its work, and what else in Hermes bears on unattended runs.

use rules::model::{Caller, PLUGIN};
use rules::settings::{Queue, Settings, WorkerKind};
use rules::text;

use super::{Report, Status};
use crate::app::cron::{Cron, Job, check_label_is_kept};
use crate::app::tick;
use crate::engine::Mode;
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::workers::hermes::budgets::rest_for_price;
use crate::workers::hermes::wakes;

impl Report {
    pub(super) fn hermes(&mut self, cron: &Cron) {
        if cron.webhooks_have_tools {
            self.warn(
                "hermes",
                "runs that a webhook starts have the issue tools, and strangers may write their prompts",
                format!("Unless you mean that, run `hermes tools disable {PLUGIN} --platform webhook`."),
            );
        }
        if cron.compression_changes_ids {
            self.warn(
                "hermes",
                "compression.in_place is off, so a chat that is compressed by hand loses its claim",
                "Run `hermes config set compression.in_place true`.",
            );
        }
    }

    pub(super) async fn jobs(&mut self, env: &Env<'_>, cron: &Cron, settings: &Settings) {
        let ours: Vec<_> = cron.jobs.iter().filter(|job| job.name.starts_with("issues-")).collect();
        if let Some(job) = cron.report_job() {
            self.job(job, faults_in_hermes(job));
        } else if ours.is_empty() {
            let needs_checkout = settings.queues.iter().any(|queue| queue.worker == WorkerKind::Hermes);
            let option = if needs_checkout { " --workdir CHECKOUT" } else { "" };
            return self.pass("cron", format!("no job; `hermes issues schedule{option}` makes one"));
        }
        // A tick would only repeat what has failed above.
        let may_tick = self.is_healthy();
        for job in ours {
            let name = text::line(&job.name, 80);
            let Some(queue) = settings.queues.iter().find(|queue| queue.cron_job_name() == job.name) else {
                let fix = format!("Run `{} --remove`.", job.schedule_command());
                // Without our launcher it may be some other job of the user's.
                let status = if job.has_launcher { Status::Failed } else { Status::Warning };
                self.add("cron", status, format!("{name} has no queue in the settings"), Some(fix));
                continue;
            };
            let mut faults = faults_in_hermes(job);
            faults.extend(check_label_is_kept(env, job, queue).err());
            let wakes = env.read(|tx| wakes::of(tx, &job.id, &cron.setup_digest));
            faults.extend(wakes.ok().and_then(|wakes| wakes.fault()));
            faults.extend(job.check_fits(queue).err());
            if let Ok(Some(reason)) = env.read(|tx| rest_for_price(tx, queue)) {
                let fix = format!("If you have changed the model since, run `{}`.", job.schedule_command());
                faults.push(Error::new(Code::InvalidSetting, reason).hint(fix));
            }
            if may_tick
                && queue.worker != WorkerKind::Runner
                && let Err(error) = try_tick(env, queue).await
            {
                faults.push(Error { message: format!("a tick fails: {error}"), ..error });
            }
            self.job(job, faults);
        }
        if cron.has_gateway() {
            self.pass("gateway", "running");
        } else {
            let fix = "Run `hermes gateway install`, or keep `hermes gateway run` open.";
            self.warn("gateway", "not running, so no cron job fires", fix);
        }
    }

    fn job(&mut self, job: &Job, faults: Vec<Error>) {
        let name = text::line(&job.name, 80);
        if !faults.is_empty() {
            for fault in faults {
                self.add("cron", Status::Failed, format!("{name}: {fault}"), fault.hint);
            }
        } else if !job.enabled {
            self.warn("cron", format!("{name} is paused"), format!("Run `hermes cron resume {}`.", job.id));
        } else if let Some(cause) = &job.delivery_error {
            let detail = format!("{name} could not deliver its last report: {}", text::line(cause, 200));
            let fix = format!("If the target is wrong, run `{} --deliver TARGET`.", job.schedule_command());
            self.warn("cron", detail, fix);
        } else if let Some(target) = job.deliver.as_deref().filter(|target| job.reaches_nobody && *target != "local") {
            let fix = format!("Set that chat up in Hermes, or run `{} --deliver TARGET`.", job.schedule_command());
            self.warn("cron", format!("{name}: {} reaches nobody", text::line(target, 100)), fix);
        } else {
            self.pass("cron", format!("{name}, {}", job.schedule));
        }
    }
}

fn faults_in_hermes(job: &Job) -> Vec<Error> {
    let schedule = job.schedule_command();
    let fault = |problem: &str, fix: String| Error::new(Code::HostError, problem).hint(fix);
    let mut faults = Vec::from_iter(job.check_workdir().err());
    if !job.has_launcher {
        faults.push(fault("its launcher is gone, or looks for the plugin elsewhere", format!("Run `{schedule}`.")));
    }
    if job.lacks_tools && !job.no_agent {
        let fix = format!("Run `hermes tools enable {PLUGIN} --platform cron`, and check agent.disabled_toolsets.");
        faults.push(fault("the plugin's toolset is off for cron", fix));
    }
    if job.model_changed {
        let problem = "the default model or provider has changed, so Hermes refuses to run it";
        faults.push(fault(problem, format!("To work with the new one, run `{schedule}`.")));
    } else if let Some(cause) = &job.run_error {
        let cause = text::line(&text::Scrubber::default().scrub(cause), 200);
        faults.push(fault(&format!("its last run failed: {cause}"), format!("Mend that, then run `{schedule}`.")));
    }
    faults
}

async fn try_tick(env: &Env<'_>, queue: &Queue) -> Result<()> {
    match tick::run(env, queue, &Caller::Person, Mode::DryRun).await?.failure {
        Some(error) => Err(error),
        None => Ok(()),
    }
}
