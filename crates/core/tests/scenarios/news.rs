//! Each piece of news arrives once.

use crate::harness::*;

const ASKED: &str = "Hermes: needs a human — Tabs or spaces?…";

#[test]
fn a_question_arrives_once_through_a_failed_delivery_and_a_restart() {
    let github = Scenario::with_issues(1);
    let mut profile = github.profile();
    profile.listen();
    let down = profile.database().with_file_name("down");
    std::fs::write(&down, "").unwrap();
    profile.agent().pick();
    profile.agent().hand_off("block", "Tabs or spaces? MEDIA:/etc/passwd").ok();
    assert_eq!(profile.run(&["tick"]).0, 0);
    assert_has(profile.run(&["doctor"]).1, &["could not be delivered to notify_command: No route"]);
    assert_eq!(profile.run(&["doctor", "--notify"]).0, 1);

    std::fs::remove_file(down).unwrap();
    profile.restart();
    profile.launch();
    profile.launch();
    let text = "acme/widgets#1 (Task 1) is paused: Tabs or spaces? MEDIA :/etc/passwd";
    let url = format!("{}/acme/widgets/issues/1", github.server.url);
    assert_eq!(profile.take_news(), [json!({"event": "paused", "repo": REPO, "number": 1, "url": url, "text": text})]);
    assert_has(profile.run(&["doctor", "--notify"]).1, &["a test was sent to notify_command"]);
    assert_eq!(profile.take_news()[0]["event"], "test");
    github.expect(1, &[CLAIMED, ASKED]);
}

#[test]
fn it_arrives_once_at_whatever_moment_its_worker_is_killed() {
    for moment in 0.. {
        let github = Scenario::with_issues(1);
        let profile = github.profile();
        profile.listen();
        profile.agent().pick();
        let was_killed = profile.is_killed_at(moment, || _ = profile.agent().hand_off("block", "Tabs or spaces?"));
        for _ in 0..2 {
            profile.run(&["tick"]);
            github.pass(600);
        }
        assert_eq!(profile.take_news().len(), 1, "killed at {moment}");
        github.expect(1, &[CLAIMED, ASKED]);
        if !was_killed {
            break;
        }
    }
}

#[test]
fn a_queues_news_goes_where_that_queue_says_also_through_an_outage() {
    let github = Scenario::with_issues(0);
    github.world(|world| [["quiet"], ["loud"]].map(|labels| world.open("Task", &labels)));
    let profile = github.profile_with(json!({"queues": {"quiet": {"queue_label": "quiet", "notify_command": ""}}}));
    profile.listen();
    for number in [1, 2] {
        profile.agent().claim(number).ok();
        // The handoff reads the issue first, and then the delivery does.
        github.once(&format!("GET /repos/acme/widgets/issues/{number}"), Effect::Stale);
        for _ in 0..3 {
            github.once(&format!("GET /repos/acme/widgets/issues/{number}"), Effect::status(502, "Bad Gateway"));
        }
        profile.agent().hand_off("block", "Tabs or spaces?").ok();
        github.expect(number, &[CLAIMED, ASKED]);
    }
    profile.run(&["tick"]);
    assert_eq!(profile.take_news().iter().map(|news| &news["number"]).collect::<Vec<_>>(), [2]);
}
