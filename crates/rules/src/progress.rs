//! Whether a turn gets an automatic line on its issue, and what the line says.

use jiff::Timestamp;

use crate::model::{Account, Tokens, digest};
use crate::settings::Progress;
use crate::text::{self, Scrubber};
use crate::wording;

const SENTENCE_LIMIT: usize = 180;

/// Whether a line could be due at all. This needs no credential, so most turns end here.
pub fn is_time_for_line(settings: &Progress, account: &Account, now: Timestamp) -> bool {
    // A clock that was set back must not silence progress.
    settings.enabled && account.last_line_at.is_none_or(|last| now.duration_since(last).abs() >= settings.min_interval)
}

pub fn says_something_new(account: &Account, total: Tokens, sentence: &str) -> bool {
    total != account.reported || account.last_sentence != Some(digest(&[sentence]))
}

/// The reply's first line with words in it, where the settings allow that.
pub fn progress_sentence(settings: &Progress, reply: &str, scrubber: Scrubber<'_>) -> String {
    if settings.include_reply {
        // Scrubbed before it is cut, or half a secret would no longer look like one.
        for line in scrubber.scrub(&text::clean(reply)).lines() {
            let line = line.trim_start_matches(['#', '>', ' ']).trim();
            if line.contains(char::is_alphanumeric) && !line.starts_with("```") {
                return text::line(line, SENTENCE_LIMIT);
            }
        }
    }
    wording::TURN_FINISHED.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn lines_are_at_least_ninety_seconds_apart() {
        for (name, enabled, last_line, second, expected) in [
            ("the first", true, None, 0, true),
            ("switched off", false, None, 0, false),
            ("too soon", true, Some(0), 89, false),
            ("due", true, Some(0), 90, true),
            ("the clock was set back", true, Some(HOUR), 0, true),
        ] {
            let account = Account { last_line_at: last_line.map(at), ..Default::default() };
            assert_eq!(
                is_time_for_line(&Progress { enabled, ..queue().progress }, &account, at(second)),
                expected,
                "{name}"
            );
        }
    }

    #[test]
    fn a_line_needs_new_tokens_or_a_new_sentence() {
        let account = Account { last_sentence: Some(digest(&["Busy"])), ..Default::default() };
        for (name, input, sentence, expected) in
            [("neither", 0, "Busy", false), ("tokens", 1, "Busy", true), ("sentence", 0, "Done", true)]
        {
            assert_eq!(says_something_new(&account, Tokens { input, output: 0 }, sentence), expected, "{name}");
        }
    }

    #[test]
    fn the_sentence_is_the_replys_first_line_scrubbed_and_then_cut() {
        let padding = "x".repeat(168);
        let (with_key, redacted) = (format!("{padding} ghp_{}", "a".repeat(36)), format!("{padding} [redacted]"));
        for (name, include_reply, reply, expected) in [
            ("not allowed", false, "Mended it", wording::TURN_FINISHED),
            ("first line of words", true, "\n---\n## Mended it\nMore", "Mended it"),
            ("no words", true, "...", wording::TURN_FINISHED),
            ("too long", true, &"x".repeat(181), &format!("{}…", "x".repeat(179))),
            ("a key across the limit", true, &with_key, &redacted),
        ] {
            let settings = Progress { include_reply, ..queue().progress };
            assert_eq!(progress_sentence(&settings, reply, Scrubber::default()), expected, "{name}");
        }
    }
}
