//! When a queue starts no agent because the machine, and no issue, is at fault.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::window::DAY;

pub const FIRST_REST: SignedDuration = SignedDuration::from_secs(15);
const LONGEST_REST: SignedDuration = SignedDuration::from_mins(30);

/// The kind of fault that makes a queue rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The agent could not start, or its provider failed it. Only another run of an agent shows that this is over.
    Agent,
    /// `setup_command` or `verify_command` fails on the untouched base.
    Base,
    /// A check fails on the base that has passed there before. Each look at the base shows whether it still does.
    RedBase,
    /// A program is missing, the disk is nearly full, or the forge forbids something.
    Machine,
    /// The agent's model has no price, and the queue has a budget in dollars.
    Price,
    /// The day's budget is used up. Each poll checks whether it still is.
    Day,
}

impl Cause {
    /// Whether it takes a trial run of an agent to find out that the fault is over.
    pub fn needs_trial(self) -> bool {
        matches!(self, Self::Agent | Self::Price)
    }

    /// Whether a probe, which runs no agent, can find out that the fault is over.
    pub fn needs_probe(self) -> bool {
        matches!(self, Self::Base | Self::Machine)
    }
}

/// A problem that is no issue's fault, and makes the queue rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub cause: Cause,
    /// The explanation, on one line.
    pub reason: String,
}

/// A queue's back-off after a fault.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rest {
    #[serde(flatten)]
    pub fault: Fault,
    pub since: Timestamp,
    /// The time of the next try.
    pub until: Timestamp,
    /// The failed tries in a row. Faults before the next try is due are not counted.
    pub failures: u32,
    /// When the agent's usage limit ends, if it has said so. Until then, not even a new runner tries it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resets_at: Option<Timestamp>,
}

impl Rest {
    /// Starts or lengthens a rest after `fault`. `earlier` is the queue's rest so far for the same cause, and stays as
    /// it is if its time is not up.
    pub fn after(fault: Fault, earlier: Option<&Self>, now: Timestamp) -> Self {
        let backoff = |failures| {
            if fault.cause == Cause::Price { backoff_for_price(failures) } else { backoff_after(failures, FIRST_REST) }
        };
        match earlier {
            // Agents that ran side by side have met the same fault.
            Some(earlier) if now < earlier.until => earlier.clone(),
            Some(&Self { since, failures, .. }) => {
                Self { until: now + backoff(failures + 1), fault, since, failures: failures + 1, resets_at: None }
            }
            None => Self { until: now + backoff(1), fault, since: now, failures: 1, resets_at: None },
        }
    }
}

/// How long to back off when a model has no price. The first miss may be a look-up that failed. Each further try costs
/// an unknown sum, so there is one a day.
pub fn backoff_for_price(failures: u32) -> SignedDuration {
    if failures > 1 { DAY } else { SignedDuration::from_mins(10) }
}

/// How long to back off after that many failures in a row. It starts at `first` and doubles, up to 30 minutes.
pub fn backoff_after(failures: u32, first: SignedDuration) -> SignedDuration {
    LONGEST_REST.min(first * (1 << failures.saturating_sub(1).min(10)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::at;

    #[test]
    fn a_rest_doubles_with_each_try_up_to_half_an_hour() {
        let fault = Fault { cause: Cause::Agent, reason: "429".into() };
        let mut rest = Rest::after(fault.clone(), None, at(0));
        assert_eq!(Rest::after(fault.clone(), Some(&rest), at(5)), rest);
        for seconds in [30, 60, 120, 240, 480, 960, 1800, 1800] {
            let tried_at = rest.until;
            rest = Rest::after(fault.clone(), Some(&rest), tried_at);
            assert_eq!((rest.since, rest.until.duration_since(tried_at).as_secs()), (at(0), seconds));
        }
    }
}
