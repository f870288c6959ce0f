//! One call of a profile at a time works on an issue. Calls about other issues never wait for it.

use jiff::SignedDuration;
use rules::model::{IssueKey, digest};

use crate::env::Env;
use crate::error::Result;
use crate::store::Lock;

/// Long enough for a claim or two ahead of ours, and far short of Hermes's limit on a tool call.
pub const LOCK_PATIENCE: SignedDuration = SignedDuration::from_secs(120);

/// Every write to a forge needs one. Whatever its holder finds half done on the issue was left by a call that is over.
///
/// A call that holds one never waits for a second, so two calls cannot wait for each other.
pub struct IssueLock {
    issue: IssueKey,
    _lock: Lock,
}

impl IssueLock {
    /// Fails with `busy` once `patience` is over.
    pub async fn take(env: &Env<'_>, issue: &IssueKey, patience: SignedDuration) -> Result<Self> {
        let lock = env.lock(&name(env, issue), patience).await?;
        Ok(Self { issue: issue.clone(), _lock: lock })
    }

    /// `None` if another call has it.
    pub fn try_take(env: &Env<'_>, issue: &IssueKey) -> Result<Option<Self>> {
        let lock = env.store.try_lock(&name(env, issue))?;
        Ok(lock.map(|lock| Self { issue: issue.clone(), _lock: lock }))
    }

    pub fn issue(&self) -> &IssueKey {
        &self.issue
    }
}

fn name(env: &Env<'_>, issue: &IssueKey) -> String {
    format!("issue-{}", digest(&[&env.forge_key(&issue.to_string())]))
}
