//! What the runner says about evidence, a red base and reverts.

use super::auto::Shortfall;
use super::base_log::MERGES_TO_CLEAR;
use super::culprit::Culprit;
use super::evidence::{Answer, Evidence};
use super::red::Break;
use super::survey::Survey;
use crate::model::{CommitSha, IssueNumber, PullNumber};
use crate::runner::wording::check_names;
use crate::settings::Reviewer;
use crate::text::{self, Post, Scrubber, code_block, code_span};

pub const QUESTIONS: [&str; 3] = ["Does it pass?", "Do the base's tests still pass?", "Do its tests fail without it?"];
pub const REVERT_NEEDS_AGENT: &str =
    "the revert cannot go on as it is, and no agent works on a revert. Fix and merge it by hand, or close it.";
const PATHS_SHOWN: usize = 20;
const OUTPUT_LIMIT: usize = 2_000;

/// What a person can unfold below the answers.
#[derive(Clone, Debug, Default)]
pub struct Details {
    pub survey: Survey,
    /// The failing output for each question, or an empty text.
    pub outputs: [String; 3],
}

pub fn answer(answer: Answer) -> &'static str {
    match answer {
        Answer::Holds => "yes",
        Answer::Fails => "no",
        Answer::NotNeeded => "not needed: only documentation has changed",
        Answer::NoTests => "not shown: it has no test",
        Answer::OnlyTests => "not shown: it changes tests and no code",
        Answer::InlineTests => "not shown: tests that share a file with the code have changed",
        Answer::TestSetup => "not shown: it changes what decides which tests run",
        Answer::Flaky => "not shown: the result differs from run to run",
        Answer::TimedOut => "not shown: a run took too long",
        Answer::SetupFails => "not shown: `setup_command` fails there",
        Answer::BaseFails => "not shown: the base fails by itself",
        Answer::ChangeFails => "not shown: the change itself does not pass",
        Answer::Unknown => "not shown",
    }
}

/// A condition that does not hold, as a clause.
pub fn shortfall(shortfall: Shortfall) -> String {
    let evidence = |fails: &str, what: &str, its: Answer| match answer(its).strip_prefix("not shown") {
        Some(why) => format!("it is not shown that {what}{}", why.replacen(':', ", since", 1)),
        None => fails.to_owned(),
    };
    match shortfall {
        Shortfall::NoEvidence => "there is no evidence without a `verify_command` and `test_paths`".into(),
        Shortfall::Passes(its) => evidence("it does not pass", "it passes", its),
        Shortfall::OldTests(its) => evidence("the base's tests fail with it", "the base's tests still pass", its),
        Shortfall::NewTests(its) => evidence("its tests also pass without it", "its tests fail without it", its),
        Shortfall::EditedTests => "it removes or alters tests, or may skip some".into(),
        Shortfall::TooLarge { lines, limit } => {
            format!("it changes {lines} lines outside tests, and `auto_max_lines` is {limit}")
        }
        Shortfall::Sensitive => "it touches sensitive files".into(),
        Shortfall::OutsidersIssue => "no trusted person wrote the issue".into(),
        Shortfall::Part => "the issue is done in parts".into(),
        Shortfall::Record => {
            format!("a merge that no person approved was undone, and fewer than {MERGES_TO_CLEAR} have merged since")
        }
    }
}

pub fn shortfalls(all: &[Shortfall]) -> String {
    all.iter().copied().map(shortfall).collect::<Vec<_>>().join("; ")
}

