//! The daily budgets: what all workers on a repository may use in the last 24 hours.

use jiff::{SignedDuration, Timestamp};

use crate::budget::{Budget, Limit};
use crate::lease::bills::Part;
use crate::model::Bill;
use crate::window::{self, DAY};

/// Once the budget is used up, work resumes when a tenth of it is free. With less, an agent would only be started to
/// be stopped again.
const RESUME_BELOW_PERCENT: i64 = 90;

#[derive(Clone, Debug, PartialEq)]
pub struct Day {
    pub budget: Budget,
    pub used: Bill,
    pub stop: Option<DayStop>,
}

/// No unattended work starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DayStop {
    pub limit: Limit,
    /// If nothing more is used.
    pub resumes_at: Timestamp,
}

impl Day {
    /// `was_stopped` is what the last look found.
    pub fn judge(mut parts: Vec<Part>, budget: Budget, was_stopped: bool, now: Timestamp) -> Self {
        parts.retain(|part| part.at + DAY > now);
        parts.sort_by_key(|part| part.at);
        let used: Bill = parts.iter().map(|part| part.bill).sum();
        let percent = if was_stopped { RESUME_BELOW_PERCENT } else { 100 };
        let stop = budget
            .reached(used.into(), percent)
            .map(|limit| DayStop { limit, resumes_at: time_to_resume(&parts, used, budget) });
        Self { budget, used, stop }
    }

    /// Also counts what has been added to `used` since the day was judged.
    pub fn limit_reached(&self) -> Option<Limit> {
        self.stop.map(|stop| stop.limit).or(self.budget.reached(self.used.into(), 100))
    }
}

fn time_to_resume(oldest_first: &[Part], mut used: Bill, budget: Budget) -> Timestamp {
    for part in oldest_first {
        used = used - part.bill;
        if budget.reached(used.into(), RESUME_BELOW_PERCENT).is_none() {
            return part.at + DAY;
        }
    }
    unreachable!("with no part left, nothing is used")
}

pub fn used_up(limit: Limit) -> String {
    format!("the daily budget of {limit} is used up")
}

impl DayStop {
    pub fn reason(self) -> String {
        // Rounded up to the minute.
        let time = window::shown(self.resumes_at + SignedDuration::from_secs(59));
        format!("{}. Unattended work resumes by itself at {time}.", used_up(self.limit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Money, Tokens};
    use crate::samples::{HOUR, at};

    #[test]
    fn work_stops_at_the_budget_and_resumes_when_a_tenth_is_free() {
        let part = |hour, cost| Part { at: at(hour * HOUR), bill: Bill::priced(Tokens::default(), Money(cost)) };
        let budget = Budget { tokens: None, cost: Some(Money(100)) };
        for (name, parts, was_stopped, hour, resumes_at) in [
            ("just under", vec![part(0, 50), part(1, 49)], false, 2, None),
            ("at the budget", vec![part(1, 50), part(0, 50)], false, 2, Some(24)),
            ("the oldest frees too little", vec![part(0, 5), part(3, 95)], false, 4, Some(27)),
            ("and it has", vec![part(0, 5), part(3, 95)], true, 25, Some(27)),
            ("a day later", vec![part(0, 5), part(3, 95)], true, 27, None),
            ("a stop that is over", vec![part(0, 89)], true, 1, None),
        ] {
            let day = Day::judge(parts, budget, was_stopped, at(hour * HOUR));
            assert_eq!(day.stop.map(|stop| stop.resumes_at), resumes_at.map(|hour| at(hour * HOUR)), "{name}");
        }
    }
}
