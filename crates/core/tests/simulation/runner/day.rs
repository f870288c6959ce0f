//! Runners with a daily budget work for over a day, while some are stopped or killed. The forge answers every request.

use std::rc::Rc;
use std::time::Duration;

use hermes_issues_core::api::Stores;
use hermes_issues_sandbox::BOT;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use super::machine::{Handle, Machine};
use super::{Simulation, report_ci};
use crate::Tally;
use crate::network::{Network, Node, data_folder};

/// In model calls, each of which costs a cent.
const BUDGET: usize = 100;
/// As `docs/internals/protocol.md` has it: for each agent at work, and for each that was killed.
const OVERSHOOT: usize = BUDGET / 10 + 3;
const DAY: SignedDuration = SignedDuration::from_hours(24);

pub async fn simulate(seed: u64) -> Tally {
    let network = Network::new(seed);
    let (machines, agents_each) = (2 + network.below(2) as usize, 1 + network.below(2) as usize);
    let settings =
        json!({"daily_cost_budget": "$1", "max_agents": agents_each, "poll_seconds": 3000, "review": "none"});
    let simulation = Rc::new(Simulation { calls: Some(Default::default()), ..Simulation::new(&network, 14, settings) });
    let machines: Vec<_> = (0..machines).map(|_| Machine::new(&simulation)).collect();
    let runners: Vec<_> =
        machines.iter().cloned().enumerate().map(|(profile, it)| spawn_local(keep_running(profile, it))).collect();

    for _ in 0..26 * 6 {
        sleep(Duration::from_secs(600)).await;
        network.world(|world| (world.log.clear(), report_ci(&network, world)));
    }
    simulation.is_over.set(true);
    machines.iter().for_each(|machine| machine.signal.notify_one());
    let mut kills = 0;
    for runner in runners {
        kills += runner.await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()));
    }

    let calls = simulation.calls.as_ref().unwrap().take();
    let in_day_before = |end: &Timestamp| calls.iter().filter(|at| *at <= end && **at + DAY > *end).count();
    let most = calls.iter().map(in_day_before).max().unwrap();
    let allowed = BUDGET + (machines.len() + kills) * agents_each * OVERSHOOT;
    assert!(most <= allowed, "a day had {most} calls, and {allowed} are allowed");
    if most >= BUDGET {
        network.count(if most > BUDGET + 3 { "overshoots" } else { "exact stops" });
    }
    if calls.iter().any(|at| *at > calls[0] + DAY) && most >= BUDGET {
        network.count("days lifted");
    }
    assert_eq!(cents_on_forge(&network), calls.len(), "the forge's bill is not what the agents have used");
    network.tally.take()
}

/// Gives how often it was killed.
async fn keep_running(profile: usize, machine: Rc<Machine>) -> usize {
    let Simulation { network, settings, is_over, .. } = &*machine.simulation;
    let (folder, clock_error) = (data_folder(), SignedDuration::from_secs(network.below(600) as i64 - 300));
    let mut kills = 0;
    while !is_over.get() {
        let node = Node { network, profile, folder: folder.path(), login: BOT, settings, clock_error };
        let life = if network.chance(0.2) { 1 + network.below(900) } else { 1_000_000 };
        let (handle, stores) = (Handle(Rc::clone(&machine)), Stores::default());
        let run = node.run_runner(&handle, &stores);
        if timeout(Duration::from_secs(life), run).await.is_err() {
            network.count("runners killed");
            kills += 1;
            network.pause_up_to(1800).await;
        }
    }
    kills
}

fn cents_on_forge(network: &Network) -> usize {
    network.world(|world| {
        let comments = world.repo().issues.values().flat_map(|issue| &issue.comments);
        comments.filter_map(|comment| comment.marker()["used"]["microdollars"].as_u64()).sum::<u64>() as usize / 10_000
    })
}
