//! Closing words, such as `Fixes #12`, where GitHub reads them.

use once_cell::sync::Lazy;
use regex_lite::Regex;

use crate::model::{IssueNumber, IssueRef};
use crate::text;

/// An issue's address counts only on a host with `github` or `ghe` in its name. On any other, GitHub's own count of
/// closing references has to tell.
static CLOSING_WORDS: Lazy<Regex> = Lazy::new(|| {
    let keyword = r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?[ \t]+";
    let issue = r"(?:[\w.-]+/[\w.-]+)?#\d+|gh-\d+|https://[\w.-]*(?:github|ghe)\S+/issues/\d+";
    Regex::new(&format!(r"(?i){keyword}({issue})\b")).expect("the pattern is fixed")
});

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Closes {
    Here(IssueNumber),
    InAnotherRepository,
}

/// A quotation is left out: Copilot quotes the issue in its pull request, and whether GitHub reads closing words there
/// shows in its count of closing references.
pub fn in_body(markdown: &str, repo: &str) -> Vec<Closes> {
    in_commit_message(&text::prose(markdown), repo)
}

/// A commit message is plain text, so backticks hide nothing in it.
pub fn in_commit_message(message: &str, repo: &str) -> Vec<Closes> {
    let mut closed = Vec::new();
    for found in CLOSING_WORDS.captures_iter(message) {
        let named = found[1].to_lowercase();
        let Some(issue) =
            IssueRef::parse(named.strip_prefix("gh-").filter(|rest| !rest.contains('/')).unwrap_or(&named))
        else {
            continue;
        };
        closed.push(match issue.repo {
            Some(other) if !other.as_str().eq_ignore_ascii_case(repo) => Closes::InAnotherRepository,
            _ => Closes::Here(issue.number),
        });
    }
    closed
}
