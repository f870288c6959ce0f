//! Several profiles work a few issues, with chats, cron runs and subagents, while people step in.

mod agent;
mod checks;
mod people;
mod sessions;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::{Rc, Weak};
use std::time::Duration;

use hermes_issues_core::api::Stores;
use hermes_issues_sandbox::{BOT, REPO};
use jiff::SignedDuration;
use serde_json::{Value, json};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::sleep;

use self::checks::{check_nothing_is_stranded, check_tokens, check_writes, observe};
use self::people::Run;
use crate::Tally;
use crate::network::{BadIssue, Network, Node, data_folder};

/// A short lease often runs out. Under a long one, no renewal comes in time to find a person's stop.
const LEASES: [u64; 3] = [300, 300, 1200];
const SETTLE_MS: u64 = 2000;
const LONG_LAG_MS: u64 = 20_000;
const IN_PROGRESS: &str = "in-progress";
const QUEUED: &str = "agent";
const PAUSED: &str = "status: pipeline-paused";

/// What the simulation knows for itself, to hold the product against.
#[derive(Default)]
struct Truth {
    /// The profile that posted each comment.
    senders: BTreeMap<u64, usize>,
    /// The claim comments whose profile was told "it is yours".
    told: BTreeSet<u64>,
    /// By text: whether the tool answered `ok`, and so promised that it is there.
    written: BTreeMap<String, bool>,
    /// Texts that were `queued`, with their profile and the issues that they may be for: there in the end, or
    /// reported as dropped.
    queued: Vec<(usize, BTreeSet<u32>, String)>,
    dropped: BTreeSet<(usize, u32)>,
    spent: BTreeMap<(usize, u32), i64>,
    /// The part of `spent` that came too late for any comment to show it.
    spent_after_claim: BTreeMap<(usize, u32), i64>,
    /// By profile and issue: the agent that was last told "it is yours".
    owners: BTreeMap<(usize, u32), String>,
    /// By the text of a call with no number: the issues that were its caller's own.
    may_mean: BTreeMap<String, BTreeSet<u32>>,
    /// The unattended agents that are at work, by id.
    runs: BTreeMap<String, Run>,
    /// Closed by a person, or released by force.
    ended_by_hand: BTreeSet<u32>,
    disturbed: BTreeSet<u32>,
    deleted_from: BTreeSet<u32>,
    /// Lost bids and late copies.
    withdrawn: u64,
}

struct Simulation {
    network: Rc<Network>,
    truth: Rc<RefCell<Truth>>,
    settings: Value,
    issues: u32,
    lags_beyond_settle: bool,
    /// The chance that a person steps in after a chat's claim. For a cron run it is higher.
    meddling: f64,
    /// It goes bad at its first claim, so that its holder is left with writes that are stuck.
    goes_bad: Option<BadIssue>,
    tasks: RefCell<Vec<JoinHandle<()>>>,
    /// Weak, so that a seed that fails still deletes its folders.
    profiles: RefCell<Vec<Weak<Profile>>>,
}

impl Simulation {
    /// The final checks wait for it.
    fn start(&self, task: impl Future<Output = ()> + 'static) {
        self.tasks.borrow_mut().push(spawn_local(task));
    }

    fn is_bad(&self, issue: u32) -> bool {
        self.network.bad_issue.get().is_some_and(|bad| bad.number == issue)
    }
}

async fn finish(task: JoinHandle<()>) {
    task.await.unwrap_or_else(|failure| std::panic::resume_unwind(failure.into_panic()));
}

