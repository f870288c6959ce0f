//! How a closed issue came to be closed.

use rules::model::{Issue, IssueKind, Marker, PullNumber};
use rules::report::last_pull;

use super::fleet::Fleet;
use crate::error::{Code, Result, Tolerate};
use crate::lookup::{Lookup, read_discussion};

#[derive(Clone, Copy)]
pub enum Closing {
    Merged(PullNumber),
    ByWorker,
    /// No worker has touched it.
    ByPeople,
}

pub async fn read_closing(lookup: Lookup<'_>, fleet: &Fleet<'_>, issue: &Issue) -> Result<Closing> {
    let markers = markers_of(lookup, fleet, issue).await?;
    Ok(match last_pull(&markers) {
        Some(pull) if is_merged(lookup, fleet, pull).await? => Closing::Merged(pull),
        _ if markers.is_empty() => Closing::ByPeople,
        _ => Closing::ByWorker,
    })
}

/// The handoff that names its pull request may be older than the window.
async fn markers_of(lookup: Lookup<'_>, fleet: &Fleet<'_>, issue: &Issue) -> Result<Vec<Marker>> {
    let in_window = fleet.markers.get(&issue.number).cloned().unwrap_or_default();
    if last_pull(&in_window).is_some() || issue.comment_count as usize <= in_window.len() {
        return Ok(in_window);
    }
    let discussion = read_discussion(lookup.forge, &lookup.key(issue.number)).await?.as_last_worker();
    Ok(discussion.own_markers().map(|(_, marker)| marker).collect())
}

async fn is_merged(lookup: Lookup<'_>, fleet: &Fleet<'_>, pull: PullNumber) -> Result<bool> {
    let kind = match fleet.issues.get(&pull.among_issues()) {
        Some(known) => Some(known.kind),
        None => {
            let found = lookup.forge.pull_as_issue(&lookup.pull_key(pull)).await;
            found.tolerate(&[Code::NotFound, Code::Gone, Code::Forbidden])?.map(|pull| pull.kind)
        }
    };
    Ok(kind == Some(IssueKind::PullRequest { is_merged: true }))
}
