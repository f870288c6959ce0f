//! A copy in memory of what the database holds about a job's claim. If `data.db` is deleted under an agent, the claim
//! and its bill are put back, and the work goes on.

use std::cell::RefCell;

use jiff::SignedDuration;
use rules::model::{Account, BillsByModel, Caller, Claim, Spend};

use crate::engine::holding;
use crate::env::Env;
use crate::error::Result;
use crate::store::Tx;

/// How long the backup's cache entry lasts, which is far longer than any claim is worked on.
const REMEMBER: SignedDuration = SignedDuration::from_hours(30 * 24);

/// The latest copy of one claim's rows.
pub struct ClaimBackup(RefCell<Rows>);

struct Rows {
    claim: Claim,
    account: Account,
    bills: BillsByModel,
}

impl ClaimBackup {
    /// Copies a claim that has just been won.
    pub fn start(tx: &Tx<'_>, claim: &Claim) -> Result<Self> {
        tx.cache(&proof_key(claim), &true, tx.now + REMEMBER)?;
        Ok(Self(RefCell::new(Rows::read(tx, claim.clone())?)))
    }

    /// Restores the claim if the database is a new one, and otherwise brings the copy up to date.
    pub fn sync(&self, tx: &Tx<'_>) -> Result<()> {
        let mut rows = self.0.borrow_mut();
        if tx.cached::<bool>(&proof_key(&rows.claim))?.is_none() {
            return rows.restore(tx);
        }
        if let Some(stored) = tx.held_claim(&rows.claim.issue)?.filter(|stored| stored.nonce == rows.claim.nonce) {
            *rows = Rows::read(tx, stored)?;
        }
        Ok(())
    }

    /// Removes the backup's entry from the database, once the claim has ended. If that fails, the entry expires by
    /// itself.
    pub fn discard(&self, env: &Env<'_>) {
        let _ = env.write(|tx| tx.forget(&proof_key(&self.0.borrow().claim)));
    }
}

impl Rows {
    fn read(tx: &Tx<'_>, claim: Claim) -> Result<Self> {
        Ok(Self { account: tx.account(&claim.issue)?, bills: tx.bills_by_model(&claim.issue)?, claim })
    }

    fn restore(&self, tx: &Tx<'_>) -> Result<()> {
        let issue = &self.claim.issue;
        holding::mark_session_active(tx, &Caller::Runner)?;
        tx.save_claim(&self.claim)?;
        tx.update_account(issue, |stored| stored.clone_from(&self.account))?;
        for (model, &bill) in &self.bills {
            tx.charge_issue(issue, &Spend { model: model.clone(), bill, cached: 0, cache_written: 0 })?;
        }
        tx.cache(&proof_key(&self.claim), &true, tx.now + REMEMBER)
    }
}

/// The key of a cache entry that shows a database to be the one that the claim was won with. If the claim is missing
/// from that database, it has been ended on purpose.
fn proof_key(claim: &Claim) -> String {
    format!("the runner has won {}", claim.nonce)
}
