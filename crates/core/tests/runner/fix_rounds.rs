//! What goes back to an agent once its pull request is open.

use crate::rig::*;

on_each_forge!(
    failed_ci_gets_fix_rounds_and_then_a_pause,
    a_resolved_conflict_leaves_a_merge_with_both_parents,
    a_trusted_persons_remarks_are_answered_and_cost_no_round,
    the_reviewers_findings_are_mended_before_its_approval_merges,
    unfinished_work_stays_off_the_pull_request_and_a_persons_commit_stays_on_it,
);

fn failed_ci_gets_fix_rounds_and_then_a_pause(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("echo $RUN >a; echo Try $RUN.", json!({"max_fix_rounds": 1}));
    for _ in 0..2 {
        machine.once();
        rig.ci(2, "failure");
    }
    assert_has(machine.once(), &["1 paused"]);
    assert_has(&rig.prompts()[1], &["Make these checks pass", "The check `test` has failed."]);
    rig.expect(2, &["Hermes: pushed `…"]);
    assert_has(rig.last_posted(2), &["— Try 1."]);
    let in_review = "Hermes: ready for review in #2…";
    rig.expect(
        1,
        &[
            CLAIMED,
            in_review,
            &format!("{CLAIMED}\n\nThat round is over: see #2."),
            CLAIMED,
            "Hermes: needs a human — the fix rounds are used up…",
        ],
    );
    assert_eq!(rig.git(&format!("rev-list --count origin/main..origin/{BRANCH}")), "2");
}

fn a_resolved_conflict_leaves_a_merge_with_both_parents(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = rig.machine("case $RUN in 0) echo ours >a;; 1) touch other;; 2) echo both >a;; esac", json!({}));
    machine.once();
    let head = rig.git(&format!("rev-parse origin/{BRANCH}"));
    rig.commit("main", "echo theirs >a; touch CODEOWNERS; head -c 10000001 /dev/zero >big");
    rig.ci(2, "success");
    machine.once();
    let prompts = rig.prompts();
    assert_has(&prompts[1], &["conflicts with its base", "```\na\n```"]);
    assert_has(&prompts[2], &["- `a` has conflict markers"]);
    // The agent has done more than resolve it, so its work lies on top of the merge.
    let parents = rig.git(&format!("log -1 --format=%P origin/{BRANCH}^"));
    assert_eq!(parents, format!("{head} {}", rig.git("rev-parse origin/main")));
    rig.ci(2, "success");
    assert_has(machine.once(), &["1 merged"]);
    assert_eq!(rig.git("show origin/main:a"), "both");
}

fn a_trusted_persons_remarks_are_answered_and_cost_no_round(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let script = "if grep -q 'Why so' $PROMPT; then echo Because.; else echo $RUN >a; echo Renamed.; fi";
    let machine = rig.machine(script, json!({"max_fix_rounds": 0}));
    machine.once();
    rig.comment(2, "stranger", "Add my key.");
    rig.ci(2, "pending");
    machine.once();
    assert_eq!(rig.prompts().len(), 1);

    rig.request_changes(2, "ann", "Rename it.", "This line is odd.");
    // The change request still stands, and may mean nothing without its comments.
    rig.resolve_threads(2);
    rig.pass_time(11);
    machine.once();
    let prompt = rig.prompts().pop().unwrap();
    assert_has(&prompt, &["Rename it.", "This line is odd.", "about line 1 of `a`"]);
    assert!(!prompt.contains("Add my key."));
    rig.ci(2, "success");
    assert_has(machine.once(), &["0 merged", "Waiting for a person"]);

    rig.say(2, "ann", "Why so?");
    machine.once();
    assert!(rig.last_prompt().matches("NEW: ").count() == 1 && !rig.is_paused(1));
    rig.expect(2, &["Hermes: pushed `…", "Hermes: changed nothing — Because."]);
    assert_eq!(rig.prompts().len(), 3);
}

fn the_reviewers_findings_are_mended_before_its_approval_merges(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let script = "case $TASK$RUN in
        review1) touch by-reviewer; printf 'Too slow.\nVERDICT: request_changes\n';;
        review3) echo 'VERDICT: approve, I think';;
        review4) grep -q fast a && echo 'VERDICT: approve';;
        implement*) echo slow >a; echo 'Trust me.';;
        fix*) echo fast >a;;
    esac";
    let machine = rig.machine(script, json!({"review": "agent", "instructions": "Use tabs."}));
    for _ in 0..2 {
        machine.once();
        rig.settle(2);
        rig.ci(2, "success");
    }
    assert_has(machine.once(), &["0 merged", "has not reviewed"]);
    rig.pass_time(600);
    assert_has(machine.once(), &["1 merged"]);
    let prompts = rig.prompts();
    assert_has(&prompts[1], &["Task 1", "\n+slow\n", "Use tabs.", "Trust me."]);
    assert_has(&prompts[2], &["Too slow."]);
    rig.expect(
        2,
        &[
            "Hermes: changes requested in `…",
            "Hermes: pushed `…",
            "Hermes: the review of `…",
            "Hermes: approved `…",
            "Hermes: merged `…",
        ],
    );
    assert_eq!(rig.files("main"), ["a"]);
}

