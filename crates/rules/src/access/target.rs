//! What a caller has said about which issue and queue it means.

use crate::error::{Code, Error, Result};
use crate::lease::discussion::Thread;
use crate::model::{IssueKey, IssueRef};
use crate::pick::eligibility::belongs_to;
use crate::settings::{Queue, Settings};

#[derive(Debug, Default)]
pub struct Target {
    pub issue: Option<IssueRef>,
    pub queue: Option<String>,
}

impl Target {
    /// The named queue; else the last one of the issue's repository, if that is given; else the default.
    pub fn queue<'a>(&self, settings: &'a Settings) -> Result<&'a Queue> {
        let Some(IssueRef { repo: Some(repo), .. }) = &self.issue else { return settings.queue(self.queue.as_deref()) };
        if self.queue.is_none()
            && let Some(queue) = settings.queues_of(repo).next_back()
        {
            return Ok(queue);
        }
        let queue = settings.queue(self.queue.as_deref())?;
        if queue.repo != *repo {
            return Err(Error::new(Code::InvalidArgument, format!("{repo} is another repository than {}", queue.repo))
                .hint(format!("Give the number of an issue in {}.", queue.repo)));
        }
        Ok(queue)
    }

    /// For an issue that has been read: the queue named, else the one that the issue belongs to.
    pub fn queue_of_thread<'a>(&self, settings: &'a Settings, thread: &Thread) -> Result<&'a Queue> {
        let leftovers = thread.discussion.leases.leftover_assignees();
        let owner = belongs_to(settings, &thread.key.repo, &thread.issue, &leftovers);
        if self.queue.is_none()
            && let Some(queue) = owner.or(settings.queues_of(&thread.key.repo).next_back())
        {
            return Ok(queue);
        }
        self.queue(settings)
    }

    /// Whether nothing that was said rules this issue out. `named_queue` is the queue that `self.queue` names.
    pub fn fits(&self, issue: &IssueKey, named_queue: Option<&Queue>) -> bool {
        if named_queue.is_some_and(|queue| queue.repo != issue.repo) {
            return false;
        }
        match &self.issue {
            Some(IssueRef { number, repo: Some(repo) }) => *number == issue.number && *repo == issue.repo,
            Some(IssueRef { number, repo: None }) => *number == issue.number,
            None => true,
        }
    }
}

/// The Copilot queues in which `issue_review` looks for an issue. They are all of one repository.
pub fn review_queues<'a>(settings: &'a Settings, issue: &IssueRef, name: Option<&str>) -> Result<Vec<&'a Queue>> {
    let mut queues: Vec<_> = settings.copilot_queues().collect();
    if name.is_some() {
        let named = settings.queue(name)?;
        queues.retain(|queue| queue.name == named.name);
    }
    if let Some(repo) = &issue.repo {
        queues.retain(|queue| queue.repo == *repo);
    }
    if queues.iter().any(|queue| queue.repo != queues[0].repo) {
        let problem = "Copilot queues of several repositories could be meant";
        return Err(Error::new(Code::InvalidArgument, problem).hint("Give `queue`."));
    }
    Ok(queues)
}
