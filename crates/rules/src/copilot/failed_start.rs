//! Copilot accepts an assignment or a request, and says in a later comment that it could not start.

use crate::model::{Event, EventKind};
use jiff::{SignedDuration, Timestamp};

/// Words that put the cause with the account, so that every other issue would fail as well.
const ACCOUNT_WORDS: [&str; 8] =
    ["credits", "quota", "premium request", "billing", "spending limit", "budget", "subscription", "license"];
/// After the first failure for the account, the second, and so on. Only a new try shows whether it is mended.
const REST_HOURS: [i64; 4] = [1, 2, 4, 6];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Account,
    /// It often blames a ruleset, whatever went wrong.
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct FailedStart {
    pub at: Timestamp,
    pub cause: Cause,
}

impl FailedStart {
    pub fn reported_by(event: &Event) -> Option<Self> {
        let EventKind::Commented { body, .. } = &event.kind else { return None };
        if !event.is_by_copilot() {
            return None;
        }
        let (_, why) = body.split_once("unable to start working")?;
        Some(Self { at: event.at, cause: cause_in(why) })
    }
}

pub fn cause_in(message: &str) -> Cause {
    let message = message.to_lowercase();
    if ACCOUNT_WORDS.iter().any(|word| message.contains(word)) { Cause::Account } else { Cause::Other }
}

/// When to try again, if the latest try failed for the account. `tries` has each one's failure, oldest first.
pub fn rest_ends(tries: &[Option<FailedStart>]) -> Option<Timestamp> {
    let in_a_row = tries.iter().rev().take_while(|&&failure| is_accounts(failure)).count();
    let hours = REST_HOURS.iter().take(in_a_row).next_back()?;
    let latest = (*tries.last()?)?;
    Some(latest.at + SignedDuration::from_hours(*hours))
}

/// A start that failed for the account is no try at the work.
pub fn tries_that_count(tries: &[Option<FailedStart>]) -> u32 {
    tries.iter().filter(|&&failure| !is_accounts(failure)).count() as u32
}

fn is_accounts(failure: Option<FailedStart>) -> bool {
    failure.is_some_and(|failure| failure.cause == Cause::Account)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn only_copilot_can_report_a_failed_start() {
        for (name, by, text, expected) in [
            ("ruleset", "copilot", BLAMES_RULESET, Some(Cause::Other)),
            ("credits", "copilot", LACKS_CREDITS, Some(Cause::Account)),
            ("a word before the cause", "copilot", "On billing: unable to start working.", Some(Cause::Other)),
            ("other talk", "copilot", "I mended the quota.", None),
            ("a person quotes it", "ann", LACKS_CREDITS, None),
        ] {
            assert_eq!(FailedStart::reported_by(&said(0, by, text)).map(|failure| failure.cause), expected, "{name}");
        }
    }

    #[test]
    fn a_lack_of_credits_is_no_try_and_rests_for_1_2_4_and_then_6_hours() {
        let [credits, other] = [Cause::Account, Cause::Other].map(|cause| Some(FailedStart { at: at(0), cause }));
        for (name, tries, rest_hours, counted) in [
            ("first", vec![credits], Some(1), 0),
            ("second", vec![credits; 2], Some(2), 0),
            ("third", vec![credits; 3], Some(4), 0),
            ("fourth", vec![credits; 4], Some(6), 0),
            ("fifth", vec![credits; 5], Some(6), 0),
            ("a start in between", vec![credits, None, credits], Some(1), 1),
            ("another cause since", vec![credits, other], None, 1),
        ] {
            let expected = (rest_hours.map(|hours| at(hours * HOUR)), counted);
            assert_eq!((rest_ends(&tries), tries_that_count(&tries)), expected, "{name}");
        }
    }
}