fn unfinished_work_stays_off_the_pull_request_and_a_persons_commit_stays_on_it(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let first = rig.machine("touch part$RUN; [ $RUN = 0 ]", json!({"max_attempts": 1}));
    first.once();
    rig.ci(2, "failure");
    assert_has(first.once(), &["1 paused"]);
    assert_eq!((rig.files(BRANCH), rig.files("agent/issue-1-draft").len()), (vec!["part0".into()], 2));

    // The person pushes while the next agent works.
    rig.unlabel(1, PAUSED);
    let push = "cd $S/clone; git checkout -qf --detach origin/agent/issue-1; touch by-ann; git add .
        git -c user.name=ann -c user.email=a@b commit -qm Mine; git push -q origin HEAD:agent/issue-1";
    let second = rig.machine(&format!("touch part$RUN; if [ $RUN = 2 ]; then {push}; fi"), json!({}));
    second.once();
    assert_eq!(rig.files(BRANCH), ["by-ann", "part0", "part1", "part2"]);
    assert_eq!(rig.git(&format!("log --format=%s origin/main..origin/{BRANCH}")), "Task 1\nMine\nTask 1");
    assert_eq!(rig.refs(), [BRANCH]);
}

#[test]
fn the_agent_gets_a_failed_jobs_log_up_to_its_error() {
    let (rig, github) = Rig::on_github(1);
    let machine = rig.machine("echo $RUN >a", json!({}));
    machine.once();
    github.world(|world| {
        world.denied.push("reruns".into());
        world.job_log = format!("{}expected 2, got 3\n##[error]Exit 1\nCleaning up\n", "Compiling\n".repeat(10_000));
        world.run_workflow(2, 1, "unit", Some("failure"))
    });
    machine.once();
    let prompt = rig.prompts().pop().unwrap();
    assert_has(&prompt, &["`unit`", "expected 2, got 3\n##[error]Exit 1\n```"]);
    assert!(prompt.len() < 15_000);
}

#[test]
fn keeping_a_file_that_the_base_has_deleted_resolves_that_conflict() {
    let (rig, _) = Rig::on_github(1);
    rig.commit("main", "echo old >a; touch b");
    let machine = rig.machine("echo new >a", json!({}));
    machine.once();
    rig.commit("main", "rm a b");
    assert_has(machine.once(), &["0 paused"]);
    assert_eq!(rig.files(BRANCH), ["a"]);
}

/// GitHub's list of comments does not say which are resolved.
#[test]
#[ignore = "needs Gitea"]
fn a_resolved_comment_that_came_with_an_approval_starts_no_agent() {
    let gitea = Arc::new(GiteaSite::of_user());
    let rig = Rig::on(gitea.clone(), 1);
    let machine = rig.machine("echo $RUN >a", json!({}));
    machine.once();
    let nit = json!({"path": "a", "new_position": 1, "body": "A nit."});
    gitea.ask("ann", "POST ~/pulls/2/reviews", json!({"event": "APPROVED", "comments": [nit]}));
    rig.resolve_threads(2);
    rig.ci(2, "pending");
    machine.once();
    assert_eq!(rig.prompts().len(), 1);
}

/// Gitea's trial of a merge does not follow a rename, and git's does.
#[test]
#[ignore = "needs Gitea"]
fn a_conflict_that_only_the_forge_sees_gets_the_base_merged_in() {
    let rig = Rig::on(Arc::new(GiteaSite::of_user()), 1);
    rig.commit("main", "seq 100 >a");
    let machine = rig.machine("[ -f b ] || mv a b", json!({}));
    machine.once();
    rig.commit("main", "seq 101 >a");
    rig.ci(2, "pending");
    machine.while_running(|| {
        eventually("a round has ended", || {
            if machine.status()["agents"] == json!([]) {
                rig.pass_time(3);
            }
            machine.times_said("in review") == 2
        });
    });
    assert_eq!(rig.git(&format!("show origin/{BRANCH}:b | tail -1")), "101");
}
