//! `--since`: how far back a view reaches.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

use crate::error::{Code, Error, Result};
use crate::text;

pub const DAY: SignedDuration = SignedDuration::from_hours(24);

/// Takes a length of time or a date. A date with no offset is in UTC.
pub fn start(typed: &str, now: Timestamp) -> Result<Timestamp> {
    let refusal = |problem: &str| {
        Error::new(Code::InvalidArgument, format!("--since {} {problem}", text::quote(&typed.into())))
            .hint("Write a time such as 12h or 7 days, or a date such as 2026-12-01.")
    };
    let words = typed.trim().to_lowercase();
    let Some(start) = date(&words, now).or_else(|| ago(&words, now)) else {
        return Err(refusal(if words.parse::<f64>().is_ok() {
            "has no unit"
        } else if words.matches(['/', '.', '-']).count() == 2 {
            "is no date with the year first, so day and month could be mistaken"
        } else {
            "is neither a length of time nor a date"
        }));
    };
    if start > now {
        return Err(refusal("is in the future"));
    }
    Ok(start.max(Timestamp::UNIX_EPOCH))
}

fn date(words: &str, now: Timestamp) -> Option<Timestamp> {
    let today = TimeZone::UTC.to_datetime(now).start_of_day();
    let civil = match words {
        "today" => today,
        "yesterday" => today - DAY,
        _ => match words.to_uppercase().replace(" UTC", "Z").parse() {
            Ok(time) => return Some(time),
            Err(_) => words.trim_end_matches(" utc").replace('/', "-").parse::<DateTime>().ok()?,
        },
    };
    TimeZone::UTC.to_timestamp(civil).ok()
}

fn ago(words: &str, now: Timestamp) -> Option<Timestamp> {
    let length = words.trim_start_matches("last ").trim_end_matches(" ago");
    let span = length.parse::<Span>().or_else(|_| format!("1 {length}").parse()).ok()?.abs();
    let today = TimeZone::UTC.to_datetime(now);
    now.checked_sub(span.to_duration(SpanRelativeTo::from(today - DAY * 31)).ok()?).ok()
}

/// As people are shown a time.
pub fn shown(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_is_read_as_people_type_it() {
        let now = "2027-01-15T08:30:00Z".parse().unwrap();
        for (typed, expected) in [
            ("12h", "2027-01-14 20:30 UTC"),
            (" 12 Hours ago", "2027-01-14 20:30 UTC"),
            ("1.5h", "2027-01-15 07:00 UTC"),
            ("90m", "2027-01-15 07:00 UTC"),
            ("7 days", "2027-01-08 08:30 UTC"),
            ("7d", "2027-01-08 08:30 UTC"),
            ("last week", "2027-01-08 08:30 UTC"),
            ("1 month", "2026-12-15 08:30 UTC"),
            ("yesterday", "2027-01-14 00:00 UTC"),
            ("2027-01-02", "2027-01-02 00:00 UTC"),
            ("2027/01/02", "2027-01-02 00:00 UTC"),
            ("2027-01-02 09:15", "2027-01-02 09:15 UTC"),
            ("2027-01-02 09:15 UTC", "2027-01-02 09:15 UTC"),
            ("2027-01-02T09:15:00+01:00", "2027-01-02 08:15 UTC"),
            ("100 years", "1970-01-01 00:00 UTC"),
        ] {
            assert_eq!(start(typed, now).map(shown).map_err(|error| error.message).as_deref(), Ok(expected), "{typed}");
        }
        for (typed, cause) in [
            ("12", "no unit"),
            ("01/02/2027", "year first"),
            ("2027-02-01", "future"),
            ("soon", "neither"),
            ("", "neither"),
        ] {
            assert!(start(typed, now).unwrap_err().message.contains(cause), "{typed}");
        }
    }
}
