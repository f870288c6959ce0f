//! What lands is the agent's change, on today's base, and nothing else.

use crate::rig::*;

on_each_forge!(
    a_fix_round_after_the_base_has_moved_lands_by_rebase,
    a_conflict_round_lands_by_rebase,
    a_file_that_is_purged_under_an_open_pull_request_stays_gone,
    a_file_that_is_purged_under_a_running_agent_is_never_pushed,
    unfinished_commits_stay_out_of_the_bases_history,
    a_push_just_before_the_merge_is_verified_and_a_person_is_told,
    an_approval_outlives_the_update_that_a_branch_rule_asks_for,
);

/// Takes the base's last commit out of its history, and puts another in its place.
const PURGE: &str = "git checkout -qf --detach origin/main~; touch later; git add -A; git commit -qm Later
    git push -qf origin HEAD:main";

fn a_fix_round_after_the_base_has_moved_lands_by_rebase(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("echo $TASK >a", json!({"merge_method": "rebase"}));
    machine.once();
    let first_head = rig.git(&format!("rev-parse origin/{BRANCH}"));
    rig.commit("main", "touch newer");
    rig.comment(2, "ann", "Change it.");
    rig.pass_time(11);
    machine.once();
    assert_has(rig.git("ls-remote origin 'refs/hermes-issues/*'"), &[&first_head]);
    rig.run_until_merged(&machine, 2);
    assert_eq!(rig.show("main", "a"), "fix");
    assert_eq!((rig.files("main"), rig.refs()), (vec!["a".into(), "newer".into()], vec![]));
}

#[test]
fn a_person_who_rebases_the_branch_drops_no_work() {
    for (ending, settings) in [("true", json!({})), ("exit 1", json!({"max_attempts": 1}))] {
        let (rig, _) = Rig::on_github(1);
        let machine = rig.machine(&format!("touch round$RUN; {ending}"), settings);
        machine.once();
        rig.commit("main", "touch newer");
        if rig.is_paused(1) {
            rig.unlabel(1, PAUSED);
        } else {
            rig.comment(2, "ann", "One more thing.");
            rig.pass_time(11);
        }
        machine.once();
        rig.commit("main", "touch newest");
        rig.git(&format!("checkout -q --detach origin/{BRANCH}; git rebase -q origin/main"));
        assert_eq!(rig.sh("echo round*"), "round0 round1", "{ending}");
    }
}

fn a_conflict_round_lands_by_rebase(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("echo $TASK >a", json!({"merge_method": "rebase"}));
    machine.once();
    rig.commit("main", "echo theirs >a");
    rig.run_until_merged(&machine, 2);
    assert_eq!((rig.show("main", "a"), rig.prompts().len()), ("fix".into(), 2));
}

#[test]
fn commits_that_merge_as_a_whole_but_not_one_by_one_land_by_rebase() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", "echo old >shared");
    let script = "touch a; if [ $TASK = implement ]; then echo mine >shared; else echo old >shared; fi";
    let machine = rig.machine(script, json!({"merge_method": "rebase"}));
    machine.once();
    rig.ci(2, "failure");
    machine.once();
    rig.commit("main", "echo theirs >shared");
    rig.run_until_merged(&machine, 2);
    assert_eq!((rig.show("main", "shared"), rig.prompts().len()), ("theirs".into(), 2));
}

#[test]
fn a_branch_with_a_persons_commit_is_never_replaced() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("echo $TASK >a", json!({"merge_method": "rebase"}));
    machine.once();
    rig.commit(BRANCH, "touch by-ann");
    let anns = rig.git(&format!("rev-parse origin/{BRANCH}"));
    // With this conflict the branch does not rebase.
    rig.commit("main", "echo theirs >a");
    rig.comment(2, "ann", "Change it.");
    rig.pass_time(11);
    machine.once();
    rig.ci(2, "success");
    rig.review(2, "ann", true);
    assert_has(machine.once(), &["0 merged", "has a person's commits"]);
    rig.git(&format!("merge-base --is-ancestor {anns} origin/{BRANCH}"));
}

fn a_file_that_is_purged_under_an_open_pull_request_stays_gone(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    rig.commit("main", "echo names >customers.csv");
    rig.machine("touch a", json!({})).once();
    rig.sh(PURGE);
    // It has never seen the old base.
    let machine = rig.machine("touch b", json!({}));
    rig.ci(2, "success");
    machine.once();
    assert!(!rig.any_ref_has_held("customers.csv"));
    rig.run_until_merged(&machine, 2);
    assert_eq!(rig.files("main"), ["a", "later"]);
}

