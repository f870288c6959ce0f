//! Commands in comments, read as people type them on a phone.

use once_cell::sync::Lazy;
use regex_lite::Regex;

use crate::text;

/// Four spaces or a tab before it would make the line a code block.
static COMMAND_LINE: Lazy<Regex> =
    Lazy::new(|| Regex::new(r"(?i)^ {0,3}/ *hermes(?:[\s:,.]+|$)(\S*)\s*(.*)$").expect("the pattern is fixed"));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Stop,
    Resume,
    Redo,
    Merge,
}

/// A comment whose first line starts with `/hermes`.
#[derive(Debug, PartialEq)]
pub struct Typed {
    /// `None` if there is no such command.
    pub verb: Option<Verb>,
    /// The rest of the comment, which is part of the conversation.
    pub further_text: String,
}

impl Verb {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stop => "stop",
            Self::Resume => "resume",
            Self::Redo => "redo",
            Self::Merge => "merge",
        }
    }

    fn named(word: &str) -> Option<Self> {
        let word = word.trim_end_matches(is_closing_sign);
        [Self::Stop, Self::Resume, Self::Redo, Self::Merge]
            .into_iter()
            .find(|verb| word.eq_ignore_ascii_case(verb.name()))
    }
}

fn is_closing_sign(c: char) -> bool {
    c.is_whitespace() || ".!,:;…。".contains(c)
}

/// Reads the command in a comment's first line. Whether its author may command is the caller's question.
pub fn parse(body: &str) -> Option<Typed> {
    let shown = text::clean(body);
    let mut lines = shown.lines().skip_while(|line| line.trim().is_empty());
    let first_line = lines.next()?.replace(|c: char| c.is_whitespace() && c != '\t', " ");
    let found = COMMAND_LINE.captures(&first_line)?;
    let below = lines.collect::<Vec<_>>().join("\n");

    let beside = found[2].trim_start_matches(is_closing_sign);
    let is_alone = ["", "please"].contains(&beside.trim_end_matches(is_closing_sign).to_lowercase().as_str());
    let is_set_off = found[1].ends_with(is_closing_sign) || found[2].starts_with(is_closing_sign);
    let verb = Verb::named(&found[1]);
    let (verb, kept) = match verb {
        _ if is_alone => (verb, ""),
        // "/hermes merge tomorrow" approves nothing.
        Some(Verb::Merge) | None => (None, first_line.as_str()),
        // Nor does "/hermes redo the error message" throw all the work away.
        Some(Verb::Redo) if !is_set_off => (None, first_line.as_str()),
        Some(_) => (verb, beside),
    };
    Some(Typed { verb, further_text: format!("{kept}\n{below}").trim().to_owned() })
}

/// Whether the text is only a quotation of a command, or one set as code.
pub fn is_only_quoted(text: &str) -> bool {
    let bare = text.trim_matches(|c: char| c.is_whitespace() || ">`~".contains(c));
    parse(bare).is_some_and(|typed| typed.further_text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_read_as_it_is_typed() {
        for (typed, verb, further_text) in [
            ("/hermes stop", Some(Verb::Stop), ""),
            ("  /Hermes   RESUME.  \r\n", Some(Verb::Resume), ""),
            ("\n/ hermes\u{A0}redo!", Some(Verb::Redo), ""),
            ("\u{FEFF}/hermes: merge, please.", Some(Verb::Merge), ""),
            ("/hermes merge .", Some(Verb::Merge), ""),
            ("/hermes redo\r\n\r\nUse a warning.\r\nNo error.", Some(Verb::Redo), "Use a warning.\nNo error."),
            ("/hermes resume: take B", Some(Verb::Resume), "take B"),
            ("/hermes merge\nBut rename it first.", Some(Verb::Merge), "But rename it first."),
            ("/hermes merge tomorrow", None, "/hermes merge tomorrow"),
            ("/hermes redo: use a warning", Some(Verb::Redo), "use a warning"),
            ("/hermes redo the error message", None, "/hermes redo the error message"),
            ("/hermes merge?", None, ""),
            ("/hermes stpo", None, ""),
            ("/hermes", None, ""),
            ("/hermes do not merge this", None, "/hermes do not merge this"),
        ] {
            assert_eq!(parse(typed), Some(Typed { verb, further_text: further_text.into() }), "{typed:?}");
        }
    }

    #[test]
    fn only_a_first_line_in_the_authors_own_voice_is_a_command() {
        for text in [
            "> /hermes merge",
            "`/hermes merge`",
            "```\n/hermes merge\n```",
            "    /hermes merge",
            "\t/hermes merge",
            "Type this:\n/hermes merge",
            "<!--\n/hermes merge\n-->",
            "/hermesmerge",
            "/hermes/merge",
            "hermes merge",
            "",
        ] {
            assert_eq!(parse(text), None, "{text:?}");
        }
    }
}
