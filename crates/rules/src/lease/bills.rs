//! The forge holds the bill: each claim's marker says what that claim has used. These rules write and add up those
//! figures.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::election::{Lease, Leases};
use crate::model::{Bill, Checkpoint, Event, EventKind, IssueNumber, Nonce};
use crate::pick::unpausing::last_fresh_start;
use crate::settings::Queue;

const HOUR: i64 = 3600;
/// Enough to tell which part of a long claim's bill is of the last day.
const MOST_CHECKPOINTS: usize = 25;

/// For the marker that is about to replace `lease`'s. An edit moves the comment's time, so what it showed in an earlier
/// hour is kept with its own time.
pub fn checkpoints_after(lease: &Lease, now: Timestamp) -> Vec<Checkpoint> {
    let mut earlier = lease.marker.earlier.clone();
    let last = Checkpoint { at: lease.updated_at.as_second(), used: lease.marker.used.unwrap_or_default() };
    let hour_of = |second: i64| (second - lease.created_at.as_second()) / HOUR;
    let is_new = last.used != earlier.last().map_or(Bill::default(), |known| known.used);
    if is_new && hour_of(last.at) != hour_of(now.as_second()) {
        earlier.push(last);
    }
    earlier.split_off(earlier.len().saturating_sub(MOST_CHECKPOINTS))
}

/// What one claim has used, and when.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClaimBill {
    pub issue: IssueNumber,
    pub nonce: Nonce,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// `None` if its marker does not say.
    pub parts: Option<Vec<Part>>,
}

/// It was used at `at`, or before.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub at: Timestamp,
    pub bill: Bill,
}

impl ClaimBill {
    pub fn of(issue: IssueNumber, lease: &Lease) -> Self {
        let Lease { created_at, updated_at, .. } = *lease;
        let parts = lease.marker.used.map(|used| parts_of(used, lease));
        Self { issue, nonce: lease.marker.nonce.clone(), created_at, updated_at, parts }
    }

    pub fn used_since(&self, start: Timestamp) -> Bill {
        self.parts.iter().flatten().filter(|part| part.at >= start).map(|part| part.bill).sum()
    }

    pub fn used(&self) -> Bill {
        self.used_since(Timestamp::MIN)
    }
}

/// They add up to `used`, whatever the checkpoints say.
fn parts_of(used: Bill, lease: &Lease) -> Vec<Part> {
    let mut parts = Vec::new();
    let mut so_far = Bill::default();
    for checkpoint in &lease.marker.earlier {
        let fits = !(checkpoint.used - so_far).is_negative() && !(used - checkpoint.used).is_negative();
        if fits && let Ok(at) = Timestamp::from_second(checkpoint.at) {
            parts.push(Part { at: at.min(lease.updated_at), bill: checkpoint.used - so_far });
            so_far = checkpoint.used;
        }
    }
    parts.push(Part { at: lease.updated_at, bill: used - so_far });
    parts
}

/// A claim can have two comments, as when it has lapsed and bid again. The one that was written last counts.
pub fn each_once(bills: impl IntoIterator<Item = ClaimBill>) -> Vec<ClaimBill> {
    let rank = |bill: &ClaimBill| (bill.updated_at, bill.used().tokens.total());
    let mut by_claim: BTreeMap<(IssueNumber, String), ClaimBill> = BTreeMap::new();
    for bill in bills {
        let claim = (bill.issue, bill.nonce.to_string());
        if by_claim.get(&claim).is_none_or(|known| rank(known) <= rank(&bill)) {
            by_claim.insert(claim, bill);
        }
    }
    by_claim.into_values().collect()
}

impl Leases {
    /// What the forge shows of one claim's bill.
    pub fn shown_by(&self, nonce: &Nonce) -> Bill {
        let bills = self.of(nonce).filter_map(|lease| lease.marker.used);
        bills.max_by_key(|bill| bill.tokens.total()).unwrap_or_default()
    }
}

/// What the claims before ours have used of an issue's budget.
#[derive(Debug, PartialEq)]
pub enum EarlierUse {
    /// A person has unpaused the issue, and nobody has claimed it since.
    Fresh,
    Exactly(Bill),
    /// Some claim does not say.
    AtLeast(Bill),
}