#[test]
fn a_base_that_is_only_wound_back_stays_so_and_a_pull_request_that_awaits_a_person_follows() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", "echo names >customers.csv");
    let machine = rig.machine("touch a", json!({"review": "human"}));
    machine.once();
    rig.ci(2, "success");
    rig.git("push -qf origin origin/main~:refs/heads/main");
    machine.once();
    rig.merge(2);
    assert_eq!(rig.files("main"), ["a"]);
}

fn a_file_that_is_purged_under_a_running_agent_is_never_pushed(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    rig.commit("main", "echo names >customers.csv");
    let machine = rig.machine(&format!("touch a; {}", as_ann(PURGE)), json!({}));
    assert_has(machine.once(), &["1 pull request opened"]);
    assert!(!rig.any_ref_has_held("customers.csv"));
    assert_eq!((rig.files(BRANCH), rig.prompts().len()), (vec!["a".into(), "later".into()], 1));
}

#[test]
fn work_that_builds_on_a_purged_file_waits_for_a_person() {
    for edit in ["echo more >>customers.csv", "cp customers.csv copy", "mv customers.csv moved"] {
        let (rig, _) = Rig::on_github(1);
        rig.commit("main", "echo names >customers.csv");
        let machine = rig.machine(&format!("touch a; {edit}; {}", as_ann(PURGE)), json!({}));
        assert_has(machine.once(), &["0 pull requests opened", "1 paused"]);
        assert_eq!((rig.refs().len(), machine.kept().len()), (0, 1), "{edit}");
    }
}

#[test]
fn a_purge_under_a_branch_with_a_persons_commit_is_left_to_a_person() {
    for persons_act in ["touch by-ann; git add -A; git commit -qm Mine", "git commit -q --amend -m Reworded"] {
        let (rig, _) = Rig::on_github(1);
        rig.commit("main", "echo names >customers.csv");
        let machine = rig.machine("touch a", json!({}));
        machine.once();
        rig.git(&format!("checkout -q --detach origin/{BRANCH}; {persons_act}; git push -qf origin HEAD:{BRANCH}"));
        rig.sh(PURGE);
        rig.ci(2, "success");
        assert_has(machine.once(), &["0 merged", "has a person's commits"]);
    }
}

#[test]
fn what_a_person_has_force_pushed_out_of_the_issues_branch_does_not_come_back() {
    let (rig, _) = Rig::on_github(1);
    let amend = format!(
        "git checkout -qf --detach origin/{BRANCH}; git rm -q leak; git commit -q --amend -m Clean
        git push -qf origin HEAD:{BRANCH}"
    );
    let script = format!("if [ $TASK = implement ]; then touch a; echo x >leak; else touch b; {}; fi", as_ann(&amend));
    let machine = rig.machine(&script, json!({}));
    machine.once();
    rig.ci(2, "failure");
    machine.once();
    assert!(!rig.any_ref_has_held("leak"));
    assert_eq!((rig.files(BRANCH), rig.prompts().len()), (vec!["a".into(), "b".into()], 2));
}

#[test]
fn an_issue_that_moves_to_another_base_brings_only_its_own_work() {
    let (rig, _) = Rig::on_github(1);
    rig.git("push -q origin origin/main:refs/heads/release");
    rig.commit("main", "touch unreleased");
    let machine = rig.machine("touch part$RUN; [ $RUN != 0 ]", json!({"max_attempts": 1}));
    machine.once();
    let old_tip = rig.git(&format!("rev-parse origin/{BRANCH}"));
    machine.set("base_branch", "release");
    rig.unlabel(1, PAUSED);
    machine.once();
    assert_has(rig.git("ls-remote origin 'refs/hermes-issues/*'"), &[&old_tip]);
    rig.run_until_merged(&machine, 2);
    assert_eq!(rig.files("release"), ["part0", "part1"]);
}

#[test]
fn an_edit_on_an_old_commit_or_another_branch_undoes_and_brings_nothing() {
    for move_away in ["checkout -q HEAD~2", "reset -q --hard HEAD~2", "reset -q HEAD~2", "checkout -q feature"] {
        let (rig, _) = Rig::on_github(1);
        rig.commit("main", "seq 9 >a");
        rig.git("push -q origin origin/main:refs/heads/feature");
        rig.commit("feature", "touch on-feature");
        rig.commit("main", "touch first");
        rig.commit("main", "touch second; seq 0 9 >a");
        rig.machine(&format!("git {move_away}; echo 10 >>a"), json!({})).once();
        assert_eq!(rig.files(BRANCH), ["a", "first", "second"], "{move_away}");
        assert_eq!(rig.show(BRANCH, "a"), rig.sh("seq 0 10"), "{move_away}");
    }
}

