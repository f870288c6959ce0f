//! An issue on which the forge keeps failing. It is set aside for a while, so that it holds up no other, and tried
//! again less and less often.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::error::{Answer, Code, Error, Result};
use crate::pick::skip::Skip;

/// After the first failure, the second, and so on.
const REST_MINUTES: [i64; 4] = [0, 1, 5, 15];
/// Then a person is told.
const LONGEST_SETBACK: SignedDuration = SignedDuration::from_hours(24);
/// An issue that has not failed for this long is no longer being tried. A job may tick only once a day.
pub const SETBACK_MEMORY: SignedDuration = SignedDuration::from_hours(26);
/// In one call. Each may have taken a minute.
const MOST_FAILURES: u32 = 4;
const TRIES_WITH_A_TURN: u32 = 3;

/// Stored as JSON, under these field names.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setback {
    pub failures: u32,
    pub since: Timestamp,
    pub last_at: Timestamp,
    pub retry_at: Timestamp,
    /// The latest failure's message.
    pub cause: String,
    /// A cron job has told its user that this has lasted.
    pub was_told: bool,
}

/// Whether a failure may lie with one issue. A rate limit or a bad token is the same for all.
pub fn may_be_issues_own(error: &Error) -> bool {
    matches!(error.code, Code::Unavailable | Code::Forbidden | Code::Rejected)
}

impl Setback {
    pub fn after(earlier: Option<&Self>, error: &Error, now: Timestamp) -> Self {
        // Calls that name the issue may fail many times in a minute. That says nothing new.
        if let Some(earlier) = earlier
            && earlier.is_resting(now)
        {
            return Self { cause: error.message.clone(), ..earlier.clone() };
        }
        let earlier_failures = earlier.map_or(0, |earlier| earlier.failures);
        // A request that hung would hold up the next call too, so it never gets the try with no rest.
        let got_no_answer = error.uncertain && error.answer == Answer::None;
        let step = (earlier_failures as usize).max(got_no_answer.into()).min(REST_MINUTES.len() - 1);
        Self {
            failures: earlier_failures.saturating_add(1),
            since: earlier.map_or(now, |earlier| earlier.since),
            last_at: now,
            retry_at: now + SignedDuration::from_mins(REST_MINUTES[step]),
            cause: error.message.clone(),
            was_told: earlier.is_some_and(|earlier| earlier.was_told),
        }
    }

    /// Only a call that names the issue tries it meanwhile.
    pub fn is_resting(&self, now: Timestamp) -> bool {
        now < self.retry_at
    }

    pub fn has_lasted(&self) -> bool {
        self.last_at >= self.since + LONGEST_SETBACK
    }
}

/// Whether a queued issue that has just failed still keeps those behind it from Copilot. After a blip, the queue's
/// order should hold. `setback` is the issue's, with this failure counted.
pub fn keeps_its_turn(error: &Error, setback: Option<&Setback>) -> bool {
    let may_pass = !error.code.is_final() && Skip::for_error(error).is_none();
    may_pass && setback.is_none_or(|setback| setback.failures < TRIES_WITH_A_TURN)
}

/// The failures that one call has met while it walks over several issues.
#[derive(Default)]
pub struct Failures {
    count: u32,
    has_new_one: bool,
    first: Option<Error>,
}

impl Failures {
    /// Fails if the call should give up. One issue that newly fails may be a fault of its own. Two are an outage.
    /// `earlier` is the issue's setback from before this failure.
    pub fn add(&mut self, error: Error, earlier: Option<&Setback>) -> Result<()> {
        self.count += 1;
        let is_outage = earlier.is_none() && self.has_new_one;
        if !may_be_issues_own(&error) || is_outage || self.count > MOST_FAILURES {
            return Err(error);
        }
        self.has_new_one |= earlier.is_none();
        self.first.get_or_insert(error);
        Ok(())
    }

