//! The branches and the workspaces that a runner of release 1 has left. Its commits have no stamp.

use crate::rig::*;

/// Commits the person's clone as that runner did, and pushes it.
fn push_as_release_1(rig: &Rig, subject: &str, branch: &str) {
    let identity = ["AUTHOR", "COMMITTER"].map(|role| {
        format!(
            "GIT_{role}_NAME={BOT} GIT_{role}_EMAIL={BOT}@users.noreply.127.0.0.1 GIT_{role}_DATE='@1700000000 +0000'"
        )
    });
    rig.git(&format!("add -A; {} git commit -qm '{subject}'", identity.join(" ")));
    rig.git(&format!("push -q origin HEAD:refs/heads/{branch}"));
}

#[test]
fn its_saved_work_and_its_draft_are_carried_on() {
    let (rig, _) = Rig::on_github(1);
    rig.sh("touch saved");
    push_as_release_1(&rig, "Unfinished: Task 1", BRANCH);
    rig.sh("touch drafted");
    push_as_release_1(&rig, "Unfinished: Task 1", "agent/issue-1-draft");
    rig.commit("main", "touch newer");
    let machine = rig.machine("touch rest", json!({"merge_method": "merge"}));
    machine.once();
    rig.run_until_merged(&machine, 2);
    assert_eq!(rig.files("main"), ["drafted", "newer", "rest", "saved"]);
    assert!(!rig.git("log --format=%s origin/main").contains("Unfinished"));
}

#[test]
fn its_branch_brings_back_nothing_that_was_purged() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", "echo names >customers.csv");
    rig.sh("touch saved");
    push_as_release_1(&rig, "Unfinished: Task 1", BRANCH);
    rig.git("push -qf origin origin/main~:refs/heads/main");
    assert_has(rig.machine("touch rest", json!({})).once(), &["0 pull requests opened", "1 paused"]);
    assert_has(rig.last_posted(1), &["commits that its base does not have"]);
}

#[test]
fn its_leftover_workspace_is_saved() {
    let (rig, _) = Rig::on_github(1);
    rig.label(1, PAUSED);
    rig.sh("touch saved");
    push_as_release_1(&rig, "Unfinished: Task 1", BRANCH);
    let machine = rig.machine("", json!({}));
    machine.once();

    let [head, tree, idle_tree] =
        ["HEAD", "HEAD^{tree}", "origin/main^{tree}"].map(|name| rig.git(&format!("rev-parse {name}")));
    let start = json!({
        "branch": BRANCH, "branch_head": head, "parents": [head], "draft": null, "commit": head, "tree": tree,
        "conflicts": [], "idle_tree": idle_tree,
    });
    let note = json!({"issue": 1, "title": "Task 1", "has_pull": false, "start": start, "frozen": null});
    let folder = machine.mirror().with_file_name("w0123456789ab");
    rig.sh(&format!(
        r#"mkdir "{0}"; cd "{0}"; git clone -q -b {BRANCH} ../mirror.git work; cp work/.git/index .; echo '{note}' >note.json
        cd work; touch by-agent by-setup; printf 'Some((0, 1, 2)) by-setup\0' >../left-by-setup"#,
        folder.display()
    ));
    machine.once();
    assert_eq!((rig.files(BRANCH), machine.workspaces()), (vec!["by-agent".into(), "saved".into()], 0));
}
