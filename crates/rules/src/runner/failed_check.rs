//! What an agent is told about a check that failed.

use serde::Serialize;

use crate::text;

const OUTPUT_LIMIT: usize = 8_000;

#[derive(Serialize)]
pub struct FailedCheck {
    pub name: String,
    pub end_of_log: Option<String>,
}

/// A CI job's log up to its last error, since the steps that clean up come after that.
pub fn end_of_log(log: &str) -> String {
    let last_error = log.rfind("##[error]").unwrap_or(log.len());
    let end = log[last_error..].find('\n').map_or(log.len(), |rest| last_error + rest);
    text::output_end(&log[..end], OUTPUT_LIMIT)
}
