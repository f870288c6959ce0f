//! What a cron job's launcher makes of a tick: wake the model, tell the user of a fault, or stay asleep.

use jiff::SignedDuration;
use rules::model::Caller;
use rules::settings::WorkerKind;
use rules::text;
use rules::wakes::{Excuse, FailedTicks};
use serde::Serialize;

use super::cron::{Cron, check_label_is_kept};
use super::tick;
use crate::engine::Mode;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::workers::hermes::wakes;

const REMEMBER: SignedDuration = SignedDuration::from_hours(30 * 24);

/// With no `output`, the shim wakes the model once for each `lasting` error, as it must for a missing library too.
#[derive(Serialize)]
pub struct Launched {
    output: Option<String>,
    passing: Option<Error>,
    lasting: Option<Error>,
}

pub async fn launch(env: &Env<'_>, queue: &str) -> Launched {
    let Outcome { output, failure } = match run_tick(env, queue).await {
        Ok(outcome) => outcome,
        Err(error) => Outcome { output: None, failure: Some(error) },
    };
    super::news::deliver(env).await;
    // A database that cannot count has failed the tick too, with an error of its own.
    let has_lasted = count_failures(env, queue, failure.as_ref()).unwrap_or(false);
    match failure {
        Some(error) if error.code.is_transient() && !has_lasted => {
            Launched { output, passing: Some(error), lasting: None }
        }
        lasting => Launched { output, passing: None, lasting },
    }
}

/// Orders go out beside a failure: it will come again, and they will not.
struct Outcome {
    output: Option<String>,
    failure: Option<Error>,
}

async fn run_tick(env: &Env<'_>, queue: &str) -> Result<Outcome> {
    let settings = env.settings()?;
    let queue = settings.queue(Some(queue)).map_err(|error| {
        let remove = format!("hermes issues schedule --queue {} --remove", text::shell_word(queue));
        error.hint(format!("The job's queue is not in the settings. Put it back, or run `{remove}`."))
    })?;
    let cron = Cron::ask(env)?;
    let job = cron.job_of(queue);
    if let Some(job) = job {
        job.check_fits(queue)?;
    }
    if queue.worker == WorkerKind::Runner {
        let news = super::runner::keep_alive(env, queue).await?;
        return Ok(Outcome {
            output: Some(if news.is_empty() { tick::STAY_ASLEEP.into() } else { news }),
            failure: None,
        });
    }
    let mut wakes = None;
    // The pipeline counts its own wakes, for each pull request.
    if let Some(job) = job
        && queue.worker == WorkerKind::Hermes
    {
        job.check_workdir()?;
        check_label_is_kept(env, job, queue)?;
        let so_far = env.read(|tx| wakes::of(tx, &job.id, &cron.setup_digest))?;
        // With no tick, a claim that this job cannot work on runs out and is free for others.
        if so_far.is_asleep(env.now()) {
            return Ok(Outcome { output: None, failure: so_far.fault() });
        }
        wakes = Some(so_far);
    }

    let caller = match job {
        Some(job) => Caller::Job(job.id.clone()),
        None => Caller::Person,
    };
    let report = tick::run(env, queue, &caller, Mode::Act).await?;
    let mut failure = report.fault();
    if let (Some(job), Some(wakes)) = (job, wakes)
        && report.wake_agent
    {
        // Runs that met a failing issue are explained by its setback, which is told in its own time.
        if !(report.has_setback && wakes.excuse == Some(Excuse::Refused)) {
            failure = failure.or(wakes.fault());
        }
        env.write(|tx| wakes::add_one(tx, &job.id, wakes))?;
    }
    let output = if report.wake_agent || failure.is_none() { Some(report.text()) } else { None };
    Ok(Outcome { output, failure })
}

/// True once a failure has gone on for too long to be waited out in silence.
fn count_failures(env: &Env<'_>, queue: &str, failure: Option<&Error>) -> Result<bool> {
    let key = format!("failed ticks {queue}");
    env.write(|tx| {
        let Some(error) = failure else { return tx.forget(&key).map(|()| false) };
        let mut streak = tx.cached(&key)?.unwrap_or(FailedTicks { since: tx.now, ticks: 0 });
        streak.ticks += 1;
        tx.cache(&key, &streak, tx.now + REMEMBER)?;
        Ok(streak.have_lasted(error, tx.now))
    })
}
