//! Long lists of open issues, kept in memory. Gitea has no ETags, so it is asked what has changed since the last read.

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use rules::model::{Issue, IssueNumber, Label};
use url::Url;

/// How long a list goes without a whole read. A label that is renamed, and a comment that is deleted, touch no issue.
const LASTS: SignedDuration = SignedDuration::from_mins(30);
/// A change can show some time after the date that it carries.
const OVERLAP: SignedDuration = SignedDuration::from_secs(60);

/// By their URLs.
#[derive(Default)]
pub struct KnownLists(HashMap<Url, KnownList>);

/// One list. Its times are on the forge's clock.
pub struct KnownList {
    issues: BTreeMap<IssueNumber, Issue>,
    read_whole_at: Timestamp,
    updated_at: Timestamp,
}

impl KnownLists {
    /// Takes the list out, unless a whole read is due.
    pub fn take(&mut self, url: &Url, now: Timestamp) -> Option<KnownList> {
        self.0.retain(|_, list| list.read_whole_at <= now && now < list.read_whole_at + LASTS);
        self.0.remove(url)
    }

    pub fn put(&mut self, url: Url, list: KnownList) {
        self.0.insert(url, list);
    }
}

impl KnownList {
    /// An empty list, for a whole read that began at that time.
    pub fn new(began_at: Timestamp) -> Self {
        Self { issues: BTreeMap::new(), read_whole_at: began_at, updated_at: began_at }
    }

    /// Adds the issue, and gives whether it is new to the list.
    pub fn add(&mut self, issue: &Issue) -> bool {
        self.issues.insert(issue.number, issue.clone()).is_none()
    }

    /// From when on to ask for changes.
    pub fn since(&self) -> Timestamp {
        self.updated_at - OVERLAP
    }

    /// Takes in all of the repository's issues that were `touched`, as a read that began at that time has them.
    pub fn update(&mut self, touched: Vec<Issue>, labels: &[Label], began_at: Timestamp) {
        self.updated_at = began_at;
        for issue in touched.into_iter().filter(|issue| !issue.is_pull_request()) {
            if issue.is_open && labels.iter().all(|label| issue.has_label(label)) {
                self.issues.insert(issue.number, issue);
            } else {
                self.issues.remove(&issue.number);
            }
        }
    }

    /// Its issues, if they are as many as Gitea counts. One that is deleted shows in no other way.
    pub fn issues_if_there_are(&self, total: usize) -> Option<Vec<Issue>> {
        (self.issues.len() == total).then(|| self.issues.values().cloned().collect())
    }
}
