//! What the runner says to people and to agents, whole.

use super::description::Description;
use super::failed_check::FailedCheck;
use super::message::{Message, Scope, Writeup};
use super::objection::Objection;
use super::outcome::{Halt, InReview, Leaving, Novelty, Outcome};
use super::prompt::{Assignment, AttachmentNote, Extras, Feedback, Situation};
use super::rest::{Cause, Fault};
use super::scheduler::Obstacle;
use super::status::Holdup;
use super::stuck::Hitch;
use super::wording::{self, Pass};
use super::{FixReason, PauseReason, UpdateReason, Work};
use crate::budget::Limit;
use crate::conversation::hearing::{Finding, Unheard};
use crate::conversation::reading::Voice;
use crate::conversation::steering::Move;
use crate::gate::Need;
use crate::samples::*;
use crate::settings::{Queue, WorkerKind};
use crate::text::{Post, Scrubber};
use crate::wording::{Ending, handoff, question_to_show};

/// Each text under its name.
fn page<'n>(texts: impl IntoIterator<Item = (&'n str, String)>) -> String {
    texts.into_iter().map(|(name, text)| format!("=== {name}\n{text}\n")).collect::<Vec<_>>().join("\n")
}

fn runners_queue() -> Queue {
    Queue { worker: WorkerKind::Runner, ..queue() }
}

fn bill() -> Bill {
    Bill::priced(Tokens { input: 1200, output: 80 }, Money(250_000))
}

fn handoff_comment_for(outcome: &Outcome) -> Post {
    let Leaving::HandOff { action, summary, waits_for, .. } = outcome.leaving(IssueNumber(1), Novelty::New) else {
        panic!("{outcome:?} has no handoff")
    };
    let queue = &runners_queue();
    let ending = Ending { pull_request: Some(PR), resumes_in: Some(queue), waits_for, ..Ending::new(action, &summary) };
    handoff(&ending, Some(bill()), Scrubber::default()).unwrap()
}