    /// As [`Self::check`], for a tick. A failure that is known already would wake the model after every rest.
    pub fn check_for_news(&mut self) -> Result<()> {
        if self.has_new_one { self.check() } else { Ok(()) }
    }

    /// For a call that has found nothing else: the first failure is then its result.
    pub fn check(&mut self) -> Result<()> {
        match self.first.take() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    fn server_error() -> Error {
        Error::new(Code::Unavailable, "500").refused_with(500, "").uncertain()
    }

    fn after_failures(count: u32, error: &Error) -> Setback {
        let mut setback = Setback::after(None, error, at(0));
        for _ in 1..count {
            setback = Setback::after(Some(&setback), error, setback.retry_at);
        }
        setback
    }

    #[test]
    fn each_failure_makes_the_rest_longer_up_to_a_quarter_of_an_hour() {
        let hung = Error::new(Code::Unavailable, "no answer").uncertain();
        for (failures, error, retry_minute) in [
            (1, server_error(), 0),
            (2, server_error(), 1),
            (3, server_error(), 6),
            (4, server_error(), 21),
            (5, server_error(), 36),
            (1, hung, 1),
        ] {
            assert_eq!(
                after_failures(failures, &error).retry_at,
                at(retry_minute * MINUTE),
                "{failures} times {error}"
            );
        }
        let during_rest = Setback::after(Some(&after_failures(2, &server_error())), &server_error(), at(59));
        assert_eq!(during_rest.retry_at, at(MINUTE));
    }

    #[test]
    fn a_setback_has_lasted_once_it_fails_a_day_after_its_first_failure() {
        for (fails_again_at, expected) in [(24 * HOUR - 1, false), (24 * HOUR, true)] {
            let first = after_failures(1, &server_error());
            assert_eq!(Setback::after(Some(&first), &server_error(), at(fails_again_at)).has_lasted(), expected);
        }
    }

    #[test]
    fn an_issue_keeps_its_turn_through_two_failures_that_may_pass() {
        for (name, error, failures, expected) in [
            ("a rate limit, which is no setback", Error::new(Code::RateLimited, "wait"), None, true),
            ("twice", server_error(), Some(2), true),
            ("three times", server_error(), Some(3), false),
            ("deleted", Error::new(Code::Gone, "410"), None, false),
            ("nonsense", Error::unreadable("HTML"), Some(1), false),
        ] {
            let setback = failures.map(|count| after_failures(count, &error));
            assert_eq!(keeps_its_turn(&error, setback.as_ref()), expected, "{name}");
        }
    }

    #[test]
    fn a_tick_fails_only_for_a_failure_that_is_news() {
        for (earlier, is_news) in [(None, true), (Some(after_failures(1, &server_error())), false)] {
            let mut failures = Failures::default();
            failures.add(server_error(), earlier.as_ref()).unwrap();
            assert_eq!(failures.check_for_news().is_err(), is_news);
        }
    }

    #[test]
    fn a_call_gives_up_at_an_outage_and_goes_on_past_issues_that_fail_alone() {
        const NEW: bool = false;
        const KNOWN: bool = true;
        for (name, code, issues, expected) in [
            ("one new", Code::Unavailable, vec![NEW], true),
            ("two new", Code::Unavailable, vec![NEW, NEW], false),
            ("one new among known ones", Code::Forbidden, vec![KNOWN, NEW, KNOWN, KNOWN], true),
            ("too many", Code::Unavailable, vec![KNOWN; 5], false),
            ("a rate limit", Code::RateLimited, vec![KNOWN], false),
            ("a bad token", Code::Unauthorized, vec![NEW], false),
        ] {
            let earlier = after_failures(1, &server_error());
            let mut failures = Failures::default();
            let goes_on =
                issues.iter().all(|&known| failures.add(Error::new(code, "no"), known.then_some(&earlier)).is_ok());
            assert_eq!(goes_on, expected, "{name}");
        }
    }
}