#[test]
fn a_fix_counts_whole_however_the_agent_rewrites_the_branch() {
    for (before, after) in [
        ("true", "git commit -qa --amend -m Better"),
        ("true", "git commit -qa --amend -m Better; git checkout -q main; git checkout -q -"),
        ("true", "git commit -qam Fix; git rebase -q --force-rebase main"),
        ("git reset -q --soft main", "true"),
        ("git reset -q --hard main", "true"),
    ] {
        let (rig, _) = Rig::on_github(1);
        let fix = format!("{before}; echo fix >a; rm -f mistake; {after}");
        let machine =
            rig.machine(&format!("if [ $RUN = 0 ]; then echo first | tee a >mistake; else {fix}; fi"), json!({}));
        machine.once();
        rig.ci(2, "failure");
        machine.once();
        assert_eq!((rig.files(BRANCH), rig.show(BRANCH, "a")), (vec!["a".into()], "fix".into()), "{fix}");
    }
}

#[test]
fn another_branch_that_the_agent_merges_in_is_not_pushed() {
    let (rig, _) = Rig::on_github(1);
    rig.git("push -q origin origin/main:refs/heads/feature");
    rig.commit("feature", "touch on-feature");
    let machine = rig.machine("git merge -q origin/feature; touch a", json!({}));
    assert_has(machine.once(), &["0 pull requests opened", "1 paused"]);
    assert_has(&rig.prompts()[1], &["commits of another branch"]);
}

#[test]
fn a_sparse_checkout_deletes_nothing() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", "mkdir docs src; touch docs/a src/b");
    rig.machine("git sparse-checkout set src; touch src/c", json!({})).once();
    assert_eq!(rig.files(BRANCH), ["docs/a", "src/b", "src/c"]);
}

#[test]
fn a_file_that_git_would_only_normalise_is_no_change() {
    let (rig, _) = Rig::on_github(2);
    rig.commit("main", r"printf 'a\r\nb\r\n' >build.bat; printf 'a\r\nb\n' >mixed.bat");
    rig.sh("echo '*.bat text eol=crlf' >.gitattributes; git add .gitattributes; git commit -qm Ends; git push -q origin HEAD:main");
    let machine = rig.machine("touch *.bat; [ $N = 1 ] || touch a", json!({}));
    assert_has(machine.once(), &["1 pull request opened", "1 paused"]);
    assert_eq!(rig.git("diff --name-only origin/main origin/agent/issue-2"), "a");
}

fn unfinished_commits_stay_out_of_the_bases_history(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let script = "if [ $RUN = 0 ]; then touch a scratch; exit 1; fi; rm scratch";
    let machine = rig.machine(script, json!({"merge_method": "merge"}));
    machine.once();
    rig.run_until_merged(&machine, 2);
    assert_eq!(rig.git("log --full-history --format=%s origin/main -- scratch"), "");
    assert_eq!(rig.files("main"), ["a"]);
}

fn a_push_just_before_the_merge_is_verified_and_a_person_is_told(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("touch a", json!({"verify_command": "if [ -f a -a -f b ]; then echo Clash; exit 1; fi"}));
    machine.once();
    rig.ci(2, "success");
    rig.sh("touch b; git add b; git commit -qm Mine");
    let clone = rig.file("clone");
    machine.once_on(
        "/merge",
        Trouble::Meanwhile(Box::new(move |site| {
            let push = std::process::Command::new("git").args(["push", "-q"]).current_dir(clone).status();
            assert!(push.unwrap().success());
            site.settle(2);
        })),
    );
    machine.once();
    if rig.is_merged(2) {
        assert_has(rig.last_posted(1), &["needs a human", "the base fails", "Clash"]);
    } else {
        // Gitea refuses a merge while it looks at the new base, and the runner then verifies again.
        assert!(rig.is_on_gitea());
        assert_has(rig.posted(2).concat(), &["Together with the base", "Clash"]);
    }
}

fn an_approval_outlives_the_update_that_a_branch_rule_asks_for(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("touch a", json!({"review": "human"}));
    machine.once();
    for round in 0..4 {
        rig.lift_rule();
        rig.commit("main", &format!("touch newer{round}"));
        rig.set_rule(BranchRule::UpToDate);
        rig.settle(2);
        rig.ci(2, "success");
        assert_has(machine.once(), &["a person's approval is missing"]);
    }
    rig.review(2, "ann", true);
    rig.run_until_merged(&machine, 2);
    assert_eq!(rig.prompts().len(), 1);
}

