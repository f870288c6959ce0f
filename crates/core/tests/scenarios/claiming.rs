//! `issue_claim`: what it picks, what it refuses, and what it writes.

use crate::harness::*;

#[test]
fn a_claim_labels_assigns_and_comments_once() {
    let github = Scenario::with_issues(2);
    let profile = github.profile();
    let mut claimed = profile.agent().claim_with(json!({}));
    assert_eq!(claimed["brief"].take()["author"], OWNER);
    let expected = json!({
        "ok": true, "repo": REPO, "issue_number": 1, "title": "Task 1",
        "url": "https://github.example/acme/widgets/issues/1", "state": "claimed", "deduped": false, "assignee": BOT,
        "assignee_warning": null, "in_progress_label": IN_PROGRESS, "brief": null,
    });
    assert_eq!(claimed, expected);
    assert_eq!((github.issue(1).labels, github.issue(1).assignees), (vec![IN_PROGRESS.into()], vec![BOT.into()]));

    let again = github.traffic(|| {
        for args in [json!({}), json!({"issue_number": 1})] {
            let repeated = profile.agent().claim_with(args).ok();
            assert_eq!((&repeated["issue_number"], &repeated["deduped"]), (&json!(1), &json!(true)));
        }
    });
    assert!(again.writes.is_empty(), "{again:?}");
    github.expect_claimed(&[1]);
}

#[test]
fn auto_pick_follows_next_links_past_pages_of_pull_requests_and_taken_issues() {
    let github = Scenario::with_issues(0);
    let free = github.world(|world| {
        world.lean = true;
        let taken = world.open("taken", &[IN_PROGRESS]);
        (0..120).for_each(|_| _ = world.open_pull(OWNER, taken, Link::None));
        // Deeper than page numbers alone may go.
        for _ in 0..10_000 {
            let number = world.open("theirs", &[]);
            world.assign(number, OWNER, "alice");
        }
        world.open("free", &[])
    });
    assert_eq!(github.profile().agent().pick(), free);
    github.expect_claimed(&[free]);
}

#[test]
fn an_issue_behind_a_full_and_unchanged_page_is_found() {
    let github = Scenario::with_issues(0);
    github.world(|world| (0..100).for_each(|_| _ = world.open("taken", &[IN_PROGRESS])));
    let profile = github.profile();
    let look = || drop(profile.agent().claim_with(json!({})).fails("queue_empty"));
    look();
    assert_eq!(github.traffic(look).quota, 0);
    github.world(|world| world.open("new", &[]));
    assert_eq!(profile.agent().pick(), 101);
    github.expect_claimed(&[101]);
}

#[test]
fn an_empty_queue_says_what_was_skipped() {
    let github = Scenario::with_issues(4);
    github.world(|world| {
        world.label(1, OWNER, IN_PROGRESS);
        world.label(2, OWNER, IN_PROGRESS);
        world.assign(3, OWNER, "alice");
        world.label(4, OWNER, PAUSED);
        world.open_pull(OWNER, 1, Link::None);
    });
    let refusal = github.profile().agent().claim_with(json!({})).fails("queue_empty");
    assert_has(refusal, &["1 assigned, 2 in progress, 1 paused, 1 pull request"]);
}

#[test]
fn arguments_filter_before_settings_do() {
    let github = Scenario::with_issues(1);
    github.world(|world| {
        world.open("one label", &["Agent"]);
        let ours = world.open("both, and ours", &["Agent", "area/ui: 🐛 a+b"]);
        world.assign(ours, OWNER, BOT);
        world.open("both", &["Agent", "area/ui: 🐛 a+b"]);
        world.open("docs", &["docs, api"]);
    });
    let profile = github.profile_with(json!({"queue_label": "agent, area/UI: 🐛 a+b", "queue_assignee": "none"}));
    assert_eq!(profile.session("a").pick(), 4);
    assert_eq!(profile.session("b").claim_with(json!({"assignee": "@Hermes-Bot"}))["issue_number"], 3);
    assert_eq!(profile.session("c").claim_with(json!({"label": ["docs, api"]}))["issue_number"], 5);
    github.expect_claimed(&[3, 4, 5]);
}

