//! The queue: pick, claim, report, hand off. `docs/protocol.md` explains the rules that the code here follows.
//!
//! [`election`], [`eligibility`] and [`standing`] decide, from a snapshot and a time. The other modules read GitHub,
//! ask them, and write.

pub mod acquire;
pub mod budget;
pub mod courier;
pub mod fence;
pub mod handoff_draft;
pub mod holding;
pub mod in_review;
pub mod leave;
pub mod ledger;
pub mod picker;

use jiff::SignedDuration;
use rules::change::{Applied, Change};
use rules::lease::discussion::Discussion;
use rules::model::{Claim, Comment, IssueKey, Login, Marker};
use rules::settings::{Queue, Settings};
use rules::text::Post;

use crate::env::Env;
use crate::error::{Error, Result};
use crate::forge::github::GitHub;
use crate::forge::{Forge, Patience, Writer};
use crate::lookup::Lookup;
use crate::store::Lock;

/// Long enough for a few claims ahead of ours, and far short of Hermes's limit on a tool call.
const LOCK_PATIENCE: SignedDuration = SignedDuration::from_secs(120);

/// One call's access to the profile's queues.
pub struct Worker<'a> {
    pub env: &'a Env<'a>,
    pub settings: &'a Settings,
    pub github: GitHub<'a>,
}

impl<'a> Worker<'a> {
    pub fn new(env: &'a Env<'a>, settings: &'a Settings, patience: Patience) -> Result<Self> {
        Ok(Self { env, settings, github: GitHub::new(env, settings, patience)? })
    }

    /// One call of a profile at a time works on claims and writes. Whatever its holder finds half done was left by a
    /// call that is over.
    pub async fn lock(&self) -> Result<Lock> {
        let patience =
            if self.github.pace().patience() == Patience::Tool { LOCK_PATIENCE } else { SignedDuration::ZERO };
        self.env.lock("queue", patience).await
    }

    pub fn queue_of(&self, claim: &Claim) -> &'a Queue {
        self.settings.queue_of_work(&claim.queue)
    }
}

impl Worker<'_> {
    pub async fn apply(&self, issue: &IssueKey, change: Change<'_>) -> Result<()> {
        if matches!(change, Change::Unassign([])) {
            return Ok(());
        }
        self.github.apply(issue, change).await?;
        self.env.write(|tx| tx.confirm_host())
    }

    pub async fn post_comment(&self, issue: &IssueKey, text: &Post, marker: &Marker) -> Result<Comment> {
        match self.github.apply(issue, Change::Comment { on: issue.number, text, marker }).await? {
            Applied::Comment(comment) => Ok(comment),
            _ => Err(Error::unreadable("the forge did not show the comment that it took")),
        }
    }

    /// False if the forge dropped the assignment.
    pub async fn assign(&self, issue: &IssueKey, login: &Login) -> Result<bool> {
        Ok(matches!(self.github.apply(issue, Change::Assign(login)).await?, Applied::Done))
    }
}

impl Worker<'_> {
    pub fn lookup<'q>(&'q self, queue: &'q Queue) -> Lookup<'q> {
        Lookup { env: self.env, forge: &self.github, queue }
    }

    pub async fn delete_duplicates(&self, issue: &IssueKey, discussion: &Discussion) -> Result<()> {
        for comment in discussion.duplicates() {
            self.apply(issue, Change::DeleteComment(comment)).await?;
        }
        Ok(())
    }
}
