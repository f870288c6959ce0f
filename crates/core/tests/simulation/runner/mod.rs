//! Several runners drain a queue while they and their agents are killed, disks are wiped, and requests fail.
//!
//! It holds that each issue is merged once or a person is told why not, that the base never breaks, and that no agent
//! runs twice for finished work. People write meanwhile, and `people.rs` has the promises to them.

mod agent;
pub mod day;
mod machine;
mod people;
pub mod proof;
mod repository;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use hermes_issues_core::api::Stores;
use hermes_issues_sandbox::{BOT, Effect, OWNER, REPO, World};
use jiff::{SignedDuration, Timestamp};
use rules::conversation::command::Verb;
use serde_json::{Value, json};
use tokio::task::spawn_local;
use tokio::time::sleep;

use self::agent::FinishedWork;
use self::machine::{Handle, Machine};
use self::people::Talk;
use self::repository::{Files, Repository};
use crate::Tally;
use crate::network::{Network, Node, data_folder};

const PAUSED: &str = "status: pipeline-paused";
const TROUBLED_MINUTES: u32 = 40;
/// Every runner has polled within this time, even one that was dead.
const TIME_TO_OBEY: SignedDuration = SignedDuration::from_mins(30);
const MOST_MINUTES: u32 = 24 * 60;

/// What stands in the first issue's way for good.
#[derive(Clone, Copy, PartialEq)]
enum Obstacle {
    PushTooLarge,
    SilentCi,
    MergeAlwaysFails,
    MergeabilityNeverKnown,
    /// This and the next are in every issue's way.
    HeadsNeverFollow,
    BusyBase,
}

pub struct Simulation {
    network: Rc<Network>,
    repository: Repository,
    settings: Value,
    /// The issues that an agent of a living runner has.
    at_work: RefCell<BTreeSet<u32>>,
    /// What the reviewing agent has approved.
    approved: RefCell<Vec<Files>>,
    /// By issue: its last agent's, unless that has failed to verify.
    finished: RefCell<BTreeMap<u32, FinishedWork>>,
    obstacle: Option<Obstacle>,
    talk: Talk,
    /// Whether its agents write tests, and cheat on them.
    is_proving: bool,
    /// Whether requests fail or are slow, at first.
    has_trouble: bool,
    is_over: Cell<bool>,
    /// When the agents have called their model. With `None` they make no calls.
    calls: Option<RefCell<Vec<Timestamp>>>,
}

impl Simulation {
    fn new(network: &Rc<Network>, issues: u32, own_settings: Value) -> Self {
        let repository = Repository::new();
        network.world(|world| {
            world.repo().git = Some(Box::new(repository.clone()));
            (0..issues).for_each(|_| _ = world.open("Task", &["agent"]));
        });
        network.longest_lag_ms.set(1500);
        let mut settings = json!({
            "repo": REPO,
            "api_url": network.world(|world| world.api_url().to_owned()),
            "worker": "runner",
            "queue_label": "agent",
            "verify_command": "verify",
            "lease_seconds": 600,
            "poll_seconds": 120,
            "stall_minutes": 5,
        });
        own_settings.as_object().unwrap().iter().for_each(|(key, value)| settings[key] = value.clone());
        let (at_work, approved, finished, obstacle, is_over, calls) = Default::default();
        Self {
            network: Rc::clone(network),
            repository,
            settings,
            at_work,
            approved,
            finished,
            obstacle,
            talk: Talk::default(),
            is_proving: false,
            has_trouble: network.trouble.get() > 0.0,
            is_over,
            calls,
        }
    }
}

pub async fn simulate(seed: u64) -> Tally {
    let network = Network::new(seed);
    let issues = 2 + network.below(2) as u32;
    network.trouble.set(network.one_of(&[0.0, 0.01, 0.03]));
    let settings = json!({
        "review": network.one_of(&["none", "none", "agent"]),
        "max_agents": network.one_of(&[1, 2]),
        "merge_method": network.one_of(&["squash", "merge", "rebase"]),
        "timeout_minutes": 20,
    });
    let obstacle = network.chance(0.3).then(|| {
        use Obstacle::*;
        network.one_of(&[PushTooLarge, SilentCi, MergeAlwaysFails, MergeabilityNeverKnown, HeadsNeverFollow, BusyBase])
    });
    let simulation = Rc::new(Simulation { obstacle, ..Simulation::new(&network, issues, settings) });
    spawn_local(keep_base_busy(Rc::clone(&simulation)));
    let times_to_talk = network.one_of(&[0, 0, 3, 8]);
    spawn_local(people::talk_at_random(Rc::clone(&simulation), issues, times_to_talk));
    if network.chance(0.05) {
        spawn_local(people::answer_every_comment(Rc::clone(&simulation)));
    }
    let machines: Vec<_> = (0..2 + network.below(2)).map(|_| Machine::new(&simulation)).collect();
    machines.iter().for_each(|machine| machine.is_disk_full.set(network.chance(0.1)));
    let runners: Vec<_> =
        machines.iter().cloned().enumerate().map(|(profile, it)| spawn_local(keep_running(profile, it))).collect();

    for minute in 0.. {
        sleep(Duration::from_secs(60)).await;
        network.world(|world| (world.log.clear(), report_ci(&network, world), put_up_obstacle(obstacle, world)));
        for machine in machines.iter().filter(|_| minute == 5) {
            if machine.is_disk_full.take() && machine.has_seen_full_disk.get() {
                network.count("full disks");
            }
        }
        if minute < TROUBLED_MINUTES && network.chance(0.05) {
            network.count("signals");
            network.one_of(&machines).signal.notify_waiters();
        }
        let is_quiet =
            simulation.talk.ended_at.get().is_some_and(|at| times_to_talk == 0 || at + TIME_TO_OBEY < network.now());
        let is_drained = network
            .world(|world| (1..=issues).filter(|&number| has_ended(world, number, is_quiet)).count())
            == issues as usize;
        if minute == TROUBLED_MINUTES || is_drained {
            network.trouble.set(0.0);
        }
        let is_tidy =
            machines.iter().all(|machine| machine.folders.borrow().is_empty() && machine.processes.get() == 0);
        if is_drained && is_tidy || runners.iter().any(|runner| runner.is_finished()) {
            break;
        }
        assert!(
            minute < MOST_MINUTES,
            "it never ends. Drained: {is_drained}. No process or workspace is left: {is_tidy}"
        );
    }
    simulation.is_over.set(true);
    machines.iter().for_each(|machine| machine.signal.notify_one());
    for runner in runners {
        runner.await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()));
    }
    network.world(|world| (1..=issues).for_each(|number| check_end(&simulation, world, number)));

    network.tally.take()
}

