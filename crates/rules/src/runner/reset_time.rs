//! Reads when a usage limit ends, from the words of an agent or its provider.

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use once_cell::sync::Lazy;
use regex_lite::{Captures, Regex};

use crate::window::DAY;

/// A monthly limit is the longest that there is. A later time is taken for a mistake.
pub const LONGEST_LIMIT: SignedDuration = SignedDuration::from_hours(35 * 24);
/// A time with no seconds may have been rounded down.
const ROUNDING: SignedDuration = SignedDuration::from_secs(60);
/// A time of day that has passed by less than this means today, and not tomorrow.
const JUST_PASSED: SignedDuration = SignedDuration::from_hours(1);
const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const LEAD: &str = r"(?:try again|resets?|regain access)(?: at| on)? ";

static UNIX_TIME: Lazy<Regex> = Lazy::new(|| pattern(r"resets_?at\W{1,5}(\d{10})\b"));
static IN_SECONDS: Lazy<Regex> = Lazy::new(|| pattern(r"resets_in_seconds\W{1,5}(\d{1,9})\b"));
static IN_WORDS: Lazy<Regex> = Lazy::new(|| pattern(&format!(r"{LEAD}in ((?:\d[\d.]* ?[a-z]+,? ?)+)")));
static AMOUNT: Lazy<Regex> = Lazy::new(|| pattern(r"([\d.]+) ?([a-z]+)"));
static ISO_DATE: Lazy<Regex> = Lazy::new(|| {
    pattern(&format!(r"{LEAD}(\d{{4}}-\d\d-\d\d)(?:(?:T| at | )(\d\d:\d\d(?::\d\d)?)[.\d]*([+-]\d\d:\d\d)?)?"))
});
static CLOCK: Lazy<Regex> = Lazy::new(|| {
    let date = r"(?:(?<month>[a-z]{3})[a-z]* (?<day>\d\d?)(?:st|nd|rd|th)?,? (?:(?<year>\d{4}),? )?(?:at )?)?";
    let time = r"(?<hour>\d\d?)(?::(?<minute>\d\d))? ?(?<half>[ap])m(?: \((?<zone>[\w/+-]+)\))?";
    pattern(&format!("{LEAD}{date}{time}"))
});

fn pattern(fixed: &str) -> Regex {
    Regex::new(&format!("(?i){fixed}")).expect("the pattern is fixed")
}

/// The time at which `said` has the limit end, unless it names none, or one that is past or absurd. `zone_named` gives
/// a time zone by its name, and for `None` this machine's.
pub fn reset_time(
    said: &str,
    now: Timestamp,
    zone_named: impl Fn(Option<&str>) -> Option<TimeZone>,
) -> Option<Timestamp> {
    let number_in = |pattern: &Regex| pattern.captures(said)?[1].parse::<i64>().ok();
    let times = [
        number_in(&UNIX_TIME).and_then(|second| Timestamp::from_second(second).ok()),
        number_in(&IN_SECONDS).map(|seconds| now + SignedDuration::from_secs(seconds)),
        IN_WORDS.captures(said).and_then(|found| now.checked_add(duration_in(&found[1])?).ok()),
        ISO_DATE.captures(said).and_then(|found| iso_time(&found)),
        CLOCK.captures(said).and_then(|found| clock_time(&found, now, &zone_named)),
    ];
    times.into_iter().flatten().find(|&time| now < time && time <= now + LONGEST_LIMIT)
}

/// Reads such as `2 days 3 hours` or `1m30.5s`.
fn duration_in(words: &str) -> Option<SignedDuration> {
    let mut seconds = 0.0;
    for amount in AMOUNT.captures_iter(words) {
        let unit = match amount[2].to_lowercase().as_str() {
            "d" | "day" | "days" => 86_400.0,
            "h" | "hr" | "hour" | "hours" => 3600.0,
            "m" | "min" | "minute" | "minutes" => 60.0,
            "s" | "sec" | "second" | "seconds" => 1.0,
            _ => return None,
        };
        seconds += amount[1].parse::<f64>().ok()? * unit;
    }
    SignedDuration::try_from_secs_f64(seconds.ceil()).ok()
}

