//! Where an agent's work starts: the current base, with the change that the branch holds, and any saved work on
//! top.

use jiff::Timestamp;
use rules::model::CommitSha;
use rules::runner::history::{CommitKind, Footing, History, Stamp};
use rules::runner::{FixReason, Work};
use serde::{Deserialize, Serialize};

use super::git::{Fetched, Git};
use super::job::Job;
use super::stop::Flow;
use crate::error::Result;
use crate::workshop::{Checkout, Merged, NewCommit, Tree};

/// The commits and files that an agent's work starts from. It is stored in the workspace's note, under these field
/// names.
#[derive(Clone, Serialize, Deserialize)]
pub struct Start {
    pub branch: String,
    /// The tip of the branch, or `None` if the origin has no such branch.
    pub branch_head: Option<CommitSha>,
    pub base: CommitSha,
    /// The parents for the branch's next commit: its head, and also the base if the branch is behind. A new branch has
    /// only the base.
    pub parents: Vec<CommitSha>,
    #[serde(default)]
    pub rewrite: Rewrite,
    /// The commit of saved work that is included in this start.
    pub draft: Option<CommitSha>,
    /// The commit that is checked out. A merge that was made for this is never pushed.
    pub commit: CommitSha,
    pub tree: Tree,
    pub conflicts: Vec<String>,
    /// The tree that counts as no work: an agent that ends with these files has changed nothing.
    pub idle_tree: Tree,
}

/// Why the branch gets a new history, of one commit on the base.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rewrite {
    #[default]
    None,
    /// Its commits do not suit `merge_method`. That can wait until the work is published.
    ForMerge,
    /// It was made for another base, which still has those commits.
    FromOtherBase,
    /// A person has taken commits out of its base, so no ref of ours may go on holding them.
    AfterPurge,
}

impl Start {
    /// Whether the starting files already hold work on this task.
    pub fn has_earlier_work(&self) -> bool {
        self.tree != self.idle_tree
    }

    pub fn checkout(&self) -> Checkout<'_> {
        Checkout { commit: &self.commit, branch: &self.branch, base: &self.base }
    }

    /// Whether a new commit of that kind replaces the branch's history, instead of being added to it.
    pub fn is_replaced_by(&self, kind: CommitKind) -> bool {
        match self.rewrite {
            Rewrite::None => false,
            Rewrite::ForMerge => kind == CommitKind::Published,
            Rewrite::FromOtherBase | Rewrite::AfterPurge => true,
        }
    }

    /// The parents for a commit of that kind on the branch.
    fn parents_of(&self, kind: CommitKind) -> Vec<CommitSha> {
        if self.is_replaced_by(kind) { vec![self.base.clone()] } else { self.parents.clone() }
    }

    /// Makes the commit that goes to the branch. A merge of the base is a commit of its own, below the work: a person's
    /// rebase drops merge commits, and would silently drop any work in one.
    pub async fn commit_for_branch(
        &self,
        git: &Git<'_>,
        tree: &Tree,
        subject: &str,
        kind: CommitKind,
        at: Timestamp,
    ) -> Result<CommitSha> {
        let mirror = &*git.mirror;
        let mut parents = self.parents_of(kind);
        if let [head, base] = &parents[..] {
            let merged = mirror.merge(head, base).await?;
            let conflicts: Vec<_> = merged.conflicts.iter().map(String::as_str).collect();
            // A rebase meets the same conflicts again, so their resolution alone is safe in a merge commit.
            if mirror.reverted(&merged.tree, tree, &conflicts).await? != *tree {
                let only_merge = mirror.reverted(&merged.tree, &mirror.tree_of(base).await?, &conflicts).await?;
                let message = &self.message(&format!("Merge {}", git.base_branch), git, kind);
                parents =
                    vec![mirror.commit(NewCommit { tree: Some(&only_merge), parents: &parents, message, at }).await?];
            }
        }
        mirror
            .commit(NewCommit { tree: Some(tree), parents: &parents, message: &self.message(subject, git, kind), at })
            .await
    }

    /// A commit message: `subject`, followed by the runner's [`Stamp`].
    pub fn message(&self, subject: &str, git: &Git<'_>, kind: CommitKind) -> String {
        let stamp =
            Stamp { branch: self.branch.clone(), base_branch: git.base_branch.clone(), base: self.base.clone(), kind };
        format!("{subject}\n\n{stamp}")
    }

    /// Whether a commit that this start is built on has been removed, by a force-push or by deleting the branch.
    /// Pushing the work would bring that commit back.
    pub async fn is_undermined(&self, git: &Git<'_>, fetched: &Fetched) -> Result<bool> {
        let has_its_head = match (&self.branch_head, fetched.refs.branch(&self.branch)) {
            (Some(earlier), Some(head)) => git.mirror.contains(head, earlier).await?,
            (Some(_), None) => false,
            (None, _) => true,
        };
        Ok(!has_its_head || !git.mirror.contains(&fetched.base, &self.base).await?)
    }
}

