//! What `/issues` and the command line show. With no queue named, each covers all of them.

use jiff::Timestamp;
use rules::copilot;
use rules::issue_state::{Doubt, GroupCounts, IssueState};
use rules::model::Repo;
use rules::report::question;
use rules::runner::scheduler::Obstacle;
use rules::runner::status::Holdup;
use rules::settings::{Queue, Settings, WorkerKind};
use rules::text;
use serde::Serialize;

use super::runner::{self, RunnerStatus};
use crate::engine::ForgeSession;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::forge::Patience;
use crate::lookup::read_discussion;
use crate::views::claims::{ClaimView, claim_views};
use crate::views::fleet::Fleet;
use crate::views::history::History;
use crate::views::queue::{Entry, Overview, overview};
use crate::views::state::StateReader;
use crate::views::usage::{Unknowns, Usage};
use crate::workers::copilot::Pipeline;

/// How many of a Copilot queue's questions to a person are read from their issues.
const MOST_QUESTIONS_READ: usize = 200;

/// The answer of `list`. A queue that cannot be read hides neither the claims nor the other queues.
#[derive(Serialize)]
pub struct Listing {
    pub claims: Vec<ClaimView>,
    pub queues: Vec<Overview>,
    #[serde(flatten)]
    pub failure: Option<Error>,
}

/// Lists this profile's claims, and the open issues of one queue or of all.
pub async fn list(env: &Env<'_>, queue: Option<&str>) -> Result<Listing> {
    let settings = env.settings()?;
    let only = named_queue(settings, queue)?;
    let runner = runner::status(env)?;
    let claims = env.read(|tx| claim_views(tx, settings, only, &runner.local.abandoned))?;
    let mut listing = Listing { claims, queues: Vec::new(), failure: None };
    let session = ForgeSession::open(env, Patience::Tool)?;
    for queue in settings.named_or_all(queue)? {
        let reader = StateReader { lookup: session.lookup(queue), settings, local: &runner.local };
        let overview = match queue.worker {
            WorkerKind::Hermes | WorkerKind::Runner => overview(reader).await,
            WorkerKind::Copilot => pipeline_overview(&session, queue).await,
        };
        match overview {
            Ok(overview) => {
                // The queue shows these, with what to do.
                listing.claims.retain(|claim| !(claim.abandoned && overview.shows_as_abandoned(claim)));
                listing.queues.push(with_holdups(overview, queue, &runner));
            }
            // The next queue would only wait as long again.
            Err(error) if error.code.is_transient() => return Ok(Listing { failure: Some(error), ..listing }),
            Err(error) => listing.failure = Some(error),
        }
    }
    Ok(listing)
}

/// Adds all that keeps the runner from starting the queue's ready issues, including its rests.
fn with_holdups(overview: Overview, queue: &Queue, runner: &RunnerStatus) -> Overview {
    let mut counts = GroupCounts::default();
    overview.issues.iter().for_each(|entry| counts.add(&entry.state));
    let mut holdups = runner.holdups(queue, counts);
    for resting in runner.status.rests.iter().filter(|resting| runner.running && resting.queue == queue.name) {
        holdups.push(Holdup::new(queue, &Obstacle::Resting(resting.rest.fault.clone())));
    }
    Overview { holdups, ..overview }
}

/// Lists this profile's claims from its database, without asking the forge.
pub fn claimed(env: &Env<'_>, queue: Option<&str>) -> Result<Vec<ClaimView>> {
    let settings = env.settings()?;
    let only = named_queue(settings, queue)?;
    let abandoned = runner::status(env)?.local.abandoned;
    env.read(|tx| claim_views(tx, settings, only, &abandoned))
}

/// Reads what each issue has cost this profile, from its database.
pub fn usage(env: &Env<'_>, queue: Option<&str>, since: Option<Timestamp>) -> Result<Usage> {
    let only = named_queue(env.settings()?, queue)?;
    let mut issues = env.read(|tx| crate::views::usage::of_profile(tx, since))?;
    issues.retain(|issue| only.is_none_or(|queue| queue.name == issue.queue));
    Ok(Usage::of(issues, Unknowns::default()))
}

/// The whole fleet's usage, read from the forge alone. With no `since`, it is of all time.
pub async fn usage_of_fleet(env: &Env<'_>, queue: Option<&str>, since: Option<Timestamp>) -> Result<Usage> {
    let settings = env.settings()?;
    let session = ForgeSession::open(env, Patience::Tool)?;
    let queues = settings.named_or_all(queue)?;
    let since = since.unwrap_or(Timestamp::UNIX_EPOCH);
    let mut issues = Vec::new();
    let mut unknowns = Unknowns::default();
    for repo in repos_of(&queues) {
        let history = History::read(session.forge(), repo, since).await?;
        let fleet = Fleet::new(settings, &history, since);
        for queue in queues.iter().filter(|queue| queue.repo == *repo) {
            issues.extend(fleet.usage(queue));
            unknowns.add(fleet.unknowns(queue));
        }
    }
    Ok(Usage::of(issues, unknowns))
}

/// The repositories of those queues, each once.
pub(super) fn repos_of<'q>(queues: &[&'q Queue]) -> Vec<&'q Repo> {
    let mut repos = Vec::new();
    for queue in queues {
        if !repos.contains(&&queue.repo) {
            repos.push(&queue.repo);
        }
    }
    repos
}

fn named_queue<'a>(settings: &'a Settings, name: Option<&str>) -> Result<Option<&'a Queue>> {
    if name.is_some() { Ok(Some(settings.queue(name)?)) } else { Ok(None) }
}

/// A Copilot queue, in the states that a dry run finds.
pub(super) async fn pipeline_overview(session: &ForgeSession<'_>, queue: &Queue) -> Result<Overview> {
    let ticked = Pipeline::new(session, queue)?.dry_run().await?;
    let unreadable = |number| Entry { number, title: String::new(), state: IssueState::Unknown(Doubt::Unreadable) };
    let mut issues: Vec<_> = ticked.unreadable.into_iter().map(unreadable).collect();
    let mut questions_left = MOST_QUESTIONS_READ;
    for handled in &ticked.issues {
        let state = match &handled.decision {
            Ok(decision) if questions_left > 0 && decision.obstacle.is_some_and(copilot::Obstacle::needs_person) => {
                questions_left -= 1;
                let discussion = read_discussion(session.forge(), &queue.repo.issue(handled.number)).await;
                // The decision's own reason will do.
                IssueState::in_pipeline(decision, discussion.ok().and_then(|discussion| question(&discussion, queue)))
            }
            Ok(decision) => IssueState::in_pipeline(decision, None),
            Err(error) => IssueState::Unknown(Doubt::Failed(error.code)),
        };
        issues.push(Entry { number: handled.number, title: text::title(&handled.title), state });
    }
    Ok(Overview::new(queue, issues))
}
