//! What people do while the pipeline runs, and what their repository's CI does.

use std::rc::Rc;

use hermes_issues_sandbox::{ACTIONS, BOT, COPILOT, Link, OWNER, REVIEWER, World};

use super::{HOLDS, PAUSES, Simulation};
use crate::network::Network;

const TESTS: u64 = 1;
const LINTER: u64 = 2;

#[derive(Clone, Copy, Debug)]
enum Act {
    Pause,
    Unpause,
    CloseOrReopenIssue,
    ReopenIssue,
    UnassignCopilot,
    OpenLookalike,
    ClosePull,
    MergePull,
    Push,
    StartThread,
    MoveBase,
    CauseConflict,
    MentionAnother,
    Approve,
    RequestChanges,
    RequestReviewEarly,
    Hold,
    HoldByTitle,
    LiftHolds,
    RunTests,
    SkipTests,
    CancelTests,
    RerunJob,
    PushWithSkippedTests,
    RunLinter,
    CheckByOtherApp,
}

pub async fn people(simulation: Rc<Simulation>) {
    use Act::*;
    let acts = [
        Pause,
        Unpause,
        Unpause,
        CloseOrReopenIssue,
        ReopenIssue,
        UnassignCopilot,
        OpenLookalike,
        ClosePull,
        MergePull,
        Push,
        StartThread,
        MoveBase,
        CauseConflict,
        MentionAnother,
        RequestChanges,
        RequestReviewEarly,
        Hold,
        Hold,
        HoldByTitle,
        LiftHolds,
        LiftHolds,
    ];
    now_and_then(&simulation, &acts, 8).await;
}

pub async fn erratic_ci(simulation: Rc<Simulation>) {
    use Act::*;
    let acts =
        [RunTests, SkipTests, SkipTests, CancelTests, RerunJob, PushWithSkippedTests, RunLinter, CheckByOtherApp];
    now_and_then(&simulation, &acts, 12).await;
}

pub async fn approver(simulation: Rc<Simulation>) {
    now_and_then(&simulation, &[Act::Approve], 10).await;
}

async fn now_and_then(simulation: &Simulation, acts: &[Act], most: u64) {
    let Simulation { network, truth, issues, .. } = simulation;
    for _ in 0..network.below(most) {
        network.pause_up_to(7000 / most).await;
        let (issue, act) = (1 + network.below((*issues).into()) as u32, network.one_of(acts));
        network.trace(|| format!("{act:?} on #{issue}"));
        truth.borrow_mut().touched.insert(issue, network.now());
        network.world(|world| {
            act_on_issue(world, act, issue);
            let mut pulls = world.pulls_for(issue).into_iter();
            if let Some(pr) = pulls.rfind(|&pr| world.issue(pr).is_open() && world.issue(pr).author == COPILOT) {
                act_on_pull(simulation, world, act, pr);
                act_on_ci(network, world, act, pr);
            }
        });
    }
}

fn act_on_issue(world: &mut World, act: Act, issue: u32) {
    match act {
        Act::Pause => world.label(issue, BOT, PAUSES[0]),
        Act::Unpause => PAUSES.iter().for_each(|label| _ = world.unlabel(issue, BOT, label)),
        Act::CloseOrReopenIssue if world.issue(issue).is_open() => world.close(issue, OWNER),
        Act::CloseOrReopenIssue | Act::ReopenIssue => world.reopen(issue, OWNER),
        Act::UnassignCopilot => world.unassign(issue, OWNER, COPILOT),
        Act::OpenLookalike => {
            let lookalike = world.open_pull("outsider", issue, Link::Fixes);
            world.push(lookalike, "outsider");
            world.copilot_reports(lookalike, "copilot_work_finished");
            world.start_ci(lookalike, true);
        }
        _ => {}
    }
}

fn act_on_pull(simulation: &Simulation, world: &mut World, act: Act, pr: u32) {
    let network = &simulation.network;
    let title = world.issue(pr).title.clone();
    match act {
        Act::ClosePull => world.close(pr, BOT),
        Act::MergePull if !world.pull(pr).draft => world.merge(pr, OWNER),
        Act::Push => {
            world.push(pr, OWNER);
            world.start_ci(pr, network.chance(0.7));
        }
        Act::StartThread => world.start_thread(pr, &[network.one_of(&[OWNER, "linter[bot]"])]),
        Act::MoveBase => world.pull(pr).behind = true,
        Act::CauseConflict => world.pull(pr).conflicts = true,
        Act::MentionAnother => world.pull(pr).mentions.push(1 + network.below(simulation.issues.into()) as u32),
        Act::Approve => world.review(pr, network.one_of(&[OWNER, OWNER, OWNER, "outsider"]), true),
        Act::RequestChanges => world.review(pr, OWNER, false),
        Act::RequestReviewEarly => {
            let (requester, reviewer) = network.one_of(&[(OWNER, BOT), (COPILOT, OWNER), (COPILOT, REVIEWER)]);
            world.request_review(pr, requester, reviewer);
            network.count("early review requests");
        }
        Act::Hold => {
            world.label(pr, OWNER, network.one_of(&HOLDS));
            network.count("holds");
        }
        Act::HoldByTitle if !title.contains("DO NOT MERGE") => {
            world.retitle(pr, OWNER, &format!("{title} DO NOT MERGE"))
        }
        Act::LiftHolds => {
            HOLDS.iter().for_each(|label| _ = world.unlabel(pr, OWNER, label));
            if let Some(plain) = title.strip_suffix(" DO NOT MERGE") {
                world.retitle(pr, OWNER, plain);
            }
        }
        _ => {}
    }
}

fn act_on_ci(network: &Network, world: &mut World, act: Act, pr: u32) {
    let result = network.one_of(&["success", "failure"]);
    match act {
        Act::RunTests => world.start_ci(pr, result == "success"),
        Act::SkipTests => {
            // A run whose other job passes is a success as a whole.
            let other = network.one_of(&["skipped", "success"]);
            world.run_jobs(pr, TESTS, &[("test", Some("skipped")), ("label", Some(other))], Some(other));
            network.count("skipped checks");
        }
        Act::CancelTests => {
            world.run_workflow(pr, TESTS, "test", Some("cancelled"));
            network.count("cancelled checks");
        }
        Act::RerunJob => {
            let ended = world.ci(pr).runs.iter_mut().find(|run| run.workflow == TESTS && run.conclusion.is_some());
            let Some(run) = ended else { return };
            run.conclusion = Some(result.into());
            let suite = run.id;
            world.report_check(pr, suite, ACTIONS, "test", Some(result));
            network.count("re-run checks");
        }
        Act::PushWithSkippedTests => {
            world.push(pr, OWNER);
            world.run_workflow(pr, TESTS, "test", Some("skipped"));
        }
        Act::RunLinter => _ = world.run_workflow(pr, LINTER, "lint", Some(network.one_of(&[result, "skipped"]))),
        Act::CheckByOtherApp => world.report_check(pr, 0, "scanner", "scan", Some(result)),
        _ => {}
    }
}
