//! What people do to issues, and the promise that an unattended run heeds it.

use std::rc::Rc;

use hermes_issues_core::api::Stores;
use hermes_issues_sandbox::{OWNER, World};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::checks::claims;
use super::{IN_PROGRESS, PAUSED, Profile, QUEUED, Simulation};

const TIME_TO_STOP: SignedDuration = SignedDuration::from_mins(2);

/// The ways to stop a worker.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Stop {
    Pause,
    Close,
    RemoveQueueLabel,
    RemoveInProgressLabel,
    ForceRelease,
}

const STOPS: [Stop; 5] =
    [Stop::Pause, Stop::Close, Stop::RemoveQueueLabel, Stop::RemoveInProgressLabel, Stop::ForceRelease];

impl Stop {
    fn undo(self, world: &mut World, issue: u32) {
        match self {
            Self::Pause => _ = world.unlabel(issue, OWNER, PAUSED),
            Self::Close => world.reopen(issue, OWNER),
            Self::RemoveQueueLabel => world.label(issue, OWNER, QUEUED),
            Self::RemoveInProgressLabel => world.label(issue, OWNER, IN_PROGRESS),
            Self::ForceRelease => {}
        }
    }

    fn tally_name(self) -> &'static str {
        match self {
            Self::Pause => "run stopped: paused",
            Self::Close => "run stopped: closed",
            Self::RemoveQueueLabel => "run stopped: queue label removed",
            Self::RemoveInProgressLabel => "run stopped: in-progress label removed",
            Self::ForceRelease => "run stopped: released by force",
        }
    }
}

/// An unattended agent at work.
pub struct Run {
    issue: u32,
    /// Those that still stand, oldest first.
    stops: Vec<(Stop, Timestamp)>,
}

impl Run {
    pub fn on(issue: u32) -> Self {
        Self { issue, stops: Vec::new() }
    }

    pub fn was_told_to_stop(&self) -> bool {
        !self.stops.is_empty()
    }

    /// Its tools are refused within two minutes of a person's stop, or of the network's last mishap if that is later.
    pub fn check(&self, profile: &Profile, is_blocked: bool) {
        let network = &profile.simulation.network;
        let Some(&(stop, stopped_at)) = self.stops.first() else { return };
        let calm_since = network.calm_since(profile.index);
        if is_blocked {
            network.count(stop.tally_name());
            if calm_since <= stopped_at {
                network.count("run stopped on a calm network");
            }
            return;
        }
        let waited = network.now().duration_since(stopped_at.max(calm_since));
        assert!(waited <= TIME_TO_STOP, "a run still works on #{} {waited:#} after {stop:?}", self.issue);
    }
}

/// At any time and to any issue, claimed or not.
pub async fn act_at_random(simulation: Rc<Simulation>) {
    let Simulation { network, truth, .. } = &*simulation;
    for _ in 0..network.one_of(&[0, 0, 1, 3]) {
        network.pause_up_to(network.one_of(&[5, 400])).await;
        let issue = 1 + network.below(simulation.issues.into()) as u32;
        truth.borrow_mut().disturbed.insert(issue);
        match network.below(5) {
            0 => undo(&simulation, Stop::Pause, issue),
            1 => {
                network.trace(|| format!("a person deletes the last claim on #{issue}"));
                truth.borrow_mut().deleted_from.insert(issue);
                network.world(|world| claims(world, issue).pop().map(|claim| world.delete_comment(claim.id)));
            }
            _ => apply(&simulation, network.one_of(&STOPS), issue).await,
        }
    }
}

/// Soon after a claim. Most people think better of it later.
pub async fn stop_the_worker(simulation: Rc<Simulation>, issue: u32) {
    let network = &simulation.network;
    network.pause_up_to(15).await;
    let stop = network.one_of(&STOPS);
    apply(&simulation, stop, issue).await;
    if stop != Stop::ForceRelease && network.chance(0.7) {
        network.pause_up_to(network.one_of(&[30, 600])).await;
        undo(&simulation, stop, issue);
        network.count("stops undone");
    }
}

async fn apply(simulation: &Simulation, stop: Stop, issue: u32) {
    let Simulation { network, truth, .. } = simulation;
    network.trace(|| format!("a person does {stop:?} to #{issue}"));
    truth.borrow_mut().disturbed.insert(issue);
    if matches!(stop, Stop::Close | Stop::ForceRelease) {
        truth.borrow_mut().ended_by_hand.insert(issue);
    }
    // A run that claims while `release` is under way is not the one that the person meant.
    let meant: Vec<_> =
        truth.borrow().runs.iter().filter(|(_, run)| run.issue == issue).map(|(id, _)| id.clone()).collect();
    match stop {
        Stop::Pause => network.world(|world| world.label(issue, OWNER, PAUSED)),
        Stop::Close => network.world(|world| world.close(issue, OWNER)),
        Stop::RemoveQueueLabel => _ = network.world(|world| world.unlabel(issue, OWNER, QUEUED)),
        Stop::RemoveInProgressLabel => _ = network.world(|world| world.unlabel(issue, OWNER, IN_PROGRESS)),
        Stop::ForceRelease if force_release(simulation, issue).await => {}
        Stop::ForceRelease => return,
    }
    for id in meant {
        if let Some(run) = truth.borrow_mut().runs.get_mut(&id) {
            run.stops.push((stop, network.now()));
        }
    }
}

/// From any profile. True if the person was told that it worked, with no warning.
async fn force_release(simulation: &Simulation, issue: u32) -> bool {
    let profile = simulation.network.one_of(&simulation.profiles.borrow()).upgrade().unwrap();
    let argv = ["release", &issue.to_string(), "--force", "--json"];
    let output = profile.call(&Stores::default(), json!({"call": "command", "argv": argv})).await;
    let result: Value = serde_json::from_str(output["stdout"].as_str().unwrap_or("null")).unwrap();
    // The command's report of dropped writes does not name the issue.
    if result["warning"].as_str().is_some_and(|warning| warning.contains("Dropped")) {
        simulation.truth.borrow_mut().dropped.insert((profile.index, issue));
    }
    result["ok"] == true && result["warning"].is_null()
}

fn undo(simulation: &Simulation, stop: Stop, issue: u32) {
    simulation.network.trace(|| format!("a person undoes {stop:?} on #{issue}"));
    simulation.network.world(|world| stop.undo(world, issue));
    for run in simulation.truth.borrow_mut().runs.values_mut().filter(|run| run.issue == issue) {
        run.stops.retain(|(standing, _)| *standing != stop);
    }
}
