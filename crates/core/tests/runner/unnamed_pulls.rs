//! Pull requests that no comment on the issue names, since their runner died right after opening them.

use crate::rig::*;

on_each_forge!(a_redo_is_heard_on_a_pull_request_that_no_comment_names);

fn a_redo_is_heard_on_a_pull_request_that_no_comment_names(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("touch part$RUN", json!({}));
    machine.once();
    let claim = rig.see(1).comments.remove(0);
    rig.delete_comments(1);
    rig.comment(1, "hermes-bot", &claim);
    rig.say(2, "ann", "/hermes redo\nUse a warning instead.");
    assert_has(machine.once(), &["1 pull request opened"]);

    assert!(!rig.see(2).is_open);
    assert_has(rig.last_prompt(), &["Use a warning instead."]);
    assert_eq!(rig.files(BRANCH), ["part1"]);
}
