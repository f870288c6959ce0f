//! A person's stop holds for an agent that has no claim on the issue, whichever tool it calls.

use crate::error::{Code, Error, Result};
use crate::lease::discussion::Thread;
use crate::model::{Caller, Issue, IssueKey, Label, LeaseState, Repo};
use crate::settings::{Queue, Settings};

/// The label that pauses an open issue. Every queue of the repository counts, since a caller may name any of them.
pub fn pause_on<'a>(settings: &'a Settings, repo: &Repo, issue: &Issue) -> Option<&'a Label> {
    let mut labels = settings.queues_of(repo).map(|queue| &queue.paused_label);
    labels.find(|label| issue.is_open && issue.has_label(label))
}

/// For a note or a handoff that no claim is behind. A person at the command line may write to a paused issue.
pub fn check_not_paused(settings: &Settings, caller: &Caller, key: &IssueKey, issue: &Issue) -> Result<()> {
    match pause_on(settings, &key.repo, issue) {
        Some(label) if *caller != Caller::Person => {
            Err(left_alone(format!("{key} is paused until a person removes `{label}`")))
        }
        _ => Ok(()),
    }
}

/// For a handoff that no claim is behind. A claim that a person stops leaves its worker assigned, and that
/// assignment gives no right to the issue.
pub fn check_not_stopped(settings: &Settings, caller: &Caller, thread: &Thread) -> Result<()> {
    check_not_paused(settings, caller, &thread.key, &thread.issue)?;
    let was_stopped = matches!(state_of_last_claim(thread), Some(LeaseState::Stopped | LeaseState::Lost));
    if was_stopped && thread.issue.is_open && *caller != Caller::Person {
        return Err(left_alone(format!("a person stopped the last claim on {}", thread.key)));
    }
    Ok(())
}

/// Whether a person stopped the last claim, and the issue is not in its queue now.
pub fn was_taken_out_of(queue: &Queue, thread: &Thread) -> bool {
    state_of_last_claim(thread) == Some(LeaseState::Stopped) && !thread.issue.has_all_labels(&queue.filter.labels)
}

fn state_of_last_claim(thread: &Thread) -> Option<LeaseState> {
    thread.discussion.leases.leader().map(|lease| lease.marker.state)
}

fn left_alone(problem: String) -> Error {
    Error::new(Code::NoClaim, problem)
        .hint("Nothing was changed. Leave this issue alone, unless issue_claim gives it to you.")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::*;

    #[test]
    fn a_stop_binds_agents_while_the_issue_is_open() {
        use LeaseState::{Held, Lost, Released, Stopped};
        let settings = settings(json!({"queues": {"docs": {"paused_label": "docs-paused"}}}));
        for (name, label, last_claim, is_open, caller, is_allowed) in [
            ("handed off", "bug", Released, true, caller("chat"), true),
            ("never ended", "bug", Held, true, caller("chat"), true),
            ("paused", PAUSED, Released, true, caller("chat"), false),
            ("paused in another queue", "docs-paused", Released, true, caller("chat"), false),
            ("taken out of the queue", "bug", Stopped, true, caller(RUN), false),
            ("its in-progress label was removed", "bug", Lost, true, caller(RUN), false),
            ("closed since", PAUSED, Stopped, false, caller("chat"), true),
            ("a person asks", PAUSED, Stopped, true, Caller::Person, true),
        ] {
            let mut thread = thread(&["me"], vec![claim_comment(1, "me", last_claim)]);
            thread.issue.summary.label(label);
            thread.issue.summary.is_open = is_open;
            assert_eq!(check_not_stopped(&settings, &caller, &thread).is_ok(), is_allowed, "{name}");
        }
    }
}