#[test]
fn a_label_in_another_case_is_the_same_label() {
    let github = Scenario::with_issues(2);
    github.world(|world| world.repo().labels.push("In-Progress".into()));
    let profile = github.profile();
    assert_eq!([profile.session("a").pick(), github.profile().agent().pick()], [1, 2]);
    assert_eq!(github.issue(1).labels, ["In-Progress"]);
    profile.session("a").hand_off("release", "x").ok();
    assert!(github.issue(1).labels.is_empty());
    github.expect(1, &[CLAIMED, "Hermes: released…"]);
    github.expect_claimed(&[2]);
}

#[test]
fn a_stale_list_only_nominates() {
    let github = Scenario::with_issues(2);
    let profile = github.profile();
    profile.run(&["tick"]);
    github.world(|world| world.close(1, OWNER));
    github.once("GET /issues", Effect::Stale);
    assert_eq!(profile.agent().pick(), 2);
    github.expect_claimed(&[2]);
}

#[test]
fn a_claim_by_number_is_refused_for_what_is_not_free() {
    let github = Scenario::with_issues(6);
    github.world(|world| {
        world.close(1, OWNER);
        world.label(2, OWNER, PAUSED);
        world.label(3, OWNER, IN_PROGRESS);
        world.assign(4, OWNER, "alice");
        world.issue(5).deleted = true;
        world.issue(6).transferred_to = Some(("acme/other".into(), 1));
        world.open_pull(OWNER, 1, Link::None);
    });
    let profile = github.profile();
    let refusals = [
        (1, "not_claimable", "closed"),
        (2, "not_claimable", "paused"),
        (3, "not_claimable", "in progress"),
        (4, "not_claimable", "assigned to alice"),
        (5, "gone", "deleted"),
        (6, "gone", "transferred"),
        (7, "not_claimable", "pull request"),
        (99, "not_found", "404"),
    ];
    let traffic = github.traffic(|| {
        refusals.iter().for_each(|(number, code, why)| assert_has(profile.agent().claim(*number).fails(code), &[why]))
    });
    assert!(traffic.writes.is_empty());
}

#[test]
fn an_issue_transferred_under_the_same_number_is_not_written_to() {
    let github = Scenario::with_issues(1);
    github.world(|world| {
        world.issue(1).transferred_to = Some(("acme/other".into(), 1));
        world.current = world.add_repo("acme/other");
        world.open("moved", &[]);
    });
    github.profile().agent().claim(1).fails("gone");
}

#[test]
fn an_issue_may_be_named_in_any_usual_way_but_only_in_this_repository() {
    let github = Scenario::with_issues(2);
    let profile = github.profile();
    for named in [
        json!(2),
        json!(2.0),
        json!("2"),
        json!("#2"),
        json!("Acme/Widgets#2"),
        json!("https://github.com/acme/widgets/issues/2"),
    ] {
        assert_eq!(
            profile.agent().claim_with(json!({"issue_number": named, "label": "", "queue": null}))["issue_number"],
            2
        );
    }
    for named in [json!("acme/other#1"), json!(0), json!(1.5), json!(true), json!([1])] {
        profile.agent().claim_with(json!({"issue_number": named})).fails("invalid_argument");
    }
    github.expect_claimed(&[2]);
}

#[test]
fn an_unknown_argument_claims_nothing() {
    let github = Scenario::with_issues(5);
    let traffic = github.traffic(|| {
        assert_has(
            github.profile().agent().claim_with(json!({"number": 5})).fails("invalid_argument"),
            &["Did you mean `issue_number`"],
        )
    });
    assert_eq!(traffic.requests, 0);
}

#[test]
fn an_assignment_that_github_drops_is_a_warning() {
    let github = Scenario::with_issues(1);
    github.world(|world| world.denied.push(format!("assign {BOT}")));
    let claimed = github.profile().agent().claim(1).ok();
    assert!(claimed["assignee"].is_null());
    assert_has(claimed["assignee_warning"].as_str().unwrap(), &["did not assign hermes-bot"]);
    github.expect_claimed(&[1]);
}

