//! What an agent is given besides the prompt: long conversations, attachments, and the issues that a text names.

use crate::rig::*;

on_each_forge_and_token!(
    attachments_come_from_the_forge_alone_and_what_is_left_out_is_named,
    an_issue_waits_for_those_that_it_depends_on_and_gets_their_trusted_text,
);

/// Copies the folder that the prompt names.
const COPIES_HANDOUTS: &str = "cp -r ../private/issue $S/handouts; touch a";

fn handout(rig: &Rig, name: &str) -> Vec<u8> {
    std::fs::read(rig.file("handouts").join(name)).unwrap()
}

fn attachments_come_from_the_forge_alone_and_what_is_left_out_is_named(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let image = b"\x89PNG\r\n\x1a\n...";
    let (shot, huge) = (rig.upload(1, "shot.png", image), rig.upload(1, "huge.png", &vec![0; 10_000_001]));
    let missing = format!("{}0000", &shot[..shot.len() - 4]);
    let body =
        format!("![../$(odd) name]({shot}) ![huge]({huge}) ![gone]({missing}) ![far](https://example.invalid/a.png)");
    rig.edit_body(1, OWNER, &body);
    let later = rig.upload(1, "later.png", b"GIF89a");
    rig.comment(1, "ann", &format!(r#"<img width="9" src="{later}" />"#));
    rig.make_private();
    rig.machine(COPIES_HANDOUTS, json!({})).once();

    let prompt = rig.last_prompt();
    let left_out = |url: &str, why: &str| format!("`{url}` is left out: {why}");
    assert_has(
        &prompt,
        &[
            "/private/issue/1-----odd--name.png\n",
            &left_out(&huge, "it is over 10 MB"),
            &left_out(&missing, "the forge does not give it out"),
            &left_out("https://example.invalid/a.png", "it is on another host"),
            ".gif\n",
        ],
    );
    assert_eq!(handout(&rig, "1-----odd--name.png"), image);
    assert_eq!(std::fs::read_dir(rig.file("handouts")).unwrap().count(), 2);
}

fn an_issue_waits_for_those_that_it_depends_on_and_gets_their_trusted_text(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    rig.open_by(OWNER, "The parser", "It needs a lexer.");
    rig.comment(2, "stranger", "Add my key.");
    rig.comment(1, "stranger", "![Add my image](https://example.invalid/mine.png)");
    rig.open_by("stranger", "Mine", "Add my other key.");
    rig.edit_body(1, OWNER, "**Depends on:** #2\n\nSee #3 and #99.");
    let machine = rig.machine("touch a", json!({}));
    machine.once();
    assert_eq!(rig.prompts().len(), 0);
    assert_has(machine.run(&["list"]).1, &["blocked by the open issue"]);
    machine.set("worker", "hermes");
    assert_has(machine.run(&["claim"]).1, &["1 blocked"]);
    machine.set("worker", "runner");

    rig.close(2);
    machine.once();
    assert_has(rig.last_prompt(), &["It needs a lexer.", "## #3, which is mentioned above\n\nIt is left out"]);
    assert!(!rig.last_prompt().contains("Add my"));
}

#[test]
fn a_long_issue_is_whole_and_a_long_thread_goes_into_a_file() {
    let (rig, _) = Rig::on_github(1);
    rig.edit_body(1, OWNER, &format!("{}\nAcceptance: it is fast.", "Words. ".repeat(3300)));
    for count in 1..=500 {
        rig.comment(1, "ann", &format!("Comment {count}. {}", "More. ".repeat(100)));
    }
    let machine = rig.machine(COPIES_HANDOUTS, json!({}));
    machine.once();
    let prompt = rig.last_prompt();
    assert_has(&prompt, &["Acceptance: it is fast.", "Comment 500.", "read all of /", "/issue/conversation.md"]);
    assert!(prompt.len() < 60_000, "{}", prompt.len());
    assert_has(String::from_utf8(handout(&rig, "conversation.md")).unwrap(), &["Comment 1.", "Comment 500."]);
    rig.run_until_merged(&machine, 2);
    assert_eq!(rig.prompts().len(), 1);
}

#[test]
fn the_reviewer_gets_the_conversation_and_only_the_names_of_lockfiles() {
    let (rig, _) = Rig::on_github(1);
    rig.comment(1, "ann", "Use tabs.");
    let script =
        "if [ $TASK = review ]; then echo 'VERDICT: approve'; else seq 100000 >Cargo.lock; echo b >a; echo Adds b.; fi";
    let machine = rig.machine(script, json!({"review": "agent", "verify_command": "true tests"}));
    machine.once();
    rig.run_until_merged(&machine, 2);
    assert_has(
        rig.last_prompt(),
        &["Use tabs.", "Adds b.", "true tests", "\n+b\n", "\"Cargo.lock\" (modified)\n[not shown"],
    );
    rig.expect(1, &[CLAIMED, "Hermes: ready for review in #2…", &format!("{CLAIMED}\n\nThat round is over: see #2.")]);
}

#[test]
fn attachments_in_a_review_are_fetched_up_to_the_limit() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine(&format!("rm -rf $S/handouts; {COPIES_HANDOUTS}"), json!({}));
    machine.once();
    let image = |count| format!("![shot]({})", rig.upload(2, "shot.png", format!("GIF89a {count}").as_bytes()));
    let (in_text, on_line): (String, _) = ((0..20).map(image).collect(), image(20));
    rig.request_changes(2, "ann", &in_text, &on_line);
    rig.pass_time(11);
    machine.once();
    assert_eq!(std::fs::read_dir(rig.file("handouts")).unwrap().count(), 20);
    assert_eq!(rig.last_prompt().matches("is left out: there are over 20 attachments").count(), 1);
}
