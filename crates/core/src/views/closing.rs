//! How a closed issue came to be closed.

use rules::model::{Issue, IssueKind, Marker, PullNumber};
use rules::report::last_pull;

use super::fleet::Fleet;
use crate::error::{Code, Result, Tolerate};
use crate::lookup::{Lookup, read_discussion};

/// How an issue was closed, as far as the workers were involved.
#[derive(Clone, Copy)]
pub enum Closing {
    Merged(PullNumber),
    /// A worker has worked on it, but named no pull request that was merged.
    ByWorker,
    /// No worker has touched it.
    ByPeople,
}

/// Works out how a closed issue was closed, from its markers and the last pull request that they name.
pub async fn read_closing(lookup: Lookup<'_>, fleet: &Fleet<'_>, issue: &Issue) -> Result<Closing> {
    let markers = markers_of(lookup, fleet, issue).await?;
    Ok(match last_pull(&markers) {
        Some(pull) if is_merged(lookup, fleet, pull).await? => Closing::Merged(pull),
        _ if markers.is_empty() => Closing::ByPeople,
        _ => Closing::ByWorker,
    })
}

/// The workers' markers on the issue. Its comments are read if those in the window name no pull request, since the
/// handoff that does may be older.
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
