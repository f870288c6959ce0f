//! Runs that cannot do their work, and how often the model is woken for them.

use crate::harness::*;

const RUN: &str = "cron_job1_20270101_000001";

fn scheduled(github: &Scenario) -> Profile {
    let profile = github.profile();
    assert_eq!(profile.run(&["schedule", "--all", "--workdir", "."]).0, 0);
    profile
}

fn wakes(profile: &Profile) -> bool {
    profile.launch()["output"].as_str().is_some_and(|output| output.contains("Call issue_claim"))
}

fn provider_fails(session: Session<'_>, reason: &str) {
    session.hook("api_request_error", json!({"reason": reason}));
}

#[test]
fn after_three_wakes_that_claim_nothing_a_job_sleeps_until_the_cause_may_have_changed() {
    let github = Scenario::with_issues(1);
    let profile = scheduled(&github);
    let three_wakes = || assert_eq!([(); 5].map(|()| wakes(&profile)), [true, true, true, false, false]);
    three_wakes();
    assert_has(profile.launch()["lasting"].to_string(), &["claimed nothing"]);
    assert_eq!(profile.run(&["doctor"]).0, 1);

    github.pass(24 * 3600);
    let daily_try = profile.launch();
    assert!(daily_try["output"].is_string() && daily_try["lasting"].is_object(), "it must not be told again");
    assert!(!wakes(&profile));

    profile.state().cron["setup_digest"] = "after a restart".into();
    three_wakes();
    profile.run(&["schedule"]);
    assert_eq!(profile.run(&["doctor"]).0, 0);
    three_wakes();
}

#[test]
fn a_claim_starts_the_count_again() {
    let github = Scenario::with_issues(2);
    let profile = scheduled(&github);
    assert_eq!([(); 3].map(|()| wakes(&profile)), [true; 3]);
    profile.session(RUN).pick();
    profile.session(RUN).hand_off("close", "Done.").ok();
    assert_eq!([(); 4].map(|()| wakes(&profile)), [true, true, true, false]);
    github.expect(1, &[CLAIMED, "Hermes: closed…"]);
}

#[test]
fn a_providers_outage_is_no_wake_and_githubs_brings_only_a_short_sleep() {
    let github = Scenario::with_issues(1);
    let profile = scheduled(&github);
    for _ in 0..5 {
        assert!(wakes(&profile));
        (0..3).for_each(|_| provider_fails(profile.session(RUN), "server_error"));
    }
    github.always("POST *", Effect::status(503, "down"));
    for _ in 0..3 {
        github.pass(180);
        assert!(wakes(&profile));
        profile.session(RUN).claim(1).fails("unavailable");
    }
    let asleep = profile.launch();
    assert!(asleep["output"].is_null() && asleep["lasting"].is_null());
    github.pass(15 * 60);
    assert!(wakes(&profile));
}

#[test]
fn a_run_that_the_provider_ended_is_no_attempt_unless_the_issue_caused_it() {
    for (reason, recovers, attempts) in
        [("rate_limit", false, 0), ("billing", false, 0), ("rate_limit", true, 1), ("context_overflow", false, 1)]
    {
        let github = Scenario::with_issues(1);
        let profile = scheduled(&github);
        profile.session(RUN).pick();
        provider_fails(profile.session(RUN), reason);
        if recovers {
            profile.session(RUN).spend(1, 1);
        }
        assert!(wakes(&profile));
        assert_eq!(github.issue(1).comments[0].marker()["attempts"], attempts, "{reason}");
        github.expect_claimed(&[1]);
    }
}

#[test]
fn doctor_fails_when_a_scheduled_queues_tick_would() {
    let github = Scenario::with_issues(1);
    let profile = scheduled(&github);
    github.always("GET /timeline", Effect::status(403, "Resource not accessible by personal access token"));
    assert_has(profile.run(&["doctor"]).1, &["FAIL  cron", "a tick fails"]);
}

#[test]
fn a_webhook_run_gives_no_verdict() {
    let github = Scenario::with_issues(0);
    github.world(|world| world.open("Task", &["Jeeves"]));
    let profile = github.profile_with(json!({"worker": "copilot", "queue_label": "Jeeves"}));
    profile.agent().hook("pre_llm_call", json!({"platform": "webhook"}));
    let verdict = json!({"issue_number": 1, "action": "approve", "head_sha": "abcdef0"});
    profile.agent().tool("issue_review", verdict).fails("forbidden");
}

#[test]
fn runs_that_the_provider_keeps_cutting_off_slow_down_to_one_an_hour() {
    let github = Scenario::with_issues(1);
    let profile = scheduled(&github);
    let run = |number| format!("cron_job1_20270101_{number:06}");
    for number in 0..10 {
        assert!(wakes(&profile));
        profile.session(&run(number)).pick();
        (0..3).for_each(|_| provider_fails(profile.session(&run(number)), "timeout"));
    }
    assert!(!wakes(&profile));
    github.pass(3600);
    assert!(wakes(&profile));
    profile.session(&run(10)).pick();
    profile.session(&run(10)).end_turn();
    assert!(wakes(&profile) && profile.launch()["passing"].is_null());
    github.expect(1, &[CLAIMED, "Hermes: Turn finished…"]);
}

#[test]
fn schedule_and_doctor_say_what_keeps_a_job_from_running_or_being_heard() {
    let github = Scenario::with_issues(0);
    let profile = github.profile_with(json!({"queues": {"docs": {"queue_label": "docs"}}}));
    profile.run(&["schedule", "--queue", "docs", "--workdir", ".", "--deliver", "origin"]);
    profile.state().cron_jobs[0]["reaches_nobody"] = true.into();
    assert_has(profile.run(&["doctor"]).1, &["origin reaches nobody"]);
    profile.state().cron_jobs[0]["enabled"] = false.into();
    assert_has(profile.run(&["schedule", "--queue", "docs"]).1, &["hermes cron resume job1"]);
    profile.state().cron_jobs[0]["workdir"] = "no/such/folder".into();
    assert_has(profile.run(&["schedule", "--queue", "docs"]).1, &["--workdir CHECKOUT"]);

    profile.set("queues", json!({}));
    let launched = profile.call(json!({"call": "launch", "queue": "docs"}));
    assert_has(launched["lasting"]["hint"].as_str().unwrap(), &["schedule --queue docs --remove"]);
    assert_has(profile.run(&["doctor"]).1, &["FAIL  cron         issues-docs has no queue"]);
}
