//! `hermes issues run`, `status` and `logs`, and the cron job that keeps a runner alive.

use std::io::{Read, Seek, SeekFrom};

use jiff::SignedDuration;
use rules::access::Target;
use rules::issue_state::GroupCounts;
use rules::model::{Claim, IssueNumber};
use rules::pick::eligibility::Eligibility;
use rules::runner::fallback::Outage;
use rules::runner::local::LocalFacts;
use rules::runner::scheduler::RunMode;
pub use rules::runner::status::{AtWork, Status, Waiting};
use rules::runner::status::{CACHE_KEY, Holdup, LOCK};
use rules::settings::{MissingLabel, Queue, WorkerKind};
use rules::text::{self, Scrubber};
use serde::Serialize;
use serde::de::IgnoredAny;

use super::cron::Cron;
use super::news;
use crate::edges::Question;
use crate::engine::ForgeSession;
use crate::env::Env;
use crate::error::{Code, Error, Result};
use crate::forge::Patience;
use crate::lookup::read_thread;
use crate::store::Lock;
pub use crate::workers::runner::Summary;
use crate::workers::runner::{self, Options};
use crate::workshop::{self, Workshop};

/// How long to wait for the runner's lock. `status` holds it for a moment, to see whether it is free.
const LOCK_PATIENCE: SignedDuration = SignedDuration::from_millis(300);
const FOLLOW_EVERY: SignedDuration = SignedDuration::from_millis(300);
const REMEMBER_TOLD: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The arguments of `hermes issues run`.
pub struct RunRequest<'r> {
    pub queue: Option<&'r str>,
    pub issue: Option<Target>,
    pub once: bool,
    /// Whether a cron job has started the runner. It then works on the queues that have such a job, for as long as they
    /// have.
    pub is_scheduled: bool,
    pub is_quiet: bool,
}

/// A request to run that has passed its checks. It holds the profile's lock for runners.
struct Prepared<'p> {
    /// The queue that was named, or the named issue's.
    named_queue: Option<&'p str>,
    queues: Vec<&'p Queue>,
    only_issue: Option<IssueNumber>,
    _lock: Lock,
}

/// Runs the runner on this machine, and delivers its news meanwhile.
pub async fn run(env: &Env<'_>, request: &RunRequest<'_>) -> Result<Summary> {
    let workshop = workshop::of_this_machine(env)?;
    let prepared = prepare(env, &*workshop, request).await?;
    let side_work = async {
        if !request.is_quiet && prepared.only_issue.is_none() {
            unless_signalled(&*workshop, say_missing_labels(env, &prepared.queues)).await;
        }
    };
    let mut work =
        Box::pin(async { tokio::join!(biased; supervise(env, &*workshop, request, &prepared), side_work).0 });
    let summary = tokio::select! {
        biased;
        summary = &mut work => summary,
        () = Box::pin(news::keep_delivering(env)) => work.await,
    };
    unless_signalled(&*workshop, news::deliver_last(&env.afresh())).await;
    if !request.is_quiet {
        env.logs.take().iter().for_each(|line| env.say(&format!("warning: {}", text::line(line, 600))));
    }
    summary
}

/// Runs the runner for all of its queues in `workshop`, and delivers no news.
#[cfg(feature = "simulation")]
pub async fn run_in(env: &Env<'_>, workshop: &dyn Workshop) -> Result<Summary> {
    let request = RunRequest { queue: None, issue: None, once: false, is_scheduled: false, is_quiet: false };
    supervise(env, workshop, &request, &prepare(env, workshop, &request).await?).await
}

