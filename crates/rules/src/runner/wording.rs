//! What the runner posts and commits. An agent's words get in only after their closing words are disarmed.

use once_cell::sync::Lazy;
use regex_lite::Regex;

use super::follow::{MOST_CONFLICT_ROUNDS, MOST_UPDATES};
use super::objection::{self, Objection};
use super::reason::Reason;
use super::{FixReason, PauseReason, UpdateReason, Work};
use crate::conversation::hearing::{MOST_ENTRIES, MOST_WORD_ROUNDS};
use crate::conversation::steering::Move;
use crate::error::Result;
use crate::explanation::Explanation;
use crate::gate::closing::disarmed;
use crate::gate::{Need, hold};
use crate::model::{CommitSha, IssueNumber, PullNumber, Resumption, Verdict, WaitsFor};
use crate::settings::Queue;
use crate::text::{self, Post, Scrubber, code_block, code_span};
use crate::wording::how_to_resume;

/// The length limit for an agent's message. Escaping can make a text four times as long, and it must still fit into a
/// comment.
pub(super) const MESSAGE_LIMIT: usize = 14_000;
const OUTPUT_LIMIT: usize = 3_000;
const PATHS_SHOWN: usize = 10;
const CHECKS_SHOWN: usize = 5;

pub const SHUT_DOWN: &str = "the runner was stopped";
pub const RUNNER_DIED: &str = "the runner ended while it held this issue.";
pub const BRANCH_MOVED: &str = "somebody pushed to the branch meanwhile";
pub const PULL_CHANGED: &str = "its pull request changed or ended meanwhile";
pub const FOREIGN_HISTORY: &str = "the issue's branch holds commits that its base does not have, or no longer has, and the \
    runner may not replace it, since some may be a person's. Put its change on the newest base and force-push that, or delete the branch to start afresh.";
pub const BUILDS_ON_FORMER_BASE: &str = "the work builds on commits that the base does not have, or no longer has, and does \
    not apply without them. Put it on the newest base by hand, or delete the issue's branches, if any, to start afresh.";
pub const CONFLICTS_UNPUSHED: &str =
    "the work cannot be pushed as it is, and conflicts with what has been pushed meanwhile.";
pub const BRANCH_DELETED: &str = "the issue's branch was deleted meanwhile, and this work would bring it back.";
pub const OVERTAKEN: &str = "another worker has gone on without this work.";
pub const RESTARTING: &str = "another runner is starting this again from the base, as asked.";
pub const SAME_AS_REJECTED: &str = "the agent's change is the same as that of a pull request which was closed. Say what should \
be different, or reopen that one.";
pub const STILL_OPEN: &str = "the pull request is open.";

static LIKE_OUR_EVIDENCE: Lazy<Regex> =
    Lazy::new(|| Regex::new(r"(?i)hermes[^a-z]{1,9}evidence").expect("the pattern is fixed"));

/// An agent's last message, fit to be posted. Of a long one the end is kept, where its summary is.
pub fn message(message: &str) -> String {
    let message = disarmed(&text::output_end(message.trim(), MESSAGE_LIMIT));
    let message = LIKE_OUR_EVIDENCE.replace_all(&message, "The agent's own claim of evidence").into_owned();
    if text::is_blank(&message) { "The agent left no message.".into() } else { message }
}

/// The reason for a pause when the agent has changed no file. `left_out` are the files that it or the setup has made
/// all the same.
pub fn changed_nothing(last_message: &str, left_out: &[String]) -> String {
    format!("the agent changed no file. It said:\n\n{}{}", message(last_message), left_out_line(left_out))
}

/// A paragraph that names the files left out of the commit, or an empty text if there are none.
pub fn left_out_line(paths: &[String]) -> String {
    if paths.is_empty() {
        return String::new();
    }
    let mut shown: Vec<_> = paths.iter().take(PATHS_SHOWN).map(|path| code_span(path)).collect();
    if paths.len() > PATHS_SHOWN {
        shown.push(format!("and {} more", paths.len() - PATHS_SHOWN));
    }
    format!("\n\nLeft out, since git ignores it or `setup_command` made it: {}.", shown.join(", "))
}

