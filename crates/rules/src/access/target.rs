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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    fn four_queues() -> Settings {
        settings(json!({"queues": {
        "docs": {"queue_label": "docs"},
        "jeeves": {"queue_label": "jeeves", "worker": "copilot"},
        "site": {"queue_label": "jeeves", "worker": "copilot", "repo": "acme/site"},
        }}))
    }

    #[test]
    fn the_queue_is_the_named_one_or_else_that_of_the_repository() {
        for (name, typed, queue, expected) in [
            ("a bare number", "1", None, Ok("default")),
            ("named", "1", Some("docs"), Ok("docs")),
            ("by repository", "acme/site#1", None, Ok("site")),
            ("a repository with several", "acme/widgets#1", None, Ok("default")),
            ("an unknown queue", "1", Some("nope"), Err(Code::InvalidArgument)),
            ("an unknown repository", "acme/nope#1", None, Err(Code::InvalidArgument)),
            ("the two disagree", "acme/site#1", Some("docs"), Err(Code::InvalidArgument)),
        ] {
            let (settings, target) =
                (four_queues(), Target { issue: IssueRef::parse(typed), queue: queue.map(Into::into) });
            let found = target.queue(&settings).map(|queue| queue.name.as_str());
            assert_eq!(found.map_err(|error| error.code), expected, "{name}");
        }
    }

    #[test]
    fn an_issue_that_was_read_is_in_its_own_queue_unless_one_is_named() {
        for (name, label, queue, expected) in [
            ("by label", "docs", None, "docs"),
            ("no label fits", "bug", None, "default"),
            ("named", "docs", Some("jeeves"), "jeeves"),
        ] {
            let thread = changed(thread(&[], vec![]), |thread| thread.issue.summary.label(label));
            let target = Target { issue: None, queue: queue.map(Into::into) };
            assert_eq!(target.queue_of_thread(&four_queues(), &thread).unwrap().name, expected, "{name}");
        }
    }

    #[test]
    fn a_review_looks_in_the_copilot_queues_of_one_repository() {
        let settings = four_queues();
        for (name, typed, queue, expected) in [
            ("two repositories fit", "1", None, Err(Code::InvalidArgument)),
            ("by name", "1", Some("jeeves"), Ok(vec!["jeeves"])),
            ("by repository", "acme/site#1", None, Ok(vec!["site"])),
            ("not Copilot's", "1", Some("docs"), Ok(vec![])),
        ] {
            let found = review_queues(&settings, &IssueRef::parse(typed).unwrap(), queue).map_err(|error| error.code);
            assert_eq!(
                found.map(|queues| queues.iter().map(|queue| queue.name.as_str()).collect()),
                expected,
                "{name}"
            );
        }
    }
}