/// Takes the lock, and fails at once for what would keep the runner from doing anything.
async fn prepare<'p>(env: &'p Env<'_>, workshop: &dyn Workshop, request: &RunRequest<'p>) -> Result<Prepared<'p>> {
    let mut named_queue = request.queue;
    if let Some(target) = &request.issue {
        named_queue = Some(&queue_of(env, target)?.name);
    }
    let queues = runner_queues(env, named_queue)?;
    let lock = env.lock(LOCK, LOCK_PATIENCE).await.map_err(|error| match error.code {
        Code::Busy => Error::new(Code::Busy, "a runner is running in this profile already")
            .hint("`hermes issues status` shows what it is doing."),
        _ => error,
    })?;
    forget_last_runners_poll(env);
    ForgeSession::open(env, Patience::Tool)?;
    for queue in &queues {
        workshop.check_programs(queue).await?;
    }
    let only_issue = request.issue.as_ref().and_then(|target| target.issue.as_ref()).map(|issue| issue.number);
    if let Some(number) = only_issue {
        check_is_in_queue(env, queues[0], number).await?;
        runner::forget_outages(env)?;
    }
    Ok(Prepared { named_queue, queues, only_issue, _lock: lock })
}

/// Announces the queues, and runs the runner until it stops.
async fn supervise(
    env: &Env<'_>,
    workshop: &dyn Workshop,
    request: &RunRequest<'_>,
    prepared: &Prepared<'_>,
) -> Result<Summary> {
    if !request.is_quiet {
        let names: Vec<_> =
            prepared.queues.iter().map(|queue| format!("queue {} on {}", queue.name, queue.repo)).collect();
        env.say(&format!("The runner works on {}. Ctrl-C stops it, and loses no work.", names.join(", ")));
    }
    let options = Options {
        queues: &|env| names_to_work_on(env, prepared.named_queue, request.is_scheduled),
        mode: if request.once || prepared.only_issue.is_some() { RunMode::Once } else { RunMode::Continuous },
        only: prepared.only_issue,
        is_quiet: request.is_quiet,
    };
    Box::pin(runner::run(env, workshop, options)).await
}

/// Does `work`, but gives it up as soon as a person wants the command to stop.
async fn unless_signalled<T>(workshop: &dyn Workshop, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        () = workshop.wait_for_signal() => None,
        done = Box::pin(work) => Some(done),
    }
}

/// Prints a warning for each of the queues' labels that its repository lacks.
async fn say_missing_labels(env: &Env<'_>, queues: &[&Queue]) {
    for queue in queues {
        // An outage is the first poll's to tell.
        let _ = say_missing_labels_of(env, queue).await;
    }
}

async fn say_missing_labels_of(env: &Env<'_>, queue: &Queue) -> Result<()> {
    let session = ForgeSession::open(env, Patience::Tool)?;
    let existing = session.forge().labels(&queue.repo).await?;
    for label in &queue.filter.labels {
        if let Some(missing) = MissingLabel::among(&existing, label, "queue_label", queue, session.forge_name()) {
            env.say(&format!("warning: {}. {}", missing.problem, missing.fix));
        }
    }
    Ok(())
}

/// Forgets the last runner's queues and next poll, so that one that is starting appears neither stuck nor held up. A
/// failure is ignored, since a full disk must not keep it from starting.
fn forget_last_runners_poll(env: &Env<'_>) {
    let _ = env.write(|tx| {
        let last: Status = tx.cached(CACHE_KEY)?.unwrap_or_default();
        let status = Status { poll_due_at: Some(tx.now), queues: Vec::new(), holdups: Vec::new(), ..last };
        tx.cache(CACHE_KEY, &status, tx.now + REMEMBER_TOLD)
    });
}

/// The queue that `target` means. If it names none, and exactly one of the runner's queues fits, it is that one.
pub(super) fn queue_of<'e>(env: &'e Env<'_>, target: &Target) -> Result<&'e Queue> {
    let settings = env.settings()?;
    let named_repo = target.issue.as_ref().and_then(|issue| issue.repo.as_ref());
    let fitting: Vec<_> =
        settings.runner_queues().filter(|queue| named_repo.is_none_or(|repo| *repo == queue.repo)).collect();
    match fitting.as_slice() {
        [only] if target.queue.is_none() => Ok(only),
        _ => target.queue(settings),
    }
}

