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
        let fixes = closing::by_body_of(pull);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    /// Copilot has opened one pull request, which is linked to nothing.
    fn unlinked() -> Links {
        Links { repo_name: repo().to_string(), newest: vec![pull_summary(9, 0)], ..Default::default() }
    }

    fn add(links: &mut Links, events: &[fn(PullSummary) -> Link]) {
        links.events.extend(events.iter().map(|link| link(pull_summary(9, 0))));
    }

    #[test]
    fn a_pull_request_is_the_issues_own_only_if_it_is_linked_as_a_fix() {
        let rows: &[Row<Links, &str>] = &[
            ("closing reference", |l| l.closing = l.newest.clone(), "own"),
            ("closing words", |l| l.newest[0].body = "Fixes #1".into(), "own"),
            ("connected", |l| add(l, &[Link::Connected]), "own"),
            ("disconnected again", |l| add(l, &[Link::Connected, Link::Disconnected]), "unlinked"),
            ("mentioned", |l| add(l, &[Link::Mentioned]), "mention"),
            ("another issue's", |l| l.newest[0].body = "Fixes #2".into(), "ignored"),
            ("a person's", |l| l.newest[0].author = Some(actor("ann")), "ignored"),
            ("from a fork", |l| l.newest[0].is_from_fork = true, "ignored"),
            ("in another repository", |l| l.newest[0].repo_name = "acme/site".into(), "ignored"),
            ("before the assignment", |l| l.newest[0].created_at = at(-1), "ignored"),
            ("on another branch", |l| l.newest[0].branch = "mend".into(), "ignored"),
        ];
        for (name, change, expected) in rows {
            let found = find(&changed(unlinked(), change), IssueNumber(1), &issue_history(&[copilot_assigned(0)]));
            let seen = match (found.own.len(), found.mentions.len(), found.unlinked.len()) {
                (1, 0, 0) => "own",
                (0, 1, 0) => "mention",
                (0, 0, 1) => "unlinked",
                (0, 0, 0) => "ignored",
                _ => "counted twice",
            };
            assert_eq!(seen, *expected, "{name}");
        }
    }

    #[test]
    fn only_the_one_pull_request_that_the_attempt_could_have_opened_is_a_candidate() {
        let rows: &[Row<Links, Option<u32>>] = &[
            ("at the end of its reach", |l| l.newest[0].created_at = at(75 * MINUTE), Some(9)),
            ("out of reach", |l| l.newest[0].created_at = at(75 * MINUTE + 1), None),
            ("two fit", |l| l.newest.push(pull_summary(8, 0)), None),
            ("a mention ranks higher", |l| l.events.push(Link::Mentioned(pull_summary(8, 0))), Some(8)),
            ("it has its own", |l| l.closing.push(pull_summary(8, 0)), None),
            ("unread links", |l| l.has_more = true, None),
        ];
        let history = issue_history(&[copilot_assigned(0)]);
        for (name, change, expected) in rows {
            let found = find(&changed(unlinked(), change), IssueNumber(1), &history);
            assert_eq!(found.candidate(&history).map(|pull| pull.number.0), *expected, "{name}");
        }
    }

    #[test]
    fn another_issue_may_be_the_cause_while_its_assignment_has_no_pull_request() {
        let own = || Found { own: vec![pull_summary(8, 1)], ..Default::default() };
        for (name, found, is_waiting, opened_at, expected) in [
            ("in reach", Found::default(), false, 75 * MINUTE, true),
            ("out of reach", Found::default(), false, 75 * MINUTE + 1, false),
            ("still waiting", Found::default(), true, 9 * HOUR, true),
            ("it has its own", own(), true, MINUTE, false),
            ("unread links", Found { incomplete: true, ..own() }, false, 9 * HOUR, true),
        ] {
            let history = issue_history(&[copilot_assigned(0)]);
            assert_eq!(found.could_have_caused(&history, is_waiting, &pull_summary(9, opened_at)), expected, "{name}");
        }
    }
}
