//! Pushes an issue's work, and distinguishes a failure that is specific to that work from a forge that accepts no push.

use jiff::Timestamp;
use rules::model::{CommitSha, IssueNumber};
use rules::runner::history::CommitKind;
use rules::runner::reason::Reason;
use rules::runner::{branches, wording};
use rules::settings::Queue;

use super::git::Git;
use super::job::Job;
use super::start::{Rewrite, Start};
use crate::error::{Code, Error, Result};
use crate::workshop::{Mirror, NewCommit, Pushed, RefChange, Refs, ref_of};

/// How often a push may fail, while test pushes work, before it counts as refused.
const TRIES: u32 = 4;

impl Job<'_> {
    /// Pushes `changes`, and retries if the forge is unavailable or forbids it. A push that keeps failing while a test
    /// push works is returned as refused, and not as an error: a proxy's limit on size looks like an outage, but no
    /// wait would end it.
    pub async fn push_work(&self, git: &Git<'_>, changes: &[RefChange]) -> Result<Pushed> {
        let mut failures = 0;
        loop {
            let error = match git.push(changes).await {
                Err(error) if matches!(error.code, Code::Unavailable | Code::Forbidden) => error,
                result => return result,
            };
            failures += 1;
            if failures == TRIES {
                return Ok(Pushed::Refused(error.message));
            }
            if failures > 1 {
                self.check_push_works(git).await?;
            }
        }
    }

    /// Turns the forge's message about a refused push into the reason for a pause. It first makes a test push, and
    /// fails if the forge refuses that too, since the issue is then not the cause.
    pub async fn explain_refusal(&self, git: &Git<'_>, said: &str) -> Result<Reason> {
        self.check_push_works(git).await?;
        Ok(wording::with_output("the forge refuses the push", &self.public(said)))
    }

    /// Checks that the forge accepts pushes at all.
    async fn check_push_works(&self, git: &Git<'_>) -> Result<()> {
        let fetched = git.fetch().await?;
        if let Pushed::Refused(said) =
            try_push(&*git.mirror, &self.queue, &fetched.refs, &fetched.base, self.forge_now()).await?
        {
            let hint = "Let the token's user push to branches that start with the setting branch_prefix.";
            return Err(Error::new(Code::Forbidden, format!("the push is forbidden: {said}")).hint(hint));
        }
        Ok(())
    }
}

/// Pushes an empty commit on `base` to a test branch, and deletes that branch again.
pub async fn try_push(
    mirror: &dyn Mirror,
    queue: &Queue,
    refs: &Refs,
    base: &CommitSha,
    at: Timestamp,
) -> Result<Pushed> {
    let branch = branches::for_trial(queue);
    let tree = mirror.tree_of(base).await?;
    // A rule may have kept the last trial's branch, and a push of what is there already asks no rule.
    let parents: Vec<_> = [base].into_iter().chain(refs.branch(&branch)).cloned().collect();
    let trial =
        mirror.commit(NewCommit { tree: Some(&tree), parents: &parents, message: "Try a push [skip ci]", at }).await?;
    let name = ref_of(&branch);
    let pushed = mirror.push(&[RefChange::Advance { name: name.clone(), to: trial.clone() }]).await?;
    if pushed == Pushed::Done {
        mirror.push(&[RefChange::Delete { name, at: trial }]).await?;
    }
    Ok(pushed)
}

/// The ref changes that put `commit` on the issue's branch. A tip that is replaced is kept under a hidden ref, except
/// after a purge, which deletes all such refs. The draft is deleted in the same push, or a later round would merge it
/// in again.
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
