//! What has happened on a repository since some time, as the forge's lists show it. A reader that lives long keeps it,
//! and asks only for what has changed.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use rules::board::touched::{NewsIn, is_behind, where_news_is};
use rules::model::{CommentId, Issue, IssueNumber, ListedComment, Repo, marker};

use crate::error::{Code, Result, Tolerate};
use crate::forge::Forge;
use crate::lookup::bills::workers_markers;

/// How far each read reaches back before the latest known change. It covers comments that show late, and edits that
/// were made during a read.
const OVERLAP: SignedDuration = SignedDuration::from_mins(5);

/// The workers' comments and the touched issues of one repository.
pub struct History {
    pub repo: Repo,
    /// The workers' comments, with no more of their bodies than the marker.
    pub marked: BTreeMap<CommentId, ListedComment>,
    /// The issues and pull requests that were touched, and all that have such a comment and still exist.
    pub issues: BTreeMap<IssueNumber, Issue>,
    /// The next read starts here. It moves only with a change, so that an idle repository is always asked the same.
    read_from: Timestamp,
    /// The issues touched last, as the forge listed them when the latest read began. Empty if that read fell behind
    /// them.
    short_list: Vec<Issue>,
}

impl History {
    /// Reads the history from `since` on, for a single use.
    pub async fn read(forge: &dyn Forge, repo: &Repo, since: Timestamp) -> Result<Self> {
        let mut history = Self {
            repo: repo.clone(),
            marked: BTreeMap::new(),
            issues: BTreeMap::new(),
            read_from: since,
            short_list: Vec::new(),
        };
        let marked = workers_markers(forge, repo, since).await?;
        let touched = forge.touched_since(repo, since).await?;
        history.merge_in(forge, marked, touched).await?;
        Ok(history)
    }

    /// Like [`Self::read`], but prepares for later calls of [`Self::catch_up`]. It costs one request more.
    pub async fn read_to_keep(forge: &dyn Forge, repo: &Repo, since: Timestamp) -> Result<Self> {
        let short_list = forge.lately_touched(repo, forge.pace().now()).await?.issues;
        let mut history = Self::read(forge, repo, since).await?;
        history.remember(short_list);
        Ok(history)
    }

    /// Reads what has changed since the last read, and returns whether anything has. It notices a deletion only for
    /// comments that the read overlaps, which are those of the last few minutes before the latest change.
    pub async fn catch_up(&mut self, forge: &dyn Forge) -> Result<bool> {
        let marked = workers_markers(forge, &self.repo, self.read_from).await?;
        let short_list = forge.lately_touched(&self.repo, self.read_from).await?;
        let touched = match where_news_is(&short_list, &self.short_list, self.read_from) {
            NewsIn::Nowhere => Vec::new(),
            NewsIn::ShortList => short_list.issues.clone(),
            NewsIn::WholeList => forge.touched_since(&self.repo, self.read_from).await?,
        };
        let has_changed = self.merge_in(forge, marked, touched).await?;
        self.remember(short_list.issues);
        Ok(has_changed)
    }

    /// Stores the short list for the next comparison. If the history lags behind it, none is stored, so that the next
    /// call reads again.
    fn remember(&mut self, short_list: Vec<Issue>) {
        self.short_list = if is_behind(&self.issues, &short_list, self.read_from) { Vec::new() } else { short_list };
    }

    /// Merges newly read comments and issues into the history, and returns whether any of it is new.
    async fn merge_in(
        &mut self,
        forge: &dyn Forge,
        marked: Vec<ListedComment>,
        mut touched: Vec<Issue>,
    ) -> Result<bool> {
        let newly_marked = self.issues_with_new_markers(&marked);
        // Editing a comment need not touch its issue.
        for &number in &newly_marked {
            let is_known = self.issues.contains_key(&number) || touched.iter().any(|issue| issue.number == number);
            if !is_known {
                let found = forge.issue(&self.repo.issue(number)).await.tolerate(&[Code::NotFound, Code::Gone])?;
                touched.extend(found.map(|issue| issue.summary));
            }
        }

        let count_before = self.marked.len();
        self.replace_recent_markers(marked);
        let mut has_changed = !newly_marked.is_empty() || self.marked.len() != count_before;
        for issue in touched {
            has_changed |= self.issues.get(&issue.number) != Some(&issue);
            self.issues.insert(issue.number, issue);
        }
        if let Some(latest) = self.latest_change() {
            self.read_from = self.read_from.max(latest.min(forge.pace().now()) - OVERLAP);
        }
        Ok(has_changed)
    }

    fn issues_with_new_markers(&self, marked: &[ListedComment]) -> Vec<IssueNumber> {
        let is_new = |new: &&ListedComment| {
            let known = self.marked.get(&new.comment.id);
            known.is_none_or(|known| known.comment.body != marker::last_line(&new.comment.body))
        };
        let mut numbers: Vec<_> = marked.iter().filter(is_new).map(|new| new.issue).collect();
        numbers.sort();
        numbers.dedup();
        numbers
    }

    /// Replaces the comments that changed after `read_from` with `recent`. That drops deleted ones, such as a losing
    /// bid, which is deleted within seconds.
    fn replace_recent_markers(&mut self, recent: Vec<ListedComment>) {
        let start = self.read_from;
        self.marked.retain(|_, known| known.comment.updated_at <= start);
        for mut marked in recent {
            marked.comment.body = marker::last_line(&marked.comment.body).to_owned();
            self.marked.insert(marked.comment.id, marked);
        }
    }

    fn latest_change(&self) -> Option<Timestamp> {
        let of_comments = self.marked.values().map(|marked| marked.comment.updated_at);
        of_comments.chain(self.issues.values().filter_map(|issue| issue.updated_at)).max()
    }
}
