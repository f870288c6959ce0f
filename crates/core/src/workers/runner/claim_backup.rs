//! A copy in memory of what the database holds about a job's claim. If `data.db` is deleted under an agent, the claim
//! and its bill are put back, and the work goes on.

use jiff::SignedDuration;
use rules::model::{Account, BillsByModel, Caller, Claim, Spend};

use super::job::Job;
use crate::engine::holding;
use crate::error::Result;
use crate::store::Tx;

/// Far longer than any claim is worked on.
const REMEMBER: SignedDuration = SignedDuration::from_hours(30 * 24);

pub struct ClaimBackup {
    claim: Claim,
    account: Account,
    bills: BillsByModel,
}

/// The database has this for as long as it is the one that the claim was won with. A claim that is missing from that one
/// has been ended on purpose.
fn proof_of(claim: &Claim) -> String {
    format!("the runner has won {}", claim.nonce)
}

impl Job<'_> {
    pub fn start_backup(&self, tx: &Tx<'_>, claim: &Claim) -> Result<()> {
        tx.cache(&proof_of(claim), &true, tx.now + REMEMBER)?;
        self.back_up(tx, claim.clone())
    }

    pub fn end_backup(&self) {
        if let Some(backup) = self.claim_backup.take() {
            // It expires by itself.
            let _ = self.env.write(|tx| tx.forget(&proof_of(&backup.claim)));
        }
    }

    /// Restores the claim if the database is a new one, and otherwise brings the copy up to date.
    pub fn sync_backup(&self, tx: &Tx<'_>) -> Result<()> {
        let backup = self.claim_backup.borrow();
        let Some(ClaimBackup { claim, account, bills }) = backup.as_ref() else { return Ok(()) };
        if tx.cached::<bool>(&proof_of(claim))?.is_none() {
            holding::check_in(tx, &Caller::Runner)?;
            tx.save_claim(claim)?;
            tx.update_account(&self.issue, |stored| stored.clone_from(account))?;
            for (model, &bill) in bills {
                tx.charge_issue(&self.issue, &Spend { model: model.clone(), bill, cached: 0, cache_written: 0 })?;
            }
            return tx.cache(&proof_of(claim), &true, tx.now + REMEMBER);
        }
        let stored = tx.held_claim(&self.issue)?.filter(|stored| stored.nonce == claim.nonce);
        drop(backup);
        stored.map_or(Ok(()), |claim| self.back_up(tx, claim))
    }

    fn back_up(&self, tx: &Tx<'_>, claim: Claim) -> Result<()> {
        let backup = ClaimBackup { claim, account: tx.account(&self.issue)?, bills: tx.bills_by_model(&self.issue)? };
        self.claim_backup.replace(Some(backup));
        Ok(())
    }
}
