//! Closing words, such as `Fixes #12`, where GitHub reads them.

use once_cell::sync::Lazy;
use regex_lite::Regex;

pub use crate::model::Closes;
use crate::model::{IssueNumber, IssueRef, PullSummary, Repo};
use crate::text;

/// An issue's address counts only on a host with `github` or `ghe` in its name. On any other, GitHub's own count of
/// closing references has to tell.
static CLOSING_WORDS: Lazy<Regex> = Lazy::new(|| {
    let keyword = r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?[ \t]+";
    let issue = r"(?:[\w.-]+/[\w.-]+)?#\d+|gh-\d+|https://[\w.-]*(?:github|ghe)\S+/issues/\d+";
    Regex::new(&format!(r"(?i){keyword}({issue})\b")).expect("the pattern is fixed")
});

/// A quotation is left out: Copilot quotes the issue in its pull request, and whether GitHub reads closing words there
/// shows in its count of closing references.
pub fn in_body(markdown: &str, repo: &str) -> Vec<Closes> {
    in_commit_message(&text::prose(markdown), repo)
}

/// A commit message is plain text, so backticks hide nothing in it.
pub fn in_commit_message(message: &str, repo: &str) -> Vec<Closes> {
    issues_named(message).map(|issue| place_of(issue, repo, &[])).collect()
}

/// As [`in_body`], under any name of the pull request's repository.
pub fn by_body_of(pull: &PullSummary) -> Vec<Closes> {
    by_message_in(pull, &text::prose(&pull.body))
}

/// As [`in_commit_message`], under any name of the pull request's repository.
pub fn by_message_in(pull: &PullSummary, message: &str) -> Vec<Closes> {
    issues_named(message).map(|issue| place_of(issue, &pull.repo_name, &pull.former_repo_names)).collect()
}

/// Those that closing words name. Only the forge can tell whether one is a former name of another.
pub fn repositories_named(markdown: &str) -> Vec<Repo> {
    issues_named(&text::prose(markdown)).filter_map(|issue| issue.repo).collect()
}

fn issues_named(message: &str) -> impl Iterator<Item = IssueRef> {
    CLOSING_WORDS.captures_iter(message).filter_map(|found| {
        let named = found[1].to_lowercase();
        IssueRef::parse(named.strip_prefix("gh-").filter(|rest| !rest.contains('/')).unwrap_or(&named))
    })
}

fn place_of(issue: IssueRef, repo: &str, former_names: &[Repo]) -> Closes {
    let is_ours = |named: &Repo| named.as_str().eq_ignore_ascii_case(repo) || former_names.contains(named);
    if issue.repo.as_ref().is_none_or(is_ours) { Closes::Here(issue.number) } else { Closes::InAnotherRepository }
}

/// A closing word before anything that some forge could read as an issue, whatever markup lies between.
static ANY_CLOSING_WORD: Lazy<Regex> = Lazy::new(|| {
    let keyword = r"(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?|reopen(?:s|ed)?)";
    let issue = r"[\w./-]*\\?[#!]\d|gh-\d|https?://|&#?\w+;";
    Regex::new(&format!(r"(?i)({keyword})([\s:*_`~\[(<>]+(?:{issue}))")).expect("the pattern is fixed")
});

/// Foreign text that still links to the issues that it names, and closes none: `Fixes #3` becomes `Fixes issue #3`.
pub fn disarmed(foreign: &str) -> String {
    ANY_CLOSING_WORD.replace_all(&text::clean(foreign), "$1 issue$2").into_owned()
}

/// Whether its merge would also settle another issue, which may be paused or in a stricter queue. The body is read
/// too, since GitHub counts closing words only when the base is the default branch.
pub fn fixes_others_too(pull: &PullSummary, issue: IssueNumber) -> bool {
    let named_in_body = by_body_of(pull);
    let mut closed = named_in_body.iter().chain(&pull.known_to_close);
    pull.issues_closed > 1 || closed.any(|&closes| closes != Closes::Here(issue))
}

#[cfg(test)]
mod tests {
    use super::Closes::*;
    use super::*;
    use crate::samples::*;

    #[test]
    fn closing_words_are_read_as_github_reads_them() {
        let here = |number| Here(IssueNumber(number));
        for (message, expected) in [
            ("Fixes #2", vec![here(2)]),
            ("CLOSED: #2, and resolves GH-3", vec![here(2), here(3)]),
            ("fix Acme/Widgets#2", vec![here(2)]),
            ("fix https://github.com/acme/widgets/issues/2", vec![here(2)]),
            ("`fix #2`", vec![here(2)]),
            ("fix acme/site#2", vec![InAnotherRepository]),
            ("See #2", vec![]),
            ("prefixes #2", vec![]),
            ("fix #2nd", vec![]),
        ] {
            assert_eq!(in_commit_message(message, "acme/widgets"), expected, "{message}");
        }
    }

    #[test]
    fn a_pull_request_is_shared_by_its_prose_or_by_githubs_count() {
        for (name, body, issues_closed, expected) in [
            ("own issue", "Fixes #1", 1, false),
            ("counted", "Fixes #1", 2, true),
            ("named", "Fixes #1, fixes #2", 0, true),
            ("same number elsewhere", "Fixes acme/site#1", 0, true),
            ("under a former name", "Fixes Old/Name#1", 1, false),
            ("another under a former name", "Fixes old/name#2", 1, true),
            ("quoted", "> Fixes #2", 1, false),
            ("in code", "`Fixes #2`", 1, false),
        ] {
            let former_repo_names = vec![Repo::parse("old/name").unwrap()];
            let pull = PullSummary { body: body.into(), issues_closed, former_repo_names, ..pull_summary(9, 0) };
            assert_eq!(fixes_others_too(&pull, IssueNumber(1)), expected, "{name}");
        }
    }
}
