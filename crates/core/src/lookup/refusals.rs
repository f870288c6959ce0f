//! Claims that the forge refused. A tick only reads, so without this memory it would wake the model again and again for
//! a write that cannot succeed.

use jiff::SignedDuration;
use rules::model::Issue;

use super::Lookup;
use crate::error::{Code, Result};

const REMEMBER: SignedDuration = SignedDuration::from_hours(24);

impl Lookup<'_> {
    pub fn remember_refusal(&self, issue: &Issue, code: Code) -> Result<()> {
        let key = match code {
            Code::Locked => self.locked_key(issue),
            Code::Forbidden => self.forbidden_key(),
            _ => return Ok(()),
        };
        self.env.write(|tx| tx.cache(&key, &true, tx.now + REMEMBER))
    }

    pub(super) fn takes_no_comments(&self, issue: &Issue) -> Result<bool> {
        self.remembers(&self.locked_key(issue))
    }

    /// After a refusal, fails until the token may write again.
    pub async fn check_may_write(&self) -> Result<()> {
        let key = self.forbidden_key();
        if self.remembers(&key)? {
            let probed = self.forge.check_may_write(&self.queue.repo).await;
            self.env.write(|tx| tx.cache(&key, &probed.is_err(), tx.now + REMEMBER))?;
            probed?;
        }
        Ok(())
    }

    /// Unlocking the issue, or deleting comments, makes it another key.
    fn locked_key(&self, issue: &Issue) -> String {
        let Issue { number, is_locked, comment_count, .. } = *issue;
        self.env.forge_key(&format!("takes no comments {} {is_locked} {comment_count}", self.key(number)))
    }

    fn forbidden_key(&self) -> String {
        self.env.forge_key(&format!("may not write {}", self.queue.repo))
    }

    fn remembers(&self, key: &str) -> Result<bool> {
        Ok(self.env.read(|tx| tx.cached(key))? == Some(true))
    }
}
