//! Where an agent's work starts: the issue's branch or the base, with any draft and the newest base merged in.

use rules::model::CommitSha;
use rules::runner::{FixReason, Work, branches};
use serde::{Deserialize, Serialize};

use super::job::{Fetched, Git, Job};
use crate::error::Result;
use crate::workshop::{NewCommit, Tree};

/// It is kept in the workspace's note.
#[derive(Clone, Serialize, Deserialize)]
pub struct Start {
    pub branch: String,
    /// `None` if the origin has no such branch.
    pub branch_head: Option<CommitSha>,
    /// Of the commit that the work becomes: the branch's head or the base, and the base if that was merged in.
    pub parents: Vec<CommitSha>,
    pub draft: Option<CommitSha>,
    /// What is checked out. A merge that was made for this is never pushed.
    pub commit: CommitSha,
    pub tree: Tree,
    pub conflicts: Vec<String>,
    /// With this tree, the agent has nothing to show.
    pub idle_tree: Tree,
}

impl Start {
    pub fn has_earlier_work(&self) -> bool {
        self.tree != self.idle_tree
    }
}

impl Job<'_> {
    pub async fn find_start(&self, git: &Git<'_>, fetched: &Fetched, work: &Work) -> Result<Start> {
        let (mirror, base) = (&*git.mirror, &fetched.base);
        let branch = branches::of_issue(&self.queue, self.issue.number);
        let branch_head = fetched.refs.branch(&branch).cloned();
        let draft = fetched.refs.branch(&branches::draft_of(&branch)).cloned();
        let head = branch_head.clone().unwrap_or(base.clone());
        let mut parents = vec![head.clone()];
        // A failure counts against the issue if the newest base passes, so that is the one to work on.
        if mirror.merge_base(&head, base).await? != *base {
            parents.push(base.clone());
        }

        let mut commit = head.clone();
        let mut conflicts = Vec::new();
        for other in draft.iter().chain(&parents[1..]) {
            let merged = mirror.merge(&commit, other).await?;
            conflicts.extend(merged.conflicts);
            let parents = [commit, other.clone()];
            let new = NewCommit { tree: Some(&merged.tree), parents: &parents, message: "Merge", at: self.forge_now() };
            commit = mirror.commit(new).await?;
        }
        let tree = mirror.tree_of(&commit).await?;
        let idle_commit = match work {
            Work::Implement => mirror.merge_base(&commit, base).await?,
            // The merge may be all that was needed, as when a file that the base has deleted should stay.
            Work::Fix(FixReason::Conflict) => head,
            _ if draft.is_some() => head,
            _ => commit.clone(),
        };
        let idle_tree = if idle_commit == commit { tree.clone() } else { mirror.tree_of(&idle_commit).await? };
        Ok(Start { branch, branch_head, parents, draft, commit, tree, conflicts, idle_tree })
    }
}
