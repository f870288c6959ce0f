//! Model calls go on after a claim has ended: a turn's last one comes after its handoff. One more edit of the claim's
//! comment puts them on the forge.

use rules::change::Why;
use rules::model::{ClaimMarker, LeaseState};
use rules::text::Post;

use super::{Claims, IssueLock};
use crate::error::{Code, Error, Result};
use crate::lookup::read_discussion;

impl Claims<'_> {
    /// What cannot be shown now is shown by this profile's next claim on the issue.
    pub(super) async fn send_late_bill(&self, lock: &IssueLock) -> Result<()> {
        let issue = lock.issue();
        let is_claimed = self.env.read(|tx| tx.has_won_claim(issue))?;
        let total = self.env.read(|tx| tx.bill(issue))?;
        let edited = if is_claimed { Ok(()) } else { self.edit_last_claim(lock).await };
        if edited.as_ref().is_err_and(|error| error.code.is_transient()) {
            return edited;
        }
        // A model call may have ended meanwhile.
        self.env.write(|tx| if tx.bill(issue)? == total { tx.forget_late_bill(issue) } else { Ok(()) })?;
        edited
    }

    async fn edit_last_claim(&self, lock: &IssueLock) -> Result<()> {
        let Some(nonce) = self.env.read(|tx| tx.account(lock.issue()))?.last_claim else { return Ok(()) };
        let discussion = read_discussion(self.forge, lock.issue()).await?;
        let leases = &discussion.leases;
        let Some(lease) = leases.of(&nonce).filter(|lease| lease.author == discussion.me).last() else { return Ok(()) };
        // An edit renews a lease that is still held.
        let state = match lease.marker.state {
            LeaseState::Held if leases.leader().is_some_and(|leader| !leader.is(&nonce)) => LeaseState::Beaten,
            LeaseState::Held if !self.forge.issue(lock.issue()).await?.is_open => LeaseState::Stopped,
            LeaseState::Held => return Err(Error::new(Code::Unavailable, "its claim does not show as ended yet")),
            ended => ended,
        };
        let comment = discussion.comments.iter().find(|comment| comment.id == lease.comment);
        if let Some((text, _marker)) = comment.and_then(|comment| comment.body.trim_end().rsplit_once('\n'))
            && lease.marker.used != self.used_by(lock.issue(), &nonce)?
        {
            let marker = ClaimMarker { state, ..lease.marker.clone() };
            self.edit_claim_comment(lock, &Post::fixed(text.trim_end()), lease, marker, Why::LateBill).await?;
        }
        Ok(())
    }
}
