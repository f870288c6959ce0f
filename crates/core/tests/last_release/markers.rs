//! The release's markers.
//!
//! No command prints a marker as it was read. So each story must write exactly the release's markers, and it gets to
//! its end only by reading them back. A marker that gains a field here needs a test of its own that the older form
//! reads.

use crate::harness::*;
use crate::{runner_stories, session_stories};

const OF_SESSIONS: &str = include_str!("fixtures/session-markers.txt");
const OF_THE_RUNNER: &str = include_str!("fixtures/runner-markers.txt");

/// The optional fields that markers have gained. `tests/test_mixed_fleet.py` has each release read the other's.
const GAINED: [&str; 5] = ["release", "word_rounds", "handed_in", "heard", "text"];

fn fields_of(marker: &str) -> Value {
    let fields = marker.strip_prefix("<!-- hermes-issue-orchestrator:v1 ").unwrap().strip_suffix(" -->").unwrap();
    serde_json::from_str(fields).unwrap()
}

/// Nonces are random, commits and `up_to` follow the clock, and any edit of a claim is a renewal. Only their form
/// stays.
fn without_ids(marker: &str) -> Value {
    let mut fields = fields_of(marker);
    fields.as_object_mut().unwrap().retain(|key, _| !GAINED.contains(&key.as_str()));
    for key in ["nonce", "id", "sha", "from", "up_to", "renewals"] {
        if let Some(value) = fields.get_mut(key) {
            *value = value.to_string().replace(|digit: char| digit.is_ascii_hexdigit(), "0").into();
        }
    }
    fields
}

#[track_caller]
fn assert_same(old: &str, new: &[String]) {
    for (old, new) in old.lines().zip(new) {
        assert_eq!(without_ids(old), without_ids(new));
    }
    assert_eq!(old.lines().count(), new.len());
}

#[test]
fn sessions_and_copilot_write_the_same() {
    assert_same(OF_SESSIONS, &session_stories::tell_all().markers);
}

#[test]
fn the_runner_writes_the_same() {
    // A fix round now ends in its claim, so only the first handoff for review is left.
    let is_handoff = |marker: &&str| fields_of(marker)["action"] == "review";
    let later_handoffs: Vec<_> = OF_THE_RUNNER.lines().filter(is_handoff).skip(1).collect();
    let others: Vec<_> = OF_THE_RUNNER.lines().filter(|marker| !later_handoffs.contains(marker)).collect();
    // That release had no such kinds, and passes over them.
    let is_new = |marker: &String| ["evidence", "merged_alone"].iter().any(|act| fields_of(marker)["act"] == *act);
    let known: Vec<_> = runner_stories::markers().into_iter().filter(|marker| !is_new(marker)).collect();
    assert_same(&others.join("\n"), &known);
}

/// An issue whose only comment ends in `marker`, and is older than any lease.
fn issue_with(marker: &str) -> Scenario {
    let github = Scenario::with_issues(1);
    github.world(|world| world.comment(1, OWNER, &format!("Of the release.\n\n{marker}")));
    github.pass(EXPIRY);
    github
}

/// A brief leaves out only those comments whose marker it has read as one of these.
#[test]
fn each_claim_and_progress_line_is_recognised() {
    for marker in OF_SESSIONS.lines().chain(OF_THE_RUNNER.lines()) {
        let github = issue_with(marker);
        let brief = github.profile().agent().claim(1).ok()["brief"].take();
        let is_bookkeeping = matches!(fields_of(marker)["kind"].as_str(), Some("claim" | "progress"));
        assert_eq!(brief["discussion"] == json!([]), is_bookkeeping, "{marker}");
        github.expect_claimed(&[1]);
    }
}

#[test]
fn a_claims_bill_is_read_with_its_hours_and_models() {
    let marker = OF_SESSIONS.lines().find(|marker| fields_of(marker)["earlier"].is_array()).unwrap();
    let github = Scenario::with_issues(1);
    // As in the story, which paid $0.25 each half hour.
    github.pass(5 * 1800 + 2);
    github.world(|world| world.comment(1, OWNER, &format!("Of the release.\n\n{marker}")));
    let profile = github.profile();

    let usage = profile.run_json(&["usage", "--fleet"]);
    assert_eq!(usage["tokens"], json!({"in": 507, "out": 53}));
    assert_eq!(usage["priced_cost"], 1.25);
    assert_eq!(usage["unpriced_tokens"], 10);
    assert_eq!(profile.run_json(&["usage", "--fleet", "--since", "45m"])["priced_cost"], 0.5);
    let issue = profile.board("issue", json!({"issue": "1"})).ok();
    assert_eq!(issue["claims"][0]["models"][0]["model"], "m");
}

/// The lists are those of the release's `marker.rs`.
#[test]
fn the_fixtures_have_every_kind_and_field() {
    let markers: Vec<_> = OF_SESSIONS.lines().chain(OF_THE_RUNNER.lines()).map(fields_of).collect();
    for (key, values) in [
        ("kind", "claim note progress handoff pipeline"),
        ("state", "held released stopped beaten lost"),
        ("action", "close release reassign review block"),
        ("act", "adopted asked paused merged fix_asked branch_updated review_wanted verdict superseded"),
        ("act", "opened answered fails_with_base"),
        ("verdict", "approve request_changes"),
        ("cause", "timeout attempts never_started pull_closed fix_rounds merge_rules"),
    ] {
        for value in values.split(' ') {
            assert!(markers.iter().any(|marker| marker[key] == value), "no marker has {key}: {value}");
        }
    }
    for optional in ["assigned_before", "used", "earlier", "models", "pr", "up_to"] {
        assert!(markers.iter().any(|marker| !marker[optional].is_null()), "no marker has {optional}");
    }
}
