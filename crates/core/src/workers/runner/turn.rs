//! The turn to merge into a base, which one runner of all has at a time.
//!
//! A forge merges whatever the base has become, so two runners could each verify against the old base and then both
//! merge. The turn is a ref in the repository. Git lets only one push create it, or move it on from a given commit.

use std::cell::RefCell;

use jiff::{SignedDuration, Timestamp};
use rules::model::CommitSha;
use rules::runner::branches;

use super::job::{Git, Job};
use crate::error::{Code, Error, Result};
use crate::workshop::{NewCommit, Pushed, RefChange, Refs};

/// The forge's clock is read to the second, and some time ago.
const MARGIN: SignedDuration = SignedDuration::from_secs(5);

pub struct Turn<'t> {
    job: &'t Job<'t>,
    git: &'t Git<'t>,
    name: String,
    length: SignedDuration,
    latest: RefCell<Renewal>,
}

#[derive(Clone)]
struct Renewal {
    commit: CommitSha,
    at: Timestamp,
}

impl<'t> Turn<'t> {
    /// `None` if another runner has it.
    pub async fn take(job: &'t Job<'t>, git: &'t Git<'t>, refs: &Refs) -> Result<Option<Self>> {
        let (name, length) = (branches::merge_turn(&git.base_branch), branches::turn_length(&job.queue));
        let earlier = refs.0.get(&name);
        if let Some(commit) = earlier
            && job.forge_now().duration_since(git.mirror.time_of(commit).await?).abs() < length
        {
            return Ok(None);
        }
        let latest = advance(job, git, &name, earlier).await?;
        Ok(latest.map(|latest| Self { job, git, name, length, latest: RefCell::new(latest) }))
    }

    pub fn time_until_renewal(&self) -> SignedDuration {
        (self.latest.borrow().at + self.length / 3).duration_since(self.job.forge_now())
    }

    /// If another runner has taken the turn, [`Self::time_left`] says so.
    pub async fn renew_if_due(&self) -> Result<()> {
        let earlier = self.latest.borrow().commit.clone();
        if !self.time_until_renewal().is_positive()
            && let Some(renewal) = advance(self.job, self.git, &self.name, Some(&earlier)).await?
        {
            self.latest.replace(renewal);
        }
        Ok(())
    }

    /// For a merge. `None` unless `refs` show the turn as ours.
    pub fn time_left(&self, refs: &Refs) -> Option<SignedDuration> {
        let latest = self.latest.borrow();
        let left = (latest.at + self.length - MARGIN).duration_since(self.job.forge_now());
        if refs.0.get(&self.name) == Some(&latest.commit) && left.is_positive() { Some(left) } else { None }
    }

    pub fn release(&self) -> RefChange {
        RefChange::Delete { name: self.name.clone(), at: self.latest.borrow().commit.clone() }
    }
}

async fn advance(job: &Job<'_>, git: &Git<'_>, name: &str, from: Option<&CommitSha>) -> Result<Option<Renewal>> {
    // The nonce keeps two runners from making the very same commit.
    let (message, at) = (format!("Merging issue {} ({})", job.issue.number.0, job.env.nonce()), job.forge_now());
    let parents = Vec::from_iter(from.cloned());
    let commit = git.mirror.commit(NewCommit { tree: None, parents: &parents, message: &message, at }).await?;
    match git.mirror.push(&[RefChange::Advance { name: name.to_owned(), to: commit.clone() }]).await? {
        Pushed::Done => Ok(Some(Renewal { commit, at })),
        Pushed::Moved => Ok(None),
        Pushed::Refused(said) => Err(Error::new(Code::Forbidden, format!("the push of {name} is forbidden: {said}"))),
    }
}
