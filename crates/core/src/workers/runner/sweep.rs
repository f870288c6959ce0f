//! Tidies up: the branches of merged pull requests, whoever merged them, and the kept workspaces of closed issues.

use std::collections::BTreeSet;

use rules::model::{IssueKind, IssueNumber};
use rules::pick::in_review::pull_handed_in;
use rules::runner::branches;

use super::job::{Flow, Git, Job};
use crate::error::{Code, Result, Tolerate};
use crate::lookup::read_discussion;
use crate::workshop::{Pushed, RefChange, Refs, ref_of};

/// Of closed issues. An open issue's workspace always stays, since its comments point there.
const WORKSPACES_KEPT: usize = 10;

impl Job<'_> {
    /// What stays for now does no harm, and the next sweep tries again.
    pub async fn sweep(&self) {
        if let (Err(failure), Ok(())) = (self.sweep_all().await, self.stop.check()) {
            self.env.warn(format!("merges are not tidied up after yet: {}", failure.line()));
            self.runner.state.borrow_mut().of(&self.queue).is_sweep_due = !self.runner.options.once;
        }
    }

    async fn sweep_all(&self) -> Flow<()> {
        let git = self.stop.run(self.git()).await?;
        self.stop.run(self.remove_merged_branches(&git)).await?;
        self.stop.run(self.remove_old_workspaces(&git)).await?;
        self.check_earlier_merges(&git).await
    }

    async fn remove_merged_branches(&self, git: &Git<'_>) -> Result<()> {
        let refs = git.fetch().await?.refs;
        let mut issues: BTreeSet<_> = refs.0.keys().filter_map(|name| branches::issue_of_hidden_ref(name)).collect();
        for branch in refs.branches().map(|branch| branch.strip_suffix("-draft").unwrap_or(branch)) {
            if let Some(issue) = branches::issue_named_by(branch)
                && git.branch_of(&self.queue, &refs, issue).await? == branch
            {
                issues.insert(issue);
            }
        }
        for pull in self.session()?.forge().open_pulls(&self.queue.repo).await? {
            issues.retain(|&issue| branches::issue_named_by(&pull.branch) != Some(issue));
        }
        for issue in issues {
            if !self.runner.state.borrow().is_busy_with(&self.queue.repo.issue(issue)) {
                self.remove_branch_if_merged(git, &refs, issue).await.tolerate(&[Code::NotFound, Code::Gone])?;
            }
        }
        Ok(())
    }

    /// A branch that has had a commit since its merge stays.
    pub async fn remove_branch_if_merged(&self, git: &Git<'_>, refs: &Refs, issue: IssueNumber) -> Result<bool> {
        let branch = git.branch_of(&self.queue, refs, issue).await?;
        let changes = deletions(refs, issue, &branch);
        if changes.is_empty() {
            return Ok(false);
        }
        let session = self.session()?;
        let (forge, key) = (session.forge(), self.queue.repo.issue(issue));
        let Some(pull) = pull_handed_in(&read_discussion(forge, &key).await?) else { return Ok(false) };
        let pull = self.queue.repo.pull(pull);
        if forge.pull_as_issue(&pull).await?.kind != (IssueKind::PullRequest { is_merged: true }) {
            return Ok(false);
        }
        let is_all_merged = match refs.branch(&branch) {
            Some(head) => forge.pull_status(&pull).await?.head == *head,
            None => !forge.issue(&key).await?.is_open,
        };
        Ok(is_all_merged && git.mirror.push(&changes).await? == Pushed::Done)
    }

    async fn remove_old_workspaces(&self, git: &Git<'_>) -> Result<()> {
        let all = git.mirror.kept();
        if all.len() <= WORKSPACES_KEPT {
            return Ok(());
        }
        let mut of_closed_issues = Vec::new();
        for kept in all {
            let issue =
                self.session()?.forge().issue(&self.queue.repo.issue(kept.issue)).await.tolerate(&[Code::Gone])?;
            of_closed_issues.extend(issue.is_none_or(|issue| !issue.is_open).then_some(kept));
        }
        for old in of_closed_issues.iter().skip(WORKSPACES_KEPT) {
            git.mirror.remove_kept(old).await?;
        }
        Ok(())
    }
}

/// Of an issue's branch, its draft and its hidden refs, as far as they exist.
pub fn deletions(refs: &Refs, issue: IssueNumber, branch: &str) -> Vec<RefChange> {
    let names = [ref_of(branch), ref_of(&branches::draft_of(branch))];
    let all =
        names.iter().filter_map(|name| refs.0.get_key_value(name)).chain(refs.under(branches::hidden_refs_of(issue)));
    all.map(|(name, at)| RefChange::Delete { name: name.clone(), at: at.clone() }).collect()
}
