//! An issue with a finished pull request. The gate decides; what is here is how Copilot is asked for a fix, and what
//! happens when its attempts have left several pull requests.

use super::failed_start::{self, FailedStart};
use super::persons_task::PersonsTask;
use super::snapshot::{CopilotPull, Snapshot};
use super::step::{Decision, State, Step};
use super::wording;
use super::work::Work;
use crate::gate::{self, Act, GateInput, GateOutcome, GatePolicy, Head, Need, Wait, fix_cause};
use crate::model::{Mark, PauseCause};
use crate::settings::Queue;

pub fn decide_finished(snapshot: &Snapshot, queue: &Queue, pull: &CopilotPull, head: &Head) -> Decision {
    let input = snapshot.gate_input(pull, head);
    let outcome = gate::judge(&input, &GatePolicy::of(queue));
    if outcome == GateOutcome::Wait(Wait::Changed) {
        return Decision::gate_waits(Wait::Changed);
    }

    let fixes = FixRequests::read(&input, pull);
    // These hold whichever pull request a person keeps, so they are asked before the choice.
    let is_first_question = matches!(outcome, GateOutcome::Ask(Need::ActOnChecks(..) | Need::ApproveIssue));
    let decision = if let Some(waiting) = wait_for_fix(&input, queue, pull, &fixes) {
        waiting
    } else if snapshot.current_open().count() > 1 && !is_first_question {
        Decision::ask(PersonsTask::ChoosePull)
    } else {
        follow_gate(outcome, &input, queue, &fixes)
    };
    let decision = decision.about(Some(pull.number())).asking_once(&snapshot.history);

    // At the first tick with nothing else to do, and before the merge ends our interest in the issue.
    if let Some(older) = snapshot.superseded_by(pull)
        && matches!(decision.step, None | Some(Step::Merge(_)))
    {
        return decision.then(Step::CloseSuperseded(older.number()));
    }
    decision
}

fn follow_gate(outcome: GateOutcome, input: &GateInput<'_>, queue: &Queue, fixes: &FixRequests<'_>) -> Decision {
    match outcome {
        GateOutcome::Wait(wait) => Decision::gate_waits(wait),
        GateOutcome::Ask(need) => Decision::ask(need),
        GateOutcome::Fix(_) if fixes.rounds_used() >= queue.gate.max_fix_rounds => {
            Decision::pause(PauseCause::FixRounds)
        }
        GateOutcome::Fix(cause) => {
            let fixing = Decision::wait(State::Fixing, wording::fix_reason(&cause));
            fixing.then(Step::AskForFix { sha: input.head_sha(), cause, round: fixes.rounds_used() + 1 })
        }
        GateOutcome::Review { sha, wake } => {
            Decision::gate_waits(Wait::AgentsVerdict).then(Step::WakeReviewer { sha, wake })
        }
        GateOutcome::Prepare(preparation) => {
            Decision::wait(preparation.phase().into(), preparation.reason()).then(Step::Prepare(preparation))
        }
        GateOutcome::Merge(permit) => Decision::wait(State::Merging, "all holds").then(Step::Merge(permit)),
    }
}

/// `None` unless Copilot is on a fix, or still has time to start on one.
fn wait_for_fix(input: &GateInput<'_>, queue: &Queue, pull: &CopilotPull, fixes: &FixRequests<'_>) -> Option<Decision> {
    let timeout = queue.gate.timeout;
    if let Work::Running { since } = pull.work.latest
        && input.now < since + timeout
    {
        return Some(Decision::wait(State::Fixing, "Copilot is at work on a fix"));
    }
    let last_request = fixes.requests.last()?;
    // Somebody else may have mended it meanwhile.
    fix_cause(input)?;
    if let Some(rest_end) = failed_start::rest_ends(&fixes.failed_starts) {
        return if input.now < rest_end { Some(Decision::ask(PersonsTask::BuyCredits)) } else { None };
    }
    let could_not_start = matches!(fixes.failed_starts.last(), Some(Some(_)));
    let is_about_head = last_request.mark == Mark::FixAsked { sha: input.head_sha() };
    let is_unanswered = is_about_head && pull.work.latest.at() <= last_request.at && !could_not_start;
    if is_unanswered && input.now < last_request.at + timeout {
        return Some(Decision::wait(State::Fixing, "Copilot was asked for a fix"));
    }
    None
}

/// Our requests for a fix in this period, oldest first.
struct FixRequests<'a> {
    requests: Vec<&'a Act>,
    /// One for each request: Copilot's word that it could not start on it, if it gave that.
    failed_starts: Vec<Option<FailedStart>>,
}

impl<'a> FixRequests<'a> {
    fn read(input: &'a GateInput<'_>, pull: &CopilotPull) -> Self {
        let requests: Vec<_> = input.acts_on_pull().filter(|act| matches!(act.mark, Mark::FixAsked { .. })).collect();
        let mut failed_starts = vec![None; requests.len()];
        for &failure in &pull.work.failed_starts {
            if let Some(answered) = requests.iter().rposition(|request| request.at <= failure.at) {
                failed_starts[answered] = Some(failure);
            }
        }
        Self { requests, failed_starts }
    }

