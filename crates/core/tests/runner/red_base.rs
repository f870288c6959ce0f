//! What follows when the base's checks fail, and when a pull request's fail through no fault of its own.

use crate::rig::*;

on_each_forge_and_token!(
    our_merge_that_breaks_the_base_is_reverted_and_tried_again,
    a_persons_commit_is_reported_and_holds_all_but_a_fix,
);

/// Issue #1 is merged in #2, onto a green base, which then fails.
fn broken_by_our_merge(rig: &Rig, settings: Value) -> Machine {
    rig.ci_on_base("success");
    let machine = rig.machine("touch part$RUN", settings);
    machine.once();
    if machine.run(&["doctor"]).1.contains("what a person approves") {
        rig.review(2, "ann", true);
    }
    rig.run_until_merged(&machine, 2);
    eventually("the issue is closed", || !rig.see(1).is_open);
    rig.ci_on_base("failure");
    machine
}

fn our_merge_that_breaks_the_base_is_reverted_and_tried_again(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = broken_by_our_merge(&rig, json!({"max_open_prs": 1}));
    assert_has(machine.once(), &["the base is red: `test` fails since #2 was merged"]);
    rig.machine("false", json!({})).once();
    assert_eq!(rig.see(3).title, "Revert \"Task 1\"");
    assert!(rig.see(1).is_open);
    rig.run_until_merged(&machine, 3);
    assert!(rig.files("main").is_empty());
    assert_eq!(rig.prompts().len(), 1);

    rig.ci_on_base("success");
    machine.once();
    assert_has(rig.last_prompt(), &["Pull request #2 broke a check on the base", "`test` passed before its merge"]);
    rig.run_until_merged(&machine, 4);
    assert_eq!(rig.files("main"), ["part0", "part1"]);
    assert_has(machine.run(&["report"]).1, &["and 1 more reverted"]);
}

/// Issue #1 has pull request #2, which could merge but for a person's commit that has broken the base.
fn broken_by_a_person(rig: &Rig) -> Machine {
    rig.ci_on_base("success");
    let machine = rig.machine("touch part$N", json!({"max_open_prs": 1}));
    machine.once();
    rig.commit("main", "touch broken");
    rig.ci_on_base("failure");
    rig.settle(2);
    rig.ci(2, "success");
    assert_has(machine.once(), &["0 merged", "which the runner did not merge", "To merge all the same"]);
    machine
}

fn a_persons_commit_is_reported_and_holds_all_but_a_fix(site: Arc<dyn Site>) {
    let rig = Rig::on(site, 1);
    let machine = broken_by_a_person(&rig);
    assert_has(machine.run(&["report"]).1, &["the base is red"]);

    let waits = rig.open("Waits", &["agent"]);
    let fix = rig.open("Mend the base", &["agent", "fixes-base"]);
    machine.once();
    rig.run_until_merged(&machine, fix + 1);
    assert!(!rig.is_merged(2) && rig.posted(waits).is_empty());
    rig.ci_on_base("success");
    rig.settle(2);
    rig.run_until_merged(&machine, 2);
    assert_eq!(rig.files("main"), ["broken", "part1", "part4"]);
}

#[test]
fn a_person_who_has_been_told_can_order_a_merge_onto_a_red_base() {
    let (rig, _) = Rig::on_github(1);
    let machine = broken_by_a_person(&rig);
    rig.say(2, "ann", "/hermes merge");
    assert_has(machine.once(), &["1 merged"]);
}

#[test]
fn a_base_that_turns_green_by_itself_closes_the_revert() {
    let (rig, _) = Rig::on_github(1);
    let machine = broken_by_our_merge(&rig, json!({}));
    machine.once();
    rig.ci_on_base("success");
    rig.ci(3, "success");
    machine.once();
    assert!(!rig.see(1).is_open && !rig.see(3).is_open && !rig.is_merged(3));
    assert_has(rig.last_posted(1), &["the check passes again on the base, so #2 stays merged"]);

    rig.ci_on_base("failure");
    assert_has(machine.once(), &["0 pull requests opened", "the base is red"]);
    assert!(!rig.see(1).is_open);
}