impl Evidence {
    /// Each question with its answer.
    pub fn answers(&self) -> [(&'static str, Answer); 3] {
        [(QUESTIONS[0], self.passes), (QUESTIONS[1], self.old_tests), (QUESTIONS[2], self.new_tests)]
    }

    /// The three answers on one line, for the journal.
    pub fn in_words(&self) -> String {
        self.answers().map(|(question, its)| format!("{question} {}.", answer(its))).join(" ")
    }
}

/// The comment with a commit's evidence. `lacking` is what would keep `auto` from merging it.
pub fn evidence(
    evidence: &Evidence,
    details: &Details,
    lacking: &[Shortfall],
    reviewer: Reviewer,
    scrubber: Scrubber<'_>,
) -> Post {
    let mut parts =
        vec![format!("Hermes: evidence for {}, from the runner's own runs.", code_span(evidence.sha.short()))];
    let row = |(question, its): (&str, Answer)| {
        let sign = match its {
            Answer::Holds | Answer::NotNeeded => "✅",
            Answer::Fails => "❌",
            _ => "❔",
        };
        format!("- {sign} {question} **{}**", answer(its))
    };
    parts.push(evidence.answers().map(row).join("\n"));
    parts.extend(match (reviewer, lacking) {
        (Reviewer::Auto, []) => Some("It merges by itself once CI and the reviewing agent agree.".into()),
        (Reviewer::Auto, _) => Some(format!("It needs a person's approval: {}.", shortfalls(lacking))),
        (Reviewer::Human, []) => Some("`review: auto` would merge it, if CI and a reviewing agent agreed.".into()),
        (Reviewer::Human, _) => Some(format!("`review: auto` would ask a person: {}.", shortfalls(lacking))),
        (Reviewer::Agent | Reviewer::None, _) => None,
    });
    let folded = scrubber.scrub(&details.in_words());
    parts.extend(
        (!folded.is_empty()).then(|| format!("<details><summary>Files and output</summary>\n\n{folded}\n\n</details>")),
    );
    Post::fixed(parts.join("\n\n"))
}

impl Details {
    fn in_words(&self) -> String {
        let Survey { tests, edited_tests, scripts, test_setup, inline_tests, sensitive, .. } = &self.survey;
        let lists = [
            ("Test files", tests),
            ("Tests that it removes, alters or may skip", edited_tests),
            ("Scripts that the commands name", scripts),
            ("Files that decide which tests run", test_setup),
            ("Tests beside the code", inline_tests),
            ("Sensitive files", sensitive),
        ];
        let mut parts = Vec::new();
        for (name, paths) in lists.into_iter().filter(|(_, paths)| !paths.is_empty()) {
            let mut shown: Vec<_> = paths.iter().take(PATHS_SHOWN).map(|path| code_span(path)).collect();
            shown.extend((paths.len() > PATHS_SHOWN).then(|| format!("and {} more", paths.len() - PATHS_SHOWN)));
            parts.push(format!("{name}: {}", shown.join(", ")));
        }
        let leads = ["The change fails", "With the base's tests, it fails", "Without the change, its tests fail"];
        for (lead, output) in leads.iter().zip(&self.outputs).filter(|(_, output)| !text::is_blank(output)) {
            parts.push(format!("{lead}:\n{}", code_block(text::output_end(output, OUTPUT_LIMIT).trim_end())));
        }
        parts.join("\n\n")
    }
}

/// The comment after a merge that no person has approved.
pub fn merged_alone(head: &CommitSha, reviewer: Reviewer) -> Post {
    let why = match reviewer {
        Reviewer::Auto => "It is small and proven, and the reviewing agent agrees.",
        Reviewer::Agent => "The reviewing agent has approved it.",
        Reviewer::Human | Reviewer::None => "It needs no review.",
    };
    Post::fixed(format!("Hermes: merged {} with no person's approval. {why}", code_span(head.short())))
}

pub fn rerun(checks: &[String]) -> Post {
    Post::fixed(format!("Hermes: running the failed jobs again{}, in case they failed by chance.", check_names(checks)))
}

/// Why the queue rests while the base is red, on one line.
pub fn red_base(found: &Break, culprit: Culprit, fix_label: &str) -> String {
    let first = code_span(found.first_red.short());
    let known = match culprit {
        Culprit::Ours(pull) => {
            return format!(
                "the base is red: {} fails since {pull} was merged. That is reverted, unless the check passes again",
                code_span(&found.check)
            );
        }
        Culprit::Held(pull) => format!("since {pull} was merged, and `on_red_base` is `hold`"),
        Culprit::Tangled(pull) => format!("since {pull} was merged, which does not revert cleanly"),
        Culprit::BeyondRevert(pull) => format!("since {pull} was merged, and no revert will put that right"),
        Culprit::MaybeOurs(pull) => format!("since {pull} was merged, perhaps by hand"),
        Culprit::NotOurs => format!("since {first}, which the runner did not merge"),
        Culprit::NotCertain => format!("since {first} or a commit before it"),
    };
    let fix = format!("Push a fix, or open an issue for one with the label {}", code_span(fix_label));
    format!("the base is red: {} fails {known}. Nothing merges meanwhile. {fix}", code_span(&found.check))
}

/// The comment that reopens an issue whose merge has broken the base. `failure` is what the check has said.
pub fn broke(pull: PullNumber, check: &str, failure: &str, scrubber: Scrubber<'_>) -> Post {
    let said = scrubber.scrub(&text::output_end(failure.trim(), 3 * OUTPUT_LIMIT));
    let log = if said.is_empty() { String::new() } else { format!("\n\n{}", code_block(&said)) };
    Post::fixed(format!(
        "Hermes: reopened, since {pull} has broken the base: {} passed before its merge, and fails with it. It is \
         reverted, and an agent then tries again.{log}",
        code_span(check)
    ))
}

pub fn revert_description(pull: PullNumber, issue: IssueNumber) -> String {
    format!(
        "Reverts {pull}, since the base fails a check after its merge. Issue {issue} has the failure. No agent had a part in this."
    )
}

pub fn green_again(pull: PullNumber) -> String {
    format!("the check passes again on the base, so {pull} stays merged.")
}

pub fn cannot_revert(pull: PullNumber, why: &str) -> String {
    format!("{pull} has broken the base, and {why}. Revert it or fix the base by hand.")
}

pub fn broke_too_often(times: usize) -> String {
    format!("{} of this issue had to be reverted, which uses up its attempts.", text::count(times, "merge"))
}
