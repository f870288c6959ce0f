//! Pushes an issue's work, and tells a push that fails for that work from a forge that takes none.

use rules::model::{CommitSha, IssueNumber};
use rules::runner::history::CommitKind;
use rules::runner::reason::Reason;
use rules::runner::{branches, wording};

use super::git::Git;
use super::job::Job;
use super::start::{Rewrite, Start};
use crate::error::{Code, Error, Result};
use crate::workshop::{NewCommit, Pushed, RefChange, Refs, ref_of};

/// A push that fails this often while others work is taken for refused.
const TRIES: u32 = 4;

impl Job<'_> {
    /// A proxy's limit on size looks like an outage, and no wait would end it. So this fails only if any push does.
    pub async fn push_work(&self, git: &Git<'_>, changes: &[RefChange]) -> Result<Pushed> {
        let mut failures = 0;
        loop {
            let error = match git.mirror.push(changes).await {
                Err(error) if matches!(error.code, Code::Unavailable | Code::Forbidden) => error,
                result => return result,
            };
            failures += 1;
            if failures == TRIES {
                return Ok(Pushed::Refused(error.message));
            }
            if failures > 1 {
                self.try_a_push(git).await?;
            }
        }
    }

    /// Gives the reason for a pause if the forge refuses this one push. It fails if the forge refuses any.
    pub async fn explain_refusal(&self, git: &Git<'_>, said: &str) -> Result<Reason> {
        self.try_a_push(git).await?;
        Ok(wording::with_output("the forge refuses the push", &self.public(said)))
    }

    /// Pushes a commit that changes nothing of today's base, and deletes it again.
    async fn try_a_push(&self, git: &Git<'_>) -> Result<()> {
        let branch = branches::for_trial(&self.queue);
        let fetched = git.fetch().await?;
        let tree = git.mirror.tree_of(&fetched.base).await?;
        // A rule may have kept the last trial's branch, and a push of what is there already asks no rule.
        let parents: Vec<_> = [&fetched.base].into_iter().chain(fetched.refs.branch(&branch)).cloned().collect();
        let empty = NewCommit { tree: Some(&tree), parents: &parents, message: "Try a push", at: self.forge_now() };
        let (name, trial) = (ref_of(&branch), git.mirror.commit(empty).await?);
        let push = RefChange::Advance { name: name.clone(), to: trial.clone() };
        if let Pushed::Refused(said) = git.mirror.push(&[push]).await? {
            let hint = "Let the token's user push to branches that start with the setting branch_prefix.";
            return Err(Error::new(Code::Forbidden, format!("the push is forbidden: {said}")).hint(hint));
        }
        git.mirror.push(&[RefChange::Delete { name, at: trial }]).await.map(drop)
    }
}

/// Puts `commit` on the issue's branch. The draft goes in the same push, or a later round would merge it in again.
pub fn onto_branch(
    issue: IssueNumber,
    start: &Start,
    refs: &Refs,
    commit: CommitSha,
    kind: CommitKind,
) -> Vec<RefChange> {
    let name = ref_of(&start.branch);
    let mut changes = Vec::new();
    match start.branch_head.clone().filter(|_| start.is_replaced_by(kind)) {
        None => changes.push(RefChange::Advance { name, to: commit }),
        Some(old_tip) => {
            changes.push(RefChange::Replace { name, from: old_tip.clone(), to: commit });
            if start.rewrite == Rewrite::AfterPurge {
                let earlier_tips = refs.under(branches::replaced_tips(issue));
                changes.extend(earlier_tips.map(|(name, at)| RefChange::Delete { name: name.clone(), at: at.clone() }));
            } else {
                changes
                    .push(RefChange::Advance { name: branches::replaced_tips(issue) + old_tip.short(), to: old_tip });
            }
        }
    }
    let name = ref_of(&branches::draft_of(&start.branch));
    changes.extend(start.draft.clone().map(|at| RefChange::Delete { name, at }));
    changes
}