#[test]
fn a_claim_moves_only_from_a_session_that_is_over_idle_or_overruled() {
    let github = Scenario::with_issues(1);
    let profile = github.profile();
    profile.session("a").claim(1).ok();
    assert_has(profile.session("b").claim(1).fails("claim_held"), &["take_over"]);
    profile.session("a").hook("on_session_finalize", json!({}));
    assert_eq!(profile.session("b").claim(1)["deduped"], true);

    github.pass(599);
    profile.session("c").claim(1).fails("claim_held");
    github.pass(1);
    profile.session("c").claim(1).ok();

    profile.session("cron_j1_20270101_000000").claim_with(json!({"issue_number": 1, "take_over": "yes"})).ok();
    profile.session("cron_j2_20270101_000300").claim(1).fails("claim_held");
    profile.session("cron_j1_20270101_000300").claim(1).ok();

    assert_has(profile.session("c").note("still here").fails("claim_lost"), &["another session"]);
    github.expect_claimed(&[1]);
}

#[test]
fn priorities_come_before_age_and_blocked_issues_wait() {
    let github = Scenario::with_issues(1);
    github.world(|world| {
        [["p1"], ["P0"], ["p0"], ["p0"]].iter().for_each(|labels| _ = world.open("task", labels));
        world.issue(3).blocked_by = vec![1];
        world.issue(4).sub_issues = vec![2];
    });
    let profile = github.profile_with(json!({"priority_labels": "p0, p1"}));
    let order = [5, 2, 4, 1, 3];
    for number in order {
        assert_eq!(profile.agent().pick(), number);
        profile.agent().hand_off("close", "done").ok();
        github.expect(number, &[CLAIMED, "Hermes: closed…"]);
    }
}

#[test]
fn an_issue_belongs_to_the_first_named_queue_that_it_matches() {
    let github = Scenario::with_issues(0);
    let other = github.world(|world| {
        [&["docs", "bug"][..], &["bug"], &[]].iter().for_each(|labels| _ = world.open("task", labels));
        let other = world.add_repo("acme/other");
        world.current = other;
        world.open("elsewhere", &[]);
        world.current = 0;
        other
    });
    let queues = json!({
        "docs": {"queue_label": "docs", "in_progress_label": "writing"}, "bugs": {"queue_label": "bug"},
        "other": {"repo": "acme/other"},
    });
    let profile = github.profile_with(json!({"queues": queues}));
    assert_eq!(profile.session("a").pick(), 3);
    assert_eq!(profile.session("b").claim_with(json!({"queue": "Bugs"}))["issue_number"], 2);
    assert_eq!(profile.session("c").claim(1)["in_progress_label"], "writing");
    assert_eq!(profile.session("d").claim_with(json!({"queue": "other"}))["repo"], "acme/other");
    profile.session("d").tool("issue_comment_progress", json!({"note": "here", "issue_number": 1})).ok();
    assert_has(
        profile.session("e").claim_with(json!({"queue": "nope"})).fails("invalid_argument"),
        &["docs, bugs, other, default"],
    );
    github.expect_claimed(&[1, 2, 3]);
    github.world(|world| world.current = other);
    github.expect(1, &[CLAIMED, "Hermes: here"]);
}

#[test]
fn a_warm_claim_note_and_close_stay_within_their_quota_on_one_connection() {
    let github = Scenario::with_issues(250);
    let profile = github.profile();
    let agent = profile.agent();
    let work = || {
        [
            github.traffic(|| _ = agent.pick()),
            github.traffic(|| drop(agent.note("n").ok())),
            github.traffic(|| drop(agent.hand_off("close", "c").ok())),
        ]
    };
    work();
    assert_eq!(work().map(|traffic| traffic.quota), [8, 1, 6]);
    assert_eq!(github.server.connections(), 1);
    [1, 2].into_iter().for_each(|number| github.expect(number, &[CLAIMED, "Hermes: n", "Hermes: closed…"]));
}

#[test]
fn queue_assignee_as_a_login_takes_only_that_users_issues() {
    let github = Scenario::with_issues(2);
    github.world(|world| world.assign(2, OWNER, BOT));
    let profile = github.profile_with(json!({"queue_assignee": "@Hermes-Bot"}));
    assert_eq!(profile.agent().pick(), 2);
    profile.session("b").claim_with(json!({})).fails("queue_empty");
    github.expect_claimed(&[2]);
}