/// How a commit has passed `verify_command`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    FirstTime,
    SecondTime,
}

/// The sentence that says what was verified. `command` has its secrets taken out.
pub fn verified(command: &str, pass: Pass) -> String {
    let shown = code_span(&disarmed(command));
    match (command, pass) {
        ("", _) => "Not verified: there is no `verify_command`.".into(),
        (_, Pass::FirstTime) => format!("Verified with {shown}."),
        (_, Pass::SecondTime) => format!("Verified with {shown}, which is flaky: it failed once, and then passed."),
    }
}

/// Foreign text for a commit, where it closes no issue, notifies nobody and keeps no CI from running.
pub(super) fn for_commit(foreign: &str, scrubber: Scrubber<'_>) -> String {
    let text = scrubber.scrub(&disarmed(foreign)).replace('@', "@\u{200B}");
    // `[skip ci]` and its like would keep CI from running.
    if ["skip", "no ci"].iter().any(|words| text.to_lowercase().contains(words)) {
        text.replace('[', "(").replace(']', ")").replace("***", "")
    } else {
        text
    }
}

/// The agent's or the issue's title, made safe for the pull request and its commits, which become the base's history.
pub fn title(proposed: &str, issue: IssueNumber, scrubber: Scrubber<'_>) -> String {
    let title = for_commit(&text::line(&scrubber.scrub(&text::title(proposed)), 200), scrubber);
    // At the start of a title, `WIP` makes a draft on some forges.
    if title.is_empty() || !hold::holds_in(&title).is_empty() { format!("Issue {}: {title}", issue.0) } else { title }
}

/// The comment that reports a push to an open pull request.
pub fn pushed(summary: &str, sha: &CommitSha, verified: &str, scrubber: Scrubber<'_>) -> Result<Post> {
    let lead = format!("Hermes: pushed {} — ", code_span(sha.short()));
    Post::around(&lead, &message(summary), &format!("\n\n{verified}"), scrubber)
}

/// The comment that ends a fix round which has changed no file.
pub fn pushed_nothing(summary: &str, is_retitled: bool, scrubber: Scrubber<'_>) -> Result<Post> {
    let lead = if is_retitled { "Hermes: changed only the title — " } else { "Hermes: changed nothing — " };
    Post::around(lead, &message(summary), "", scrubber)
}

/// The agent's question, on the pull request.
pub fn question_on_pull(question: &str, waits_for: WaitsFor, queue: &Queue, scrubber: Scrubber<'_>) -> Result<Post> {
    let tail = format!("\n\nTo resume, {}", how_to_resume(queue, Some(waits_for)));
    Post::around("Hermes: needs a human — ", question, &tail, scrubber)
}

/// The line with which a fix round or a review ends its claim's comment.
pub fn round_ended(pull: PullNumber) -> Post {
    Post::fixed(format!("That round is over: see {pull}."))
}

/// What a runner says as it resumes an issue.
pub fn resumed(asked: Move) -> Post {
    Post::fixed(match asked {
        Move::Restart(_) => "Hermes: starting again from the base, as asked. Any open pull request for this is closed.",
        Move::Resume(Resumption { by_reply: true, .. }) => "Hermes: going on with that answer.",
        _ => "Hermes: going on as asked, with fresh attempts, rounds and budget.",
    })
}

/// The comment that `stop` in a terminal or a chat leaves for the runners.
pub fn stop_asked() -> Post {
    Post::fixed("Hermes: asked from a terminal or a chat to stop. To resume, comment `/hermes resume`.")
}

/// The comment that `redo` in a terminal or a chat leaves for the runners.
pub fn redo_asked() -> Post {
    Post::fixed("Hermes: asked from a terminal or a chat to start again from the base.")
}

/// A person's text from a terminal or a chat. Its lead keeps it from being a command, to any release.
pub fn passed_on(text: &str, scrubber: Scrubber<'_>) -> Result<Post> {
    Post::around("From a terminal or a chat: ", text, "", scrubber)
}

pub fn unknown_command() -> Post {
    Post::fixed(
        "Hermes: that command is not known. Start a new comment with `/hermes stop`, `/hermes resume`, `/hermes redo` or \
         `/hermes merge`, on a line of its own.",
    )
}

