//! What a person is told about anything that waits.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::text;

/// Why something waits, and what a person can do about it. The two are apart so that cutting a long reason never cuts
/// the instruction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Explanation {
    /// A clause in our words, or an agent's question, which can be many lines of Markdown.
    pub reason: String,
    /// Whole sentences. There are none where nobody needs to act.
    pub fix: Option<String>,
}

impl Explanation {
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), fix: None }
    }

    pub fn with_fix(reason: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { reason: reason.into(), fix: Some(fix.into()) }
    }

    /// The reason on one line of at most `limit` characters, followed by the whole fix.
    pub fn on_one_line(&self, limit: usize) -> String {
        Self { reason: text::summary_line(&self.reason, limit), fix: self.fix.clone() }.to_string()
    }
}

impl Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.fix {
            None => f.write_str(&self.reason),
            Some(fix) if self.reason.ends_with(['.', '?', '!', '…']) => write!(f, "{} {fix}", self.reason),
            Some(fix) => write!(f, "{}. {fix}", self.reason),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_line_keeps_the_whole_fix() {
        for (reason, expected) in [
            ("it fails", "it fails. Fix it."),
            ("Tabs?", "Tabs? Fix it."),
            ("a reason that is too long", "a reason that i… Fix it."),
            ("it said:\n\n```\nboom\n```", "it said: boom. Fix it."),
        ] {
            assert_eq!(Explanation::with_fix(reason, "Fix it.").on_one_line(16), expected);
        }
    }
}
