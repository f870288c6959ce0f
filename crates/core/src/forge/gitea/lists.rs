//! Lists of issues. Gitea gives them newest first, whatever is asked.

use std::cmp::Reverse;

use async_trait::async_trait;
use jiff::Timestamp;
use rules::model::{FullIssue, Issue, IssueNumber, Label, LatelyTouched, Repo};
use serde::Deserialize;
use serde_json::value::RawValue;
use url::Url;

use super::known_lists::{KnownList, KnownLists};
use super::labels::LabelFilter;
use super::paging::PAGE_SIZE;
use super::{Gitea, wire};
use crate::error::Result;
use crate::forge::Pager;
use crate::forge::http::encoded;

/// Reads from the last page to the first. An issue that is closed meanwhile moves older ones onto pages that are still
/// to come, so none is missed, and some come twice.
pub struct OpenIssues<'g> {
    gitea: &'g Gitea<'g>,
    repo: Repo,
    labels: Vec<Label>,
    place: Place,
}

enum Place {
    Start,
    Before { list: Url, page: usize, so_far: KnownList },
    End,
}

impl<'g> OpenIssues<'g> {
    pub fn new(gitea: &'g Gitea<'g>, repo: &Repo, labels: &[Label]) -> Self {
        Self { gitea, repo: repo.clone(), labels: labels.to_vec(), place: Place::Start }
    }

    /// The first page tells how many there are. It is given out only if it is the only one.
    async fn start(&mut self) -> Result<Vec<Issue>> {
        let mut list = self.gitea.repo_url(&self.repo, "/issues?state=open&type=issues");
        match self.gitea.label_filter(&self.repo, &self.labels).await? {
            LabelFilter::NothingMatches => return Ok(Vec::new()),
            LabelFilter::Names(names) if names.is_empty() => {}
            LabelFilter::Names(names) => _ = list.query_pairs_mut().append_pair("labels", &names.join(",")),
        }
        let first = self.gitea.page::<Box<RawValue>>(&list, 1).await?;
        let total = first.total.ok_or_else(|| self.gitea.http.unreadable(&list))?;
        if total <= first.items.len() || first.items.is_empty() {
            return self.gitea.read_entries(&list, &first.items);
        }
        let began_at = self.gitea.http.pace.now();
        if let Some(issues) = self.update_known(&list, total, began_at).await? {
            return Ok(issues);
        }
        self.place = Place::Before { list, page: total.div_ceil(first.items.len()), so_far: KnownList::new(began_at) };
        Ok(Vec::new())
    }

    /// Brings the list up to date from an earlier read of all of it. Gives `None` if it must be read whole.
    async fn update_known(&self, list: &Url, total: usize, now: Timestamp) -> Result<Option<Vec<Issue>>> {
        let Some(mut known) = self.gitea.http.env.store.in_memory(|lists: &mut KnownLists| lists.take(list, now))
        else {
            return Ok(None);
        };
        known.update(self.gitea.list_touched(&self.repo, known.since()).await?.issues, &self.labels, now);
        let issues = known.issues_if_there_are(total);
        if issues.is_some() {
            self.remember(list.clone(), known);
        }
        Ok(issues)
    }

    fn remember(&self, list: Url, known: KnownList) {
        self.gitea.http.env.store.in_memory(|lists: &mut KnownLists| lists.put(list, known));
    }
}

#[async_trait(?Send)]
impl Pager<Issue> for OpenIssues<'_> {
    async fn next_page(&mut self) -> Result<Option<Vec<Issue>>> {
        let mut issues = match std::mem::replace(&mut self.place, Place::End) {
            Place::Start => self.start().await?,
            Place::Before { list, page, mut so_far } => {
                let entries = self.gitea.page(&list, page).await?.items;
                let mut issues = self.gitea.read_entries(&list, &entries)?;
                issues.retain(|issue| so_far.add(issue));
                if page > 1 {
                    self.place = Place::Before { list, page: page - 1, so_far };
                } else {
                    self.remember(list, so_far);
                }
                issues
            }
            Place::End => return Ok(None),
        };
        issues.sort_by_key(|issue| (issue.created_at, issue.number));
        Ok(Some(issues))
    }
}

impl Gitea<'_> {
    pub(super) async fn list_touched(&self, repo: &Repo, since: Timestamp) -> Result<LatelyTouched> {
        let list = self.repo_url(repo, &format!("/issues?state=all&since={}", encoded(&format!("{since:.0}"))));
        let mut issues = self.read_entries(&list, &self.all_pages(list.clone()).await?)?;
        issues.sort_by_key(|issue| Reverse(issue.updated_at.unwrap_or(Timestamp::MAX)));
        Ok(LatelyTouched { issues, complete_since: Some(since) })
    }

    /// One odd entry must not hide the others. It is kept as a bare number, to which nothing is done.
    fn read_entries(&self, list: &Url, entries: &[Box<RawValue>]) -> Result<Vec<Issue>> {
        #[derive(Deserialize)]
        struct Odd {
            number: IssueNumber,
        }
        let mut issues = Vec::with_capacity(entries.len().min(PAGE_SIZE));
        for entry in entries {
            issues.push(match serde_json::from_str::<wire::Issue>(entry.get()) {
                Ok(issue) => FullIssue::from(issue).summary,
                Err(_) => {
                    let odd: Odd = serde_json::from_str(entry.get()).map_err(|_| self.http.unreadable(list))?;
                    Issue::unreadable(odd.number)
                }
            });
        }
        Ok(issues)
    }
}
