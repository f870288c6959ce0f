//! In the same stories, commands and tools give the answers that the release gave.

use crate::comparison::assert_compatible;
use crate::{runner_stories, session_stories};

/// The runner's stories take real time.
const BY_THE_CLOCK: [&str; 6] = ["since", "until", "started_at", "active_at", "poll_due_at", "held_seconds"];

#[test]
fn those_of_sessions_and_copilot_are_compatible() {
    let old = serde_json::from_str(include_str!("fixtures/session-answers.json")).unwrap();
    assert_compatible(&old, &session_stories::tell_all().answers.into(), &[]);
}

#[test]
fn those_of_the_runner_are_compatible() {
    let old = serde_json::from_str(include_str!("fixtures/runner-answers.json")).unwrap();
    assert_compatible(&old, &runner_stories::answers(), &BY_THE_CLOCK);
}
