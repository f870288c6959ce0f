//! Blockers, which Gitea calls dependencies. An issue does not show them, so each costs a request.

use rules::model::IssueKey;

use super::{Gitea, wire};
use crate::error::{Code, Result, Tolerate};

impl Gitea<'_> {
    pub(super) async fn read_open_blocker(&self, issue: &IssueKey) -> Result<Option<IssueKey>> {
        let url = self.issue_url(issue, "/dependencies");
        // A 404 means that the repository has them switched off.
        let blockers = self.all_pages::<wire::Reference>(url.clone()).await.tolerate(&[Code::NotFound])?;
        match blockers.unwrap_or_default().iter().find(|blocker| !blocker.is_closed()) {
            Some(blocker) => blocker.key().map(Some).ok_or_else(|| self.http.unreadable(&url)),
            None => Ok(None),
        }
    }
}