#[test]
fn handoffs() {
    let pause = |reason| Halt::Paused(wording::pause(&reason).to_string().into());
    let secret = wording::objections(&[Objection::ConflictMarkers("a.txt".into())]);
    let halts = [
        ("a question", Halt::agent_waits(WaitsFor::Reply, wording::message("BLOCKED: Tabs or spaces?"))),
        (
            "no change",
            Halt::agent_waits(WaitsFor::Reply, wording::changed_nothing("It works already.", &["out.log".into()])),
        ),
        ("a question, with no replies left", Halt::agent_waits(WaitsFor::Command, "BLOCKED: Which?".into())),
        ("an answer", Halt::agent_waits(WaitsFor::Reader, "It was fixed in 1.2.".into())),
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
    let queue = runners_queue();
    for (summary, expected) in [
        ("BLOCKED: Tabs — or spaces?".to_owned(), "Tabs — or spaces?"),
        (crate::wording::declined(PR, &queue), "#9 was closed without merging."),
        (
            crate::wording::out_of_attempts(2, &queue) + "\n\nIt failed.",
            "2 unattended attempts did not finish this issue.\n\nIt failed.",
        ),
    ] {
        let comment = handoff_comment_for(&Outcome::Halted(Halt::Paused(summary.into())));
        assert_eq!(question_to_show(comment.as_str(), &queue), expected);
    }
}

#[test]
fn comments() {
    let scrubber = Scrubber::default();
    let verified = wording::verified("make test", Pass::FirstTime);
    let failure = wording::with_output("`make test` exited with 2", "error: boom");
    let update = wording::update(&Work::Update(UpdateReason::BranchRule));
    let pull_request = |scope| {
        let (issue, text, record) = (IssueNumber(1), "Added a greeting.".into(), RoundRecord::default());
        Description { reverts: None, issue, text, scope, verified: verified.clone(), record }
            .to_post(bill(), scrubber)
            .map(|(post, _)| post)
    };
    let posts = [
        ("a pull request", pull_request(Scope::Whole)),
        ("a part", pull_request(Scope::Part("the other languages".into()))),
        ("a question", wording::question_on_pull("BLOCKED: A or B?", WaitsFor::Reply, &runners_queue(), scrubber)),
        ("a new title", wording::pushed_nothing("It follows the convention now.", true, scrubber)),
        ("resumed by a reply", Ok(wording::resumed(Move::Resume(Resumption { at: 0, command: None, by_reply: true })))),
        ("started again", Ok(wording::resumed(Move::Restart(Resumption { at: 0, command: None, by_reply: false })))),
        ("stop from a terminal", Ok(wording::stop_asked())),
        (
            "resumed by a command",
            Ok(wording::resumed(Move::Resume(Resumption { at: 0, command: None, by_reply: false }))),
        ),
        ("from a terminal", wording::passed_on("/hermes merge", scrubber)),
        ("redo from a terminal", Ok(wording::redo_asked())),
        ("an unknown command", Ok(wording::unknown_command())),
        ("a remark waits", Ok(wording::question(&Need::GoAhead(head(), at(0)), PR))),
        ("merge, too soon", Ok(wording::question(&Need::RepeatMerge(head(), at(0)), PR))),
        ("a fix", wording::pushed("Fixed the test.", &head(), &wording::verified("make", Pass::SecondTime), scrubber)),
        ("an update", wording::pushed(update, &head(), &wording::verified("", Pass::FirstTime), scrubber)),
        ("no fix", wording::pushed_nothing("The runner timed out.", false, scrubber)),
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
    let mut first = conversation(&[(1, ON_ISSUE, "In English, please. See #3.\n![shot](/attachments/1)")]);
    first.issue.summary.title = "Add a greeting".into();
    first.issue.body = "Greet the user:\n```\nhello\n```".into();
    let pull = FullIssue { body: "Adds a greeting.\n\nFixes #1".into(), ..full(pull().as_issue) };
    let mut later = changed(first.clone(), |talk| talk.pulls.push(pull));
    let offer =
        Mark::Answered { sha: head(), up_to: None, conflict: false, no_fix_for: None, record: RoundRecord::default() };
    let offer = format!("Hermes: changed nothing — A or B?\n\n{}", Marker::Pipeline(offer));
    later.add_comment(ON_PULL, &comment(2, "me", offer), Voice::Writer, &me());
    let heard = later.fingerprints();
    let remarked = changed(later.clone(), |talk| say(talk, 3, ON_PULL, "B please."));
    let rejected = changed(remarked.clone(), |talk| talk.pulls[0].summary.is_open = false);

    let note = |url: &str, file| AttachmentNote { url: url.into(), name: "shot".into(), file };
    let extras = Extras {
        folder: "/issue".into(),
        attachments: vec![
            note("/attachments/1", Ok("1-shot.png".into())),
            note("https://h/a.png", Err("it is on another host")),
        ],
        mentioned: vec![(IssueNumber(3), Some(changed(conversation(&[]), |other| other.issue.summary.number.0 = 3)))],
    };
    let (issue, nothing_new, no_extras) = (key(1), Unheard::default(), Extras::default());
    let settings = changed(queue().runner, |settings| settings.verify_command = "make test".into());
    let plain = Assignment {
        issue: &issue,
        conversation: &later,
        new: &nothing_new,
        extras: &no_extras,
        work: &Work::Implement,
        settings: &settings,
    };
    let (fresh, unsaid) = (Situation::default(), Writeup::default());
    let fix =
        |reason, situation: Situation| Assignment { work: &Work::Fix(reason), ..plain }.for_writer(&situation, &unsaid);
    let again = |feedback, assignment: Assignment<'_>| {
        let so_far = changed(Writeup::default(), |writeup| writeup.add(Message::read("TITLE: feat: greet\nAdds it.")));
        assignment.for_writer(&Situation { feedback: Some(feedback), ..Situation::default() }, &so_far)
    };
    let failure = CheckFailure { name: "test".into(), description: "1 failed".into(), ..CheckFailure::default() };
    let failed_checks = vec![FailedCheck::new(&failure, Some("error: \"boom\"\n  at a.rs"), str::to_owned)];
    let verify_failed = Feedback::VerifyFailed { output: "error: boom".into(), left_out: vec!["out.log".into()] };
    let finding = Finding { thread: "1".into(), file: "a.txt".into(), text: "A typo.".into() };
    let words = Assignment {
        conversation: &remarked,
        new: &remarked.unheard(&heard),
        work: &Work::Fix(FixReason::Words),
        ..plain
    };
    let wait = changed(first.clone(), |talk| say(talk, 3, ON_ISSUE, "Wait, only rename it."));
    // These share the rest with the whole ones.
    let task_of = |prompt: String| prompt.split_once("\n# The conversation").unwrap().0.to_owned();
    insta::assert_snapshot!(page([
        ("a new issue", Assignment { conversation: &first, extras: &extras, ..plain }.for_writer(&fresh, &unsaid)),
        ("a remark", words.for_writer(&fresh, &unsaid)),
        (
            "a review",
            Assignment { work: &Work::Review(head()), ..plain }
                .for_reviewer("=== \"a.txt\" (added)\n+Hello\n", Some("Does it pass? yes"))
        ),
        ("a failed verify", task_of(again(verify_failed, Assignment { conversation: &first, ..plain }))),
        ("words before publishing", task_of(again(Feedback::NewWords, Assignment { conversation: &wait, ..plain }))),
        (
            "after a rejection",
            task_of(again(Feedback::SameAsRejected(PR), Assignment { conversation: &rejected, ..plain }))
        ),
        (
            "failed checks",
            task_of(fix(FixReason::Checks(vec!["test".into()]), Situation { failed_checks, ..Situation::default() }))
        ),
        (
            "a conflict",
            task_of(fix(FixReason::Conflict, Situation { conflicts: vec!["a.txt".into()], ..Situation::default() }))
        ),
        ("a bot's findings", task_of(fix(FixReason::BotFindings(vec![finding]), Situation::default()))),
    ]));
}