#[test]
fn an_approval_does_not_outlive_a_merge_that_changes_more() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("touch a", json!({"review": "human"}));
    machine.once();
    rig.review(2, "ann", true);
    rig.commit("main", "touch newer");
    rig.commit(BRANCH, "git merge -q --no-commit origin/main 2>&1; touch smuggled");
    rig.ci(2, "success");
    assert_has(machine.once(), &["0 merged", "a person's approval is missing"]);
}

#[test]
fn a_hard_reset_with_one_new_file_fetched_back_undoes_nobody() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", "seq 9 >a");
    rig.commit("main", "echo 1 >first");
    rig.commit("main", "echo 2 >second; echo t >test");
    let machine = rig.machine("git reset -q --hard HEAD~2; git checkout -q main -- test; echo 10 >>a", json!({}));
    assert_has(machine.once(), &["0 pull requests opened", "1 paused"]);
    assert_has(rig.last_posted(1), &["as they were in an older commit"]);
}

#[test]
fn a_draft_that_the_agent_threw_away_does_not_come_back() {
    let (rig, _) = Rig::on_github(1);
    let script = "case $RUN in 0) touch a;; 1) touch junk; exit 1;; 2) rm junk;; *) touch b;; esac";
    let machine = rig.machine(script, json!({}));
    machine.once();
    rig.ci(2, "failure");
    machine.once();
    assert_eq!(rig.prompts().len(), 3);
    rig.comment(2, "ann", "Add b.");
    rig.pass_time(11);
    machine.once();
    rig.run_until_merged(&machine, 2);
    assert_eq!(rig.files("main"), ["a", "b"]);
}

#[test]
fn a_conflict_with_no_markers_outlives_a_failed_attempt() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", r"printf 'old\0' >logo.bin");
    let script = r"case $RUN in 0) printf 'mine\0' >logo.bin;; 1) touch begun; exit 1;;
        *) if grep -q logo.bin $PROMPT; then printf 'both\0' >logo.bin; fi;; esac";
    let machine = rig.machine(script, json!({}));
    machine.once();
    rig.commit("main", r"printf 'theirs\0' >logo.bin");
    assert_has(machine.once(), &["1 paused"]);
    assert_has(rig.last_posted(1), &["`logo.bin` has a conflict that is not resolved"]);
    rig.unlabel(1, PAUSED);
    rig.run_until_merged(&machine, 2);
    assert_eq!(rig.show("main", "logo.bin"), "both\0");
}

#[test]
fn an_uncommitted_merge_of_another_branch_is_not_pushed() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", "echo old >a");
    rig.git("push -q origin origin/main:refs/heads/feature");
    rig.commit("feature", "touch on-feature; echo feature >a");
    rig.commit("main", "echo main >a");
    rig.machine("git merge origin/feature; echo both >a; git add a", json!({})).once();
    assert!(rig.is_paused(1), "{:?}", rig.files(BRANCH));
}

#[test]
fn conflict_markers_in_a_moved_file_are_not_pushed() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", "seq 20 >a");
    let machine = rig.machine("if [ $RUN = 0 ]; then echo mine >>a; else git mv a b || true; fi", json!({}));
    machine.once();
    rig.commit("main", "echo theirs >>a");
    rig.ci(2, "success");
    machine.once();
    assert_eq!(rig.git(&format!("grep -l '^<<<<<<<' origin/{BRANCH} || true")), "");
}

#[test]
fn a_branch_that_a_person_deletes_under_an_agent_does_not_come_back() {
    let (rig, _) = Rig::on_github(1);
    let delete = as_ann(&format!("git push -q origin :{BRANCH}"));
    let machine = rig.machine(&format!("if [ $RUN = 0 ]; then echo x >leak; exit 1; fi; touch a; {delete}"), json!({}));
    assert_has(machine.once(), &["1 paused"]);
    assert!(!rig.any_ref_has_held("leak"));
}

#[test]
fn a_reset_undoes_no_persons_commit_on_the_branch() {
    let (rig, _) = Rig::on_github(1);
    let machine = rig.machine("[ $RUN = 0 ] || git reset -q --hard HEAD~; touch part$RUN", json!({}));
    machine.once();
    rig.commit(BRANCH, "touch by-ann");
    rig.ci(2, "failure");
    machine.once();
    assert_eq!(rig.files(BRANCH), ["by-ann", "part0", "part1"]);
}
