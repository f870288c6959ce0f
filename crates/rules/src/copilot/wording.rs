//! Every comment that the pipeline posts, and the reasons that a tick prints.

use crate::error::Result;
use crate::gate::{FixCause, check_list};
use crate::model::{CommitSha, Label, PauseCause, PullNumber, Verdict};
use crate::text::{self, Post, Scrubber, code_span};

pub const FINDINGS_LIMIT: usize = 20_000;

pub fn fix_reason(cause: &FixCause) -> &'static str {
    match cause {
        FixCause::Checks(_) => "CI failed",
        FixCause::QueueChecks { .. } => "CI failed in the merge queue",
        FixCause::Conflict => "it conflicts with its base",
        FixCause::Unfinished => "Copilot's last session did not finish",
        FixCause::Findings(_) => "the review asked for changes",
    }
}

pub const QUEUE_RESTS: &str = "the queue rests until Copilot's account has credits";

pub fn pause_reason(cause: PauseCause) -> &'static str {
    match cause {
        PauseCause::Timeout => "Copilot's last attempt did not finish in time",
        PauseCause::Attempts => "Copilot's attempts are used up",
        PauseCause::NeverStarted => "Copilot could not start, in any attempt",
        PauseCause::PullClosed => "its pull request was closed without merging",
        PauseCause::FixRounds => "Copilot's fix rounds are used up",
        PauseCause::MergeRules => "repository rules refuse the merge",
    }
}

pub fn pause(cause: PauseCause, pr: Option<PullNumber>, label: &Label) -> Post {
    let advice = match cause {
        PauseCause::Timeout => "If a finished pull request turns up, the pause lifts itself.",
        PauseCause::Attempts => "A smaller or clearer issue may help.",
        PauseCause::NeverStarted => {
            "It blames a ruleset whatever the cause: let it bypass the branch rules, and check its plan and quota."
        }
        PauseCause::PullClosed => "Close this issue if it is no longer wanted.",
        PauseCause::FixRounds => "Mend the pull request, or close it.",
        PauseCause::MergeRules => {
            "Meet the rules, or let the token's user bypass them: a bypass for Copilot does not cover the merge."
        }
    };
    let (reason, pr) = (pause_reason(cause), pr.map(|pr| format!(" ({pr})")).unwrap_or_default());
    Post::fixed(format!(
        "Hermes: paused — {reason}{pr}. {advice} Remove the label {} to go on.",
        code_span(label.as_str())
    ))
}

/// The plugin's one live mention.
pub fn fix_request(cause: &FixCause, round: u32, rounds: u32, scrubber: Scrubber<'_>) -> Result<Post> {
    let lead = |what: &str| format!("Hermes: @copilot please {what} (round {round} of {rounds})");
    match cause {
        FixCause::Conflict => Ok(Post::fixed(format!("{}.", lead("resolve the conflicts with the base branch")))),
        FixCause::Unfinished => Ok(Post::fixed(format!("{}.", lead("finish what your last session began")))),
        FixCause::Checks(names) => {
            Ok(Post::fixed(format!("{}:\n\n{}", lead("fix these failing checks"), check_list(names))))
        }
        FixCause::QueueChecks { commit, names } => {
            let what =
                format!("fix these checks, which failed in the merge queue on {}", text::code_span(commit.as_str()));
            Ok(Post::fixed(format!("{}:\n\n{}", lead(&what), check_list(names))))
        }
        FixCause::Findings(verdict) => {
            let without_marker = verdict.trim_end().rsplit_once('\n').map_or("", |(text, _)| text);
            let findings = without_marker.split_once(" — ").map_or(without_marker, |(_, findings)| findings);
            Post::around(
                &format!("{}: ", lead("address these findings")),
                &text::clip(findings, 3 * FINDINGS_LIMIT),
                "",
                scrubber,
            )
        }
    }
}

pub fn verdict(verdict: Verdict, sha: &CommitSha, findings: Option<&str>, scrubber: Scrubber<'_>) -> Result<Post> {
    let what = if verdict == Verdict::Approve { "approved" } else { "changes requested in" };
    let lead = format!("Hermes: {what} {}", code_span(sha.short()));
    findings.map_or_else(
        || Ok(Post::fixed(format!("{lead}."))),
        |findings| Post::around(&format!("{lead} — "), findings, "", scrubber),
    )
}

pub fn review_wanted(sha: &CommitSha, wake: usize) -> Post {
    let again = if wake > 1 { format!(", try {wake}") } else { String::new() };
    Post::fixed(format!("Hermes: reviewing {}{again}.", code_span(sha.short())))
}

pub fn adopted(pr: PullNumber) -> Post {
    Post::fixed(format!(
        "Hermes: taking {pr} as this issue's pull request. It is not linked, and no other issue was waiting for one."
    ))
}

pub fn superseded(by: PullNumber) -> Post {
    Post::fixed(format!("Hermes: closing this, since {by} supersedes it."))
}

pub fn merged(pr: PullNumber) -> Post {
    Post::fixed(format!("Hermes: closed — {pr} is merged."))
}
