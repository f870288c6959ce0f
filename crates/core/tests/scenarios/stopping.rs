//! How a person stops a worker by closing its issue, or by taking the issue out of the queue.

use crate::harness::*;

const RUN: &str = "cron_job1_20270101_000001";

fn queue_of_one() -> (Scenario, Profile) {
    let github = Scenario::with_issues(1);
    github.world(|world| world.label(1, OWNER, "agent"));
    let profile = github.profile_with(json!({"queue_label": "agent"}));
    assert_eq!(profile.run(&["schedule", "--workdir", "."]).0, 0);
    (github, profile)
}

#[test]
fn an_unattended_run_notices_each_way_of_stopping_it_within_two_minutes() {
    type Stop = fn(&mut World);
    let stops: [(&str, Stop); 4] = [
        ("it was closed", |world| world.close(1, OWNER)),
        ("a person paused it", |world| world.label(1, OWNER, PAUSED)),
        ("took it out of the queue", |world| _ = world.unlabel(1, OWNER, "agent")),
        ("removed the in-progress label", |world| _ = world.unlabel(1, OWNER, IN_PROGRESS)),
    ];
    for (reason, stop) in stops {
        for (id, platform) in [(RUN, "cron"), ("hook1", "webhook")] {
            let (github, profile) = queue_of_one();
            let run = profile.session(id);
            run.hook("pre_llm_call", json!({"platform": platform}));
            run.pick();
            github.world(stop);
            for _ in 0..4 {
                github.pass(30);
                run.spend(10, 0);
            }
            assert_has(run.notice().unwrap(), &[reason, "call no more tools"]);
            assert_has(run.stop_order().unwrap(), &[reason]);
            assert_eq!(profile.tokens_of(1), (40, 0));
            assert_ne!(github.issue(1).comments[0].marker()["state"], "held");
            github.expect_claimed(&[1]);
        }
    }
}

#[test]
fn looking_for_a_stop_costs_no_quota_and_is_tried_once_a_minute() {
    let (github, profile) = queue_of_one();
    let run = profile.session(RUN);
    run.pick();
    github.pass(60);
    run.spend(1, 0);
    let five_minutes = || {
        for _ in 0..30 {
            github.pass(10);
            run.spend(1, 0);
        }
    };
    let traffic = github.traffic(five_minutes);
    assert_eq!((traffic.requests, traffic.quota), (10, 0));
    github.always("*", Effect::status(502, "Bad Gateway"));
    assert_eq!(github.traffic(five_minutes).requests, 5);
    assert_eq!(run.stop_order(), None);
    github.expect_claimed(&[1]);
}

#[test]
fn an_issue_that_left_the_queue_between_two_runs_is_left_alone_until_it_is_put_back() {
    let (github, profile) = queue_of_one();
    profile.session(RUN).pick();
    github.world(|world| world.unlabel(1, OWNER, "agent"));
    assert_has(profile.launch()["output"].as_str().unwrap(), &["Nothing to do"]);
    assert_eq!(profile.slash("claimed"), "This profile holds no issue.");
    github.expect_claimed(&[1]);

    github.world(|world| world.label(1, OWNER, "agent"));
    assert_eq!(github.profile_of("hermes-other").agent().pick(), 1);
    github.expect(1, &[CLAIMED, CLAIMED]);
}

#[test]
fn the_queues_label_stops_no_chat_and_no_run_that_did_not_get_the_issue_by_it() {
    let (github, profile) = queue_of_one();
    github.world(|world| (world.open("Unlabelled", &[]), world.open("Renamed", &["agent"])));
    let (chat, by_number, renamed) = (profile.agent(), profile.session(RUN), profile.session("cron_job2_1_1"));
    for (session, number) in [(chat, 1), (by_number, 2), (renamed, 3)] {
        session.claim(number).ok();
    }
    github.world(|world| (world.unlabel(1, OWNER, "agent"), world.unlabel(3, OWNER, "agent")));
    github.world(|world| world.label(3, OWNER, "robot"));
    profile.set("queue_label", "robot");
    github.pass(61);
    for (session, number) in [(chat, 1), (by_number, 2), (renamed, 3)] {
        session.note("Still here.").ok();
        github.expect(number, &[CLAIMED, "Hermes: Still here."]);
    }
}

#[test]
fn a_person_can_release_a_runs_issue_that_has_left_the_queue() {
    let (github, profile) = queue_of_one();
    profile.session(RUN).pick();
    github.world(|world| world.unlabel(1, OWNER, "agent"));
    assert_eq!(profile.run(&["release", "1"]).0, 0);
    assert!(github.issue(1).labels.is_empty());
    github.expect(1, &[CLAIMED, "Hermes: released…"]);
}

#[test]
fn a_chat_is_told_that_its_issue_was_closed_and_may_still_post_its_summary() {
    let (github, profile) = queue_of_one();
    let chat = profile.agent();
    chat.pick();
    github.world(|world| world.close(1, OWNER));
    github.pass(61);
    assert_has(chat.note("Working.").fails("claim_lost"), &["it was closed"]);
    assert_eq!(github.issue(1).labels, ["agent"]);
    chat.hand_off("close", "It was merged.").ok();
    github.expect(1, &[CLAIMED, "Hermes: closed — It was merged."]);
}
