//! What gets into a brief when there is not room for everything.

use crate::harness::*;

const INSTRUCTION: &str = "Keep the old format readable.";

fn discussion(github: &Scenario, settings: Value) -> String {
    let brief = github.profile_with(settings).agent().claim(1).ok()["brief"].take();
    github.expect_claimed(&[1]);
    brief["discussion"].to_string()
}

#[test]
fn no_kind_of_noise_crowds_out_a_maintainers_words() {
    type Noise = fn(&mut World, u32);
    let strangers: Noise = |world, number| _ = world.comment(1, &format!("user{number}"), "+1");
    let cases: [(&str, Noise); 6] = [
        ("strangers", strangers),
        ("strangers, for a token that may not list the writers", |world, number| {
            world.denied = vec!["collaborators".into()];
            world.comment(1, &format!("user{number}"), "+1");
        }),
        ("wordy strangers", |world, number| _ = world.comment(1, &format!("user{number}"), &"Me too. ".repeat(50))),
        ("colleagues who agree", |world, number| {
            world.repo().private = true;
            world.comment(1, &format!("user{number}"), if number % 2 == 0 { "+1 👍" } else { "Same here" });
        }),
        ("a bot's reports", |world, number| {
            world.repo().private = true;
            world.comment(1, "coverage[bot]", &format!("Report {number}: {}", "line ".repeat(100)));
        }),
        ("an earlier agent's notes", |world, number| {
            world.repo().private = true;
            let marker = format!(r#"<!-- hermes-issue-orchestrator:v1 {{"kind":"note","id":"{number}"}} -->"#);
            world.comment(1, "robot", &format!("Hermes: step {number} {}\n\n{marker}", "word ".repeat(100)));
        }),
    ];
    for (case, noise) in cases {
        let github = Scenario::with_issues(1);
        github.world(|world| {
            world.comment(1, OWNER, INSTRUCTION);
            (0..200).for_each(|number| noise(world, number));
        });
        assert!(discussion(&github, json!({})).contains(INSTRUCTION), "{case}");
    }
}

#[test]
fn what_an_outsider_added_to_their_report_before_it_was_approved_is_in_the_brief() {
    let github = Scenario::with_issues(0);
    let edited = github.world(|world| {
        world.open_by("outsider", "It crashes", &[]);
        world.comment(1, "outsider", "The traceback");
        world.comment(1, "bystander", "By another");
        world.comment(1, "outsider", "Harmless")
    });
    github.world(|world| (world.label(1, OWNER, "agent"), world.comment(1, "outsider", "In the same second")));
    github.pass(60);
    github.world(|world| (world.edit_comment(edited, "Edited"), world.comment(1, "outsider", "Afterwards")));
    let shown =
        json!([{"author": "outsider", "at": "2027-01-01T00:00:00Z", "text": "The traceback", "trusted": false}]);
    assert_eq!(discussion(&github, json!({"queue_label": "agent"})), shown.to_string());

    let github = Scenario::with_issues(0);
    github.world(|world| (world.open_by("outsider", "It crashes", &[]), world.comment(1, "outsider", "Unapproved")));
    github.pass(60);
    github.world(|world| world.label(1, "outsider", "agent"));
    assert_eq!(discussion(&github, json!({"queue_label": "agent"})), "[]");
}

#[test]
fn a_reader_of_an_internal_repository_is_not_trusted() {
    let github = Scenario::with_issues(0);
    github.world(|world| (world.open_by("reader", "Task", &[]), world.repo().internal = true));
    assert_has(github.profile().agent().claim_with(json!({})).fails("queue_empty"), &["1 untrusted"]);
    assert_has(github.profile().run(&["doctor"]).1, &["acme/widgets, internal"]);
}