impl Job<'_> {
    /// Works out where `work` starts: the branch's change applied to the current base, with `draft` on top. `draft` is
    /// a commit of saved work that is not on the branch.
    pub async fn find_start(
        &self,
        git: &Git<'_>,
        fetched: &Fetched,
        branch: &str,
        draft: Option<&CommitSha>,
        work: &Work,
    ) -> Flow<Start> {
        let mirror = &*git.mirror;
        let base = &fetched.base;
        let base_tree = mirror.tree_of(base).await?;
        let branch_head = fetched.refs.branch(branch);
        let mut parents = vec![branch_head.unwrap_or(base).clone()];
        let mut rewrite = Rewrite::None;
        let mut merged = Merged::cleanly(base_tree.clone());
        let mut head_tree = base_tree.clone();
        if let Some(head) = branch_head {
            let method = self.queue.gate.merge_method;
            let history = git.history_to_merge(head, base, method).await?;
            // A failure counts against the issue if the newest base passes, so that is the one to work on.
            let is_behind = !mirror.contains(head, base).await?;
            parents.extend(is_behind.then(|| base.clone()));
            if history.needs_replacing(method, is_behind) {
                rewrite = reason_to_rewrite(git, fetched, &history).await?;
            }
            merged = git.change_on(base, head, &history).await?;
            head_tree = mirror.tree_of(head).await?;
        }
        let idle_tree = match work {
            // The merge may be all that was needed, as when the branch's side of a conflict should stay.
            Work::Implement | Work::Fix(FixReason::Conflict) | Work::Update(_) => base_tree,
            _ => merged.tree.clone(),
        };
        if let Some(draft) = draft {
            merged = with_saved_work(git, draft, merged, branch_head, base).await?;
        }

        let Merged { tree, conflicts } = merged;
        let mut start = Start {
            branch: branch.into(),
            branch_head: branch_head.cloned(),
            base: base.clone(),
            commit: parents[0].clone(),
            parents,
            rewrite,
            draft: draft.cloned(),
            tree,
            conflicts,
            idle_tree,
        };
        let parents = start.parents_of(CommitKind::Saved);
        if start.tree != head_tree || parents != [start.commit.clone()] {
            let message = &start.message("Merge", git, CommitKind::Saved);
            let new = NewCommit { tree: Some(&start.tree), parents: &parents, message, at: self.forge_now() };
            start.commit = mirror.commit(new).await?;
        }
        Ok(start)
    }
}

/// Decides which kind of rewrite it is, for a branch whose history must be replaced.
async fn reason_to_rewrite(git: &Git<'_>, fetched: &Fetched, history: &History) -> Result<Rewrite> {
    let Footing::FormerBase(former) = &history.footing else { return Ok(Rewrite::ForMerge) };
    match history.base_branch.as_ref().and_then(|name| fetched.refs.branch(name)) {
        Some(other_base) if git.mirror.contains(other_base, former).await? => Ok(Rewrite::FromOtherBase),
        _ => Ok(Rewrite::AfterPurge),
    }
}

/// Applies the work in the commit `saved` to `today`, which is the branch's `head` on the current `base`. Only the
/// difference from that work's own start is applied, so whatever people have pushed or removed since then is respected.
async fn with_saved_work(
    git: &Git<'_>,
    saved: &CommitSha,
    today: Merged,
    head: Option<&CommitSha>,
    base: &CommitSha,
) -> Flow<Merged> {
    let mirror = &*git.mirror;
    let commit = mirror.read_commit(saved).await?;
    let (its_base, its_head) = match commit.stamp().filter(|_| commit.is_original) {
        Some(Stamp { base, .. }) if mirror.has(&base).await? && mirror.contains(saved, &base).await? => {
            (base, commit.parents.first().cloned())
        }
        // Release 1 or a person has made it, or a purge of every branch has rewritten it.
        _ => {
            git.change_on(base, saved, &git.history(saved, base).await?).await?;
            let its_base = mirror.merge_base(saved, base).await?.unwrap_or(base.clone());
            (its_base, mirror.merge_base(saved, head.unwrap_or(base)).await?)
        }
    };
    // With the branch gone, all that it had is part of the saved work.
    let its_start = match its_head.filter(|_| head.is_some()) {
        Some(its_head) => git.change_on(&its_base, &its_head, &git.history(&its_head, &its_base).await?).await?,
        None => Merged::cleanly(mirror.tree_of(&its_base).await?),
    };
    let mut merged = mirror.apply_change(&its_start.tree, &mirror.tree_of(saved).await?, &today.tree).await?;
    if !mirror.contains(base, &its_base).await? {
        git.check_leaves_behind(&its_base, base, &merged).await?;
    }
    // The saved work has resolved its own start's conflicts. If one has changed since, it conflicts with that
    // resolution.
    let is_new = |path: &String| !its_start.conflicts.contains(path) && !merged.conflicts.contains(path);
    let new_conflicts: Vec<_> = today.conflicts.into_iter().filter(is_new).collect();
    merged.conflicts.extend(new_conflicts);
    Ok(merged)
}
