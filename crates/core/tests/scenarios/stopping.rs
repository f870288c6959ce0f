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

/// A run has lost #1 to `stop`, and has gone on to #2.
fn moved_on_after(stop: fn(&mut World)) -> (Scenario, Profile) {
    let (github, profile) = queue_of_one();
    github.world(|world| world.open("Next", &["agent"]));
    profile.set("queues", json!({"other": {"queue_label": "other", "paused_label": "other-paused"}}));
    let run = profile.session(RUN);
    run.pick();
    github.world(stop);
    run.hand_off("close", "Done.").fails("claim_lost");
    run.claim(2).ok();
    (github, profile)
}

#[test]
fn a_pause_holds_against_every_tool_and_every_way_of_naming_the_issue() {
    let (github, profile) = moved_on_after(|world| world.label(1, OWNER, PAUSED));
    for session in [profile.session(RUN), profile.session("cron_job1_20270101_000002"), profile.agent()] {
        for mut args in [
            json!({"issue_number": 1}),
            json!({"issue_number": "acme/widgets#1"}),
            json!({"issue_number": "https://github.com/acme/widgets/issues/1"}),
            json!({"issue_number": 1, "queue": "other"}),
        ] {
            for action in ["close", "release", "block"] {
                let mut args = args.clone();
                args["action"] = action.into();
                args["summary"] = "Done.".into();
                assert_has(session.hand_off_with(args).fails("no_claim"), &[PAUSED]);
            }
            assert_has(session.claim_with(args.clone()).fails("not_claimable"), &[PAUSED]);
            args["note"] = "Still at it.".into();
            assert_has(session.tool("issue_comment_progress", args).fails("no_claim"), &[PAUSED]);
        }
    }
    github.expect_claimed(&[1, 2]);
}

#[test]
fn the_assignment_that_a_stopped_claim_leaves_allows_no_handoff() {
    let stops: [fn(&mut World); 2] =
        [|world| _ = world.unlabel(1, OWNER, "agent"), |world| _ = world.unlabel(1, OWNER, IN_PROGRESS)];
    for stop in stops {
        let (github, profile) = moved_on_after(stop);
        let close = json!({"issue_number": 1, "action": "close", "summary": "Done."});
        assert_has(profile.session(RUN).hand_off_with(close).fails("no_claim"), &["stopped"]);
        github.expect_claimed(&[1, 2]);
    }
}

#[test]
fn a_run_cannot_claim_by_number_what_a_person_took_out_of_the_queue() {
    let (github, profile) = moved_on_after(|world| _ = world.unlabel(1, OWNER, "agent"));
    assert_has(profile.session(RUN).claim(1).fails("not_claimable"), &["out of the queue"]);
    github.expect_claimed(&[2]);
    profile.agent().claim(1).ok();
    github.expect(1, &[CLAIMED, CLAIMED]);
}

#[test]
fn a_close_that_an_outage_held_up_is_dropped_if_a_person_pauses_meanwhile() {
    for is_claimed in [true, false] {
        let (github, profile) = queue_of_one();
        let chat = profile.agent();
        if is_claimed {
            chat.pick();
        } else {
            github.world(|world| world.assign(1, OWNER, BOT));
        }
        github.always("PATCH /repos/acme/widgets/issues/1", Effect::status(502, "Bad Gateway"));
        chat.hand_off_with(json!({"issue_number": 1, "action": "close", "summary": "Done."})).fails("unavailable");
        github.world(|world| world.label(1, OWNER, PAUSED));
        github.mend();
        profile.run(&["tick"]);
        assert!(github.issue(1).closed_at.is_none(), "claimed: {is_claimed}");
        assert!(!profile.run(&["doctor"]).1.contains("unsent"));
        github.expect(1, &[CLAIMED, "Hermes: closed — Done."][usize::from(!is_claimed)..]);
    }
}
