//! The next step for an issue of a Copilot queue. The rows of the table in `docs/workers/copilot.md` are tried in the
//! table's order, and the first that fits decides.

use jiff::SignedDuration;

use super::history::IssueHistory;
use super::persons_task::PersonsTask;
use super::snapshot::{CopilotPull, Snapshot, Stray};
use super::step::{Decision, Obstacle, State, Step};
use super::work::Work;
use super::{failed_start, finished, wording};
use crate::gate::{GatePolicy, Need, Preparation, hold};
use crate::model::{PauseCause, PullNumber};
use crate::settings::Queue;

/// A pull request can finish between our look and our label.
const PAUSE_TAKES: SignedDuration = SignedDuration::from_mins(2);

pub fn decide(snapshot: &Snapshot, queue: &Queue) -> Decision {
    let mut decision = first_row_that_fits(snapshot, queue);
    if decision.pr.is_none() {
        let pull = snapshot.merged_pull().or(snapshot.finished_pull()).or(snapshot.current_open().next());
        decision.pr = pull.map(CopilotPull::number);
    }
    decision.asking_once(&snapshot.history)
}

fn first_row_that_fits(snapshot: &Snapshot, queue: &Queue) -> Decision {
    if let Some(pull) = snapshot.merged_pull() {
        return merged(snapshot, queue, pull.number());
    }
    let policy = GatePolicy::of(queue);
    let is_withdrawn = !snapshot.issue.is_open || !queue.filter.labels.iter().all(|it| snapshot.issue.has_label(it));
    // The pause labels are among the holds.
    let must_leave = |pull: &&CopilotPull| {
        let is_queued = pull.facts.summary.is_in_merge_queue && pull.facts.history.was_enqueued_by_us();
        is_queued && (is_withdrawn || hold::is_on_hold(&snapshot.issue, &pull.facts, &policy))
    };
    if let Some(pull) = snapshot.open_pulls().find(must_leave) {
        let leaving = Preparation::LeaveMergeQueue;
        return Decision::wait(State::Merging, leaving.reason())
            .then(Step::Prepare(leaving))
            .about(Some(pull.number()));
    }
    if queue.has_pause_label(&snapshot.issue) {
        return paused(snapshot, queue);
    }
    // Any attempt's pull request counts, since going on with a newer one would close an older one.
    if let Some(held) = snapshot.open_pulls().rfind(|pull| hold::is_on_hold(&snapshot.issue, &pull.facts, &policy)) {
        return Decision::ask(Need::LiftHold).about(Some(held.number()));
    }
    if !snapshot.issue.is_with_copilot() {
        return queued(snapshot, queue);
    }
    match (snapshot.finished_pull(), &snapshot.head) {
        (Some(pull), Some(head)) => finished::decide_finished(snapshot, queue, pull, head),
        _ => working(snapshot, queue),
    }
}

fn merged(snapshot: &Snapshot, queue: &Queue, pr: PullNumber) -> Decision {
    let merged = Decision::wait(State::Merged, "its pull request is merged");
    let is_wrapped_up = snapshot.history.announced_merges.contains(&pr) && !queue.has_pause_label(&snapshot.issue);
    if is_wrapped_up { merged } else { merged.then(Step::WrapUp) }
}

fn paused(snapshot: &Snapshot, queue: &Queue) -> Decision {
    // A pause for a timeout lifts itself. But a label that came after the finish is a person's.
    if let Some(pull) = snapshot.finished_pull()
        && let Some(paused_at) = snapshot.history.paused_for_timeout_at
        && paused_at <= pull.work.latest.at() + PAUSE_TAKES
        && !snapshot.issue.has_label(&queue.copilot.ruleset_label)
    {
        return Decision::wait(State::Paused, "a finished pull request has turned up").then(Step::Unpause);
    }
    match snapshot.history.last_pause() {
        Some(cause) => Decision::wait(State::Paused, wording::pause_reason(cause)),
        None => Decision::wait(State::Paused, "a person paused it"),
    }
}

fn queued(snapshot: &Snapshot, queue: &Queue) -> Decision {
    if snapshot.was_turned_down() {
        return Decision::pause(PauseCause::PullClosed);
    }
    assign_or_pause(&snapshot.history, queue, Decision::wait(State::Queued, "it is next"), PauseCause::Attempts)
}