    fn rounds_used(&self) -> u32 {
        failed_start::tries_that_count(&self.failed_starts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gate::FixCause;
    use crate::samples::*;

    fn status(snapshot: &mut Snapshot) -> &mut PullStatus {
        &mut snapshot.head.as_mut().unwrap().status
    }

    #[test]
    fn a_finished_pull_request_follows_the_gate_once_it_is_the_only_one() {
        fn add_earlier(snapshot: &mut Snapshot) -> &mut CopilotPull {
            let pull = snapshot.add_pull(8, EventKind::CopilotFailed);
            pull.is_current = false;
            pull
        }
        let rows: &[Row<Snapshot, (&str, Option<&str>)>] = &[
            ("ready", |_| {}, ("merging", Some("merge"))),
            ("draft", |s| status(s).is_draft = true, ("waiting_ci", Some("mark_ready"))),
            ("just pushed", |s| s.now = at(1), ("waiting_ci", None)),
            ("no verdict", |s| s.pulls[0].facts.history.acts.clear(), ("needs_review", Some("review"))),
            ("issue rewritten", |s| s.issue_lacks_approval = true, ("needs_human", Some("ask_human"))),
            ("closed meanwhile", |s| status(s).state = PullState::Closed, ("working", None)),
            ("a later session runs", |s| s.set_work(Work::Running { since: at(1) }), ("fixing", None)),
            ("a later session failed", |s| s.set_work(Work::Failed { at: at(1) }), ("fixing", Some("ask_fix"))),
            ("two fit", |s| _ = s.add_pull(8, EventKind::CopilotStarted), ("needs_human", Some("ask_human"))),
            ("an earlier one", |s| _ = add_earlier(s), ("merging", Some("close_superseded"))),
            ("reopened", |s| add_earlier(s).facts.history.was_reopened = true, ("merging", Some("merge"))),
            ("shared", |s| add_earlier(s).facts.summary.issues_closed = 2, ("merging", Some("merge"))),
            ("held", |s| add_earlier(s).facts.as_issue.label("hold"), ("needs_human", Some("ask_human"))),
        ];
        for (name, change, expected) in rows {
            let (state, step) = changed(finished(), change).next();
            assert_eq!((state.name(), step.as_ref().map(Step::name)), *expected, "{name}");
        }
    }

    #[test]
    fn copilot_gets_two_rounds_to_fix_it_and_time_for_each() {
        fn cannot_start(snapshot: &mut Snapshot, message: &str) {
            snapshot.pulls[0].work.failed_starts.extend(FailedStart::reported_by(&said(0, "copilot", message)));
        }
        let waits = || (State::Fixing, None);
        let round = |round| (State::Fixing, Some(Step::AskForFix { sha: head(), cause: FixCause::Conflict, round }));
        let rows: &[(_, _, _, fn(&mut Snapshot), _)] = &[
            ("not asked yet", vec![], HOUR, |_| {}, round(1)),
            ("asked", vec![head()], TIMEOUT - 1, |_| {}, waits()),
            ("never answered", vec![head()], TIMEOUT, |_| {}, round(2)),
            ("pushed in vain", vec![older()], HOUR, |_| {}, round(2)),
            ("pushed nothing", vec![head()], HOUR, |s| s.set_work(Work::Finished { at: at(1) }), round(2)),
            ("at work", vec![head()], TIMEOUT, |s| s.set_work(Work::Running { since: at(1) }), waits()),
            ("stalled", vec![head()], TIMEOUT + 1, |s| s.set_work(Work::Running { since: at(1) }), round(2)),
            ("could not start", vec![head()], 1, |s| cannot_start(s, BLAMES_RULESET), round(2)),
            ("resting", vec![head()], HOUR - 1, |s| cannot_start(s, LACKS_CREDITS), needs(PersonsTask::BuyCredits)),
            ("rested", vec![head()], HOUR, |s| cannot_start(s, LACKS_CREDITS), round(1)),
            ("rounds used", vec![older(); 2], HOUR, |_| {}, pauses(PauseCause::FixRounds)),
            ("unpaused since", vec![older(); 2], HOUR, |s| s.history.since = at(1), round(1)),
        ];
        for (name, asked_about, second, change, expected) in rows {
            let mut snapshot = Snapshot { now: at(*second), ..finished() };
            status(&mut snapshot).mergeable = Mergeable::Conflicts;
            let requests = asked_about.iter().map(|sha| act(0, Mark::FixAsked { sha: sha.clone() }));
            snapshot.pulls[0].facts.history.acts.extend(requests);
            assert_eq!(changed(snapshot, change).next(), *expected, "{name}");
        }
    }
}