pub fn earlier_use(issue: IssueNumber, leases: &Leases, ours: &Nonce, timeline: &[Event], queue: &Queue) -> EarlierUse {
    let unpausing = last_fresh_start(timeline, queue).map(|unpausing| unpausing.place);
    let is_before_unpausing = |lease: &Lease| {
        let is_its_comment =
            |event: &Event| matches!(event.kind, EventKind::Commented { id, .. } if id == Some(lease.comment));
        unpausing
            .is_some_and(|place| lease.created_at < timeline[place].at || timeline[..place].iter().any(is_its_comment))
    };
    let counted = leases.all.iter().filter(|lease| !lease.is(ours) && !is_before_unpausing(lease));
    let bills = each_once(counted.map(|lease| ClaimBill::of(issue, lease)));
    let sum = bills.iter().map(ClaimBill::used).sum();
    if bills.is_empty() && unpausing.is_some() {
        EarlierUse::Fresh
    } else if bills.iter().any(|bill| bill.parts.is_none()) {
        EarlierUse::AtLeast(sum)
    } else {
        EarlierUse::Exactly(sum)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::{CommentId, LeaseState, Marker, Money, Tokens};
    use crate::samples::{PAUSED, at, changed, lease, queue, unlabeled};

    fn bill(tokens: i64) -> Bill {
        Bill::priced(Tokens { input: tokens, output: 0 }, Money(2 * tokens))
    }

    fn claim(nonce: &str, second: i64, used: Option<i64>) -> Lease {
        changed(lease("me", LeaseState::Held), |lease| {
            (lease.comment, lease.created_at, lease.updated_at) = (CommentId(second), at(second), at(second));
            (lease.marker.nonce, lease.marker.used) = (Nonce::new(nonce), used.map(bill));
        })
    }

    #[test]
    fn a_claim_of_three_days_tells_its_last_day_to_the_hour_in_a_marker_of_bounded_size() {
        let mut lease = claim("a", 0, Some(0));
        for edit in 1..=3 * 24 * 3 {
            let now = at(edit * 1200);
            (lease.marker.earlier, lease.marker.used) = (checkpoints_after(&lease, now), Some(bill(edit)));
            lease.updated_at = now;
        }
        let found = ClaimBill::of(IssueNumber(1), &lease);
        assert_eq!((found.used(), lease.marker.earlier.len()), (bill(216), MOST_CHECKPOINTS));
        assert_eq!(found.used_since(at(48 * HOUR + 1)), bill(73));
    }

    #[test]
    fn a_figure_that_makes_no_sense_is_unknown_and_the_claim_stands() {
        for (field, figure) in [
            ("in", json!(-1)),
            ("microdollars", json!(i64::MAX)),
            ("out", json!(1e30)),
            ("unpriced", json!("x")),
            ("unpriced", json!(11)),
        ] {
            let mut marker = json!(Marker::Claim(claim("a", 0, Some(10)).marker));
            (marker["used"][field], marker["earlier"]) = (figure.clone(), figure);
            assert_eq!(Marker::deserialize(marker).unwrap(), Marker::Claim(claim("a", 0, None).marker), "{field}");
        }
        let mut lease = claim("a", 50, Some(10));
        lease.marker.earlier = [(0, 99), (i64::MAX, 5), (at(99).as_second(), 4)]
            .map(|(at, used)| Checkpoint { at, used: bill(used) })
            .into();
        assert_eq!(ClaimBill::of(IssueNumber(1), &lease).used_since(at(50)), bill(10));
    }

    #[test]
    fn an_issues_budget_counts_the_claims_since_it_was_unpaused() {
        let (first, second) = (claim("a", 10, Some(1)), claim("b", 30, Some(20)));
        for (name, all, unpaused_at, expected) in [
            ("two claims", vec![first.clone(), second.clone()], None, EarlierUse::Exactly(bill(21))),
            ("unpaused between", vec![first.clone(), second.clone()], Some(20), EarlierUse::Exactly(bill(20))),
            ("unpaused since", vec![first.clone(), claim("ours", 50, Some(0))], Some(40), EarlierUse::Fresh),
            ("one claim, twice", vec![first.clone(), claim("a", 30, Some(5))], None, EarlierUse::Exactly(bill(5))),
            ("one of 1.0", vec![claim("a", 10, None), second], None, EarlierUse::AtLeast(bill(20))),
        ] {
            let timeline = Vec::from_iter(unpaused_at.map(|second| unlabeled(second, PAUSED)));
            let leases = Leases { all, now: at(60) };
            assert_eq!(
                earlier_use(IssueNumber(1), &leases, &Nonce::new("ours"), &timeline, &queue()),
                expected,
                "{name}"
            );
        }
    }
}