pub async fn simulate(seed: u64) -> Tally {
    let network = Network::new(seed);
    let (has_bad_issue, lags_beyond_settle) = (network.chance(0.25), network.chance(0.3));
    let issues = 1 + network.below(3) as u32 + u32::from(has_bad_issue);
    let mut bad_issue =
        has_bad_issue.then(|| BadIssue { number: network.one_of(&[1, 1, 2]), status: network.one_of(&[500, 403]) });
    let goes_bad = bad_issue.take_if(|_| network.chance(0.4));
    network.bad_issue.set(bad_issue);
    network.world(|world| {
        (0..issues).for_each(|_| _ = world.open("task", &[QUEUED]));
        world.repo().writers.extend(["hermes-two".into(), "hermes-last".into()]);
    });
    network.longest_lag_ms.set(if lags_beyond_settle { LONG_LAG_MS } else { SETTLE_MS });
    network.trouble.set(network.one_of(&[0.0, 0.03, 0.1, 0.2]));
    let settings = json!({
        "repo": REPO, "api_url": network.world(|world| world.api_url().to_owned()), "lease_seconds": network.one_of(&LEASES),
        "queue_label": QUEUED, "max_attempts": 1000, "progress_min_interval_seconds": network.one_of(&[0, 90]),
    });
    let simulation = Rc::new(Simulation {
        network: Rc::clone(&network),
        truth: Rc::default(),
        settings,
        issues,
        lags_beyond_settle,
        meddling: network.one_of(&[0.0, 0.2, 0.6]),
        goes_bad,
        tasks: RefCell::default(),
        profiles: RefCell::default(),
    });
    let truth = Rc::clone(&simulation.truth);
    *network.observer.borrow_mut() = Some(Box::new(move |world, sender, request| {
        observe(world, &mut truth.borrow_mut(), sender, request, lags_beyond_settle)
    }));

    let profiles: Vec<_> = (0..2 + network.below(3) as usize)
        .map(|index| Rc::new(Profile::new(&simulation, index, network.one_of(&[BOT, "hermes-two"]))))
        .collect();
    simulation.profiles.replace(profiles.iter().map(Rc::downgrade).collect());
    simulation.start(people::act_at_random(Rc::clone(&simulation)));
    for profile in &profiles {
        for seat in 0..network.one_of(&[1, 1, 2]) {
            simulation.start(sessions::one_after_another(Rc::clone(profile), seat));
        }
    }
    let next_task = || simulation.tasks.borrow_mut().pop();
    while let Some(task) = next_task() {
        finish(task).await;
    }

    network.trouble.set(0.0);
    // The first profile may be gone for good. The others make a few more calls, which send what they still owe.
    let survivors = &profiles[usize::from(network.chance(0.5))..];
    for _ in 0..3 {
        sleep(Duration::from_secs(100)).await;
        for profile in survivors {
            profile.call(&Stores::default(), json!({"call": "command", "argv": ["tick"]})).await;
        }
    }
    check_writes(&simulation, survivors);
    for profile in survivors {
        check_tokens(profile).await;
    }
    check_nothing_is_stranded(&simulation, &survivors[0]).await;
    network.tally.take()
}

struct Profile {
    simulation: Rc<Simulation>,
    index: usize,
    login: &'static str,
    folder: tempfile::TempDir,
    clock_error: SignedDuration,
}

impl Profile {
    fn new(simulation: &Rc<Simulation>, index: usize, login: &'static str) -> Self {
        let clock_error = SignedDuration::from_secs(simulation.network.one_of(&[0, 45, -7200, 86_400]));
        Self { simulation: Rc::clone(simulation), index, login, folder: data_folder(), clock_error }
    }

    /// Null if the process died.
    async fn call(&self, stores: &Stores, request: Value) -> Value {
        let Simulation { network, settings, truth, .. } = &*self.simulation;
        let node = Node {
            network,
            profile: self.index,
            folder: self.folder.path(),
            login: self.login,
            settings,
            clock_error: self.clock_error,
        };
        let mut response = node.call(stores, request).await.unwrap_or_default();
        let reports = response.to_string();
        // A process that dies can take the report of a dropped write with it.
        let may_have_dropped = |issue: &u32| {
            response.is_null()
                || [" was dropped", " is lost"].iter().any(|words| reports.contains(&format!("#{issue}{words}")))
        };
        truth
            .borrow_mut()
            .dropped
            .extend((1..=self.simulation.issues).filter(may_have_dropped).map(|issue| (self.index, issue)));
        response["result"].take()
    }

    async fn json(&self, stores: &Stores, command: &str) -> Value {
        let output = self.call(stores, json!({"call": "command", "argv": [command, "--json"]})).await;
        serde_json::from_str(output["stdout"].as_str().unwrap()).unwrap()
    }
}
