//! Closing words, such as `Fixes #12`, where GitHub reads them.

use once_cell::sync::Lazy;
use regex_lite::Regex;

use crate::model::{IssueNumber, IssueRef, PullSummary};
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

/// Whether its merge would also settle another issue, which may be paused or in a stricter queue. The body is read
/// too, since GitHub counts closing words only when the base is the default branch.
pub fn fixes_others_too(pull: &PullSummary, issue: IssueNumber) -> bool {
    let named_in_body = in_body(&pull.body, &pull.repo_name);
    pull.issues_closed > 1 || named_in_body.iter().any(|&closes| closes != Closes::Here(issue))
}