/// What the runner says in an agent's place, when it has brought a branch up to date by itself.
pub fn update(work: &Work) -> &'static str {
    match work {
        Work::Update(UpdateReason::BranchRule) => "the same change on the newest base, as a branch rule asks.",
        Work::Update(UpdateReason::FailedChecks) => {
            "the same change on the newest base, in case that fixes the checks."
        }
        Work::Update(UpdateReason::History) => {
            "the same change as one commit on the newest base, since the branch's history was not fit to merge."
        }
        _ => "the same change on the newest base, which git merges with no conflict.",
    }
}

/// The comment that `verify_command` failed once and then passed before a merge.
pub fn flaky(sha: &CommitSha) -> Post {
    let sha = code_span(sha.short());
    Post::fixed(format!("Hermes: `verify_command` is flaky. On {sha} with the base, it failed once, and then passed."))
}

/// The comment for a merge whose result is not what was verified, and fails.
pub fn base_fails(pull: PullNumber, failure: &str, scrubber: Scrubber<'_>) -> Result<Post> {
    let lead = format!(
        "Hermes: needs a human — the base fails since {pull} was merged, as something else reached it just before. \
         Fix the base, or revert the merge. There, "
    );
    Post::around(&lead, failure, "", scrubber)
}

pub fn base_was_rewritten(pull: PullNumber) -> Post {
    Post::fixed(format!(
        "Hermes: needs a human — the base was force-pushed just as {pull} was merged. Check that the merge has not \
         brought back what was taken out."
    ))
}

pub fn verdict(verdict: Verdict, sha: &CommitSha, findings: &str, scrubber: Scrubber<'_>) -> Result<Post> {
    let what = if verdict == Verdict::Approve { "approved" } else { "changes requested in" };
    let lead = format!("Hermes: {what} {}", code_span(sha.short()));
    if findings.is_empty() {
        return Ok(Post::fixed(format!("{lead}.")));
    }
    Post::around(&format!("{lead} — "), &message(findings), "", scrubber)
}

pub fn no_verdict(sha: &CommitSha) -> Post {
    Post::fixed(format!("Hermes: the review of {} ended with no verdict.", code_span(sha.short())))
}

/// The comment that a pull request is not merged, since it fails together with the base.
pub fn fails_with_base(sha: &CommitSha, failure: &str, scrubber: Scrubber<'_>) -> Result<Post> {
    let lead = format!("Hermes: {} is not merged. Together with the base, ", code_span(sha.short()));
    Post::around(&lead, failure, "", scrubber)
}

/// `what`, a sentence without its full stop, followed by the end of a program's output as a code block.
pub fn with_output(what: &str, output: &str) -> Reason {
    let output = disarmed(&code_block(&text::output_end(output, OUTPUT_LIMIT)));
    if text::is_blank(&output.replace('`', "")) {
        return format!("{what}.").into();
    }
    Reason::quoting(format!("{what}:\n\n{output}"), what)
}

/// The handoff's summary for a failed attempt: the reason, and where to find the transcript.
pub fn failed(reason: &str, issue: IssueNumber) -> String {
    format!("{reason}\n\n`hermes issues logs {}` shows the transcript, on the machine that ran it.", issue.0)
}

/// The handoff's summary for a release that does not count as an attempt.
pub fn no_attempt(reason: &str) -> String {
    let (first, rest) = reason.split_at(reason.find("\n\n").unwrap_or(reason.len()));
    format!("{}. That counts as no attempt.{rest}", first.trim_end_matches('.'))
}

pub fn objections(objections: &[Objection]) -> Reason {
    format!("the agent's work may not be pushed:\n\n{}", objection::list(objections)).into()
}

pub fn saved_without(objections: &[Objection]) -> Reason {
    format!("the work is saved without these:\n\n{}", objection::list(objections)).into()
}

/// The sentence that says where a workspace is kept. `folder` is its name among the kept workspaces.
pub fn kept(folder: &str) -> String {
    format!("The workspace is kept as {} in the plugin's data folder.", code_span(&format!("runner/kept/{folder}")))
}

