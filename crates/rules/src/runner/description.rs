//! A pull request's description, and the commit messages that are made from it.
//!
//! The description is the agent's text, then a paragraph that links the issue, then one on verifying and cost.

use super::message::Scope;
use super::wording;
use crate::error::Result;
use crate::gate::Landing;
use crate::model::{
    Bill, Fingerprints, FullIssue, IssueNumber, Mark, Marker, Opened, PullNumber, Repo, RoundRecord, marker,
};
use crate::pick::in_review::closes;
use crate::text::{self, Post, Scrubber};

const COMMIT_BODY_LIMIT: usize = 2000;
const REMAINS_LIMIT: usize = 500;
const LEFT_FOR_LATER: &str = ". Left for later: ";

/// What a description says, apart from the cost.
#[derive(Clone, Debug, PartialEq)]
pub struct Description {
    pub issue: IssueNumber,
    pub text: String,
    pub scope: Scope,
    pub reverts: Option<PullNumber>,
    /// The sentence that says what was verified.
    pub verified: String,
    /// Of the round that opened the pull request.
    pub record: RoundRecord,
}

impl Description {
    /// Reads back a description that is still as the runner wrote it. One that a person has edited is theirs.
    pub fn unless_edited(body: &str) -> Option<Self> {
        let Opened { issue, text: written, partial, reverts, record } = Opened::in_description(body)?;
        let body = split_below_marker(body).0.replace("\r\n", "\n");
        let post = body.trim_end().strip_suffix(marker::last_line(&body))?.trim();
        let mut paragraphs = post.rsplitn(3, "\n\n");
        let verified = paragraphs.next()?.rsplit_once(" Cost: ")?.0.to_owned();
        let (link, text) = (paragraphs.next()?, paragraphs.next()?);
        let remains = link.split_once(LEFT_FOR_LATER).map_or("", |(_, remains)| remains);
        let scope = if partial { Scope::Part(remains.into()) } else { Scope::Whole };
        written.contains(post).then(|| Self { issue, text: text.trim_end().into(), scope, reverts, verified, record })
    }

    /// The text to post, and its marker.
    pub fn to_post(&self, bill: Bill, scrubber: Scrubber<'_>) -> Result<(Post, Marker)> {
        // Unknown is not zero.
        let cost = if bill.is_empty() {
            "not reported by the agent".into()
        } else if bill.has_any_price() {
            format!("{} tokens, {}", bill.tokens, bill.cost_text())
        } else {
            format!("{} tokens", bill.tokens)
        };
        let link = match &self.scope {
            Scope::Whole => format!("Fixes {}", self.issue),
            Scope::Part(remains) if remains.is_empty() => format!("Part of {}", self.issue),
            Scope::Part(remains) => {
                let remains = wording::message(&text::line(remains, REMAINS_LIMIT));
                format!("Part of {}{LEFT_FOR_LATER}{remains}", self.issue)
            }
        };
        let end = Post::around("", &link, &format!("\n\n{} Cost: {cost}.", self.verified), scrubber)?;
        let text = wording::message(&text::clip(&self.text, wording::MESSAGE_LIMIT));
        let post = Post::around("", &text, &format!("\n\n{}", end.as_str()), scrubber)?;
        let opened = Opened {
            issue: self.issue,
            text: Fingerprints::from_iter([post.as_str().trim()]),
            partial: self.scope != Scope::Whole,
            reverts: self.reverts,
            record: self.record.clone(),
        };
        Ok((post, Marker::Pipeline(Mark::Opened(opened))))
    }
}

/// A description up to the end of our marker, and what has been added below that, as review bots do.
pub fn split_below_marker(body: &str) -> (&str, &str) {
    let is_ours = |line: &&str| matches!(Marker::of(line), Some(Marker::Pipeline(Mark::Opened(_))));
    let marker = body.lines().rfind(is_ours).map(str::trim_end);
    body.split_at(marker.and_then(|line| Some(body.rfind(line)? + line.len())).unwrap_or(body.len()))
}

/// A commit's subject, and below it what the agent has said.
pub fn commit_message(subject: &str, said: &str, scrubber: Scrubber<'_>) -> String {
    format!("{subject}\n\n{}", commit_body(said, scrubber)).trim_end().to_owned()
}

