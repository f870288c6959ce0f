//! Claims that GitHub refused. A tick only reads, so without this memory it would wake the model again and again for
//! a write that cannot succeed.

use jiff::SignedDuration;
use rules::model::{Issue, Repo};

use super::discussion::Thread;
use crate::engine::Worker;
use crate::error::{Code, Result};
use crate::forge::IssueReader;

const REMEMBER: SignedDuration = SignedDuration::from_hours(24);

/// Unlocking the issue, or deleting comments, makes it another key.
fn locked_key(repo: &Repo, issue: &Issue) -> String {
    format!("takes no comments {repo}{} {} {}", issue.number, issue.is_locked, issue.comment_count)
}

fn forbidden_key(repo: &Repo) -> String {
    format!("may not write {repo}")
}

impl Worker<'_> {
    pub fn remember_refusal(&self, thread: &Thread, code: Code) -> Result<()> {
        let key = match code {
            Code::Locked => locked_key(&thread.key.repo, &thread.issue),
            Code::Forbidden => forbidden_key(&thread.key.repo),
            _ => return Ok(()),
        };
        self.env.write(|tx| tx.cache(&key, &true, tx.now + REMEMBER))
    }

    pub fn takes_no_comments(&self, repo: &Repo, issue: &Issue) -> Result<bool> {
        self.remembers(&locked_key(repo, issue))
    }

    /// After a refusal, fails until the token may write again.
    pub async fn check_may_write(&self, repo: &Repo) -> Result<()> {
        let key = forbidden_key(repo);
        if !self.remembers(&key)? {
            return Ok(());
        }
        let probed = self.github.check_may_write(repo).await;
        self.env.write(|tx| tx.cache(&key, &probed.is_err(), tx.now + REMEMBER))?;
        probed
    }

    fn remembers(&self, key: &str) -> Result<bool> {
        Ok(self.env.read(|tx| tx.cached(key))? == Some(true))
    }
}
