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

/// The reply's first line of prose, where the settings allow that.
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
