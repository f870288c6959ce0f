//! Tidies up: the branches of merged pull requests, whoever merged them, and the kept workspaces of closed issues.

use std::collections::BTreeSet;

use rules::model::{IssueKind, IssueNumber};
use rules::pick::in_review::pull_handed_in;
use rules::runner::branches;
use rules::runner::scheduler::{JobEnd, SweepEnd};

use super::after_merge::MergeChecker;
use super::git::Git;
use super::job::Job;
use crate::error::{Code, Result, Tolerate};
use crate::lookup::read_discussion;
use crate::workshop::{RefChange, Refs, ref_of};

/// How many workspaces of closed issues are kept. An open issue's workspace always stays, since its comments point
/// there.
const WORKSPACES_KEPT: usize = 10;

/// Sweeps the queue's repository. What stays for now does no harm, and the next sweep tries again.
pub async fn run(job: &Job<'_>) -> JobEnd {
    let mut broken_base = None;
    let sweeping = async {
        let git = job.stop.run(job.git()).await?;
        job.stop.run(remove_merged_branches(job, &git)).await?;
        job.stop.run(remove_old_workspaces(job, &git)).await?;
        let mut checker = MergeChecker::new(job, &git);
        let checked = checker.check_earlier_merges().await;
        broken_base = checker.broken_base;
        checked
    };
    let end = match sweeping.await {
        Err(failure) if !job.stop.is_ordered() => {
            job.env.warn(format!("merges are not tidied up after yet: {}", failure.line()));
            SweepEnd::Unfinished
        }
        _ => SweepEnd::Done,
    };
    JobEnd::Sweep { end, broken_base }
}

/// Deletes the branches and hidden refs of every issue whose pull request is merged, and that has no job.
async fn remove_merged_branches(job: &Job<'_>, git: &Git<'_>) -> Result<()> {
    let refs = git.fetch().await?.refs;
    let mut issues: BTreeSet<_> = refs.0.keys().filter_map(|name| branches::issue_of_hidden_ref(name)).collect();
    for branch in refs.branches().map(|branch| branch.strip_suffix("-draft").unwrap_or(branch)) {
        if let Some(issue) = branches::issue_named_by(branch)
            && git.branch_of(&job.queue, &refs, issue).await? == branch
        {
            issues.insert(issue);
        }
    }
    for pull in job.session()?.forge().open_pulls(&job.queue.repo).await? {
        issues.retain(|&issue| branches::issue_named_by(&pull.branch) != Some(issue));
    }
    for issue in issues {
        if !job.is_any_job_on(issue) {
            remove_branch_if_merged(job, git, &refs, issue).await.tolerate(&[Code::NotFound, Code::Gone])?;
        }
    }
    Ok(())
}

/// Deletes the issue's branch, its draft and its hidden refs if its pull request is merged. A branch that has had a
/// commit since its merge stays. Gives whether `refs` are now out of date, also if another job has deleted them first.
pub async fn remove_branch_if_merged(job: &Job<'_>, git: &Git<'_>, refs: &Refs, issue: IssueNumber) -> Result<bool> {
    let branch = git.branch_of(&job.queue, refs, issue).await?;
    let changes = deletions(refs, issue, &branch);
    if changes.is_empty() {
        return Ok(false);
    }
    let session = job.session()?;
    let forge = session.forge();
    let key = job.queue.repo.issue(issue);
    let Some(pull) = pull_handed_in(&read_discussion(forge, &key).await?) else { return Ok(false) };
    let pull = job.queue.repo.pull(pull);
    if forge.pull_as_issue(&pull).await?.kind != (IssueKind::PullRequest { is_merged: true }) {
        return Ok(false);
    }
    let is_all_merged = match refs.branch(&branch) {
        Some(head) => forge.pull_status(&pull).await?.head == *head,
        None => !forge.issue(&key).await?.is_open,
    };
    if is_all_merged {
        git.push(&changes).await?;
    }
    Ok(is_all_merged)
}

/// Deletes the oldest kept workspaces of closed issues.
async fn remove_old_workspaces(job: &Job<'_>, git: &Git<'_>) -> Result<()> {
    let all = git.mirror.kept();
    if all.len() <= WORKSPACES_KEPT {
        return Ok(());
    }
    let mut of_closed_issues = Vec::new();
    for kept in all {
        let issue = job.session()?.forge().issue(&job.queue.repo.issue(kept.issue)).await.tolerate(&[Code::Gone])?;
        of_closed_issues.extend(issue.is_none_or(|issue| !issue.is_open).then_some(kept));
    }
    for old in of_closed_issues.iter().skip(WORKSPACES_KEPT) {
        git.mirror.remove_kept(old).await?;
    }
    Ok(())
}

/// The changes that delete an issue's branch, its draft and its hidden refs, as far as they exist.
pub fn deletions(refs: &Refs, issue: IssueNumber, branch: &str) -> Vec<RefChange> {
    let names = [ref_of(branch), ref_of(&branches::draft_of(branch))];
    let all =
        names.iter().filter_map(|name| refs.0.get_key_value(name)).chain(refs.under(branches::hidden_refs_of(issue)));
    all.map(|(name, at)| RefChange::Delete { name: name.clone(), at: at.clone() }).collect()
}
