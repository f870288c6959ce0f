//! A queue in pick order, with why each issue waits.

use rules::lease::discussion::Discussion;
use rules::model::{Action, Issue, IssueNumber, PullNumber, Repo};
use rules::pick::eligibility::{Eligibility, pick_order};
use rules::pick::skip::Skip;
use rules::setback::Failures;
use rules::settings::Settings;
use rules::{text, wording};
use serde::Serialize;

use crate::error::Result;
use crate::forge::all_issues;
use crate::lookup::{Lookup, read_discussion};

/// Of each kind (free, in progress, paused), only the first few are worth the requests of a closer look.
const CLOSER_LOOKS: usize = 10;
/// However many of those turn out not to be free.
const MOST_CLOSER_LOOKS: usize = 50;

#[derive(Clone, Debug, Serialize)]
pub struct Entry {
    pub number: IssueNumber,
    pub title: String,
    /// `ready`, the reason for skipping it, or its state in the Copilot pipeline.
    pub state: &'static str,
    pub reason: Option<String>,
    pub needs_person: bool,
    /// In the Copilot pipeline.
    #[serde(skip)]
    pub pull_request: Option<PullNumber>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Overview {
    pub queue: String,
    pub repo: Repo,
    /// In pick order, without this profile's own claims.
    pub issues: Vec<Entry>,
}

/// What is known of one issue.
struct Sight {
    skip: Option<Skip>,
    /// For a paused issue, what its `block` handoff asked.
    question: Option<String>,
}

/// How many issues have been shown so far, by kind, and how many were looked at closely.
#[derive(Default)]
struct Counts {
    ready: usize,
    in_progress: usize,
    paused: usize,
    closer_looks: usize,
}

/// For a queue that Hermes works.
pub async fn overview(lookup: Lookup<'_>, settings: &Settings) -> Result<Overview> {
    let Lookup { env, forge, queue } = lookup;
    let eligibility = Eligibility { me: forge.me().await?, settings, queue, filter: Some(&queue.filter) };
    let mut open = all_issues(forge.open_issues(&queue.repo, &queue.filter.labels)).await?;
    open.sort_by_cached_key(|issue| pick_order(queue, issue));
    let ours = env.read(|tx| tx.claims())?;
    open.retain(|issue| ours.iter().all(|claim| claim.issue != lookup.key(issue.number)));

    let mut issues = Vec::with_capacity(open.len());
    let mut counts = Counts::default();
    let setbacks = env.read(|tx| tx.setbacks())?;
    let mut failures = Failures::default();
    for issue in &open {
        let is_labelled = issue.has_label(&queue.in_progress_label);
        let mut sight = Sight { skip: eligibility.screen(issue), question: None };
        let shown_of_its_kind = match sight.skip {
            None if is_labelled => counts.in_progress,
            None => counts.ready,
            Some(Skip::Paused) => counts.paused,
            Some(_) => CLOSER_LOOKS,
        };
        if shown_of_its_kind < CLOSER_LOOKS && counts.closer_looks < MOST_CLOSER_LOOKS {
            counts.closer_looks += 1;
            let setback = setbacks.iter().find(|(key, _)| *key == lookup.key(issue.number)).map(|(_, setback)| setback);
            let skipped = |skip| Sight { skip: Some(skip), question: None };
            sight = match look_closer(lookup, &eligibility, issue).await {
                Ok(Sight { skip: None, .. }) if setback.is_some_and(|setback| setback.is_resting(env.now())) => {
                    skipped(Skip::Failing)
                }
                Ok(sight) => sight,
                Err(error) if Skip::for_error(&error).is_some() => skipped(Skip::Unreadable),
                Err(error) => {
                    failures.add(error, setback)?;
                    skipped(Skip::Failing)
                }
            };
        } else if sight.skip.is_none() && is_labelled {
            sight.skip = Some(Skip::Contested);
        }
        match sight.skip {
            Some(Skip::Filtered | Skip::OtherQueue(_)) => continue,
            Some(Skip::Paused) => counts.paused += 1,
            Some(_) if is_labelled => counts.in_progress += 1,
            Some(_) => {}
            None => counts.ready += 1,
        }
        issues.push(entry(issue, sight));
    }
    Ok(Overview { queue: queue.name.clone(), repo: queue.repo.clone(), issues })
}

fn entry(issue: &Issue, sight: Sight) -> Entry {
    let title = text::title(&issue.title);
    let Some(skip) = sight.skip else {
        return Entry {
            number: issue.number,
            title,
            state: "ready",
            reason: None,
            needs_person: false,
            pull_request: None,
        };
    };
    let reason = match sight.question {
        Some(question) => format!("{skip}: {question}"),
        None => skip.to_string(),
    };
    Entry {
        number: issue.number,
        title,
        state: skip.code(),
        reason: Some(reason),
        needs_person: skip.needs_person(),
        pull_request: None,
    }
}

async fn look_closer(lookup: Lookup<'_>, eligibility: &Eligibility<'_>, issue: &Issue) -> Result<Sight> {
    let discussion = match issue.comment_count {
        0 => Discussion::new(Vec::new(), eligibility.me.clone(), &[], lookup.forge.pace().now()),
        _ => read_discussion(lookup.forge, &lookup.key(issue.number)).await?,
    };
    let skip = match eligibility.judge(issue, &discussion.leases, None) {
        None => lookup.vet(issue, &discussion).await?,
        skip => skip,
    };
    let question = match discussion.last_handoff() {
        Some(handoff) if handoff.action == Action::Block && skip == Some(Skip::Paused) => {
            Some(text::line(wording::question_in(&handoff.comment.body), 200))
        }
        _ => None,
    };
    Ok(Sight { skip, question })
}

/// Issues labelled in progress with no lease behind the label, which no worker will ever take over.
pub async fn leaseless(lookup: Lookup<'_>) -> Result<Vec<IssueNumber>> {
    let Lookup { env, forge, queue } = lookup;
    let label = &queue.in_progress_label;
    let labelled = all_issues(forge.open_issues(&queue.repo, std::slice::from_ref(label))).await?;
    let ours = env.read(|tx| tx.claims())?;
    let mut found = Vec::new();
    for issue in labelled.iter().filter(|issue| issue.has_label(label)).take(MOST_CLOSER_LOOKS) {
        let key = lookup.key(issue.number);
        let leases = read_discussion(forge, &key).await?.leases;
        if leases.holder().is_none() && !leases.is_abandoned() && ours.iter().all(|claim| claim.issue != key) {
            found.push(issue.number);
        }
    }
    Ok(found)
}
