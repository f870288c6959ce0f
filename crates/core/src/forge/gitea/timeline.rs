//! A timeline, whose end Gitea does not show. Its count is that of one page. Line comments, and references from
//! repositories that we may not see, are dropped after a page is cut, so a page in the middle can be short or empty.

use rules::model::IssueKey;
use serde_json::value::RawValue;

use super::paging::Entries;
use super::{Gitea, wire};
use crate::error::Result;

/// What a server gives that pays no heed to `limit`.
const DEFAULT_PAGE_SIZE: usize = 30;
/// This many empty pages in a row are the end, once the newest comment has been seen.
const EMPTY_PAGES_AT_END: usize = 2;
/// After this many without the newest comment, the read fails. That comment may just have been deleted.
const MOST_EMPTY_PAGES: usize = 40;

impl Gitea<'_> {
    /// Gitea lists `null` for a mention whose comment has since been deleted.
    pub(super) async fn read_timeline(&self, issue: &IssueKey) -> Result<Vec<wire::Event>> {
        // Up to 1.25, a request that names no page gets everything, whatever its limit. That is exact, and cheap.
        let unpaged: Option<Vec<Option<wire::Event>>> = self.get(self.issue_url(issue, "/timeline?limit=1")).await?;
        let entries = match unpaged {
            Some(whole) if whole.len() > 1 && whole.len() != DEFAULT_PAGE_SIZE => whole,
            _ => self.read_timeline_by_pages(issue).await?,
        };
        Ok(entries.into_iter().flatten().collect())
    }

    async fn read_timeline_by_pages(&self, issue: &IssueKey) -> Result<Vec<Option<wire::Event>>> {
        // A comment has the same id in both lists.
        let comments: Vec<Box<RawValue>> = self.all_pages(self.issue_url(issue, "/comments")).await?;
        let list = self.issue_url(issue, "/timeline");
        let mut entries = Entries::default();
        let mut empty_pages = 0;
        for number in 1.. {
            let added = entries.add_page(self.page(&list, number).await?.items);
            empty_pages = if added == 0 { empty_pages + 1 } else { 0 };
            if empty_pages >= EMPTY_PAGES_AT_END && comments.last().is_none_or(|newest| entries.has(newest)) {
                break;
            }
            if empty_pages == MOST_EMPTY_PAGES {
                return Err(self.http.unreadable(&list));
            }
        }
        entries.read().map_err(|_| self.http.unreadable(&list))
    }
}
