//! The holder's check before it writes, and the renewal that rides on it.

use jiff::SignedDuration;
use rules::change::{Applied, Change};
use rules::lease::discussion::Thread;
use rules::lease::election::Lease;
use rules::lease::standing::{Labels, Ousted, Standing, standing};
use rules::model::{Claim, ClaimMarker, IssueKey, LeaseState, Marker, Repo, Stage};
use rules::wording;

use super::acquire::{Election, WRITE_WINDOW};
use super::{Worker, holding};
use crate::error::{Code, Error, Result, Tolerate};
use crate::forge::{Forge, IssueReader, Writer};
use crate::lookup::read_thread;

/// How long a look stays good enough for a note or a progress line.
const FRESH: SignedDuration = SignedDuration::from_secs(60);
/// While GitHub is down, a hook tries to renew at most this often, since each try holds up a model call.
const RENEWAL_RETRY: SignedDuration = SignedDuration::from_secs(60);

pub struct Fenced {
    pub thread: Thread,
    /// Ours, where one stands. A closed issue needs none.
    pub lease: Option<Lease>,
    pub handed_off: bool,
}

impl Worker<'_> {
    /// Passes only while the issue is ours, claiming it again if the lease has lapsed. Otherwise the claim ends, with
    /// `claim_lost`.
    pub async fn fence(&self, claim: &mut Claim, labels: Labels) -> Result<Fenced> {
        let mut thread = match read_thread(&self.github, &claim.issue).await {
            Err(error) if self.is_hopeless(&error, &claim.issue.repo).await => {
                return Err(self
                    .env
                    .write(|tx| holding::lose(tx, claim, &format!("the issue is gone ({error})")))?
                    .error());
            }
            other => other?,
        };
        let leases = thread.discussion.leases.clone();
        let lease = match standing(claim, self.queue_of(claim), &thread.issue, &leases, labels) {
            Standing::HandedOff => return Ok(Fenced { thread, lease: None, handed_off: true }),
            Standing::Lost(how) => return Err(self.give_up(claim, &thread, &how).await?),
            Standing::Holds(lease) => {
                self.confirm(claim, lease, leases.now)?;
                self.delete_spare_bids(claim, &thread.discussion).await?;
                Some(lease.clone())
            }
            Standing::Lapsed if !thread.issue.is_open => {
                leases.leader().filter(|lease| lease.is(&claim.nonce)).cloned()
            }
            Standing::Lapsed => Some(self.claim_again(claim, &mut thread).await?),
        };
        self.delete_duplicates(&claim.issue, &thread.discussion).await?;
        Ok(Fenced { thread, lease, handed_off: false })
    }

    async fn claim_again(&self, claim: &mut Claim, thread: &mut Thread) -> Result<Lease> {
        let reason = match self.elect(claim, &mut thread.discussion).await.tolerate(&[Code::Locked])? {
            Some(Election::Won(lease)) => return Ok(lease),
            Some(Election::Lost { .. }) => "it expired, and another worker has claimed it",
            None => "it expired, and the issue takes no more comments",
        };
        Err(self.env.write(|tx| holding::lose(tx, claim, reason))?.error())
    }

    /// The fence, then a renewal if one is due or the claim comment is out of date. A closed issue is not renewed.
    pub async fn keep(&self, claim: &mut Claim) -> Result<Thread> {
        let renewing = async {
            let Fenced { thread, lease, .. } = self.fence(claim, Labels::Untouched).await?;
            let Some(lease) = lease.filter(|_| thread.issue.is_open) else { return Ok(thread) };
            let text = wording::claim(claim.status.as_ref());
            let comments = &thread.discussion.comments;
            let shows_status =
                comments.iter().any(|shown| shown.id == lease.comment && shown.body.starts_with(text.as_str()));
            if self.env.now() >= claim.renew_at || lease.marker.attempts != claim.attempts || !shows_status {
                let lease_seconds = self.queue_of(claim).lease_seconds;
                let marker = ClaimMarker { lease: lease_seconds, attempts: claim.attempts, ..lease.marker.clone() };
                if let Some(renewed) = self.edit_lease(claim, &lease, marker).await? {
                    self.confirm(claim, &renewed, renewed.updated_at)?;
                }
            }
            Ok(thread)
        };
        self.github.pace().within(WRITE_WINDOW, renewing).await
    }

    /// For writes other than a handoff, where a recent look will do.
    pub async fn keep_if_stale(&self, claim: &mut Claim) -> Result<()> {
        let now = self.env.now();
        let is_fresh =
            (claim.looked_at..claim.looked_at + FRESH).contains(&now) && now < claim.renew_at.min(claim.expires_at);
        if is_fresh { Ok(()) } else { self.keep(claim).await.map(drop) }
    }

    /// What a hook does for the claims of a session at work.
    pub async fn keep_alive(&self, issues: Vec<IssueKey>) -> Result<()> {
        let Some(_lock) = self.lock().await.tolerate(&[Code::Busy])? else { return Ok(()) };
        for issue in issues {
            let Some(mut claim) = self.env.read(|tx| tx.claim(&issue))? else { continue };
            if claim.stage != Stage::Held || self.env.now() < claim.renew_at {
                continue;
            }
            let kept = self.keep(&mut claim).await;
            let pause = RENEWAL_RETRY.min(SignedDuration::from_secs(self.queue_of(&claim).lease_seconds.into()) / 6);
            self.env
                .write(|tx| tx.update_claim(&mut claim, |claim| claim.renew_at = claim.renew_at.max(tx.now + pause)))?;
            kept?;
        }
        Ok(())
    }

    /// `None` if the comment was deleted.
    pub async fn edit_lease(&self, claim: &Claim, lease: &Lease, marker: ClaimMarker) -> Result<Option<Lease>> {
        let marker = ClaimMarker { renewals: marker.renewals.wrapping_add(1), ..marker };
        let (text, line) = (wording::claim(claim.status.as_ref()), Marker::Claim(marker.clone()));
        let edit = Change::EditComment { id: lease.comment, text: &text, marker: &line };
        let Applied::Comment(edited) = self.github.apply(&claim.issue, edit).await? else { return Ok(None) };
        Ok(Some(Lease { updated_at: edited.updated_at, marker, ..lease.clone() }))
    }

    /// Ends our lease, where it could still count, and writes nothing else.
    async fn give_up(&self, claim: &Claim, thread: &Thread, how: &Ousted) -> Result<Error> {
        let leases = &thread.discussion.leases;
        let counts = |lease: &&Lease| {
            lease.marker.state == LeaseState::Held && lease.marker.generation >= leases.next_generation() - 1
        };
        for lease in leases.of(&claim.nonce).filter(counts) {
            let (state, attempts) = match how {
                Ousted::Paused => (LeaseState::Stopped, 0),
                Ousted::By(_) => (LeaseState::Beaten, claim.attempts),
                Ousted::Released | Ousted::LabelRemoved => (LeaseState::Lost, claim.attempts),
            };
            if let Err(error) =
                self.edit_lease(claim, lease, ClaimMarker { state, attempts, ..lease.marker.clone() }).await
            {
                self.env.warn(format!("the lease on {} is left to expire: {error}", claim.issue));
            }
        }
        self.env.write(|tx| {
            tx.update_account(&claim.issue, |account| account.fresh_budget_due |= *how == Ousted::Paused)?;
            Ok(holding::lose(tx, claim, &how.to_string())?.error())
        })
    }

    /// A 404 also comes from a token that has lost the whole repository, which can be mended.
    pub async fn is_hopeless(&self, error: &Error, repo: &Repo) -> bool {
        error.code.is_final() && (error.code != Code::NotFound || self.github.repository(repo).await.is_ok())
    }
}