/// The comment that work from an old workspace could not all be saved, and where it is kept.
pub fn leftover_is_kept(reason: &str, folder: &str, scrubber: Scrubber<'_>) -> Result<Post> {
    let lead = "Hermes: a runner has found work on this issue in an old workspace, and ";
    Post::around(lead, reason, &format!("\n\n{}", kept(folder)), scrubber)
}

pub fn pause(reason: &PauseReason) -> Explanation {
    match reason {
        PauseReason::TooManyRemarks => Explanation::with_fix(
            format!("comments and edits have caused {MOST_WORD_ROUNDS} rounds"),
            "If they are a bot's, add it to the setting `bot_logins`.",
        ),
        PauseReason::TooMuchSaid => Explanation::with_fix(
            format!("the conversation has over {MOST_ENTRIES} comments for an agent to hear"),
            "Sum it up in a new issue.",
        ),
        PauseReason::TooManyConflicts => Explanation::with_fix(
            format!("conflicts with the base have had {MOST_CONFLICT_ROUNDS} rounds"),
            "Resolve this one, and merge it by hand.",
        ),
        PauseReason::TooManyUpdates => Explanation::with_fix(
            format!("the branch has been put on a newer base {MOST_UPDATES} times"),
            "Look at it, and merge it by hand.",
        ),
        PauseReason::FixRoundsUsedUp(still_wrong) => Explanation::with_fix(
            format!("the fix rounds are used up, and {}", what_is_wrong(still_wrong)),
            "Fix the pull request, or close it.",
        ),
        PauseReason::RulesRefuseMerge => {
            Explanation::with_fix("the branch's rules refuse the merge", "Meet them, or merge it by hand.")
        }
    }
}

/// The cause of a fix round, as a clause.
pub fn what_is_wrong(reason: &FixReason) -> String {
    match reason {
        FixReason::Checks(names) => format!("checks fail{}", check_names(names)),
        FixReason::QueueChecks { names, .. } => format!("checks fail in the merge queue{}", check_names(names)),
        FixReason::Conflict => "it conflicts with its base".into(),
        FixReason::FailsWithBase(_) => "it fails `verify_command` together with its base".into(),
        FixReason::Findings(_) => "the reviewer asks for changes".into(),
        FixReason::BotFindings(_) => "a review bot has left findings".into(),
        FixReason::Words => "a person has said something new".into(),
    }
}

/// The first few names in brackets, after a space, or an empty text for no names.
pub fn check_names(names: &[String]) -> String {
    let mut shown: Vec<_> = names.iter().take(CHECKS_SHOWN).map(|name| code_span(&text::line(name, 80))).collect();
    if names.len() > CHECKS_SHOWN {
        shown.push(format!("and {} more", names.len() - CHECKS_SHOWN));
    }
    if shown.is_empty() { String::new() } else { format!(" ({})", shown.join(", ")) }
}

/// The comment that asks a person for what the pull request needs.
pub fn question(need: &Need, pull: PullNumber) -> Post {
    let mut text = need.text();
    text.remedy = remedy(need);
    text.comment_of("The runner", Some(pull))
}

/// What a person should do about `need`: the gate's advice, unless the runner has its own.
pub fn remedy(need: &Need) -> &'static str {
    match need {
        Need::Approval(_) => "Approve this commit, or comment `/hermes merge`.",
        Need::ReviewLargeDiff(_) => "Approve this commit, or comment `/hermes merge`.",
        Need::AgentSilent(_) => {
            "Merge it by hand. For three more tries, comment `/hermes stop`, and once it is paused `/hermes resume`."
        }
        _ => need.text().remedy,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_closes_nothing_and_makes_no_draft() {
        for (typed, expected) in [
            ("Mend the parser", "Mend the parser"),
            ("Close #3 thing", "Close issue #3 thing"),
            ("Docs [Skip CI]", "Docs (Skip CI)"),
            ("WIP: parser", "Issue 1: WIP: parser"),
        ] {
            assert_eq!(title(typed, IssueNumber(1), Scrubber::default()), expected);
        }
    }
}
