//! What an agent is told about a check that failed.

use crate::model::CheckFailure;
use crate::text;

const NAME_LIMIT: usize = 200;
/// The length limit for each of the description, the summary and the text.
const PART_LIMIT: usize = 3_000;
const LOG_LIMIT: usize = 8_000;
/// How much of a log's end is scrubbed, which is far more than is kept. A log can have many megabytes, and scrubbing is
/// slow.
const LOG_SCRUBBED: usize = 8 * LOG_LIMIT;

/// A failed check as it appears in an agent's prompt.
pub struct FailedCheck {
    pub(super) name: String,
    /// Its description, its summary and its text, as far as it has them.
    pub(super) report: String,
    pub(super) end_of_log: Option<String>,
}

impl FailedCheck {
    /// Builds the entry from the forge's details and the check's log. Each text is scrubbed before it is cut, since a
    /// part of a secret is not recognised.
    pub fn new(failure: &CheckFailure, log: Option<&str>, scrub: impl Fn(&str) -> String) -> Self {
        let start_of = |part: &str| text::clip(scrub(&text::clean(part)).trim(), PART_LIMIT);
        let end_of = |log| text::output_end(&scrub(&text::output_end(up_to_last_error(log), LOG_SCRUBBED)), LOG_LIMIT);
        let parts = [&failure.description, &failure.summary, &failure.text].map(|part| start_of(part));
        Self {
            name: text::line(&scrub(&failure.name), NAME_LIMIT),
            report: parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n"),
            end_of_log: log.map(end_of),
        }
    }

    /// What the check has said, and then the end of its log.
    pub fn text(&self) -> String {
        format!("{}\n{}", self.report, self.end_of_log.as_deref().unwrap_or_default())
    }
}

/// The log up to the end of its last error line, or all of it if it has none. Only the steps that clean up come after
/// that.
fn up_to_last_error(log: &str) -> &str {
    let last_error = log.rfind("##[error]").unwrap_or(log.len());
    let end = log[last_error..].find('\n').map_or(log.len(), |rest| last_error + rest);
    &log[..end]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_across_a_cut_leaves_no_part_behind() {
        let secret = "Z".repeat(40);
        let long = format!("{}{secret} and more", "-".repeat(PART_LIMIT - 20));
        let failure =
            CheckFailure { description: long.clone(), summary: long.clone(), text: long, ..Default::default() };
        let log = format!("Start {secret}{}", "-".repeat(LOG_LIMIT - 20));
        let check = FailedCheck::new(&failure, Some(&log), |text| text.replace(&secret, "[redacted]"));
        let shown = check.report + &check.end_of_log.unwrap();
        assert!(!shown.contains('Z'));
        assert_eq!(shown.matches("[redacted]").count(), 4);
    }
}
