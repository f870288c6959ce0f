//! What all workers on a repository have used, from the markers of their claims.

use jiff::{SignedDuration, Timestamp};
use rules::day::Day;
use rules::lease::bills::{ClaimBill, Part, each_once};
use rules::lease::election::Lease;
use rules::model::{ListedComment, Repo, Stage};
use rules::window::DAY;
use serde::{Deserialize, Serialize};

use super::Lookup;
use crate::error::Result;
use crate::forge::{Forge, Patience};

/// Covers a clock that is ahead of the forge's.
const CLOCK_ERROR: SignedDuration = SignedDuration::from_hours(1);
/// Covers comments that show late, and edits that were made during a read.
const OVERLAP: SignedDuration = SignedDuration::from_mins(5);
/// Only a read of the whole day notices a deleted comment.
const READ_ALL_EVERY: SignedDuration = SignedDuration::from_hours(1);

/// Those of accounts whose claims count. Anybody can copy a marker.
pub async fn workers_markers(forge: &dyn Forge, repo: &Repo, since: Timestamp) -> Result<Vec<ListedComment>> {
    let me = forge.me().await?;
    let mut counted = Vec::new();
    for marked in forge.markers_since(repo, since).await? {
        if let Some(author) = marked.comment.author()
            && (author == me || forge.may_claim(repo, author).await?)
        {
            counted.push(marked);
        }
    }
    Ok(counted)
}

pub fn bills_in<'a>(markers: impl IntoIterator<Item = &'a ListedComment>) -> Vec<ClaimBill> {
    let mut bills = Vec::new();
    for ListedComment { issue, comment } in markers {
        if let Some(lease) = Lease::in_comment(comment) {
            bills.push(ClaimBill::of(*issue, &lease));
        }
    }
    each_once(bills)
}

/// The last read of a repository's day. The next asks only for what has changed since.
#[derive(Serialize, Deserialize)]
struct KnownDay {
    bills: Vec<ClaimBill>,
    /// On our clock.
    read_whole_at: Timestamp,
}

impl Lookup<'_> {
    pub async fn day(&self) -> Result<Day> {
        let was_stopped = self.env.read(|tx| tx.cached::<bool>(&self.day_key("stopped")))?.is_some();
        let bills = self.bills_of_day(was_stopped).await?;
        let now = self.forge.pace().now();
        let mut parts = self.parts_not_yet_shown(&bills, now)?;
        parts.extend(bills.into_iter().flat_map(|bill| bill.parts.unwrap_or_default()));
        Ok(Day::judge(parts, self.queue.daily_budget, was_stopped, now))
    }

    /// For what is remembered about this repository under this budget.
    pub fn day_key(&self, what: &str) -> String {
        self.env.forge_key(&format!("day {what} {} {:?}", self.queue.repo, self.queue.daily_budget))
    }

    async fn bills_of_day(&self, was_stopped: bool) -> Result<Vec<ClaimBill>> {
        let Self { env, forge, queue } = self;
        let key = env.forge_key(&format!("bills of {}", queue.repo));
        let start = env.now() - DAY - CLOCK_ERROR;
        let is_hurried = forge.pace().patience() == Patience::Hook;
        let mut known = match env.read(|tx| tx.cached::<KnownDay>(&key))? {
            Some(known) if is_hurried || !was_stopped && env.now() < known.read_whole_at + READ_ALL_EVERY => known,
            _ => KnownDay { bills: Vec::new(), read_whole_at: env.now() },
        };
        let since = known.bills.iter().map(|bill| bill.updated_at - OVERLAP).fold(start, Timestamp::max);
        known.bills.extend(bills_in(&workers_markers(*forge, &queue.repo, since).await?));
        known.bills = each_once(known.bills);
        known.bills.retain(|bill| bill.updated_at >= start);
        env.write(|tx| tx.cache(&key, &known, tx.now + DAY))?;
        Ok(known.bills)
    }

    /// This profile knows more of its own claims than their markers say.
    fn parts_not_yet_shown(&self, bills: &[ClaimBill], now: Timestamp) -> Result<Vec<Part>> {
        self.env.read(|tx| {
            let mut parts = Vec::new();
            for claim in tx.claims()? {
                let Some(shown) = bills.iter().find(|bill| bill.nonce == claim.nonce) else { continue };
                let used = tx.account(&claim.issue)?.used_by(&claim.nonce, tx.bill(&claim.issue)?);
                let missing = used.unwrap_or_default() - shown.used();
                if claim.stage != Stage::Claiming && !missing.is_negative() {
                    parts.push(Part { at: now, bill: missing });
                }
            }
            Ok(parts)
        })
    }
}
