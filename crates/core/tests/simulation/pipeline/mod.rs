//! Two Copilot queues on one repository, with an erratic Copilot, erratic CI, and people who do what people do.

mod people;
mod rules;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use hermes_issues_core::api::Stores;
use hermes_issues_sandbox::{Attempt, BOT, Fix, REPO};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use tokio::task::spawn_local;
use tokio::time::sleep;

use self::people::{approver, erratic_ci, people};
use self::rules::{check_merge, check_record};
use crate::Tally;
use crate::network::{Network, Node, data_folder};

const QUEUES: [&str; 2] = ["a", "b"];
const PAUSES: [&str; 2] = ["status: pipeline-paused", "status: ruleset-blocked"];
const HOLDS: [&str; 3] = ["do-not-merge", "Hold", PAUSES[0]];
const MAX_ATTEMPTS: usize = 2;
const MAX_FIX_ROUNDS: usize = 2;
const TROUBLED_TICKS: u32 = 12;

#[derive(Default)]
struct Truth {
    /// The setting.
    review: &'static str,
    /// By the agent.
    approved: BTreeSet<String>,
    /// When a person or CI last did something to an issue or its pull requests.
    touched: BTreeMap<u32, Timestamp>,
}

struct Simulation {
    network: Rc<Network>,
    truth: Rc<RefCell<Truth>>,
    settings: Value,
    issues: u32,
}

pub async fn simulate(seed: u64) -> Tally {
    use Attempt::*;
    let network = Network::new(seed);
    let issues = 1 + network.below(3) as u32;
    let attempts = [
        Finishes,
        Finishes,
        Finishes,
        BreaksCi,
        Stalls,
        Silent,
        FailsToStart,
        FailsToStartWithDraft,
        HasNoCredits,
        SetsOffReviewRules,
        Fails,
        FinishesEmpty,
        FinishesLate,
        ForgetsToLink,
        ForgetsToLink,
        OnlyMentions,
        PushesLate,
    ];
    let fixes =
        [Fix::Mends, Fix::Mends, Fix::BreaksCi, Fix::PushesNothing, Fix::Stalls, Fix::Silent, Fix::HasNoCredits];
    network.world(|world| {
        for _ in 0..issues {
            let issue = world.open("task", &[network.one_of(&QUEUES)]);
            world.script_copilot(
                issue,
                &[(); 3].map(|()| network.one_of(&attempts)),
                &[(); 3].map(|()| network.one_of(&fixes)),
            );
        }
        world.repo().requires_resolved_threads = network.chance(0.3);
        world.denied.extend(network.chance(0.2).then(|| "checks".into()));
    });
    network.longest_lag_ms.set(2000);
    network.trouble.set(network.one_of(&[0.0, 0.02, 0.06]));
    let review = network.one_of(&["agent", "agent", "human", "none"]);
    let settings = json!({
        "repo": REPO, "api_url": network.world(|world| world.api_url().to_owned()), "timeout_minutes": 20,
        "max_attempts": MAX_ATTEMPTS, "max_fix_rounds": MAX_FIX_ROUNDS, "max_in_flight": network.one_of(&[1, 2]),
        "base_branch": network.one_of(&["", "", "develop"]), "review": review,
        "queues": {"a": {"worker": "copilot", "queue_label": "a"}, "b": {"worker": "copilot", "queue_label": "b"}},
    });
    let truth = Rc::new(RefCell::new(Truth { review, ..Truth::default() }));
    let simulation = Rc::new(Simulation { network: Rc::clone(&network), truth: Rc::clone(&truth), settings, issues });
    *network.observer.borrow_mut() =
        Some(Box::new(move |world, sender, request| check_merge(world, &truth.borrow(), sender, request)));

    let others = [
        spawn_local(people(Rc::clone(&simulation))),
        spawn_local(erratic_ci(Rc::clone(&simulation))),
        spawn_local(approver(Rc::clone(&simulation))),
    ];
    let tickers = QUEUES.map(|queue| spawn_local(tick_for_a_while(Rc::clone(&simulation), queue)));
    for task in others.into_iter().chain(tickers) {
        task.await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()));
    }
    network.trouble.set(0.0);
    for queue in QUEUES {
        tick_until_at_rest(&simulation, queue).await;
    }
    (1..=issues).for_each(|issue| network.world(|world| check_record(&network, world, issue)));
    network.tally.take()
}

impl Simulation {
    /// A tick, and the reviews that it asks for. Gives its lines, or none if it failed.
    async fn tick(&self, queue: &str, folder: &std::path::Path) -> Option<Vec<Value>> {
        let (network, stores) = (&self.network, Stores::default());
        let node = Node {
            network,
            profile: 0,
            folder,
            login: BOT,
            settings: &self.settings,
            clock_error: SignedDuration::from_hours(5),
        };
        let output =
            node.call(&stores, json!({"call": "command", "argv": ["tick", "--queue", queue, "--json"]})).await?;
        let lines =
            serde_json::from_str::<Value>(output["result"]["stdout"].as_str()?).unwrap()["issues"].as_array()?.clone();
        for line in lines.iter().filter(|line| line["action"] == "review" && network.chance(0.85)) {
            let review = async |args: Value| {
                node.call(&stores, json!({"call": "tool", "name": "issue_review", "args": args})).await
            };
            let shown = review(json!({"issue_number": line["number"], "action": "show"})).await?;
            let Some(sha) = shown["result"]["head_sha"].as_str() else { continue };
            network.pause_up_to(200).await;
            let approves = network.chance(0.75);
            self.truth.borrow_mut().approved.extend(approves.then(|| sha.to_owned()));
            let action = if approves { "approve" } else { "request_changes" };
            review(json!({"issue_number": line["number"], "action": action, "head_sha": sha, "findings": "x"})).await;
        }
        Some(lines)
    }
}

async fn tick_for_a_while(simulation: Rc<Simulation>, queue: &str) {
    let mut folder = data_folder();
    for _ in 0..TROUBLED_TICKS {
        sleep(Duration::from_secs(60 + simulation.network.below(480))).await;
        if simulation.network.chance(0.1) {
            folder = data_folder();
        }
        simulation.tick(queue, folder.path()).await;
    }
}

/// Every issue ends merged, paused, or waiting on something that a person was asked to do.
async fn tick_until_at_rest(simulation: &Simulation, queue: &str) {
    let (network, folder) = (&simulation.network, data_folder());
    let mut lines = Vec::new();
    for _ in 0..100 {
        sleep(Duration::from_secs(25 * 60)).await;
        lines = simulation.tick(queue, folder.path()).await.unwrap();
        let needs_person =
            |line: &Value| line["state"] == "needs_human" || line["reason"] == "a person's approval is missing";
        let waits_for_person = lines.iter().any(needs_person);
        let rests = |line: &Value| {
            line["action"].is_null()
                && (line["state"] == "paused"
                    || needs_person(line)
                    || line["reason"].as_str().unwrap().contains("the open pull request")
                    || waits_for_person && line["state"] == "queued")
        };
        if lines.iter().all(rests) {
            for line in lines.iter().filter(|line| line["state"] != "queued") {
                network.count(if line["state"] == "paused" { "ends paused" } else { "ends waiting for a person" });
                let said =
                    network.world(|world| world.issue(line["number"].as_u64().unwrap() as u32).texts().join("\n"));
                assert!(
                    line["state"] == "paused" || said.contains(line["reason"].as_str().unwrap()),
                    "nobody was told: {line}"
                );
            }
            return;
        }
    }
    panic!("queue {queue} never comes to rest: {lines:?}");
}
