//! Who holds an issue, as a function of its claim comments and the forge's clock. Every reader applies these same
//! rules, which is all that makes the comment a lock.

use std::cmp::Reverse;

use crate::model::{ClaimMarker, Comment, CommentId, LeaseState, Login, Marker, Nonce};
use jiff::{SignedDuration, Timestamp};

/// Others wait this long past a lease's end, so that a write which its holder began in time lands in time.
pub const GRACE: SignedDuration = SignedDuration::from_secs(60);

/// A claim comment by somebody with write access.
#[derive(Clone, Debug)]
pub struct Lease {
    pub comment: CommentId,
    pub author: Login,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub marker: ClaimMarker,
}

impl Lease {
    /// If the comment is a claim. Whether its author may claim is for the caller to judge.
    pub fn in_comment(comment: &Comment) -> Option<Self> {
        let Some(Marker::Claim(marker)) = comment.marker() else { return None };
        let Comment { id, created_at, updated_at, .. } = *comment;
        Some(Self { comment: id, author: comment.author()?.clone(), created_at, updated_at, marker })
    }

    pub fn ends_at(&self) -> Timestamp {
        self.updated_at + SignedDuration::from_secs(self.marker.lease.into())
    }

    pub fn is(&self, nonce: &Nonce) -> bool {
        self.marker.nonce == *nonce
    }

    /// As its holder must judge it.
    pub fn is_current(&self, now: Timestamp) -> bool {
        self.marker.state == LeaseState::Held && now <= self.ends_at()
    }

    /// As everybody else must judge it.
    pub fn blocks(&self, now: Timestamp) -> bool {
        self.is_current(now - GRACE)
    }
}

/// An issue's claim comments at one moment of the forge's clock.
#[derive(Clone, Debug, Default)]
pub struct Leases {
    pub all: Vec<Lease>,
    pub now: Timestamp,
}

#[derive(Debug)]
pub enum Ballot<'a> {
    /// Our own comment does not show yet.
    Unseen,
    Won(&'a Lease),
    /// `rivals_ahead` counts the bids that came before ours, the winner's too.
    Lost {
        rivals_ahead: usize,
    },
}

/// The lowest comment id of the highest generation.
fn leader<'a>(leases: impl Iterator<Item = &'a Lease>) -> Option<&'a Lease> {
    leases.max_by_key(|lease| (lease.marker.generation, Reverse(lease.comment)))
}

impl Leases {
    pub fn leader(&self) -> Option<&Lease> {
        leader(self.all.iter())
    }

    pub fn holder(&self) -> Option<&Lease> {
        self.leader().filter(|lease| lease.blocks(self.now))
    }

    /// The last claim ended without taking its label off.
    pub fn is_abandoned(&self) -> bool {
        let left_label = |lease: &Lease| !matches!(lease.marker.state, LeaseState::Released | LeaseState::Lost);
        self.holder().is_none() && self.leader().is_some_and(left_label)
    }

    pub fn next_generation(&self) -> u32 {
        self.leader().map_or(1, |lease| lease.marker.generation.saturating_add(1))
    }