#[test]
fn the_revert_needs_a_person_if_the_merge_had_one_or_somebody_objects() {
    for (review, words) in [("human", None), ("none", Some("Do not revert, I am on it."))] {
        let (rig, _) = Rig::on_github(1);
        let machine = broken_by_our_merge(&rig, json!({"review": review}));
        words.into_iter().for_each(|words| _ = rig.say(1, "ann", words));
        machine.once();
        rig.ci(3, "success");
        assert_has(machine.once(), &["0 merged", "Waiting for a person"]);
        rig.review(3, "ann", true);
        assert_has(machine.once(), &["1 merged"]);
        assert_eq!(rig.prompts().len(), 1);
    }
}

#[test]
fn a_revert_that_does_anything_more_needs_a_person() {
    let (rig, _) = Rig::on_github(1);
    let machine = broken_by_our_merge(&rig, json!({}));
    machine.once();
    rig.commit(BRANCH, "touch more");
    rig.ci(3, "success");
    assert_has(machine.once(), &["0 merged", "Waiting for a person"]);
}

#[test]
fn nothing_is_reverted_unless_it_is_certain_clean_and_wanted() {
    type Change = fn(&Rig, &Machine);
    let rows: [(Change, &str); 3] = [
        (|_, machine| machine.set("on_red_base", "hold"), "`on_red_base` is `hold`"),
        (|rig, _| rig.commit("main", "echo more >part0"), "does not revert cleanly"),
        (
            |rig, _| (rig.ci_on_base("pending"), rig.commit("main", "touch b"), rig.ci_on_base("failure")).0,
            "or a commit before it",
        ),
    ];
    for (change, reason) in rows {
        let (rig, _) = Rig::on_github(1);
        let machine = broken_by_our_merge(&rig, json!({}));
        change(&rig, &machine);
        assert_has(machine.once(), &["0 pull requests opened", reason]);
        assert!(!rig.see(1).is_open);
    }
}

#[test]
fn a_merge_by_hand_with_the_same_token_is_not_ours() {
    let github = Arc::new(SandboxSite::with_owners_token());
    let rig = Rig::on(github.clone(), 1);
    rig.ci_on_base("success");
    let machine = rig.machine("touch a", json!({}));
    machine.once();
    github.world(|world| world.always("PUT /2/merge", Effect::status(403, "Resource not accessible")));
    rig.ci(2, "success");
    machine.once();
    rig.merge(2);
    rig.ci_on_base("failure");
    assert_has(machine.once(), &["0 pull requests opened", "perhaps by hand"]);
}

#[test]
fn the_base_is_watched_where_people_do_all_the_merging() {
    let (rig, github) = Rig::on_github(1);
    rig.ci_on_base("success");
    let machine = rig.machine("touch a", json!({"review": "human"}));
    machine.once();
    github.world(|world| world.run_workflow(2, 1, "test", Some("success")));
    rig.pass_time(61);
    machine.once();
    rig.merge(2);
    let base = fail_job_on_base(&rig, &github);
    assert_has(machine.once(), &["0 pull requests opened", "which the runner did not merge"]);
    finish_reruns(&github, &base, "success");
    assert!(!machine.once().contains("the base is red"));
}

#[test]
fn a_person_is_asked_once_the_revert_is_turned_down_or_has_not_helped() {
    let turn_down = |rig: &Rig, machine: &Machine| _ = (rig.close(3), machine.once());
    let merge_in_vain =
        |rig: &Rig, machine: &Machine| _ = (rig.run_until_merged(machine, 3), rig.ci_on_base("failure"));
    for ending in [turn_down as fn(&Rig, &Machine), merge_in_vain] {
        let (rig, _) = Rig::on_github(1);
        let machine = broken_by_our_merge(&rig, json!({}));
        machine.once();
        ending(&rig, &machine);
        assert_has(machine.once(), &["no revert will put that right", "with the label `fixes-base`"]);
    }
}