/// The named queue, or all, restricted to those whose worker is the runner. It fails if that leaves none.
pub(super) fn runner_queues<'e>(env: &'e Env<'_>, named: Option<&str>) -> Result<Vec<&'e Queue>> {
    let mut queues = env.settings()?.named_or_all(named)?;
    let first = queues[0];
    queues.retain(|queue| queue.worker == WorkerKind::Runner);
    if queues.is_empty() {
        let hint = format!("Set queue_label, and run `{}`.", first.command_to_set("worker", "runner"));
        return Err(Error::new(Code::InvalidSetting, "no such queue has the runner as its worker").hint(hint));
    }
    Ok(queues)
}

/// The names of the queues that the runner should work on now. The list is empty once the plugin is disabled.
/// Unreadable settings are an error instead, since they may be half typed and must stop no agent.
fn names_to_work_on(env: &Env<'_>, named: Option<&str>, is_scheduled: bool) -> Result<Vec<String>> {
    if env.host.ask::<IgnoredAny>(&Question::Settings).is_err_and(|error| error.code == Code::InvalidSetting) {
        return Ok(Vec::new());
    }
    env.settings()?;
    let mut queues = runner_queues(env, named).unwrap_or_default();
    if is_scheduled {
        let cron = Cron::ask(env)?;
        queues.retain(|queue| cron.job_of(queue).is_some_and(|job| job.enabled));
    }
    Ok(queues.iter().map(|queue| queue.name.clone()).collect())
}

/// Fails with the reason if the runner would skip the issue. Without this check, `run 12` would do nothing and not say
/// why.
async fn check_is_in_queue(env: &Env<'_>, queue: &Queue, number: IssueNumber) -> Result<()> {
    let session = ForgeSession::open(env, Patience::Tool)?;
    let thread = read_thread(session.forge(), &queue.repo.issue(number)).await?;
    let me = &thread.discussion.me;
    let eligibility = Eligibility { me, settings: env.settings()?, queue, filter: Some(&queue.filter) };
    let is_ours = env.read(|tx| tx.claim(&thread.key))?.is_some();
    let skip = match eligibility.judge(&thread.issue, &thread.discussion.leases, None) {
        None => session.lookup(queue).distrust(&thread.issue).await?,
        Some(_) if is_ours || eligibility.is_filtered_for_our_assignment(&thread.issue) => None,
        skip => skip,
    };
    match skip {
        Some(skip) => Err(Error::new(Code::InvalidArgument, format!("{} is {skip}", thread.key))
            .hint("The runner takes open issues that have the queue's label, and that nobody else has.")),
        None => Ok(()),
    }
}

/// Whether this profile has a live runner, and what it is doing.
#[derive(Serialize)]
pub struct RunnerStatus {
    pub running: bool,
    pub stuck: bool,
    /// What the build caches take on the disk.
    pub cache_bytes: u64,
    /// The agents that cannot work now, in queues with a fallback.
    pub outages: Vec<Outage>,
    #[serde(flatten)]
    pub status: Status,
    #[serde(skip)]
    pub local: LocalFacts,
}

impl RunnerStatus {
    /// Whether a runner is running, and works on this queue.
    pub fn serves(&self, queue: &Queue) -> bool {
        self.running && self.status.has_queue(&queue.name)
    }

    /// Why the runner starts none of the queue's ready issues. Rests are not among the reasons.
    pub fn holdups(&self, queue: &Queue, counts: GroupCounts) -> Vec<Holdup> {
        if queue.worker != WorkerKind::Runner || counts.next == 0 {
            Vec::new()
        } else if self.serves(queue) {
            self.status.holdups.iter().filter(|holdup| holdup.queue == queue.name).cloned().collect()
        } else {
            Holdup::without_runner(queue, counts)
        }
    }
}

