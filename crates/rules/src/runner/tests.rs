//! What the runner says to people and to agents, whole.

use super::failed_check::FailedCheck;
use super::objection::Objection;
use super::outcome::{Halt, InReview, Leaving, Novelty, Outcome};
use super::prompt::{Assignment, Feedback, Situation};
use super::rest::{Cause, Fault};
use super::scheduler::Obstacle;
use super::status::Holdup;
use super::stuck::Hitch;
use super::wording::{self, Pass};
use super::{FixReason, PauseReason, UpdateReason, Work};
use crate::budget::Limit;
use crate::gate::Need;
use crate::pick::brief::{BriefDraft, Trust};
use crate::samples::*;
use crate::text::{Post, Scrubber};
use crate::wording::{Ending, handoff, question_to_show};

/// Each text under its name.
fn page<'n>(texts: impl IntoIterator<Item = (&'n str, String)>) -> String {
    texts.into_iter().map(|(name, text)| format!("=== {name}\n{text}\n")).collect::<Vec<_>>().join("\n")
}

fn bill() -> Bill {
    Bill::priced(Tokens { input: 1200, output: 80 }, Money(250_000))
}

fn handoff_comment_for(outcome: &Outcome) -> Post {
    let Leaving::HandOff { action, summary, .. } = outcome.leaving(IssueNumber(1), Novelty::New) else {
        panic!("{outcome:?} has no handoff")
    };
    let queue = queue();
    let ending =
        Ending { pull_request: Some(PR), resume_label: Some(&queue.paused_label), ..Ending::new(action, &summary) };
    handoff(&ending, Some(bill()), Scrubber::default()).unwrap()
}

#[test]
fn handoffs() {
    let pause = |reason| Halt::Paused(wording::pause(&reason).to_string().into());
    let secret = wording::objections(&[Objection::ConflictMarkers("a.txt".into())]);
    let halts = [
        ("a question", Halt::agent_asks(wording::message("BLOCKED: Tabs or spaces?"))),
        ("no change", Halt::agent_asks(wording::changed_nothing("It works already.", &["out.log".into()]))),
        ("a failure", Halt::Failed(wording::with_output("`make` exited with 2", "error: boom"))),
        ("a shutdown", Halt::Interrupted(wording::SHUT_DOWN.into())),
        ("a fault", Halt::Fault(Fault { cause: Cause::Agent, reason: "the provider answered 429".into() })),
        ("a budget", Halt::out_of_budget(Limit::Dollars(Money(5_000_000)))),
        ("kept work", Halt::Paused(secret.clone()).with_all_work_kept(&secret, "issue-1-w1")),
        ("fix rounds", pause(PauseReason::FixRoundsUsedUp(FixReason::Checks(vec!["test".into()])))),
        ("remarks", pause(PauseReason::TooManyRemarks)),
        ("conflicts", pause(PauseReason::TooManyConflicts)),
        ("updates", pause(PauseReason::TooManyUpdates)),
        ("branch rules", pause(PauseReason::RulesRefuseMerge)),
    ];
    let in_review = ("in review", Outcome::InReview(InReview { pull: PR, summary: "Added a greeting.".into() }));
    let outcomes = [in_review].into_iter().chain(halts.map(|(name, halt)| (name, Outcome::Halted(halt))));
    insta::assert_snapshot!(page(
        outcomes.map(|(name, outcome)| (name, handoff_comment_for(&outcome).as_str().into()))
    ));
}

#[test]
fn a_view_shows_a_pauses_question_without_the_words_around_it() {
    let label = queue().paused_label;
    for (summary, expected) in [
        ("BLOCKED: Tabs — or spaces?".to_owned(), "Tabs — or spaces?"),
        (crate::wording::declined(PR, &label), "#9 was closed without merging."),
        (
            crate::wording::out_of_attempts(2, &label) + "\n\nIt failed.",
            "2 unattended attempts did not finish this issue.\n\nIt failed.",
        ),
    ] {
        let comment = handoff_comment_for(&Outcome::Halted(Halt::Paused(summary.into())));
        assert_eq!(question_to_show(comment.as_str(), &label), expected);
    }
}

