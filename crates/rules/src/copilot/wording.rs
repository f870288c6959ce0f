//! Every comment that the pipeline posts, and the reasons that a tick prints.

use crate::model::{CommitSha, IssueNumber, Label, Mark, PauseCause, Verdict, digest};
use crate::text::{self, Post, Scrubber, code_span};

use super::step::{FixCause, Need, Permission};
use crate::error::Result;

const CHECKS_NAMED: usize = 20;
pub const FINDINGS_LIMIT: usize = 20_000;

impl Need {
    /// A word that never changes, since markers hold its digest; what is wrong; and what mends it.
    fn parts(&self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::EnableCopilot => (
                "enable",
                "Copilot cannot be assigned",
                "Enable the coding agent for this repository and the token's user, and give the token write access to \
                 Actions, Contents, Issues and Pull requests.",
            ),
            Self::BuyCredits => (
                "credits",
                "Copilot's account lacks credits, quota or a plan, so the queue rests",
                "Mend that in the account's billing settings. One issue is tried again after an hour, and then at \
                 least every six hours.",
            ),
            Self::ApproveIssue => (
                "trust",
                "an outsider's text lacks a maintainer's approval",
                "Read the issue, then remove the queue's label and apply it again.",
            ),
            Self::ApproveWorkflows(_) => (
                "workflows",
                "workflows await approval",
                "Read the changes, then choose \"Approve and run workflows\". The repository's Copilot settings can \
                 switch this step off.",
            ),
            Self::ActOnChecks(..) => {
                ("action", "a check wants a person's action", "Its details on the pull request say what to do.")
            }
            Self::ChoosePull => ("choose", "more than one pull request fits", "Close all but one."),
            Self::TooMuchToRead => ("size", "there are over 100 links, threads or reviews", "Merge it by hand."),
            Self::ReadableCi => (
                "unreadable",
                "CI cannot be read",
                "Give the token read access to Actions and Commit statuses. For checks by other apps in a private \
                 repository, use a classic token.",
            ),
            Self::ResolveThread(_) => ("thread", "a review thread is open", "Resolve it once it is dealt with."),
            Self::AnswerChangeRequest(_) => (
                "changes",
                "a reviewer has requested changes",
                "Approve, or dismiss that review, once it is dealt with.",
            ),
            Self::SharedPull => (
                "shared",
                "the pull request fixes other issues too",
                "Merge it by hand, or take their links and closing words out of its text, title and commit messages.",
            ),
            Self::MergeQueue => ("queue", "the base branch has a merge queue", "Add the pull request to it by hand."),
            Self::WrongBase => (
                "base",
                "the pull request targets another branch than the queue's",
                "Change its base, or merge it by hand.",
            ),
            Self::LeaveDraft => {
                ("draft", "a person made the pull request a draft again", "Mark it ready when it may merge.")
            }
            Self::LiftHold => (
                "hold",
                "the pull request is on hold",
                "When it may go on, take the hold label off it and off this issue, and any such mark out of its title.",
            ),
            Self::UpdateBranch => ("behind", "the branch is behind again after three updates", "Update it by hand."),
            Self::StuckCi(_) => (
                "ci",
                "CI has not passed in time",
                "Run the checks again. If the repository has none, set `require_ci` to false.",
            ),
            Self::RunSkippedChecks(_) => (
                "skipped",
                "every check was skipped, so nothing is tested",
                "To get a run, close and reopen the pull request, or push a commit. If the jobs skip drafts, add \
                 `ready_for_review` to the workflow's `pull_request` types.",
            ),
            Self::RunCancelledChecks(_) => ("cancelled", "a check was cancelled", "Run it again."),
            Self::AgentSilent(_) => (
                "silent",
                "Hermes gave no verdict after three wakes",
                "Ask Hermes in a chat to review it with `issue_review`, or merge it by hand.",
            ),
            Self::Approval(_) => {
                ("approval", "a person's approval is missing", "Someone with write access must approve this commit.")
            }
            Self::ReviewLargeDiff(_) => (
                "large",
                "the diff is too large for Hermes to review",
                "Someone with write access must approve this commit, or merge it by hand.",
            ),
            Self::RequiredReview => (
                "required",
                "GitHub requires another review",
                "Someone with write access must approve it, and not the person who assigned Copilot.",
            ),
            Self::StuckMerge(_) => (
                "stuck",
                "GitHub has not allowed the merge in time",
                "The pull request's merge box says what is missing.",
            ),
            Self::MergeRefused => (
                "refused",
                "GitHub refuses the merge",
                "Give the token write access to Contents, and check that the repository allows the setting \
                 `merge_method`.",
            ),
            Self::Grant(Permission::UpdateBranch) => (
                "may update",
                "the token may not update the branch",
                "If the base has changed a workflow, give the token write access to Workflows (a classic one: the \
                 scope `workflow`). It needs that to Contents and Pull requests too. Or update the branch by hand.",
            ),
            Self::Grant(Permission::MergeWorkflows) => (
                "may merge workflows",
                "the token may not merge a change to a workflow",
                "Merge it by hand, or give the token write access to Workflows (a classic one: the scope `workflow`).",
            ),
            Self::Grant(Permission::MarkReady) => (
                "may ready",
                "the token may not mark the pull request ready",
                "Give it write access to Pull requests and to Contents.",
            ),
            Self::Grant(Permission::ResolveThreads) => (
                "may resolve",
                "the token may not resolve review threads",
                "Give it write access to Pull requests and to Contents.",
            ),
            Self::Grant(Permission::CommentAndClose) => (
                "may comment",
                "the token may not comment on pull requests or close them",
                "Give it write access to Pull requests.",
            ),
        }
    }

    /// What tells this need from an earlier one of its kind.
    fn occasion(&self) -> String {
        match self {
            Self::ApproveWorkflows(sha)
            | Self::AnswerChangeRequest(sha)
            | Self::ActOnChecks(sha, _)
            | Self::StuckCi(sha)
            | Self::RunSkippedChecks(sha)
            | Self::RunCancelledChecks(sha)
            | Self::AgentSilent(sha)
            | Self::Approval(sha)
            | Self::ReviewLargeDiff(sha)
            | Self::StuckMerge(sha) => {
                format!(" at {}", code_span(sha.short()))
            }
            Self::ResolveThread(count @ 2..) => format!(", of {count} by people"),
            _ => String::new(),
        }
    }

    pub fn reason(&self) -> &'static str {
        self.parts().1
    }

    pub fn remedy(&self) -> &'static str {
        self.parts().2
    }

    pub fn mark(&self, pr: Option<IssueNumber>) -> Mark {
        // Each try without credits may leave a new draft, and that is no news.
        let pr = pr.filter(|_| *self != Self::BuyCredits).map(|pr| pr.to_string()).unwrap_or_default();
        Mark::Asked { key: digest(&[self.parts().0, &pr, &self.occasion()]) }
    }

    pub fn comment(&self, pr: Option<IssueNumber>) -> Post {
        let (_, problem, remedy) = self.parts();
        let checks = match self {
            Self::ActOnChecks(_, names) => format!("\n\n{}", check_list(names)),
            _ => String::new(),
        };
        let place = pr.map(|pr| format!(" ({pr}{})", self.occasion())).unwrap_or_default();
        Post::fixed(format!(
            "Hermes: needs a human — {problem}{place}. {remedy} The pipeline then carries on by itself.{checks}"
        ))
    }
}

