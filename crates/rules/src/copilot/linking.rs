//! Which pull requests are an issue's own. A link that says "this fixes it" is believed. Anything less is a guess
//! unless no other issue could have caused the pull request.

use crate::gate::closing::{self, Closes};
use crate::model::{Actor, IssueNumber, Link, Links, PullSummary};
use jiff::{SignedDuration, Timestamp};

use super::history::IssueHistory;

/// A session times out after an hour, so an older assignment opens no pull request.
pub const SESSION_REACH: SignedDuration = SignedDuration::from_mins(75);
/// As many as `links.graphql` asks for.
const NEWEST_LISTED: usize = 50;

#[derive(Debug, Default)]
pub struct Found {
    /// Linked as a fix, or adopted before.
    pub own: Vec<PullSummary>,
    /// They name the issue, and fix no other.
    pub mentions: Vec<PullSummary>,
    /// `copilot/` pull requests since the latest assignment that fix no issue and do not name this one.
    pub unlinked: Vec<PullSummary>,
    /// A list was longer than one page.
    pub incomplete: bool,
}

pub fn find(links: &Links, issue: IssueNumber, history: &IssueHistory) -> Found {
    let (Some(&first_assigned_at), Some(last_assigned_at)) = (history.assignments.first(), history.assigned_at())
    else {
        return Found::default();
    };
    let mut linked: Vec<&PullSummary> = Vec::new();
    let mut mentioning: Vec<&PullSummary> = Vec::new();
    for link in &links.events {
        match link {
            Link::Connected(pull) => linked.push(pull),
            Link::Disconnected(pull) => linked.retain(|other| other.id != pull.id),
            Link::Mentioned(pull) => mentioning.push(pull),
        }
    }
    linked.extend(&links.closing);

    let mut pulls: Vec<_> = linked.iter().chain(&mentioning).copied().chain(&links.newest).collect();
    pulls.retain(|pull| is_copilots_in(pull, &links.repo_name) && pull.created_at >= first_assigned_at);
    pulls.sort_by_key(|pull| pull.number);
    pulls.dedup_by_key(|pull| pull.number);

    let sees_all_new =
        links.newest.len() < NEWEST_LISTED || links.newest.iter().any(|pull| pull.created_at < last_assigned_at);
    let mut found = Found { incomplete: links.has_more, ..Found::default() };
    for pull in pulls {
        let fixes = closing::in_body(&pull.body, &pull.repo_name);
        if is_among(pull, &linked) || fixes.contains(&Closes::Here(issue)) {
            found.own.push(pull.clone());
        } else if pull.issues_closed > 0 || !fixes.is_empty() {
            // It is another issue's.
        } else if history.adopted.contains(&pull.number) {
            found.own.push(pull.clone());
        } else if is_among(pull, &mentioning) {
            found.mentions.push(pull.clone());
        } else if sees_all_new && pull.created_at >= last_assigned_at && pull.branch.starts_with("copilot/") {
            found.unlinked.push(pull.clone());
        }
    }
    found
}

fn is_copilots_in(pull: &PullSummary, repo_name: &str) -> bool {
    pull.repo_name == repo_name && !pull.is_from_fork && pull.author.as_ref().is_some_and(Actor::is_copilot)
}

fn is_among(pull: &PullSummary, others: &[&PullSummary]) -> bool {
    others.iter().any(|other| other.id == pull.id)
}

impl Found {
    /// The one pull request that this attempt could have opened, if it has none of its own.
    pub fn candidate(&self, history: &IssueHistory) -> Option<&PullSummary> {
        let assigned_at = history.assigned_at()?;
        let has_started = matches!(history.tries.last(), Some(None));
        if !has_started || self.incomplete || self.own.iter().any(|pull| pull.created_at >= assigned_at) {
            return None;
        }
        let mut candidates: Vec<_> = self.mentions.iter().filter(|pull| pull.created_at >= assigned_at).collect();
        if candidates.is_empty() {
            candidates.extend(&self.unlinked);
        }
        match candidates[..] {
            [only] if only.created_at <= assigned_at + SESSION_REACH => Some(only),
            _ => None,
        }
    }

    /// Whether the issue that this was found for has an assignment, unaccounted for, that could have opened `pull`.
    pub fn could_have_caused(&self, history: &IssueHistory, is_waiting: bool, pull: &PullSummary) -> bool {
        if self.incomplete {
            return true;
        }
        let others: Vec<_> = self.own.iter().chain(&self.mentions).filter(|other| other.id != pull.id).collect();
        for (place, &start) in history.assignments.iter().enumerate() {
            let end = history.assignments.get(place + 1).copied().unwrap_or(Timestamp::MAX);
            let is_latest = Some(start) == history.assigned_at();
            let is_in_reach = start >= pull.created_at - SESSION_REACH || is_waiting && is_latest;
            let has_its_pull = others.iter().any(|other| (start..end).contains(&other.created_at));
            if is_in_reach && !has_its_pull {
                return true;
            }
        }
        false
    }
}