#[test]
fn comments() {
    let scrubber = Scrubber::default();
    let verified = wording::verified("make test", Pass::FirstTime);
    let failure = wording::with_output("`make test` exited with 2", "error: boom");
    let update = wording::update(&Work::Update(UpdateReason::BranchRule));
    let posts = [
        ("a pull request", wording::pull_body("Added a greeting.", IssueNumber(1), &verified, bill(), scrubber)),
        ("a fix", wording::pushed("Fixed the test.", &head(), &wording::verified("make", Pass::SecondTime), scrubber)),
        ("an update", wording::pushed(update, &head(), &wording::verified("", Pass::FirstTime), scrubber)),
        ("no fix", wording::pushed_nothing("The runner timed out.", scrubber)),
        ("an approval", wording::verdict(Verdict::Approve, &head(), "", scrubber)),
        ("findings", wording::verdict(Verdict::RequestChanges, &head(), "Mind the cache.", scrubber)),
        ("no verdict", Ok(wording::no_verdict(&head()))),
        ("flaky", Ok(wording::flaky(&head()))),
        ("fails with the base", wording::fails_with_base(&head(), failure.text(), scrubber)),
        ("the base fails", wording::base_fails(PR, failure.text(), scrubber)),
        ("the base was rewritten", Ok(wording::base_was_rewritten(PR))),
        ("a leftover", wording::leftover_is_kept(wording::OVERTAKEN, "issue-1-w1", scrubber)),
        ("approval is missing", Ok(wording::question(&Need::Approval(head()), PR))),
        ("a moving base", Ok(Hitch::BaseMoved.question(Some(PR)).0)),
        ("no progress", Ok(Hitch::Other("the forge answered 500").question(None).0)),
    ];
    insta::assert_snapshot!(page(posts.map(|(name, post)| (name, post.unwrap().as_str().into()))));
}

#[test]
fn holdups() {
    let obstacles = [
        Obstacle::Resting(Fault { cause: Cause::Machine, reason: "the runner's disk is nearly full".into() }),
        Obstacle::DayUnknown,
        Obstacle::DailyBudget(Limit::Dollars(Money(5_000_000))),
        Obstacle::NotProbed,
        Obstacle::OpenPulls { limit: 10 },
        Obstacle::AgentsBusy { limit: 1 },
        Obstacle::NoRunner,
    ];
    insta::assert_snapshot!(obstacles.map(|obstacle| Holdup::new(&queue(), &obstacle).sentence()).join("\n"));
}

#[test]
fn prompts() {
    let issue = FullIssue { body: "Greet the user.".into(), ..full(issue()) };
    let mut draft = BriefDraft::new(&issue);
    draft.offer(&comment(1, "ann", "In English, please."), Trust::Trusted);
    let brief = draft.finish(Trust::Trusted);
    let settings = changed(queue().runner, |settings| settings.verify_command = "make test".into());
    let issue = key(1);
    let assignment =
        |work| Assignment { issue: &issue, title: "Add a greeting", brief: &brief, work, settings: &settings };

    let failure = CheckFailure { name: "test".into(), description: "1 failed".into(), ..CheckFailure::default() };
    let failed_checks = vec![FailedCheck::new(&failure, Some("error: boom"), str::to_owned)];
    let verify_failed = Feedback::VerifyFailed { output: "error: boom".into(), left_out: vec!["out.log".into()] };
    let remark = Remark::by(Some(actor("ann")), at(5), "Rename it.".into()).unwrap();
    let cases = [
        ("a new issue", Work::Implement, Situation::default()),
        ("a failed verify", Work::Implement, Situation { feedback: Some(verify_failed), ..Situation::default() }),
        (
            "failed checks",
            Work::Fix(FixReason::Checks(vec!["test".into()])),
            Situation { failed_checks, ..Situation::default() },
        ),
        (
            "a conflict",
            Work::Fix(FixReason::Conflict),
            Situation { conflicts: vec!["a.txt".into()], ..Situation::default() },
        ),
        ("a remark", Work::Fix(FixReason::Remarks(vec![remark])), Situation::default()),
    ];
    let review = Work::Review(head());
    let for_reviewer = ("a review", assignment(&review).for_reviewer("=== \"a.txt\" (added)\n+Hello\n"));
    let for_writer = cases.iter().map(|(name, work, situation)| (*name, assignment(work).for_writer(situation)));
    insta::assert_snapshot!(page(for_writer.chain([for_reviewer])));
}
