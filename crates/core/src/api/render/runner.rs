//! The runner's status, and its summary when it stops.

use jiff::Timestamp;
use rules::text::{self, duration, grouped};

use super::table::Cell;
use super::{Style, Tone, section, tokens_and_cost};
use crate::app::runner::{AtWork, RunnerStatus, Status, Summary, Waiting};

const ROWS: usize = 30;

/// Renders `hermes issues status`.
pub fn status(runner: &RunnerStatus, now: Timestamp, style: Style) -> String {
    let RunnerStatus { running, stuck, cache_bytes, outages, status, .. } = runner;
    let heading = match status.started_at {
        _ if *stuck => {
            let late = since(status.poll_due_at.unwrap_or(now), now);
            format!("The runner is stuck: its poll is {late} overdue. Restart it; that loses no work.")
        }
        Some(time) if *running => format!("The runner has been running for {}.", since(time, now)),
        _ if *running => "The runner is starting.".to_owned(),
        _ if status.waiting.is_empty() && status.rests.is_empty() => {
            "No runner is running. `hermes issues run` starts one.".to_owned()
        }
        _ => "No runner is running. This is how the last one left things.".to_owned(),
    };
    let mut parts = vec![heading];
    parts.extend(status.problems.iter().map(|problem| format!("Its last poll failed: {}", text::line(problem, 600))));
    parts.extend(outages.iter().map(|outage| Tone::Warning.paint(&outage.sentence(), style)));
    parts.extend(sections(status, now, style));
    if *cache_bytes > 0 {
        parts.push(format!("Build caches take {} MB.", grouped(cache_bytes.div_ceil(1_000_000).cast_signed())));
    }
    parts.join("\n")
}

/// Renders what a runner prints when it stops: its totals, and what still waits.
pub fn summary(Summary { tally, status, .. }: &Summary, now: Timestamp, style: Style) -> String {
    let mut parts = vec![format!(
        "{} opened, {} merged, {} paused, {}. {}.",
        text::count(tally.pull_requests_opened, "pull request"),
        tally.merged,
        tally.paused,
        text::count(tally.failed_attempts, "failed attempt"),
        tokens_and_cost(tally.used.bill),
    )];
    parts.extend(sections(status, now, style));
    parts.join("\n")
}

/// The parts that status and summary share: rests, holdups, issues at work, and issues that wait.
fn sections(status: &Status, now: Timestamp, style: Style) -> Vec<String> {
    let mut parts = Vec::new();
    for resting in &status.rests {
        let queue = text::line(&resting.queue, 60);
        let reason = text::line(&resting.rest.fault.reason, 800);
        parts.push(format!("The queue {queue} has been resting for {}: {reason}", since(resting.rest.since, now)));
    }
    parts.extend(status.holdups.iter().map(|holdup| Tone::Warning.paint(&holdup.sentence(), style)));
    let mut repos = status.agents.iter().map(|agent| &agent.repo).chain(status.waiting.iter().map(|wait| &wait.repo));
    let has_several_repos = repos.next().is_some_and(|first| repos.any(|other| other != first));
    let name =
        |repo: &rules::model::Repo, number| format!("{}{number}", if has_several_repos { repo.as_str() } else { "" });

    let at_work = |agent: &AtWork| {
        let time = since(agent.started_at, now);
        let tokens = grouped(agent.tokens.total());
        let quiet = since(agent.active_at, now);
        let facts = format!("{}, {time}, {tokens} tokens, last active {quiet} ago", agent.step);
        vec![
            Cell::new(name(&agent.repo, agent.issue_number), Tone::Good),
            Cell::title(&agent.title),
            Cell::new(facts, Tone::Quiet),
        ]
    };
    if !status.agents.is_empty() {
        parts.push(section("At work", status.agents.iter().map(at_work), status.agents.len(), ROWS, style));
    }
    for (heading, tone, for_person) in [("Waiting for a person", Tone::Warning, true), ("Waiting", Tone::Quiet, false)]
    {
        let row = |wait: &&Waiting| {
            let reason = Cell::new(wait.state.line(), Tone::Quiet);
            vec![Cell::new(name(&wait.repo, wait.issue_number), tone), Cell::title(&wait.title), reason]
        };
        let group: Vec<_> = status.waiting.iter().filter(|wait| wait.state.needs_person == for_person).collect();
        if !group.is_empty() {
            parts.push(section(heading, group.iter().map(row), group.len(), ROWS, style));
        }
    }
    parts
}

fn since(time: Timestamp, now: Timestamp) -> String {
    duration(now.duration_since(time).as_secs())
}
