//! What `/issues` and the command line show. With no queue named, each covers all of them.

use jiff::Timestamp;
use rules::copilot::{Decision, Obstacle, State};
use rules::model::Repo;
use rules::settings::{Queue, Settings, WorkerKind};
use rules::text;
use serde::Serialize;

use super::tick::Line;
use crate::engine::ForgeSession;
use crate::env::Env;
use crate::error::{Error, Result};
use crate::forge::Patience;
use crate::views::claims::{ClaimView, claim_views};
use crate::views::fleet::Fleet;
use crate::views::history::History;
use crate::views::queue::{Entry, Overview, overview};
use crate::views::usage::{Unknowns, Usage};
use crate::workers::copilot::Pipeline;

/// A queue that cannot be read hides neither the claims nor the other queues.
#[derive(Serialize)]
pub struct Listing {
    pub claims: Vec<ClaimView>,
    pub queues: Vec<Overview>,
    #[serde(flatten)]
    pub failure: Option<Error>,
}

pub async fn list(env: &Env<'_>, queue: Option<&str>) -> Result<Listing> {
    let mut listing = Listing { claims: claimed(env, queue)?, queues: Vec::new(), failure: None };
    let settings = env.settings()?;
    let session = ForgeSession::open(env, Patience::Tool)?;
    for queue in settings.named_or_all(queue)? {
        let overview = match queue.worker {
            WorkerKind::Hermes | WorkerKind::Runner => overview(session.lookup(queue), settings).await,
            WorkerKind::Copilot => pipeline_overview(&session, queue).await,
        };
        match overview {
            Ok(overview) => listing.queues.push(overview),
            // The next queue would only wait as long again.
            Err(error) if error.code.is_transient() => return Ok(Listing { failure: Some(error), ..listing }),
            Err(error) => listing.failure = Some(error),
        }
    }
    Ok(listing)
}

pub fn claimed(env: &Env<'_>, queue: Option<&str>) -> Result<Vec<ClaimView>> {
    let settings = env.settings()?;
    let only = named_queue(settings, queue)?;
    env.read(|tx| claim_views(tx, settings, only))
}

pub fn usage(env: &Env<'_>, queue: Option<&str>, since: Option<Timestamp>) -> Result<Usage> {
    let only = named_queue(env.settings()?, queue)?;
    let mut issues = env.read(|tx| crate::views::usage::of_profile(tx, since))?;
    issues.retain(|issue| only.is_none_or(|queue| queue.name == issue.queue));
    Ok(Usage::of(issues, Unknowns::default()))
}

/// From the forge alone. With no `since`, of all time.
pub async fn usage_of_fleet(env: &Env<'_>, queue: Option<&str>, since: Option<Timestamp>) -> Result<Usage> {
    let settings = env.settings()?;
    let session = ForgeSession::open(env, Patience::Tool)?;
    let queues = settings.named_or_all(queue)?;
    let since = since.unwrap_or(Timestamp::UNIX_EPOCH);
    let (mut issues, mut unknowns) = (Vec::new(), Unknowns::default());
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

/// Each once.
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

/// A Copilot queue's states are what a dry run finds.
pub(super) async fn pipeline_overview(session: &ForgeSession<'_>, queue: &Queue) -> Result<Overview> {
    let ticked = Pipeline::new(session, queue)?.dry_run().await?;
    let mut issues: Vec<_> = ticked.unreadable.into_iter().map(|number| entry(Line::unreadable(number))).collect();
    for handled in &ticked.issues {
        let mut line = Line::of(handled);
        let needs_person = match &handled.decision {
            Ok(decision) => {
                // It would stay queued even with room.
                if decision.state == State::Queued && decision.obstacle.is_some() {
                    line.state = "skipped";
                }
                decision.obstacle.is_some_and(|obstacle| obstacle != Obstacle::NotFree)
            }
            Err(error) => !error.code.is_transient(),
        };
        let mut entry = Entry { title: text::title(&handled.title), needs_person, ..entry(line) };
        if let Ok(Decision { state: State::Queued, reason, .. }) = &handled.decision {
            entry.reason = Some(reason.clone());
        }
        issues.push(entry);
    }
    Ok(Overview { queue: queue.name.clone(), repo: queue.repo.clone(), issues })
}

fn entry(line: Line) -> Entry {
    let pr = line.pr.map(|pr| format!(" {pr}")).unwrap_or_default();
    let reason = format!("{}{pr}: {}", line.state.replace('_', " "), line.reason);
    Entry {
        number: line.number,
        title: String::new(),
        state: line.state,
        reason: Some(reason),
        needs_person: false,
        pull_request: line.pr,
    }
}