/// The status of this profile's runner. If that has stopped, it has what waited when it did.
pub fn status(env: &Env<'_>) -> Result<RunnerStatus> {
    // One at a time, or two of the board's tabs would each take the other's try for a runner.
    let running = env.store.in_memory(|(): &mut ()| env.store.try_lock(LOCK).map(|lock| lock.is_none()))?;
    let mut status: Status = env.read(|tx| tx.cached(CACHE_KEY))?.unwrap_or_default();
    if !running {
        status = Status {
            started_at: None,
            poll_due_at: None,
            queues: Vec::new(),
            agents: Vec::new(),
            holdups: Vec::new(),
            ..status
        };
    }
    let mut local = LocalFacts::default();
    for claim in env.read(|tx| tx.claims())?.into_iter().filter(Claim::is_runners) {
        // A job can outlive its queue's place in the settings.
        let has_job = status.agents.iter().any(|agent| agent.repo.issue(agent.issue_number) == claim.issue);
        let is_attended = running && (has_job || status.has_queue(&claim.queue));
        if !is_attended {
            local.abandoned.push(claim.nonce);
        }
    }
    for waiting in &mut status.waiting {
        // It is taken out, since `status` says the same in words.
        if let Some(wait) = waiting.local.take().filter(|_| running) {
            local.waits.push((waiting.repo.issue(waiting.issue_number), wait));
        }
    }
    let known = runner::outages(env)?;
    let mut outages = Vec::new();
    for outage in
        env.settings().iter().flat_map(|it| it.runner_queues()).flat_map(|it| known.covered_in(&it.runner, env.now()))
    {
        if !outages.contains(&outage) {
            outages.push(outage);
        }
    }
    Ok(RunnerStatus {
        running,
        outages,
        stuck: status.is_stuck(env.now()),
        cache_bytes: workshop::size_of_caches(env),
        status,
        local,
    })
}

/// Reads the issue's transcript, with secrets removed. If `follow` is set, it instead prints the transcript as it grows
/// until it is interrupted, and returns an empty text.
pub async fn transcript(env: &Env<'_>, target: &Target, follow: bool) -> Result<String> {
    let Some(named) = &target.issue else { return Ok(String::new()) };
    let issue = queue_of(env, target)?.repo.issue(named.number);
    let path = workshop::transcript_file(env, &issue);
    let shown =
        |bytes: &[u8]| Scrubber::default().scrub(&text::output_end(&String::from_utf8_lossy(bytes), usize::MAX));
    if !follow {
        let missing = Error::new(Code::NotFound, format!("this profile has no transcript of {issue}"));
        let hint = "It is on the machine whose runner last worked on the issue.";
        return std::fs::read(&path).map(|bytes| shown(&bytes)).map_err(|_| missing.hint(hint));
    }
    let workshop = workshop::of_this_machine(env)?;
    let mut printed = 0;
    let mut read_on = || {
        let mut file = std::fs::File::open(&path)?;
        if file.metadata()?.len() < printed {
            printed = 0;
        }
        let mut new = Vec::new();
        file.seek(SeekFrom::Start(printed)).and_then(|_| file.read_to_end(&mut new))?;
        printed += new.len() as u64;
        std::io::Result::Ok(new)
    };
    loop {
        if let Some(new) = read_on().ok().filter(|new| !new.is_empty()) {
            env.say(&shown(&new));
        }
        if unless_signalled(&*workshop, env.clock.sleep(FOLLOW_EVERY)).await.is_none() {
            return Ok(String::new());
        }
    }
}

/// What the cron job of a runner's queue does: it starts a runner if there is none, and gives the news to deliver.
pub async fn keep_alive(env: &Env<'_>, queue: &Queue) -> Result<String> {
    let RunnerStatus { running, status, .. } = status(env)?;
    if !running {
        ForgeSession::open(env, Patience::Tool)?;
        workshop::of_this_machine(env)?.check_programs(queue).await?;
        env.host.ask::<()>(&Question::StartRunner)?;
    }
    if !queue.notify.is_empty() {
        return Ok(String::new());
    }
    let mut news = Vec::new();
    for resting in status.rests.iter().filter(|resting| resting.queue == queue.name) {
        let key = format!("told of rest {} {:?} {}", queue.name, resting.rest.fault.cause, resting.rest.since);
        if env.read(|tx| tx.cached::<bool>(&key))?.is_none() {
            let reason = text::for_chat(&resting.rest.fault.reason);
            news.push(format!("The runner's queue {} rests, and tries again by itself: {reason}", queue.name));
        }
        env.write(|tx| tx.cache(&key, &true, tx.now + REMEMBER_TOLD))?;
    }
    Ok(news.join("\n"))
}
