//! Checks the machine before an issue is claimed: at the start, after a change of settings, and after a fault. It
//! costs no tokens, and posts nothing.

use rules::model::Marker;
use rules::pick::eligibility::queue_whoever_has_it;
use rules::proof::pull_checks::PullChecks;
use rules::runner::outcome::Halt;
use rules::runner::repo_rules::{Finding, Trials, Weight};
use rules::runner::rest::{Cause, Fault};
use rules::runner::scheduler::{ProbeEnd, ProbePlan};
use rules::runner::{branches, wording};
use rules::settings::{Queue, WorkerKind};
use rules::text::code_span;

use super::asking::comment_once;
use super::git::{Fetched, Git};
use super::job::Job;
use super::note::{Note, UnreadNote};
use super::repo_rules::RulesCheck;
use super::stop::Flow;
use crate::error::{Code, Error, Result};
use crate::workshop::{Checkout, Workspace};

/// Checks that this machine can work on the queue, and saves what a killed runner has left.
pub async fn run(job: &Job<'_>, plan: ProbePlan) -> ProbeEnd {
    match try_machine(job, plan).await {
        Ok(()) => ProbeEnd::Passed,
        Err(_) if job.stop.is_ordered() => ProbeEnd::Stopped,
        Err(Halt::Fault(fault @ Fault { cause: Cause::Base, .. })) => ProbeEnd::Failed(fault),
        Err(Halt::Fault(fault)) => ProbeEnd::Failed(Fault { cause: Cause::Machine, ..fault }),
        Err(other) => ProbeEnd::Failed(Fault { cause: Cause::Machine, reason: other.line() }),
    }
}

async fn try_machine(job: &Job<'_>, plan: ProbePlan) -> Flow<()> {
    let trying = async {
        job.machine.workshop.check_programs(&job.queue).await?;
        let git = job.git().await?;
        for workspace in git.mirror.leftovers() {
            job.make_room(&*workspace).await;
        }
        if plan.checks_machine && job.machine.workshop.check_disk().is_ok() {
            git.mirror.repair().await?;
        }
        let mut fetched = git.fetch().await?;
        if let Some(branch) = fetched.refs.branches().find(|branch| branches::is_in_the_way(&job.queue, branch)) {
            let problem = format!("the branch {} is in the way of the runner's own", code_span(branch));
            return Err(Error::new(Code::InvalidSetting, problem).hint("Change the setting branch_prefix."));
        }
        // This comes before the check of the disk, since it makes room.
        save_leftovers(job, &git, &fetched).await?;
        job.machine.workshop.check_disk()?;
        let base = fetched.base.clone();
        git.mirror.check_may_push(&base).await?;
        check_rules(job, &git, &fetched).await?;
        // A later look can make up for this one, and every merge has its own.
        if let Err(error) = job.watch_base(&git, &mut fetched, &PullChecks::default()).await {
            job.env.warn(format!("the base's checks are not read: {error}"));
        }
        if plan.checks_machine {
            git.mirror.check_out(Checkout { commit: &base, branch: "trial", base: &base }).await?.remove().await?;
            let session = job.session()?;
            session.forge().check_may_write(&job.queue.repo).await?;
            session.forge().check_may_open_pulls(&job.queue.repo).await?;
        }
        Ok::<_, Error>((git, base))
    };
    let (git, base) = job.stop.run(trying).await?;
    if plan.checks_base {
        job.starts_transcript.set(true);
        job.check_base(&git, &base).await?;
    }
    Ok(())
}

/// Fails for a rule of the repository under which no pull request of the runner could merge.
async fn check_rules(job: &Job<'_>, git: &Git<'_>, fetched: &Fetched) -> Result<()> {
    let session = job.session()?;
    let check = RulesCheck::begin(session.lookup(&job.queue), &git.base_branch, &git.author).await?;
    let mut trials = Trials::default();
    if check.needs_trials()? {
        trials = check.run_trials(&*git.mirror, &fetched.refs, &fetched.base).await?;
    }
    match check.findings(&trials).into_iter().find(|finding| finding.weight == Weight::Stops) {
        Some(Finding { problem, fix, .. }) => Err(Error::new(Code::InvalidSetting, problem).hint(fix)),
        None => Ok(()),
    }
}

/// Saves the work in each workspace that nobody is using. Queues can share a mirror, and each saves its own issues',
/// under its own settings.
async fn save_leftovers(job: &Job<'_>, git: &Git<'_>, fetched: &Fetched) -> Result<()> {
    for workspace in git.mirror.leftovers() {
        let Some(note) = Note::of(&*workspace) else {
            workspace.remove().await?;
            continue;
        };
        let key = job.queue.repo.issue(note.issue);
        let issue = match job.session()?.forge().issue(&key).await {
            Err(error) if error.code.is_final() => None,
            found => Some(found?),
        };
        let settings = job.env.settings()?;
        let is_of_repo = |queue: &&Queue| queue.repo == key.repo;
        let named = settings.runner_queues().filter(is_of_repo).find(|queue| note.queue.as_ref() == Some(&queue.name));
        let by_labels = issue.as_ref().and_then(|issue| queue_whoever_has_it(settings, &key.repo, issue));
        let queue = named.or(by_labels.filter(|queue| queue.worker == WorkerKind::Runner));
        // A push could bring back a branch that was merged and deleted meanwhile.
        let kept = match queue.filter(|_| issue.is_some_and(|issue| issue.is_open)) {
            Some(queue) if queue.name != job.queue.name => continue,
            Some(_) => save_leftover(job, git, fetched, &*workspace, note).await?,
            None => Some(workspace.keep(key.number).await?),
        };
        let result = kept.map_or("It is saved.".to_owned(), |folder| wording::kept(&folder));
        job.machine.say(&job.env, &format!("{key} had work left in a workspace. {result}"));
    }
    Ok(())
}

/// Saves one workspace's work to the forge. If not all of it can be saved, the workspace is kept, a comment on the
/// issue says so, and its name among the kept ones is returned.
async fn save_leftover(
    job: &Job<'_>,
    git: &Git<'_>,
    fetched: &Fetched,
    workspace: &dyn Workspace,
    note: UnreadNote,
) -> Result<Option<String>> {
    let issue = note.issue;
    let saving = async {
        let note =
            note.read(git, fetched).await?.ok_or_else(|| Error::new(Code::HostError, "its note cannot be read"))?;
        job.save_work(git, workspace, &note).await
    };
    let (reason, folder) = match saving.await {
        Ok(None) => return Ok(None),
        Ok(Some(withheld)) => (withheld.reason, withheld.folder),
        // With room on the disk the cause lies in this workspace, which must not hold the queue up.
        Err(error) if error.code == Code::HostError && job.machine.workshop.check_disk().is_ok() => {
            (format!("{}.", error.message).into(), workspace.keep(issue).await?)
        }
        Err(error) => return Err(error),
    };
    let session = job.session()?;
    let text = wording::leftover_is_kept(&job.public(reason.text()), &folder, session.forge().scrubber())?;
    if let Err(error) =
        comment_once(&session, &job.queue.repo.issue(issue), &text, &Marker::Note { id: job.env.nonce() }).await
    {
        job.env.warn(format!("{issue} is not told of its kept workspace: {error}"));
    }
    Ok(Some(folder))
}
