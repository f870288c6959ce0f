//! Whose credential this is. Nearly every call needs to know, so the answer is kept.

use jiff::SignedDuration;
use rules::model::Login;

use super::Client;
use crate::error::Result;

const KEEP_IDENTITY: SignedDuration = SignedDuration::from_hours(1);

impl Client<'_> {
    /// `ask` is awaited only if the answer is not known.
    pub async fn me(&self, ask: impl Future<Output = Result<Login>>) -> Result<&Login> {
        if let Some(me) = self.me.get() {
            return Ok(me);
        }
        // Under OAuth we cannot see the grant change, so we ask on every call.
        let key = self.credential.fingerprint().map(|token| format!("user {} {token}", self.base));
        if let Some(key) = &key
            && let Some(me) = self.env.read(|tx| tx.cached(key))?
        {
            return Ok(self.me.get_or_init(|| me));
        }
        let me = ask.await?;
        if let Some(key) = &key {
            self.env.write(|tx| tx.cache(key, &me, tx.now + KEEP_IDENTITY))?;
        }
        Ok(self.me.get_or_init(|| me))
    }
}
