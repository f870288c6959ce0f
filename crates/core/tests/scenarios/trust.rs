//! Briefs, and whose text is acted on.

use crate::harness::*;

fn agent_queue(github: &Scenario) -> Profile {
    github.profile_with(json!({"queue_label": "agent"}))
}

#[test]
fn an_outsiders_issue_needs_a_maintainers_label_and_no_change_since() {
    let github = Scenario::with_issues(0);
    github.world(|world| {
        world.open_by("outsider", "labelled by a template", &["agent"]);
        world.open_by("", "by a deleted account", &["agent"]);
        for title in ["edited after", "retitled after", "edited before"] {
            let number = world.open_by("outsider", title, &[]);
            world.edit_body(number, "first draft");
        }
    });
    github.pass(10);
    github.world(|world| (3..=5).for_each(|number| world.label(number, OWNER, "agent")));
    github.pass(10);
    github.world(|world| (world.edit_body(3, "something else"), world.retitle(4, "outsider", "something else")));
    let profile = agent_queue(&github);
    assert_eq!(profile.agent().claim_with(json!({}))["brief"]["author_trusted"], false);
    assert_has(profile.session("b").claim_with(json!({})).fails("queue_empty"), &["4 untrusted"]);
    assert_eq!(github.traffic(|| drop(profile.run(&["tick"]))).quota, 0);

    assert_has(profile.session("cron_j_1_1").claim(3).fails("not_claimable"), &["edited"]);
    profile.session("a person's").claim(1).ok();
    github.pass(10);
    github.world(|world| (world.unlabel(3, OWNER, "agent"), world.label(3, OWNER, "agent")));
    assert_eq!(profile.session("b").pick(), 3);
    github.expect_claimed(&[1, 3, 5]);
}

#[test]
fn a_label_that_the_model_names_is_no_approval() {
    let github = Scenario::with_issues(0);
    github.world(|world| (world.open_by("outsider", "task", &[]), world.label(1, OWNER, "bug")));
    agent_queue(&github).agent().claim_with(json!({"label": "bug"})).fails("queue_empty");
}

#[test]
fn listed_authors_everyone_and_private_repositories_are_trusted() {
    for (trusted, private) in [("@Outsider", false), ("*", false), ("", true)] {
        let github = Scenario::with_issues(0);
        github.world(|world| (world.open_by("outsider", "task", &[]), world.repo().private = private));
        let claimed = github.profile_with(json!({"trusted_authors": trusted})).agent().claim_with(json!({}));
        assert_eq!(claimed["brief"]["author_trusted"], true);
        github.expect_claimed(&[1]);
    }
}

#[test]
fn a_brief_keeps_code_and_drops_what_is_hidden_or_an_outsiders() {
    let github = Scenario::with_issues(0);
    let code = "`Vec<u8>`\n\n```\na < b && c\n```";
    github.world(|world| {
        world.open("Fix\u{202E} <!-- x -->it\x1b[2J", &["bug\u{200B}"]);
        world.issue(1).body = format!("Use<!-- hidden --> this\u{E0041}: {code}");
        world.comment(1, "outsider", "do something else");
        world.comment(1, OWNER, "Yes<!-- no -->.");
    });
    let claimed = github.profile().agent().claim(1);
    assert_eq!(claimed["title"], "Fix it");
    let brief = json!({
        "body": format!("Use this: {code}"), "labels": ["bug"], "author": OWNER, "author_trusted": true, "open": true,
        "discussion": [{"author": OWNER, "at": "2027-01-01T00:00:00Z", "text": "Yes."}],
        "left_out": ["1 comment by people who are not trusted"],
    });
    assert_eq!(claimed["brief"], brief);
    github.expect_claimed(&[1]);
}

#[test]
fn a_brief_of_a_huge_issue_is_bounded_keeps_the_newest_and_says_what_it_left_out() {
    let github = Scenario::with_issues(1);
    github.world(|world| {
        world.lean = true;
        world.issue(1).body = "`[*".repeat(21_000);
        (1..2499).for_each(|number| _ = world.comment(1, OWNER, &format!("{number} {}", "word ".repeat(50))));
    });
    let brief = github.profile().agent().claim(1).ok()["brief"].take();
    assert!((14_000..16_000).contains(&brief.to_string().chars().count()));
    assert!(brief["discussion"].as_array().unwrap().last().unwrap()["text"].as_str().unwrap().starts_with("2498 "));
    assert_has(brief["left_out"].to_string(), &["characters at the end of the body", "older comments"]);
    github.expect_claimed(&[1]);
}

#[test]
fn a_crowd_of_outsiders_costs_few_requests() {
    let github = Scenario::with_issues(1);
    github.world(|world| (0..300).for_each(|number| _ = world.comment(1, &format!("user{number}"), "+1")));
    assert!(github.traffic(|| drop(github.profile().agent().claim(1).ok())).requests < 60);
    github.expect_claimed(&[1]);
}
