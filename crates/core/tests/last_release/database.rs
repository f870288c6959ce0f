//! The database of a runner of the release, as it was in [`runner_stories::with_work_under_way`].

use crate::comparison::assert_compatible;
use crate::rig::*;
use crate::{runner_stories, under_way};

fn left_by_the_release() -> (Rig, Machine) {
    let forge = serde_json::from_str(include_str!("fixtures/under-way-forge.json")).unwrap();
    under_way::restore(include_str!("fixtures/under-way.sql"), &forge)
}

/// What the release itself shows of that database, by command.
fn old_views() -> Value {
    serde_json::from_str(include_str!("fixtures/under-way-answers.json")).unwrap()
}

fn news_heard(rig: &Rig) -> Vec<Value> {
    let heard = std::fs::read_to_string(rig.file("heard")).unwrap();
    heard.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn it_shows_the_same_claims_bills_journal_status_and_rests() {
    let (rig, machine) = left_by_the_release();
    let mut old = old_views();
    let mut new = under_way::views(&rig, &machine);
    // The release showed its dead runner's claim as work in progress. It now waits for a person, at the top.
    for (was_in, is_in) in [("/list/claims", "/list/queues/0/issues"), ("/report/working", "/report/waiting")] {
        assert_eq!(take_first(&mut old, was_in)["title"], "Task 1");
        let moved = take_first(&mut new, is_in);
        assert_eq!([&moved["title"], &moved["state"]], ["Task 1", "abandoned"]);
    }
    assert_compatible(&old, &new, &["since", "held_seconds"]);
}

fn take_first(views: &mut Value, list: &str) -> Value {
    views.pointer_mut(list).unwrap().as_array_mut().unwrap().remove(0)
}

fn journal_of_the_queue(rig: &Rig, machine: &Machine) -> Vec<Value> {
    let log = runner_stories::answer(rig, machine, "log");
    log["entries"].as_array().unwrap().iter().filter(|entry| entry["issue_number"].is_null()).cloned().collect()
}

#[test]
fn its_journal_keeps_the_entry_about_the_whole_queue() {
    let (rig, machine) = left_by_the_release();
    let entries = journal_of_the_queue(&rig, &machine);
    assert_eq!(entries.len(), 1);
    assert_eq!(entries[0]["reason"], "the agent asks to be tried later");
}

/// Only a runner that has read the stored rest can note its end.
#[test]
fn its_rest_is_remembered_and_ends_with_the_next_success() {
    let (rig, machine) = left_by_the_release();
    machine.once();
    assert_eq!(journal_of_the_queue(&rig, &machine).len(), 2);
}

#[test]
fn its_claim_is_recovered_long_before_the_lease_ends_and_the_work_goes_on() {
    let (rig, machine) = left_by_the_release();
    let summary = runner_stories::answer(&rig, &machine, "run --once");
    assert_eq!(summary["pull_requests_opened"], 2);
    assert_eq!(summary["rests"], json!([]));
    assert_eq!(rig.files("agent/issue-1"), ["done1"]);
    assert_eq!(rig.files("agent/issue-3"), ["done3"]);
    assert!(rig.is_paused(2));
    assert_eq!(runner_stories::answer(&rig, &machine, "claimed")["claims"], json!([]));
}

/// The release had not yet put the $0.25 of #1 on the forge.
#[test]
fn its_whole_bill_stays_and_reaches_the_forge() {
    let (rig, machine) = left_by_the_release();
    assert_eq!(runner_stories::answer(&rig, &machine, "usage --fleet")["priced_cost"], 0.5);
    machine.once();
    assert_eq!(runner_stories::answer(&rig, &machine, "usage")["priced_cost"], 0.75);
    assert_eq!(runner_stories::answer(&rig, &machine, "usage --fleet")["priced_cost"], 0.75);
}

#[test]
fn its_unsent_news_is_delivered_once() {
    let (rig, machine) = left_by_the_release();
    machine.once();
    machine.once();
    let news = news_heard(&rig);
    let subjects: Vec<_> = news.iter().map(|piece| json!([piece["event"], piece["number"]])).collect();
    assert_eq!(subjects, [json!(["paused", 2]), json!(["resting", null])]);
    assert_has(news[0]["text"].as_str().unwrap(), &["Tabs or spaces?"]);
    assert_has(news[1]["text"].as_str().unwrap(), &["the agent asks to be tried later"]);
}