/// Copilot has the issue, and this attempt has no finished pull request with changes.
fn working(snapshot: &Snapshot, queue: &Queue) -> Decision {
    let history = &snapshot.history;
    let working = |reason: &str| Decision::wait(State::Working, reason);
    let try_again = |reason: &str| assign_or_pause(history, queue, working(reason), PauseCause::Attempts);

    if snapshot.links_incomplete {
        return Decision::ask(Need::TooMuchToRead);
    }
    if let Some(Stray::Ours(pr)) = snapshot.stray {
        return working(&format!("{pr} is not linked, and can be for no other issue")).then(Step::Adopt(pr));
    }
    if snapshot.was_turned_down() {
        return Decision::pause(PauseCause::PullClosed);
    }
    // The timeline can trail the assignment itself.
    let Some(assigned_at) = history.assigned_at() else { return working("Copilot is assigned") };
    if history.tries.is_empty() {
        return try_again("it was unpaused or reopened");
    }
    if snapshot.failed_start().is_some() {
        return match failed_start::rest_ends(&history.tries) {
            Some(end) if snapshot.now < end => Decision::ask(PersonsTask::BuyCredits),
            Some(_) => try_again("the account may have credits again").because_of(Obstacle::NoCredits),
            None => try_again("Copilot could not start"),
        };
    }
    if let Some(reason) = why_attempt_ended(snapshot) {
        return try_again(reason);
    }
    if snapshot.now >= assigned_at + queue.gate.timeout {
        return assign_or_pause(history, queue, working("Copilot did not finish in time"), PauseCause::Timeout);
    }
    if snapshot.stray.is_some() {
        return working("an unlinked pull request may be its own or another's: link it");
    }
    working(&format!("Copilot is at work, attempt {} of {}", history.attempts(), queue.max_attempts))
}

/// `None` while the attempt may still bring a pull request.
fn why_attempt_ended(snapshot: &Snapshot) -> Option<&'static str> {
    if snapshot.current_open().any(|pull| matches!(pull.work.latest, Work::Running { .. })) {
        return None;
    }
    match snapshot.current_open().next() {
        Some(pull) if matches!(pull.work.latest, Work::Failed { .. }) => Some("Copilot's session failed"),
        Some(_) => Some("Copilot finished with no changes"),
        None if snapshot.pulls.iter().any(|pull| pull.is_current) => Some("Copilot closed its pull request"),
        None => None,
    }
}

