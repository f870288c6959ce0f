//! Fills a brief, checking an author's trust only while there is room for their words.

use std::collections::HashSet;

use rules::model::{Comment, FullIssue, IssueKey, Login, PullKey};
use rules::pick::brief::{AUTHORS_CHECKED, Brief, BriefDraft, Trust};
use rules::pick::brief_order;

use super::Lookup;
use crate::error::Result;

impl Lookup<'_> {
    pub async fn brief(&self, issue: &FullIssue, comments: &[Comment]) -> Result<Brief> {
        let author = self.trust_in(issue.author.as_ref()).await?;
        let approved = match author {
            Trust::Trusted => Vec::new(),
            _ => self.approved_comments(issue, comments).await?,
        };
        let mut draft = BriefDraft::new(issue);
        let mut authors_checked = HashSet::new();
        for candidate in brief_order::by_importance(comments, &approved) {
            let author = candidate.comment.author();
            let name = author.map(Login::as_str);
            let is_free_to_check = authors_checked.contains(&name) || self.forge.knows_all_writers(&self.queue.repo);
            let trust = if candidate.is_approved {
                Trust::Approved
            } else if draft.has_room() && (is_free_to_check || authors_checked.len() < AUTHORS_CHECKED) {
                authors_checked.insert(name);
                self.trust_in(author).await?
            } else {
                Trust::Unchecked
            };
            draft.offer(candidate.comment, trust);
        }
        Ok(draft.finish(author))
    }

    /// A failure here is told in the brief, since the claim is made and must not be lost over it.
    pub async fn name_open_pulls(&self, issue: &IssueKey, brief: &mut Brief) {
        match self.forge.open_fixes(issue).await {
            Ok(fixes) => brief.open_pull_requests = fixes.iter().map(PullKey::to_string).collect(),
            Err(_) => brief.left_out.push("open pull requests, which could not be looked up".into()),
        }
    }

    async fn trust_in(&self, login: Option<&Login>) -> Result<Trust> {
        Ok(if self.is_trusted(login).await? { Trust::Trusted } else { Trust::Untrusted })
    }
}