/// A time with no offset is in UTC, as providers give it.
fn iso_time(found: &Captures<'_>) -> Option<Timestamp> {
    let part = |place, usual| found.get(place).map_or(usual, |part| part.as_str());
    format!("{}T{}{}", &found[1], part(2, "00:00"), part(3, "Z")).parse().ok()
}

fn clock_time(
    found: &Captures<'_>,
    now: Timestamp,
    zone_named: impl Fn(Option<&str>) -> Option<TimeZone>,
) -> Option<Timestamp> {
    let text = |name| found.name(name).map(|part| part.as_str());
    let number = |name| text(name)?.parse::<i8>().ok();
    let zone = zone_named(text("zone"))?;
    let afternoon = if text("half")?.eq_ignore_ascii_case("p") { 12 } else { 0 };
    let hour = number("hour").filter(|hour| (1..=12).contains(hour))? % 12 + afternoon;
    let time = Time::new(hour, number("minute").unwrap_or(0), 0, 0).ok()?;
    let on = |date: Date| zone.to_timestamp(date.to_datetime(time)).ok();
    let today = zone.to_datetime(now).date();
    let candidates = match text("month") {
        Some(name) => {
            let month = MONTHS.iter().position(|month| name.eq_ignore_ascii_case(month))? as i8 + 1;
            let named_year = text("year").and_then(|year| year.parse().ok());
            let years = named_year.map_or([today.year(), today.year() + 1], |year| [year; 2]);
            years.map(|year| on(Date::new(year, month, number("day")?).ok()?))
        }
        None => [on(today), on(today.tomorrow().ok()?).filter(|&time| time < now + DAY - JUST_PASSED)],
    };
    candidates.into_iter().flatten().find(|&time| time > now).map(|time| time + ROUNDING)
}

#[cfg(test)]
mod tests {
    use jiff::tz::offset;

    use super::*;

    #[test]
    fn each_agents_words_give_their_time_unless_it_is_past_or_absurd() {
        let now = "2026-12-31T20:00:00Z".parse().unwrap();
        let zone_named = |name: Option<&str>| match name {
            None => Some(TimeZone::fixed(offset(1))),
            Some(name) => (name == "America/Chicago").then(|| TimeZone::fixed(offset(-6))),
        };
        for (said, expected) in [
            ("or try again at Jan 6th, 2027 1:46 AM.", "2027-01-06T00:47"),
            ("Upgrade, or try again at 9:44 PM.", "2026-12-31T20:45"),
            ("or try again in 2 days 3 hours 5 minutes.", "2027-01-02T23:05"),
            ("Please try again in 1m30.5s. Visit", "2026-12-31T20:01"),
            ("You've hit your session limit · resets 11:40pm", "2026-12-31T22:41"),
            ("You've hit your session limit · resets 12am", "2026-12-31T23:01"),
            ("resets 3pm (America/Chicago)", "2026-12-31T21:01"),
            ("You've hit your weekly limit · resets Jan 4, 9am (America/Chicago)", "2027-01-04T15:01"),
            ("resets Jan 4 at 9:30am", "2027-01-04T08:31"),
            ("You will regain access on 2027-02-01 at 00:00 UTC.", "2027-02-01T00:00"),
            ("You will regain access on 2027-02-01", "2027-02-01T00:00"),
            ("try again at 2027-01-01T09:00:00+02:00", "2027-01-01T07:00"),
            (r#"resets 11pm {"resetsAt":1798761600}"#, "2027-01-01T00:00"),
            (r#"{\"resets_in_seconds\": 7200}"#, "2026-12-31T22:00"),
            ("Quota exceeded.", ""),
            ("try again at 8:50 PM", ""),
            ("try again at Dec 30th, 2026 1:46 AM", ""),
            ("resets Dec 30, 9am", ""),
            ("try again at Jan 6th, 2099 1:46 AM", ""),
            ("try again at Feb 30th, 2027 1:46 AM", ""),
            ("try again in 99999999999999999999999 days", ""),
            ("try again in 20ms", ""),
            ("resets 3pm (Mars/Olympus)", ""),
            ("resets 0:99pm", ""),
            (r#"{"resets_at":1000000000}"#, ""),
        ] {
            let found = reset_time(said, now, zone_named).map(|time| time.strftime("%Y-%m-%dT%H:%M").to_string());
            assert_eq!(found.unwrap_or_default(), expected, "{said}");
        }
    }
}
