//! The lock on merging into a base, which one runner of all has at a time.
//!
//! A forge merges whatever the base has become, so two runners could each verify against the old base and then both
//! merge. The lock is a ref in the repository. Git lets only one push create it, or move it on from a given commit.

use std::cell::RefCell;

use jiff::{SignedDuration, Timestamp};
use rules::model::{CommitSha, IssueNumber};
use rules::runner::branches;

use super::git::Git;
use super::job::Job;
use crate::error::{Code, Error, Result};
use crate::workshop::{NewCommit, Pushed, RefChange, Refs};

/// The time taken off the end of the lock, since the forge's clock was read to the second, and some time ago.
const MARGIN: SignedDuration = SignedDuration::from_secs(5);

/// The merge lock, while this runner has it. It runs out unless it is renewed.
pub struct MergeLock<'t> {
    job: &'t Job<'t>,
    git: &'t Git<'t>,
    issue: IssueNumber,
    /// The full name of its ref.
    name: String,
    length: SignedDuration,
    latest: RefCell<Renewal>,
}

/// The commit that the lock's ref was last moved to, and when.
struct Renewal {
    commit: CommitSha,
    at: Timestamp,
}

impl<'t> MergeLock<'t> {
    /// Takes the lock for merging `issue`, or gives `None` if another runner has it. `refs` are from a fresh fetch.
    pub async fn take(job: &'t Job<'t>, git: &'t Git<'t>, issue: IssueNumber, refs: &Refs) -> Result<Option<Self>> {
        let name = branches::merge_lock(&git.base_branch);
        let length = branches::merge_lock_length(&job.queue);
        let earlier = refs.0.get(&name);
        if let Some(commit) = earlier
            && job.forge_now().duration_since(git.mirror.time_of(commit).await?).abs() < length
        {
            return Ok(None);
        }
        let latest = advance(job, git, issue, &name, earlier).await?;
        Ok(latest.map(|latest| Self { job, git, issue, name, length, latest: RefCell::new(latest) }))
    }

    pub fn time_until_renewal(&self) -> SignedDuration {
        (self.latest.borrow().at + self.length / 3).duration_since(self.job.forge_now())
    }

    /// Moves the ref on once a third of the lock's time has passed. If another runner has taken the lock,
    /// [`Self::time_left`] says so.
    pub async fn renew_if_due(&self) -> Result<()> {
        let earlier = self.latest.borrow().commit.clone();
        if !self.time_until_renewal().is_positive()
            && let Some(renewal) = advance(self.job, self.git, self.issue, &self.name, Some(&earlier)).await?
        {
            self.latest.replace(renewal);
        }
        Ok(())
    }

    /// How long a merge may still take. There is no time left unless `refs` show the lock as ours.
    pub fn time_left(&self, refs: &Refs) -> Option<SignedDuration> {
        let latest = self.latest.borrow();
        let left = (latest.at + self.length - MARGIN).duration_since(self.job.forge_now());
        if refs.0.get(&self.name) == Some(&latest.commit) && left.is_positive() { Some(left) } else { None }
    }

    /// The change whose push releases the lock.
    pub fn release(&self) -> RefChange {
        RefChange::Delete { name: self.name.clone(), at: self.latest.borrow().commit.clone() }
    }
}

/// Pushes a new commit to the lock's ref, on top of `from`. Gives `None` if another runner has moved the ref first.
async fn advance(
    job: &Job<'_>,
    git: &Git<'_>,
    issue: IssueNumber,
    name: &str,
    from: Option<&CommitSha>,
) -> Result<Option<Renewal>> {
    // The nonce keeps two runners from making the very same commit.
    let message = format!("Merging issue {} ({})", issue.0, job.env.nonce());
    let at = job.forge_now();
    let parents = Vec::from_iter(from.cloned());
    let commit = git.mirror.commit(NewCommit { tree: None, parents: &parents, message: &message, at }).await?;
    match git.push(&[RefChange::Advance { name: name.to_owned(), to: commit.clone() }]).await? {
        Pushed::Done => Ok(Some(Renewal { commit, at })),
        Pushed::Moved => Ok(None),
        Pushed::Refused(said) => Err(Error::new(Code::Forbidden, format!("the push of {name} is forbidden: {said}"))),
    }
}
