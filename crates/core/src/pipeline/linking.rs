//! Which pull requests are an issue's own. A link that says "this fixes it" is believed. Anything less is a guess
//! unless no other issue could have caused the pull request.

use jiff::{SignedDuration, Timestamp};
use rules::gate::closing::{self, Closes};
use rules::model::IssueNumber;

use super::history::IssueHistory;
use crate::github::{Actor, End, Links, PullSummary};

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
    let (Some(&first), Some(&latest)) = (history.assignments.first(), history.assignments.last()) else {
        return Found::default();
    };
    let (closing, events, newest) =
        (&links.issue.closed_by_pull_requests_references, &links.issue.timeline_items, &links.pull_requests.nodes);
    let (mut linked, mut mentioning): (Vec<&PullSummary>, Vec<&PullSummary>) = Default::default();
    for event in &events.nodes {
        for pull in [&event.source, &event.subject]
            .into_iter()
            .filter_map(|end| if let Some(End::Pull(pull)) = end { Some(pull) } else { None })
        {
            match event.kind.as_str() {
                "ConnectedEvent" => linked.push(pull),
                "DisconnectedEvent" => linked.retain(|other| other.id != pull.id),
                _ => mentioning.push(pull),
            }
        }
    }
    linked.extend(&closing.nodes);
    let mut pulls: Vec<_> = linked.iter().chain(&mentioning).copied().chain(newest).collect();
    pulls.retain(|pull| {
        let is_here = pull.repository.name_with_owner == links.name_with_owner && !pull.is_cross_repository;
        is_here && pull.author.as_ref().is_some_and(Actor::is_copilot) && pull.created_at >= first
    });
    pulls.sort_by_key(|pull| pull.number);
    pulls.dedup_by_key(|pull| pull.number);

    let sees_all_new = newest.len() < NEWEST_LISTED || newest.iter().any(|pull| pull.created_at < latest);
    let mut found =
        Found { incomplete: closing.page_info.has_next_page || events.page_info.has_next_page, ..Found::default() };
    for pull in pulls {
        let among = |list: &[&PullSummary]| list.iter().any(|other| other.id == pull.id);
        let fixes = fixed_by(pull);
        let fixes_another = pull.closing_issues_references.total_count > 0 || !fixes.is_empty();
        if among(&linked)
            || fixes.contains(&Closes::Here(issue))
            || history.adopted.contains(&pull.number) && !fixes_another
        {
            found.own.push(pull.clone());
        } else if !fixes_another && among(&mentioning) {
            found.mentions.push(pull.clone());
        } else if !fixes_another
            && sees_all_new
            && pull.created_at >= latest
            && pull.head_ref_name.starts_with("copilot/")
        {
            found.unlinked.push(pull.clone());
        }
    }
    found
}

/// Merging it would also settle an issue that may be paused, or in a stricter queue.
pub fn fixes_others_too(pull: &PullSummary, issue: IssueNumber) -> bool {
    pull.closing_issues_references.total_count > 1 || fixed_by(pull).iter().any(|&fixed| fixed != Closes::Here(issue))
}

/// What its body says. GitHub links those issues only when the base is the default branch.
fn fixed_by(pull: &PullSummary) -> Vec<Closes> {
    closing::in_body(&pull.body, &pull.repository.name_with_owner)
}

impl Found {
    /// The one pull request that this attempt could have opened, if it has none of its own.
    pub fn candidate(&self, history: &IssueHistory) -> Option<&PullSummary> {
        let is_current = |pull: &&PullSummary| Some(pull.created_at) >= history.assigned_at();
        let mentions: Vec<_> = self.mentions.iter().filter(is_current).collect();
        let candidates = if mentions.is_empty() { self.unlinked.iter().collect() } else { mentions };
        let is_open_question = matches!(history.tries.last(), Some(None))
            && !self.incomplete
            && !self.own.iter().any(|pull| is_current(&pull));
        let is_in_reach = |pull: &&PullSummary| Some(pull.created_at - SESSION_REACH) <= history.assigned_at();
        if let ([only], true) = (candidates.as_slice(), is_open_question) {
            Some(*only).filter(is_in_reach)
        } else {
            None
        }
    }

    /// Whether the issue that this was found for has an assignment, unaccounted for, that could have opened `pull`.
    pub fn could_have_caused(&self, history: &IssueHistory, is_waiting: bool, pull: &PullSummary) -> bool {
        let is_in_reach =
            |at: Timestamp| at >= pull.created_at - SESSION_REACH || is_waiting && Some(at) == history.assigned_at();
        let others: Vec<_> = self.own.iter().chain(&self.mentions).filter(|other| other.id != pull.id).collect();
        let ends = history.assignments.iter().skip(1).copied().chain([Timestamp::MAX]);
        let mut attempts = history.assignments.iter().zip(ends).filter(|(start, _)| is_in_reach(**start));
        self.incomplete
            || attempts.any(|(&start, end)| !others.iter().any(|other| (start..end).contains(&other.created_at)))
    }
}