#[test]
fn merges_that_keep_breaking_the_base_use_up_the_attempts() {
    let (rig, _) = Rig::on_github(1);
    let machine = broken_by_our_merge(&rig, json!({"max_attempts": 1}));
    machine.once();
    rig.run_until_merged(&machine, 3);
    rig.ci_on_base("success");
    assert_has(machine.once(), &["1 paused", "1 merge of this issue had to be reverted"]);

    machine.set_agent("true");
    rig.say(1, "ann", "/hermes resume");
    machine.once();
    assert_has(rig.last_prompt(), &["exactly those of #2"]);
}

/// Ends the second run of each failed job on `commit`.
fn finish_reruns(github: &SandboxSite, commit: &str, conclusion: &str) {
    github.world(|world| {
        let ci = world.repo().ci.get_mut(commit).unwrap();
        assert_eq!(ci.runs[0].attempt, 2);
        ci.runs[0].conclusion = Some(conclusion.into());
        ci.checks.last_mut().unwrap().conclusion = Some(conclusion.into());
    });
}

/// The job `test` fails on the base's newest commit, which is given.
fn fail_job_on_base(rig: &Rig, github: &SandboxSite) -> String {
    let base = rig.git("rev-parse origin/main");
    github.world(|world| {
        *world.ci(2) = Default::default();
        world.run_workflow(2, 1, "test", Some("failure"));
        let mut failed = std::mem::take(world.ci(2));
        failed.runs[0].event = "push".into();
        world.repo().ci.insert(base.clone(), failed);
    });
    base
}

#[test]
fn a_failed_job_on_the_base_is_run_again_before_any_revert() {
    for (conclusion, is_reverted) in [("success", false), ("failure", true)] {
        let (rig, github) = Rig::on_github(1);
        rig.ci_on_base("success");
        let machine = rig.machine("touch a", json!({}));
        machine.once();
        github.world(|world| world.run_workflow(2, 1, "test", Some("success")));
        rig.run_until_merged(&machine, 2);
        let base = fail_job_on_base(&rig, &github);
        for _ in 0..2 {
            assert_has(machine.once(), &["0 pull requests opened", "the base is red"]);
        }
        finish_reruns(&github, &base, conclusion);
        machine.once();
        assert_eq!(rig.see(1).is_open, is_reverted);
    }
}

#[test]
fn a_pull_requests_failed_job_is_run_again_once_before_an_agent_is_paid() {
    for (conclusion, may_rerun, agents) in [("success", true, 1), ("failure", true, 2), ("failure", false, 2)] {
        let (rig, github) = Rig::on_github(1);
        let machine = rig.machine("echo $RUN >a", json!({}));
        machine.once();
        github.world(|world| {
            world.denied.extend((!may_rerun).then(|| "reruns".into()));
            world.run_workflow(2, 1, "unit", Some("failure"));
        });
        machine.once();
        if may_rerun {
            finish_reruns(&github, &rig.git(&format!("rev-parse origin/{BRANCH}")), conclusion);
            rig.pass(61);
            machine.once();
        }
        assert_eq!(rig.prompts().len(), agents);
        assert_eq!(machine.run(&["report"]).1.contains("Passed only on a second run: `unit`"), agents == 1);
    }
}

#[test]
fn a_check_that_also_fails_on_the_base_pays_no_agent_and_is_told_in_time() {
    let (rig, _) = Rig::on_github(1);
    rig.ci_on_base("failure");
    let machine = rig.machine("echo $RUN >a", json!({"timeout_minutes": 10}));
    machine.once();
    rig.ci(2, "failure");
    assert_has(machine.once(), &["also fails on the base, so no agent is paid"]);
    rig.pass(600);
    machine.once();
    assert_has(rig.last_posted(1), &["a check fails that also fails on the base"]);
    assert_eq!(rig.prompts().len(), 1);
    rig.label(1, "fixes-base");
    machine.once();
    assert_eq!(rig.prompts().len(), 2);
}
