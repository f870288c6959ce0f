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
        GateOutcome::Fix(_) if fixes.rounds_used() >= queue.pipeline.max_fix_rounds => {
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
    let timeout = queue.pipeline.timeout;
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