    pub fn of<'a>(&'a self, nonce: &Nonce) -> impl Iterator<Item = &'a Lease> {
        self.all.iter().filter(move |lease| lease.is(nonce))
    }

    /// Our comments that another worker could still take for the holder's.
    pub fn still_counting<'a>(&'a self, nonce: &Nonce) -> impl Iterator<Item = &'a Lease> {
        let latest_generation = self.next_generation() - 1;
        self.of(nonce)
            .filter(move |lease| lease.marker.state == LeaseState::Held && lease.marker.generation >= latest_generation)
    }

    fn has_won(&self, lease: &Lease) -> bool {
        self.rivals_of(lease).all(|rival| rival.comment > lease.comment)
    }

    /// Whether `login`'s latest claim found that a person had assigned it.
    pub fn was_assigned_before(&self, login: &Login) -> bool {
        let latest = self.all.iter().rfind(|lease| lease.author == *login && self.has_won(lease));
        latest.is_some_and(|lease| lease.marker.assigned_before)
    }

    /// The [`Self::leftover_assignees`] that no person put there.
    pub fn assignees_to_remove(&self) -> Vec<Login> {
        let mut logins = self.leftover_assignees();
        logins.retain(|login| !self.was_assigned_before(login));
        logins
    }

    /// The authors of claims that were never handed off. A worker that crashes, is paused or loses a race can stay
    /// assigned. That keeps nobody from the issue, because its claim comment shows that no person assigned it.
    pub fn leftover_assignees(&self) -> Vec<Login> {
        let released =
            self.all.iter().filter(|lease| lease.marker.state == LeaseState::Released && self.has_won(lease));
        let tidy_up_to = released.map(|lease| lease.marker.generation).max().unwrap_or(0);
        let mut logins: Vec<Login> = Vec::new();
        for lease in self.all.iter().filter(|lease| lease.marker.generation > tidy_up_to) {
            if !logins.contains(&lease.author) {
                logins.push(lease.author.clone());
            }
        }
        logins
    }

    /// Who bid against `lease` and has not withdrawn.
    fn rivals_of<'a>(&'a self, lease: &Lease) -> impl Iterator<Item = &'a Lease> {
        self.all
            .iter()
            .filter(|other| other.marker.generation == lease.marker.generation && !other.is(&lease.marker.nonce))
    }

    /// Unattended tries that have come to nothing, counting one that was abandoned.
    pub fn attempts(&self, ours: Option<&Nonce>) -> u32 {
        let Some(last) = self.leader() else { return 0 };
        let was_abandoned = last.marker.state == LeaseState::Held && ours != Some(&last.marker.nonce);
        last.marker.attempts.saturating_add(was_abandoned.into())
    }

    /// Counts the election that we entered with `generation`.
    pub fn ballot(&self, nonce: &Nonce, generation: u32) -> Ballot<'_> {
        let Some(bid) = leader(self.of(nonce).filter(|lease| lease.marker.generation >= generation)) else {
            return Ballot::Unseen;
        };
        // We bid because the claim before looked dead. It may have been renewed, or won, while our bid was under way.
        let before = leader(self.all.iter().filter(|lease| lease.marker.generation < bid.marker.generation));
        let too_early = before.is_some_and(|before| !before.is(nonce) && before.blocks(bid.created_at));
        // Our bid showed so late that a rival has done the work meanwhile.
        let too_late = self.rivals_of(bid).any(|rival| rival.marker.state == LeaseState::Released);
        match self.holder() {
            Some(holder) if holder.is(nonce) && !too_early && !too_late => Ballot::Won(holder),
            _ => Ballot::Lost { rivals_ahead: self.rivals_of(bid).filter(|rival| rival.comment < bid.comment).count() },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    /// A lease of 100 s, under the nonce `who`.
    fn lease(id: i64, who: &str, generation: u32, second: i64) -> Lease {
        let marker = ClaimMarker {
            release: None,
            word_rounds: None,
            handed_in: None,
            nonce: Nonce::new(who),
            generation,
            lease: 100,
            state: LeaseState::Held,
            attempts: 0,
            renewals: 0,
            assigned_before: false,
            used: None,
            earlier: Vec::new(),
            models: Default::default(),
        };
        Lease {
            comment: CommentId(id),
            author: Login::new(who),
            created_at: at(second),
            updated_at: at(second),
            marker,
        }
    }

    fn holder(all: &[Lease], second: i64) -> Option<i64> {
        Leases { all: all.to_vec(), now: at(second) }.holder().map(|lease| lease.comment.0)
    }

    #[test]
    fn the_holder_is_the_lowest_id_of_the_highest_generation() {
        assert_eq!(holder(&[lease(1, "a", 1, 0), lease(3, "c", 2, 0), lease(2, "b", 2, 0)], 10), Some(2));
    }

    #[test]
    fn a_lease_blocks_others_for_a_minute_past_its_end() {
        assert_eq!([160, 161].map(|second| holder(&[lease(1, "a", 1, 0)], second)), [Some(1), None]);
    }

    #[test]
    fn a_loser_does_not_inherit_from_a_winner_that_released() {
        let mut winner = lease(1, "a", 1, 0);
        winner.marker.state = LeaseState::Released;
        assert_eq!(holder(&[winner, lease(2, "b", 1, 0)], 10), None);
    }

    #[test]
    fn a_bid_that_shows_after_a_rival_has_finished_yields() {
        let mut rival = lease(2, "b", 1, 0);
        rival.marker.state = LeaseState::Released;
        let leases = Leases { all: vec![lease(1, "a", 1, 0), rival], now: at(20) };
        assert!(matches!(leases.ballot(&Nonce::new("a"), 1), Ballot::Lost { .. }));
        assert_eq!(leases.leftover_assignees(), ["a", "b"].map(Login::new));
    }

    #[test]
    fn a_takeover_yields_to_a_renewal_that_crossed_it() {
        let count = |renewed_at| {
            let old = Lease { updated_at: at(renewed_at), ..lease(1, "a", 1, 0) };
            let leases = Leases { all: vec![old, lease(2, "b", 2, 200)], now: at(202) };
            matches!(leases.ballot(&Nonce::new("b"), 2), Ballot::Won(_))
        };
        assert_eq!([0, 199].map(count), [true, false]);
    }
}
