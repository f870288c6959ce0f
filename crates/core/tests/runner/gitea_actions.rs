//! A base that turns red on the real Gitea Actions, under four runners.

use crate::actions_runner::ActionsRunner;
use crate::rig::*;

/// Only the base runs the slow suite, so a pull request can pass and then break it.
const PROJECT: &str = r#"mkdir -p .gitea/workflows
    echo '{name: CI, on: {push: {branches: [main]}, pull_request: {}}, jobs: {test: {runs-on: host, steps: [{run: sh ci.sh}]}}}' \
        >.gitea/workflows/ci.yml
    echo '[ $GITHUB_EVENT_NAME != push ] || ! grep -qs slow speed || echo "the slow suite has timed out"' >ci.sh"#;
const AGENT: &str = "if grep -q 'has timed out' $PROMPT; then echo fast; else echo slow; fi >speed";

/// Runs the workflow's step for each job, up to the one for the branch's newest commit.
fn run_ci(rig: &Rig, actions: &ActionsRunner<'_>, branch: &str) {
    let tip = rig.git(&format!("rev-parse origin/{branch}"));
    loop {
        let job = actions.next_job();
        let complaint = rig.git(&format!("checkout -qf {}; GITHUB_EVENT_NAME={} sh ci.sh", job.commit, job.event));
        actions.finish(&job, if complaint.is_empty() { Ok(()) } else { Err(&complaint) });
        if job.commit == tip {
            return;
        }
    }
}

/// Runs them all at once, and gives their summaries.
fn run_all(machines: &[Machine]) -> String {
    std::thread::scope(|scope| {
        let runs: Vec<_> = machines.iter().map(|machine| scope.spawn(|| machine.once())).collect();
        runs.into_iter().map(|run| run.join().unwrap()).collect()
    })
}

#[test]
#[ignore = "needs Gitea, which `cargo xtask test` finds or installs"]
fn four_runners_revert_their_own_merge_once_and_never_a_persons_commit() {
    let gitea = Arc::new(GiteaSite::of_user());
    let rig = Rig::on(gitea.clone(), 1);
    let actions = ActionsRunner::register(&gitea);
    rig.commit("main", PROJECT);
    run_ci(&rig, &actions, "main");
    let machines = [(); 4].map(|()| rig.machine(AGENT, json!({})));
    let open_and_merge = |pull| {
        run_all(&machines);
        run_ci(&rig, &actions, BRANCH);
        rig.pass_time(61);
        eventually("it is merged", || (run_all(&machines), rig.is_merged(pull)).1);
        run_ci(&rig, &actions, "main");
    };

    open_and_merge(2);
    eventually("the issue is closed", || !rig.see(1).is_open);
    open_and_merge(3);
    assert_eq!(rig.see(3).title, "Revert \"Task 1\"");
    assert!(rig.see(1).is_open);
    assert_eq!(rig.posted(1).iter().filter(|text| text.contains("has broken the base")).count(), 1);
    open_and_merge(4);
    assert_eq!(rig.show("main", "speed"), "fast");
    assert_eq!(rig.prompts().len(), 2);

    rig.commit("main", "echo slow >speed");
    run_ci(&rig, &actions, "main");
    assert_has(run_all(&machines), &["the base is red: `CI / test` fails", "which the runner did not merge"]);
    assert_eq!(gitea.get("~/pulls?state=all").as_array().unwrap().len(), 3);
    assert_eq!(rig.show("main", "speed"), "slow");
}
