//! What the agent's last message does to the pull request's text, the commit and the issue.

use crate::rig::*;

on_each_forge_and_token!(
    the_title_and_the_description_are_kept_current_and_land_in_the_commit,
    what_a_person_has_edited_stays_and_without_fixes_the_issue_stays_open,
    a_part_is_merged_and_the_next_starts,
);

fn the_title_and_the_description_are_kept_current_and_land_in_the_commit(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let script = r"case $RUN in
        0) echo bad >a; printf '**TITLE:** Reject it\n\n## Summary\nRejects empty input. Fixes #7, @ann.\n';;
        1) echo good >a; echo 'Ran the formatter.';;
        2) printf -- '- Title: fix(parser): reject empty input\nThe title had no type.\n';;
        3) echo better >a; printf 'Now a warning.\nNEW DESCRIPTION:\n## Summary\nWarns of empty input.\n';;
    esac";
    let machine = rig.machine(script, json!({"verify_command": "! grep -s bad a"}));
    machine.once();
    assert_eq!(rig.see(2).title, "Reject it");
    assert_has(rig.see(2).body, &["## Summary\nRejects empty input. Fixes issue #7, @\u{200B}ann.\n\nFixes #1\n"]);
    assert_has(rig.git(&format!("log -1 --format=%B origin/{BRANCH}")), &["Reject it\n\nRejects empty input."]);

    rig.ci(2, "failure");
    assert_has(machine.once(), &["its title has just changed"]);
    assert_eq!(rig.see(2).title, "fix(parser): reject empty input");
    rig.expect(2, &["Hermes: evidence for `…", "Hermes: changed only the title — The title had no type."]);

    rig.ci(2, "pending");
    rig.say(2, "ann", "Only warn.");
    machine.once();
    assert!(rig.see(2).body.starts_with("## Summary\nWarns of empty input.\n\nFixes #1\n"), "{}", rig.see(2).body);
    rig.settle(2);
    rig.run_until_merged(&machine, 2);
    let message = rig.git("log -1 --format=%B origin/main");
    // Gitea adds a trailer of its own.
    let ours = message.split("\n\nCo-authored-by: hermes-bot").next().unwrap();
    assert_eq!(ours, "fix(parser): reject empty input (#2)\n\nWarns of empty input.");
}

fn what_a_person_has_edited_stays_and_without_fixes_the_issue_stays_open(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("echo $RUN >a; echo TITLE: Try $RUN; echo Try $RUN.", json!({}));
    machine.once();
    let edited = rig.see(2).body.replace("Fixes #1", "See #1");
    rig.edit_body(2, "ann", &edited);
    rig.retitle(2, "ann", "Mine");
    rig.say(2, "ann", "Rename it.");
    machine.once();
    assert_eq!(rig.see(2).title, "Mine");
    assert_eq!(rig.see(2).body, edited);

    rig.settle(2);
    rig.run_until_merged(&machine, 2);
    machine.once();
    assert!(rig.see(1).is_open && rig.is_paused(1));
    assert_has(rig.last_posted(1), &["no longer said that it fixes this issue", "`/hermes resume`"]);
    assert_eq!(rig.prompts().len(), 2);
    rig.say(1, "ann", "/hermes resume");
    machine.once();
    assert_has(rig.last_prompt(), &["Pull request #2 is merged"]);
}

fn a_part_is_merged_and_the_next_starts(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("touch part$RUN; echo Part $RUN.; [ $RUN = 1 ] || echo 'Partial: the docs'", json!({}));
    machine.once();
    assert_has(rig.see(2).body, &["Part 0.\n\nPart of #1. Left for later: the docs\n"]);
    rig.run_until_merged(&machine, 2);
    machine.once();
    assert!(rig.see(1).is_open);
    assert_has(rig.last_prompt(), &["Pull request #2 is merged", "Left for later: the docs"]);
    rig.run_until_merged(&machine, 3);
    eventually("the issue is closed", || !rig.see(1).is_open);
    assert_eq!(rig.files("main"), ["part0", "part1"]);
}

#[test]
fn parts_share_the_budget_and_after_eight_a_person_is_asked() {
    for (budget, parts, reason) in [(0, 8, "That makes 8 parts"), (250, 3, "the budget of 250 tokens is used up")] {
        let (rig, _) = Rig::on_github(1);
        let script = r#"touch part$RUN; echo '{"usage": {"in": 100, "out": 0}}'; echo PARTIAL: more"#;
        let machine = rig.machine(script, json!({"token_budget": budget}));
        machine.once();
        for pr in 2..2 + parts {
            rig.run_until_merged(&machine, pr);
        }
        machine.once();
        assert_has(rig.last_posted(1), &[reason]);
        assert_eq!(rig.prompts().len(), parts as usize);
    }
}

#[test]
fn an_issue_that_needs_no_change_waits_as_answered() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("echo '**No change:** it was fixed in 1.2.'", json!({}));
    machine.once();
    rig.expect(1, &[CLAIMED, "Hermes: answered — it was fixed in 1.2.…"]);
    assert_has(machine.run(&["list", "--json"]).1, &[r#""state":"answered""#]);
    assert_has(machine.board().to_string(), &["answered: it was fixed in 1.2.", "`/hermes resume`"]);
    rig.say(1, "ann", "Good to know.");
    machine.once();
    assert_eq!(rig.prompts().len(), 1);
}

#[test]
fn a_reviewer_who_objects_to_the_description_looks_again_once_that_is_mended() {
    let (rig, _) = Rig::on_github(1);
    let script = r"case $RUN in
        0) touch a; echo Adds b.;;
        1) printf 'It adds a.\nVERDICT: request_changes\n';;
        2) printf 'Right.\nNEW DESCRIPTION:\nAdds a.\n';;
        3) echo 'VERDICT: approve';;
    esac";
    let machine = rig.machine(script, json!({"review": "agent"}));
    machine.once();
    rig.run_until_merged(&machine, 2);
    assert_eq!(rig.git("log -1 --format=%b origin/main"), "Adds a.");
}

#[test]
fn what_a_bot_adds_below_the_description_stays_there_and_goes_nowhere_else() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("echo $RUN >a; echo NEW DESCRIPTION: Try $RUN.", json!({}));
    machine.once();
    rig.edit_body(2, "linter[bot]", &format!("{}\n\n## A bot's summary", rig.see(2).body));
    rig.say(2, "ann", "Rename it.");
    machine.once();
    assert!(!rig.last_prompt().contains("A bot's summary"));
    assert_has(rig.see(2).body, &["Try 1.\n\nFixes #1", " -->\n\n## A bot's summary"]);
    rig.run_until_merged(&machine, 2);
    assert_eq!(rig.git("log -1 --format=%b origin/main"), "Try 1.");
}
