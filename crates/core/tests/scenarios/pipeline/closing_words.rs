//! Which issues a merge would close.

use super::*;

const SHARED: &str = "Hermes: needs a human — the pull request fixes other issues too…";

#[test]
fn only_words_that_github_reads_as_closing_hold_up_a_merge() {
    for (text, closes) in [
        ("`Fixes #123`", false),
        ("```\nFixes #123\n```", false),
        ("    Fixes #123", false),
        ("<!-- Fixes #123 -->", false),
        ("<code>Fixes #123</code>", false),
        ("> Fixes #123", false),
        ("## Fixes\n\n#123 is next", false),
        ("Fixes `#123`", false),
        ("Fixes `x` #123", false),
        ("fix #123abc, the colour", false),
        ("Fixes https://tracker.example/a/b/issues/123", false),
        ("**Fixes** #123", true),
        ("- Resolves: acme/gadgets#1", true),
        ("Closes GH-123", true),
        ("Closes <https://github.example/acme/widgets/issues/123>", true),
    ] {
        let line = Line::green(json!({}));
        line.world(|world| world.issue(2).body = format!("Fixes #1\n\n{text}"));
        assert_eq!(line.step(3), if closes { "needs_human ask_human" } else { "merging merge" }, "{text}");
        line.expect(1, &[SHARED][..usize::from(closes)]);
    }
}

#[test]
fn a_commit_message_closes_issues_too_and_so_does_a_title_that_becomes_one() {
    let in_commit: fn(&mut World) =
        |world| world.event(2, COPILOT, "committed", json!({"sha": "c".repeat(40), "message": "Tidy\n\n`Closes #7`"}));
    let in_title: fn(&mut World) = |world| world.retitle(2, COPILOT, "Fix #7");
    for (arrange, method, closes) in
        [(in_commit, "rebase", true), (in_title, "squash", true), (in_title, "rebase", false)]
    {
        let line = Line::green(json!({"merge_method": method}));
        line.world(arrange);
        line.step(3);
        assert_eq!(line.is_merged(2), !closes);
        line.expect(1, &[SHARED][..usize::from(closes)]);
    }
}

#[test]
fn a_pull_request_that_only_quotes_closing_words_is_not_the_issues_own() {
    for quoted in ["`Fixes #1`", "> Fixes #1", "<!-- Fixes #1 -->"] {
        let line = Line::scripted(json!({"max_in_flight": 2}), &[Attempt::Silent], &[]);
        line.world(|world| (world.open("Other", &["Jeeves"]), world.script_copilot(2, &[Attempt::ForgetsToLink], &[])));
        line.steps(&[(0, "queued assign, queued assign")]);
        line.pass(600);
        line.world(|world| world.issue(3).body = quoted.into());
        line.steps(&[(3, "working, working")]);
    }
}

#[test]
fn a_former_name_of_the_repository_is_not_another_repository() {
    for (setting, body, merges) in [
        (REPO, "Fixes acme/widgets#1", true),
        (REPO, "Fixes newco/gadgets#1", true),
        ("newco/gadgets", "Fixes Acme/Widgets#1", true),
        ("newco/gadgets", "Fixes #1, fixes acme/widgets#7", false),
        ("newco/gadgets", "Fixes #1, fixes acme/site#1", false),
    ] {
        let mut line = Line::green(json!({}));
        line.world(|world| {
            world.add_repo("acme/site");
            world.rename_repo("newco/gadgets");
            world.issue(2).body = body.into();
        });
        line.settings["repo"] = setting.into();
        line.step(3);
        assert_eq!(line.is_merged(2), merges, "{body}, with the setting {setting}");
        line.expect(1, &[SHARED][..usize::from(!merges)]);
    }
}