/// Starts the runner again whenever it dies or stops.
async fn keep_running(profile: usize, machine: Rc<Machine>) {
    let Simulation { network, settings, is_over, .. } = &*machine.simulation;
    let clock_error = SignedDuration::from_secs(network.below(600) as i64 - 300);
    let mut folder = data_folder();
    while !is_over.get() {
        let node = Node { network, profile, folder: folder.path(), login: BOT, settings, clock_error };
        node.run_runner(&Handle(Rc::clone(&machine)), &Stores::default()).await;
        if !is_over.get() && network.chance(0.15) {
            network.count("wiped machines");
            folder = data_folder();
            machine.folders.take();
        }
        network.pause_up_to(network.one_of(&[10, 10, 10, 900])).await;
    }
}

async fn keep_base_busy(simulation: Rc<Simulation>) {
    while simulation.obstacle == Some(Obstacle::BusyBase) {
        sleep(Duration::from_secs(45)).await;
        simulation.repository.objects().push_to_base(simulation.network.now().to_string());
    }
}

fn put_up_obstacle(obstacle: Option<Obstacle>, world: &mut World) {
    let Some(&pr) = world.pulls_for(1).last() else { return };
    match obstacle {
        _ if !world.issue(pr).is_open() => {}
        Some(Obstacle::SilentCi) => world.ci(pr).statuses.clear(),
        Some(Obstacle::MergeAlwaysFails) if world.faults.is_empty() => {
            world.always(&format!("PUT /{pr}/merge"), Effect::status(500, "Server Error"));
        }
        Some(Obstacle::MergeabilityNeverKnown) => world.pull(pr).mergeability_unknown = true,
        Some(Obstacle::HeadsNeverFollow) => world.let_pulls_trail(true),
        _ => {}
    }
}

fn open_pulls(world: &mut World) -> Vec<u32> {
    world.repo().issues.values().filter(|pr| pr.is_open() && pr.pull.is_some()).map(|pr| pr.number).collect()
}

fn report_ci(network: &Network, world: &mut World) {
    for pr in open_pulls(world) {
        let state = if network.chance(0.15) { "failure" } else { "success" };
        if world.ci(pr).statuses.is_empty() {
            world.ci(pr).statuses.push(("test".into(), state.into()));
        }
    }
}

/// A person who is asked for anything pauses the issue instead, once all have had their say. So an issue that never
/// ends has waited with nobody told.
fn has_ended(world: &mut World, number: u32, is_quiet: bool) -> bool {
    if is_quiet && world.issue(number).comments.iter().any(|comment| comment.marker()["act"] == "asked") {
        world.label(number, OWNER, PAUSED);
    }
    let issue = world.issue(number);
    !issue.is_open() || is_quiet && issue.has_label(PAUSED)
}

fn check_end(simulation: &Simulation, world: &mut World, number: u32) {
    let pulls = world.pulls_for(number);
    let redos = simulation.talk.count(number, Verb::Redo);
    assert!(pulls.len() <= 1 + redos, "#{number} got {} pull requests", pulls.len());
    people::check(simulation, world, number);
    if world.issue(number).is_open() {
        simulation.network.count("ends paused");
        let issue = world.issue(number);
        for (what, words) in [("told of a moving base", "keeps moving"), ("told of no progress", "gets no further")] {
            if issue.texts().iter().any(|text| text.contains(words)) {
                simulation.network.count(what);
            }
        }
        let was_stopped = simulation.talk.count(number, Verb::Stop) > 0;
        assert!(
            was_stopped || issue.texts().iter().any(|text| text.contains("needs a human — ")),
            "#{number} is paused with no reason"
        );
        return;
    }
    simulation.network.count("merges");
    let last = pulls[pulls.len() - 1];
    let (_, head) = world.pull(last).merged.clone().expect("only a merge closes an issue");
    assert_eq!(world.ci(last).statuses, [("test".into(), "success".into())], "#{number} was merged without CI");
    let files = simulation.repository.objects().get(&head).files.clone();
    assert!(!files.contains_key(agent::JUNK), "what a verify had left was merged");
    // A review outlives a clean update, which changes only the files of others.
    let own = format!("work {number}");
    let is_approved = simulation.approved.borrow().iter().any(|approved| approved.get(&own) == files.get(&own));
    assert!(is_approved || simulation.settings["review"] == "none", "#{number} was merged with no review");
}
