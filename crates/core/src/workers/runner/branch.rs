//! What git shows of an issue's branch: whose commits it holds, and the result of applying its change to a base.

use rules::model::{CommitSha, IssueNumber, Mark, Opinion};
use rules::runner::branches;
use rules::runner::follow::{Branch, Snapshot};
use rules::runner::history::{Footing, History};
use rules::runner::outcome::Halt;
use rules::runner::wording;
use rules::settings::{MergeMethod, OnRedBase, Queue};

use super::git::{Fetched, Git};
use super::stop::Flow;
use crate::error::Result;
use crate::workshop::{Merged, Refs, Tree};

/// How many of the newest approved commits are compared with the head.
const REVIEWS_FOLLOWED: usize = 5;

impl Git<'_> {
    /// The name of the issue's branch. If the runner made one under an earlier `branch_prefix`, and there is none under
    /// the current prefix, it is that one.
    pub async fn branch_of(&self, queue: &Queue, refs: &Refs, issue: IssueNumber) -> Result<String> {
        let usual = branches::of_issue(queue, issue);
        if refs.branch(&usual).is_none() {
            for name in refs.branches().filter(|name| branches::issue_named_by(name) == Some(issue)) {
                let Some(tip) = refs.branch(name) else { continue };
                if self.mirror.read_commit(tip).await?.stamp().is_some_and(|stamp| stamp.branch == name) {
                    return Ok(name.into());
                }
            }
        }
        Ok(usual)
    }

    /// Works out whose commits lie between `base` and `tip`, and what they are built on.
    pub async fn history(&self, tip: &CommitSha, base: &CommitSha) -> Result<History> {
        let commits = self.mirror.commits_beyond(base, tip).await?;
        let needs_no_memory = commits.iter().all(|commit| commit.is_original && commit.stamp().is_some());
        let once_on_base =
            if needs_no_memory { None } else { self.mirror.newest_once_on(&self.base_branch, tip).await? };
        Ok(History::read(&commits, once_on_base.as_ref()))
    }

    /// Like [`Self::history`], but also simulates the rebase if that is how the branch will be merged.
    pub async fn history_to_merge(&self, tip: &CommitSha, base: &CommitSha, method: MergeMethod) -> Result<History> {
        let history = self.history(tip, base).await?;
        let is_worth_trying = method == MergeMethod::Rebase && history.footing == Footing::Base;
        Ok(History { fails_to_rebase: is_worth_trying && !self.rebase_matches_merge(tip, base).await?, ..history })
    }

    /// Whether rebasing `tip` onto `base` works and gives the same files as merging it. Only the merge is verified,
    /// while a rebase drops merge commits and applies the others one by one.
    async fn rebase_matches_merge(&self, tip: &CommitSha, base: &CommitSha) -> Result<bool> {
        let commits = self.mirror.commits_beyond(base, tip).await?;
        if matches!(&commits[..], [only] if only.parents.len() == 1) {
            return Ok(true);
        }
        let mut rebased = self.mirror.tree_of(base).await?;
        for commit in &commits {
            let [parent] = &commit.parents[..] else { continue };
            let before = self.mirror.tree_of(parent).await?;
            let after = self.mirror.tree_of(&commit.sha).await?;
            let applied = self.mirror.apply_change(&before, &after, &rebased).await?;
            if !applied.conflicts.is_empty() {
                return Ok(false);
            }
            rebased = applied.tree;
        }
        Ok(self.mirror.merge(tip, base).await?.tree == rebased)
    }

    /// Applies the branch's own change to the files of `base`, without anything else from its history. Pauses the job
    /// if only a person can tell what that change is.
    pub async fn change_on(&self, base: &CommitSha, tip: &CommitSha, history: &History) -> Flow<Merged> {
        match &history.footing {
            Footing::Base => Ok(self.mirror.merge(tip, base).await?),
            Footing::FormerBase(former) if history.may_be_replaced() => {
                let [from, to, onto] = self.trees_of([former, tip, base]).await?;
                let moved = self.mirror.apply_change(&from, &to, &onto).await?;
                self.check_leaves_behind(former, base, &moved).await?;
                Ok(moved)
            }
            Footing::FormerBase(_) | Footing::Unknown => Err(Halt::Paused(wording::FOREIGN_HISTORY.into())),
        }
    }

    /// Pauses the job if work that was `moved` from the `former` base to `base` conflicts, or has content that only the
    /// former base had. Conflict markers, or a copy of a file, would bring back what a person may have purged.
    pub async fn check_leaves_behind(&self, former: &CommitSha, base: &CommitSha, moved: &Merged) -> Flow<()> {
        let [former, base] = self.trees_of([former, base]).await?;
        let only_in_former = self.mirror.new_contents(&base, &former).await?;
        let added = self.mirror.new_contents(&base, &moved.tree).await?;
        if moved.conflicts.is_empty() && !added.iter().any(|content| only_in_former.contains(content)) {
            Ok(())
        } else {
            Err(Halt::Paused(wording::BUILDS_ON_FORMER_BASE.into()))
        }
    }

    pub async fn trees_of<const N: usize>(&self, commits: [&CommitSha; N]) -> Result<[Tree; N]> {
        let mut trees = Vec::new();
        for commit in commits {
            trees.push(self.mirror.tree_of(commit).await?);
        }
        Ok(trees.try_into().expect("there is one for each"))
    }

    /// Adds to `snapshot` what only git knows: the state of the branch, what the base's log says, and which reviewed
    /// commits the head is a clean update of. Returns false if `fetched` lacks the pull request's branch.
    pub async fn add_branch_to(&self, snapshot: &mut Snapshot, fetched: &Fetched, queue: &Queue) -> Result<bool> {
        let name = &snapshot.pull.summary.branch;
        let Some(tip) = fetched.refs.branch(name) else { return Ok(false) };
        let history = self.history_to_merge(tip, &fetched.base, queue.gate.merge_method).await?;
        snapshot.branch = Some(Branch {
            tip: tip.clone(),
            is_behind: !self.mirror.contains(tip, &fetched.base).await?,
            has_draft: fetched.refs.branch(&branches::draft_of(name)).is_some(),
            fitness: history.fitness(queue.gate.merge_method),
            may_be_replaced: history.may_be_replaced(),
        });
        let log = self.base_log(fetched).await?;
        let proof = &mut snapshot.proof;
        proof.circumstances.has_setback = log.has_setback(&queue.name);
        // To a revert, the base is red only for as long as its merge is the cause.
        let red = log.red.filter(|red| proof.reverts.as_ref().is_none_or(|broke| broke.after == red.commit));
        proof.red_since = red.map(|red| red.since).filter(|_| queue.runner.proof.on_red_base != OnRedBase::Ignore);
        if let Some(broke) = &mut proof.reverts {
            broke.needs_person |= !self.only_reverts(broke, tip, &fetched.base).await?;
        }
        if *tip == snapshot.head.status.head && history.footing == Footing::Base {
            for reviewed in reviewed_commits(snapshot).into_iter().filter(|commit| commit != tip) {
                if self.is_clean_update(&reviewed, tip, &fetched.base).await? {
                    snapshot.head.clean_updates_of.push(reviewed);
                }
            }
        }
        Ok(true)
    }

    /// Whether `tip` is only `earlier` brought up to date: its files are exactly what git produces, with no conflict,
    /// from `earlier` and the base that `tip` is built on.
    async fn is_clean_update(&self, earlier: &CommitSha, tip: &CommitSha, base: &CommitSha) -> Result<bool> {
        let (true, Some(its_base)) = (self.mirror.has(earlier).await?, self.mirror.merge_base(tip, base).await?) else {
            return Ok(false);
        };
        let Ok(updated) = self.change_on(&its_base, earlier, &self.history(earlier, &its_base).await?).await else {
            return Ok(false);
        };
        Ok(updated.conflicts.is_empty() && updated.tree == self.mirror.tree_of(tip).await?)
    }
}

/// The commits of the newest approvals, and the commit of our own reviewer's last verdict.
fn reviewed_commits(snapshot: &Snapshot) -> Vec<CommitSha> {
    let approvals = snapshot.head.status.reviews.iter().rev().filter(|review| review.opinion == Opinion::Approved);
    let verdicts = snapshot.pull.history.acts.iter().rev().filter_map(|act| match &act.mark {
        Mark::Verdict { sha, .. } => Some(sha.clone()),
        _ => None,
    });
    approvals.filter_map(|review| review.commit.clone()).take(REVIEWS_FOLLOWED).chain(verdicts.take(1)).collect()
}