impl FixCause {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Checks(_) => "CI failed",
            Self::Conflict => "it conflicts with its base",
            Self::Unfinished => "Copilot's last session did not finish",
            Self::Findings(_) => "the review asked for changes",
        }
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

pub fn pause(cause: PauseCause, pr: Option<IssueNumber>, label: &Label) -> Post {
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
    let lead = |what| format!("Hermes: @copilot please {what} (round {round} of {rounds})");
    match cause {
        FixCause::Conflict => Ok(Post::fixed(format!("{}.", lead("resolve the conflicts with the base branch")))),
        FixCause::Unfinished => Ok(Post::fixed(format!("{}.", lead("finish what your last session began")))),
        FixCause::Checks(names) => {
            Ok(Post::fixed(format!("{}:\n\n{}", lead("fix these failing checks"), check_list(names))))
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

fn check_list(names: &[String]) -> String {
    let mut lines: Vec<_> = names.iter().take(CHECKS_NAMED).map(|name| format!("- {}", code_span(name))).collect();
    if names.len() > CHECKS_NAMED {
        lines.push(format!("- and {} more", names.len() - CHECKS_NAMED));
    }
    lines.join("\n")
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

pub fn branch_update(from: &CommitSha) -> Post {
    Post::fixed(format!("Hermes: updating the branch, which is behind its base at {}.", code_span(from.short())))
}

pub fn adopted(pr: IssueNumber) -> Post {
    Post::fixed(format!(
        "Hermes: taking {pr} as this issue's pull request. It is not linked, and no other issue was waiting for one."
    ))
}

pub fn superseded(by: IssueNumber) -> Post {
    Post::fixed(format!("Hermes: closing this, since {by} supersedes it."))
}

pub fn merged(pr: IssueNumber) -> Post {
    Post::fixed(format!("Hermes: closed — {pr} is merged."))
}
