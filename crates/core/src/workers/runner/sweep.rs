//! Deletes the branches of merged pull requests, whoever merged them.

use std::collections::BTreeSet;

use rules::model::{IssueKind, IssueNumber};
use rules::pick::in_review::pull_handed_in;
use rules::runner::branches;

use super::job::{Git, Job};
use crate::error::{Code, Result, Tolerate};
use crate::lookup::read_discussion;
use crate::workshop::{Pushed, RefChange, Refs, ref_of};

impl Job<'_> {
    /// A branch that stays for now does no harm, and the next sweep tries again.
    pub async fn sweep(&self) {
        if let Ok(Err(error)) = self.stop.unless_ordered(self.sweep_all()).await {
            self.env.warn(format!("merged branches are not deleted yet: {error}"));
        }
    }

    async fn sweep_all(&self) -> Result<()> {
        let git = self.git().await?;
        let refs = git.fetch().await?.refs;
        let issue_of = |branch: &str| branches::issue_of(&self.queue, branch.strip_suffix("-draft").unwrap_or(branch));
        let mut issues: BTreeSet<_> = refs.branches().filter_map(issue_of).collect();
        for pull in self.line()?.forge().open_pulls(&self.queue.repo).await? {
            issues.retain(|&issue| issue_of(&pull.branch) != Some(issue));
        }
        for issue in issues {
            if !self.runner.state.borrow().is_busy_with(&self.queue.repo.issue(issue)) {
                self.remove_branch_if_merged(&git, &refs, issue).await.tolerate(&[Code::NotFound, Code::Gone])?;
            }
        }
        Ok(())
    }

    /// A branch that has had a commit since its merge stays.
    pub async fn remove_branch_if_merged(&self, git: &Git<'_>, refs: &Refs, issue: IssueNumber) -> Result<bool> {
        let branch = branches::of_issue(&self.queue, issue);
        let changes = deletions(refs, &branch);
        if changes.is_empty() {
            return Ok(false);
        }
        let line = self.line()?;
        let (forge, key) = (line.forge(), line.lookup().key(issue));
        let Some(pull) = pull_handed_in(&read_discussion(forge, &key).await?) else { return Ok(false) };
        let pull = line.lookup().key(pull);
        if forge.issue(&pull).await?.kind != (IssueKind::PullRequest { is_merged: true }) {
            return Ok(false);
        }
        let is_all_merged = match refs.branch(&branch) {
            Some(head) => forge.pull_status(&pull).await?.head == *head,
            None => !forge.issue(&key).await?.is_open,
        };
        Ok(is_all_merged && git.mirror.push(&changes).await? == Pushed::Done)
    }
}

/// Of an issue's branch and its draft, as far as they exist.
pub fn deletions(refs: &Refs, branch: &str) -> Vec<RefChange> {
    let mut changes = Vec::new();
    for branch in [branch, &branches::draft_of(branch)] {
        changes.extend(refs.branch(branch).map(|at| RefChange::Delete { name: ref_of(branch), at: at.clone() }));
    }
    changes
}