/// Adds a new assignment to `decision`. With no attempt left, it pauses the issue for `pause_cause` instead.
fn assign_or_pause(history: &IssueHistory, queue: &Queue, decision: Decision, pause_cause: PauseCause) -> Decision {
    if history.attempts() < queue.max_attempts {
        return decision.then(Step::Assign);
    }
    let never_started = history.tries.iter().all(Option::is_some);
    Decision::pause(if never_started { PauseCause::NeverStarted } else { pause_cause })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::EventKind::{CopilotFailed, CopilotFinished, CopilotStarted};
    use crate::samples::*;

    const WAITS: Next = (State::Working, None);
    const TRIES_AGAIN: Next = (State::Working, Some(Step::Assign));

    #[test]
    fn an_attempt_goes_on_until_it_fails_or_runs_out_of_time() {
        fn close(snapshot: &mut Snapshot, by_copilot: bool) {
            let pull = snapshot.add_pull(9, CopilotStarted);
            pull.facts.summary.state = PullState::Closed;
            pull.work.was_closed_by_copilot = by_copilot;
        }
        let rows: &[Row<Snapshot, Next>] = &[
            ("not assigned yet", |s| s.issue.summary.assignees.clear(), (State::Queued, Some(Step::Assign))),
            ("in time", |s| s.now = at(TIMEOUT - 1), WAITS),
            ("out of time", |s| s.now = at(TIMEOUT), TRIES_AGAIN),
            ("the timeline trails", |s| s.history = issue_history(&[]), WAITS),
            ("at work", |s| _ = s.add_pull(9, CopilotStarted), WAITS),
            ("session failed", |s| _ = s.add_pull(9, CopilotFailed), TRIES_AGAIN),
            ("no changes", |s| s.add_pull(9, CopilotFinished).facts.summary.changed_file_count = 0, TRIES_AGAIN),
            ("closed by Copilot", |s| close(s, true), TRIES_AGAIN),
            ("closed by a person", |s| close(s, false), pauses(PauseCause::PullClosed)),
            ("unpaused", |s| s.history = issue_history(&[copilot_assigned(0), unlabeled(1, PAUSED)]), TRIES_AGAIN),
            ("unlinked, ours", |s| s.stray = Some(Stray::Ours(PR)), (State::Working, Some(Step::Adopt(PR)))),
            ("unlinked, anyone's", |s| s.stray = Some(Stray::Anyones), WAITS),
            ("unread links", |s| s.links_incomplete = true, needs(Need::TooMuchToRead)),
            ("on hold", |s| s.add_pull(9, CopilotFailed).facts.as_issue.label("hold"), needs(Need::LiftHold)),
        ];
        for (name, change, expected) in rows {
            assert_eq!(changed(assigned(), change).next(), *expected, "{name}");
        }
    }

    #[test]
    fn the_third_attempt_is_the_last_and_a_lack_of_credits_is_none() {
        let silent = "";
        for (name, answers, second, expected) in [
            ("two timed out", vec![silent; 2], TIMEOUT, TRIES_AGAIN),
            ("three timed out", vec![silent; 3], TIMEOUT, pauses(PauseCause::Timeout)),
            ("one failed start", vec![BLAMES_RULESET], 0, TRIES_AGAIN),
            ("three failed starts", vec![BLAMES_RULESET; 3], 0, pauses(PauseCause::NeverStarted)),
            ("one of three started", vec![silent, BLAMES_RULESET, BLAMES_RULESET], 0, pauses(PauseCause::Attempts)),
            ("resting", vec![silent, silent, LACKS_CREDITS], HOUR - 1, needs(PersonsTask::BuyCredits)),
            ("rested", vec![silent, silent, LACKS_CREDITS], HOUR, TRIES_AGAIN),
        ] {
            let timeline: Vec<_> =
                answers.iter().flat_map(|text| [copilot_assigned(0), said(0, "copilot", text)]).collect();
            let snapshot = Snapshot { now: at(second), history: issue_history(&timeline), ..assigned() };
            assert_eq!(snapshot.next(), expected, "{name}");
        }
    }

    #[test]
    fn a_merge_is_wrapped_up_once_even_on_a_paused_issue() {
        for (name, announced, label, step) in [
            ("just merged", vec![], "bug", Some(Step::WrapUp)),
            ("announced", vec![PR], "bug", None),
            ("our label is left", vec![PR], PAUSED, Some(Step::WrapUp)),
        ] {
            let mut snapshot = changed(finished(), |s| s.pulls[0].facts.summary.state = PullState::Merged);
            snapshot.history.announced_merges = announced;
            snapshot.issue.summary.label(label);
            assert_eq!(snapshot.next(), (State::Merged, step), "{name}");
        }
    }

    #[test]
    fn only_a_pause_for_a_timeout_lifts_itself() {
        let rows: &[(_, _, _, fn(&mut Snapshot), _)] = &[
            ("finished since", PauseCause::Timeout, -HOUR, |_| {}, Some(Step::Unpause)),
            ("finished as we paused", PauseCause::Timeout, 2 * MINUTE, |_| {}, Some(Step::Unpause)),
            ("a later label is a person's", PauseCause::Timeout, 2 * MINUTE + 1, |_| {}, None),
            ("nothing has turned up", PauseCause::Timeout, -HOUR, |s| s.pulls.clear(), None),
            ("rules block it too", PauseCause::Timeout, -HOUR, |s| s.issue.summary.label(RULESET), None),
            ("another cause", PauseCause::Attempts, -HOUR, |_| {}, None),
        ];
        for (name, cause, second, change, step) in rows {
            let comment = said(*second, "me", Marker::Pipeline(Mark::Paused { cause: *cause }));
            let mut snapshot = Snapshot { history: issue_history(&[comment, labeled(*second, PAUSED)]), ..finished() };
            snapshot.issue.summary.label(PAUSED);
            let next = changed(snapshot, change).next();
            assert_eq!((next.0, &next.1), (State::Paused, step), "{name}");
        }
    }
}
