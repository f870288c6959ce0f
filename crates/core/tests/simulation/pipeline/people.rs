//! What people do while the pipeline runs.

use std::rc::Rc;

use hermes_issues_sandbox::{BOT, COPILOT, Link, OWNER};

use super::{PAUSES, Simulation};

pub async fn people(simulation: Rc<Simulation>) {
    let Simulation { network, truth, issues, .. } = &*simulation;
    for _ in 0..network.below(7) {
        network.pause_up_to(1000).await;
        let (issue, act) = (1 + network.below((*issues).into()) as u32, network.below(14));
        network.trace(|| format!("a person does {act} to #{issue}"));
        truth.borrow_mut().touched.insert(issue, network.now());
        network.world(|world| {
            let open_pull = world
                .pulls_for(issue)
                .into_iter()
                .rfind(|&pr| world.issue(pr).is_open() && world.issue(pr).author == COPILOT);
            match (act, open_pull) {
                (0, _) => world.label(issue, BOT, PAUSES[0]),
                (1 | 2, _) => PAUSES.iter().for_each(|label| _ = world.unlabel(issue, BOT, label)),
                (3, _) if world.issue(issue).is_open() => world.close(issue, OWNER),
                (3 | 4, _) => world.reopen(issue, OWNER),
                (5, _) => {
                    let lookalike = world.open_pull("outsider", issue, Link::Fixes);
                    world.push(lookalike, "outsider");
                    world.copilot_reports(lookalike, "copilot_work_finished");
                    world.start_ci(lookalike, true);
                }
                (6, Some(pr)) => world.close(pr, BOT),
                (7, Some(pr)) => _ = (world.push(pr, OWNER), world.start_ci(pr, network.chance(0.7))),
                (8, Some(pr)) => world.start_thread(pr, &[network.one_of(&[OWNER, "linter[bot]"])]),
                (9, Some(pr)) => world.pull(pr).behind = true,
                (10, Some(pr)) => world.pull(pr).conflicts = true,
                (11, Some(pr)) => world.start_ci(pr, network.chance(0.5)),
                (12, Some(pr)) => world.review(pr, OWNER, false),
                (13, Some(pr)) => world.pull(pr).mentions.push(1 + network.below((*issues).into()) as u32),
                _ => {}
            }
        });
    }
}