/// Markdown as a commit's body. It closes no issue, notifies nobody, and has no line that git or a forge acts on. A
/// template's headings and checklists are left out.
fn commit_body(markdown: &str, scrubber: Scrubber<'_>) -> String {
    let is_trailer = |line: &str| {
        let key = line.split_once(':').map(|(key, _)| key.trim()).unwrap_or_default();
        key.contains('-') && key.chars().all(|c| c.is_ascii_alphabetic() || c == '-') && !key.starts_with('-')
    };
    let is_form = |line: &str| ["# ", "## ", "### ", "- [", "* ["].iter().any(|start| line.starts_with(start));
    let shown = text::clean(markdown);
    let lines: Vec<_> = shown.lines().filter(|line| !is_form(line.trim_start()) && !is_trailer(line)).collect();
    let lines = lines.join("\n");
    let paragraphs: Vec<_> =
        lines.split("\n\n").map(|part| part.trim_matches('\n')).filter(|part| !part.is_empty()).collect();
    text::clip(&wording::for_commit(&paragraphs.join("\n\n"), scrubber), COMMIT_BODY_LIMIT)
}

/// What a merge of the pull request should put into the base's history. With a person's commit on the branch, the
/// forge writes the body, so that they are credited.
pub fn landing(pull: &FullIssue, repo: &Repo, issue: IssueNumber, has_persons_commit: bool) -> Landing {
    let scrubber = Scrubber::default();
    let text = Description::unless_edited(&pull.body)
        .map_or_else(|| split_below_marker(&pull.body).0.into(), |ours| ours.text);
    Landing {
        subject: format!("{} ({})", text::title(&pull.title), pull.number),
        body: (!has_persons_commit).then(|| commit_body(&text, scrubber)),
        closes_issue: closes(&pull.body, repo, issue),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::closing::{Closes, in_body, in_commit_message};

    fn posted(text: &str, scope: Scope) -> (Description, String) {
        let description = Description {
            issue: IssueNumber(1),
            text: text.into(),
            scope,
            reverts: None,
            verified: "Verified.".into(),
            record: RoundRecord::default(),
        };
        let (post, marker) = description.to_post(Bill::default(), Scrubber::default()).unwrap();
        (description, post.with_marker(&marker))
    }

    #[test]
    fn a_description_is_ours_until_a_person_edits_it() {
        for scope in [Scope::Whole, Scope::Part("the docs".into())] {
            let (description, body) = posted("## What\n\n- a greeting", scope);
            assert_eq!(Description::unless_edited(&body), Some(description.clone()));
            assert_eq!(Description::unless_edited(&body.replace('\n', "\r\n")), Some(description));
            for edited in [body.replace("greeting", "farewell"), body.replace("#1", ""), format!("More.\n{body}")] {
                assert_eq!(Description::unless_edited(&edited), None, "{edited}");
            }
        }
    }

    #[test]
    fn an_agents_words_close_no_issue() {
        for said in [
            "Fixes #2",
            "closes: other/repo#2",
            "Resolved\nGH-2, and fi\u{200B}xes #2",
            "fix<!-- -->es #2",
            "fixes https://github.com/acme/widgets/issues/2",
            "```\nunclosed, and fixes #2",
            &"<".repeat(100_000),
        ] {
            let (_, body) = posted(said, Scope::Whole);
            let only_ours = [Closes::Here(IssueNumber(1))];
            assert_eq!(in_commit_message(&body, "acme/widgets"), only_ours, "{said}");
            assert_eq!(in_body(&body, "acme/widgets"), only_ours, "{said}");
        }
    }

    #[test]
    fn a_part_closes_nothing_whatever_the_agent_says() {
        let (_, body) = posted("Fixes #1\n```", Scope::Part("closes #1, @ann".into()));
        assert!(!closes(&body, &Repo::new("acme/widgets"), IssueNumber(1)), "{body}");
        assert!(!body.contains("@ann"), "{body}");
    }

    #[test]
    fn a_commits_body_has_the_words_and_nothing_that_acts() {
        let said =
            "## Summary\n\nFixes #3 for @ann [skip ci]\n\n- [x] Tests\nSigned-off-by: Ann\nskip-checks: true\n- a: b";
        let expected = "fix: it\n\nFixes issue #3 for @\u{200B}ann (skip ci)\n\n- a: b";
        assert_eq!(commit_message("fix: it", said, Scrubber::default()), expected);
    }
}
